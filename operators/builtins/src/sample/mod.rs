//! The `sample` bolt.

mod reservoir;

use gale_operator::{
    Bolt, Fault, Inputs, Opening, Options, Output, Problem, async_trait, key, suggest,
};
use gale_tuple::abi::Offspring;
use gale_tuple::{Field, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::reservoir::Reservoirs;
use crate::inputs::names;
use crate::plan::{Given, Keeps, Plan};

pub struct Sample {
    fields: Vec<Field>,
    manner: Manner,
}

enum Manner {
    Share(Share),
    Reservoir(Box<Reservoirs>),
}

struct Share {
    share: f64,
    /// With none, each tuple has a lot of its own.
    by: Vec<usize>,
    seed: u64,
    /// Different in each task, and for each tuple.
    ticket: u64,
}

impl Plan for Sample {
    const NAME: &'static str = "sample";

    fn read(options: &mut Options<'_>, given: &Given<'_>) -> Option<Self> {
        let (fields, seed) = (given.fields(options), options.count("seed").unwrap_or(0));
        let (is_share, is_reservoir) = (options.has("share"), options.has("size"));
        if is_share == is_reservoir {
            let help = "write `share: 0.1` for a tenth, or `size: 100` for a reservoir";
            options.add(Problem::at(&["with"], "`sample` needs either `share` or `size`", help));
        }
        let (others, owner) = match is_reservoir {
            true => (&["share", "by"][..], "`share`; a reservoir has the key of its inputs"),
            false => (&["size", "every", "time", "late"][..], "`size`"),
        };
        for name in others {
            if options.typed(name, "", Some).is_some() && !["share", "size"].contains(name) {
                options.refuse(name, format!("`{name}` goes with {owner}"), "remove it");
            }
        }
        let manner = if is_reservoir {
            Manner::Reservoir(Reservoirs::read(options, given, seed)?.into())
        } else {
            let share = |value: &Value| value.as_float().filter(|it| (0.0..=1.0).contains(it));
            let (share, by) =
                (options.typed("share", "a number from 0 to 1", share), by(options, &fields));
            Manner::Share(Share { share: share?, by, seed, ticket: 0 })
        };
        Some(Self { fields, manner })
    }

    fn emits(&self) -> &[Field] {
        &self.fields
    }

    fn keeps(&self) -> Option<Keeps> {
        let Manner::Reservoir(reservoirs) = &self.manner else { return None };
        Some(reservoirs.keeps(&self.fields))
    }

    fn open(self, opening: &Opening) -> Result<Box<dyn Bolt>, Fault> {
        match self.manner {
            Manner::Share(share) => {
                Ok(Box::new(Share { ticket: u64::from(opening.setup.task) << 48, ..share }))
            }
            Manner::Reservoir(reservoirs) => reservoirs.timing.clone().open(*reservoirs, opening),
        }
    }
}

fn by(options: &mut Options<'_>, fields: &[Field]) -> Vec<usize> {
    let written = options.typed("by", "the names of fields", |value| match value {
        Value::List(all) => all.iter().map(Value::as_str).collect(),
        _ => Some(vec![value.as_str()?]),
    });
    let places = written.into_iter().flatten().filter_map(|name| {
        let place = names(fields).position(|known| known == name);
        if place.is_none() {
            let help = suggest(name, &Vec::from_iter(names(fields)));
            options.refuse("by", format!("its input has no field `{name}`"), help);
        }
        place
    });
    places.collect()
}

/// Hashing again keeps the lots apart from the key groups, or a sample would go to few tasks.
fn draw(ticket: u64, seed: u64) -> u64 {
    xxh3_64_with_seed(&ticket.to_le_bytes(), seed)
}

#[async_trait]
impl Bolt for Share {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let lots = (self.share * (1u64 << 53) as f64) as u64;
        out.for_each(inputs, |row, _| {
            self.ticket = self.ticket.wrapping_add(1);
            let ticket = if self.by.is_empty() { self.ticket } else { key::hash(row.0, &self.by) };
            Ok(if draw(ticket, self.seed) >> 11 < lots { Offspring::ITSELF } else { 0 })
        });
        Ok(())
    }
}

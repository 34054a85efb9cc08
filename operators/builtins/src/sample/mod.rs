//! The `sample` bolt.

mod reservoir;

use gale_operator::{
    Bolt, Fault, Inputs, OpenContext, Options, Output, Problem, async_trait, key, suggest,
};
use gale_tuple::abi::Offspring;
use gale_tuple::{Field, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::reservoir::Reservoirs;
use crate::builtin::{BoltContext, BuiltinBolt, StateDescriptor, StateReader};
use crate::inputs::names;
use crate::keyed_process;

pub struct Sample {
    fields: Vec<Field>,
    method: Method,
}

enum Method {
    Bernoulli(Bernoulli),
    Reservoir(Box<Reservoirs>),
}

/// Passes each tuple, or each key, with the probability `share`.
struct Bernoulli {
    share: f64,
    /// The fields that decide a tuple's draw. With no fields, each tuple has a draw of its own.
    by: Vec<usize>,
    seed: u64,
    /// What is hashed if `by` is empty. It differs in each task, and for each tuple.
    draw_input: u64,
}

impl BuiltinBolt for Sample {
    const NAME: &'static str = "sample";
    const STATE: StateReader = keyed_process::state_reader::<Reservoirs>();

    fn read(options: &mut Options<'_>, context: &BoltContext<'_>) -> Option<Self> {
        let (fields, seed) = (context.fields(options), options.count("seed").unwrap_or(0));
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
        let method = if is_reservoir {
            Method::Reservoir(Reservoirs::read(options, context, seed)?.into())
        } else {
            let share = |value: &Value| value.as_float().filter(|it| (0.0..=1.0).contains(it));
            let (share, by) =
                (options.typed("share", "a number from 0 to 1", share), by(options, &fields));
            Method::Bernoulli(Bernoulli { share: share?, by, seed, draw_input: 0 })
        };
        Some(Self { fields, method })
    }

    fn emits(&self) -> &[Field] {
        &self.fields
    }

    fn state_descriptor(&self) -> Option<StateDescriptor> {
        let Method::Reservoir(reservoirs) = &self.method else { return None };
        Some(reservoirs.state_descriptor(&self.fields))
    }

    fn open(self, opening: &OpenContext) -> Result<Box<dyn Bolt>, Fault> {
        match self.method {
            Method::Bernoulli(share) => {
                Ok(Box::new(Bernoulli { draw_input: u64::from(opening.setup.task) << 48, ..share }))
            }
            Method::Reservoir(reservoirs) => reservoirs.config.clone().open(*reservoirs, opening),
        }
    }
}

fn by(options: &mut Options<'_>, fields: &[Field]) -> Vec<usize> {
    let written = options.typed("by", "the names of fields", |value| match value {
        Value::List(all) => all.iter().map(Value::as_str).collect(),
        _ => Some(vec![value.as_str()?]),
    });
    let indexes = written.into_iter().flatten().filter_map(|name| {
        let index = names(fields).position(|known| known == name);
        if index.is_none() {
            let help = suggest(name, &Vec::from_iter(names(fields)));
            options.refuse("by", format!("its input has no field `{name}`"), help);
        }
        index
    });
    indexes.collect()
}

/// Hashing again makes the draw independent of the key group, or a sample would go to few tasks.
fn draw(draw_input: u64, seed: u64) -> u64 {
    xxh3_64_with_seed(&draw_input.to_le_bytes(), seed)
}

#[async_trait]
impl Bolt for Bernoulli {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let threshold = (self.share * (1u64 << 53) as f64) as u64;
        out.for_each(inputs, |row, _| {
            self.draw_input = self.draw_input.wrapping_add(1);
            let draw_input =
                if self.by.is_empty() { self.draw_input } else { key::hash(row.0, &self.by) };
            Ok(if draw(draw_input, self.seed) >> 11 < threshold { Offspring::ITSELF } else { 0 })
        });
        Ok(())
    }
}

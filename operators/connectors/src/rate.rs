//! The `rate` spout: numbered tuples at a steady pace.

use gale_operator::{
    Declaration, Description, Fault, Kind, Next, Opening, Operator, Options, Output, Problem,
    Spout, async_trait, suggest,
};
use gale_tuple::abi::Anchors;
use gale_tuple::{Field, Time, Type, Value, write};

use crate::schedule::Schedule;

const FIELDS: [(&str, Type); 2] = [("n", Type::Int), ("time", Type::Time)];

pub struct RateKind;

/// `per_second` and `count`.
fn settings(with: &Value) -> (Option<f64>, Option<u64>, Options<'_>) {
    let mut options = Options::new("rate", with);
    (options.positive("per_second"), options.count("count"), options)
}

#[async_trait]
impl Kind for RateKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let mut problems = settings(declared.options).2.finish(&[]);
        let all = FIELDS.map(|(name, holds)| Field::new(name, holds));
        let picked = declared.emits.unwrap_or(&all).iter().map(|wanted| {
            let field = all
                .iter()
                .find(|field| field.name == wanted.name && wanted.holds.admits(field.holds));
            field.cloned().unwrap_or_else(|| {
                let help = match FIELDS.iter().find(|(name, _)| *name == wanted.name) {
                    Some((name, holds)) => format!("the type of `{name}` is `{holds}`"),
                    None => suggest(&wanted.name, &FIELDS.map(|(name, _)| name)),
                };
                let message = format!("`rate` cannot emit `{}` like this", wanted.name);
                problems.push(Problem::at(&["emits"], message, help));
                wanted.clone()
            })
        });
        Description { emits: Some(picked.collect()), problems, ..Description::default() }
    }

    async fn open(&self, Opening { setup, .. }: &Opening) -> Result<Operator, Fault> {
        let (per_second, count, options) = settings(&setup.options);
        options.finish_opening()?;
        Ok(Operator::Spout(Box::new(Rate {
            next: setup.task.into(),
            step: setup.tasks.into(),
            end: count.map_or(i64::MAX, |count| count as i64),
            fields: setup.streams[0].fields.iter().map(|field| field.holds).collect(),
            schedule: Schedule::new(per_second.map(|total| total / f64::from(setup.tasks))),
        })))
    }
}

/// Task `i` of `k` emits `i`, `i + k` and so on.
struct Rate {
    next: i64,
    step: i64,
    end: i64,
    fields: Vec<Type>,
    schedule: Schedule,
}

#[async_trait]
impl Spout for Rate {
    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        let (due, now) = (self.schedule.due_count(max), Time::now());
        out.due = self.schedule.next_due();
        while out.ends.len() < due && self.next < self.end {
            write::list(&mut out.rows, self.fields.len());
            for field in &self.fields {
                match field {
                    Type::Time => write::time(&mut out.rows, now),
                    _ => write::int(&mut out.rows, self.next),
                }
            }
            out.cover_last_row(0, Anchors::None);
            self.next = self.next.saturating_add(self.step);
        }
        self.schedule.count_sent(out.ends.len());
        Ok(match due {
            _ if self.next >= self.end => Next::Ended,
            due if due < max => Next::Idle,
            _ => Next::More,
        })
    }

    async fn ready(&mut self) {
        self.schedule.wait().await;
    }
}

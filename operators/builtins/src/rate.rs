//! The `rate` spout: numbered tuples at a steady pace.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use gale_operator::RateLimiter;
use gale_operator::{
    Declaration, Description, Fault, Kind, Next, OpenContext, Operator, Options, Output, Positions,
    Problem, Spout, async_trait, suggest,
};
use gale_tuple::abi::Anchors;
use gale_tuple::{Field, Time, Type, Value, write};

const FIELDS: [(&str, Type); 2] = [("n", Type::Int), ("time", Type::Time)];

/// The numbers are dealt into this many splits, by their remainder. Saved positions depend on the
/// count, so it must not change. Most small numbers of tasks divide it.
const SPLITS: i64 = 120;

pub struct RateKind;

/// Reads the options `per_second` and `count`.
fn settings(with: &Value) -> (Option<f64>, Option<u64>, Options<'_>) {
    let mut options = Options::new("rate", with);
    (options.positive("per_second"), options.count("count"), options)
}

#[async_trait]
impl Kind for RateKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let mut problems = settings(declared.options).2.finish();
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

    async fn open(&self, OpenContext { setup, .. }: &OpenContext) -> Result<Operator, Fault> {
        let (per_second, count, options) = settings(&setup.options);
        options.finish_opening()?;
        let splits: Vec<i64> = (setup.task.into()..SPLITS).step_by(setup.tasks as usize).collect();
        let share = splits.len() as f64 / SPLITS as f64;
        Ok(Operator::Spout(Box::new(Rate {
            schedule: RateLimiter::new(
                per_second.filter(|_| share > 0.0).map(|total| total * share),
            ),
            next: splits.into_iter().map(Reverse).collect(),
            end: count.map_or(i64::MAX, |count| count as i64),
            fields: setup.streams[0].fields.iter().map(|field| field.holds).collect(),
        })))
    }
}

struct Rate {
    /// The next number of each of the task's splits. The spout always emits the smallest.
    next: BinaryHeap<Reverse<i64>>,
    end: i64,
    fields: Vec<Type>,
    schedule: RateLimiter,
}

fn split_of(n: i64) -> String {
    (n % SPLITS).to_string()
}

#[async_trait]
impl Spout for Rate {
    async fn start(&mut self, saved: &Positions) -> Result<(), Fault> {
        let resume = |&Reverse(first): &Reverse<i64>| {
            let saved = saved.get(&split_of(first)).and_then(Value::as_int);
            Reverse(saved.filter(|n| n % SPLITS == first).unwrap_or(first))
        };
        self.next = self.next.iter().map(resume).collect();
        Ok(())
    }

    fn positions(&self) -> Positions {
        self.next.iter().map(|&Reverse(n)| (split_of(n), Value::Int(n))).collect()
    }

    fn lag(&self) -> Option<u64> {
        let left = |&Reverse(n): &Reverse<i64>| {
            (self.end.saturating_sub(n).max(0) as u64).div_ceil(SPLITS as u64)
        };
        let left = self.next.iter().map(left).fold(0, u64::saturating_add);
        self.schedule.backlog().map(|due| due.min(left))
    }

    fn unpause(&mut self) {
        self.schedule.restart();
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        let (due, now) = (self.schedule.due_count(max), Time::now());
        out.due = self.schedule.next_due();
        while out.ends.len() < due
            && let Some(mut least) = self.next.peek_mut().filter(|least| least.0 < self.end)
        {
            write::list(&mut out.rows, self.fields.len());
            for field in &self.fields {
                match field {
                    Type::Time => write::time(&mut out.rows, now),
                    _ => write::int(&mut out.rows, least.0),
                }
            }
            out.cover_last_row(0, Anchors::None);
            least.0 = least.0.saturating_add(SPLITS);
        }
        self.schedule.count_sent(out.ends.len());
        Ok(match due {
            _ if self.next.peek().is_none_or(|least| least.0 >= self.end) => Next::Ended,
            due if due < max => Next::Idle,
            _ => Next::More,
        })
    }

    async fn ready(&mut self) {
        self.schedule.wait().await;
    }
}

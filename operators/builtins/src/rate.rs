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
            stopped: Vec::new(),
            stops: None,
            end: count.map_or(i64::MAX, |count| count as i64),
            fields: setup.streams[0].fields.iter().map(|field| field.holds).collect(),
        })))
    }
}

struct Rate {
    /// The next number of each of the task's splits. The spout always emits the smallest.
    next: BinaryHeap<Reverse<i64>>,
    /// The next number of each split that has reached its stop.
    stopped: Vec<i64>,
    stops: Option<Positions>,
    end: i64,
    fields: Vec<Type>,
    schedule: RateLimiter,
}

fn split_of(n: i64) -> String {
    (n % SPLITS).to_string()
}

impl Rate {
    /// Sets aside the leading splits that have reached their stops.
    #[inline]
    fn set_stopped_aside(&mut self) {
        while let Some((stops, &Reverse(n))) = self.stops.as_ref().zip(self.next.peek())
            && stops.get(&split_of(n)).and_then(Value::as_int).is_none_or(|stop| n >= stop)
        {
            self.stopped.extend(self.next.pop().map(|_| n));
        }
    }
}

#[async_trait]
impl Spout for Rate {
    fn can_stop(&self) -> bool {
        true
    }

    async fn stop_at(&mut self, stop: &Positions) -> Result<(), Fault> {
        self.stops = Some(stop.clone());
        self.set_stopped_aside();
        Ok(())
    }

    fn has_stopped(&self) -> bool {
        self.next.peek().is_none_or(|least| least.0 >= self.end)
    }

    async fn start(&mut self, saved: &Positions) -> Result<(), Fault> {
        let resume = |&Reverse(first): &Reverse<i64>| {
            let saved = saved.get(&split_of(first)).and_then(Value::as_int);
            Reverse(saved.filter(|n| n % SPLITS == first).unwrap_or(first))
        };
        self.next = self.next.iter().map(resume).collect();
        Ok(())
    }

    fn positions(&self) -> Positions {
        let all = self.next.iter().map(|next| &next.0).chain(&self.stopped);
        all.map(|&n| (split_of(n), Value::Int(n))).collect()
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
        while out.ends.len() < due {
            let Some(mut least) = self.next.peek_mut().filter(|least| least.0 < self.end) else {
                break;
            };
            write::list(&mut out.rows, self.fields.len());
            for field in &self.fields {
                match field {
                    Type::Time => write::time(&mut out.rows, now),
                    _ => write::int(&mut out.rows, least.0),
                }
            }
            out.cover_last_row(0, Anchors::None);
            least.0 = least.0.saturating_add(SPLITS);
            drop(least);
            self.set_stopped_aside();
        }
        self.schedule.count_sent(out.ends.len());
        Ok(match due {
            _ if self.has_stopped() && self.stopped.iter().any(|n| *n < self.end) => Next::Idle,
            _ if self.has_stopped() => Next::Ended,
            due if due < max => Next::Idle,
            _ => Next::More,
        })
    }

    async fn ready(&mut self) {
        if self.has_stopped() {
            return std::future::pending().await;
        }
        self.schedule.wait().await;
    }
}

//! Makes and counts many keys.

use std::time::{Duration, Instant};

use gale_sdk::{Bolt, Context, Output, Result, State, Tuple};

gale_sdk::export!(Scatter, Count);

#[derive(Default)]
struct Scatter {
    keys: i64,
    zipf_from: Option<i64>,
}

impl Bolt for Scatter {
    fn open(&mut self, context: &Context) -> Result {
        self.zipf_from = context.option("zipf_from")?;
        context.option("keys").map(|keys| self.keys = keys)
    }

    /// The factor is prime, so each key comes once before any comes again. Under Zipf's law, a key
    /// instead comes with a chance that is one over its rank.
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let mut n = tuple.get::<i64>("n")?;
        if self.zipf_from.is_some_and(|from| n >= from) {
            let share = (n as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) as f64 / u64::MAX as f64;
            n = (self.keys as f64).powf(share) as i64;
        }
        out.emit((n % self.keys * 2_654_435_761 % self.keys,))
    }
}

/// Every so many tuples it emits the longest that it has waited for one since.
#[derive(Default)]
struct Count {
    state: State,
    is_timed: bool,
    every: u64,
    tuples: u64,
    last: Option<Instant>,
    longest: Duration,
}

impl Bolt for Count {
    fn open(&mut self, context: &Context) -> Result {
        self.every = context.option("every")?;
        context.option("is_timed").map(|is_timed| self.is_timed = is_timed)
    }

    fn process(&mut self, _: &Tuple, out: &mut Output) -> Result {
        let count = self.state.value("count");
        count.set(count.get::<i64>()?.unwrap_or(0) + 1)?;
        if let Some(last) = self.is_timed.then(|| self.last.replace(Instant::now())).flatten() {
            self.longest = self.longest.max(last.elapsed());
        }
        self.tuples += 1;
        if self.tuples.is_multiple_of(self.every) {
            out.emit((std::mem::take(&mut self.longest).as_secs_f64() * 1e3,))?;
        }
        Ok(())
    }
}

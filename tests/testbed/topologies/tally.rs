//! Counts numbers under a fixed set of keys, so that state keeps changing and does not grow.

use gale_sdk::{Bolt, Error, Output, Result, State, Tuple};

gale_sdk::export!(Key, Tally, Picky);

#[derive(Default)]
struct Key;

impl Bolt for Key {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let n: i64 = tuple.get("n")?;
        out.emit((n, n % 100))
    }
}

#[derive(Default)]
struct Tally {
    state: State,
}

impl Bolt for Tally {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let count = self.state.value("count");
        count.set(count.get::<i64>()?.unwrap_or(0) + 1)?;
        out.emit((tuple.get::<i64>("n")?,))
    }
}

/// Fails one number in a hundred.
#[derive(Default)]
struct Picky;

impl Bolt for Picky {
    fn process(&mut self, tuple: &Tuple, _: &mut Output) -> Result {
        if tuple.get::<i64>("n")? % 100 == 0 { Err(Error::fail("it is too round")) } else { Ok(()) }
    }
}

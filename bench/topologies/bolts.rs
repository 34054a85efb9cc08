//! Bolts that misbehave, filter or do nothing, for measuring what that costs Gale.

use std::time::Duration;

use gale_sdk::{Bolt, Output, Result, Tuple};

gale_sdk::export!(Slow, NeverAcks, Ignore, Large);

#[derive(Default)]
struct Slow;

impl Bolt for Slow {
    fn process(&mut self, _: &Tuple, _: &mut Output) -> Result {
        std::thread::sleep(Duration::from_millis(10));
        Ok(())
    }
}

#[derive(Default)]
struct NeverAcks;

impl Bolt for NeverAcks {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let _never_settled = out.hold(tuple);
        Ok(())
    }
}

#[derive(Default)]
struct Ignore;

impl Bolt for Ignore {
    fn process(&mut self, _: &Tuple, _: &mut Output) -> Result {
        Ok(())
    }
}

#[derive(Default)]
struct Large;

impl Bolt for Large {
    /// By place, which is quicker than by name.
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        if tuple.get::<i64>(1)? > 1000 && tuple.get::<&str>(2)? != "NO" {
            out.emit(tuple)?;
        }
        Ok(())
    }
}

//! Bolts that misbehave or do nothing, for measuring what that costs Gale.

use std::time::Duration;

use gale_sdk::{Bolt, Output, Result, Tuple};

gale_sdk::export!(Slow, NeverAcks, Ignore);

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

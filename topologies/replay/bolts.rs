use std::hash::{BuildHasher, RandomState};

use gale_sdk::{Bolt, Context, Error, Output, Result, Tuple};

gale_sdk::export!(Pass, Flaky);

#[derive(Default)]
struct Pass;

impl Bolt for Pass {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        out.emit(tuple)
    }
}

/// Passes tuples on, except for a random `share` of them.
#[derive(Default)]
struct Flaky {
    fault: Fault,
    share: f64,
    /// Hashing a counter with a random key is random enough, and needs no other crate.
    dice: RandomState,
    throws: u64,
}

#[derive(Default)]
enum Fault {
    #[default]
    Fail,
    Trap,
    Forget,
}

impl Bolt for Flaky {
    fn open(&mut self, context: &Context) -> Result {
        self.share = context.option("share")?;
        self.fault = match context.option::<String>("fault")?.as_str() {
            "fail" => Fault::Fail,
            "trap" => Fault::Trap,
            "forget" => Fault::Forget,
            other => {
                return Err(Error::fail(format!(
                    "`fault` is `{other}`; expected `fail`, `trap` or `forget`"
                )));
            }
        };
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        self.throws += 1;
        if self.dice.hash_one(self.throws) as f64 / u64::MAX as f64 >= self.share {
            return out.emit(tuple);
        }
        match self.fault {
            Fault::Fail => Err(Error::fail("failed on purpose")),
            Fault::Trap => panic!("trapped on purpose"),
            Fault::Forget => {
                let _never_settled = out.hold(tuple);
                Ok(())
            }
        }
    }
}

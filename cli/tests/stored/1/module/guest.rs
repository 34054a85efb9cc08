//! Says what it is given. `guest.wasm` is this file, built with the SDK of release cb7279c.

use gale_sdk::{Bolt, Context, Output, Result, State, Time, Tuple, Value};

gale_sdk::export!(Witness);

#[derive(Default)]
struct Witness(State);

impl Bolt for Witness {
    fn open(&mut self, context: &Context) -> Result {
        self.0 = context.state();
        Ok(())
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let (key, value) = (self.0.key()?, tuple.get::<Value>("value")?);
        let (last, all) = (self.0.value("last"), self.0.list("all"));
        let kept = (last.get::<Value>()?, all.items::<Value>()?);
        out.emit((format!("{key:?} {value:?} {kept:?}"), &value))?;
        last.set(&value)?;
        all.append(&value)?;
        self.0.set_timer(Time(1 << 55))
    }

    fn timer(&mut self, timer: &Tuple, out: &mut Output) -> Result {
        out.emit((format!("timer {:?}", timer.get::<Value>("key")?), None::<f64>))
    }
}

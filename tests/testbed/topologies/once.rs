//! Passes each key on the first time, and fails it ever after.

use gale_sdk::{Bolt, Error, Output, Result, State, Tuple};

gale_sdk::export!(Once);

#[derive(Default)]
struct Once {
    state: State,
}

impl Bolt for Once {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let has_passed = self.state.value("has_passed");
        if has_passed.get::<bool>()?.is_some() {
            return Err(Error::fail("it came twice"));
        }
        has_passed.set(true)?;
        out.emit(tuple)
    }
}

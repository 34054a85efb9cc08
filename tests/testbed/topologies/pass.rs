//! Passes each tuple on, unless its option `refuse` keeps it from opening.

use gale_sdk::{Bolt, Context, Error, Output, Result, Tuple};

gale_sdk::export!(Pass);

#[derive(Default)]
struct Pass;

impl Bolt for Pass {
    fn open(&mut self, context: &Context) -> Result {
        println!("opened version {}", context.option::<i64>("version")?);
        context.option::<Option<String>>("refuse")?.map_or(Ok(()), |why| Err(Error::fail(why)))
    }

    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        out.emit(tuple)
    }
}

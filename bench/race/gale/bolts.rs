//! The bolts of the pass-through job.

use gale_sdk::{Bolt, Output, Result, Tuple};

gale_sdk::export!(Pass, CountEndings);

#[derive(Default)]
struct Pass;

impl Bolt for Pass {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        out.emit(tuple)
    }
}

/// Counts lines by their last letter, which gives the job an answer at little cost.
struct CountEndings([i64; 256]);

impl Default for CountEndings {
    fn default() -> Self {
        Self([0; 256])
    }
}

impl Bolt for CountEndings {
    fn process(&mut self, tuple: &Tuple, _: &mut Output) -> Result {
        let last = tuple.get::<&str>("line")?.bytes().next_back().unwrap_or(0);
        self.0[usize::from(last)] += 1;
        Ok(())
    }

    fn tick(&mut self, out: &mut Output) -> Result {
        self.flush(out)
    }

    fn flush(&mut self, out: &mut Output) -> Result {
        let mut seen = ('\0'..).zip(self.0).filter(|(_, count)| *count > 0);
        seen.try_for_each(|(last, count)| out.emit((last.to_string(), count)))
    }
}

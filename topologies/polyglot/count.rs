//! Adds up each word's tallies in its own memory, and emits the totals that have changed.

use std::collections::{HashMap, HashSet};

use gale_sdk::{Bolt, Output, Result, Tuple};

gale_sdk::export!(Count);

#[derive(Default)]
struct Count {
    totals: HashMap<String, i64>,
    changed: HashSet<String>,
}

impl Bolt for Count {
    fn process(&mut self, tuple: &Tuple, _: &mut Output) -> Result {
        let (word, times): (String, i64) = (tuple.get("word")?, tuple.get("times")?);
        *self.totals.entry(word.clone()).or_default() += times;
        self.changed.insert(word);
        Ok(())
    }

    fn tick(&mut self, out: &mut Output) -> Result {
        self.flush(out)
    }

    fn flush(&mut self, out: &mut Output) -> Result {
        self.changed.drain().try_for_each(|word| out.emit((&word, self.totals[&word])))
    }
}

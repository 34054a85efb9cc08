use std::collections::{BTreeSet, HashMap};

use gale_sdk::{Bolt, Output, Result, Tuple};

gale_sdk::export!(Split, Count);

/// Emits each word of a line.
#[derive(Default)]
struct Split;

impl Bolt for Split {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let line: &str = tuple.get("line")?;
        line.split_whitespace().try_for_each(|word| out.emit((word,)))
    }
}

/// Counts words, and emits the totals that have changed on each tick and at the end.
#[derive(Default)]
struct Count {
    totals: HashMap<String, i64>,
    changed: BTreeSet<String>,
}

impl Bolt for Count {
    fn process(&mut self, tuple: &Tuple, _: &mut Output) -> Result {
        let word: String = tuple.get("word")?;
        *self.totals.entry(word.clone()).or_default() += 1;
        self.changed.insert(word);
        Ok(())
    }

    fn tick(&mut self, out: &mut Output) -> Result {
        self.flush(out)
    }

    fn flush(&mut self, out: &mut Output) -> Result {
        for word in std::mem::take(&mut self.changed) {
            out.emit((&word, self.totals[&word]))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use gale_sdk::row;
    use gale_sdk::testing::Harness;

    use super::*;

    #[test]
    fn a_line_is_split_into_words() -> Result {
        let mut split = Harness::new().input(["line"]).emits(["word"]).bolt::<Split>()?;
        assert_eq!(split.process(("to be",)).rows(), [row!["to"], row!["be"]]);
        Ok(())
    }

    #[test]
    fn a_tick_emits_what_changed() -> Result {
        let mut count = Harness::new().input(["word"]).emits(["word", "count"]).bolt::<Count>()?;
        count.process(("be",));
        count.process(("be",));
        assert_eq!(count.tick().rows(), [row!["be", 2]]);
        assert!(count.tick().rows().is_empty());
        Ok(())
    }
}

//! Counts words in its own memory, and emits the totals that have changed.

use std::collections::HashMap;

use gale_sdk::{Bolt, Output, Result, Tuple};

gale_sdk::export!(Count);

#[derive(Default)]
struct Count {
    words: HashMap<String, Total>,
}

struct Total {
    count: i64,
    has_changed: bool,
}

impl Bolt for Count {
    fn process(&mut self, tuple: &Tuple, _: &mut Output) -> Result {
        let word: &str = tuple.get("word")?;
        match self.words.get_mut(word) {
            Some(total) => *total = Total { count: total.count + 1, has_changed: true },
            None => drop(self.words.insert(word.to_owned(), Total { count: 1, has_changed: true })),
        }
        Ok(())
    }

    fn tick(&mut self, out: &mut Output) -> Result {
        self.flush(out)
    }

    /// Runs at the end of input, and also on Ctrl-C, which `finish` would not.
    fn flush(&mut self, out: &mut Output) -> Result {
        for (word, total) in self.words.iter_mut().filter(|(_, total)| total.has_changed) {
            out.emit((word, total.count))?;
            total.has_changed = false;
        }
        Ok(())
    }
}

#[test]
fn it_emits_only_what_changed() -> Result {
    use gale_sdk::{row, testing::Harness};

    let mut count = Harness::new().input(["word"]).emits(["word", "count"]).bolt::<Count>()?;
    count.process(("sea",));
    count.process(("whale",));
    assert_eq!(count.tick().rows().len(), 2);
    count.process(("whale",));
    assert_eq!(count.flush().rows(), [row!["whale", 2]]);
    assert!(count.tick().rows().is_empty());
    Ok(())
}

//! Emits each word of a line.

use gale_sdk::{Bolt, Output, Result, Tuple};

gale_sdk::export!(Split);

#[derive(Default)]
struct Split;

impl Bolt for Split {
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result {
        let line: &str = tuple.get("line")?;
        for word in line.split_whitespace() {
            out.emit((word,))?;
        }
        Ok(())
    }
}

#[test]
fn it_splits_at_any_white_space_and_keeps_case() -> Result {
    use gale_sdk::{row, testing::Harness};

    let mut split = Harness::new().input(["line"]).emits(["word"]).bolt::<Split>()?;
    let words = split.process((" Call\tme\u{a0} Ishmael. ",)).rows();
    assert_eq!(words, [row!["Call"], row!["me"], row!["Ishmael."]]);
    Ok(())
}

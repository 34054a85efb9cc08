//! Counts words in state that Gale keeps, and emits a total within a second of its changing.

use gale_sdk::{Bolt, Context, Output, Result, State, Time, Tuple};

gale_sdk::export!(Count);

const SECOND: i64 = 1_000_000;

#[derive(Default)]
struct Count {
    state: State,
}

impl Bolt for Count {
    fn open(&mut self, context: &Context) -> Result {
        self.state = context.state();
        Ok(())
    }

    fn process(&mut self, _: &Tuple, _: &mut Output) -> Result {
        let (count, is_due) = (self.state.value("count"), self.state.value("is_due"));
        count.set(count.get::<i64>()?.unwrap_or(0) + 1)?;
        if is_due.get::<bool>()?.is_none() {
            is_due.set(true)?;
            self.state.set_timer(Time(Time::now().0 + SECOND))?;
        }
        Ok(())
    }

    /// At the end of input, timers fire without waiting.
    fn timer(&mut self, timer: &Tuple, out: &mut Output) -> Result {
        self.state.value("is_due").clear()?;
        out.emit((timer.get::<&str>("word")?, self.state.value("count").get::<i64>()?))
    }
}

#[test]
fn it_emits_only_what_changed() -> Result {
    use std::time::Duration;

    use gale_sdk::{row, testing::Harness};

    let harness = Harness::new().input(["word"]).by(["word"]).emits(["word", "count"]);
    let (mut count, second) = (harness.bolt::<Count>()?, Duration::from_secs(1));
    count.process(("sea",));
    count.process(("whale",));
    assert_eq!(count.elapse(second).rows().len(), 2);
    count.process(("whale",));
    assert!(count.elapse(second / 10).rows().is_empty());
    assert_eq!(count.elapse(second).rows(), [row!["whale", 2]]);
    assert!(count.elapse(second).rows().is_empty());
    Ok(())
}

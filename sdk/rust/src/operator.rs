use std::time::Duration;

use crate::{Context, Error, Output, Positions, Result, Tuple};

/// A step that reads tuples. Each task has a value of its own, made by `Default`.
///
/// When a method returns an error, whatever it emitted is dropped.
#[allow(unused_variables)]
pub trait Bolt: Default + 'static {
    /// Runs before any tuple, and again on a fresh value after a panic.
    fn open(&mut self, context: &Context) -> Result {
        Ok(())
    }

    /// What this emits is anchored to `tuple`, which is acked on return unless it was held.
    fn process(&mut self, tuple: &Tuple, out: &mut Output) -> Result;

    /// Runs in place of `process` for a timer that is due, with its key's state. The tuple has the
    /// fields of the key, `due` and `is_event_time`.
    fn timer(&mut self, timer: &Tuple, out: &mut Output) -> Result {
        Err(Error::fail("a timer is due, but the bolt has no `timer` method"))
    }

    /// Runs as often as the component's `tick` says.
    fn tick(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    /// No more input is coming for now: settle every held tuple.
    fn flush(&mut self, out: &mut Output) -> Result {
        Ok(())
    }

    /// The input has ended for good. It follows a last `flush`, and does not run on Ctrl-C.
    fn finish(&mut self, out: &mut Output) -> Result {
        Ok(())
    }
}

/// What a spout expects of its next call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// There may be more at once.
    More,
    /// There is nothing now. Gale asks again soon, and then less often.
    Idle,
    /// There is nothing until this much time has passed.
    Wait(Duration),
    /// There will be no more, unless a tuple fails.
    Ended,
}

/// A source of tuples. Each task has a value of its own, made by `Default`.
#[allow(unused_variables)]
pub trait Spout: Default + 'static {
    fn open(&mut self, context: &Context) -> Result {
        Ok(())
    }

    /// Runs before the first `next`, with the saved positions of all the component's splits. On a
    /// fresh start there are none.
    fn resume(&mut self, saved: &Positions) -> Result {
        Ok(())
    }

    /// Where this task's splits stand now. Gale saves that once all that was emitted before it is
    /// settled. Under `replay: spout`, do not pass a failed tuple that has yet to be sent again.
    fn positions(&self) -> Positions {
        Positions::new()
    }

    /// Emits a tuple, or a few. It is called only while the topology has room.
    fn next(&mut self, out: &mut Output) -> Result<Next>;

    /// The tuple emitted [with this id](Output::with_id) has been dealt with in full.
    fn ack(&mut self, id: i64) -> Result {
        Ok(())
    }

    /// The tuple with this id failed. Called only under `replay: spout`.
    fn fail(&mut self, id: i64) -> Result {
        Ok(())
    }
}

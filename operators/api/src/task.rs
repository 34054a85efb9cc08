use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use gale_tuple::{Time, Value};

use crate::{CaughtUp, Inputs, Output, Refusals, SplitChange, Splitting};

/// Why a call did not simply succeed. Its [`Output`] still counts, except after `Crashed`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Something outside is down: make the call again after a while, and count no try.
    #[error("{0}")]
    Retry(String),
    /// The call failed, but the task can go on. `process` fails single inputs in its output instead.
    #[error("{0}")]
    Failed(String),
    /// The task has lost its memory and must be opened again.
    #[error("{0}")]
    Crashed(String),
    /// The topology cannot go on.
    #[error("{0}")]
    Fatal(String),
    /// Nobody reads the topology's output any more, so it should stop, and that is no error.
    #[error("the reader of standard output has left")]
    ReaderLeft,
}

pub enum Operator {
    Spout(Box<dyn Spout>),
    Bolt(Box<dyn Bolt>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    More,
    /// There is nothing more until [`Spout::ready`] returns.
    Idle,
    Ended,
}

/// How far a spout has come in each split. A split is a part of the input that one task reads at a
/// time, and its name must not depend on which task that is.
pub type Positions = BTreeMap<String, Value>;

/// Why a spout's positions will not be needed again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safety {
    /// Every tree before them is complete. They are saved about a second later.
    Settled,
    /// They are in a complete checkpoint.
    Checkpointed,
    /// Either of those, and the task has ended or drained. Its process may exit after this call.
    Last,
}

#[async_trait]
pub trait Spout: Send {
    /// Says whether `start` could go on from these, while there is still time to change nothing.
    fn check(&self, _saved: &Positions) -> Result<(), Fault> {
        Ok(())
    }

    /// Runs before the first `next`, with the saved positions of all its component's splits.
    async fn start(&mut self, _saved: &Positions) -> Result<(), Fault> {
        Ok(())
    }

    /// Where its own splits stand, after all that it has emitted.
    fn positions(&self) -> Positions {
        Positions::new()
    }

    /// How many records wait at its source, if it can tell without asking.
    fn lag(&self) -> Option<u64> {
        None
    }

    /// Whether to call `confirm`.
    fn wants_confirmed(&self) -> bool {
        false
    }

    /// Tells it of earlier `positions` that have become safe, so that it can tell its source. The
    /// task waits for this, so it should return at once, or for `Last` within seconds.
    async fn confirm(&mut self, _positions: &Positions, _safety: Safety) {}

    /// Unless this is `Whole`, [`Output::split`] names the split of each call's tuples.
    fn splitting(&self) -> Splitting {
        Splitting::Whole
    }

    /// What has become of its splits since it was last asked, which is after each call. The changes
    /// follow that call's tuples. Until the first `Some`, the task holds event time back.
    fn split_changes(&mut self) -> Option<Vec<SplitChange>> {
        None
    }

    /// `split` is empty if the question is about all that the task reads.
    fn caught_up(&self, _split: &str) -> CaughtUp {
        CaughtUp::WhenIdle
    }

    /// It will not be asked for more for now, or ever.
    async fn pause(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    /// Its task is about to end or move. A spout that returns true takes no new input, and is asked
    /// for `next` until that says `Ended`, so that it can emit all that it has already received.
    fn leave(&mut self) -> bool {
        false
    }

    /// It was held back on purpose, and should not make up for the time.
    fn unpause(&mut self) {}

    /// Emits about `max` tuples, or as many as are at hand. It must not wait for input.
    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault>;

    /// Waits until `next` is worth calling. The future may be dropped at any point.
    async fn ready(&mut self);

    /// Whether to call `settled` for the tuples that it tagged.
    fn wants_settled(&self) -> bool {
        false
    }

    async fn settled(
        &mut self,
        _acked: Vec<i64>,
        _failed: Vec<i64>,
        _out: &mut Output,
    ) -> Result<(), Fault> {
        Ok(())
    }
}

#[async_trait]
pub trait Bolt: Send {
    /// Runs once every task of the topology has opened: the place for changes outside.
    async fn start(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// The inputs are acked on return, except those that `out` holds, fails or leaves.
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault>;

    async fn tick(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    async fn flush(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    /// The flush after which no input will come, unless the topology goes on in a new epoch.
    async fn last_flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.flush(out).await
    }

    async fn finish(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    /// Waits until it has something to do that no input or tick brings about, and so wants a
    /// `wake`. It is polled between calls, and the future may be dropped at any point.
    async fn ready(&mut self) {
        std::future::pending().await
    }

    async fn wake(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    /// The watermark at which it next wants `advance`, if it keeps state.
    fn next_closing(&self) -> Option<Time> {
        None
    }

    /// Emits some of what this watermark closes. It is called until `next_closing` is later.
    async fn advance(&mut self, _watermark: Time, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    /// The watermark has gone back, so no tuple is late any more for what has been closed so far.
    fn reset_watermark(&mut self) {}

    /// Precedes `finish`, with the last watermark. What `finish` closes for future-dated tuples
    /// lies beyond that, and must not make the tuples of a later run late.
    fn end_of_input(&mut self, _watermark: Time) {}

    /// A snapshot follows: a built-in brings its [records](gale_state::State::put_own) up to date.
    fn save(&mut self) {}

    /// How much output it has kept back since the last `take_staged`, if it was opened to stage it.
    fn staged_bytes(&self) -> usize {
        0
    }

    /// That output, with all that any task of this kind needs to `commit` it, twice if need be.
    fn take_staged(&mut self) -> Vec<u8> {
        Vec::new()
    }

    /// Under `exactly-once`, this succeeds before any input comes, and before each `commit`.
    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// A complete checkpoint covers this output. Pieces come in the order in which they were taken.
    async fn commit(&mut self, _staged: Bytes) -> Result<(), Fault> {
        Ok(())
    }

    /// Present if its destination can refuse single records. `commit` adds to it, and the engine
    /// empties it after each `commit`, even one that has failed.
    fn refusals(&mut self) -> Option<&mut Refusals> {
        None
    }

    /// Whether a slow call means a slow destination, which is back-pressure and no tuple's fault.
    fn waits_on_outside(&self) -> bool {
        false
    }
}

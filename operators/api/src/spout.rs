//! What the engine asks of a spout.

use std::collections::BTreeMap;

use async_trait::async_trait;
use gale_tuple::Value;

use crate::{CaughtUp, Fault, Output, SplitChange, Splitting};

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

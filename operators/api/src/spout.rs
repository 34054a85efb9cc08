//! What the engine asks of a spout.

use std::collections::BTreeMap;

use async_trait::async_trait;
use gale_tuple::Value;

use crate::{CaughtUp, Fault, Output, SplitChange, Splitting};

/// Whether a spout has more to emit.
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

/// Why a spout will never be asked to replay from before some positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safety {
    /// Every tuple tree before the positions is complete. The positions are saved about a second
    /// later.
    Acked,
    /// The positions are in a complete checkpoint.
    Checkpointed,
    /// One of the above holds, and the task has ended or drained. Its process may exit after this
    /// call.
    Last,
}

#[async_trait]
pub trait Spout: Send {
    /// Checks that `start` could resume from these positions, while the topology can still be left
    /// unchanged.
    fn check(&self, _saved: &Positions) -> Result<(), Fault> {
        Ok(())
    }

    /// Checks that the source still has all that was read between `target` and `present`, before a
    /// rewind to `target`.
    async fn check_rewind(
        &mut self,
        _target: &Positions,
        _present: &Positions,
    ) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether the spout has `stop_at`.
    fn can_stop(&self) -> bool {
        false
    }

    /// Follows `start`, if a rewind has muted sinks. The spout must emit nothing past these positions,
    /// and is opened again before it goes on from there.
    async fn stop_at(&mut self, _stop: &Positions) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether the spout has emitted all that comes before the positions of `stop_at`.
    fn has_stopped(&self) -> bool {
        true
    }

    /// Runs before the first `next`, with the saved positions of all of the component's splits.
    async fn start(&mut self, _saved: &Positions) -> Result<(), Fault> {
        Ok(())
    }

    /// The positions of this task's splits, after all that the spout has emitted.
    fn positions(&self) -> Positions {
        Positions::new()
    }

    /// How many records wait at the source, if the spout can tell without asking the source.
    fn lag(&self) -> Option<u64> {
        None
    }

    /// How much the source has to keep until the spout confirms it, such as the log of a database.
    fn retained_bytes(&self) -> Option<u64> {
        None
    }

    /// Whether to call `confirm`.
    fn wants_confirmed(&self) -> bool {
        false
    }

    /// Reports earlier `positions` that will not be replayed, so that the spout can commit them to
    /// its source. The task waits for this call, so it should return at once, or within seconds for
    /// `Last`.
    async fn confirm(&mut self, _positions: &Positions, _safety: Safety) {}

    /// Unless this is `Whole`, [`Output::split`] names the split of each call's tuples.
    fn splitting(&self) -> Splitting {
        Splitting::Whole
    }

    /// How the splits have changed since the last time of asking, which is after each call. The
    /// changes take effect after that call's tuples. Until the first `Some`, the task holds event
    /// time back.
    fn split_changes(&mut self) -> Option<Vec<SplitChange>> {
        None
    }

    /// The watermark that the source itself gives, as it stood before the tuples of the last call.
    /// It takes the place of the one that the engine would work out from their times.
    fn watermark(&self) -> Option<i64> {
        None
    }

    /// Whether the spout has emitted all that a split has. An empty `split` asks about all that the
    /// task reads.
    fn caught_up(&self, _split: &str) -> CaughtUp {
        CaughtUp::WhenIdle
    }

    /// The spout will not be asked for more tuples for now, or ever. This is Storm's `deactivate`.
    async fn pause(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    /// The task is about to end or move. A spout that returns true takes no new input, and gets
    /// calls of `next` until it returns `Ended`, so that it can emit all that it has already
    /// received.
    fn leave(&mut self) -> bool {
        false
    }

    /// The spout was held back on purpose, and should not make up for the lost time.
    fn unpause(&mut self) {}

    /// Emits about `max` tuples, or as many as are at hand. This must not wait for input.
    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault>;

    /// Waits until `next` is worth calling. The future may be dropped at any point.
    async fn ready(&mut self);

    /// Hands a spout that [takes requests](crate::Description::takes_requests) what became of one.
    fn reply(&mut self, _reply: crate::Reply) {}

    /// Whether to call `settled` for the tuples that the spout has tagged.
    fn wants_acks(&self) -> bool {
        false
    }

    /// Storm's `ack` and `fail`, for a batch of tags.
    async fn settled(
        &mut self,
        _acked: Vec<i64>,
        _failed: Vec<i64>,
        _out: &mut Output,
    ) -> Result<(), Fault> {
        Ok(())
    }
}

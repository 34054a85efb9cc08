//! The steps that every sink to another system shares, and the [`Sink`] trait for what differs.
//!
//! To add a sink, implement [`Sink`] and [`SinkCommitter`], and wrap the sink in a [`SinkBolt`]. The
//! bolt then does this:
//!
//! | Step | Without staging | With staging, under `exactly-once` |
//! |---|---|---|
//! | A batch of tuples comes | `encode`, then `send` | `encode` into the staged batch |
//! | A checkpoint begins | | `to_committable`, whose result the engine stores in the checkpoint |
//! | The checkpoint is complete | | `commit`, while later tuples are staged |
//!
//! A *committable*, as in Flink, is the output that one task staged for one checkpoint. Any task of
//! the component may be asked to commit it, and more than once. A transactional sink therefore
//! writes a *commit marker* in the same transaction as the records: the committable's sequence
//! number, under a [name](unique_name) that is new for each start of a task.
//!
//! | A crash comes | After the restore |
//! |---|---|
//! | before the checkpoint is complete | Nothing was written, and the tuples are replayed. |
//! | before or during the commit | There is no marker, so the stored committable is written. |
//! | after the commit | The marker shows that there is nothing to do. |
//! | after a [`Rollback`], before the next checkpoint | The same records are refused again. |
//! | after that next checkpoint | The checkpoint has the dead letters, and the rest is committed. |

mod bolt;
mod committer;
mod rollback;
#[cfg(test)]
mod tests;

use std::hash::{BuildHasher, RandomState};

use bytes::Bytes;
use gale_operator::{Fault, Inputs, Refused, async_trait};
use gale_tuple::Row;

pub use self::bolt::SinkBolt;
pub use self::rollback::Rollback;

/// A record that the destination will never accept: its index in its batch, and the reason.
pub type RefusedAt = (usize, String);

/// How far a `send` or a `commit` has come. The sink keeps this true even when the call fails.
#[derive(Debug)]
pub struct Progress<R = RefusedAt> {
    /// How many records, counted from the first, have been accepted or refused for good. A
    /// transactional sink leaves this at 0.
    pub done: usize,
    pub refused: Vec<R>,
}

impl<R> Progress<R> {
    pub fn starting_at(done: usize) -> Self {
        Self { done, refused: Vec::new() }
    }
}

/// How a commit ended, if it did not fail.
pub enum Commit {
    /// The destination has the records, from this commit or from an earlier one.
    Done,
    /// The destination refused some records, so the sink wrote none of them and no marker.
    RolledBack(Rollback),
}

/// What is particular to one destination: how records are encoded, sent and staged.
///
/// A sink that stages must not wait long for its destination in any of these methods, because the
/// checkpoints of the whole topology would wait too.
#[async_trait]
pub trait Sink: Send {
    /// Encoded records, in order.
    type Batch: Default + Send;

    type Committer: SinkCommitter + 'static;

    /// Whether a commit writes all its records or none. Such a sink reports no partial
    /// [`Progress`], so a call that fails is repeated whole.
    const IS_TRANSACTIONAL: bool;

    /// Whether records must pass a [`dry_run`](Self::dry_run) before they are staged.
    const HAS_DRY_RUN: bool = false;

    /// Runs before the tuples of `inputs` are encoded.
    async fn prepare_to_encode(&mut self, inputs: &Inputs<'_>) -> Result<(), Fault>;

    /// Appends one tuple to `batch`. An error appends nothing, and makes the tuple a dead letter.
    fn encode(&mut self, input: usize, row: Row<'_>, batch: &mut Self::Batch)
    -> Result<(), String>;

    /// Writes a batch at once. Its tuples are acked when this returns, except the refused ones.
    async fn send(&mut self, batch: Self::Batch, progress: &mut Progress) -> Result<(), Fault>;

    /// Tries the `held` records without keeping them in the destination, moves those that pass to
    /// `staged`, and returns the others. A failure must leave all the records where they were.
    async fn dry_run(
        &mut self,
        _held: &mut Self::Batch,
        _staged: &mut Self::Batch,
    ) -> Result<Vec<RefusedAt>, Fault> {
        Err(Fault::Fatal("a fault in Gale itself: this sink has no dry run".into()))
    }

    /// Stages what the sink has kept back from `encode`, since a snapshot may follow.
    fn flush(&mut self, _staged: &mut Self::Batch) {}

    /// Takes off the last records of a batch that is ended between two checkpoints, if they belong in one
    /// commit with records that are still to come.
    fn split_off_tail(&self, _staged: &mut Self::Batch) -> Self::Batch {
        Self::Batch::default()
    }

    /// The size of a staged batch, which is 0 only if the batch is empty.
    fn staged_bytes(staged: &Self::Batch) -> usize;

    /// Serializes a batch with all that another task needs to commit it. The result is a stored
    /// format. `sequence` counts this task's committables from 1. A batch may come again with more
    /// records and the same `sequence`, and only the last such committable is then committed.
    fn to_committable(&self, staged: &Self::Batch, sequence: i64) -> Vec<u8>;

    /// Hands over a batch that is final, after its last `to_committable`.
    fn on_taken(&mut self, _staged: Self::Batch, _sequence: i64) {}

    fn committer(&self) -> Self::Committer;
}

/// The half of a sink that commits. It runs beside the [`Sink`], and may wait for as long as it must.
#[async_trait]
pub trait SinkCommitter: Send {
    /// Whether the destination can refuse single records.
    fn may_refuse(&self) -> bool {
        true
    }

    /// Runs at the start, and after each checkpoint. It must succeed before each `commit`.
    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Writes a committable, which an earlier task may have staged or even committed.
    ///
    /// A transactional sink ignores `progress`, and answers a refusal with a [`Rollback`]. Any other
    /// sink starts at `progress.done`, and adds the records that are refused to `progress`.
    async fn commit(
        &mut self,
        committable: Bytes,
        progress: &mut Progress<Refused>,
    ) -> Result<Commit, Fault>;

    /// Runs when input has ended and all output is written. The process may exit afterwards.
    async fn close(&mut self) {}
}

/// A name for the commit markers of one run of one task. The name is random, so that a frozen task,
/// another cluster or a restored savepoint cannot mistake this run's markers for its own.
pub fn unique_name() -> String {
    let random = || RandomState::new().hash_one(0);
    format!("{:016x}{:016x}", random(), random())
}

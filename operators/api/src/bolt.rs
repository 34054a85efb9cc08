//! What the engine asks of a bolt.
//!
//! Every bolt implements [`Bolt`]. A built-in with state that falls due in event time also implements
//! [`TimedState`], and a sink that takes part in checkpoints implements [`SinkWriter`].

use async_trait::async_trait;
use bytes::Bytes;
use gale_tuple::Time;

use crate::{Fault, Inputs, Output, Refusals, Restored};

#[async_trait]
pub trait Bolt: Send {
    /// Runs once every task of the topology has opened, so a bolt may change the outside world here.
    async fn start(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// The inputs are acked on return, except those that `out` holds, fails or leaves.
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault>;

    /// Runs at the interval of the component's `tick`.
    async fn tick(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    /// Asks the bolt to emit or write whatever it has buffered.
    async fn flush(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    /// The flush after which no input will come, unless the topology goes on in a new epoch.
    async fn last_flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.flush(out).await
    }

    /// Runs when all of the bolt's inputs have ended.
    async fn finish(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    /// Returns when the bolt has work that no input or tick brings about, and so wants a `wake`.
    /// The engine polls this between calls, and may drop the future at any point.
    async fn ready(&mut self) {
        std::future::pending().await
    }

    /// Does the work that `ready` announced.
    async fn wake(&mut self, _out: &mut Output) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether a slow call means a slow destination, which is back-pressure and no tuple's fault.
    fn waits_on_outside(&self) -> bool {
        false
    }

    /// Returns `Some(self)` in a bolt that implements [`TimedState`].
    fn timed_state(&mut self) -> Option<&mut dyn TimedState> {
        None
    }

    /// Returns `Some(self)` in a bolt that implements [`SinkWriter`].
    fn sink_writer(&mut self) -> Option<&mut dyn SinkWriter> {
        None
    }
}

/// The state of a built-in such as `window` or `join`, parts of which close as the watermark moves.
#[async_trait]
pub trait TimedState: Send {
    /// Runs once before [`Bolt::start`], and brings restored state in line with the bolt's own options
    /// and inputs. [`Kind::evolve`](crate::Kind::evolve) has accepted the change.
    fn migrate(&mut self, restored: &Restored) -> Result<(), Fault>;

    /// The watermark at which the bolt next wants `advance`.
    fn next_closing(&self) -> Option<Time>;

    /// Emits some of what this watermark closes. The engine calls this until `next_closing` is later.
    async fn advance(&mut self, watermark: Time, out: &mut Output) -> Result<(), Fault>;

    /// The input whose rows the bolt must have before it can go on, until `table_loaded`.
    fn awaited_table(&self) -> Option<usize> {
        None
    }

    /// The awaited input has had its first snapshot, has ended, or has no event time to tell by.
    fn table_loaded(&mut self) {}

    /// The watermark has gone back, so no tuple is late any more for what has been closed so far.
    fn reset_watermark(&mut self);

    /// Precedes [`Bolt::finish`], with the last watermark. What `finish` closes for future-dated
    /// tuples lies beyond that watermark, and must not make the tuples of a later run late.
    fn end_of_input(&mut self, watermark: Time);

    /// Writes back what the bolt has cached to its [records](gale_state::State::put_builtin_record), since a snapshot follows.
    fn save(&mut self);
}

/// The first phase of a sink's commit under `exactly-once`.
///
/// The sink stages its output instead of writing it. The engine stores each staged piece in a
/// checkpoint, and hands the piece to the [`Committer`] once that checkpoint is complete.
pub trait SinkWriter: Send {
    /// Tells the sink, before a snapshot, that it has had every tuple that is on time before this
    /// watermark.
    fn note_watermark(&mut self, _watermark: Time) {}

    /// How much output the sink has staged since the last `take_staged`.
    fn staged_bytes(&self) -> usize;

    /// Takes the staged output, with all that any task of this kind needs to commit it, twice if need be.
    fn take_staged(&mut self) -> Vec<u8>;

    /// Like `take_staged`, between two checkpoints. The sink may keep its latest output for the next
    /// piece.
    fn take_piece(&mut self) -> Vec<u8> {
        self.take_staged()
    }

    /// Returns what `take_staged` would, and goes on adding to the same piece. So the output of many
    /// checkpoints needs only one commit, if the destination has fallen behind. A writer that
    /// [waits for commits](Self::waits_for_commits) never falls behind, and returns `None`.
    fn copy_staged(&mut self) -> Option<Vec<u8>> {
        None
    }

    /// Whether the bolt must not be called while a commit is due, because both use the destination.
    fn waits_for_commits(&self) -> bool {
        true
    }

    /// The engine asks for the committer once, before any input comes.
    fn committer(&mut self) -> Box<dyn Committer>;
}

/// The second phase of a sink's commit, which runs beside the sink's task.
#[async_trait]
pub trait Committer: Send {
    /// Runs at the start, and after each checkpoint. It must succeed before each `commit`.
    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// Writes output that a complete checkpoint covers. Pieces come in the order in which they were
    /// taken, and a piece comes again after a `Retry`.
    async fn commit(&mut self, staged: Bytes) -> Result<Refusals, Fault>;

    /// Whether the destination can refuse single records.
    fn may_refuse(&self) -> bool {
        false
    }

    /// Runs once the bolt has had its last flush and all its output is committed. It may run again.
    async fn close(&mut self) -> Result<(), Fault> {
        Ok(())
    }
}

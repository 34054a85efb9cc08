//! A sink's commits under `exactly-once`, and the dead letters of what its destination refuses.
//!
//! Those letters belong to the checkpoint after the one being committed. So a sink whose output may
//! yet be refused does not end until all of that output is committed.

use gale_operator::Refused;

use super::{BoltCall, BoltFlow};
use crate::flow::output_queue::Job;

/// The state of a task's staged output.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uncommitted {
    /// Whether the task has reached its cap on uncommitted output.
    pub is_capped: bool,
    /// Whether there is uncommitted output, and its destination can refuse records.
    pub may_be_refused: bool,
}

/// The outcome of a `Commit` call, apart from its `Result`.
#[derive(Debug, Default)]
pub struct Committed {
    pub refused: Vec<Refused>,
    /// Whether the call stopped early, and must be made again.
    pub has_more: bool,
    /// Whether the remaining output waits for the checkpoint that will hold the dead letters.
    pub awaits_checkpoint: bool,
}

impl BoltFlow {
    /// Takes the outcome of committing checkpoint `id`, before the call is `returned`.
    pub fn committed(&mut self, id: u64, done: Committed, has_succeeded: bool) {
        let checkpoints = &mut self.out.checkpoints;
        if has_succeeded && !done.has_more {
            checkpoints.note_committed(id);
        }
        if done.awaits_checkpoint {
            checkpoints.request_after(id);
        }
        if !done.refused.is_empty() {
            checkpoints.note_refusals(id);
            self.out.queue.push(Job::Refuse(done.refused.into_iter()));
        }
    }

    /// A commit waits until the dead letters of the previous commit have left, which bounds their
    /// memory.
    pub(super) fn commit_call(&self, id: u64) -> Option<BoltCall> {
        (!self.out.queue.has_refusals()).then_some(BoltCall::Commit(id))
    }

    /// Whether the task must commit before it sends `End`, because a refusal would make dead
    /// letters. With no reader of dead letters a refusal fails the topology instead, which is
    /// possible even after `End`.
    pub(super) fn must_commit_before_end(&self) -> bool {
        let node = self.out.node();
        self.uncommitted.may_be_refused
            && !node.subscriptions[node.dead_letter_stream() as usize].is_empty()
            && !self.out.queue.has_ended()
    }

    /// Asks for the checkpoint that the last commit needs. Every sender has ended, so no barrier
    /// will come, and the task starts the barrier itself.
    pub(super) fn await_commit(&mut self) -> Option<BoltCall> {
        let checkpoints = &mut self.out.checkpoints;
        checkpoints.request_after(checkpoints.complete());
        checkpoints.to_take().filter(|_| self.out.queue.is_empty()).map(BoltCall::Snapshot)
    }
}

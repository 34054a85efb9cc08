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
    /// Whether the task has as much as it may.
    pub is_capped: bool,
    /// Whether there is any, and its destination can refuse records.
    pub may_be_refused: bool,
}

/// What came of a `Commit` call, beside its result.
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

    /// A commit waits for the dead letters of the last one to leave, which bounds their memory.
    pub(super) fn commit_call(&self, id: u64) -> Option<BoltCall> {
        (!self.out.queue.has_refusals()).then_some(BoltCall::Commit(id))
    }

    /// With no reader of dead letters a refusal fails the topology, which it can do at any time.
    pub(super) fn must_commit_before_end(&self) -> bool {
        let node = self.out.node();
        self.uncommitted.may_be_refused
            && !node.subscriptions[node.dead_letter_stream() as usize].is_empty()
            && !self.out.queue.has_ended()
    }

    /// Every sender has ended, so no barrier will come, and the task starts one itself.
    pub(super) fn await_commit(&mut self) -> Option<BoltCall> {
        let checkpoints = &mut self.out.checkpoints;
        checkpoints.request_after(checkpoints.complete());
        checkpoints.to_take().filter(|_| self.out.queue.is_empty()).map(BoltCall::Snapshot)
    }
}

//! A sink's commits under `exactly-once`, and the dead letters of what its destination refuses.
//!
//! A commit runs beside the bolt's calls, so checkpoints go on while it fails. Its letters belong to the
//! task's next snapshot. So a sink whose output may yet be refused does not end until all of that
//! output is committed.

use std::time::Instant;

use gale_operator::{Fault, Refused};

use super::{BoltCall, BoltFlow};
use crate::error::{TaskError, truncate_error};
use crate::flow::output_queue::Job;

/// The state of a task's staged output.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uncommitted {
    /// Whether the bolt must not be called while a commit is due.
    pub blocks_calls: bool,
    /// Whether the task has reached its cap on uncommitted output.
    pub is_capped: bool,
    /// Whether there is uncommitted output, and its destination can refuse records.
    pub may_be_refused: bool,
    /// Whether a snapshot has listed some of the output.
    pub is_listed: bool,
    /// Whether some of the output needs another snapshot before it can be committed.
    pub needs_snapshot: bool,
    /// Whether even the oldest output needs that, although a snapshot has listed it.
    pub is_overdue: bool,
}

/// The outcome of a `Commit` call that has succeeded.
#[derive(Debug, Default)]
pub struct Committed {
    pub refused: Vec<Refused>,
    /// The latest checkpoint whose output is now all committed.
    pub up_to: u64,
    /// Whether the call's checkpoint covers more output, so that the call must be made again.
    pub has_more: bool,
}

/// When to make a `Commit` call.
///
/// Invariant: at most one commit runs, and one that has failed is repeated only after a backoff.
#[derive(Debug, Default)]
pub struct CommitSchedule {
    uncommitted: Uncommitted,
    /// The checkpoint of the commit that is running.
    running: Option<u64>,
    /// The latest complete checkpoint that leaves nothing to commit for now.
    settled: Option<u64>,
    failures: u32,
    retry_at: Option<Instant>,
}

impl CommitSchedule {
    pub fn uncommitted(&self) -> Uncommitted {
        self.uncommitted
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn is_failing(&self) -> bool {
        self.failures > 0
    }

    pub fn retry_deadline(&self) -> Option<Instant> {
        self.retry_at
    }
}

impl BoltFlow {
    /// Takes the answer to [`BoltCall::Commit`].
    pub fn committed(
        &mut self,
        result: Result<Committed, Fault>,
        now: Instant,
    ) -> Result<(), TaskError> {
        let id = self.commits.running.take();
        let done = match result {
            Ok(done) => done,
            Err(Fault::Retry(error)) => {
                self.out.metrics.counters.retries += 1;
                self.out
                    .metrics
                    .record_error(format!("waits to retry: {}", truncate_error(&error)));
                self.commits.failures = self.commits.failures.saturating_add(1);
                self.commits.retry_at =
                    Some(now + self.out.config().backoff(self.commits.failures));
                return Ok(());
            }
            Err(Fault::ReaderLeft) => return Err(TaskError::ReaderLeft),
            Err(fault) => return Err(TaskError::Fatal(fault.to_string())),
        };
        self.commits.failures = 0;
        if !done.has_more {
            self.commits.settled = id;
        }
        let checkpoints = &mut self.out.checkpoints;
        checkpoints.note_committed(done.up_to);
        if !done.refused.is_empty() {
            checkpoints.keep_staged_until(checkpoints.upcoming());
            self.out.queue.push(Job::Refuse(done.refused.into_iter()));
        }
        Ok(())
    }

    pub(super) fn review_commits(&mut self, uncommitted: Uncommitted) {
        self.commits.uncommitted = uncommitted;
        let is_stuck =
            uncommitted.is_capped && uncommitted.needs_snapshot && !self.has_commit_due();
        if uncommitted.is_overdue || is_stuck {
            self.request_snapshot();
        }
    }

    /// A commit waits until the dead letters of the previous commit have left, which bounds their
    /// memory.
    pub(super) fn commit_call(&mut self, now: Instant) -> Option<BoltCall> {
        self.commits.retry_at.take_if(|at| *at <= now);
        let is_free = !self.commits.is_running() && self.commits.retry_at.is_none();
        (is_free && self.has_commit_due() && !self.out.queue.has_refusals()).then(|| {
            BoltCall::Commit(*self.commits.running.insert(self.out.checkpoints.complete()))
        })
    }

    pub(super) fn waits_for_commit(&self) -> bool {
        self.commits.uncommitted.blocks_calls && self.has_commit_due()
    }

    /// Whether the task takes no input because of its cap. If only a checkpoint can let it commit, the
    /// task takes input while that checkpoint waits, since the barrier may be behind the input.
    pub(super) fn is_held_back(&self) -> bool {
        self.commits.uncommitted.is_capped
            && (self.has_commit_due() || self.out.checkpoints.to_take().is_none())
    }

    /// Whether the task must commit before it sends `End`, because a refusal would make dead
    /// letters. With no reader of dead letters a refusal fails the topology instead, which is
    /// possible even after `End`.
    pub(super) fn must_commit_before_end(&self) -> bool {
        let node = self.out.node();
        self.commits.uncommitted.may_be_refused
            && !node.subscriptions[node.dead_letter_stream() as usize].is_empty()
            && !self.out.queue.has_ended()
    }

    /// Asks for the checkpoint that the last commit needs. Every sender has ended, so no barrier
    /// will come, and the task starts the barrier itself.
    pub(super) fn await_commit(&mut self) -> Option<BoltCall> {
        if self.commits.uncommitted.needs_snapshot {
            self.request_snapshot();
        }
        self.out.checkpoints.to_take().filter(|_| self.out.queue.is_empty()).map(BoltCall::Snapshot)
    }

    fn has_commit_due(&self) -> bool {
        self.out.config().is_exactly_once
            && self.commits.settled < Some(self.out.checkpoints.complete())
    }

    fn request_snapshot(&mut self) {
        let checkpoints = &mut self.out.checkpoints;
        checkpoints.request_after(checkpoints.upcoming() - 1);
    }
}

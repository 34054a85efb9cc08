//! The output that a task has produced and not yet sent.

use std::collections::VecDeque;

use gale_operator::Refused;
use gale_proto::Cause;

use super::call_output::CallOutput;
use crate::message::StreamMarker;

/// With this many jobs waiting, or this many bytes from calls without inputs, a queue is backed up.
const BACKED_UP_JOBS: usize = 64;
const BACKED_UP_BYTES: usize = 64 << 10;

/// One step of a task's output.
#[derive(Debug)]
pub enum Job {
    /// Carries out the actions of one call.
    Apply(Box<CallOutput>),
    SendMarker(StreamMarker),
    /// Fails every input that the bolt holds, with this cause and error.
    FailHeld(Cause, String),
    /// Makes dead letters of the records that a destination refused at a commit.
    Refuse(std::vec::IntoIter<Refused>),
}

/// The jobs that wait for credit on a link, or for room for more roots.
///
/// Invariant: jobs run in the order in which they were pushed, and a job that is blocked stays at
/// the front, so no marker overtakes a tuple. The output ends at most once in an epoch, and only
/// when no job is waiting.
#[derive(Debug, Default)]
pub struct OutputQueue {
    jobs: VecDeque<Job>,
    has_ended: bool,
}

impl OutputQueue {
    pub fn push(&mut self, job: Job) {
        self.jobs.push_back(job);
    }

    pub fn pop(&mut self) -> Option<Job> {
        self.jobs.pop_front()
    }

    /// Returns the job that was last popped, because the job is blocked.
    pub fn put_back(&mut self, job: Job) {
        self.jobs.push_front(job);
    }

    pub fn take_all(&mut self) -> VecDeque<Job> {
        std::mem::take(&mut self.jobs)
    }

    pub fn clear(&mut self) {
        self.jobs.clear();
    }

    /// Starts a new epoch. Only the output of calls without inputs is kept, since no replay would
    /// bring that output back.
    pub fn restart(&mut self) {
        self.jobs.retain(|job| matches!(job, Job::Apply(call) if call.inputs.is_none()));
        self.has_ended = false;
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Whether the output of a call that had inputs is still waiting.
    pub fn holds_up_input(&self) -> bool {
        self.jobs.iter().any(|job| matches!(job, Job::Apply(call) if call.inputs.is_some()))
    }

    /// Whether records that a destination refused have yet to leave as dead letters.
    pub fn has_refusals(&self) -> bool {
        self.jobs.iter().any(|job| matches!(job, Job::Refuse(_)))
    }

    /// Whether so much is waiting that the task should make no more calls without inputs. No credit
    /// limits the output of such calls.
    pub fn is_backed_up(&self) -> bool {
        let bytes = |job: &Job| match job {
            Job::Apply(call) if call.inputs.is_none() => call.output.rows.len(),
            _ => 0,
        };
        self.jobs.len() >= BACKED_UP_JOBS
            || self.jobs.iter().map(bytes).sum::<usize>() >= BACKED_UP_BYTES
    }

    /// Ends the output unless a job is waiting. Returns true the one time that the output ends.
    pub fn try_end(&mut self) -> bool {
        self.is_empty() && !std::mem::replace(&mut self.has_ended, true)
    }

    /// Whether the task has sent its `End` marker in this epoch.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }
}

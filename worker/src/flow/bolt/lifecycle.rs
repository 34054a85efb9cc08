//! The stages that a bolt task goes through in an epoch.

use super::BoltCall;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Running,
    /// Under `exactly-once`, the task takes no new input until every input so far is acked or is a
    /// dead letter, and all output has left.
    Quiescing(AfterQuiescing),
    /// Every sender has ended. `LastFlush`, `Finish` and `AwaitingAcks` follow in this order.
    LastFlush,
    Finish,
    /// The task sends `End` once its own roots are acked.
    AwaitingAcks,
    /// The drain has run out of time and the task will end, so the task takes no more input.
    Abandoning,
}

/// Why a task is quiescing, and so what it does afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterQuiescing {
    Snapshot(u64),
    /// The input has ended, so the timers that are left fire.
    LastTimers,
    End,
    /// The bolt only held too many inputs, and goes on running.
    Continue,
}

/// A bolt task's stage, and what the task still owes its bolt.
///
/// Invariant: once every sender has ended, the stage only moves forward until the next epoch.
/// `finish` runs only at the end of input, and runs again only if the bolt has had input since.
#[derive(Debug)]
pub struct Lifecycle {
    stage: Stage,
    /// Whether `finish` has run and the bolt has had no new input since. This outlasts an epoch.
    has_finished: bool,
    /// Whether the bolt has been called since it was last flushed for quiescing or abandoning.
    needs_flush: bool,
}

impl Lifecycle {
    pub fn new() -> Self {
        Self { stage: Stage::Running, has_finished: false, needs_flush: false }
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    pub fn is_running(&self) -> bool {
        self.stage == Stage::Running
    }

    pub fn is_abandoning(&self) -> bool {
        self.stage == Stage::Abandoning
    }

    /// Whether the task will take no more input in this epoch.
    pub fn is_ending(&self) -> bool {
        !matches!(self.stage, Stage::Running | Stage::Quiescing(_))
    }

    pub fn has_finished(&self) -> bool {
        self.has_finished
    }

    pub fn needs_flush(&self) -> bool {
        self.needs_flush
    }

    /// Takes what a checkpoint says of `finish`.
    pub fn restore(&mut self, has_finished: bool) {
        self.has_finished = has_finished;
    }

    /// Goes back to running, after quiescing or at the start of an epoch.
    pub fn resume(&mut self) {
        self.stage = Stage::Running;
    }

    pub fn quiesce(&mut self, then: AfterQuiescing) {
        self.stage = Stage::Quiescing(then);
    }

    /// Under `exactly-once`, begins to end, because every sender has.
    pub fn quiesce_to_end(&mut self, input_ended: bool) {
        let fires_timers = input_ended && !self.has_finished;
        self.quiesce(if fires_timers { AfterQuiescing::LastTimers } else { AfterQuiescing::End });
    }

    /// Notes that a `Timers` call found no timer to fire.
    pub fn note_no_timers(&mut self) {
        if self.stage == Stage::Quiescing(AfterQuiescing::LastTimers) {
            self.quiesce(AfterQuiescing::End);
        }
    }

    pub fn begin_last_flush(&mut self) {
        self.stage = Stage::LastFlush;
    }

    pub fn abandon(&mut self) {
        self.needs_flush |= self.stage == Stage::LastFlush;
        self.stage = Stage::Abandoning;
    }

    pub fn note_call(&mut self, call: &BoltCall) {
        self.needs_flush |= matches!(call, BoltCall::Process(_) | BoltCall::Tick | BoltCall::Wake);
        if let BoltCall::Process(slice) = call {
            // A retry or a timer is no new input.
            self.has_finished &= slice.tries.is_some();
        }
    }

    /// Moves on after a call has returned in full. Returns whether the call was `finish`.
    pub fn complete_call(&mut self, input_ended: bool) -> bool {
        let was_finish = self.stage == Stage::Finish;
        self.has_finished |= was_finish;
        self.stage = match self.stage {
            Stage::LastFlush if input_ended && !self.has_finished => Stage::Finish,
            Stage::LastFlush | Stage::Finish => Stage::AwaitingAcks,
            other => other,
        };
        was_finish
    }

    /// Notes that a `finish` from an earlier epoch has returned in full.
    pub fn note_stale_finish(&mut self) {
        self.has_finished = true;
    }

    pub fn request_flush(&mut self) {
        self.needs_flush = true;
    }

    /// Returns whether the bolt needs a flush, which the caller must then make.
    pub fn take_flush(&mut self) -> bool {
        std::mem::take(&mut self.needs_flush)
    }
}

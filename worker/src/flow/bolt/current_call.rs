//! The call that a bolt is in, and how long that call has taken.

use std::time::{Duration, Instant};

use super::BoltCall;

#[derive(Debug)]
pub struct ActiveCall {
    pub call: BoltCall,
    pub began: Instant,
    /// Whether the call belongs to an epoch that is over or abandoned. The inputs of such a call
    /// will be replayed, so only output without inputs still counts.
    pub is_stale: bool,
}

/// Tracks a bolt's calls from `poll` to their answers.
///
/// Invariant: at most one call is active, and only an active call can be stale or report a stall.
#[derive(Debug)]
pub struct CurrentCall {
    active: Option<ActiveCall>,
    /// When the current tuples were first tried, including the search for the tuple that crashes.
    busy_since: Instant,
    /// For a bolt that waits on an external system: when its call began, or when the task last told
    /// the tasks upstream that the call is still waiting.
    last_stall_report: Option<Instant>,
}

impl CurrentCall {
    pub fn new(waits_on_outside: bool, now: Instant) -> Self {
        Self { active: None, busy_since: now, last_stall_report: waits_on_outside.then_some(now) }
    }

    /// Notes a call that `poll` gives out. `is_isolating` is true while a batch that crashed is
    /// being tried again one tuple at a time.
    pub fn begin(&mut self, call: &BoltCall, is_stale: bool, is_isolating: bool, now: Instant) {
        if !is_isolating {
            self.busy_since = now;
        }
        self.note_stall_report(now);
        let has_answer =
            !matches!(call, BoltCall::Nothing | BoltCall::ResetWatermark | BoltCall::Commit(_));
        self.active = has_answer.then(|| ActiveCall { call: call.clone(), began: now, is_stale });
    }

    pub fn end(&mut self) -> Option<ActiveCall> {
        self.active.take()
    }

    pub fn is_active(&self) -> bool {
        self.active.is_some()
    }

    pub fn mark_stale(&mut self) {
        self.active.iter_mut().for_each(|active| active.is_stale = true);
    }

    /// Whether a call is active, and the bolt has been at the same tuples for longer than `time`.
    pub fn is_busy_for(&self, time: Duration, now: Instant) -> bool {
        self.is_active() && now - self.busy_since > time
    }

    /// The active call, if it is of this epoch and has itself run for longer than `time`.
    pub fn running_for(&mut self, time: Duration, now: Instant) -> Option<&mut BoltCall> {
        let active = self.active.as_mut().filter(|it| !it.is_stale && now - it.began > time)?;
        Some(&mut active.call)
    }

    /// When to tell the tasks upstream again that the active call waits on an external system.
    pub fn next_stall_report(&self, interval: Duration) -> Option<Instant> {
        self.last_stall_report.filter(|_| self.is_active()).map(|last| last + interval)
    }

    pub fn note_stall_report(&mut self, now: Instant) {
        self.last_stall_report.iter_mut().for_each(|last| *last = now);
    }
}

//! The calls that a bolt has asked for: by stopping early, by `Retry`, or by becoming `ready`.

use std::time::Instant;

use super::BoltCall;
use crate::graph::TopologyConfig;

/// The wait after a call has returned `Retry`.
#[derive(Debug)]
enum Backoff {
    /// `process` was turned down. Its remaining inputs are still queued, and ticks go on meanwhile.
    Input { until: Instant },
    /// Another call was turned down. That call is repeated before any other.
    Call { until: Instant, call: BoltCall },
}

/// What a bolt's earlier calls have left to do.
///
/// Invariant: a call that stopped early, or that must be repeated, is made before any other call.
/// The backoff grows with each `Retry` in a row that takes no input.
#[derive(Debug, Default)]
pub struct FollowUps {
    /// The call that continues a call which stopped early with more to emit.
    continuation: Option<BoltCall>,
    backoff: Option<Backoff>,
    retries_in_a_row: u32,
    /// Whether the bolt has said that it is `ready`, and has not been woken since.
    is_ready: bool,
}

impl FollowUps {
    pub fn continue_with(&mut self, call: BoltCall) {
        self.continuation = Some(call);
    }

    pub fn has_continuation(&self) -> bool {
        self.continuation.is_some()
    }

    pub fn take_continuation(&mut self) -> Option<BoltCall> {
        self.continuation.take()
    }

    /// Notes that `call` returned `Retry` after taking `taken` inputs, and returns when to go on.
    /// A tick that is turned down during another backoff is dropped, and gives `None`.
    pub fn back_off(
        &mut self,
        call: BoltCall,
        taken: usize,
        config: &TopologyConfig,
        now: Instant,
    ) -> Option<Instant> {
        if matches!(call, BoltCall::Tick) && self.backoff.is_some() {
            return None;
        }
        self.retries_in_a_row = if taken > 0 { 1 } else { self.retries_in_a_row.saturating_add(1) };
        let until = now + config.backoff(self.retries_in_a_row);
        self.backoff = Some(match call {
            BoltCall::Process(_) => Backoff::Input { until },
            call => Backoff::Call { until, call },
        });
        Some(until)
    }

    pub fn backoff_deadline(&self) -> Option<Instant> {
        self.backoff.as_ref().map(|(Backoff::Input { until } | Backoff::Call { until, .. })| *until)
    }

    pub fn is_backing_off(&self) -> bool {
        self.backoff.is_some()
    }

    /// Ends the backoff if its time is up, and returns the call to repeat if there is one.
    pub fn end_backoff(&mut self, now: Instant) -> Option<BoltCall> {
        self.backoff_deadline().filter(|until| *until <= now)?;
        match self.backoff.take()? {
            Backoff::Input { .. } => None,
            Backoff::Call { call, .. } => Some(call),
        }
    }

    /// Whether an unfinished call must come before even a tick.
    pub fn blocks_ticks(&self) -> bool {
        self.has_continuation() || matches!(self.backoff, Some(Backoff::Call { .. }))
    }

    pub fn is_retrying(&self) -> bool {
        self.retries_in_a_row > 0
    }

    pub fn reset_retries(&mut self) {
        self.retries_in_a_row = 0;
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    pub fn note_ready(&mut self) {
        self.is_ready = true;
    }

    pub fn take_wake(&mut self) -> Option<BoltCall> {
        std::mem::take(&mut self.is_ready).then_some(BoltCall::Wake)
    }

    /// Starts a new epoch. A bolt that had more to emit is woken, and no other call is repeated.
    pub fn restart(&mut self) {
        self.is_ready |=
            matches!(self.backoff.take(), Some(Backoff::Call { call: BoltCall::Wake, .. }));
        self.continuation = self.continuation.take().map(|_| BoltCall::Wake);
    }

    /// Drops the unfinished calls of a task that is abandoning its work.
    pub fn cancel(&mut self) {
        (self.continuation, self.backoff) = (None, None);
    }
}

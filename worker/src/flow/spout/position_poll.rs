//! Limits how often a spout is asked for its positions.

use std::time::{Duration, Instant};

/// A saved position is at most this much older than it need be.
const INTERVAL: Duration = Duration::from_millis(100);

/// When to ask a spout for its positions.
#[derive(Debug)]
pub struct PositionPoll {
    /// Whether the spout has been called since it was last asked for its positions.
    pub is_stale: bool,
    not_before: Instant,
}

impl PositionPoll {
    pub fn new(now: Instant) -> Self {
        Self { is_stale: false, not_before: now }
    }

    pub fn due(&self) -> Option<Instant> {
        self.is_stale.then_some(self.not_before)
    }

    pub fn taken(&mut self, now: Instant) {
        (self.is_stale, self.not_before) = (false, now + INTERVAL);
    }
}

//! The clock by which tuple trees time out.

use std::time::{Duration, Instant};

/// The time by which trees age, in microseconds. The clock stands still while a bolt downstream
/// waits on an external system, so that back-pressure causes no timeout however long it lasts.
#[derive(Debug)]
pub struct TimeoutClock {
    start: Instant,
    paused_until: Instant,
    paused_in_all: Duration,
}

impl TimeoutClock {
    pub fn new(now: Instant) -> Self {
        Self { start: now, paused_until: now, paused_in_all: Duration::ZERO }
    }

    pub fn read(&self, now: Instant) -> u64 {
        micros((now.max(self.paused_until) - self.start).saturating_sub(self.paused_in_all))
    }

    /// Microseconds since the start, pauses included.
    pub fn wall(&self, now: Instant) -> u64 {
        micros(now.saturating_duration_since(self.start))
    }

    /// When the clock will show `reading`, if it is not paused again.
    pub fn when(&self, reading: u64) -> Instant {
        self.start + self.paused_in_all + Duration::from_micros(reading)
    }

    /// Pauses that overlap count once.
    pub fn pause(&mut self, now: Instant, time: Duration) {
        let from = now.max(self.paused_until);
        self.paused_until = from.max(now + time);
        self.paused_in_all += self.paused_until - from;
    }
}

pub fn micros(time: Duration) -> u64 {
    time.as_micros() as u64
}

//! Limits how many samples a probe takes.

use gale_proto::wall_micros;

/// A token bucket, which fills at a steady rate up to one second's worth.
#[derive(Debug)]
pub struct RateLimiter {
    pub per_second: f64,
    saved: f64,
    since: u64,
}

impl RateLimiter {
    /// The first sample may be taken after `delay` microseconds.
    pub fn new(per_second: f64, delay: u64) -> Self {
        Self { per_second, saved: 1.0, since: wall_micros() + delay }
    }

    pub fn left(&mut self) -> usize {
        let now = wall_micros();
        let Some(passed) = now.checked_sub(self.since) else { return 0 };
        let saved = self.saved + passed as f64 / 1e6 * self.per_second;
        (self.saved, self.since) = (saved.min(self.per_second.max(1.0)), now);
        self.saved as usize
    }

    pub fn spend(&mut self, count: usize) {
        self.saved -= count as f64;
    }

    pub fn take_one(&mut self) -> bool {
        let has_one = self.left() > 0;
        self.spend(has_one.into());
        has_one
    }
}

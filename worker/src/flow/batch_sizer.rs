//! Sizes each call by how long the last calls took.

use std::time::Duration;

/// How much work to take at once, so that a call takes about as long as `target`.
///
/// The size shrinks at once and grows by steps, since one cheap tuple says little about the next.
#[derive(Debug)]
pub struct BatchSizer {
    size: usize,
    max: usize,
    target: Duration,
}

impl BatchSizer {
    /// A call this long is short enough that ticks and acks keep time, and long enough to hide the
    /// fixed cost of a call.
    pub const TARGET: Duration = Duration::from_millis(4);

    pub fn new(first: usize, max: usize, target: Duration) -> Self {
        Self { size: first, max, target }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn observe(&mut self, amount: usize, took: Duration) {
        let fits = amount as u128 * self.target.as_nanos() / took.as_nanos().max(1);
        let fits = fits.clamp(1, self.max as u128) as usize;
        self.size = if took > self.target {
            fits.min(self.size)
        } else {
            fits.clamp(self.size, self.size * 4)
        };
    }
}

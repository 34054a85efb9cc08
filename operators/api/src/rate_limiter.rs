//! Paces a spout at a steady number of tuples a second.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

/// Spaces tuples evenly from the first one on. After a delay the limiter catches up, so the average
/// rate holds.
#[derive(Debug)]
pub struct RateLimiter {
    /// `None` is unlimited.
    per_second: Option<f64>,
    start: Option<Instant>,
    sent: u64,
}

impl RateLimiter {
    pub fn new(per_second: Option<f64>) -> Self {
        Self { per_second, start: None, sent: 0 }
    }

    /// Begins again from the next tuple, with nothing to catch up on.
    pub fn restart(&mut self) {
        *self = Self::new(self.per_second);
    }

    /// How many tuples are due, up to `max`.
    pub fn due_count(&mut self, max: usize) -> usize {
        self.start.get_or_insert_with(Instant::now);
        self.backlog().map_or(max, |due| due.min(max as u64) as usize)
    }

    /// How many tuples are due in all, or `None` if the rate is unlimited.
    pub fn backlog(&self) -> Option<u64> {
        let (per_second, Some(start)) = (self.per_second?, self.start) else { return Some(0) };
        let due = ((start.elapsed().as_secs_f64() * per_second) as u64).saturating_add(1);
        Some(due.saturating_sub(self.sent))
    }

    /// When the next tuple is, or was, due.
    pub fn next_due(&self) -> Option<std::time::Instant> {
        const A_YEAR: f64 = 3e7;
        let (start, seconds) = (self.start?, self.sent as f64 / self.per_second?);
        let seconds = seconds.min(start.elapsed().as_secs_f64() + A_YEAR);
        // Rounded up, so that at that very moment `due_count` agrees.
        Some((start + Duration::from_secs_f64(seconds) + Duration::from_nanos(1)).into_std())
    }

    pub fn count_sent(&mut self, count: usize) {
        self.sent += count as u64;
    }

    /// Waits for the timer's next millisecond even if a tuple is due sooner. Going on at once would
    /// send a few tuples at a time, and keep every core busy at a tenth of the top rate.
    pub async fn wait(&self) {
        if let Some(due) = self.next_due() {
            sleep_until(due.into()).await;
        }
    }
}

//! Slows the restarts of a worker that keeps crashing.

use std::time::Duration;

const FIRST_WAIT: Duration = Duration::from_millis(100);

/// The longest wait is less than a worker's lease, after which Nimbus would move the worker's
/// tasks.
const MAX_WAIT: Duration = Duration::from_secs(4);

/// A worker that has run this long was not in a loop of crashes.
const STABLE_AFTER: Duration = Duration::from_secs(10);

/// How long to wait before a worker is started again.
#[derive(Debug, Default)]
pub struct Backoff {
    next: Duration,
}

impl Backoff {
    pub fn after(&mut self, ran_for: Duration) -> Duration {
        let wait = if ran_for >= STABLE_AFTER { Duration::ZERO } else { self.next };
        self.next = (wait * 2).clamp(FIRST_WAIT, MAX_WAIT);
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_restart_is_at_once_and_a_loop_slows_down_until_it_runs_steadily() {
        let mut backoff = Backoff::default();
        let waits = [1, 1, 1, 1, 1, 1, 1, 1, 1, 60, 1]
            .map(|seconds| backoff.after(Duration::from_secs(seconds)).as_millis());
        assert_eq!(waits, [0, 100, 200, 400, 800, 1600, 3200, 4000, 4000, 0, 100]);
    }
}

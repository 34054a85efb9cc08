//! When a bolt's ticks and processing-time timers are due.

use std::time::{Duration, Instant};

/// The schedule of a bolt's `tick`.
///
/// Invariant: the next tick is at most one interval away, and missed ticks are not made up.
#[derive(Debug, Default)]
pub struct Ticks {
    /// When the next tick is due, and the interval. `None` for a bolt without `tick`.
    next: Option<(Instant, Duration)>,
}

impl Ticks {
    /// Starts an epoch, which may have another interval. A tick that is due sooner keeps its time.
    pub fn restart(&mut self, interval: Option<Duration>, now: Instant) {
        self.next = interval.map(|interval| {
            let latest = now + interval;
            (self.due().unwrap_or(latest).min(latest), interval)
        });
    }

    pub fn due(&self) -> Option<Instant> {
        self.next.map(|(due, _)| due)
    }

    pub fn schedule_next(&mut self, now: Instant) {
        if let Some((due, interval)) = &mut self.next {
            *due = if *due + *interval > now { *due + *interval } else { now + *interval };
        }
    }
}

/// The schedule of the processing-time timers in a bolt's state.
///
/// Invariant: due timers and input take turns, so that neither can starve the other.
#[derive(Debug, Default)]
pub struct WallTimers {
    due: Option<Instant>,
    had_last_turn: bool,
}

impl WallTimers {
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn set_due(&mut self, due: Option<Instant>) {
        self.due = due;
    }

    /// Returns whether timers go before input this time.
    pub fn take_turn(&mut self, are_due: bool) -> bool {
        self.had_last_turn = are_due && !self.had_last_turn;
        self.had_last_turn
    }
}

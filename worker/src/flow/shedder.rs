//! Load shedding for a spout that has a latency target.

use std::time::{Duration, Instant};

use crate::metrics::WorkState;

/// Decides what share of a spout's tuples to drop, so that the rest keep to a latency.
///
/// Queues are short, so under overload tuples wait at the source. The budget for that wait is the
/// latency less the time that the bolts take. Nothing is dropped until the wait is half the budget,
/// and everything is dropped once the wait is the whole budget. The share so converges on what the
/// bolts cannot take.
#[derive(Debug)]
pub struct Shedder {
    latency: Duration,
    /// About the longest time that recent trees have taken.
    tree_time: Duration,
    /// An estimate of the wait, for a source that cannot tell: the time for which the spout has
    /// been blocked, less the time for which it has worked, since the spout last had nothing to
    /// emit.
    behind: Duration,
    present: (WorkState, Instant),
}

impl Shedder {
    pub fn new(latency: Duration, now: Instant) -> Self {
        Self {
            latency,
            tree_time: Duration::ZERO,
            behind: Duration::ZERO,
            present: (WorkState::Idle, now),
        }
    }

    pub fn enter_state(&mut self, work_state: WorkState, now: Instant) {
        let (was, since) = std::mem::replace(&mut self.present, (work_state, now));
        let passed = now - since;
        self.behind = match was {
            WorkState::Blocked => (self.behind + passed).min(self.latency),
            WorkState::Busy | WorkState::Starved | WorkState::Retrying => {
                self.behind.saturating_sub(passed)
            }
            WorkState::Idle => Duration::ZERO,
        };
        self.tree_time = self.tree_time.saturating_sub(passed / 8);
    }

    /// The share to drop of tuples that were `due` at that time, if the source says when. The
    /// latest tree took `tree_micros`.
    pub fn share(&mut self, due: Option<Instant>, tree_micros: u64, now: Instant) -> f64 {
        self.enter_state(WorkState::Busy, now);
        self.tree_time = self.tree_time.max(Duration::from_micros(tree_micros)).min(self.latency);
        // At least a quarter of the latency is left for the bolts, since without trees their time
        // is not known.
        let budget = (self.latency - self.tree_time).clamp(self.latency / 4, self.latency * 3 / 4);
        let wait = due.map_or(self.behind, |due| now.saturating_duration_since(due));
        (2.0 * wait.div_duration_f64(budget) - 1.0).clamp(0.0, 1.0)
    }
}

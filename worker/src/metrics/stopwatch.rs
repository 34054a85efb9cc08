//! Splits a task's time into busy, blocked, idle, starved and retrying.

use std::time::{Duration, Instant};

use gale_proto::Times;

/// What a task is spending its time on. [`Times`] defines each state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkState {
    Busy,
    Blocked,
    Idle,
    Starved,
    Retrying,
}

/// Where a task's time goes.
#[derive(Debug, Default)]
pub struct Stopwatch {
    spent: [Duration; 5],
    present: Option<(WorkState, Instant)>,
}

impl Stopwatch {
    pub fn enter_state(&mut self, work_state: WorkState, now: Instant) {
        if let Some((was, since)) = self.present.replace((work_state, now)) {
            self.spent[was as usize] += now - since;
        }
    }

    pub fn work_state(&self) -> Option<WorkState> {
        self.present.map(|(work_state, _)| work_state)
    }

    /// The totals up to `now`. A call that is still going on counts, so that a call which hangs
    /// shows.
    pub fn read(&self, now: Instant) -> Times {
        let mut spent = self.spent;
        if let Some((work_state, since)) = self.present {
            spent[work_state as usize] += now - since;
        }
        let [busy, blocked, idle, starved, retrying] = spent.map(|time| time.as_micros() as u64);
        Times { busy, blocked, idle, starved, retrying }
    }
}

//! What users' code prints and logs, on its way to Gale's log.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use tracing::Level;

/// A task may log this many lines at once, and from then on this many a second.
const BURST_LINES: f64 = 1000.0;
const LINES_PER_SECOND: f64 = 100.0;

/// One task's rate-limited log. Keep the log through the task's crashes, so that they do not reset
/// its budget.
#[derive(Clone, Debug)]
pub struct TaskLog(Arc<Mutex<LogBudget>>);

#[derive(Debug)]
struct LogBudget {
    task: String,
    budget: f64,
    refilled: Instant,
    dropped: u64,
}

impl TaskLog {
    /// Longer lines are cut.
    pub const LINE_BYTES: usize = 4096;

    pub fn new(task: String) -> Self {
        let state = LogBudget { task, budget: BURST_LINES, refilled: Instant::now(), dropped: 0 };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn line(&self, level: Level, text: &[u8]) {
        let mut state = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !state.admits_line() {
            return;
        }
        let (task, text) =
            (&state.task, String::from_utf8_lossy(&text[..text.len().min(Self::LINE_BYTES)]));
        match level {
            Level::ERROR => tracing::error!(task, "{text}"),
            Level::WARN => tracing::warn!(task, "{text}"),
            Level::INFO => tracing::info!(task, "{text}"),
            _ => tracing::debug!(task, "{text}"),
        }
    }
}

impl LogBudget {
    fn admits_line(&mut self) -> bool {
        let waited = std::mem::replace(&mut self.refilled, Instant::now()).elapsed();
        self.budget = BURST_LINES.min(self.budget + waited.as_secs_f64() * LINES_PER_SECOND);
        // A log that has gone over budget must save up first, or a flood would alternate with
        // notices about the flood.
        if self.budget < if self.dropped > 0 { LINES_PER_SECOND } else { 1.0 } {
            if self.dropped == 0 {
                tracing::warn!(task = self.task, "it logs too fast, so lines are being dropped");
            }
            self.dropped += 1;
            return false;
        }
        if self.dropped > 0 {
            let dropped = std::mem::take(&mut self.dropped);
            tracing::warn!(task = self.task, "{dropped} lines of its log were dropped");
        }
        self.budget -= 1.0;
        true
    }
}

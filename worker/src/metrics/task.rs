//! What a task has done, as it counts it.

use gale_operator::Positions;
use gale_proto::{Counters, ErrorGroup, ErrorGroups, HotKey, SplitStatus, WatermarkStatus};

/// Kept by a task's state machine. What follows `lag` is taken each time that it is
/// [published](crate::board::Board::publish).
#[derive(Debug, Default)]
pub struct TaskMetrics {
    pub counters: Counters,
    /// How many tuples each of a bolt's inputs has brought.
    pub by_input: Vec<u64>,
    /// Whether a window or a timer of a bolt is waiting for the watermark.
    pub awaits_watermark: bool,
    /// The records that wait at a spout's source.
    pub lag: Option<u64>,
    pub hot_key: Option<HotKey>,
    /// For each dead letter made here, the component at fault.
    pub letters: Vec<usize>,
    /// Microseconds that trees took, each with how many took them.
    pub latencies: Vec<(u64, u64)>,
    /// The latest error, and how many there have been since it was last taken.
    pub error: Option<(String, u64)>,
    /// All of those, so that a flood of one kind hides no other.
    pub errors: ErrorGroups,
    /// A spout's positions, once all that it emitted before them is settled.
    pub positions: Option<Positions>,
    pub watermark: Option<WatermarkStatus>,
    pub splits: Option<Vec<SplitStatus>>,
    /// The time and the origin of a spout's last future-dated tuple.
    pub last_future: Option<String>,
    /// Warnings for the log that are no errors of the task.
    pub warnings: Vec<String>,
}

impl TaskMetrics {
    pub fn record_error(&mut self, error: String) {
        self.errors.add(ErrorGroup { text: error.clone(), count: 1, ..ErrorGroup::default() });
        let earlier = self.error.take().map_or(0, |(_, count)| count);
        self.error = Some((error, earlier + 1));
    }

    #[inline]
    pub fn record_latency(&mut self, micros: u64) {
        match self.latencies.last_mut() {
            Some((last, count)) if *last == micros => *count += 1,
            _ => self.latencies.push((micros, 1)),
        }
    }
}

//! The counters and readings that a task's state machine keeps.

use gale_operator::Positions;
use gale_proto::{Counters, ErrorGroup, ErrorGroups, HotKey, SplitStatus, WatermarkStatus};

/// One task's metrics, which need no lock. The fields after `lag` are emptied each time that the
/// driver publishes the metrics to the task's `SharedStatus`.
#[derive(Debug, Default)]
pub struct TaskMetrics {
    pub counters: Counters,
    /// How many tuples each of a bolt's inputs has brought.
    pub by_input: Vec<u64>,
    /// Whether a window or a timer of a bolt is waiting for the watermark.
    pub awaits_watermark: bool,
    /// How much a spout's source has to keep for it.
    pub retained_bytes: Option<u64>,
    /// The records that wait at a spout's source.
    pub lag: Option<u64>,
    pub hot_key: Option<HotKey>,
    /// The metrics that the user's code has registered.
    pub user_metrics: Option<Vec<(String, f64)>>,
    /// For each dead letter made here, the component at fault.
    pub letters: Vec<usize>,
    /// Pairs of a tree's latency in microseconds, and how many trees had that latency.
    pub latencies: Vec<(u64, u64)>,
    /// The latest error, and how many errors there have been since the last publish.
    pub error: Option<(String, u64)>,
    /// All errors since the last publish, grouped so that a flood of one kind hides no other kind.
    pub errors: ErrorGroups,
    /// A spout's latest positions before which every tuple is acked.
    pub positions: Option<Positions>,
    pub watermark: Option<WatermarkStatus>,
    pub splits: Option<Vec<SplitStatus>>,
    /// The time and the origin of a spout's last future-dated tuple.
    pub last_future: Option<String>,
    /// Warnings for the log, which do not count as errors of the task.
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

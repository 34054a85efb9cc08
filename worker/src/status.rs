//! The metrics, positions and snapshots that a task publishes for its worker to report.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use gale_operator::Positions;
use gale_proto::{
    Activity, Counters, ErrorGroup, ErrorGroups, HotKey, Latencies, ProbeResults, RestoreProgress,
    Sample, Snapshot, Span, SplitStatus, TaskId, TaskMetricsReport, WatermarkStatus, wall_micros,
};
use prost::Message;
use tokio::sync::Notify;

use crate::flow::Commits;
use crate::graph::Graph;
use crate::metrics::{CallTimes, Stopwatch, TaskMetrics, WorkState};

/// How many bytes of a task's samples and spans may wait for the worker. Any more are dropped.
const FINDINGS_BYTES: usize = 512 << 10;

#[derive(Debug, Default)]
struct Totals {
    counters: Counters,
    letters: BTreeMap<String, u64>,
    positions: Positions,
    latencies: Latencies,
    /// The latest error and its time.
    last_error: Option<(String, u64)>,
    /// The errors that the worker has yet to take.
    errors: ErrorGroups,
    by_input: Vec<u64>,
    lag: Option<u64>,
    retained_bytes: Option<u64>,
    hot_key: Option<HotKey>,
    user_metrics: Vec<(String, f64)>,
    stopwatch: Stopwatch,
    calls: CallTimes,
    findings: ProbeResults,
    findings_bytes: usize,
    watermark: Option<WatermarkStatus>,
    awaits_watermark: bool,
    splits: Vec<SplitStatus>,
    last_future: Option<String>,
    checkpoint: CheckpointStatus,
    restore: Option<RestoreProgress>,
    has_started: bool,
}

/// What a task reports of its checkpoints.
#[derive(Clone, Debug, Default)]
pub struct CheckpointStatus {
    /// The task's latest snapshot that is wholly in storage.
    pub snapshot: Option<Arc<Snapshot>>,
    /// Whether a later snapshot is being written.
    pub is_storing: bool,
    pub commits: Commits,
    /// Whether the task's bolt can stage output.
    pub is_sink: bool,
    /// Why the task cannot use storage, and why it cannot commit.
    pub trouble: Option<String>,
    pub commit_trouble: Option<String>,
}

/// One task's status, which the task writes and its worker reads.
#[derive(Clone, Debug, Default)]
pub struct SharedStatus {
    totals: Arc<Mutex<Totals>>,
    /// Notified of a change that Nimbus is waiting for, so that the worker reports at once.
    changed: Arc<Notify>,
}

impl SharedStatus {
    pub fn new(changed: Arc<Notify>) -> Self {
        Self { totals: Arc::default(), changed }
    }

    /// Notes that the task has restored its state or its positions, and that its operator has
    /// started.
    pub fn note_started(&self) {
        self.lock().has_started = true;
        self.changed.notify_one();
    }

    pub fn has_started(&self) -> bool {
        self.lock().has_started
    }

    pub fn add_to_restore(&self, blobs: usize) {
        self.lock().restore.get_or_insert_default().total += blobs as u64;
    }

    pub fn note_restored(&self, blobs: usize) {
        self.lock().restore.iter_mut().for_each(|restore| restore.done += blobs as u64);
    }

    pub fn restore_progress(&self) -> Option<RestoreProgress> {
        self.lock().restore
    }

    pub fn work_state(&self) -> Option<WorkState> {
        self.lock().stopwatch.work_state()
    }

    pub fn note_storing(&self) {
        self.lock().checkpoint.is_storing = true;
    }

    pub fn publish_snapshot(&self, snapshot: Snapshot) {
        let checkpoint = &mut self.lock().checkpoint;
        (checkpoint.snapshot, checkpoint.is_storing) = (Some(Arc::new(snapshot)), false);
        self.changed.notify_one();
    }

    pub fn publish_commits(&self, commits: Commits) {
        if std::mem::replace(&mut self.lock().checkpoint.commits, commits) != commits {
            self.changed.notify_one();
        }
    }

    pub fn set_trouble(&self, trouble: Option<String>) {
        self.lock().checkpoint.trouble = trouble;
    }

    pub fn set_commit_trouble(&self, trouble: Option<String>) {
        self.lock().checkpoint.commit_trouble = trouble;
    }

    pub fn note_sink(&self) {
        self.lock().checkpoint.is_sink = true;
    }

    pub fn checkpoint_status(&self) -> CheckpointStatus {
        self.lock().checkpoint.clone()
    }

    pub fn publish(&self, metrics: &mut TaskMetrics, graph: &Graph) {
        let mut totals = self.lock();
        (totals.counters, totals.lag) = (metrics.counters, metrics.lag);
        totals.retained_bytes = metrics.retained_bytes;
        totals.awaits_watermark = metrics.awaits_watermark;
        totals.by_input.clone_from(&metrics.by_input);
        if let Some(hot_key) = metrics.hot_key.take() {
            totals.hot_key = Some(hot_key);
        }
        if let Some(user_metrics) = metrics.user_metrics.take() {
            totals.user_metrics = user_metrics;
        }
        for component in metrics.letters.drain(..) {
            *totals.letters.entry(graph.nodes[component].id.clone()).or_default() += 1;
        }
        if let Some(positions) = metrics.positions.take() {
            totals.positions = positions;
        }
        if let Some(watermark) = metrics.watermark.take() {
            totals.watermark = Some(watermark);
        }
        if let Some(splits) = metrics.splits.take() {
            totals.splits = splits;
        }
        if let Some(last) = metrics.last_future.take() {
            totals.last_future = Some(last);
        }
        for (micros, count) in metrics.latencies.drain(..) {
            totals.latencies.record(micros, count);
        }
        if let Some((error, _)) = metrics.error.take() {
            let time = wall_micros();
            totals.last_error = Some((error, time));
            for group in metrics.errors.take() {
                totals.errors.add(ErrorGroup { first: time, last: time, ..group });
            }
        }
    }

    pub fn begin_call(&self, now: Instant) {
        self.lock().calls.begin(now);
    }

    pub fn end_call(&self, now: Instant) {
        self.lock().calls.end(now);
    }

    /// Notes that the call which has just ended was a crash.
    pub fn note_crash(&self) {
        self.lock().calls.note_crash();
    }

    pub fn enter_state(&self, work_state: WorkState, now: Instant) {
        self.lock().stopwatch.enter_state(work_state, now);
    }

    pub fn metrics(&self, task: TaskId, now: Instant) -> TaskMetricsReport {
        let totals = self.lock();
        let Counters { received, emitted, acked, failed, pending, restarts, shed, late, .. } =
            totals.counters;
        TaskMetricsReport {
            task: task.0,
            times: Some(totals.stopwatch.read(now)),
            received,
            emitted,
            acked,
            failed,
            pending,
            restarts,
            shed,
            by_input: totals.by_input.clone(),
            lag: totals.lag,
            retained_bytes: totals.retained_bytes,
            hot_key: totals.hot_key.clone(),
            late,
            calls: Some(totals.calls.read(now)),
            awaits_watermark: totals.awaits_watermark,
        }
    }

    pub fn add_samples(&self, samples: &mut Vec<Sample>) {
        let totals = &mut *self.lock();
        keep_what_fits(samples, &mut totals.findings.samples, &mut totals.findings_bytes);
    }

    pub fn add_spans(&self, spans: &mut Vec<Span>) {
        spans.sort_by_key(|span| !span.outcome().is_failure());
        let totals = &mut *self.lock();
        keep_what_fits(spans, &mut totals.findings.spans, &mut totals.findings_bytes);
    }

    pub fn take_findings(&self) -> ProbeResults {
        let mut totals = self.lock();
        totals.findings_bytes = 0;
        std::mem::take(&mut totals.findings)
    }

    /// Takes the errors since the last call, and labels them with `component` and the task's
    /// `index`.
    pub fn take_errors(&self, component: &str, index: u32) -> Vec<ErrorGroup> {
        let own = |group| ErrorGroup { component: component.into(), task: index, ..group };
        self.lock().errors.take().map(own).collect()
    }

    /// Adds this task's totals to those of `component` in `all`. `index` is the task's index in the
    /// component.
    pub fn add_to(&self, component: &str, index: u32, all: &mut BTreeMap<String, Activity>) {
        let totals = self.lock();
        let (last_error, error_time) = totals.last_error.clone().unzip();
        all.entry(component.into()).or_default().add(&Activity {
            counters: Some(totals.counters),
            last_error,
            error_time: error_time.unwrap_or(0),
            error_task: index,
            latency: totals.latencies.buckets(),
            watermark: totals.watermark.clone(),
            last_future: totals.last_future.clone(),
            splits: totals.splits.clone(),
            user_metrics: Vec::from_iter(totals.user_metrics.iter().map(|(name, value)| {
                gale_proto::UserMetric { name: name.clone(), task: index, value: *value }
            })),
        });
        for (at_fault, letters) in &totals.letters {
            let counters = &mut all.entry(at_fault.clone()).or_default().counters;
            counters.get_or_insert_default().dead_letters += letters;
        }
    }

    pub fn positions(&self) -> Positions {
        self.lock().positions.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Totals> {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn keep_what_fits<T: Message>(from: &mut Vec<T>, to: &mut Vec<T>, bytes: &mut usize) {
    to.extend(from.drain(..).take_while(|found| {
        *bytes += found.encoded_len();
        *bytes <= FINDINGS_BYTES
    }));
}

//! The JSON replies that only the HTTP API gives. Those that `--json` shares are in [`crate::json`].
//!
//! The doc comments of these types are the descriptions in `openapi.json`.

use gale_proto::ErrorGroup;
use serde::Serialize;
use serde_json::Value;

use crate::json::{self, LogLine, Preview, Sample, Time, Topology, Trace, millis, seconds};
use crate::monitor;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Error {
    pub error: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Cluster {
    #[serde(flatten)]
    pub members: json::Cluster,
    /// The release of Gale that the leader runs.
    pub version: &'static str,
    /// Whether the request's token is the read-only one.
    pub read_only: bool,
    /// Whether this is `gale run --ui`, which stores no dead letters and has one supervisor.
    pub local: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Removed {
    pub name: String,
    pub removed: bool,
}

/// The topology once its new plan runs, or a preview for a dry run.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Changed {
    Done(Box<Topology>),
    DryRun(Box<Preview>),
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct History {
    pub cursor: String,
    pub points: Vec<Point>,
}

/// One second of a topology. A value that does not exist is null, as latency is without `at-least-once`.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Point {
    time: Time,
    /// Tuples that the spouts emitted.
    emitted_per_second: f64,
    /// Trees that completed, if only by a dead letter.
    acked_per_second: f64,
    /// Inputs that bolts failed.
    failed_per_second: f64,
    shed_per_second: f64,
    /// Inputs that came too late for their bolts.
    late_per_second: f64,
    /// Counted from when a tuple was due, if its spout keeps a schedule.
    latency_p50_ms: Option<f64>,
    latency_p99_ms: Option<f64>,
    /// How many records wait at the sources.
    lag: Option<u64>,
    /// How far event time is behind the clock.
    watermark_lag_seconds: Option<f64>,
    /// How long the last checkpoint took, or how long the next has been overdue.
    checkpoint_seconds: Option<f64>,
    state_bytes: u64,
    state_disk_bytes: u64,
}

/// A group of one component's errors that have the same type and place.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TaskError {
    /// The id stays the same within its component when `text` changes.
    id: String,
    component: String,
    task: u32,
    /// The latest error of the group, with its stack trace on further lines.
    text: String,
    /// The first lines of up to five of the latest errors that differ in more than numbers and quoted text.
    wordings: Vec<String>,
    /// How many of these errors this leader has heard of.
    count: u64,
    first: Time,
    last: Time,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Logs {
    pub cursor: String,
    pub lines: Vec<LogLine>,
    /// How many more lines match, before these.
    pub earlier: usize,
    /// How many old lines Nimbus no longer has.
    pub dropped: u64,
    /// Whether these lines follow `after` with no gap and no repeat.
    pub continues: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Samples {
    pub cursor: String,
    pub samples: Vec<Sample>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Traces {
    pub cursor: String,
    pub traces: Vec<Trace>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DeadLetterPage {
    pub letters: Vec<DeadLetter>,
    /// Null on the last page.
    pub next: Option<String>,
}

// The stored fields are `Value`s because a long one is cut to a string, whatever its type.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DeadLetter {
    #[cfg_attr(test, schemars(with = "String"))]
    pub component: Value,
    #[cfg_attr(test, schemars(with = "String", extend("enum" = REASONS)))]
    pub reason: Value,
    #[cfg_attr(test, schemars(with = "String"))]
    pub error: Value,
    #[cfg_attr(test, schemars(with = "u32"))]
    pub attempts: Value,
    #[cfg_attr(test, schemars(with = "Time"))]
    pub time: Value,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub origin: Value,
    /// The failing input. Long values are cut.
    #[cfg_attr(test, schemars(with = "Option<serde_json::Map<String, Value>>"))]
    pub record: Value,
    /// The bytes of a record that could not be read, in Base64, and cut if they are long.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub raw: Value,
    pub id: String,
    /// The same bytes as `raw`, if they are UTF-8.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub raw_text: Value,
    /// Whether the letter has a tuple that a bolt could be given again.
    pub replayable: bool,
}

#[cfg(test)]
const REASONS: [&str; 8] =
    ["failed", "crashed", "timed-out", "rejected", "unreadable", "too-large", "late", "capped"];

impl From<monitor::Point> for Point {
    fn from(point: monitor::Point) -> Self {
        Self {
            time: Time::from_micros(point.time),
            emitted_per_second: point.emitted,
            acked_per_second: point.acked,
            failed_per_second: point.failed,
            shed_per_second: point.shed,
            late_per_second: point.late,
            latency_p50_ms: point.latency_p50.map(millis),
            latency_p99_ms: point.latency_p99.map(millis),
            lag: point.lag,
            watermark_lag_seconds: point.watermark_lag.map(|micros| micros as f64 / 1e6),
            checkpoint_seconds: point.checkpoint.map(seconds),
            state_bytes: point.state_bytes,
            state_disk_bytes: point.state_disk_bytes,
        }
    }
}

impl From<ErrorGroup> for TaskError {
    fn from(group: ErrorGroup) -> Self {
        Self {
            id: format!("{:016x}", group.id),
            component: group.component,
            task: group.task,
            text: group.text,
            wordings: group.wordings,
            count: group.count.max(1),
            first: Time::from_micros(group.first),
            last: Time::from_micros(group.last),
        }
    }
}

/// What `gale query` prints for one key. The header `Gale-Checkpoint` has the checkpoint's id.
#[cfg(test)]
#[derive(schemars::JsonSchema)]
#[expect(
    dead_code,
    reason = "`state_json` writes this document, and only its schema is made from here"
)]
pub struct KeyState {
    /// The key's values, by field.
    key: serde_json::Map<String, serde_json::Value>,
    /// The key's state, by name.
    state: serde_json::Map<String, serde_json::Value>,
    timers: Vec<Time>,
    #[schemars(skip_serializing_if = "Option::is_none")]
    event_timers: Option<Vec<Time>>,
}

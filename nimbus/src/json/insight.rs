//! The JSON of what is measured and sampled inside a topology: loads, tasks, taps, traces and logs.

use std::collections::BTreeMap;

use gale_proto as proto;
use serde::Serialize;
use serde_json::Value;

use super::{Time, millis, parsed};

/// Rates and shares of time over the last few seconds. The four shares of time add up to 1.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Load {
    received_per_second: f64,
    emitted_per_second: f64,
    failed_per_second: f64,
    late_per_second: f64,
    /// The share of time spent in the component's own code, or waiting for what that code calls.
    busy: f64,
    /// The share of time spent waiting for room downstream.
    blocked: f64,
    /// The share of time spent waiting for input.
    idle: f64,
    /// The share of time spent waiting for a core.
    starved: f64,
    /// The share `busy` of the busiest task.
    busiest: f64,
    micros_per_tuple: Option<f64>,
}

/// What limits a topology, and what would help.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Diagnosis {
    /// `none` means that the topology keeps up.
    #[cfg_attr(test, schemars(extend("enum" = super::names(proto::diagnosis::Cause::name))))]
    cause: &'static str,
    /// The bottleneck, or the bolt that waits or gets late tuples.
    component: Option<String>,
    task: Option<u32>,
    worker: Option<String>,
    /// The hot key, as JSON.
    key: Option<String>,
    /// The split that is silent or late, in words.
    split: Option<String>,
    /// The diagnosis in plain words, with names in backticks.
    text: String,
    /// The commands that would help, the best first.
    commands: Vec<String>,
    /// The request body of the rebalance that is among `commands`.
    rebalance: Option<SuggestedRebalance>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct SuggestedRebalance {
    workers: Option<u32>,
    tasks: BTreeMap<String, u32>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Task {
    component: String,
    index: u32,
    /// The task's worker, as `supervisor:slot`.
    worker: String,
    received: u64,
    emitted: u64,
    acked: u64,
    failed: u64,
    pending: u64,
    restarts: u64,
    load: Option<Load>,
    /// The most common key among the latest tuples of a keyed input.
    hot_key: Option<HotKey>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct HotKey {
    /// The key, as JSON.
    key: String,
    share: f64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Sample {
    time: Time,
    task: u32,
    stream: String,
    /// The tuple's fields by name. A long value is cut to a string that ends in an ellipsis.
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Value>"))]
    tuple: Value,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Trace {
    id: String,
    time: Time,
    /// `incomplete` if some tuple was not heard of within `message_timeout`, or the tree is too large to keep.
    #[cfg_attr(test, schemars(extend("enum" = super::names(proto::trace::State::name))))]
    state: &'static str,
    /// Whether the root tuple had failed before.
    replay: bool,
    duration_ms: f64,
    /// Depth first: the root comes first, and each span after its parent.
    spans: Vec<Span>,
}

/// One tuple at one task.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Span {
    /// An index into `spans`.
    parent: Option<u32>,
    component: String,
    task: u32,
    worker: String,
    /// When the call that had the tuple began, counted from the root's emit.
    start_ms: f64,
    /// The time from the end of the parent's call to the start of this span's call.
    waited_ms: f64,
    /// The whole call, and any time for which the tuple was held.
    spent_ms: f64,
    /// How many tuples the call had.
    batch: u32,
    /// `emitted` is the root's outcome. `released` means that the tuple comes again with no try counted.
    #[cfg_attr(test, schemars(extend("enum" = super::names(proto::span::Outcome::name))))]
    outcome: &'static str,
    error: Option<String>,
    /// The tuple's fields by name. A long value is cut to a string that ends in an ellipsis.
    #[cfg_attr(test, schemars(with = "BTreeMap<String, Value>"))]
    tuple: Value,
    /// How many of the tuple's children have no span.
    unseen: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LogLine {
    time: Time,
    /// `supervisor:slot`, or `nimbus`.
    source: String,
    text: String,
}

impl From<proto::Load> for Load {
    fn from(load: proto::Load) -> Self {
        Self {
            received_per_second: load.received,
            emitted_per_second: load.emitted,
            failed_per_second: load.failed,
            late_per_second: load.late,
            busy: load.busy,
            blocked: load.blocked,
            idle: load.idle,
            starved: load.starved,
            busiest: load.busiest,
            micros_per_tuple: load.micros_per_tuple,
        }
    }
}

impl From<&proto::Diagnosis> for Diagnosis {
    fn from(it: &proto::Diagnosis) -> Self {
        let has_rebalance = it.workers.is_some() || !it.tasks.is_empty();
        Self {
            cause: it.cause().name(),
            component: it.component.clone(),
            task: it.task,
            worker: it.worker.clone(),
            key: it.key.clone(),
            split: it.split.clone(),
            text: it.text.clone(),
            commands: it.commands.clone(),
            rebalance: has_rebalance
                .then(|| SuggestedRebalance { workers: it.workers, tasks: it.tasks.clone() }),
        }
    }
}

impl From<&proto::TaskStatus> for Task {
    fn from(task: &proto::TaskStatus) -> Self {
        let totals = task.totals.clone().unwrap_or_default();
        Self {
            component: task.component.clone(),
            index: task.index,
            worker: task.worker.clone(),
            received: totals.received,
            emitted: totals.emitted,
            acked: totals.acked,
            failed: totals.failed,
            pending: totals.pending,
            restarts: totals.restarts,
            load: task.load.map(Load::from),
            hot_key: totals.hot_key.map(|it| HotKey { key: it.key, share: it.share }),
        }
    }
}

impl From<&proto::Sample> for Sample {
    fn from(sample: &proto::Sample) -> Self {
        Self {
            time: Time::from_micros(sample.time),
            task: sample.task,
            stream: sample.stream.clone(),
            tuple: parsed(&sample.tuple),
        }
    }
}

impl From<&proto::Trace> for Trace {
    fn from(trace: &proto::Trace) -> Self {
        let span = |span: &proto::Span| Span {
            parent: span.parent,
            component: span.component.clone(),
            task: span.task,
            worker: span.worker.clone(),
            start_ms: millis(span.began.saturating_sub(trace.began())),
            waited_ms: millis(trace.wait_of(span)),
            spent_ms: millis(span.spent()),
            batch: span.batch,
            outcome: span.outcome().name(),
            error: span.error.clone(),
            tuple: parsed(&span.tuple),
            unseen: span.unseen,
        };
        Self {
            id: format!("{:012x}", trace.id),
            time: Time::from_micros(trace.began()),
            state: trace.state().name(),
            replay: trace.spans.iter().any(|span| span.is_replay),
            duration_ms: millis(trace.duration()),
            spans: trace.spans.iter().map(span).collect(),
        }
    }
}

impl From<&proto::LogLine> for LogLine {
    fn from(line: &proto::LogLine) -> Self {
        Self {
            time: Time::from_signed_micros(line.time),
            source: line.source.clone(),
            text: line.text.clone(),
        }
    }
}

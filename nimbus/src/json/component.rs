//! The JSON of one spout or bolt in a topology's status.

use gale_proto::watermark_status::Motion;
use gale_proto::{self as proto, Latencies};
use serde::Serialize;

use super::insight::Load;
use super::{Time, millis, seconds};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Component {
    role: Role,
    /// The component's `use`, `code`, `shell` or `java`.
    source: String,
    stateful: bool,
    tasks: u32,
    /// Set if the component scales by itself.
    scale: Option<Scale>,
    inputs: Vec<Input>,
    /// Inputs processed.
    received: u64,
    /// Tuples emitted.
    emitted: u64,
    /// Inputs that a bolt acked, or trees of a spout that completed.
    acked: u64,
    /// Inputs that a bolt failed, or attempts of a spout that some bolt failed.
    failed: u64,
    /// Inputs or attempts that timed out.
    timed_out: u64,
    /// Tuples that were sent or tried again.
    replayed: u64,
    /// Open trees and held inputs.
    pending: u64,
    /// Dead letters for which the component is at fault.
    dead_letters: u64,
    /// Crashes.
    restarts: u64,
    /// Calls that ended in `Retry`.
    retries: u64,
    /// Inputs that were dropped because their tree had ended.
    expired: u64,
    /// Inputs that came too late.
    late: u64,
    /// Late inputs that were dropped on request.
    dropped: u64,
    /// Partial matches that a pattern dropped at `max_partial`.
    capped: u64,
    /// Tuples that a spout dropped to hold its latency.
    shed: u64,
    /// A spout's tuples that were dated further ahead of the clock than `max_ahead`.
    future: u64,
    /// The time and the origin of the last tuple that was counted under `future`.
    last_future: Option<String>,
    /// How many records wait at a spout's source, if the spout can tell.
    lag: Option<u64>,
    /// How much log a `postgres` spout's replication slot holds back.
    retained_bytes: Option<u64>,
    load: Option<Load>,
    watermark: Option<Watermark>,
    /// For a spout with event time, the 32 splits that are furthest behind.
    splits: Vec<Split>,
    /// The metrics that a Java component has registered.
    metrics: Vec<UserMetric>,
    last_error: Option<String>,
    /// How long a spout's trees have taken to complete, since the submit.
    latency_ms: Option<Latency>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(inline))]
#[serde(rename_all = "lowercase")]
enum Role {
    Spout,
    Bolt,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Scale {
    min: u32,
    max: u32,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Input {
    /// A component, or `dead-letters`.
    from: String,
    stream: String,
    #[cfg_attr(test, schemars(extend("enum" = super::names(proto::Grouping::name))))]
    grouping: &'static str,
    by: Vec<String>,
    per_second: Option<f64>,
    /// Whether the input closes a cycle.
    feedback: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct UserMetric {
    name: String,
    /// The index of the task.
    task: u32,
    value: f64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Watermark {
    time: Option<Time>,
    state: WatermarkState,
    /// What holds the watermark back, in words.
    held_by: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(test, schemars(inline))]
#[serde(rename_all = "lowercase")]
enum WatermarkState {
    Live,
    Idle,
    Ended,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Split {
    /// The split in words, with its task.
    name: String,
    watermark: Option<Time>,
    idle: bool,
    silent_seconds: f64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Latency {
    p50: f64,
    p99: f64,
    max: f64,
}

impl From<&proto::ComponentStatus> for Component {
    fn from(component: &proto::ComponentStatus) -> Self {
        let activity = component.activity.clone().unwrap_or_default();
        let counts = activity.counts();
        Self {
            role: if component.is_spout { Role::Spout } else { Role::Bolt },
            source: component.source.clone(),
            stateful: component.is_stateful,
            tasks: component.tasks,
            scale: component.scale.map(|it| Scale { min: it.min, max: it.max }),
            inputs: component.inputs.iter().map(Input::from).collect(),
            received: counts.received,
            emitted: counts.emitted,
            acked: counts.acked,
            failed: counts.failed,
            timed_out: counts.timed_out,
            replayed: counts.replayed,
            pending: counts.pending,
            dead_letters: counts.dead_letters,
            restarts: counts.restarts,
            retries: counts.retries,
            expired: counts.expired,
            late: counts.late,
            dropped: counts.dropped,
            capped: counts.capped,
            shed: counts.shed,
            future: counts.future,
            last_future: activity.last_future,
            lag: component.lag,
            retained_bytes: component.retained_bytes,
            load: component.load.map(Load::from),
            watermark: activity.watermark.map(Watermark::from),
            splits: activity.splits.into_iter().map(Split::from).collect(),
            metrics: Vec::from_iter(activity.user_metrics.into_iter().map(|it| UserMetric {
                name: it.name,
                task: it.task,
                value: it.value,
            })),
            last_error: activity.last_error,
            latency_ms: Latency::of(&Latencies::from_iter(&activity.latency)),
        }
    }
}

impl From<&proto::InputStatus> for Input {
    fn from(input: &proto::InputStatus) -> Self {
        Self {
            from: input.from.clone(),
            stream: input.stream.clone(),
            grouping: input.grouping().name(),
            by: input.by.clone(),
            per_second: input.per_second,
            feedback: input.is_feedback,
        }
    }
}

impl From<proto::WatermarkStatus> for Watermark {
    fn from(watermark: proto::WatermarkStatus) -> Self {
        Self {
            time: watermark.time.map(Time::from_signed_micros),
            state: match watermark.motion() {
                Motion::Live => WatermarkState::Live,
                Motion::Idle => WatermarkState::Idle,
                Motion::Ended => WatermarkState::Ended,
            },
            held_by: Some(watermark.held_by).filter(|it| !it.is_empty()),
        }
    }
}

impl From<proto::SplitStatus> for Split {
    fn from(split: proto::SplitStatus) -> Self {
        Self {
            name: split.name,
            watermark: split.watermark.map(Time::from_signed_micros),
            idle: split.is_idle,
            silent_seconds: seconds(split.silent_micros),
        }
    }
}

impl Latency {
    fn of(latencies: &Latencies) -> Option<Self> {
        let at = |quantile| latencies.quantile(quantile).map(millis);
        Some(Self { p50: at(0.5)?, p99: at(0.99)?, max: at(1.0)? })
    }
}

use gale_operator::units::format_time;
use gale_proto::watermark_status::Motion;
use gale_proto::{
    ClusterStatus, ComponentStatus, InputStatus, Latencies, Preview, SinkStatus, SplitStatus,
    Status, WatermarkStatus, WorkerStatus,
};
use serde_json::{Map, Value, json};

use super::insight::{diagnosis, load};
use super::time;

/// The document of `status --json` and `run --stats`.
pub fn status(status: &Status) -> Value {
    let components = status.components.iter().map(|it| (it.id.clone(), component(it)));
    json!({
        "name": status.name,
        "guarantee": status.guarantee().name(),
        "state": status.state().name(),
        "error": status.error,
        "epoch": status.epoch,
        "elapsed_seconds": status.elapsed_micros as f64 / 1e6,
        "tasks": status.components.iter().map(|it| it.tasks).sum::<u32>(),
        "per_second": status.per_second(),
        "waiting": status.waiting,
        "diagnosis": status.diagnosis.as_ref().map(diagnosis),
        "parked": status.parked,
        "replay": status.replay.map(|it| json!({ "state": if it.is_done { "done" } else { "running" }, "fed": it.fed, "kept": it.kept })),
        "scaling": status.scaling.iter().map(|it| json!({ "time": time(it.time), "text": it.text })).collect::<Value>(),
        "reopened": status.reopened,
        "sinks": sinks(&status.sinks),
        "checkpoint": (status.checkpoint > 0).then(|| json!({
            "id": status.checkpoint,
            "age_seconds": status.checkpoint_age_micros as f64 / 1e6,
            "duration_seconds": status.checkpoint_micros.map(|micros| micros as f64 / 1e6),
        })),
        "state_bytes": status.state_bytes,
        "state_budget": status.state_budget,
        "workers": status.workers.iter().map(worker).collect::<Value>(),
        "components": Map::from_iter(components),
    })
}

pub fn sinks(sinks: &[SinkStatus]) -> Value {
    sinks
        .iter()
        .map(|it| json!({ "id": it.id, "guarantee": it.guarantee().name(), "why": it.why }))
        .collect()
}

/// A status without its components.
pub fn listing(status: &Status) -> Value {
    let mut json = self::status(status);
    json.as_object_mut().map(|fields| fields.shift_remove("components"));
    json
}

pub fn cluster(cluster: &ClusterStatus) -> Value {
    let supervisors = cluster.supervisors.iter().map(|it| {
        json!({ "name": it.name, "state": it.state_name(), "version": it.version, "pid": it.pid, "slots": it.slots, "used": it.used, "labels": it.labels, "away_since": it.away_since.map(time) })
    });
    json!({ "leader": cluster.leader, "supervisors": supervisors.collect::<Value>() })
}

pub fn preview(preview: &Preview) -> Value {
    json!({
        "id": format!("{:016x}", preview.id),
        "workers": preview.workers.iter().map(worker).collect::<Value>(),
        "staying": preview.staying,
        "moving": preview.moving,
        "added": preview.added,
        "removed": preview.removed,
        "changed": preview.changed,
        "reopened": preview.reopened,
        "waiting": preview.waiting,
    })
}

fn worker(worker: &WorkerStatus) -> Value {
    let tasks = worker.tasks.iter().map(|(id, tasks)| (id.clone(), json!(tasks.indexes)));
    json!({
        "supervisor": worker.supervisor,
        "slot": worker.slot,
        "pid": Some(worker.pid).filter(|pid| *pid != 0),
        "address": Some(&worker.address).filter(|address| !address.is_empty()),
        "tasks": Map::from_iter(tasks),
    })
}

fn component(component: &ComponentStatus) -> Value {
    let activity = component.activity.clone().unwrap_or_default();
    let (counts, latencies) = (activity.counts(), Latencies::from_iter(&activity.latency));
    let millis = |quantile| latencies.quantile(quantile).map(|micros| micros as f64 / 1e3);
    json!({
        "role": if component.is_spout { "spout" } else { "bolt" },
        "source": component.source,
        "stateful": component.is_stateful,
        "tasks": component.tasks,
        "scale": component.scale.map(|it| json!({ "min": it.min, "max": it.max })),
        "inputs": component.inputs.iter().map(input).collect::<Value>(),
        "received": counts.received,
        "emitted": counts.emitted,
        "acked": counts.acked,
        "failed": counts.failed,
        "timed_out": counts.timed_out,
        "replayed": counts.replayed,
        "pending": counts.pending,
        "dead_letters": counts.dead_letters,
        "restarts": counts.restarts,
        "retries": counts.retries,
        "expired": counts.expired,
        "late": counts.late,
        "dropped": counts.dropped,
        "capped": counts.capped,
        "shed": counts.shed,
        "future": counts.future,
        "last_future": activity.last_future,
        "lag": component.lag,
        "load": component.load.as_ref().map(load),
        "watermark": activity.watermark.as_ref().map(watermark),
        "splits": activity.splits.iter().map(split).collect::<Value>(),
        "last_error": activity.last_error,
        "latency_ms": millis(0.5).map(|p50| json!({ "p50": p50, "p99": millis(0.99), "max": millis(1.0) })),
    })
}

fn watermark(watermark: &WatermarkStatus) -> Value {
    let state = match watermark.motion() {
        Motion::Live => "live",
        Motion::Idle => "idle",
        Motion::Ended => "ended",
    };
    let held_by = Some(&watermark.held_by).filter(|it| !it.is_empty());
    json!({ "time": watermark.time.map(format_time), "state": state, "held_by": held_by })
}

fn split(split: &SplitStatus) -> Value {
    json!({
        "name": split.name,
        "watermark": split.watermark.map(format_time),
        "idle": split.is_idle,
        "silent_seconds": split.silent_micros as f64 / 1e6,
    })
}

fn input(input: &InputStatus) -> Value {
    let InputStatus { from, stream, by, per_second, .. } = input;
    json!({ "from": from, "stream": stream, "grouping": input.grouping().name(), "by": by, "per_second": per_second })
}

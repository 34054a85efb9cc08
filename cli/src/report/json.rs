use gale_proto::{
    ClusterStatus, ComponentStatus, Latencies, Preview, SinkStatus, Status, WorkerStatus,
};
use serde_json::{Map, Value, json};

/// The document of `status --json` and `run --stats`.
pub fn status_json(status: &Status) -> Value {
    let components = status.components.iter().map(|it| (it.id.clone(), component_json(it)));
    json!({
        "name": status.name,
        "guarantee": status.guarantee().name(),
        "state": status.state().name(),
        "error": status.error,
        "epoch": status.epoch,
        "elapsed_seconds": status.elapsed_micros as f64 / 1e6,
        "waiting": status.waiting,
        "parked": status.parked,
        "reopened": status.reopened,
        "sinks": sinks_json(&status.sinks),
        "checkpoint": (status.checkpoint > 0).then(|| json!({
            "id": status.checkpoint,
            "age_seconds": status.checkpoint_age_micros as f64 / 1e6,
        })),
        "state_bytes": status.state_bytes,
        "state_budget": status.state_budget,
        "workers": status.workers.iter().map(worker_json).collect::<Value>(),
        "components": Map::from_iter(components),
    })
}

pub fn sinks_json(sinks: &[SinkStatus]) -> Value {
    sinks
        .iter()
        .map(|it| json!({ "id": it.id, "guarantee": it.guarantee().name(), "why": it.why }))
        .collect()
}

/// A status without its components.
pub fn listing_json(status: &Status) -> Value {
    let mut json = status_json(status);
    json.as_object_mut().map(|fields| fields.shift_remove("components"));
    json
}

pub fn cluster_json(cluster: &ClusterStatus) -> Value {
    let supervisors = cluster.supervisors.iter().map(|it| {
        let state = super::supervisor_state(it);
        json!({ "name": it.name, "state": state, "pid": it.pid, "slots": it.slots, "used": it.used, "labels": it.labels })
    });
    json!({ "leader": cluster.leader, "supervisors": supervisors.collect::<Value>() })
}

pub fn preview_json(preview: &Preview) -> Value {
    json!({
        "workers": preview.workers.iter().map(worker_json).collect::<Value>(),
        "staying": preview.staying,
        "moving": preview.moving,
        "added": preview.added,
        "removed": preview.removed,
        "changed": preview.changed,
        "reopened": preview.reopened,
        "waiting": preview.waiting,
    })
}

fn worker_json(worker: &WorkerStatus) -> Value {
    let tasks = worker.tasks.iter().map(|(id, tasks)| (id.clone(), json!(tasks.indexes)));
    json!({
        "supervisor": worker.supervisor,
        "slot": worker.slot,
        "pid": Some(worker.pid).filter(|pid| *pid != 0),
        "address": Some(&worker.address).filter(|address| !address.is_empty()),
        "tasks": Map::from_iter(tasks),
    })
}

fn component_json(component: &ComponentStatus) -> Value {
    let activity = component.activity.clone().unwrap_or_default();
    let (counts, latencies) = (activity.counts(), Latencies::from_iter(&activity.latency));
    let millis = |quantile| latencies.quantile(quantile).map(|micros| micros as f64 / 1e3);
    json!({
        "role": super::role(component.is_spout),
        "tasks": component.tasks,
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
        "watermark": activity.watermark.as_ref().map(super::watermarks::json),
        "last_error": activity.last_error,
        "latency_ms": millis(0.5).map(|p50| json!({ "p50": p50, "p99": millis(0.99), "max": millis(1.0) })),
    })
}

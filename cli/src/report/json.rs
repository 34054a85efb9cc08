use gale_proto::{ComponentStatus, Latencies, Status};
use serde_json::{Map, Value, json};

/// The document that `--stats` writes.
pub fn status_json(status: &Status) -> Value {
    let workers = status.workers.iter().map(|worker| {
        let planned = worker.planned.clone().unwrap_or_default();
        json!({ "supervisor": planned.supervisor, "slot": planned.slot, "pid": worker.pid, "tasks": planned.tasks.len() })
    });
    let components = status.components.iter().map(|it| (it.id.clone(), component_json(it)));
    json!({
        "name": status.name,
        "guarantee": status.guarantee().name(),
        "state": status.state().name(),
        "error": status.error,
        "epoch": status.epoch,
        "elapsed_seconds": status.elapsed_micros as f64 / 1e6,
        "workers": workers.collect::<Vec<_>>(),
        "components": Map::from_iter(components),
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
        "last_error": activity.last_error,
        "latency_ms": millis(0.5).map(|p50| json!({ "p50": p50, "p99": millis(0.99), "max": millis(1.0) })),
    })
}

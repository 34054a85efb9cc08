use gale_proto::{Diagnosis, Load, Sample, Span, TaskStatus, Trace};
use serde_json::{Value, json};

use super::{parsed, time};

pub fn load(load: &Load) -> Value {
    json!({
        "received_per_second": load.received,
        "emitted_per_second": load.emitted,
        "failed_per_second": load.failed,
        "late_per_second": load.late,
        "busy": load.busy,
        "blocked": load.blocked,
        "idle": load.idle,
        "starved": load.starved,
        "busiest": load.busiest,
        "micros_per_tuple": load.micros_per_tuple,
    })
}

pub fn diagnosis(it: &Diagnosis) -> Value {
    let has_rebalance = it.workers.is_some() || !it.tasks.is_empty();
    json!({
        "cause": it.cause().name(),
        "component": it.component,
        "task": it.task,
        "worker": it.worker,
        "key": it.key,
        "split": it.split,
        "text": it.text,
        "commands": it.commands,
        "rebalance": has_rebalance.then(|| json!({ "workers": it.workers, "tasks": it.tasks })),
    })
}

pub fn task(task: &TaskStatus) -> Value {
    let totals = task.totals.clone().unwrap_or_default();
    json!({
        "component": task.component,
        "index": task.index,
        "worker": task.worker,
        "received": totals.received,
        "emitted": totals.emitted,
        "acked": totals.acked,
        "failed": totals.failed,
        "pending": totals.pending,
        "restarts": totals.restarts,
        "load": task.load.as_ref().map(load),
        "hot_key": totals.hot_key.map(|it| json!({ "key": it.key, "share": it.share })),
    })
}

pub fn sample(it: &Sample) -> Value {
    json!({ "time": time(it.time), "task": it.task, "stream": it.stream, "tuple": parsed(&it.tuple) })
}

pub fn trace(trace: &Trace) -> Value {
    let millis = |micros: u64| micros as f64 / 1e3;
    let span = |span: &Span| {
        json!({
            "parent": span.parent,
            "component": span.component,
            "task": span.task,
            "worker": span.worker,
            "start_ms": millis(span.began.saturating_sub(trace.began())),
            "waited_ms": millis(trace.wait_of(span)),
            "spent_ms": millis(span.spent()),
            "batch": span.batch,
            "outcome": span.outcome().name(),
            "error": span.error,
            "tuple": parsed(&span.tuple),
            "unseen": span.unseen,
        })
    };
    json!({
        "id": format!("{:012x}", trace.id),
        "time": time(trace.began()),
        "state": trace.state().name(),
        "replay": trace.spans.iter().any(|span| span.is_replay),
        "duration_ms": millis(trace.duration()),
        "spans": trace.spans.iter().map(span).collect::<Value>(),
    })
}

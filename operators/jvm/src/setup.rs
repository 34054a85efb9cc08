//! What a task's thread in the JVM is told when the task opens.

use std::time::Duration;

use gale_operator::{Edge, OpenContext, Shell};
use gale_tuple::{Encode, Reader, Value};

use crate::protocol::VERSION;

pub fn encode(OpenContext { setup, .. }: &OpenContext, shell: &Shell) -> Vec<u8> {
    let (layout, class) = (&shell.layout, shell.java.as_ref());
    let conf = Value::map([
        ("topology.name", setup.topology.as_str().into()),
        ("storm.id", setup.topology.as_str().into()),
        ("topology.acker.executors", Value::Int(layout.is_tracked.into())),
        ("topology.message.timeout.secs", seconds(layout.message_timeout)),
        ("topology.max.spout.pending", layout.max_pending.into()),
    ]);
    let components = layout
        .components
        .iter()
        .map(|(id, tasks)| list([id.as_str().into(), Value::Int(tasks.len() as i64)]));
    let streams = setup.streams.iter().map(|stream| {
        let fields = list(stream.fields.iter().map(|it| it.name.as_str()));
        Value::map([("name", stream.name.as_str().into()), ("fields", fields)])
    });
    let mut encoded = Vec::new();
    Value::map([
        ("protocol", Value::Int(VERSION)),
        ("component", setup.component.as_str().into()),
        ("task", setup.task.into()),
        ("class", class.map(|it| it.name.as_str()).into()),
        ("args", class.and_then(|it| Reader::new(&it.args).read().ok()).unwrap_or_default()),
        ("conf", conf),
        ("with", setup.options.clone()),
        ("tick_seconds", shell.tick.map(seconds).unwrap_or_default()),
        ("inputs", list(setup.inputs.iter().map(|it| it.source.as_str()))),
        ("streams", list(streams)),
        ("components", list(components)),
        ("edges", list(layout.edges.iter().map(|it| edge(it, &setup.component)))),
        ("local_tasks", list(layout.local_tasks.iter().copied())),
    ])
    .encode(&mut encoded);
    encoded
}

fn edge(edge: &Edge, component: &str) -> Value {
    Value::map([
        ("source", edge.source.as_str().into()),
        ("stream", edge.stream.as_str().into()),
        ("reader", edge.reader.as_str().into()),
        ("fields", list(edge.fields.iter().map(String::as_str))),
        ("grouping", edge.grouping.into()),
        ("by", list(edge.by.iter().map(|&field| edge.fields[field].as_str()))),
        ("java", edge.java.as_deref().into()),
        ("is_own", (edge.source == component).into()),
        ("is_from_java", edge.is_from_java.into()),
        ("is_to_java", edge.is_to_java.into()),
        ("is_chosen_by_sender", edge.is_chosen_by_sender.into()),
    ])
}

fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Value {
    Value::List(items.into_iter().map(Into::into).collect())
}

/// Storm has only whole seconds, in an int.
fn seconds(time: Duration) -> Value {
    Value::Int((time.as_secs_f64().ceil() as i32).into())
}

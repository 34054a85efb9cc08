//! The first message to a child: its `conf`, `pidDir` and `context`, in Storm's words.

use std::path::Path;
use std::time::Duration;

use gale_formats::json_write;
use gale_operator::Edge;
use gale_tuple::abi::Setup;
use gale_tuple::{Encode, Field, Reader};
use serde_json::{Value, json};

use super::{Launch, storm_id};

pub fn write(launch: &Launch, pid_folder: &Path) -> Result<Vec<u8>, String> {
    let (conf, pid_folder) = (conf(launch)?, pid_folder.to_string_lossy());
    Ok(json!({ "conf": conf, "pidDir": pid_folder, "context": context(launch) }).to_string().into())
}

/// Rounds up. Storm has only whole seconds, so a typed library may accept nothing else.
pub fn seconds(time: Duration) -> u64 {
    time.as_secs_f64().ceil() as u64
}

fn conf(Launch { opening, shell, .. }: &Launch) -> Result<Value, String> {
    let layout = &shell.layout;
    let mut conf = json!({
        "topology.name": opening.setup.topology,
        "storm.id": opening.setup.topology,
        "topology.debug": false,
        "topology.acker.executors": u8::from(layout.is_tracked),
        "topology.message.timeout.secs": seconds(layout.message_timeout),
        "topology.max.spout.pending": layout.max_pending,
        "topology.tick.tuple.freq.secs": shell.tick.map(seconds),
        "topology.subprocess.timeout.secs": seconds(shell.time),
        "gale.data.folder": opening.gate.absolute(".").to_string_lossy(),
    });
    if let gale_tuple::Value::Map(options) = &opening.setup.options {
        for (key, value) in options {
            conf[key] =
                to_json(value).map_err(|error| format!("cannot pass on `{key}`: {error}"))?;
        }
    }
    Ok(conf)
}

fn to_json(value: &gale_tuple::Value) -> Result<Value, String> {
    let (mut encoded, mut text) = (Vec::new(), Vec::new());
    value.encode(&mut encoded);
    json_write::value(&mut Reader::new(&encoded), &mut text)?;
    serde_json::from_slice(&text).map_err(|error| error.to_string())
}

fn context(Launch { opening, shell, .. }: &Launch) -> Value {
    let Setup { component, task, inputs, streams, .. } = &opening.setup;
    let edges = || shell.layout.edges.iter();
    let mut context = json!({
        "componentid": component,
        "task->component": {},
        "stream->outputfields": {},
        "stream->target->grouping": {},
        "source->stream->fields": {},
        "source->stream->grouping": {},
    });
    for (id, tasks) in &shell.layout.components {
        if id == component {
            context["taskid"] = storm_id(tasks.start + task).into();
        }
        for task in tasks.clone() {
            context["task->component"][storm_id(task).to_string()] = json!(id);
        }
    }
    let streams = streams.iter().filter(|stream| !stream.fields.is_empty());
    context["streams"] = streams.clone().map(|stream| &*stream.name).collect();
    for stream in streams {
        context["stream->outputfields"][&stream.name] = names(&stream.fields);
        for edge in edges().filter(|it| it.source == *component && it.stream == stream.name) {
            context["stream->target->grouping"][&stream.name][&edge.reader] =
                grouping(edge, &stream.fields);
        }
    }
    for (input, edge) in inputs.iter().zip(edges().filter(|edge| edge.reader == *component)) {
        context["source->stream->fields"][&input.source][&input.stream] = names(&input.fields);
        context["source->stream->grouping"][&input.source][&input.stream] =
            grouping(edge, &input.fields);
    }
    context
}

fn names(fields: &[Field]) -> Value {
    fields.iter().map(|field| &*field.name).collect()
}

fn grouping(edge: &Edge, fields: &[Field]) -> Value {
    let by = edge.by.iter().filter_map(|&index| Some(&fields.get(index)?.name));
    match edge.grouping {
        // To Storm, `global` is `fields` with none.
        "fields" | "global" => json!({ "type": "FIELDS", "fields": by.collect::<Vec<_>>() }),
        "partial-key" => json!({ "type": "CUSTOM_SERIALIZED" }),
        other => json!({ "type": other.to_uppercase().replace('-', "_") }),
    }
}

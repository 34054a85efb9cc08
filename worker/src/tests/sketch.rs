//! Short ways to write a checked topology.

use std::time::Duration;

use gale_proto::{Component, Field, Grouping, Input, Stream, Topology};

/// A topology with the defaults of a topology file.
pub fn topology(components: Vec<Component>) -> Topology {
    Topology {
        workers: 1,
        message_timeout_micros: 30_000_000,
        max_retries: 5,
        backoff_min_micros: 10_000,
        backoff_max_micros: 10_000_000,
        key_groups: 128,
        components,
        ..Topology::default()
    }
}

/// A spout that emits one field.
pub fn spout(id: &str, parallelism: u32) -> Component {
    Component { is_spout: true, ..bolt(id, parallelism, []) }
}

pub fn bolt(id: &str, parallelism: u32, inputs: impl IntoIterator<Item = Input>) -> Component {
    let fields = vec![Field { name: "n".into(), holds: "any".into() }];
    Component {
        id: id.into(),
        parallelism,
        streams: vec![Stream { name: "default".into(), fields, ..Stream::default() }],
        inputs: inputs.into_iter().collect(),
        ..Component::default()
    }
}

pub fn from(component: u32, grouping: Grouping) -> Input {
    let by = if grouping.is_keyed() { vec![0] } else { Vec::new() };
    Input {
        component: Some(component),
        stream: 0,
        grouping: grouping.into(),
        by,
        ..Input::default()
    }
}

pub fn shuffled(component: u32) -> Input {
    from(component, Grouping::Shuffle)
}

pub fn dead_letters() -> Input {
    Input::default()
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

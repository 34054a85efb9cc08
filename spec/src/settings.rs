//! The keys that apply to a whole topology.

use gale_proto::{Guarantee, Topology};

use crate::mapping::{Mapping, check_id};

const SECOND: u64 = 1_000_000;

/// The most workers that a topology may ask for.
pub const MAX_WORKERS: u32 = 1024;

/// A topology with no components yet.
pub fn read(file: &mut Mapping<'_>) -> Topology {
    let name = file.name("name");
    match &name {
        Some(name) => check_id(name.text, &name.span, "a topology", file.problems),
        None if !file.lacks("name") => {}
        None => file.problems.add(
            &file.node.span,
            "the topology has no `name`",
            "add `name: my-topology`",
        ),
    }
    file.get("variables");
    file.get("tests");
    let guarantees = [Guarantee::AtLeastOnce, Guarantee::AtMostOnce, Guarantee::ExactlyOnce]
        .map(|each| (each.name(), each));
    let guarantee = file.choice("guarantee", &guarantees).unwrap_or_default();
    let (backoff_min_micros, backoff_max_micros) = backoff(file);
    Topology {
        name: name.map(|name| name.text.to_owned()).unwrap_or_default(),
        guarantee: guarantee.into(),
        workers: file.number("workers", 1..=MAX_WORKERS).unwrap_or(1),
        message_timeout_micros: file.duration("message_timeout").unwrap_or(30 * SECOND),
        max_pending: file.number("max_pending", 1..=10_000_000),
        max_retries: file.number("max_retries", 0..=1_000_000_000).unwrap_or(5),
        backoff_min_micros,
        backoff_max_micros,
        key_groups: file.number("key_groups", 1..=32_768).unwrap_or(128),
        checkpoint_micros: file.duration("checkpoint_interval").unwrap_or(SECOND),
        state_bytes: file.size("state_memory", 64 << 10..=1 << 40).unwrap_or(1 << 30),
        scale_micros: file.duration("scale_interval").unwrap_or(10 * SECOND),
        ..Topology::default()
    }
}

fn backoff(file: &mut Mapping<'_>) -> (u64, u64) {
    let (mut min, mut max) = (None, None);
    if let Some(mut backoff) = file.mapping("retry_backoff", "`retry_backoff`") {
        (min, max) = (backoff.duration("min"), backoff.duration("max"));
        if min.zip(max).is_some_and(|(min, max)| min > max) {
            file.problems.add(&backoff.node.span, "`min` is longer than `max`", "swap them");
        }
        backoff.finish();
    }
    // A bound that is given moves the other's default out of its way.
    let min = min.unwrap_or((SECOND / 100).min(max.unwrap_or(u64::MAX)));
    (min, max.unwrap_or((10 * SECOND).max(min)))
}

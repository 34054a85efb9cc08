//! Reads the keys that apply to a whole topology.

use gale_proto::Topology;

use crate::keys::{Section, retry_backoff, topology};
use crate::mapping::check_id;

const SECOND: u64 = 1_000_000;

/// The most workers that a topology may ask for.
pub const MAX_WORKERS: u32 = 1024;

/// Returns a topology with no components yet.
pub fn read(file: &mut Section<'_>) -> Topology {
    let name = file.name(topology::NAME);
    match &name {
        Some(name) => check_id(name.text, &name.span, "a topology", file.problems),
        None if !file.lacks(topology::NAME) => {}
        None => file.problems.add(
            &file.node.span,
            "the topology has no `name`",
            "add `name: my-topology`",
        ),
    }
    file.get(topology::VARIABLES);
    file.get(topology::TESTS);
    let guarantee = file.read(topology::GUARANTEE).unwrap_or_default();
    let (backoff_min_micros, backoff_max_micros) = backoff(file);
    Topology {
        name: name.map(|name| name.text.to_owned()).unwrap_or_default(),
        guarantee: guarantee.into(),
        workers: file.read_or_default(topology::WORKERS),
        message_timeout_micros: file.read_or_default(topology::MESSAGE_TIMEOUT),
        max_pending: file.read(topology::MAX_PENDING),
        max_retries: file.read_or_default(topology::MAX_RETRIES),
        backoff_min_micros,
        backoff_max_micros,
        key_groups: file.read_or_default(topology::KEY_GROUPS),
        checkpoint_micros: file.read_or_default(topology::CHECKPOINT_INTERVAL),
        state_bytes: file.read_or_default(topology::STATE_MEMORY),
        scale_micros: file.read_or_default(topology::SCALE_INTERVAL),
        history_micros: file.read(topology::HISTORY).map(Option::unwrap_or_default),
        ..Topology::default()
    }
}

fn backoff(file: &mut Section<'_>) -> (u64, u64) {
    let (mut min, mut max) = (None, None);
    if let Some(mut backoff) = file.section(topology::RETRY_BACKOFF, "`retry_backoff`") {
        (min, max) = (backoff.read(retry_backoff::MIN), backoff.read(retry_backoff::MAX));
        if min.zip(max).is_some_and(|(min, max)| min > max) {
            file.problems.add(&backoff.node.span, "`min` is longer than `max`", "swap them");
        }
        backoff.finish();
    }
    // If only one bound is given, the default of the other is moved so that `min <= max`.
    let min = min.unwrap_or((SECOND / 100).min(max.unwrap_or(u64::MAX)));
    (min, max.unwrap_or((10 * SECOND).max(min)))
}

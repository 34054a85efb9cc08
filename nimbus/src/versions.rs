//! Says how one version of a topology differs from another. It names options and never shows their
//! values, which may be secret.

use std::collections::BTreeSet;

use gale_proto::{Component, Definition, Submission, Topology};
use gale_tuple::{Reader, Value};

/// A version lists at most this many changes.
const MAX_CHANGES: usize = 30;

/// What was submitted, without the sizes that a rebalance changes.
pub fn as_written(definition: &Definition) -> Submission {
    let submission = definition.submission.clone().unwrap_or_default();
    Submission { workers: None, parallelism: Default::default(), ..submission }
}

pub fn differences(old: &Definition, new: &Definition) -> Vec<String> {
    let (before, after) = (old.topology(), new.topology());
    let mut changes = Vec::new();
    for component in &after.components {
        let id = &component.id;
        let Some(earlier) = before.component(id) else {
            changes.push(format!("added `{id}`"));
            continue;
        };
        let parts = changed_parts((before, earlier), (after, component));
        changes.extend((!parts.is_empty()).then(|| format!("`{id}`: {}", parts.join(", "))));
    }
    let removed = before.components.iter().filter(|it| after.component(&it.id).is_none());
    changes.extend(removed.map(|it| format!("removed `{}`", it.id)));
    let settings = changed_settings(before, after);
    changes.extend((!settings.is_empty()).then(|| settings.join(", ")));
    if changes.len() > MAX_CHANGES {
        let more = changes.drain(MAX_CHANGES..).count();
        changes.push(format!("and {more} more"));
    }
    changes.extend(changes.is_empty().then(|| "nothing that runs".into()));
    changes
}

fn changed_parts(
    (before, old): (&Topology, &Component),
    (after, new): (&Topology, &Component),
) -> Vec<String> {
    let inputs = |topology: &Topology, component: &Component| {
        let outline = topology.outline_of(&component.id);
        outline.map(|(it, sources)| {
            (it.inputs, Vec::from_iter(sources.iter().map(|it| it.map(String::from))))
        })
    };
    let [old_options, new_options] = [old, new].map(|it| match Reader::new(&it.options).read() {
        Ok(Value::Map(entries)) => entries,
        _ => Vec::new(),
    });
    let differing = old_options
        .iter()
        .chain(&new_options)
        .filter(|it| !old_options.contains(it) || !new_options.contains(it));
    let options = BTreeSet::from_iter(differing.map(|(name, _)| name));
    let others = [
        ("code", old.source != new.source),
        ("inputs", inputs(before, old) != inputs(after, new)),
        ("fields", old.streams != new.streams),
        ("parallelism", (old.parallelism, old.scale) != (new.parallelism, new.scale)),
        ("event_time", old.event_time != new.event_time),
        ("tick", old.tick_micros != new.tick_micros),
        ("placement", old.placement != new.placement),
        ("commit", old.commit != new.commit),
        ("stateful", old.is_stateful != new.is_stateful),
        ("replay", old.replays_itself != new.replays_itself),
        ("shed", old.shed_micros != new.shed_micros),
    ];
    options.into_iter().map(|name| format!("with.{name}")).chain(named(&others)).collect()
}

fn changed_settings(old: &Topology, new: &Topology) -> Vec<String> {
    let backoff = |it: &Topology| (it.backoff_min_micros, it.backoff_max_micros);
    named(&[
        ("guarantee", old.guarantee != new.guarantee),
        ("workers", old.workers != new.workers),
        ("message_timeout", old.message_timeout_micros != new.message_timeout_micros),
        ("max_pending", old.max_pending != new.max_pending),
        ("max_retries", old.max_retries != new.max_retries),
        ("retry_backoff", backoff(old) != backoff(new)),
        ("key_groups", old.key_groups != new.key_groups),
        ("checkpoint_interval", old.checkpoint_micros != new.checkpoint_micros),
        ("state_memory", old.state_bytes != new.state_bytes),
        ("scale_interval", old.scale_micros != new.scale_micros),
        ("history", old.history() != new.history()),
        ("the folder of relative paths", old.folder != new.folder),
    ])
}

fn named(parts: &[(&str, bool)]) -> Vec<String> {
    parts.iter().filter(|(_, has_changed)| *has_changed).map(|(name, _)| (*name).into()).collect()
}

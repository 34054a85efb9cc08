//! Reads the keys for meeting load: `parallelism`, which may be a range, and `shed`.

use std::collections::BTreeMap;

use gale_operator::Role;
use gale_proto::{Scale, Topology};

use crate::keys::{Section, bolt, component, scale, shed, spout};
use crate::yaml::Shape;

/// Returns how many tasks a component starts with, and the range within which it scales.
pub fn read(component: &mut Section<'_>, role: Role) -> (u32, Option<Scale>) {
    let range =
        component.node.entry("parallelism").filter(|(_, it)| matches!(it.shape, Shape::Map(_)));
    let Some(mut keys) =
        range.and_then(|_| component.section(bolt::PARALLELISM_RANGE, "`parallelism`"))
    else {
        return (component.read_or_default(component::PARALLELISM), None);
    };
    let (min, max) = (keys.read_or_default(scale::MIN), keys.read(scale::MAX));
    let refuse = |message, help| keys.problems.add(&keys.node.span, message, help);
    match max {
        _ if role == Role::Spout => {
            refuse("only a bolt can scale by itself", "give a spout a number of tasks")
        }
        None if keys.lacks(scale::MAX) => {
            refuse("`parallelism` has no `max`", "add the most tasks that it may have")
        }
        Some(max) if max < min => refuse("`min` is more than `max`", "swap them"),
        _ => {}
    }
    keys.finish();
    (min, max.filter(|max| *max >= min).map(|max| Scale { min, max }))
}

/// Returns the latency that load shedding should hold, in microseconds.
pub fn read_shed(spout: &mut Section<'_>) -> Option<u64> {
    let mut keys = spout.section(spout::SHED, "`shed`")?;
    if keys.lacks(shed::LATENCY) {
        keys.problems.add(
            &keys.node.span,
            "`shed` has no `latency`",
            "add the latency to hold, as in `latency: 200ms`",
        );
    }
    let latency = keys.read(shed::LATENCY);
    keys.finish();
    latency
}

/// The most tasks that each component may reach, by id, or `None` if no component scales.
pub fn max_parallelism(topology: &Topology) -> Option<BTreeMap<String, u32>> {
    let all = topology.components.iter();
    let most = all.clone().map(|it| (it.id.clone(), it.scale.map_or(it.parallelism, |it| it.max)));
    all.clone().any(|it| it.scale.is_some()).then(|| most.collect())
}

//! Describes a topology to its `shell` and `java` components.

use gale_operator::{Edge, Layout};
use gale_proto::{Guarantee, Topology};

use crate::graph::Graph;

/// The layout may depend only on what [`gale_proto::OpenSettings`] holds for a `shell` component,
/// or a task that stays would keep an outdated layout. Outdated `local_tasks` cost only speed.
pub fn of(topology: &Topology, graph: &Graph, worker: usize) -> Layout {
    let tasks = 0..topology.task_ranges().last().map_or(0, |it| it.end);
    let mut layout = Layout {
        local_tasks: tasks
            .filter(|&it| graph.worker_of(gale_proto::TaskId(it)) == worker)
            .collect(),
        is_exactly_once: topology.guarantee() == Guarantee::ExactlyOnce,
        is_tracked: topology.guarantee() != Guarantee::AtMostOnce,
        message_timeout: topology.message_timeout(),
        max_pending: topology.max_pending,
        key_groups: topology.key_groups,
        ..Layout::default()
    };
    for (component, node) in topology.components.iter().zip(&graph.nodes) {
        layout.components.push((node.id.clone(), node.tasks.clone()));
        layout.edges.extend(component.inputs.iter().zip(&node.inputs).map(|(input, read)| Edge {
            source: read.source.clone(),
            stream: read.stream.clone(),
            reader: node.id.clone(),
            tasks: node.tasks.clone(),
            grouping: input.grouping().name(),
            fields: read.fields.iter().map(|it| it.name.clone()).collect(),
            is_from_java:
                input.component.is_some_and(|it| topology.components[it as usize].java().is_some()),
            is_to_java: component.java().is_some(),
            is_chosen_by_sender: topology.is_chosen_by_sender(component, input),
            java: input.java.clone(),
            by: input.by.iter().map(|&field| field as usize).collect(),
        }));
    }
    layout
}

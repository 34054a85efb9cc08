//! Describes a topology to its `shell` components.

use gale_operator::{Edge, Layout};
use gale_proto::{Guarantee, Topology};

use crate::graph::Graph;

/// The layout may depend only on what [`gale_proto::OpenSettings`] holds for a `shell` component,
/// or a task that stays would keep an outdated layout.
pub fn of(topology: &Topology, graph: &Graph) -> Layout {
    let mut layout = Layout {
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
            by: input.by.iter().map(|&field| field as usize).collect(),
        }));
    }
    layout
}

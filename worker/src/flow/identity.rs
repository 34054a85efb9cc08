//! Which task of which graph a flow is.

use std::sync::Arc;

use gale_proto::TaskId;

use crate::graph::{Graph, Node};

/// A task's id and component in the graph of the current epoch.
///
/// Invariant: `component` is the component of `task` in `graph`. Task ids change with the plan, so
/// a new epoch replaces all three together.
#[derive(Debug)]
pub struct TaskIdentity {
    graph: Arc<Graph>,
    task: TaskId,
    component: usize,
}

impl TaskIdentity {
    pub fn new(graph: Arc<Graph>, task: TaskId) -> Self {
        Self { component: graph.component_of(task), graph, task }
    }

    #[inline]
    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    #[inline]
    pub fn task(&self) -> TaskId {
        self.task
    }

    /// The index of the task's component in [`Graph::nodes`].
    #[inline]
    pub fn component(&self) -> usize {
        self.component
    }

    #[inline]
    pub fn node(&self) -> &Node {
        &self.graph.nodes[self.component]
    }

    /// How many tasks send tuples to this task.
    pub fn sender_count(&self) -> usize {
        self.graph.sender_count(self.component)
    }
}

//! Finds the loops that feedback inputs make.

use std::collections::BTreeSet;

use gale_proto::TaskId;

use super::{Graph, Node};

/// The loop that a component is in, as the component's tasks see it.
#[derive(Clone, Debug, Default)]
pub struct LoopShape {
    /// The tasks of every component that this one both reaches and is reached by, in order.
    pub tasks: Vec<TaskId>,
    /// The tasks that send to this component's feedback inputs, in order.
    pub feedback_senders: Vec<TaskId>,
    /// How many of its other senders are inside the loop, and how many outside.
    pub inner_senders: usize,
    pub outer_senders: usize,
}

impl Node {
    /// The components that read this one through feedback inputs. A component that does so reads
    /// this one in no other way, since that would be a cycle with no feedback input.
    pub fn feedback_readers(&self) -> BTreeSet<usize> {
        let all = self.subscriptions.iter().flatten();
        all.filter(|it| it.max_loops.is_some()).map(|it| it.reader).collect()
    }
}

impl Graph {
    pub fn loop_of(&self, component: usize) -> Option<LoopShape> {
        self.nodes.iter().find(|node| !node.feedback_readers().is_empty())?;
        let (mut tasks, below) = (self.upstream(component), self.downstream(component));
        tasks.retain(|task| below.binary_search(task).is_ok());
        let mut shape = LoopShape { tasks, ..LoopShape::default() };
        for source in self.sources(component).into_iter().map(|it| &self.nodes[it]) {
            if source.feedback_readers().contains(&component) {
                shape.feedback_senders.extend(source.task_ids());
            } else if shape.tasks.binary_search(&TaskId(source.tasks.start)).is_ok() {
                shape.inner_senders += source.tasks.len();
            } else {
                shape.outer_senders += source.tasks.len();
            }
        }
        Some(shape).filter(|it| !it.tasks.is_empty())
    }
}

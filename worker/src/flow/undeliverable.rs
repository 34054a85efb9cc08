//! Makes dead letters of the tuples that a custom grouping or a loop could not deliver.

use gale_operator::dead_letter::Letter;
use gale_proto::{Cause, TaskId};
use gale_tuple::Row;

use super::Outbound;
use crate::anchor::Parent;
use crate::error::{TaskError, truncate_error};
use crate::route::Undeliverable;

impl Outbound {
    /// Each letter takes its tuple's place in the tuple's trees. This needs no credit, because the
    /// router takes no more such tuples while the link for dead letters is full.
    pub(super) fn send_undeliverable(&mut self) -> Result<(), TaskError> {
        self.acks.add(self.router.unwanted.drain(..).map(|it| (it.root, it.edge.into())));
        while !self.router.undeliverable.is_empty() {
            for tuple in std::mem::take(&mut self.router.undeliverable) {
                self.send_in_place_of(tuple)?;
            }
        }
        Ok(())
    }

    fn send_in_place_of(&mut self, tuple: Undeliverable) -> Result<(), TaskError> {
        let Undeliverable { reader, input, task, row, stamp, anchors, reason, error } = tuple;
        let (graph, error) = (self.me.graph().clone(), truncate_error(&error));
        let (node, mut parents) =
            (&graph.nodes[reader], Vec::from_iter(anchors.into_iter().map(Parent::from)));
        self.metrics.record_error(format!("a tuple for `{}`: {error}", node.id));
        if self.fail_requests(&parents, reader, &error) && !self.has_letter_reader() {
            return Ok(());
        }
        let task = TaskId(node.tasks.start + task.unwrap_or(0));
        let letter = Letter {
            component: &node.id,
            reason,
            error: &error,
            attempts: 1,
            origin: None,
            record: Some((Row(&row), &node.inputs[input as usize].fields)),
            raw: None,
            delivery: graph.delivery(task, input, stamp, Cause::Rejected),
        };
        // A handler's grouping may be what has failed, and its letters have nowhere to go.
        let sender = if node.handles_dead_letters
            && graph.nodes[self.me.component()].id != gale_proto::REPLAY_ID
        {
            reader
        } else {
            self.me.component()
        };
        let letter = graph.encode_dead_letter(sender, &letter)?;
        self.router.route(self.node().dead_letter_stream(), &letter, None, &mut parents);
        self.metrics.letters.push(reader);
        self.acks.add(parents.iter().map(|parent| (parent.root, parent.owed)));
        Ok(())
    }
}

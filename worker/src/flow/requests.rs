//! Request and reply: sends each answer and each failure to the spout task that took the request.
//!
//! A request is not tracked, since its caller decides whether to ask again. Its descendants carry a
//! [mark](crate::anchor::RootId::request_mark), so a failure finds the caller under any guarantee.

use gale_operator::{Reply, ReturnAddress};
use gale_proto::TaskId;

use super::Outbound;
use crate::anchor::Parent;
use crate::message::Message;

impl Outbound {
    /// An answer for a spout task that no longer exists is dropped, since its caller has been told.
    pub(super) fn send_answer(&mut self, to: &ReturnAddress, answer: Vec<u8>) {
        let spout = self.me.graph().nodes.iter().find(|it| it.takes_requests && it.id == to.spout);
        if let Some(task) = spout.and_then(|it| it.tasks.clone().nth(to.task as usize)) {
            self.outbox.push((TaskId(task), Message::Reply(Reply::Answer(to.id, answer))));
        }
    }

    /// Tells the callers of the requests that a tuple descends from that the tuple has failed in
    /// `component`. Returns whether the tuple matters to them alone, since it is in no tree.
    pub(super) fn fail_requests(
        &mut self,
        parents: &[Parent],
        component: usize,
        error: &str,
    ) -> bool {
        let (id, before) = (&self.me.graph().nodes[component].id, self.outbox.len());
        for (spout, tag) in parents.iter().filter_map(|parent| parent.root.request()) {
            let reply = Reply::Error(tag, format!("`{id}` failed: {error}"));
            self.outbox.push((spout, Message::Reply(reply)));
        }
        self.outbox.len() > before && !parents.iter().any(|parent| parent.root.is_tracked())
    }

    /// With no reader a dead letter ends the topology, which one bad request must not do.
    pub(super) fn has_letter_reader(&self) -> bool {
        !self.node().subscriptions[self.node().dead_letter_stream() as usize].is_empty()
    }
}

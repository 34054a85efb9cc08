//! What becomes of a task's roots when its topology moves to a new epoch.

use std::sync::Arc;
use std::time::Instant;

use gale_proto::TaskId;

use super::RootTracker;
use crate::acking::pending_limit::PendingLimit;
use crate::acking::timeout_clock::micros;
use crate::acking::upsert_order::UpsertOrder;
use crate::anchor::RootId;
use crate::graph::Graph;

impl RootTracker {
    /// Sends every open tree again, oldest first and with no try counted, because nothing of the
    /// old epoch will be acked now.
    pub fn switch(&mut self, graph: Arc<Graph>, task: TaskId, now: Instant) {
        for (id, tree) in self.acker.restart(task) {
            self.replay_later(id, tree.root, false, now);
        }
        if let Some(order) = &mut self.order {
            let waiting = self.waiting.drain().map(|(_, root)| root);
            let all = Vec::from_iter(waiting.chain(order.reopen()));
            self.due.clear();
            for root in all {
                self.send_at(now, RootId::new(task, root.first), root);
            }
        }
        self.letters.clear();
        self.pending_limit =
            PendingLimit::new(graph.config.max_pending, micros(graph.config.timeout));
        (self.next_sweep, self.holding, self.has_aged) = (None, false, false);
        self.component = graph.component_of(task);
        self.graph = graph;
        if self.node().feeds_upsert {
            self.order.get_or_insert_with(UpsertOrder::default);
        }
    }

    /// Gives up every root that is not a dead letter, for a task that will not be in the next
    /// epoch. Returns the stream, the direct receiver and the row of each root, oldest first.
    pub fn take_pending(&mut self) -> Vec<(u32, Option<u32>, Vec<u8>)> {
        let letters = self.node().dead_letter_stream();
        let open = self.acker.iter_mut().filter(|(_, tree)| tree.root.stream != letters);
        let open = Vec::from_iter(open.map(|(id, _)| id));
        let mut all = Vec::from_iter(self.waiting.extract_if(|_, root| root.stream != letters));
        self.due.retain(|(_, id)| self.waiting.contains_key(id));
        all.extend(open.into_iter().filter_map(|id| Some((id, self.abandon(id)?))));
        all.sort_by_key(|(id, _)| id.sequence());
        let taken = all.into_iter().map(|(_, root)| {
            let row = self.rows.get(&root.row).to_vec();
            let taken = (root.stream, root.task, row);
            self.forget_order(&root);
            self.release(root);
            taken
        });
        taken.collect()
    }
}

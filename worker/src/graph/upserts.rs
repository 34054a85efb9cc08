//! Finds the tasks that must keep the order of their tuples, because the tuples reach a bolt that
//! upserts.

use std::collections::BTreeSet;

use gale_proto::TaskId;

use super::Graph;

impl Graph {
    pub(super) fn note_upserts(&mut self) {
        let needs_order = |node: &super::Node| !node.upsert_keys.is_empty() || node.feeds_upsert;
        let upserts = (0..self.nodes.len()).filter(|&at| needs_order(&self.nodes[at]));
        for task in Vec::from_iter(upserts.flat_map(|at| self.upstream(at))) {
            let feeder = self.component_of(task);
            self.nodes[feeder].feeds_upsert = true;
        }
    }

    /// The tasks whose tuples can reach this component through a bolt that may keep running totals.
    pub fn before_totals(&self, component: usize) -> BTreeSet<TaskId> {
        let feeders = self.upstream(component).into_iter().map(|task| self.component_of(task));
        let feeders = BTreeSet::from_iter(feeders.filter(|&at| self.nodes[at].may_keep_totals));
        feeders.into_iter().flat_map(|at| self.upstream(at)).collect()
    }
}

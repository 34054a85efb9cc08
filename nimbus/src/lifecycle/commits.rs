//! How far the sinks have committed the output that checkpoints hold.

use std::collections::BTreeMap;

use super::Lifecycle;
use crate::clock::Now;

/// A running sink has a backlog once some output has waited for this many checkpoints.
const BACKLOG_CHECKPOINTS: u64 = 4;

impl Lifecycle {
    pub(super) fn is_committed(&self) -> bool {
        self.current_reports()
            .all(|report| report.is_some_and(|it| it.committed >= Some(self.last_id())))
    }

    /// Lets go of output that is committed, and notes how long a commit has taken.
    pub(super) fn review_commits(&mut self, now: Now) {
        let (last, reports) = (self.last_id(), || self.current_reports().flatten());
        let committed = reports().map(|it| it.committed.unwrap_or(0)).min().unwrap_or(0);
        if reports().all(|it| it.keeps_staged_until <= last) {
            // Each such change is stored, so sinks are told apart only when this checkpoint may be the last.
            let sinks = self.record.drain_until.map(|_| self.sinks_committed()).unwrap_or_default();
            let have_all = self.is_committed();
            for (id, bolt) in self.progress.checkpoint.iter_mut().flat_map(|it| &mut it.bolts) {
                if have_all || sinks.get(id).is_some_and(|committed| *committed >= last) {
                    self.committed_blobs.extend(bolt.staged.drain(..).map(|it| it.blob));
                }
            }
            self.has_progressed |= !self.committed_blobs.is_empty();
        }
        let wait = &mut self.checkpointing.commit_wait;
        *wait = wait.filter(|(before, _)| *before == committed);
        *wait = wait.or(Some((committed, now.wall))).filter(|_| committed < last);
    }

    /// For each sink, the latest checkpoint whose output it is known to have committed.
    pub(super) fn sinks_committed(&self) -> BTreeMap<String, u64> {
        let mut all = BTreeMap::new();
        for report in self.current_reports() {
            let Some(report) = report.filter(|it| !it.is_starting) else { return BTreeMap::new() };
            for (sink, &id) in &report.sinks_committed {
                let lowest = all.entry(sink.clone()).or_insert(id);
                *lowest = id.min(*lowest);
            }
        }
        all
    }

    /// The size of each backlog in the last checkpoint. All that an ended topology has not committed counts.
    pub(super) fn backlogs(&self) -> BTreeMap<String, u64> {
        let is_old = |since: u64| self.has_ended() || since + BACKLOG_CHECKPOINTS <= self.last_id();
        let sinks = self.checkpoint().into_iter().flat_map(|it| &it.bolts);
        let behind = sinks
            .filter(|(_, sink)| sink.staged.iter().any(|it| it.is_portable && is_old(it.since)));
        behind.map(|(id, sink)| (id.clone(), sink.staged.iter().map(|it| it.bytes).sum())).collect()
    }
}

//! State on its way to new tasks: before a change of plan, while the old tasks run, or in a restore.

use gale_proto::{Checkpoint, RestoreProgress, WorkerReport};

use super::Lifecycle;

/// The interval of checkpoints while new tasks catch up. What the old tasks change in this many
/// microseconds is all that is left to move when they stop.
const CATCH_UP_MICROS: u64 = 50_000;

impl Lifecycle {
    /// The checkpoint that a worker's tasks for the next plan should load in advance.
    pub(super) fn checkpoint_to_move(&self, slot_id: u64) -> Option<Checkpoint> {
        self.record.next.as_ref()?.worker_in(slot_id)?;
        let is_running = self.record.is_running && self.record.plan.is_some();
        let goes_back =
            self.record.starts_afresh || self.record.rewind.is_some() || self.next_follows_fault;
        if !is_running
            || goes_back
            || self.checkpoint()?.key_groups != self.next_topology().key_groups
        {
            return None;
        }
        // Staged output does not move in advance, and must not count against a sink's removal.
        let mut checkpoint = self.checkpoint()?.clone();
        checkpoint.forget_staged();
        checkpoint.carried_to(self.next_definition()?).ok()?
    }

    pub(super) fn checkpoint_interval(&self) -> u64 {
        let interval = self.topology().checkpoint_micros;
        let is_catching_up = self.next_reports().any(|it| it.is_catching_up);
        if is_catching_up { interval.min(CATCH_UP_MICROS) } else { interval }
    }

    /// Whether more state has moved since the last call.
    pub(super) fn has_moved_more(&mut self) -> bool {
        let moved = self.next_reports().filter_map(|it| it.state_move).map(|it| it.done).sum();
        std::mem::replace(&mut self.moved_blobs, moved) < moved
    }

    pub(super) fn move_progress(&self) -> Option<f64> {
        share(self.next_reports().filter_map(|report| report.state_move))
            .filter(|share| *share < 1.0)
    }

    /// The share of their blobs that the workers have restored, among those that are restoring.
    pub(super) fn restore_progress(&self) -> Option<f64> {
        share(self.current_reports().filter_map(|report| report?.restore))
            .filter(|_| !self.has_ended())
    }

    fn next_reports(&self) -> impl Iterator<Item = &WorkerReport> {
        let workers = self.record.next.iter().flat_map(|next| &next.workers);
        workers.filter_map(|worker| self.heartbeats.report(worker.slot_id))
    }
}

fn share(all: impl Iterator<Item = RestoreProgress>) -> Option<f64> {
    let (done, total) = all.fold((0, 0), |(done, total), it| (done + it.done, total + it.total));
    (total > 0).then(|| done as f64 / total as f64)
}

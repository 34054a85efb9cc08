//! Gives up on a topology whose workers keep dying before it makes any progress.

use std::time::Duration;

use gale_proto::{Goal, PlannedWorker, WorkerReport};

use super::Lifecycle;
use crate::clock::Now;

/// A topology fails only when both limits are reached, so that neither a short burst of crashes nor
/// a few slow ones end a job.
const MAX_FAILURES: u32 = 5;
const MIN_FAILING: Duration = Duration::from_secs(30);

/// Workers that die within this long of each other, as those of one machine do, are one failure.
const ONE_FAILURE: Duration = Duration::from_secs(1);

/// A plan that has run this long has started well, even if it has had no input.
const STEADY: Duration = Duration::from_secs(10);

/// The failures since the topology last made progress. A new leader counts from zero.
#[derive(Debug, Default)]
pub struct Restarts {
    failures: u32,
    first: Duration,
    last: Duration,
    /// Since when every task has been running.
    running_since: Option<Duration>,
    /// A worker slot's id, and what its supervisor last said of how the worker ended.
    exit: Option<(u64, String)>,
    /// Set once both limits are reached: the error to give up with.
    give_up_reason: Option<String>,
}

impl Lifecycle {
    /// Records a supervisor's account of how the worker in the slot `slot_id` ended.
    pub fn note_exit(&mut self, slot_id: u64, exit: &str) {
        if self.heartbeats.is_tracked(slot_id) {
            self.restarts.exit = Some((slot_id, exit.into()));
        }
    }

    /// Counts a worker's death as a failure. `last` is the dead worker's last report. The error
    /// describes the death as `what`, unless the supervisor has said more.
    pub(super) fn note_death(
        &mut self,
        worker: &PlannedWorker,
        last: Option<&WorkerReport>,
        what: &str,
        now: Now,
    ) {
        let restarts = &mut self.restarts;
        if restarts.failures == 0 {
            restarts.first = now.uptime;
        } else if now.uptime < restarts.last + ONE_FAILURE {
            return;
        }
        (restarts.failures, restarts.last) = (restarts.failures + 1, now.uptime);
        if restarts.failures < MAX_FAILURES || now.uptime < restarts.first + MIN_FAILING {
            return;
        }
        let exit = restarts.exit.as_ref().filter(|(slot_id, _)| *slot_id == worker.slot_id);
        let when = match last {
            None => "before it had reached Nimbus",
            Some(last) if last.is_compiling => "while it was compiling a module",
            Some(last) if last.epoch == 0 => "while it was opening its tasks",
            Some(last) if last.is_starting => "while its tasks were restoring their state",
            Some(_) => "soon after its tasks had started",
        };
        restarts.give_up_reason = Some(format!(
            "it failed to start {} times in a row; the last time, the worker {} {} {when}\n  \
             help: `gale logs {}` may say more; a worker that gets SIGKILL is often short of memory",
            restarts.failures,
            worker.name(),
            exit.map_or(what, |(_, exit)| exit),
            self.record.definition.as_ref().map_or("", |it| &it.topology().name),
        ));
    }

    /// Notes the lost workers of a plan that is about to be replaced.
    pub(super) fn note_losses(&mut self, workers: &[PlannedWorker], now: Now) {
        for worker in workers {
            // A lost worker stays in the current plan through every attempt at the next plan, and
            // must be counted only once.
            if self.is_lost(worker, now) && self.heartbeats.count_loss(worker.slot_id) {
                let last = self.heartbeats.report(worker.slot_id).cloned();
                self.note_death(worker, last.as_ref(), "was lost", now);
            }
        }
    }

    /// Forgets the failures, because a checkpoint has completed or a spout's position has moved.
    pub(super) fn note_progress(&mut self) {
        if self.restarts.running_since.is_some() {
            self.restarts = Restarts::default();
        }
    }

    pub(super) fn review_restarts(&mut self, now: Now) {
        if let Some(give_up_reason) = self.restarts.give_up_reason.take() {
            self.restarts = Restarts::default();
            if self.record.goal() != Goal::Kill {
                self.reject_next_plan(give_up_reason, now);
            }
        }
        let is_running =
            self.record.next.is_none() && self.have_all_started() && self.is_healthy(now);
        let since = self.restarts.running_since.or(Some(now.uptime)).filter(|_| is_running);
        self.restarts.running_since = since;
        if since.is_some_and(|since| now.uptime >= since + STEADY) {
            self.note_progress();
        }
    }
}

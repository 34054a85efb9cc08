//! The transitions that a topology makes by itself, as reports come and time passes.

use std::time::Duration;

use gale_proto::{Checkpoint, Goal, Guarantee, Plan, PlannedWorker, Stage, State, version};

use super::Lifecycle;
use crate::clock::Now;

/// How long the tasks of a change may take to open, once their modules are compiled and their state has
/// stopped moving.
const OPEN_TIMEOUT: Duration = Duration::from_secs(120);

/// How long workers may take to stop their tasks. Their supervisors then kill them.
const STOP_TIMEOUT_MICROS: u64 = 10_000_000;

/// How many microseconds bolts have, after a drain has run out of time, to make dead letters of what
/// they have emitted.
const ABANDON_MICROS: u64 = 10_000_000;

impl Lifecycle {
    pub fn advance(&mut self, now: Now) {
        self.backoff.take_if(|(until, _)| *until <= now.uptime);
        if !self.has_ended() {
            self.end_on_error(now);
        }
        if !self.has_ended() {
            self.review_next(now);
            self.review_restarts(now);
        }
        if !self.has_ended() {
            self.take_checkpoints(now);
        }
        if !self.has_ended() {
            self.advance_plan(now);
        }
        if self.has_ended() && !self.record.is_over && self.have_all_stopped(now) {
            self.close(now);
        }
    }

    pub(super) fn have_all_reached(&self, stage: Stage) -> bool {
        self.record.plan.is_some()
            && self.current_reports().all(|it| it.is_some_and(|it| it.stage() >= stage))
    }

    /// Whether every task of the current plan has restored its state and started.
    pub(super) fn have_all_started(&self) -> bool {
        self.record.plan.is_some()
            && self.current_reports().all(|it| it.is_some_and(|it| !it.is_starting))
    }

    fn have_all_stopped(&self, now: Now) -> bool {
        let is_late =
            self.record.ended.is_some_and(|at| now.wall.abs_diff(at) > STOP_TIMEOUT_MICROS);
        is_late
            || self.workers().all(|worker| {
                let report = self.heartbeats.report(worker.slot_id);
                self.is_lost(worker, now) || report.is_some_and(|it| it.stage() == Stage::Stopped)
            })
    }

    fn end_on_error(&mut self, now: Now) {
        let error = self.reports().flatten().find_map(|report| report.error.clone());
        if error.is_some() {
            self.end(State::Failed, error, now);
        } else if self.reports().flatten().any(|report| report.reader_left) {
            self.end(State::Killed, None, now);
        }
    }

    fn review_next(&mut self, now: Now) {
        let Some(next) = &self.record.next else { return };
        let reports =
            next.workers.iter().filter_map(|worker| self.heartbeats.report(worker.slot_id));
        let is_compiling = reports.clone().any(|it| it.is_compiling);
        // A worker's very first report says nothing of its protocol.
        let mut prepared = reports.filter(|it| it.prepared == next.epoch);
        let has_new_routing =
            self.next_definition().is_some_and(|it| it.topology().needs_new_routing());
        let is_too_old = (self.needs_evolution(next) || has_new_routing)
            && prepared.clone().any(|it| it.protocol < version::EVOLUTION);
        let too_old = is_too_old
            .then(|| "a worker is of an earlier release; upgrade its supervisor first".into());
        let refusal = prepared.find_map(|it| it.refusal.clone()).or(too_old);
        let lost = next.workers.iter().filter(|worker| self.is_lost(worker, now));
        let lost: Vec<String> = lost.map(|worker| worker.supervisor.clone()).collect();
        // A plan that the topology cannot run without has no deadline for opening.
        let is_optional = self.record.change.is_some() || self.is_healthy(now);
        if self.has_moved_more() || is_compiling || self.is_ready() {
            self.opening_since = now.uptime;
        }
        if let Some(error) = refusal {
            self.reject_next_plan(error, now);
        } else if is_optional && now.uptime > self.opening_since + OPEN_TIMEOUT {
            self.reject_next_plan(
                format!("its new tasks did not open within {OPEN_TIMEOUT:?}; its log may say why"),
                now,
            );
        } else if !lost.is_empty() {
            self.suspects.extend(lost);
            let given_up = self.record_mut().next.take().unwrap_or_default();
            self.note_losses(&given_up.workers, now);
            self.sync_heartbeats(now);
        }
    }

    /// Whether a worker of release 0.1.0 would get the plan wrong.
    fn needs_evolution(&self, next: &Plan) -> bool {
        let regroups =
            self.checkpoint().is_some_and(|it| it.key_groups != self.next_topology().key_groups);
        let migrates = self.next_definition().is_some_and(|it| !it.evolved.is_empty());
        next.rewinds || !next.muted.is_empty() || regroups || migrates
    }

    /// Whether every task of the next plan has opened.
    fn is_ready(&self) -> bool {
        self.record.next.as_ref().is_some_and(|next| {
            let mut reports =
                next.workers.iter().map(|worker| self.heartbeats.report(worker.slot_id));
            reports.all(|report| report.is_some_and(|report| report.prepared == next.epoch))
        })
    }

    fn advance_plan(&mut self, now: Now) {
        if !self.record.is_running && self.have_all_started() {
            let pending = self.record.change.as_ref().map(|change| change.request);
            (self.record.is_running, self.record.has_started) = (true, true);
            self.record.superseded = None;
            self.forget_earlier_run();
            self.complete_requests(|request| Some(request) != pending, None);
        }
        let is_ready = self.is_ready();
        if is_ready && self.is_healthy(now) {
            let change = self.record.change.as_ref();
            let wait = change.map_or(self.topology().message_timeout_micros, |it| it.wait_micros);
            self.record_mut().drain_until = Some(now.wall.saturating_add(wait));
        }
        let has_drained = self.have_all_reached(Stage::Ended) && self.is_fully_committed();
        let is_late = self.record.drain_until.is_some_and(|deadline| deadline <= now.wall);
        let is_done =
            has_drained || is_late || self.record.plan.is_none() || self.fault(now).is_some();
        if is_late && !has_drained && (is_ready || self.record.goal() == Goal::Kill) {
            let is_tracked = self.topology().guarantee() == Guarantee::AtLeastOnce;
            if is_tracked && !self.record.is_abandoning && self.fault(now).is_none() {
                return self.abandon_drain(now);
            }
            let cost = if self.is_exactly_once() {
                "it goes back to its last checkpoint"
            } else {
                "bolts that end lose what they have yet to send"
            };
            self.events.push(format!("it did not drain in the time allowed, so {cost}"));
        }
        if self.record.goal() == Goal::Kill && is_done {
            self.record.is_undrained = self.record.is_abandoning
                || (is_late && !has_drained && self.record.plan.is_some());
            self.end(State::Killed, None, now);
        } else if is_ready && is_done {
            self.promote(now);
        } else if has_drained && self.record.drain_until.is_none() && self.record.change.is_none() {
            self.end(State::Finished, None, now);
        }
    }

    fn abandon_drain(&mut self, now: Now) {
        let record = self.record_mut();
        (record.is_abandoning, record.drain_until) = (true, Some(now.wall + ABANDON_MICROS));
        self.events.push(
            "it did not drain in the time allowed, so bolts that end make dead letters of what \
             they have emitted with no anchor"
                .into(),
        );
    }

    fn promote(&mut self, now: Now) {
        // The spouts have caught up since this plan was placed, so it is placed again with no sink muted.
        if self.record.next.as_ref().is_some_and(|next| next.muted != self.muted()) {
            self.record_mut().next = None;
            return self.sync_heartbeats(now);
        }
        let checkpoint = match self.carried_checkpoint() {
            Ok(checkpoint) => checkpoint,
            Err(error) => return self.reject_next_plan(error, now),
        };
        let Some(mut plan) = self.record_mut().next.take() else { return };
        for worker in &mut plan.workers {
            if let Some(report) = self.heartbeats.report(worker.slot_id) {
                (worker.process, worker.pid) = (report.process, report.pid);
                worker.address.clone_from(&report.address);
            }
        }
        let names: Vec<String> = plan.workers.iter().take(20).map(PlannedWorker::name).collect();
        let others = if plan.workers.len() > names.len() { " and others" } else { "" };
        self.events.push(format!("epoch {} runs on {}{others}", plan.epoch, names.join(", ")));

        let reopened = self.reopened_by(self.next_topology(), &plan.workers);
        if !reopened.is_empty() {
            self.events.push(format!("tasks of {} start with empty memory", reopened.join(", ")));
        }
        let changed = self.record.change.as_ref().and_then(|it| it.definition.clone());
        changed.iter().for_each(|new| self.keep_if_discarded(new));
        let (old, new) = (self.topology().clone(), self.next_topology().clone());
        self.note_plan(&plan, now);
        self.follow_renamed_spouts(&old, &new);
        self.has_progressed = true;

        let record = &mut self.record;
        record.reopened.retain(|id| !reopened.contains(id));
        record.reopened.extend(reopened);
        if let Some(change) = record.change.take() {
            record.definition = change.definition;
        }
        if std::mem::take(&mut record.starts_afresh) {
            record.written.clear();
            self.progress.positions = record.starts_from.take().unwrap_or_default().positions;
        }
        record.definition.iter_mut().for_each(|it| (it.dropped, it.evolved) = Default::default());
        // A checkpoint from another cluster may have any epoch, and must not be taken for the final
        // checkpoint of the new plan.
        self.progress.checkpoint = checkpoint.map(|it| Checkpoint {
            is_final: it.is_final && it.epoch < plan.epoch,
            time: if plan.rewinds { now.wall } else { it.time },
            ..it
        });
        (self.checkpointing.wanted, self.checkpointing.since) = (0, now.wall);
        self.checkpointing.commit_wait = None;
        let resets = plan.reset_watermarks.clone();
        (record.plan, record.is_running, record.drain_until) = (Some(plan), false, None);
        record.is_abandoning = false;
        (record.has_run, record.started) = (true, record.started.or(Some(now.wall)));
        record.note_written();
        self.forget_event_times(&resets);
        self.starting_positions.clone_from(&self.progress.positions);
        self.began = now.uptime;
        self.sync_heartbeats(now);
    }
}

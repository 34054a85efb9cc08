//! One topology, from submission to its end.
//!
//! Every plan starts the same way, whether it is the first, follows a request or mends a fault. It
//! is placed as `next`; its workers open their tasks; the tasks of the present plan drain, if they
//! can; and it takes that plan's place. If a task cannot open, nothing has changed.

mod checkpoints;
mod dead_letters;
mod heartbeats;
mod position_blobs;
mod read_leases;
mod requests;
mod restarts;
mod stalls;
mod status;
mod superseded;
mod transitions;
mod watermarks;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gale_proto::{
    Activity, BlobName, Definition, Goal, Plan, PlannedWorker, Positions, ProgressRecord, State,
    Topology, TopologyRecord, WorkerReport,
};

use self::checkpoints::Checkpointing;
use self::heartbeats::Heartbeats;
use self::position_blobs::blobs_of_positions;
use self::read_leases::ReadLeases;
use self::restarts::Restarts;
pub use self::status::{worker_statuses, workers_by_task};
use crate::clock::Now;

/// How long a worker or a supervisor may be silent before it counts as lost.
pub const WORKER_LEASE: Duration = Duration::from_secs(5);

/// A link that breaks again and again starts no more epochs than one in this long.
const RELINK_WAIT: Duration = Duration::from_secs(1);

/// How long to leave a topology as it is, after a plan that Nimbus chose for it could not open.
const BACKOFF: Duration = Duration::from_secs(60);

/// Pass on each worker's `report`, call `advance` after anything and as time passes, and `place` it
/// when it `needs_plan`. `orders` then says what each worker should do.
#[derive(Debug, Default)]
pub struct Lifecycle {
    record: TopologyRecord,
    progress: ProgressRecord,
    /// As they were when the latest plan was made or began, so that orders do not change as spouts go on.
    starting_positions: BTreeMap<String, Positions>,
    heartbeats: Heartbeats,
    checkpointing: Checkpointing,
    pub read_leases: ReadLeases,
    /// The blobs of committed output that the stored progress may still name.
    committed_blobs: Vec<String>,
    /// The blobs that the stored positions list. `progress` may be a second ahead of those.
    stored_position_blobs: BTreeSet<BlobName>,
    restarts: Restarts,
    /// Goes up whenever `record` changes.
    version: u64,
    has_progressed: bool,
    /// When the present plan began, or this leader did.
    began: Duration,
    /// Since when it has been waiting for new tasks to open, through any number of tries.
    opening_since: Duration,
    /// Until when, and why, Nimbus should not try to improve the plan.
    backoff: Option<(Duration, String)>,
    /// Set if what was stored could not be read.
    is_damaged: bool,
    /// What the scheduler last said held it back.
    pub waiting: Option<String>,
    /// The supervisors that have just failed to give it a worker.
    suspects: Vec<String>,
    /// Why its old snapshots could not be deleted, the last time that was tried.
    collection_failure: Option<String>,
    /// For its log.
    pub events: Vec<String>,
    pub warnings: Vec<String>,
}

impl Lifecycle {
    pub fn load(record: TopologyRecord, mut progress: ProgressRecord, now: Now) -> Self {
        if let Some((checkpoint, definition)) =
            progress.checkpoint.as_mut().zip(record.definition.as_ref())
        {
            checkpoint.note_keys(definition.topology());
        }
        let starting_positions = progress.positions.clone();
        let mut loaded =
            Self { record, progress, starting_positions, began: now.uptime, ..Self::default() };
        loaded.stored_position_blobs = blobs_of_positions(&loaded.progress.positions);
        loaded.heartbeats.track(loaded.workers().map(|worker| worker.slot_id).collect(), now);
        loaded
    }

    /// Stands for a topology whose record cannot be read, so that it can be seen and removed.
    pub fn damaged(name: &str, error: String) -> Self {
        let topology = Some(Topology { name: name.into(), ..Topology::default() });
        let record = TopologyRecord {
            definition: Some(Definition { topology, ..Definition::default() }),
            end: Some(State::Failed.into()),
            error: Some(error),
            is_over: true,
            has_run: true,
            ..TopologyRecord::default()
        };
        Self { record, is_damaged: true, ..Self::default() }
    }

    pub fn record(&self) -> &TopologyRecord {
        &self.record
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Changes whenever its orders do.
    pub fn orders_version(&self) -> (u64, u64) {
        (self.version, self.checkpointing.version)
    }

    /// Whether orders have news of checkpoints, and whether progress must be stored first.
    pub fn take_checkpoint_changes(&mut self) -> (bool, bool) {
        let Checkpointing { version, announced, must_store, .. } = &mut self.checkpointing;
        (std::mem::replace(announced, *version) != *version, std::mem::take(must_store))
    }

    /// The progress, if it has changed since this was last called.
    pub fn take_progress(&mut self) -> Option<&ProgressRecord> {
        self.committed_blobs.clear();
        if self.has_progressed {
            self.stored_position_blobs = blobs_of_positions(&self.progress.positions);
        }
        std::mem::take(&mut self.has_progressed).then_some(&self.progress)
    }

    pub fn topology(&self) -> &Topology {
        self.record.definition.as_ref().map_or(Topology::empty(), Definition::topology)
    }

    /// What the next plan is to run.
    pub fn next_topology(&self) -> &Topology {
        let change = self.record.change.as_ref().and_then(|change| change.definition.as_ref());
        change.map_or(self.topology(), Definition::topology)
    }

    /// That of the present plan, or 0.
    pub fn epoch(&self) -> u64 {
        self.record.plan.as_ref().map_or(0, |plan| plan.epoch)
    }

    pub fn has_ended(&self) -> bool {
        self.record.end.is_some()
    }

    /// The present plan's workers, or none before the first plan.
    pub fn planned(&self) -> &[PlannedWorker] {
        self.record.plan.as_ref().map_or(&[], |plan| &plan.workers)
    }

    /// The workers that should be running: the present plan's, and then any others of the next.
    pub fn workers(&self) -> impl Iterator<Item = &PlannedWorker> {
        let plans =
            self.record.plan.iter().chain(&self.record.next).filter(|_| !self.record.is_over);
        let mut seen = std::collections::HashSet::new();
        plans.flat_map(|plan| &plan.workers).filter(move |worker| seen.insert(worker.slot_id))
    }

    pub fn is_lost(&self, worker: &PlannedWorker, now: Now) -> bool {
        self.heartbeats.is_silent(worker.slot_id, now)
    }

    pub fn silence_of(&self, worker: &PlannedWorker, now: Now) -> Duration {
        self.heartbeats.silence(worker.slot_id, now)
    }

    /// The supervisors on which it has lost a worker, or has failed to get one.
    pub fn take_suspects(&mut self, now: Now) -> Vec<String> {
        let mut suspects = std::mem::take(&mut self.suspects);
        let lost = self.workers().filter(|worker| self.is_lost(worker, now));
        suspects.extend(lost.map(|worker| worker.supervisor.clone()));
        suspects
    }

    /// Whether a later process has taken the slot of this one.
    pub fn is_replaced(&self, slot_id: u64, process: u64) -> bool {
        self.heartbeats.report(slot_id).is_some_and(|latest| latest.process != process)
    }

    /// Whether it cannot go on, or do as it was asked, without a new plan.
    pub fn needs_plan(&self, now: Now) -> bool {
        self.can_take_plan() && (self.record.change.is_some() || !self.is_healthy(now))
    }

    /// Whether it runs well enough, and could be given a better plan.
    pub fn is_stable(&self, now: Now) -> bool {
        self.can_take_plan()
            && !self.needs_plan(now)
            && self.record.is_running
            && self.backoff.is_none()
    }

    pub fn place(&mut self, workers: Vec<PlannedWorker>, now: Now) {
        if let Some(fault) = self.fault(now) {
            self.events.push(fault);
            let replaced = self.planned().to_vec();
            self.note_losses(&replaced, now);
        }
        if self.record.change.is_none() {
            self.opening_since = now.uptime;
        }
        if self.record.secret.is_empty() {
            match new_secret() {
                Ok(secret) => self.record.secret = secret,
                Err(error) => {
                    return self
                        .reject_next_plan(format!("Nimbus has no random numbers: {error}"), now);
                }
            }
        }
        // So that new spouts can check them while they open.
        self.starting_positions.clone_from(&self.progress.positions);
        let (replay, record) = (self.open_replay(), self.record_mut());
        record.last_epoch += 1;
        record.next = Some(Plan {
            epoch: record.last_epoch,
            workers,
            replay,
            only_replays: record.only_replays,
            reset_watermarks: record
                .change
                .iter()
                .flat_map(|it| it.reset_watermarks.clone())
                .collect(),
        });
        self.waiting = None;
        self.sync_heartbeats(now);
    }

    /// `stream` counts the streams that workers have opened, so that a late report is ignored.
    pub fn report(&mut self, stream: u64, report: WorkerReport, now: Now) {
        let slot_id = report.worker_slot.as_ref().map_or(0, |worker_slot| worker_slot.id);
        let plan = self.record.plan.as_ref();
        let planned = plan.and_then(|plan| plan.worker_in(slot_id)).map(|worker| worker.process);
        let is_current =
            planned == Some(report.process) && plan.is_some_and(|it| it.epoch == report.epoch);
        let saves_positions = is_current && !self.is_exactly_once();
        let Some((latest, replaced)) = self.heartbeats.handle_report(slot_id, stream, report, now)
        else {
            return;
        };
        let positions = Some(&latest.positions).filter(|_| saves_positions);
        match positions.map_or(Ok(false), |positions| self.progress.advance(positions)) {
            Ok(false) => {}
            Ok(true) => {
                self.has_progressed = true;
                self.note_progress();
            }
            Err(error) => self.end(State::Failed, Some(error), now),
        }
        let Some(gone) = replaced else { return };
        self.retire(&gone);
        let worker = self.workers().find(|worker| worker.slot_id == slot_id).cloned();
        worker.iter().for_each(|worker| self.note_death(worker, Some(&gone), "died", now));
    }

    /// Gives up on the next plan, because of `error`.
    pub fn reject_next_plan(&mut self, error: String, now: Now) {
        self.record_mut().next = None;
        self.sync_heartbeats(now);
        if let Some(change) = self.record.change.take() {
            self.events.push(format!("nothing has changed, because {error}"));
            self.record.replay.take_if(|replay| replay.id == change.request);
            self.complete_requests(|request| request == change.request, Some(&error));
        } else if self.is_healthy(now) {
            let why = format!("it stays as it is for now, because {error}");
            self.events.push(why.clone());
            self.backoff = Some((now.uptime + BACKOFF, why));
        } else {
            self.end(State::Failed, Some(error), now);
        }
    }

    /// The first end is the one that counts.
    pub fn end(&mut self, state: State, error: Option<String>, now: Now) {
        if self.has_ended() {
            return;
        }
        let cause = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        self.events.push(format!("{}{cause}", state.name()));
        let unmet =
            error.as_deref().or(Some("it was killed first")).filter(|_| state != State::Finished);
        self.complete_requests(|_| true, unmet);
        let record = self.record_mut();
        (record.end, record.error, record.ended) = (Some(state.into()), error, Some(now.wall));
        (record.change, record.next, record.drain_until) = (None, None, None);
        self.waiting = None;
        self.sync_heartbeats(now);
    }

    /// Stops waiting for its workers, and keeps their counts.
    pub fn close(&mut self, now: Now) {
        self.record_mut().is_over = true;
        self.restore_superseded();
        self.sync_heartbeats(now);
    }

    /// The record, for a change that must be stored before anyone sees it.
    fn record_mut(&mut self) -> &mut TopologyRecord {
        self.version += 1;
        &mut self.record
    }

    fn can_take_plan(&self) -> bool {
        !self.has_ended() && self.record.goal() != Goal::Kill && self.record.next.is_none()
    }

    /// Whether the present plan could run on as it is.
    fn is_healthy(&self, now: Now) -> bool {
        self.record.plan.is_some() && self.record.drain_until.is_none() && self.fault(now).is_none()
    }

    /// What has broken the present plan.
    fn fault(&self, now: Now) -> Option<String> {
        let plan = self.record.plan.as_ref()?;
        plan.workers.iter().find_map(|worker| {
            let what = match self.heartbeats.report(worker.slot_id) {
                _ if self.is_lost(worker, now) => "was lost",
                Some(report) if report.process != worker.process => "has restarted",
                Some(report) if report.epoch == plan.epoch && report.has_broken_link => {
                    Some("lost a link to another")
                        .filter(|_| now.uptime >= self.began + RELINK_WAIT)?
                }
                _ => return None,
            };
            Some(format!("the worker {} {what}", worker.name()))
        })
    }

    /// For each worker of the present plan, its report if that is from the process that was planned.
    fn reports(&self) -> impl Iterator<Item = Option<&WorkerReport>> {
        self.planned().iter().map(|worker| {
            self.heartbeats.report(worker.slot_id).filter(|report| report.process == worker.process)
        })
    }

    /// Starts the leases of slots that are new, and keeps the counts of those that are gone.
    fn sync_heartbeats(&mut self, now: Now) {
        let slot_ids = self.workers().map(|worker| worker.slot_id).collect();
        self.heartbeats.track(slot_ids, now).iter().for_each(|gone| self.retire(gone));
    }

    fn retire(&mut self, last: &WorkerReport) {
        Activity::retire(&last.activity, &mut self.progress.retired);
        self.has_progressed |= !last.activity.is_empty();
    }

    /// Gives these requests their outcome, unless they have one.
    fn complete_requests(&mut self, is_meant: impl Fn(u64) -> bool, error: Option<&str>) {
        for outcome in &mut self.record_mut().outcomes {
            if !outcome.is_done && is_meant(outcome.request) {
                (outcome.is_done, outcome.error) = (true, error.map(String::from));
            }
        }
    }
}

fn new_secret() -> Result<String, getrandom::Error> {
    Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
}

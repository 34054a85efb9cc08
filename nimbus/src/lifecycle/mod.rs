//! One topology, from submission to its end.
//!
//! Every plan starts the same way, whether it is the first, follows a request or fixes a fault. The
//! plan is placed as `next`; its workers open their tasks; the tasks of the current plan drain, if
//! they can; and the next plan becomes the current one. If a task cannot open, nothing has changed.

mod checkpoints;
mod commits;
mod dead_letters;
mod heartbeats;
mod history;
mod position_blobs;
mod read_leases;
mod requests;
mod restarts;
mod rewinds;
mod stalls;
mod state_moves;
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
pub use self::history::{EntryId, History};
use self::position_blobs::blobs_of_positions;
use self::read_leases::ReadLeases;
use self::restarts::Restarts;
pub use self::status::{worker_statuses, workers_by_task};
use crate::clock::Now;
use crate::evolution::note_schemas;

/// How long a worker or a supervisor may be silent before it counts as lost.
pub const WORKER_LEASE: Duration = Duration::from_secs(5);

/// A link between workers that keeps breaking starts at most one new epoch in this long.
const RELINK_WAIT: Duration = Duration::from_secs(1);

/// How long to leave a topology as it is, after a plan that Nimbus chose by itself could not open.
const BACKOFF: Duration = Duration::from_secs(60);

/// The state machine of one topology.
///
/// Pass each worker's heartbeat to `report`, call `advance` after every event and as time passes,
/// and call `place` when `needs_plan` is true. `orders` then says what each worker should do.
#[derive(Debug, Default)]
pub struct Lifecycle {
    record: TopologyRecord,
    progress: ProgressRecord,
    /// The spouts' positions when the latest plan was made or began. Orders carry this copy, so
    /// that they do not change as the spouts move on.
    starting_positions: BTreeMap<String, Positions>,
    heartbeats: Heartbeats,
    checkpointing: Checkpointing,
    pub read_leases: ReadLeases,
    pub history: History,
    /// The blobs of committed output that the stored progress may still name.
    committed_blobs: Vec<String>,
    /// The blobs that the stored positions list. `progress` may be a second ahead of the stored
    /// positions.
    stored_position_blobs: BTreeSet<BlobName>,
    restarts: Restarts,
    /// Goes up whenever `record` changes.
    version: u64,
    has_progressed: bool,
    /// When the current plan began, or else when this leader did.
    began: Duration,
    /// Since when the topology has been waiting for new tasks to open, over any number of attempts.
    opening_since: Duration,
    /// How many blobs the next plan's workers had loaded at the last look.
    moved_blobs: u64,
    /// Whether the next plan replaces one that is broken, and so takes no more checkpoints.
    next_follows_fault: bool,
    /// Until when, and why, Nimbus should not try to improve the plan.
    backoff: Option<(Duration, String)>,
    /// Set if the topology's stored records could not be read.
    is_damaged: bool,
    /// What held the topology back, the last time that it was scheduled.
    pub waiting: Option<String>,
    /// The supervisors that have just failed to start a worker for the topology.
    suspects: Vec<String>,
    /// Why the topology's old snapshots could not be deleted, at the last attempt.
    collection_failure: Option<String>,
    /// Lines that have yet to be added to the topology's log.
    pub events: Vec<String>,
    pub warnings: Vec<String>,
}

impl Lifecycle {
    pub fn load(
        record: TopologyRecord,
        mut progress: ProgressRecord,
        mut history: History,
        now: Now,
    ) -> Self {
        // Release 0.1.0 kept no versions.
        if let Some((definition, started)) = record.definition.as_ref().zip(record.started)
            && history.latest_version() == 0
        {
            history.add_version(definition, started);
        }
        if let Some((checkpoint, definition)) =
            progress.checkpoint.as_mut().zip(record.definition.as_ref())
        {
            note_schemas(checkpoint, definition.topology());
        }
        let starting_positions = progress.positions.clone();
        let mut loaded = Self {
            record,
            progress,
            history,
            starting_positions,
            began: now.uptime,
            ..Self::default()
        };
        loaded.stored_position_blobs = blobs_of_positions(&loaded.progress.positions);
        loaded.heartbeats.track(loaded.workers().map(|worker| worker.slot_id).collect(), now);
        loaded
    }

    /// A placeholder for a topology whose record cannot be read, so that users can see and remove
    /// it.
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

    /// A value that changes whenever the workers' orders do.
    pub fn orders_version(&self) -> (u64, u64) {
        (self.version, self.checkpointing.version)
    }

    /// Returns whether the checkpoint fields of the orders have changed since the last call, and
    /// whether progress must be stored before workers are told.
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

    /// The topology that the next plan is to run.
    pub fn next_topology(&self) -> &Topology {
        self.next_definition().map_or(Topology::empty(), Definition::topology)
    }

    fn next_definition(&self) -> Option<&Definition> {
        let change = self.record.change.as_ref().and_then(|change| change.definition.as_ref());
        change.or(self.record.definition.as_ref())
    }

    /// The epoch of the current plan, or 0 before the first plan.
    pub fn epoch(&self) -> u64 {
        self.record.plan.as_ref().map_or(0, |plan| plan.epoch)
    }

    pub fn has_ended(&self) -> bool {
        self.record.end.is_some()
    }

    /// The current plan's workers, or none before the first plan.
    pub fn planned(&self) -> &[PlannedWorker] {
        self.record.plan.as_ref().map_or(&[], |plan| &plan.workers)
    }

    /// The workers that should be running: those of the current plan, and then any others of the
    /// next plan.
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

    /// The supervisors on which the topology has lost a worker, or has failed to get one.
    pub fn take_suspects(&mut self, now: Now) -> Vec<String> {
        let mut suspects = std::mem::take(&mut self.suspects);
        let lost = self.workers().filter(|worker| self.is_lost(worker, now));
        suspects.extend(lost.map(|worker| worker.supervisor.clone()));
        suspects
    }

    /// Whether a later process has taken over the worker slot of `process`.
    pub fn is_replaced(&self, slot_id: u64, process: u64) -> bool {
        self.heartbeats.report(slot_id).is_some_and(|latest| latest.process != process)
    }

    /// Whether the topology needs a new plan, either to go on or to carry out a request.
    pub fn needs_plan(&self, now: Now) -> bool {
        let must_unmute = self.must_unmute() && self.backoff.is_none();
        self.can_take_plan()
            && (self.record.change.is_some() || must_unmute || !self.is_healthy(now))
    }

    /// Whether the topology is running with no change under way, so that its plan may be improved.
    pub fn is_stable(&self, now: Now) -> bool {
        self.can_take_plan()
            && !self.needs_plan(now)
            && self.record.is_running
            && self.backoff.is_none()
    }

    pub fn place(&mut self, workers: Vec<PlannedWorker>, now: Now) {
        let fault = self.fault(now);
        self.next_follows_fault = fault.is_some();
        if let Some(fault) = fault {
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
        // The positions are refreshed now, so that new spouts can check them while they open.
        self.starting_positions.clone_from(&self.progress.positions);
        let (replay, muted, record) = (self.open_replay(), self.muted(), self.record_mut());
        record.last_epoch += 1;
        record.next = Some(Plan {
            epoch: record.last_epoch,
            workers,
            replay,
            only_replays: record.only_replays,
            rewinds: record.rewind.is_some(),
            muted,
            reset_watermarks: record
                .change
                .iter()
                .flat_map(|it| it.reset_watermarks.clone())
                .collect(),
        });
        self.waiting = None;
        self.sync_heartbeats(now);
    }

    /// Takes a worker's heartbeat. `stream` numbers the gRPC stream that brought it, so that a late
    /// report from an older stream is ignored.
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
        (self.record_mut().next, self.record.rewind) = (None, None);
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

    /// Ends the topology in `state`. Only the first call counts.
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
        (record.change, record.next, record.drain_until, record.rewind) = (None, None, None, None);
        self.waiting = None;
        self.sync_heartbeats(now);
    }

    /// Stops waiting for the topology's workers to stop, and keeps their counts.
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

    /// Whether the current plan could keep running as it is.
    fn is_healthy(&self, now: Now) -> bool {
        self.record.plan.is_some() && self.record.drain_until.is_none() && self.fault(now).is_none()
    }

    /// What has broken the current plan, if anything has.
    fn fault(&self, now: Now) -> Option<String> {
        let plan = self.record.plan.as_ref()?;
        plan.workers.iter().find_map(|worker| {
            let what = match self.heartbeats.report(worker.slot_id) {
                _ if self.is_lost(worker, now) => "was lost",
                Some(report) if report.process != worker.process => "has restarted",
                Some(report) if report.epoch == plan.epoch && report.has_damaged_state => {
                    Some("found its local state damaged")
                        .filter(|_| now.uptime >= self.began + RELINK_WAIT)?
                }
                Some(report) if report.epoch == plan.epoch && report.has_broken_link => {
                    Some("lost a link to another")
                        .filter(|_| now.uptime >= self.began + RELINK_WAIT)?
                }
                _ => return None,
            };
            Some(format!("the worker {} {what}", worker.name()))
        })
    }

    /// For each worker of the current plan, the worker's report if it is from the process that the
    /// plan names.
    fn reports(&self) -> impl Iterator<Item = Option<&WorkerReport>> {
        self.planned().iter().map(|worker| {
            self.heartbeats.report(worker.slot_id).filter(|report| report.process == worker.process)
        })
    }

    /// Starts the leases of new worker slots, and keeps the counts of the workers that are gone.
    fn sync_heartbeats(&mut self, now: Now) {
        let slot_ids = self.workers().map(|worker| worker.slot_id).collect();
        self.heartbeats.track(slot_ids, now).iter().for_each(|gone| self.retire(gone));
    }

    fn retire(&mut self, last: &WorkerReport) {
        Activity::retire(&last.activity, &mut self.progress.retired);
        self.has_progressed |= !last.activity.is_empty();
    }

    /// Gives the requests that `is_meant` picks their outcome, unless they already have one.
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

//! Every topology and supervisor that the leader knows.

mod eligibility;
mod monitoring;
mod persistence;
mod planning;
mod preview;
mod registry;
mod requests;
mod rewinds;
mod supervisors;

pub use self::requests::slot_stays;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gale_proto::{
    Assignments, BlobName, ClusterStatus, Need, Orders, Phase, State, Status, SupervisorReport,
    SupervisorStatus, WorkerReport, WorkerSlot, version,
};

use self::registry::Registry;
use self::supervisors::Supervisors;
use crate::clock::Now;
use crate::error::RequestError;
use crate::lifecycle::Lifecycle;
use crate::logs::Log;
use crate::monitor::{Monitor, Resizing};

/// A new leader plans nothing for this long, while workers and supervisors find it.
const STARTUP_GRACE: Duration = Duration::from_secs(2);

/// How many of the topologies that have ended keep their logs and charts in memory.
const ENDED_WITH_LOGS: usize = 20;

/// The state of the whole cluster. After any call that takes `&mut self`, store what `take_writes`
/// returns before anyone sees the new state.
#[derive(Debug, Default)]
pub struct Cluster {
    now: Now,
    topologies: BTreeMap<String, TopologyEntry>,
    supervisors: Supervisors,
    registry: Registry,
    /// The needs of dry runs, and until when supervisors are asked about each need.
    dry_run_needs: BTreeMap<Need, Duration>,
    startup_grace_until: Duration,
    /// When progress is next saved, and plans are next reviewed.
    next_review: Duration,
    is_review_due: bool,
    /// Pending changes to the store, other than those to the records of the topologies in
    /// `topologies`.
    writes: Vec<crate::store::Write>,
    /// Set when the assignments of supervisors have changed, though nothing stored has.
    must_notify: bool,
    /// By topology, the changes of parallelism that `autoscale` has yet to carry out.
    resizings: BTreeMap<String, Resizing>,
}

#[derive(Debug, Default)]
struct TopologyEntry {
    lifecycle: Lifecycle,
    log: Log,
    monitor: Monitor,
    stored_version: u64,
    /// The version of the topology's taps and traces that workers were last told.
    announced_version: u64,
}

impl Cluster {
    /// Moves the leader's clock on by `uptime`, and does whatever has become due.
    pub fn tick(&mut self, uptime: Duration) {
        self.now.uptime += uptime;
        let now = self.now;
        self.dry_run_needs.retain(|_, until| *until > now.uptime);
        if now.uptime >= self.next_review {
            (self.next_review, self.is_review_due) = (now.uptime + Duration::from_secs(1), true);
            let workers = self.topologies.values().flat_map(|entry| entry.lifecycle.workers());
            self.supervisors.forget_absent(&workers.map(|it| &*it.supervisor).collect(), now);
            for (name, record) in self.registry.review(&self.supervisors, now) {
                self.store_supervisor(&name, record.as_ref());
            }
            self.topologies.values_mut().for_each(|entry| entry.lifecycle.thin_history(now));
            self.review_monitors();
            self.forget_old_logs();
        }
        self.advance_all();
    }

    /// The first wall time after `after` at which a topology's checkpoint falls due.
    pub fn next_checkpoint_time(&self, after: u64) -> Option<u64> {
        let times = self.lifecycles().filter_map(|(_, it)| it.next_checkpoint_time());
        times.filter(|time| *time > after).min()
    }

    /// The lists of the topology's checkpoints that are kept or are being read.
    pub fn lists_in_use(&self, name: &str) -> BTreeSet<BlobName> {
        let Ok(lifecycle) = self.topology(name) else { return BTreeSet::new() };
        lifecycle.lists().chain(lifecycle.read_leases.lists(self.now)).collect()
    }

    /// Makes the next `take_writes` include all progress.
    pub fn save_progress(&mut self) {
        self.is_review_due = true;
    }

    pub fn set_wall_clock(&mut self, wall: u64) {
        self.now.wall = wall;
    }

    /// Takes a supervisor's heartbeat. `stream` numbers the gRPC stream that brought it, among all
    /// that have been opened to this leader.
    pub fn handle_supervisor_report(
        &mut self,
        stream: u64,
        report: SupervisorReport,
    ) -> Result<(), RequestError> {
        for (slot_id, exit) in &report.exits {
            self.topologies.values_mut().for_each(|it| it.lifecycle.note_exit(*slot_id, exit));
        }
        if self.supervisors.handle_report(stream, report, self.now)? {
            self.advance_all();
        }
        Ok(())
    }

    /// Fails if the supervisor has opened a newer stream than `stream`.
    pub fn check_supervisor(&self, name: &str, stream: u64) -> Result<(), RequestError> {
        let is_latest =
            self.supervisors.get(name).is_some_and(|machine| machine.stream == Some(stream));
        is_latest
            .then_some(())
            .ok_or_else(|| RequestError::Busy(format!("`{name}` has connected again")))
    }

    pub fn handle_supervisor_disconnect(&mut self, name: &str, stream: u64) {
        self.supervisors.disconnect(name, stream);
    }

    pub fn handle_worker_report(&mut self, stream: u64, report: WorkerReport) {
        let name = report
            .worker_slot
            .as_ref()
            .map(|worker_slot| worker_slot.topology.clone())
            .unwrap_or_default();
        if let Some(TopologyEntry { lifecycle, monitor, .. }) = self.topologies.get_mut(&name) {
            monitor.handle_report(&report, lifecycle, self.now);
            lifecycle.report(stream, report, self.now);
            lifecycle.advance(self.now);
            self.plan(&name, false);
        }
    }

    /// A value that changes whenever the topology's orders or outcomes do.
    pub fn version_of(&self, name: &str) -> Option<impl Copy + PartialEq + Send + use<>> {
        self.topologies
            .get(name)
            .map(|it| (it.lifecycle.orders_version(), it.monitor.probing.version))
    }

    pub fn orders(&self, worker_slot: &WorkerSlot, process: u64) -> Orders {
        match self.topologies.get(&worker_slot.topology) {
            Some(TopologyEntry { lifecycle, monitor, .. })
                if !lifecycle.is_replaced(worker_slot.id, process) =>
            {
                let probes = Some(monitor.probing.orders(lifecycle.topology()));
                Orders {
                    probes,
                    protocol: *version::PROTOCOLS.end(),
                    ..lifecycle.orders(worker_slot.id)
                }
            }
            _ => Orders { phase: Phase::Dismiss.into(), ..Orders::default() },
        }
    }

    pub fn assignments(&self, supervisor: &str) -> Assignments {
        let (mut worker_slots, mut needs) =
            (Vec::new(), BTreeSet::from_iter(self.dry_run_needs.keys()));
        for (name, TopologyEntry { lifecycle, .. }) in &self.topologies {
            let own = lifecycle.workers().filter(|worker| worker.supervisor == supervisor);
            worker_slots.extend(own.map(|it| WorkerSlot {
                topology: name.clone(),
                id: it.slot_id,
                slot: it.slot,
            }));
            if !lifecycle.has_ended() {
                needs.extend(lifecycle.topology().needs().chain(lifecycle.next_topology().needs()));
            }
        }
        Assignments { worker_slots, needs: needs.into_iter().cloned().collect() }
    }

    pub fn topology(&self, name: &str) -> Result<&Lifecycle, RequestError> {
        self.topologies.get(name).map(|entry| &entry.lifecycle).ok_or_else(|| self.not_found(name))
    }

    pub fn lifecycles(&self) -> impl Iterator<Item = (&String, &Lifecycle)> {
        self.topologies.iter().map(|(name, entry)| (name, &entry.lifecycle))
    }

    pub fn log(&mut self, name: &str) -> Option<&mut Log> {
        self.topologies.get_mut(name).map(|entry| &mut entry.log)
    }

    pub fn status(&self, name: &str) -> Result<Status, RequestError> {
        let entry = self.topologies.get(name).ok_or_else(|| self.not_found(name))?;
        let mut status =
            entry.lifecycle.status(self.now, |worker| self.supervisors.exit_of(worker));
        entry.monitor.describe(&mut status);
        Ok(status)
    }

    pub fn statuses(&self) -> Vec<Status> {
        self.topologies.keys().flat_map(|name| self.status(name)).collect()
    }

    pub fn overview(&self) -> ClusterStatus {
        let mut topologies = self.statuses();
        topologies.iter_mut().filter(|it| it.state().has_ended()).for_each(|it| it.workers.clear());
        for component in topologies.iter_mut().flat_map(|status| &mut status.components) {
            component
                .activity
                .iter_mut()
                .for_each(|it| (it.latency, it.last_error, it.splits) = Default::default());
        }
        ClusterStatus { leader: String::new(), supervisors: self.supervisors(), topologies }
    }

    pub fn supervisors(&self) -> Vec<SupervisorStatus> {
        self.supervisors.statuses(&self.used_slots(None), &self.registry, self.now)
    }

    /// The hashes of the modules and archives that topologies use, or `None` if a damaged record
    /// hides what some topology uses.
    pub fn modules_in_use(&self) -> Option<BTreeSet<String>> {
        let mut used = BTreeSet::new();
        for TopologyEntry { lifecycle, .. } in self.topologies.values() {
            let versions = lifecycle
                .history
                .versions()
                .filter_map(|it| Some(it.definition.as_ref()?.topology()));
            let topologies = versions.chain([lifecycle.topology(), lifecycle.next_topology()]);
            let components = topologies.flat_map(|it| &it.components);
            used.extend(components.filter_map(|it| it.stored_hash().map(String::from)));
            (!lifecycle.is_damaged()).then_some(())?;
        }
        Some(used)
    }

    /// Marks every topology as killed. This is for a Nimbus whose workers were in its own process,
    /// and so ended with that process.
    pub fn end_all(&mut self) {
        self.startup_grace_until = Duration::ZERO;
        for name in std::mem::take(&mut self.registry).0.into_keys() {
            self.store_supervisor(&name, None);
        }
        for TopologyEntry { lifecycle, .. } in self.topologies.values_mut() {
            lifecycle.end(State::Killed, None, self.now);
            lifecycle.close(self.now);
        }
    }

    fn forget_old_logs(&mut self) {
        let ended = self.topologies.values_mut().filter(|it| it.lifecycle.record().is_over);
        let mut ended = Vec::from_iter(ended);
        ended.sort_by_key(|it| std::cmp::Reverse(it.lifecycle.record().ended));
        for TopologyEntry { log, monitor, .. } in ended.into_iter().skip(ENDED_WITH_LOGS) {
            log.clear();
            (monitor.history, monitor.errors) = Default::default();
        }
    }

    fn advance_all(&mut self) {
        self.topologies.values_mut().for_each(|entry| entry.lifecycle.advance(self.now));
        // Topologies that cannot run are planned first, so that others do not grow into the worker
        // slots that they need.
        for may_improve in [false].into_iter().chain(self.is_review_due.then_some(true)) {
            for name in Vec::from_iter(self.topologies.keys().cloned()) {
                self.plan(&name, may_improve);
            }
        }
    }

    /// The worker slots in use on each supervisor. The slots of the lost workers of the topology
    /// `except` count as free.
    fn used_slots(&self, except: Option<&str>) -> BTreeMap<&str, BTreeSet<u32>> {
        let mut used = BTreeMap::<&str, BTreeSet<u32>>::new();
        for (name, TopologyEntry { lifecycle, .. }) in &self.topologies {
            let is_given_up = |worker| except == Some(name) && lifecycle.is_lost(worker, self.now);
            for worker in lifecycle.workers().filter(|worker| !is_given_up(worker)) {
                used.entry(&worker.supervisor).or_default().insert(worker.slot);
            }
        }
        used
    }

    fn entry_mut(&mut self, name: &str) -> Result<&mut TopologyEntry, RequestError> {
        self.topology(name)?;
        Ok(self.topologies.entry(name.into()).or_default())
    }

    fn not_found(&self, name: &str) -> RequestError {
        let near = self.topologies.keys().find(|other| gale_operator::is_near(name, other));
        let help = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
        RequestError::NotFound(format!("there is no topology `{name}`{help}"))
    }
}

//! Nimbus's decisions in virtual time, with supervisors and workers that do just as they are told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use gale_nimbus::{BlobCollector, Cluster, RequestError};
use gale_operator::Catalogue;
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::*;

use crate::tasks::{Storage, Tasks, source_at};

const STEP: Duration = Duration::from_millis(250);
const COLLECTION_MICROS: u64 = 5_000_000;

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let mut catalogue = Catalogue::default();
    gale_builtins::register(&mut catalogue);
    gale_file::register(&mut catalogue);
    catalogue
});

pub const NAME: &str = "job";

pub const PLAIN: &str = "
name: job
workers: 2
spouts: { source: { use: rate, parallelism: 2 } }
bolts: { show: { use: console, parallelism: 2, inputs: [source] } }
";

/// An `exactly-once` topology whose workers take checkpoints as fast as they can.
pub const EXACTLY_ONCE: &str = "
name: job
workers: 2
checkpoint_interval: 100ms
history: off
spouts: { source: { use: rate } }
bolts:
  seen:
    code: seen.rs
    stateful: true
    emits: [n]
    parallelism: 3
    inputs: [{ from: source, grouping: fields, by: [n] }]
  save: { use: console, inputs: [seen] }
";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadStart {
    DiesOpening,
    DiesRestoring,
    CannotRestore,
}

#[derive(Default)]
pub struct Host {
    pub offer: Offer,
    pub files: BTreeSet<String>,
    /// Whether Nimbus hears nothing from the host's supervisor and workers.
    pub is_cut_off: bool,
    pub cannot_start_workers: bool,
    /// Whether the host's workers send heartbeats, and do nothing else.
    pub is_stalled: bool,
    pub workers: BTreeMap<u64, WorkerReport>,
    tasks: BTreeMap<u64, Tasks>,
    exits: BTreeMap<u64, String>,
}

#[derive(Default)]
pub struct Simulation {
    pub cluster: Cluster,
    pub store: BTreeMap<String, Vec<u8>>,
    pub hosts: BTreeMap<String, Host>,
    /// While this is set, no worker can open its tasks.
    pub refusal: Option<String>,
    pub never_opens: bool,
    /// While this is set, no task ever drains.
    pub is_stuck: bool,
    /// While this is set, no task can make dead letters after a drain has run out of time.
    pub cannot_make_dead_letters: bool,
    pub never_stops: bool,
    pub is_compiling: bool,
    /// While this is set, the positions of a topology without checkpoints move on.
    pub has_input: bool,
    pub bad_start: Option<BadStart>,
    pub restore_steps: u32,
    pub storage: Storage,
    collector: BlobCollector,
    deleting: Vec<BlobName>,
    wall: u64,
    requests: u64,
}

pub fn submit(source: &str, mode: Mode) -> Action {
    let modules =
        ["first", "second", "third", "seen"].map(|id| (id.into(), Module::default())).into();
    let submission = Submission {
        source: source.into(),
        folder: "/data".into(),
        modules,
        ..Submission::default()
    };
    Action::Submit(Submit { submission: Some(submission), mode: mode.into(), ..Submit::default() })
}

pub fn rebalance(workers: u32, tasks: &[(&str, u32)]) -> Action {
    let parallelism = tasks.iter().map(|&(id, count)| (id.into(), count)).collect();
    Action::Rebalance(Rebalance { workers: Some(workers), parallelism })
}

impl Simulation {
    /// A cluster of these supervisors, each with one worker slot, on which `source` runs if it can.
    pub fn running(hosts: &[&str], source: &str) -> Self {
        let mut simulation = Self::default();
        for name in hosts {
            simulation.add(name, 1);
        }
        simulation.run(1);
        simulation.ask(submit(source, Mode::New)).unwrap();
        simulation.run(2);
        simulation
    }

    pub fn add(&mut self, name: &str, slots: u32) -> &mut Host {
        let offer = Offer { supervisor: name.into(), home: name.into(), slots, ..Offer::default() };
        self.hosts.entry(name.into()).or_insert(Host { offer, ..Host::default() })
    }

    pub fn host(&mut self, name: &str) -> &mut Host {
        self.hosts.get_mut(name).unwrap()
    }

    pub fn request(&mut self, action: Action) -> ChangeRequest {
        self.requests += 1;
        ChangeRequest {
            name: NAME.into(),
            id: self.requests,
            action: Some(action),
            ..ChangeRequest::default()
        }
    }

    pub fn ask(&mut self, action: Action) -> Result<Preview, RequestError> {
        let request = self.request(action);
        self.send(&request)
    }

    pub fn send(&mut self, request: &ChangeRequest) -> Result<Preview, RequestError> {
        let answer = self.cluster.change(request.clone(), &CATALOGUE);
        self.save();
        answer
    }

    pub fn run(&mut self, seconds: u32) {
        (0..seconds * 4).for_each(|_| self.step());
    }

    pub fn step(&mut self) {
        self.wall += STEP.as_micros() as u64;
        self.cluster.set_wall_clock(self.wall);
        self.cluster.tick(STEP);
        self.cluster.autoscale(&CATALOGUE);
        let heard = self.hosts.iter().filter(|(_, host)| !host.is_cut_off);
        for name in Vec::from_iter(heard.map(|(name, _)| name.clone())) {
            let mut host = self.hosts.remove(&name).unwrap();
            self.step_host(&mut host);
            self.hosts.insert(name, host);
        }
        self.save();
        self.collect();
    }

    fn step_host(&mut self, host: &mut Host) {
        let Assignments { worker_slots, needs } = self.cluster.assignments(&host.offer.supervisor);
        let verdict = |need: Need| Verdict {
            exists: host.files.contains(&need.name),
            need: Some(need),
            refusal: None,
        };
        let (offer, verdicts) =
            (Some(host.offer.clone()), needs.into_iter().map(verdict).collect());
        let exits = std::mem::take(&mut host.exits);
        self.cluster
            .handle_supervisor_report(1, SupervisorReport { offer, verdicts, exits })
            .unwrap();
        host.workers.retain(|id, _| worker_slots.iter().any(|worker_slot| worker_slot.id == *id));
        host.tasks.retain(|id, _| host.workers.contains_key(id));
        for worker_slot in worker_slots.into_iter().filter(|_| !host.cannot_start_workers) {
            let fresh = || WorkerReport {
                process: fastrand::u64(1..),
                protocol: 2,
                worker_slot: Some(worker_slot.clone()),
                ..WorkerReport::default()
            };
            let worker = host.workers.entry(worker_slot.id).or_insert_with(fresh);
            self.cluster.handle_worker_report(1, worker.clone());
            if host.is_stalled {
                continue;
            }
            let orders = self.cluster.orders(&worker_slot, worker.process);
            if self.follow_orders(worker, host.tasks.entry(worker_slot.id).or_default(), orders) {
                self.cluster.handle_worker_report(1, worker.clone());
            } else {
                host.workers.remove(&worker_slot.id);
                host.exits.insert(worker_slot.id, "has stopped (signal: 9 (SIGKILL))".into());
            }
        }
    }

    /// Makes a worker follow its orders, and returns whether the worker is still alive.
    fn follow_orders(
        &mut self,
        worker: &mut WorkerReport,
        tasks: &mut Tasks,
        orders: Orders,
    ) -> bool {
        let epoch =
            |planned: &Option<PlannedTopology>| Some(planned.as_ref()?.plan.as_ref()?.epoch);
        let topology = orders.current.as_ref().and_then(|it| it.topology.as_ref());
        let is_exactly_once = topology.is_some_and(|it| it.guarantee() == Guarantee::ExactlyOnce);
        if epoch(&orders.current) == Some(worker.prepared) && worker.epoch != worker.prepared {
            (worker.epoch, worker.stage, worker.has_broken_link) =
                (worker.prepared, Stage::Running.into(), false);
            if is_exactly_once {
                *tasks = Tasks::new(worker, &orders, &mut self.storage, self.restore_steps);
            }
        }
        let is_current =
            epoch(&orders.current) == Some(worker.epoch) && orders.phase() != Phase::Stop;
        if is_current && worker.is_starting && tasks.restore(&self.storage) {
            match self.bad_start {
                Some(BadStart::DiesRestoring) => return false,
                Some(BadStart::CannotRestore) => worker.error = Some("it cannot restore".into()),
                _ => worker.is_starting = false,
            }
        }
        match orders.phase() {
            Phase::Drain if !self.is_stuck && !worker.is_starting => worker.set_stage(Stage::Ended),
            Phase::Drain if orders.abandons && !self.cannot_make_dead_letters => {
                worker.set_stage(Stage::Ended)
            }
            Phase::Stop if !self.never_stops => worker.set_stage(Stage::Stopped),
            _ => {}
        }
        if is_current && !worker.is_starting && is_exactly_once {
            tasks.work(worker, &orders, &mut self.storage);
        } else if is_current && self.has_input && !is_exactly_once {
            worker.positions = source_at(self.wall);
        }
        let next = epoch(&orders.next);
        worker.is_compiling = next.is_some() && self.is_compiling;
        if let Some(next) = next.filter(|_| !self.never_opens && !self.is_compiling) {
            (worker.prepared, worker.refusal) = (next, self.refusal.clone());
        }
        next.is_none() || self.bad_start != Some(BadStart::DiesOpening)
    }

    /// Runs a round of the real collector. Deletions land a round late, as those of a slow request
    /// may, and so perhaps under another leader.
    fn collect(&mut self) {
        if self.storage.is_down {
            return;
        }
        let has_deleted = !self.deleting.is_empty();
        for blob in self.deleting.drain(..).filter(|_| !self.storage.refuses_deletes) {
            self.storage.blobs.remove(&blob);
        }
        for name in self.collector.due(&self.cluster, self.wall.is_multiple_of(COLLECTION_MICROS)) {
            let blobs = Vec::from_iter(self.storage.blobs.iter().copied());
            self.deleting = self.collector.deletable(&self.cluster, &name, &blobs);
        }
        if has_deleted {
            self.storage.assert_has(self.stored_checkpoint().iter().flat_map(Checkpoint::blobs));
        }
    }

    /// The checkpoint that a new leader would find in the store.
    pub fn stored_checkpoint(&self) -> Option<Checkpoint> {
        let progress = self.store.get("progress/job")?;
        gale_storage::record::decode::<ProgressRecord>(2, progress).ok()?.checkpoint
    }

    /// Another leader takes over, with only what was stored.
    pub fn change_leader(&mut self) {
        self.cluster = Cluster::load(self.store.clone().into_iter().collect(), self.wall).unwrap();
        self.collector = BlobCollector::default();
    }

    #[track_caller]
    pub fn run_until(&mut self, what: &str, check: impl Fn(&Self) -> bool) {
        let is_met = (0..4 * 600).any(|_| check(self) || (self.step(), false).1);
        assert!(is_met, "ten minutes have passed without {what}: {:#?}", self.status());
    }

    /// Kills the topology, and waits until it can be submitted again.
    #[track_caller]
    pub fn kill(&mut self) {
        self.ask(Action::Kill(Empty {})).unwrap();
        self.run_until("an end", Self::is_over);
    }

    pub fn is_over(&self) -> bool {
        self.cluster.topology(NAME).unwrap().record().is_over
    }

    pub fn status(&self) -> Status {
        self.cluster.status(NAME).unwrap()
    }

    /// The supervisor of each worker, one after another.
    pub fn worker_supervisors(&self) -> String {
        let mut names: Vec<String> =
            self.status().workers.into_iter().map(|it| it.supervisor).collect();
        names.sort();
        names.concat()
    }

    pub fn last_outcome(&self) -> Option<Result<(), String>> {
        let outcome = self.status().outcomes.pop().filter(|outcome| outcome.is_done)?;
        Some(outcome.error.map_or(Ok(()), Err))
    }

    pub fn save(&mut self) {
        for (key, value) in self.cluster.take_writes().0.into_iter().flatten() {
            match value {
                Some(value) => self.store.insert(key, value),
                None => self.store.remove(&key),
            };
        }
    }
}

//! Nimbus's decisions in virtual time, with supervisors and workers that do just as they are told.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use gale_nimbus::{Cluster, Refusal};
use gale_operator::Catalogue;
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::*;

const STEP: Duration = Duration::from_millis(250);

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let mut catalogue = Catalogue::default();
    gale_connectors::register(&mut catalogue);
    catalogue
});

pub const NAME: &str = "job";

pub const PLAIN: &str = "
name: job
workers: 2
spouts: { source: { use: rate, parallelism: 2 } }
bolts: { show: { use: console, parallelism: 2, inputs: [source] } }
";

#[derive(Default)]
pub struct Host {
    pub offer: Offer,
    pub files: BTreeSet<String>,
    /// Nothing on it is heard from.
    pub is_cut_off: bool,
    pub cannot_start_workers: bool,
    pub workers: BTreeMap<u64, WorkerReport>,
}

#[derive(Default)]
pub struct World {
    pub cluster: Cluster,
    pub store: BTreeMap<String, Vec<u8>>,
    pub hosts: BTreeMap<String, Host>,
    /// Set, no worker can open its tasks.
    pub refusal: Option<String>,
    pub never_opens: bool,
    /// Set, no task ever drains.
    pub is_stuck: bool,
    wall: u64,
    requests: u64,
}

pub fn submit(source: &str, mode: Mode) -> Action {
    let modules = ["first", "second", "third"].map(|id| (id.into(), Module::default())).into();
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

impl World {
    /// With these supervisors, each with one slot, and `source` running if it can.
    pub fn running(hosts: &[&str], source: &str) -> Self {
        let mut world = Self::default();
        for name in hosts {
            world.add(name, 1);
        }
        world.run(1);
        world.ask(submit(source, Mode::New)).unwrap();
        world.run(2);
        world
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

    pub fn ask(&mut self, action: Action) -> Result<Preview, Refusal> {
        let request = self.request(action);
        self.send(&request)
    }

    pub fn send(&mut self, request: &ChangeRequest) -> Result<Preview, Refusal> {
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
        for (name, host) in self.hosts.iter_mut().filter(|(_, host)| !host.is_cut_off) {
            let Assignments { seats, needs } = self.cluster.assignments(name);
            let verdict = |need: Need| Verdict {
                exists: host.files.contains(&need.name),
                need: Some(need),
                refusal: None,
            };
            let (offer, verdicts) =
                (Some(host.offer.clone()), needs.into_iter().map(verdict).collect());
            self.cluster
                .hear_supervisor(1, SupervisorReport { offer, verdicts, exits: BTreeMap::new() })
                .unwrap();
            host.workers.retain(|id, _| seats.iter().any(|seat| seat.id == *id));
            for seat in seats.into_iter().filter(|_| !host.cannot_start_workers) {
                let fresh = || WorkerReport {
                    process: fastrand::u64(1..),
                    seat: Some(seat.clone()),
                    ..WorkerReport::default()
                };
                let worker = host.workers.entry(seat.id).or_insert_with(fresh);
                self.cluster.hear_worker(1, worker.clone());
                let mut orders = self.cluster.orders(&seat, worker.process);
                orders.next.take_if(|_| self.never_opens);
                obey(worker, &orders, self.refusal.as_ref(), self.is_stuck);
                self.cluster.hear_worker(1, worker.clone());
            }
        }
        self.save();
    }

    /// Another leader takes over, with only what was stored.
    pub fn change_leader(&mut self) {
        self.cluster = Cluster::load(self.store.clone().into_iter().collect(), self.wall).unwrap();
    }

    pub fn status(&self) -> Status {
        self.cluster.status(NAME).unwrap()
    }

    /// The supervisor of each worker, one after another.
    pub fn places(&self) -> String {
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

fn obey(worker: &mut WorkerReport, orders: &Orders, refusal: Option<&String>, is_stuck: bool) {
    let epoch = |blueprint: &Option<Blueprint>| Some(blueprint.as_ref()?.plan.as_ref()?.epoch);
    if epoch(&orders.current) == Some(worker.prepared) && worker.epoch != worker.prepared {
        (worker.epoch, worker.stage, worker.has_broken_link) =
            (worker.prepared, Stage::Running.into(), false);
    }
    match orders.phase() {
        Phase::Drain if !is_stuck => worker.set_stage(Stage::Ended),
        Phase::Stop => worker.set_stage(Stage::Stopped),
        _ => {}
    }
    if let Some(next) = epoch(&orders.next) {
        (worker.prepared, worker.refusal) = (next, refusal.cloned());
    }
}

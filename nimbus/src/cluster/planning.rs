//! Describes a topology to the scheduler, and decides what to do with the answer.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use gale_proto::{Component, Need, PlannedWorker, Topology};

use super::Cluster;
use super::eligibility::{Candidate, Obstacle, Requirements, lacks_label};
use crate::lifecycle::Lifecycle;
use crate::scheduler::{self, Problem};

/// An error gives the reasons of at most this many machines.
const MAX_NAMED: usize = 3;

/// Why there is no plan.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoPlan {
    /// Supervisors have yet to say whether they have the topology's files.
    Asking,
    /// The topology needs another supervisor, or a free worker slot.
    Waiting(String),
    /// Each supervisor that some task could run on lacks or forbids something that the task needs.
    Impossible(String),
}

impl Cluster {
    /// Gives the topology a plan if it needs one. With `may_improve`, it also replaces a plan that
    /// works by a better one.
    pub(super) fn plan(&mut self, name: &str, may_improve: bool) {
        for supervisor in self
            .topologies
            .get_mut(name)
            .into_iter()
            .flat_map(|it| it.lifecycle.take_suspects(self.now))
        {
            self.supervisors.suspect(&supervisor, self.now);
        }
        let (now, Ok(lifecycle)) = (self.now, self.topology(name)) else { return };
        if now.uptime < self.startup_grace_until {
            return;
        }
        if lifecycle.needs_plan(now) {
            let planned =
                self.schedule(lifecycle, lifecycle.next_topology(), true).or_else(|first| {
                    // To stay on a machine that is being drained is better than not to run.
                    self.schedule(lifecycle, lifecycle.next_topology(), false).map_err(|_| first)
                });
            self.apply_required_plan(name, planned);
        } else if may_improve && lifecycle.is_stable(now) {
            let improvement = self.improve(lifecycle);
            let Some(entry) = self.topologies.get_mut(name) else { return };
            match improvement {
                Ok(workers) => entry.lifecycle.place(workers, now),
                Err(waiting) => entry.lifecycle.waiting = waiting,
            }
        }
    }

    fn apply_required_plan(&mut self, name: &str, planned: Result<Vec<PlannedWorker>, NoPlan>) {
        let (now, Some(entry)) = (self.now, self.topologies.get_mut(name)) else { return };
        let lifecycle = &mut entry.lifecycle;
        let (is_change, is_first) =
            (lifecycle.record().change.is_some(), lifecycle.record().plan.is_none());
        match planned {
            Ok(workers) => lifecycle.place(workers, now),
            Err(NoPlan::Asking) => {}
            Err(NoPlan::Impossible(why)) if is_change || is_first => {
                lifecycle.reject_next_plan(why, now)
            }
            Err(NoPlan::Waiting(why)) if is_change => lifecycle.reject_next_plan(why, now),
            Err(NoPlan::Waiting(why) | NoPlan::Impossible(why)) => lifecycle.waiting = Some(why),
        }
        lifecycle.advance(now);
    }

    /// Returns a plan that has more of the workers that the topology wants, or that moves misplaced
    /// workers. The error says what the topology is waiting for, if anything.
    fn improve(&self, lifecycle: &Lifecycle) -> Result<Vec<PlannedWorker>, Option<String>> {
        let topology = lifecycle.topology();
        let (has, wants) = (lifecycle.workers().count(), wanted_workers(topology));
        let must_move = self.is_misplaced(lifecycle);
        if !must_move && has >= wants {
            return Err(None);
        }
        match self.schedule(lifecycle, topology, true) {
            Ok(workers) if must_move || workers.len() > has => Ok(workers),
            Err(NoPlan::Waiting(why) | NoPlan::Impossible(why)) => {
                Err(Some(format!("it cannot move: {why}")))
            }
            Ok(_) | Err(NoPlan::Asking) => Err(short_of_slots(has, wants)),
        }
    }

    /// Whether a task is on a supervisor that is drained, or has lost a label that it needs.
    fn is_misplaced(&self, lifecycle: &Lifecycle) -> bool {
        let topology = lifecycle.topology();
        let ranges = topology.task_ranges();
        lifecycle.workers().any(|worker| {
            let machine =
                self.supervisors.get(&worker.supervisor).filter(|it| it.is_connected(self.now));
            let here = topology.components.iter().zip(&ranges).filter(|(component, range)| {
                !component.placement.is_empty()
                    && worker.tasks.iter().any(|task| range.contains(task))
            });
            let mut labels = here.flat_map(|(component, _)| &component.placement);
            self.supervisors.is_drained(&worker.supervisor)
                || machine
                    .is_some_and(|it| labels.any(|(key, value)| lacks_label(&it.offer, key, value)))
        })
    }

    /// Makes a plan for `topology` that keeps as much as it can of the current plan of `lifecycle`.
    pub(super) fn schedule(
        &self,
        lifecycle: &Lifecycle,
        topology: &Topology,
        avoids_drained: bool,
    ) -> Result<Vec<PlannedWorker>, NoPlan> {
        let current = lifecycle.planned();
        let live: Vec<&PlannedWorker> =
            current.iter().filter(|it| !lifecycle.is_lost(it, self.now)).collect();
        let names = self.supervisors.names().chain(live.iter().map(|worker| &*worker.supervisor));
        let candidate = |name| Candidate {
            name,
            supervisor: self.supervisors.get(name).filter(|machine| machine.is_connected(self.now)),
            is_drained: avoids_drained && self.supervisors.is_drained(name),
        };
        let candidates: Vec<Candidate<'_>> =
            BTreeSet::from_iter(names).into_iter().map(candidate).collect();
        let mut free_slots = self.free_slots(&candidates, &topology.name);
        let machines =
            candidates.iter().zip(&free_slots).map(|(candidate, free)| scheduler::Machine {
                slots: candidate.supervisor.map_or(0, |machine| machine.offer.slots as usize),
                free: free.len(),
                is_suspect: candidate
                    .supervisor
                    .is_some_and(|machine| machine.is_suspect(self.now)),
            });
        let candidate_of = |worker: &&PlannedWorker| {
            candidates.partition_point(|candidate| candidate.name < &*worker.supervisor)
        };
        let mut problem = Problem {
            workers: topology.workers as usize,
            machines: machines.collect(),
            current_workers: live.iter().map(candidate_of).collect(),
            ..Problem::default()
        };
        let class_requirements = describe_tasks(lifecycle, topology, &live, &mut problem);
        let written = &BTreeSet::from_iter(lifecycle.record().files_in_use());
        let obstacles = |requirements| {
            candidates
                .iter()
                .map(move |candidate| Requirements::obstacle(requirements, candidate, written))
        };
        for (requirements, _) in &class_requirements {
            if obstacles(requirements).any(|it| it == Some(Obstacle::Unverified)) {
                return Err(NoPlan::Asking);
            }
            problem
                .classes
                .push(obstacles(requirements).map(|obstacle| obstacle.is_none()).collect());
        }
        let workers = scheduler::plan(&problem).map_err(|class| {
            let (requirements, task) = &class_requirements[class];
            explain(task, requirements, candidates.iter().zip(obstacles(requirements)).collect())
        })?;
        let planned = workers.into_iter().map(|worker| {
            let (slot, slot_id) = match worker.current_worker {
                Some(index) => (live[index].slot, live[index].slot_id),
                None => (free_slots[worker.machine].pop().unwrap_or_default(), fastrand::u64(1..)),
            };
            let supervisor = candidates[worker.machine].name.into();
            PlannedWorker {
                supervisor,
                slot,
                slot_id,
                tasks: worker.tasks,
                ..PlannedWorker::default()
            }
        });
        Ok(planned.collect())
    }

    /// For each candidate, the worker slots that `topology` could take, the lowest last.
    fn free_slots(&self, candidates: &[Candidate<'_>], topology: &str) -> Vec<Vec<u32>> {
        let used = self.used_slots(Some(topology));
        let free = |candidate: &Candidate<'_>| {
            let open =
                candidate.supervisor.filter(|_| !self.supervisors.is_drained(candidate.name));
            let slots = (0..open.map_or(0, |machine| machine.offer.slots)).rev();
            slots
                .filter(|slot| used.get(candidate.name).is_none_or(|used| !used.contains(slot)))
                .collect()
        };
        candidates.iter().map(free).collect()
    }
}

pub fn wanted_workers(topology: &Topology) -> usize {
    topology.workers.min(topology.components.iter().map(|it| it.parallelism).sum()) as usize
}

pub fn short_of_slots(has: usize, wants: usize) -> Option<String> {
    (has < wants)
        .then(|| format!("it has {has} of {wants} workers, and will grow when slots are free"))
}

/// Fills in the tasks of `problem`. Returns, for each class of task, its requirements and the name
/// of one task in the class.
fn describe_tasks<'a>(
    lifecycle: &'a Lifecycle,
    topology: &'a Topology,
    live: &[&PlannedWorker],
    problem: &mut Problem,
) -> Vec<(Requirements<'a>, String)> {
    let old = lifecycle.topology();
    let index_of_slot: HashMap<u64, usize> =
        live.iter().enumerate().map(|(index, it)| (it.slot_id, index)).collect();
    let workers = lifecycle.planned().iter();
    let worker_of: HashMap<u32, &PlannedWorker> =
        workers.flat_map(|worker| worker.tasks.iter().map(move |&task| (task, worker))).collect();
    let earlier: HashMap<&str, _> =
        old.components.iter().zip(old.task_ranges()).map(|found| (&*found.0.id, found)).collect();

    let (mut classes, mut class_requirements) = (BTreeMap::new(), Vec::new());
    for (index, component) in topology.components.iter().enumerate() {
        let before = earlier.get(&*component.id);
        let old_needs = before.map(|(old, _)| needs_by_task(old)).unwrap_or_default();
        for (task, needs) in needs_by_task(component).into_iter().enumerate() {
            let worker = before.and_then(|(_, ids)| worker_of.get(&ids.clone().nth(task)?));
            let is_same = old_needs.get(task) == Some(&needs)
                && before.is_some_and(|(old, _)| old.placement == component.placement);
            let mut requirements =
                Requirements { labels: &component.placement, needs, current_supervisor: None };
            requirements.current_supervisor =
                worker.filter(|_| is_same && !requirements.is_empty()).map(|it| &*it.supervisor);
            let class = *classes.entry(requirements).or_insert_with_key(|requirements| {
                class_requirements
                    .push((requirements.clone(), format!("{}[{task}]", component.id)));
                class_requirements.len() - 1
            });
            let current_worker =
                worker.and_then(|worker| index_of_slot.get(&worker.slot_id).copied());
            problem.tasks.push(scheduler::Task { component: index, class, current_worker });
        }
    }
    class_requirements
}

fn needs_by_task(component: &Component) -> Vec<Vec<&Need>> {
    let mut all = vec![Vec::new(); component.parallelism as usize];
    for entry in &component.needs {
        let tasks = entry.task.map_or(0..all.len(), |task| task as usize..task as usize + 1);
        all.get_mut(tasks).into_iter().flatten().for_each(|needs| needs.extend(&entry.need));
    }
    all
}

fn explain(
    task: &str,
    requirements: &Requirements<'_>,
    mut candidates: Vec<(&Candidate<'_>, Option<Obstacle<'_>>)>,
) -> NoPlan {
    for (candidate, obstacle) in &mut candidates {
        *obstacle = obstacle.take().or(candidate.supervisor.is_none().then_some(Obstacle::Away));
    }
    candidates.sort_by(|(_, a), (_, b)| (b.is_none(), b).cmp(&(a.is_none(), a)));
    let reason = |(candidate, obstacle): &(&Candidate<'_>, Option<Obstacle<'_>>)| {
        format!(
            "{} {}",
            candidate.name,
            obstacle.as_ref().map_or("has no free slot".into(), Obstacle::explain)
        )
    };
    let mut reasons: Vec<String> = candidates.iter().take(MAX_NAMED).map(reason).collect();
    reasons.extend(
        (candidates.len() > MAX_NAMED)
            .then(|| format!("and {} others", candidates.len() - MAX_NAMED)),
    );
    let is_permanent = candidates
        .first()
        .is_some_and(|(_, first)| first.as_ref().is_some_and(Obstacle::is_permanent));
    match (
        candidates.iter().all(|(candidate, _)| candidate.supervisor.is_none()),
        reasons.join("; "),
    ) {
        (true, _) => NoPlan::Waiting("no supervisor is connected".into()),
        (_, why) if requirements.is_empty() => {
            NoPlan::Waiting(format!("there is no slot for it: {why}"))
        }
        (_, why) if is_permanent => {
            NoPlan::Impossible(format!("no supervisor can run {task}: {why}"))
        }
        (_, why) => NoPlan::Waiting(format!("no supervisor can take {task}: {why}")),
    }
}

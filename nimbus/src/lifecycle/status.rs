//! Builds the orders that a topology's workers get, and the status that its users see.

use std::collections::{BTreeMap, BTreeSet};

use gale_operator::dead_letter;
use gale_proto::{
    Activity, ComponentStatus, DEAD_LETTER_SINK_ID, Goal, HEARTBEAT, Input, InputStatus, Orders,
    Phase, Plan, PlannedTopology, PlannedWorker, State, Status, TaskIndexes, Topology,
    WorkerStatus,
};

use super::Lifecycle;
use crate::clock::Now;

/// A status names no more than this many things that hold a topology back.
const MAX_REASONS: usize = 10;

impl Lifecycle {
    pub fn orders(&self, slot_id: u64) -> Orders {
        let phase = match self.record.goal() {
            _ if !self.heartbeats.is_tracked(slot_id) => Phase::Dismiss,
            _ if self.has_ended() => Phase::Stop,
            _ if self.record.drain_until.is_some() => Phase::Drain,
            Goal::Pause => Phase::Pause,
            _ if self.record.dead_letter_cap.is_some() => Phase::Pause,
            Goal::Run | Goal::Kill => Phase::Run,
        };
        let planned = |topology: &Topology, plan: &Option<Plan>| {
            let plan = plan.as_ref().filter(|plan| plan.worker_in(slot_id).is_some())?;
            Some(PlannedTopology { topology: Some(topology.clone()), plan: Some(plan.clone()) })
        };
        Orders {
            phase: phase.into(),
            current: planned(self.topology(), &self.record.plan),
            positions: if self.record.starts_afresh {
                self.record.starts_from.as_ref().map(|it| it.positions.clone()).unwrap_or_default()
            } else {
                self.starting_positions.clone()
            },
            next: planned(self.next_topology(), &self.record.next),
            written: self.record.files_in_use().to_vec(),
            checkpoint: self.checkpoint().filter(|_| !self.record.is_running).cloned(),
            next_checkpoint: self.checkpoint_to_move(slot_id),
            wanted: self.checkpointing.wanted,
            complete: self.last_id(),
            secret: self.record.secret.clone(),
            run: self.record.run,
            abandons: self.record.is_abandoning,
            rewound_positions: self.rewound_positions().cloned().unwrap_or_default(),
            stops: if self.record.is_running { BTreeMap::new() } else { self.stops() },
            ..Orders::default()
        }
    }

    /// The bolts with `code` or `shell` of which some task would be opened again, if `new` ran on `workers`.
    pub fn reopened_by(&self, new: &Topology, workers: &[PlannedWorker]) -> Vec<String> {
        let (old, Some(plan)) = (self.topology(), &self.record.plan) else { return Vec::new() };
        let (before, after) = (workers_by_task(old, &plan.workers), workers_by_task(new, workers));
        // A plan that has only been scheduled has no processes yet.
        let stays = |old: &PlannedWorker, new: &PlannedWorker| {
            old.slot_id == new.slot_id && [0, old.process].contains(&new.process)
        };
        let moved =
            before.iter().filter(|(task, old)| after.get(task).is_none_or(|new| !stays(old, new)));
        let moved: BTreeSet<&String> = moved.map(|((id, _), _)| id).collect();
        let bolts =
            old.components.iter().filter(|it| !it.is_spout && it.is_users_own() && !it.is_stateful);
        let reopened = bolts.filter(|bolt| {
            let remains = new.components.iter().any(|it| it.id == bolt.id);
            remains && (moved.contains(&bolt.id) || old.update_reopens(new, &bolt.id))
        });
        reopened.map(|bolt| bolt.id.clone()).collect()
    }

    pub fn state(&self, now: Now) -> State {
        let record = &self.record;
        let is_changing = record.next.is_some() || record.change.is_some() || !record.is_running;
        match record.goal() {
            _ if self.has_ended() => record.end(),
            Goal::Kill => State::Killing,
            _ if !record.has_started => State::Starting,
            _ if is_changing || !self.is_healthy(now) => State::Rebalancing,
            Goal::Pause => State::Inactive,
            _ if record.dead_letter_cap.is_some() => State::Inactive,
            Goal::Run => State::Active,
        }
    }

    /// The status without what the monitor adds. `exit_of` says why a worker is down, if its
    /// supervisor has reported that.
    pub fn status(&self, now: Now, exit_of: impl Fn(&PlannedWorker) -> Option<String>) -> Status {
        let (record, topology) = (&self.record, self.topology());
        let total = |id: &str| {
            let live = self.heartbeats.reports().filter_map(|report| report.activity.get(id));
            let mut total = Activity::default();
            live.chain(self.progress.retired.get(id)).for_each(|part| total.add(part));
            total
        };
        let components = topology.components.iter().map(|component| ComponentStatus {
            id: component.id.clone(),
            is_spout: component.is_spout,
            is_stateful: component.is_stateful,
            tasks: component.parallelism,
            activity: Some(total(&component.id)),
            source: component.source_name().into(),
            scale: component.scale,
            inputs: component.inputs.iter().map(|input| input_status(topology, input)).collect(),
            ..ComponentStatus::default()
        });
        let planned = self.planned();
        let mut workers = worker_statuses(topology, planned);
        for (status, planned) in workers.iter_mut().zip(planned) {
            status.pid = self.heartbeats.report(planned.slot_id).map_or(planned.pid, |it| it.pid);
        }
        let waiting = self.waiting.iter().chain(self.backoff.iter().map(|(_, why)| why)).cloned();
        let waiting = self
            .dead_letter_cap_reason()
            .into_iter()
            .chain(waiting)
            .chain(self.wait_reasons(now, exit_of))
            .chain(self.checkpoint_wait_reasons(now));
        let reports = || self.heartbeats.reports().filter(|_| !self.has_ended());
        Status {
            name: topology.name.clone(),
            guarantee: topology.guarantee,
            state: self.state(now).into(),
            error: record.error.clone(),
            epoch: self.epoch(),
            elapsed_micros: record
                .started
                .map_or(0, |at| record.ended.unwrap_or(now.wall).saturating_sub(at)),
            workers,
            components: components.collect(),
            waiting: waiting.filter(|_| !self.has_ended()).take(MAX_REASONS).collect(),
            parked: total(DEAD_LETTER_SINK_ID)
                .counts()
                .acked
                .saturating_sub(self.progress.removed_letters),
            outcomes: record.outcomes.clone(),
            reopened: record.reopened.clone(),
            checkpoint: self.last_id(),
            checkpoint_age_micros: self
                .checkpoint()
                .map_or(0, |it| now.wall.saturating_sub(it.time)),
            state_bytes: self.heartbeats.reports().map(|it| it.state_bytes).max().unwrap_or(0),
            state_budget: topology.state_bytes,
            state_disk_bytes: reports().map(|it| it.state_disk_bytes).max().unwrap_or(0),
            state_hit_rate: reports().filter_map(|it| it.state_hit_rate).reduce(f64::min),
            restore_progress: self.restore_progress().or(self.move_progress()),
            sinks_committed: self.sinks_committed(),
            backlogs: self.backlogs(),
            kept_checkpoints: self.history.checkpoints().count() as u32,
            history_bytes: self.history.bytes,
            version: self.history.latest_version(),
            muted: match record.plan.as_ref().filter(|_| !self.has_ended()) {
                Some(plan) => plan.muted.clone(),
                None => self.muted(),
            },
            sinks: topology.sinks(),
            is_undrained: record.is_undrained,
            replay: self.replay_status(),
            checkpoint_micros: self.checkpointing.took,
            ..Status::default()
        }
    }

    fn wait_reasons(
        &self,
        now: Now,
        exit_of: impl Fn(&PlannedWorker) -> Option<String>,
    ) -> Vec<String> {
        let (record, mut wait_reasons) = (&self.record, Vec::new());
        let planned = self.planned();
        for worker in self.workers().filter(|_| !self.has_ended()) {
            let (name, silence) = (worker.name(), self.heartbeats.silence(worker.slot_id, now));
            let report = self.heartbeats.report(worker.slot_id);
            let next = record.next.as_ref().filter(|next| next.worker_in(worker.slot_id).is_some());
            if let Some(exit) = exit_of(worker) {
                wait_reasons.push(format!("the worker {name} {exit}, and is being started again"));
            } else if silence > 2 * HEARTBEAT {
                wait_reasons
                    .push(format!("the worker {name} has been silent for {} s", silence.as_secs()));
            } else if let Some(seconds @ 3..) = report.map(|it| it.stale_seconds) {
                wait_reasons
                    .push(format!("the worker {name} has been busy with one step for {seconds} s"));
            } else if next.is_some() && report.is_some_and(|it| it.is_compiling) {
                wait_reasons.push(format!("the worker {name} is compiling a module"));
            } else if next.is_some_and(|next| report.is_none_or(|it| it.prepared != next.epoch)) {
                wait_reasons.push(format!("the worker {name} is opening its tasks"));
            } else if report.is_some_and(|it| it.is_starting) {
                let doing = if self.checkpoint().is_some() { "restoring" } else { "starting" };
                wait_reasons.push(format!("the worker {name} is {doing} its tasks"));
            } else if let Some(report) = report {
                let peers = report.unheard.iter().filter_map(|&peer| planned.get(peer as usize));
                wait_reasons.extend(peers.map(|peer| {
                    format!(
                        "the worker {name} does not hear from {}, at {}",
                        peer.name(),
                        peer.address
                    )
                }));
            }
        }
        if let Some(deadline) = record.drain_until.filter(|deadline| *deadline > now.wall) {
            let seconds = (deadline - now.wall).div_ceil(1_000_000);
            wait_reasons.push(format!("it is draining, for at most {seconds} s more"));
        }
        wait_reasons
    }
}

fn input_status(topology: &Topology, input: &Input) -> InputStatus {
    let letters = dead_letter::input();
    let source = input.component.map(|index| &topology.components[index as usize]);
    let stream = source.map(|source| &source.streams[input.stream as usize]);
    let name = |&field: &u32| match stream {
        Some(stream) => stream.fields[field as usize].name.clone(),
        None => letters.fields[field as usize].name.clone(),
    };
    InputStatus {
        from: source.map_or(&letters.source, |source| &source.id).clone(),
        stream: stream.map_or(&letters.stream, |stream| &stream.name).clone(),
        grouping: input.grouping,
        by: input.by.iter().map(name).collect(),
        per_second: None,
        is_feedback: input.is_feedback(),
    }
}

pub fn worker_statuses(topology: &Topology, workers: &[PlannedWorker]) -> Vec<WorkerStatus> {
    let ranges = topology.task_ranges();
    let status = |worker: &PlannedWorker| {
        let mut tasks = BTreeMap::<String, TaskIndexes>::new();
        for &task in &worker.tasks {
            let at = ranges.partition_point(|range| range.end <= task);
            if let Some((component, range)) = topology.components.get(at).zip(ranges.get(at)) {
                tasks.entry(component.id.clone()).or_default().indexes.push(task - range.start);
            }
        }
        let PlannedWorker { supervisor, slot, pid, address, .. } = worker.clone();
        WorkerStatus { supervisor, slot, pid, address, tasks }
    };
    workers.iter().map(status).collect()
}

/// The worker of each task, by component id and task index.
pub fn workers_by_task<'a>(
    topology: &Topology,
    workers: &'a [PlannedWorker],
) -> BTreeMap<(String, u32), &'a PlannedWorker> {
    let mut found = BTreeMap::new();
    for (status, worker) in worker_statuses(topology, workers).into_iter().zip(workers) {
        for (id, tasks) in status.tasks {
            found.extend(tasks.indexes.into_iter().map(|index| ((id.clone(), index), worker)));
        }
    }
    found
}

//! What the leader learns of a running topology, and makes of it. None of it is stored.

mod demand;
mod diagnosis;
mod errors;
mod history;
mod measures;
mod probing;
mod scaler;
mod traces;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use gale_proto::diagnosis::Cause;
use gale_proto::{Decision, Diagnosis, State, Status, TaskStatus, WorkerReport};

pub use self::errors::Errors;
pub use self::history::{History, Point};
use self::measures::{Measures, Recent};
pub use self::probing::Probing;
pub use self::scaler::Resizing;
use self::scaler::Scaler;
use crate::lifecycle::{Lifecycle, Now};

/// Loads and the diagnosis are of this many heartbeats, and wait for the first few.
const WINDOW: usize = 5;
const SHORTEST_WINDOW: usize = 2;

/// The tasks of a worker that has been silent for this long count as stopped.
const STOPPED: Duration = Duration::from_secs(3);

/// Readings are dropped once a worker that is not silent has sent no new ones for this long.
const STALE: Duration = Duration::from_secs(10);

const DECISIONS: usize = 10;

/// Pass on each report with `hear`, and call `review` once a second.
#[derive(Debug, Default)]
pub struct Monitor {
    epoch: u64,
    /// The last that each slot has sent, and when.
    beats: BTreeMap<u64, (u64, Duration)>,
    recent: Recent,
    measures: Measures,
    diagnosis: Option<Diagnosis>,
    scaler: Scaler,
    decisions: VecDeque<Decision>,
    pub history: History,
    pub errors: Errors,
    pub probing: Probing,
}

impl Monitor {
    pub fn hear(&mut self, report: &WorkerReport, lifecycle: &Lifecycle, now: Now) {
        self.follow_epoch(lifecycle);
        let Some(vitals) = report.vitals.as_ref().filter(|it| it.epoch == self.epoch) else {
            return;
        };
        let slot_id = report.worker_slot.as_ref().map_or(0, |worker_slot| worker_slot.id);
        let Some(worker) = lifecycle.planned().iter().find(|it| it.slot_id == slot_id) else {
            return;
        };
        let is_known = self.beats.get(&slot_id).is_some_and(|(beat, _)| *beat == vitals.beat);
        if worker.process != report.process || is_known {
            return;
        }
        self.beats.insert(slot_id, (vitals.beat, now.awake));
        let process = self.recent.processes.entry((worker.supervisor.clone(), report.pid));
        let (busy, _) = process.or_insert((vitals.busy_cores, vitals.cores));
        *busy = busy.midpoint(vitals.busy_cores);
        for task in &vitals.tasks {
            let recent = self.recent.tasks.entry(task.task).or_default();
            recent.drain(..recent.len().saturating_sub(WINDOW));
            recent.push_back(task.clone());
        }
    }

    /// Gives the sizes that bolts should change to, if any should.
    pub fn review(&mut self, lifecycle: &Lifecycle, status: &Status, now: Now) -> Option<Resizing> {
        self.follow_epoch(lifecycle);
        self.note_silences(lifecycle, now);
        let [measures, last_second] =
            [WINDOW, 1].map(|beats| Measures::of_last(beats, lifecycle, &self.recent));
        if last_second.is_whole {
            self.history.add(&last_second, status, lifecycle.topology().checkpoint_micros, now);
        }
        let is_measured = self.recent.tasks.values().all(|it| it.len() > SHORTEST_WINDOW);
        let is_steady =
            status.state() == State::Active && measures.is_whole && self.recent.stopped.is_empty();
        self.diagnosis = diagnosis::of_lost_worker(lifecycle, now).or_else(|| {
            (is_steady && is_measured).then(|| diagnosis::of(lifecycle, status, &measures, now))
        });
        self.measures = measures;
        // A task that hangs looks as if it needed fellows.
        let hangs = self.diagnosis.as_ref().is_some_and(|it| it.cause() == Cause::Hanging);
        self.scaler.review(lifecycle, (is_steady && !hangs).then_some(&self.recent), now)
    }

    /// What a worker last said must not pass for what its tasks do now.
    fn note_silences(&mut self, lifecycle: &Lifecycle, now: Now) {
        (self.recent.stopped, self.recent.wall) = (Default::default(), now.wall);
        for worker in lifecycle.planned() {
            if lifecycle.silence_of(worker, now) >= STOPPED {
                self.recent.stopped.insert(worker.slot_id);
            } else if self.beats.get(&worker.slot_id).is_some_and(|it| now.awake >= it.1 + STALE) {
                worker.tasks.iter().for_each(|task| _ = self.recent.tasks.remove(task));
            }
        }
    }

    /// Forgets its tasks.
    pub fn rest(&mut self) {
        (self.beats, self.recent, self.measures, self.diagnosis, self.scaler) = Default::default();
    }

    pub fn note_decision(&mut self, text: String, now: Now) {
        self.decisions.drain(..self.decisions.len().saturating_sub(DECISIONS - 1));
        self.decisions.push_back(Decision { time: now.wall, text });
    }

    /// Adds what it knows to the status that a lifecycle gave.
    pub fn describe(&self, status: &mut Status) {
        status.scaling = self.decisions.clone().into();
        if status.epoch != self.epoch || status.state().has_ended() {
            return;
        }
        let holds =
            |it: &Diagnosis| status.state() == State::Active || it.cause() == Cause::LostWorker;
        status.diagnosis = self.diagnosis.clone().filter(holds);
        for (component, measure) in status.components.iter_mut().zip(&self.measures.components) {
            (component.load, component.lag) = (measure.load(), measure.lag());
            component.call_micros = measure.call_micros();
            for (index, input) in component.inputs.iter_mut().enumerate() {
                input.per_second = component.load.map(|_| measure.rate_of_input(index));
            }
        }
    }

    pub fn tasks(&self, lifecycle: &Lifecycle) -> Vec<TaskStatus> {
        let is_current = lifecycle.epoch() == self.epoch && !lifecycle.has_ended();
        let all = lifecycle.topology().components.iter().zip(&self.measures.components);
        let statuses = all.filter(|_| is_current).flat_map(|(component, measure)| {
            measure.tasks.iter().map(|task| TaskStatus {
                component: component.id.clone(),
                index: task.index,
                worker: lifecycle.planned()[task.worker].name(),
                totals: Some(task.totals.clone()),
                load: Some(task.load),
            })
        });
        statuses.collect()
    }

    /// Tasks have other ids in each epoch.
    fn follow_epoch(&mut self, lifecycle: &Lifecycle) {
        if std::mem::replace(&mut self.epoch, lifecycle.epoch()) != self.epoch {
            self.rest();
        }
    }
}

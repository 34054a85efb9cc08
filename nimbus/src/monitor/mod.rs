//! The metrics of a running topology, and what the leader derives from them: rates, history, the
//! diagnosis and scaling. None of this is stored.

mod demand;
mod diagnosis;
mod errors;
mod history;
mod probing;
mod rates;
mod scaler;
mod traces;

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use gale_proto::diagnosis::Cause;
use gale_proto::{Decision, Diagnosis, State, Status, TaskStatus, WorkerReport};

pub use self::errors::Errors;
pub use self::history::{History, Point};
pub use self::probing::Probing;
use self::rates::{RecentMetrics, TopologyRates};
pub use self::scaler::Resizing;
use self::scaler::Scaler;
use crate::clock::Now;
use crate::lifecycle::Lifecycle;

/// Loads and the diagnosis cover the last `WINDOW` heartbeats. The diagnosis waits until it has
/// `SHORTEST_WINDOW` of them.
const WINDOW: usize = 5;
const SHORTEST_WINDOW: usize = 2;

/// The tasks of a worker that has been silent for this long count as stopped.
const STOPPED: Duration = Duration::from_secs(3);

/// A worker's metrics are dropped once it has sent heartbeats but no new metrics for this long.
const STALE: Duration = Duration::from_secs(10);

const DECISIONS: usize = 10;

/// Pass on each report with `handle_report`, and call `review` once a second.
#[derive(Debug, Default)]
pub struct Monitor {
    epoch: u64,
    /// By worker slot id, the sequence number of the last metrics, and when they came.
    heartbeats: BTreeMap<u64, (u64, Duration)>,
    recent: RecentMetrics,
    rates: TopologyRates,
    diagnosis: Option<Diagnosis>,
    scaler: Scaler,
    decisions: VecDeque<Decision>,
    pub history: History,
    pub errors: Errors,
    pub probing: Probing,
}

impl Monitor {
    pub fn handle_report(&mut self, report: &WorkerReport, lifecycle: &Lifecycle, now: Now) {
        self.follow_epoch(lifecycle);
        let Some(metrics) = report.metrics.as_ref().filter(|it| it.epoch == self.epoch) else {
            return;
        };
        let slot_id = report.worker_slot.as_ref().map_or(0, |worker_slot| worker_slot.id);
        let Some(worker) = lifecycle.planned().iter().find(|it| it.slot_id == slot_id) else {
            return;
        };
        let is_known = self.heartbeats.get(&slot_id).is_some_and(|(beat, _)| *beat == metrics.beat);
        if worker.process != report.process || is_known {
            return;
        }
        self.heartbeats.insert(slot_id, (metrics.beat, now.uptime));
        let process = self.recent.processes.entry((worker.supervisor.clone(), report.pid));
        let (busy, _) = process.or_insert((metrics.busy_cores, metrics.cores));
        *busy = busy.midpoint(metrics.busy_cores);
        for task in &metrics.tasks {
            let recent = self.recent.tasks.entry(task.task).or_default();
            recent.drain(..recent.len().saturating_sub(WINDOW));
            recent.push_back(task.clone());
        }
    }

    /// Brings the rates and the diagnosis up to date. Returns the sizes that bolts should change
    /// to, if any should.
    pub fn review(&mut self, lifecycle: &Lifecycle, status: &Status, now: Now) -> Option<Resizing> {
        self.follow_epoch(lifecycle);
        self.note_silences(lifecycle, now);
        let [rates, last_second] = [WINDOW, 1]
            .map(|heartbeats| TopologyRates::of_last(heartbeats, lifecycle, &self.recent));
        if last_second.is_complete {
            self.history.add(&last_second, status, lifecycle.topology().checkpoint_micros, now);
        }
        let is_measured = self.recent.tasks.values().all(|it| it.len() > SHORTEST_WINDOW);
        let is_steady =
            status.state() == State::Active && rates.is_complete && self.recent.stopped.is_empty();
        self.diagnosis = diagnosis::of_lost_worker(lifecycle, now).or_else(|| {
            (is_steady && is_measured).then(|| diagnosis::of(lifecycle, status, &rates, now))
        });
        self.rates = rates;
        // A task that hangs looks overloaded, but more tasks would not help.
        let hangs = self.diagnosis.as_ref().is_some_and(|it| it.cause() == Cause::Hanging);
        self.scaler.review(lifecycle, (is_steady && !hangs).then_some(&self.recent), now)
    }

    /// Sets aside the metrics of silent workers, so that old rates are not shown as current.
    fn note_silences(&mut self, lifecycle: &Lifecycle, now: Now) {
        (self.recent.stopped, self.recent.wall) = (Default::default(), now.wall);
        for worker in lifecycle.planned() {
            if lifecycle.silence_of(worker, now) >= STOPPED {
                self.recent.stopped.insert(worker.slot_id);
            } else if self
                .heartbeats
                .get(&worker.slot_id)
                .is_some_and(|it| now.uptime >= it.1 + STALE)
            {
                worker.tasks.iter().for_each(|task| _ = self.recent.tasks.remove(task));
            }
        }
    }

    /// Forgets all that was measured of the current tasks.
    pub fn reset(&mut self) {
        (self.heartbeats, self.recent, self.rates, self.diagnosis, self.scaler) =
            Default::default();
    }

    pub fn note_decision(&mut self, text: String, now: Now) {
        self.decisions.drain(..self.decisions.len().saturating_sub(DECISIONS - 1));
        self.decisions.push_back(Decision { time: now.wall, text });
    }

    /// Adds the rates, the diagnosis and the scaling decisions to a status from the lifecycle.
    pub fn describe(&self, status: &mut Status) {
        status.scaling = self.decisions.clone().into();
        if status.epoch != self.epoch || status.state().has_ended() {
            return;
        }
        let holds =
            |it: &Diagnosis| status.state() == State::Active || it.cause() == Cause::LostWorker;
        status.diagnosis = self.diagnosis.clone().filter(holds);
        for (component, measured) in status.components.iter_mut().zip(&self.rates.components) {
            (component.load, component.lag) = (measured.load(), measured.lag());
            component.call_micros = measured.call_micros();
            component.retained_bytes =
                measured.tasks.iter().filter_map(|it| it.totals.retained_bytes).max();
            for (index, input) in component.inputs.iter_mut().enumerate() {
                input.per_second = component.load.map(|_| measured.rate_of_input(index));
            }
        }
    }

    pub fn tasks(&self, lifecycle: &Lifecycle) -> Vec<TaskStatus> {
        let is_current = lifecycle.epoch() == self.epoch && !lifecycle.has_ended();
        let all = lifecycle.topology().components.iter().zip(&self.rates.components);
        let statuses = all.filter(|_| is_current).flat_map(|(component, measured)| {
            measured.tasks.iter().map(|task| TaskStatus {
                component: component.id.clone(),
                index: task.index,
                worker: lifecycle.planned()[task.worker].name(),
                totals: Some(task.totals.clone()),
                load: Some(task.load),
            })
        });
        statuses.collect()
    }

    /// Starts afresh when the epoch changes, because tasks have other ids in each epoch.
    fn follow_epoch(&mut self, lifecycle: &Lifecycle) {
        if std::mem::replace(&mut self.epoch, lifecycle.epoch()) != self.epoch {
            self.reset();
        }
    }
}

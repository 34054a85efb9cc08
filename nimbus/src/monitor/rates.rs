//! Rates and shares of time, from two readings of each task.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use gale_proto::{Component, Load, TaskMetricsReport};

use crate::lifecycle::Lifecycle;

/// A call hangs once it has taken `LONG_CALL` microseconds, and `LONGER` times as long as the
/// longest call that has returned.
const LONG_CALL: u64 = 3_000_000;
const LONGER: u64 = 4;

/// A task also hangs if this share of its time goes to calls that `limits.tuple` ends.
const TIMED_OUT: f64 = 0.2;

#[derive(Debug, Default)]
pub struct RecentMetrics {
    /// The latest readings by task id, oldest first.
    pub tasks: BTreeMap<u32, VecDeque<TaskMetricsReport>>,
    /// By supervisor and process id: how many cores the process has recently kept busy, and how
    /// many it has.
    pub processes: BTreeMap<(String, u32), (f64, u32)>,
    /// The slots whose workers have fallen silent. Their tasks count as doing nothing.
    pub stopped: BTreeSet<u64>,
    /// When this was last reviewed, in microseconds since the Unix epoch.
    pub wall: u64,
}

impl RecentMetrics {
    /// How many times its current work the topology could do before its machines ran out of cores.
    fn spare_cpu(&self) -> f64 {
        let machines = BTreeMap::from_iter(
            self.processes.iter().map(|((name, _), (_, cores))| (name, *cores)),
        );
        let busy: f64 = self.processes.values().map(|(busy, _)| busy).sum();
        if busy > 0.0 { f64::from(machines.values().sum::<u32>()) / busy } else { f64::INFINITY }
    }
}

#[derive(Debug, Default)]
pub struct TopologyRates {
    /// In the topology's order.
    pub components: Vec<ComponentRates>,
    /// Whether no task is missing.
    pub is_complete: bool,
    /// See [`RecentMetrics::spare_cpu`].
    pub spare_cpu: f64,
    /// When the rates were computed, in microseconds since the Unix epoch.
    pub wall: u64,
}

#[derive(Debug, Default)]
pub struct ComponentRates {
    pub tasks: Vec<TaskRates>,
}

/// What one task does in a second.
#[derive(Debug, Default)]
pub struct TaskRates {
    pub index: u32,
    /// An index into the plan's workers.
    pub worker: usize,
    pub totals: TaskMetricsReport,
    pub load: Load,
    pub by_input: Vec<f64>,
    pub acked: f64,
    pub shed: f64,
    /// The part of `load.busy` in which the task is waiting to try again.
    pub retrying: f64,
    pub lag_growth: f64,
    pub crashes: f64,
    pub is_hanging: bool,
}

impl TopologyRates {
    pub fn of_last(heartbeats: usize, lifecycle: &Lifecycle, recent: &RecentMetrics) -> Self {
        Self::new(lifecycle, recent, |task| {
            let all = recent.tasks.get(&task)?;
            Some((all.get(all.len().saturating_sub(heartbeats + 1))?, all.back()?))
        })
    }

    /// `readings` takes a task's id, and returns an earlier and a later reading of that task.
    pub fn new<'a>(
        lifecycle: &Lifecycle,
        recent: &RecentMetrics,
        readings: impl Fn(u32) -> Option<(&'a TaskMetricsReport, &'a TaskMetricsReport)>,
    ) -> Self {
        let ranges = lifecycle.topology().task_ranges();
        let mut components = Vec::from_iter(ranges.iter().map(|_| ComponentRates::default()));
        for (worker, planned) in lifecycle.planned().iter().enumerate() {
            for &id in &planned.tasks {
                let at = ranges.partition_point(|range| range.end <= id);
                let measured = || match recent.stopped.contains(&planned.slot_id) {
                    true => Some(TaskRates::stopped(readings(id).map(|(_, last)| last))),
                    false => {
                        TaskRates::between(readings(id)?, &lifecycle.topology().components[at])
                    }
                };
                if let Some(component) = components.get_mut(at)
                    && let Some(task) = measured()
                {
                    component.tasks.push(TaskRates {
                        index: id - ranges[at].start,
                        worker,
                        ..task
                    });
                }
            }
        }
        components.iter_mut().for_each(|it| it.tasks.sort_by_key(|task| task.index));
        let is_complete =
            components.iter().zip(ranges).all(|(it, range)| it.tasks.len() == range.len());
        Self { components, is_complete, spare_cpu: recent.spare_cpu(), wall: recent.wall }
    }
}

impl ComponentRates {
    pub fn sum(&self, of: impl Fn(&TaskRates) -> f64) -> f64 {
        self.tasks.iter().map(of).fold(0.0, |sum, part| sum + part)
    }

    pub fn mean(&self, of: impl Fn(&TaskRates) -> f64) -> f64 {
        self.sum(of) / self.tasks.len().max(1) as f64
    }

    pub fn rate_of_input(&self, index: usize) -> f64 {
        self.sum(|task| task.by_input.get(index).copied().unwrap_or(0.0))
    }

    pub fn lag(&self) -> Option<u64> {
        self.tasks.iter().filter_map(|task| task.totals.lag).reduce(u64::saturating_add)
    }

    /// The longest that any task has been in its current call, in microseconds.
    pub fn call_micros(&self) -> u64 {
        self.tasks.iter().filter_map(|task| Some(task.totals.calls?.present)).max().unwrap_or(0)
    }

    /// The task that spends the least time idle or blocked.
    pub fn busiest(&self) -> Option<&TaskRates> {
        self.tasks.iter().max_by(|a, b| a.working().total_cmp(&b.working()))
    }

    pub fn load(&self) -> Option<Load> {
        let (received, emitted) = (self.sum(|it| it.load.received), self.sum(|it| it.load.emitted));
        Some(Load {
            busiest: self.tasks.iter().map(|it| it.load.busy).reduce(f64::max)?,
            received,
            emitted,
            failed: self.sum(|it| it.load.failed),
            busy: self.mean(|it| it.load.busy),
            blocked: self.mean(|it| it.load.blocked),
            idle: self.mean(|it| it.load.idle),
            starved: self.mean(|it| it.load.starved),
            micros_per_tuple: cost(self.sum(|it| it.load.busy), received, emitted)
                .filter(|_| self.tasks.iter().all(|it| !it.is_hanging)),
            late: self.sum(|it| it.load.late),
        })
    }
}

impl TaskRates {
    /// The share of time in which the task has work that it could get on with.
    pub fn working(&self) -> f64 {
        self.load.busy + self.load.starved
    }

    /// Whether most of the task's working time goes to retries.
    pub fn is_retrying(&self) -> bool {
        self.retrying > self.working() / 2.0
    }

    fn stopped(last: Option<&TaskMetricsReport>) -> Self {
        let totals =
            TaskMetricsReport { lag: None, calls: None, ..last.cloned().unwrap_or_default() };
        Self { totals, ..Self::default() }
    }

    fn between(
        (first, last): (&TaskMetricsReport, &TaskMetricsReport),
        component: &Component,
    ) -> Option<Self> {
        let (then, now) = (first.times?, last.times?);
        let micros = now.total().checked_sub(then.total()).filter(|it| *it > 0)? as f64;
        let share = |then: u64, now: u64| now.saturating_sub(then) as f64 / micros;
        let rate = |then, now| share(then, now) * 1e6;
        let (received, emitted) =
            (rate(first.received, last.received), rate(first.emitted, last.emitted));
        let retrying = share(then.retrying, now.retrying);
        let busy = share(then.busy, now.busy) + retrying;
        let lags = first.lag.zip(last.lag);
        let (calls, crashes) =
            (last.calls.unwrap_or_default(), rate(first.restarts, last.restarts));
        let has_timed_out =
            component.call_limit_micros().is_some_and(|it| calls.last_crashed >= it);
        let is_hanging = (has_timed_out && crashes * calls.last_crashed as f64 / 1e6 >= TIMED_OUT)
            // The tries of a task that is retrying end by a timeout of their own.
            || (calls.present >= LONG_CALL.max(LONGER * calls.longest) && retrying < busy / 2.0);
        // A tuple that ends in a crash is taken from the queue, but it is never finished.
        let received = if is_hanging { (received - crashes).max(0.0) } else { received };
        Some(Self {
            totals: last.clone(),
            load: Load {
                received,
                emitted,
                failed: rate(first.failed, last.failed),
                busy,
                blocked: share(then.blocked, now.blocked),
                idle: share(then.idle, now.idle),
                starved: share(then.starved, now.starved),
                busiest: busy,
                micros_per_tuple: cost(busy, received, emitted).filter(|_| !is_hanging),
                late: rate(first.late, last.late),
            },
            by_input: first
                .by_input
                .iter()
                .zip(&last.by_input)
                .map(|(a, b)| rate(*a, *b))
                .collect(),
            acked: rate(first.acked, last.acked),
            shed: rate(first.shed, last.shed),
            retrying,
            crashes,
            is_hanging,
            lag_growth: lags.map_or(0.0, |(then, now)| rate(then, now) - rate(now, then)),
            ..Self::default()
        })
    }
}

/// The busy microseconds for each input or, with no inputs, for each tuple that is emitted.
fn cost(busy: f64, received: f64, emitted: f64) -> Option<f64> {
    [received, emitted].into_iter().find(|rate| *rate > 0.0).map(|rate| busy * 1e6 / rate)
}

//! Finds the component that limits a topology's throughput.
//!
//! Back-pressure leaves every task upstream of a bottleneck blocked, and every task downstream
//! idle. So the bottleneck is the component that is neither, and the differences between its tasks
//! tell the cause.

use std::collections::BTreeMap;

use gale_operator::units::{format_count, format_micros, format_rate};
use gale_proto::diagnosis::Cause;
use gale_proto::{Component, Diagnosis, Grouping, PlannedWorker, Topology};
use gale_spec::MAX_PARALLELISM;

use super::percent;
use crate::lifecycle::Lifecycle;
use crate::monitor::demand::{self, OVERLOADED, is_divisible};
use crate::monitor::rates::{ComponentRates, TaskRates, TopologyRates};
use crate::monitor::scaler::STARVING;

/// A task that has work for this share of the time is at its limit: `SATURATED` if the spouts are
/// held back, and `FULL` if they are not.
const SATURATED: f64 = 0.8;
const FULL: f64 = 0.97;

/// A bolt that fails this share of its inputs is diagnosed as failing.
const FAILING: f64 = 0.2;

/// Machines with CPU for less than this many times their work have no core to spare.
const SPARE_CPU: f64 = 1.2;

/// A spout that is blocked for this share of the time is being held back.
pub const HELD_BACK: f64 = 0.5;

/// A task is overloaded if it gets `UNEVEN` times the tuples of the component's other tasks, and
/// slow if it takes `SLOW` times as long over a tuple.
const UNEVEN: f64 = 1.5;
const SLOW: f64 = 2.0;

/// The share of a task's inputs that makes a key hot: `HOT_ALONE` if the task is the component's
/// only one, and `HOT` otherwise.
const HOT: f64 = 0.3;
const HOT_ALONE: f64 = 0.5;

pub fn find(lifecycle: &Lifecycle, rates: &TopologyRates) -> Diagnosis {
    let (topology, workers) = (lifecycle.topology(), lifecycle.planned());
    let all =
        topology.components.iter().zip(&rates.components).filter_map(|(component, measured)| {
            Some(Bottleneck {
                topology,
                workers,
                rates,
                component,
                measured,
                task: measured.busiest()?,
            })
        });
    let by_working =
        |a: &Bottleneck<'_>, b: &Bottleneck<'_>| a.task.working().total_cmp(&b.task.working());
    let Some(busiest) = all.clone().max_by(by_working) else { return Diagnosis::default() };
    let is_held_back = all.clone().any(|it| {
        it.component.is_spout
            && it.measured.tasks.iter().any(|task| task.load.blocked > HELD_BACK || task.shed > 0.0)
    });
    if busiest.task.working() >= if is_held_back { SATURATED } else { FULL } {
        return busiest.explain();
    }
    if let Some(failing) = all.clone().find_map(|it| it.failing()) {
        return failing;
    }
    let (id, busy) = (&busiest.component.id, percent(busiest.task.load.busy));
    if !is_held_back {
        let text =
            format!("It keeps up. The busiest task is of `{id}`, and is busy {busy} of the time.");
        return Diagnosis { text, ..Diagnosis::default() };
    }
    let work = |it: &Bottleneck<'_>| it.measured.sum(|task| task.load.busy);
    let starved: f64 = all.clone().map(|it| it.measured.sum(|task| task.load.starved)).sum();
    match all.max_by(|a, b| work(a).total_cmp(&work(b))) {
        Some(heaviest) if starved > STARVING * workers.len() as f64 => heaviest.cores(),
        _ => Diagnosis {
            cause: Cause::Pending.into(),
            text: format!(
                "Its spouts are held back, yet no task is at its limit: the busiest is of `{id}`, at {busy}. \
                 They are waiting for acks or a checkpoint. Look for a low `max_pending` or `message_timeout`, tuples that are held \
                 or keep failing, or a slow network or storage."
            ),
            ..Diagnosis::default()
        },
    }
}

/// A component that may be the bottleneck, and its busiest task.
struct Bottleneck<'a> {
    topology: &'a Topology,
    workers: &'a [PlannedWorker],
    rates: &'a TopologyRates,
    component: &'a Component,
    measured: &'a ComponentRates,
    task: &'a TaskRates,
}

impl Bottleneck<'_> {
    fn explain(&self) -> Diagnosis {
        let (task, peers) = (self.task, self.measured.tasks.len() - 1);
        if task.is_retrying() {
            let text = "it keeps waiting to try again. More tasks would not help; its last error says what is wrong.";
            return self.named(Cause::Retrying, text);
        }
        // Starting afresh after each crash keeps a task busy too.
        if let Some(diagnosis) = self.failing().filter(|_| task.crashes > 0.0) {
            return diagnosis;
        }
        let others = self.measured.sum(|it| it.load.received) - task.load.received;
        let is_overloaded = peers > 0 && task.load.received > UNEVEN * others / peers as f64;
        if !is_overloaded && let Some(diagnosis) = self.slow_worker() {
            return diagnosis;
        }
        let others_busy = self.measured.sum(TaskRates::working) - task.working();
        let is_uneven = peers > 0 && task.working() > UNEVEN * others_busy / peers as f64;
        let is_hot =
            |share| if peers == 0 { share >= HOT_ALONE } else { is_uneven && share >= HOT };
        match &task.totals.hot_key {
            Some(hot) if is_hot(hot.share) => self.hot_key(&hot.key, hot.share),
            _ if is_uneven || !self.can_divide() => self.uneven(),
            _ if task.load.starved > STARVING * task.working()
                || self.rates.spare_cpu < SPARE_CPU =>
            {
                self.cores()
            }
            _ => self.load(),
        }
    }

    fn failing(&self) -> Option<Diagnosis> {
        let (id, load) =
            (&self.component.id, self.measured.load().filter(|_| !self.component.is_spout)?);
        let share = Some(load.failed / load.received).filter(|share| *share >= FAILING)?;
        let text = format!(
            "`{id}` fails {} of its inputs. More tasks would not help; its last error says why.",
            percent(share.min(1.0))
        );
        let commands = vec![format!("gale trace {} --failed", self.topology.name)];
        Some(Diagnosis { text, commands, ..self.named(Cause::Failing, "") })
    }

    fn load(&self) -> Diagnosis {
        let load = self.measured.load().unwrap_or_default();
        let tasks = format_count(self.component.parallelism.into(), "task");
        let pace =
            load.micros_per_tuple.map_or("and has finished no tuple of late".into(), |micros| {
                let rate =
                    format_rate(if self.component.is_spout { load.emitted } else { load.received });
                format!("at {} a tuple and {rate} tuples a second", format_micros(micros))
            });
        let text = format!(
            "it has more load than {tasks} can take. It is busy {} of the time, {pace}.",
            percent(load.busy)
        );
        self.with_more_tasks(self.named(Cause::Load, &text))
    }

    fn hot_key(&self, key: &str, share: f64) -> Diagnosis {
        let text = format!(
            "it has a hot key. {key} makes {} of the input of task {}, which is busy {} of the time. More tasks \
             can take only the other keys off it; `grouping: partial-key` or a finer key would split this one.",
            percent(share),
            self.task.index,
            percent(self.task.load.busy)
        );
        let diagnosis = Diagnosis { key: Some(key.into()), ..self.placed(Cause::HotKey, &text) };
        if share < OVERLOADED { self.with_more_tasks(diagnosis) } else { diagnosis }
    }

    /// Blames the busiest task's worker, if all the component's tasks there take longer over a
    /// tuple than its tasks elsewhere.
    fn slow_worker(&self) -> Option<Diagnosis> {
        let worker = &self.workers[self.task.worker];
        let costs = |is_meant: &dyn Fn(&PlannedWorker) -> bool| {
            let tasks = self.measured.tasks.iter().filter(|it| is_meant(&self.workers[it.worker]));
            let mut costs = Vec::from_iter(tasks.filter_map(|it| it.load.micros_per_tuple));
            costs.sort_by(f64::total_cmp);
            costs
        };
        let other_machines = costs(&|it| it.supervisor != worker.supervisor);
        let can_leave = !other_machines.is_empty();
        let elsewhere =
            if can_leave { other_machines } else { costs(&|it| it.slot_id != worker.slot_id) };
        let usual = *elsewhere.get(elsewhere.len() / 2)?;
        let here =
            *costs(&|it| it.slot_id == worker.slot_id).first().filter(|it| **it >= SLOW * usual)?;
        let text = format!(
            "the worker {} is slow. A tuple takes {} there, and {} on the other workers.",
            worker.name(),
            format_micros(here),
            format_micros(usual)
        );
        let mut diagnosis = self.placed(Cause::SlowWorker, &text);
        diagnosis
            .commands
            .extend(can_leave.then(|| format!("gale cluster drain {}", worker.supervisor)));
        Some(self.with_more_tasks(diagnosis))
    }

    fn uneven(&self) -> Diagnosis {
        let (index, busy) = (self.task.index, percent(self.task.load.busy));
        if !self.can_divide() {
            let text = format!(
                "task {index} is busy {busy} of the time, and its grouping lets no other share the load. Use `fields` or `shuffle`, or make it do less."
            );
            return self.placed(Cause::Uneven, &text);
        }
        let mean = percent(self.measured.mean(|it| it.load.busy));
        let text = format!(
            "its load is uneven, though no one key is hot. Task {index} is busy {busy} of the time, and its tasks on average {mean}."
        );
        self.with_more_tasks(self.placed(Cause::Uneven, &text))
    }

    fn cores(&self) -> Diagnosis {
        let text = format!(
            "the worker {} has no core to spare, so its tasks take turns. More tasks there would not help, but a worker on another machine would.",
            self.workers[self.task.worker].name()
        );
        let workers = Some(self.workers.len() as u32 + 1);
        self.with_rebalance(Diagnosis { workers, ..self.placed(Cause::Cores, &text) })
    }

    fn can_divide(&self) -> bool {
        self.component.is_spout
            || self.component.inputs.iter().any(|it| is_divisible(it.grouping()))
    }

    fn named(&self, cause: Cause, text: &str) -> Diagnosis {
        let id = self.component.id.clone();
        let text = format!("`{id}` is the bottleneck: {text}");
        Diagnosis { cause: cause.into(), component: Some(id), text, ..Diagnosis::default() }
    }

    fn placed(&self, cause: Cause, text: &str) -> Diagnosis {
        let (task, worker) = (Some(self.task.index), Some(self.workers[self.task.worker].name()));
        Diagnosis { task, worker, ..self.named(cause, text) }
    }

    /// Suggests more tasks for this component, and for each bolt that would be the next bottleneck.
    fn with_more_tasks(&self, mut diagnosis: Diagnosis) -> Diagnosis {
        let (own, most) = (self.component, |it: &Component| self.most_tasks(it));
        let limit = if own.scale.is_some() { "`max`" } else { "`key_groups`" };
        if own.parallelism >= most(own) {
            diagnosis.text += &format!(" It has all the tasks that {limit} allows.");
            return diagnosis;
        }
        let demands =
            self.topology.components.iter().zip(demand::of(self.topology, self.rates, most));
        let crowded =
            demands.filter(|(it, demand)| demand.work > OVERLOADED * f64::from(it.parallelism));
        let sizes = crowded.map(|(it, demand)| (it, demand.tasks().min(most(it))));
        let mut tasks = BTreeMap::from_iter(
            sizes
                .filter(|(it, size)| *size > it.parallelism)
                .map(|(it, size)| (it.id.clone(), size)),
        );
        tasks.entry(own.id.clone()).or_insert((own.parallelism * 2).min(most(own)));
        self.with_rebalance(Diagnosis { tasks, ..diagnosis })
    }

    fn most_tasks(&self, component: &Component) -> u32 {
        let is_keyed = component.inputs.iter().any(|input| input.grouping() == Grouping::Fields);
        let most = if is_keyed { self.topology.key_groups } else { MAX_PARALLELISM };
        component.scale.map_or(most, |scale| scale.max)
    }

    fn with_rebalance(&self, mut diagnosis: Diagnosis) -> Diagnosis {
        let mut command = format!("gale rebalance {}", self.topology.name);
        command.extend(diagnosis.workers.map(|workers| format!(" -n {workers}")));
        command.extend(diagnosis.tasks.iter().map(|(id, tasks)| format!(" -e {id}={tasks}")));
        diagnosis.commands.push(command);
        diagnosis
    }
}

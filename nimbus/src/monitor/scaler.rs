//! Decides when bolts that scale by themselves change size.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::time::Duration;

use gale_operator::units::{format_count, format_rate};
use gale_proto::{Component, Scale, TaskMetricsReport};

use super::demand::{self, Demand, OVERLOADED, TARGET};
use super::rates::{ComponentRates, RecentMetrics, TopologyRates};
use crate::clock::Now;
use crate::lifecycle::Lifecycle;

/// A bolt shrinks only after this many intervals in a row in which it was less busy than
/// `UNDERUSED`. That share is far below the loads at which a bolt grows and to which it is sized,
/// so that no move sets off the opposite move.
const UNDERUSED_INTERVALS: usize = 3;
const UNDERUSED: f64 = 0.5;

/// A bolt whose tasks wait for a core for this share of their working time gains nothing from more
/// tasks.
pub const STARVING: f64 = 0.25;

/// Loads count as different if one is this many times the other.
const CHANGE: f64 = 1.25;

/// How long to wait before trying again, if a move has not come about.
const RETRY_BACKOFF: Duration = Duration::from_secs(60);

#[derive(Debug, Default, PartialEq)]
pub struct Resizing {
    pub tasks: BTreeMap<String, u32>,
    /// The change in words, with its reason.
    pub text: String,
}

/// The autoscaler of one topology, for one epoch.
#[derive(Debug, Default)]
pub struct Scaler {
    /// When the current interval began, and each task's reading at that time.
    start: Option<(Duration, BTreeMap<u32, TaskMetricsReport>)>,
    /// For each bolt that could have done with fewer tasks in the latest intervals, the bolt's
    /// demand in each interval.
    underused: BTreeMap<String, Vec<Demand>>,
    not_before: Duration,
    /// Whether the last interval was skipped. Two intervals in a row are never skipped.
    has_waited: bool,
}

impl Scaler {
    /// `recent` has the readings of every task, unless the topology is not running steadily.
    pub fn review(
        &mut self,
        lifecycle: &Lifecycle,
        recent: Option<&RecentMetrics>,
        now: Now,
    ) -> Option<Resizing> {
        let topology = lifecycle.topology();
        let may_scale = now.uptime >= self.not_before
            && topology.components.iter().any(|it| it.scale.is_some());
        let Some(recent) = recent.filter(|_| may_scale) else {
            (self.start, self.underused) = Default::default();
            return None;
        };
        let interval = Duration::from_micros(topology.scale_micros);
        if self.start.as_ref().is_some_and(|(began, _)| now.uptime < *began + interval) {
            return None;
        }
        let latest = recent.tasks.iter().filter_map(|(id, all)| Some((*id, all.back()?.clone())));
        let (_, first) = self.start.replace((now.uptime, latest.collect()))?;
        let rates = TopologyRates::new(lifecycle, recent, |id| {
            first.get(&id).zip(recent.tasks.get(&id)?.back())
        });
        let latest_rates = TopologyRates::of_last(2, lifecycle, recent);
        // An interval in which the load changed gives a size for neither the old load nor the new.
        self.has_waited = !self.has_waited && differ(lifecycle, &rates, &latest_rates);
        let resizing =
            self.decide(lifecycle, Some(&rates).filter(|it| it.is_complete && !self.has_waited)?)?;
        self.not_before = now.uptime + RETRY_BACKOFF;
        Some(resizing)
    }

    /// One bolt that is far from its ideal size sets off a move, and the other bolts are resized in
    /// the same move.
    fn decide(&mut self, lifecycle: &Lifecycle, rates: &TopologyRates) -> Option<Resizing> {
        let (mut resized, mut is_called_for) = (Vec::new(), false);
        let bolts = lifecycle.topology().components.iter().zip(&rates.components);
        for ((bolt, measured), demand) in bolts.zip(demands(lifecycle, rates)) {
            let Some(demand) = self.sustained_demand(bolt, measured, demand) else { continue };
            is_called_for |=
                !(UNDERUSED..=OVERLOADED).contains(&(demand.work / f64::from(bolt.parallelism)));
            resized.push((bolt, demand));
        }
        let tasks = resized.iter().map(|(bolt, demand)| (bolt.id.clone(), size(bolt, *demand)));
        let reasons = Vec::from_iter(resized.iter().map(|(bolt, demand)| reason(bolt, *demand)));
        is_called_for.then(|| Resizing {
            tasks: tasks.collect(),
            text: format!("scaling {}", reasons.join("; and ")),
        })
    }

    /// The demand to size `bolt` for, if that demand calls for another number of tasks.
    fn sustained_demand(
        &mut self,
        bolt: &Component,
        measured: &ComponentRates,
        demand: Demand,
    ) -> Option<Demand> {
        let mut underused = self.underused.remove(&bolt.id).unwrap_or_default();
        // The busy time of a task that is retrying says nothing of its load.
        if measured.busiest()?.is_retrying() {
            return None;
        }
        match size(bolt, demand).cmp(&bolt.parallelism) {
            Ordering::Greater => {
                let is_starving =
                    measured.sum(|it| it.load.starved) > STARVING * measured.sum(|it| it.working());
                let is_beyond_noise =
                    demand.work > (TARGET + OVERLOADED) / 2.0 * f64::from(bolt.parallelism);
                Some(demand).filter(|_| is_beyond_noise && !is_starving)
            }
            Ordering::Less if measured.busiest()?.working() < OVERLOADED => {
                underused.drain(..underused.len().saturating_sub(UNDERUSED_INTERVALS - 1));
                underused.push(demand);
                let most = underused.iter().copied().max_by(|a, b| a.work.total_cmp(&b.work));
                let most = most.filter(|_| underused.len() == UNDERUSED_INTERVALS);
                self.underused.insert(bolt.id.clone(), underused);
                most
            }
            _ => None,
        }
    }
}

fn size(bolt: &Component, demand: Demand) -> u32 {
    bolt.scale.map_or(bolt.parallelism, |Scale { min, max }| demand.tasks().clamp(min, max))
}

fn demands(lifecycle: &Lifecycle, rates: &TopologyRates) -> Vec<Demand> {
    demand::of(lifecycle.topology(), rates, |it| it.scale.map_or(it.parallelism, |it| it.max))
}

fn differ(lifecycle: &Lifecycle, whole: &TopologyRates, end: &TopologyRates) -> bool {
    let both = demands(lifecycle, whole).into_iter().zip(demands(lifecycle, end));
    let mut scaled =
        both.zip(&lifecycle.topology().components).filter(|(_, it)| it.scale.is_some());
    scaled.any(|((whole, end), _)| {
        whole.work.max(end.work) > CHANGE * whole.work.min(end.work).max(UNDERUSED)
    })
}

fn reason(bolt: &Component, demand @ Demand { rate, work }: Demand) -> String {
    let (id, has, to) =
        (&bolt.id, bolt.parallelism, format_count(size(bolt, demand).into(), "task"));
    let why = match work > 0.0 {
        true => format!(
            "it has {} tuples a second to handle, and one task handles {}",
            format_rate(rate),
            format_rate(rate / work)
        ),
        false => "it has no work that tasks could share".into(),
    };
    let cost = if bolt.is_users_own() && !bolt.is_stateful {
        " (its tasks start with empty memory)"
    } else {
        ""
    };
    format!("`{id}` from {has} to {to}: {why}{cost}")
}

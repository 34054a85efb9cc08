//! How many tasks each bolt needs, as in DS2 (Kalavri et al., OSDI 2018).
//!
//! A task's true rate is what it handles in a second of busy time, which back-pressure and idleness
//! do not change. So the rate that the sources offer can be carried down the graph in one pass, and
//! sizes every bolt at once, even those that a bottleneck now shields.

use gale_proto::{Component, Grouping, Topology};

use super::rates::{ComponentRates, TopologyRates};

/// The share of time for which a task is meant to be busy.
pub const TARGET: f64 = 0.7;

/// A bolt that would be busier than this has too few tasks.
pub const OVERLOADED: f64 = 0.9;

/// A backlog counts as the load that would clear it in this many seconds.
const CATCH_UP: f64 = 60.0;

/// A spout is assumed to offer at most this many times what it emits: the first limit if the spout
/// knows its lag, and the second if not.
const MAX_GROWTH: f64 = 16.0;
const MAX_GUESSED_GROWTH: f64 = 4.0;

const SOMETIMES_IDLE: f64 = 0.05;

#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// The inputs that the bolt would get in a second, once no bolt that can grow holds the spouts
    /// back.
    pub rate: f64,
    /// How many tasks `rate` would keep busy all the time.
    pub work: f64,
}

impl Demand {
    pub fn tasks(self) -> u32 {
        (self.work / TARGET).ceil().max(1.0) as u32
    }
}

/// Returns the demand of each component. `most` gives the most tasks that a bolt could have: there
/// is no point in sizing other bolts for more than that bolt could then pass.
pub fn of(
    topology: &Topology,
    rates: &TopologyRates,
    most: impl Fn(&Component) -> u32,
) -> Vec<Demand> {
    let all = Vec::from_iter(topology.components.iter().zip(&rates.components));
    let mut headroom =
        Vec::from_iter(all.iter().map(|&(it, measured)| headroom(it, measured, most(it))));
    for (reader, (bolt, _)) in all.iter().enumerate().rev() {
        for source in bolt.inputs.iter().filter_map(|input| input.component) {
            headroom[source as usize] = headroom[source as usize].min(headroom[reader]);
        }
    }
    let (mut growths, mut demands) = (Vec::<f64>::new(), Vec::new());
    for ((component, measured), headroom) in all.into_iter().zip(headroom) {
        let (mut rate, mut divisible) = (0.0, 0.0);
        for (index, input) in component.inputs.iter().enumerate() {
            let growth = input.component.map_or(1.0, |source| match input.is_feedback() {
                true => forward_growth(component, &growths),
                false => growths[source as usize],
            });
            let part = measured.rate_of_input(index) * growth;
            rate += part;
            divisible += if is_divisible(input.grouping()) { part } else { 0.0 };
        }
        let received = (0..component.inputs.len()).map(|it| measured.rate_of_input(it)).sum();
        growths.push(match component.is_spout {
            true => offered_growth(measured).min(headroom).min(rates.spare_cpu.max(1.0)),
            false => ratio(rate, received).unwrap_or(1.0),
        });
        let work = measured.sum(|task| task.load.busy) * ratio(divisible, received).unwrap_or(0.0);
        demands.push(Demand { rate, work });
    }
    demands
}

/// What comes round a loop grows as what enters the loop does.
fn forward_growth(bolt: &Component, growths: &[f64]) -> f64 {
    let forward = bolt.inputs.iter().filter(|input| !input.is_feedback());
    forward
        .filter_map(|it| growths.get(it.component? as usize).copied())
        .reduce(f64::max)
        .unwrap_or(1.0)
}

/// Whether each task gets fewer tuples when there are more tasks.
pub fn is_divisible(grouping: Grouping) -> bool {
    !matches!(grouping, Grouping::All | Grouping::Global)
}

/// How many times its current rate a spout would emit, if nothing held it back.
fn offered_growth(spout: &ComponentRates) -> f64 {
    let emitted = spout.sum(|task| task.load.emitted);
    let read = emitted + spout.sum(|task| task.shed);
    let offered = match spout.lag() {
        Some(lag) => read + spout.sum(|task| task.lag_growth) + lag as f64 / CATCH_UP,
        // A spout that is sometimes idle has kept up, however long its bursts were held back.
        None if spout.mean(|task| task.load.idle) > SOMETIMES_IDLE => read,
        None => read / (1.0 - spout.mean(|task| task.load.blocked)).max(1.0 / MAX_GUESSED_GROWTH),
    };
    ratio(offered, emitted).map_or(1.0, |growth| growth.clamp(0.0, MAX_GROWTH))
}

/// How many times its current load a component could take with `most` tasks.
fn headroom(component: &Component, measured: &ComponentRates, most: u32) -> f64 {
    let groupings = || component.inputs.iter().map(|input| input.grouping());
    let indivisible = measured.tasks.iter().map(|task| match &task.totals.hot_key {
        _ if !groupings().any(is_divisible) => task.load.busy,
        Some(key) if groupings().any(|it| it == Grouping::Fields) => task.load.busy * key.share,
        _ => 0.0,
    });
    let spread = measured.sum(|task| task.load.busy) / f64::from(most);
    let fullest = indivisible.fold(spread, f64::max);
    if component.is_spout { f64::INFINITY } else { (1.0 / fullest).max(1.0) }
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

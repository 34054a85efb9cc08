//! The text that `gale top` prints: rates, where time goes, and advice.

use gale_formats::printable;
use gale_operator::units::{format_micros, format_rate};
use gale_proto::diagnosis::Cause;
use gale_proto::{Counters, Load, Status, TaskStatus};
use indicatif::HumanCount;

use super::table::table;

const HEADINGS: [&str; 8] =
    ["in/s", "out/s", "failed/s", "busy", "blocked", "idle", "no core", "per tuple"];

/// The diagnosis, and the last thing that autoscaling did.
pub fn advice(status: &Status) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(diagnosis) = &status.diagnosis {
        lines.push(diagnosis.text.clone());
        lines.extend(diagnosis.commands.iter().map(|command| format!("  try: {command}")));
    }
    lines
        .extend(status.scaling.last().map(|it| format!("{:.0} {}", super::time(it.time), it.text)));
    lines
}

/// The screen for one topology, with a row for each of `tasks` if given, or else each component.
pub fn top(status: &Status, tasks: Option<&[TaskStatus]>) -> String {
    let notes =
        [super::headline(status)].into_iter().chain(advice(status)).collect::<Vec<_>>().join("\n");
    let notes: String = notes.lines().map(|line| printable(line) + "\n").collect();
    format!("{notes}\n{}", tasks.map_or_else(|| components(status), by_task))
}

pub fn overview(topologies: &[Status]) -> String {
    let row = |status: &Status| {
        let diagnosis = status.diagnosis.as_ref().filter(|it| it.cause() != Cause::None);
        let trouble = diagnosis.map(|it| match &it.component {
            Some(id) => format!("{id} ({})", it.cause().name()),
            None => it.cause().name().into(),
        });
        let loads = status.components.iter().filter(|it| !it.is_spout).filter_map(|it| it.load);
        vec![
            status.name.clone(),
            status.state().name().into(),
            status.per_second().map(format_rate).unwrap_or_default(),
            loads.map(|it| it.failed).reduce(|a, b| a + b).map(format_rate).unwrap_or_default(),
            count(status.components.iter().filter_map(|it| it.lag).reduce(u64::saturating_add)),
            trouble.unwrap_or_default(),
        ]
    };
    table(
        &["name", "state", "tuples/s", "failed/s", "lag", "diagnosis"],
        topologies.iter().map(row),
    )
}

fn components(status: &Status) -> String {
    let rows = status.components.iter().map(|it| {
        let Counters { pending, shed, late, dropped, .. } = it.counts();
        let losses = [(shed, "shed"), (late, "late"), (dropped, "dropped")];
        let losses = losses.into_iter().filter(|(count, _)| *count > 0);
        let mut notes =
            Vec::from_iter(losses.map(|(count, what)| format!("{} {what}", HumanCount(count))));
        let diagnosis =
            status.diagnosis.iter().filter(|own| own.component.as_ref() == Some(&it.id));
        notes.extend(diagnosis.map(|own| match own.cause() {
            cause if cause.is_bottleneck() => "<- bottleneck".into(),
            cause => format!("<- {}", cause.name()),
        }));
        let last = [count(Some(pending)), count(it.lag), notes.join(" ")];
        [&[it.id.clone(), it.tasks.to_string()][..], &cells(it.load), &last].concat()
    });
    table(&[&["component", "tasks"][..], &HEADINGS, &["pending", "lag", ""]].concat(), rows)
}

/// Lists the busiest tasks first. Load is rounded to 5%, so that rows do not swap at each refresh.
fn by_task(tasks: &[TaskStatus]) -> String {
    let mut tasks = Vec::from_iter(tasks);
    tasks.sort_by_key(|it| std::cmp::Reverse(it.load.map(|load| (load.busy * 20.0) as u32)));
    let rows = tasks.iter().map(|it| {
        let key =
            it.totals.as_ref().and_then(|it| it.hot_key.as_ref()).filter(|it| it.share >= 0.1);
        let key = key.map(|it| format!("{} ({})", it.key, percent(it.share))).unwrap_or_default();
        [
            &[format!("{}[{}]", it.component, it.index), it.worker.clone()][..],
            &cells(it.load),
            &[key],
        ]
        .concat()
    });
    table(&[&["task", "worker"][..], &HEADINGS, &["commonest key"]].concat(), rows)
}

fn cells(load: Option<Load>) -> [String; 8] {
    let Some(load) = load else { return Default::default() };
    let [received, emitted, failed] = [load.received, load.emitted, load.failed].map(format_rate);
    let [busy, blocked, idle, starved] =
        [load.busy, load.blocked, load.idle, load.starved].map(percent);
    let cost = load.micros_per_tuple.map(format_micros).unwrap_or_default();
    [received, emitted, failed, busy, blocked, idle, starved, cost]
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn count(count: Option<u64>) -> String {
    count.map(|count| HumanCount(count).to_string()).unwrap_or_default()
}

//! The table of counts and the warnings that end a run.

use gale_proto::{ComponentStatus, Guarantee, Status};
use indicatif::HumanCount;

use super::counted;
use super::table::table;

const HEADINGS: [&str; 10] = [
    "component",
    "tasks",
    "received",
    "emitted",
    "acked",
    "failed",
    "timed out",
    "replayed",
    "dead letters",
    "restarts",
];

/// The final table of a run, and a warning for each thing that may have cost data.
pub fn summary(status: &Status) -> String {
    let (name, state, seconds) =
        (&status.name, status.state().name(), status.elapsed_micros as f64 / 1e6);
    let mut facts = vec![status.guarantee().name().to_owned()];
    facts.extend(
        (!status.workers.is_empty()).then(|| counted(status.workers.len() as u64, "worker")),
    );
    facts.extend((status.parked > 0).then(|| counted(status.parked, "dead letter") + " parked"));
    let closing =
        format!("{}{name} {state} after {seconds:.2} s ({})", counts(status), facts.join(", "));
    [closing].into_iter().chain(warnings(status)).collect::<Vec<_>>().join("\n")
}

pub fn counts(status: &Status) -> String {
    table(&HEADINGS, status.components.iter().map(row))
}

pub fn warnings(status: &Status) -> impl Iterator<Item = String> {
    let own =
        status.components.iter().flat_map(|component| warnings_of(component, status.guarantee()));
    own.chain(reopened(&status.reopened, "have been"))
}

pub fn reopened(bolts: &[String], tense: &str) -> Option<String> {
    let bolts = gale_operator::listed(Some(bolts).filter(|all| !all.is_empty())?, "and");
    Some(format!(
        "warning: tasks of {bolts} {tense} opened afresh, without what they kept in memory"
    ))
}

fn row(component: &ComponentStatus) -> Vec<String> {
    let it = component.counts();
    let numbers = [
        component.tasks.into(),
        it.received,
        it.emitted,
        it.acked,
        it.failed,
        it.timed_out,
        it.replayed,
        it.dead_letters,
        it.restarts,
    ];
    [component.id.clone()]
        .into_iter()
        .chain(numbers.map(|number| HumanCount(number).to_string()))
        .collect()
}

fn warnings_of(component: &ComponentStatus, guarantee: Guarantee) -> Vec<String> {
    let (id, counts, mut warnings) = (&component.id, component.counts(), Vec::new());
    if counts.restarts > 0 {
        let times = counted(counts.restarts, "time");
        let cost = if component.is_stateful {
            "but its state is whole"
        } else {
            "and lost what it kept in memory"
        };
        warnings.push(format!("warning: `{id}` crashed {times}, {cost}"));
    }
    if counts.shed > 0 {
        let share = counts.shed as f64 * 100.0 / (counts.shed + counts.emitted) as f64;
        warnings.push(format!(
            "warning: `{id}` shed {} ({share:.1}%) to hold its latency",
            counted(counts.shed, "tuple")
        ));
    }
    if counts.capped > 0 {
        warnings.push(format!(
            "warning: `{id}` dropped {} of its partial matches (`max_partial`)",
            HumanCount(counts.capped)
        ));
    }
    if let Some(last) = component.activity.as_ref().and_then(|it| it.last_future.as_ref()) {
        warnings.push(format!(
            "warning: `{id}` emitted {} (`max_ahead`); the last is of {last}",
            counted(counts.future, "future-dated tuple")
        ));
    }
    if counts.late > 0 {
        let fate = if counts.dropped > 0 { ", and it dropped them (`late: drop`)" } else { "" };
        warnings.push(format!(
            "warning: {} came too late for `{id}`{fate}",
            counted(counts.late, "tuple")
        ));
    }
    let lost = (counts.failed + counts.timed_out).saturating_sub(counts.dead_letters);
    if guarantee == Guarantee::AtMostOnce && lost > 0 {
        warnings.push(format!(
            "warning: `{id}` did not ack {}, which at-most-once does not replay",
            counted(lost, "tuple")
        ));
    }
    warnings
}

use gale_proto::{ComponentStatus, Guarantee, Status};
use indicatif::HumanCount;

use super::counted;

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

/// The table with which a run closes, and a warning for each thing that may have cost data.
pub fn summary(status: &Status) -> String {
    let mut rows = vec![HEADINGS.map(String::from).to_vec()];
    rows.extend(status.components.iter().map(row));
    let widths: Vec<usize> = (0..HEADINGS.len())
        .map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        let numbers =
            row.iter().zip(&widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}"));
        format!("{:1$}{2}", row[0], widths[0], numbers.collect::<String>())
    };
    let (name, state, seconds) =
        (&status.name, status.state().name(), status.elapsed_micros as f64 / 1e6);
    let workers = counted(status.workers.len() as u64, "worker");
    let closing =
        format!("{name} {state} after {seconds:.2} s ({}, {workers})", status.guarantee().name());
    let warnings =
        status.components.iter().flat_map(|component| warnings(component, status.guarantee()));
    rows.iter().map(line).chain([closing]).chain(warnings).collect::<Vec<_>>().join("\n")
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

fn warnings(component: &ComponentStatus, guarantee: Guarantee) -> Vec<String> {
    let (id, counts, mut warnings) = (&component.id, component.counts(), Vec::new());
    if counts.restarts > 0 {
        let times = counted(counts.restarts, "time");
        warnings.push(format!("warning: `{id}` crashed {times}, and lost what it kept in memory"));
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

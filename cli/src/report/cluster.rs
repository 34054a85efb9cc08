//! The text that `status`, `list`, `cluster` and a dry run print.

use std::time::Duration;

use gale_formats::printable;
use gale_proto::{ClusterStatus, Preview, State, Status, SupervisorStatus, WorkerStatus};
use indicatif::{FormattedDuration, HumanCount};

use super::table::table;
use super::{counted, rates, size, summary, watermarks};

/// A topology's state, and what it is waiting for.
pub fn headline(status: &Status) -> String {
    let workers = match status.workers.len() as u64 {
        0 => String::new(),
        count => format!(" on {}", counted(count, "worker")),
    };
    let waiting: String = status.waiting.iter().map(|why| format!("\nwaiting: {why}")).collect();
    let backlogs = String::from_iter(status.backlogs.iter().map(|(sink, bytes)| {
        let help =
            if status.workers.is_empty() { ", which `gale submit --resume` commits" } else { "" };
        format!("\n`{sink}` has a backlog of {}{help}", size(*bytes))
    }));
    let muted = status
        .muted
        .iter()
        .map(|sink| format!("\n`{sink}` is muted until the job is back where it was"));
    let muted = String::from_iter(muted);
    format!("{} is {}{workers}{waiting}{backlogs}{muted}", status.name, status.state().name())
}

pub fn status(status: &Status) -> String {
    let (guarantee, age) = (status.guarantee().name(), age(status));
    let mut notes = vec![format!(
        "{}\nguarantee {guarantee}, epoch {}, up {age}",
        headline(status),
        status.epoch
    )];
    if status.checkpoint > 0 {
        let seconds = status.checkpoint_age_micros as f64 / 1e6;
        notes.push(format!("checkpoint {} is {seconds:.1} s old", status.checkpoint));
    }
    if status.kept_checkpoints > 0 {
        let (kept, bytes) =
            (counted(status.kept_checkpoints.into(), "checkpoint"), size(status.history_bytes));
        notes.push(format!("history has {kept}, and adds {bytes} to storage"));
    }
    if status.state_bytes > 0 {
        let (used, budget) = (size(status.state_bytes), size(status.state_budget));
        notes.push(format!("state takes {used} of {budget} on the fullest worker"));
    }
    if status.state_disk_bytes > 0 {
        let hits = status.state_hit_rate.map(|rate| {
            format!(", and {:.0}% of lookups find their state in memory", (rate * 100.0).floor())
        });
        let disk = size(status.state_disk_bytes);
        notes.push(format!("state on disk takes {disk}{}", hits.unwrap_or_default()));
    }
    notes.extend(status.components.iter().filter_map(|it| {
        Some(format!("`{}` holds back {} of its database's log", it.id, size(it.retained_bytes?)))
    }));
    notes.extend(status.sinks.iter().map(super::sink));
    notes.extend(status.error.iter().map(|error| format!("error: {error}")));
    if status.parked > 0 {
        let letters = counted(status.parked, "dead letter");
        notes.push(format!("{letters} parked; `gale dead-letters {}` prints them", status.name));
    }
    if let Some(replay) = status.replay.filter(|replay| !replay.is_done) {
        notes.push(format!("replaying dead letters: {} so far", HumanCount(replay.fed)));
    }
    let errors = status.components.iter().filter_map(|component| {
        let error = component.activity.as_ref()?.last_error.as_ref()?;
        Some(format!("last error of `{}`: {}", component.id, error.replace('\n', "\n    ")))
    });
    let remarks: Vec<String> = errors.chain(summary::warnings(status)).collect();
    let lines = |text: &[String]| {
        text.iter().flat_map(|it| it.lines()).map(|it| printable(it) + "\n").collect()
    };
    let sections: [String; 6] = [
        lines(&notes),
        lines(&rates::advice(status)),
        workers(&status.workers, true),
        summary::counts(status),
        watermarks::table(status),
        lines(&remarks),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

pub fn list(topologies: &[Status]) -> String {
    let row = |status: &Status| {
        let tasks: u32 = status.components.iter().map(|component| component.tasks).sum();
        let note = status
            .error
            .iter()
            .filter(|_| status.state() == State::Failed)
            .chain(&status.waiting)
            .next();
        vec![
            status.name.clone(),
            status.state().name().into(),
            status.workers.len().to_string(),
            tasks.to_string(),
            HumanCount(status.parked).to_string(),
            age(status),
            match note.and_then(|note| note.lines().next()).unwrap_or_default() {
                long if long.chars().count() > 80 => format!("{long:.77}..."),
                short => short.into(),
            },
        ]
    };
    table(&["name", "state", "workers", "tasks", "parked", "up", ""], topologies.iter().map(row))
}

pub fn cluster(cluster: &ClusterStatus) -> String {
    let row = |supervisor: &SupervisorStatus| {
        let labels = supervisor.labels.iter().map(|(key, value)| format!("{key}={value}"));
        vec![
            supervisor.name.clone(),
            match (supervisor.state_name(), supervisor.away_since) {
                (state @ "away", Some(since)) => format!("{state} since {:.0}", super::time(since)),
                (state, _) => state.into(),
            },
            supervisor.version.clone(),
            supervisor.slots.to_string(),
            supervisor.used.to_string(),
            labels.collect::<Vec<_>>().join(" "),
        ]
    };
    let supervisors = match &cluster.supervisors[..] {
        [] => "no supervisor is connected; start one with `gale supervisor`\n".into(),
        all => table(
            &["supervisor", "state", "version", "slots", "used", "labels"],
            all.iter().map(row),
        ),
    };
    format!("the leader is {}\n\n{supervisors}", printable(&cluster.leader))
}

pub fn preview(preview: &Preview) -> String {
    let Preview { staying, moving, added, removed, .. } = preview;
    let mut text = workers(&preview.workers, false);
    if !preview.workers.is_empty() {
        text += &format!(
            "\ntasks: {staying} would stay, {moving} move, {added} begin and {removed} end\n"
        );
    }
    if !preview.changed.is_empty() {
        text += &format!("changed: {}\n", preview.changed.join(", "));
    }
    text += &super::effects(preview);
    text.extend(preview.waiting.iter().map(|why| format!("it would wait: {}\n", printable(why))));
    text.extend(summary::reopened(&preview.reopened, "would be").map(|warning| warning + "\n"));
    text + "nothing was changed\n"
}

fn workers(workers: &[WorkerStatus], has_pids: bool) -> String {
    let row = |worker: &WorkerStatus| {
        let tasks = worker.tasks.iter().map(|(id, tasks)| match &tasks.indexes[..] {
            few @ ([_] | [_, _] | [_, _, _] | [_, _, _, _]) => {
                format!("{id}{few:?}").replace(' ', "")
            }
            many => format!("{id}[{} tasks]", many.len()),
        });
        let pid = has_pids.then(|| worker.pid.to_string());
        let name = format!("{}:{}", worker.supervisor, worker.slot);
        [Some(name), pid, Some(tasks.collect::<Vec<_>>().join(" "))].into_iter().flatten().collect()
    };
    let headings: &[&str] =
        if has_pids { &["worker", "pid", "tasks"] } else { &["worker", "tasks"] };
    if workers.is_empty() { String::new() } else { table(headings, workers.iter().map(row)) }
}

fn age(status: &Status) -> String {
    FormattedDuration(Duration::from_micros(status.elapsed_micros)).to_string()
}

//! Writes the results into docs/race.md and the README, between their marks.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Context;

use super::chart::{self, Bar};
use super::job::Job;
use super::results::{Entrant, Results};
use super::{host, tuning};
use crate::spread;

const ENTRANTS: [Entrant; 3] = [Entrant::Gale, Entrant::Default, Entrant::Best];

/// Gale's leads on each machine that has been raced, by the row's work.
const LEADS_FILE: &str = "bench/race/leads.json";
type Leads = BTreeMap<String, BTreeMap<String, f64>>;

struct Row {
    work: &'static str,
    job: Job,
    figure: &'static str,
    /// How many times better than the peer Gale should be.
    target: f64,
}

const fn row(work: &'static str, job: Job, figure: &'static str, target: f64) -> Row {
    Row { work, job, figure, target }
}

const ROWS: [Row; 14] = [
    row("Word count, one worker", Job::WordCount, "rate", 10.0),
    row("Word count, two workers", Job::TwoWorkers, "rate", 10.0),
    row("Four pass-through bolts", Job::PassThrough, "rate", 10.0),
    row("Word count, split in Python", Job::Python, "rate", 5.0),
    row("p99 latency", Job::Latency, "p99", 2.0),
    row("Memory", Job::WordCount, "memory", 10.0),
    row("Submit to first tuple", Job::Gaps, "start", 10.0),
    row("Gap on a rebalance", Job::Gaps, "rebalance", 10.0),
    row("Gap on kill -9 of a worker", Job::Gaps, "kill", 10.0),
    row("The same word-count jar, two workers", Job::Jar, "rate", 1.0),
    row("The same jar's gap on a rebalance", Job::JarGaps, "rebalance", 10.0),
    row("Word count, exactly-once", Job::Exact, "rate", 2.0),
    row("Sliding windows, exactly-once", Job::Windows, "rate", 3.0),
    row("CPU per word", Job::WordCount, "loop", 1.0 / 3.0),
];

impl Row {
    fn peer(&self) -> &'static str {
        if self.figure == "loop" { "a plain loop" } else { self.job.peer() }
    }

    /// In each round, how many times better Gale is than the better of the peer's two runs.
    fn leads(&self, results: &Results) -> Option<[f64; 3]> {
        let [gale, default, best] = ENTRANTS.map(|who| results.get(self.job, self.figure, who));
        let lead = |round: usize| {
            let peers = [default, best].into_iter().filter_map(|it| it.get(round));
            let over =
                |peer| if self.figure == "rate" { gale[round] / peer } else { peer / gale[round] };
            peers.map(over).reduce(f64::min)
        };
        let leads: Vec<f64> = (0..gale.len()).filter_map(lead).collect();
        (!leads.is_empty()).then(|| spread(leads))
    }

    fn line(&self, results: &Results) -> Option<String> {
        let (leads, (scale, unit)) = (self.leads(results)?, unit_of(self.figure));
        let cells = ENTRANTS.map(|who| match results.get(self.job, self.figure, who) {
            [] => String::new(),
            rounds => with_range(spread(rounds.iter().map(|it| it * scale)), unit),
        });
        let verdict = if leads[1] >= self.target { "" } else { ": **missed**" };
        let (work, peer, cells, target) =
            (self.work, self.peer(), cells.join(" | "), short(self.target));
        Some(format!(
            "| {work} | {peer} | {cells} | {} | {target}{verdict} |\n",
            with_range(leads, "")
        ))
    }
}

fn unit_of(figure: &str) -> (f64, &'static str) {
    match figure {
        "rate" => (1e-6, " M/s"),
        "p99" => (1.0, " ms"),
        "memory" => (1.0, " MB"),
        "cpu" | "loop" => (1.0, " ns"),
        _ => (1.0, " s"),
    }
}

pub fn write(results: &Results) -> anyhow::Result<()> {
    let mut table = String::from(
        "| Work | Peer | Gale | Peer on defaults | Peer at its best | Gale's lead | Target |\n\
         |---|---|---|---|---|---|---|\n",
    );
    table.extend(ROWS.iter().filter_map(|row| row.line(results)));
    let stolen = ROWS.iter().flat_map(|row| results.get(row.job, "stolen", Entrant::Gale));
    let (machine, stolen) = (host::name()?, stolen.fold(0.0, |most, it| it.max(most)) * 100.0);
    table += &format!(
        "\nThe machine had {machine}. Its host stole at most {stolen:.1}% of the time in a round that counts.\n"
    );
    println!("{table}");
    replace("docs/race.md", "results", &table)?;
    replace("docs/race.md", "costs", &costs(results))?;
    replace("docs/race.md", "settings", &settings(results))?;
    let bar = |row: &Row| {
        Some(Bar {
            work: row.work,
            peer: row.peer(),
            leads: row.leads(results)?,
            target: row.target,
        })
    };
    let bars: Vec<Bar> = ROWS.iter().filter(|row| row.figure != "loop").filter_map(bar).collect();
    let leads = record_leads(machine, &bars)?;
    let headline = |bar: &Bar| {
        let on_each_machine = leads.values().filter_map(|machine| machine.get(bar.work));
        let lead = on_each_machine.fold(f64::MAX, |lowest, it| it.min(lowest));
        format!("| {} | {} | {} times |\n", bar.work, bar.peer, short(lead))
    };
    let headlines: String = bars.iter().map(headline).collect();
    replace(
        "README.md",
        "results",
        &format!("| Work | Peer | Gale's lead |\n|---|---|---|\n{headlines}"),
    )?;
    Ok(fs::write("docs/race.svg", chart::draw(&bars))?)
}

/// Replaces this machine's leads in the file, and gives those of all machines.
fn record_leads(machine: String, bars: &[Bar]) -> anyhow::Result<Leads> {
    let mut leads: Leads = serde_json::from_slice(&fs::read(LEADS_FILE)?).context(LEADS_FILE)?;
    let rounded = |bar: &Bar| (bar.work.into(), (bar.leads[1] * 100.0).floor() / 100.0);
    leads.insert(machine, bars.iter().map(rounded).collect());
    fs::write(LEADS_FILE, serde_json::to_string_pretty(&leads)? + "\n")?;
    Ok(leads)
}

fn costs(results: &Results) -> String {
    let mut table =
        String::from("| Work | Gale | Peer on defaults | Peer at its best |\n|---|---|---|---|\n");
    for row in ROWS.iter().filter(|row| matches!(row.figure, "rate" | "p99")) {
        let cells = ENTRANTS.map(|who| {
            let [cpu, memory] = ["cpu", "memory"].map(|figure| results.get(row.job, figure, who));
            let median = |rounds: &[f64]| short(spread(rounds.iter().copied())[1]);
            if cpu.is_empty() {
                String::new()
            } else {
                format!("{} ns, {} MB", median(cpu), median(memory))
            }
        });
        table += &format!("| {} | {} |\n", row.work, cells.join(" | "));
    }
    table
}

/// What all of a peer's jobs have in common is said once.
fn settings(results: &Results) -> String {
    let mut text = String::new();
    for peer in ["Storm", "Flink"] {
        let all = || results.best.iter().filter(move |(job, _)| job.peer() == peer);
        let Some((_, first)) = all().next() else { continue };
        let mut common = first.settings.clone();
        common.retain(|key, value| all().all(|(_, it)| it.settings.get(key) == Some(value)));
        text += &format!("- {peer}: {}\n", tuning::show(&common));
        for (job, best) in all() {
            let mut own = best.settings.clone();
            own.retain(|key, _| !common.contains_key(key));
            if !own.is_empty() {
                text += &format!("  - {}: {}\n", job.name(), tuning::show(&own));
            }
        }
    }
    text
}

fn replace(path: &str, part: &str, with: &str) -> anyhow::Result<()> {
    let (text, mark) = (fs::read_to_string(path)?, format!("<!-- make race: {part} -->\n"));
    let parts = text
        .split_once(&mark)
        .and_then(|(head, rest)| Some((head, rest.split_once("<!-- end -->")?.1)));
    let (head, tail) = parts.with_context(|| format!("{path} lacks its marks for `{part}`"))?;
    Ok(fs::write(path, format!("{head}{mark}{with}<!-- end -->{tail}"))?)
}

fn with_range([least, median, greatest]: [f64; 3], unit: &str) -> String {
    format!("{}{unit} ({} to {})", short(median), short(least), short(greatest))
}

/// To about three figures.
pub fn short(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').into() }
}

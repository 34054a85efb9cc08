//! Measures Gale beside plain Rust, in one run. docs/performance.md gives the method.

mod bare;
mod calls;
mod changes;
mod cluster;
mod folders;
mod instructions;
mod languages;
mod lookup;
mod moves;
mod orders;
mod plain;
mod planning;
mod process;
mod queries;
mod race;
mod readers;
mod requests;
mod schemas;
mod scratch;
mod select;
mod spilling;
mod state;
mod steady;
mod storage;
mod tables;
mod windows;
mod word_count;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use gale_testbed::{Gale, chaos, soak};

use crate::word_count::WordCount;

#[derive(Parser)]
enum Command {
    /// Run the benchmarks, from the root of the checkout
    Measure {
        /// A UTF-8 text file
        input: PathBuf,
        #[arg(long)]
        gale: PathBuf,
        /// The input is repeated until it has this many words
        #[arg(long, default_value_t = 50_000_000)]
        words: u64,
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
        rounds: u32,
        #[arg(long, value_enum)]
        only: Option<Part>,
        /// The folder that scripts/fetch-peers has filled
        #[arg(long)]
        peers: PathBuf,
    },
    /// Rebalance and recover a topology with so many keys, from the root of the checkout
    Moves {
        #[arg(long)]
        gale: PathBuf,
        #[arg(long)]
        keys: u64,
        #[arg(long, default_value_t = 3)]
        rounds: u32,
    },
    /// Read and follow folders of very many files, from the root of the checkout
    Folders {
        #[arg(long)]
        gale: PathBuf,
        #[arg(long, value_delimiter = ',', default_value = "100000,1000000")]
        files: Vec<u64>,
        /// How long to measure idle CPU. A million files are listed every few minutes
        #[arg(long, default_value_t = 300)]
        idle_seconds: u64,
    },
    /// Strike a cluster with faults, and check that every tuple arrives
    Chaos {
        #[arg(long)]
        gale: PathBuf,
        #[arg(long)]
        seed: u64,
        #[arg(long)]
        seconds: u64,
        /// Give each machine its own network and disk, with tokens and TLS; see scripts/isolate
        #[arg(long)]
        isolated: bool,
    },
    /// Submit and kill topologies amid faults, and check that nothing grows; see scripts/isolate
    Soak {
        #[arg(long)]
        gale: PathBuf,
        #[arg(long)]
        seed: u64,
        #[arg(long)]
        minutes: u32,
        #[arg(long, value_parser = clap::value_parser!(u32).range(5..))]
        submits: u32,
    },
    /// Race Storm and Flink; see scripts/race
    Race(race::Args),
    /// Compare two builds of Gale on the race's jobs, and fail if the first is slower
    Quick { gale: PathBuf, base: PathBuf, input: PathBuf },
    /// The same by the instructions that valgrind counts
    Instructions { gale: PathBuf, base: PathBuf, input: PathBuf },
    /// Count words with the plain loop
    Plain { input: PathBuf, repeat: u64, output: PathBuf },
    /// Read a file of readings with a library alone
    Bare { input: PathBuf, records: u64 },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Throughput,
    Memory,
    Latency,
    Start,
    Steady,
    Languages,
    Processes,
    Cluster,
    Planning,
    State,
    Spilling,
    Moves,
    Storage,
    Queries,
    Requests,
    Windows,
    Select,
    Lookup,
    Join,
    AsOf,
    Postgres,
    Pattern,
    Readers,
    Kafka,
    Schemas,
    Calls,
    Tables,
}

fn main() -> anyhow::Result<()> {
    let (input, gale, words, rounds, only, peers) = match Command::parse() {
        Command::Moves { gale, keys, rounds } => {
            return moves::measure(&Gale { binary: gale, cache: None }, keys, rounds);
        }
        Command::Plain { input, repeat, output } => return plain::count(&input, repeat, &output),
        Command::Race(args) => return race::run(&args),
        Command::Quick { gale, base, input } => return race::quick::compare(&gale, &base, &input),
        Command::Instructions { gale, base, input } => {
            return instructions::compare(&gale, &base, &input);
        }
        Command::Bare { input, records } => return bare::read(&input, records),
        Command::Folders { gale, files, idle_seconds } => {
            let gale = Gale { binary: gale, cache: None };
            return folders::measure(&gale, &files, Duration::from_secs(idle_seconds));
        }
        Command::Chaos { gale, seed, seconds, isolated } => {
            let (gale, half) =
                (Gale { binary: gale, cache: None }, Duration::from_secs(seconds) / 2);
            for (guarantee, is_exact) in [("at-least-once", false), ("exactly-once", true)] {
                println!("{guarantee}");
                let run = if isolated { chaos::run_isolated } else { chaos::run };
                run(&gale, seed, half, is_exact);
            }
            return Ok(());
        }
        Command::Soak { gale, seed, minutes, submits } => {
            let time = Duration::from_secs(60) * minutes;
            soak::run(&Gale { binary: gale, cache: None }, seed, time, submits);
            return Ok(());
        }
        Command::Measure { input, gale, words, rounds, only, peers } => {
            (input, gale, words, rounds, only, peers)
        }
    };
    let wants = |part| only.is_none_or(|only| only == part);
    let job = WordCount::prepare(&gale, &input, words)?;
    if wants(Part::Throughput) || wants(Part::Memory) {
        let peak_mb = job.throughput(rounds)?;
        if wants(Part::Memory) {
            job.memory(peak_mb)?;
        }
    }
    if wants(Part::Latency) {
        job.latency(rounds)?;
    }
    if wants(Part::Start) {
        job.start()?;
    }
    if wants(Part::Steady) {
        steady::measure(&gale)?;
    }
    if wants(Part::Languages) {
        languages::measure(&gale, &input, rounds)?;
    }
    let gale = Gale { binary: gale, cache: None };
    if wants(Part::Processes) {
        job.processes(&gale, rounds)?;
    }
    if wants(Part::Cluster) {
        cluster::measure(&gale, rounds);
    }
    if wants(Part::State) {
        job.exact(rounds)?;
        state::measure(&gale, rounds)?;
    }
    if wants(Part::Spilling) {
        spilling::measure(&gale, &peers)?;
    }
    if wants(Part::Moves) {
        moves::KEYS.into_iter().try_for_each(|keys| moves::measure(&gale, keys, rounds))?;
    }
    if wants(Part::Storage) {
        storage::measure(&gale)?;
    }
    if wants(Part::Queries) {
        queries::measure(&gale)?;
    }
    if wants(Part::Requests) {
        requests::measure(&gale, rounds)?;
    }
    if wants(Part::Windows) {
        windows::measure(&gale, rounds)?;
    }
    if wants(Part::Select) {
        select::measure(&gale, rounds)?;
    }
    if wants(Part::Lookup) {
        lookup::measure(&gale, rounds)?;
    }
    if wants(Part::Join) {
        orders::join(&gale, rounds)?;
    }
    if wants(Part::AsOf) {
        changes::as_of(&gale, rounds)?;
    }
    if wants(Part::Postgres) {
        changes::postgres(&gale, rounds)?;
    }
    if wants(Part::Pattern) {
        orders::pattern(&gale, rounds)?;
    }
    if wants(Part::Readers) {
        readers::files(&gale, rounds)?;
    }
    if wants(Part::Kafka) {
        readers::kafka(&gale, rounds)?;
    }
    if wants(Part::Schemas) {
        schemas::measure(&gale, rounds)?;
    }
    if wants(Part::Calls) {
        calls::measure(&gale, rounds)?;
    }
    if wants(Part::Tables) {
        tables::measure(&gale, rounds)?;
    }
    if wants(Part::Planning) {
        planning::measure(rounds)?;
    }
    Ok(())
}

/// Prints one figure beside its target.
fn verdict(what: &str, figure: String, target: &str, is_met: bool) {
    println!("{what:<44} {figure:>26}   {target:<22} {}", if is_met { "met" } else { "MISSED" });
}

fn figure(what: &str, figure: String) {
    println!("{what:<44} {figure:>26}");
}

/// Each round has the peak in MB for some input, and for ten times that.
fn report_growth(what: &str, peaks: &[[f64; 2]]) {
    report_peak(&format!("memory of {what}"), peaks);
}

fn report_peak(what: &str, peaks: &[[f64; 2]]) {
    let of = |pick: fn(&[f64; 2]) -> f64| spread(peaks.iter().map(pick));
    figure(&format!("peak {what}"), with_range(of(|it| it[0]), 0, " MB"));
    let growth = of(|it| it[1] / it[0]);
    verdict(
        "  at ten times the input",
        with_range(growth, 2, " times"),
        "at most 1.25",
        growth[1] <= 1.25,
    );
}

/// The least, the median and the greatest of some samples.
fn spread(samples: impl IntoIterator<Item = f64>) -> [f64; 3] {
    let mut samples: Vec<f64> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    let last = samples.len() - 1;
    [samples[0], samples[last / 2].midpoint(samples[last.div_ceil(2)]), samples[last]]
}

fn with_range([least, median, greatest]: [f64; 3], decimals: usize, unit: &str) -> String {
    format!("{median:.decimals$}{unit} ({least:.decimals$} to {greatest:.decimals$})")
}

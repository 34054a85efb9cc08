//! What is raced, on what input, and what one run of it gives.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::warm_up;

pub const SENSORS: usize = 35_000;
pub const READINGS_PER_MINUTE: usize = SENSORS * 12;

const RECORDS: usize = 100_000;
const RECORD_BYTES: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
pub enum Job {
    WordCount,
    TwoWorkers,
    PassThrough,
    Latency,
    Python,
    Exact,
    Windows,
    Gaps,
    Jar,
    JarGaps,
}

impl Job {
    pub fn name(self) -> String {
        self.to_possible_value().map(|it| it.get_name().into()).unwrap_or_default()
    }

    pub fn is_flinks(self) -> bool {
        matches!(self, Self::Exact | Self::Windows)
    }

    pub fn is_gaps(self) -> bool {
        matches!(self, Self::Gaps | Self::JarGaps)
    }

    pub fn peer(self) -> &'static str {
        if self.is_flinks() { "Flink" } else { "Storm" }
    }

    pub fn workers(self) -> u32 {
        if matches!(self, Self::TwoWorkers | Self::Jar) { 2 } else { 1 }
    }
}

/// A *unit* is a word where words are counted, and else a record.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// Units a second.
    pub rate: f64,
    /// For one unit, over all processes.
    pub cpu_nanos: f64,
    pub memory_mb: f64,
    pub p99_ms: Option<f64>,
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rate, cpu_nanos, memory_mb, p99_ms } = self;
        write!(f, "{rate:.0} a second, {cpu_nanos:.0} ns of CPU each, {memory_mb:.0} MB")?;
        p99_ms.map_or(Ok(()), |p99| write!(f, ", p99 {p99:.2} ms"))
    }
}

/// A *pass* is one reading of a job's file, or for windows a minute of readings.
pub struct Inputs {
    folder: TempDir,
    lines: usize,
    words: HashMap<String, u64>,
    endings: HashMap<String, u64>,
}

impl Inputs {
    pub fn prepare(book: &Path) -> anyhow::Result<Self> {
        let text =
            fs::read_to_string(book).with_context(|| format!("cannot read {}", book.display()))?;
        let words = tally(text.trim_start_matches('\u{feff}').split_whitespace());
        ensure!(!words.is_empty(), "{} has no words", book.display());
        let mut rng = fastrand::Rng::with_seed(1);
        let record = |_| (0..RECORD_BYTES).map(|_| rng.alphanumeric()).collect();
        let records: Vec<String> = (0..RECORDS).map(record).collect();
        let endings = tally(records.iter().map(|record| &record[RECORD_BYTES - 1..]));
        let inputs = Self { folder: TempDir::new()?, lines: text.lines().count(), words, endings };
        fs::write(inputs.file(Job::WordCount), &text)?;
        fs::write(inputs.file(Job::PassThrough), records.join("\n") + "\n")?;
        Ok(inputs)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn file(&self, job: Job) -> PathBuf {
        self.path(if job == Job::PassThrough { "records.txt" } else { "book.txt" })
    }

    /// What one pass adds to the output.
    pub fn totals(&self, job: Job) -> &HashMap<String, u64> {
        if job == Job::PassThrough { &self.endings } else { &self.words }
    }

    pub fn units_per_pass(&self, job: Job) -> f64 {
        match job {
            Job::Windows => READINGS_PER_MINUTE as f64,
            _ => self.totals(job).values().sum::<u64>() as f64,
        }
    }

    pub fn units_per_record(&self, job: Job) -> f64 {
        match job {
            Job::Windows | Job::PassThrough => 1.0,
            _ => self.units_per_pass(job) / self.lines as f64,
        }
    }
}

fn tally<'a>(words: impl Iterator<Item = &'a str>) -> HashMap<String, u64> {
    let mut totals = HashMap::new();
    words.for_each(|word| *totals.entry(word.to_owned()).or_default() += 1);
    totals
}

/// Finds how many passes fill a time, for an engine that must be told before it starts.
#[derive(Default)]
pub struct Lengths(BTreeMap<Job, f64>);

impl Lengths {
    /// `run` gives its seconds too, and no sample if the engine was not warm for long enough, which
    /// lengthens the next run. A job's first run fills caches and does not count, nor does
    /// one that was much too short.
    pub fn fill(
        &mut self,
        job: Job,
        mut seconds: f64,
        mut run: impl FnMut(u64) -> anyhow::Result<(Option<Sample>, f64)>,
    ) -> anyhow::Result<Sample> {
        const FIRST_PASSES: f64 = 16.0;
        loop {
            let passes = self.0.get(&job).map_or(FIRST_PASSES, |pace| pace * seconds).ceil();
            let (sample, took) = run(passes as u64)?;
            let is_first = self.0.insert(job, passes / took).is_none();
            match sample {
                _ if is_first || took <= seconds * 0.6 => {}
                Some(sample) => return Ok(sample),
                None => seconds = seconds.max(took) * 1.5,
            }
            ensure!(seconds < warm_up::LONGEST * 1.5, "its rate does not become steady");
        }
    }
}

//! The word-count example, beside the plain loop.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gale_testbed::{Cluster, Gale, Layout, wait_for};
use serde::Deserialize;
use tempfile::TempDir;

use crate::process::{self, Cost};
use crate::{figure, spread, verdict, with_range};

const TOPOLOGY: &str = "topologies/word-count/topology.yaml";
const EXACT_TOPOLOGY: &str = "topologies/exact-word-count/topology.yaml";
const LATENCY_SECONDS: f64 = 10.0;

pub struct WordCount {
    gale: PathBuf,
    input: PathBuf,
    repeat: u64,
    /// In one pass over the input.
    lines: u64,
    words: u64,
    scratch: TempDir,
}

impl WordCount {
    pub fn prepare(gale: &Path, input: &Path, wanted: u64) -> anyhow::Result<Self> {
        let text = fs::read_to_string(input)
            .with_context(|| format!("cannot read {}", input.display()))?;
        let words = text.trim_start_matches('\u{feff}').split_whitespace().count() as u64;
        ensure!(words > 0, "{} has no words", input.display());
        let (lines, repeat) = (text.lines().count() as u64, wanted.div_ceil(words));
        let job = Self {
            gale: gale.into(),
            input: input.into(),
            repeat,
            lines,
            words,
            scratch: TempDir::new()?,
        };
        // Fills the caches of built and compiled code.
        job.gale(input, 1, &[])?;
        println!("{} read {repeat} times: {} words\n", input.display(), words * repeat);
        Ok(job)
    }

    /// The runs take turns, and ratios are taken within a round, so that a drift cancels. Gives the
    /// median peak memory of the tracked runs.
    pub fn throughput(&self, rounds: u32) -> anyhow::Result<f64> {
        let mut all = Vec::new();
        for _ in 0..rounds {
            let mut plain = Command::new(std::env::current_exe()?);
            plain.arg("plain").arg(&self.input).arg(self.repeat.to_string()).arg(self.output());
            let (plain, expected) = (process::run(&mut plain)?, self.totals()?);
            let checked = |extra: &[&str]| {
                let cost = self.gale(&self.input, self.repeat, extra)?;
                ensure!(self.totals()? == expected, "Gale's counts differ from the loop's");
                Ok(cost)
            };
            all.push([
                plain,
                checked(&[])?,
                checked(&["--set=guarantee=at-most-once"])?,
                checked(&["--workers=2"])?,
            ]);
        }
        let over = |of: &dyn Fn(&[Cost; 4]) -> f64| spread(all.iter().map(of));
        let words = (self.words * self.repeat) as f64;
        let names = ["plain loop", "Gale", "Gale at-most-once", "Gale on 2 workers"];
        for (index, name) in names.iter().enumerate() {
            let nanos = over(&|round| round[index].cpu * 1e9 / words);
            figure(&format!("CPU per word, {name}"), with_range(nanos, 1, " ns"));
        }
        figure(
            "words a second, Gale",
            with_range(over(&|round| words / round[1].wall / 1e6), 1, " M"),
        );

        let ratio = over(&|round| round[1].cpu / round[0].cpu);
        verdict(
            "CPU per word, Gale over the loop",
            with_range(ratio, 2, ""),
            "at most 4.5",
            ratio[1] <= 4.5,
        );
        let cores = over(&|round| round[1].cpu / round[1].wall);
        verdict("cores busy", with_range(cores, 2, ""), "at least 1.8", cores[1] >= 1.8);
        let extra = over(&|round| (round[1].cpu / round[2].cpu - 1.0) * 100.0);
        verdict(
            "CPU that tracking adds",
            with_range(extra, 1, "%"),
            "at most 20%",
            extra[1] <= 20.0,
        );
        Ok(over(&|round| round[1].peak_mb)[1])
    }

    /// The example that keeps its counts in state, beside the one that does not.
    pub fn exact(&self, rounds: u32) -> anyhow::Result<()> {
        self.run(EXACT_TOPOLOGY, &self.input, 1, &[])?;
        let round = |_| {
            let (plain, expected) = (self.gale(&self.input, self.repeat, &[])?, self.totals()?);
            let exact = self.run(EXACT_TOPOLOGY, &self.input, self.repeat, &[])?;
            ensure!(self.totals()? == expected, "the exact counts differ from the plain ones");
            Ok([
                (self.words * self.repeat) as f64 / exact.wall / 1e6,
                plain.wall / exact.wall * 100.0,
            ])
        };
        let all = (0..rounds).map(round).collect::<anyhow::Result<Vec<_>>>()?;
        figure(
            "words a second, exactly-once",
            with_range(spread(all.iter().map(|it| it[0])), 1, " M"),
        );
        let share = spread(all.iter().map(|it| it[1]));
        verdict(
            "of the plain word count's rate",
            with_range(share, 0, "%"),
            "at least 70%",
            share[1] >= 70.0,
        );
        Ok(())
    }

    pub fn memory(&self, peak_mb: f64) -> anyhow::Result<()> {
        verdict("peak memory", format!("{peak_mb:.1} MB"), "under 100 MB", peak_mb < 100.0);
        let longer = self.gale(&self.input, self.repeat * 10, &[])?.peak_mb;
        let is_flat = longer <= peak_mb * 1.1;
        verdict(
            "peak memory at ten times the input",
            format!("{longer:.1} MB"),
            "the same, within 10%",
            is_flat,
        );
        Ok(())
    }

    /// Each round finds the top rate for itself, since a shared machine's speed drifts.
    pub fn latency(&self, rounds: u32) -> anyhow::Result<()> {
        let (stats, mut all) = (self.scratch.path().join("stats.json"), Vec::new());
        for _ in 0..rounds {
            let timer = timer_lateness_ms();
            let rate = (self.lines * self.repeat) as f64
                / self.gale(&self.input, self.repeat, &[])?.wall
                / 2.0;
            let repeat = (rate * LATENCY_SECONDS / self.lines as f64).ceil() as u64;
            let extra = [
                format!("--set=lines_per_second={rate:.0}"),
                format!("--stats={}", stats.display()),
            ];
            let before = process::stolen_seconds()?;
            let wall = self.gale(&self.input, repeat, &[&extra[0], &extra[1]])?.wall;
            let stolen = (process::stolen_seconds()? - before) / wall * 100.0;
            let stats: serde_json::Value = serde_json::from_slice(&fs::read(&stats)?)?;
            let tree = |key| {
                stats["components"]["lines"]["latency_ms"][key].as_f64().context("no latency")
            };
            all.push([timer, tree("p50")?, tree("p99")?, rate / 1e3, stolen]);
        }
        figure(
            "half of the top rate",
            with_range(spread(all.iter().map(|round| round[3])), 0, " k lines/s"),
        );
        let stolen = spread(all.iter().map(|round| round[4]));
        figure("taken by the host meanwhile, of one core", with_range(stolen, 0, "%"));
        let names = ["a bare timer's p99 lateness", "p50 time for a tree", "p99 time for a tree"];
        for (index, name) in names.iter().enumerate() {
            figure(name, with_range(spread(all.iter().map(|round| round[index])), 2, " ms"));
        }
        let excess = spread(all.iter().map(|round| round[2] - round[0]));
        verdict(
            "p99 for a tree beyond the timer's",
            with_range(excess, 2, " ms"),
            "at most 5 ms",
            excess[1] <= 5.0,
        );
        Ok(())
    }

    /// The same job on a cluster, with one worker process and with two.
    pub fn processes(&self, gale: &Gale, rounds: u32) -> anyhow::Result<()> {
        let cluster = Cluster::start(gale, Layout { supervisors: 1, ..Layout::ON_ETCD });
        fs::copy(&self.input, cluster.path("in.txt"))?;
        let (topology, repeat) =
            (fs::canonicalize(TOPOLOGY)?, format!("--set=repeat={}", self.repeat));
        let daemons =
            cluster.nimbus.iter().map(|it| &it.process).chain([&cluster.machines[0].process]);
        let daemons: Vec<u32> = daemons.flatten().map(|process| process.child.id()).collect();
        let cpu =
            || daemons.iter().map(|&pid| process::cpu_seconds(pid)).sum::<anyhow::Result<f64>>();
        let nanos_per_word = |workers: &str| {
            let before = cpu()?;
            cluster
                .gale(&[
                    "submit",
                    &topology.to_string_lossy(),
                    "--fresh",
                    "--set=input=in.txt",
                    &repeat,
                    workers,
                ])
                .ok();
            let pids = cluster.workers();
            let status = cluster.gale(&["wait", "word-count", "--json"]).ok().json();
            let words = self.words * self.repeat;
            ensure!(
                status["components"]["count"]["received"] == words,
                "words were lost or repeated"
            );
            // A worker's time is counted once its supervisor has waited for it.
            for pid in pids {
                wait_for("a worker to exit", || {
                    (!Path::new(&format!("/proc/{pid}")).exists()).then_some(())
                });
            }
            Ok((cpu()? - before) * 1e9 / words as f64)
        };
        // Fills the supervisor's cache of compiled code.
        nanos_per_word("--workers=2")?;
        let all = (0..rounds)
            .map(|_| Ok([nanos_per_word("--workers=1")?, nanos_per_word("--workers=2")?]));
        let all = all.collect::<anyhow::Result<Vec<_>>>()?;
        for (index, name) in
            ["CPU per word, one worker process", "CPU per word, two"].iter().enumerate()
        {
            figure(name, with_range(spread(all.iter().map(|round| round[index])), 1, " ns"));
        }
        let ratio = spread(all.iter().map(|[one, two]| two / one));
        verdict("two processes over one", with_range(ratio, 2, ""), "at most 1.5", ratio[1] <= 1.5);
        Ok(())
    }

    pub fn start(&self) -> anyhow::Result<()> {
        let input = self.scratch.path().join("line.txt");
        fs::write(&input, "Call me Ishmael.\n")?;
        let runs = (0..21).map(|_| Ok(self.gale(&input, 1, &[])?.wall * 1e3));
        let millis = spread(runs.collect::<anyhow::Result<Vec<_>>>()?);
        verdict(
            "a run of one line",
            with_range(millis, 0, " ms"),
            "under 150 ms",
            millis[1] < 150.0,
        );
        Ok(())
    }

    fn gale(&self, input: &Path, repeat: u64, extra: &[&str]) -> anyhow::Result<Cost> {
        self.run(TOPOLOGY, input, repeat, extra)
    }

    fn run(
        &self,
        topology: &str,
        input: &Path,
        repeat: u64,
        extra: &[&str],
    ) -> anyhow::Result<Cost> {
        let mut gale = Command::new(&self.gale);
        gale.args(["run", topology]).args(extra).arg(format!("--set=repeat={repeat}"));
        gale.arg(format!("--set=input={}", input.display()))
            .arg(format!("--set=output={}", self.output().display()));
        process::run(&mut gale)
    }

    fn output(&self) -> PathBuf {
        self.scratch.path().join("counts.jsonl")
    }

    /// Each word's last record in the output.
    fn totals(&self) -> anyhow::Result<HashMap<String, u64>> {
        #[derive(Deserialize)]
        struct Record {
            word: String,
            count: u64,
        }
        let records = BufReader::new(File::open(self.output())?).lines();
        records
            .map(|line| {
                Ok(serde_json::from_str(&line?).map(|Record { word, count }| (word, count))?)
            })
            .collect()
    }
}

/// How late a thread that sleeps until each millisecond wakes, with nothing else running.
fn timer_lateness_ms() -> f64 {
    let start = Instant::now();
    let lateness = (1..=3000).map(|tick| {
        let due = start + Duration::from_millis(tick);
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        due.elapsed()
    });
    let mut lateness: Vec<Duration> = lateness.collect();
    lateness.sort_unstable();
    lateness[lateness.len() * 99 / 100].as_secs_f64() * 1e3
}

//! The split bolt in each language, and through pystorm.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{figure, process, spread, verdict, with_range};

const SANDBOXED: [(&str, &str); 4] = [
    ("Rust", "topologies/word-count/split.rs"),
    ("Go", "bench/topologies/split-go"),
    ("JavaScript", "bench/topologies/split.js"),
    ("Python", "bench/topologies/split.py"),
];
const PYSTORM: &str = "pystorm==3.1.4";

/// Each timed run reads the input often enough to last about this long.
const RUN_SECONDS: f64 = 4.0;

/// Memory is compared between one task and one more than this, each after this long at full speed.
const MORE_TASKS: u32 = 4;
const WARM_UP: Duration = Duration::from_secs(8);

struct Subject<'a> {
    name: &'a str,
    gale: &'a Path,
    input: &'a Path,
    /// The keys that say what the bolt runs.
    source: Value,
    /// It has a cache of its own there, which starts empty.
    scratch: TempDir,
}

pub fn measure(gale: &Path, input: &Path, rounds: u32) -> anyhow::Result<()> {
    let (input, packages) = (&fs::canonicalize(input)?, TempDir::new()?);
    let subject =
        |name, source| anyhow::Ok(Subject { name, gale, input, source, scratch: TempDir::new()? });
    let mut subjects = Vec::new();
    for (name, path) in SANDBOXED {
        subjects.push(subject(name, json!({ "code": fs::canonicalize(path)? }))?);
    }
    let mut pip = Command::new("python3");
    process::run(pip.args(["-m", "pip", "install", PYSTORM, "--target"]).arg(packages.path()))?;
    let path = format!("PYTHONPATH={}", packages.path().display());
    let resources = fs::canonicalize("bench/topologies/split-pystorm")?;
    let shell = json!({ "shell": ["env", path, "python3", "split.py"], "resources": resources });
    subjects.push(subject("pystorm", shell)?);

    for subject in &subjects {
        subject.starts()?;
    }
    throughput(&subjects, rounds)?;
    for subject in &subjects {
        let per_task =
            (subject.memory_mb(1 + MORE_TASKS)? - subject.memory_mb(1)?) / f64::from(MORE_TASKS);
        figure(&format!("memory per task, {}", subject.name), format!("{per_task:.1} MB"));
    }
    Ok(())
}

/// The runs take turns, and ratios are taken within a round, so that a drift cancels.
fn throughput(subjects: &[Subject<'_>], rounds: u32) -> anyhow::Result<()> {
    let repeats =
        subjects.iter().map(|it| Ok((RUN_SECONDS / it.run(2)?.seconds * 2.0).ceil() as u64));
    let (repeats, mut all) = (repeats.collect::<anyhow::Result<Vec<_>>>()?, Vec::new());
    for _ in 0..rounds {
        let runs = subjects.iter().zip(&repeats).map(|(subject, &repeat)| subject.run(repeat));
        let runs = runs.collect::<anyhow::Result<Vec<_>>>()?;
        let words = |(run, repeat): (&Run, &u64)| run.words / repeat;
        let words: Vec<u64> = runs.iter().zip(&repeats).map(words).collect();
        ensure!(words.iter().all(|count| *count == words[0]), "their words differ: {words:?}");
        all.push(runs.iter().map(|run| run.lines as f64 / run.seconds).collect::<Vec<_>>());
    }
    for (index, subject) in subjects.iter().enumerate() {
        let rate = spread(all.iter().map(|round| round[index] / 1e3));
        figure(&format!("lines a second, {}", subject.name), with_range(rate, 1, " k"));
    }
    let index_of = |name| subjects.iter().position(|it| it.name == name).context("no such subject");
    for (one, other, least) in [("Python", "pystorm", 5.0), ("Go", "Rust", 0.25)] {
        let (above, below) = (index_of(one)?, index_of(other)?);
        let ratio = spread(all.iter().map(|round| round[above] / round[below]));
        let (what, target) = (format!("{one} over {other}"), format!("at least {least}"));
        verdict(&what, with_range(ratio, 2, ""), &target, ratio[1] >= least);
    }
    Ok(())
}

struct Run {
    lines: u64,
    words: u64,
    /// From when its tasks had opened.
    seconds: f64,
}

/// Stopped when dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

impl Subject<'_> {
    fn starts(&self) -> anyhow::Result<()> {
        let name = self.name;
        figure(&format!("first tuple, cold, {name}"), format!("{:.1} s", self.first_tuple()?));
        let cached =
            spread((0..9).map(|_| self.first_tuple()).collect::<anyhow::Result<Vec<_>>>()?);
        let what = format!("first tuple, cached, {name}");
        verdict(&what, with_range(cached, 2, " s"), "under 1 s", cached[1] < 1.0);
        Ok(())
    }

    /// Seconds from starting `gale run` until it prints a word.
    fn first_tuple(&self) -> anyhow::Result<f64> {
        let (mut gale, mut line) = (self.command(1, 1, true)?, String::new());
        let start = Instant::now();
        let mut running = Running(gale.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
        BufReader::new(running.0.stdout.take().context("no output")?).read_line(&mut line)?;
        ensure!(line.contains("word"), "{} printed no word; try {gale:?}", self.name);
        Ok(start.elapsed().as_secs_f64())
    }

    fn run(&self, repeat: u64) -> anyhow::Result<Run> {
        let path = self.path("stats.json");
        process::run(self.command(repeat, 1, false)?.arg("--stats").arg(&path))?;
        let stats: Value = serde_json::from_slice(&fs::read(path)?)?;
        let count = |name: &str| stats["components"]["split"][name].as_u64().context("no count");
        let seconds = stats["elapsed_seconds"].as_f64().context("no time")?;
        Ok(Run { lines: count("acked")?, words: count("emitted")?, seconds })
    }

    fn memory_mb(&self, tasks: u32) -> anyhow::Result<f64> {
        let running =
            Running(self.command(1_000_000, tasks, false)?.stderr(Stdio::null()).spawn()?);
        std::thread::sleep(WARM_UP);
        process::share_of_memory_mb(running.0.id())
    }

    /// Unless the words are printed, nothing reads them, so that the bolt alone sets the pace.
    fn command(&self, repeat: u64, tasks: u32, prints: bool) -> anyhow::Result<Command> {
        let mut bolts = json!({ "split": self.source });
        for (key, value) in [
            ("parallelism", json!(tasks)),
            ("inputs", json!(["lines"])),
            ("emits", json!(["word"])),
        ] {
            bolts["split"][key] = value;
        }
        if prints {
            bolts["show"] = json!({ "use": "console", "inputs": ["split"] });
        }
        let options = json!({ "path": self.input, "format": "lines", "repeat": repeat });
        let spouts = json!({ "lines": { "use": "file", "with": options } });
        let topology = json!({ "name": "split", "spouts": spouts, "bolts": bolts });
        fs::write(self.path("topology.yaml"), topology.to_string())?;
        let mut gale = Command::new(self.gale);
        gale.arg("run").arg(self.path("topology.yaml")).env("GALE_CACHE_DIR", self.path("cache"));
        Ok(gale)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }
}

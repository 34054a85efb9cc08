//! Gale as a cluster like Storm's: etcd, Nimbus and a supervisor, with no setting changed.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Context;
use gale_testbed::{Cluster, Gale, Layout, Numbers};

use super::gaps::{self, Subject};
use super::job::{Inputs, Job, Lengths, SENSORS, Sample};
use super::{answers, meter};

pub struct GaleCluster<'a> {
    pub cluster: Cluster,
    inputs: &'a Inputs,
    seconds: f64,
    lengths: Lengths,
}

/// A job's topology, and its name.
pub fn topology(job: Job) -> (&'static str, &'static str) {
    match job {
        Job::PassThrough => ("bench/race/gale/pass-through.yaml", "pass-through"),
        Job::Python => ("bench/race/gale/python.yaml", "python"),
        Job::Exact => ("topologies/exact-word-count/topology.yaml", "exact-word-count"),
        Job::Windows => ("topologies/sensors/topology.yaml", "sensors"),
        _ => ("topologies/word-count/topology.yaml", "word-count"),
    }
}

/// As flags.
pub fn variables(inputs: &Inputs, job: Job, passes: u64, output: &Path) -> Vec<String> {
    let mut variables = match job {
        Job::Windows => {
            let late = format!("late={}", inputs.path("late.csv").display());
            vec![format!("sensors={SENSORS}"), format!("minutes={passes}"), "lag=3m".into(), late]
        }
        _ => vec![format!("input={}", inputs.file(job).display()), format!("repeat={passes}")],
    };
    variables.push(format!("output={}", output.display()));
    variables.iter().map(|it| format!("--set={it}")).collect()
}

impl<'a> GaleCluster<'a> {
    pub fn start(binary: &Path, inputs: &'a Inputs, seconds: f64) -> anyhow::Result<Self> {
        let layout = Layout { etcd: 1, supervisors: 0, ..Layout::SMALL };
        let mut cluster = Cluster::start(&Gale { binary: binary.into(), cache: None }, layout);
        let input = format!("--allow-dir={}", inputs.path("").display());
        cluster.add_supervisor(
            "a",
            &["--slots=4", "--allow-dir=.", "--allow-dir=/dev", "--allow-shell", &input],
        );
        Ok(Self { cluster, inputs, seconds, lengths: Lengths::default() })
    }

    pub fn run(&mut self, job: Job, offered: Option<f64>) -> anyhow::Result<Sample> {
        let (cluster, inputs, (file, name)) = (&self.cluster, self.inputs, topology(job));
        let (file, output) = (fs::canonicalize(file)?, cluster.path("output.csv"));
        let sample = self.lengths.fill(job, self.seconds, |passes| {
            let mut submit = cluster.command(&["submit", "--fresh"]);
            submit.arg(&file).arg(format!("--workers={}", job.workers()));
            submit.args(variables(inputs, job, passes, &output));
            submit.args(offered.map(|rate| format!("--set=lines_per_second={rate:.0}")));
            let ((status, took), usage) = meter::watch(&cluster.daemons(), || {
                let start = Instant::now();
                gale_testbed::Process::start(&mut submit).end_input().ok();
                (cluster.gale(&["wait", name, "--json"]).ok().json(), start.elapsed().as_secs_f64())
            });
            answers::check(inputs, job, passes, &output).context("Gale's answer is wrong")?;
            let units = inputs.units_per_pass(job) * passes as f64;
            let sample = Sample {
                rate: units / took,
                cpu_nanos: usage.cpu_seconds() * 1e9 / units,
                memory_mb: usage.peak_mb,
                p99_ms: offered.and(status["components"]["lines"]["latency_ms"]["p99"].as_f64()),
            };
            Ok((Some(sample), took))
        })?;
        eprintln!("{}, Gale: {sample}", job.name());
        Ok(sample)
    }
}

impl Subject for GaleCluster<'_> {
    fn folder(&self) -> PathBuf {
        self.cluster.path("")
    }

    fn submit(&self) -> anyhow::Result<()> {
        let rate = format!("--set=per_second={}", gaps::PER_SECOND);
        self.cluster.gale(&["submit", Numbers::FILE, "--fresh", &rate]).ok();
        Ok(())
    }

    fn rebalance(&self, args: &[&str]) -> anyhow::Result<()> {
        self.cluster.gale(&[&["rebalance", Numbers::NAME], args].concat()).ok();
        Ok(())
    }

    fn worker_of_first_file(&self) -> anyhow::Result<u32> {
        Ok(self.cluster.locate(&self.cluster.status(Numbers::NAME), "save", 0).1)
    }

    /// It also checks that no number was lost.
    fn kill(&self) -> anyhow::Result<()> {
        Numbers::in_folder(&self.folder()).finish(&self.cluster);
        (0..2).try_for_each(|task| {
            fs::remove_file(self.folder().join(format!("out-{task}.jsonl")))
        })?;
        Ok(())
    }
}

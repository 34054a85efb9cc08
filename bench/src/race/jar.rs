//! Runs the jobs of Storm's jar, on Storm or with `gale jar`.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gale_testbed::{Cluster, Process, wait_for};
use serde::Deserialize;

use super::gaps::{self, Subject};
use super::job::{Inputs, Job, Sample};
use super::tuning::Settings;
use super::{answers, meter, warm_up};

/// The name under which the jar submits each job.
pub const NAME: &str = "race";
/// The last totals pass two ticks on their way to the file.
const LAST_TOTALS: Duration = Duration::from_secs(20);

/// A cluster that can run the jar.
pub trait JarHost: Subject {
    fn daemons(&self) -> Vec<u32>;

    /// Runs the jar's `main` with these arguments.
    fn submit_jar(&self, args: &[String]) -> anyhow::Result<()>;
}

/// What the spout says when all its trees are complete.
#[derive(Deserialize)]
struct End {
    passes: u64,
    replays: u64,
    p99_ms: Option<f64>,
}

pub fn run(
    host: &dyn JarHost,
    (inputs, seconds): (&Inputs, u32),
    job: Job,
    settings: &Settings,
    offered: Option<f64>,
) -> anyhow::Result<Sample> {
    let kind = if matches!(job, Job::PassThrough | Job::Python) { job } else { Job::WordCount };
    let script = fs::canonicalize("bench/topologies/split-pystorm/split.py")?;
    let mut args = vec![
        format!("job={}", kind.name()),
        format!("input={}", inputs.file(job).display()),
        format!("python={}", script.display()),
        format!("seconds={}", seconds),
        format!("topology.workers={}", job.workers()),
    ];
    args.extend(offered.map(|rate| format!("per_second={rate:.0}")));
    args.extend(settings.iter().map(|(key, value)| match key.as_str() {
        "jvm" => format!("topology.worker.childopts={value}"),
        _ => format!("{key}={value}"),
    }));
    submit(host, &args)?;
    let pids = host.daemons();
    let (end, usage) = meter::watch(&pids, || {
        warm_up(host, seconds)?;
        let read = || fs::read(host.folder().join("end")).ok();
        let (began, limit) = (Instant::now(), Duration::from_secs(60 + u64::from(seconds)));
        anyhow::Ok(wait_for("the job to end", || {
            let end = read().and_then(|end| serde_json::from_slice::<End>(&end).ok());
            (end.is_some() || began.elapsed() > limit).then_some(end)
        }))
    });
    let end = end?.context("the job is stuck; Storm's logs are in the peers' folder")?;
    ensure!(end.replays == 0, "it replayed {} lines", end.replays);
    let (ended, output) = (Instant::now(), host.folder().join("output"));
    while let Err(error) = answers::check(inputs, job, end.passes, &output) {
        ensure!(ended.elapsed() < LAST_TOTALS, error.context("the answer is wrong"));
        sleep(Duration::from_millis(300));
    }
    host.kill()?;
    let units = inputs.units_per_record(job);
    let (sample, _) = usage.when_warm(&host.folder(), units, seconds.into());
    Ok(Sample { p99_ms: end.p99_ms, ..sample.context("the run was too short")? })
}

/// Waits until the job's rate is steady, and then tells its spout to begin the part that counts.
fn warm_up(host: &dyn JarHost, seconds: u32) -> anyhow::Result<()> {
    let (began, folder) = (Instant::now(), host.folder());
    while warm_up::steady_from(&warm_up::progress(&folder), seconds.into()).is_none() {
        let is_in_time = began.elapsed().as_secs_f64() < warm_up::LONGEST;
        ensure!(is_in_time, "the rate does not become steady");
        sleep(Duration::from_millis(250));
    }
    Ok(fs::write(folder.join("warm"), "")?)
}

fn submit(host: &dyn JarHost, args: &[String]) -> anyhow::Result<()> {
    fs::remove_dir_all(host.folder()).ok();
    fs::create_dir(host.folder())?;
    host.submit_jar(&[&[format!("folder={}", host.folder().display())], args].concat())
}

pub fn submit_numbers(host: &dyn JarHost) -> anyhow::Result<()> {
    let rate = format!("per_second={}", gaps::PER_SECOND);
    submit(host, &["job=numbers".into(), "topology.workers=2".into(), rate])
}

/// The ids of the JVMs that have run a task of `save`, oldest first.
pub fn pids_of(host: &dyn JarHost, task: usize) -> Vec<u32> {
    let text = fs::read_to_string(host.folder().join(format!("pids-{task}")));
    text.unwrap_or_default().lines().flat_map(str::parse).collect()
}

pub struct JarOnGale<'a> {
    pub cluster: &'a Cluster,
    pub peers: &'a Path,
}

impl JarHost for JarOnGale<'_> {
    fn daemons(&self) -> Vec<u32> {
        self.cluster.daemons()
    }

    fn submit_jar(&self, args: &[String]) -> anyhow::Result<()> {
        let mut submit = self.cluster.command(&["jar"]);
        submit.arg(self.peers.join("storm/job.jar")).arg("Submit").args(args);
        Process::start(&mut submit).end_input().ok();
        Ok(())
    }
}

impl Subject for JarOnGale<'_> {
    fn folder(&self) -> PathBuf {
        self.cluster.path("job")
    }

    fn submit(&self) -> anyhow::Result<()> {
        submit_numbers(self)
    }

    fn rebalance(&self, args: &[&str]) -> anyhow::Result<()> {
        self.cluster.gale(&[&["rebalance", NAME], args].concat()).ok();
        Ok(())
    }

    fn worker_of_first_file(&self) -> anyhow::Result<u32> {
        Ok(self.cluster.locate(&self.cluster.status(NAME), "save", 0).1)
    }

    fn kill(&self) -> anyhow::Result<()> {
        self.cluster.gale(&["kill", NAME, "-w", "0"]).ok();
        wait_for("Gale's workers to end", || self.cluster.workers().is_empty().then_some(()));
        Ok(())
    }
}

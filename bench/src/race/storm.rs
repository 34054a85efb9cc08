//! Storm's real daemons: ZooKeeper, Nimbus and a supervisor.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gale_testbed::{Process, wait_for};
use serde::Deserialize;
use tempfile::TempDir;

use super::gaps::{self, Subject};
use super::job::{Inputs, Job, Sample};
use super::tuning::Settings;
use super::{answers, meter, warm_up};
use crate::process;

const NAME: &str = "race";
const ZOOKEEPER_PORT: u16 = 2181;
const NIMBUS_PORT: u16 = 6627;

/// The last totals pass two ticks on their way to the file.
const LAST_TOTALS: Duration = Duration::from_secs(20);

pub struct Storm<'a> {
    peers: &'a Path,
    inputs: &'a Inputs,
    seconds: u32,
    /// The supervisor is last.
    daemons: Vec<Process>,
    own: TempDir,
}

/// What the spout says when all its trees are complete.
#[derive(Deserialize)]
struct End {
    passes: u64,
    replays: u64,
    p99_ms: Option<f64>,
}

impl<'a> Storm<'a> {
    pub fn start(peers: &'a Path, inputs: &'a Inputs, seconds: u32) -> anyhow::Result<Self> {
        let mut storm = Self { peers, inputs, seconds, daemons: Vec::new(), own: TempDir::new()? };
        // The heaps are those that the `storm` script gives.
        for (class, heap, port) in [
            ("command.DevZookeeper", "-Xmx256m", Some(ZOOKEEPER_PORT)),
            ("daemon.nimbus.Nimbus", "-Xmx1024m", Some(NIMBUS_PORT)),
            ("daemon.supervisor.Supervisor", "-Xmx256m", None),
        ] {
            let daemon = Process::start(storm.java(class).args([heap, &qualified(class)]));
            storm.daemons.push(daemon);
            port.map(|port| wait_for(class, || TcpStream::connect(("localhost", port)).ok()));
        }
        Ok(storm)
    }

    pub fn run(
        &self,
        job: Job,
        settings: &Settings,
        offered: Option<f64>,
    ) -> anyhow::Result<Sample> {
        let kind = if matches!(job, Job::PassThrough | Job::Python) { job } else { Job::WordCount };
        let script = fs::canonicalize("bench/topologies/split-pystorm/split.py")?;
        let mut args = vec![
            format!("job={}", kind.name()),
            format!("input={}", self.inputs.file(job).display()),
            format!("python={}", script.display()),
            format!("seconds={}", self.seconds),
            format!("topology.workers={}", job.workers()),
        ];
        args.extend(offered.map(|rate| format!("per_second={rate:.0}")));
        args.extend(settings.iter().map(|(key, value)| match key.as_str() {
            "jvm" => format!("topology.worker.childopts={value}"),
            _ => format!("{key}={value}"),
        }));
        self.submit_with(&args)?;
        let pids: Vec<u32> = self.daemons.iter().map(|it| it.child.id()).collect();
        let (end, usage) = meter::watch(&pids, || {
            self.warm_up()?;
            let read = || fs::read(self.folder().join("end")).ok();
            let (began, limit) =
                (Instant::now(), Duration::from_secs(60 + u64::from(self.seconds)));
            anyhow::Ok(wait_for("Storm's job to end", || {
                let end = read().and_then(|end| serde_json::from_slice::<End>(&end).ok());
                (end.is_some() || began.elapsed() > limit).then_some(end)
            }))
        });
        let logs = self.peers.join("storm/logs");
        let end = end?.with_context(|| format!("Storm's job is stuck; see {}", logs.display()))?;
        ensure!(end.replays == 0, "Storm replayed {} lines", end.replays);
        let (ended, output) = (Instant::now(), self.folder().join("output"));
        while let Err(error) = answers::check(self.inputs, job, end.passes, &output) {
            ensure!(ended.elapsed() < LAST_TOTALS, error.context("Storm's answer is wrong"));
            sleep(Duration::from_millis(300));
        }
        self.kill()?;
        let units = self.inputs.units_per_record(job);
        let (sample, _) = usage.when_warm(&self.folder(), units, self.seconds.into());
        Ok(Sample { p99_ms: end.p99_ms, ..sample.context("the run was too short")? })
    }

    /// Waits until the job's rate is steady, and then tells its spout to begin the part that counts.
    fn warm_up(&self) -> anyhow::Result<()> {
        let (began, folder) = (Instant::now(), self.folder());
        while warm_up::steady_from(&warm_up::progress(&folder), self.seconds.into()).is_none() {
            let is_in_time = began.elapsed().as_secs_f64() < warm_up::LONGEST;
            ensure!(is_in_time, "Storm's rate does not become steady");
            sleep(Duration::from_millis(250));
        }
        Ok(fs::write(folder.join("warm"), "")?)
    }

    fn submit_with(&self, args: &[String]) -> anyhow::Result<()> {
        fs::remove_dir_all(self.folder()).ok();
        fs::create_dir(self.folder())?;
        let mut submit = self.java("submit");
        submit.arg(format!("-Dstorm.jar={}", self.peers.join("storm/job.jar").display()));
        submit.arg("Submit").arg(format!("folder={}", self.folder().display()));
        process::run(submit.args(args)).map(drop)
    }

    fn command(&self, class: &str, args: &[&str]) -> anyhow::Result<()> {
        process::run(self.java(class).arg(qualified(class)).args(args)).map(drop)
    }

    fn java(&self, log: &str) -> Command {
        let (home, own) = (self.peers.join("storm"), self.own.path().display());
        let (mut java, at) = (Command::new("java"), home.display());
        java.env("PYTHONPATH", self.peers.join("python")).current_dir(self.own.path());
        java.args(["-cp", &format!("{at}/lib/*:{at}/conf:{at}/job.jar")]).args([
            format!("-Dstorm.home={at}"),
            format!("-Dstorm.log.dir={at}/logs"),
            format!("-Dlogfile.name={log}.log"),
            format!("-Dlog4j.configurationFile={at}/log4j2/worker.xml"),
            format!(
                "-Dstorm.options=storm.local.dir={own}/local,dev.zookeeper.path={own}/zookeeper"
            ),
        ]);
        java
    }

    /// The ids of the workers that have run a task of `save`, oldest first.
    fn pids_of(&self, task: usize) -> Vec<u32> {
        let text = fs::read_to_string(self.folder().join(format!("pids-{task}")));
        text.unwrap_or_default().lines().flat_map(str::parse).collect()
    }
}

impl Subject for Storm<'_> {
    fn folder(&self) -> PathBuf {
        self.own.path().join("job")
    }

    fn submit(&self) -> anyhow::Result<()> {
        let rate = format!("per_second={}", gaps::PER_SECOND);
        self.submit_with(&["job=numbers".into(), "topology.workers=2".into(), rate])
    }

    fn rebalance(&self, args: &[&str]) -> anyhow::Result<()> {
        let starts = || self.pids_of(0).len() + self.pids_of(1).len();
        let before = starts();
        self.command("command.Rebalance", &[&[NAME], args].concat())?;
        wait_for("Storm to start a worker", || (starts() > before).then_some(()));
        Ok(())
    }

    fn worker_of_first_file(&self) -> anyhow::Result<u32> {
        self.pids_of(0).pop().context("`save` has not started")
    }

    fn kill(&self) -> anyhow::Result<()> {
        self.command("command.KillTopology", &[NAME, "-w", "0"])?;
        let supervisor = self.daemons.last().context("no supervisor")?.child.id();
        let is_alone = || process::family(&[supervisor]).len() == 1;
        wait_for("Storm's workers to end", || is_alone().then_some(()));
        Ok(())
    }
}

fn qualified(class: &str) -> String {
    format!("org.apache.storm.{class}")
}

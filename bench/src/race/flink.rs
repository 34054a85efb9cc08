//! Flink, with its JobManager and TaskManager in one JVM.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use gale_testbed::Process;
use tempfile::TempDir;

use super::job::{Inputs, Job, Lengths, SENSORS, Sample};
use super::tuning::Settings;
use super::{answers, meter};

pub struct Flink<'a> {
    peers: &'a Path,
    inputs: &'a Inputs,
    seconds: f64,
    lengths: Lengths,
}

impl<'a> Flink<'a> {
    pub fn new(peers: &'a Path, inputs: &'a Inputs, seconds: f64) -> Self {
        Self { peers, inputs, seconds, lengths: Lengths::default() }
    }

    pub fn run(&mut self, job: Job, settings: &Settings) -> anyhow::Result<Sample> {
        let (home, inputs) = (self.peers.join("flink"), self.inputs);
        // Its input has a fixed length, so that must leave room for a warm-up.
        self.lengths.fill(job, self.seconds * 3.5, |passes| {
            let (folder, mut java, at) = (TempDir::new()?, Command::new("java"), home.display());
            java.args(settings.get("jvm").iter().flat_map(|flags| flags.split(' ')));
            java.args(["-cp", &format!("{at}/lib/*:{at}/job.jar"), "Run"]).args([
                format!("job={}", job.name()),
                format!("folder={}", folder.path().display()),
                format!("input={}", inputs.file(job).display()),
                format!("sensors={SENSORS}"),
                format!("passes={passes}"),
            ]);
            java.args(settings.iter().map(|(key, value)| format!("{key}={value}")));
            let flink = Process::start(&mut java);
            let (ended, usage) = meter::watch(&[flink.child.id()], || flink.wait());
            ensure!(ended.code == Some(0), "Flink failed:\n{}", ended.stderr);
            answers::check(inputs, job, passes, &folder.path().join("output"))
                .context("Flink's answer is wrong")?;
            Ok(usage.when_warm(folder.path(), inputs.units_per_record(job), self.seconds))
        })
    }
}

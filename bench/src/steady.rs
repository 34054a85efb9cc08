//! Topologies that never end, watched through /proc: do they stay idle, and does memory stay flat?

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, ensure};

use crate::{process, verdict};

const WARM_UP: Duration = Duration::from_secs(4);
const WATCH: Duration = Duration::from_secs(12);

struct Sample {
    cpu_seconds: f64,
    peak_mb: f64,
}

pub fn measure(gale: &Path) -> anyhow::Result<()> {
    let [before, after] = watch(gale, "idle", &[])?;
    let share = (after.cpu_seconds - before.cpu_seconds) / WATCH.as_secs_f64() * 100.0;
    verdict("200 idle tasks", format!("{share:.2}% of a core"), "under 2%", share < 2.0);

    let never_acks = ["--set=bolt=NeverAcks", "--set=timeout=200ms"];
    let untracked = ["--set=bolt=NeverAcks", "--set=guarantee=at-most-once"];
    let cases = [
        ("a slow bolt", &[][..]),
        ("a bolt that never acks", &never_acks),
        ("the same, at-most-once", &untracked),
    ];
    for (name, extra) in cases {
        let [before, after] = watch(gale, "overload", extra)?.map(|sample| sample.peak_mb);
        let figure = format!("{before:.1} MB, then {after:.1}");
        verdict(
            &format!("peak memory, {name}"),
            figure,
            "the same, within 10%",
            after <= before * 1.1,
        );
    }
    Ok(())
}

fn watch(gale: &Path, topology: &str, extra: &[&str]) -> anyhow::Result<[Sample; 2]> {
    let file = format!("bench/topologies/{topology}.yaml");
    process::run(Command::new(gale).args(["build", &file]))?;
    let mut command = Command::new(gale);
    let mut child = command
        .args(["run", &file])
        .args(extra)
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let [before, after] = [WARM_UP, WATCH].map(|time| {
        sleep(time);
        sample(child.id())
    });
    ensure!(child.try_wait()?.is_none(), "{command:?} ended by itself");
    child.kill()?;
    child.wait()?;
    Ok([before?, after?])
}

fn sample(pid: u32) -> anyhow::Result<Sample> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    let peak: f64 = peak.context("no VmHWM")?.trim().parse()?;
    Ok(Sample { cpu_seconds: process::cpu_seconds(pid)?, peak_mb: peak * 1024.0 / 1e6 })
}

//! How much storage the checkpoints of spilled state take during an hour of steady updates.

use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::ensure;
use gale_testbed::{Gale, Process};
use tempfile::TempDir;

use crate::{figure, process, verdict};

const KEYS: u64 = 2_000_000;

/// Each key is updated 18 times.
const UPDATES_PER_SECOND: u64 = 10_000;
const TIME: Duration = Duration::from_secs(3600);

pub fn measure(gale: &Gale) -> anyhow::Result<()> {
    let folder = TempDir::new()?;
    let command = |data: &str, variables: &[String]| {
        let mut run = Command::new(&gale.binary);
        run.args(["run", crate::state::TOPOLOGY, "--set=output=/dev/null", "--data-dir"]);
        run.arg(folder.path().join(data)).arg(format!("--set=keys={KEYS}"));
        run.args(variables.iter().map(|it| format!("--set={it}")));
        run
    };
    let stored = |data: &str| bytes_in(&folder.path().join(data).join("checkpoints"));

    // Keys that are written once and never spill leave one record each in storage.
    let (once, small) = (format!("count={KEYS}"), "state_memory=8MiB".to_owned());
    process::run(&mut command("live", std::slice::from_ref(&once)))?;
    let live = stored("live")? as f64;

    process::run(&mut command("steady", &[once, small.clone()]))?;
    let pace = format!("per_second={UPDATES_PER_SECOND}");
    let (mut run, start) = (Process::start(&mut command("steady", &[pace, small])), Instant::now());
    let (mut last, mut peak) = (0.0, 0f64);
    while start.elapsed() < TIME {
        sleep(Duration::from_millis(700));
        ensure!(run.child.try_wait()?.is_none(), "it has stopped");
        last = stored("steady")? as f64 / live;
        peak = peak.max(last);
    }
    figure("live state", format!("{:.0} MB", live / 1e6));
    verdict("storage after an hour", format!("{last:.2} times"), "within 3 times", last <= 3.0);
    figure("the most meanwhile", format!("{peak:.2} times"));
    Ok(())
}

/// Files come and go meanwhile.
pub fn bytes_in(folder: &Path) -> io::Result<u64> {
    let sizes =
        fs::read_dir(folder)?.flatten().filter_map(|entry| match entry.metadata().ok()? {
            found if found.is_dir() => bytes_in(&entry.path()).ok(),
            found => Some(found.len()),
        });
    Ok(sizes.sum())
}

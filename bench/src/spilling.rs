//! State that is ten and more times its budget, and what a key costs in a built-in.

use std::fs;
use std::process::Command;

use anyhow::ensure;
use gale_testbed::Gale;
use tempfile::TempDir;

use crate::scratch::Scratch;
use crate::{figure, process, verdict};

const KEYS: [u64; 2] = [5_000_000, 50_000_000];
const UPDATES: u64 = 10_000_000;
const MOST_MB: f64 = 500.0;

const BUILT_IN_KEYS: u64 = 20_000_000;
const MOST_BYTES_PER_KEY: f64 = 100.0;

pub fn measure(gale: &Gale) -> anyhow::Result<()> {
    KEYS.into_iter().try_for_each(|keys| count(gale, keys))?;
    ["key-windows", "key-dedupe"].into_iter().try_for_each(|it| bytes_per_key(gale, it))
}

/// Each run goes on from the checkpoint of the one before, so its time includes a restore.
fn count(gale: &Gale, keys: u64) -> anyhow::Result<()> {
    let (folder, mut count, mut peak_mb) = (TempDir::new()?, 0, 0f64);
    let output = folder.path().join("gaps.jsonl");
    for (what, tuples, is_zipf) in
        [("new keys", keys, false), ("uniform", UPDATES, false), ("Zipf", UPDATES, true)]
    {
        count += tuples;
        let mut run = Command::new(&gale.binary);
        run.args(["run", crate::state::TOPOLOGY, "--set=state_memory=256MiB", "--data-dir"]);
        run.arg(folder.path().join("data")).args([
            format!("--set=keys={keys}"),
            format!("--set=count={count}"),
            format!("--set=is_zipf={is_zipf}"),
            format!("--set=output={}", output.display()),
        ]);
        let cost = process::run(&mut run)?;
        let lines = fs::read_to_string(&output)?.lines().count() as u64;
        ensure!(lines == count / 1000, "tuples were lost or repeated");
        figure(
            &format!("{keys} keys, {what}"),
            format!("{:.2} M/s", tuples as f64 / cost.wall / 1e6),
        );
        peak_mb = peak_mb.max(cost.peak_mb);
    }
    verdict(
        "peak memory",
        format!("{peak_mb:.0} MB"),
        &format!("under {MOST_MB} MB"),
        peak_mb < MOST_MB,
    );
    Ok(())
}

/// The whole process counts, with a budget so large that nothing spills.
fn bytes_per_key(gale: &Gale, topology: &str) -> anyhow::Result<()> {
    let scratch = Scratch::new(gale)?;
    let mut run = scratch.command(topology, &[("count", &BUILT_IN_KEYS.to_string())]);
    let bytes = process::own_peak_mb(&mut run)? * 1e6 / BUILT_IN_KEYS as f64;
    scratch.check((0..BUILT_IN_KEYS).step_by(1_000_000).map(|n| n.to_string()))?;
    let target = format!("under {MOST_BYTES_PER_KEY} bytes");
    verdict(
        &format!("a key in {topology}"),
        format!("{bytes:.0} bytes"),
        &target,
        bytes < MOST_BYTES_PER_KEY,
    );
    Ok(())
}

//! What much state costs: memory, and a checkpoint's stall.

use std::fs;
use std::process::Command;

use anyhow::ensure;
use gale_testbed::Gale;
use tempfile::TempDir;

use crate::{figure, process, spread, verdict, with_range};

pub const TOPOLOGY: &str = "bench/topologies/keys.yaml";
const MANY_KEYS: u64 = 10_000_000;

/// An int for the key, and one for its count.
const RAW_BYTES: f64 = 16.0;

const CHANGES_PER_SECOND: u64 = 500_000;
const SECONDS: u64 = 20;

pub fn measure(gale: &Gale, rounds: u32) -> anyhow::Result<()> {
    let folder = TempDir::new()?;
    let output = folder.path().join("gaps.jsonl");
    let run = |count: u64, extra: &[&str]| {
        let mut run = Command::new(&gale.binary);
        run.args(["run", TOPOLOGY, "--data-dir"]).arg(folder.path().join("state")).args(extra);
        run.args([
            format!("--set=keys={MANY_KEYS}"),
            format!("--set=count={count}"),
            format!("--set=output={}", output.display()),
        ]);
        fs::write(&output, "")?;
        process::run(&mut run)
    };
    let (mut peak_mb, mut stalls) = (run(MANY_KEYS, &[])?.peak_mb, Vec::new());
    let (mut usual, stolen) = (Vec::new(), process::stolen_seconds()?);
    for round in 1..=u64::from(rounds) {
        let pace = [&*format!("--set=per_second={CHANGES_PER_SECOND}"), "--set=is_timed=true"]
            .map(String::from);
        let cost = run(MANY_KEYS + round * CHANGES_PER_SECOND * SECONDS, &[&pace[0], &pace[1]])?;
        peak_mb = peak_mb.max(cost.peak_mb);
        let gaps = serde_json::Deserializer::from_slice(&fs::read(&output)?)
            .into_iter::<serde_json::Value>()
            .map(|it| Ok(it?["gap_ms"].as_f64()))
            .collect::<anyhow::Result<Option<Vec<_>>>>()?;
        let gaps = gaps.unwrap_or_default();
        ensure!(
            gaps.len() as u64 == CHANGES_PER_SECOND * SECONDS / 1000,
            "tuples were lost or repeated"
        );
        // There is a checkpoint each second.
        let seconds = gaps.chunks(CHANGES_PER_SECOND as usize / 1000);
        usual.push(spread(seconds.map(|second| spread(second.iter().copied())[2]))[1]);
        stalls.push(spread(gaps)[2]);
    }
    let stalls = spread(stalls);
    verdict(
        "longest stall, with 10 million keys",
        with_range(stalls, 0, " ms"),
        "under 50 ms",
        stalls[1] < 50.0,
    );
    figure("the median second's longest stall", with_range(spread(usual), 0, " ms"));
    figure(
        "time that the host took meanwhile",
        format!("{:.1} s", process::stolen_seconds()? - stolen),
    );
    figure("peak memory", format!("{peak_mb:.0} MB"));
    let (per_key, most) = (peak_mb * 1e6 / MANY_KEYS as f64, 1.5 * RAW_BYTES + 64.0);
    verdict(
        "for each key",
        format!("{per_key:.0} bytes"),
        &format!("under {most} bytes"),
        per_key < most,
    );
    Ok(())
}

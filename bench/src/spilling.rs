//! State that is several times its budget, beside Flink with RocksDB, and what a key costs in a built-in.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use gale_testbed::Gale;
use tempfile::TempDir;

use crate::scratch::Scratch;
use crate::{figure, process, verdict};

const KEYS: [u64; 2] = [5_000_000, 50_000_000];
const UPDATES: u64 = 5_000_000;
const PHASES: [&str; 3] = ["new keys", "uniform", "Zipf"];
const MOST_MB: f64 = 500.0;
const TASKS: u64 = 2;

/// RocksDB gets the same memory as Gale's state. Its other settings are those that Flink's manual
/// gives for state whose filters and indexes crowd the cache.
const FLINK: &[&str] = &[
    "state.backend.type=rocksdb",
    "execution.checkpointing.incremental=true",
    "taskmanager.memory.managed.size=256m",
    "state.backend.rocksdb.use-bloom-filter=true",
    "state.backend.rocksdb.memory.partitioned-index-filters=true",
    "state.backend.rocksdb.compression.per.level=NO_COMPRESSION",
    "taskmanager.network.memory.buffer-debloat.enabled=true",
    "pipeline.object-reuse=true",
];

const BUILT_IN_KEYS: u64 = 20_000_000;
const MOST_BYTES_PER_KEY: f64 = 100.0;

/// Seconds, and how many tuples had been counted by then.
type Progress = Vec<(f64, u64)>;

/// `peers` is the folder that scripts/fetch-peers has filled.
pub fn measure(gale: &Gale, peers: &Path) -> anyhow::Result<()> {
    ["key-windows", "key-dedupe"].into_iter().try_for_each(|it| bytes_per_key(gale, it))?;
    for keys in KEYS {
        let (own, peak_mb) = count(gale, keys)?;
        // Flink can take hours, so Gale's figures do not wait for it.
        for (phase, own) in PHASES.into_iter().zip(own) {
            figure(&format!("{keys} keys, {phase}"), format!("{:.0} k/s", own / 1e3));
        }
        let target = format!("under {MOST_MB} MB");
        verdict("peak memory", format!("{peak_mb:.0} MB"), &target, peak_mb < MOST_MB);
        let (theirs, their_peak_mb) = count_in_flink(peers, keys)?;
        for ((phase, own), theirs) in PHASES.into_iter().zip(own).zip(theirs) {
            figure(&format!("Flink, {phase}"), format!("{:.0} k/s", theirs / 1e3));
            if keys == KEYS[1] && phase != PHASES[0] {
                verdict(
                    "  lead",
                    format!("{:.2} times", own / theirs),
                    "2 times",
                    own >= 2.0 * theirs,
                );
            }
        }
        figure("Flink's peak memory", format!("{their_peak_mb:.0} MB"));
    }
    Ok(())
}

/// Returns the rate of each phase, and the peak memory.
fn count(gale: &Gale, keys: u64) -> anyhow::Result<([f64; 3], f64)> {
    let folder = TempDir::new()?;
    let (output, mut run) = (folder.path().join("gaps.jsonl"), Command::new(&gale.binary));
    run.args(["run", crate::state::TOPOLOGY, "--set=state_memory=256MiB", "--data-dir"]);
    run.arg(folder.path().join("data")).args([
        format!("--set=keys={keys}"),
        format!("--set=tasks={TASKS}"),
        format!("--set=count={}", keys + 2 * UPDATES),
        format!("--set=zipf_from={}", keys + UPDATES),
        format!("--set=output={}", output.display()),
    ]);
    fs::write(&output, "")?;
    let is_over = AtomicBool::new(false);
    let (cost, progress) = thread::scope(|scope| {
        let progress = scope.spawn(|| follow_lines(&output, &is_over));
        let cost = process::run(&mut run);
        is_over.store(true, Relaxed);
        (cost, progress.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let peak_mb = cost?.peak_mb;
    Ok((rates(&progress?, keys)?, peak_mb))
}

/// Each line stands for a thousand tuples.
fn follow_lines(output: &Path, is_over: &AtomicBool) -> anyhow::Result<Progress> {
    let (mut file, start, mut progress, mut tuples) =
        (File::open(output)?, Instant::now(), vec![], 0);
    loop {
        let (is_last, mut text) = (is_over.load(Relaxed), String::new());
        file.read_to_string(&mut text)?;
        tuples += 1000 * text.matches('\n').count() as u64;
        progress.push((start.elapsed().as_secs_f64(), tuples));
        if is_last {
            return Ok(progress);
        }
        thread::sleep(Duration::from_millis(100));
    }
}

fn count_in_flink(peers: &Path, keys: u64) -> anyhow::Result<([f64; 3], f64)> {
    let (folder, home, mut run) = (TempDir::new()?, peers.join("flink"), Command::new("unshare"));
    // Flink listens on every address, so it gets a network with only loopback.
    run.args(["--user", "--map-root-user", "--net", "--uts", "sh", "-ec"]);
    run.args([
        r#"ip link set lo up; hostname localhost; exec "$@""#,
        "-",
        "java",
        "-Xmx512m",
        "-cp",
    ]);
    run.args([&format!("{0}/lib/*:{0}/job.jar", home.display()), "Run", "job=keys"]).args(FLINK);
    run.args([
        format!("folder={}", folder.path().display()),
        format!("io.tmp.dirs={}", folder.path().display()),
        format!("keys={keys}"),
        format!("tasks={TASKS}"),
        format!("passes={}", keys + 2 * UPDATES),
        format!("zipf_from={}", keys + UPDATES),
    ]);
    let peak_mb = process::run(&mut run)?.peak_mb;
    let lines = fs::read_to_string(folder.path().join("progress"))?;
    let progress = lines.lines().filter_map(|line| {
        let (millis, tuples) = line.split_once(' ')?;
        Some((millis.parse::<f64>().ok()? / 1e3, tuples.parse().ok()?))
    });
    Ok((rates(&progress.collect(), keys)?, peak_mb))
}

/// The rate of each phase, which leaves out starting and stopping.
fn rates(progress: &Progress, keys: u64) -> anyhow::Result<[f64; 3]> {
    let (all, counted) = (keys + 2 * UPDATES, progress.last().map_or(0, |it| it.1));
    ensure!(counted <= all, "tuples were repeated");
    let reached = |tuples| progress.iter().find(|it| it.1 >= tuples).context("tuples were lost");
    let marks =
        [reached(1)?, reached(keys)?, reached(keys + UPDATES)?, reached(all - 1000 * TASKS)?];
    Ok([0, 1, 2].map(|at| (marks[at + 1].1 - marks[at].1) as f64 / (marks[at + 1].0 - marks[at].0)))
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

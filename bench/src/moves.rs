//! How long output stops for when state moves or is restored, with little state and with much.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::ensure;
use gale_testbed::{Cluster, Gale, Layout, signal};

use crate::cluster::longest_pause;
use crate::{figure, spread, verdict, with_range};

pub const KEYS: [u64; 2] = [1_000_000, 50_000_000];
pub const NAME: &str = "keys";

/// A fraction of what the larger state can take, so that the old and the new tasks have time to spare.
const UPDATES_PER_SECOND: u64 = 20_000;

/// A worker counts as lost after this many seconds of silence.
const LEASE_SECONDS: f64 = 5.0;

pub fn measure(gale: &Gale, keys: u64, rounds: u32) -> anyhow::Result<()> {
    let mut cluster = Cluster::start(gale, Layout::ON_ETCD);
    fill(&cluster, keys)?;
    let output = cluster.path("gaps.jsonl");
    let written = || fs::metadata(&output).map_or(0, |file| file.len());

    let sizes = [["-n3", "-ecount=5"], ["-n2", "-ecount=2"]];
    let pauses = sizes.iter().cycle().take(2 * rounds as usize).map(|[workers, tasks]| {
        settle(&cluster);
        let rebalance = || drop(cluster.gale(&["rebalance", NAME, workers, tasks]).ok());
        longest_pause(written, rebalance).as_secs_f64() * 1e3
    });
    let pauses = spread(pauses);
    let what = format!("{keys} keys: pause for a rebalance");
    verdict(&what, with_range(pauses, 0, " ms"), "under 250 ms", pauses[1] < 250.0);

    let kills = spread((0..rounds).map(|_| {
        let (_, pid) = cluster.locate(&settle(&cluster), "count", 0);
        longest_pause(written, || signal(pid, libc::SIGKILL)).as_secs_f64()
    }));
    verdict(
        "  from a worker's kill to output",
        with_range(kills, 2, " s"),
        "under 2 s",
        kills[1] < 2.0,
    );

    let losses = spread((0..rounds).map(|_| {
        let (machine, _) = cluster.locate(&settle(&cluster), "count", 0);
        let pause = longest_pause(written, || cluster.kill_machine(machine));
        fs::remove_dir_all(cluster.own_folder(&cluster.machines[machine].name).join("workers"))
            .ok();
        cluster.restart_all();
        pause.as_secs_f64() - LEASE_SECONDS
    }));
    let what = "  from a lost machine's notice to output";
    verdict(what, with_range(losses, 2, " s"), "under 10 s", losses[1] < 10.0);

    let status = settle(&cluster);
    let on_disk = status["state_disk_bytes"].as_f64().unwrap_or(0.0);
    figure("  on the fullest worker's disk", format!("{:.0} MB", on_disk / 1e6));
    for key in [0, keys / 2, keys - 1] {
        let found = cluster.gale(&["query", NAME, "count", &key.to_string()]).ok().stdout;
        ensure!(found.lines().count() == 1, "the key {key} was lost");
    }
    Ok(())
}

/// Counts every key at full speed, and then goes on at a steady rate.
pub fn fill(cluster: &Cluster, keys: u64) -> anyhow::Result<()> {
    let topology = fs::canonicalize(crate::state::TOPOLOGY)?;
    let submit = |more: &[&str]| {
        let (keys, file) = (format!("--set=keys={keys}"), topology.to_string_lossy());
        let sizes = ["--workers=2", "--set=tasks=2", "--set=state_memory=256MiB"];
        cluster.gale(&[&["submit", &file, &keys], &sizes[..], more].concat()).ok();
    };
    submit(&[]);
    while cluster.status(NAME)["components"]["count"]["received"].as_u64() < Some(keys) {
        ensure!(cluster.status(NAME)["state"] != "failed", "{:#}", cluster.status(NAME));
        sleep(Duration::from_millis(500));
    }
    submit(&["--update", &format!("--set=per_second={UPDATES_PER_SECOND}"), "--set=every=20"]);
    Ok(())
}

/// Waits until the topology has run undisturbed for some checkpoints, and returns its status.
fn settle(cluster: &Cluster) -> serde_json::Value {
    let mut before = cluster.status(NAME);
    loop {
        sleep(Duration::from_millis(3300));
        let status = cluster.await_status(NAME, "to be healthy", |it| {
            it["state"] == "active" && it["waiting"] == serde_json::json!([])
        });
        if std::mem::replace(&mut before, status)["epoch"] == before["epoch"] {
            return before;
        }
    }
}

//! Exactly-once: faults and rescaling change no result.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use gale_testbed::{Cluster, Layout, signal, wait_for};

use super::{trips, zones};
use crate::scratch::{Scratch, gale};

fn prepare(path: impl Fn(&str) -> PathBuf) {
    let topology = include_str!("chained.yaml").into();
    for (name, text) in
        [("topology.yaml", topology), ("trips.csv", trips(6000)), ("zones.csv", zones())]
    {
        fs::write(path(name), text).unwrap();
    }
}

fn outcome(file: PathBuf) -> Vec<String> {
    let mut lines = Vec::from_iter(fs::read_to_string(file).unwrap().lines().map(String::from));
    lines.sort();
    lines
}

/// With one task of each, and no fault.
fn straight() -> Vec<String> {
    let scratch = Scratch::new();
    prepare(|name| scratch.path(name));
    scratch.run(&[]).ok();
    for id in ["pairs", "rises", "lone_rises", "goals", "some", "keys"] {
        assert!(scratch.count(id, "emitted") > 100, "{id}");
    }
    assert!(scratch.count("pairs", "late") > 50 && scratch.count("lone_rises", "late") == 0);
    outcome(scratch.path("out.jsonl"))
}

#[test]
fn a_run_that_is_killed_and_rescaled_gives_the_same_as_one_that_is_not() {
    let (scratch, mut rng) = (Scratch::new(), fastrand::Rng::with_seed(1));
    prepare(|name| scratch.path(name));
    let written = || fs::metadata(scratch.path("out.jsonl")).map_or(0, |file| file.len());
    for _ in 0..6 {
        let (before, tasks) = (written(), format!("--set=tasks={}", rng.u8(1..5)));
        let mut run = scratch.start(&["run", "--data-dir=state", "--set=per_second=500", &tasks]);
        wait_for("output", || {
            (written() > before || run.child.try_wait().unwrap().is_some()).then_some(())
        });
        std::thread::sleep(Duration::from_millis(rng.u64(..400)));
        run.signal(libc::SIGKILL);
        run.wait();
    }
    scratch.run(&["--data-dir=state", "--set=tasks=3"]).ok().said("going on from checkpoint");
    assert!(outcome(scratch.path("out.jsonl")) == straight());
}

#[test]
fn a_cluster_gives_the_same_through_rebalances_and_kills() {
    let (cluster, mut rng) = (Cluster::start(&gale(), Layout::SMALL), fastrand::Rng::with_seed(1));
    prepare(|name| cluster.path(name));
    cluster.gale(&["submit", "--workers=2", "--set=per_second=50"]).ok();
    for round in 0..5 {
        let id = |status: &serde_json::Value| status["checkpoint"]["id"].as_u64().unwrap_or(0);
        let before = id(&cluster.status("chained"));
        cluster.await_status("chained", "to go on", |status| id(status) > before + 3);
        if round % 2 == 1 {
            signal(rng.choice(cluster.workers()).unwrap(), libc::SIGKILL);
        } else {
            let sizes =
                ["-ezoned=", "-epairs=", "-erises=", "-elone_rises=", "-egoals=", "-esome=", "-n"];
            let sizes = sizes.map(|it| format!("{it}{}", rng.u8(1..4)));
            cluster
                .gale(
                    &[&["rebalance", "chained"][..], &sizes.each_ref().map(String::as_str)]
                        .concat(),
                )
                .ok();
        }
    }
    let wider = include_str!("chained.yaml").replace("size: 2, every", "size: 3, every");
    fs::write(cluster.path("wider.yaml"), wider).unwrap();
    cluster.gale(&["submit", "wider.yaml", "--update"]).with_code(1).said("--drop-state");
    cluster.gale(&["submit", "--update", "--set=per_second=1000000"]).ok();
    cluster.gale(&["wait", "chained"]).ok();
    assert!(outcome(cluster.path("out.jsonl")) == straight());
}

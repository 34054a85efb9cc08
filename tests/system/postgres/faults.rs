//! Outages and kills.

use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use gale_testbed::Postgres;
use gale_testbed::{Cluster, Layout, Process, Proxy, loopback, signal, wait_for};

use super::{await_more, count, start};
use crate::scratch::{Scratch, gale};

/// `rate` into the table `numbers`, without end unless `count` is set.
fn numbers(url: &str, guarantee: &str) -> String {
    format!(
        r#"
name: numbers
guarantee: {guarantee}
retry_backoff: {{ max: 100ms }}
variables: {{ tasks: 2, count: 1000000000, speed: 2000 }}
spouts:
  rate: {{ use: rate, with: {{ per_second: "${{speed}}", count: "${{count}}" }}, emits: [n] }}
bolts:
  save:
    use: postgres
    parallelism: "${{tasks}}"
    with: {{ url: "{url}", table: numbers, timeout: 2s }}
    inputs: [rate]
"#
    ) + if guarantee == "exactly-once" { "checkpoint_interval: 50ms\n" } else { "" }
}

fn server() -> Postgres {
    let server = Postgres::start();
    server.ask("CREATE TABLE numbers (n bigint)");
    server
}

/// A count that the run has yet to reach, by far.
fn far_end(server: &Postgres) -> u64 {
    count(server, "numbers") + 30_000
}

#[track_caller]
fn assert_each_once(server: &Postgres, count: u64) {
    let totals = server.ask("SELECT count(*), count(DISTINCT n), min(n), max(n) + 1 FROM numbers");
    assert_eq!(totals, format!("{count}|{count}|0|{count}"));
}

#[test]
fn an_outage_is_back_pressure_and_loses_nothing() {
    let (mut server, proxy, door) =
        (server(), Proxy::default(), SocketAddr::from((loopback(), 15432)));
    proxy.forward(door, server.address);
    let url = server.url().replace(&server.address.to_string(), &door.to_string());
    let scratch = Scratch::with_topology(&numbers(&url, "at-least-once"));
    server.kill();
    let mut gale = start(&scratch, &["--set=tasks=1", "--stats=stats.json"]);
    gale.wait_to_say("waits to retry");
    server.restart();
    await_more(&server, "numbers");
    server.kill();
    server.restart();
    await_more(&server, "numbers");
    proxy.set_blocked(true);
    gale.wait_to_say("did not answer within");
    proxy.set_blocked(false);
    await_more(&server, "numbers");
    gale.signal(libc::SIGINT);
    assert!(!gale.wait().ok().stderr.contains(Postgres::PASSWORD));
    let emitted = scratch.count("rate", "emitted");
    let totals = server.ask("SELECT count(DISTINCT n), max(n) + 1 FROM numbers");
    assert_eq!((totals, scratch.count("save", "failed")), (format!("{emitted}|{emitted}"), 0));
}

#[test]
fn with_several_hosts_it_passes_a_frozen_one_and_a_standby_and_follows_a_failover() {
    let (primary, mut standby, frozen) = (server(), server(), Proxy::default());
    let [silent, door] = [(); 2].map(|()| SocketAddr::from((loopback(), 15432)));
    let proxy = Proxy::default();
    frozen.set_blocked(true);
    frozen.forward(silent, primary.address);
    proxy.forward(door, primary.address);
    standby.become_standby();
    let hosts = format!("{silent},{},{door}", standby.address);
    let url = primary.url().replace(&primary.address.to_string(), &hosts);
    let url = url + "?target_session_attrs=primary&connect_timeout=1";
    let scratch = Scratch::with_topology(&numbers(&url, "at-least-once"));
    let gale = start(&scratch, &["--set=tasks=1", "--stats=stats.json"]);
    await_more(&primary, "numbers");
    proxy.set_blocked(true);
    standby.ask("SELECT pg_promote()");
    await_more(&standby, "numbers");
    gale.signal(libc::SIGINT);
    gale.wait().ok();
    let both = [&primary, &standby].map(|it| it.ask("SELECT n FROM numbers")).join("\n");
    let distinct = std::collections::BTreeSet::from_iter(both.lines()).len();
    assert_eq!(distinct as u64, scratch.count("rate", "emitted"));
}

#[test]
fn what_is_staged_before_the_database_is_ever_reached_follows_a_corrected_table_name() {
    let mut server = server();
    let scratch = super::loader(&server, "exactly-once", "[n]", "table: nubmers");
    scratch.write("in.jsonl", "{\"n\":0}\n{\"n\":\"a\\u0000\"}\n{\"n\":\"b\"}\n{\"n\":1}\n");
    let copy = "  copy: { use: file, with: { path: copy.jsonl }, inputs: [rows] }\n";
    scratch.write("topology.yaml", scratch.read("topology.yaml") + copy);
    server.kill();
    let run = start(&scratch, &["--data-dir=state"]);
    scratch.wait_for("copy.jsonl", "{\"n\":1}\n");
    drop(run);
    server.restart();
    scratch.write("topology.yaml", scratch.read("topology.yaml").replace("nubmers", "numbers"));
    start(&scratch, &["--data-dir=state"]).wait().ok();
    assert_each_once(&server, 2);
    let letters = scratch.read("letters.jsonl");
    assert!(letters.lines().count() == 2 && letters.contains("a NUL"), "{letters}");
}

#[test]
fn a_kill_before_or_after_a_commit_loses_and_repeats_nothing() {
    let server = server();
    for is_committed in [false, true] {
        let scratch =
            Scratch::with_topology(&numbers(&server.url(), "exactly-once").replace("50ms", "1h"));
        let args = ["--data-dir=state", "--set=speed=1000000", "--set=count=20000"];
        // Nothing reads what `show` writes, so the checkpoint is never confirmed as committed.
        let show = "  show: { use: console, inputs: [rate] }\ncheckpoint_interval";
        let topology = scratch.read("topology.yaml");
        scratch.write("topology.yaml", topology.replace("checkpoint_interval", show));
        let mut command = scratch.command(&[&["run"], &args[..]].concat());
        command.env("PASSWORD", Postgres::PASSWORD);
        let run = Process::start_with(&mut command, Some(Stdio::piped()));
        wait_for("the commits", || (count(&server, "numbers") == 20_000).then_some(()));
        drop(run);
        if !is_committed {
            server.ask("TRUNCATE numbers, gale_commits");
        }
        start(&scratch, &[&args[..], &["--set=tasks=1"]].concat())
            .wait()
            .ok()
            .said("going on from checkpoint 1 ");
        assert_each_once(&server, 20_000);
        server.ask("TRUNCATE numbers");
    }
}

#[test]
fn rows_are_exact_on_a_cluster_through_kills_freezes_and_rebalances() {
    let (mut server, mut rng) = (server(), fastrand::Rng::with_seed(1));
    let mut cluster = Cluster::start(&gale(), Layout { supervisors: 0, ..Layout::SMALL });
    // Supervisors have the test's own variables, so one of those stands in for a secret.
    let password = std::env::var("CARGO_MANIFEST_DIR").unwrap();
    server.ask(&format!("CREATE ROLE worker SUPERUSER LOGIN PASSWORD '{password}'"));
    let url = format!("postgres://worker@{}/postgres", server.address);
    let with = "table: numbers, password: '${env:CARGO_MANIFEST_DIR}'";
    let topology = numbers(&url, "exactly-once").replace("table: numbers", with);
    std::fs::write(cluster.path("topology.yaml"), topology).unwrap();
    let allowed = format!("--allow-net={}", server.address);
    for name in ["a", "b"] {
        cluster.add_supervisor(name, &["--slots=2", "--allow-env=CARGO_MANIFEST_DIR", &allowed]);
    }
    cluster.gale(&["submit", "--workers=2"]).ok();
    for round in 0..9 {
        await_more(&server, "numbers");
        std::thread::sleep(Duration::from_millis(rng.u64(..200)));
        let (_, worker) = cluster.locate(&cluster.status("numbers"), "save", 0);
        match round % 4 {
            _ if round == 8 => {
                // It is replaced while frozen, and then wakes in the middle of whatever it did.
                signal(worker, libc::SIGSTOP);
                cluster.await_status("numbers", "to replace it", |status| {
                    status["workers"].as_array().unwrap().iter().all(|it| it["pid"] != worker)
                });
                await_more(&server, "numbers");
                if cluster.workers().contains(&worker) {
                    signal(worker, libc::SIGCONT);
                }
            }
            0 | 2 => signal(worker, libc::SIGKILL),
            1 => {
                server.kill();
                signal(worker, libc::SIGKILL);
                server.restart();
            }
            _ => {
                let tasks = format!("-esave={}", if round == 3 { 4 } else { 1 });
                cluster.gale(&["rebalance", "numbers", &tasks, "-w0"]).ok();
            }
        }
    }
    let end = far_end(&server);
    cluster
        .gale(&["submit", "--update", "--set=speed=1000000", &format!("--set=count={end}")])
        .ok();
    cluster.gale(&["wait", "numbers"]).ok();
    assert_each_once(&server, end);

    server.ask("TRUNCATE numbers");
    cluster.gale(&["submit", "--fresh", "--set=count=100"]).ok();
    cluster.gale(&["wait", "numbers"]).ok();
    assert_each_once(&server, 100);
}

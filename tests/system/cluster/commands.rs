//! The rest of the commands that talk to a cluster.

use gale_testbed::{Layout, Numbers, loopback, wait_for};
use serde_json::json;

use super::{start, write};
use crate::scratch::{Scratch, records};

const NAME: &str = Numbers::NAME;

#[test]
fn a_topology_is_paused_killed_resumed_and_removed() {
    let cluster = start(Layout::SMALL);
    let numbers = Numbers::submit(&cluster, &[]);
    cluster.gale(&["submit", Numbers::FILE]).with_code(1).said("already running");
    cluster.gale(&["remove", NAME]).with_code(1).said("gale kill numbers");
    cluster.gale(&["status", "number"]).with_code(1).said("did you mean `numbers`?");

    cluster.gale(&["deactivate", NAME]).ok().said("numbers is inactive");
    cluster
        .gale(&["rebalance", NAME, "-n3", "-e", "numbers=3"])
        .ok()
        .said("numbers is inactive on 3 workers");
    let (paused, written) = (cluster.status(NAME), numbers.bytes());
    let later = paused["elapsed_seconds"].as_f64().unwrap() + 1.0;
    cluster.await_status(NAME, "to stay paused", |it| it["elapsed_seconds"].as_f64() > Some(later));
    assert_eq!(
        (numbers.bytes(), &paused["components"]["numbers"]["pending"]),
        (written, &json!(0))
    );
    assert_eq!(cluster.gale(&["list", "--json"]).ok().json()[0]["state"], "inactive");
    assert!(cluster.gale(&["status", NAME]).ok().stdout.contains("numbers[0]"));
    cluster.gale(&["activate", NAME]).ok().said("numbers is active");
    numbers.await_flow();
    assert_eq!(numbers.finish(&cluster), 0);

    cluster.gale(&["submit", Numbers::FILE]).with_code(1).said("`--resume`");
    cluster.gale(&["submit", Numbers::FILE, "--fresh", "--set=count=50"]).ok();
    cluster.gale(&["wait", NAME]).ok().said("numbers finished");
    assert_eq!(numbers.check(50), 0);
    cluster.gale(&["remove", NAME]).ok();
    assert_eq!(cluster.gale(&["list", "--json"]).ok().json(), json!([]));
    wait_for("its workers to exit", || cluster.workers().is_empty().then_some(()));
}

#[test]
fn dead_letters_are_parked_until_the_topology_is_removed() {
    let orders = r#"
name: orders
workers: 2
max_retries: 1
spouts: { lines: { use: file, with: { path: in.txt } } }
bolts: { obey: { code: "GUESTS:Obey", parallelism: 2, inputs: [lines], emits: [line] } }"#;
    for has_s3 in [false, true] {
        let cluster = start(Layout { has_s3, ..Layout::SMALL });
        write(&cluster, "topology.yaml", orders);
        std::fs::write(cluster.path("in.txt"), b"fine\nreject\n\xff\nfail\nfine\n").unwrap();
        cluster.gale(&["submit"]).ok();
        cluster.gale(&["wait", "orders"]).ok().said("3 dead letters parked");
        let letters = records(&cluster.gale(&["dead-letters", "orders"]).ok().stdout);
        let mut seen =
            Vec::from_iter(letters.iter().map(|it| format!("{} {}", it["origin"], it["reason"])));
        seen.sort();
        assert_eq!(
            seen,
            [r#""in.txt:2" "rejected""#, r#""in.txt:3" "unreadable""#, r#""in.txt:4" "failed""#]
        );

        cluster.gale(&["remove", "orders"]).ok();
        write(&cluster, "in.txt", "fine\n");
        cluster.gale(&["submit"]).ok();
        assert_eq!(cluster.gale(&["dead-letters", "orders"]).ok().stdout, "");
    }
}

#[test]
fn logs_are_merged_and_followed_through_a_restart_of_nimbus() {
    let mut cluster = start(Layout::SMALL);
    Numbers::submit(&cluster, &[]);
    let mut following = cluster.begin(&["logs", NAME, "-f"]);
    following.wait_to_say("a:0 pass[0]: opened version 1");
    following.wait_to_say("b:0 pass[1]: opened version 1");

    cluster.nimbus[0].process = None;
    cluster.restart_all();
    cluster.gale(&["submit", Numbers::FILE, "--update", "--set=version=2"]).ok();
    following.wait_to_say("pass[0]: opened version 2");
    following.wait_to_say("pass[1]: opened version 2");
    assert_eq!(following.stdout().matches("opened version").count(), 4);

    let lines = records(&cluster.gale(&["logs", NAME, "--json"]).ok().stdout);
    let opened =
        lines.iter().filter_map(|line| line["text"].as_str()?.split_once("opened version "));
    assert_eq!(opened.map(|(_, version)| version).collect::<String>(), "1122");
    assert_eq!(cluster.gale(&["logs", NAME, "-n1"]).ok().stdout.lines().count(), 1);
}

#[test]
fn with_no_nimbus_a_command_says_where_it_looked() {
    let address = format!("{}:16627", loopback());
    Scratch::new()
        .gale(&["list", "--nimbus", &address])
        .with_code(1)
        .said(&address)
        .said("gale nimbus");
}

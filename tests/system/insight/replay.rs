//! `dead-letters --replay`.

use gale_testbed::{Cluster, Layout, signal};
use serde_json::json;

use super::{running, submit};
use crate::scratch::{gale, records};

/// `picky` rejects each number that is a multiple of `every`, and says which task and input it was.
const PICKY: &str = r#"
name: picky
workers: 2
checkpoint_interval: 200ms
variables: { guarantee: at-least-once, every: 3, micros: 0 }
guarantee: "${guarantee}"
spouts:
  left: { use: rate, with: { count: 600 }, emits: [n] }
  right: { use: rate, with: { count: 6 }, emits: [n] }
  lines: { use: file, with: { path: in.jsonl, follow: true }, emits: [n] }
bolts:
  picky:
    code: "GUESTS:Picky"
    parallelism: 3
    with: { every: "${every}", micros: "${micros}" }
    inputs: [{ from: left, grouping: fields, by: [n] }, { from: right, grouping: all }, lines]
    emits: [n, source, task]
  save: { use: file, with: { path: out.jsonl, if_exists: replace }, inputs: [picky] }
"#;

fn output(cluster: &Cluster) -> Vec<String> {
    let mut lines = Vec::from_iter(
        std::fs::read_to_string(cluster.path("out.jsonl")).unwrap().lines().map(String::from),
    );
    lines.sort();
    lines
}

#[test]
fn parked_tuples_reach_the_task_and_input_that_failed_them_even_if_a_worker_dies_meanwhile() {
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    std::fs::write(cluster.path("in.jsonl"), "not JSON\n").unwrap();
    submit(&cluster, PICKY, &["--set=every=0"]);
    cluster.await_status("picky", "to be through", |it| it["components"]["save"]["acked"] == 618);
    cluster.gale(&["kill", "picky"]).ok();
    let expected = output(&cluster);

    for guarantee in ["at-least-once", "exactly-once"] {
        cluster.gale(&["remove", "picky"]).ok();
        submit(&cluster, PICKY, &[&format!("--set=guarantee={guarantee}")]);
        cluster.await_status("picky", "to park its letters", |it| it["parked"] == 207);

        // Half mended, so half come back.
        cluster.gale(&["submit", "--update", "--set=every=6"]).ok();
        let replayed = cluster.gale(&["dead-letters", "picky", "--replay"]).ok();
        replayed.said("replayed 206 dead letters").said("1 other had no tuple");
        cluster.await_status("picky", "to park the rest again", |it| it["parked"] == 104);

        cluster.gale(&["submit", "--update", "--set=every=0", "--set=micros=100000"]).ok();
        let replay = cluster.begin(&["dead-letters", "picky", "--replay"]);
        let status = cluster.await_status("picky", "to be replaying", |it| {
            it["replay"]["state"] == "running" && it["replay"]["fed"] != 0
        });
        signal(status["workers"][0]["pid"].as_u64().unwrap() as u32, libc::SIGKILL);
        replay.wait().ok().said("replayed 103 dead letters");
        cluster.gale(&["kill", "picky"]).ok();

        let (mut found, left) =
            (output(&cluster), records(&cluster.gale(&["dead-letters", "picky"]).ok().stdout));
        assert!(!left.is_empty() && left.iter().all(|it| it["reason"] == "unreadable"), "{left:?}");
        match guarantee {
            "exactly-once" => assert_eq!(left.len(), 1),
            _ => found.dedup(),
        }
        assert_eq!(found, expected, "{guarantee}");
    }
}

#[test]
fn a_topology_that_has_finished_runs_again_for_the_replay_alone() {
    // This spout has no positions, and would begin again if it were asked.
    let orders = r#"
name: orders
variables: { bolt: Obey }
spouts: { lines: { code: "GUESTS:Countdown", with: { lines: [fine, reject] }, emits: [line] } }
bolts:
  obey: { code: "GUESTS:${bolt}", inputs: [lines], emits: [line] }
  save: { use: file, with: { path: out.jsonl }, inputs: [obey] }
"#;
    let cluster = running(Layout { has_s3: true, ..Layout::SMALL }, orders, &[]);
    cluster.gale(&["wait", "orders"]).ok().said("1 dead letter parked");
    cluster.gale(&["submit", "--resume", "--set=bolt=Pass"]).ok();
    cluster.gale(&["wait", "orders"]).ok();
    let before = output(&cluster);
    cluster.gale(&["dead-letters", "orders", "--replay"]).ok().said("has 0 dead letters parked");
    let status = cluster.gale(&["wait", "orders", "--json"]).ok().json();
    assert_eq!(
        (&status["state"], &status["replay"]),
        (&json!("finished"), &json!({ "state": "done", "fed": 1, "kept": 0 }))
    );
    assert_eq!(output(&cluster), [before, vec![r#"{"line":"reject"}"#.into()]].concat());
    assert_eq!(cluster.gale(&["dead-letters", "orders"]).ok().stdout, "");
}

#[test]
fn a_failed_timer_fires_again_with_its_keys_state_wherever_that_has_moved() {
    // The spout has the name under which a bolt gets its timers.
    let alarms = r#"
name: alarms
variables: { is_broken: true, tasks: 2 }
spouts: { timers: { use: rate, with: { count: 20 }, emits: [n] } }
bolts:
  alarm:
    code: "GUESTS:Alarm"
    stateful: true
    parallelism: ${tasks}
    with: { is_broken: "${is_broken}" }
    inputs: [{ from: timers, grouping: fields, by: [n] }]
    emits: [n, kept]
  save: { use: file, with: { path: out.jsonl }, inputs: [alarm] }
"#;
    let cluster = running(Layout::SMALL, alarms, &[]);
    cluster.gale(&["wait", "alarms"]).ok().said("20 dead letters parked");
    cluster.gale(&["submit", "--resume", "--set=is_broken=false", "--set=tasks=3"]).ok();
    cluster.gale(&["wait", "alarms"]).ok();
    let replayed = cluster.gale(&["dead-letters", "alarms", "--replay"]).ok();
    replayed.said("replayed 20 dead letters").said("has 0 dead letters parked");
    cluster.gale(&["wait", "alarms"]).ok();
    let mut expected =
        Vec::from_iter((0..20).map(|n| json!({ "n": n, "kept": n * 10 }).to_string()));
    expected.sort();
    assert_eq!(output(&cluster), expected);
}

#[test]
fn a_replay_that_can_feed_no_letter_fails_and_keeps_them() {
    let unreadable = "
name: unreadable
spouts: { lines: { use: file, with: { path: in.jsonl }, emits: [n] } }
bolts: { show: { use: console, inputs: [lines] } }
";
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    std::fs::write(cluster.path("in.jsonl"), "not JSON\n").unwrap();
    submit(&cluster, unreadable, &[]);
    cluster.gale(&["wait", "unreadable"]).ok();
    cluster.gale(&["dead-letters", "unreadable", "--replay"]).with_code(1).said("none of them");
    cluster.gale(&["wait", "unreadable"]).ok();
    assert_eq!(
        records(&cluster.gale(&["dead-letters", "unreadable", "--clear"]).ok().stdout).len(),
        1
    );
    cluster.gale(&["dead-letters", "unreadable", "--replay"]).ok().said("has 0 dead letters");
}

#[test]
fn what_a_bolt_has_flushed_is_parked_when_a_drain_runs_out_of_time_and_a_replay_delivers_it() {
    let stuck = r#"
name: stuck
variables: { micros: 5000000 }
spouts: { numbers: { use: rate, with: { per_second: 20 }, emits: [n] } }
bolts:
  sum: { code: "GUESTS:Sum", inputs: [numbers], emits: [n] }
  slow: { code: "GUESTS:Wait", with: { micros: "${micros}" }, inputs: [sum], emits: [n] }
  save: { use: file, with: { path: out.jsonl }, inputs: [slow] }
"#;
    let cluster = running(Layout::SMALL, stuck, &[]);
    cluster.await_status("stuck", "to take some", |it| {
        it["components"]["sum"]["acked"].as_u64() > Some(2)
    });
    let status = cluster.gale(&["kill", "stuck", "-w0.2", "--json"]).ok().json();
    let letters = records(&cluster.gale(&["dead-letters", "stuck"]).ok().stdout);
    assert!(letters.iter().all(|it| it["component"] == "slow" && it["reason"] == "timed-out"));
    let total: u64 = letters.iter().map(|it| it["record"]["n"].as_u64().unwrap()).sum();
    assert_eq!(status["components"]["sum"]["acked"], total);

    cluster.gale(&["submit", "--resume", "--set=micros=0"]).ok();
    cluster.gale(&["dead-letters", "stuck", "--replay"]).ok();
    assert!(output(&cluster).contains(&letters[0]["record"].to_string()));
}

//! Autoscaling and shedding, with a bolt that waits and does not compute.

use gale_testbed::{Cluster, Layout, Numbers};
use serde_json::Value;

use super::running;
use crate::scratch::Scratch;

const INTERVAL: f64 = 2.0;

const WAITING: &str = r#"
name: numbers
workers: 2
scale_interval: 2s
variables: { per_second: 55, count: }
spouts:
  numbers: { use: rate, with: { per_second: "${per_second}", count: "${count}" }, emits: [n] }
bolts:
  wait: { code: "GUESTS:Wait", parallelism: { min: 1, max: 8 }, with: { micros: 20000 }, inputs: [numbers], emits: [n] }
  save: { use: file, with: { path: "out-{task}.jsonl" }, inputs: [wait] }
"#;

/// The sizes that it passes through, until it has kept one that `fits` for longer than any move takes.
fn sizes_until_settled(cluster: &Cluster, fits: impl Fn(u64) -> bool) -> Vec<u64> {
    let seen = std::cell::RefCell::new((Vec::new(), 0.0));
    cluster.await_status("numbers", "to settle", |status| {
        let (sizes, since) = &mut *seen.borrow_mut();
        let (size, now) = (
            status["components"]["wait"]["tasks"].as_u64().unwrap(),
            status["elapsed_seconds"].as_f64().unwrap(),
        );
        if sizes.last() != Some(&size) {
            sizes.push(size);
            *since = now;
        }
        fits(size) && now > *since + 5.0 * INTERVAL
    });
    seen.into_inner().0
}

#[test]
fn after_a_fourfold_step_up_and_down_scaling_settles_within_three_moves_and_loses_nothing() {
    let cluster = running(Layout::SMALL, WAITING, &[]);
    cluster.await_status("numbers", "to grow", |it| it["components"]["wait"]["tasks"] != 1);
    cluster.gale(&["rebalance", "numbers", "-e", "wait=9"]).with_code(2).said("1 to 8 tasks");

    cluster.gale(&["submit", "--update", "--set=per_second=220"]).ok();
    let up = sizes_until_settled(&cluster, |size| size >= 5);
    assert!(up[0] > 1 && (2..=4).contains(&up.len()) && up.is_sorted(), "{up:?}");
    cluster.gale(&["submit", "--update", "--set=per_second=55"]).ok();
    let down = sizes_until_settled(&cluster, |size| size <= 3);
    assert!((2..=4).contains(&down.len()) && down.iter().rev().is_sorted(), "{down:?}");

    let decision = format!("scaling `wait` from {} to {} tasks: it has ", down[0], down[1]);
    assert!(cluster.gale(&["logs", "numbers"]).ok().stdout.contains(&decision));
    let status = cluster.gale(&["kill", "numbers", "--json"]).ok().json();
    let emitted = status["components"]["numbers"]["emitted"].as_u64().unwrap();
    assert_eq!(Numbers::in_folder(&cluster.path("")).check(emitted as usize), 0);
}

#[test]
fn shedding_is_counted_and_happens_only_where_it_is_asked_for() {
    let scratch = Scratch::with_topology(
        r#"
name: fresh
spouts:
  fresh: { use: rate, with: { per_second: 1000, count: 2000 }, emits: [n], shed: { latency: 200ms } }
  whole: { use: rate, with: { per_second: 1000, count: 300 }, emits: [n] }
bolts:
  a: { code: "GUESTS:Wait", with: { micros: 5000 }, inputs: [fresh], emits: [n] }
  b: { code: "GUESTS:Wait", with: { micros: 5000 }, inputs: [whole], emits: [n] }
"#,
    );
    assert!(scratch.gale(&["validate"]).ok().stdout.contains("what `fresh` sheds never comes"));
    scratch.run(&[]).ok().said("warning: `fresh` shed ");
    let (shed, kept) = (scratch.count("fresh", "shed"), scratch.count("a", "received"));
    assert!(shed > 1000 && kept > 0, "{shed} {kept}");
    assert_eq!((shed + kept, scratch.count("fresh", "emitted")), (2000, kept));
    assert_eq!(
        (&scratch.stats()["components"]["whole"]["shed"], scratch.count("b", "received")),
        (&Value::from(0), 300)
    );
}

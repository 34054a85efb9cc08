//! Cycles, on real processes. The worker's simulations have the faults.

use gale_testbed::{Cluster, Layout, signal, wait_for};

use crate::network::numbers;
use crate::scratch::{Scratch, gale, records};

/// Each number goes round 20 times before it is saved.
const LAPS: &str = r#"
name: laps
workers: 2
variables: { guarantee: exactly-once, count: 2000, speed: 1000000, limit: 10000 }
guarantee: ${guarantee}
spouts:
  numbers: { use: rate, with: { count: "${count}", per_second: "${speed}" } }
bolts:
  start: { use: select, inputs: [numbers], with: { fields: { n: n, laps: "0" } } }
  lap:
    use: select
    parallelism: 2
    inputs: [start, { from: again, feedback: true, max_loops: "${limit}" }]
    with: { add: { laps: laps + 1 } }
  again: { use: select, parallelism: 2, inputs: [lap], with: { where: laps < 20 } }
  done: { use: select, inputs: [lap], with: { where: laps == 20 } }
  save: { use: file, with: { path: out.jsonl }, inputs: [done] }
"#;

fn sorted_numbers(text: &str) -> Vec<i64> {
    let mut numbers = numbers(&records(text));
    numbers.sort_unstable();
    numbers
}

#[test]
fn a_run_ends_when_its_loop_is_empty_under_each_guarantee() {
    for guarantee in ["at-most-once", "at-least-once", "exactly-once"] {
        let scratch = Scratch::with_topology(LAPS);
        scratch.run(&[&format!("--set=guarantee={guarantee}")]).ok();
        assert!(sorted_numbers(&scratch.read("out.jsonl")).into_iter().eq(0..2000), "{guarantee}");
    }
}

#[test]
fn a_tuple_past_the_limit_and_an_unmarked_cycle_are_errors_that_name_the_fix() {
    Scratch::with_topology(LAPS)
        .run(&["--set=limit=5"])
        .with_code(1)
        .said("5 times, which is `max_loops`");
    let unmarked = LAPS.replace(r#", feedback: true, max_loops: "${limit}""#, "");
    let refusal = Scratch::with_topology(&unmarked).gale(&["validate"]).with_code(2);
    refusal.said("write `{ from: again, feedback: true }` in `lap`");
}

#[test]
fn a_loop_stays_exact_through_a_rebalance_and_a_killed_worker() {
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    std::fs::write(cluster.path("topology.yaml"), LAPS).unwrap();
    let size = || std::fs::metadata(cluster.path("out.jsonl")).map_or(0, |it| it.len());
    let await_more = || {
        let before = size();
        wait_for("more output", || (size() > before).then_some(()));
    };
    cluster.gale(&["submit", "--set=count=1000000000", "--set=speed=2000"]).ok();
    await_more();
    cluster.gale(&["rebalance", "laps", "-elap=3", "-eagain=1"]).ok();
    await_more();
    signal(cluster.locate(&cluster.status("laps"), "again", 0).1, libc::SIGKILL);
    (0..3).for_each(|_| await_more());
    cluster.gale(&["kill", "laps"]).ok();
    let saved = sorted_numbers(&std::fs::read_to_string(cluster.path("out.jsonl")).unwrap());
    assert!(saved.iter().copied().eq(0..saved.len() as i64));
}

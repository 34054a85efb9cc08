//! Tuples that are in a loop at a barrier.

use std::time::Duration;

use gale_tuple::Value;

use super::cluster::Cluster;
use super::external::{ExternalSystems, Record};
use super::{as_text, committed_rows, simulate};

/// Each record becomes eight, and goes round an inner loop within each turn of an outer one.
const NESTED: &str = r#"
name: nested
guarantee: exactly-once
checkpoint_interval: 100ms
spouts:
  log: { use: log, emits: { at: time, key: int, groups: list } }
bolts:
  start: { use: select, inputs: [log], with: { fields: { key: key, place: "1", turns: "0" } } }
  head:
    use: select
    inputs: [start, { from: outer, feedback: true }]
    with: { fields: { key: key, place: "[place * 2, place * 2 + 1]", turns: "0" } }
  fork: { use: flatten, inputs: [head], with: { field: place }, emits: { key: int, place: int, turns: int } }
  step:
    use: select
    inputs: [fork, { from: inner, feedback: true, grouping: fields, by: [key] }]
    with: { add: { turns: turns + 1 } }
  stall: { use: stall, inputs: [step] }
  inner: { use: select, inputs: [stall], with: { where: turns < 3 } }
  outer: { use: select, inputs: [stall], with: { where: turns == 3 && place < 8 } }
  done: { use: select, inputs: [stall], with: { where: turns == 3 && place >= 8 } }
  sink: { use: sink, inputs: [done] }
"#;

#[test]
fn each_tuple_leaves_nested_loops_once_under_any_fault() {
    let mut saved_tuples = 0;
    for seed in 0..10 {
        simulate(seed, async |rng| {
            let log = std::array::from_fn(|partition| {
                let record = |n: i64| Record {
                    written: Duration::from_millis(100 * n as u64),
                    time: 0,
                    key: 4 * n + partition as i64,
                    groups: Vec::new(),
                };
                (0..100).map(record).collect()
            });
            let external = ExternalSystems::new(log, rng);
            let mut cluster = Cluster::start(NESTED, external.clone()).await;
            let start = external.lock().start;
            while !cluster.has_finished() {
                assert!(start.elapsed() < Duration::from_secs(600), "it never ends");
                let checkpoint = cluster.checkpoint();
                saved_tuples += checkpoint.bolts.values().flat_map(|it| &it.feedback).count();
                cluster.inject_fault().await;
            }
            let row = |key, place| Value::List([key, place, 3].map(Value::Int).into());
            let expected = (0..400).flat_map(|key| (8..16).map(move |place| row(key, place)));
            let (found, expected) = (committed_rows(&external), as_text(expected));
            let wrong = found.iter().zip(&expected).find(|(found, expected)| found != expected);
            assert_eq!((wrong, found.len()), (None, expected.len()));
        });
    }
    assert!(saved_tuples > 0, "no fault met a checkpoint with tuples in a loop");
}

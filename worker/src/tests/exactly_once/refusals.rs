//! Sinks whose destination refuses some records at a commit, and a spout that cannot go back.

use std::time::Duration;

use gale_tuple::{Reader, Time, Value};

use super::cluster::Cluster;
use super::external::{ExternalSystems, Record};
use super::simulate;

const COUNT: i64 = 400;

/// `picky` commits once by a marker, and `hasty` has no transactions.
const REFUSALS: &str = r#"
name: refusals
guarantee: exactly-once
checkpoint_interval: 100ms
spouts:
  log: { use: log, emits: { at: time, key: int, groups: list } }
bolts:
  picky: { use: picky, inputs: [log] }
  hasty: { use: hasty, inputs: [log] }
  letters: { use: sink, inputs: [dead-letters] }
"#;

const LIVE: &str = r#"
name: live
guarantee: exactly-once
checkpoint_interval: 100ms
spouts:
  live: { use: live, emits: { at: time } }
bolts:
  stall: { use: stall, inputs: [live] }
  sink: { use: sink, inputs: [stall] }
"#;

pub fn is_refused(n: i64) -> bool {
    n % 7 == 0 || n >= COUNT - 5
}

/// For each committed row or dead letter, in order: the sink responsible, and the row's number.
fn committed(external: &ExternalSystems) -> Vec<(String, i64)> {
    let bytes = Vec::from_iter(external.lock().committed.values().flatten().copied());
    let mut reader = Reader::new(&bytes);
    let rows = std::iter::from_fn(|| reader.read::<Vec<Value>>().ok());
    let mut all = Vec::from_iter(rows.map(|row| match &row[..] {
        [Value::Time(Time(n)), ..] => ("row".into(), *n),
        [Value::String(bolt), .., record, _] => {
            (bolt.clone(), record.get("n").unwrap().as_int().unwrap())
        }
        other => panic!("{other:?}"),
    }));
    all.sort();
    all
}

#[test]
fn each_refused_record_is_one_dead_letter_and_each_other_is_committed_once_under_any_fault() {
    for seed in 0..30 {
        simulate(seed, async |rng| {
            let record = |n: i64| Record {
                written: Duration::from_millis(20 * n as u64),
                time: n,
                key: 0,
                groups: Vec::new(),
            };
            let log = std::array::from_fn(|at| (at as i64..COUNT).step_by(4).map(record).collect());
            let external = ExternalSystems::new(log, rng);
            let (mut cluster, start) =
                (Cluster::start(REFUSALS, external.clone()).await, external.lock().start);
            while !cluster.has_finished() {
                assert!(start.elapsed() < Duration::from_secs(600), "it never ends");
                cluster.inject_fault().await;
            }
            let of = |who: &'static str| {
                (0..COUNT)
                    .filter(move |n| is_refused(*n) != (who == "row"))
                    .map(move |n| (who.into(), n))
            };
            assert_eq!(
                committed(&external),
                Vec::from_iter(["hasty", "picky", "row"].into_iter().flat_map(of))
            );
        });
    }
}

#[test]
fn what_a_spout_without_positions_has_emitted_is_committed_once_through_rollbacks() {
    for seed in 0..10 {
        simulate(seed, async |mut rng| {
            let external = ExternalSystems::new(Default::default(), rng.fork());
            let mut cluster = Cluster::start(LIVE, external.clone()).await;
            while !cluster.has_finished() {
                cluster.switch().await;
                cluster.run_for(Duration::from_millis(rng.u64(..400))).await;
            }
            let expected = (0..super::operators::LIVE_COUNT).map(|n| ("row".into(), n));
            assert_eq!(committed(&external), Vec::from_iter(expected));
        });
    }
}

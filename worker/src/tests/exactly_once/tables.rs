//! Changing streams, through a chain of the built-ins that keep tables.

use std::collections::BTreeMap;
use std::time::Duration;

use gale_tuple::{Reader, Value};

use super::cluster::Cluster;
use super::external::{ExternalSystems, PARTITIONS, Record};
use super::simulate;

/// Each record replaces the list of its key. The sink gets the two most frequent items, each with every
/// key that has it.
const TABLES: &str = r#"
name: tables
checkpoint_interval: 100ms
variables: { key_groups: 8 }
key_groups: ${key_groups}
spouts:
  log: { use: log, emits: { at: time, key: int, groups: list }, changes: { key: [key] } }
bolts:
  groups: { use: flatten, inputs: [log], with: { field: groups, as: items } }
  items: { use: flatten, inputs: [groups], with: { field: items, as: item } }
  stall: { use: stall, inputs: [{ from: items, changes: true }], changes: retract }
  counts:
    use: aggregate
    inputs: [{ from: stall, grouping: fields, by: [item] }]
    with: { aggregates: { n: count(), last: max(key) } }
  best: { use: top, inputs: [{ from: counts, grouping: global }], with: { n: 2, order_by: [n desc, item] } }
  pairs:
    use: join
    inputs: [{ from: best, grouping: fields, by: [item] }, { from: items, grouping: fields, by: [item] }]
    with: { type: right, fields: [item, key, n, last] }
  sink: { use: sink, inputs: [{ from: pairs, changes: true }] }
"#;

type Table = BTreeMap<Vec<Option<i64>>, i64>;

fn expected(log: &[Vec<Record>]) -> Table {
    let rows = BTreeMap::from_iter(log.iter().flatten().map(|it| (it.key, it.groups.concat())));
    let pairs =
        Vec::from_iter(rows.iter().flat_map(|(key, items)| items.iter().map(|item| (*item, *key))));
    let keys_of = |item: i64| pairs.iter().filter(move |it| it.0 == item).map(|it| it.1);
    let mut ranked = Vec::from_iter(0..6);
    ranked.sort_by_key(|item| std::cmp::Reverse(keys_of(*item).count()));
    let mut table = Table::new();
    for &(item, key) in &pairs {
        let [n, last] = [Some(keys_of(item).count() as i64), keys_of(item).max()]
            .map(|it| it.filter(|_| ranked[..2].contains(&item)));
        *table.entry(vec![Some(item), Some(key), n, last]).or_default() += 1;
    }
    table
}

#[test]
fn the_committed_changes_give_the_right_table_under_any_fault() {
    for seed in 0..8 {
        simulate(seed, async |mut rng| {
            let log: [_; PARTITIONS] = std::array::from_fn(|partition| {
                let record = |n: u64| Record {
                    written: Duration::from_millis(n * 125),
                    time: 0,
                    key: partition as i64 * 10 + rng.i64(0..4),
                    groups: Vec::from_iter(
                        (0..n % 3).map(|_| Vec::from_iter((0..rng.u8(..4)).map(|_| rng.i64(0..6)))),
                    ),
                };
                Vec::from_iter((0..120).map(record))
            });
            let (expected, external) = (expected(&log), ExternalSystems::new(log, rng));
            let (mut cluster, start) =
                (Cluster::start(TABLES, external.clone()).await, external.lock().start);
            while !cluster.has_finished() {
                assert!(start.elapsed() < Duration::from_secs(600), "it never ends");
                cluster.inject_fault().await;
            }
            let bytes = Vec::from_iter(external.lock().committed.values().flatten().copied());
            let (mut reader, mut table) = (Reader::new(&bytes), Table::new());
            while let Ok(mut row) = reader.read::<Vec<Value>>() {
                let sign = if row.pop() == Some("insert".into()) { 1 } else { -1 };
                *table.entry(row.iter().map(Value::as_int).collect()).or_default() += sign;
            }
            assert!(table.len() > 3 * expected.len(), "little has changed");
            table.retain(|_, count| *count != 0);
            assert_eq!(table, expected);
        });
    }
}

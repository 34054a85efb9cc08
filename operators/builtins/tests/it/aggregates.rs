//! Aggregates of expressions, filters, distinct counts, `min_by` and `max_by`.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gale_tuple::{Field, Value};

use crate::random::{Tuple, feed_with_faults, int, sorted, stream};
use crate::rig::{Rig, micros};

const AGGREGATES: [&str; 6] = [
    "count() where value % 10 > 1",
    "sum(value / 10 + 1) WHERE !(string(value) in ['(', ')']) && value % 10 != 0",
    "count(distinct value % 7)",
    "COUNT(DISTINCT value % 2 == 0 ? null : value % 5) where value % 10 != 3",
    "min_by(value, value % 10)",
    "max_by(value * 2, math.least(value % 10, 2)) where value % 10 != 2",
];

/// The results of [`AGGREGATES`] for tuples in order of time.
fn expected(tuples: &[&Tuple]) -> Vec<Option<i64>> {
    let ids = || tuples.iter().map(|it| it.id());
    let distinct = |values: BTreeSet<i64>| Some(values.len() as i64);
    vec![
        Some(ids().filter(|id| id % 10 > 1).count() as i64),
        ids().filter(|id| id % 10 != 0).map(|id| id / 10 + 1).reduce(|a, b| a + b),
        distinct(ids().map(|id| id % 7).collect()),
        distinct(ids().filter(|id| id % 2 == 1 && id % 10 != 3).map(|id| id % 5).collect()),
        ids().min_by_key(|id| id % 10),
        ids().filter(|id| id % 10 != 2).min_by_key(|id| -(id % 10).min(2)).map(|id| id * 2),
    ]
}

#[tokio::test]
async fn they_equal_brute_force_in_every_kind_of_window_through_crashes_and_rescaling() {
    for seed in 0..45 {
        let rng = &mut Rng::with_seed(seed);
        let options = match seed % 3 {
            0 => vec![("size", micros(30)), ("slide", micros(10))],
            1 => vec![("gap", micros(6))],
            _ => vec![("size", 7.into())],
        };
        let (mut rig, mut tuples) = (Rig::new(&options, &AGGREGATES).await, stream(200, 1, rng));
        tuples.retain(|it| !it.is_late());
        rig.spill_for_some(seed).await;
        feed_with_faults(&mut rig, &mut tuples, rng).await;
        rig.finish().await;

        tuples.sort_by_key(|it| (it.key, it.time(), it.stamp.sequence));
        let mut windows = Vec::<Vec<&Tuple>>::new();
        for own in tuples.chunk_by(|a, b| a.key == b.key) {
            let mut sliding = BTreeMap::<_, Vec<_>>::new();
            for (tuple, back) in own.iter().flat_map(|it| [0, 1, 2].map(|back| (it, back))) {
                sliding.entry(tuple.time().div_euclid(10) - back).or_default().push(tuple);
            }
            match seed % 3 {
                0 => windows.extend(sliding.into_values()),
                1 => {
                    windows.extend(own.chunk_by(|a, b| b.time() - a.time() < 6).map(Vec::from_iter))
                }
                _ => windows.extend(own.chunks(7).map(Vec::from_iter)),
            }
        }
        let found = rig.rows.iter().map(|row| Vec::from_iter(row[3..].iter().map(int)));
        assert_eq!(sorted(found), sorted(windows.iter().map(|it| expected(it))), "seed {seed}");
    }
}

#[tokio::test]
async fn equal_numbers_are_one_value_and_a_tuple_that_fails_counts_nowhere() {
    let aggregates = [
        "count()",
        "count(distinct value)",
        "sum(6 / value) where value != 9",
        "max_by(key, value)",
    ];
    let mut rig = Rig::new(&[("size", "1h".into())], &aggregates).await;
    let values: [Value; 6] =
        [2.into(), 2.0.into(), 0.into(), 9.into(), Value::Null, Value::List(vec![])];
    for value in values {
        rig.feed_at("a", value, 0).await;
    }
    rig.finish().await;
    assert_eq!(rig.shown(3), ["4 2 6.0 a"]);
    assert!(
        rig.rejected.len() == 2 && rig.rejected[0].contains("in `6 / value`"),
        "{:?}",
        rig.rejected
    );
}

#[tokio::test]
async fn an_update_keeps_an_aggregate_by_its_text_and_a_changed_filter_starts_as_null() {
    let mut rig = Rig::new(
        &[("size", "1h".into())],
        &["count(distinct value)", "sum(value) where value > 1"],
    )
    .await;
    rig.feed_at("a", 2, 0).await;
    let change = |rig: &mut Rig| {
        rig.component.input.push(Field::any("odd (name, 'too"));
        let calls = [
            "sum(value) where value > 0",
            "sum(value)  where value>1",
            "count(distinct value)",
            "max(odd (name, 'too)",
        ];
        rig.set("aggregates", Value::map(calls.map(|call| (call, call.into()))));
    };
    rig.update(2, change).await.unwrap();
    rig.finish().await;
    assert_eq!(rig.shown(3), ["Null 2 1 Null"]);
}

#[tokio::test]
async fn in_a_tie_the_earliest_tuple_wins_however_the_numbers_are_written() {
    let calls = ["min_by(string(value), value)", "max_by(string(value), value)"];
    let mut rig = Rig::new(&[("size", "1h".into())], &calls).await;
    let decimal = |text: &str| Value::Decimal(text.parse().unwrap());
    for (time, value) in
        [(2, 1.into()), (1, decimal("1.00")), (3, 1.0.into()), (4, decimal("1.000"))]
    {
        rig.feed_at("a", value, time).await;
    }
    rig.finish().await;
    assert_eq!(rig.shown(3), ["1.00 1.00"]);
}

//! Tests of the `over` bolt.

use std::collections::BTreeSet;

use fastrand::Rng;
use gale_tuple::{Field, Value};

use crate::random::{Tuple, feed_with_faults, future_dated, int, sorted, stream};
use crate::rig::{Rig, micros};

fn aggregates(calls: &[&str]) -> Value {
    Value::map(calls.iter().map(|call| (*call, (*call).into())))
}

async fn over(size: impl Into<Value>, time: &str, calls: &[&str]) -> Rig {
    let options = [("size", size.into()), ("time", time.into()), ("aggregates", aggregates(calls))];
    Rig::of("over", 1, &options).await
}

#[tokio::test]
async fn it_equals_brute_force_through_any_order_crashes_and_rescaling() {
    let small = ["count()", "sum(value) where value % 10 > 0", "first(value)", "max(value % 7)"];
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let (length, has_lag, has_large) = (rng.i64(1..40), rng.bool(), seed % 3 < 2 && rng.bool());
        let size = [length.into(), micros(length), "all".into()][seed as usize % 3].clone();
        let mut calls = small.to_vec();
        calls.extend(has_lag.then_some(["lag(value)", "lag(value % 10, 3)"]).into_iter().flatten());
        calls.extend(has_large.then_some("count(distinct value % 7)"));
        let (mut rig, mut tuples) = (over(size, "event", &calls).await, stream(200, 1, rng));
        rig.spill_for_some(seed).await;
        feed_with_faults(&mut rig, &mut tuples, rng).await;
        rig.finish().await;

        assert_eq!(rig.late.len(), tuples.extract_if(.., |it| it.is_late()).count(), "seed {seed}");
        tuples.sort_by_key(|it| (it.key, it.time(), it.stamp.sequence));
        let row = |so_far: &[Tuple]| {
            let (own, at) = (so_far.last().unwrap(), so_far.len() - 1);
            let is_in = |(index, it): &(usize, &Tuple)| match seed % 3 {
                0 => at - index < length as usize,
                1 => own.time() - it.time() <= length,
                _ => true,
            };
            let ids = || so_far.iter().enumerate().filter(is_in).map(|(_, it)| it.id());
            let mut row = vec![own.key, Some(own.id()), Some(ids().count() as i64)];
            row.push(ids().filter(|id| id % 10 > 0).reduce(|a, b| a + b));
            row.extend([ids().next(), ids().map(|id| id % 7).max()]);
            let back = |rows| at.checked_sub(rows).map(|it| &so_far[it]);
            row.extend(
                has_lag
                    .then(|| [back(1).map(Tuple::id), back(3).map(|it| it.kind)])
                    .into_iter()
                    .flatten(),
            );
            row.extend(
                has_large.then(|| Some(BTreeSet::from_iter(ids().map(|id| id % 7)).len() as i64)),
            );
            row
        };
        let keys = tuples.chunk_by(|a, b| a.key == b.key);
        let expected = keys.flat_map(|own| (1..=own.len()).map(move |end| &own[..end])).map(row);
        let found = rig.rows.iter().map(|row| Vec::from_iter(row.iter().map(int)));
        assert_eq!(sorted(found), sorted(expected), "seed {seed}");
        rig.advance(i64::MAX).await;
        assert_eq!(rig.keeps_nothing(), seed % 3 == 1 && !has_lag, "seed {seed}");
    }
}

#[tokio::test]
async fn by_arrival_a_row_leaves_at_once_and_one_that_fails_is_in_no_frame() {
    let mut rig =
        over(2, "arrival", &["avg(value)", "median(value)", "collect(value)", "lag(value)"]).await;
    for value in [1.into(), 3.into(), "x".into(), Value::Null, Value::Int(8)] {
        rig.feed_at("a", value, 0).await;
    }
    assert_eq!(
        rig.shown(2),
        ["1.0 1.0 [1] Null", "2.0 2.0 [1,3] 1", "3.0 3.0 [3] 3", "8.0 8.0 [8] Null"]
    );
    assert_eq!(rig.rejected.len(), 1);
}

#[tokio::test]
async fn a_new_aggregate_is_null_until_its_frame_is_whole_and_a_frame_can_only_shrink() {
    for rows_before in 1..8 {
        let mut rig = over(4, "arrival", &["sum(value)", "lag(value)"]).await;
        for _ in 0..rows_before {
            rig.feed_at("a", 1, 0).await;
        }
        rig.rows.clear();
        let change = |rig: &mut Rig| {
            rig.set("size", 3);
            rig.set(
                "aggregates",
                aggregates(&["count()", "lag(value, 2)", "sum(value)", "count(distinct value)"]),
            );
        };
        rig.update(2, change).await.unwrap();
        for _ in 0..3 {
            rig.feed_at("a", 10, 0).await;
        }
        let first = format!("Null Null {} Null", 10 + rows_before.min(2));
        assert_eq!(rig.shown(2), [&first, "Null 1 21 Null", "3 10 30 1"]);
        assert!(rig.update(1, |rig| rig.set("size", 4)).await.unwrap_err().contains("`size`"));
    }
}

#[tokio::test]
async fn the_end_of_input_keeps_the_frames_and_waiting_rows_get_a_new_field() {
    let mut rig = over(micros(100), "event", &["sum(value)"]).await;
    rig.feed_at("a", 1, 10).await;
    rig.finish().await;
    rig.feed_at("a", 2, 20).await;
    rig.update(2, |rig| rig.component.input.push(Field::any("note"))).await.unwrap();
    rig.finish().await;
    assert_eq!(rig.shown(1), ["1 1", "2 Null 3"]);
}

#[tokio::test]
async fn a_future_dated_row_at_the_end_of_input_is_in_no_frame_of_the_next_run() {
    for (size, of_future) in [(micros(100), "99 1"), (2.into(), "100 1"), ("all".into(), "100 1")] {
        let mut rig = over(size, "event", &["sum(value)", "lag(value)"]).await;
        rig.feed_at("a", 1, 10).await;
        rig.advance(11).await;
        rig.feed_input(0, vec!["a".into(), 99.into()], future_dated()).await;
        rig.finish_at(11).await;
        assert_eq!(rig.shown(2), ["1 Null", of_future]);
        let change =
            |rig: &mut Rig| rig.set("aggregates", aggregates(&["lag(value)", "sum(value)"]));
        rig.update(2, change).await.unwrap();
        rig.feed_at("a", 2, 20).await;
        rig.finish().await;
        assert_eq!(rig.shown(2), ["1 3"]);
    }
}

#[tokio::test]
async fn a_row_before_one_that_an_earlier_run_has_emitted_is_a_dead_letter() {
    let mut rig = over(2, "event", &["sum(value)"]).await;
    rig.feed_at("a", 1, 50).await;
    rig.finish_at(0).await;
    rig.feed_at("a", 2, 40).await;
    rig.feed_at("a", 4, 60).await;
    rig.finish_at(0).await;
    assert_eq!(rig.shown(1), ["1 1", "4 5"]);
    assert!(rig.rejected[0].contains("a later tuple of its key"), "{:?}", rig.rejected);
}

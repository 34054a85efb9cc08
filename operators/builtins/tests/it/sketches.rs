//! The sketches keep the manual's bounds, when merged from slices and restored from checkpoints.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gale_tuple::Value;

use crate::rig::{Rig, micros};

/// The result of one window that has all these values, spread over its four slices.
async fn aggregate(call: &str, values: &[Value]) -> Value {
    let mut rig = Rig::new(&[("size", micros(4)), ("slide", micros(1))], &[call]).await;
    for (at, value) in values.iter().enumerate() {
        rig.feed_at("k", value.clone(), at as i64 % 4).await;
        if at == values.len() / 2 {
            rig.checkpoint();
            rig.restore(2).await;
        }
    }
    rig.finish().await;
    rig.rows.iter().find(|row| row[1] == Value::Time(gale_tuple::Time(0))).unwrap()[3].clone()
}

#[tokio::test]
async fn approx_distinct_is_within_5_percent_and_nearly_exact_for_few() {
    for (count, error) in [(1, 0), (300, 1), (3000, 150), (40_000, 2000)] {
        let twice = (0..count).chain(0..count).map(|n| format!("user {n}").into());
        let values = Vec::from_iter(twice.chain([Value::Null]));
        let found = aggregate("approx_distinct(value)", &values).await.as_int().unwrap();
        assert!((found - count).abs() <= error, "{found} for {count}");
    }
    let same = [1.into(), 1.0.into(), "1".into()];
    assert_eq!(aggregate("approx_distinct(value)", &same).await, 2.into());
}

#[tokio::test]
async fn approx_quantile_is_near_in_rank_and_exact_for_few() {
    // The library draws its own random bits. The manual's bound fails once in 100, and twice that
    // bound fails less than once in 10 million.
    for (count, error) in [(200, 0), (30_000, 800)] {
        let mut values = Vec::from_iter((1..=count).map(|n| Value::Float((n - 100) as f64)));
        Rng::with_seed(1).shuffle(&mut values);
        for share in [0.25, 0.5, 1.0] {
            let found = aggregate(&format!("approx_quantile(value, {share})"), &values).await;
            let rank = found.as_float().unwrap() + 100.0;
            assert!(
                (rank - share * count as f64).abs() <= error as f64,
                "{rank} of {count} for {share}"
            );
        }
    }
    assert_eq!(aggregate("approx_quantile(value, 0.5)", &[Value::Null]).await, Value::Null);
}

#[tokio::test]
async fn top_k_brackets_the_true_counts_and_is_exact_for_few() {
    for (different, most_error) in [(700.0, 0), (1e7, 40_000 * 35 / 10_240)] {
        let (mut rng, mut counts) = (Rng::with_seed(1), BTreeMap::<i64, i64>::new());
        let values = Vec::from_iter((0..40_000).map(|_| f64::powf(different, rng.f64()) as i64));
        values.iter().for_each(|value| *counts.entry(*value).or_default() += 1);
        let found =
            aggregate("top_k(value, 10)", &Vec::from_iter(values.into_iter().map(Value::Int)))
                .await;
        let entry = |it: &Value| {
            ["value", "count", "error"].map(|name| it.get(name).unwrap().as_int().unwrap())
        };
        let found = Vec::from_iter(found.as_list().unwrap().iter().map(entry));

        assert!(found.len() == 10 && found.is_sorted_by_key(|[_, count, _]| -count));
        for [value, count, error] in &found {
            assert!(
                (*count..=count + error).contains(&counts[value]) && *error <= most_error,
                "{found:?}"
            );
        }
        assert_eq!(found[0][2] > 0, most_error > 0);
        let listed = BTreeSet::from_iter(found.iter().map(|[value, ..]| *value));
        let best_left_out = counts.iter().filter(|it| !listed.contains(it.0)).map(|it| *it.1).max();
        assert!(best_left_out.unwrap() <= found[9][1] + most_error);
    }
}

#[tokio::test]
async fn a_saved_sketch_stays_small_however_many_values_come() {
    for (call, most) in [
        ("approx_distinct(value)", 4400),
        ("approx_quantile(value, 0.5)", 8192),
        ("top_k(value, 10)", 768 * 20),
    ] {
        let mut rig = Rig::new(&[("size", "1h".into())], &[call]).await;
        for n in 0..50_000 {
            rig.feed_at("k", n, 0).await;
        }
        rig.checkpoint();
        let bytes: usize = rig.stored.values().flatten().map(Vec::len).sum();
        assert!((100..most).contains(&bytes), "{call}: {bytes}");
    }
}

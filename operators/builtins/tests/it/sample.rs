//! Tests of the `sample` bolt.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gale_operator::Stamp;
use gale_tuple::{Field, Value};

use crate::random::{feed_with_faults, int, sorted, stream};
use crate::rig::{Rig, micros};
use crate::stateless::run;

/// Samples the numbers below 20,000. The key of each is its remainder by 1,000.
async fn sampled(options: &[(&str, Value)]) -> BTreeSet<i64> {
    let tuples: Vec<_> = (0..20_000).map(|n| vec![Value::Int(n % 1000), Value::Int(n)]).collect();
    let found = run("sample", options, &["key", "n"].map(Field::any), &tuples).await.unwrap();
    found.rows.iter().map(|row| int(&row[1]).unwrap()).collect()
}

#[tokio::test]
async fn a_share_is_near_its_size_and_depends_on_the_seed() {
    let tenth = sampled(&[("share", 0.1.into())]).await;
    let other = sampled(&[("share", 0.1.into()), ("seed", 1.into())]).await;
    assert!([&tenth, &other].iter().all(|it| (1850..2150).contains(&it.len())));
    assert!((140..260).contains(&tenth.intersection(&other).count()));
    assert!(sampled(&[("share", 0.into())]).await.is_empty());
    assert_eq!(sampled(&[("share", 1.into())]).await.len(), 20_000);
}

#[tokio::test]
async fn a_share_of_keys_has_all_their_tuples_and_lies_within_a_larger_one() {
    let by = ("by", Value::List(vec!["key".into()]));
    let tenth = sampled(&[("share", 0.1.into()), by.clone()]).await;
    let keys = BTreeSet::from_iter(tenth.iter().map(|n| n % 1000));
    assert!((70..130).contains(&keys.len()) && tenth.len() == 20 * keys.len());
    assert!(tenth.is_subset(&sampled(&[("share", 0.2.into()), by]).await));
}

#[tokio::test]
async fn a_reservoir_has_its_size_for_each_key_and_period_through_crashes_and_rescaling() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (size, every, mut tuples) = (rng.i64(1..5), rng.i64(1..50), stream(200, 1, rng));
        let mut rig =
            Rig::of("sample", 1, &[("size", size.into()), ("every", micros(every))]).await;
        rig.spill_for_some(seed).await;
        feed_with_faults(&mut rig, &mut tuples, rng).await;
        rig.finish().await;

        let mut chosen = sorted(rig.rows.iter().map(|row| int(&row[1]).unwrap()));
        let mut periods = BTreeMap::<_, (i64, i64)>::new();
        for tuple in tuples.iter().filter(|it| !it.is_late()) {
            let (all, taken) =
                periods.entry((tuple.key, tuple.time().div_euclid(every))).or_default();
            *all += 1;
            *taken += chosen.binary_search(&tuple.id()).map(|at| chosen.remove(at)).is_ok() as i64;
        }
        assert!(chosen.is_empty() && rig.keeps_nothing(), "seed {seed}");
        assert!(periods.values().all(|(all, taken)| *taken == size.min(*all)), "seed {seed}");
    }
}

#[tokio::test]
async fn each_tuple_is_as_likely_to_be_in_a_reservoir_as_any_other() {
    let (mut rig, mut chosen) = (Rig::of("sample", 1, &[("size", 3.into())]).await, [0; 10]);
    for (n, key) in (0..10).flat_map(|n| (0..2000).map(move |key| (n, key))) {
        rig.feed(key, n, Stamp::NONE).await;
    }
    rig.finish().await;
    rig.rows.iter().for_each(|row| chosen[int(&row[1]).unwrap() as usize] += 1);
    // 600 are expected, with a standard deviation of 20.
    assert!(chosen.iter().all(|count| (520..680).contains(count)), "{chosen:?}");
}

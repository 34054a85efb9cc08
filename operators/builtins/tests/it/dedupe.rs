//! Tests of the `dedupe` bolt.

use std::time::Duration;

use fastrand::Rng;
use gale_operator::{Output, Stamp};

use crate::random::{Tuple, feed_with_faults, int, stream};
use crate::rig::{Rig, micros};

#[tokio::test]
async fn dedupe_equals_a_model_that_lists_every_tuple_that_passed() {
    let mut held_back = 0;
    for seed in 0..200 {
        let rng = &mut Rng::with_seed(seed);
        let (within, mut tuples) = (rng.i64(1..20), stream(150, 2, rng));
        let mut rig = Rig::of("dedupe", 2, &[("within", micros(within))]).await;
        rig.spill_for_some(seed).await;
        feed_with_faults(&mut rig, &mut tuples, rng).await;

        let mut passed: Vec<&Tuple> = Vec::new();
        for tuple in tuples.iter().filter(|it| !it.is_late()) {
            let is_twin =
                |it: &&Tuple| it.key == tuple.key && (it.time() - tuple.time()).abs() < within;
            if tuple.key.is_some() && passed.iter().any(is_twin) {
                held_back += 1;
            } else {
                passed.push(tuple);
            }
        }
        let found = rig.rows.iter().map(|row| int(&row[1]).unwrap());
        assert!(found.eq(passed.iter().map(|it| it.id())), "seed {seed}");
        rig.advance(i64::MAX).await;
        assert!(rig.keeps_nothing(), "seed {seed}");
    }
    assert!(held_back > 5000, "{held_back}");
}

#[tokio::test]
async fn a_redelivery_behind_the_watermark_is_a_duplicate_for_as_long_as_its_key_is_kept() {
    // Whether the task's own watermark has come that far must make no difference.
    for has_advanced in [false, true] {
        let mut rig = Rig::of("dedupe", 1, &[("within", micros(100))]).await;
        for (key, value, watermark) in [("a", 1, 0), ("a", 2, 109), ("b", 3, 109), ("a", 4, 110)] {
            if has_advanced {
                rig.advance(watermark).await;
            }
            rig.feed(key, value, Stamp { time: 10, watermark, ..Stamp::NONE }).await;
        }
        let late = Vec::from_iter(rig.late.iter().map(|row| int(&row[1]).unwrap()));
        assert_eq!((rig.shown(0), late), (vec!["a 1".into()], vec![3, 4]));
    }
}

#[tokio::test]
async fn dedupe_by_arrival_needs_no_event_time_and_forgets_by_the_clock() {
    let mut rig =
        Rig::of("dedupe", 1, &[("within", "1h".into()), ("time", "arrival".into())]).await;
    for (key, value) in [("a", 1), ("b", 2), ("a", 3)] {
        rig.feed(key, value, Stamp::NONE).await;
    }
    assert_eq!(rig.shown(0), ["a 1", "b 2"]);

    let mut rig =
        Rig::of("dedupe", 1, &[("within", "1ms".into()), ("time", "arrival".into())]).await;
    for value in [1, 2] {
        rig.feed("a", value, Stamp::NONE).await;
        let bolt = &mut rig.tasks[0].0;
        tokio::time::timeout(Duration::from_secs(60), bolt.ready()).await.unwrap();
        bolt.wake(&mut Output::default()).await.unwrap();
        assert!(rig.keeps_nothing());
    }
    assert_eq!(rig.shown(0), ["a 1", "a 2"]);
}

//! Tests of the `join` bolt.

use fastrand::Rng;
use gale_operator::Stamp;
use gale_tuple::Value;

use crate::random::{Tuple, feed_with_faults, int, sorted, stream};
use crate::rig::{Rig, micros};

#[tokio::test]
async fn joins_equal_nested_loops_through_any_order_crashes_and_rescaling() {
    let (mut pairs, mut singles, mut late) = (0, 0, 0);
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (before, after, is_picky) = (rng.i64(0..8), rng.i64(0..8), rng.bool());
        let sort = rng.choice(["inner", "left", "right", "full"]).unwrap();
        let mut options =
            vec![("before", micros(before)), ("after", micros(after)), ("type", sort.into())];
        options.extend(is_picky.then(|| ("where", "left.value % 10 <= right_value % 10".into())));
        let (mut rig, mut tuples) = (Rig::of("join", 2, &options).await, stream(150, 2, rng));
        rig.spill_for_some(seed).await;
        feed_with_faults(&mut rig, &mut tuples, rng).await;
        rig.finish().await;

        let side = |input| tuples.iter().filter(move |it| it.input == input && !it.is_late());
        let meet = |left: &Tuple, right: &Tuple| {
            left.key.is_some()
                && left.key == right.key
                && (-before..=after).contains(&(right.time() - left.time()))
                && (!is_picky || left.kind <= right.kind)
        };
        let mut expected = Vec::new();
        for left in side(0) {
            let partners = side(1).filter(|right| meet(left, right));
            expected
                .extend(partners.map(|right| vec![left.key, Some(left.id()), Some(right.id())]));
        }
        let paired = expected.len();
        if ["left", "full"].contains(&sort) {
            let alone = side(0).filter(|left| !side(1).any(|right| meet(left, right)));
            expected.extend(alone.map(|left| vec![left.key, Some(left.id()), None]));
        }
        if ["right", "full"].contains(&sort) {
            let alone = side(1).filter(|right| !side(0).any(|left| meet(left, right)));
            expected.extend(alone.map(|right| vec![right.key, None, Some(right.id())]));
        }
        (pairs, singles) = (pairs + paired, singles + expected.len() - paired);
        late += rig.late.len();

        let found = rig.rows.iter().map(|row| Vec::from_iter(row.iter().map(int)));
        assert_eq!(sorted(found), sorted(expected), "seed {seed}");
        assert_eq!(rig.late.len(), tuples.iter().filter(|it| it.is_late()).count(), "seed {seed}");
        rig.advance(i64::MAX).await;
        assert!(rig.keeps_nothing(), "seed {seed}");
    }
    assert!(pairs > 5000 && singles > 5000 && late > 200, "{pairs} {singles} {late}");
}

#[tokio::test]
async fn a_tuple_without_a_partner_leaves_when_the_watermark_has_passed_its_interval() {
    let mut rig = Rig::of("join", 2, &[("after", micros(10)), ("type", "left".into())]).await;
    rig.feed_at("a", 1, 100).await;
    rig.advance(110).await;
    assert!(rig.rows.is_empty() && !rig.keeps_nothing());
    rig.advance(111).await;
    assert_eq!(rig.shown(0), ["a 1 Null"]);
    assert!(rig.keeps_nothing());

    // This tuple is on time by its split, but the partner that it would have met has expired.
    rig.feed_input(1, vec!["a".into(), 2.into()], Stamp { time: 105, ..Stamp::NONE }).await;
    assert!(rig.rows.is_empty() && rig.late.len() == 1);
}

#[tokio::test]
async fn a_pair_that_fails_is_a_dead_letter_and_the_others_go_on() {
    let fields = Value::map([("share", "left.value / right.value".into())]);
    let mut rig = Rig::of("join", 2, &[("within", micros(5)), ("fields", fields)]).await;
    for (input, value) in [(1, 0), (1, 2), (0, 6)] {
        rig.feed_input(input, vec![1.into(), value.into()], Stamp { time: 0, ..Stamp::NONE }).await;
    }
    assert_eq!(rig.shown(0), ["3"]);
    assert_eq!(rig.rejected, ["in `left.value / right.value`: an int is divided by 0"]);
}

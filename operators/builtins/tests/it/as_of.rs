//! Tests of `join` with `type: as-of`.

use fastrand::Rng;
use gale_operator::Stamp;
use gale_tuple::{Field, Value};

use crate::random::{Tuple, feed_with_faults, future_dated, int, sorted, stream};
use crate::rig::{Rig, micros};

async fn as_of(options: &[(&str, Value)]) -> Rig {
    Rig::of("join", 2, &[&[("type", "as-of".into())], options].concat()).await
}

async fn feed_right(rig: &mut Rig, value: i64, time: i64) {
    rig.feed_input(1, vec!["a".into(), value.into()], Stamp { time, ..Stamp::NONE }).await;
}

#[tokio::test]
async fn it_equals_nested_loops_through_any_order_crashes_and_rescaling() {
    let (mut pairs, mut singles) = (0, 0);
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let (before, keeps, is_picky) =
            (rng.bool().then(|| rng.i64(0..20)), rng.bool(), rng.bool());
        let mut options = Vec::from_iter(before.map(|it| ("before", micros(it))));
        options.extend((!keeps).then(|| ("missing", "drop".into())));
        options.extend(is_picky.then(|| ("where", "left.value % 10 <= right_value % 10".into())));
        let (mut rig, mut tuples) = (as_of(&options).await, stream(150, 2, rng));
        rig.spill_for_some(seed).await;
        feed_with_faults(&mut rig, &mut tuples, rng).await;
        rig.finish().await;

        let side = |input| tuples.iter().filter(move |it| it.input == input && !it.is_late());
        let row = |left: &Tuple| {
            let earlier = side(1)
                .filter(|it| it.key.is_some() && it.key == left.key && it.time() <= left.time());
            let latest = earlier.max_by_key(|it| (it.time(), it.stamp.sequence));
            let latest =
                latest.filter(|it| before.is_none_or(|most| left.time() - it.time() <= most));
            let right = latest.filter(|it| !is_picky || left.kind <= it.kind).map(Tuple::id);
            *(if right.is_some() { &mut pairs } else { &mut singles }) += 1;
            (keeps || right.is_some()).then(|| vec![left.key, Some(left.id()), right])
        };
        let found = rig.rows.iter().map(|row| Vec::from_iter(row.iter().map(int)));
        assert_eq!(sorted(found), sorted(side(0).filter_map(row)), "seed {seed}");
        assert_eq!(rig.late.len(), tuples.iter().filter(|it| it.is_late()).count(), "seed {seed}");
        rig.advance(i64::MAX).await;
        assert_eq!(rig.keeps_nothing(), before.is_some(), "seed {seed}");
    }
    assert!(pairs > 1500 && singles > 1500, "{pairs} {singles}");
}

#[tokio::test]
async fn a_left_tuple_waits_for_the_watermark_and_only_the_latest_version_is_kept() {
    let (mut rig, mut sizes) = (as_of(&[]).await, Vec::new());
    for time in 1000..1500 {
        rig.feed_at("a", -time, time).await;
        rig.advance(time).await;
        assert!(rig.rows.is_empty());
        feed_right(&mut rig, time, time).await;
        rig.advance(time + 1).await;
        assert_eq!(rig.shown(0), [format!("a -{time} {time}")]);
        let whole = rig.tasks[0].1.lock().snapshot_sizes(true);
        sizes.push(whole.values().map(|it| it.whole).sum::<usize>());
    }
    assert!(sizes[0] > 0 && sizes.iter().all(|it| *it <= 2 * sizes[0]), "{sizes:?}");
}

#[tokio::test]
async fn versions_outlast_a_new_field_and_a_new_bound_but_not_another_type() {
    let mut rig = as_of(&[]).await;
    feed_right(&mut rig, 1, 100).await;
    rig.advance(101).await;
    rig.feed_at("a", 2, 110).await;
    rig.feed_at("a", 3, 111).await;
    let change = |rig: &mut Rig| {
        rig.component.input.push(Field::any("note"));
        rig.set("before", micros(10));
    };
    rig.update(2, change).await.unwrap();
    rig.advance(200).await;
    assert_eq!(rig.shown(0), ["a 2 Null 1 Null", "a 3 Null Null Null"]);
    let refusal = rig.update(1, |rig| rig.set("type", "left")).await.unwrap_err();
    assert!(refusal.contains("as-of"), "{refusal}");
}

#[tokio::test]
async fn future_dated_tuples_at_the_end_of_input_spoil_nothing_for_the_next_run() {
    for options in [vec![], vec![("before", micros(100))]] {
        let mut rig = as_of(&options).await;
        feed_right(&mut rig, 1, 10).await;
        rig.advance(11).await;
        // The watermark has not passed this version either.
        feed_right(&mut rig, 3, 50).await;
        rig.feed_input(1, vec!["a".into(), 99.into()], future_dated()).await;
        rig.feed_input(0, vec!["a".into(), 0.into()], future_dated()).await;
        rig.finish_at(11).await;
        assert_eq!(rig.shown(1), ["0 99"]);
        rig.feed_at("a", 0, 20).await;
        feed_right(&mut rig, 2, 30).await;
        rig.feed_at("a", 0, 40).await;
        rig.finish().await;
        assert_eq!(rig.shown(1), ["0 1", "0 2"]);
        assert!(rig.late.is_empty());
    }
}

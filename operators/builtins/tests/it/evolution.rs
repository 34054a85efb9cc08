//! Built-ins whose options, fields and key groups are changed while they have state.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use gale_operator::{Bolt, Stamp};
use gale_tuple::{Field, Type, Value};

use crate::model::{self, AGGREGATES, Shape, Windows};
use crate::random::{self, int, sorted};
use crate::rig::{Rig, SECOND, micros};

/// Updates the bolt, with other numbers of tasks and key groups, and perhaps restores it afterwards.
async fn update(rig: &mut Rig, rng: &mut Rng, change: impl FnOnce(&mut Rig)) {
    let key_groups = rng.choice([rig.key_groups, 3, 8, 20]).unwrap();
    let both = |rig: &mut Rig| {
        rig.key_groups = key_groups;
        change(rig);
    };
    rig.update(rng.u32(1..4), both).await.unwrap();
    if rng.bool() {
        rig.checkpoint();
        rig.restore(rng.u32(1..4)).await;
    }
}

fn window_of(row: &[Value]) -> (i64, i64, i64) {
    [0, 1, 2].map(|at| int(&row[at]).unwrap()).into()
}

#[tokio::test]
async fn an_aggregate_is_whole_or_null_however_aggregates_come_go_and_move() {
    let (mut nulls, mut values) = (0, 0);
    for seed in 0..80 {
        let rng = &mut Rng::with_seed(seed);
        let (tuples, size) = (model::stream(rng), rng.i64(1..30));
        let slide = if rng.bool() { size } else { rng.i64(1..=size) };
        let count = Shape::Count(size, slide, rng.bool());
        let shape = rng.choice([Shape::Time(size, slide), count, Shape::Session(size)]).unwrap();
        let mut rig = Rig::new(&model::options_of(shape), &AGGREGATES[..1]).await;
        rig.spill_for_some(seed).await;
        // Each aggregate's index, and the number of the first tuple that was fed since it was added.
        let (mut present, mut found) = (vec![(0, 0)], Windows::new());
        for batch in tuples.chunks(25) {
            let (before, first) = (BTreeMap::from_iter(present), batch[0].stamp.sequence);
            // A new quantile is whole if it can take the values that `median` has kept.
            let all = (0..AGGREGATES.len()).filter(|it| !AGGREGATES[*it].starts_with("quantile"));
            let chosen = rng.fork().choose_multiple(all, rng.usize(1..12));
            present = chosen.iter().map(|it| (*it, *before.get(it).unwrap_or(&first))).collect();
            rng.shuffle(&mut present);
            let named =
                present.iter().map(|(it, _)| (format!("a{first}_{it}"), AGGREGATES[*it].into()));
            update(&mut rig, rng, |rig| rig.set("aggregates", Value::map(named))).await;
            for tuple in batch {
                rig.feed(tuple.key, tuple.value, tuple.stamp).await;
            }
            rig.advance(batch.last().unwrap().stamp.watermark).await;
            if first as usize + batch.len() == tuples.len() {
                rig.finish().await;
            }
            for row in rig.rows.drain(..) {
                assert!(found.insert(window_of(&row), (row, present.clone())).is_none());
            }
        }
        let (expected, late) = model::model(shape, &tuples);
        assert!(
            found.keys().eq(expected.keys()) && rig.late.len() == late,
            "seed {seed}: {shape:?}"
        );
        for (window, tuples) in &expected {
            let ((row, present), all) = (&found[window], model::aggregates(tuples));
            for (found, (index, since)) in row[3..].iter().zip(present) {
                let is_whole = tuples.iter().all(|it| it.stamp.sequence >= *since);
                let expected = if is_whole { &all[*index] } else { &Value::Null };
                let name = AGGREGATES[*index];
                assert!(
                    model::is_near(found, expected),
                    "seed {seed}: {name} of {window:?} in {shape:?} is {found:?}, not {expected:?}"
                );
                *if is_whole { &mut values } else { &mut nulls } += 1;
            }
        }
    }
    assert!(nulls > 4000 && values > 4000, "{nulls} and {values}");
}

#[tokio::test]
async fn every_window_is_whole_and_no_tuple_is_lost_however_sizes_change() {
    for seed in 0..80 {
        let rng = &mut Rng::with_seed(seed);
        let (tuples, slides) = (model::stream(rng), rng.bool());
        let mut rig = Rig::new(&model::options_of(Shape::Time(10, 10)), &["collect(value)"]).await;
        rig.spill_for_some(seed).await;
        for batch in tuples.chunks(rng.usize(10..60)) {
            for tuple in batch {
                rig.feed(tuple.key, tuple.stamp.sequence, tuple.stamp).await;
            }
            rig.advance(batch.last().unwrap().stamp.watermark).await;
            let size = rng.i64(1..40);
            let slide = if slides { rng.i64(1..=size) } else { size };
            let resize = |rig: &mut Rig| {
                rig.set("size", micros(size));
                rig.set("slide", micros(slide));
            };
            update(&mut rig, rng, resize).await;
        }
        rig.finish().await;
        let late = BTreeSet::from_iter(rig.late.iter().map(|row| int(&row[1]).unwrap()));
        let (late, kept): (Vec<&model::Tuple>, Vec<_>) =
            tuples.iter().partition(|it| late.contains(&it.stamp.sequence));
        assert!(late.iter().all(|it| it.stamp.time < it.stamp.watermark), "seed {seed}: {late:?}");
        let mut seen = Vec::new();
        for row in &rig.rows {
            let (key, start, end) = window_of(row);
            let inside =
                kept.iter().filter(|it| it.key == key && (start..end).contains(&it.stamp.time));
            let found = sorted(row[3].as_list().unwrap().iter().filter_map(int));
            assert_eq!(found, sorted(inside.map(|it| it.stamp.sequence)), "seed {seed}: {row:?}");
            seen.extend(found);
        }
        seen.sort();
        if slides {
            seen.dedup();
        }
        assert_eq!(seen, sorted(kept.iter().map(|it| it.stamp.sequence)), "seed {seed}");
        let is_open = |(bolt, _): &mut (Box<dyn Bolt>, _)| {
            bolt.timed_state().unwrap().next_closing().is_some()
        };
        assert!(!rig.tasks.iter_mut().any(is_open), "seed {seed}");
    }
}

#[tokio::test]
async fn open_windows_end_by_the_old_rule_and_later_ones_by_the_new() {
    let mut rig = Rig::new(&[("size", "10s".into())], &["collect(value)"]).await;
    for (seconds, size) in
        [(&[1, 12][..], "5s"), (&[8, 19, 21, 26], "20s"), (&[29, 33, 41, 59], "1h")]
    {
        for at in seconds {
            rig.feed_at("k", *at, at * SECOND).await;
        }
        let evolution = rig.update(2, |rig| rig.set("size", size)).await.unwrap();
        assert!(evolution.kept[0].contains("end by the old rule"), "{evolution:?}");
    }
    rig.finish().await;
    let rows = [
        "0 10 [1,8]",
        "10 20 [12,19]",
        "20 25 [21]",
        "25 30 [26,29]",
        "30 35 [33]",
        "40 60 [41,59]",
    ];
    assert_eq!(sorted(rig.shown(1)), rows);
}

#[tokio::test]
async fn a_count_window_that_is_open_keeps_its_size() {
    let options = [("size", 3.into()), ("time", "arrival".into())];
    let mut rig = Rig::new(&options, &["collect(value)"]).await;
    for n in 1..=10 {
        rig.feed("k", n, Stamp::NONE).await;
        if n == 4 {
            rig.update(2, |rig| rig.set("size", 2)).await.unwrap();
        }
    }
    assert_eq!(rig.shown(3), ["[1,2,3]", "[4,5,6]", "[7,8]", "[9,10]"]);
}

#[tokio::test]
async fn a_join_loses_no_pair_as_fields_come_go_and_move_and_a_new_field_is_null() {
    let layouts = [&["key", "value"][..], &["key", "value", "extra"], &["key", "extra", "value"]];
    let mut nulls = 0;
    for seed in 0..50 {
        let rng = &mut Rng::with_seed(seed);
        let (tuples, within) = (random::stream(150, 2, rng), rng.i64(1..8));
        let mut rig = Rig::of("join", 2, &[("within", micros(within))]).await;
        rig.spill_for_some(seed).await;
        let (mut extra_since, mut found) = (None, Vec::new());
        for batch in tuples.chunks(10) {
            let layout = rng.choice(layouts).unwrap();
            let has_extra = layout.contains(&"extra");
            extra_since = extra_since.or(Some(batch[0].id())).filter(|_| has_extra);
            let extra = if has_extra { "left.extra" } else { "-1" };
            let fields = [("l", "left.value"), ("r", "right.value"), ("x", extra)];
            let change = |rig: &mut Rig| {
                rig.component.input = layout.iter().copied().map(Field::any).collect();
                rig.set("fields", Value::map(fields.map(|(name, text)| (name, text.into()))));
            };
            update(&mut rig, rng, change).await;
            for tuple in batch {
                let value = |name: &&str| match *name {
                    "key" => tuple.key.into(),
                    "value" => tuple.id().into(),
                    _ => Value::Int(-tuple.id()),
                };
                rig.feed_input(tuple.input, layout.iter().map(value).collect(), tuple.stamp).await;
            }
            rig.advance(batch.last().unwrap().stamp.watermark).await;
            for row in rig.rows.drain(..) {
                let [left, right, extra] = [0, 1, 2].map(|at| int(&row[at]));
                let expected = extra_since
                    .map_or(Some(-1), |since| left.filter(|it| *it >= since).map(|it| -it));
                assert_eq!(extra, expected, "seed {seed}");
                nulls += usize::from(extra.is_none());
                found.extend(left.zip(right));
            }
        }
        let side = |input| tuples.iter().filter(move |it| it.input == input && !it.is_late());
        let pairs = side(0).filter(|it| it.key.is_some()).flat_map(|left| {
            let partners = side(1)
                .filter(|it| it.key == left.key && (it.time() - left.time()).abs() <= within);
            partners.map(|right| (left.id(), right.id()))
        });
        assert_eq!(sorted(found), sorted(pairs), "seed {seed}");
    }
    assert!(nulls > 50, "{nulls}");
}

#[tokio::test]
async fn stored_tuples_wait_for_as_long_as_the_new_interval_says() {
    for (interval, rows) in [(30, "a 1 2"), (5, "a 1 Null")] {
        let mut rig = Rig::of("join", 2, &[("after", micros(10)), ("type", "left".into())]).await;
        rig.feed_at("a", 1, 100).await;
        rig.update(2, |rig| rig.set("after", micros(interval))).await.unwrap();
        rig.advance(106).await;
        assert_eq!(rig.rows.len(), usize::from(interval == 5));
        rig.advance(120).await;
        rig.feed_input(1, vec!["a".into(), 2.into()], Stamp { time: 125, ..Stamp::NONE }).await;
        rig.finish().await;
        assert_eq!(rig.shown(0), [rows]);
    }
}

#[tokio::test]
async fn dedupe_remembers_its_keys_for_as_long_as_the_new_within_says() {
    for (within, rows) in [(30, &["a 1"][..]), (5, &["a 1", "a 2", "a 3"])] {
        let mut rig = Rig::of("dedupe", 1, &[("within", micros(10))]).await;
        rig.feed_at("a", 1, 100).await;
        rig.update(2, |rig| rig.set("within", micros(within))).await.unwrap();
        for (value, time) in [(2, 107), (3, 125)] {
            rig.advance(time).await;
            rig.feed_at("a", value, time).await;
        }
        assert_eq!(rig.shown(0), rows);
    }
}

#[tokio::test]
async fn a_partial_match_outlives_a_new_field_and_ends_as_the_new_within_says() {
    for (within, rows) in [(30, &["1 Null"][..]), (5, &[])] {
        let step =
            |name: &str, test: &str| Value::map([("name", name.into()), ("where", test.into())]);
        let steps = Value::List(vec![step("a", "value == 1"), step("b", "value == 2")]);
        let mut rig = Rig::of("pattern", 1, &[("within", micros(10)), ("steps", steps)]).await;
        rig.feed_at("k", 1, 100).await;
        rig.advance(101).await;
        let change = |rig: &mut Rig| {
            rig.set("within", micros(within));
            rig.set("fields", Value::map([("n", "a.value".into()), ("x", "a.extra".into())]));
            rig.component.input.insert(1, Field::any("extra"));
        };
        rig.update(2, change).await.unwrap();
        let time = if within == 5 { 107 } else { 125 };
        rig.advance(time).await;
        rig.feed_input(0, vec!["k".into(), 7.into(), 2.into()], Stamp { time, ..Stamp::NONE })
            .await;
        rig.finish().await;
        assert_eq!(rig.shown(0), rows);
    }
}

#[tokio::test]
async fn a_type_can_be_widened_and_not_narrowed() {
    let retype = |holds| move |rig: &mut Rig| rig.component.input[1] = Field::new("value", holds);
    let mut join = Rig::of("join", 2, &[("within", micros(10))]).await;
    let mut window = Rig::new(&[("size", micros(1000))], &["sum(value)", "max(value)"]).await;
    for (rig, input, first, row) in [(&mut join, 1, 1, "1 0.5"), (&mut window, 0, 3, "1.5 1")] {
        retype(Type::Int)(rig);
        rig.restore(1).await;
        rig.feed_at("a", 1, 100).await;
        rig.update(1, retype(Type::Float)).await.unwrap();
        rig.feed_input(input, vec!["a".into(), 0.5.into()], Stamp { time: 100, ..Stamp::NONE })
            .await;
        rig.finish().await;
        assert_eq!(rig.shown(first), [row]);
    }
    let refusal = join.update(1, retype(Type::Int)).await.unwrap_err();
    assert_eq!(refusal, "its stored tuples have `value` as float, which int cannot hold");
}

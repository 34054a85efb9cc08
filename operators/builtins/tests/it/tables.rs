//! Tests of `aggregate`, `top` and the join with no bound.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use gale_operator::{Stamp, StreamKind};
use gale_tuple::{Field, Value};

use crate::random::{feed_with_faults, int, sorted, stream};
use crate::rig::{Rig, micros};

type Row = Vec<Option<i64>>;

async fn changing(kind: &'static str, kinds: &[StreamKind], options: &[(&str, Value)]) -> Rig {
    let mut rig = Rig::of(kind, kinds.len(), options).await;
    rig.component.kinds = kinds.into();
    rig.restore(1).await;
    rig
}

fn aggregates(calls: &[&str]) -> (&'static str, Value) {
    ("aggregates", Value::map(calls.iter().map(|call| (*call, (*call).into()))))
}

fn change(key: impl Into<Value>, value: impl Into<Value>, op: &str) -> Vec<Value> {
    vec![key.into(), value.into(), op.into()]
}

/// Applies the changes, none of which may delete a row that is not there.
fn table(changes: &[Vec<Value>]) -> Vec<Row> {
    let mut counts = BTreeMap::<Row, usize>::new();
    for (op, row) in changes.iter().map(|it| it.split_last().unwrap()) {
        let count = counts.entry(row.iter().map(int).collect()).or_default();
        *count = if *op == "insert".into() {
            *count + 1
        } else {
            count.checked_sub(1).expect("no such row")
        };
    }
    counts.into_iter().flat_map(|(row, count)| std::iter::repeat_n(row, count)).collect()
}

/// Feeds random changes through crashes and rescaling, and checks the output after each batch.
async fn check(rig: &mut Rig, seed: u64, model: impl Fn(&[Vec<Row>]) -> Vec<Row>) {
    let (rng, sides) = (&mut Rng::with_seed(seed), rig.component.kinds.len());
    rig.spill_for_some(seed).await;
    let mut inputs = vec![Vec::<Row>::new(); sides];
    let mut saved = (inputs.clone(), 0);
    for step in 0..60 {
        let (side, mut batch) = (rng.usize(..sides), Vec::new());
        for _ in 0..rng.usize(1..15) {
            let rows = &mut inputs[side];
            let (row, op) = match rng.usize(..if step < 40 { 40 } else { 1 }) < rows.len() {
                true => (rows.swap_remove(rng.usize(..rows.len())), "delete"),
                false => (
                    rows.push_mut(
                        [3, 9].map(|most| (rng.u8(..9) > 0).then(|| rng.i64(0..most))).into(),
                    )
                    .clone(),
                    "insert",
                ),
            };
            batch.push(change(row[0], row[1], op));
        }
        rig.feed_batch(side, &batch).await;
        assert_eq!(table(&rig.rows), sorted(model(&inputs)), "seed {seed}");
        match rng.u8(..8) {
            0..3 => saved = (rig.checkpoint(), (inputs.clone(), rig.rows.len())).1,
            3 => {
                inputs.clone_from(&saved.0);
                rig.rows.truncate(saved.1);
                rig.restore(rng.u32(1..4)).await;
            }
            _ => {}
        }
    }
    for (side, rows) in inputs.iter().enumerate() {
        rig.feed_batch(
            side,
            &Vec::from_iter(rows.iter().map(|row| change(row[0], row[1], "delete"))),
        )
        .await;
    }
    assert!(
        table(&rig.rows).is_empty() && rig.keeps_nothing() && rig.rejected.is_empty(),
        "seed {seed}"
    );
}

fn by_key(rows: &[Row]) -> BTreeMap<Option<i64>, Vec<Option<i64>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    rows.iter().for_each(|row| groups.entry(row[0]).or_default().push(row[1]));
    groups
}

#[tokio::test]
async fn aggregate_equals_a_model_after_every_batch() {
    let calls = [
        "count()",
        "sum(value)",
        "min(value)",
        "max(value)",
        "count(distinct value)",
        "max_by(value, value % 3)",
        "count() where value > 4",
    ];
    for seed in 0..20 {
        let mut rig = changing("aggregate", &[StreamKind::Retract], &[aggregates(&calls)]).await;
        check(&mut rig, seed, |inputs| {
            let row = |(key, all): (_, Vec<Option<i64>>)| {
                let values = || all.iter().flatten().copied();
                let counts = [
                    all.len(),
                    std::collections::BTreeSet::from_iter(values()).len(),
                    values().filter(|it| *it > 4).count(),
                ];
                let [rows, distinct, large] = counts.map(|it| Some(it as i64));
                vec![
                    key,
                    rows,
                    values().reduce(|a, b| a + b),
                    values().min(),
                    values().max(),
                    distinct,
                    values().max_by_key(|it| (it % 3, -it)),
                    large,
                ]
            };
            by_key(&inputs[0]).into_iter().map(row).collect()
        })
        .await;
    }
}

#[tokio::test]
async fn top_equals_a_model_after_every_batch() {
    for seed in 0..20 {
        let (n, has_rank) = (seed as usize % 4 + 1, seed % 3 > 0);
        let mut options = vec![("n", (n as i64).into()), ("order_by", "value desc".into())];
        options.extend(has_rank.then(|| ("rank", "rank".into())));
        check(&mut changing("top", &[StreamKind::Retract], &options).await, seed, |inputs| {
            let rows = by_key(&inputs[0]).into_iter().flat_map(|(key, values)| {
                let first = sorted(values).into_iter().rev().take(n).zip(1..);
                first.map(move |(value, rank)| {
                    Vec::from_iter([key, value].into_iter().chain(has_rank.then_some(Some(rank))))
                })
            });
            rows.collect()
        })
        .await;
    }
}

#[tokio::test]
async fn a_join_with_no_bound_equals_nested_loops_after_every_batch() {
    for seed in 0..32 {
        let (name, is_outer) = [
            ("inner", [false; 2]),
            ("left", [true, false]),
            ("right", [false, true]),
            ("full", [true; 2]),
        ][seed as usize % 4];
        let is_picky = seed % 8 > 3;
        let mut options = vec![("type", name.into())];
        options.extend(is_picky.then(|| ("where", "left_value < right_value".into())));
        options.extend((seed % 3 == 0).then(|| ("expire", "1h".into())));
        check(
            &mut changing("join", &[StreamKind::Retract, StreamKind::Retract], &options).await,
            seed,
            |inputs| {
                let matches = |l: &Row, r: &Row| {
                    l[0].is_some() && l[0] == r[0] && (!is_picky || (l[1].is_some() && l[1] < r[1]))
                };
                let (left, right) = (&inputs[0], &inputs[1]);
                let pairs = left.iter().flat_map(|l| {
                    right.iter().filter(|r| matches(l, r)).map(|r| vec![l[0], l[1], r[1]])
                });
                let lone_left =
                    left.iter().filter(|l| is_outer[0] && !right.iter().any(|r| matches(l, r)));
                let lone_right =
                    right.iter().filter(|r| is_outer[1] && !left.iter().any(|l| matches(l, r)));
                pairs
                    .chain(lone_left.map(|l| vec![l[0], l[1], None]))
                    .chain(lone_right.map(|r| vec![r[0], None, r[1]]))
                    .collect()
            },
        )
        .await;
    }
}

#[tokio::test]
async fn top_of_appends_keeps_only_its_rows_whatever_their_order_of_arrival() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let (n, is_last, window) =
            (rng.usize(1..4), rng.bool(), rng.bool().then(|| rng.i64(5..40)));
        let mut options =
            vec![("n", (n as i64).into()), ("keep", if is_last { "last" } else { "first" }.into())];
        options.extend(window.map(|size| ("window", micros(size))));
        let (mut rig, mut tuples) = (Rig::of("top", 1, &options).await, stream(150, 1, rng));
        rig.spill_for_some(seed).await;
        feed_with_faults(&mut rig, &mut tuples, rng).await;
        rig.finish().await;

        let bounds = |time: i64| {
            window.map(|size| [time - time.rem_euclid(size), time - time.rem_euclid(size) + size])
        };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for tuple in tuples
            .iter()
            .filter(|it| bounds(it.time()).is_none_or(|[_, end]| end > it.stamp.watermark))
        {
            let order = [tuple.time(), tuple.id()].map(|it| if is_last { -it } else { it });
            groups.entry((tuple.key, bounds(tuple.time()))).or_default().push((order, tuple.id()));
        }
        let expected = groups.into_iter().flat_map(|((key, bounds), all)| {
            let row = move |(_, id)| {
                Vec::from_iter(
                    [key, Some(id)].into_iter().chain(bounds.into_iter().flatten().map(Some)),
                )
            };
            sorted(all).into_iter().take(n).map(row)
        });
        let found = if window.is_some() {
            sorted(rig.rows.iter().map(|row| row.iter().map(int).collect()))
        } else {
            table(&rig.rows)
        };
        assert_eq!(found, sorted(expected), "seed {seed}");
        let sizes =
            rig.tasks.iter().flat_map(|(_, state)| state.lock().snapshot_sizes(true).into_values());
        assert!(
            sizes.map(|it| it.whole).sum::<usize>() < 2000
                && rig.keeps_nothing() == window.is_some(),
            "seed {seed}"
        );
    }
}

#[tokio::test]
async fn a_batch_gives_one_change_for_each_key_and_a_value_that_overflows_is_taken_back() {
    let mut rig = changing(
        "aggregate",
        &[StreamKind::Retract],
        &[aggregates(&["sum(value)", "stddev(value)"])],
    )
    .await;
    rig.feed_batch(0, &[1.0, 0.1, 2.0, 3.0].map(|it| change("a", it, "insert"))).await;
    rig.feed_batch(0, &[change("a", 0.1, "delete")]).await;
    assert_eq!(rig.shown(1)[2..], ["6.0 1.0 insert"]);
    let odd = [f64::MAX, f64::MAX, 1e200, f64::INFINITY, f64::NAN];
    rig.feed_batch(0, &odd.map(|it| change("a", it, "insert"))).await;
    rig.feed_batch(0, &odd.map(|it| change("a", it, "delete"))).await;
    assert_eq!(
        rig.shown(1),
        ["6.0 1.0 delete", "NaN NaN insert", "NaN NaN delete", "6.0 1.0 insert"]
    );
    rig.feed_batch(
        0,
        &[change("b", 1, "delete"), change("a", 1, "remove"), change("a", "x", "insert")],
    )
    .await;
    let has = |text: &str| rig.rejected.iter().any(|it| it.contains(text));
    assert!(
        has("not there") && has("`_op` is \"remove\"") && has("is a string") && rig.rows.is_empty(),
        "{:?}",
        rig.rejected
    );
}

#[tokio::test]
async fn one_row_meets_more_partners_than_fit_in_a_call() {
    let mut rig =
        changing("join", &[StreamKind::Retract, StreamKind::Retract], &[("type", "left".into())])
            .await;
    let left =
        Vec::from_iter((0..30_000).map(|n| change(1, format!("{n:050}").as_str(), "insert")));
    rig.feed_batch(0, &left).await;
    rig.feed_batch(1, &[change(1, 7, "insert"), change(1, 7, "delete"), change(1, 8, "insert")])
        .await;
    assert_eq!(table(&rig.rows), vec![vec![Some(1), None, Some(8)]; 30_000]);
}

#[tokio::test]
async fn what_has_expired_is_forgotten_and_no_delete_is_emitted_for_a_row_that_readers_lack() {
    let options = [
        vec![aggregates(&["min(value)"])],
        vec![("n", 1.into()), ("order_by", "value".into())],
        vec![("type", "full".into())],
    ];
    for (kind, options) in ["aggregate", "top", "join"].into_iter().zip(options) {
        let sides = if kind == "join" { 2 } else { 1 };
        let mut rig = changing(kind, &vec![StreamKind::Retract; sides], &options).await;
        rig.feed_batch(0, &[change(1, 1, "insert"), change(2, 1, "insert")]).await;
        rig.update(2, |rig| rig.set("expire", "1ms")).await.unwrap();
        rig.feed_batch(sides - 1, &[change(2, 5, "insert")]).await;
        let before = table(&rig.rows);
        std::thread::sleep(Duration::from_millis(2));
        rig.wake().await;
        rig.feed_batch(0, &[change(1, 1, "delete")]).await;
        assert!(
            rig.keeps_nothing() && rig.rejected.is_empty() && table(&rig.rows) == before,
            "{kind}"
        );
    }
}

#[tokio::test]
async fn a_row_from_before_a_new_field_is_found_by_its_delete() {
    for (kind, sides, options) in [
        ("join", 2, vec![("type", "left".into())]),
        ("top", 1, vec![("n", 5.into()), ("order_by", "value".into())]),
    ] {
        let mut rig = changing(kind, &vec![StreamKind::Retract; sides], &options).await;
        rig.feed_batch(0, &[change("a", 1, "insert"), change("a", 2, "insert")]).await;
        rig.update(2, |rig| rig.component.input.push(Field::any("note"))).await.unwrap();
        rig.rows.clear();
        rig.feed_batch(0, &[vec!["a".into(), 2.into(), "new".into(), "delete".into()]]).await;
        assert_eq!(
            rig.shown(0),
            [if kind == "top" { "a 2 Null delete" } else { "a 2 Null Null Null delete" }]
        );
        let (option, value) =
            if kind == "top" { ("n", 6.into()) } else { ("type", Value::from("full")) };
        rig.update(1, |rig| rig.set(option, value)).await.unwrap_err();
    }
}

#[tokio::test]
async fn an_as_of_join_finds_no_version_after_a_delete() {
    let mut rig =
        changing("join", &[StreamKind::Append, StreamKind::Retract], &[("type", "as-of".into())])
            .await;
    for (time, value, op) in [
        (10, 1, "insert"),
        (20, 1, "delete"),
        (20, 2, "insert"),
        (25, 7, "delete"),
        (30, 2, "delete"),
    ] {
        rig.feed_input(1, change("a", value, op), Stamp { time, ..Stamp::NONE }).await;
    }
    for time in [5, 10, 20, 29, 30] {
        rig.feed_at("a", time, time).await;
    }
    rig.advance(100).await;
    assert_eq!(rig.shown(1), ["5 Null", "10 1", "20 2", "29 2", "30 Null"]);
}

//! Compares `window` on random streams with a model that lists every window's tuples.

use std::collections::BTreeMap;

use fastrand::Rng;
use gale_operator::Stamp;
use gale_tuple::Value;

use crate::rig::{Rig, micros};

pub const AGGREGATES: [&str; 12] = [
    "count()",
    "count(value)",
    "sum(value)",
    "min(value)",
    "max(value)",
    "avg(value)",
    "median(value)",
    "quantile(value, 0.9)",
    "stddev(value)",
    "first(value)",
    "last(value)",
    "collect(value)",
];

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Time(i64, i64),
    /// A count window, which goes by arrival or by event time.
    Count(i64, i64, bool),
    Session(i64),
}

#[derive(Clone, Copy, Debug)]
pub struct Tuple {
    pub key: i64,
    pub value: Option<i64>,
    pub stamp: Stamp,
}

/// A value for each window, by its key, start and end.
pub type Windows<T> = BTreeMap<(i64, i64, i64), T>;

pub fn stream(rng: &mut Rng) -> Vec<Tuple> {
    let (lag, mut clock, mut watermark) = (rng.i64(0..30), -100, Stamp::NEVER);
    let tuple = |sequence| {
        clock += if rng.u8(..40) == 0 { rng.i64(0..200) } else { rng.i64(0..3) };
        let stamp = Stamp { time: clock - rng.i64(0..25), sequence, watermark, ..Stamp::NONE };
        watermark = watermark.max(stamp.time - lag);
        Tuple { key: rng.i64(0..4), value: (rng.u8(..6) > 0).then(|| rng.i64(-50..50)), stamp }
    };
    (0..300).map(tuple).collect()
}

/// Every window's tuples, and how many tuples are late.
pub fn model(shape: Shape, tuples: &[Tuple]) -> (Windows<Vec<Tuple>>, usize) {
    let (mut windows, mut late) = (Windows::<Vec<Tuple>>::new(), 0);
    for key in 0..4 {
        let mut own: Vec<Tuple> = tuples.iter().copied().filter(|it| it.key == key).collect();
        if !matches!(shape, Shape::Count(.., false)) {
            own.sort_by_key(|it| it.stamp.time);
        }
        match shape {
            Shape::Time(size, slide) => {
                for tuple @ Tuple { stamp, .. } in own {
                    let starts =
                        (stamp.time - size + 1..=stamp.time).filter(|start| start % slide == 0);
                    if starts.clone().any(|start| start + size <= stamp.watermark) {
                        late += 1;
                    } else {
                        starts.for_each(|start| {
                            windows.entry((key, start, start + size)).or_default().push(tuple)
                        });
                    }
                }
            }
            Shape::Session(gap) => {
                late += own.extract_if(.., |it| it.stamp.time < it.stamp.watermark).count();
                for session in own.chunk_by(|a, b| b.stamp.time < a.stamp.time + gap) {
                    let end = session.last().unwrap().stamp.time + gap;
                    windows.insert((key, session[0].stamp.time, end), session.into());
                }
            }
            Shape::Count(size, slide, is_timed) => {
                late +=
                    own.extract_if(.., |it| is_timed && it.stamp.time < it.stamp.watermark).count();
                let count = own.len() as i64;
                for end in (slide..count + slide).step_by(slide as usize) {
                    let (start, end) = ((end - size).max(0), end.min(count));
                    windows.insert((key, start, end), own[start as usize..end as usize].into());
                }
            }
        }
    }
    (windows, late)
}

pub fn aggregates(tuples: &[Tuple]) -> Vec<Value> {
    let values: Vec<i64> = tuples.iter().filter_map(|it| it.value).collect();
    let (mut sorted, count, sum) =
        (values.clone(), values.len() as f64, values.iter().sum::<i64>());
    sorted.sort();
    let quantile = |share: f64| {
        let rank = (count - 1.0) * share;
        let [low, high] =
            [rank.floor(), rank.ceil()].map(|at| sorted.get(at as usize).map(|it| *it as f64));
        Some(low? + (high? - low?) * rank.fract())
    };
    let (mean, any) = (sum as f64 / count, !values.is_empty());
    let squares: f64 = values.iter().map(|it| (*it as f64 - mean).powi(2)).sum();
    vec![
        (tuples.len() as i64).into(),
        (values.len() as i64).into(),
        any.then_some(sum).into(),
        sorted.first().copied().into(),
        sorted.last().copied().into(),
        any.then_some(mean).into(),
        quantile(0.5).into(),
        quantile(0.9).into(),
        (count > 1.0).then(|| (squares / (count - 1.0)).sqrt()).into(),
        values.first().copied().into(),
        values.last().copied().into(),
        Value::List(values.into_iter().map(Value::Int).collect()),
    ]
}

pub fn is_near(found: &Value, expected: &Value) -> bool {
    found == expected
        || matches!((found, expected), (Value::Float(a), Value::Float(b)) if (a - b).abs() < 1e-9)
}

pub fn options_of(shape: Shape) -> Vec<(&'static str, Value)> {
    match shape {
        Shape::Time(size, slide) => vec![("size", micros(size)), ("slide", micros(slide))],
        Shape::Count(size, slide, true) => vec![("size", size.into()), ("slide", slide.into())],
        Shape::Count(size, slide, false) => {
            vec![("size", size.into()), ("slide", slide.into()), ("time", "arrival".into())]
        }
        Shape::Session(gap) => vec![("gap", micros(gap))],
    }
}

async fn run(shape: Shape, output: &str, mut tuples: Vec<Tuple>, rng: &mut Rng) -> Rig {
    let mut options = options_of(shape);
    options.push(("output", output.into()));
    let (mut rig, mut rest) = (Rig::new(&options, &AGGREGATES).await, &mut tuples[..]);
    rig.spill_for_some(rng.u64(..)).await;
    while let Some(batch) =
        rest.split_off_mut(..rng.usize(1..30).min(rest.len())).filter(|it| !it.is_empty())
    {
        let watermark = batch.last().unwrap().stamp.watermark;
        // The tuples come out of order, as if by several paths.
        if !matches!(shape, Shape::Count(.., false)) {
            rng.shuffle(batch);
        }
        for tuple in batch {
            rig.feed(tuple.key, tuple.value, tuple.stamp).await;
        }
        for _ in 0..rng.u8(..4) {
            match rng.u8(..5) {
                0 | 1 => rig.advance(watermark).await,
                2 => rig.checkpoint(),
                3 => rig.tick().await,
                _ => {
                    rig.checkpoint();
                    rig.restore(rng.u32(1..4)).await;
                }
            }
        }
    }
    rig.finish().await;
    rig
}

#[tokio::test]
async fn windows_equal_the_model_through_any_order_ticks_restores_and_rescaling() {
    let mut all_late = 0;
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let (tuples, size) = (stream(rng), rng.i64(1..30));
        let slide = if rng.bool() { size } else { rng.i64(1..=size) };
        let count = Shape::Count(size, slide, rng.bool());
        let shape = rng.choice([Shape::Time(size, slide), count, Shape::Session(size)]).unwrap();
        // The bounds of other windows change while they are open.
        let output = if let Shape::Time(..) = shape {
            rng.choice(["append", "update", "complete"]).unwrap()
        } else {
            "append"
        };
        let ((expected, late), mut rig) =
            (model(shape, &tuples), run(shape, output, tuples, rng).await);

        let number = |value: &Value| {
            if let Value::Time(time) = value { time.0 } else { value.as_int().unwrap() }
        };
        let found = rig
            .rows
            .iter()
            .map(|row| ((number(&row[0]), number(&row[1]), number(&row[2])), &row[3..]));
        let found: Windows<_> = found.collect();
        assert!(found.keys().eq(expected.keys()), "seed {seed}: {shape:?}");
        assert!(output != "append" || rig.rows.len() == found.len(), "seed {seed}");
        for (window, tuples) in &expected {
            for ((name, found), expected) in
                AGGREGATES.iter().zip(found[window]).zip(aggregates(tuples))
            {
                assert!(
                    is_near(found, &expected),
                    "seed {seed}, {name} of {window:?}: {found:?}, not {expected:?}"
                );
            }
        }
        assert_eq!((rig.late.len(), rig.rejected.len()), (late, 0), "seed {seed}");
        all_late += late;
        assert!(rig.keeps_nothing(), "seed {seed}");
    }
    assert!(all_late > 1000, "{all_late}");
}

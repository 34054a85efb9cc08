//! Tests of the `window` bolt on chosen cases. `model.rs` has the random ones.

use gale_operator::{Output, Stamp};
use gale_tuple::{Time, Value};

use crate::rig::{Rig, SECOND};

const HOUR: i64 = 3600 * SECOND;

fn time(text: &str) -> i64 {
    text.parse::<jiff::Timestamp>().unwrap().as_microsecond()
}

#[tokio::test]
async fn count_windows_of_5_slide_by_2() {
    let options = [("size", 5.into()), ("slide", "2".into()), ("time", "arrival".into())];
    let mut rig = Rig::new(&options, &["collect(value)"]).await;
    for n in 1..=8 {
        rig.feed("k", n, Stamp::NONE).await;
    }
    rig.finish().await;
    assert_eq!(rig.shown(1), ["0 2 [1,2]", "0 4 [1,2,3,4]", "1 6 [2,3,4,5,6]", "3 8 [4,5,6,7,8]"]);
}

#[tokio::test]
async fn a_window_of_all_tuples_is_a_running_aggregate() {
    let mut rig =
        Rig::new(&[("size", "all".into()), ("output", "update".into())], &["sum(value)"]).await;
    for n in 1..=3 {
        rig.feed("k", n, Stamp::NONE).await;
        if n < 3 {
            rig.tick().await
        } else {
            rig.finish().await
        }
        rig.checkpoint();
        rig.restore(2).await;
    }
    assert_eq!(rig.shown(1), ["0 1 1", "0 2 3", "0 3 6"]);
}

/// Updates an option, as `submit --update` would.
async fn change(rig: &mut Rig, name: &str, value: &str) {
    rig.checkpoint();
    rig.set(name, value);
    rig.restore(1).await;
}

#[tokio::test]
async fn a_count_keeps_its_tuples_and_their_order_when_its_time_is_changed() {
    for size in [Value::from(6), "all".into()] {
        let options = [("size", size), ("time", "arrival".into())];
        let mut rig = Rig::new(&options, &["collect(value)", "last(value)"]).await;
        for (time, tuples) in [
            ("event", [(1, 9), (2, 8)]),
            ("arrival", [(4, 7), (3, 6)]),
            ("event", [(5, 1), (6, 0)]),
        ] {
            for (value, at) in tuples {
                rig.feed_at("k", value, at).await;
            }
            if tuples[0].0 < 5 {
                change(&mut rig, "time", time).await;
            }
        }
        rig.finish().await;
        assert_eq!(rig.shown(1), ["0 6 [1,2,3,4,5,6] 6"]);
    }
}

#[tokio::test]
async fn weeks_start_on_monday_months_follow_the_calendar_and_offset_moves_both() {
    let cases = [
        ("1 week", "0s", "UTC", "2024-05-03T12:00Z", "2024-04-29T00:00Z", "2024-05-06T00:00Z"),
        ("7d", "0s", "UTC", "2024-05-03T12:00Z", "2024-05-02T00:00Z", "2024-05-09T00:00Z"),
        ("1w", "-1d", "UTC", "2024-05-03T12:00Z", "2024-04-28T00:00Z", "2024-05-05T00:00Z"),
        ("1w", "0s", "Europe/Oslo", "2024-03-31T12:00Z", "2024-03-24T23:00Z", "2024-03-31T22:00Z"),
        ("1d", "6h", "Europe/Oslo", "2024-03-31T03:00Z", "2024-03-30T05:00Z", "2024-03-31T04:00Z"),
        ("1h", "15m", "UTC", "2024-05-03T12:00Z", "2024-05-03T11:15Z", "2024-05-03T12:15Z"),
        ("1 month", "0s", "UTC", "2024-02-29T23:59Z", "2024-02-01T00:00Z", "2024-03-01T00:00Z"),
        ("1 month", "0s", "-03:00", "1969-03-01T02:00Z", "1969-02-01T03:00Z", "1969-03-01T03:00Z"),
        ("1mo", "14d", "UTC", "2023-03-01T00:00Z", "2023-02-15T00:00Z", "2023-03-15T00:00Z"),
        (
            "3 months",
            "0s",
            "Europe/Oslo",
            "2024-02-10T00:00Z",
            "2023-12-31T23:00Z",
            "2024-03-31T22:00Z",
        ),
        (
            "1 year",
            "3 months",
            "UTC",
            "2024-02-10T00:00Z",
            "2023-04-01T00:00Z",
            "2024-04-01T00:00Z",
        ),
    ];
    for (size, offset, zone, at, start, end) in cases {
        let options = [("size", size.into()), ("offset", offset.into()), ("timezone", zone.into())];
        let (mut rig, [start, end]) =
            (Rig::new(&options, &["count()"]).await, [start, end].map(time));
        for at in [start, time(at), end - 1, end] {
            rig.feed_at("a", 1, at).await;
        }
        rig.advance(end - 1).await;
        assert!(rig.rows.is_empty());
        rig.advance(end).await;
        let expected = ["a".into(), Time(start).into(), Time(end).into(), 3.into()];
        assert_eq!(rig.rows, [expected], "{size} from {offset} in {zone}");
    }
}

#[tokio::test]
async fn months_slide_by_months() {
    let mut rig =
        Rig::new(&[("size", "3 months".into()), ("slide", "1 month".into())], &["count()"]).await;
    rig.feed_at("a", 1, time("2024-01-31T00:00Z")).await;
    rig.finish().await;
    let ends = ["2024-02-01T00:00Z", "2024-03-01T00:00Z", "2024-04-01T00:00Z"];
    assert!(rig.rows.iter().map(|row| row[2].clone()).eq(ends.map(|end| Time(time(end)).into())));
}

#[tokio::test]
async fn a_stored_topology_whose_weeks_began_on_thursday_goes_on_with_those() {
    let mut rig = Rig::new(&[("size", "7d".into())], &["count()"]).await;
    rig.feed_at("a", 1, 0).await;
    rig.component.stored_shape = Some("size 604800s, slide 604800s, count()".into());
    change(&mut rig, "size", "1 week").await;
    rig.feed_at("a", 1, 6 * 24 * HOUR).await;
    rig.finish().await;
    assert_eq!(rig.shown(1), ["0 604800 2"]);
}

#[tokio::test]
async fn after_a_reset_of_the_watermark_each_tuple_is_still_counted_once_in_each_window() {
    let mut rig = Rig::new(&[("size", "20s".into()), ("slide", "10s".into())], &["count()"]).await;
    rig.feed_at("a", 1, 1005 * SECOND).await;
    rig.advance(1010 * SECOND).await;
    rig.checkpoint();
    rig.restore(2).await;
    rig.tasks.iter_mut().for_each(|(bolt, _)| bolt.timed_state().unwrap().reset_watermark());
    rig.checkpoint();
    rig.restore(1).await;
    rig.feed_at("a", 1, 5 * SECOND).await;
    rig.finish().await;
    assert_eq!(rig.shown(1), ["990 1010 1", "1000 1020 1", "-10 10 1", "0 20 1"]);
}

#[tokio::test]
async fn each_output_mode_gives_its_rows() {
    let cases = [
        ("append", [&[][..], &[], &["a 0 10 1", "b 0 10 3"]]),
        ("update", [&["a 0 10 1", "b 0 10 1"], &["b 0 10 2"], &["b 0 10 3"]]),
        ("complete", [&["a 0 10 1", "b 0 10 1"], &["a 0 10 1", "b 0 10 2"], &["b 0 10 3"]]),
    ];
    for (output, expected) in cases {
        let mut rig =
            Rig::new(&[("size", "10s".into()), ("output", output.into())], &["count()"]).await;
        rig.feed_at("a", 1, 0).await;
        for (step, expected) in expected.into_iter().enumerate() {
            rig.feed_at("b", 1, 0).await;
            if step < 2 {
                rig.tick().await
            } else {
                rig.advance(10 * SECOND).await
            }
            assert_eq!(rig.shown(0), expected, "{output}, step {step}");
        }
        rig.tick().await;
        assert!(rig.rows.is_empty());
    }
}

#[tokio::test]
async fn a_tick_reports_many_windows_a_part_at_a_time() {
    let options = [("size", "10h".into()), ("slide", "1s".into()), ("output", "update".into())];
    let mut rig = Rig::new(&options, &["count()"]).await;
    rig.feed_at("a", 1, 0).await;
    rig.tick().await;
    assert_eq!(std::collections::BTreeSet::from_iter(rig.shown(0)).len(), 36_000);
}

#[tokio::test]
async fn days_run_from_midnight_to_midnight_and_hours_keep_their_length() {
    let cases = [
        ("1d", "America/New_York", "2024-03-10T12:00Z", "2024-03-10T05:00Z", 23),
        ("1d", "America/New_York", "2024-11-03T06:30Z", "2024-11-03T04:00Z", 25),
        ("1h", "America/New_York", "2024-11-03T06:30Z", "2024-11-03T06:00Z", 1),
        ("6h", "Europe/Oslo", "2024-07-01T05:00Z", "2024-07-01T04:00Z", 6),
        ("1h", "Asia/Kolkata", "2024-07-01T05:00Z", "2024-07-01T04:30Z", 1),
        ("1d", "-03:00", "1969-07-01T02:00Z", "1969-06-30T03:00Z", 24),
    ];
    for (size, zone, at, start, hours) in cases {
        let mut rig =
            Rig::new(&[("size", size.into()), ("timezone", zone.into())], &["count()"]).await;
        let (start, end) = (time(start), time(start) + hours * HOUR);
        rig.feed_at("a", 1, time(at)).await;
        rig.advance(end - 1).await;
        assert!(rig.rows.is_empty());
        rig.advance(end).await;
        assert_eq!(rig.rows[0][1..3], [Time(start).into(), Time(end).into()], "{size} in {zone}");
    }
}

#[tokio::test]
async fn a_gap_of_ages_makes_no_rows_and_takes_no_memory() {
    let mut rig = Rig::new(&[("size", "4us".into()), ("slide", "1us".into())], &["count()"]).await;
    for at in [-1 << 60, 0, 1 << 60, i64::MAX] {
        rig.feed_at("a", 1, at).await;
    }
    let state = rig.tasks[0].1.clone();
    assert!(state.lock().check_budget().is_ok() && state.lock().bytes() < 4096);
    rig.advance(i64::MAX).await;
    assert_eq!((rig.rows.len(), rig.rejected.len()), (12, 1));
    assert!(rig.keeps_nothing() && state.lock().bytes() < 4096);
}

#[tokio::test]
async fn a_window_that_has_closed_is_never_opened_again() {
    let mut rig = Rig::new(&[("size", "10s".into())], &["count()"]).await;
    rig.feed_at("a", 1, 0).await;
    rig.finish().await;
    rig.checkpoint();
    rig.restore(3).await;
    rig.feed_at("a", 1, 9 * SECOND).await;
    rig.feed_at("a", 1, 10 * SECOND).await;
    rig.finish().await;
    assert_eq!((rig.shown(1), rig.late.len()), (vec!["0 10 1".into(), "10 20 1".into()], 1));
}

#[tokio::test]
async fn aggregates_are_exact_at_the_edges_and_refuse_what_they_cannot_take() {
    let floats = |all: &[f64]| all.iter().map(|it| Value::Float(*it)).collect::<Vec<_>>();
    let cases = [
        ("sum(value)", floats(&[1e100, 0.1, -1e100]), "0.1"),
        ("sum(value)", vec![i64::MAX.into(), 1.into(), (-2).into()], "9223372036854775806"),
        ("sum(value)", vec![i64::MAX.into(), i64::MAX.into()], "1.8446744073709552e19"),
        ("sum(value)", vec![1.into(), 0.5.into(), "x".into(), Value::Null], "1.5"),
        ("stddev(value)", floats(&[1e15 + 1.0, 1e15 + 2.0, 1e15 + 3.0]), "1.0"),
        ("max(value)", floats(&[1.0, -f64::NAN, 2.0]), "NaN"),
        ("min(value)", vec!["b".into(), "ab".into(), Value::List(Vec::new())], "ab"),
        ("collect()", vec![1.into(), Value::Null], "[key=k;value=1,key=k;value=Null]"),
    ];
    let mut rejected = Vec::new();
    for (call, values, expected) in cases {
        let mut rig = Rig::new(&[("size", "1s".into())], &[call]).await;
        for value in values {
            rig.feed_at("k", value, 0).await;
            rig.checkpoint();
            rig.restore(1).await;
        }
        rig.finish().await;
        assert_eq!(rig.shown(3), [expected], "{call}");
        rejected.append(&mut rig.rejected);
    }
    assert_eq!(
        rejected,
        [
            "`value` is a string, which `sum(value)` cannot take",
            "`value` is a list, which `min(value)` cannot take"
        ]
    );
}

#[tokio::test]
async fn a_session_by_arrival_closes_by_the_clock() {
    let mut rig =
        Rig::new(&[("gap", "20ms".into()), ("time", "arrival".into())], &["count()"]).await;
    rig.feed("k", 1, Stamp::NONE).await;
    rig.advance(i64::MAX).await;
    assert!(rig.rows.is_empty());
    let mut out = Output::default();
    rig.tasks[0].0.ready().await;
    rig.tasks[0].0.wake(&mut out).await.unwrap();
    rig.take(out);
    let [_, Value::Time(start), Value::Time(end), Value::Int(1)] = rig.rows[0][..] else {
        panic!("{:?}", rig.rows)
    };
    assert!(end.0 - start.0 == 20_000 && end <= Time::now());
}

#[tokio::test]
async fn windows_that_were_open_under_append_are_reported_under_update() {
    let mut rig = Rig::new(&[("size", "10s".into())], &["count()"]).await;
    rig.feed_at("a", 1, 0).await;
    change(&mut rig, "output", "update").await;
    rig.finish().await;
    assert_eq!(rig.shown(0), ["a 0 10 1"]);
}

#[tokio::test]
async fn tuples_with_one_stamp_give_one_answer_in_either_order() {
    for values in [[1, 2], [2, 1]] {
        let calls = ["first(value)", "last(value)", "collect(value)"];
        let mut rig = Rig::new(&[("size", "10s".into())], &calls).await;
        for value in values {
            rig.feed_at("a", value, 0).await;
        }
        rig.finish().await;
        assert_eq!(rig.shown(3), ["1 2 [1,2]"]);
    }
}

#[tokio::test]
async fn the_values_of_a_median_are_neither_all_in_memory_nor_written_at_each_checkpoint() {
    const COUNT: i64 = 40_001;
    let mut rig = Rig::new(&[("gap", "1h".into())], &["median(value)", "count()"]).await;
    rig.limit(64 << 10).await;
    for n in 0..COUNT - 1 {
        // Two sessions, which the last tuple merges.
        rig.feed_at("a", n * 7919 % COUNT, n % 2 * 5400 * SECOND).await;
        assert!(rig.tasks[0].1.lock().bytes() <= 64 << 10);
    }
    rig.checkpoint();
    rig.restore(2).await;
    rig.stored.clear();
    rig.feed_at("a", (COUNT - 1) * 7919 % COUNT, 2700 * SECOND).await;
    rig.checkpoint();
    assert!(rig.stored.values().flatten().map(Vec::len).sum::<usize>() < 20 << 10);
    rig.finish().await;
    assert_eq!(rig.shown(3), ["20000.0 40001"]);
    assert!(rig.keeps_nothing());
}

#[tokio::test]
async fn an_update_to_output_update_reports_the_keys_that_are_on_disk() {
    let mut rig = Rig::new(&[("size", "1h".into())], &["count()"]).await;
    rig.limit(1 << 10).await;
    for key in 0..100 {
        rig.feed(key, 1, Stamp { time: 0, ..Stamp::NONE }).await;
    }
    rig.checkpoint();
    let updated = [("size", "1h".into()), ("output", "update".into())];
    rig.component = Rig::new(&updated, &["count()"]).await.component;
    rig.restore(1).await;
    for expected in [100, 0] {
        rig.tick().await;
        let keys = Vec::from_iter(rig.rows.drain(..).map(|row| row[0].as_int().unwrap()));
        assert_eq!(keys, Vec::from_iter(0..expected));
    }
}

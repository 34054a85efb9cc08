//! The watermark of a spout task, by a clock that shows `WALL` at the start.

use std::time::{Duration, Instant};

use gale_operator::{CaughtUp, Output, Positions, SplitState, Splitting, Stamp};
use gale_proto::EventTime;
use gale_tuple::abi::{Anchors, Stream};
use gale_tuple::{Field, Time, Value};

use super::{Splits, TimeWarnings, Watermark};

const SECOND: Duration = Duration::from_secs(1);
const WALL: i64 = 1_000_000;
const YEAR: i64 = 31_000_000_000_000;
const NEVER: i64 = Stamp::NEVER;

struct Task {
    splits: Splits,
    start: Instant,
    now: Instant,
    future: u64,
}

/// A lag of 5 µs, and `idle: 10s`.
fn rule() -> EventTime {
    let (lag_micros, idle_micros) = (Some(5), Some(10_000_000));
    EventTime { field: "at".into(), lag_micros, idle_micros, ..EventTime::default() }
}

fn by_field() -> EventTime {
    EventTime { split: Some("part".into()), ..rule() }
}

fn positions(splits: &[&str]) -> Positions {
    splits.iter().map(|split| (split.to_string(), Value::Null)).collect()
}

impl Task {
    fn open(rule: &EventTime, splitting: Splitting, own: &[&str], saved: Positions) -> Self {
        let streams = [Stream::new("default", vec![Field::any("part"), Field::any("at")])];
        let now = Instant::now();
        let splits = Splits::new((rule, &streams), splitting, (&positions(own), saved), now);
        let mut task = Self { splits, start: now, now, future: 0 };
        task.wait(Duration::ZERO);
        task.emit("", &[]);
        task
    }

    fn plain(rule: &EventTime) -> Self {
        Self::open(rule, Splitting::Whole, &[], Positions::new())
    }

    fn partitions(rule: &EventTime) -> Self {
        let mut task = Self::open(rule, Splitting::Partitions, &[], Positions::new());
        task.change(&[("a", SplitState::Open), ("b", SplitState::Open)]);
        task
    }

    fn folder(saved: Positions) -> Self {
        Self::open(&rule(), Splitting::Files, &["logs#0", "logs#1"], saved)
    }

    fn wall(&self) -> i64 {
        WALL + (self.now - self.start).as_micros() as i64
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        self.splits.set_clock(Time(self.wall()), self.now);
    }

    /// Emits tuples, and returns the watermark that each tuple is stamped with.
    fn emit(&mut self, split: &str, times: &[i64]) -> Vec<i64> {
        let named = self.splits.rule.split.is_none().then(|| split.into());
        let mut output = Output { split: named, ..Output::default() };
        times.iter().for_each(|at| output.emit(0, Anchors::None, (split, Time(*at))));
        self.future += self.splits.stamp(&mut output, self.now).unwrap().map_or(0, |it| it.count);
        output.stamps.iter().map(|stamp| stamp.watermark).collect()
    }

    fn change(&mut self, changes: &[(&str, SplitState)]) {
        self.splits
            .apply(changes.iter().map(|(name, it)| ((*name).into(), *it)).collect(), self.now);
    }

    fn read_file(&mut self, name: &str, times: &[i64]) {
        self.change(&[(name, SplitState::Unread { first: times.first().copied() })]);
        self.emit(name, times);
        self.change(&[(name, SplitState::AtEnd)]);
    }

    fn review(&mut self, caught_up: CaughtUp) {
        self.splits.review(|_| caught_up, None, self.now);
    }

    fn time(&self) -> i64 {
        self.splits.watermark(false).in_effect()
    }
}

#[test]
fn each_split_has_its_own_watermark_and_takes_it_to_another_task() {
    let mut task = Task::open(&by_field(), Splitting::Whole, &["a", "b"], Positions::new());
    assert_eq!((task.emit("a", &[100, 90]), task.time()), (vec![NEVER, 95], NEVER));
    assert!(task.splits.status("s[0]", false).held_by.contains("`b` of s[0], which has had no"));
    assert_eq!(task.emit("b", &[10, 20]), [NEVER, 5]);
    assert_eq!((task.time(), task.splits.watermark(true).time), (15, 100));
    let mut stranger = Output::default();
    stranger.emit(0, Anchors::None, ("c", Time(1)));
    assert!(task.splits.stamp(&mut stranger, task.now).unwrap_err().contains("the split `c`"));

    // These are saved times in the form of version 1 of a checkpoint.
    let saved = [("a", 100), ("b", 20)]
        .map(|(split, latest)| (split.into(), Value::List(vec![latest.into(), 2.into()])));
    let saved = Positions::from(saved);
    assert_eq!(task.splits.save(&positions(&["a", "b"])), saved);
    assert_eq!(Task::open(&by_field(), Splitting::Whole, &["a"], saved.clone()).time(), 95);
    assert_eq!(Task::open(&rule(), Splitting::Whole, &["a", "b"], saved).time(), 15);
}

#[test]
fn a_task_waits_only_for_the_partitions_that_may_have_more() {
    let mut task = Task::open(&rule(), Splitting::Partitions, &[], Positions::new());
    assert_eq!(task.splits.watermark(false), Watermark::NONE);
    task.change(&[]);
    assert!(task.splits.watermark(false).is_idle);
    task.change(&[("a", SplitState::Open), ("b", SplitState::Open)]);
    task.emit("a", &[100]);
    assert_eq!(task.time(), NEVER);
    task.emit("b", &[10, 20]);
    assert_eq!(task.time(), 15);
    task.change(&[("b", SplitState::Ended)]);
    assert_eq!(
        task.splits.watermark(false),
        Watermark { time: 95, is_idle: false, provisional: None }
    );
    assert_eq!(task.splits.save(&positions(&["b"]))["b"], Value::List(vec![20.into(), 2.into()]));
}

#[test]
fn future_dated_tuples_near_or_far_and_first_or_later_move_nothing() {
    let mut task = Task::plain(&rule());
    task.emit("", &Vec::from_iter(YEAR..YEAR + 1000));
    assert_eq!(task.emit("", &[100, WALL + 1, YEAR, 96]), [NEVER, 95, 95, 95]);
    task.emit("", &[WALL + 1]);
    task.wait(3600 * SECOND);
    task.review(CaughtUp::At(task.now));
    assert_eq!(
        (task.time(), task.splits.watermark(true).in_effect(), task.future),
        (95, 100, 1003)
    );
}

#[test]
fn max_ahead_lets_a_time_within_it_move_the_watermark() {
    for (max_ahead_micros, expected) in [(50, WALL + 45), (u64::MAX, YEAR - 5)] {
        let mut task = Task::plain(&EventTime { max_ahead_micros, ..rule() });
        task.emit("", &[WALL + 50, WALL + 51, YEAR]);
        assert_eq!(task.splits.watermark(false).time, expected);
    }
}

#[test]
fn a_source_whose_clock_is_fast_moves_the_watermark_as_far_as_the_present() {
    let mut task = Task::plain(&rule());
    task.emit("", &[0]);
    for second in 0..200 {
        task.emit("", &[task.wall() + 90_000_000]);
        assert_eq!(task.time(), if second < 90 { -5 } else { task.wall() - 5 });
        task.wait(SECOND);
    }
}

#[test]
fn a_stream_that_is_all_in_the_future_is_believed_until_a_tuple_is_on_time() {
    for is_caught_up in [true, false] {
        let mut task = Task::plain(&EventTime { idle_micros: None, ..rule() });
        task.emit("", &[YEAR, YEAR + 100]);
        task.review(CaughtUp::No);
        assert_eq!((task.time(), task.splits.watermark(true).in_effect()), (NEVER, YEAR + 100));
        task.wait(if is_caught_up { SECOND } else { 10 * SECOND });
        task.review(if is_caught_up { CaughtUp::At(task.now) } else { CaughtUp::No });
        assert_eq!(task.time(), YEAR + 95);
        assert_eq!((task.emit("", &[100]), task.time()), (vec![NEVER], 95));
    }
}

#[test]
fn a_split_is_idle_only_if_its_source_was_seen_to_have_nothing_for_that_long() {
    let mut task = Task::partitions(&rule());
    task.emit("a", &[100]);
    task.emit("b", &[10]);
    // The source freezes, and the last that was heard of it stays true for a while.
    for caught_up in [CaughtUp::At(task.now + SECOND), CaughtUp::No, CaughtUp::WhenIdle] {
        task.wait(60 * SECOND);
        task.review(caught_up);
        assert_eq!((task.time(), task.splits.watermark(false).is_idle), (5, false));
    }
    task.review(CaughtUp::No);
    task.wait(9 * SECOND);
    task.emit("a", &[110]);
    task.review(CaughtUp::At(task.now));
    assert_eq!(task.time(), 5);
    task.wait(SECOND);
    task.review(CaughtUp::At(task.now));
    assert_eq!(task.time(), 105);
    task.review(CaughtUp::No);
    assert_eq!(task.time(), 5);
}

#[test]
fn on_idle_advance_follows_the_clock_only_while_every_split_is_idle_and_read() {
    for advances_on_idle in [false, true] {
        let mut task = Task::partitions(&EventTime { advances_on_idle, ..rule() });
        task.emit("a", &[100]);
        task.wait(10 * SECOND);
        let (seen, wall) = (task.now, task.wall());
        task.splits.review(
            |it| if it == "a" { CaughtUp::At(seen) } else { CaughtUp::No },
            None,
            seen,
        );
        assert_eq!(task.time(), NEVER);
        task.wait(60 * SECOND);
        task.review(CaughtUp::At(seen + 20 * SECOND));
        assert_eq!(task.time(), if advances_on_idle { wall + 20_000_000 - 5 } else { 95 });
    }
}

#[test]
fn files_that_are_yet_to_be_read_hold_the_watermark_at_their_first_records() {
    let (mut task, unread) = (Task::folder(Positions::new()), |first| SplitState::Unread { first });
    assert_eq!(task.time(), NEVER);
    task.change(&[("a", unread(Some(10))), ("b", unread(Some(20))), ("c", unread(Some(YEAR)))]);
    task.emit("a", &[10, 900]);
    task.change(&[("a", SplitState::Gone)]);
    assert_eq!(task.time(), NEVER);
    task.change(&[("c", SplitState::Gone)]);
    assert_eq!((task.time(), task.emit("b", &[20, 30])), (15, vec![NEVER, 15]));
    task.change(&[("b", SplitState::Gone)]);
    assert_eq!((task.time(), task.splits.watermark(false).is_idle), (895, false));
}

#[test]
fn a_followed_file_is_waited_for_until_another_continues_it_also_after_a_restart() {
    let mut task = Task::folder(Positions::new());
    task.read_file("host1-9", &[10, 100]);
    task.read_file("host2-9", &[12, 90]);
    task.read_file("empty", &[]);
    task.read_file("host1-10", &[98, 200]);
    assert_eq!(task.time(), 85);

    let mut task = Task::folder(task.splits.save(&positions(&["logs#0", "logs#1"])));
    assert_eq!(task.time(), NEVER);
    task.change(&["empty", "host1-9", "host1-10", "host2-9"].map(|it| (it, SplitState::AtEnd)));
    assert_eq!(task.time(), 85);
    task.read_file("host2-10", &[101, 300]);
    assert_eq!(task.time(), 195);
    task.read_file("host1-11", &[400]);
    task.read_file("host2-11", &[410]);
    assert_eq!((task.time(), task.splits.all.len()), (395, 3));
}

#[test]
fn only_a_file_of_the_same_series_continues_another() {
    for (first, second, continues) in [
        ("web.log", "db.log", false),
        ("a-1.log", "b-1.log", false),
        ("web1-10.log", "web2-11.log", false),
        ("web1/10.log", "web2/11.log", false),
        ("web-2-10.log", "web-1-11.log", false),
        ("web1-10.log", "web1-11.log", true),
        ("part9.log", "part10.log", true),
        ("app.log.1", "app.log", true),
        ("app20260101-23.log", "app20260102-00.log", true),
        ("2026-01-01T23-00.log", "2026-01-02T00-00.log", true),
        (
            "in-f81d4fae-7dec-11d0-abcd-00a0c91e6bf6",
            "in-0b7e4c11-e2a9-4f03-8c55-9d1e22b7a4f0",
            true,
        ),
        ("01ARZ3NDEKTSV4RRFFQ69G5FAV.log", "01BX5ZZKBKACTAV9WEVGEMMVRZ.log", true),
    ] {
        let mut task = Task::folder(Positions::new());
        task.read_file(first, &[10, 100]);
        task.read_file(second, &[101, 200]);
        assert_eq!(task.time(), if continues { 195 } else { 95 }, "{first}, {second}");
    }
}

#[test]
fn a_silent_split_is_named_within_seconds_and_then_ever_more_seldom() {
    let mut task = Task::partitions(&EventTime { idle_micros: None, ..rule() });
    let mut warnings = TimeWarnings::new("t".into(), "in".into(), "in[0]".into(), vec!["w".into()]);
    let mut said = Vec::new();
    for second in 0..86_400 {
        task.emit("a", &[100]);
        said.extend(warnings.review(&task.splits, task.now).map(|text| (second, text)));
        task.wait(SECOND);
    }
    assert_eq!((said[0].0, said.len()), (5, 32));
    let text = &said[0].1;
    assert!(
        text.contains("`b` of in[0]") && text.contains("`idle`") && !text.contains("`a`"),
        "{text}"
    );
}

/// No file continues another, and file `n` has come as far as `100 + n`.
fn crowded_folder() -> (Task, Vec<String>) {
    let names = Vec::from_iter((0..3000).map(|n| format!("{}.log", word(n))));
    let mut task = Task::folder(Positions::new());
    names.iter().zip(100..).for_each(|(name, latest)| task.read_file(name, &[10, latest]));
    (task, names)
}

/// A word of its own for each number, with no digit in it.
fn word(number: u32) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'm')).collect()
}

#[test]
fn thousands_of_files_are_waited_for_as_few_splits_until_each_grows_goes_or_is_idle() {
    let (mut task, names) = crowded_folder();
    assert!(task.splits.all.len() < 100 && task.time() == 95, "{}", task.splits.all.len());
    task.change(&[(&names[0], SplitState::Unread { first: None }), (&names[1], SplitState::Gone)]);
    assert_eq!(task.emit(&names[0], &[9000]), [95]);
    task.change(&[(&names[0], SplitState::AtEnd)]);
    task.wait(5 * SECOND);
    task.review(CaughtUp::At(task.now));
    assert_eq!(task.time(), 97);

    task.read_file(&names[500], &[700]);
    task.wait(6 * SECOND);
    task.review(CaughtUp::At(task.now));
    assert_eq!(task.time(), 695);
    task.wait(10 * SECOND);
    task.review(CaughtUp::At(task.now));
    assert_eq!((task.time(), task.splits.watermark(false).is_idle), (8995, true));
}

#[test]
fn a_checkpoint_has_the_files_that_are_furthest_behind_and_a_floor_for_the_others() {
    let (task, names) = crowded_folder();
    let saved = task.splits.save(&positions(&["logs#0", "logs#1"]));
    let items = saved["logs#0"].as_list().unwrap();
    assert_eq!((items[2].as_list().unwrap().len(), &items[3]), (1000, &Value::Int(1100)));
    for (first_left, expected) in [(0, 95), (999, 1094), (2000, 1095)] {
        let mut task = Task::folder(saved.clone());
        task.change(&Vec::from_iter(
            names[first_left..].iter().map(|it| (&**it, SplitState::AtEnd)),
        ));
        assert_eq!(task.time(), expected);
    }
}

//! Compares `pattern` with a matcher that tries every subsequence and knows nothing of automata.

use fastrand::Rng;
use gale_tuple::Value;

use crate::random::{Tuple, feed_with_faults, int, sorted, stream};
use crate::rig::{Rig, micros};

#[derive(Clone, Copy, Debug)]
enum Test {
    Any,
    Kind(i64),
    Below(i64),
    AbovePrevious,
    LikeFirst,
    From(usize),
}

#[derive(Debug)]
struct Stage {
    choices: Vec<Test>,
    least: usize,
    most: usize,
    skip: &'static str,
    is_absent: bool,
}

/// A tuple of a match: its place among those of its key, its stage, and the choice within that.
type Taken = (usize, usize, usize);

fn stages(rng: &mut Rng) -> Vec<Stage> {
    let mut stage = |at| {
        let is_absent = at > 0 && rng.u8(..4) == 0;
        let (least, most) = match rng.u8(..8) {
            _ if at == 0 || is_absent => (1, 1),
            0 => (0, 1),
            1 => (0, 2),
            2 => (2, 3),
            3 => (1, usize::MAX),
            _ => (1, 1),
        };
        let count = if at > 0 && rng.u8(..4) == 0 { 2 } else { 1 };
        let mut test = |_| match rng.u8(..if at == 0 { 5 } else { 7 }) {
            0 => Test::Any,
            1 => Test::From(rng.usize(..2)),
            2 => Test::Kind(rng.i64(0..4)),
            3 | 4 => Test::Below(rng.i64(1..4)),
            5 => Test::AbovePrevious,
            _ => Test::LikeFirst,
        };
        let choices = (0..count).map(&mut test).collect();
        let skip = rng.choice(["others", "others", "none", "any"]).unwrap();
        Stage { choices, least, most, skip, is_absent }
    };
    let mut stages: Vec<Stage> = (0..5).map(&mut stage).collect();
    stages.truncate(rng.usize(1..=5));
    // `LikeFirst` needs the first step to be one tuple.
    if !stages.iter().flat_map(|it| &it.choices).any(|it| matches!(it, Test::LikeFirst)) {
        stages[0].most = rng.usize(1..3);
    }
    stages
}

fn written(stages: &[Stage]) -> Value {
    let stage = |(at, stage): (usize, &Stage)| {
        let step = |(choice, test): (usize, &Test)| {
            let test = match test {
                Test::Any => ("where", Value::Null),
                Test::Kind(kind) => ("where", format!("value % 10 == {kind}").into()),
                Test::Below(kind) => ("where", format!("value % 10 < {kind}").into()),
                Test::AbovePrevious => ("where", "value % 10 > prev.value % 10".into()),
                Test::LikeFirst => ("where", "value % 10 == s0_0.value % 10".into()),
                Test::From(input) => ("from", format!("in{input}").into()),
            };
            vec![("name", format!("s{at}_{choice}").into()), test]
        };
        let mut steps: Vec<_> = stage.choices.iter().enumerate().map(step).collect();
        let mut keys = match steps.len() {
            1 => steps.remove(0),
            _ => vec![("either", Value::List(steps.into_iter().map(Value::map).collect()))],
        };
        let most = if stage.most == usize::MAX { String::new() } else { stage.most.to_string() };
        match stage.is_absent {
            true => keys.push(("absent", true.into())),
            false => keys.extend([
                ("times", format!("{}..{most}", stage.least).into()),
                ("skip", stage.skip.into()),
            ]),
        }
        Value::map(keys)
    };
    Value::List(stages.iter().enumerate().map(stage).collect())
}

/// The tuples of one key, in order.
struct Search<'a> {
    stages: &'a [Stage],
    tuples: Vec<Tuple>,
    within: i64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Match {
    end: i64,
    /// Where the match is known to be complete: at its last tuple, or after all tuples of its time.
    known_at: usize,
    first: usize,
    longest_first: isize,
    taken: Vec<Taken>,
}

impl Search<'_> {
    fn choice(&self, stage: usize, at: usize, taken: &[Taken]) -> Option<usize> {
        let (tuple, kind) = (self.tuples[at], |it: Option<&Taken>| self.tuples[it.unwrap().0].kind);
        self.stages[stage].choices.iter().position(|test| match *test {
            Test::Any => true,
            Test::Kind(kind) => tuple.kind == kind,
            Test::Below(kind) => tuple.kind < kind,
            Test::AbovePrevious => tuple.kind > kind(taken.last()),
            Test::LikeFirst => tuple.kind == kind(taken.first()),
            Test::From(input) => tuple.input == input,
        })
    }

    /// Whether the counts let the next tuple be of this stage. One past the last is the end.
    fn counts_allow(&self, taken: &[Taken], next: usize) -> bool {
        let last = taken.last().unwrap().1;
        let count = |stage| taken.iter().filter(|it| it.1 == stage).count();
        let has_enough =
            |stage: usize| self.stages[stage].is_absent || count(stage) >= self.stages[stage].least;
        let has_room =
            self.stages.get(next).is_none_or(|it| !it.is_absent && count(next) < it.most);
        next >= last && (last..next).all(has_enough) && has_room
    }

    /// Whether a tuple before `until` fits an absent step on the way to `next`.
    fn is_barred(&self, taken: &[Taken], next: usize, until: usize) -> bool {
        let &(from, last, _) = taken.last().unwrap();
        let mut absent = (last..next).filter(|&stage| self.stages[stage].is_absent);
        absent.any(|stage| (from + 1..until).any(|at| self.choice(stage, at, taken).is_some()))
    }

    /// Whether the match could have gone on with a tuple before `until`.
    fn could_take(&self, taken: &[Taken], until: usize) -> bool {
        let mut ways = (taken.last().unwrap().0 + 1..until)
            .flat_map(|at| (0..self.stages.len()).map(move |next| (at, next)));
        ways.any(|(at, next)| self.choice_if_allowed(taken, next, at).is_some())
    }

    fn may_take(&self, taken: &[Taken], next: usize, at: usize) -> bool {
        match self.stages[next].skip {
            "none" => at == taken.last().unwrap().0 + 1,
            "others" => !self.could_take(taken, at),
            _ => true,
        }
    }

    fn choice_if_allowed(&self, taken: &[Taken], next: usize, at: usize) -> Option<usize> {
        let is_open = self.counts_allow(taken, next) && !self.is_barred(taken, next, at);
        let choice = is_open.then(|| self.choice(next, at, taken)).flatten();
        choice.filter(|_| self.may_take(taken, next, at))
    }

    fn extend(&self, taken: &[Taken], found: &mut Vec<Match>) {
        let (&(last, stage, _), first, end) =
            (taken.last().unwrap(), taken[0].0, self.stages.len());
        let deadline = self.tuples[first].time() + self.within;
        let until = self.tuples.partition_point(|it| it.time() <= deadline);
        let waits = self.stages[stage..].iter().any(|it| it.is_absent);
        let is_spoilt =
            waits && (self.is_barred(taken, end, until) || self.could_take(taken, until));
        if self.counts_allow(taken, end) && !is_spoilt {
            let (end, known_at) =
                if waits { (deadline, usize::MAX) } else { (self.tuples[last].time(), last) };
            found.push(Match {
                end,
                known_at,
                first,
                longest_first: -(taken.len() as isize),
                taken: taken.into(),
            });
        }
        for (at, next) in (last + 1..until).flat_map(|at| (stage..end).map(move |next| (at, next)))
        {
            if let Some(choice) = self.choice_if_allowed(taken, next, at) {
                self.extend(&[taken, &[(at, next, choice)]].concat(), found);
            }
        }
    }

    /// Every match, as its bounds and then the ids that each step took.
    fn rows(&self, overlaps: bool) -> Vec<Vec<Vec<i64>>> {
        let (mut found, mut used) = (Vec::new(), None);
        for at in (0..self.tuples.len()).filter(|&at| self.choice(0, at, &[]).is_some()) {
            self.extend(&[(at, 0, 0)], &mut found);
        }
        found.sort();
        found.retain(|it| {
            let is_free = overlaps || Some(it.first) > used;
            used = if is_free { Some(it.taken.last().unwrap().0) } else { used };
            is_free
        });
        let row = |found: Match| {
            let mut row = vec![vec![self.tuples[found.first].time()], vec![found.end]];
            for (at, stage) in self.stages.iter().enumerate().filter(|(_, it)| !it.is_absent) {
                row.extend((0..stage.choices.len()).map(|choice| {
                    let own = found.taken.iter().filter(|it| (it.1, it.2) == (at, choice));
                    own.map(|it| self.tuples[it.0].id()).collect()
                }));
            }
            row
        };
        found.into_iter().map(row).collect()
    }
}

fn ids(value: &Value) -> Vec<i64> {
    match value {
        Value::List(tuples) => tuples.iter().flat_map(ids).collect(),
        _ => Vec::from_iter(int(value.get("value").unwrap_or(value))),
    }
}

#[tokio::test]
async fn matches_equal_brute_force_through_any_order_crashes_and_rescaling() {
    let (mut matches, mut patterns_that_match) = (0, 0);
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let (stages, within, overlaps) = (stages(rng), rng.i64(1..16), rng.u8(..3) > 0);
        let options = [
            ("steps", written(&stages)),
            ("within", micros(within)),
            ("overlap", overlaps.into()),
            ("max_partial", 1_000_000.into()),
        ];
        let (mut rig, mut tuples) = (Rig::of("pattern", 2, &options).await, stream(60, 2, rng));
        rig.spill_for_some(seed).await;
        feed_with_faults(&mut rig, &mut tuples, rng).await;
        rig.finish().await;

        tuples.sort_by_key(|it| (it.time(), it.input, it.stamp.sequence));
        for key in [None, Some(0), Some(1), Some(2)] {
            let tuples =
                tuples.iter().copied().filter(|it| it.key == key && !it.is_late()).collect();
            let expected = Search { stages: &stages, tuples, within }.rows(overlaps);
            let found = rig.rows.iter().filter(|row| int(&row[0]) == key);
            let found = found.map(|row| Vec::from_iter(row[1..].iter().map(ids)));
            assert_eq!(sorted(found), sorted(expected), "seed {seed}, key {key:?}: {stages:?}");
        }
        assert_eq!(rig.late.len(), tuples.iter().filter(|it| it.is_late()).count(), "seed {seed}");
        assert!(rig.keeps_nothing() && rig.capped == 0, "seed {seed}");
        matches += rig.rows.len();
        patterns_that_match += usize::from(!rig.rows.is_empty());
    }
    assert!(matches > 10_000 && patterns_that_match > 700, "{matches} {patterns_that_match}");
}

fn step(name: &str, condition: &str, more: &[(&str, Value)]) -> Value {
    Value::map([&[("name", name.into()), ("where", condition.into())], more].concat())
}

async fn run(steps: Vec<Value>, more: &[(&str, Value)], values: &[Value]) -> Rig {
    let options = [&[("steps", Value::List(steps)), ("within", "1m".into())], more].concat();
    let mut rig = Rig::of("pattern", 1, &options).await;
    for (time, value) in values.iter().enumerate() {
        rig.feed_at("k", value.clone(), time as i64).await;
    }
    rig.finish().await;
    rig
}

#[tokio::test]
async fn each_way_to_skip_finds_what_the_manual_says() {
    let fields = [("fields", Value::map([("found", "a.value + ' ' + b.value".into())]))];
    for (skip, expected) in [("others", &["a b1"][..]), ("none", &[]), ("any", &["a b1", "a b2"])] {
        let second = step("b", "value.startsWith('b')", &[("skip", skip.into())]);
        let steps = vec![step("a", "value == 'a'", &[]), second];
        let mut rig = run(steps, &fields, &["a", "x", "b1", "b2"].map(Value::from)).await;
        assert_eq!(rig.shown(0), expected, "{skip}");
    }
}

#[tokio::test]
async fn the_cap_drops_the_oldest_partial_matches_and_counts_them() {
    let steps = vec![step("a", "value > 0", &[]), step("b", "value == 0", &[])];
    let more = [("max_partial", 2.into()), ("fields", Value::map([("a", "a.value".into())]))];
    let mut rig = run(steps, &more, &[1, 2, 3, 4, 5, 0].map(Value::from)).await;
    assert_eq!((rig.shown(0), rig.capped), (vec!["4".into(), "5".into()], 3));
}

#[tokio::test]
async fn a_repetition_sees_itself_and_a_failing_condition_makes_a_dead_letter() {
    let sum = step("a", "a.map(it, it.value).sum() + 12 / value < 9", &[("times", 2.into())]);
    let fields = [("fields", Value::map([("all", "a.map(it, it.value)".into())]))];
    let mut rig = run(vec![sum], &fields, &[6, 0, 4, 12].map(Value::from)).await;
    assert_eq!(rig.shown(0), ["[6,12]", "[4,12]"]);
    assert!(rig.rejected.len() == 1 && rig.rejected[0].ends_with("divided by 0"));
}

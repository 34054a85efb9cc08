//! The event time of a spout task, across all of the task's splits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_operator::changes::{OP, log};
use gale_operator::units::format_time;
use gale_operator::{
    CaughtUp, Lineage, Op, Output, Positions, SplitChange, SplitState, Splitting, Stamp,
};
use gale_proto::EventTime;
use gale_tuple::abi::{Action, Stream};
use gale_tuple::{Row, Time, Value};

use super::Watermark;
use super::files::Files;
use super::split::Split;

/// The name of the split that stands for all that a task reads. Under [`Splitting::Files`] this
/// split counts the tuples of all files, and remembers how far the finished files had come.
pub(super) const WHOLE: &str = "";

/// A stamp's sequence is the tuple's count in its split, shifted by this many bits. Checkpoints
/// store such sequences.
const SEQUENCE_SHIFT: u32 = 16;

/// A task that has had only future-dated tuples for this long believes them, even if the task has
/// not caught up with its source.
const MAX_DOUBT: Duration = Duration::from_secs(10);

/// Stamps a spout task's tuples, and works out its watermark.
///
/// After each call, `set_clock`, let it `follow` the spout's positions if it `wants_positions`,
/// `stamp` the output, and `apply` the spout's changes. Call `review` at each `review_interval`.
#[derive(Debug)]
pub struct Splits {
    pub(super) rule: EventTime,
    splitting: Splitting,
    /// For each stream that has event time, the index of the time field and the index of the field
    /// that names the split.
    fields: Vec<Option<(usize, Option<usize>)>>,
    /// For each stream, the index of the field [`OP`].
    ops: Vec<Option<usize>>,
    pub(super) all: BTreeMap<Arc<str>, Split>,
    /// Whether the spout has yet to say which splits it has.
    awaits_splits: bool,
    /// The splits that the spout gave up in its last call. That call may have emitted their last
    /// tuples.
    gone: Vec<Arc<str>>,
    /// The saved times of all the component's splits, until this task has restored its own from
    /// them.
    saved: Option<Positions>,
    files: Files,
    /// A reading of the wall clock, and when that was taken.
    clock: (i64, Instant),
    future_times: FutureTimes,
    /// How far `on_idle: advance` has followed the clock.
    followed: i64,
    /// The watermark that the spout's source gives, if it gives one.
    pub given: Option<i64>,
}

/// Whether future-dated tuples move the provisional watermark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FutureTimes {
    NoTupleYet,
    /// All tuples since this moment were future-dated, but an on-time one may be waiting behind
    /// them.
    Doubted(Instant),
    Believed,
    /// A tuple has been on time, so the watermark is never provisional again.
    OnTime,
}

/// The future-dated tuples of one call.
#[derive(Debug, PartialEq, Eq)]
pub struct FutureTuples {
    pub count: u64,
    /// The time and the origin of the last such tuple.
    pub last: String,
}

impl Splits {
    /// `positions` are the spout's own, and `saved` has the times of all its component's splits.
    pub fn new(
        (rule, streams): (&EventTime, &[Stream]),
        splitting: Splitting,
        (positions, saved): (&Positions, Positions),
        now: Instant,
    ) -> Self {
        let fields = streams.iter().map(|stream| {
            let find = |name: &str| stream.fields.iter().position(|field| field.name == name);
            Some((find(&rule.field)?, rule.split.as_deref().and_then(find)))
        });
        let (mut whole, mut files) = (restore(None, now), Files::default());
        if splitting == Splitting::Files {
            let own = || positions.keys().filter_map(|lane| saved.get(lane));
            (whole, files) = (restore(own().next(), now), Files::restore(own()));
        }
        let mut splits = Self {
            rule: rule.clone(),
            splitting,
            fields: fields.collect(),
            ops: streams.iter().map(|it| it.fields.iter().position(|it| it.name == OP)).collect(),
            all: [(WHOLE.into(), whole)].into(),
            awaits_splits: splitting != Splitting::Whole,
            gone: Vec::new(),
            saved: Some(saved),
            files,
            clock: (Stamp::NEVER, now),
            future_times: FutureTimes::NoTupleYet,
            followed: Stamp::NEVER,
            given: None,
        };
        if splits.wants_positions() {
            splits.follow(positions, now);
        }
        splits
    }

    pub fn has_event_time(&self, stream: u32) -> bool {
        self.fields.get(stream as usize).is_some_and(Option::is_some)
    }

    pub fn has_had_on_time_tuple(&self) -> bool {
        self.future_times == FutureTimes::OnTime
    }

    pub fn set_clock(&mut self, wall: Time, now: Instant) {
        self.clock = (wall.0, now);
    }

    /// The latest time that is not future-dated.
    pub(super) fn limit(&self) -> i64 {
        self.clock.0.saturating_add_unsigned(self.rule.max_ahead_micros)
    }

    pub fn wants_positions(&self) -> bool {
        self.saved.is_some() && self.splitting == Splitting::Whole
    }

    /// Learns which splits the task has, and where each stood in the checkpoint.
    pub fn follow(&mut self, positions: &Positions, now: Instant) {
        let Some(saved) = self.saved.as_ref().filter(|_| !positions.is_empty()) else { return };
        let restore = |split: &String| restore(saved.get(split), now);
        if self.rule.split.is_some() {
            self.gone =
                self.all.keys().filter(|it| !positions.contains_key(&***it)).cloned().collect();
            for split in positions.keys() {
                if !self.all.contains_key(split.as_str()) {
                    self.all.insert(split.as_str().into(), restore(split));
                }
            }
            return;
        }
        let slowest = positions.keys().map(restore).min_by_key(|split| split.latest);
        for (own, saved) in self.all.values_mut().zip(slowest) {
            (own.latest, own.count) = (own.latest.max(saved.latest), own.count.max(saved.count));
        }
        self.saved = None;
    }

    /// Applies the changes that a spout reports of its named splits.
    pub fn apply(&mut self, changes: Vec<SplitChange>, now: Instant) {
        let is_first = std::mem::take(&mut self.awaits_splits);
        if self.splitting == Splitting::Files && (is_first || !changes.is_empty()) {
            let bounds = (self.rule.lag_micros.unwrap_or(0), self.limit());
            return self.files.apply(changes, &mut self.all, bounds, now);
        }
        if is_first {
            self.all.remove(WHOLE);
        }
        for (name, state) in changes {
            let saved = self.saved.as_ref().and_then(|saved| saved.get(&*name));
            self.all.entry(name).or_insert_with(|| restore(saved, now)).state = state;
        }
    }

    /// Forgets every time, for `reset-watermark`.
    pub fn reset(&mut self, now: Instant) {
        for split in self.all.values_mut() {
            *split =
                Split { count: split.count, series: split.series, ..Split::new(split.state, now) };
        }
        self.saved.iter_mut().for_each(Positions::clear);
        self.files.reset(&mut self.all);
        (self.future_times, self.followed) = (FutureTimes::NoTupleYet, Stamp::NEVER);
    }

    /// The latest time and the tuple count of each split in `positions`. This is a stored format.
    pub fn save(&self, positions: &Positions) -> Positions {
        let has_own = self.rule.split.is_some() || self.splitting == Splitting::Partitions;
        let saved = positions.keys().filter_map(|name| {
            let split = self.all.get(if has_own { name.as_str() } else { WHOLE })?;
            Some((name.clone(), Value::List(vec![split.latest.into(), split.count.into()])))
        });
        let mut saved = saved.collect();
        if self.splitting == Splitting::Files {
            self.files.save(&self.all, &mut saved);
        }
        saved
    }

    /// Stamps each row of a call. A row whose field holds no time gets [`Stamp::NONE`].
    pub fn stamp(
        &mut self,
        output: &mut Output,
        now: Instant,
    ) -> Result<Option<FutureTuples>, String> {
        let (mut stamps, limit) = (Vec::with_capacity(output.ends.len()), self.limit());
        let (named, lag) = (output.split.as_deref().unwrap_or(WHOLE), self.rule.lag_micros);
        // Files are numbered on from each other, so that tuples of one time keep the folder's
        // order.
        let whole = self.all.get(WHOLE).filter(|_| self.splitting == Splitting::Files);
        let mut shared_count = whole.map(|whole| whole.count);
        let mut future: Option<(u64, i64, Option<i64>)> = None;
        for action in &output.actions {
            let (stream, count) = match action {
                Action::Emit(emit) => (emit.stream, emit.count as usize),
                Action::Offspring(offspring) => (offspring.stream, offspring.rows()),
                _ => continue,
            };
            let fields = self.fields.get(stream as usize).copied().flatten();
            for (place, row) in (0..).zip(output.rows_from(stamps.len(), count).map(Row)) {
                let found = fields.and_then(|(time, split)| match row.get::<Time>(time) {
                    Ok(Time(time)) => Some((Some(time), split)),
                    Err(_) => removes_rows(row, self.ops[stream as usize]).then_some((None, split)),
                });
                let Some((time, field)) = found else {
                    stamps.push(Stamp::NONE);
                    continue;
                };
                let split = split_of(&mut self.all, row, field, named)?;
                let time = time.unwrap_or_else(|| split.reached().max(log::SNAPSHOT_TIME));
                let count = shared_count.as_mut().unwrap_or(&mut split.count);
                let sequence = std::mem::replace(count, *count + 1) << SEQUENCE_SHIFT;
                let watermark = self.given.unwrap_or(behind(split.latest, lag));
                if time < watermark {
                    split.last_late = Some((now, split.latest.abs_diff(time)));
                }
                let lineage = if time <= limit {
                    split.note_on_time(time, now);
                    self.future_times = FutureTimes::OnTime;
                    Lineage::ROOT
                } else {
                    split.note_future(time, limit, now);
                    let tag = if let Action::Emit(emit) = action { emit.tag(place) } else { None };
                    future = Some((future.map_or(1, |(count, ..)| count + 1), time, tag));
                    Lineage::FUTURE_ROOT
                };
                stamps.push(Stamp { time, sequence, lineage, watermark });
            }
        }
        output.stamps = stamps;
        if let Some((count, whole)) = shared_count.zip(self.all.get_mut(WHOLE)) {
            whole.count = count;
        }
        self.gone.drain(..).for_each(|split| _ = self.all.remove(&split));
        if future.is_some() && self.future_times == FutureTimes::NoTupleYet {
            self.future_times = FutureTimes::Doubted(now);
        }
        Ok(future.map(|(count, time, tag)| {
            let origin =
                output.place(tag).map(|it| format!(", from {it:.500}")).unwrap_or_default();
            FutureTuples { count, last: format!("{}{origin}", format_time(time)) }
        }))
    }

    /// Restarts every split's idle timeout, because the source could not be reached until `now`.
    pub fn restart_silence(&mut self, now: Instant) {
        for split in self.all.values_mut() {
            split.restart_silence(now);
            split.last_tuple = now;
        }
        self.files.restart_silence(now);
    }

    pub fn review_interval(&self) -> Duration {
        let is_waiting =
            self.rule.idle_micros.is_some() || matches!(self.future_times, FutureTimes::Doubted(_));
        Duration::from_millis(if is_waiting { 100 } else { 1000 })
    }

    /// Decides which splits are idle. `last_idle` is when the spout last had nothing to give.
    pub fn review(
        &mut self,
        caught_up: impl Fn(&str) -> CaughtUp,
        last_idle: Option<Instant>,
        now: Instant,
    ) {
        let idle = self.rule.idle_micros.map(Duration::from_micros);
        if self.splitting == Splitting::Files {
            let known = match caught_up(WHOLE) {
                CaughtUp::WhenIdle => last_idle,
                CaughtUp::At(moment) => Some(moment),
                CaughtUp::No => {
                    self.files.restart_silence(now);
                    None
                }
            };
            let idle_until = known.zip(idle).and_then(|(known, idle)| known.checked_sub(idle));
            self.files.review(&mut self.all, self.rule.lag_micros.unwrap_or(0), idle_until, now);
        }
        // The moment up to which every split is known to have been read, if there is any split.
        let mut read_up_to = None;
        for (name, split) in self.all.iter_mut().filter(|(_, it)| it.state != SplitState::Ended) {
            let is_unread = matches!(split.state, SplitState::Unread { .. });
            let known = match if is_unread { CaughtUp::No } else { caught_up(name) } {
                CaughtUp::WhenIdle => last_idle,
                CaughtUp::At(moment) => Some(moment),
                CaughtUp::No => {
                    split.restart_silence(now);
                    None
                }
            };
            split.is_idle |=
                known.zip(idle).is_some_and(|(known, idle)| known >= split.heard + idle);
            read_up_to = Some(read_up_to.unwrap_or(known).min(known));
        }
        let read_up_to = read_up_to.flatten();
        if let FutureTimes::Doubted(since) = self.future_times
            && (read_up_to >= Some(since) || now >= since + MAX_DOUBT)
        {
            self.future_times = FutureTimes::Believed;
        }
        if let Some(moment) = read_up_to.filter(|_| self.rule.advances_on_idle)
            && self.slowest().is_none()
        {
            let (wall, read_at) = self.clock;
            let then = wall.saturating_sub((read_at - moment).as_micros() as i64);
            self.followed = self.followed.max(then);
        }
    }

    /// The task's watermark. At the end of input no tuple can be late, so no lag is subtracted.
    pub fn watermark(&self, has_ended: bool) -> Watermark {
        if self.awaits_splits && !has_ended {
            return Watermark::NONE;
        }
        if let Some(time) = self.given.filter(|_| !has_ended) {
            return Watermark { time, is_idle: false, provisional: None };
        }
        let lag = if has_ended { Some(0) } else { self.rule.lag_micros };
        let holding = || self.all.values().filter(|it| it.holds_back() && !has_ended);
        let time = |reached: fn(&Split) -> i64| {
            let furthest = || self.all.values().map(reached).fold(self.followed, i64::max);
            behind(holding().map(reached).min().unwrap_or_else(furthest), lag)
        };
        let provisional = match self.future_times {
            FutureTimes::OnTime => None,
            FutureTimes::NoTupleYet | FutureTimes::Doubted(_) if !has_ended => Some(Stamp::NEVER),
            _ => Some(time(Split::reached_provisionally)),
        };
        let is_idle = holding().next().is_none() && !has_ended;
        Watermark { time: time(Split::reached), is_idle, provisional }
    }

    pub(super) fn is_provisional(&self) -> bool {
        self.future_times == FutureTimes::Believed
    }

    pub(super) fn slowest(&self) -> Option<(&Arc<str>, &Split)> {
        self.all.iter().filter(|(_, it)| it.holds_back()).min_by_key(|(_, it)| it.reached())
    }
}

fn restore(saved: Option<&Value>, now: Instant) -> Split {
    let number = |index: usize| saved?.as_list()?.get(index)?.as_int();
    let (latest, count) = (number(0).unwrap_or(Stamp::NEVER), number(1).unwrap_or(0));
    Split { latest, count, ..Split::new(SplitState::Open, now) }
}

#[inline]
pub(super) fn behind(time: i64, lag: Option<u64>) -> i64 {
    lag.map_or(Stamp::NEVER, |lag| time.saturating_sub_unsigned(lag))
}

/// A delete may have only its key, and then happens at the latest time of its split.
#[cold]
fn removes_rows(row: Row<'_>, op: Option<usize>) -> bool {
    let words = [Op::Delete.name(), log::TRUNCATE, log::HEARTBEAT];
    op.and_then(|index| row.get::<&str>(index).ok()).is_some_and(|it| words.contains(&it))
}

/// The split that the row's `field` names, or else the split `named` for the whole call.
#[inline]
fn split_of<'a>(
    all: &'a mut BTreeMap<Arc<str>, Split>,
    row: Row<'_>,
    field: Option<usize>,
    named: &str,
) -> Result<&'a mut Split, String> {
    let number;
    let name = match field.map(|field| (row.get::<&str>(field), field)) {
        None => named,
        Some((Ok(name), _)) => name,
        Some((_, field)) => {
            number = row.get::<i64>(field).map_or("null".into(), |it| it.to_string());
            &number
        }
    };
    // To compare two empty strings can cost glibc's `memcmp` a hundred nanoseconds.
    let split = match name.is_empty() {
        true => all.first_entry().filter(|it| it.key().is_empty()).map(|it| it.into_mut()),
        false => all.get_mut(name),
    };
    split.ok_or_else(|| {
        format!("a tuple names the split `{name:.200}`, which is not among the spout's positions")
    })
}

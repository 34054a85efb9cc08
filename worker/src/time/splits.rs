use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use gale_operator::{Output, Positions, Stamp};
use gale_proto::{EventTime, WatermarkStatus};
use gale_tuple::abi::{Action, Stream};
use gale_tuple::{Row, Time, Value};

use super::Watermark;

/// The name of the one clock that all splits of a task share, unless its tuples name theirs.
const SHARED: &str = "";

/// The room between two sequence numbers, for the children of the first.
const SIBLING_BITS: u32 = 16;

/// Stamps a spout task's tuples, and works out its watermark.
///
/// After each call, let it `follow` the spout's positions if it `wants_positions`, then `stamp`.
#[derive(Debug)]
pub struct Splits {
    rule: EventTime,
    /// For each stream that has event time, the indexes of that field and of the split's.
    fields: Vec<Option<(usize, Option<usize>)>>,
    clocks: BTreeMap<String, Clock>,
    /// The splits that the last call gave up. It may have emitted their last tuples.
    gone: Vec<String>,
    /// Whether the origin of each call's output names its split.
    has_origins: bool,
    /// The splits that the last call read to their end. They keep their clocks, for `save`.
    spent: Vec<String>,
    /// What `save` gave for all the component's splits, until it has been taken up.
    saved: Option<Positions>,
    /// Since when the spout has been held back, which is no silence of its source.
    held_since: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
struct Clock {
    latest: i64,
    count: i64,
    heard: Instant,
    is_idle: bool,
    /// Whether it is idle because it will have no more.
    is_spent: bool,
}

impl Splits {
    pub fn new(rule: &EventTime, streams: &[Stream], saved: Positions, now: Instant) -> Self {
        let fields = streams.iter().map(|stream| {
            let find = |name: &str| stream.fields.iter().position(|field| field.name == name);
            Some((find(&rule.field)?, rule.split.as_deref().and_then(find)))
        });
        Self {
            rule: rule.clone(),
            fields: fields.collect(),
            clocks: [(SHARED.into(), Clock::restore(None, now))].into(),
            gone: Vec::new(),
            has_origins: false,
            spent: Vec::new(),
            saved: Some(saved),
            held_since: Some(now),
        }
    }

    pub fn has_event_time(&self, stream: u32) -> bool {
        self.fields.get(stream as usize).is_some_and(Option::is_some)
    }

    pub fn wants_positions(&self) -> bool {
        self.saved.is_some()
    }

    /// Learns which splits the task has, and where each stood in the checkpoint.
    pub fn follow(&mut self, positions: &Positions, now: Instant) {
        let Some(saved) = self.saved.as_ref().filter(|_| !positions.is_empty()) else { return };
        let restore = |split: &String| Clock::restore(saved.get(split), now);
        if self.rule.split.is_some() {
            self.gone =
                self.clocks.keys().filter(|it| !positions.contains_key(*it)).cloned().collect();
            for split in positions.keys() {
                if !self.clocks.contains_key(split) {
                    self.clocks.insert(split.clone(), restore(split));
                }
            }
            return;
        }
        let slowest = positions.keys().map(restore).min_by_key(|clock| clock.latest);
        for (own, saved) in self.clocks.values_mut().zip(slowest) {
            (own.latest, own.count) = (own.latest.max(saved.latest), own.count.max(saved.count));
        }
        self.saved = None;
    }

    /// In place of `follow`, for a spout that says which of its splits may have more. With none, the
    /// task is idle.
    pub fn follow_origins(&mut self, live: &[&str], now: Instant) {
        self.has_origins = true;
        for &split in live {
            if !self.clocks.contains_key(split) {
                let saved = self.saved.as_ref().and_then(|saved| saved.get(split));
                self.clocks.insert(split.into(), Clock::restore(saved, now));
            }
        }
        let waited_for = self.clocks.iter().filter(|(_, clock)| !clock.is_spent);
        if waited_for.clone().count() > live.len() {
            let spent = waited_for.filter(|(split, _)| !live.contains(&split.as_str()));
            self.spent = spent.map(|(split, _)| split.clone()).collect();
        }
    }

    /// For each of these splits, its latest time and how many tuples it has had. It is a stored format.
    pub fn save(&self, positions: &Positions) -> Positions {
        let saved = positions.keys().filter_map(|split| {
            let has_own = self.rule.split.is_some() || self.has_origins;
            let clock = self.clocks.get(if has_own { split.as_str() } else { SHARED })?;
            Some((split.clone(), Value::List(vec![clock.latest.into(), clock.count.into()])))
        });
        saved.collect()
    }

    /// A row whose field holds no time gets [`Stamp::NONE`].
    pub fn stamp(&mut self, output: &mut Output, now: Instant) -> Result<(), String> {
        let mut stamps = Vec::with_capacity(output.ends.len());
        let origin = output.origin.as_deref().filter(|_| self.has_origins).unwrap_or(SHARED);
        for action in &output.actions {
            let (stream, count) = match action {
                Action::Emit(emit) => (emit.stream, emit.count as usize),
                Action::Offspring(offspring) => (offspring.stream, offspring.rows()),
                _ => continue,
            };
            let fields = self.fields.get(stream as usize).copied().flatten();
            for row in output.rows_from(stamps.len(), count).map(Row) {
                let found =
                    fields.and_then(|(time, split)| Some((row.get::<Time>(time).ok()?, split)));
                let Some((Time(time), split)) = found else {
                    stamps.push(Stamp::NONE);
                    continue;
                };
                let (lag, clock) = (self.rule.lag_micros, self.clock_of(row, split, origin)?);
                stamps.push(Stamp {
                    time,
                    sequence: clock.count << SIBLING_BITS,
                    watermark: clock.watermark(lag),
                });
                *clock = Clock {
                    latest: clock.latest.max(time),
                    count: clock.count + 1,
                    heard: now,
                    is_idle: false,
                    is_spent: false,
                };
            }
        }
        output.stamps = stamps;
        self.gone.drain(..).for_each(|split| _ = self.clocks.remove(&split));
        for split in self.spent.drain(..) {
            self.clocks.entry(split).and_modify(|it| (it.is_idle, it.is_spent) = (true, true));
        }
        self.review(now);
        self.hold(now);
        Ok(())
    }

    /// The spout is not being asked, for reasons that lie downstream.
    pub fn hold(&mut self, now: Instant) {
        self.held_since.get_or_insert(now);
    }

    /// It is being asked, or waited for.
    pub fn listen(&mut self, now: Instant) {
        if let Some(since) = self.held_since.take() {
            let excuse = |clock: &mut Clock| clock.heard = now.min(clock.heard + (now - since));
            self.clocks.values_mut().for_each(excuse);
        }
        self.review(now);
    }

    /// When a split next turns idle, unless it is heard from.
    pub fn deadline(&self) -> Option<Instant> {
        let heard = self.clocks.values().filter(|it| !it.is_idle).map(|it| it.heard).min()?;
        self.idle().filter(|_| self.held_since.is_none()).map(|idle| heard + idle)
    }

    /// At the end of input there is nothing left to allow a lag for.
    pub fn watermark(&self, has_ended: bool) -> Watermark {
        let lag = if has_ended { Some(0) } else { self.rule.lag_micros };
        let slowest = self.slowest().filter(|_| !has_ended).map(|(_, clock)| clock.watermark(lag));
        let furthest = || self.clocks.values().map(|clock| clock.watermark(lag)).max();
        let time = slowest.or_else(furthest).unwrap_or(Stamp::NEVER);
        Watermark { time, is_idle: slowest.is_none() && !has_ended }
    }

    pub fn status(&self, task: &str, has_ended: bool) -> WatermarkStatus {
        let held_by = self.slowest().map(|(split, clock)| {
            let source = match split.as_str() {
                SHARED => format!("the input of {task}"),
                split => format!("the split `{split:.200}` of {task}"),
            };
            match (self.rule.lag_micros, clock.count) {
                (None, _) => "`lag: all`, until the end of input".into(),
                (_, 0) => format!("{source}, which has had no tuple yet"),
                _ => source,
            }
        });
        self.watermark(has_ended).status(has_ended, held_by.unwrap_or_default())
    }

    fn slowest(&self) -> Option<(&String, &Clock)> {
        self.clocks.iter().filter(|(_, clock)| !clock.is_idle).min_by_key(|(_, clock)| clock.latest)
    }

    fn idle(&self) -> Option<Duration> {
        self.rule.idle_micros.map(Duration::from_micros)
    }

    fn review(&mut self, now: Instant) {
        if let Some(idle) = self.idle().filter(|_| self.held_since.is_none()) {
            self.clocks.values_mut().for_each(|clock| clock.is_idle |= clock.heard + idle <= now);
        }
    }

    #[inline]
    fn clock_of(
        &mut self,
        row: Row<'_>,
        field: Option<usize>,
        origin: &str,
    ) -> Result<&mut Clock, String> {
        let number;
        let split = match field.map(|field| (row.get::<&str>(field), field)) {
            None => origin,
            Some((Ok(name), _)) => name,
            Some((_, field)) => {
                number = row.get::<i64>(field).map_or("null".into(), |it| it.to_string());
                &number
            }
        };
        // To compare two empty strings can cost glibc's `memcmp` a hundred nanoseconds.
        let clock = match split.is_empty() {
            true => {
                self.clocks.first_entry().filter(|it| it.key().is_empty()).map(|it| it.into_mut())
            }
            false => self.clocks.get_mut(split),
        };
        clock.ok_or_else(|| {
            format!(
                "a tuple names the split `{split:.200}`, which is not among the spout's positions"
            )
        })
    }
}

impl Clock {
    fn restore(saved: Option<&Value>, now: Instant) -> Self {
        let number = |index: usize| saved?.as_list()?.get(index)?.as_int();
        let (latest, count) = (number(0).unwrap_or(Stamp::NEVER), number(1).unwrap_or(0));
        Self { latest, count, heard: now, is_idle: false, is_spent: false }
    }

    #[inline]
    fn watermark(&self, lag: Option<u64>) -> i64 {
        lag.map_or(Stamp::NEVER, |lag| self.latest.saturating_sub_unsigned(lag))
    }
}

#[cfg(test)]
mod tests {
    use gale_tuple::Field;
    use gale_tuple::abi::Anchors;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn positions(splits: &[&str]) -> Positions {
        splits.iter().map(|split| (split.to_string(), Value::Null)).collect()
    }

    fn open(split: Option<&str>, own: &[&str], saved: Positions, now: Instant) -> Splits {
        let (field, split) = ("at".into(), split.map(Into::into));
        let rule = EventTime { field, lag_micros: Some(5), idle_micros: Some(10_000_000), split };
        let streams = [Stream::new("default", vec![Field::any("part"), Field::any("at")])];
        let mut splits = Splits::new(&rule, &streams, saved, now);
        splits.listen(now);
        splits.follow(&positions(own), now);
        stamp(&mut splits, &[], now).unwrap();
        splits
    }

    /// The watermark that each is stamped with.
    fn stamp(splits: &mut Splits, rows: &[(&str, i64)], now: Instant) -> Result<Vec<i64>, String> {
        let mut output = Output::default();
        rows.iter().for_each(|&(part, at)| output.emit(0, Anchors::None, (part, Time(at))));
        splits.stamp(&mut output, now)?;
        Ok(output.stamps.iter().map(|stamp| stamp.watermark).collect())
    }

    #[test]
    fn each_split_has_its_own_watermark_and_takes_it_to_another_task() {
        let now = Instant::now();
        let mut splits = open(Some("part"), &["a", "b"], Positions::new(), now);
        assert_eq!(stamp(&mut splits, &[("a", 100), ("a", 90)], now).unwrap(), [Stamp::NEVER, 95]);
        assert_eq!(splits.watermark(false), Watermark::NONE);
        assert!(splits.status("s[0]", false).held_by.contains("`b` of s[0], which has had no"));
        assert_eq!(stamp(&mut splits, &[("b", 10), ("b", 20)], now).unwrap(), [Stamp::NEVER, 5]);
        assert_eq!((splits.watermark(false).time, splits.watermark(true).time), (15, 100));
        assert!(stamp(&mut splits, &[("c", 1)], now).unwrap_err().contains("the split `c`"));

        // As version 1 of a checkpoint has them.
        let saved = [("a", 100), ("b", 20)]
            .map(|(split, latest)| (split.into(), Value::List(vec![latest.into(), 2.into()])));
        let saved = Positions::from(saved);
        assert_eq!(splits.save(&positions(&["a", "b"])), saved);
        assert_eq!(open(Some("part"), &["a"], saved.clone(), now).watermark(false).time, 95);
        assert_eq!(open(None, &["a", "b"], saved, now).watermark(false).time, 15);
    }

    #[test]
    fn a_spout_that_names_origins_waits_only_for_its_live_splits() {
        let now = Instant::now();
        let mut splits = open(None, &[], Positions::new(), now);
        assert_eq!(splits.watermark(false), Watermark::NONE);
        let mut call = |live: &[&str], row: Option<(&str, i64)>| {
            let mut output = Output { origin: row.map(|it| it.0.into()), ..Output::default() };
            row.inspect(|&(part, at)| output.emit(0, Anchors::None, (part, Time(at))));
            splits.follow_origins(live, now);
            splits.stamp(&mut output, now).unwrap();
            splits.watermark(false)
        };
        assert!(call(&[], None).is_idle);
        assert_eq!(call(&["a", "b"], Some(("a", 100))), Watermark::NONE);
        assert_eq!(call(&["a", "b"], Some(("b", 10))), Watermark { time: 5, is_idle: false });
        assert_eq!(call(&["a"], Some(("b", 20))), Watermark { time: 95, is_idle: false });
        assert_eq!(splits.save(&positions(&["b"]))["b"], Value::List(vec![20.into(), 2.into()]));
    }

    #[test]
    fn a_split_is_idle_after_silence_but_not_after_back_pressure() {
        let start = Instant::now();
        let mut splits = open(Some("part"), &["a", "b"], Positions::new(), start);
        stamp(&mut splits, &[("a", 100), ("b", 10)], start).unwrap();
        splits.listen(start + 60 * SECOND);
        assert_eq!(splits.watermark(false), Watermark { time: 5, is_idle: false });
        assert_eq!(splits.deadline(), Some(start + 70 * SECOND));
        stamp(&mut splits, &[("a", 110)], start + 70 * SECOND).unwrap();
        assert_eq!(splits.watermark(false), Watermark { time: 105, is_idle: false });
        splits.listen(start + 70 * SECOND);
        splits.listen(start + 80 * SECOND);
        assert_eq!((splits.watermark(false).is_idle, splits.deadline()), (true, None));
    }
}

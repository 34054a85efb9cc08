//! The open windows of all of a task's keys, and the order in which they close. The caller supplies
//! the time.

use std::ops::Range;

use gale_operator::{EventOrder, Output, Stamp, key};
use gale_state::State;
use gale_tuple::abi::Anchors;
use gale_tuple::{Encode, Reader, Time, Value, write};
use xxhash_rust::xxh3::xxh3_64;

use super::assigner::{MIN_TIME, TIME_LIMIT, WindowAssigner};
use super::batch_keys::HashedKey;
use super::cache::WindowCache;
use super::key_windows::{InlineKey, KeyWindows};
use super::report::{self, KeysToReport};
use super::settings::{Measure, OutputMode, Settings};
use super::slot::{CLOSED, LATEST_CLOSED_END};
use super::stored;
use super::two_stacks::TwoStacks;
use super::upgrade::upgrade;
use super::versions::{self, Entry};
use crate::aggregate::Accumulator;
use crate::emit::dead_letter;
use crate::time::ClosedTime;

#[derive(Debug)]
pub struct WindowStore {
    pub settings: Settings,
    pub cache: WindowCache,
    /// A window that ends by this time takes no more tuples.
    pub closed: ClosedTime,
    /// The end of the last window that any key has closed. It is later than `closed` only once the
    /// watermark has gone back.
    latest_closed_end: ClosedTime,
    /// Present while a tick or the end of input is going through the keys. `cursor` says how far a
    /// tick's report of the first of these keys has come.
    reporting: Option<KeysToReport>,
    cursor: Option<(i64, TwoStacks)>,
}

impl WindowStore {
    pub fn new(settings: Settings) -> Self {
        Self {
            cache: WindowCache::default(),
            closed: settings.slot.time(CLOSED),
            latest_closed_end: settings.slot.time(LATEST_CLOSED_END),
            settings,
            reporting: None,
            cursor: None,
        }
    }

    pub fn start(&mut self, state: &mut State) {
        self.closed.load(state);
        self.latest_closed_end.load(state);
        upgrade(&self.settings, state, &mut self.latest_closed_end);
        report::start(&self.settings, state);
    }

    /// The local time of a tuple that comes at this instant of the clock.
    pub fn arrival_time(&mut self, now: i64) -> i64 {
        self.settings.zone.local_time(now).max(self.closed.get())
    }

    pub fn note_watermark(&mut self, watermark: i64) {
        self.closed.advance_to(self.settings.zone.local_time(watermark.min(TIME_LIMIT)));
    }

    /// The tuple's time on the windows' scale, or `None` if the tuple is late for any of its
    /// windows.
    #[inline]
    pub fn event_time(&mut self, stamp: Stamp) -> Option<i64> {
        let (settings, closed) = (&mut self.settings, self.closed.get());
        if settings.measure == Measure::Count {
            return Some(stamp.time).filter(|time| *time >= stamp.watermark.max(closed));
        }
        let time = settings.zone.local_time(stamp.time);
        let passed = match stamp.watermark > stamp.time {
            true => settings.zone.local_time(stamp.watermark).max(closed),
            false => closed,
        };
        Some(time).filter(|_| time >= passed || settings.first_end(time) > passed)
    }

    /// The bounds and the aggregates of each of a key's open windows.
    pub fn open_windows(&mut self, state: &mut State, key: &[u8]) -> Vec<Value> {
        let (settings, mut stacks, mut all) = (&self.settings, TwoStacks::default(), Vec::new());
        let loaded = stored::load(key, settings, state).map_err(|it| state.report_malformed(it));
        let Ok(mut windows) = loaded else { return all };
        let mut after = windows.closed;
        while let Some(window) = windows.window_after(after, settings, false) {
            after = window.end;
            let mut row = Vec::new();
            write_bounds(&windows, &window, settings, &mut row);
            // An aggregate that fails is shown as null.
            windows.results(&window, Some(&mut stacks), settings, state, &mut row).ok();
            let mut row = Reader::new(&row);
            let names = ["window_start", "window_end"]
                .into_iter()
                .chain(settings.names.iter().map(|it| &**it));
            let shown = Value::map(names.map(|name| (name, row.read().unwrap_or_default())));
            all.extend(windows.owns(&window, settings).then_some(shown));
        }
        all
    }

    pub fn save(&mut self, state: &mut State) {
        self.closed.save(state);
        self.latest_closed_end.save(state);
        self.cache.save(&self.settings, state);
    }

    /// Prepares a key for a tuple at a time that the key has already passed, which can happen after
    /// the watermark has gone back. Overlapping windows that are open share slices with closed
    /// ones, which would count those slices again, so the open windows are emitted first. Returns
    /// false if `out` filled up before the tuple could be added.
    #[inline]
    pub fn close_overlapping(
        &mut self,
        state: &mut State,
        key: HashedKey<'_>,
        time: i64,
        out: &mut Output,
    ) -> bool {
        let overlaps = matches!(self.settings.assigner, WindowAssigner::Sliding { size, slide } if slide < size);
        let must_close = |windows: &mut KeyWindows, _: &mut State| {
            let is_passed = windows.due.is_some() && time < windows.closed;
            if is_passed && !overlaps {
                windows.closed = MIN_TIME;
            }
            is_passed && overlaps
        };
        while time < self.latest_closed_end.get()
            && self.cache.with(key, &self.settings, state, must_close)
        {
            if out.is_full() {
                return false;
            }
            self.close_due(state, key, out);
        }
        true
    }

    /// Adds a tuple at this time.
    #[inline]
    pub fn add(
        &mut self,
        state: &mut State,
        key: HashedKey<'_>,
        time: i64,
        add: impl FnOnce(&mut [Accumulator], &Settings) -> usize,
    ) {
        let settings = &self.settings;
        self.cache.with(key, settings, state, |windows, state| {
            if windows.add(time, settings, state, |accumulators| add(accumulators, settings)) {
                let end = windows.next_window(settings).map(|window| window.end);
                windows.due = windows.due.into_iter().chain(end).min();
            }
        });
    }

    /// Gives a tuple to the count windows that its key had open when this rule was replaced. Unless one
    /// of them is tumbling and takes it, returns how many tuples the key has had before.
    pub fn count_for_earlier_rule(
        &mut self,
        state: &mut State,
        key: HashedKey<'_>,
        add: impl FnOnce(&mut [Accumulator], &Settings, EventOrder) -> usize,
        anchors: Anchors,
        out: &mut Output,
    ) -> Option<i64> {
        let (settings, schedule) = (&self.settings, self.settings.slot.windows());
        let WindowAssigner::Sliding { size, slide } = settings.assigner else { return Some(0) };
        if !self.cache.contains(key.0) && state.scheduled(schedule, key.0).is_none() {
            return Some(0);
        }
        let (count, is_wanted) = self.cache.with(key, settings, state, |windows, _| {
            let (time, count) = (windows.count + size, windows.earlier_count + windows.count);
            let cutover = *windows.cutover.get_or_insert(time + (-time).rem_euclid(slide));
            let is_wanted = time < cutover - slide + size;
            if !is_wanted {
                windows.clear();
            }
            ((time >= cutover).then_some(count), is_wanted)
        });
        if is_wanted {
            self.count(state, (key, 0), add, anchors, out);
        }
        count
    }

    /// Adds a tuple to its key's count, and emits the window that it fills. The key comes with how many
    /// tuples it has had under earlier rules.
    pub fn count(
        &mut self,
        state: &mut State,
        (key, earlier_count): (HashedKey<'_>, i64),
        add: impl FnOnce(&mut [Accumulator], &Settings, EventOrder) -> usize,
        anchors: Anchors,
        out: &mut Output,
    ) {
        let settings = &self.settings;
        self.cache.with(key, settings, state, |windows, state| {
            if windows.count == 0 {
                windows.earlier_count = earlier_count;
            }
            let time = windows.count + count_offset(settings);
            windows.count += 1;
            windows.add(time, settings, state, |accumulators| {
                add(accumulators, settings, EventOrder { time, ..EventOrder::default() })
            });
            let next = windows.next_window(settings);
            if let Some(window) = next.filter(|it| it.end == time + 1) {
                close(windows, &window, (settings, state), anchors, out);
            }
        });
    }

    /// No window closes before this instant.
    pub fn next_closing(&self, state: &mut State) -> Option<Time> {
        let first = state.first_scheduled(self.settings.slot.windows());
        first.map(|(end, _)| Time(self.settings.zone.instant_of(end)))
    }

    /// Emits the windows that have ended by `now`, by end and then by key, until `out` is full.
    pub fn close_until(&mut self, state: &mut State, now: Time, out: &mut Output) {
        while !out.is_full()
            && let Some((end, key)) = state.first_scheduled(self.settings.slot.windows())
            && self.settings.zone.instant_of(end) <= now.0
        {
            let key = InlineKey::from_slice(key);
            if let Some(window) = self.close_due(state, (&key, xxh3_64(&key)), out) {
                self.closed.close_period(window.start, window.end);
            }
        }
    }

    /// Emits the window for which a key is in the schedule, and returns the window's bounds.
    fn close_due(
        &mut self,
        state: &mut State,
        key: HashedKey<'_>,
        out: &mut Output,
    ) -> Option<Range<i64>> {
        let settings = &self.settings;
        let window = self.cache.with(key, settings, state, |windows, state| {
            // A session may have grown since it was scheduled, and is then not due yet.
            let next = windows.next_window(settings);
            let window = next.filter(|it| Some(it.end) == windows.due);
            if let Some(window) = &window {
                close(windows, window, (settings, state), Anchors::None, out);
            }
            windows.due = windows.next_window(settings).map(|window| window.end);
            if windows.due.is_none() {
                windows.clear();
            }
            window
        })?;
        self.latest_closed_end.advance_to(window.end);
        Some(window)
    }

    /// Emits the open windows at the end of input, until `out` is full. Returns whether any are
    /// left.
    pub fn close_all(&mut self, state: &mut State, out: &mut Output) -> bool {
        if self.settings.measure != Measure::Count {
            self.close_until(state, Time(i64::MAX), out);
            return self.next_closing(state).is_some();
        }
        let settings = &self.settings;
        let keys = self
            .reporting
            .get_or_insert_with(|| KeysToReport::all(&self.cache, settings.slot, state));
        while let Some(key) = keys.first(state) {
            if out.is_full() {
                return true;
            }
            self.cache.with((&key, xxh3_64(&key)), settings, state, |windows, state| {
                // A count emits only its next window, and only if that has tuples that no emitted
                // window had.
                let has_unemitted = windows.closed < windows.count + count_offset(settings);
                let next = windows.next_window(settings);
                if let Some(window) =
                    next.filter(|it| has_unemitted && is_wanted(windows, it, settings))
                {
                    emit(windows, &window, None, (settings, state), Anchors::None, out);
                }
                // Ticks may have reported further windows, which are no part of the result.
                let (mut after, mut is_result) = (windows.closed, has_unemitted);
                while settings.log_stream.is_some()
                    && let Some(window) = windows.window_after(after, settings, false)
                {
                    let entry = if is_result { Entry::Final } else { Entry::Delete };
                    versions::emit((windows, window.start), entry, settings, Anchors::None, out);
                    (after, is_result) = (window.end, false);
                }
                windows.clear();
            });
            keys.remove(&key, state);
        }
        self.reporting = None;
        false
    }

    /// Starts a tick's report of open windows, as the option `output` asks. `continue_report` emits
    /// the rows.
    pub fn begin_report(&mut self, state: &mut State) {
        self.reporting = match self.settings.output_mode {
            OutputMode::Append => None,
            OutputMode::Update => Some(KeysToReport::unreported(&self.cache, self.settings.slot)),
            OutputMode::Complete => Some(KeysToReport::all(&self.cache, self.settings.slot, state)),
        };
    }

    /// Emits the rows of a tick's report until `out` is full. Returns whether any are left.
    pub fn continue_report(&mut self, state: &mut State, out: &mut Output) -> bool {
        let (settings, only_unreported) =
            (&self.settings, self.settings.output_mode == OutputMode::Update);
        while let Some(keys) = &mut self.reporting
            && let Some(key) = keys.first(state)
        {
            let is_done =
                self.cache.with((&key, xxh3_64(&key)), settings, state, |windows, state| {
                    let (after, stacks) =
                        self.cursor.get_or_insert_with(|| (windows.closed, TwoStacks::default()));
                    while let Some(window) = windows.window_after(*after, settings, only_unreported)
                    {
                        if out.is_full() {
                            return false;
                        }
                        emit(windows, &window, Some(stacks), (settings, state), Anchors::None, out);
                        *after = window.end;
                    }
                    windows.reported();
                    true
                });
            if !is_done {
                return true;
            }
            keys.remove(&key, state);
            self.cursor = None;
        }
        self.reporting = None;
        false
    }
}

/// The position of a key's first tuple in a count window, chosen so that windows end at multiples
/// of their slide.
pub fn count_offset(settings: &Settings) -> i64 {
    if let WindowAssigner::Sliding { size, .. } = settings.assigner { size } else { 0 }
}

/// Whether a closing window is emitted. It is not if a tick has already reported its final result.
fn is_wanted(windows: &KeyWindows, window: &Range<i64>, settings: &Settings) -> bool {
    settings.output_mode == OutputMode::Append
        || windows.unreported.range(window.clone()).next().is_some()
}

fn close(
    windows: &mut KeyWindows,
    window: &Range<i64>,
    (settings, state): (&Settings, &mut State),
    anchors: Anchors,
    out: &mut Output,
) {
    if is_wanted(windows, window, settings) {
        emit(windows, window, None, (settings, state), anchors.clone(), out);
    }
    if settings.log_stream.is_some() && windows.owns(window, settings) {
        versions::emit((windows, window.start), Entry::Final, settings, anchors, out);
        stamp(windows, settings.zone.instant_of(window.end), 1, settings, out);
    }
    windows.close(window, settings.assigner);
}

fn emit(
    windows: &mut KeyWindows,
    window: &Range<i64>,
    stacks: Option<&mut TwoStacks>,
    (settings, state): (&Settings, &mut State),
    anchors: Anchors,
    out: &mut Output,
) {
    if !windows.owns(window, settings) {
        return;
    }
    let (start, key) = (out.rows.len(), key::restore(&windows.key, &settings.emits));
    let mut fields = Reader::new(&key);
    write::list(&mut out.rows, fields.list().unwrap_or(0) + 2 + settings.aggregates.len());
    out.rows.extend_from_slice(fields.rest());
    let end = write_bounds(windows, window, settings, &mut out.rows);
    if let Err(error) = windows.results(window, stacks, settings, state, &mut out.rows) {
        let row = out.rows.split_off(start);
        return dead_letter(&row, &settings.emits, "a window".to_owned(), error, out);
    }
    if settings.log_stream.is_none() {
        out.cover_last_row(0, anchors);
        return stamp(windows, end, 1, settings, out);
    }
    let row = out.rows[start..].to_vec();
    out.cover_last_row(0, anchors.clone());
    versions::emit((windows, window.start), Entry::Version(&row), settings, anchors, out);
    stamp(windows, end, 2, settings, out);
}

/// Stamps the last `rows` rows with their window's last instant, so that they fall in any larger window
/// downstream that contains this one.
#[inline]
fn stamp(windows: &KeyWindows, end: i64, rows: usize, settings: &Settings, out: &mut Output) {
    if settings.measure == Measure::Event {
        let (time, sequence) = (end - 1, key::hash_all(&windows.key) as i64);
        out.stamps.resize(out.ends.len() - rows, Stamp::NONE);
        out.stamps.resize(out.ends.len(), Stamp { time, sequence, watermark: time, ..Stamp::NONE });
    }
}

/// Returns the instant at which the window ends.
#[inline]
fn write_bounds(
    windows: &KeyWindows,
    window: &Range<i64>,
    settings: &Settings,
    row: &mut Vec<u8>,
) -> i64 {
    let bounds = [window.start, window.end].map(|bound| settings.zone.instant_of(bound));
    for bound in bounds {
        match settings.measure {
            Measure::Count => {
                let count = (bound - count_offset(settings)).clamp(0, windows.count);
                write::int(row, windows.earlier_count + count)
            }
            _ => Time(bound).encode(row),
        }
    }
    bounds[1]
}

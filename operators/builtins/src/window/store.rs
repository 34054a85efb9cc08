//! The open windows of all of a task's keys, and the order in which they close. The caller supplies
//! the time.

use std::collections::BTreeSet;
use std::hint::black_box;
use std::ops::Range;

use gale_operator::{EventOrder, Output, Stamp, key};
use gale_tuple::abi::Anchors;
use gale_tuple::{Reader, Time, write};
use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use super::assigner::{MIN_TIME, WindowAssigner};
use super::batch_keys::HashedKey;
use super::key_windows::{InlineKey, KeyWindows};
use super::settings::{Measure, OutputMode, Settings};
use super::two_stacks::TwoStacks;
use crate::aggregate::Accumulator;
use crate::emit::dead_letter;
use crate::time::ClosedTime;

/// The memory that a key takes beyond its own bytes and its slices.
const KEY_BYTES: usize = 1024;

/// The windows of fewer keys than this stay in a core's cache.
const CACHED_KEYS: usize = 512;

#[derive(Debug)]
pub struct WindowStore {
    pub settings: Settings,
    pub by_key: HashTable<KeyWindows>,
    /// Every key, ordered by its [`KeyWindows::due`].
    due: BTreeSet<(i64, InlineKey)>,
    /// A window that ends by this time takes no more tuples.
    pub closed: ClosedTime,
    /// The end of the last window that any key has closed. It is later than `closed` only once the
    /// watermark has gone back.
    latest_closed_end: i64,
    pub bytes: usize,
    /// The keys whose last window has closed since the last save, and whose records must be
    /// removed.
    pub removed: Vec<KeyWindows>,
    /// The keys that the current tick has yet to report, in reverse order. `cursor` says how far
    /// the report of the last key in this list has come.
    reporting: Vec<InlineKey>,
    cursor: Option<(i64, TwoStacks)>,
}

impl WindowStore {
    pub fn new(settings: Settings) -> Self {
        let (by_key, due, removed, reporting) = Default::default();
        Self {
            settings,
            by_key,
            due,
            closed: ClosedTime::new(MIN_TIME),
            latest_closed_end: MIN_TIME,
            bytes: 0,
            removed,
            reporting,
            cursor: None,
        }
    }

    /// Loads the memory that tuples of these keys will probably change into the CPU's cache. A
    /// single tuple would miss the cache five times in a row, but here the misses of many tuples
    /// overlap.
    pub fn prefetch(&self, hashes: &[u64]) {
        if self.by_key.len() < CACHED_KEYS {
            return;
        }
        let by_key = || hashes.iter().filter_map(|&hash| self.by_key.find(hash, |_| true));
        let latest = || by_key().filter_map(|windows| Some(windows.slices.last_key_value()?.1));
        black_box(by_key().fold(0, |all, it| all ^ it.key.len() ^ it.slices.len() ^ it.bytes));
        black_box(latest().fold(0, |all, slice| all ^ slice.bytes));
        let accumulators = latest().flat_map(|slice| &slice.accumulators);
        black_box(
            accumulators.filter(|accumulator| matches!(accumulator, Accumulator::Count(_))).count(),
        );
    }

    /// Prepares a key for a tuple at a time that the key has already passed, which can happen after
    /// the watermark has gone back. Overlapping windows that are open share slices with closed
    /// ones, which would count those slices again, so the open windows are emitted first. Returns
    /// false if `out` filled up before the tuple could be added.
    #[inline]
    pub fn close_overlapping(
        &mut self,
        (key, hash): HashedKey<'_>,
        time: i64,
        out: &mut Output,
    ) -> bool {
        while time < self.latest_closed_end
            && let Some(windows) = self.by_key.find_mut(hash, |it| *it.key == *key)
            && let Some(due) = windows.due.filter(|_| time < windows.closed)
        {
            if !matches!(self.settings.assigner, WindowAssigner::Sliding { size, slide } if slide < size)
            {
                windows.closed = MIN_TIME;
                break;
            }
            if out.is_full() {
                return false;
            }
            let entry = (due, windows.key.clone());
            self.due.remove(&entry);
            self.close_due(entry, out);
        }
        true
    }

    /// Adds a tuple at this time.
    #[inline]
    pub fn add(
        &mut self,
        key: HashedKey<'_>,
        time: i64,
        add: impl FnOnce(&mut [Accumulator], &Settings) -> usize,
    ) {
        let (settings, windows) = (&self.settings, entry(&mut self.by_key, key, &mut self.bytes));
        let before = windows.bytes;
        if windows.add(time, settings, |accumulators| add(accumulators, settings)) {
            schedule(&mut self.due, windows, settings.assigner);
        }
        self.bytes = self.bytes + windows.bytes - before;
    }

    /// Adds a tuple to its key's count, and emits the window that it fills.
    pub fn count(
        &mut self,
        key: HashedKey<'_>,
        add: impl FnOnce(&mut [Accumulator], &Settings, EventOrder) -> usize,
        anchors: Anchors,
        out: &mut Output,
    ) {
        let (settings, windows) = (&self.settings, entry(&mut self.by_key, key, &mut self.bytes));
        let (before, time) = (windows.bytes, windows.count + count_offset(settings));
        windows.count += 1;
        windows.add(time, settings, |accumulators| {
            add(accumulators, settings, EventOrder { time, ..EventOrder::default() })
        });
        if let Some(window) = windows.next_window(settings.assigner).filter(|it| it.end == time + 1)
        {
            close(windows, &window, settings, anchors, out);
        }
        self.bytes = self.bytes + windows.bytes - before;
    }

    /// Adds a key that was loaded from a checkpoint.
    pub fn restore(&mut self, mut windows: KeyWindows) {
        self.bytes += KEY_BYTES + windows.key.len() + windows.bytes;
        if self.settings.measure != Measure::Count {
            schedule(&mut self.due, &mut windows, self.settings.assigner);
            self.latest_closed_end = self.latest_closed_end.max(windows.closed);
        }
        self.by_key.insert_unique(xxh3_64(&windows.key), windows, |it| xxh3_64(&it.key));
    }

    /// No window closes before this instant.
    pub fn next_closing(&self) -> Option<Time> {
        self.due.first().map(|(end, _)| Time(self.settings.zone.instant_of(*end)))
    }

    /// Emits the windows that have ended by `now`, by end and then by key, until `out` is full.
    pub fn close_until(&mut self, now: Time, out: &mut Output) {
        while !out.is_full()
            && self.next_closing().is_some_and(|due| due <= now)
            && let Some(entry) = self.due.pop_first()
        {
            if let Some(window) = self.close_due(entry, out) {
                self.closed.close_period(window.start, window.end);
            }
        }
    }

    /// Emits the window of an entry that has been taken out of `due`, and returns the window's
    /// bounds.
    fn close_due(&mut self, (due, key): (i64, InlineKey), out: &mut Output) -> Option<Range<i64>> {
        let mut found = self.by_key.find_entry(xxh3_64(&key), |it| it.key == key).ok()?;
        let (settings, windows) = (&self.settings, found.get_mut());
        let before = windows.bytes;
        // A session may have grown since its entry was made, and is then not due yet.
        let window = windows.next_window(settings.assigner).filter(|it| it.end == due);
        if let Some(window) = &window {
            close(windows, window, settings, Anchors::None, out);
            self.latest_closed_end = self.latest_closed_end.max(window.end);
        }
        windows.due = None;
        schedule(&mut self.due, windows, settings.assigner);
        self.bytes = self.bytes + windows.bytes - before;
        if windows.due.is_none() {
            let (windows, _) = found.remove();
            self.forget(windows);
        }
        window
    }

    /// Emits the open windows at the end of input, until `out` is full. Returns whether any are
    /// left.
    pub fn close_all(&mut self, out: &mut Output) -> bool {
        if self.settings.measure != Measure::Count {
            self.close_until(Time(i64::MAX), out);
            return !self.due.is_empty();
        }
        if self.reporting.is_empty() {
            self.list_keys(|_| true);
        }
        while !out.is_full()
            && let Some(key) = self.reporting.pop()
            && let Ok(found) = self.by_key.find_entry(xxh3_64(&key), |it| it.key == key)
        {
            let (settings, (mut windows, _)) = (&self.settings, found.remove());
            self.bytes -= std::mem::take(&mut windows.bytes);
            // A count emits only its next window, and only if that has tuples that no emitted
            // window had.
            let has_unemitted = windows.closed < windows.count + count_offset(settings);
            if let Some(window) = windows
                .next_window(settings.assigner)
                .filter(|it| has_unemitted && is_wanted(&windows, it, settings))
            {
                emit(&mut windows, &window, None, settings, Anchors::None, out);
            }
            self.forget(windows);
        }
        !self.reporting.is_empty()
    }

    /// Starts a tick's report of open windows, as the option `output` asks. `continue_report` emits
    /// the rows.
    pub fn begin_report(&mut self) {
        match self.settings.output_mode {
            OutputMode::Append => {}
            OutputMode::Update => self.list_keys(|windows| !windows.unreported.is_empty()),
            OutputMode::Complete => self.list_keys(|_| true),
        }
    }

    /// Emits the rows of a tick's report until `out` is full. Returns whether any are left.
    pub fn continue_report(&mut self, out: &mut Output) -> bool {
        let (settings, only_unreported) =
            (&self.settings, self.settings.output_mode == OutputMode::Update);
        while let Some(key) = self.reporting.last() {
            if let Some(windows) = self.by_key.find_mut(xxh3_64(key), |it| it.key == *key) {
                let (after, stacks) =
                    self.cursor.get_or_insert_with(|| (windows.closed, TwoStacks::default()));
                while let Some(window) =
                    windows.window_after(*after, settings.assigner, only_unreported)
                {
                    if out.is_full() {
                        return true;
                    }
                    emit(windows, &window, Some(stacks), settings, Anchors::None, out);
                    *after = window.end;
                }
                windows.reported();
            }
            (_, self.cursor) = (self.reporting.pop(), None);
        }
        false
    }

    fn list_keys(&mut self, is_wanted: impl Fn(&KeyWindows) -> bool) {
        self.reporting =
            self.by_key.iter().filter(|it| is_wanted(it)).map(|it| it.key.clone()).collect();
        self.reporting.sort_unstable_by(|a, b| b.cmp(a));
    }

    fn forget(&mut self, windows: KeyWindows) {
        self.bytes -= KEY_BYTES + windows.key.len() + windows.bytes;
        self.removed.extend(Some(windows).filter(|windows| windows.is_stored));
    }
}

#[inline]
fn entry<'a>(
    by_key: &'a mut HashTable<KeyWindows>,
    (key, hash): HashedKey<'_>,
    bytes: &mut usize,
) -> &'a mut KeyWindows {
    let entry = by_key.entry(hash, |it| *it.key == *key, |it| xxh3_64(&it.key));
    let entry = entry.or_insert_with(|| {
        *bytes += KEY_BYTES + key.len();
        KeyWindows::new(key.into())
    });
    entry.into_mut()
}

/// Moves the key's entry in `due` forward, if the key's next window ends before that entry.
fn schedule(
    due: &mut BTreeSet<(i64, InlineKey)>,
    windows: &mut KeyWindows,
    assigner: WindowAssigner,
) {
    let end = windows.next_window(assigner).map(|window| window.end);
    if let Some(end) = end.filter(|end| windows.due.is_none_or(|due| *end < due)) {
        windows.due.replace(end).map(|old| due.remove(&(old, windows.key.clone())));
        due.insert((end, windows.key.clone()));
    }
}

/// The position of a key's first tuple in a count window, chosen so that windows end at multiples
/// of their slide.
fn count_offset(settings: &Settings) -> i64 {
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
    settings: &Settings,
    anchors: Anchors,
    out: &mut Output,
) {
    if is_wanted(windows, window, settings) {
        emit(windows, window, None, settings, anchors, out);
    }
    windows.close(window, settings.assigner);
}

fn emit(
    windows: &mut KeyWindows,
    window: &Range<i64>,
    stacks: Option<&mut TwoStacks>,
    settings: &Settings,
    anchors: Anchors,
    out: &mut Output,
) {
    let (start, key) = (out.rows.len(), key::restore(&windows.key, &settings.emits));
    let mut fields = Reader::new(&key);
    write::list(&mut out.rows, fields.list().unwrap_or(0) + 2 + settings.aggregates.len());
    out.rows.extend_from_slice(fields.rest());
    let bounds = [window.start, window.end].map(|bound| settings.zone.instant_of(bound));
    for bound in bounds {
        match settings.measure {
            Measure::Count => {
                write::int(&mut out.rows, (bound - count_offset(settings)).clamp(0, windows.count))
            }
            _ => write::time(&mut out.rows, Time(bound)),
        }
    }
    if let Err(error) = windows.results(window, stacks, &settings.aggregates, &mut out.rows) {
        let row = out.rows.split_off(start);
        return dead_letter(&row, &settings.emits, "a window".to_owned(), error, out);
    }
    out.cover_last_row(0, anchors);
    if settings.measure == Measure::Event {
        // The row is stamped with the window's last instant, so that it falls in any larger window
        // downstream that contains this one.
        let (time, sequence) = (bounds[1] - 1, key::hash_all(&windows.key) as i64);
        out.stamps.resize(out.ends.len() - 1, Stamp::NONE);
        out.stamps.push(Stamp { time, sequence, watermark: time, ..Stamp::NONE });
    }
}

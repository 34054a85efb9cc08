//! The windows of all a task's keys, and the order in which they close. It has no clock of its own.

use std::collections::BTreeSet;
use std::hint::black_box;
use std::ops::Range;

use gale_operator::{Output, Place, Stamp, key};
use gale_tuple::abi::Anchors;
use gale_tuple::{Reader, Time, write};
use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use super::call_keys::HashedKey;
use super::settings::{Measure, Report, Settings};
use super::shape::{DAWN, Shape};
use super::slider::Slider;
use super::track::{Key, Track};
use crate::aggregate::Partial;
use crate::emit::dead_letter;
use crate::time::ClosedTime;

/// What a key takes beyond its own bytes and its slices.
const KEY_BYTES: usize = 1024;

/// The windows of fewer keys than this stay in a core's cache.
const CACHED_KEYS: usize = 512;

#[derive(Debug)]
pub struct Keys {
    pub settings: Settings,
    pub tracks: HashTable<Track>,
    /// Each track's `due`, and its key.
    due: BTreeSet<(i64, Key)>,
    /// A window that ends by this takes no more tuples.
    pub closed: ClosedTime,
    /// The end of the last window that any key has closed. It is later than `closed` only once the
    /// watermark has gone back.
    furthest: i64,
    pub bytes: usize,
    /// Those that have ended since the last save, and have records to remove.
    pub gone: Vec<Track>,
    /// The keys that a tick has yet to report, last first, and how far that one has come.
    reporting: Vec<Key>,
    cursor: Option<(i64, Slider)>,
}

impl Keys {
    pub fn new(settings: Settings) -> Self {
        let (tracks, due, gone, reporting) = Default::default();
        Self {
            settings,
            tracks,
            due,
            closed: ClosedTime::new(DAWN),
            furthest: DAWN,
            bytes: 0,
            gone,
            reporting,
            cursor: None,
        }
    }

    /// Brings what these keys' next tuples will probably change into the cache. One tuple would wait
    /// for memory five times in a row, but here many wait side by side.
    pub fn warm(&self, hashes: &[u64]) {
        if self.tracks.len() < CACHED_KEYS {
            return;
        }
        let tracks = || hashes.iter().filter_map(|&hash| self.tracks.find(hash, |_| true));
        let latest = || tracks().filter_map(|track| Some(track.slices.last_key_value()?.1));
        black_box(tracks().fold(0, |all, it| all ^ it.key.len() ^ it.slices.len() ^ it.bytes));
        black_box(latest().fold(0, |all, slice| all ^ slice.bytes));
        let partials = latest().flat_map(|slice| &slice.partials);
        black_box(partials.filter(|partial| matches!(partial, Partial::Count(_))).count());
    }

    /// After the watermark has gone back, a key can get a tuple for a time that it has passed. If its
    /// windows overlap, those that are open share slices with closed ones that would count them again,
    /// so it emits them first. Says whether the tuple can be added now.
    #[inline]
    pub fn make_way(&mut self, (key, hash): HashedKey<'_>, time: i64, out: &mut Output) -> bool {
        while time < self.furthest
            && let Some(track) = self.tracks.find_mut(hash, |it| *it.key == *key)
            && let Some(due) = track.due.filter(|_| time < track.closed)
        {
            if !matches!(self.settings.shape, Shape::Grid { size, slide } if slide < size) {
                track.closed = DAWN;
                break;
            }
            if out.is_full() {
                return false;
            }
            let entry = (due, track.key.clone());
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
        add: impl FnOnce(&mut [Partial], &Settings) -> usize,
    ) {
        let (settings, track) = (&self.settings, entry(&mut self.tracks, key, &mut self.bytes));
        let before = track.bytes;
        if track.add(time, settings, |partials| add(partials, settings)) {
            schedule(&mut self.due, track, settings.shape);
        }
        self.bytes = self.bytes + track.bytes - before;
    }

    /// Adds a tuple to its key's count, and emits the window that it fills.
    pub fn count(
        &mut self,
        key: HashedKey<'_>,
        add: impl FnOnce(&mut [Partial], &Settings, Place) -> usize,
        anchors: Anchors,
        out: &mut Output,
    ) {
        let (settings, track) = (&self.settings, entry(&mut self.tracks, key, &mut self.bytes));
        let (before, time) = (track.bytes, track.count + head_start(settings));
        track.count += 1;
        track.add(time, settings, |partials| {
            add(partials, settings, Place { time, ..Place::default() })
        });
        if let Some(window) = track.next_window(settings.shape).filter(|it| it.end == time + 1) {
            close(track, &window, settings, anchors, out);
        }
        self.bytes = self.bytes + track.bytes - before;
    }

    /// Takes a track that was saved.
    pub fn restore(&mut self, mut track: Track) {
        self.bytes += KEY_BYTES + track.key.len() + track.bytes;
        if self.settings.measure != Measure::Count {
            schedule(&mut self.due, &mut track, self.settings.shape);
            self.furthest = self.furthest.max(track.closed);
        }
        self.tracks.insert_unique(xxh3_64(&track.key), track, |it| xxh3_64(&it.key));
    }

    /// No window closes before this instant.
    pub fn next_closing(&self) -> Option<Time> {
        self.due.first().map(|(end, _)| Time(self.settings.zone.instant(*end)))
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

    /// Emits the window of an entry that has been taken out of `due`, and gives its bounds.
    fn close_due(&mut self, (due, key): (i64, Key), out: &mut Output) -> Option<Range<i64>> {
        let mut found = self.tracks.find_entry(xxh3_64(&key), |it| it.key == key).ok()?;
        let (settings, track) = (&self.settings, found.get_mut());
        let before = track.bytes;
        // A session may have grown since.
        let window = track.next_window(settings.shape).filter(|it| it.end == due);
        if let Some(window) = &window {
            close(track, window, settings, Anchors::None, out);
            self.furthest = self.furthest.max(window.end);
        }
        track.due = None;
        schedule(&mut self.due, track, settings.shape);
        self.bytes = self.bytes + track.bytes - before;
        if track.due.is_none() {
            let (track, _) = found.remove();
            self.forget(track);
        }
        window
    }

    /// At the end of input, emits what is open until `out` is full. Says whether there is more.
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
            && let Ok(found) = self.tracks.find_entry(xxh3_64(&key), |it| it.key == key)
        {
            let (settings, (mut track, _)) = (&self.settings, found.remove());
            self.bytes -= std::mem::take(&mut track.bytes);
            // Only the next window, and only for the sake of tuples that no row has had yet.
            let has_news = track.closed < track.count + head_start(settings);
            if let Some(window) = track
                .next_window(settings.shape)
                .filter(|it| has_news && is_wanted(&track, it, settings))
            {
                emit(&mut track, &window, None, settings, Anchors::None, out);
            }
            self.forget(track);
        }
        !self.reporting.is_empty()
    }

    /// Begins to report open windows, as `output` says. `go_on_reporting` emits them.
    pub fn begin_report(&mut self) {
        match self.settings.report {
            Report::Append => {}
            Report::Update => self.list_keys(|track| !track.fresh.is_empty()),
            Report::Complete => self.list_keys(|_| true),
        }
    }

    /// Says whether there is more.
    pub fn go_on_reporting(&mut self, out: &mut Output) -> bool {
        let (settings, only_fresh) = (&self.settings, self.settings.report == Report::Update);
        while let Some(key) = self.reporting.last() {
            if let Some(track) = self.tracks.find_mut(xxh3_64(key), |it| it.key == *key) {
                let (after, slider) =
                    self.cursor.get_or_insert_with(|| (track.closed, Slider::default()));
                while let Some(window) = track.window_after(*after, settings.shape, only_fresh) {
                    if out.is_full() {
                        return true;
                    }
                    emit(track, &window, Some(slider), settings, Anchors::None, out);
                    *after = window.end;
                }
                track.reported();
            }
            (_, self.cursor) = (self.reporting.pop(), None);
        }
        false
    }

    fn list_keys(&mut self, is_wanted: impl Fn(&Track) -> bool) {
        self.reporting =
            self.tracks.iter().filter(|it| is_wanted(it)).map(|it| it.key.clone()).collect();
        self.reporting.sort_unstable_by(|a, b| b.cmp(a));
    }

    fn forget(&mut self, track: Track) {
        self.bytes -= KEY_BYTES + track.key.len() + track.bytes;
        self.gone.extend(Some(track).filter(|track| track.is_stored));
    }
}

#[inline]
fn entry<'a>(
    tracks: &'a mut HashTable<Track>,
    (key, hash): HashedKey<'_>,
    bytes: &mut usize,
) -> &'a mut Track {
    let entry = tracks.entry(hash, |it| *it.key == *key, |it| xxh3_64(&it.key));
    let entry = entry.or_insert_with(|| {
        *bytes += KEY_BYTES + key.len();
        Track::new(key.into())
    });
    entry.into_mut()
}

/// Brings the track's entry forward, if its next window ends earlier than that.
fn schedule(due: &mut BTreeSet<(i64, Key)>, track: &mut Track, shape: Shape) {
    let end = track.next_window(shape).map(|window| window.end);
    if let Some(end) = end.filter(|end| track.due.is_none_or(|due| *end < due)) {
        track.due.replace(end).map(|old| due.remove(&(old, track.key.clone())));
        due.insert((end, track.key.clone()));
    }
}

/// A key's first tuple is counted from here, so that windows end at multiples of their slide.
fn head_start(settings: &Settings) -> i64 {
    if let Shape::Grid { size, .. } = settings.shape { size } else { 0 }
}

/// One that closes as a tick last reported it is not repeated.
fn is_wanted(track: &Track, window: &Range<i64>, settings: &Settings) -> bool {
    settings.report == Report::Append || track.fresh.range(window.clone()).next().is_some()
}

fn close(
    track: &mut Track,
    window: &Range<i64>,
    settings: &Settings,
    anchors: Anchors,
    out: &mut Output,
) {
    if is_wanted(track, window, settings) {
        emit(track, window, None, settings, anchors, out);
    }
    track.close(window, settings.shape);
}

fn emit(
    track: &mut Track,
    window: &Range<i64>,
    slider: Option<&mut Slider>,
    settings: &Settings,
    anchors: Anchors,
    out: &mut Output,
) {
    let (start, key) = (out.rows.len(), key::restore(&track.key, &settings.emits));
    let mut fields = Reader::new(&key);
    write::list(&mut out.rows, fields.list().unwrap_or(0) + 2 + settings.aggregates.len());
    out.rows.extend_from_slice(fields.rest());
    let bounds = [window.start, window.end].map(|bound| settings.zone.instant(bound));
    for bound in bounds {
        match settings.measure {
            Measure::Count => {
                write::int(&mut out.rows, (bound - head_start(settings)).clamp(0, track.count))
            }
            _ => write::time(&mut out.rows, Time(bound)),
        }
    }
    if let Err(error) = track.results(window, slider, &settings.aggregates, &mut out.rows) {
        let row = out.rows.split_off(start);
        return dead_letter(&row, &settings.emits, "a window".to_owned(), error, out);
    }
    out.cover_last_row(0, anchors);
    if settings.measure == Measure::Event {
        // Its last instant, so that it falls in the larger window that holds it.
        let (time, sequence) = (bounds[1] - 1, key::hash_all(&track.key) as i64);
        out.stamps.resize(out.ends.len() - 1, Stamp::NONE);
        out.stamps.push(Stamp { time, sequence, watermark: time, ..Stamp::NONE });
    }
}

//! Which files of a folder hold the watermark back.
//!
//! Each file is a split. Nothing says that a followed file is finished, so one that has been read
//! to its end is waited for until another file continues it, as each hour's file does the last
//! one's.
//!
//! A task goes through all its splits after each call. So when many files are waited for, those
//! that have been read are *set aside*, and one split stands for them all until they are next
//! reviewed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_operator::{Positions, SplitChange, SplitState, Stamp};
use gale_tuple::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::series::{continued, series};
use super::split::Split;
use super::splits::WHOLE;

/// The split that stands for the files that are set aside. No file can have this name.
pub(super) const SET_ASIDE: &str = "\0";

/// With more splits than this, the files that have been read are set aside.
const MAX_SPLITS: usize = 64;

/// A checkpoint saves the times of at most this many files, in about 30 KB. The files that are
/// furthest behind are chosen.
const MAX_SAVED: usize = 1000;

/// The least time between two reviews of the files that are set aside, for each such file.
const REVIEW_INTERVAL_PER_FILE: Duration = Duration::from_micros(200);

type ByName = BTreeMap<Arc<str>, Split>;

/// The hash of a file's name, the file's first event time, and its latest event time.
type SavedFile = (i64, i64, i64);

#[derive(Debug, Default)]
pub struct Files {
    /// The first and latest times from the checkpoint, by the hash of each file's name. They are
    /// kept until the files have been listed.
    saved: BTreeMap<i64, (i64, i64)>,
    /// Every file that the checkpoint had no room for had come at least this far.
    saved_floor: Option<i64>,
    aside: ByName,
    /// The files of `aside` that are furthest behind, as of the last review. Times only grow, and
    /// no other file in `aside` is behind the last of these files or `aside_floor`.
    aside_behind: Vec<SavedFile>,
    aside_floor: Option<i64>,
    /// How many changes there have been since `aside` was reviewed, and when that was.
    changes: usize,
    reviewed: Option<Instant>,
    /// The last moment at which the source could not be reached.
    last_unreachable: Option<Instant>,
    /// A file that has been silent since this moment or longer is idle.
    idle_until: Option<Instant>,
}

impl Files {
    pub fn restore<'a>(saved: impl Iterator<Item = &'a Value>) -> Self {
        let mut files = Self::default();
        for entry in saved.filter_map(Value::as_list) {
            let file = |file: &Value| {
                let number = |index: usize| file.as_list()?.get(index)?.as_int();
                Some((number(0)?, (number(1)?, number(2)?)))
            };
            let listed = entry.get(2).and_then(Value::as_list).into_iter().flatten();
            files.saved.extend(listed.filter_map(file));
            files.saved_floor = files.saved_floor.or(entry.get(3).and_then(Value::as_int));
        }
        files
    }

    /// Appends two items to the first entry of `times`: the list of files as its third item, and as
    /// its fourth the least time that the files left out have reached. This is a stored format.
    pub fn save(&self, splits: &ByName, times: &mut Positions) {
        let mut files = Vec::from_iter(times_of(splits));
        let own = Vec::from_iter(files.iter().map(|it| it.0));
        files.extend(self.aside_behind.iter().filter(|it| !own.contains(&it.0)));
        files.extend(self.saved.iter().map(|(id, (first, latest))| (*id, *first, *latest)));
        let floors = [keep_furthest_behind(&mut files), self.aside_floor, self.saved_floor];
        let file = |(id, first, latest)| Value::List([id, first, latest].map(Value::Int).into());
        if let Some(Value::List(first)) = times.values_mut().next() {
            first.push(Value::List(files.into_iter().map(file).collect()));
            first.extend(floors.into_iter().flatten().min().map(Value::Int));
        }
    }

    /// Applies the spout's changes to its files. A task's first changes name every file that the
    /// task has read before. `limit` is the latest time that is not future-dated.
    pub fn apply(
        &mut self,
        changes: Vec<SplitChange>,
        splits: &mut ByName,
        (lag, limit): (u64, i64),
        now: Instant,
    ) {
        let (saved, floor) = (std::mem::take(&mut self.saved), self.saved_floor.take());
        self.changes += changes.len();
        for (name, state) in changes {
            let known = splits.remove(&name).or_else(|| self.take_aside(&name));
            let restored = || {
                let unsaved = floor.filter(|_| state == SplitState::AtEnd).unwrap_or(Stamp::NEVER);
                let (first, latest) =
                    saved.get(&hash(&name)).copied().unwrap_or((unsaved, unsaved));
                let is_awaited =
                    latest != Stamp::NEVER || matches!(state, SplitState::Unread { .. });
                is_awaited.then(|| Split {
                    first,
                    latest,
                    series: hash(&series(&name)),
                    ..Split::new(state, now)
                })
            };
            let Some(mut split) = known.or_else(restored) else { continue };
            split.state = state;
            if let SplitState::Unread { first } = state {
                split.is_idle = false;
                if split.first == Stamp::NEVER {
                    split.first = first.filter(|first| *first <= limit).unwrap_or(Stamp::NEVER);
                }
            }
            splits.insert(name, split);
        }
        self.drop_done(splits, lag, false);
        if splits.len() > MAX_SPLITS {
            self.set_aside(splits);
        }
        if !self.aside.is_empty() && self.changes >= self.aside.len() {
            self.review_aside(splits, lag, now);
        }
        update_whole(splits);
    }

    /// Restarts every file's idle timeout, because the source could not be reached until `now`.
    pub fn restart_silence(&mut self, now: Instant) {
        self.last_unreachable = Some(now);
    }

    /// Files that have been silent since `idle_until`, or longer, are known to be idle.
    pub fn review(
        &mut self,
        splits: &mut ByName,
        lag: u64,
        idle_until: Option<Instant>,
        now: Instant,
    ) {
        let Some(stand_in) = splits.get(SET_ASIDE) else { return };
        self.idle_until = idle_until;
        let may_differ = self.changes > 0 || (idle_until.is_some() && !stand_in.is_idle);
        let rest = REVIEW_INTERVAL_PER_FILE.saturating_mul(self.aside.len() as u32);
        if may_differ && self.reviewed.is_none_or(|last| now >= last + rest) {
            self.review_aside(splits, lag, now);
            update_whole(splits);
        }
    }

    /// Forgets every time.
    pub fn reset(&mut self, splits: &mut ByName) {
        *self = Self::default();
        if splits.remove(SET_ASIDE).is_some() {
            update_whole(splits);
        }
    }

    fn take_aside(&mut self, name: &str) -> Option<Split> {
        let file = self.aside.remove(name)?;
        let id = hash(name);
        self.aside_behind.retain(|it| it.0 != id);
        Some(file)
    }

    fn set_aside(&mut self, splits: &mut ByName) {
        let is_read =
            |name: &Arc<str>, it: &mut Split| is_file(name) && it.state == SplitState::AtEnd;
        let read = ByName::from_iter(splits.extract_if(.., is_read));
        let earlier = splits.remove(SET_ASIDE);
        splits.extend(stand_in(read.values().chain(&earlier)).map(|it| (SET_ASIDE.into(), it)));
        self.aside_behind.extend(times_of(&read));
        let floor = keep_furthest_behind(&mut self.aside_behind);
        self.aside_floor = self.aside_floor.into_iter().chain(floor).min();
        note_times(splits, read.values());
        self.aside.extend(read);
    }

    /// Rebuilds the split that stands for the files that are set aside. Between reviews, that split
    /// holds the watermark back more than is needed.
    fn review_aside(&mut self, splits: &mut ByName, lag: u64, now: Instant) {
        self.drop_done(splits, lag, true);
        for file in self.aside.values_mut() {
            if let Some(last_unreachable) =
                self.last_unreachable.filter(|last_unreachable| *last_unreachable > file.heard)
            {
                file.restart_silence(last_unreachable);
            }
            file.is_idle |= Some(file.heard) <= self.idle_until;
        }
        splits.remove(SET_ASIDE);
        splits.extend(stand_in(self.aside.values()).map(|it| (SET_ASIDE.into(), it)));
        self.aside_behind = times_of(&self.aside).collect();
        self.aside_floor = keep_furthest_behind(&mut self.aside_behind);
        self.aside_behind.shrink_to_fit();
        (self.changes, self.reviewed) = (0, Some(now));
    }

    /// Drops the files that are gone, that had no tuple, or that another continues.
    fn drop_done(&mut self, splits: &mut ByName, lag: u64, includes_aside: bool) {
        let aside = includes_aside.then_some(&self.aside).into_iter().flatten();
        let files = Vec::from_iter(splits.iter().filter(|it| is_file(it.0)).chain(aside));
        let is_over = |file: &Split| {
            file.state == SplitState::Gone
                || (file.state == SplitState::AtEnd && file.latest == Stamp::NEVER)
        };
        let mut done =
            Vec::from_iter(files.iter().filter(|it| is_over(it.1)).map(|it| it.0.clone()));
        done.extend(continued(files, lag));
        for name in done {
            let file = splits.remove(&name).or_else(|| self.aside.remove(&name));
            note_times(splits, file.iter());
        }
        if self.aside.is_empty() {
            splits.remove(SET_ASIDE);
            self.aside_behind.clear();
            self.aside_floor = None;
        }
    }
}

fn is_file(name: &str) -> bool {
    name != WHOLE && name != SET_ASIDE
}

fn hash(name: &str) -> i64 {
    xxh3_64(name.as_bytes()) as i64
}

fn times_of(splits: &ByName) -> impl Iterator<Item = SavedFile> {
    let begun = splits.iter().filter(|(name, it)| is_file(name) && it.latest != Stamp::NEVER);
    begun.map(|(name, it)| (hash(name), it.first, it.latest))
}

/// Keeps [`MAX_SAVED`] files, and gives the least of the latest times of the others.
fn keep_furthest_behind(files: &mut Vec<SavedFile>) -> Option<i64> {
    let has_more = files.len() > MAX_SAVED;
    let floor = has_more.then(|| files.select_nth_unstable_by_key(MAX_SAVED, |it| it.2).1.2);
    files.truncate(MAX_SAVED);
    floor
}

/// One split that holds the watermark back as far, and for as long, as all of these files do.
fn stand_in<'a>(files: impl Iterator<Item = &'a Split>) -> Option<Split> {
    let slower = |one: Split, other: Split| {
        let rank = |it: &Split| (it.is_idle, it.reached());
        let slower = if rank(&other) < rank(&one) { other } else { one };
        let last_tuple = one.last_tuple.max(other.last_tuple);
        Split { heard: one.heard.max(other.heard), last_tuple, ..slower }
    };
    files.copied().reduce(slower)
}

/// Records in the task's `WHOLE` split how far these files had come, since the files are no longer
/// splits.
fn note_times<'a>(splits: &mut ByName, files: impl Iterator<Item = &'a Split>) {
    let Some(whole) = splits.get_mut(WHOLE) else { return };
    for file in files {
        (whole.latest, whole.heard) = (whole.latest.max(file.latest), whole.heard.max(file.heard));
        whole.last_tuple = whole.last_tuple.max(file.last_tuple);
        whole.future = whole.future.into_iter().chain(file.future).max_by_key(|it| it.1);
    }
}

/// Makes the `WHOLE` split hold the watermark back exactly when there is no file, so that the task
/// waits for the next file.
fn update_whole(splits: &mut ByName) {
    let is_alone = splits.len() == 1;
    if let Some(whole) = splits.get_mut(WHOLE) {
        whole.state = if is_alone { SplitState::Open } else { SplitState::Ended };
    }
}

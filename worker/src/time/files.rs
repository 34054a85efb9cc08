//! Which files of a folder hold the watermark back.
//!
//! Each file is a split. Nothing says that a followed file is finished, so one that has been read to
//! its end is waited for until another file continues it, as each hour's file does the last one's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use gale_operator::{Positions, SplitChange, SplitState, Stamp};
use gale_tuple::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::split::Split;
use super::splits::WHOLE;

type ByName = BTreeMap<Arc<str>, Split>;

/// What a checkpoint has of the files that were waited for: by the hash of the name, the first time
/// and the latest. A file takes its entry when it is listed.
#[derive(Debug, Default)]
pub struct SavedFiles(BTreeMap<i64, (i64, i64)>);

impl SavedFiles {
    pub fn restore<'a>(saved: impl Iterator<Item = &'a Value>) -> Self {
        let files = saved.filter_map(|entry| entry.as_list()?.get(2)?.as_list()).flatten();
        let file = |file: &Value| {
            let number = |index: usize| file.as_list()?.get(index)?.as_int();
            Some((number(0)?, (number(1)?, number(2)?)))
        };
        Self(files.filter_map(file).collect())
    }

    /// Adds the files to the first of these saved times, as its third item. It is a stored format.
    pub fn save(&self, splits: &ByName, times: &mut Positions) {
        let begun =
            splits.iter().filter(|(name, it)| &***name != WHOLE && it.latest != Stamp::NEVER);
        let files = begun.map(|(name, it)| (hash(name), (it.first, it.latest)));
        let files = files
            .chain(self.0.clone())
            .map(|(id, (first, latest))| Value::List([id, first, latest].map(Value::Int).into()));
        if let Some(Value::List(first)) = times.values_mut().next() {
            first.push(Value::List(files.collect()));
        }
    }
}

fn hash(name: &str) -> i64 {
    xxh3_64(name.as_bytes()) as i64
}

/// The first changes of a task name every file. `limit` is the latest time that is not future-dated.
pub fn apply(
    changes: Vec<SplitChange>,
    splits: &mut ByName,
    SavedFiles(saved): SavedFiles,
    (lag, limit): (u64, i64),
    now: Instant,
) {
    for (name, state) in changes {
        let split = splits.entry(name).or_insert_with_key(|name| {
            let (first, latest) =
                saved.get(&hash(name)).copied().unwrap_or((Stamp::NEVER, Stamp::NEVER));
            Split { first, latest, series: hash(&series(name)), ..Split::new(state, now) }
        });
        split.state = state;
        if let SplitState::Unread { first } = state {
            split.is_idle = false;
            if split.first == Stamp::NEVER {
                split.first = first.filter(|first| *first <= limit).unwrap_or(Stamp::NEVER);
            }
        }
    }
    let start = |(name, it): (&Arc<str>, &Split)| (it.series, it.first, name.clone());
    let mut starts = Vec::from_iter(splits.iter().map(start));
    starts.sort_unstable();
    let is_continued = |name: &str, file: &Split| {
        let from = file.latest.saturating_sub_unsigned(lag).max(file.first.saturating_add(1));
        let later = &starts[starts.partition_point(|it| (it.0, it.1) < (file.series, from))..];
        later.iter().take_while(|it| it.0 == file.series).any(|it| !is_numbered_lower(&it.2, name))
    };
    let done = splits.extract_if(.., |name, file| match file.state {
        SplitState::AtEnd => file.latest == Stamp::NEVER || is_continued(name, file),
        state => state == SplitState::Gone,
    });
    let done = Vec::from_iter(done.map(|(_, file)| file));
    let is_alone = splits.len() == 1;
    if let Some(whole) = splits.get_mut(WHOLE) {
        for file in done {
            (whole.latest, whole.heard) =
                (whole.latest.max(file.latest), whole.heard.max(file.heard));
            whole.future = whole.future.into_iter().chain(file.future).max_by_key(|it| it.1);
        }
        // With no file to wait for, the task waits for the next to come.
        whole.state = if is_alone { SplitState::Open } else { SplitState::Ended };
    }
}

/// What the files of one writer have in common: the words of a name, without counters, dates and
/// random ids. A word such as `web1` keeps its number if another number follows it.
fn series(name: &str) -> String {
    let has_digit = |word: &str| word.bytes().any(|it| it.is_ascii_digit());
    let words = Vec::from_iter(name.split(|it: char| !it.is_alphanumeric()));
    let last_number = words.iter().rposition(|word| has_digit(word));
    let mut series = String::new();
    for (index, word) in words.into_iter().enumerate() {
        let is_hex = word.len() >= 4 && word.bytes().all(|it| it.is_ascii_hexdigit());
        let stem = word.trim_end_matches(|it: char| it.is_ascii_digit());
        let is_host = !stem.is_empty() && !has_digit(stem) && word.len() - stem.len() <= 3;
        if !(is_hex || (word.len() >= 16 && has_digit(word))) {
            let keeps_digits = is_host && Some(index) < last_number;
            series.extend(word.chars().filter(|it| keeps_digits || !it.is_ascii_digit()));
        }
    }
    series
}

/// Whether two names differ only in their numbers, and the first has the lower. So `host-1-11h` does
/// not continue `host-2-10h`, which is waited for until `host-2-11h` comes.
fn is_numbered_lower(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|it| !it.is_ascii_digit())
    }
    letters(one).eq(letters(other)) && alphanumeric_sort::compare_str(one, other).is_lt()
}

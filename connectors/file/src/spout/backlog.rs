//! Tells the engine which files of a folder are yet to be read, so that the watermark waits for each.
//!
//! The engine goes through all its splits after each call. So only the next few files are splits, and
//! one more split stands for all that come after them.

use std::path::Path;
use std::sync::Arc;

use gale_operator::{SplitChange, SplitState};
use gale_tuple::Time;

use super::config::ReadConfig;

/// How many files are announced at once.
const GROUP: usize = 16;

/// The files that are about to be read, in order.
pub struct Backlog {
    /// The time of each file's first record, if that is known. The time is `i64::MAX` for a file
    /// with no record.
    firsts: Vec<Option<i64>>,
    /// For each group of files, the earliest first time in that group and all later ones.
    earliest: Vec<Option<i64>>,
    /// The split that stands for the files after the present group.
    later: Option<Arc<str>>,
}

impl Backlog {
    /// A file that has been partly read is given as `None`, because its split already has a
    /// watermark.
    pub fn new<'a>(config: &ReadConfig, files: impl Iterator<Item = Option<&'a Path>>) -> Self {
        Self::of_firsts(files.map(|path| config.first_time_in(&config.open(path?).ok()?)).collect())
    }

    pub fn of_firsts(firsts: Vec<Option<i64>>) -> Self {
        // A time in the future says nothing of the records after it.
        let now = Time::now().0;
        let believed = |first: &Option<i64>| first.filter(|it| *it <= now || *it == i64::MAX);
        let from_end = firsts.chunks(GROUP).rev().scan(Some(i64::MAX), |earliest, group| {
            *earliest = group.iter().map(believed).fold(*earliest, Option::min);
            Some(*earliest)
        });
        let mut earliest = Vec::from_iter(from_end);
        earliest.reverse();
        Self { firsts, earliest, later: None }
    }

    /// The changes to announce before the file with this index is read. `split` names the split of
    /// any file.
    pub fn before(&mut self, index: usize, split: impl Fn(usize) -> Arc<str>) -> Vec<SplitChange> {
        if !index.is_multiple_of(GROUP) {
            return Vec::new();
        }
        let unread =
            |first: Option<i64>| SplitState::Unread { first: first.filter(|it| *it < i64::MAX) };
        let end = self.end_of_group(index);
        let mut changes =
            Vec::from_iter((index..end).map(|it| (split(it), unread(self.firsts[it]))));
        changes.extend(self.later.take().map(|later| (later, SplitState::Gone)));
        if let Some(first) =
            self.earliest.get(index / GROUP + 1).filter(|it| **it != Some(i64::MAX))
        {
            let later = Arc::<str>::from(format!("the files after {}, #{end}", split(end - 1)));
            changes.push((self.later.insert(later).clone(), unread(*first)));
        }
        changes
    }

    /// The index after the last file that has been announced together with this one.
    pub fn end_of_group(&self, index: usize) -> usize {
        (index + 1).next_multiple_of(GROUP).min(self.firsts.len())
    }
}

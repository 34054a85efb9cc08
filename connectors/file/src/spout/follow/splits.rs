//! Tells the engine about the splits of a followed folder, so that the watermark waits for each.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use gale_operator::{SplitChange, SplitState};

use super::Follower;
use crate::spout::chunk::ReaderEvent;
use crate::spout::listing::ListedFile;
use crate::spout::position::entry::Key;

/// Under event time, each family of a folder is a split.
#[derive(Default)]
pub struct Splits {
    /// Each family's name, and the number of the last listing that had it.
    names: HashMap<i64, (Arc<str>, u32)>,
    /// The families that an earlier run has read, until the engine has been told of them.
    resumed: Vec<SplitChange>,
    has_announced: bool,
    /// The families that were left unread, because one of their files could not be finished yet.
    unfinished: HashSet<i64>,
}

impl Splits {
    pub fn note(&mut self, found: &ListedFile, round: u32, is_known: bool) {
        let name = || (found.name().to_string_lossy().into(), round);
        let (name, seen) = self.names.entry(found.family).or_insert_with(name);
        *seen = round;
        if is_known && !self.has_announced {
            self.resumed.push((name.clone(), SplitState::AtEnd));
        }
    }

    pub fn name_of(&self, found: &ListedFile) -> Arc<str> {
        let listed = self.names.get(&found.family).map(|(name, _)| name.clone());
        listed.unwrap_or_else(|| found.name().to_string_lossy().into())
    }
}

impl Follower<'_> {
    /// The first message is sent even if it is empty, because the task holds event time back until then.
    pub(super) fn send_splits(&mut self, changes: Vec<SplitChange>) -> io::Result<()> {
        if std::mem::replace(&mut self.splits.has_announced, true) && changes.is_empty() {
            return Ok(());
        }
        let mut all = std::mem::take(&mut self.splits.resumed);
        all.extend(changes);
        self.reader.event_sender.send_event(ReaderEvent::Splits(all))
    }

    /// Ends the splits of the families that the listing lacks.
    pub(super) fn end_splits(&mut self) -> io::Result<()> {
        let gone = self.splits.names.extract_if(|_, (_, seen)| *seen != self.round);
        let mut changes = Vec::from_iter(gone.map(|(_, (name, _))| (name, SplitState::Gone)));
        // The file that could not be finished may have been deleted since.
        let finished = self.splits.unfinished.extract_if(|family| {
            let mut files = self.table.files.range(Key::range(*family));
            !files.any(|(_, it)| it.awaits_quiet || it.examined == 0)
        });
        let finished = finished.filter_map(|family| self.splits.names.get(&family));
        changes.extend(finished.map(|(name, _)| (name.clone(), SplitState::AtEnd)));
        self.send_splits(changes)
    }

    /// Reports a split whose files have all been read as far as they can be in this round.
    pub(super) fn finish_split(
        &mut self,
        split: Arc<str>,
        family: i64,
        is_at_end: bool,
    ) -> io::Result<()> {
        if !self.splits.names.contains_key(&family) {
            self.send_splits(vec![(split, SplitState::Gone)])?;
        } else if is_at_end {
            self.send_splits(vec![(split, SplitState::AtEnd)])?;
        } else {
            self.splits.unfinished.insert(family);
        }
        Ok(())
    }
}

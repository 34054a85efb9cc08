//! Gives each unknown file of a listing an entry: a new one, or that of the file that it succeeds.

use std::io;

use super::classify::Classification;
use super::{Follower, Work, status_of};
use crate::spout::listing::{ListedAs, ListedFile, Listing};
use crate::spout::position::FilePosition;
use crate::spout::position::entry::{Entry, FileId, FileStatus, Key};

impl Follower<'_> {
    /// Adds to `work` the `unknown` files that are to be read. `unknown` must be sorted by
    /// `in_order`.
    pub(super) fn adopt_all(
        &mut self,
        unknown: Vec<ListedFile>,
        work: &mut Work,
    ) -> io::Result<()> {
        let copies = std::mem::take(&mut self.copies);
        work.reserve(unknown.len());
        let mut unknown = unknown.into_iter().peekable();
        while let Some(first) = unknown.next() {
            let (family, mut members) = (first.family, vec![first]);
            members.extend(std::iter::from_fn(|| unknown.next_if(|it| it.family == family)));
            self.resolve_entry_by_name(&mut members, work)?;
            for found in members {
                // A file with two names is adopted only under the first.
                if self.table.key_of(found.id).is_none() {
                    let class = self.classify(&found, &copies);
                    work.extend(self.adopt(class, &found)?.map(|key| (key, found)));
                }
            }
        }
        Ok(())
    }

    /// Acts on a file's classification, and returns the file's key if it is to be read.
    fn adopt(&mut self, class: Classification, found: &ListedFile) -> io::Result<Option<Key>> {
        match class {
            Classification::New => {
                let entry = Entry {
                    status: status_of(found),
                    real_path: self.real_path_of(found),
                    ..Entry::new(found.id)
                };
                return Ok(Some(self.table.add(found.family, entry, self.round)));
            }
            Classification::Successor(key) => return self.adopt_successor(key, found),
            Classification::Read => self.skip(found)?,
            Classification::Copy(original) => {
                self.copies.insert(found.id, (found.fingerprint, original));
            }
            Classification::Later => {}
        }
        Ok(None)
    }

    /// Lets the file continue from the lost entry's position. Returns the key if the file is to be
    /// read.
    fn adopt_successor(&mut self, key: Key, found: &ListedFile) -> io::Result<Option<Key>> {
        self.lost.remove(&key);
        self.open_files.remove(&key);
        let Some(tracked) = self.table.files.get_mut(&key) else { return Ok(None) };
        (tracked.seen, tracked.examined) = (self.round, 0);
        let position = FilePosition { behind: None, ..tracked.entry.position };
        let entry = Entry { id: found.id, fingerprint: 0, position, ..tracked.entry.clone() };
        self.table.update(key, entry, &self.reader.event_sender)?;
        self.record_location(key, found)
    }

    /// Remembers a rotated copy that is not to be read, so that the copy is recognized when it is
    /// compressed.
    fn skip(&mut self, found: &ListedFile) -> io::Result<()> {
        let config = &self.reader.config;
        let input = config.open(&found.path).and_then(|source| config.input(&source, true));
        let position = input.map(|it| it.position_at_end());
        if position.as_ref().is_ok_and(|it| it.head.is_empty()) {
            return Ok(());
        }
        let (status, position) = (FileStatus::Skipped, position.unwrap_or_default());
        let entry =
            Entry { status, fingerprint: found.fingerprint, position, ..Entry::new(found.id) };
        let key = self.table.add(found.family, entry.clone(), self.round);
        self.table.update(key, entry, &self.reader.event_sender)
    }

    /// Resolves an entry that knows its file by name alone: the entry of a single file at its first
    /// start, or one from a position of version 1. The `members` that are older than the entry's
    /// file are not read.
    fn resolve_entry_by_name(
        &mut self,
        members: &mut Vec<ListedFile>,
        work: &mut Work,
    ) -> io::Result<()> {
        let Some(key) = members.first().map(|it| Key { family: it.family, serial: 0 }) else {
            return Ok(());
        };
        let Some(Entry { id: FileId::UNKNOWN, position, .. }) = self.table.entry(key).cloned()
        else {
            return Ok(());
        };
        let config = &self.reader.config;
        let has_position = |it: &ListedFile| {
            config.open(&it.path).and_then(|it| config.continues(&it, &position)).unwrap_or(false)
        };
        let own = members.iter().rposition(|it| position.is_begun() && has_position(it));
        // When `path` names a single file, the rotated copies that exist at the first start are not
        // read.
        let is_single = matches!(config.listing, Listing::File(_));
        let behind = position.behind.unwrap_or(if is_single { i64::MAX } else { i64::MIN });
        for (index, found) in std::mem::take(members).into_iter().enumerate() {
            let is_older = match own {
                Some(own) => index < own,
                // Version 1 did not look beside the file that a link leads to.
                None => {
                    position.is_begun()
                        || found.modified <= behind
                        || found.listed_as == ListedAs::RotatedTarget
                }
            };
            if Some(index) == own {
                work.extend(self.adopt_successor(key, &found)?.map(|key| (key, found)));
            } else if is_older && !found.is_named() {
                self.skip(&found)?;
            } else {
                members.push(found);
            }
        }
        if own.is_none() {
            self.lost.remove(&key);
            self.table.remove(key, &self.reader.event_sender)?;
        }
        Ok(())
    }
}

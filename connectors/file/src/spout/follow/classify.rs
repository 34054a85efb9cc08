//! Classifies an unknown file: a new file, a copy of a known file, or the successor of a lost one.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;

use super::{Follower, OpenFile, is_quiet};
use crate::spout::input::{Input, Source};
use crate::spout::listing::{ListedFile, is_missing};
use crate::spout::position::FilePosition;
use crate::spout::position::entry::{Entry, FileId, FileStatus, Key};

/// A copy is compared with this many of the latest files of its family.
const MAX_ORIGINALS: usize = 256;

pub enum Classification {
    New,
    /// The file has the contents of this lost entry, and perhaps more.
    Successor(Key),
    /// All the file's contents were read from a file that is now lost.
    Read,
    /// The file is a copy of this entry's file, which still exists.
    Copy(Key),
    /// The file cannot be classified until a later listing.
    Later,
}

impl Follower<'_> {
    pub(super) fn classify(
        &mut self,
        found: &ListedFile,
        copies: &HashMap<FileId, (u64, Key)>,
    ) -> Classification {
        let original = copies.get(&found.id).filter(|it| it.0 == found.fingerprint).map(|it| it.1);
        let original = original.filter(|key| !found.is_named() && self.table.entry(*key).is_some());
        let class = match original {
            Some(key) if !self.lost.contains_key(&key) => Ok(Classification::Copy(key)),
            _ => self.classify_by_contents(found, original),
        };
        match class {
            Ok(class) => class,
            // The file has been renamed since it was listed, or is still being compressed.
            Err(error)
                if is_missing(&error)
                    || (error.kind() == io::ErrorKind::UnexpectedEof
                        && !is_quiet(found.modified)) =>
            {
                self.needs_listing = true;
                // The lost entries that may be the file's original must not be forgotten meanwhile.
                for family in found.earlier_families().chain([found.family]) {
                    self.lost.range_mut(Key::range(family)).for_each(|(_, it)| it.0 = self.round);
                }
                Classification::Later
            }
            // Logs are also compressed in ways that Gale cannot read, such as xz.
            Err(error)
                if found.has_compressed_name()
                    && !found.is_named()
                    && self.has_rotated(found.family) =>
            {
                let path = found.path.display();
                tracing::warn!("{path} is taken for a copy of a log that has been read: {error}");
                Classification::Read
            }
            Err(_) if found.is_doubtful() => Classification::Read,
            // The error is reported when the file is read.
            Err(_) => Classification::New,
        }
    }

    fn classify_by_contents(
        &mut self,
        found: &ListedFile,
        original: Option<Key>,
    ) -> io::Result<Classification> {
        for family in found.earlier_families().filter(|it| self.table.has(*it)) {
            match self.classify_rotated(found, family, None)? {
                Classification::New => {}
                // An original is truncated or deleted as soon as it has been copied. If it stays, the two
                // are files in their own right.
                Classification::Copy(_) | Classification::Later
                    if self.has_stopped_changing(found)? => {}
                Classification::Copy(_) | Classification::Later => {
                    self.needs_listing = true;
                    return Ok(Classification::Later);
                }
                class => return Ok(class),
            }
        }
        if found.is_named() {
            return self.classify_named(found);
        }
        Ok(match self.classify_rotated(found, found.family, original)? {
            Classification::New if found.is_doubtful() && !self.was_rotated_away(found.family) => {
                Classification::Read
            }
            class => class,
        })
    }

    /// Goes by the inode's change time, because a copy may be given its original's modification
    /// time.
    fn has_stopped_changing(&self, found: &ListedFile) -> io::Result<bool> {
        let (_, metadata) = self.reader.config.open_file(&found.path)?;
        Ok(is_quiet(metadata.ctime().saturating_mul(1_000_000) + metadata.ctime_nsec() / 1000))
    }

    /// Whether a file that was being read under the family's name has left that name.
    fn was_rotated_away(&self, family: i64) -> bool {
        self.table.family(family).any(|(key, it)| match it.status {
            FileStatus::Named => self.lost.contains_key(&key) && it.id != FileId::UNKNOWN,
            status => status == FileStatus::Moved,
        })
    }

    fn has_rotated(&self, family: i64) -> bool {
        let mut files = self.table.family(family);
        files.any(|(key, it)| it.status != FileStatus::Named || self.lost.contains_key(&key))
    }

    /// A file that has replaced another in one step, as editors and `rsync` do it, succeeds the old
    /// file if both start the same. A file that appears after a deletion is new, whatever it
    /// contains.
    fn classify_named(&self, found: &ListedFile) -> io::Result<Classification> {
        let just_lost =
            self.lost.range(Key::range(found.family)).filter(|(_, it)| it.0 == self.round);
        for (key, entry) in just_lost.filter_map(|(key, _)| Some((*key, self.table.entry(*key)?))) {
            if entry.status == FileStatus::Named
                && entry.position.is_begun()
                && self
                    .reader
                    .config
                    .continues(&self.reader.config.open(&found.path)?, &entry.position)?
            {
                return Ok(Classification::Successor(key));
            }
        }
        Ok(Classification::New)
    }

    /// Compares the file with the files of `family`. `original` is the lost entry that the file was
    /// earlier seen to be a copy of.
    fn classify_rotated(
        &self,
        found: &ListedFile,
        family: i64,
        original: Option<Key>,
    ) -> io::Result<Classification> {
        let config = &self.reader.config;
        let source = config.open(&found.path)?;
        let input = config.input(&source, true)?;
        if input.head().is_empty() {
            return Ok(Classification::Later);
        }
        let is_candidate = |entry: &Entry| {
            let is_known = entry.position.is_begun() || entry.status == FileStatus::Skipped;
            is_known && !entry.position.head.is_empty() && input.has_head(entry.position.head)
        };
        // A copy is shorter than the saved position if lines were read between the copying and the
        // truncation.
        let is_short = |position: &FilePosition| {
            Ok::<_, io::Error>(config.input(&source, true)?.length()? < position.cursor.offset)
        };
        let lost = self.lost.range(Key::range(family));
        let lost = lost.filter_map(|(key, _)| Some((*key, self.table.entry(*key)?)));
        let mut is_read = original.is_some();
        for (key, entry) in lost.filter(|(_, entry)| is_candidate(entry)) {
            // Of a compressed file that was skipped, only the head and the size are known.
            let is_other = !entry.position.is_begun() && entry.position.ended_at != source.size();
            if !is_other && config.continues(&source, &entry.position)? {
                return Ok(Classification::Successor(key));
            }
            is_read |= entry.id == FileId::LOST && is_short(&entry.position)?;
        }
        if is_read {
            return Ok(Classification::Read);
        }
        let live = self.table.family(family).take(MAX_ORIGINALS);
        for (key, entry) in
            live.filter(|(key, entry)| !self.lost.contains_key(key) && is_candidate(entry))
        {
            let FilePosition { ended_at, cursor, .. } = entry.position;
            let may_be_original = match input.is_compressed {
                true => ended_at.is_none_or(|size| size == cursor.offset),
                false => entry.status == FileStatus::Named,
            };
            if may_be_original
                && (is_short(&entry.position)? || config.continues(&source, &entry.position)?)
            {
                return Ok(Classification::Copy(key));
            }
        }
        if self.has_unread_original(family, &input) {
            return Ok(Classification::Later);
        }
        match self.start_of_named(found, &input) {
            Some(class) => Ok(class),
            // Until a compressed file is whole, it may have too little text to show whose copy it is.
            None => input.length().map(|_| Classification::New),
        }
    }

    /// Whether a file that is kept open, and of which nothing has been read yet, begins as the copy does.
    fn has_unread_original(&self, family: i64, copy: &Input) -> bool {
        let unread = self.table.family(family).filter(|(_, entry)| !entry.position.is_begun());
        unread.filter_map(|(key, _)| self.open_files.get(&key)).any(|OpenFile { file, .. }| {
            let source = file.metadata().map(|metadata| Source::of(file.clone(), &metadata));
            source
                .and_then(|it| self.reader.config.input(&it, true))
                .is_ok_and(|it| copy.begins(&it))
        })
    }

    /// Compares a copy with the file that now has the family's name. This covers a copy that is too
    /// small to hold its original's head, and one whose original has not been read.
    fn start_of_named(&self, found: &ListedFile, copy: &Input) -> Option<Classification> {
        let config = &self.reader.config;
        let (file, metadata) = config.open_file(found.name()).ok()?;
        let key = self.table.key_of(FileId::of(&metadata))?;
        let position = self.table.entry(key)?.position;
        if !copy.begins(&config.input(&Source::of(file, &metadata), true).ok()?) {
            return None;
        }
        match position.is_begun() {
            true => (!copy.has_head(position.head)).then_some(Classification::Copy(key)),
            false => Some(Classification::Later),
        }
    }
}

//! Handles a known file that a listing does not show, or shows with other contents.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gale_operator::path_of;

use super::search::search;
use super::{Follower, Work, has_changed};
use crate::spout::input::Source;
use crate::spout::listing::{ListedAs, ListedFile, Listing};
use crate::spout::position::FilePosition;
use crate::spout::position::entry::{Entry, FileId, FileStatus, Key};

/// A deleted file is kept open for its writer until it has not changed for this long.
const LINGER: Duration = Duration::from_secs(10);

impl Follower<'_> {
    /// Searches for the known files that the listing lacks, and marks those that are nowhere as
    /// lost. Returns the files that have changed. `linked` is the listing's linked folders, and
    /// `listed` its count of files.
    pub(super) fn find_missing(&mut self, linked: Vec<PathBuf>, listed: usize) -> Work {
        let (round, gate) = (self.round, &self.reader.config.gate);
        let (mut moved, mut sought, mut lost) = (Vec::new(), Vec::new(), Vec::new());
        let mut folders = HashSet::from_iter(linked);
        for (key, tracked) in self.table.files.iter().filter(|(_, it)| it.seen != round) {
            let Entry { id, status, real_path, .. } = &tracked.entry;
            let at_real_path = || {
                let real_path = real_path.as_deref()?;
                Some((
                    real_path.clone(),
                    fs::metadata(real_path).ok().filter(|it| FileId::of(it) == *id)?,
                ))
            };
            let open_files = self.open_files.get(key).and_then(|open_files| {
                let path = fs::read_link(path_of(&open_files.file));
                let metadata = open_files.file.metadata().ok()?;
                let path = path.ok().filter(|_| metadata.nlink() > 0);
                Some((path.unwrap_or_else(|| open_files.found.path.to_path_buf()), metadata))
            });
            if !id.is_real() || *status == FileStatus::Skipped {
                lost.push(*key);
            } else if let Some((path, metadata)) = open_files.or_else(at_real_path) {
                moved.push((*key, path, metadata));
            } else if self.lost.contains_key(key) {
                lost.push(*key);
            } else {
                folders.extend(real_path.as_ref().and_then(|it| Some(it.parent()?.to_owned())));
                sought.push((*key, *id, tracked.entry.position.is_begun()));
            }
        }
        if !sought.is_empty() {
            folders.extend(self.reader.config.listing.root(gate).and_then(|it| it.canonicalize()));
            let mut found = search(gate, folders, listed, sought.iter().map(|it| it.1).collect());
            for (key, id, is_begun) in sought {
                // With no birth time and no contents to compare, the match may be another file that
                // has reused the inode.
                match found
                    .remove(&id)
                    .filter(|(_, metadata)| is_begun || metadata.created().is_ok())
                {
                    Some((path, metadata)) => moved.push((key, path, metadata)),
                    None => lost.push(key),
                }
            }
        }
        let changed = moved.into_iter().filter_map(|(key, path, metadata)| {
            let (found, is_changed) = self.moved(key, path, &metadata)?;
            lost.extend((metadata.nlink() == 0 && !is_changed).then_some(key));
            is_changed.then_some((key, found))
        });
        let changed = Vec::from_iter(changed);
        let since = |key| self.lost.get(&key).copied().unwrap_or_else(|| (round, Instant::now()));
        self.lost = lost.into_iter().map(|key| (key, since(key))).collect();
        changed
    }

    /// Describes a file that was found outside the listing, and returns whether it has changed or
    /// moved again.
    fn moved(&self, key: Key, path: PathBuf, metadata: &Metadata) -> Option<(ListedFile, bool)> {
        let (tracked, mut found) =
            (self.table.files.get(&key)?, ListedFile::new(path, None, ListedAs::Moved, metadata));
        found.family = key.family;
        let is_changed = match metadata.nlink() {
            // Deleting a file changes its fingerprint, but only unread lines may delay its
            // successor.
            0 => {
                let FilePosition { ended_at, cursor, .. } = tracked.entry.position;
                let unended = self.unended.get(&key).map_or(0, |it| it.record.len() as u64);
                let read = ended_at.unwrap_or(cursor.offset + unended);
                read != metadata.len() && tracked.examined != found.fingerprint
            }
            _ => {
                has_changed(tracked, found.fingerprint, found.modified)
                    || tracked.entry.status != FileStatus::Moved
                    || tracked.entry.real_path.as_deref().map(PathBuf::as_path) != Some(&found.path)
            }
        };
        Some((found, is_changed))
    }

    /// Whether the file still contains what has been read from it. An error counts as yes, and is
    /// reported when the file is read.
    pub(super) fn has_contents(&self, key: Key, found: &ListedFile) -> bool {
        let Some(Entry { position, status, .. }) = self.table.entry(key) else { return false };
        if !position.is_begun() && *status != FileStatus::Skipped {
            return true;
        }
        let Ok((file, metadata)) = self.open(key, found) else { return true };
        self.reader.config.continues(&Source::of(file, &metadata), position).unwrap_or(true)
    }

    /// Marks an entry as lost because its file was truncated or overwritten. The file counts as
    /// unknown from now on.
    pub(super) fn lose_contents(&mut self, key: Key) -> io::Result<()> {
        let Some(entry) = self.table.entry(key).cloned() else { return Ok(()) };
        self.open_files.remove(&key);
        self.lost.insert(key, (self.round, Instant::now()));
        self.table.update(
            key,
            Entry { id: FileId::LOST, fingerprint: 0, ..entry },
            &self.reader.event_sender,
        )
    }

    /// Forgets the entries that have been lost for two listings. One listing is not enough, because a
    /// copy that is made while the folder is being listed may be missing from it.
    pub(super) fn forget_lost(&mut self) -> io::Result<()> {
        let is_due = |key: &Key, (round, since): &mut (u32, Instant)| {
            let is_unknown = self.table.entry(*key).is_some_and(|it| it.id == FileId::UNKNOWN);
            (is_unknown || *round != self.round)
                && (!self.open_files.contains_key(key) || since.elapsed() >= LINGER)
        };
        for (key, (round, _)) in Vec::from_iter(self.lost.extract_if(.., is_due)) {
            // A folder's files are often deleted once they are read, so the warning is only for a
            // single log.
            if let (Listing::File(path), 1) = (&self.reader.config.listing, round)
                && let Some(entry) =
                    self.table.entry(key).filter(|it| it.status == FileStatus::Named)
                && entry.position.is_begun()
            {
                tracing::warn!(
                    "{} was truncated or deleted while it was not followed, and no copy lies beside it; \
                     whatever it had after line {} is not read",
                    path.display(),
                    entry.position.cursor.line
                );
            }
            self.open_files.remove(&key);
            self.give_up_unended(key)?;
            self.table.remove(key, &self.reader.event_sender)?;
        }
        self.needs_listing |= !self.lost.is_empty();
        Ok(())
    }
}

//! Reads what has been added to followed files.

use std::fs::{File, Metadata};
use std::io;
use std::sync::Arc;

use super::{Follower, OpenFile, Unended, Work, is_quiet};
use crate::spout::backlog::Backlog;
use crate::spout::input::Source;
use crate::spout::listing::{ListedFile, Listing, in_order, is_missing, modified};
use crate::spout::position::entry::{Entry, FileId, Key, fingerprint_of};
use crate::spout::scan::{Growth, Remainder};

/// How many files are kept open. A process may be allowed as few as 1,024.
const MAX_OPEN_FILES: usize = 64;

/// The most files that one round warns about for a missing line end.
const MAX_WARNINGS: usize = 10;

impl Follower<'_> {
    pub(super) fn read_all(&mut self, mut work: Work) -> io::Result<()> {
        work.sort_unstable_by(|(_, one), (_, other)| in_order(one, other));
        let mut backlog = self.reader.config.has_file_splits().then(|| {
            let is_begun =
                |key: &Key| self.table.entry(*key).is_some_and(|it| it.position.is_begun());
            let paths = work.iter().map(|(key, it)| (!is_begun(key)).then_some(&*it.path));
            Backlog::new(&self.reader.config, paths)
        });
        if backlog.is_some() && work.is_empty() {
            self.send_splits(Vec::new())?;
        }
        let mut warnings = 0;
        for (index, (key, found)) in work.iter().enumerate() {
            if let Some(backlog) = &mut backlog {
                let changes = backlog.before(index, |it| self.splits.name_of(&work[it].1));
                self.send_splits(changes)?;
            }
            let split = backlog.is_some().then(|| self.splits.name_of(found));
            self.reader.event_sender.chunk.split.clone_from(&split);
            let is_at_end = self.read_file(*key, found)?;
            if warnings < MAX_WARNINGS && self.warn_of_unended(*key) {
                warnings += 1;
            }
            let Some((backlog, split)) = backlog.as_ref().zip(split) else { continue };
            let announced = &work[index + 1..backlog.end_of_group(index)];
            if announced.iter().any(|(_, it)| self.splits.name_of(it) == split) {
                continue;
            }
            self.finish_split(split, found.family, is_at_end)?;
        }
        Ok(())
    }

    /// Opens a known file. The file counts as missing if another has taken its name since it was
    /// listed.
    pub(super) fn open(&self, key: Key, found: &ListedFile) -> io::Result<(Arc<File>, Metadata)> {
        let (file, metadata) = match self.open_files.get(&key) {
            Some(OpenFile { file, .. }) => (file.clone(), file.metadata()?),
            None => self.reader.config.open_file(&found.path)?,
        };
        let is_same = FileId::of(&metadata) == found.id;
        if is_same { Ok((file, metadata)) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    /// Reads what is new in the file, and returns whether it has been read as far as it can be for
    /// now.
    fn read_file(&mut self, key: Key, found: &ListedFile) -> io::Result<bool> {
        let Some(mut entry) =
            self.table.entry(key).map(|it| Entry { fingerprint: 0, ..it.clone() })
        else {
            return Ok(true);
        };
        self.reader.event_sender.chunk.name = found.path.to_string_lossy().into();
        self.reader.event_sender.chunk.entry = Some((key, entry.clone()));
        let (mut fingerprint, mut is_active) = (found.fingerprint, false);
        let rest = self.open(key, found).and_then(|(file, metadata)| {
            (fingerprint, is_active) = (fingerprint_of(&metadata), !is_quiet(modified(&metadata)));
            let growth = match self.published.get(&found.id) == Some(&metadata.len()) {
                _ if is_active => Growth::Active,
                true => Growth::Finished,
                false => Growth::Quiet,
            };
            self.keep_open(key, &file, found, modified(&metadata));
            self.reader.read(&Source::of(file, &metadata), &mut entry.position, growth)
        });
        let (mut awaits_quiet, mut has_failed, mut is_at_end) = (false, false, true);
        match rest {
            Ok(Remainder::Nothing) => {
                entry.fingerprint = fingerprint;
                self.unended.remove(&key);
            }
            Ok(Remainder::Unended(record)) => {
                let is_logged = self.unended.get(&key).is_some_and(|it| it.is_logged);
                let file = self.reader.event_sender.chunk.name.clone();
                self.unended.insert(key, Unended { file, record, is_logged });
                (awaits_quiet, is_at_end) = (is_active, !is_active);
            }
            Ok(Remainder::Rewritten) => {
                (fingerprint, is_at_end, self.needs_listing) = (0, false, true)
            }
            Err(error) if is_missing(&error) => {
                (fingerprint, is_at_end, self.needs_listing) = (0, false, true)
            }
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && is_active => {
                (awaits_quiet, is_at_end) = (true, false);
            }
            // One bad file does not stop a folder that is watched.
            Err(error) if matches!(self.reader.config.listing, Listing::Folder(..)) => {
                has_failed = true;
                if !self.table.files.get(&key).is_some_and(|it| it.has_failed) {
                    self.reader.event_sender.add_unread(
                        0,
                        entry.position.cursor,
                        Vec::new(),
                        error.to_string(),
                    );
                    self.reader.event_sender.send(entry.position)?;
                }
            }
            Err(error) => return Err(error),
        }
        if !awaits_quiet {
            self.published.remove(&found.id);
        }
        if let Some(tracked) = self.table.files.get_mut(&key) {
            tracked.has_failed = has_failed || (tracked.has_failed && !is_at_end);
            (tracked.examined, tracked.awaits_quiet) = (fingerprint, awaits_quiet);
        }
        self.table.update(key, entry, &self.reader.event_sender).map(|()| is_at_end)
    }

    /// Keeps the file open, unless `MAX_OPEN_FILES` others have changed more recently.
    fn keep_open(&mut self, key: Key, file: &Arc<File>, found: &ListedFile, modified: i64) {
        let mut found = found.clone();
        found.modified = modified;
        self.open_files.insert(key, OpenFile { file: file.clone(), found });
        if self.open_files.len() > MAX_OPEN_FILES {
            let oldest =
                self.open_files.iter().min_by_key(|(_, it)| it.found.modified).map(|it| *it.0);
            oldest.and_then(|key| self.open_files.remove(&key));
        }
    }

    /// Warns, once, that a quiet file's last record has no end yet. Returns whether this call
    /// logged the warning.
    fn warn_of_unended(&mut self, key: Key) -> bool {
        let is_quiet = self.table.files.get(&key).is_some_and(|it| !it.awaits_quiet);
        let Some(Unended { file, record, is_logged: is_logged @ false }) =
            self.unended.get_mut(&key).filter(|_| is_quiet)
        else {
            return false;
        };
        match record.ends_with(b"\n") {
            true => {
                tracing::warn!("{file} ends in a record that is not whole; a quote may be open")
            }
            false => tracing::warn!(
                "{file} ends in the middle of a line, which is read when its line end comes"
            ),
        }
        *is_logged = true;
        true
    }

    /// Makes a dead letter of the last record of a lost file, if that never got its end.
    pub(super) fn give_up_unended(&mut self, key: Key) -> io::Result<()> {
        let (Some(Unended { file, record, .. }), Some(entry)) =
            (self.unended.remove(&key), self.table.entry(key))
        else {
            return Ok(());
        };
        let (event_sender, position) = (&mut self.reader.event_sender, entry.position);
        (event_sender.chunk.name, event_sender.chunk.split) = (file, None);
        event_sender.chunk.entry = None;
        let error = "it has no line end, so it may not be whole, and its file has been deleted or truncated";
        event_sender.add_unread(position.cursor.line + 1, position.cursor, record, error.into());
        event_sender.send(position)
    }
}

//! Reads what followed files have gained, and tells the engine of them as splits.

use std::fs::{File, Metadata};
use std::io;
use std::sync::Arc;

use super::{Follower, Held, Unended, Work, is_quiet};
use crate::spout::backlog::Backlog;
use crate::spout::input::Source;
use crate::spout::listing::{Found, Listing, in_order, is_missing, modified};
use crate::spout::position::entry::{Entry, FileId, Key, stamp_of};
use crate::spout::scan::{Growth, Rest};

/// How many files are kept open. A process may be allowed as few as 1,024.
const MOST_HELD: usize = 64;

/// How many files one round names in the log for their missing line ends.
const MOST_WARNINGS: usize = 10;

impl Follower<'_> {
    pub(super) fn read_all(&mut self, mut work: Work) -> io::Result<()> {
        work.sort_unstable_by(|(_, one), (_, other)| in_order(one, other));
        let mut backlog = self.reader.job.has_file_splits().then(|| {
            let is_begun = |key: &Key| self.table.entry(*key).is_some_and(|it| it.mark.is_begun());
            let paths = work.iter().map(|(key, it)| (!is_begun(key)).then_some(&*it.path));
            Backlog::new(&self.reader.job, paths)
        });
        if backlog.is_some() && work.is_empty() {
            self.tell_splits(Vec::new())?;
        }
        let mut warnings = 0;
        for (index, (key, found)) in work.iter().enumerate() {
            if let Some(backlog) = &mut backlog {
                let changes = backlog.before(index, |it| self.splits.name_of(&work[it].1));
                self.tell_splits(changes)?;
            }
            let split = backlog.is_some().then(|| self.splits.name_of(found));
            self.reader.outbox.chunk.split.clone_from(&split);
            let is_at_end = self.read_file(*key, found)?;
            if warnings < MOST_WARNINGS && self.warn_of_unended(*key) {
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

    /// It counts as missing if another file has taken its name since it was found.
    pub(super) fn open(&self, key: Key, found: &Found) -> io::Result<(Arc<File>, Metadata)> {
        let (file, facts) = match self.held.get(&key) {
            Some(Held { file, .. }) => (file.clone(), file.metadata()?),
            None => self.reader.job.open_file(&found.path)?,
        };
        let is_same = FileId::of(&facts) == found.id;
        if is_same { Ok((file, facts)) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    /// Says whether it has been read as far as it can be for now.
    fn read_file(&mut self, key: Key, found: &Found) -> io::Result<bool> {
        let Some(mut entry) = self.table.entry(key).map(|it| Entry { stamp: 0, ..it.clone() })
        else {
            return Ok(true);
        };
        self.reader.outbox.chunk.name = found.path.to_string_lossy().into();
        self.reader.outbox.chunk.entry = Some((key, entry.clone()));
        let (mut stamp, mut is_active) = (found.stamp, false);
        let rest = self.open(key, found).and_then(|(file, facts)| {
            (stamp, is_active) = (stamp_of(&facts), !is_quiet(modified(&facts)));
            let growth = match self.published.get(&found.id) == Some(&facts.len()) {
                _ if is_active => Growth::Active,
                true => Growth::Finished,
                false => Growth::Quiet,
            };
            self.hold(key, &file, found, modified(&facts));
            self.reader.read(&Source::of(file, &facts), &mut entry.mark, growth)
        });
        let (mut awaits_quiet, mut has_failed, mut is_at_end) = (false, false, true);
        match rest {
            Ok(Rest::Nothing) => {
                entry.stamp = stamp;
                self.unended.remove(&key);
            }
            Ok(Rest::Unended(record)) => {
                let is_logged = self.unended.get(&key).is_some_and(|it| it.is_logged);
                let file = self.reader.outbox.chunk.name.clone();
                self.unended.insert(key, Unended { file, record, is_logged });
                (awaits_quiet, is_at_end) = (is_active, !is_active);
            }
            Ok(Rest::Rewritten) => (stamp, is_at_end, self.needs_listing) = (0, false, true),
            Err(error) if is_missing(&error) => {
                (stamp, is_at_end, self.needs_listing) = (0, false, true)
            }
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof && is_active => {
                (awaits_quiet, is_at_end) = (true, false);
            }
            // One bad file does not stop a folder that is watched.
            Err(error) if matches!(self.reader.job.listing, Listing::Folder(..)) => {
                has_failed = true;
                if !self.table.files.get(&key).is_some_and(|it| it.has_failed) {
                    self.reader.outbox.add_unread(
                        0,
                        entry.mark.place,
                        Vec::new(),
                        error.to_string(),
                    );
                    self.reader.outbox.send(entry.mark)?;
                }
            }
            Err(error) => return Err(error),
        }
        if !awaits_quiet {
            self.published.remove(&found.id);
        }
        if let Some(tracked) = self.table.files.get_mut(&key) {
            tracked.has_failed = has_failed || (tracked.has_failed && !is_at_end);
            (tracked.examined, tracked.awaits_quiet) = (stamp, awaits_quiet);
        }
        self.table.update(key, entry, &self.reader.outbox).map(|()| is_at_end)
    }

    /// Keeps the file open, unless enough are open that have changed more recently.
    fn hold(&mut self, key: Key, file: &Arc<File>, found: &Found, modified: i64) {
        let mut found = found.clone();
        found.modified = modified;
        self.held.insert(key, Held { file: file.clone(), found });
        if self.held.len() > MOST_HELD {
            let oldest = self.held.iter().min_by_key(|(_, it)| it.found.modified).map(|it| *it.0);
            oldest.and_then(|key| self.held.remove(&key));
        }
    }

    /// Says once that a quiet file's last record is being waited for, and whether it has said so now.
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
        let (outbox, mark) = (&mut self.reader.outbox, entry.mark);
        (outbox.chunk.name, outbox.chunk.split) = (file, None);
        outbox.chunk.entry = None;
        let error = "it has no line end, so it may not be whole, and its file has been deleted or truncated";
        outbox.add_unread(mark.place.line + 1, mark.place, record, error.into());
        outbox.send(mark)
    }
}

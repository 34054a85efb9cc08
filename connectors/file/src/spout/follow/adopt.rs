//! Gives each unknown file of a listing an entry: a new one, or that of the file that it succeeds.

use std::io;

use super::classify::Verdict;
use super::{Follower, Work, standing_of};
use crate::spout::listing::{Found, Listing, Role};
use crate::spout::position::Mark;
use crate::spout::position::entry::{Entry, FileId, Key, Standing};

impl Follower<'_> {
    /// Adds those of the `unknown` files that are to be read to `work`. They must be in order.
    pub(super) fn identify(&mut self, unknown: Vec<Found>, work: &mut Work) -> io::Result<()> {
        let copies = std::mem::take(&mut self.copies);
        work.reserve(unknown.len());
        let mut unknown = unknown.into_iter().peekable();
        while let Some(first) = unknown.next() {
            let (family, mut members) = (first.family, vec![first]);
            members.extend(std::iter::from_fn(|| unknown.next_if(|it| it.family == family)));
            self.take_over_from_name(&mut members, work)?;
            for found in members {
                // It has two names.
                if self.table.key_of(found.id).is_none() {
                    let verdict = self.judge(&found, &copies);
                    work.extend(self.carry_out(verdict, &found)?.map(|key| (key, found)));
                }
            }
        }
        Ok(())
    }

    /// Gives the file's key if it is to be read.
    fn carry_out(&mut self, verdict: Verdict, found: &Found) -> io::Result<Option<Key>> {
        match verdict {
            Verdict::New => {
                let entry = Entry {
                    standing: standing_of(found),
                    home: self.home_of(found),
                    ..Entry::new(found.id)
                };
                return Ok(Some(self.table.add(found.family, entry, self.round)));
            }
            Verdict::Heir(key) => return self.hand_over(key, found),
            Verdict::Read => self.skip(found)?,
            Verdict::Copy(original) => drop(self.copies.insert(found.id, (found.stamp, original))),
            Verdict::Later => {}
        }
        Ok(None)
    }

    /// The file goes on from the lost entry. Gives the key if it is to be read.
    fn hand_over(&mut self, key: Key, found: &Found) -> io::Result<Option<Key>> {
        self.lost.remove(&key);
        self.held.remove(&key);
        let Some(tracked) = self.table.files.get_mut(&key) else { return Ok(None) };
        (tracked.seen, tracked.examined) = (self.round, 0);
        let mark = Mark { behind: None, ..tracked.entry.mark };
        let entry = Entry { id: found.id, stamp: 0, mark, ..tracked.entry.clone() };
        self.table.update(key, entry, &self.reader.outbox)?;
        self.note_place(key, found)
    }

    /// Remembers a rotated copy that is not to be read, so that it is known again when it is compressed.
    fn skip(&mut self, found: &Found) -> io::Result<()> {
        let job = &self.reader.job;
        let input = job.open(&found.path).and_then(|source| job.input(&source, true));
        let mark = input.map(|it| it.mark_of_end());
        if mark.as_ref().is_ok_and(|it| it.head.is_empty()) {
            return Ok(());
        }
        let (standing, mark) = (Standing::Skipped, mark.unwrap_or_default());
        let entry = Entry { standing, stamp: found.stamp, mark, ..Entry::new(found.id) };
        let key = self.table.add(found.family, entry.clone(), self.round);
        self.table.update(key, entry, &self.reader.outbox)
    }

    /// Resolves an entry that knows its file by name alone: that of a single file at its first start, or
    /// one from a position of version 1. The members that are older than its file are not read.
    fn take_over_from_name(&mut self, members: &mut Vec<Found>, work: &mut Work) -> io::Result<()> {
        let Some(key) = members.first().map(|it| Key { family: it.family, serial: 0 }) else {
            return Ok(());
        };
        let Some(Entry { id: FileId::UNKNOWN, mark, .. }) = self.table.entry(key).cloned() else {
            return Ok(());
        };
        let job = &self.reader.job;
        let has_mark = |it: &Found| {
            job.open(&it.path).and_then(|it| job.continues(&it, &mark)).unwrap_or(false)
        };
        let own = members.iter().rposition(|it| mark.is_begun() && has_mark(it));
        // A file that is named by itself is read without the copies that it has at first.
        let is_single = matches!(job.listing, Listing::File(_));
        let behind = mark.behind.unwrap_or(if is_single { i64::MAX } else { i64::MIN });
        for (index, found) in std::mem::take(members).into_iter().enumerate() {
            let is_older = match own {
                Some(own) => index < own,
                // Version 1 did not look beside the file that a link leads to.
                None => {
                    mark.is_begun() || found.modified <= behind || found.role == Role::RotatedTarget
                }
            };
            if Some(index) == own {
                work.extend(self.hand_over(key, &found)?.map(|key| (key, found)));
            } else if is_older && !found.is_named() {
                self.skip(&found)?;
            } else {
                members.push(found);
            }
        }
        if own.is_none() {
            self.lost.remove(&key);
            self.table.remove(key, &self.reader.outbox)?;
        }
        Ok(())
    }
}

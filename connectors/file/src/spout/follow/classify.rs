//! What an unknown file is: a new one, a copy of a known one, or the heir of one that is lost.

use std::collections::HashMap;
use std::io;
use std::os::unix::fs::MetadataExt;

use super::{Follower, Held, is_quiet};
use crate::spout::input::{Input, Source};
use crate::spout::listing::{Found, is_missing};
use crate::spout::position::Mark;
use crate::spout::position::entry::{Entry, FileId, Key, Standing};

/// A copy is compared with this many of the latest files of its family.
const MOST_ORIGINALS: usize = 256;

pub enum Verdict {
    New,
    /// It has the contents of this lost entry, and perhaps more.
    Heir(Key),
    /// All that it has was read in a file that is now lost.
    Read,
    /// It is a copy of this entry's file, which is still there.
    Copy(Key),
    /// It cannot be told yet.
    Later,
}

impl Follower<'_> {
    pub(super) fn judge(&mut self, found: &Found, copies: &HashMap<FileId, (u64, Key)>) -> Verdict {
        let original = copies.get(&found.id).filter(|it| it.0 == found.stamp).map(|it| it.1);
        let original = original.filter(|key| !found.is_named() && self.table.entry(*key).is_some());
        let verdict = match original {
            Some(key) if !self.lost.contains_key(&key) => Ok(Verdict::Copy(key)),
            _ => self.judge_afresh(found, original),
        };
        match verdict {
            Ok(verdict) => verdict,
            // It has been renamed since it was listed, or is still being compressed.
            Err(error)
                if is_missing(&error)
                    || (error.kind() == io::ErrorKind::UnexpectedEof
                        && !is_quiet(found.modified)) =>
            {
                self.needs_listing = true;
                // Its original must not be forgotten meanwhile.
                for family in found.earlier_families().chain([found.family]) {
                    self.lost.range_mut(Key::range(family)).for_each(|(_, it)| it.0 = self.round);
                }
                Verdict::Later
            }
            // Logs are also compressed in ways that Gale cannot read, such as xz.
            Err(error)
                if found.is_packed() && !found.is_named() && self.has_rotated(found.family) =>
            {
                let path = found.path.display();
                tracing::warn!("{path} is taken for a copy of a log that has been read: {error}");
                Verdict::Read
            }
            Err(_) if found.is_doubtful() => Verdict::Read,
            // What is wrong with it shows when it is read.
            Err(_) => Verdict::New,
        }
    }

    fn judge_afresh(&mut self, found: &Found, original: Option<Key>) -> io::Result<Verdict> {
        for family in found.earlier_families().filter(|it| self.table.has(*it)) {
            match self.judge_rotated(found, family, None)? {
                Verdict::New => {}
                // An original is truncated or deleted as soon as it has been copied. If it stays, the two
                // are files in their own right.
                Verdict::Copy(_) | Verdict::Later if self.has_settled(found)? => {}
                Verdict::Copy(_) | Verdict::Later => {
                    self.needs_listing = true;
                    return Ok(Verdict::Later);
                }
                verdict => return Ok(verdict),
            }
        }
        if found.is_named() {
            return self.judge_named(found);
        }
        Ok(match self.judge_rotated(found, found.family, original)? {
            Verdict::New if found.is_doubtful() && !self.was_rotated_away(found.family) => {
                Verdict::Read
            }
            verdict => verdict,
        })
    }

    /// By the time of its last change of any sort, because a copy may be given its original's time.
    fn has_settled(&self, found: &Found) -> io::Result<bool> {
        let (_, facts) = self.reader.job.open_file(&found.path)?;
        Ok(is_quiet(facts.ctime().saturating_mul(1_000_000) + facts.ctime_nsec() / 1000))
    }

    /// Whether a file that was being read under the family's name has left that name.
    fn was_rotated_away(&self, family: i64) -> bool {
        self.table.family(family).any(|(key, it)| match it.standing {
            Standing::Named => self.lost.contains_key(&key) && it.id != FileId::UNKNOWN,
            standing => standing == Standing::Moved,
        })
    }

    fn has_rotated(&self, family: i64) -> bool {
        let mut files = self.table.family(family);
        files.any(|(key, it)| it.standing != Standing::Named || self.lost.contains_key(&key))
    }

    /// A file that has taken the place of another in one step, as an editor's or `rsync`'s does, goes on
    /// from it if it has the same start. One that comes after a deletion is new, whatever it has.
    fn judge_named(&self, found: &Found) -> io::Result<Verdict> {
        let just_lost =
            self.lost.range(Key::range(found.family)).filter(|(_, it)| it.0 == self.round);
        for (key, entry) in just_lost.filter_map(|(key, _)| Some((*key, self.table.entry(*key)?))) {
            if entry.standing == Standing::Named
                && entry.mark.is_begun()
                && self.reader.job.continues(&self.reader.job.open(&found.path)?, &entry.mark)?
            {
                return Ok(Verdict::Heir(key));
            }
        }
        Ok(Verdict::New)
    }

    /// Compares the file with those of `family`. `original` is the lost entry that it was seen to be a
    /// copy of.
    fn judge_rotated(
        &self,
        found: &Found,
        family: i64,
        original: Option<Key>,
    ) -> io::Result<Verdict> {
        let job = &self.reader.job;
        let source = job.open(&found.path)?;
        let input = job.input(&source, true)?;
        if input.head().is_empty() {
            return Ok(Verdict::Later);
        }
        let is_candidate = |entry: &Entry| {
            let is_known = entry.mark.is_begun() || entry.standing == Standing::Skipped;
            is_known && !entry.mark.head.is_empty() && input.has_head(entry.mark.head)
        };
        // A copy is shorter than the mark if lines were read between the copying and the truncation.
        let is_short = |mark: &Mark| {
            Ok::<_, io::Error>(job.input(&source, true)?.length()? < mark.place.offset)
        };
        let lost = self.lost.range(Key::range(family));
        let lost = lost.filter_map(|(key, _)| Some((*key, self.table.entry(*key)?)));
        let mut is_read = original.is_some();
        for (key, entry) in lost.filter(|(_, entry)| is_candidate(entry)) {
            // Of a compressed file that was skipped, only the head and the size are known.
            let is_other = !entry.mark.is_begun() && entry.mark.ended_at != source.size();
            if !is_other && job.continues(&source, &entry.mark)? {
                return Ok(Verdict::Heir(key));
            }
            is_read |= entry.id == FileId::LOST && is_short(&entry.mark)?;
        }
        if is_read {
            return Ok(Verdict::Read);
        }
        let live = self.table.family(family).take(MOST_ORIGINALS);
        for (key, entry) in
            live.filter(|(key, entry)| !self.lost.contains_key(key) && is_candidate(entry))
        {
            let Mark { ended_at, place, .. } = entry.mark;
            let may_be_original = match input.is_compressed {
                true => ended_at.is_none_or(|size| size == place.offset),
                false => entry.standing == Standing::Named,
            };
            if may_be_original && (is_short(&entry.mark)? || job.continues(&source, &entry.mark)?) {
                return Ok(Verdict::Copy(key));
            }
        }
        if self.has_unread_original(family, &input) {
            return Ok(Verdict::Later);
        }
        match self.start_of_named(found, &input) {
            Some(verdict) => Ok(verdict),
            // Until a compressed file is whole, it may have too little text to show whose copy it is.
            None => input.length().map(|_| Verdict::New),
        }
    }

    /// Whether a file that is kept open, and of which nothing has been read yet, begins as the copy does.
    fn has_unread_original(&self, family: i64, copy: &Input) -> bool {
        let unread = self.table.family(family).filter(|(_, entry)| !entry.mark.is_begun());
        unread.filter_map(|(key, _)| self.held.get(&key)).any(|Held { file, .. }| {
            let source = file.metadata().map(|facts| Source::of(file.clone(), &facts));
            source.and_then(|it| self.reader.job.input(&it, true)).is_ok_and(|it| copy.begins(&it))
        })
    }

    /// For a copy that is too small to hold its original's head, or whose original has not been read.
    fn start_of_named(&self, found: &Found, copy: &Input) -> Option<Verdict> {
        let job = &self.reader.job;
        let (file, facts) = job.open_file(found.name()).ok()?;
        let key = self.table.key_of(FileId::of(&facts))?;
        let mark = self.table.entry(key)?.mark;
        if !copy.begins(&job.input(&Source::of(file, &facts), true).ok()?) {
            return None;
        }
        match mark.is_begun() {
            true => (!copy.has_head(mark.head)).then_some(Verdict::Copy(key)),
            false => Some(Verdict::Later),
        }
    }
}

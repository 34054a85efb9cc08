//! Implements `follow: true`: reads files as they appear and grow, and tracks them when they are
//! renamed.
//!
//! A file is known by its [id](FileId), and its contents are checked against its position whenever
//! it has changed. Each round either *lists* the folder, or only looks at the files that are known
//! to have changed. A listing finds the entries that are *lost*, because their files are gone or
//! have been truncated. An unknown file with a lost entry's contents is that entry's *successor*,
//! and takes the entry over. That is how a copy, a compressed log or a folder from a backup is read
//! from where its original was left.

mod adopt;
mod classify;
mod missing;
mod reading;
mod search;
mod splits;
mod table;
mod watcher;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_tuple::Time;
use rustix::time::{ClockId, clock_gettime};

use self::splits::Splits;
use self::table::{FileTable, Tracked};
pub use self::watcher::Watcher;
use super::chunk::ReaderEvent;
use super::listing::{ListedAs, ListedFile, in_order};
use super::position::entry::{Entry, FileId, FileStatus, Key, fingerprint_of};
use super::position::journal_writer::JournalWriter;
use super::reader::Reader;

/// How often followed files are looked at.
const POLL: Duration = Duration::from_millis(100);

/// A file that has not changed for this long is *quiet*: a copy into the file would have made
/// progress by now.
const QUIET: Duration = Duration::from_secs(3);

/// The pause after a listing is at least this many times as long as the listing took.
const LISTING_PAUSE: u32 = 10;

/// Unless a listing is needed, the pause is also this many times the CPU time of the last listing.
/// The first factor applies if the kernel reports changes to all the files, and the second
/// otherwise.
const IDLE_LISTING_PAUSE: (u32, u32) = (100, 20);

/// Known files that may have something new to read.
type Work = Vec<(Key, ListedFile)>;

/// A file that is kept open, so that it can be finished wherever it is moved, and even if it is deleted.
struct OpenFile {
    file: Arc<File>,
    found: ListedFile,
}

/// The last record of a file that ends in the middle of one.
struct Unended {
    file: Arc<str>,
    record: Vec<u8>,
    is_logged: bool,
}

/// The state of the reader thread while it follows files.
struct Follower<'a> {
    reader: &'a mut Reader,
    table: FileTable,
    watcher: Watcher,
    /// How many listings there have been.
    round: u32,
    needs_listing: bool,
    /// The files that have changed most recently.
    open_files: HashMap<Key, OpenFile>,
    /// For each lost entry, in which round and when it was first missed.
    lost: BTreeMap<Key, (u32, Instant)>,
    /// Unknown files that are copies of a known file, each with its fingerprint and its original's
    /// key. A copy is not read while its original can be.
    copies: HashMap<FileId, (u64, Key)>,
    /// The sizes of files that were renamed into place, and so are whole unless they grow.
    published: HashMap<FileId, u64>,
    unended: HashMap<Key, Unended>,
    splits: Splits,
}

pub fn run(reader: &mut Reader, journal_writer: JournalWriter) -> io::Result<()> {
    let table = FileTable::load(journal_writer, &reader.event_sender)?;
    let (open_files, lost, copies, published, unended, splits) = Default::default();
    let (watcher, round, needs_listing) = (Watcher::new(), 0, true);
    Follower {
        reader,
        table,
        watcher,
        round,
        needs_listing,
        open_files,
        lost,
        copies,
        published,
        unended,
        splits,
    }
    .run()
}

fn is_quiet(modified: i64) -> bool {
    u128::from(Time::now().0.abs_diff(modified)) >= QUIET.as_micros()
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn has_changed(tracked: &Tracked, fingerprint: u64, modified: i64) -> bool {
    tracked.examined != fingerprint || (tracked.awaits_quiet && is_quiet(modified))
}

fn status_of(found: &ListedFile) -> FileStatus {
    if found.is_named() { FileStatus::Named } else { FileStatus::Moved }
}

impl Follower<'_> {
    fn run(&mut self) -> io::Result<()> {
        // `allowed` is the earliest time for a listing that is needed, and `due` is the time for
        // one in any case.
        let (mut allowed, mut due, mut is_first) = (Instant::now(), Instant::now(), true);
        while !self.reader.event_sender.is_closed() {
            self.reader.event_sender.chunk.name = self.reader.config.name.as_str().into();
            let events = self.watcher.take_events(&self.reader.config.listing);
            self.needs_listing |= events.needs_listing;
            self.note_published(&events.published);
            let (began, cpu) = (Instant::now(), thread_time());
            if began >= due || (self.needs_listing && began >= allowed) {
                let (known, unknown) = self.list()?;
                let idle_pause = if self.watcher.is_complete {
                    IDLE_LISTING_PAUSE.0
                } else {
                    IDLE_LISTING_PAUSE.1
                };
                allowed = Instant::now() + began.elapsed() * LISTING_PAUSE;
                due = allowed.max(Instant::now() + (thread_time() - cpu) * idle_pause);
                self.process_listing(known, unknown)?;
                // A rewind must hear of the first time, and only event time needs the later ones.
                if std::mem::take(&mut is_first) || self.reader.config.time_field.is_some() {
                    self.reader.event_sender.send_event(ReaderEvent::CaughtUp(began))?;
                }
            } else {
                let work = self.changed_files(events.changed);
                self.read_all(work)?;
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    fn note_published(&mut self, paths: &[PathBuf]) {
        let metadata =
            paths.iter().flat_map(|it| fs::symlink_metadata(self.reader.config.gate.absolute(it)));
        let files = metadata.filter(|it| it.is_file()).map(|it| (FileId::of(&it), it.len()));
        self.published.extend(files);
    }

    /// Lists the folder. Returns the known files that have changed or been renamed, and the unknown
    /// files.
    fn list(&mut self) -> io::Result<(Work, Vec<ListedFile>)> {
        (self.round, self.needs_listing) = (self.round.wrapping_add(1), false);
        let Self { reader, table, watcher, splits, round, .. } = self;
        let (mut known, mut renamed, mut unknown, mut count) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        let has_splits = reader.config.has_file_splits();
        watcher.begin_listing();
        let linked =
            reader.config.listing.walk(&reader.config.gate, true, Some(watcher), |found| {
                count += 1;
                let key = table.key_of(found.id);
                if has_splits {
                    splits.note(&found, *round, key.is_some());
                }
                match key.and_then(|key| Some((key, table.files.get_mut(&key)?))) {
                    None => unknown.push(found),
                    Some((key, _)) if key.family != found.family => renamed.push((key, found)),
                    Some((key, tracked)) => {
                        let is_moved = tracked.entry.status != status_of(&found)
                            && tracked.entry.status != FileStatus::Skipped;
                        let is_first = std::mem::replace(&mut tracked.seen, *round) != *round;
                        if is_first
                            && (is_moved || has_changed(tracked, found.fingerprint, found.modified))
                        {
                            known.push((key, found));
                        }
                    }
                }
                ControlFlow::Continue(())
            })?;
        watcher.end_listing();
        // A file that is still there under its old name has only got a second one.
        for (key, found) in renamed {
            let Some(tracked) = table.files.get_mut(&key) else { continue };
            if std::mem::replace(&mut tracked.seen, *round) != *round {
                known.push((key, found));
            }
        }
        known.extend(self.find_missing(linked, count));
        Ok((known, unknown))
    }

    /// Works out what each file of a listing is, reads them, and forgets what is gone.
    fn process_listing(&mut self, known: Work, mut unknown: Vec<ListedFile>) -> io::Result<()> {
        let mut work = Vec::new();
        for (key, found) in known {
            if self.has_contents(key, &found) {
                work.extend(self.record_location(key, &found)?.map(|key| (key, found)));
            } else {
                self.lose_contents(key)?;
                unknown.extend((found.listed_as != ListedAs::Moved).then_some(found));
            }
        }
        unknown.sort_unstable_by(in_order);
        self.adopt_all(unknown, &mut work)?;
        self.read_all(work)?;
        self.forget_lost()?;
        self.end_splits()
    }

    /// Records the name that a known file now has. Returns the file's key, unless the file is not
    /// to be read.
    fn record_location(&mut self, mut key: Key, found: &ListedFile) -> io::Result<Option<Key>> {
        let event_sender = &self.reader.event_sender;
        if key.family != found.family {
            let old = key;
            key = self.table.rename(old, found.family, event_sender)?;
            let (open_files, unended) = (self.open_files.remove(&old), self.unended.remove(&old));
            self.open_files.extend(open_files.map(|it| (key, it)));
            self.unended.extend(unended.map(|it| (key, it)));
        }
        let real_path = self.real_path_of(found);
        let Some(tracked) = self.table.files.get_mut(&key) else { return Ok(None) };
        let entry = match tracked.entry.status {
            FileStatus::Skipped => {
                tracked.examined = found.fingerprint;
                Entry { fingerprint: found.fingerprint, ..tracked.entry.clone() }
            }
            _ => Entry { status: status_of(found), real_path, ..tracked.entry.clone() },
        };
        let is_read = entry.status != FileStatus::Skipped;
        if entry != tracked.entry {
            self.table.update(key, entry, event_sender)?;
        }
        Ok(is_read.then_some(key))
    }

    fn real_path_of(&self, found: &ListedFile) -> Option<Arc<PathBuf>> {
        match found.listed_as {
            ListedAs::Named | ListedAs::Rotated => None,
            ListedAs::Linked => {
                self.reader.config.gate.absolute(&found.path).canonicalize().ok().map(Arc::new)
            }
            ListedAs::RotatedTarget | ListedAs::Moved => Some(Arc::new(found.path.to_path_buf())),
        }
    }

    /// Finds work between two listings: files that have only grown, and new files that cannot be a
    /// copy of a known one.
    fn changed_files(&mut self, changed: HashSet<PathBuf>) -> Work {
        let mut work = HashMap::new();
        for (key, OpenFile { file, found }) in &self.open_files {
            let (Ok(metadata), Some(tracked)) = (file.metadata(), self.table.files.get(key)) else {
                continue;
            };
            if has_changed(tracked, fingerprint_of(&metadata), super::listing::modified(&metadata))
            {
                work.insert(*key, found.clone());
            }
        }
        for path in changed {
            let metadata = fs::symlink_metadata(self.reader.config.gate.absolute(&path));
            let Some(metadata) = metadata.ok().filter(|it| it.is_file()) else {
                self.needs_listing = true;
                continue;
            };
            let found = ListedFile::new(path, None, ListedAs::Named, &metadata);
            let is_named =
                |key| self.table.entry(key).is_some_and(|it| it.status == FileStatus::Named);
            let key = match self.table.key_of(found.id) {
                Some(key) if key.family == found.family && is_named(key) => key,
                None if !found
                    .earlier_families()
                    .chain([found.family])
                    .any(|it| self.table.has(it)) =>
                {
                    self.table.add(found.family, Entry::new(found.id), self.round)
                }
                _ => {
                    self.needs_listing = true;
                    continue;
                }
            };
            if self.reader.config.has_file_splits() {
                self.splits.note(&found, self.round, false);
            }
            work.insert(key, found);
        }
        work.into_iter().collect()
    }
}

//! The table of the files that are being followed.

use std::collections::{BTreeMap, HashMap};
use std::io;

use crate::spout::chunk::EventSender;
use crate::spout::position::entry::{Change, Entry, FileId, Key};
use crate::spout::position::journal_writer::JournalWriter;

pub struct Tracked {
    pub entry: Entry,
    /// The fingerprint that the file had when it was last examined, whatever the result.
    pub examined: u64,
    /// Whether the file must be examined again once it is quiet, even if it does not change.
    pub awaits_quiet: bool,
    /// Whether the file has been reported as unreadable, and has not been read since.
    pub has_failed: bool,
    /// The number of the last listing that had the file.
    pub seen: u32,
}

/// The entries of the followed files. Changes are kept in memory and recorded in the journal.
pub struct FileTable {
    pub files: BTreeMap<Key, Box<Tracked>>,
    by_id: HashMap<FileId, Key>,
    journal_writer: JournalWriter,
}

impl Tracked {
    fn new(entry: Entry, seen: u32) -> Box<Self> {
        Box::new(Self {
            examined: entry.fingerprint,
            entry,
            awaits_quiet: false,
            has_failed: false,
            seen,
        })
    }
}

impl FileTable {
    pub fn load(mut journal_writer: JournalWriter, event_sender: &EventSender) -> io::Result<Self> {
        let (entries, mut by_id) = (journal_writer.load(event_sender)?, HashMap::new());
        let real = entries.iter().filter(|(_, entry)| entry.id.is_real());
        by_id.extend(real.map(|(key, entry)| (entry.id, *key)));
        let files = entries.into_iter().map(|(key, entry)| (key, Tracked::new(entry, 0))).collect();
        Ok(Self { files, by_id, journal_writer })
    }

    pub fn key_of(&self, id: FileId) -> Option<Key> {
        self.by_id.get(&id).copied()
    }

    pub fn entry(&self, key: Key) -> Option<&Entry> {
        self.files.get(&key).map(|it| &it.entry)
    }

    /// The files of a family, the latest first.
    pub fn family(&self, family: i64) -> impl Iterator<Item = (Key, &Entry)> {
        self.files.range(Key::range(family)).rev().map(|(key, it)| (*key, &it.entry))
    }

    pub fn has(&self, family: i64) -> bool {
        self.family(family).next().is_some()
    }

    /// Adds a file from the listing with the number `seen`. The journal records the file at its
    /// first `update`.
    pub fn add(&mut self, family: i64, entry: Entry, seen: u32) -> Key {
        let key = Key::next(family, &self.files);
        self.by_id.insert(entry.id, key);
        self.files.insert(key, Tracked::new(entry, seen));
        key
    }

    pub fn update(&mut self, key: Key, entry: Entry, event_sender: &EventSender) -> io::Result<()> {
        let Some(tracked) = self.files.get_mut(&key) else { return Ok(()) };
        let earlier = std::mem::replace(&mut tracked.entry, entry.clone()).id;
        if earlier != entry.id {
            self.unindex(earlier, key);
            self.by_id.extend(entry.id.is_real().then_some((entry.id, key)));
        }
        self.journal_writer.record(vec![(key, Some(entry))], event_sender)
    }

    /// Moves a file to another family, and gives its new key.
    pub fn rename(&mut self, old: Key, family: i64, event_sender: &EventSender) -> io::Result<Key> {
        let Some(tracked) = self.files.remove(&old) else { return Ok(old) };
        let (new, entry) = (Key::next(family, &self.files), tracked.entry.clone());
        self.by_id.insert(entry.id, new);
        self.files.insert(new, tracked);
        let changes: Vec<Change> = vec![(old, None), (new, Some(entry))];
        self.journal_writer.record(changes, event_sender).map(|()| new)
    }

    pub fn remove(&mut self, key: Key, event_sender: &EventSender) -> io::Result<()> {
        let Some(tracked) = self.files.remove(&key) else { return Ok(()) };
        self.unindex(tracked.entry.id, key);
        self.journal_writer.record(vec![(key, None)], event_sender)
    }

    fn unindex(&mut self, id: FileId, key: Key) {
        if self.key_of(id) == Some(key) {
            self.by_id.remove(&id);
        }
    }
}

//! Keys in the order of their times, whether they are in memory or in files.
//!
//! A key group's files have each queue in order. So for what has spilled, memory holds only the first
//! entry of each group that has not been read, and reading goes on there when that entry is next.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::io;
use std::ops::Deref;

use crate::files::{self, FiledRecord, GroupFiles};
use crate::layout;
use crate::sorted_set::SortedSet;

/// How many of one key group's entries are read from its files at a time, unless they are large.
const READ_AHEAD: usize = 128;
const READ_AHEAD_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub time: i64,
    pub key: ShortKey,
}

/// A key that takes 16 bytes, and no allocation unless it is long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ShortKey {
    /// The key, then zeros, and last the key's length.
    Inline([u8; 15]),
    Boxed(Box<Box<[u8]>>),
}

/// Invariant: each of the queue's entries is in `cached`, or is in its group's files no earlier
/// than that group's entry in `unread`.
#[derive(Debug, Default)]
pub struct Queue {
    cached: SortedSet<Entry>,
    /// At most one entry for each key group, with the key as the files have it, and the index of
    /// that group. The entry itself may have been removed since.
    unread: BTreeMap<Entry, usize>,
    /// The memory of the long keys in `cached`.
    key_bytes: usize,
}

impl Entry {
    pub fn new(time: i64, key: &[u8]) -> Self {
        Self { time, key: key.into() }
    }

    /// The entry in a record, if the record is one of queue `id`.
    pub fn of(id: u8, record: &[u8]) -> Option<Self> {
        let (_, key, time) = layout::as_queued(record).filter(|(own, ..)| *own == id)?;
        Some(Self::new(time, key))
    }

    fn key_bytes(&self) -> usize {
        if let ShortKey::Boxed(key) = &self.key { 48 + key.len() } else { 0 }
    }

    /// The entry as files order it, which differs only for a very long key.
    fn filed(self, id: u8) -> Self {
        let ShortKey::Boxed(key) = &self.key else { return self };
        Self::of(id, &files::filed_key(&layout::queued(id, key, self.time))).unwrap_or(self)
    }
}

impl Queue {
    pub fn bytes(&self) -> usize {
        self.cached.bytes() + self.key_bytes
    }

    #[inline]
    pub fn insert(&mut self, entry: Entry) {
        let bytes = entry.key_bytes();
        self.key_bytes += if self.cached.insert(entry) { bytes } else { 0 };
    }

    #[inline]
    pub fn remove(&mut self, entry: &Entry) -> bool {
        let was_there = self.cached.remove(entry);
        self.key_bytes -= if was_there { entry.key_bytes() } else { 0 };
        was_there
    }

    /// No entry is earlier than this.
    pub fn earliest(&self) -> Option<i64> {
        self.cached.first().into_iter().chain(self.unread.keys().next()).map(|it| it.time).min()
    }

    /// The first entry, provided that `group_to_read` has given `None`.
    #[inline]
    pub fn first(&self) -> Option<&Entry> {
        self.cached.first()
    }

    /// The group whose files may have the first entry, if that is not known to be in memory.
    #[inline]
    pub fn group_to_read(&self) -> Option<usize> {
        let (unread, group) = self.unread.first_key_value()?;
        self.cached.first().is_none_or(|cached| unread <= cached).then_some(*group)
    }

    /// Reads on in the files of `group_to_read`. The caller must insert the entries that still count.
    pub fn read(&mut self, id: u8, files: &GroupFiles) -> io::Result<Vec<FiledRecord>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        let Some((from, group)) = self.unread.pop_first() else { return Ok(records) };
        for record in files.scan(&layout::queued(id, &from.key, from.time)) {
            let record = record?;
            let Some(entry) = Entry::of(id, record.filed_key()) else { break };
            if records.len() == READ_AHEAD || bytes > READ_AHEAD_BYTES {
                self.unread.insert(entry, group);
                break;
            }
            bytes += record.split().0.len();
            records.push(record);
        }
        Ok(records)
    }

    /// Notes the first entry in the files that a group has been given, in place of any earlier files.
    pub fn restore(&mut self, id: u8, group: usize, files: Option<&GroupFiles>) -> io::Result<()> {
        self.unread.retain(|_, own| *own != group);
        let Some(files) = files else { return Ok(()) };
        let first = files.scan(&layout::queued(id, &[], i64::MIN)).next().transpose()?;
        self.note_unread(group, first.and_then(|record| Entry::of(id, record.filed_key())));
        Ok(())
    }

    /// Drops those of `entries` that are in memory, since their group's files now have them.
    pub fn evict(&mut self, id: u8, group: usize, entries: impl Iterator<Item = Entry>) {
        if !self.cached.is_empty() {
            let first = entries.filter(|entry| self.remove(entry)).map(|it| it.filed(id)).min();
            self.note_unread(group, first);
        }
    }

    fn note_unread(&mut self, group: usize, entry: Option<Entry>) {
        let Some(entry) = entry else { return };
        let known = self.unread.extract_if(.., |_, own| *own == group).map(|(known, _)| known);
        let first = known.fold(entry, Entry::min);
        self.unread.insert(first, group);
    }
}

impl From<&[u8]> for ShortKey {
    #[inline]
    fn from(key: &[u8]) -> Self {
        let mut inline = [0; 15];
        if key.len() >= inline.len() {
            return Self::Boxed(Box::new(key.into()));
        }
        inline[..key.len()].copy_from_slice(key);
        inline[14] = key.len() as u8;
        Self::Inline(inline)
    }
}

impl Deref for ShortKey {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline(bytes) => &bytes[..usize::from(bytes[14])],
            Self::Boxed(bytes) => bytes,
        }
    }
}

impl Ord for ShortKey {
    /// The order of the keys' bytes.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let number = |bytes: &[u8; 15]| {
            let mut wide = [0; 16];
            wide[..15].copy_from_slice(bytes);
            u128::from_be_bytes(wide)
        };
        match (self, other) {
            (Self::Inline(a), Self::Inline(b)) => number(a).cmp(&number(b)),
            _ => (**self).cmp(&**other),
        }
    }
}

impl PartialOrd for ShortKey {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

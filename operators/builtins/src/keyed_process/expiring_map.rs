//! State that is ordered by key and time, in which each entry is due at a time of its own. It does
//! the work of Flink's `MapState` and timers together. A checkpoint writes only the entries that
//! have changed.
//!
//! Each entry is one record. The record's name is the map's id, the key, the time and the serial.
//! Its value is the due time, followed by what [`StateValue::save`] writes. This is a stored
//! format, made of MessagePack values.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use gale_state::State;
use gale_tuple::{DecodeError, EncodeRow, Reader, write};

/// The memory that an entry takes beyond its key and its value.
const ENTRY_BYTES: usize = 224;

/// A tuple's key, as [`gale_operator::key::write`] encodes it.
pub type Key = Arc<[u8]>;

/// A value that an [`ExpiringMap`] can hold and write to a checkpoint.
pub trait StateValue: Sized {
    fn save(&self, out: &mut Vec<u8>);
    fn load(reader: &mut Reader<'_>) -> Result<Self, DecodeError>;
    /// The heap memory that the value owns.
    fn bytes(&self) -> usize;
}

impl StateValue for () {
    fn save(&self, _: &mut Vec<u8>) {}

    fn load(_: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(())
    }

    fn bytes(&self) -> usize {
        0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryKey {
    pub key: Key,
    pub time: i64,
    /// Tells apart the entries that have the same key and time.
    pub serial: i64,
}

impl EntryKey {
    /// The name of an entry, in a map that has at most one entry for each key and time.
    pub fn only(key: &Key, time: i64) -> Self {
        Self { key: key.clone(), time, serial: 0 }
    }
}

struct Entry<V> {
    value: V,
    due: i64,
    bytes: usize,
    is_stored: bool,
}

pub struct ExpiringMap<V> {
    /// The first byte of each record's name. Ids start at 1, and differ among the maps of one bolt.
    id: u8,
    entries: BTreeMap<EntryKey, Entry<V>>,
    due: BTreeSet<(i64, EntryKey)>,
    /// The entries whose records are missing or out of date.
    changed: BTreeSet<EntryKey>,
    /// The entries that have been removed, but still have records.
    removed: BTreeSet<EntryKey>,
    bytes: usize,
}

impl<V: StateValue> ExpiringMap<V> {
    pub fn new(id: u8) -> Self {
        let (entries, due, changed, removed) = Default::default();
        Self { id, entries, due, changed, removed, bytes: 0 }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn next_due(&self) -> Option<i64> {
        self.due.first().map(|(due, _)| *due)
    }

    pub fn between(
        &self,
        key: &Key,
        times: RangeInclusive<i64>,
    ) -> impl DoubleEndedIterator<Item = (&EntryKey, &V)> + use<'_, V> {
        let name = |time: &i64, serial| EntryKey { key: key.clone(), time: *time, serial };
        let all = self.entries.range(name(times.start(), i64::MIN)..=name(times.end(), i64::MAX));
        all.map(|(name, entry)| (name, &entry.value))
    }

    /// Adds an entry after any others that have this key and time.
    pub fn push(&mut self, key: &Key, time: i64, due: i64, value: V) {
        let last = self.between(key, time..=time).next_back();
        let serial = last.map_or(0, |(name, _)| name.serial + 1);
        self.put(EntryKey { key: key.clone(), time, serial }, due, value);
    }

    /// Adds an entry, which must not exist yet. To change an entry, `take` it first.
    pub fn put(&mut self, name: EntryKey, due: i64, value: V) {
        let is_stored = self.removed.remove(&name);
        self.changed.insert(name.clone());
        self.insert(name, due, value, is_stored);
    }

    /// Removes an entry, and returns its due time and its value.
    pub fn take(&mut self, name: &EntryKey) -> Option<(i64, V)> {
        let (name, Entry { value, due, bytes, is_stored }) = self.entries.remove_entry(name)?;
        self.bytes -= bytes;
        self.changed.remove(&name);
        self.removed.extend(is_stored.then(|| name.clone()));
        self.due.remove(&(due, name));
        Some((due, value))
    }

    /// Removes the entry that is due first. Ties go by key, time and serial.
    pub fn take_next(&mut self) -> Option<(EntryKey, i64, V)> {
        let (_, name) = self.due.pop_first()?;
        self.take(&name).map(|(due, value)| (name, due, value))
    }

    fn insert(&mut self, name: EntryKey, due: i64, value: V, is_stored: bool) {
        let bytes = ENTRY_BYTES + size_of::<V>() + name.key.len() + value.bytes();
        self.bytes += bytes;
        self.due.insert((due, name.clone()));
        self.entries.insert(name, Entry { value, due, bytes, is_stored });
    }

    pub fn save(&mut self, state: &mut State) {
        let (mut record, mut value) = (Vec::new(), Vec::new());
        for name in
            std::mem::take(&mut self.removed).into_iter().chain(std::mem::take(&mut self.changed))
        {
            record.clear();
            record.push(self.id);
            record.extend_from_slice(&name.key);
            (name.time, name.serial).encode_fields(&mut record);
            let value = self.entries.get_mut(&name).map(|entry| {
                value.clear();
                write::int(&mut value, entry.due);
                entry.value.save(&mut value);
                entry.is_stored = true;
                &value[..]
            });
            state.put_builtin_record(state.group_of(&name.key), &record, value);
        }
    }

    pub fn load(&mut self, state: &State) -> Result<(), DecodeError> {
        for (name, value) in state.builtin_records() {
            let Some(name) = name.strip_prefix(&[self.id]) else { continue };
            let (mut name, mut value) = (Reader::new(name), Reader::new(value));
            let name =
                EntryKey { key: name.skip()?.into(), time: name.read()?, serial: name.read()? };
            self.insert(name, value.read()?, V::load(&mut value)?, true);
        }
        Ok(())
    }
}

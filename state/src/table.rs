//! One key group's bytes by key, packed so that a key costs little more than its own bytes.
//!
//! Records lie end to end: a byte of flags, the lengths of the key and the value in LEB128, the key
//! and the value. A snapshot is such records too, so this is a stored format.

use std::cmp::Ordering;
use std::ops::Range;

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

/// Marks the removal of a key. This is the only flag that a snapshot can have.
const REMOVED: u8 = 1;
const CHANGED: u8 = 2;
const DEAD: u8 = 4;
/// Marks a record that only repeats what the group's files say.
const CACHED: u8 = 8;
/// Marks a record whose key neither a snapshot nor a file has, so that its removal need not be noted.
const FRESH: u8 = 16;

/// Offsets have 32 bits, and one call may add some hundreds of megabytes before this limit is
/// checked.
const MAX_BYTES: usize = 3 << 30;

#[derive(Debug, Default)]
pub struct Table {
    records: Vec<u8>,
    /// Where each live record starts. If the group has files, removals are live too, since they
    /// hide what the files have.
    index: HashTable<u32>,
    /// Where each record that has changed since the last snapshot starts, in order.
    changed: Vec<u32>,
    live_bytes: usize,
    dead_bytes: usize,
    changed_bytes: usize,
    /// The part of `live_bytes` that is `CACHED`.
    cached_bytes: usize,
    compactions: u32,
    has_files: bool,
}

/// Where a record was when it was looked up. A compaction makes the position invalid.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecordPosition {
    at: u32,
    compactions: u32,
}

struct Record {
    flags: u8,
    key: Range<usize>,
    value: Range<usize>,
}

impl Table {
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        self.find(key).filter(|it| it.flags & REMOVED == 0).map(|it| &self.records[it.value])
    }

    /// Like `get`, and also says whether the value is only a copy of what the group's files have.
    #[inline]
    pub fn get_with_origin(&self, key: &[u8]) -> Option<(&[u8], bool)> {
        let record = self.find(key).filter(|it| it.flags & REMOVED == 0)?;
        Some((&self.records[record.value], record.flags & CACHED != 0))
    }

    /// Whether the table has the key's record or its removal, so that files need not be asked.
    #[inline]
    pub fn knows(&self, key: &[u8]) -> bool {
        self.find(key).is_some()
    }

    #[inline]
    fn find(&self, key: &[u8]) -> Option<Record> {
        let found = self.index.find(xxh3_64(key), |&at| is_same(key_at(&self.records, at), key))?;
        record_at(&self.records, *found as usize)
    }

    /// Adds what the files have for a key that the table does not know. Returns the record's size.
    pub fn cache(&mut self, key: &[u8], value: Option<&[u8]>) -> usize {
        let flags = CACHED | if value.is_some() { 0 } else { REMOVED };
        let size = self.insert(flags, xxh3_64(key), key, value.unwrap_or_default());
        self.cached_bytes += size;
        size
    }

    /// The records and removals that the group's files lack, sorted by their keys.
    pub fn unfiled(
        &self,
        compare: impl Fn(&[u8], &[u8]) -> Ordering,
    ) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let skipped = DEAD | CACHED | if self.has_files { 0 } else { REMOVED };
        let wanted = each_record(&self.records).filter(|(_, it)| it.flags & skipped == 0);
        let mut starts = Vec::from_iter(wanted.map(|(at, _)| at as u32));
        starts
            .sort_unstable_by(|&a, &b| compare(key_at(&self.records, a), key_at(&self.records, b)));
        starts.into_iter().map(|at| {
            let record = record_at(&self.records, at as usize).filter(|it| it.flags & REMOVED == 0);
            (key_at(&self.records, at), record.map(|it| &self.records[it.value]))
        })
    }

    /// Empties the table, now that files have all its records.
    pub fn clear_for_files(&mut self) {
        let compactions = self.compactions.wrapping_add(1);
        *self = Self { compactions, has_files: true, ..Self::default() };
    }

    /// Where the record with this hash probably is. A lookup misses the CPU's cache three times in
    /// a row, but the misses overlap if many calls of `guess` are followed by many calls of
    /// `touch`.
    #[inline(always)]
    pub fn guess(&self, hash: u64) -> RecordPosition {
        let at = self.index.find(hash, |_| true).copied().unwrap_or(u32::MAX);
        RecordPosition { at, compactions: self.compactions }
    }

    /// Prefetches a record into the CPU's cache.
    #[inline(always)]
    pub fn touch(&self, position: RecordPosition) -> u8 {
        let byte = |ahead| self.records.get(position.at as usize + ahead).copied().unwrap_or(0);
        byte(0) ^ byte(32)
    }

    /// Like `get`, for a key whose position has just been guessed. Corrects `position` if the guess
    /// was wrong.
    #[inline(always)]
    pub fn get_at(&self, position: &mut RecordPosition, hash: u64, key: &[u8]) -> Option<&[u8]> {
        let mut record = record_at(&self.records, position.at as usize)?;
        if !is_same(&self.records[record.key.clone()], key) {
            let found = self.index.find(hash, |&at| key_at(&self.records, at) == key);
            position.at = found.copied().unwrap_or(u32::MAX);
            record = record_at(&self.records, position.at as usize)?;
        }
        (record.flags & REMOVED == 0).then(|| &self.records[record.value])
    }

    /// The value that `get_at` found, for a change in place. Returns `None` if the record has moved
    /// since.
    #[inline(always)]
    pub fn get_mut(
        &mut self,
        RecordPosition { at, compactions }: RecordPosition,
    ) -> Option<&mut [u8]> {
        let record =
            (compactions == self.compactions).then(|| record_at(&self.records, at as usize))?;
        let record = record.filter(|it| it.flags & (DEAD | REMOVED) == 0)?;
        self.mark_changed(at, &record);
        Some(&mut self.records[record.value])
    }

    pub fn put(&mut self, key: &[u8], value: &[u8]) {
        let (hash, records) = (xxh3_64(key), &self.records);
        let found = self.index.find_mut(hash, |&at| is_same(key_at(records, at), key));
        let end = self.records.len() as u32;
        match found.and_then(|at| Some((record_at(records, *at as usize)?, at))) {
            Some((old, &mut at)) if old.value.len() == value.len() && old.flags & REMOVED == 0 => {
                self.mark_changed(at, &old);
                self.records[old.value].copy_from_slice(value);
            }
            Some((old, at)) => {
                let at = std::mem::replace(at, end);
                self.mark_dead(at as usize, &old);
                let fresh = if old.flags == CACHED | REMOVED { FRESH } else { old.flags & FRESH };
                self.live_bytes += self.append(CHANGED | fresh, key, value);
                self.compact_if_wasteful();
            }
            None => {
                _ = self.insert(CHANGED | if self.has_files { 0 } else { FRESH }, hash, key, value)
            }
        }
    }

    pub fn remove(&mut self, key: &[u8]) {
        let (hash, records) = (xxh3_64(key), &self.records);
        let found = self.index.find_entry(hash, |&at| is_same(key_at(records, at), key)).ok();
        let old = found.and_then(|entry| Some((record_at(records, *entry.get() as usize)?, entry)));
        let is_fresh = match old {
            Some((old, _)) if old.flags & REMOVED != 0 => return,
            None if !self.has_files => return,
            None => false,
            Some((old, entry)) => {
                let (at, _) = entry.remove();
                self.mark_dead(at as usize, &old);
                old.flags & FRESH != 0
            }
        };
        match (self.has_files, is_fresh) {
            (true, true) => _ = self.cache(key, None),
            (true, false) => _ = self.insert(CHANGED | REMOVED, hash, key, &[]),
            (false, true) => {}
            (false, false) => _ = self.append(CHANGED | REMOVED, key, &[]),
        }
        self.compact_if_wasteful();
    }

    /// Adds a record for a key that the table does not know, and returns the record's size.
    #[inline(always)]
    fn insert(&mut self, flags: u8, hash: u64, key: &[u8], value: &[u8]) -> usize {
        let (at, size) = (self.records.len() as u32, self.append(flags, key, value));
        self.index.insert_unique(hash, at, |&at| xxh3_64(key_at(&self.records, at)));
        self.live_bytes += size;
        size
    }

    #[inline(always)]
    fn mark_changed(&mut self, at: u32, record: &Record) {
        if record.flags & CHANGED == 0 {
            let size = record.value.end - at as usize;
            self.records[at as usize] = CHANGED;
            self.changed.push(at);
            self.changed_bytes += size;
            self.cached_bytes -= if record.flags & CACHED == 0 { 0 } else { size };
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.without(DEAD | REMOVED).map(|(key, value)| (key, value.unwrap_or_default()))
    }

    /// The entries that the group's files lack.
    pub fn entries_since_spill(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.without(DEAD | REMOVED | CACHED).map(|(key, value)| (key, value.unwrap_or_default()))
    }

    /// The entries, and the removals that hide what the group's files have.
    pub fn known(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        self.without(DEAD | if self.has_files { 0 } else { REMOVED })
    }

    fn without(&self, flags: u8) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        each_record(&self.records).filter(move |(_, it)| it.flags & flags == 0).map(|(_, it)| {
            (&self.records[it.key], (it.flags & REMOVED == 0).then(|| &self.records[it.value]))
        })
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// The size of a whole snapshot.
    pub fn whole_bytes(&self) -> usize {
        self.live_bytes - self.cached_bytes
    }

    /// The size of a snapshot of the changes.
    pub fn changed_bytes(&self) -> usize {
        self.changed_bytes
    }

    pub fn memory(&self) -> usize {
        self.records.len() + self.index.allocation_size() + self.changed.capacity() * 4
    }

    pub fn is_overfull(&self) -> bool {
        self.records.len() > MAX_BYTES
    }

    /// The changes since the last snapshot, whether that was whole or incremental.
    pub fn take_changes(&mut self) -> Vec<u8> {
        let mut changes = Vec::with_capacity(self.changed_bytes);
        self.drain_changes(|record| changes.extend_from_slice(record));
        changes
    }

    pub fn take_whole(&mut self) -> Vec<u8> {
        self.drain_changes(|_| {});
        if self.dead_bytes + self.cached_bytes == 0 {
            return self.records.clone();
        }
        let mut whole = Vec::with_capacity(self.whole_bytes());
        let wanted = each_record(&self.records).filter(|(_, it)| it.flags & (DEAD | CACHED) == 0);
        for (at, record) in wanted {
            whole.extend_from_slice(&self.records[at..record.value.end]);
        }
        whole
    }

    /// Applies a whole or incremental snapshot. Returns `None` if the snapshot is malformed.
    /// `upgrade` sees each record's key, and may give it another. `before` sees each record or removal
    /// before the table takes it.
    pub fn load(
        &mut self,
        snapshot: &[u8],
        mut upgrade: impl FnMut(&[u8]) -> Option<Vec<u8>>,
        mut before: impl FnMut(&Self, &[u8], Option<&[u8]>),
    ) -> Option<()> {
        if self.is_empty() {
            self.records.reserve_exact(snapshot.len());
            self.index = HashTable::with_capacity(each_record(snapshot).count());
        }
        let mut end = 0;
        for (_, Record { flags, key, value }) in each_record(snapshot) {
            end = value.end;
            let upgraded = upgrade(&snapshot[key.clone()]);
            let key =
                Some(upgraded.as_deref().unwrap_or(&snapshot[key])).filter(|it| !it.is_empty())?;
            let value = (flags <= REMOVED).then(|| (flags == 0).then(|| &snapshot[value]))?;
            before(self, key, value);
            match value {
                Some(value) => self.put(key, value),
                None => self.remove(key),
            }
        }
        self.drain_changes(|_| {});
        (end == snapshot.len()).then_some(())
    }

    /// Calls `each` with every changed record as a snapshot has it, and marks the records as
    /// unchanged.
    fn drain_changes(&mut self, mut each: impl FnMut(&[u8])) {
        for at in std::mem::take(&mut self.changed).into_iter().map(|at| at as usize) {
            let Some(record) = record_at(&self.records, at).filter(|it| it.flags & DEAD == 0)
            else {
                continue;
            };
            self.records[at] &= !(CHANGED | FRESH);
            each(&self.records[at..record.value.end]);
            if record.flags & REMOVED != 0 && !self.has_files {
                self.records[at] |= DEAD;
                self.dead_bytes += record.value.end - at;
            }
        }
        self.changed_bytes = 0;
        self.compact_if_wasteful();
    }

    /// Returns the record's size.
    fn append(&mut self, flags: u8, key: &[u8], value: &[u8]) -> usize {
        let at = self.records.len();
        self.records.push(flags);
        for mut length in [key.len(), value.len()] {
            while length >= 0x80 {
                self.records.push(length as u8 | 0x80);
                length >>= 7;
            }
            self.records.push(length as u8);
        }
        self.records.extend_from_slice(key);
        self.records.extend_from_slice(value);
        if flags & CHANGED != 0 {
            self.changed.push(at as u32);
            self.changed_bytes += self.records.len() - at;
        }
        self.records.len() - at
    }

    fn mark_dead(&mut self, at: usize, record: &Record) {
        let size = record.value.end - at;
        self.records[at] |= DEAD;
        self.live_bytes -= size;
        self.dead_bytes += size;
        self.changed_bytes -= if record.flags & CHANGED == 0 { 0 } else { size };
        self.cached_bytes -= if record.flags & CACHED == 0 { 0 } else { size };
    }

    #[inline]
    fn compact_if_wasteful(&mut self) {
        if self.dead_bytes > 1024 + self.records.len() / 4 {
            self.compact();
        }
    }

    /// Drops dead records. Changes keep their order where it matters: a removal lies before any
    /// later record of its key.
    #[cold]
    fn compact(&mut self) {
        let mut records = Vec::with_capacity(self.records.len());
        let mut at = 0;
        self.changed.clear();
        while let Some(Record { flags, value, .. }) = record_at(&self.records, at) {
            if flags & DEAD == 0 {
                let moved = records.len() as u32;
                records.extend_from_slice(&self.records[at..value.end]);
                self.changed.extend((flags & CHANGED != 0).then_some(moved));
                // The record's old place says where it has gone, so that no key need be hashed again.
                // Every record has four bytes, since no key is empty.
                self.records[at..at + 4].copy_from_slice(&moved.to_ne_bytes());
            }
            at = value.end;
        }
        for at in &mut self.index {
            *at =
                self.records[*at as usize..].first_chunk().map_or(0, |it| u32::from_ne_bytes(*it));
        }
        if self.index.len() < self.index.capacity() / 4 {
            self.index.shrink_to_fit(|&at| xxh3_64(key_at(&records, at)));
        }
        (self.records, self.dead_bytes) = (records, 0);
        self.compactions = self.compactions.wrapping_add(1);
    }
}

/// Compares like `==`, but with no call of `memcmp` for 4 to 16 bytes.
#[inline(always)]
pub fn is_same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.first_chunk(), bytes.last_chunk())
    }
    match a.len() {
        length if length != b.len() => false,
        4..=8 => ends::<4>(a) == ends::<4>(b),
        9..=16 => ends::<8>(a) == ends::<8>(b),
        _ => a == b,
    }
}

/// The key and all the bytes of each record or removal in a snapshot.
pub fn split_snapshot(records: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    each_record(records).map(|(at, it)| (&records[it.key], &records[at..it.value.end]))
}

fn each_record(records: &[u8]) -> impl Iterator<Item = (usize, Record)> {
    let at = |start| Some((start, record_at(records, start)?));
    std::iter::successors(at(0), move |(_, last)| at(last.value.end))
}

#[inline(always)]
fn key_at(records: &[u8], at: u32) -> &[u8] {
    record_at(records, at as usize).map_or(&[], |record| &records[record.key])
}

#[inline(always)]
fn record_at(records: &[u8], mut at: usize) -> Option<Record> {
    let flags = *records.get(at)?;
    let mut length = || {
        let mut length = 0;
        for shift in [0, 7, 14, 21, 28] {
            at += 1;
            let byte = *records.get(at)?;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(length);
            }
        }
        None
    };
    let (key_length, value_length) = (length()?, length()?);
    let key = at + 1..at + 1 + key_length;
    let value = key.end..key.end + value_length;
    (value.end <= records.len()).then_some(Record { flags, key, value })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn contents(table: &Table) -> BTreeMap<Vec<u8>, Vec<u8>> {
        table.entries().map(|(key, value)| (key.into(), value.into())).collect()
    }

    #[test]
    fn a_table_and_any_chain_of_its_snapshots_equal_a_plain_map() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut table, mut copy, mut model) =
                (Table::default(), Table::default(), BTreeMap::new());
            for _ in 0..5000 {
                let key = vec![rng.u8(..40); rng.choice([1, 2, 130]).unwrap()];
                match rng.u8(..100) {
                    0 => {
                        let (size, whole) = (table.whole_bytes(), table.take_whole());
                        copy = Table::default();
                        copy.load(&whole, |_| None, |_, _, _| {}).unwrap();
                        assert_eq!((whole.len(), &contents(&copy)), (size, &model));
                    }
                    1..4 => {
                        let (size, changes) = (table.changed_bytes(), table.take_changes());
                        copy.load(&changes, |_| None, |_, _, _| {}).unwrap();
                        assert_eq!((changes.len(), &contents(&copy)), (size, &model));
                        assert!(table.take_changes().is_empty() && copy.take_changes().is_empty());
                    }
                    4..35 => {
                        table.remove(&key);
                        model.remove(&key);
                    }
                    _ => {
                        let value = vec![rng.u8(..); rng.choice([0, 3, 3, 200]).unwrap()];
                        table.put(&key, &value);
                        model.insert(key.clone(), value);
                    }
                }
                assert_eq!(table.get(&key), model.get(&key).map(Vec::as_slice));
            }
            table.take_changes();
            assert!(table.records.len() <= 2048 + table.whole_bytes() * 3 / 2);
        }
    }

    #[test]
    fn a_snapshot_that_is_cut_within_a_record_is_refused() {
        let mut table = Table::default();
        table.put(b"key", &[7; 200]);
        let whole = table.take_whole();
        assert!(
            (1..whole.len())
                .all(|end| Table::default().load(&whole[..end], |_| None, |_, _, _| {}).is_none())
        );
    }
}

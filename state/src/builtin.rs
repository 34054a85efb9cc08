//! The records of built-ins, which choose their own names and values.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::ops::{Range, RangeInclusive};

use super::{State, StateError, layout};
use crate::key;

impl State {
    /// This task's key groups.
    pub fn key_group_range(&self) -> Range<u32> {
        self.first_group..self.first_group + self.shared_index() as u32
    }

    /// The key group of a key that [`key::write`] has encoded.
    #[inline]
    pub fn group_of(&self, key: &[u8]) -> u32 {
        key::scale(key::hash_all(key), self.key_groups) as u32
    }

    /// Reads a record. Its name is the parts of `name` end to end, in one of the forms that
    /// [`layout`] gives for a built-in's record.
    #[inline]
    pub fn builtin_record(&mut self, group: u32, name: &[&[u8]]) -> Option<&[u8]> {
        let index = self.index_of(group)?;
        self.get_builtin(index, name)
    }

    /// Writes a record, or removes it if `value` is `None`.
    #[inline]
    pub fn put_builtin_record(&mut self, group: u32, name: &[&[u8]], value: Option<&[u8]>) {
        if let Some(index) = self.index_of(group) {
            let record = self.take_record_name(name);
            self.change(&mut None, index, &record, value);
            self.record_name = record;
        }
    }

    /// Calls `each` with the name and the value of every record of a key group whose name begins
    /// with one of `first_bytes`, in no particular order. What `each` changes is not seen.
    pub fn scan_builtin_records(
        &mut self,
        group: u32,
        first_bytes: RangeInclusive<u8>,
        mut each: impl FnMut(&mut Self, &[u8], &[u8]),
    ) {
        let Some(group) = self.index_of(group).map(|index| &self.groups[index]) else { return };
        let is_wanted =
            |name: &&[u8]| name.first().is_some_and(|first| first_bytes.contains(first));
        let mut known = HashMap::new();
        for (record, value) in group.table.known() {
            let name = layout::as_builtin_record(record).filter(is_wanted);
            known.extend(name.map(|name| (name.to_vec(), value.map(Vec::from))));
        }
        let first = [layout::BUILTIN, *first_bytes.start()];
        for record in group.files.as_ref().map(|files| files.scan(&first)).into_iter().flatten() {
            let record = match record {
                Ok(record) => record,
                Err(error) => return self.fail(error),
            };
            let (record, value) = record.split();
            let Some(name) = layout::as_builtin_record(record).filter(is_wanted) else { break };
            if !known.contains_key(name) {
                each(self, name, value);
            }
        }
        for (name, value) in &known {
            value.iter().for_each(|value| each(self, name, value));
        }
    }

    /// The keys that have a record in some schedule of one key group.
    pub fn scheduled_keys(&mut self, group: u32) -> BTreeSet<Vec<u8>> {
        let mut keys = BTreeSet::new();
        self.scan_builtin_records(group, layout::SCHEDULED..=u8::MAX, |_, name, _| {
            keys.insert(name[1..].to_vec());
        });
        keys
    }

    /// Fails the state, because a record that the built-in has read makes no sense.
    pub fn report_malformed(&mut self, error: impl Display) {
        let cause = || StateError::Fatal(format!("its saved state is damaged: {error}"));
        self.failure.get_or_insert_with(cause);
    }

    /// Counts lookups that a built-in has made in its own cache, for the hit rate.
    pub fn count_lookups(&mut self, lookups: usize) {
        self.share.lookups += lookups as u64;
    }

    #[inline]
    pub(crate) fn get_builtin(&mut self, index: usize, name: &[&[u8]]) -> Option<&[u8]> {
        self.bound_memory(&mut None, 0);
        let record = self.take_record_name(name);
        self.share.lookups += 1;
        self.fetch(index, &record);
        self.record_name = record;
        self.groups[index].table.get(&self.record_name)
    }

    /// Builds a record's key in a reusable buffer, which the caller should put back.
    #[inline]
    pub(crate) fn take_record_name(&mut self, name: &[&[u8]]) -> Vec<u8> {
        let mut record = std::mem::take(&mut self.record_name);
        record.clear();
        record.push(layout::BUILTIN);
        name.iter().for_each(|part| record.extend_from_slice(part));
        record
    }
}

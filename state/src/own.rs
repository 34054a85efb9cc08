//! A built-in keeps its state in types of its own, and files it here as records before a snapshot.

use std::ops::Range;

use super::{State, cells};
use crate::key;

impl State {
    /// This task's key groups.
    pub fn own_groups(&self) -> Range<u32> {
        self.first_group..self.first_group + self.shared_index() as u32
    }

    /// For a key as [`key::write`] gives it.
    #[inline]
    pub fn group_of(&self, key: &[u8]) -> u32 {
        key::scale(key::hash_all(key), self.key_groups) as u32
    }

    /// `None` removes the record.
    pub fn put_own(&mut self, group: u32, name: &[u8], value: Option<&[u8]>) {
        if let Some(index) = self.index_of(group) {
            self.set(index, &cells::own(name), value);
        }
    }

    /// The name and the value of each.
    pub fn own_records(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let all = self.groups.iter().flat_map(|group| group.table.entries());
        all.filter_map(|(record, value)| Some((cells::as_own(record)?, value)))
    }

    /// What the built-in's own types take, which counts against the budget too.
    pub fn set_typed_bytes(&mut self, bytes: usize) {
        self.typed_bytes = bytes;
    }
}

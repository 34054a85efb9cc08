//! The records of built-ins. A built-in keeps its state in types of its own, and writes what has
//! changed here before each snapshot. Its records never spill, since it reads them all when it starts.

use std::ops::Range;

use super::{State, layout};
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

    /// Writes a record, or removes it if `value` is `None`.
    pub fn put_builtin_record(&mut self, group: u32, name: &[u8], value: Option<&[u8]>) {
        self.is_pinned = true;
        if let Some(index) = self.index_of(group) {
            self.set(index, &layout::builtin_record(name), value);
        }
    }

    /// The name and the value of each record that the built-in has written.
    pub fn builtin_records(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let all = self.groups.iter().flat_map(|group| group.table.entries());
        all.filter_map(|(record, value)| Some((layout::as_builtin_record(record)?, value)))
    }

    /// Sets the memory that the built-in's own types take, which counts against the budget too.
    pub fn set_builtin_bytes(&mut self, bytes: usize) {
        (self.builtin_bytes, self.is_pinned) = (bytes, true);
    }
}

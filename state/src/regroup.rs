//! Moves state that was filed by another number of key groups into the present groups.

use std::ops::Range;

use gale_tuple::Reader;

use crate::{SHARED_GROUP, State, earlier, layout};

/// The groups out of `to` that share keys with `groups` out of `from`. A group is a range of hashes.
fn overlapping(groups: Range<u32>, from: u32, to: u32) -> Range<u32> {
    let (from, to) = (u64::from(from), u64::from(to));
    let end = if groups.is_empty() { 0 } else { (u64::from(groups.end) * to).div_ceil(from) };
    (u64::from(groups.start) * to / from).min(end) as u32..end as u32
}

impl State {
    /// Empty state for those of `key_groups` earlier groups that have any of this task's keys.
    pub fn to_regroup_from(&self, key_groups: u32) -> Self {
        let groups = overlapping(self.key_group_range(), self.key_groups, key_groups);
        Self::of_groups(groups, key_groups, self.budget.clone())
    }

    /// Takes over the records that belong to this task from one key group of `old`, and unloads that
    /// group there.
    pub fn regroup(&mut self, old: &mut Self, group: u32) {
        let Some(source) = old.index_of(group).map(|index| &old.groups[index]) else { return };
        let heirs = match group {
            SHARED_GROUP => None,
            _ => Some(overlapping(group..group + 1, old.key_groups, self.key_groups)),
        };
        for record in source.files.iter().flat_map(|files| files.scan(&[])) {
            match record.as_ref().map(|record| record.split()) {
                Ok((record, _)) if source.table.knows(record) => {}
                Ok((record, value)) => self.take_over(record, value, heirs.clone()),
                Err(_) => return record.err().into_iter().for_each(|error| self.fail(error)),
            }
        }
        for (record, value) in source.table.entries() {
            self.take_over(record, value, heirs.clone());
        }
        old.unload(group);
        old.recount();
    }

    /// `heirs` are the groups that the record's old group overlaps, or `None` for shared state.
    fn take_over(&mut self, record: &[u8], value: &[u8], heirs: Option<Range<u32>>) {
        match (heirs, layout::owner(record)) {
            _ if layout::is_derived(record) => {}
            (None, _) => self.adopt(self.shared_index(), record, value),
            (_, Some(key)) => {
                if let Some(index) = self.index_of(self.group_of(key)) {
                    self.adopt(index, record, value);
                }
            }
            // Of two records of whole groups, such as closed times, the higher number counts.
            (Some(heirs), None) => {
                let number = |value: &[u8]| Reader::new(value).read::<i64>().ok();
                for index in Vec::from_iter(heirs.filter_map(|group| self.index_of(group))) {
                    if self.get(index, record).is_none_or(|own| number(own) < number(value)) {
                        self.adopt(index, record, value);
                    }
                }
            }
        }
    }

    fn adopt(&mut self, index: usize, record: &[u8], value: &[u8]) {
        let group = &mut self.groups[index];
        self.schedules.index(&group.table, record, Some(value));
        group.expiry.in_table = earlier(group.expiry.in_table, layout::first_expiry(record, value));
        self.change(&mut None, index, record, Some(value));
    }
}

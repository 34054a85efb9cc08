//! Moves a key group's records from its table to its files, and single records back.
//!
//! A group that has never spilled has no files, and all its records are in its table. Afterwards
//! the table is a write-back cache: what it has overrides the files.

use std::io;
use std::time::{Duration, Instant};

use lsm_tree::Slice;

use crate::files::{self, GroupFiles};
use crate::{State, allocator, earlier, layout, schedule};

impl State {
    /// Makes sure that the table has the record, or knows that there is none. Returns whether the
    /// files had to be read. This never spills, so other records stay where they are.
    #[inline(always)]
    pub(crate) fn fetch(&mut self, group: usize, record: &[u8]) -> bool {
        self.groups[group].files.is_some() && self.fetch_from_files(group, record)
    }

    #[inline]
    pub(crate) fn get(&mut self, group: usize, record: &[u8]) -> Option<&[u8]> {
        self.share.lookups += 1;
        self.fetch(group, record);
        self.groups[group].table.get(record)
    }

    fn fetch_from_files(&mut self, index: usize, record: &[u8]) -> bool {
        let group = &self.groups[index];
        let Some(files) = group.files.as_ref().filter(|_| !group.table.knows(record)) else {
            return false;
        };
        let (began, value) = (Instant::now(), files.get(record));
        self.cache_fetched(index, record, value, began.elapsed());
        true
    }

    pub(crate) fn cache_fetched(
        &mut self,
        index: usize,
        record: &[u8],
        value: io::Result<Option<Slice>>,
        took: Duration,
    ) {
        self.share.misses += 1;
        self.read_time.note(took);
        match value.map(|value| self.groups[index].table.cache(record, value.as_deref())) {
            Ok(bytes) => self.share.uncounted_bytes += bytes as u64,
            Err(error) => self.fail(error),
        }
    }

    pub(crate) fn fail(&mut self, error: io::Error) {
        self.failure.get_or_insert_with(|| self.budget.backend.error(error));
    }

    /// Returns whether anything was spilled.
    pub(crate) fn spill_largest_group(&mut self) -> bool {
        let filled = self.groups.iter().enumerate().filter(|(_, it)| !it.table.is_empty());
        let largest = filled.max_by_key(|(_, group)| group.table.memory()).map(|(index, _)| index);
        largest.is_some_and(|index| self.spill(index))
    }

    /// Empties a group's table. Returns false if the state has failed instead.
    pub(crate) fn spill(&mut self, index: usize) -> bool {
        if self.failure.is_none()
            && let Err(error) = self.try_spill(index)
        {
            self.fail(error);
        }
        self.failure.is_none()
    }

    fn try_spill(&mut self, index: usize) -> io::Result<()> {
        let group = &mut self.groups[index];
        let files = group.files.clone().map_or_else(|| GroupFiles::create(&self.budget), Ok)?;
        let mut next_expiry = None;
        schedule::add_queue_records(&mut group.table);
        files.write(group.table.unfiled(files::compare).inspect(|(record, value)| {
            let expiry = layout::first_expiry(record, value.unwrap_or_default());
            next_expiry = earlier(next_expiry, expiry);
            self.spilled_records += 1;
        }))?;
        self.timers.evict(index, &group.table);
        self.schedules.evict(index, &group.table);
        group.expiry.note_spill(next_expiry);
        group.table.clear_for_files();
        (group.files, group.has_spilled) = (Some(files), true);
        allocator::give_back_free_pages();
        Ok(())
    }
}

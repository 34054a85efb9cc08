//! A built-in's records that have a time, and can be found in the order of their times.
//!
//! A *schedule* has at most one record for each key. The record's value begins with its time, in eight
//! little-endian bytes. In memory, a [`Queue`] orders the records and takes no record of its own. Its
//! entries are written as records only when their key group spills.

use std::io;

use crate::files::GroupFiles;
use crate::queue::{Entry, Queue};
use crate::table::Table;
use crate::{State, layout};

/// The time of a record that is in no queue.
pub const UNSCHEDULED: i64 = i64::MIN;

/// The queues by the ids of their schedules, which go from 0 to 127.
#[derive(Debug, Default)]
pub(crate) struct Schedules(Vec<Queue>);

impl Schedules {
    #[inline]
    fn queue(&mut self, id: u8) -> &mut Queue {
        if self.0.len() <= usize::from(id) {
            self.0.resize_with(usize::from(id) + 1, Queue::default);
        }
        &mut self.0[usize::from(id)]
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(Queue::bytes).sum()
    }

    /// Brings the queues up to date for a restored record or removal, before `table` takes it.
    #[inline]
    pub fn index(&mut self, table: &Table, record: &[u8], value: Option<&[u8]>) {
        let Some((id, key)) = key_of(record) else { return };
        let (old, new) = (table.get(record).and_then(time_of), value.and_then(time_of));
        if old != new {
            let queue = self.queue(id);
            old.into_iter().for_each(|time| _ = queue.remove(&Entry::new(time, key)));
            new.into_iter().for_each(|time| queue.insert(Entry::new(time, key)));
        }
    }

    /// Drops a table's entries from memory, since its group's files now have them.
    pub fn evict(&mut self, group: usize, table: &Table) {
        for (id, queue) in (0..).zip(&mut self.0) {
            let all = table.entries().filter_map(|(record, value)| entry_of(record, value));
            let own = all.filter(|(own, _)| *own == id).map(|(_, entry)| entry);
            queue.evict(layout::queue_of_schedule(id), group, own);
        }
    }

    pub fn restore(&mut self, group: usize, files: Option<&GroupFiles>) -> io::Result<()> {
        while let Some(files) = files
            && let unknown = layout::queue_of_schedule(self.0.len() as u8)
            && let Some(next) = files.scan(&layout::queued(unknown, &[], i64::MIN)).next()
            && let Some((id, ..)) = layout::as_queued(next?.filed_key())
        {
            self.queue(id - layout::queue_of_schedule(0));
        }
        let mut queues = (0..).zip(&mut self.0);
        queues
            .try_for_each(|(id, queue)| queue.restore(layout::queue_of_schedule(id), group, files))
    }
}

/// Adds the queues' records for what a table is about to spill.
pub(crate) fn add_queue_records(table: &mut Table) {
    let changed = table.entries_since_spill().filter_map(|(record, value)| entry_of(record, value));
    for (id, Entry { time, key }) in Vec::from_iter(changed) {
        table.put(&layout::queued(layout::queue_of_schedule(id), &key, time), &[]);
    }
}

impl State {
    /// The first byte of the names of a schedule's records. The key follows it.
    pub const fn schedule_prefix(schedule: u8) -> u8 {
        layout::SCHEDULED | schedule
    }

    #[inline]
    pub fn scheduled(&mut self, schedule: u8, key: &[u8]) -> Option<&[u8]> {
        let group = self.index_of_key(key);
        self.get_builtin(group, &[&[Self::schedule_prefix(schedule)], key])
    }

    /// Writes a key's record, or removes it if `value` is `None`.
    #[inline]
    pub fn put_scheduled(&mut self, schedule: u8, key: &[u8], value: Option<&[u8]>) {
        let group = self.index_of_key(key);
        let record = self.take_record_name(&[&[Self::schedule_prefix(schedule)], key]);
        self.fetch(group, &record);
        let table = &mut self.groups[group].table;
        let old = table.get_with_origin(&record).map(|(old, is_filed)| (time_of(old), is_filed));
        let ((old, is_filed), new) = (old.unwrap_or_default(), value.and_then(time_of));
        if let Some(old) = old.filter(|_| is_filed) {
            table.remove(&layout::queued(layout::queue_of_schedule(schedule), key, old));
        }
        if old != new || is_filed {
            let queue = self.schedules.queue(schedule);
            old.into_iter().for_each(|time| _ = queue.remove(&Entry::new(time, key)));
            new.into_iter().for_each(|time| queue.insert(Entry::new(time, key)));
        }
        self.change(&mut None, group, &record, value);
        self.record_name = record;
    }

    /// The time and the key of the earliest record. Ties go by key.
    #[inline]
    pub fn first_scheduled(&mut self, schedule: u8) -> Option<(i64, &[u8])> {
        while let Some(group) = self.schedules.queue(schedule).group_to_read()
            && self.failure.is_none()
        {
            self.read_scheduled(schedule, group).unwrap_or_else(|error| self.fail(error));
        }
        let first = self.schedules.0[usize::from(schedule)].first();
        first.filter(|_| self.failure.is_none()).map(|entry| (entry.time, &*entry.key))
    }

    /// Reads the next of one group's entries from its files, with their records.
    #[cold]
    fn read_scheduled(&mut self, schedule: u8, group: usize) -> io::Result<()> {
        let (id, queue) = (layout::queue_of_schedule(schedule), usize::from(schedule));
        let files = self.groups[group].files.as_ref().ok_or_else(crate::files::damaged)?;
        for queued in self.schedules.0[queue].read(id, files)? {
            let (queued, _) = queued.split();
            let entry = Entry::of(id, queued).filter(|_| !self.groups[group].table.knows(queued));
            let Some(entry) = entry else { continue };
            let record = self.take_record_name(&[&[Self::schedule_prefix(schedule)], &entry.key]);
            // A restore that spills halfway leaves entries for records that it has replaced since.
            match self.get(group, &record).and_then(time_of) == Some(entry.time) {
                true => self.schedules.0[queue].insert(entry),
                false => self.groups[group].table.remove(queued),
            }
            self.record_name = record;
        }
        Ok(())
    }
}

#[inline]
fn time_of(value: &[u8]) -> Option<i64> {
    Some(i64::from_le_bytes(*value.first_chunk()?)).filter(|time| *time != UNSCHEDULED)
}

/// The schedule and the key, if the record is one of a schedule.
#[inline]
fn key_of(record: &[u8]) -> Option<(u8, &[u8])> {
    let (prefix, key) = layout::as_builtin_record(record)?.split_first()?;
    Some((prefix.checked_sub(layout::SCHEDULED)?, key))
}

fn entry_of(record: &[u8], value: &[u8]) -> Option<(u8, Entry)> {
    let (id, key) = key_of(record)?;
    Some((id, Entry::new(time_of(value)?, key)))
}

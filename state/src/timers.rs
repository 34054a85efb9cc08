//! The timers of a user's bolt. Each is a record, and a [`Queue`] orders them by when they are due.

use std::collections::HashSet;
use std::io;

use gale_tuple::{Encode, Reader, Time, write};

use crate::files::GroupFiles;
use crate::queue::{Entry, Queue};
use crate::table::Table;
use crate::{Stamp, State, layout};

const TIMERS_AT_ONCE: usize = 2048;

/// A timer's time domain: whether it waits for the watermark or for the wall clock. The number is
/// the id of its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimerDomain {
    Event = 0,
    Wall = 1,
}

/// A timer that has been taken out of state.
#[derive(Debug)]
pub struct Fired {
    /// The key's fields, and then `due` and `is_event_time`.
    pub row: Vec<u8>,
    pub stamp: Stamp,
}

/// When a timer fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Firing {
    WhenDue,
    /// The timer was set when the input ended, and so fires whatever its time.
    AtOnce,
}

#[derive(Debug, Default)]
pub(super) struct Timers {
    /// By `Firing`, and then by `TimerDomain`.
    queues: [[Queue; 2]; 2],
    /// Set while the timers that were left at the end of input are firing. A timer that is set
    /// meanwhile has this number in its record, which tells it from those.
    ending: Option<i64>,
}

impl Timers {
    pub fn bytes(&self) -> usize {
        self.queues.iter().flatten().map(Queue::bytes).sum()
    }

    /// Adds a record to its queue or removes it, if the record is a timer's.
    #[inline]
    pub fn index(&mut self, record: &[u8], value: Option<&[u8]>) {
        let Some((clock, key, due)) = layout::as_timer(record) else { return };
        let (entry, firing) = (Entry::new(due.0, key), value.map(|value| self.firing_of(value)));
        for each in [Firing::WhenDue, Firing::AtOnce].into_iter().filter(|it| Some(*it) != firing) {
            self.queue(each, clock).remove(&entry);
        }
        if let Some(firing) = firing {
            self.queue(firing, clock).insert(entry);
        }
    }

    /// Drops a table's timers from memory, since its group's files now have them.
    pub fn evict(&mut self, group: usize, table: &Table) {
        for (id, queue) in self.queues.iter_mut().flat_map(|queues| (0..).zip(queues)) {
            queue.evict(id, group, table.entries().filter_map(|(record, _)| Entry::of(id, record)));
        }
    }

    pub fn restore(&mut self, group: usize, files: Option<&GroupFiles>) -> io::Result<()> {
        let mut queues = (0..).zip(&mut self.queues[Firing::WhenDue as usize]);
        queues.try_for_each(|(id, queue)| queue.restore(id, group, files))
    }

    fn queue(&mut self, firing: Firing, clock: TimerDomain) -> &mut Queue {
        &mut self.queues[firing as usize][clock as usize]
    }

    fn firing_of(&self, value: &[u8]) -> Firing {
        let mut reader = Reader::new(value);
        match self.ending {
            Some(ending) if reader.skip().and_then(|_| reader.read()) != Ok(ending) => {
                Firing::AtOnce
            }
            _ => Firing::WhenDue,
        }
    }
}

impl State {
    /// No timer is due before this time.
    pub fn next_timer(&self, clock: TimerDomain) -> Option<Time> {
        self.timers.queues[Firing::WhenDue as usize][clock as usize].earliest().map(Time)
    }

    /// Removes some timers that are due.
    pub fn take_timers(&mut self, clock: TimerDomain, now: Time) -> Vec<Fired> {
        self.take_batch(Firing::WhenDue, clock, now)
    }

    /// Like `take_timers` at the end of input, for every timer that was set at the first such call.
    /// Timers that those set in turn wait for their time, so that a repeating timer cannot keep the
    /// task from ending.
    pub fn take_last_timers(&mut self) -> Vec<Fired> {
        if self.timers.ending.is_none() {
            self.timers.queues.swap(Firing::WhenDue as usize, Firing::AtOnce as usize);
            self.timers.ending = Some(Time::now().0);
        }
        let clocks = [TimerDomain::Event, TimerDomain::Wall].into_iter();
        let mut batches =
            clocks.map(|clock| self.take_batch(Firing::AtOnce, clock, Time(i64::MAX)));
        let fired = batches.find(|fired| !fired.is_empty()).unwrap_or_default();
        self.timers.ending.take_if(|_| fired.is_empty());
        fired
    }

    /// The value for the record of a timer that is being set. `watermark` is that of the input
    /// which sets an event-time timer.
    pub(super) fn timer_value(
        &mut self,
        group: usize,
        record: &[u8],
        due: Time,
        watermark: Option<i64>,
    ) -> Vec<u8> {
        let mut value = Vec::new();
        if watermark.is_none() && self.timers.ending.is_none() {
            return value;
        }
        self.fetch(group, record);
        let old = self.groups[group].table.get(record);
        // What the timer emits is as late as the input that set it, unless an on-time input has set it too.
        let passed = watermark.min(Some(old.map_or(i64::MAX, watermark_of)));
        let passed = passed.filter(|passed| *passed > due.0);
        let is_new = old.is_none_or(|old| self.timers.firing_of(old) == Firing::WhenDue);
        let ending = self.timers.ending.filter(|_| is_new);
        if passed.is_some() || ending.is_some() {
            passed.encode(&mut value);
        }
        ending.into_iter().for_each(|ending| write::int(&mut value, ending));
        value
    }

    /// Removes the leading timers that can fire in one call. No two have the same key, since the
    /// first may cancel the second or set a timer that comes before the second.
    fn take_batch(&mut self, firing: Firing, clock: TimerDomain, now: Time) -> Vec<Fired> {
        let (mut fired, mut keys) = (Vec::new(), HashSet::new());
        while fired.len() < TIMERS_AT_ONCE && self.failure.is_none() {
            let queue = self.timers.queue(firing, clock);
            if queue.earliest().is_none_or(|due| due > now.0) {
                break;
            }
            if let Some(group) = queue.group_to_read() {
                self.read_timers(firing, clock, group).unwrap_or_else(|error| self.fail(error));
                continue;
            }
            match queue.first().filter(|timer| keys.insert(timer.key.to_vec())).cloned() {
                Some(timer) => fired.push(self.fire(clock, &timer.key, Time(timer.time))),
                None => break,
            }
        }
        fired
    }

    /// Reads the next of one group's timers from its files.
    fn read_timers(&mut self, firing: Firing, clock: TimerDomain, group: usize) -> io::Result<()> {
        let group = &mut self.groups[group];
        let files = group.files.as_ref().ok_or_else(crate::files::damaged)?;
        for record in self.timers.queue(firing, clock).read(clock as u8, files)? {
            let (key, filed) = record.split();
            if !group.table.knows(key) && self.timers.firing_of(filed) == firing {
                group.table.cache(key, Some(filed));
            }
            if let Some(value) = group.table.get(key) {
                self.timers.index(key, Some(value));
            }
        }
        Ok(())
    }

    fn fire(&mut self, clock: TimerDomain, key: &[u8], due: Time) -> Fired {
        let (group, record) = (self.index_of_key(key), layout::timer(clock, key, due));
        let value = self.groups[group].table.get(&record);
        let watermark = value.map_or(due.0, watermark_of).max(due.0);
        self.set(group, &record, None);
        let (mut fields, mut row) = (Reader::new(key), Vec::new());
        write::list(&mut row, fields.list().unwrap_or(0) + 2);
        row.extend_from_slice(fields.rest());
        write::time(&mut row, due);
        write::bool(&mut row, clock == TimerDomain::Event);
        let sequence = crate::key::hash_all(key) as i64;
        let stamp = match clock {
            TimerDomain::Event => Stamp { time: due.0, sequence, watermark, ..Stamp::NONE },
            TimerDomain::Wall => Stamp::NONE,
        };
        Fired { row, stamp }
    }
}

/// The watermark that had already passed a timer when it was set, or `NEVER`.
fn watermark_of(value: &[u8]) -> i64 {
    Reader::new(value).read().unwrap_or(Stamp::NEVER)
}

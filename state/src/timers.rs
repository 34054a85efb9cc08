//! The index of a task's timers, by when they are due.
//!
//! The index has the timers that are in tables. A key group's files have their timers in order, so
//! the index also notes the first of those that it has not read, and reads on when that one is next.

use std::collections::{BTreeSet, HashSet};
use std::io;

use gale_tuple::{Encode, Reader, Time, write};

use super::{State, files, layout};
use crate::Stamp;

/// The memory that a timer takes in the index, beyond its key.
const TIMER_BYTES: usize = 96;

const TIMERS_AT_ONCE: usize = 2048;

/// How many of one key group's timers are read from its files at a time, unless they are large.
const READ_AHEAD: usize = 128;
const READ_AHEAD_BYTES: usize = 16 << 10;

/// A timer's time domain: whether it waits for the watermark or for the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimerDomain {
    Event = 0,
    Wall = 1,
}

const CLOCKS: [TimerDomain; 2] = [TimerDomain::Event, TimerDomain::Wall];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Timer {
    due: Time,
    /// The index of the key's group.
    group: usize,
    key: Box<[u8]>,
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

/// Invariant: each of the queue's timers is in `cached`, or is in its group's files no earlier
/// than that group's entry in `unread`.
#[derive(Debug, Default)]
struct Queue {
    cached: BTreeSet<Timer>,
    /// At most one entry for each key group, with the key as the files have it. The timer itself
    /// may have been cancelled since.
    unread: BTreeSet<Timer>,
}

#[derive(Debug, Default)]
pub(super) struct Timers {
    /// By `Firing`, and then by `TimerDomain`.
    queues: [[Queue; 2]; 2],
    /// Set while the timers that were left at the end of input are firing. A timer that is set
    /// meanwhile has this number in its record, which tells it from those.
    ending: Option<i64>,
    pub bytes: usize,
}

impl Timer {
    fn of(group: usize, record: &[u8]) -> Option<(TimerDomain, Self)> {
        let (clock, key, due) = layout::as_timer(record)?;
        Some((clock, Self { due, group, key: key.into() }))
    }

    fn bytes(&self) -> usize {
        TIMER_BYTES + self.key.len()
    }
}

impl Queue {
    fn next_due(&self) -> Option<Time> {
        self.cached.first().into_iter().chain(self.unread.first()).map(|timer| timer.due).min()
    }
}

impl Timers {
    /// Adds a record to the index or removes it, if the record is a timer's.
    #[inline]
    pub fn index(&mut self, group: usize, record: &[u8], value: Option<&[u8]>) {
        let Some((clock, timer)) = Timer::of(group, record) else { return };
        self.remove(clock, &timer);
        if let Some(value) = value {
            self.bytes += timer.bytes();
            self.queues[self.firing_of(value) as usize][clock as usize].cached.insert(timer);
        }
    }

    /// Drops the timers among `records` from memory, since their group's files now have them.
    pub fn evict<'a>(&mut self, group: usize, records: impl Iterator<Item = &'a [u8]>) {
        let mut firsts: [[Option<Timer>; 2]; 2] = Default::default();
        for record in records {
            if let Some((clock, timer)) = Timer::of(group, record)
                && let Some(firing) = self.remove(clock, &timer)
            {
                let first = &mut firsts[firing as usize][clock as usize];
                let filed = Timer::of(group, &files::filed_key(record)).map(|(_, filed)| filed);
                *first = first.take().into_iter().chain(filed).min();
            }
        }
        let queues = self.queues.iter_mut().flatten().zip(firsts.into_iter().flatten());
        for (queue, first) in queues.filter(|(_, first)| first.is_some()) {
            let earlier = queue.unread.extract_if(.., |timer| timer.group == group);
            let first = earlier.chain(first).min();
            queue.unread.extend(first);
        }
    }

    fn remove(&mut self, clock: TimerDomain, timer: &Timer) -> Option<Firing> {
        let firing = [Firing::WhenDue, Firing::AtOnce]
            .into_iter()
            .find(|firing| self.queues[*firing as usize][clock as usize].cached.remove(timer))?;
        self.bytes -= timer.bytes();
        Some(firing)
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
        self.timers.queues[Firing::WhenDue as usize][clock as usize].next_due()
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
        let mut batches =
            CLOCKS.iter().map(|clock| self.take_batch(Firing::AtOnce, *clock, Time(i64::MAX)));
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

    /// Notes the first timers in the files of a group that has been restored.
    pub(super) fn find_filed_timers(&mut self, group: usize) -> io::Result<()> {
        let Some(files) = &self.groups[group].files else { return Ok(()) };
        for clock in CLOCKS {
            let first =
                files.scan(&layout::timer(clock, &[], Time(i64::MIN))).next().transpose()?;
            let first = first.and_then(|record| Timer::of(group, record.filed_key()));
            let queue = &mut self.timers.queues[Firing::WhenDue as usize][clock as usize];
            queue.unread.retain(|timer| timer.group != group);
            queue.unread.extend(first.filter(|(own, _)| *own == clock).map(|(_, timer)| timer));
        }
        Ok(())
    }

    /// Removes the leading timers that can fire in one call. No two have the same key, since the
    /// first may cancel the second or set a timer that comes before the second.
    fn take_batch(&mut self, firing: Firing, clock: TimerDomain, now: Time) -> Vec<Fired> {
        let (mut fired, mut keys) = (Vec::new(), HashSet::new());
        while fired.len() < TIMERS_AT_ONCE && self.failure.is_none() {
            let queue = &mut self.timers.queues[firing as usize][clock as usize];
            if queue.next_due().is_none_or(|due| due > now) {
                break;
            }
            let is_next = |cached: &&Timer| queue.unread.first().is_none_or(|it| *cached < it);
            match queue.cached.first().filter(is_next).cloned() {
                Some(timer) if !keys.insert(timer.key.clone()) => break,
                Some(timer) => fired.push(self.fire(clock, timer)),
                None => {
                    let from = queue.unread.pop_first();
                    if let Some(Err(error)) = from.map(|it| self.read_timers(firing, clock, it)) {
                        self.fail(error);
                    }
                }
            }
        }
        fired
    }

    /// Reads the next of one group's timers from its files.
    fn read_timers(&mut self, firing: Firing, clock: TimerDomain, from: Timer) -> io::Result<()> {
        let (group, mut bytes) = (&mut self.groups[from.group], 0);
        let Some(files) = &group.files else { return Ok(()) };
        for (count, record) in files.scan(&layout::timer(clock, &from.key, from.due)).enumerate() {
            let record = record?;
            let timer = Timer::of(from.group, record.filed_key()).filter(|(own, _)| *own == clock);
            let Some((_, timer)) = timer else { break };
            if count == READ_AHEAD || bytes > READ_AHEAD_BYTES {
                self.timers.queues[firing as usize][clock as usize].unread.insert(timer);
                break;
            }
            let (key, filed) = record.split();
            bytes += key.len();
            if !group.table.knows(key) && self.timers.firing_of(filed) == firing {
                group.table.cache(key, Some(filed));
            }
            if let Some(value) = group.table.get(key) {
                self.timers.index(from.group, key, Some(value));
            }
        }
        Ok(())
    }

    fn fire(&mut self, clock: TimerDomain, Timer { due, group, key }: Timer) -> Fired {
        let record = layout::timer(clock, &key, due);
        let watermark =
            self.groups[group].table.get(&record).map_or(due.0, watermark_of).max(due.0);
        self.set(group, &record, None);
        let (mut fields, mut row) = (Reader::new(&key), Vec::new());
        write::list(&mut row, fields.list().unwrap_or(0) + 2);
        row.extend_from_slice(fields.rest());
        write::time(&mut row, due);
        write::bool(&mut row, clock == TimerDomain::Event);
        let sequence = crate::key::hash_all(&key) as i64;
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

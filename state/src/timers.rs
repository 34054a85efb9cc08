//! The index of a task's timers, by when they are due.

use std::collections::{BTreeSet, HashSet};

use gale_tuple::{Reader, Time, write};

use super::{State, layout};
use crate::Stamp;

/// The memory that a timer takes in the index, beyond its key.
const TIMER_BYTES: usize = 96;

const TIMERS_AT_ONCE: usize = 2048;

/// A timer's time domain: whether it waits for the watermark or for the wall clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TimerDomain {
    Event,
    Wall,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Timer {
    pub clock: TimerDomain,
    pub due: Time,
    /// The index of the key's group.
    pub group: usize,
    pub key: Box<[u8]>,
}

/// A timer that has been taken out of state.
#[derive(Debug)]
pub struct Fired {
    /// The key's fields, and then `due` and `is_event_time`.
    pub row: Vec<u8>,
    pub stamp: Stamp,
}

#[derive(Debug, Default)]
pub(super) struct Timers {
    /// One set for each `TimerDomain`.
    waiting: [BTreeSet<Timer>; 2],
    /// The timers that fire whatever their time, because the input has ended.
    last: BTreeSet<Timer>,
    is_ending: bool,
    pub bytes: usize,
}

impl Timers {
    pub fn index(&mut self, timer: Timer, is_set: bool) {
        let (bytes, waiting) =
            (TIMER_BYTES + timer.key.len(), &mut self.waiting[timer.clock as usize]);
        let was_set = waiting.contains(&timer) || self.last.contains(&timer);
        if is_set && !was_set {
            self.bytes += bytes;
            waiting.insert(timer);
        } else if was_set && !is_set {
            self.bytes -= bytes;
            waiting.remove(&timer);
            self.last.remove(&timer);
        }
    }
}

impl State {
    pub fn next_timer(&self, clock: TimerDomain) -> Option<Time> {
        self.timers.waiting[clock as usize].first().map(|timer| timer.due)
    }

    /// Removes some timers that are due.
    pub fn take_timers(&mut self, clock: TimerDomain, now: Time) -> Vec<Fired> {
        let due = self.timers.waiting[clock as usize].iter().take_while(|timer| timer.due <= now);
        self.fire(first_batch(due))
    }

    /// Like `take_timers` at the end of input, for every timer that was set at the first such call.
    /// Timers that those set in turn wait for their time, so that a repeating timer cannot keep the
    /// task from ending.
    pub fn take_last_timers(&mut self) -> Vec<Fired> {
        let Timers { waiting, last, is_ending, .. } = &mut self.timers;
        if !*is_ending {
            waiting.iter_mut().for_each(|timers| last.append(timers));
        }
        *is_ending = !last.is_empty();
        let first = first_batch(last.iter());
        self.fire(first)
    }

    /// Returns `None` if the timer is not set. Otherwise returns the watermark that had already
    /// passed the timer when it was set, or `NEVER`.
    pub(super) fn timer_watermark(&self, group: usize, record: &[u8]) -> Option<i64> {
        Some(Reader::new(self.groups[group].table.get(record)?).read().unwrap_or(Stamp::NEVER))
    }

    fn fire(&mut self, timers: Vec<Timer>) -> Vec<Fired> {
        let fired = |Timer { clock, due, group, key }| {
            let record = layout::timer(clock, &key, due);
            let watermark = self.timer_watermark(group, &record).unwrap_or(due.0).max(due.0);
            self.set(group, &record, None);
            let (mut fields, mut row) = (Reader::new(&key), Vec::new());
            write::list(&mut row, fields.list().unwrap_or(0) + 2);
            row.extend_from_slice(fields.rest());
            write::time(&mut row, due);
            write::bool(&mut row, clock == TimerDomain::Event);
            let sequence = crate::key::hash_all(&key) as i64;
            let stamp = if clock == TimerDomain::Event {
                Stamp { time: due.0, sequence, watermark, ..Stamp::NONE }
            } else {
                Stamp::NONE
            };
            Fired { row, stamp }
        };
        timers.into_iter().map(fired).collect()
    }
}

/// The leading timers that can fire in one call. No two have the same key, since the first may
/// cancel the second or set a timer that comes before the second.
fn first_batch<'a>(timers: impl Iterator<Item = &'a Timer>) -> Vec<Timer> {
    let mut keys = HashSet::new();
    timers.take(TIMERS_AT_ONCE).take_while(|timer| keys.insert(&timer.key)).cloned().collect()
}

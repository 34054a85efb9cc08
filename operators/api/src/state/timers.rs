//! The index of a task's timers, by when they are due.

use std::collections::{BTreeSet, HashSet};

use gale_tuple::{Reader, Time, write};

use super::{State, cells};

/// What a timer takes in the index, beyond its key.
const TIMER_BYTES: usize = 96;

const TIMERS_AT_ONCE: usize = 2048;

/// What a timer waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clock {
    Event,
    Wall,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Timer {
    pub clock: Clock,
    pub due: Time,
    /// Its group's index.
    pub group: usize,
    pub key: Box<[u8]>,
}

/// A timer that has been taken out of state.
#[derive(Debug)]
pub struct Fired {
    /// Its key's fields, `due` and `is_event_time`.
    pub row: Vec<u8>,
    /// For one in event time, that time and a number that tells its key from others.
    pub event: Option<(Time, i64)>,
}

#[derive(Debug, Default)]
pub(super) struct Timers {
    /// For each `Clock`.
    waiting: [BTreeSet<Timer>; 2],
    /// Those that fire whatever their time, because the input has ended.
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
    pub fn next_timer(&self, clock: Clock) -> Option<Time> {
        self.timers.waiting[clock as usize].first().map(|timer| timer.due)
    }

    /// Removes some timers that are due. In event time no two are of one key, so that any which
    /// they set fire in their turn however far the watermark has leapt.
    pub fn take_timers(&mut self, clock: Clock, now: Time) -> Vec<Fired> {
        let (waiting, mut keys) = (self.timers.waiting[clock as usize].iter(), HashSet::new());
        let due = waiting
            .take_while(|it| it.due <= now && (clock == Clock::Wall || keys.insert(&it.key)));
        self.fire(due.take(TIMERS_AT_ONCE).cloned().collect())
    }

    /// The same at the end of input, for those that were set when it was first called. Any that
    /// they set in turn wait for their time, so that one that repeats cannot keep it from ending.
    pub fn take_last_timers(&mut self) -> Vec<Fired> {
        let Timers { waiting, last, is_ending, .. } = &mut self.timers;
        if !*is_ending {
            waiting.iter_mut().for_each(|timers| last.append(timers));
        }
        *is_ending = !last.is_empty();
        let first = last.iter().take(TIMERS_AT_ONCE).cloned().collect();
        self.fire(first)
    }

    fn fire(&mut self, timers: Vec<Timer>) -> Vec<Fired> {
        let fired = |Timer { clock, due, group, key }| {
            self.set(group, &cells::timer(clock, &key, due), None);
            let (mut fields, mut row) = (Reader::new(&key), Vec::new());
            write::list(&mut row, fields.list().unwrap_or(0) + 2);
            row.extend_from_slice(fields.rest());
            write::time(&mut row, due);
            write::bool(&mut row, clock == Clock::Event);
            let event = (clock == Clock::Event).then(|| (due, crate::key::hash_all(&key) as i64));
            Fired { row, event }
        };
        timers.into_iter().map(fired).collect()
    }
}

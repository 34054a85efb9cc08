//! The tuples that wait for the watermark, in the order of their times and then of their keys.
//!
//! They are in map 1, where each value is the index of an input and an [`Event`].
//! Most tuples wait only for a moment, so the latest stay in memory until a snapshot needs them.

use std::collections::VecDeque;

use gale_state::State;
use gale_tuple::{Reader, write};
use smallvec::SmallVec;

use crate::field_mapping::FieldMapping;
use crate::keyed_process::{BufferedEvent, Event, ExpiringMap, Key};

/// The most that the latest tuples take, unless the budget allows less.
const LATEST_BYTES: usize = 4 << 20;

/// A tuple that belongs further back among the latest than this goes straight to the map.
const MOST_SHIFTED: usize = 64;

pub struct WaitingTuple {
    pub input: usize,
    pub event: BufferedEvent,
}

/// The tuples of one key and time.
pub type Tied = SmallVec<[WaitingTuple; 1]>;

pub struct Waiting {
    map: ExpiringMap,
    /// In the order of their times. Those of the first time are also in the order of their keys, once
    /// `sorted_time` is that time.
    latest: VecDeque<(Key, WaitingTuple)>,
    sorted_time: Option<i64>,
    latest_bytes: usize,
    /// A reusable buffer for a value in state.
    value: Vec<u8>,
}

impl WaitingTuple {
    fn time(&self) -> i64 {
        self.event.stamp.time
    }
}

fn bytes_of((key, tuple): &(Key, WaitingTuple)) -> usize {
    size_of::<(Key, WaitingTuple)>() + key.len() + tuple.event.bytes()
}

impl Waiting {
    pub fn new() -> Self {
        let (latest, sorted_time, latest_bytes, value) = Default::default();
        Self { map: ExpiringMap::new(1, 1), latest, sorted_time, latest_bytes, value }
    }

    pub fn upgrade(&mut self, state: &mut State) {
        self.map.upgrade_places(state);
    }

    /// Gives the stored tuples their new fields, and the new indexes of their inputs.
    pub fn remap(
        &mut self,
        state: &mut State,
        mapping: &FieldMapping,
        input_of: impl Fn(usize) -> usize,
    ) {
        self.map.rewrite(state, |value, out| {
            let mut value = Reader::new(value);
            write::int(out, input_of(value.read()?) as i64);
            Event::remap(value.rest(), mapping, out)
        });
    }

    pub fn stored_rows(&mut self, state: &mut State, key: &[u8]) -> Vec<Box<[u8]>> {
        let rows = self.map.values(state, key).into_iter().filter_map(|(_, value)| {
            let value = &mut Reader::new(&value);
            value.skip().and_then(|_| BufferedEvent::load(value)).ok()
        });
        rows.map(|event| event.row).collect()
    }

    #[inline]
    pub fn next_due(&self, state: &mut State) -> Option<i64> {
        let latest = self.latest.front().map(|(_, tuple)| tuple.time() + 1);
        self.map.next_due(state).into_iter().chain(latest).min()
    }

    #[inline]
    pub fn push(&mut self, state: &mut State, key: &[u8], tuple: WaitingTuple) {
        let later = self.latest.iter().rev().take_while(|(_, it)| it.time() > tuple.time());
        let shifted = later.take(MOST_SHIFTED).count();
        if shifted == MOST_SHIFTED {
            return self.store(state, key, &tuple);
        }
        self.sorted_time.take_if(|time| *time == tuple.time());
        let entry = (Key::from_slice(key), tuple);
        self.latest_bytes += bytes_of(&entry);
        self.latest.insert(self.latest.len() - shifted, entry);
        if self.latest_bytes > LATEST_BYTES.min(state.cache_allowance() / 4) {
            self.save(state);
        }
    }

    /// Removes the first tuple with all others of its key and time, in the order in which to match them.
    #[inline]
    pub fn take_next(&mut self, state: &mut State) -> Option<(Key, i64, Tied)> {
        self.sort_first_time();
        let latest = self.latest.front().map(|(key, tuple)| (tuple.time(), &key[..]));
        let stored = self.map.first(state);
        let (time, key) = stored.into_iter().chain(latest).min()?;
        let (is_stored, key, mut all) =
            (stored == Some((time, key)), Key::from_slice(key), Tied::new());
        while is_stored
            && self.map.take_first(state, &key, |it| it.time == time, &mut self.value).is_some()
        {
            let value = &mut Reader::new(&self.value);
            match value.read().and_then(|input| Ok((input, BufferedEvent::load(value)?))) {
                Ok((input, event)) => all.push(WaitingTuple { input, event }),
                Err(error) => state.report_malformed(error),
            }
        }
        if is_stored && all.is_empty() {
            state.report_malformed("a key that is due has no entry");
        }
        while let Some(entry) = self.latest.pop_front_if(|it| it.1.time() == time && it.0 == key) {
            self.latest_bytes -= bytes_of(&entry);
            all.push(entry.1);
        }
        all.sort_by(|a, b| {
            (a.input, a.event.stamp, &a.event.row).cmp(&(b.input, b.event.stamp, &b.event.row))
        });
        Some((key, time, all))
    }

    /// Moves the latest tuples to the map.
    pub fn save(&mut self, state: &mut State) {
        while let Some((key, tuple)) = self.latest.pop_front() {
            self.store(state, &key, &tuple);
        }
        self.latest_bytes = 0;
    }

    fn sort_first_time(&mut self) {
        let time = self.latest.front().map(|(_, tuple)| tuple.time());
        if std::mem::replace(&mut self.sorted_time, time) == time {
            return;
        }
        let tied = self.latest.iter().take_while(|(_, it)| Some(it.time()) == time).count();
        if self.latest.as_slices().0.len() < tied {
            self.latest.make_contiguous();
        }
        self.latest.as_mut_slices().0[..tied].sort_unstable_by(|a, b| a.0.cmp(&b.0));
    }

    fn store(&mut self, state: &mut State, key: &[u8], tuple: &WaitingTuple) {
        self.value.clear();
        write::int(&mut self.value, tuple.input as i64);
        tuple.event.save(&mut self.value);
        self.map.push(state, key, (tuple.time(), 0), &self.value);
    }
}

//! The as-of join, which Flink calls a temporal join.
//!
//! Tuples of both sides wait for the watermark, in maps 1 and 2, and are then taken in order of time.
//! A right tuple becomes a version of its key in map 3, which is where the left tuples look, and the
//! versions before it are dropped. At the end of input none is dropped, since the watermark has not
//! passed them and a later run may go on. Each value is an [`Event`]. That of a delete is
//! followed by [`DELETED`].

use gale_operator::{Evolution, Output, StateSchema};
use gale_state::State;
use gale_tuple::{DecodeError, Value};

use super::pair::PairEmitter;
use super::{Join, SIDES, check_sides};
use crate::builtin::BuiltinBolt;
use crate::inputs::{as_value, has_null};
use crate::keyed_process::{
    Event, ExpiringMap, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple, Place,
};

/// Indexes into `maps`.
const LEFT: usize = 0;
const RIGHT: usize = 1;
const CURRENT: usize = 2;

/// The byte after the row of a delete. It is not MessagePack, so it cannot be part of the row.
const DELETED: u8 = 0xc1;

/// The row of an event, and whether it is deleted.
fn split(row: &[u8]) -> (&[u8], bool) {
    let whole = row
        .last()
        .filter(|it| **it == DELETED)
        .and_then(|_| gale_tuple::Reader::new(row).skip().ok());
    whole.map_or((row, false), |whole| (whole, whole.len() < row.len()))
}

pub struct AsOfJoin {
    /// How much earlier than the left tuple the right one may be. Without it, no version expires.
    before: Option<i64>,
    keeps_missing: bool,
    pub emitter: PairEmitter,
    config: KeyedProcessConfig,
    maps: [ExpiringMap; 3],
    /// Reusable buffers: for the entry that is due, for its key's current version, and for a pair's row.
    value: Vec<u8>,
    current: Vec<u8>,
    pair: Vec<u8>,
}

impl AsOfJoin {
    pub fn new(
        before: Option<i64>,
        keeps_missing: bool,
        emitter: PairEmitter,
        config: KeyedProcessConfig,
    ) -> Self {
        let maps = [(1, 0), (2, 0), (3, before.unwrap_or(0))];
        let maps = maps.map(|(id, wait)| ExpiringMap::new(id, wait + 1));
        let (value, current, pair) = Default::default();
        Self { before, keeps_missing, emitter, config, maps, value, current, pair }
    }

    /// When the first entry is due, and its map. A left tuple meets a version of its own time, and
    /// one that is just `before` old.
    fn first_due(&self, state: &mut State, expires: bool) -> Option<(i64, usize)> {
        let maps =
            [RIGHT, LEFT].into_iter().chain(self.before.filter(|_| expires).map(|_| CURRENT));
        maps.filter_map(|map| Some((self.maps[map].next_due(state)?, map))).min_by_key(|it| it.0)
    }

    fn fire_first(&mut self, state: &mut State, expires: bool, out: &mut Output) {
        let Some((_, map)) = self.first_due(state, expires) else { return };
        let Some((key, _)) = self.maps[map].take_next(state, &mut self.value) else { return };
        let result = match map {
            LEFT => self.emit_left(state, &key, out),
            RIGHT => self.take_version(state, &key, expires),
            _ => Ok(()),
        };
        result.unwrap_or_else(|error| state.report_malformed(error));
    }

    fn take_version(
        &mut self,
        state: &mut State,
        key: &[u8],
        expires: bool,
    ) -> Result<(), DecodeError> {
        let (versions, Event { stamp, row }) = (&mut self.maps[CURRENT], Event::read(&self.value)?);
        let serial = stamp.lineage.0 as i64 ^ i64::MIN;
        let place = Place { time: stamp.time, sequence: stamp.sequence, serial };
        // Between two versions of one place, the order in which they have arrived must not decide.
        let floor = versions.read_floor(state, key, &place, &mut self.current);
        let current = floor.map(|_| Event::read(&self.current)).transpose()?.map(|it| it.row);
        let is_wanted = match (split(row), current.map(split)) {
            // A key may have several rows, of which only the latest is a version.
            ((deleted, true), current) => current == Some((deleted, false)),
            (_, Some((current, false))) => floor != Some(place) || current < row,
            _ => true,
        };
        if !is_wanted && floor != Some(place) {
            return Ok(());
        } else if is_wanted {
            versions.put(state, key, &place, &self.value);
        }
        while expires
            && versions.take_first(state, key, |it| *it < place, &mut self.current).is_some()
        {
        }
        Ok(())
    }

    fn emit_left(
        &mut self,
        state: &mut State,
        key: &[u8],
        out: &mut Output,
    ) -> Result<(), DecodeError> {
        let left = Event::read(&self.value)?;
        let last = Place { time: left.stamp.time, sequence: i64::MAX, serial: i64::MAX };
        let found = self.maps[CURRENT].read_floor(state, key, &last, &mut self.current);
        let found = found.filter(|it| self.before.is_none_or(|most| last.time - it.time <= most));
        let right =
            found.map(|_| Event::read(&self.current)).transpose()?.filter(|it| !split(it.row).1);
        let mut emit =
            |right| self.emitter.emit([Some(left.row), right], left.stamp, &mut self.pair, out);
        if !right.is_some_and(|it| emit(Some(it.row))) && self.keeps_missing {
            emit(None);
        }
        Ok(())
    }
}

impl KeyedProcessFunction for AsOfJoin {
    const MAPS: &'static [u8] = &[1, 2];

    fn of_state(schema: &StateSchema) -> Option<Self> {
        match Join::of_schema(schema)? {
            Join::AsOf(join) => Some(join),
            _ => None,
        }
    }

    fn config(&self) -> &KeyedProcessConfig {
        &self.config
    }

    fn process_tuple(&mut self, state: &mut State, tuple: KeyedTuple<'_>, _: &mut Output) {
        let KeyedTuple { input, op, row, key, stamp, .. } = tuple;
        if input == LEFT || !has_null(key) {
            self.value.clear();
            Event { stamp, row }.save(&mut self.value);
            self.value.extend((op == gale_operator::Op::Delete).then_some(DELETED));
            self.maps[input.min(RIGHT)].push(state, key, (stamp.time, stamp.sequence), &self.value);
        }
    }

    fn max_delay(&self) -> i64 {
        // A version that expires causes nothing.
        1
    }

    fn next_due(&self, state: &mut State) -> Option<i64> {
        self.first_due(state, true).map(|(due, _)| due)
    }

    fn fire_next(&mut self, state: &mut State, out: &mut Output) {
        self.fire_first(state, true, out);
    }

    fn fires_at_end_of_input(&self) -> bool {
        true
    }

    fn next_due_at_end(&self, state: &mut State) -> Option<i64> {
        self.maps[LEFT].next_due(state).and(self.first_due(state, false)).map(|(due, _)| due)
    }

    fn fire_next_at_end(&mut self, state: &mut State, out: &mut Output) {
        self.fire_first(state, false, out);
    }

    fn evolution(&self, old: &Self) -> Result<Evolution, String> {
        check_sides(&self.config, &old.config)?;
        let mut evolution = Evolution::default();
        for (side, name) in SIDES.into_iter().enumerate() {
            let mapping = self.config.mapping(&old.config, Some(side))?;
            mapping.describe(&format!("the {name} tuples"), &mut evolution);
        }
        Ok(evolution)
    }

    fn migrate(&mut self, old: &Self, state: &mut State) -> Result<bool, String> {
        for (index, map) in self.maps.iter_mut().enumerate() {
            let mapping = self.config.mapping(&old.config, Some(index.min(RIGHT)))?;
            if !mapping.is_identity {
                map.rewrite(state, |value, out| {
                    Event::remap(value, &mapping, out)?;
                    out.extend(split(Event::read(value)?.row).1.then_some(DELETED));
                    Ok(())
                });
            }
        }
        // A version may now expire sooner, but that emits nothing.
        Ok(false)
    }

    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)> {
        let mut rows = |map: usize| {
            let fields = &self.config.inputs[map.min(RIGHT)].fields;
            let values = self.maps[map].values(state, key).into_iter();
            Vec::from_iter(values.filter_map(|(_, it)| {
                Some(as_value(
                    Some(Event::read(&it).ok()?.row).filter(|row| !split(row).1)?,
                    fields,
                ))
            }))
        };
        vec![(SIDES[LEFT], rows(LEFT)), (SIDES[RIGHT], [rows(CURRENT), rows(RIGHT)].concat())]
    }
}

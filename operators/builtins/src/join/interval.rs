//! The interval join. Maps 1 and 2 hold the left and the right tuples for which a partner may still
//! come. Each value is an [`Event`], and then whether it has had a partner.

use gale_operator::{Evolution, Output, StateSchema};
use gale_state::State;
use gale_tuple::abi::Input;
use gale_tuple::{DecodeError, Value, write};

use super::pair::{PairEmitter, paired};
use super::{Join, SIDES, check_sides};
use crate::builtin::BuiltinBolt;
use crate::emit::just_before;
use crate::inputs::{as_value, has_null};
use crate::keyed_process::{
    Event, ExpiringMap, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple,
};
use crate::time::duration::{in_words, seconds};

pub struct IntervalJoin {
    /// For each side, how much later than its tuple a partner may be.
    interval: [i64; 2],
    is_outer: [bool; 2],
    pub emitter: PairEmitter,
    config: KeyedProcessConfig,
    waiting: [ExpiringMap; 2],
    /// Reusable buffers for a value in state, and for a pair's row.
    value: Vec<u8>,
    pair: Vec<u8>,
}

const HAS_PARTNER: u8 = 0xc3;

/// Splits a value in state into its event and its last byte.
#[inline]
fn split(value: &mut [u8]) -> Result<(Event<'_>, &mut u8), DecodeError> {
    let (has_partner, event) = value.split_last_mut().ok_or(DecodeError::Truncated)?;
    Ok((Event::read(event)?, has_partner))
}

impl IntervalJoin {
    pub fn new(
        interval: [i64; 2],
        is_outer: [bool; 2],
        emitter: PairEmitter,
        config: KeyedProcessConfig,
    ) -> Self {
        let waiting = [0, 1].map(|side| ExpiringMap::new(1 + side as u8, interval[side] + 1));
        let (value, pair) = Default::default();
        Self { interval, is_outer, emitter, config, waiting, value, pair }
    }

    /// The start of the state's shape.
    pub fn rule(&self) -> String {
        format!("before {}, after {}", seconds(self.interval[1]), seconds(self.interval[0]))
    }
}

impl KeyedProcessFunction for IntervalJoin {
    const MAPS: &'static [u8] = &[1, 2];

    fn of_state(schema: &StateSchema) -> Option<Self> {
        match Join::of_schema(schema)? {
            Join::Interval(join) => Some(join),
            _ => None,
        }
    }

    fn config(&self) -> &KeyedProcessConfig {
        &self.config
    }

    fn process_tuple(
        &mut self,
        state: &mut State,
        KeyedTuple { input, row, key, stamp, .. }: KeyedTuple<'_>,
        out: &mut Output,
    ) {
        let (side, other) = if input == 0 { (0, 1) } else { (1, 0) };
        let times = stamp.time - self.interval[other]..=stamp.time + self.interval[side];
        let (mut has_partner, mut malformed) = (false, None);
        if !has_null(key) {
            self.waiting[other].visit(state, key, times, |_, value| {
                let Ok((found, flag)) = split(value).map_err(|error| malformed = Some(error))
                else {
                    return false;
                };
                let pair = paired(side, row, Some(found.row));
                let is_match = self.emitter.emit(pair, stamp.max(found.stamp), &mut self.pair, out);
                has_partner |= is_match;
                is_match && std::mem::replace(flag, HAS_PARTNER) != HAS_PARTNER
            });
        }
        malformed.into_iter().for_each(|error| state.report_malformed(error));
        self.value.clear();
        Event { stamp, row }.save(&mut self.value);
        write::bool(&mut self.value, has_partner);
        self.waiting[side].push(state, key, (stamp.time, 0), &self.value);
    }

    fn max_delay(&self) -> i64 {
        self.interval[0].max(self.interval[1]) + 1
    }

    fn next_due(&self, state: &mut State) -> Option<i64> {
        self.waiting.iter().filter_map(|map| map.next_due(state)).min()
    }

    fn fire_next(&mut self, state: &mut State, out: &mut Output) {
        let [left, right] = [0, 1].map(|side| self.waiting[side].next_due(state));
        let side = usize::from(left.is_none_or(|left| right.is_some_and(|right| right < left)));
        let taken = self.waiting[side].take_next(state, &mut self.value);
        let Some(due) = taken.and([left, right][side]).filter(|_| self.is_outer[side]) else {
            return;
        };
        match split(&mut self.value) {
            Ok((_, &mut HAS_PARTNER)) => {}
            Ok((event, _)) => {
                let stamp = just_before(due, event.stamp.sequence);
                self.emitter.emit(paired(side, event.row, None), stamp, &mut self.pair, out);
            }
            Err(error) => state.report_malformed(error),
        }
    }

    fn fires_at_end_of_input(&self) -> bool {
        self.is_outer.contains(&true)
    }

    fn upgrade(&mut self, state: &mut State) {
        self.waiting.iter_mut().for_each(|map| map.upgrade_places(state));
    }

    fn evolution(&self, old: &Self) -> Result<Evolution, String> {
        check_sides(&self.config, &old.config)?;
        let mut evolution = Evolution::default();
        for (side, name) in SIDES.into_iter().enumerate() {
            let what = format!("the {name} tuples");
            self.config.mapping(&old.config, Some(side))?.describe(&what, &mut evolution);
            if self.interval[side] != old.interval[side] {
                let wait = in_words(self.interval[side]);
                evolution.kept.push(format!("{what}, which now wait {wait} for a partner"));
            }
        }
        Ok(evolution)
    }

    fn migrate(&mut self, old: &Self, state: &mut State) -> Result<bool, String> {
        for (side, map) in self.waiting.iter_mut().enumerate() {
            let mapping = self.config.mapping(&old.config, Some(side))?;
            if !mapping.is_identity {
                map.rewrite(state, |value, out| {
                    let (has_partner, event) = value.split_last().ok_or(DecodeError::Truncated)?;
                    Event::remap(event, &mapping, out).map(|()| out.push(*has_partner))
                });
            }
        }
        Ok((0..2).any(|side| self.interval[side] < old.interval[side]))
    }

    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)> {
        let sides = SIDES.into_iter().zip(&mut self.waiting).zip(&self.config.inputs);
        let list = |((name, map), input): ((_, &mut ExpiringMap), &Input)| {
            let rows = map.values(state, key).into_iter().filter_map(|(_, mut value)| {
                Some(as_value(split(&mut value).ok()?.0.row, &input.fields))
            });
            (name, rows.collect())
        };
        sides.map(list).collect()
    }
}

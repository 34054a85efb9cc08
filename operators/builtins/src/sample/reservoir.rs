//! A sample of a fixed size for each key and period, by Vitter's Algorithm R.
//!
//! Map 1 counts each period's tuples. Map 2 holds the chosen tuples, with their indexes in the
//! reservoir as serials, so that a checkpoint writes only those that have been replaced.

use gale_operator::{Evolution, Options, Output, StateSchema, key};
use gale_state::State;
use gale_tuple::abi::Anchors;
use gale_tuple::{Field, Reader, Value, write};

use super::{Method, Sample, draw};
use crate::builtin::{BoltContext, BuiltinBolt, StateDescriptor};
use crate::emit::{emit_at, just_before};
use crate::inputs::{as_value, describe_fields};
use crate::keyed_process::{
    Event, ExpiringMap, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple, Place,
};
use crate::time::TimeDomain;
use crate::time::duration::{micros, seconds};

pub struct Reservoirs {
    pub config: KeyedProcessConfig,
    size: i64,
    every: Option<i64>,
    seed: u64,
    counts: ExpiringMap,
    chosen: ExpiringMap,
    /// A reusable buffer for a value in state.
    value: Vec<u8>,
}

impl Reservoirs {
    pub fn read(options: &mut Options<'_>, context: &BoltContext<'_>, seed: u64) -> Option<Self> {
        let size = |value: &Value| value.as_int().filter(|size| *size > 0);
        let size = options.typed("size", "a number of tuples", size);
        let (every, domain) = (
            options.typed("every", "a time such as `1m`", micros),
            TimeDomain::read(options).unwrap_or(TimeDomain::Event),
        );
        let config = KeyedProcessConfig::read(
            options,
            if every.is_some() { domain } else { TimeDomain::None },
            context,
        );
        Some(Self {
            config,
            size: size?,
            every,
            seed,
            counts: ExpiringMap::new(1, 0),
            chosen: ExpiringMap::new(2, 0),
            value: Vec::new(),
        })
    }

    pub fn state_descriptor(&self, fields: &[Field]) -> StateDescriptor {
        let every =
            self.every.map(|every| format!(" every {}", seconds(every))).unwrap_or_default();
        let shape = format!("reservoir of {}{every}, {}", self.size, describe_fields(fields));
        self.config.state_descriptor(shape, ", or write `time: arrival`")
    }
}

impl KeyedProcessFunction for Reservoirs {
    fn of_state(schema: &StateSchema) -> Option<Self> {
        let Method::Reservoir(reservoirs) = Sample::of_schema(schema)?.method else { return None };
        Some(*reservoirs)
    }

    fn config(&self) -> &KeyedProcessConfig {
        &self.config
    }

    fn process_tuple(
        &mut self,
        state: &mut State,
        KeyedTuple { row, key, stamp, .. }: KeyedTuple<'_>,
        _: &mut Output,
    ) {
        let end = self.every.map_or(i64::MAX, |every| (stamp.time.div_euclid(every) + 1) * every);
        let mut before = 0;
        self.counts.visit(state, key, end..=end, |_, count| {
            before = Reader::new(count).read().unwrap_or(0);
            false
        });
        self.value.clear();
        write::int(&mut self.value, before + 1);
        self.counts.put(state, key, &Place::at(end), &self.value);
        let random = draw(before as u64, draw(end as u64, draw(key::hash_all(key), self.seed)));
        let slot = if before < self.size { before } else { (random % (before as u64 + 1)) as i64 };
        if slot < self.size {
            self.value.clear();
            Event { stamp, row }.save(&mut self.value);
            self.chosen.put(state, key, &Place { serial: slot, ..Place::at(end) }, &self.value);
        }
    }

    fn max_delay(&self) -> i64 {
        self.every.unwrap_or(0)
    }

    fn next_due(&self, state: &mut State) -> Option<i64> {
        self.chosen.next_due(state)
    }

    fn fire_next(&mut self, state: &mut State, out: &mut Output) {
        let taken = self.chosen.take_next(state, &mut self.value);
        let Some((key, Place { time: end, .. })) = taken else { return };
        self.counts.remove(state, &key, &Place::at(end));
        let Ok(event) = Event::read(&self.value).map_err(|it| state.report_malformed(it)) else {
            return;
        };
        out.rows.extend_from_slice(event.row);
        match self.config.domain {
            TimeDomain::Event => emit_at(just_before(end, event.stamp.sequence), 0, out),
            _ => out.cover_last_row(0, Anchors::None),
        }
    }

    fn fires_at_end_of_input(&self) -> bool {
        true
    }

    fn upgrade(&mut self, state: &mut State) {
        self.counts.upgrade_places(state);
        self.chosen.upgrade_places(state);
    }

    fn evolution(&self, old: &Self) -> Result<Evolution, String> {
        if (self.size, self.every) != (old.size, old.every) {
            return Err("its tuples were drawn for another `size` or `every`".into());
        }
        let mut evolution = Evolution::default();
        self.config.mapping(&old.config, None)?.describe("the chosen tuples", &mut evolution);
        Ok(evolution)
    }

    fn migrate(&mut self, old: &Self, state: &mut State) -> Result<bool, String> {
        let mapping = self.config.mapping(&old.config, None)?;
        if !mapping.is_identity {
            self.chosen.rewrite(state, |value, out| Event::remap(value, &mapping, out));
        }
        Ok(false)
    }

    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)> {
        let rows = self.chosen.values(state, key).into_iter().filter_map(|(_, value)| {
            Some(as_value(Event::read(&value).ok()?.row, &self.config.union.fields))
        });
        vec![("chosen", rows.collect())]
    }
}

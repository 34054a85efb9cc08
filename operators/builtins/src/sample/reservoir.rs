//! A sample of a fixed size for each key and period, by Vitter's Algorithm R.
//!
//! Map 1 counts each period's tuples. Map 2 holds the chosen tuples, with their indexes in the
//! reservoir as serials, so that a checkpoint writes only those that have been replaced.

use gale_operator::{Options, Output, key};
use gale_state::State;
use gale_tuple::abi::Anchors;
use gale_tuple::{DecodeError, Field, Reader, Value, write};

use super::draw;
use crate::builtin::{BoltContext, StateDescriptor};
use crate::emit::{emit_at, just_before};
use crate::inputs::describe_fields;
use crate::keyed_process::{
    BufferedEvent, EntryKey, ExpiringMap, KeyedProcessConfig, KeyedProcessFunction, KeyedTuple,
    StateValue,
};
use crate::time::TimeDomain;
use crate::time::duration::{micros, seconds};

pub struct Reservoirs {
    pub config: KeyedProcessConfig,
    size: i64,
    every: Option<i64>,
    seed: u64,
    counts: ExpiringMap<Count>,
    chosen: ExpiringMap<BufferedEvent>,
}

struct Count(i64);

impl StateValue for Count {
    fn save(&self, out: &mut Vec<u8>) {
        write::int(out, self.0);
    }

    fn load(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        reader.read().map(Self)
    }

    fn bytes(&self) -> usize {
        0
    }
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
            counts: ExpiringMap::new(1),
            chosen: ExpiringMap::new(2),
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
    fn process_tuple(
        &mut self,
        KeyedTuple { row, key, stamp, .. }: KeyedTuple<'_>,
        _: &mut Output,
    ) {
        let end = self.every.map_or(i64::MAX, |every| (stamp.time.div_euclid(every) + 1) * every);
        let name = EntryKey::only(&key, end);
        let before = self.counts.take(&name).map_or(0, |(_, Count(count))| count);
        self.counts.put(name.clone(), end, Count(before + 1));
        let random = draw(before as u64, draw(end as u64, draw(key::hash_all(&key), self.seed)));
        let slot = if before < self.size { before } else { (random % (before as u64 + 1)) as i64 };
        if slot < self.size {
            let name = EntryKey { serial: slot, ..name };
            self.chosen.take(&name);
            self.chosen.put(name, end, BufferedEvent { stamp, row: row.into() });
        }
    }

    fn max_delay(&self) -> i64 {
        self.every.unwrap_or(0)
    }

    fn next_due(&self) -> Option<i64> {
        self.chosen.next_due()
    }

    fn fire_next(&mut self, out: &mut Output) {
        let Some((name, end, event)) = self.chosen.take_next() else { return };
        self.counts.take(&EntryKey::only(&name.key, end));
        out.rows.extend_from_slice(&event.row);
        match self.config.domain {
            TimeDomain::Event => emit_at(just_before(end, event.stamp.sequence), 0, out),
            _ => out.cover_last_row(0, Anchors::None),
        }
    }

    fn fires_at_end_of_input(&self) -> bool {
        true
    }

    fn bytes(&self) -> usize {
        self.counts.bytes() + self.chosen.bytes()
    }

    fn save(&mut self, state: &mut State) {
        self.counts.save(state);
        self.chosen.save(state);
    }

    fn load(&mut self, state: &State) -> Result<(), DecodeError> {
        self.counts.load(state).and_then(|()| self.chosen.load(state))
    }
}

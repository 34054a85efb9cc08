//! A sample of a fixed size for each key and period, by Vitter's Algorithm R.
//!
//! Ledger 1 counts each period's tuples. Ledger 2 has those that are chosen, with their slots as
//! serials, so that a checkpoint writes only the slots that have changed.

use gale_operator::{Options, Output, key};
use gale_state::State;
use gale_tuple::abi::Anchors;
use gale_tuple::{DecodeError, Field, Reader, Value, write};

use super::draw;
use crate::emit::{emit_at, just_before};
use crate::inputs::spelt;
use crate::plan::{Given, Keeps};
use crate::time::TimeDomain;
use crate::time::duration::{micros, seconds};
use crate::timed::{Arrival, Event, Kept, Ledger, Logic, Name, Timing};

pub struct Reservoirs {
    pub timing: Timing,
    size: i64,
    every: Option<i64>,
    seed: u64,
    counts: Ledger<Count>,
    chosen: Ledger<Event>,
}

struct Count(i64);

impl Kept for Count {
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
    pub fn read(options: &mut Options<'_>, given: &Given<'_>, seed: u64) -> Option<Self> {
        let size = |value: &Value| value.as_int().filter(|size| *size > 0);
        let size = options.typed("size", "a number of tuples", size);
        let (every, clock) = (
            options.typed("every", "a time such as `1m`", micros),
            TimeDomain::read(options).unwrap_or(TimeDomain::Event),
        );
        let timing =
            Timing::read(options, if every.is_some() { clock } else { TimeDomain::None }, given);
        Some(Self {
            timing,
            size: size?,
            every,
            seed,
            counts: Ledger::new(1),
            chosen: Ledger::new(2),
        })
    }

    pub fn keeps(&self, fields: &[Field]) -> Keeps {
        let every =
            self.every.map(|every| format!(" every {}", seconds(every))).unwrap_or_default();
        let shape = format!("reservoir of {}{every}, {}", self.size, spelt(fields));
        self.timing.keeps(shape, ", or write `time: arrival`")
    }
}

impl Logic for Reservoirs {
    fn take(&mut self, Arrival { row, key, stamp, .. }: Arrival<'_>, _: &mut Output) {
        let end = self.every.map_or(i64::MAX, |every| (stamp.time.div_euclid(every) + 1) * every);
        let name = Name::only(&key, end);
        let before = self.counts.take(&name).map_or(0, |(_, Count(count))| count);
        self.counts.put(name.clone(), end, Count(before + 1));
        let lot = draw(before as u64, draw(end as u64, draw(key::hash_all(&key), self.seed)));
        let slot = if before < self.size { before } else { (lot % (before as u64 + 1)) as i64 };
        if slot < self.size {
            let name = Name { serial: slot, ..name };
            self.chosen.take(&name);
            self.chosen.put(name, end, Event { stamp, row: row.into() });
        }
    }

    fn horizon(&self) -> i64 {
        self.every.unwrap_or(0)
    }

    fn next_due(&self) -> Option<i64> {
        self.chosen.next_due()
    }

    fn close_next(&mut self, out: &mut Output) {
        let Some((name, end, event)) = self.chosen.take_next() else { return };
        self.counts.take(&Name::only(&name.key, end));
        out.rows.extend_from_slice(&event.row);
        match self.timing.clock {
            TimeDomain::Event => emit_at(just_before(end, event.stamp.sequence), 0, out),
            _ => out.cover_last_row(0, Anchors::None),
        }
    }

    fn closes_at_the_end(&self) -> bool {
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

//! The tuples of a count window that wait for the watermark, to be counted in order of event time.
//!
//! They are in the [`ExpiringMap`] with id 3, with their roots' sequence numbers as serials. Only a
//! tuple's arguments to the aggregates are kept, so that an update may change the other fields of
//! the input.

use gale_operator::{EventOrder, Lineage};
use gale_state::State;
use gale_tuple::{DecodeError, EncodeRow, Reader, write};

use crate::keyed_process::{EntryKey, ExpiringMap, Key, StateValue};

pub const MAP_ID: u8 = 3;

pub struct ReorderBuffer(ExpiringMap<Siblings>);

/// One encoded value for each aggregate.
type Arguments = Box<[u8]>;

/// The tuples of one key, time and sequence number.
#[derive(Default)]
struct Siblings {
    tuples: Vec<(Lineage, Arguments)>,
    bytes: usize,
}

impl Siblings {
    fn push(&mut self, lineage: Lineage, arguments: &[u8]) {
        self.bytes += size_of::<(Lineage, Arguments)>() + arguments.len();
        self.tuples.push((lineage, arguments.into()));
    }
}

impl StateValue for Siblings {
    fn save(&self, out: &mut Vec<u8>) {
        write::int(out, self.tuples.len() as i64);
        for (lineage, arguments) in &self.tuples {
            (lineage.0 as i64,).encode_fields(out);
            write::bytes(out, arguments);
        }
    }

    fn load(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let mut siblings = Self::default();
        for _ in 0..reader.read::<usize>()? {
            siblings.push(Lineage(reader.read::<i64>()? as u64), reader.read()?);
        }
        Ok(siblings)
    }

    fn bytes(&self) -> usize {
        self.bytes
    }
}

impl ReorderBuffer {
    pub fn new() -> Self {
        Self(ExpiringMap::new(MAP_ID))
    }

    pub fn push(&mut self, key: &[u8], place: EventOrder, arguments: &[u8]) {
        let name = EntryKey { key: key.into(), time: place.time, serial: place.sequence };
        let mut siblings = self.0.take(&name).map(|(_, it)| it).unwrap_or_default();
        siblings.push(place.lineage, arguments);
        self.0.put(name, place.time + 1, siblings);
    }

    /// The watermark from which no tuple can come before the first one that waits.
    pub fn next_due(&self) -> Option<i64> {
        self.0.next_due()
    }

    /// Removes the first group of siblings. Returns their key, and each one's place and arguments,
    /// in order.
    pub fn take_next(
        &mut self,
    ) -> Option<(Key, impl Iterator<Item = (EventOrder, Arguments)> + use<>)> {
        let (EntryKey { key, time, serial: sequence }, _, Siblings { mut tuples, .. }) =
            self.0.take_next()?;
        tuples.sort_unstable();
        Some((
            key,
            tuples
                .into_iter()
                .map(move |(lineage, it)| (EventOrder { time, sequence, lineage }, it)),
        ))
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    pub fn save(&mut self, state: &mut State) {
        self.0.save(state);
    }

    pub fn load(&mut self, state: &State) -> Result<(), DecodeError> {
        self.0.load(state)
    }
}

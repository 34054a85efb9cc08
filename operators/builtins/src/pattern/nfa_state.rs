//! The partial matches of one key, and the tuples that they have taken.

use std::cmp::Reverse;
use std::collections::VecDeque;

use gale_expr::Rows;
use gale_tuple::{DecodeError, EncodeRow, Reader, write};
use smallvec::SmallVec;

use super::automaton::Edges;
use crate::field_mapping::FieldMapping;
use crate::keyed_process::BufferedEvent;

#[derive(Default)]
pub struct NfaState {
    /// The tuples in order, from the first that any partial match has. They are numbered from
    /// `first`.
    events: VecDeque<BufferedEvent>,
    first: u64,
    event_bytes: usize,
    /// The partial matches, in the order in which they began.
    pub partials: Vec<PartialMatch>,
}

/// A match that has taken some tuples, and may take more.
#[derive(Clone, Default)]
pub struct PartialMatch {
    /// The number of each tuple, and the step that took it.
    pub taken: SmallVec<[(u64, u8); 2]>,
    /// How many of those tuples the last stage has taken.
    pub count: usize,
    /// The edges along which the match can still go on.
    pub open: Edges,
}

impl PartialMatch {
    pub fn first(&self) -> u64 {
        self.taken.first().map_or(0, |(number, _)| *number)
    }

    pub fn last(&self) -> u64 {
        self.taken.last().map_or(0, |(number, _)| *number)
    }

    /// Among matches that are complete at the same moment, the lowest rank goes first.
    pub fn rank(&self) -> (u64, Reverse<usize>, &[(u64, u8)]) {
        (self.first(), Reverse(self.taken.len()), &self.taken)
    }
}

impl NfaState {
    /// The number of the next tuple.
    pub fn next(&self) -> u64 {
        self.first + self.events.len() as u64
    }

    pub fn event(&self, number: u64) -> &BufferedEvent {
        &self.events[(number - self.first) as usize]
    }

    /// The time of the last tuple.
    pub fn latest(&self) -> i64 {
        self.events.back().map_or(i64::MIN, |event| event.stamp.time)
    }

    /// Combines the partial matches of two states, and puts all their tuples in order of time.
    pub fn merge(self, other: Self) -> Self {
        let (mut events, mut merged) = (Vec::new(), Self::default());
        for nfa in [self, other] {
            for mut partial in nfa.partials {
                partial
                    .taken
                    .iter_mut()
                    .for_each(|it| it.0 = it.0 - nfa.first + events.len() as u64);
                merged.partials.push(partial);
            }
            events.extend((events.len()..).zip(nfa.events));
        }
        events.sort_by_key(|(_, event)| event.stamp.time);
        let mut numbers = vec![0; events.len()];
        for (index, event) in events {
            numbers[index] = merged.next();
            merged.push(event);
        }
        let taken = merged.partials.iter_mut().flat_map(|partial| &mut partial.taken);
        taken.for_each(|(number, _)| *number = numbers[*number as usize]);
        merged.partials.sort_by_key(PartialMatch::first);
        merged
    }

    pub fn push(&mut self, event: BufferedEvent) {
        self.event_bytes += size_of::<BufferedEvent>() + event.bytes();
        self.events.push_back(event);
    }

    /// The tuples that a [variable](super::steps::Steps::variables) stands for.
    pub fn rows(&self, partial: &PartialMatch, variable: usize) -> Rows<'_> {
        let row = |(number, _): &(u64, u8)| &*self.event(*number).row;
        match variable.checked_sub(1) {
            None => partial.taken.last().map(row).into_iter().collect(),
            Some(step) => {
                partial.taken.iter().filter(|it| usize::from(it.1) == step).map(row).collect()
            }
        }
    }

    /// Gives the tuples their new fields.
    pub fn remap(&mut self, mapping: &FieldMapping) {
        self.event_bytes = 0;
        for BufferedEvent { stamp, row: old } in std::mem::take(&mut self.events) {
            let mut row = Vec::new();
            mapping.write(&old, &mut row);
            self.push(BufferedEvent { stamp, row: row.into() });
        }
    }

    /// Forgets the tuples from before the oldest partial match.
    pub fn trim(&mut self) {
        let needed = self.partials.first().map_or(self.next(), PartialMatch::first);
        while self.first < needed
            && let Some(event) = self.events.pop_front()
        {
            self.first += 1;
            self.event_bytes -= size_of::<BufferedEvent>() + event.bytes();
        }
    }

    /// Writes a stored format.
    pub fn save(&self, out: &mut Vec<u8>) {
        (self.events.len() as i64, self.partials.len() as i64).encode_fields(out);
        self.events.iter().for_each(|event| event.save(out));
        for PartialMatch { taken, count, open } in &self.partials {
            (*count as i64, *open as i64, taken.len() as i64).encode_fields(out);
            for (number, step) in taken {
                write::int(out, (number - self.first) as i64);
                write::int(out, (*step).into());
            }
        }
    }

    pub fn load(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (mut nfa, events, partials) =
            (Self::default(), reader.read::<usize>()?, reader.read::<usize>()?);
        (0..events).try_for_each(|_| BufferedEvent::load(reader).map(|event| nfa.push(event)))?;
        for _ in 0..partials {
            let (count, open, length) =
                (reader.read()?, reader.read::<i64>()?, reader.read::<usize>()?);
            let taken = (0..length)
                .map(|_| Ok((reader.read::<i64>()? as u64, reader.read::<i64>()? as u8)));
            nfa.partials.push(PartialMatch {
                taken: taken.collect::<Result<_, _>>()?,
                count,
                open: open as Edges,
            });
        }
        Ok(nfa)
    }

    pub fn bytes(&self) -> usize {
        let partials = self
            .partials
            .iter()
            .map(|partial| size_of::<PartialMatch>() + size_of_val(&partial.taken[..]));
        self.event_bytes + partials.sum::<usize>()
    }
}

//! The tuples of a count window that wait for the watermark, to be counted in order of event time.
//!
//! They are in the [`ExpiringMap`] with id 3, under their roots' sequence numbers. Each value is a
//! tuple's lineage and its arguments to the aggregates. The rest of the tuple is not kept, so that an
//! update may change the other fields of the input. The arguments are followed by the indexes of any
//! aggregates that were added while the tuple waited.

use gale_operator::{EventOrder, Lineage};
use gale_state::State;
use gale_tuple::{Reader, write};

use crate::keyed_process::{ExpiringMap, Key, Place};

pub struct ReorderBuffer {
    map: ExpiringMap,
    value: Vec<u8>,
}

/// One encoded value for each aggregate.
type Arguments = Box<[u8]>;

/// Reads what follows a tuple's arguments.
pub fn unknown_indexes(mut rest: Reader<'_>) -> Vec<usize> {
    std::iter::from_fn(|| rest.read().ok()).collect()
}

impl ReorderBuffer {
    pub fn new() -> Self {
        Self { map: ExpiringMap::new(3, 1), value: Vec::new() }
    }

    pub fn push(&mut self, state: &mut State, key: &[u8], place: EventOrder, arguments: &[u8]) {
        self.value.clear();
        write::int(&mut self.value, place.lineage.0 as i64);
        self.value.extend_from_slice(arguments);
        self.map.push(state, key, (place.time, place.sequence), &self.value);
    }

    /// The watermark from which no tuple can come before the first one that waits.
    pub fn next_due(&self, state: &mut State) -> Option<i64> {
        self.map.next_due(state)
    }

    /// Removes the first tuples that have one key, time and root. Returns their key, and each one's
    /// place and arguments, in order.
    pub fn take_next(&mut self, state: &mut State) -> Option<(Key, Vec<(EventOrder, Arguments)>)> {
        let (key, Place { time, sequence, .. }) = self.map.take_next(state, &mut self.value)?;
        let (is_sibling, mut tuples) =
            (|it: &Place| (it.time, it.sequence) == (time, sequence), Vec::new());
        loop {
            let mut reader = Reader::new(&self.value);
            let lineage = Lineage(reader.read::<i64>().unwrap_or(0) as u64);
            tuples.push((EventOrder { time, sequence, lineage }, reader.rest().into()));
            if self.map.take_first(state, &key, is_sibling, &mut self.value).is_none() {
                tuples.sort_unstable();
                return Some((key, tuples));
            }
        }
    }

    /// Rearranges the `count` arguments of each tuple. `sources` has the old index of each new
    /// aggregate, and `convert` gets a new index with that aggregate's old argument.
    pub fn remap(
        &mut self,
        state: &mut State,
        count: usize,
        sources: &[Option<usize>],
        convert: impl Fn(usize, &[u8]) -> Vec<u8>,
    ) {
        self.map.rewrite(state, |value, out| {
            let mut value = Reader::new(value);
            write::raw(out, value.skip()?);
            let arguments = (0..count).map(|_| value.skip()).collect::<Result<Vec<_>, _>>()?;
            let (was_unknown, mut unknown) = (unknown_indexes(value), Vec::new());
            for (index, source) in sources.iter().enumerate() {
                match source.filter(|source| !was_unknown.contains(source)) {
                    Some(source) => out.extend(convert(index, arguments[source])),
                    None => {
                        write::null(out);
                        write::int(&mut unknown, index as i64);
                    }
                }
            }
            out.extend(unknown);
            Ok(())
        });
    }

    /// Version 2 had the sequence number as the serial, and all of a root's tuples in one value:
    /// their count, and each one's lineage and arguments.
    pub fn upgrade(&mut self, state: &mut State) {
        self.map.upgrade(state, |map, state, key, Place { time, serial, .. }, siblings| {
            let mut siblings = Reader::new(siblings);
            for _ in 0..siblings.read::<usize>()? {
                let value = [siblings.skip()?, siblings.read()?].concat();
                map.push(state, key, (time, serial), &value);
            }
            Ok(())
        });
    }
}

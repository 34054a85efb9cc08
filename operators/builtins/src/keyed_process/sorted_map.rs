//! A [`PagedMap`] whose entries are in the order of some bytes.

use gale_state::{State, UNSCHEDULED};
use gale_tuple::{Reader, write};
use smallvec::SmallVec;

use super::page::EntryKey;
use super::paged_map::{PagedMap, Visit};

pub type SortedMap = PagedMap<SortKey>;

/// After its time, a page has the bytes as MessagePack.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SortKey {
    /// When the entry is due, or [`UNSCHEDULED`].
    pub time: i64,
    pub bytes: SmallVec<[u8; 48]>,
}

impl SortKey {
    /// The place of an entry that is never due.
    pub fn of(bytes: &[u8]) -> Self {
        Self { time: UNSCHEDULED, bytes: SmallVec::from_slice(bytes) }
    }
}

impl EntryKey for SortKey {
    fn first() -> Self {
        Self::of(&[])
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.time.to_le_bytes());
        write::bytes(out, &self.bytes);
    }

    #[inline]
    fn read(time: i64, bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (own, rest) = match *bytes {
            [0xc4, length, ref rest @ ..] => rest.split_at_checked(length.into())?,
            _ => {
                let mut reader = Reader::new(bytes);
                (reader.read().ok()?, reader.rest())
            }
        };
        Some((Self { time, bytes: SmallVec::from_slice(own) }, rest))
    }

    fn is_at_end(&self, last: &Self) -> bool {
        last <= self
    }
}

impl SortedMap {
    /// Copies the value of the entry at `place` to `value`, and returns whether there is one.
    pub fn get(
        &mut self,
        state: &mut State,
        key: &[u8],
        place: &SortKey,
        value: &mut Vec<u8>,
    ) -> bool {
        self.read_floor(state, key, place, value).as_ref() == Some(place)
    }

    /// Scans the entries that have the time of `prefix`, and whose bytes begin with its bytes.
    pub fn scan_prefix(
        &mut self,
        state: &mut State,
        key: &[u8],
        prefix: &SortKey,
        mut each: impl FnMut(&SortKey, &[u8]) -> Visit,
    ) {
        self.scan(state, key, prefix, |place, value| {
            let is_within = place.time == prefix.time && place.bytes.starts_with(&prefix.bytes);
            if is_within { each(place, value) } else { Visit::Stop }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use gale_state::Budget;

    use super::*;

    #[test]
    fn it_stays_in_order_with_places_that_are_longer_than_a_page() {
        let (mut rng, mut map, key) = (fastrand::Rng::with_seed(1), SortedMap::new(1, 0), [0x90]);
        let (state, mut model) = (&mut State::new(0, 1, 1, Budget::unlimited()), BTreeMap::new());
        for step in 0..1500_u32 {
            let length = rng.choice([1, 2, 40, 700, 70_000]).unwrap();
            let place = SortKey::of(&vec![rng.u8(..40); length]);
            if rng.u8(..4) == 0 {
                map.remove(state, &key, &place);
                model.remove(&place);
            } else {
                map.put(state, &key, &place, &step.to_le_bytes());
                model.insert(place, step.to_le_bytes().to_vec());
            }
        }
        assert!(map.values(state, &key) == Vec::from_iter(model));
        map.clear(state, &key);
        state.scan_builtin_records(0, 0..=255, |_, name, _| panic!("{name:?} is left"));
    }
}

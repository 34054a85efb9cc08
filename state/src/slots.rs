//! The distinct keys among one call's tuples, and their values. docs/abi.md calls each such key a
//! slot.

use std::ops::Range;

use gale_tuple::{Row, Time, write};
use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64;

use super::State;
use super::layout::{StateKind, named_states};
use super::table::{RecordPosition, is_same};
use crate::key;

/// A call takes no further key once the values of its keys have this many bytes.
const VALUES_BYTES: usize = 1 << 20;

/// Slots are numbered in the order in which their keys first come.
#[derive(Debug, Default)]
pub struct Slots {
    all: Vec<Slot>,
    keys: Vec<u8>,
    by_key: HashTable<u32>,
    /// A fast path for keys that are one short string. They are held as two words, which take no
    /// branch to hash and compare.
    by_word: HashTable<([u64; 2], u32)>,
}

#[derive(Debug)]
pub struct Slot {
    /// The index of the key's group.
    pub group: usize,
    pub position: RecordPosition,
    key: Range<usize>,
    hash: u64,
}

impl Slots {
    pub fn clear(&mut self) {
        self.all.clear();
        self.keys.clear();
        self.by_key.clear();
        self.by_word.clear();
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// A slot, and its key.
    #[inline]
    pub fn get(&self, index: usize) -> Option<(&Slot, &[u8])> {
        self.all.get(index).map(|slot| (slot, &self.keys[slot.key.clone()]))
    }

    /// The slot of the first of these rows. `None` if another task owns its key.
    #[inline(always)]
    pub fn of(&mut self, state: &State, rows: &[u8], by: &[usize]) -> Option<u32> {
        let word = word(rows, by);
        let known = word.and_then(|word| self.by_word.find(mix(word), |(other, _)| *other == word));
        match known {
            Some((_, slot)) => Some(*slot),
            None => self.find_or_add(state, rows, by, word),
        }
    }

    fn find_or_add(
        &mut self,
        state: &State,
        rows: &[u8],
        by: &[usize],
        word: Option<[u64; 2]>,
    ) -> Option<u32> {
        let (start, next) = (self.keys.len(), self.all.len() as u32);
        key::write(rows, by, &mut self.keys);
        let (keys, all) = (&self.keys, &self.all);
        let (key, hash) = (&keys[start..], xxh3_64(&keys[start..]));
        // The key may already have a slot: it may have come in a longer encoding, or too near the
        // end of the rows to be read as a word.
        let known = self
            .by_key
            .find(hash, |&slot| is_same(&keys[all[slot as usize].key.clone()], key))
            .copied();
        if let Some(word) = word {
            self.by_word
                .insert_unique(mix(word), (word, known.unwrap_or(next)), |(word, _)| mix(*word));
        }
        if known.is_some() {
            self.keys.truncate(start);
            return known;
        }
        let group = state.index_of(state.group_of(key))?;
        self.by_key.insert_unique(hash, next, |&slot| all[slot as usize].hash);
        self.all.push(Slot {
            group,
            position: RecordPosition::default(),
            key: start..keys.len(),
            hash,
        });
        Some(next)
    }

    /// Encodes a list of names and values for each slot. The slots for which there is no room are
    /// dropped.
    pub fn values(&mut self, state: &mut State, now: Time) -> Vec<u8> {
        state.share.lookups += self.all.len() as u64;
        if state.has_slow_files() {
            state.prefetch(self.all.iter().map(|slot| (slot.group, &self.keys[slot.key.clone()])));
        }
        let table = |slot: &Slot| &state.groups[slot.group].table;
        self.all.iter_mut().for_each(|slot| slot.position = table(slot).guess(slot.hash));
        std::hint::black_box(
            self.all.iter().fold(0, |all, slot| all ^ table(slot).touch(slot.position)),
        );

        let mut values = Vec::with_capacity(32 * self.all.len());
        for (index, slot) in self.all.iter_mut().enumerate() {
            let key = &self.keys[slot.key.clone()];
            let (was_missing, table) =
                (state.fetch(slot.group, key), &state.groups[slot.group].table);
            if was_missing {
                slot.position = table.guess(slot.hash);
            }
            let head = table.get_at(&mut slot.position, slot.hash, key);
            let (at, mut count) = (values.len(), 0);
            values.push(0);
            for named in named_states(head.unwrap_or_default()) {
                if named.kind == StateKind::Value && named.is_live(now) {
                    write::raw(&mut values, named.name);
                    write::raw(&mut values, named.body);
                    count += 2;
                }
            }
            write::patch_length(&mut values, at, count, write::list);
            if values.len() > VALUES_BYTES && index > 0 {
                values.truncate(at);
                self.all.truncate(index);
                break;
            }
        }
        values
    }
}

/// The key as two words, if it is one string of up to 15 bytes and 16 bytes can be read from its
/// start.
#[inline(always)]
fn word(rows: &[u8], by: &[usize]) -> Option<[u64; 2]> {
    let [field] = by else { return None };
    let bytes @ [tag @ 0xa0..=0xaf, ..] =
        Row(rows).seek(*field).ok()?.rest().first_chunk::<16>()?
    else {
        return None;
    };
    let word = u128::from_le_bytes(*bytes) & (u128::MAX >> (8 * (0xaf - tag)));
    Some([word as u64, (word >> 64) as u64])
}

#[inline(always)]
fn mix([low, high]: [u64; 2]) -> u64 {
    let product =
        u128::from(low ^ 0x243f_6a88_85a3_08d3) * u128::from(high ^ 0x9e37_79b9_7f4a_7c15);
    product as u64 ^ (product >> 64) as u64
}

#[cfg(test)]
mod tests {
    use gale_tuple::abi::Run;
    use gale_tuple::{EncodeRow, Reader};

    use super::*;
    use crate::{Budget, Call, CallInputs, Scope};

    fn state() -> State {
        State::new(0, 1, 4, Budget::unlimited())
    }

    #[test]
    fn equal_keys_share_a_slot_however_they_are_encoded_and_wherever_they_lie() {
        let rows: [&[u8]; 7] = [
            b"\x91\xa1a",
            b"\x91\xd9\x01a",
            b"\x91\xa2a\0",
            b"\x91\x01",
            b"\x91\xa1a",
            b"\x91\xcb\x3f\xf0\0\0\0\0\0\0",
            b"\x91\xa1a",
        ];
        let (state, mut slots) = (state(), Slots::default());
        let found =
            (0..rows.len()).map(|from| slots.of(&state, &rows[from..].concat(), &[0]).unwrap());
        assert_eq!(Vec::from_iter(found), [0, 0, 1, 2, 0, 2, 0]);
    }

    #[test]
    fn a_call_is_cut_before_the_key_whose_values_would_make_it_too_large() {
        let (mut state, mut call, mut rows) =
            (state(), Call::new(vec![Scope::Keyed(vec![0])]), Vec::new());
        [0, 1, 0, 2, 1].iter().for_each(|key| (key,).encode_row(&mut rows));
        let inputs = CallInputs::plain(&[Run { input: 0, count: 5 }], &rows);
        assert_eq!(call.begin_with(&mut state, &inputs, Time(0)).unwrap().0.count, 5);
        let mut values = Vec::new();
        (0..3).for_each(|slot| {
            (slot, "a", "x".repeat(400_000), None::<i64>).encode_fields(&mut values)
        });
        call.commit(&mut state, None, &values).unwrap();

        let (head, lists) = call.begin_with(&mut state, &inputs, Time(0)).unwrap();
        let mut lists = Reader::new(&lists);
        assert_eq!((head.count, head.bytes), (3, 6));
        assert_eq!((lists.read::<Vec<i64>>(), lists.list()), (Ok(vec![0, 1, 0]), Ok(2)));
    }
}

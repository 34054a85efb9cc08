//! A [`PagedMap`] whose entries are in the order of their times.

use std::ops::RangeInclusive;

use gale_state::State;
use gale_tuple::{DecodeError, Reader, write};

use super::page::EntryKey;
use super::paged_map::{PagedMap, Visit};

pub type ExpiringMap = PagedMap<Place>;

/// Where an entry is among those of its key. After its time, a page has its sequence number and its
/// serial as MessagePack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub time: i64,
    pub sequence: i64,
    pub serial: i64,
}

impl Place {
    pub fn at(time: i64) -> Self {
        Self { time, sequence: 0, serial: 0 }
    }
}

impl EntryKey for Place {
    fn first() -> Self {
        Self { time: i64::MIN, sequence: i64::MIN, serial: i64::MIN }
    }

    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.time.to_le_bytes());
        write::int(out, self.sequence);
        write::int(out, self.serial);
    }

    #[inline(always)]
    fn read(time: i64, bytes: &[u8]) -> Option<(Self, &[u8])> {
        // Nearly every entry has small numbers.
        if let [sequence @ ..0x80, serial @ ..0x80, ref rest @ ..] = *bytes {
            return Some((Self { time, sequence: sequence.into(), serial: serial.into() }, rest));
        }
        let mut reader = Reader::new(bytes);
        Some((
            Self { time, sequence: reader.read().ok()?, serial: reader.read().ok()? },
            reader.rest(),
        ))
    }

    fn is_at_end(&self, last: &Self) -> bool {
        last.time <= self.time
    }
}

impl ExpiringMap {
    /// Calls `each` with the key's entries in this range of times, in order. `each` may change the
    /// bytes of a value, and returns whether it has.
    #[inline]
    pub fn visit(
        &mut self,
        state: &mut State,
        key: &[u8],
        times: RangeInclusive<i64>,
        mut each: impl FnMut(Place, &mut [u8]) -> bool,
    ) {
        let from = Place { time: *times.start(), ..Place::first() };
        self.scan(state, key, &from, |place, value| match place.time <= *times.end() {
            true if each(*place, value) => Visit::Changed,
            true => Visit::Next,
            false => Visit::Stop,
        });
    }

    /// Adds an entry after any others that have this time and sequence number, and returns its place.
    #[inline]
    pub fn push(
        &mut self,
        state: &mut State,
        key: &[u8],
        (time, sequence): (i64, i64),
        value: &[u8],
    ) -> Place {
        let last = Place { time, sequence, serial: i64::MAX };
        let pushed = self.edit(state, key, &last, |leaf, entry| {
            let before = leaf.floor(&last);
            let end = before.as_ref().map_or(0, |it| it.span.end);
            let tied = before.filter(|it| (it.place.time, it.place.sequence) == (time, sequence));
            let place = Place { serial: tied.map_or(0, |it| it.place.serial + 1), ..last };
            place.write_entry(value, entry);
            leaf.splice(end..end, entry);
            Some(place)
        });
        pushed.unwrap_or(last)
    }

    /// Moves in the entries of versions 1 and 2 of the format, through `put`.
    ///
    /// There, each entry was a record named by the map's id, the key, the time and a serial. Its value
    /// was the time at which it was due, and then the value that `put` gets.
    pub fn upgrade(
        &mut self,
        state: &mut State,
        put: impl Fn(&mut Self, &mut State, &[u8], Place, &[u8]) -> Result<(), DecodeError>,
    ) {
        for group in state.key_group_range() {
            state.scan_builtin_records(group, self.id..=self.id, |state, name, value| {
                let mut upgrade = |state: &mut State| {
                    let (mut name, mut value) = (Reader::new(&name[1..]), Reader::new(value));
                    let (key, _, serial) = (name.skip()?, name.skip()?, name.read()?);
                    let time = value.read::<i64>()?.saturating_sub(self.delay);
                    put(self, state, key, Place { time, sequence: 0, serial }, value.rest())
                };
                upgrade(state).unwrap_or_else(|error| state.report_malformed(error));
                state.put_builtin_record(group, &[name], None);
            });
        }
    }

    /// Like `upgrade`, for a map whose values have not changed.
    pub fn upgrade_places(&mut self, state: &mut State) {
        self.upgrade(state, |map, state, key, place, value| {
            map.put(state, key, &place, value);
            Ok(())
        });
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use gale_state::Budget;

    use super::*;

    #[test]
    fn it_equals_a_plain_map_however_deep_its_keys_grow_and_leaves_no_page_behind() {
        for seed in 0..4 {
            let (mut rng, mut map) = (fastrand::Rng::with_seed(seed), ExpiringMap::new(1, 5));
            let (state, mut model) =
                (&mut State::new(0, 1, 4, Budget::unlimited()), BTreeMap::new());
            let (mut taken, mut most_levels) = (Vec::new(), 0);
            for step in 0.. {
                let (key, time) =
                    ([0x91, rng.u8(..2)], step / 8 * (seed as i64 - 1) + rng.i64(0..60));
                let value = vec![rng.u8(..); rng.choice([0, 9, 9, 200, 200, 200, 3000]).unwrap()];
                let place = Place { time, sequence: rng.i64(0..2), serial: rng.i64(0..2) };
                match if step < 2500 { rng.u8(..10) } else { 9 } {
                    0..4 => {
                        let place = map.push(state, &key, (time, place.sequence), &value);
                        assert_eq!(model.insert((time, key, place), value), None);
                    }
                    4..6 => {
                        map.put(state, &key, &place, &value);
                        model.insert((time, key, place), value);
                    }
                    6 => {
                        map.remove(state, &key, &place);
                        model.remove(&(time, key, place));
                    }
                    7..9 => {
                        let mut expected = (model.iter_mut()).filter(|((at, own, _), _)| {
                            *own == key && (time..=time + 9).contains(at)
                        });
                        map.visit(state, &key, time..=time + 9, |place, found| {
                            let ((.., own), value) = expected.next().unwrap();
                            assert_eq!((place, &*found), (*own, &value[..]));
                            value.iter_mut().chain(found).for_each(|byte| *byte ^= 1);
                            true
                        });
                        assert!(expected.next().is_none());
                    }
                    _ => {
                        let (due, first) = (map.next_due(state), map.take_next(state, &mut taken));
                        match model.pop_first() {
                            Some(((time, key, place), value)) => assert_eq!(
                                (due, first, &taken),
                                (Some(time + 5), Some((key[..].into(), place)), &value)
                            ),
                            None if step < 2500 => assert_eq!(first, None),
                            None => break,
                        }
                    }
                }
                most_levels = most_levels.max(map.load(state, &key, None).level);
            }
            assert!(most_levels >= 2);
            for group in 0..4 {
                state.scan_builtin_records(group, 0..=255, |_, name, _| panic!("{name:?} is left"));
            }
        }
    }
}

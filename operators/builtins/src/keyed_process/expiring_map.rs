//! State that is ordered by key and time, in which each entry is due a fixed delay after its time. It
//! does the work of Flink's `MapState` and timers together.
//!
//! Each key's entries form a B+ tree of [pages](super::page), so a change costs the same however many
//! entries the key has, and a key with few is one record. The root is the key's record in the
//! schedule that has the map's id. Each other page is named by 16 plus that id, the key, and the
//! page's number in eight big-endian bytes. This is a stored format.

use std::ops::RangeInclusive;

use gale_state::State;
use gale_tuple::{DecodeError, Reader, write};
use smallvec::SmallVec;

use super::page::{Page, Place, Slot};

const PAGES: u8 = 16;

/// A tuple's key, as [`gale_operator::key::write`] encodes it.
pub type Key = SmallVec<[u8; 24]>;

pub struct ExpiringMap {
    /// Ids go from 1 to 3, and differ among the maps of one bolt.
    id: u8,
    delay: i64,
    /// Buffers for the pages that an operation has in hand.
    spare: Vec<Page>,
    entry: Vec<u8>,
}

/// A page on the way from a root to a leaf: its number, and its entry in its parent.
type Step = (Page, u64, Slot);

impl ExpiringMap {
    pub fn new(id: u8, delay: i64) -> Self {
        Self { id, delay, spare: Vec::new(), entry: Vec::new() }
    }

    #[inline]
    pub fn next_due(&self, state: &mut State) -> Option<i64> {
        state.first_scheduled(self.id).map(|(time, _)| time.saturating_add(self.delay))
    }

    /// The time and the key of the entry that is due first.
    #[inline]
    pub fn first<'a>(&self, state: &'a mut State) -> Option<(i64, &'a [u8])> {
        state.first_scheduled(self.id)
    }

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
        self.visit_page(state, key, None, &times, &mut each);
    }

    /// Adds an entry, or replaces the one that is at this place.
    pub fn put(&mut self, state: &mut State, key: &[u8], place: Place, value: &[u8]) {
        self.edit(state, key, place, |leaf, entry| {
            let span = leaf.floor(place).map_or(0..0, |it| match it.place == place {
                true => it.span,
                false => it.span.end..it.span.end,
            });
            place.write_entry(value, entry);
            leaf.splice(span, entry);
            Some(())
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
        let pushed = self.edit(state, key, last, |leaf, entry| {
            let before = leaf.floor(last);
            let end = before.as_ref().map_or(0, |it| it.span.end);
            let tied = before.filter(|it| (it.place.time, it.place.sequence) == (time, sequence));
            let place = Place { serial: tied.map_or(0, |it| it.place.serial + 1), ..last };
            place.write_entry(value, entry);
            leaf.splice(end..end, entry);
            Some(place)
        });
        pushed.unwrap_or(last)
    }

    pub fn remove(&mut self, state: &mut State, key: &[u8], place: Place) {
        self.edit(state, key, place, |leaf, _| {
            leaf.floor(place).filter(|it| it.place == place).map(|it| leaf.splice(it.span, &[]))
        });
    }

    /// Removes the key's first entry if `is_wanted` accepts its place, and copies its value to `value`.
    #[inline]
    pub fn take_first(
        &mut self,
        state: &mut State,
        key: &[u8],
        is_wanted: impl FnOnce(Place) -> bool,
        value: &mut Vec<u8>,
    ) -> Option<Place> {
        self.edit(state, key, Place::FIRST, |leaf, _| {
            let first = leaf.slot_at(0).filter(|first| is_wanted(first.place))?;
            leaf.entries[first.value].clone_into(value);
            leaf.splice(first.span, &[]);
            Some(first.place)
        })
    }

    /// Replaces `value` by that of the key's first entry, or by nothing.
    pub fn read_first(&mut self, state: &mut State, key: &[u8], value: &mut Vec<u8>) {
        value.clear();
        self.edit(state, key, Place::FIRST, |leaf, _| {
            value.extend_from_slice(&leaf.entries[leaf.slot_at(0)?.value]);
            None::<()>
        });
    }

    /// Finds the key's last entry that is not after `place`, and copies its value to `value`.
    pub fn read_floor(
        &mut self,
        state: &mut State,
        key: &[u8],
        place: Place,
        value: &mut Vec<u8>,
    ) -> Option<Place> {
        let mut found = None;
        self.edit(state, key, place, |leaf, _| {
            let slot = leaf.floor(place)?;
            leaf.entries[slot.value].clone_into(value);
            found = Some(slot.place);
            None::<()>
        });
        found
    }

    /// Removes the entry that is due first, and copies its value to `value`. Ties go by key and place.
    #[inline]
    pub fn take_next(&mut self, state: &mut State, value: &mut Vec<u8>) -> Option<(Key, Place)> {
        let key = Key::from_slice(state.first_scheduled(self.id)?.1);
        let place = self.take_first(state, &key, |_| true, value);
        if place.is_none() {
            state.report_malformed("a key that is due has no entry");
        }
        Some((key, place?))
    }

    /// The values of a key's entries, in order.
    pub fn values(&mut self, state: &mut State, key: &[u8]) -> Vec<(Place, Vec<u8>)> {
        let mut all = Vec::new();
        self.visit(state, key, i64::MIN..=i64::MAX, |place, value| {
            all.push((place, value.to_vec()));
            false
        });
        all
    }

    /// Calls `each` with every key that has entries. It may change that key's entries.
    pub fn each_key(
        &mut self,
        state: &mut State,
        mut each: impl FnMut(&mut Self, &mut State, &[u8]),
    ) {
        let roots = State::schedule_prefix(self.id);
        for group in state.key_group_range() {
            state.scan_builtin_records(group, roots..=roots, |state, name, _| {
                each(self, state, &name[1..])
            });
        }
    }

    /// Replaces the value of every entry by what `change` appends to its second argument. A page that
    /// this overfills is split when it next changes.
    pub fn rewrite(
        &mut self,
        state: &mut State,
        change: impl Fn(&[u8], &mut Vec<u8>) -> Result<(), DecodeError>,
    ) {
        self.each_key(state, |map, state, key| map.rewrite_page(state, key, None, &change));
    }

    fn rewrite_page(
        &mut self,
        state: &mut State,
        key: &[u8],
        number: Option<u64>,
        change: &impl Fn(&[u8], &mut Vec<u8>) -> Result<(), DecodeError>,
    ) {
        let (page, mut leaf) = (self.load(state, key, number), Page::default());
        for slot in page.slots() {
            if page.level > 0 {
                self.rewrite_page(state, key, Some(page.child(&slot)), change);
                continue;
            }
            self.entry.clear();
            change(&page.entries[slot.value], &mut self.entry)
                .unwrap_or_else(|error| state.report_malformed(error));
            slot.place.write_entry(&self.entry, &mut leaf.entries);
        }
        if page.level == 0 {
            self.store(state, key, number, &mut leaf);
        }
        self.spare.push(page);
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
            map.put(state, key, place, value);
            Ok(())
        });
    }

    fn visit_page(
        &mut self,
        state: &mut State,
        key: &[u8],
        number: Option<u64>,
        times: &RangeInclusive<i64>,
        each: &mut impl FnMut(Place, &mut [u8]) -> bool,
    ) {
        let (mut page, mut is_changed) = (self.load(state, key, number), false);
        let mut next = page.slot_at(0);
        while let Some(slot) = next.filter(|slot| slot.place.time <= *times.end()) {
            next = page.slot_at(slot.span.end);
            if page.level == 0 && times.contains(&slot.place.time) {
                is_changed |= each(slot.place, &mut page.entries[slot.value]);
            } else if page.level > 0
                && next.as_ref().is_none_or(|it| it.place.time >= *times.start())
            {
                self.visit_page(state, key, Some(page.child(&slot)), times, each);
            }
        }
        if is_changed {
            self.store(state, key, number, &mut page);
        }
        self.spare.push(page);
    }

    /// Calls `change` on the leaf where `place` belongs, with an empty buffer. Unless that returns
    /// `None`, the leaf is stored and the pages above it are brought up to date.
    #[inline]
    fn edit<T>(
        &mut self,
        state: &mut State,
        key: &[u8],
        place: Place,
        change: impl FnOnce(&mut Page, &mut Vec<u8>) -> Option<T>,
    ) -> Option<T> {
        let (mut root, mut path) = (self.load(state, key, None), Vec::<Step>::new());
        while let page @ Page { level: 1.., .. } = path.last().map_or(&root, |(page, ..)| page)
            && let Some(slot) = page.floor(place).or_else(|| page.slot_at(0))
        {
            let number = page.child(&slot);
            path.push((self.load(state, key, Some(number)), number, slot));
        }
        self.entry.clear();
        let result = change(path.last_mut().map_or(&mut root, |(page, ..)| page), &mut self.entry);
        let (mut is_changed, first_new) = (result.is_some(), root.next_number);
        while let Some((mut page, number, slot)) = path.pop() {
            if is_changed {
                let new = &mut root.next_number;
                let entries = self.store_split(state, key, (&mut page, Some(number)), place, new);
                let parent = path.last_mut().map_or(&mut root, |(page, ..)| page);
                is_changed = parent.entries[slot.span.clone()] != entries;
                parent.splice(slot.span, &entries);
            }
            self.spare.push(page);
        }
        if is_changed || root.next_number != first_new {
            self.store_root(state, key, &mut root, place);
        }
        self.spare.push(root);
        result
    }

    /// Stores a root, after adding a level if it is overfull or dropping those that have one child.
    #[inline]
    fn store_root(&mut self, state: &mut State, key: &[u8], root: &mut Page, changed: Place) {
        while root.is_overfull() {
            let mut next_number = root.next_number;
            let entries = self.store_split(state, key, (root, None), changed, &mut next_number);
            *root = Page { entries, level: root.level + 1, next_number };
        }
        while root.level > 0
            && let Some(only) = root.slot_at(0).filter(|_| !root.has_several())
        {
            let number = Some(root.child(&only));
            *root = Page { next_number: root.next_number, ..self.load(state, key, number) };
            self.store(state, key, number, &mut Page::default());
        }
        self.store(state, key, None, root);
    }

    /// Stores a page under its number, or a new one, and under more new ones if it has to be split.
    /// Returns the entries for its parent.
    fn store_split(
        &self,
        state: &mut State,
        key: &[u8],
        (page, mut number): (&mut Page, Option<u64>),
        changed: Place,
        next_number: &mut u64,
    ) -> Vec<u8> {
        let mut pieces = if page.is_overfull() { page.split(changed) } else { Vec::new() };
        let (mut entries, mut child) = (Vec::new(), Vec::new());
        for page in if pieces.is_empty() { std::slice::from_mut(page) } else { &mut pieces } {
            let number =
                number.take().unwrap_or_else(|| std::mem::replace(next_number, *next_number + 1));
            self.store(state, key, Some(number), page);
            child.clear();
            write::int(&mut child, number as i64);
            page.slot_at(0).into_iter().for_each(|it| it.place.write_entry(&child, &mut entries));
        }
        entries
    }

    /// The root has no number.
    #[inline]
    fn load(&mut self, state: &mut State, key: &[u8], number: Option<u64>) -> Page {
        let mut page = self.spare.pop().unwrap_or_default();
        page.load(match number.map(u64::to_be_bytes) {
            None => state.scheduled(self.id, key),
            Some(it) => state.builtin_record(state.group_of(key), &[&[PAGES + self.id], key, &it]),
        });
        page
    }

    #[inline]
    fn store(&self, state: &mut State, key: &[u8], number: Option<u64>, page: &mut Page) {
        page.store(|record| match number.map(u64::to_be_bytes) {
            None => state.put_scheduled(self.id, key, record),
            Some(number) => {
                let name = [&[PAGES + self.id], key, &number];
                state.put_builtin_record(state.group_of(key), &name, record)
            }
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
                        map.put(state, &key, place, &value);
                        model.insert((time, key, place), value);
                    }
                    6 => {
                        map.remove(state, &key, place);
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

//! State that is ordered within each key. An entry's place begins with a time, and the entry is due a
//! fixed delay after that. So the map does the work of Flink's `MapState` and timers together.
//!
//! Each key's entries form a B+ tree of [pages](super::page), so a change costs the same however many
//! entries the key has, and a key with few is one record. The root is the key's record in the
//! schedule that has the map's id. Each other page is named by 16 plus that id, the key, and the
//! page's number in eight big-endian bytes. This is a stored format.

use gale_state::State;
use gale_tuple::{DecodeError, write};
use smallvec::SmallVec;

use super::page::{EntryKey, Page, Slot};

const PAGES: u8 = 16;

/// A tuple's key, as [`gale_operator::key::write`] encodes it.
pub type Key = SmallVec<[u8; 24]>;

pub struct PagedMap<P> {
    /// Ids go from 1 to 6, and differ among the maps of one bolt.
    pub(super) id: u8,
    pub(super) delay: i64,
    /// Buffers for the pages that an operation has in hand.
    spare: Vec<Page<P>>,
    entry: Vec<u8>,
}

/// What a scan has done with an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visit {
    Next,
    /// It has changed the bytes of the value, and goes on.
    Changed,
    Stop,
}

/// A page on the way from a root to a leaf: its number, and its entry in its parent.
type Step<P> = (Page<P>, u64, Slot<P>);

impl<P: EntryKey> PagedMap<P> {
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

    /// Adds an entry, or replaces the one that is at this place.
    pub fn put(&mut self, state: &mut State, key: &[u8], place: &P, value: &[u8]) {
        self.edit(state, key, place, |leaf, entry| {
            let span = leaf.floor(place).map_or(0..0, |it| match it.place == *place {
                true => it.span,
                false => it.span.end..it.span.end,
            });
            place.write_entry(value, entry);
            leaf.splice(span, entry);
            Some(())
        });
    }

    pub fn remove(&mut self, state: &mut State, key: &[u8], place: &P) {
        self.edit(state, key, place, |leaf, _| {
            leaf.floor(place).filter(|it| it.place == *place).map(|it| leaf.splice(it.span, &[]))
        });
    }

    /// Removes the key's first entry if `is_wanted` accepts its place, and copies its value to `value`.
    #[inline]
    pub fn take_first(
        &mut self,
        state: &mut State,
        key: &[u8],
        is_wanted: impl FnOnce(&P) -> bool,
        value: &mut Vec<u8>,
    ) -> Option<P> {
        self.edit(state, key, &P::first(), |leaf, _| {
            let first = leaf.slot_at(0).filter(|first| is_wanted(&first.place))?;
            leaf.entries[first.value].clone_into(value);
            leaf.splice(first.span, &[]);
            Some(first.place)
        })
    }

    /// Replaces `value` by that of the key's first entry, or by nothing.
    pub fn read_first(&mut self, state: &mut State, key: &[u8], value: &mut Vec<u8>) {
        value.clear();
        self.edit(state, key, &P::first(), |leaf, _| {
            value.extend_from_slice(&leaf.entries[leaf.slot_at(0)?.value]);
            None::<()>
        });
    }

    /// Finds the key's last entry that is not after `place`, and copies its value to `value`.
    pub fn read_floor(
        &mut self,
        state: &mut State,
        key: &[u8],
        place: &P,
        value: &mut Vec<u8>,
    ) -> Option<P> {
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
    pub fn take_next(&mut self, state: &mut State, value: &mut Vec<u8>) -> Option<(Key, P)> {
        let key = Key::from_slice(state.first_scheduled(self.id)?.1);
        let place = self.take_first(state, &key, |_| true, value);
        if place.is_none() {
            state.report_malformed("a key that is due has no entry");
        }
        Some((key, place?))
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
        let (page, mut leaf) = (self.load(state, key, number), Page::<P>::default());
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

    /// Calls `each` with the key's entries from `from` on, in order, until it says to stop.
    #[inline]
    pub fn scan(
        &mut self,
        state: &mut State,
        key: &[u8],
        from: &P,
        mut each: impl FnMut(&P, &mut [u8]) -> Visit,
    ) {
        self.scan_page(state, key, None, from, &mut each);
    }

    /// The values of a key's entries, in order.
    pub fn values(&mut self, state: &mut State, key: &[u8]) -> Vec<(P, Vec<u8>)> {
        let mut all = Vec::new();
        self.scan(state, key, &P::first(), |place, value| {
            all.push((place.clone(), value.to_vec()));
            Visit::Next
        });
        all
    }

    /// Removes all of a key's entries.
    pub fn clear(&mut self, state: &mut State, key: &[u8]) {
        self.clear_page(state, key, None);
    }

    fn clear_page(&mut self, state: &mut State, key: &[u8], number: Option<u64>) {
        let mut page = self.load(state, key, number);
        for slot in page.slots().filter(|_| page.level > 0) {
            self.clear_page(state, key, Some(page.child(&slot)));
        }
        page.entries.clear();
        self.store(state, key, number, &mut page);
        self.spare.push(page);
    }

    /// Returns whether to go on.
    fn scan_page(
        &mut self,
        state: &mut State,
        key: &[u8],
        number: Option<u64>,
        from: &P,
        each: &mut impl FnMut(&P, &mut [u8]) -> Visit,
    ) -> bool {
        let (mut page, mut is_changed, mut goes_on) = (self.load(state, key, number), false, true);
        let mut next = page.slot_at(0);
        while let Some(slot) = next.filter(|_| goes_on) {
            next = page.slot_at(slot.span.end);
            if page.level == 0 && slot.place >= *from {
                let visit = each(&slot.place, &mut page.entries[slot.value]);
                (is_changed, goes_on) =
                    (is_changed || visit == Visit::Changed, visit != Visit::Stop);
            } else if page.level > 0 && next.as_ref().is_none_or(|it| it.place > *from) {
                goes_on = self.scan_page(state, key, Some(page.child(&slot)), from, each);
            }
        }
        if is_changed {
            self.store(state, key, number, &mut page);
        }
        self.spare.push(page);
        goes_on
    }

    /// Calls `change` on the leaf where `place` belongs, with an empty buffer. Unless that returns
    /// `None`, the leaf is stored and the pages above it are brought up to date.
    #[inline]
    pub(super) fn edit<T>(
        &mut self,
        state: &mut State,
        key: &[u8],
        place: &P,
        change: impl FnOnce(&mut Page<P>, &mut Vec<u8>) -> Option<T>,
    ) -> Option<T> {
        let (mut root, mut path) = (self.load(state, key, None), Vec::<Step<P>>::new());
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
    fn store_root(&mut self, state: &mut State, key: &[u8], root: &mut Page<P>, changed: &P) {
        while root.is_overfull() {
            let mut next_number = root.next_number;
            let entries = self.store_split(state, key, (root, None), changed, &mut next_number);
            (root.entries, root.level, root.next_number) = (entries, root.level + 1, next_number);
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
        (page, mut number): (&mut Page<P>, Option<u64>),
        changed: &P,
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
    pub(super) fn load(&mut self, state: &mut State, key: &[u8], number: Option<u64>) -> Page<P> {
        let mut page = self.spare.pop().unwrap_or_default();
        page.load(match number.map(u64::to_be_bytes) {
            None => state.scheduled(self.id, key),
            Some(it) => state.builtin_record(state.group_of(key), &[&[PAGES + self.id], key, &it]),
        });
        page
    }

    #[inline]
    fn store(&self, state: &mut State, key: &[u8], number: Option<u64>, page: &mut Page<P>) {
        page.store(|record| match number.map(u64::to_be_bytes) {
            None => state.put_scheduled(self.id, key, record),
            Some(number) => {
                let name = [&[PAGES + self.id], key, &number];
                state.put_builtin_record(state.group_of(key), &name, record)
            }
        });
    }
}

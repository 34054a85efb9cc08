//! Value, list and map state, on top of a table. A change costs only as much as it touches, however
//! large the list or the map is.

use std::ops::Range;

use gale_tuple::{EncodeRow, Reader, Time, write};

use super::layout::{self, NamedState, StateKind, named_states};
use super::undo::Undo;
use super::{State, earlier};

/// Reads and changes one named value, list or map of one key. Names and values are encoded.
pub struct StateHandle<'a> {
    pub state: &'a mut State,
    pub undo_log: Undo<'a>,
    pub group: usize,
    pub key: &'a [u8],
    pub name: &'a [u8],
    pub kind: StateKind,
    pub now: Time,
}

impl State {
    pub(super) fn change(
        &mut self,
        undo_log: &mut Undo<'_>,
        group: usize,
        record: &[u8],
        value: Option<&[u8]>,
    ) {
        let logged = undo_log.as_mut().map(|log| log.push(group, record, self.get(group, record)));
        self.set(group, record, value);
        self.bound_memory(undo_log, logged.unwrap_or(record.len()) + value.map_or(0, <[u8]>::len));
    }

    /// Undoes a change. The record may have left the table meanwhile, with the note of its expiry.
    pub(super) fn put_back(&mut self, group: usize, record: &[u8], value: Option<&[u8]>) {
        let (first, expiry) = (
            layout::first_expiry(record, value.unwrap_or_default()),
            &mut self.groups[group].expiry,
        );
        expiry.in_table = earlier(expiry.in_table, first);
        self.change(&mut None, group, record, value);
    }

    /// Replaces the named states of `key` that `is_replaced` picks with `new`.
    #[inline]
    pub(super) fn rewrite<'a>(
        &mut self,
        undo_log: &mut Undo<'_>,
        group: usize,
        key: &[u8],
        is_replaced: impl Fn(&NamedState<'_>) -> bool,
        new: impl IntoIterator<Item = NamedState<'a>>,
    ) {
        self.fetch(group, key);
        let (mut head, key_group) = (std::mem::take(&mut self.head), &mut self.groups[group]);
        head.clear();
        let old = named_states(key_group.table.get(key).unwrap_or_default());
        for named in old.filter(|named| !is_replaced(named)) {
            key_group.expiry.in_table = earlier(key_group.expiry.in_table, named.expires);
            named.write(&mut head);
        }
        for named in new {
            key_group.expiry.in_table = earlier(key_group.expiry.in_table, named.expires);
            named.write(&mut head);
        }
        self.change(undo_log, group, key, Some(&head[..]).filter(|head| !head.is_empty()));
        self.head = head;
    }

    pub(super) fn clear(
        &mut self,
        undo_log: &mut Undo<'_>,
        group: usize,
        key: &[u8],
        name: &[u8],
        kind: StateKind,
    ) {
        let Some(named) = self.find_named(group, key, name, kind) else { return };
        for index in if kind == StateKind::Value { 0..0 } else { named.indexes() } {
            let item = layout::item(key, name, kind, index);
            if self.failure.is_some() {
                return;
            }
            if kind == StateKind::Map
                && let Some(entry) = self.get(group, &item).map(|it| layout::entry(key, name, it))
            {
                self.change(undo_log, group, &entry, None);
            }
            self.change(undo_log, group, &item, None);
        }
        self.rewrite(undo_log, group, key, |named| named.kind == kind && named.name == name, None);
    }

    /// An item of a list, or a map's entry as its name and then its value.
    pub(super) fn item(
        &mut self,
        group: usize,
        key: &[u8],
        name: &[u8],
        kind: StateKind,
        index: i64,
    ) -> Option<[&[u8]; 2]> {
        let item = layout::item(key, name, kind, index);
        if kind != StateKind::Map {
            return Some([self.get(group, &item)?, &[]]);
        }
        let entry = layout::entry(key, name, self.get(group, &item)?);
        self.get(group, &entry)?;
        let table = &self.groups[group].table;
        Some([table.get(&item)?, split_entry(table.get(&entry)?)?.1])
    }
}

impl StateHandle<'_> {
    pub fn live(&mut self) -> Option<NamedState<'_>> {
        let named = self.state.find_named(self.group, self.key, self.name, self.kind);
        named.filter(|it| it.is_live(self.now))
    }

    pub fn indexes(&mut self) -> Range<i64> {
        self.live().map_or(0..0, |named| named.indexes())
    }

    pub fn clear(&mut self) {
        self.state.clear(&mut self.undo_log, self.group, self.key, self.name, self.kind);
    }

    pub fn set(&mut self, body: &[u8], expires: Option<i64>) {
        let (name, kind) = (self.name, self.kind);
        let is_this = |named: &NamedState<'_>| named.kind == kind && named.name == name;
        let new = NamedState { name, kind, expires, body };
        self.state.rewrite(&mut self.undo_log, self.group, self.key, is_this, Some(new));
    }

    pub fn append(&mut self, value: &[u8], expires: Option<i64>) {
        let Range { start, end } = self.drop_if_expired();
        self.change(&self.item(end), Some(value));
        self.resize(start..end + 1, expires);
    }

    pub fn drop_first(&mut self, count: i64) {
        let (Range { start, end }, expires) = (self.indexes(), self.expires());
        let kept = start.saturating_add(count.max(0)).min(end);
        (start..kept).for_each(|index| self.change(&self.item(index), None));
        if kept > start {
            self.resize(kept..end, expires);
        }
    }

    /// An entry's index and its value.
    pub fn find(&mut self, entry: &[u8]) -> Option<(i64, &[u8])> {
        self.live()?;
        split_entry(self.get(&self.entry(entry))?)
    }

    pub fn put(&mut self, entry: &[u8], value: &[u8], expires: Option<i64>) {
        let end = self.drop_if_expired().end;
        let index = self.find(entry).map_or(end, |(index, _)| index);
        self.write_entry(entry, index, value);
        self.resize(0..end.max(index + 1), expires);
    }

    /// Removes a map's entry. The last entry takes over its index, so that the indexes stay dense.
    pub fn remove(&mut self, entry: &[u8]) {
        let Some((index, _)) = self.find(entry) else { return };
        let (last, expires) = (self.indexes().end - 1, self.expires());
        let moved = self.state.item(self.group, self.key, self.name, self.kind, last);
        if let Some([name, value]) = moved.filter(|_| index != last).map(|it| it.map(Vec::from)) {
            self.write_entry(&name, index, &value);
        }
        self.change(&self.item(last), None);
        self.change(&self.entry(entry), None);
        self.resize(0..last, expires);
    }

    fn write_entry(&mut self, entry: &[u8], index: i64, value: &[u8]) {
        let mut indexed = Vec::with_capacity(value.len() + 9);
        write::int(&mut indexed, index);
        indexed.extend_from_slice(value);
        self.change(&self.entry(entry), Some(&indexed));
        if self.get(&self.item(index)) != Some(entry) {
            self.change(&self.item(index), Some(entry));
        }
    }

    /// Clears the list or the map if it has expired, and returns its indexes.
    fn drop_if_expired(&mut self) -> Range<i64> {
        if self.live().is_none() {
            self.clear();
        }
        self.indexes()
    }

    /// Sets the range of indexes. An empty list or map is removed, so that it takes no room.
    fn resize(&mut self, indexes: Range<i64>, expires: Option<i64>) {
        let mut body = Vec::new();
        (indexes.start, indexes.end).encode_row(&mut body);
        self.set(&body, expires);
        if indexes.is_empty() {
            self.clear();
        }
    }

    fn expires(&mut self) -> Option<i64> {
        self.live()?.expires
    }

    fn item(&self, index: i64) -> Vec<u8> {
        layout::item(self.key, self.name, self.kind, index)
    }

    fn entry(&self, entry: &[u8]) -> Vec<u8> {
        layout::entry(self.key, self.name, entry)
    }

    fn get(&mut self, record: &[u8]) -> Option<&[u8]> {
        self.state.get(self.group, record)
    }

    fn change(&mut self, record: &[u8], value: Option<&[u8]>) {
        self.state.change(&mut self.undo_log, self.group, record, value);
    }
}

fn split_entry(indexed: &[u8]) -> Option<(i64, &[u8])> {
    let mut reader = Reader::new(indexed);
    Some((reader.read().ok()?, reader.rest()))
}

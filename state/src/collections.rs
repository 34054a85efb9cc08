//! Values, lists and maps, on top of a table. Each change costs what it touches, however large the
//! list or the map is.

use std::ops::Range;

use gale_tuple::{EncodeRow, Reader, Time, write};

use super::cells::{self, Cell, Sort, cells_of};
use super::{State, earlier};

/// A record as it was before a change: its group's index, its key and its value.
pub type Before = (usize, Vec<u8>, Option<Vec<u8>>);

/// Where changes are noted, if they may have to be undone.
pub type Journal<'a> = Option<&'a mut Vec<Before>>;

/// One cell of one key. Names and values are encoded.
pub struct Place<'a> {
    pub state: &'a mut State,
    pub journal: Journal<'a>,
    pub group: usize,
    pub key: &'a [u8],
    pub name: &'a [u8],
    pub sort: Sort,
    pub now: Time,
}

impl State {
    pub(super) fn change(
        &mut self,
        journal: &mut Journal<'_>,
        group: usize,
        record: &[u8],
        value: Option<&[u8]>,
    ) {
        if let Some(journal) = journal {
            journal.push((
                group,
                record.into(),
                self.groups[group].table.get(record).map(Vec::from),
            ));
        }
        self.set(group, record, value);
    }

    /// Replaces the cells of `key` that `is_replaced` picks with `new`.
    #[inline]
    pub(super) fn rewrite<'a>(
        &mut self,
        journal: &mut Journal<'_>,
        group: usize,
        key: &[u8],
        is_replaced: impl Fn(&Cell<'_>) -> bool,
        new: impl IntoIterator<Item = Cell<'a>>,
    ) {
        let (mut head, own) = (std::mem::take(&mut self.head), &mut self.groups[group]);
        head.clear();
        let old = cells_of(own.table.get(key).unwrap_or_default());
        old.filter(|cell| !is_replaced(cell)).for_each(|cell| cell.write(&mut head));
        for cell in new {
            own.next_expiry = earlier(own.next_expiry, cell.expires);
            cell.write(&mut head);
        }
        self.change(journal, group, key, Some(&head[..]).filter(|head| !head.is_empty()));
        self.head = head;
    }

    pub(super) fn clear(
        &mut self,
        journal: &mut Journal<'_>,
        group: usize,
        key: &[u8],
        name: &[u8],
        sort: Sort,
    ) {
        let Some(cell) = self.cell(group, key, name, sort) else { return };
        for index in if sort == Sort::Value { 0..0 } else { cell.indexes() } {
            let item = cells::item(key, name, sort, index);
            if let (Sort::Map, Some(entry)) = (sort, self.groups[group].table.get(&item)) {
                self.change(journal, group, &cells::entry(key, name, entry), None);
            }
            self.change(journal, group, &item, None);
        }
        self.rewrite(journal, group, key, |cell| cell.sort == sort && cell.name == name, None);
    }

    /// An item of a list, or a map's entry as its name and then its value.
    pub(super) fn item(
        &self,
        group: usize,
        key: &[u8],
        cell: &Cell<'_>,
        index: i64,
    ) -> Option<[&[u8]; 2]> {
        let table = &self.groups[group].table;
        let item = table.get(&cells::item(key, cell.name, cell.sort, index))?;
        match cell.sort {
            Sort::Map => {
                Some([item, split_entry(table.get(&cells::entry(key, cell.name, item))?)?.1])
            }
            _ => Some([item, &[]]),
        }
    }
}

impl Place<'_> {
    pub fn live(&self) -> Option<Cell<'_>> {
        self.state
            .cell(self.group, self.key, self.name, self.sort)
            .filter(|it| it.is_live(self.now))
    }

    pub fn indexes(&self) -> Range<i64> {
        self.live().map_or(0..0, |cell| cell.indexes())
    }

    pub fn clear(&mut self) {
        self.state.clear(&mut self.journal, self.group, self.key, self.name, self.sort);
    }

    pub fn set(&mut self, body: &[u8], expires: Option<i64>) {
        let (name, sort) = (self.name, self.sort);
        let is_this = |cell: &Cell<'_>| cell.sort == sort && cell.name == name;
        let new = Cell { name, sort, expires, body };
        self.state.rewrite(&mut self.journal, self.group, self.key, is_this, Some(new));
    }

    pub fn append(&mut self, value: &[u8], expires: Option<i64>) {
        let Range { start, end } = self.revive();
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
    pub fn find(&self, entry: &[u8]) -> Option<(i64, &[u8])> {
        self.live()?;
        split_entry(self.get(&self.entry(entry))?)
    }

    pub fn put(&mut self, entry: &[u8], value: &[u8], expires: Option<i64>) {
        let end = self.revive().end;
        let index = self.find(entry).map_or(end, |(index, _)| index);
        self.place_entry(entry, index, value);
        self.resize(0..end.max(index + 1), expires);
    }

    /// The last entry takes its index, so that they stay dense.
    pub fn remove(&mut self, entry: &[u8]) {
        let Some((index, _)) = self.find(entry) else { return };
        let (last, expires) = (self.indexes().end - 1, self.expires());
        let moved = self
            .get(&self.item(last))
            .and_then(|name| Some((name.to_vec(), self.find(name)?.1.to_vec())));
        if let Some((name, value)) = moved.filter(|_| index != last) {
            self.place_entry(&name, index, &value);
        }
        self.change(&self.item(last), None);
        self.change(&self.entry(entry), None);
        self.resize(0..last, expires);
    }

    fn place_entry(&mut self, entry: &[u8], index: i64, value: &[u8]) {
        let mut indexed = Vec::with_capacity(value.len() + 9);
        write::int(&mut indexed, index);
        indexed.extend_from_slice(value);
        self.change(&self.entry(entry), Some(&indexed));
        if self.get(&self.item(index)) != Some(entry) {
            self.change(&self.item(index), Some(entry));
        }
    }

    /// Its indexes, once what has expired is out of the way.
    fn revive(&mut self) -> Range<i64> {
        if self.live().is_none() {
            self.clear();
        }
        self.indexes()
    }

    /// An empty one takes no room.
    fn resize(&mut self, indexes: Range<i64>, expires: Option<i64>) {
        let mut body = Vec::new();
        (indexes.start, indexes.end).encode_row(&mut body);
        self.set(&body, expires);
        if indexes.is_empty() {
            self.clear();
        }
    }

    fn expires(&self) -> Option<i64> {
        self.live()?.expires
    }

    fn item(&self, index: i64) -> Vec<u8> {
        cells::item(self.key, self.name, self.sort, index)
    }

    fn entry(&self, entry: &[u8]) -> Vec<u8> {
        cells::entry(self.key, self.name, entry)
    }

    fn get(&self, record: &[u8]) -> Option<&[u8]> {
        self.state.groups[self.group].table.get(record)
    }

    fn change(&mut self, record: &[u8], value: Option<&[u8]>) {
        self.state.change(&mut self.journal, self.group, record, value);
    }
}

fn split_entry(indexed: &[u8]) -> Option<(i64, &[u8])> {
    let mut reader = Reader::new(indexed);
    Some((reader.read().ok()?, reader.rest()))
}

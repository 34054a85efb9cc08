//! State as values, for `gale query`.

use std::collections::BTreeMap;

use gale_tuple::{Reader, Time, Value};

use super::cells::{self, Cell, Sort, cells_of};
use super::{Clock, State};
use crate::key;

#[derive(Debug, Default, PartialEq)]
pub struct KeyState {
    /// `None` for the state that all tasks share.
    pub key: Option<Vec<Value>>,
    pub cells: Vec<(String, Value)>,
    pub timers: Vec<Time>,
    pub event_timers: Vec<Time>,
}

impl State {
    /// Each key that has something that has not expired, and that `is_wanted`, given as a row.
    pub fn keys<'a>(
        &'a self,
        now: Time,
        is_wanted: &'a impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = KeyState> + 'a {
        (0..self.groups.len()).flat_map(move |group| {
            let mut found = BTreeMap::<&[u8], KeyState>::new();
            for (record, head) in self.groups[group].table.entries() {
                if let Some((clock, key, due)) =
                    cells::as_timer(record).filter(|(_, key, _)| is_wanted(key))
                {
                    let KeyState { timers, event_timers, .. } = found.entry(key).or_default();
                    if clock == Clock::Event { event_timers } else { timers }.push(due);
                } else if cells::is_head(record) && is_wanted(record) {
                    for cell in cells_of(head).filter(|cell| cell.is_live(now)) {
                        let named = (label(&cell, head), self.value_of(group, record, &cell));
                        found.entry(record).or_default().cells.push(named);
                    }
                }
            }
            found.into_iter().map(move |(key, mut state)| {
                state.cells.sort_by(|a, b| a.0.cmp(&b.0));
                state.timers.sort();
                state.event_timers.sort();
                let key = (group != self.shared_index()).then(|| decode(&key::restore(key, &[])));
                KeyState { key, ..state }
            })
        })
    }

    fn value_of(&self, group: usize, key: &[u8], cell: &Cell<'_>) -> Value {
        let items = || cell.indexes().filter_map(|index| self.item(group, key, cell, index));
        match cell.sort {
            Sort::Value => decode(cell.body),
            Sort::List => Value::List(items().map(|[item, _]| decode(item)).collect()),
            Sort::Map => Value::Map(items().map(|[name, it]| (decode(name), decode(it))).collect()),
        }
    }
}

/// A list or a map that shares its name with another cell says which it is.
fn label(cell: &Cell<'_>, head: &[u8]) -> String {
    let is_shared = cells_of(head).any(|other| other.name == cell.name && other.sort != cell.sort);
    let suffix = match cell.sort {
        Sort::List if is_shared => " (list)",
        Sort::Map if is_shared => " (map)",
        _ => "",
    };
    decode::<String>(cell.name) + suffix
}

/// All of it was checked on its way in.
fn decode<T: for<'a> gale_tuple::Decode<'a> + Default>(bytes: &[u8]) -> T {
    Reader::new(bytes).read().unwrap_or_default()
}

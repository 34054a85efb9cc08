//! State as values, for `gale query`.

use std::collections::BTreeMap;

use gale_tuple::{Reader, Time, Value};

use super::layout::{self, NamedState, StateKind, named_states};
use super::{State, TimerDomain};
use crate::key;

/// All the state of one key.
#[derive(Debug, Default, PartialEq)]
pub struct KeyState {
    /// `None` for the state that all tasks share.
    pub key: Option<Vec<Value>>,
    pub cells: Vec<(String, Value)>,
    pub timers: Vec<Time>,
    pub event_timers: Vec<Time>,
}

impl State {
    /// Every key that has unexpired state or a timer, and that `is_wanted` accepts. `is_wanted` is
    /// given the key as a row.
    pub fn keys<'a>(
        &'a self,
        now: Time,
        is_wanted: &'a impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = KeyState> + 'a {
        (0..self.groups.len()).flat_map(move |group| {
            let mut found = BTreeMap::<&[u8], KeyState>::new();
            for (record, head) in self.groups[group].table.entries() {
                if let Some((clock, key, due)) =
                    layout::as_timer(record).filter(|(_, key, _)| is_wanted(key))
                {
                    let KeyState { timers, event_timers, .. } = found.entry(key).or_default();
                    if clock == TimerDomain::Event { event_timers } else { timers }.push(due);
                } else if layout::is_head(record) && is_wanted(record) {
                    for named in named_states(head).filter(|named| named.is_live(now)) {
                        let named = (label(&named, head), self.value_of(group, record, &named));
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

    fn value_of(&self, group: usize, key: &[u8], named: &NamedState<'_>) -> Value {
        let items = || named.indexes().filter_map(|index| self.item(group, key, named, index));
        match named.kind {
            StateKind::Value => decode(named.body),
            StateKind::List => Value::List(items().map(|[item, _]| decode(item)).collect()),
            StateKind::Map => {
                Value::Map(items().map(|[name, it]| (decode(name), decode(it))).collect())
            }
        }
    }
}

/// The name to show. A list or a map whose name is also used by another kind of state gets its kind
/// as a suffix.
fn label(named: &NamedState<'_>, head: &[u8]) -> String {
    let is_shared =
        named_states(head).any(|other| other.name == named.name && other.kind != named.kind);
    let suffix = match named.kind {
        StateKind::List if is_shared => " (list)",
        StateKind::Map if is_shared => " (map)",
        _ => "",
    };
    decode::<String>(named.name) + suffix
}

/// Cannot fail, because every value was checked on its way into state.
fn decode<T: for<'a> gale_tuple::Decode<'a> + Default>(bytes: &[u8]) -> T {
    Reader::new(bytes).read().unwrap_or_default()
}

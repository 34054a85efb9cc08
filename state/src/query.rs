//! State as values, for `gale query`.

use std::collections::BTreeMap;
use std::io;
use std::iter::Peekable;
use std::ops::Range;

use gale_tuple::{Reader, Time, Value};

use super::layout::{self, NamedState, StateKind, named_states};
use super::{State, TimerDomain};
use crate::{files, key};

/// All the state of one key.
#[derive(Debug, Default, PartialEq)]
pub struct KeyState {
    /// `None` for the state that all tasks share.
    pub key: Option<Vec<Value>>,
    pub cells: Vec<(String, Cell)>,
    pub timers: Vec<Time>,
    pub event_timers: Vec<Time>,
}

/// One named state. A list or a map may be larger than memory, so it is read item by item.
#[derive(Debug, PartialEq)]
pub enum Cell {
    /// An encoded value.
    Value(Vec<u8>),
    List(Items),
    Map(Items),
}

/// What [`State::next_item`] has yet to read of a list or a map.
#[derive(Debug, PartialEq)]
pub struct Items {
    group: usize,
    key: Vec<u8>,
    name: Vec<u8>,
    kind: StateKind,
    indexes: Range<i64>,
}

/// How far [`State::next_key`] has come.
#[derive(Default)]
pub struct KeyCursor {
    next_group: usize,
    reader: Option<GroupReader>,
}

/// Keys and values, in the order of [`files::compare`].
type Records = Peekable<Box<dyn Iterator<Item = io::Result<(Vec<u8>, Vec<u8>)>>>>;

/// What is left to read of one key group.
struct GroupReader {
    group: usize,
    heads: Records,
    /// Timers are filed by time, so they are gathered first: by each key as it is filed, the key
    /// itself and its timers.
    timers: BTreeMap<Vec<u8>, (Vec<u8>, KeyState)>,
}

impl State {
    /// The next key that has unexpired state or a timer, and that `is_wanted` accepts. `is_wanted` is
    /// given the key as a row. The keys end early if the state fails, which [`State::check`] tells.
    pub fn next_key(
        &mut self,
        cursor: &mut KeyCursor,
        now: Time,
        is_wanted: &impl Fn(&[u8]) -> bool,
    ) -> Option<KeyState> {
        while self.failure.is_none() {
            let step = match &mut cursor.reader {
                Some(reader) => self.read_key(reader, now, is_wanted),
                None if cursor.next_group == self.groups.len() => break,
                None => {
                    let opened = self.read_group(cursor.next_group, is_wanted);
                    cursor.reader = opened.map_err(|error| self.fail(error)).ok();
                    cursor.next_group += 1;
                    continue;
                }
            };
            match step {
                Ok(Some(found)) => return Some(found),
                Ok(None) => cursor.reader = None,
                Err(error) => self.fail(error),
            }
        }
        None
    }

    /// The next item of a list, or the next key and value of a map. Each is encoded.
    pub fn next_item(&mut self, items: &mut Items) -> Option<[Vec<u8>; 2]> {
        let Items { group, key, name, kind, indexes } = items;
        indexes.find_map(|index| {
            self.bound_memory(&mut None, 0);
            self.item(*group, key, name, *kind, index).map(|item| item.map(Vec::from))
        })
    }

    fn read_group(
        &mut self,
        group: usize,
        is_wanted: &impl Fn(&[u8]) -> bool,
    ) -> io::Result<GroupReader> {
        if self.groups[group].files.is_some() {
            self.spill(group);
        }
        let mut timers = BTreeMap::<_, (_, KeyState)>::new();
        for record in self.records(group, layout::is_timer, &[]) {
            if let Some((clock, key, due)) =
                layout::as_timer(&record?.0).filter(|it| is_wanted(it.1))
            {
                let entry = timers.entry(files::filed_key(key).into());
                let (_, found) = entry.or_insert_with(|| (key.to_vec(), KeyState::default()));
                let KeyState { timers, event_timers, .. } = found;
                if clock == TimerDomain::Event { event_timers } else { timers }.push(due);
            }
        }
        let heads = self.records(group, layout::is_head, &[layout::FIRST_HEAD]);
        Ok(GroupReader { group, heads, timers })
    }

    /// The records of one kind, which begins at `first`. They must all be in files, or all in the table.
    fn records(&self, group: usize, is_of_kind: fn(&[u8]) -> bool, first: &[u8]) -> Records {
        let owned = |(key, value): (&[u8], &[u8])| (key.to_vec(), value.to_vec());
        let records: Box<dyn Iterator<Item = _>> = match &self.groups[group].files {
            Some(files) => {
                let all = files.scan(first).map(move |it| it.map(|record| owned(record.split())));
                Box::new(all.take_while(move |it| it.as_ref().map_or(true, |it| is_of_kind(&it.0))))
            }
            None => {
                let all = self.groups[group].table.entries().filter(|(key, _)| is_of_kind(key));
                let mut all = Vec::from_iter(all.map(owned));
                all.sort_unstable_by(|a, b| files::compare(&a.0, &b.0));
                Box::new(all.into_iter().map(Ok))
            }
        };
        records.peekable()
    }

    fn read_key(
        &self,
        GroupReader { group, heads, timers }: &mut GroupReader,
        now: Time,
        is_wanted: &impl Fn(&[u8]) -> bool,
    ) -> io::Result<Option<KeyState>> {
        loop {
            let is_next = |head: &io::Result<(Vec<u8>, _)>| match (head, timers.keys().next()) {
                (Ok((key, _)), Some(with_timers)) => *files::filed_key(key) <= **with_timers,
                _ => true,
            };
            let (key, mut found) = match heads.next_if(is_next).transpose()? {
                Some((key, _)) if !is_wanted(&key) => continue,
                Some((key, head)) => {
                    let mut found = timers.remove(&*files::filed_key(&key)).unwrap_or_default().1;
                    for named in named_states(&head).filter(|named| named.is_live(now)) {
                        found.cells.push((label(&named, &head), cell_of(*group, &key, &named)));
                    }
                    (key, found)
                }
                None => match timers.pop_first() {
                    Some((_, with_timers)) => with_timers,
                    None => return Ok(None),
                },
            };
            if found != KeyState::default() {
                found.cells.sort_by(|a, b| a.0.cmp(&b.0));
                found.key =
                    (*group != self.shared_index()).then(|| decode(&key::restore(&key, &[])));
                return Ok(Some(found));
            }
        }
    }
}

fn cell_of(group: usize, key: &[u8], named: &NamedState<'_>) -> Cell {
    let NamedState { name, kind, body, .. } = *named;
    let items =
        || Items { group, key: key.into(), name: name.into(), kind, indexes: named.indexes() };
    match kind {
        StateKind::Value => Cell::Value(body.into()),
        StateKind::List => Cell::List(items()),
        StateKind::Map => Cell::Map(items()),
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

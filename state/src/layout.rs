//! How one key's state is laid out as records in its group's table. This is a stored format.
//!
//! | Record | Key | Value |
//! |---|---|---|
//! | head | the key, as a row | its named states |
//! | a list's item, or a map's name for one | `1` or `2`, the key, the state's name, the index | the item or the name |
//! | a map's entry | `3`, the key, the state's name, the entry's name | its index, its value |
//! | timer | `4`, or `5` in event time, the key, the time | nothing, or the watermark that had passed it when it was set |
//! | a built-in's record | `6`, and a name that the built-in chooses | what the built-in chooses |
//!
//! A named state is stored as its name, its kind, its expiry time or null, and then its body: a
//! value, or the range of indexes that a list or a map uses. All of these are MessagePack.

use std::ops::Range;

use gale_tuple::{DecodeError, Encode, Reader, Time, write};

use super::TimerDomain;
use super::table::is_same;

const ENTRY: u8 = 3;
const TIMER: u8 = 4;
const EVENT_TIMER: u8 = 5;
const BUILTIN: u8 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateKind {
    Value = 0,
    List = 1,
    Map = 2,
}

/// One value, list or map of a key, like Flink's `ValueState`, `ListState` and `MapState`.
#[derive(Clone, Copy, Debug)]
pub struct NamedState<'a> {
    /// The name, encoded.
    pub name: &'a [u8],
    pub kind: StateKind,
    pub expires: Option<i64>,
    pub body: &'a [u8],
}

impl<'a> NamedState<'a> {
    #[inline]
    pub fn is_live(&self, now: Time) -> bool {
        self.expires.is_none_or(|expires| expires > now.0)
    }

    /// The range of indexes that a list or a map uses.
    pub fn indexes(&self) -> Range<i64> {
        let ends: Vec<i64> = Reader::new(self.body).read().unwrap_or_default();
        if let [start, end] = ends[..] { start..end } else { 0..0 }
    }

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        write::raw(out, self.name);
        out.push(self.kind as u8);
        self.expires.encode(out);
        write::raw(out, self.body);
    }

    #[inline(always)]
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let name = reader.skip()?;
        let kind = match reader.read()? {
            0 => StateKind::Value,
            1 => StateKind::List,
            _ => StateKind::Map,
        };
        Ok(Self { name, kind, expires: reader.read()?, body: reader.skip()? })
    }
}

#[inline]
pub fn named_states(head: &[u8]) -> NamedStates<'_> {
    NamedStates(Reader::new(head))
}

#[derive(Clone)]
pub struct NamedStates<'a>(Reader<'a>);

impl<'a> Iterator for NamedStates<'a> {
    type Item = NamedState<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<NamedState<'a>> {
        if self.0.rest().is_empty() { None } else { NamedState::read(&mut self.0).ok() }
    }
}

/// Overwrites a value in place, if nothing but some of its bytes would differ. Returns whether that
/// was possible.
#[inline(always)]
pub fn overwrite(head: &mut [u8], new: &NamedState<'_>) -> bool {
    let mut states = named_states(head);
    let old = states.find(|old| old.kind == new.kind && is_same(old.name, new.name));
    let fits =
        old.is_some_and(|old| old.body.len() == new.body.len() && old.expires == new.expires);
    let end = head.len() - states.0.rest().len();
    if fits {
        head[end - new.body.len()..end].iter_mut().zip(new.body).for_each(|(to, from)| *to = *from);
    }
    fits
}

pub fn is_head(record: &[u8]) -> bool {
    record.first().is_some_and(|&first| first > BUILTIN)
}

pub fn item(key: &[u8], name: &[u8], kind: StateKind, index: i64) -> Vec<u8> {
    let mut record = [&[kind as u8], key, name].concat();
    write::int(&mut record, index);
    record
}

pub fn entry(key: &[u8], name: &[u8], entry: &[u8]) -> Vec<u8> {
    [&[ENTRY], key, name, entry].concat()
}

pub fn timer(clock: TimerDomain, key: &[u8], due: Time) -> Vec<u8> {
    let mut record =
        [&[if clock == TimerDomain::Event { EVENT_TIMER } else { TIMER }], key].concat();
    write::time(&mut record, due);
    record
}

/// The clock, the key and the time, if the record is a timer's.
pub fn as_timer(record: &[u8]) -> Option<(TimerDomain, &[u8], Time)> {
    let (clock, mut reader) = match record {
        [TIMER, rest @ ..] => (TimerDomain::Wall, Reader::new(rest)),
        [EVENT_TIMER, rest @ ..] => (TimerDomain::Event, Reader::new(rest)),
        _ => return None,
    };
    Some((clock, reader.skip().ok()?, reader.read().ok()?))
}

pub fn builtin_record(name: &[u8]) -> Vec<u8> {
    [&[BUILTIN], name].concat()
}

pub fn as_builtin_record(record: &[u8]) -> Option<&[u8]> {
    record.strip_prefix(&[BUILTIN])
}

//! How one key's state is laid out as records in its group's table. This is a stored format.
//!
//! | Record | Key | Value |
//! |---|---|---|
//! | head | the key, as a row | its named states |
//! | a list's item, or a map's name for one | `1` or `2`, the key, the state's name, the index | the item or the name |
//! | a map's entry | `3`, the key, the state's name, the entry's name | its index, its value |
//! | timer | `0`, then `0` in event time or else `1`, the time, the key | see below |
//! | an entry of a schedule, in files only | `0`, then `2` plus the schedule's id, the time, the key | nothing |
//! | a built-in's record of one key | `6`, a byte below 128, the key, and any suffix | what the built-in chooses |
//! | a built-in's record of the whole key group | `6`, and one or two bytes below 128 | what the built-in chooses |
//! | a record of a [schedule](crate::schedule) | `6`, then `128` plus the schedule's id, the key | its time, and what the built-in chooses |
//!
//! A named state is stored as its name, its kind, its expiry time or null, and then its body: a
//! value, or the range of indexes that a list or a map uses. All of these are MessagePack.
//!
//! A time in a record's key is eight big-endian bytes with the sign flipped, so that files have it
//! in order. A timer's value may have the watermark that had passed it when it was set, or null, and then a
//! number that marks it as set during an end of input.

use std::ops::Range;

use gale_tuple::{DecodeError, Encode, Reader, Time, write};

use super::TimerDomain;
use super::table::is_same;

const QUEUED: u8 = 0;
const ENTRY: u8 = 3;
/// The timers of versions 1 and 2: this byte, the key, and the time as MessagePack.
const OLD_WALL_TIMER: u8 = 4;
const OLD_EVENT_TIMER: u8 = 5;
pub const BUILTIN: u8 = 6;
pub const SCHEDULED: u8 = 128;

/// Heads sort after all other records, from this byte on.
pub const FIRST_HEAD: u8 = 7;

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

/// When the first of a record's named states expires, if the record is a head.
#[inline]
pub fn first_expiry(record: &[u8], value: &[u8]) -> Option<i64> {
    let head = if is_head(record) { value } else { &[] };
    named_states(head).filter_map(|named| named.expires).min()
}

pub fn is_head(record: &[u8]) -> bool {
    record.first().is_some_and(|&first| first >= FIRST_HEAD)
}

/// Timers sort before all other records.
pub fn is_timer(record: &[u8]) -> bool {
    as_timer(record).is_some()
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
    queued(clock as u8, key, due.0)
}

/// The clock, the key and the time, if the record is a timer's.
#[inline]
pub fn as_timer(record: &[u8]) -> Option<(TimerDomain, &[u8], Time)> {
    let (queue, key, due) = as_queued(record)?;
    let clock =
        [TimerDomain::Event, TimerDomain::Wall].into_iter().find(|it| *it as u8 == queue)?;
    Some((clock, key, Time(due)))
}

pub fn queue_of_schedule(schedule: u8) -> u8 {
    2 + schedule
}

pub fn queued(queue: u8, key: &[u8], time: i64) -> Vec<u8> {
    [&[QUEUED, queue], &(time ^ i64::MIN).to_be_bytes()[..], key].concat()
}

/// The queue's id, the key and the time, if the record is an entry of a queue.
#[inline]
pub fn as_queued(record: &[u8]) -> Option<(u8, &[u8], i64)> {
    let [QUEUED, queue, rest @ ..] = record else { return None };
    let (time, key) = rest.split_first_chunk()?;
    Some((*queue, key, i64::from_be_bytes(*time) ^ i64::MIN))
}

/// The present key of a record, if an earlier version of the format gave it another.
#[inline]
pub fn upgrade(record: &[u8]) -> Option<Vec<u8>> {
    let (clock, mut reader) = match record {
        [OLD_WALL_TIMER, rest @ ..] => (TimerDomain::Wall, Reader::new(rest)),
        [OLD_EVENT_TIMER, rest @ ..] => (TimerDomain::Event, Reader::new(rest)),
        _ => return None,
    };
    Some(timer(clock, reader.skip().ok()?, reader.read().ok()?))
}

/// The key that a record belongs to, or `None` if it belongs to its whole key group.
pub fn owner(record: &[u8]) -> Option<&[u8]> {
    let from_key = match record {
        [QUEUED, ..] => as_queued(record)?.1,
        [BUILTIN, _, rest @ ..] => rest,
        [..FIRST_HEAD, rest @ ..] => rest,
        head => head,
    };
    Reader::new(from_key).skip().ok().filter(|key| key[0] >= 0x80)
}

/// Whether the record is an entry of a schedule, which follows from another record.
pub fn is_derived(record: &[u8]) -> bool {
    as_queued(record).is_some() && !is_timer(record)
}

pub fn as_builtin_record(record: &[u8]) -> Option<&[u8]> {
    record.strip_prefix(&[BUILTIN])
}

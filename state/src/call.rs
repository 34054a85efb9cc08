//! The transaction on state for one call of a bolt, in the messages of docs/abi.md.
//!
//! Values go in with the inputs and come back with the reply, once for each key. Lists, maps,
//! timers and shared state are requests, which are carried out at once and logged so that they can
//! be undone.

use std::error::Error;

use gale_tuple::abi::{InputId, Run, StateOp};
use gale_tuple::{Encode, EncodeRow, Field, Reader, Time, write};

use super::collections::StateHandle;
use super::layout::{self, NamedState, StateKind};
use super::slots::Slots;
use super::undo::UndoLog;
use super::{NO_KEY, State, TimerDomain};
use crate::{Stamp, key};

/// A read of a list or a map stops once its answer has this many bytes.
const PAGE_BYTES: usize = 256 << 10;

const MAX_VALUE_BYTES: usize = 8 << 20;

const NO_EVENT_TIME: &str =
    "no input of this bolt has event time: add `event_time` to a spout upstream";

const NULL: &[u8] = &[0xc0];

/// What state the tuples of one input of a bolt may use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// The state of the key in the fields with these indexes.
    Keyed(Vec<usize>),
    /// The tuples have no key, and are the only ones that may change shared state, as in Flink's
    /// broadcast state.
    Shared,
    Unkeyed,
}

/// The consecutive tuples that one call of a bolt is given.
#[derive(Clone, Copy, Debug)]
pub struct CallInputs<'a> {
    /// The id of the first tuple. The others count up from it.
    pub first: InputId,
    /// Which input of the bolt each tuple came from.
    pub runs: &'a [Run],
    pub rows: &'a [u8],
    /// One stamp for each tuple, or none if their sender has no event time.
    pub stamps: &'a [Stamp],
}

impl<'a> CallInputs<'a> {
    /// Tuples with ids from 0 and no event time.
    pub fn plain(runs: &'a [Run], rows: &'a [u8]) -> Self {
        Self { first: InputId(0), runs, rows, stamps: &[] }
    }

    /// For each tuple, the index of the bolt's input that it came from, and the length of its row.
    fn iter(&self) -> impl Iterator<Item = (usize, usize)> {
        let mut reader = Reader::new(self.rows);
        let inputs = self.runs.iter();
        let inputs = inputs.flat_map(|run| std::iter::repeat_n(run.input, run.count as usize));
        inputs.map_while(move |input| Some((input as usize, reader.skip().ok()?.len())))
    }
}

/// One call's transaction. Call `begin` or `begin_with`, pass on each `request`, and end with
/// `commit` or `abort`.
#[derive(Debug, Default)]
pub struct Call {
    scopes: Vec<Scope>,
    /// Whether a watermark will ever come for the bolt's event-time timers.
    pub has_event_time: bool,
    /// The fields of the bolt's key, whose types say how the key's numbers are given back.
    pub key_fields: Vec<Field>,
    now: Time,
    first: InputId,
    /// For each tuple, the index of its slot, or `UNKEYED` or `SHARED`.
    tuples: Vec<i32>,
    stamps: Vec<Stamp>,
    slots: Slots,
    undo_log: UndoLog,
    /// Each input that has made a request, and the end of the undo log before its first request.
    marks: Vec<(InputId, u64)>,
}

/// The leading tuples of a batch that fit in one call: how many there are, and the length of their
/// rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct BatchPrefix {
    pub count: usize,
    pub bytes: usize,
}

const UNKEYED: i32 = -1;
const SHARED: i32 = -2;

impl Call {
    /// Takes one scope for each input of the bolt.
    pub fn new(scopes: Vec<Scope>) -> Self {
        Self { scopes, ..Self::default() }
    }

    /// Begins a call that has no inputs.
    pub fn begin(&mut self, now: Time) {
        self.now = now;
        self.tuples.clear();
        self.slots.clear();
        self.undo_log.clear();
        self.marks.clear();
    }

    /// Begins a call with inputs. Returns the tuples that fit, which are fewer than all if their
    /// keys have much state, and the encoded lists of `Event::ProcessKeyed`.
    pub fn begin_with(
        &mut self,
        state: &mut State,
        inputs: &CallInputs<'_>,
        now: Time,
    ) -> Result<(BatchPrefix, Vec<u8>), String> {
        self.begin(now);
        self.first = inputs.first;
        inputs.stamps.clone_into(&mut self.stamps);
        let mut rows = inputs.rows;
        for (input, length) in inputs.iter() {
            self.tuples.push(match self.scopes.get(input) {
                Some(Scope::Keyed(by)) => self
                    .slots
                    .of(state, rows, by)
                    .ok_or("it was sent a key that another task owns")?
                    as i32,
                Some(Scope::Shared) => SHARED,
                _ => UNKEYED,
            });
            rows = &rows[length..];
        }
        let (all, values) = (self.slots.len(), self.slots.values(state, now));
        state.check().map_err(|error| error.to_string())?;
        let (mut head, slots) =
            (BatchPrefix { count: self.tuples.len(), bytes: inputs.rows.len() }, self.slots.len());
        if slots < all {
            head.count = self.tuples.iter().take_while(|slot| **slot < slots as i32).count();
            head.bytes = inputs.iter().take(head.count).map(|(_, length)| length).sum();
            self.tuples.truncate(head.count);
        }
        let mut lists = Vec::with_capacity(3 * head.count + values.len() + 32);
        write::list(&mut lists, head.count);
        for &slot in &self.tuples {
            match u16::try_from(slot) {
                Ok(slot) => write::short(&mut lists, slot),
                Err(_) => write::int(&mut lists, slot.max(UNKEYED).into()),
            }
        }
        write::list(&mut lists, slots);
        lists.extend_from_slice(&values);
        Ok((head, lists))
    }

    /// Carries out a request, and returns the encoded answer.
    pub fn request(&mut self, state: &mut State, request: &[u8]) -> Vec<u8> {
        let mut answer = vec![0x92, 0];
        let result = self.carry_out(state, request, &mut answer);
        state.bound_memory(&mut Some(&mut self.undo_log), 0);
        if let Err(error) = state.check().map_err(Box::from).and(result) {
            answer.clear();
            (1, error.to_string()).encode_row(&mut answer);
        }
        answer
    }

    /// Keeps the changes of the inputs before `until`, and writes the `values` of the reply. If
    /// those values are malformed, nothing is changed.
    pub fn commit(
        &mut self,
        state: &mut State,
        until: Option<InputId>,
        values: &[u8],
    ) -> Result<(), String> {
        let mut writes = Vec::with_capacity(self.slots.len());
        self.read_values(values, &mut writes).map_err(|error| format!("in its state: {error}"))?;
        let undone =
            self.marks.iter().find(|(input, _)| until.is_some_and(|until| *input >= until));
        self.undo(state, undone.map_or(self.undo_log.end(), |(_, end)| *end));
        for of_slot in writes.chunk_by(|a, b| a.0 == b.0) {
            let Some((slot, key)) = self.slots.get(of_slot[0].0) else { continue };
            let head = state.groups[slot.group].table.get_mut(slot.position);
            if head.is_some_and(|head| {
                of_slot.iter().all(|(_, new)| new.body != NULL && layout::overwrite(head, new))
            }) {
                continue;
            }
            let is_written = |old: &NamedState<'_>| {
                old.kind == StateKind::Value && of_slot.iter().any(|(_, new)| new.name == old.name)
            };
            let new = of_slot.iter().map(|(_, named)| *named).filter(|named| named.body != NULL);
            state.rewrite(&mut None, slot.group, key, is_written, new);
        }
        self.undo_log.clear();
        Ok(())
    }

    pub fn abort(&mut self, state: &mut State) {
        self.undo(state, 0);
    }

    fn undo(&mut self, state: &mut State, kept: u64) {
        while self.undo_log.end() > kept && state.failure.is_none() {
            match self.undo_log.pop() {
                Ok((group, record, value)) => state.put_back(group, &record, value.as_deref()),
                Err(error) => state.fail(error),
            }
        }
    }

    fn read_values<'a>(
        &self,
        values: &'a [u8],
        writes: &mut Vec<(usize, NamedState<'a>)>,
    ) -> Result<(), Box<dyn Error>> {
        let mut reader = Reader::new(values);
        while !reader.rest().is_empty() {
            let slot: usize = reader.read()?;
            let (name, body) = (name(&mut reader)?, value(&mut reader)?);
            let named = NamedState {
                name,
                kind: StateKind::Value,
                expires: expiry(&mut reader, self.now)?,
                body,
            };
            let earlier = writes.iter().rev().take_while(|(other, _)| *other == slot);
            if slot >= self.slots.len() || earlier.into_iter().any(|(_, other)| other.name == name)
            {
                return Err("it names a slot that is not there, or a value twice".into());
            }
            writes.push((slot, named));
        }
        Ok(())
    }

    fn carry_out(
        &mut self,
        state: &mut State,
        request: &[u8],
        answer: &mut Vec<u8>,
    ) -> Result<(), Box<dyn Error>> {
        let reader = &mut Reader::new(request);
        reader.list()?;
        let op = StateOp::from_code(reader.read()?).ok_or("this Gale does not know the request")?;
        let (input, is_shared): (Option<InputId>, bool) = (reader.read()?, reader.read()?);
        let (group, slot) = self.locate(state, input, is_shared, op)?;
        if let Some(input) =
            input.filter(|input| self.marks.last().is_none_or(|(last, _)| last != input))
        {
            self.marks.push((input, self.undo_log.end()));
        }
        let key = slot.and_then(|slot| self.slots.get(slot)).map_or(NO_KEY, |(_, key)| key);
        let (undo_log, now) = (&mut Some(&mut self.undo_log), self.now);
        if op == StateOp::Key {
            answer.extend_from_slice(&key::restore(key, &self.key_fields));
            return Ok(());
        }
        if matches!(op, StateOp::SetTimer | StateOp::CancelTimer) {
            let due: Time = reader.read()?;
            let is_event_time = !reader.rest().is_empty() && reader.read()?;
            if is_event_time && !self.has_event_time {
                return Err(NO_EVENT_TIME.into());
            }
            let timer = layout::timer(
                if is_event_time { TimerDomain::Event } else { TimerDomain::Wall },
                key,
                due,
            );
            let stamp =
                input.and_then(|it| self.stamps.get(it.0.wrapping_sub(self.first.0) as usize));
            let watermark = stamp.filter(|_| is_event_time).map(|it| it.watermark);
            let value =
                (op == StateOp::SetTimer).then(|| state.timer_value(group, &timer, due, watermark));
            state.change(undo_log, group, &timer, value.as_deref());
            write::null(answer);
            return Ok(());
        }

        let (name, kind) = (name(reader)?, kind_of(op));
        let mut handle =
            StateHandle { state, undo_log: undo_log.take(), group, key, name, kind, now };
        match op {
            StateOp::Get => {
                answer.extend_from_slice(handle.live().map_or(NULL, |named| named.body))
            }
            StateOp::ListLength | StateOp::MapLength => {
                (handle.indexes().count() as i64).encode(answer)
            }
            StateOp::ListRead | StateOp::MapRead => read_page(&mut handle, reader.read()?, answer),
            StateOp::MapGet => answer
                .extend_from_slice(handle.find(self::name(reader)?).map_or(NULL, |(_, it)| it)),
            change => {
                match change {
                    StateOp::Set => match value(reader)? {
                        NULL => handle.clear(),
                        value => handle.set(value, expiry(reader, now)?),
                    },
                    StateOp::ListAppend => handle.append(value(reader)?, expiry(reader, now)?),
                    StateOp::ListDropFirst => handle.drop_first(reader.read()?),
                    StateOp::MapPut => match (self::name(reader)?, value(reader)?) {
                        (entry, NULL) => handle.remove(entry),
                        (entry, value) => handle.put(entry, value, expiry(reader, now)?),
                    },
                    _ => handle.clear(),
                }
                write::null(answer);
            }
        }
        Ok(())
    }

    /// The index of the key group and the slot that a request is about, if the request is allowed.
    fn locate(
        &self,
        state: &State,
        input: Option<InputId>,
        is_shared: bool,
        op: StateOp,
    ) -> Result<(usize, Option<usize>), &'static str> {
        let index =
            input.and_then(|input| usize::try_from(input.0.checked_sub(self.first.0)?).ok());
        let slot = index.and_then(|index| self.tuples.get(index).copied()).unwrap_or(UNKEYED);
        if !is_shared {
            let found = usize::try_from(slot)
                .ok()
                .and_then(|at| Some((self.slots.get(at)?.0.group, Some(at))));
            return found.ok_or(gale_tuple::abi::NO_KEY);
        }
        match op {
            StateOp::Key | StateOp::SetTimer | StateOp::CancelTimer => {
                Err("shared state has no key and no timers")
            }
            _ if op.is_change() && slot != SHARED => Err(gale_tuple::abi::NOT_SHARING),
            _ => Ok((state.shared_index(), None)),
        }
    }
}

fn kind_of(op: StateOp) -> StateKind {
    use StateOp::{Get, ListAppend, ListClear, ListDropFirst, ListLength, ListRead, Set};
    match op {
        Get | Set => StateKind::Value,
        ListAppend | ListRead | ListLength | ListDropFirst | ListClear => StateKind::List,
        _ => StateKind::Map,
    }
}

/// Answers with one page of items, starting at index `from`. A map's page has names and values in
/// turn.
fn read_page(handle: &mut StateHandle<'_>, from: usize, answer: &mut Vec<u8>) {
    let (at, mut count) = (answer.len(), 0);
    let StateHandle { group, key, name, kind, .. } = *handle;
    answer.push(0);
    for index in handle.indexes().skip(from) {
        let Some(parts) = handle.state.item(group, key, name, kind, index) else { break };
        if count > 0 && answer.len() + parts[0].len() + parts[1].len() > PAGE_BYTES {
            break;
        }
        parts.iter().for_each(|part| answer.extend_from_slice(part));
        count += if kind == StateKind::Map { 2 } else { 1 };
    }
    write::patch_length(answer, at, count, write::list);
}

#[inline]
fn expiry(reader: &mut Reader<'_>, now: Time) -> Result<Option<i64>, Box<dyn Error>> {
    Ok(reader.read::<Option<i64>>()?.map(|micros| now.0.saturating_add(micros)))
}

/// Reads a name. Names are compared as bytes, so each must be in its shortest encoding.
#[inline(always)]
fn name<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Box<dyn Error>> {
    let start = reader.rest();
    let length = reader.read::<&str>()?.len();
    let encoded = &start[..start.len() - reader.rest().len()];
    match (length, encoded.len() - length) {
        (..32, 1) | (32..0x100, 2) | (0x100..0x1_0000, 3) => Ok(encoded),
        (0x1_0000.., _) => Err("a name in state must have under 64 KiB".into()),
        _ => Err("a name is not in its shortest form".into()),
    }
}

#[inline(always)]
fn value<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Box<dyn Error>> {
    match reader.checked()? {
        value if value.len() > MAX_VALUE_BYTES => {
            Err("a value in state may have at most 8MiB".into())
        }
        value => Ok(value),
    }
}

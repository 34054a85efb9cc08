//! A bolt that keeps things by key until their time has passed. It deals with clocks, late tuples
//! and checkpoints, and leaves the rest to its [`Logic`].
//!
//! Beside the [ledgers](ledger), each key group has a record named `0`: the time that is closed.

pub mod clock;
mod ledger;

use gale_operator::units::format_time;
use gale_operator::{
    Bolt, Fault, Inputs, Opening, Options, Output, Place, Stamp, TimedState, async_trait, json, key,
};
use gale_state::{SharedState, State};
use gale_tuple::abi::{Action, Anchors, InputId, Setup, Stream};
use gale_tuple::{DecodeError, Field, Reader, Time, write};
use jiff::SignedDuration;

pub use self::clock::Clock;
pub use self::ledger::{Kept, Key, Ledger, Name};
use crate::inputs::{Union, as_map};
use crate::plan::{Given, Keeps};

pub const LATE: &str = "late";
pub const LATE_STREAM: u32 = 1;
const CLOSED: &[u8] = &[0];

/// Times stay within this, so that a length can be added to any.
const REACH: i64 = i64::MAX / 4;

/// A tuple that is not late.
pub struct Arrival<'a> {
    pub id: InputId,
    pub input: usize,
    pub row: &'a [u8],
    pub key: Key,
    /// On the bolt's clock.
    pub stamp: Stamp,
}

pub trait Logic: Send + 'static {
    fn take(&mut self, tuple: Arrival<'_>, out: &mut Output);

    /// Whether a tuple that is late by its stamp would have come to nothing in any case. The answer
    /// must rest only on what is sure to be kept at the stamp's watermark.
    fn is_redundant(&self, _key: &Key, _stamp: Stamp) -> bool {
        false
    }

    /// The longest after a tuple's time that something can fall due for it.
    fn horizon(&self) -> i64;

    /// The time from which it has something to close. No tuple before that can come then.
    fn next_due(&self) -> Option<i64>;

    fn close_next(&mut self, out: &mut Output);

    /// If not, it keeps what it has at the end of input, in case the topology goes on.
    fn closes_at_the_end(&self) -> bool;

    fn bytes(&self) -> usize;

    fn save(&mut self, state: &mut State);

    fn load(&mut self, state: &State) -> Result<(), DecodeError>;
}

#[derive(Clone)]
pub struct Timing {
    pub clock: Clock,
    drops_late: bool,
    pub union: Union,
    keys: Vec<Vec<usize>>,
}

impl Timing {
    /// Reads the option `late`.
    pub fn read(options: &mut Options<'_>, clock: Clock, given: &Given<'_>) -> Self {
        let drops_late =
            options.choice("late", &[("dead-letter", false), ("drop", true)]) == Some(true);
        Self { clock, drops_late, union: Union::of(given.inputs), keys: given.keys.clone() }
    }

    pub fn keeps(&self, mut shape: String, or_else: &'static str) -> Keeps {
        shape += if self.clock == Clock::Arrival { ", arrival" } else { "" };
        let streams = vec![Stream::new(LATE, self.union.fields.clone())];
        Keeps { shape, needs_event_time: self.clock == Clock::Event, or_else, streams }
    }

    pub fn open(self, logic: impl Logic, opening: &Opening) -> Result<Box<dyn Bolt>, Fault> {
        let state = opening.state.as_ref().map(|stateful| stateful.state.clone());
        Ok(Box::new(TimedBolt {
            logic,
            timing: self,
            id: opening.setup.component.clone(),
            is_late_read: is_read(&opening.setup, LATE),
            state: state.ok_or_else(|| Fault::Fatal("it was opened with no state".into()))?,
            closed: Stamp::NEVER,
            saved_closed: Some(Stamp::NEVER),
            last_watermark: i64::MAX,
        }))
    }
}

pub fn is_read(setup: &Setup, name: &str) -> bool {
    setup.streams.iter().any(|stream| stream.name == name && stream.is_read)
}

/// Emits the last row at a time of its own.
pub fn emit_at(stamp: Stamp, stream: u32, out: &mut Output) {
    out.stamps.resize(out.ends.len(), Stamp::NONE);
    out.stamps.push(stamp);
    out.cover_last_row(stream, Anchors::None);
}

/// The stamp of what is emitted because the time has come to `due`.
pub fn just_before(due: i64, sequence: i64) -> Stamp {
    Stamp { time: due - 1, sequence, ..Stamp::NONE }
}

/// Makes a dead letter, with the tuple as JSON, of one that is no longer an input.
pub fn give_up(row: &[u8], fields: &[Field], time: i64, error: String, out: &mut Output) {
    let mut raw = Vec::new();
    json::value(&mut Reader::new(&as_map(row, fields)), &mut raw).unwrap_or(());
    out.unreadable(&raw, format!("the tuple of {}", format_time(time)), error);
}

/// A tuple that is kept for later.
pub struct Event {
    pub stamp: Stamp,
    pub row: Box<[u8]>,
}

impl Kept for Event {
    fn save(&self, out: &mut Vec<u8>) {
        self.stamp.place().save(out);
        out.extend_from_slice(&self.row);
    }

    fn load(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self { stamp: Place::load(reader)?.stamp(), row: reader.skip()?.into() })
    }

    fn bytes(&self) -> usize {
        self.row.len()
    }
}

struct TimedBolt<L> {
    logic: L,
    timing: Timing,
    id: String,
    is_late_read: bool,
    state: SharedState,
    /// What a tuple before this time would have met may be gone.
    closed: i64,
    /// What state has of `closed`, if that is known.
    saved_closed: Option<i64>,
    /// While `finish` is under way, the watermark at the end of input.
    last_watermark: i64,
}

impl<L: Logic> TimedBolt<L> {
    fn close_until(&mut self, now: i64, out: &mut Output) {
        while !out.is_full()
            && let Some(due) = self.logic.next_due().filter(|due| *due <= now)
        {
            self.logic.close_next(out);
            if due <= self.last_watermark.saturating_add(self.logic.horizon()) {
                self.closed = self.closed.max(due);
            }
        }
        self.settle(out);
    }

    fn settle(&self, out: &mut Output) {
        if !out.stamps.is_empty() {
            out.stamps.resize(out.ends.len(), Stamp::NONE);
        }
        self.state.lock().set_typed_bytes(self.logic.bytes());
    }

    #[cold]
    fn set_aside(&self, (id, input, row): (InputId, usize, &[u8]), stamp: Stamp, out: &mut Output) {
        out.late.push(id);
        if self.is_late_read {
            self.timing.union.widen(input, row, &mut out.rows);
            return out.cover_last_row(LATE_STREAM, Anchors::One(id));
        }
        if self.timing.drops_late {
            return out.dropped += 1;
        }
        let why = if stamp.time < stamp.watermark { behind(stamp) } else { CLOSED_EARLY.into() };
        out.actions.push(Action::Reject(id, late(stamp, &why, &self.id).into()));
    }
}

pub const CLOSED_EARLY: &str = "was closed while its source was `idle`, its file was not waited \
    for or the watermark was provisional, when the input last ended, or before it was replayed";

/// Why a tuple is late by its own split.
pub fn behind(stamp: Stamp) -> String {
    let behind = SignedDuration::from_micros(stamp.watermark.saturating_sub(stamp.time));
    let help = match stamp.watermark > Time::now().0 {
        true => {
            "That is ahead of the clock; if a wrong time put it there, lower the spout's `max_ahead` \
             and use `reset-watermark`"
        }
        false => {
            "If no earlier tuple's time was wrong, raise the spout's `lag`, or write `lag: all` for \
             input that is not in time order"
        }
    };
    format!("is {behind:#} behind the watermark, {}. {help}", format_time(stamp.watermark))
}

pub fn late(stamp: Stamp, why: &str, bolt: &str) -> String {
    let time = format_time(stamp.time);
    format!("its time, {time}, {why}. To go on, read `{bolt}.{LATE}` or write `late: drop`")
}

/// For a tuple whose event time is of no use.
pub fn timeless(stamp: Stamp) -> String {
    match stamp.has_time() {
        true => format!("its event time, {}, is too far off", format_time(stamp.time)),
        false => "it has no event time: it was emitted before any tuple that has".into(),
    }
}

#[async_trait]
impl<L: Logic> Bolt for TimedBolt<L> {
    async fn start(&mut self) -> Result<(), Fault> {
        let mut state = self.state.lock();
        let damaged = |error| Fault::Fatal(format!("its saved state is damaged: {error}"));
        for (_, value) in state.own_records().filter(|(name, _)| *name == CLOSED) {
            self.closed = self.closed.max(Reader::new(value).read().map_err(damaged)?);
        }
        self.logic.load(&state).map_err(damaged)?;
        state.set_typed_bytes(self.logic.bytes());
        Ok(())
    }

    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let (now, mut key) = (Time::now().0.max(self.closed), Vec::new());
        for (index, (id, input, row)) in inputs.iter().enumerate() {
            if out.is_full() {
                out.taken = Some(index);
                break;
            }
            let stamp = match self.timing.clock {
                Clock::Event => inputs.stamps.get(index).copied().unwrap_or(Stamp::NONE),
                Clock::Arrival => Stamp { time: now, ..Stamp::NONE },
                Clock::None => Stamp { time: 0, ..Stamp::NONE },
            };
            if !(-REACH..REACH).contains(&stamp.time) {
                out.actions.push(Action::Reject(id, timeless(stamp).into()));
                continue;
            }
            key.clear();
            key::write(row.0, self.timing.keys.get(input).map_or(&[], |by| by), &mut key);
            let key = Key::from(&key[..]);
            if self.timing.clock != Clock::Event || stamp.time >= stamp.watermark.max(self.closed) {
                // A restored stamp has no watermark, and what it leads to must not depend on that.
                let stamp = stamp.place().stamp();
                self.logic.take(Arrival { id, input, row: row.0, key, stamp }, out);
            } else if !self.logic.is_redundant(&key, stamp) {
                self.set_aside((id, input, row.0), stamp, out);
            }
        }
        self.settle(out);
        Ok(())
    }

    async fn ready(&mut self) {
        let due = self.logic.next_due().filter(|_| self.timing.clock == Clock::Arrival);
        clock::sleep_until(due.map(Time)).await
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.timing.clock == Clock::Arrival {
            self.close_until(Time::now().0, out);
        }
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.logic.closes_at_the_end() {
            self.close_until(i64::MAX, out);
            out.has_more = self.logic.next_due().is_some();
        }
        self.last_watermark = i64::MAX;
        Ok(())
    }

    fn timed_state(&mut self) -> Option<&mut dyn TimedState> {
        Some(self)
    }
}

#[async_trait]
impl<L: Logic> TimedState for TimedBolt<L> {
    fn next_closing(&self) -> Option<Time> {
        self.logic.next_due().filter(|_| self.timing.clock == Clock::Event).map(Time)
    }

    async fn advance(&mut self, watermark: Time, out: &mut Output) -> Result<(), Fault> {
        self.close_until(watermark.0, out);
        Ok(())
    }

    fn end_of_input(&mut self, watermark: Time) {
        if self.timing.clock == Clock::Event {
            self.last_watermark = watermark.0;
        }
    }

    fn reset_watermark(&mut self) {
        if self.timing.clock == Clock::Event && self.closed != Stamp::NEVER {
            (self.closed, self.saved_closed) = (Stamp::NEVER, None);
        }
    }

    fn save(&mut self) {
        let mut state = self.state.lock();
        if self.saved_closed.replace(self.closed) != Some(self.closed) {
            let mut value = Vec::new();
            write::int(&mut value, self.closed);
            state.own_groups().for_each(|group| state.put_own(group, CLOSED, Some(&value)));
        }
        self.logic.save(&mut state);
    }
}

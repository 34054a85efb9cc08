//! The bolt that runs `join`, `dedupe`, `over`, `pattern` and reservoir sampling.
//!
//! Each of those is a [`KeyedProcessFunction`], as in Flink: it handles one tuple at a time, and
//! keeps state by key in [`ExpiringMap`]s. The bolt around the function reads the clock, sets late
//! tuples aside, fires what is due and takes part in checkpoints.

mod evolution;
mod expiring_map;
mod page;

use gale_operator::{
    Bolt, EventOrder, Evolution, Fault, Inputs, OpenContext, Options, Output, Restored, Stamp,
    StateSchema, TimedState, async_trait, clock, key,
};
use gale_state::{State, TaskState};
use gale_tuple::abi::{Action, Input, InputId, Stream};
use gale_tuple::{DecodeError, Reader, Row, Time, Value};

pub use self::evolution::{evolve, inspector};
pub use self::expiring_map::{ExpiringMap, Key};
pub use self::page::Place;
use crate::builtin::{BoltContext, StateDescriptor, UNREADABLE_SCHEMA};
use crate::field_mapping::FieldMapping;
use crate::inputs::UnionSchema;
use crate::time::{self, ClosedTime, LATE, LateCause, LateHandler, LatePolicy, TimeDomain};

/// Event times must lie within this distance of 0, so that adding a length cannot overflow.
const TIME_LIMIT: i64 = i64::MAX / 4;

/// A call fires at most this many entries, since entries that emit nothing would not fill its output.
const FIRED_AT_ONCE: usize = 8192;

/// The name of the record, in each key group, that has [`KeyedProcessBolt::least_stamp`].
const LEAST_STAMP: u8 = 7;

/// A tuple that is not late.
pub struct KeyedTuple<'a> {
    pub id: InputId,
    pub input: usize,
    pub row: &'a [u8],
    pub key: &'a [u8],
    /// The tuple's time, in the bolt's [`TimeDomain`].
    pub stamp: Stamp,
}

/// What one keyed built-in does with its tuples, and with its entries when they are due.
pub trait KeyedProcessFunction: Send + Sized + 'static {
    /// The ids of the maps in which a tuple's key is looked up.
    const MAPS: &'static [u8] = &[1];

    /// The function that wrote some state.
    fn of_state(schema: &StateSchema) -> Option<Self>;

    fn config(&self) -> &KeyedProcessConfig;

    fn process_tuple(&mut self, state: &mut State, tuple: KeyedTuple<'_>, out: &mut Output);

    /// Whether a late tuple would have had no effect even if it had been on time, in which case it
    /// is not counted as late. The answer must depend only on state that is sure to exist at the
    /// stamp's watermark.
    fn is_redundant(&mut self, _state: &mut State, _key: &[u8], _stamp: Stamp) -> bool {
        false
    }

    /// The longest time from a tuple's own time until something that it causes is due.
    fn max_delay(&self) -> i64;

    /// When the first entry is due. Once that time is reached, any earlier tuple is late.
    fn next_due(&self, state: &mut State) -> Option<i64>;

    /// Removes the entry that is due first, and emits whatever results from that.
    fn fire_next(&mut self, state: &mut State, out: &mut Output);

    /// Whether every entry fires at the end of input. If not, the entries stay, in case the
    /// topology goes on.
    fn fires_at_end_of_input(&self) -> bool;

    /// Like `next_due` and `fire_next`, for the entries that must fire at the end of input. The others
    /// stay.
    fn next_due_at_end(&self, state: &mut State) -> Option<i64> {
        self.next_due(state)
    }

    fn fire_next_at_end(&mut self, state: &mut State, out: &mut Output) {
        self.fire_next(state, out);
    }

    /// Brings the state of an earlier version of the format up to date, before any tuple comes.
    fn upgrade(&mut self, state: &mut State);

    /// What `migrate` would do to the state of `old`, or why it cannot.
    fn evolution(&self, old: &Self) -> Result<Evolution, String>;

    /// Rewrites the state of `old` as this function keeps it. Returns whether entries are now due
    /// sooner than they were.
    fn migrate(&mut self, old: &Self, state: &mut State) -> Result<bool, String>;

    /// Named lists of what the state has of one key. The state may be spoiled for any other use.
    fn show(&mut self, state: &mut State, key: &[u8]) -> Vec<(&'static str, Vec<Value>)>;

    /// Writes back whatever the function has cached, since a snapshot follows.
    fn save(&mut self, _state: &mut State) {}
}

/// The settings that every [`KeyedProcessFunction`] has.
#[derive(Clone)]
pub struct KeyedProcessConfig {
    pub domain: TimeDomain,
    late: LatePolicy,
    pub union: UnionSchema,
    pub inputs: Vec<Input>,
    keys: Vec<Vec<usize>>,
}

impl KeyedProcessConfig {
    /// Reads the option `late`.
    pub fn read(options: &mut Options<'_>, domain: TimeDomain, context: &BoltContext<'_>) -> Self {
        let late = LatePolicy::read(options);
        let (inputs, keys) = (context.inputs.to_vec(), context.keys.clone());
        Self { domain, late, union: UnionSchema::of(context.inputs), inputs, keys }
    }

    /// The index that an input of `old` has now. An input is known by its source, or else by its place.
    pub fn index_of_input(&self, old: &Self, index: usize) -> usize {
        let is_same = |own: &Input| {
            old.inputs
                .get(index)
                .is_some_and(|it| (&it.source, &it.stream) == (&own.source, &own.stream))
        };
        let in_place = self.inputs.get(index).filter(|it| is_same(it)).map(|_| index);
        in_place.or(self.inputs.iter().position(is_same)).unwrap_or(index)
    }

    /// The mapping for the tuples that `old` has stored of one input, or else for tuples that have
    /// the fields of all inputs.
    pub fn mapping(&self, old: &Self, input: Option<usize>) -> Result<FieldMapping, String> {
        let inputs = input.map_or(0..old.inputs.len(), |input| input..input + 1);
        let renamed = Vec::from_iter(inputs.flat_map(|index| {
            let own = self.key_names(input.unwrap_or_else(|| self.index_of_input(old, index)));
            old.key_names(index).zip(own).map(<[&str; 2]>::from)
        }));
        match input {
            Some(it) => {
                FieldMapping::new(&old.inputs[it].fields, &self.inputs[it].fields, &renamed)
            }
            None => FieldMapping::new(&old.union.fields, &self.union.fields, &renamed),
        }
    }

    fn key_names(&self, input: usize) -> impl Iterator<Item = &str> {
        let indexes = self.keys.get(input).into_iter().flatten();
        indexes.map(move |index| &*self.inputs[input].fields[*index].name)
    }

    #[inline]
    fn write_key(&self, input: usize, row: Row<'_>, key: &mut Vec<u8>) {
        key::write(row.0, self.keys.get(input).map_or(&[], |by| by), key);
    }

    pub fn state_descriptor(
        &self,
        mut shape: String,
        alternative: &'static str,
    ) -> StateDescriptor {
        shape += if self.domain == TimeDomain::Arrival { ", arrival" } else { "" };
        let streams = vec![Stream::new(LATE, self.union.fields.clone())];
        StateDescriptor {
            shape,
            needs_event_time: self.domain == TimeDomain::Event,
            alternative,
            streams,
        }
    }

    pub fn open(
        self,
        function: impl KeyedProcessFunction,
        opening: &OpenContext,
    ) -> Result<Box<dyn Bolt>, Fault> {
        let state = opening.state.as_ref().map(|stateful| stateful.state.clone());
        Ok(Box::new(KeyedProcessBolt {
            function,
            late: LateHandler::new(self.late, &opening.setup),
            config: self,
            state: state.ok_or_else(|| Fault::Fatal("it was opened with no state".into()))?,
            closed: ClosedTime::new(Stamp::NEVER),
            least_stamp: ClosedTime::in_record(vec![LEAST_STAMP], Stamp::NEVER),
            options: opening.setup.options.clone(),
        }))
    }
}

/// A tuple that waits in state.
pub struct BufferedEvent {
    pub stamp: Stamp,
    pub row: Box<[u8]>,
}

/// A [`BufferedEvent`] whose row is borrowed. As a stored format, it is its place and then its row.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub stamp: Stamp,
    pub row: &'a [u8],
}

impl<'a> Event<'a> {
    #[inline]
    pub fn save(self, out: &mut Vec<u8>) {
        self.stamp.place().save(out);
        out.extend_from_slice(self.row);
    }

    /// Appends the stored event that takes all of `value`, with the new fields.
    pub fn remap(
        value: &[u8],
        mapping: &FieldMapping,
        out: &mut Vec<u8>,
    ) -> Result<(), DecodeError> {
        let Event { stamp, row } = Event::read(value)?;
        stamp.place().save(out);
        mapping.write(row, out);
        Ok(())
    }

    /// Reads an event that takes all of `value`.
    #[inline]
    pub fn read(value: &'a [u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader::new(value);
        Ok(Self { stamp: EventOrder::load(&mut reader)?.stamp(), row: reader.rest() })
    }
}

impl BufferedEvent {
    pub fn save(&self, out: &mut Vec<u8>) {
        Event { stamp: self.stamp, row: &self.row }.save(out);
    }

    pub fn load(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self { stamp: EventOrder::load(reader)?.stamp(), row: reader.skip()?.into() })
    }

    pub fn bytes(&self) -> usize {
        self.row.len()
    }
}

struct KeyedProcessBolt<F> {
    function: F,
    config: KeyedProcessConfig,
    late: LateHandler,
    state: TaskState,
    closed: ClosedTime,
    /// The watermark at which an update made entries due sooner. What is overdue through that is
    /// stamped with this time, so that it is not late downstream.
    least_stamp: ClosedTime,
    options: Value,
}

impl<F: KeyedProcessFunction> KeyedProcessBolt<F> {
    /// With no time, this is the end of input.
    fn fire_until(&mut self, now: Option<i64>, out: &mut Output) {
        let state = &mut *self.state.lock();
        for _ in 0..FIRED_AT_ONCE {
            let due = match now {
                Some(now) => self.function.next_due(state).filter(|due| *due <= now),
                None => self.function.next_due_at_end(state),
            };
            let Some(due) = due.filter(|_| !out.is_full()) else { break };
            match now {
                Some(_) => self.function.fire_next(state, out),
                None => self.function.fire_next_at_end(state, out),
            }
            self.closed.close_period(due.saturating_sub(self.function.max_delay()), due);
        }
        for stamp in out.stamps.iter_mut().filter(|stamp| stamp.has_time()) {
            stamp.time = stamp.time.max(self.least_stamp.get());
        }
        fill_stamps(out);
    }

    fn next_due(&self, domain: TimeDomain) -> Option<Time> {
        let is_wanted = self.config.domain == domain;
        is_wanted.then(|| self.function.next_due(&mut self.state.lock())).flatten().map(Time)
    }
}

fn fill_stamps(out: &mut Output) {
    if !out.stamps.is_empty() {
        out.stamps.resize(out.ends.len(), Stamp::NONE);
    }
}

#[async_trait]
impl<F: KeyedProcessFunction> Bolt for KeyedProcessBolt<F> {
    async fn start(&mut self) -> Result<(), Fault> {
        let state = &mut *self.state.lock();
        self.closed.load(state);
        self.least_stamp.load(state);
        self.function.upgrade(state);
        Ok(())
    }

    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let state = &mut *self.state.lock();
        if state.has_slow_files() {
            let keys = Vec::from_iter(inputs.iter().map(|(_, input, row)| {
                let mut key = Vec::new();
                self.config.write_key(input, row, &mut key);
                key
            }));
            state.prefetch_scheduled(F::MAPS, keys.iter().map(Vec::as_slice));
        }
        let (now, mut key) = (clock::now().0.max(self.closed.get()), Vec::new());
        for (index, (id, input, row)) in inputs.iter().enumerate() {
            if out.is_full() {
                out.taken = Some(index);
                break;
            }
            let stamp = match self.config.domain {
                TimeDomain::Event => inputs.stamps.get(index).copied().unwrap_or(Stamp::NONE),
                TimeDomain::Arrival => Stamp { time: now, ..Stamp::NONE },
                TimeDomain::None => Stamp { time: 0, ..Stamp::NONE },
            };
            if !(-TIME_LIMIT..TIME_LIMIT).contains(&stamp.time) {
                out.actions.push(Action::Reject(id, time::unusable_time_message(stamp).into()));
                continue;
            }
            key.clear();
            self.config.write_key(input, row, &mut key);
            if self.config.domain != TimeDomain::Event
                || stamp.time >= stamp.watermark.max(self.closed.get())
            {
                // A stamp that is restored from a checkpoint has no watermark. Dropping the
                // watermark here too makes results the same with a restore and without.
                let stamp = stamp.place().stamp();
                self.function.process_tuple(
                    state,
                    KeyedTuple { id, input, row: row.0, key: &key, stamp },
                    out,
                );
            } else if !self.function.is_redundant(state, &key, stamp) {
                let write_row = |rows: &mut Vec<u8>| self.config.union.widen(input, row.0, rows);
                self.late.handle(id, stamp, write_row, || LateCause::of(stamp), out);
            }
        }
        fill_stamps(out);
        Ok(())
    }

    async fn ready(&mut self) {
        time::sleep_until(self.next_due(TimeDomain::Arrival)).await
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.config.domain == TimeDomain::Arrival {
            self.fire_until(Some(clock::now().0), out);
        }
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.function.fires_at_end_of_input() {
            self.fire_until(None, out);
            out.has_more = self.function.next_due_at_end(&mut self.state.lock()).is_some();
        }
        self.closed.clear_final_watermark();
        Ok(())
    }

    fn timed_state(&mut self) -> Option<&mut dyn TimedState> {
        Some(self)
    }
}

#[async_trait]
impl<F: KeyedProcessFunction> TimedState for KeyedProcessBolt<F> {
    fn migrate(
        &mut self,
        Restored { schema, event_time, watermark, .. }: &Restored,
    ) -> Result<(), Fault> {
        if (&schema.options, &schema.inputs) == (&self.options, &self.config.inputs) {
            return Ok(());
        }
        let mut old = F::of_state(schema).ok_or_else(|| Fault::Fatal(UNREADABLE_SCHEMA.into()))?;
        let state = &mut *self.state.lock();
        old.upgrade(state);
        if self.function.migrate(&old, state).map_err(Fault::Fatal)? {
            self.least_stamp.advance_to(watermark.or(*event_time).unwrap_or(Stamp::NEVER));
        }
        Ok(())
    }

    fn next_closing(&self) -> Option<Time> {
        self.next_due(TimeDomain::Event)
    }

    async fn advance(&mut self, watermark: Time, out: &mut Output) -> Result<(), Fault> {
        self.fire_until(Some(watermark.0), out);
        Ok(())
    }

    fn end_of_input(&mut self, watermark: Time) {
        if self.config.domain == TimeDomain::Event {
            self.closed.set_final_watermark(watermark.0);
        }
    }

    fn reset_watermark(&mut self) {
        if self.config.domain == TimeDomain::Event {
            self.closed.reset();
            self.least_stamp.reset();
        }
    }

    fn save(&mut self) {
        let mut state = self.state.lock();
        self.closed.save(&mut state);
        self.least_stamp.save(&mut state);
        self.function.save(&mut state);
    }
}

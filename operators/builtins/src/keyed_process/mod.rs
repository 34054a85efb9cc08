//! The bolt that runs `join`, `dedupe`, `over`, `pattern`, reservoir sampling, and those in `table`.
//!
//! Each of those is a [`KeyedProcessFunction`], as in Flink: it handles one tuple at a time, and
//! keeps state by key in [`ExpiringMap`]s. The bolt around the function reads the clock, sets late
//! tuples aside, fires what is due and takes part in checkpoints.

mod evolution;
mod expiring_map;
mod page;
mod paged_map;
mod sorted_map;

use gale_operator::{
    Bolt, EventOrder, Evolution, Fault, Inputs, Op, OpenContext, Options, Output, Restored, Stamp,
    StateSchema, StreamKind, TimedState, async_trait, clock, key,
};
use gale_state::{State, TaskState};
use gale_tuple::abi::{Action, Input, InputId, Stream};
use gale_tuple::{DecodeError, Reader, Row, Time, Value};

pub use self::evolution::{evolve, inspector, state_reader};
pub use self::expiring_map::{ExpiringMap, Place};
pub use self::page::EntryKey;
pub use self::paged_map::{Key, Visit};
pub use self::sorted_map::{SortKey, SortedMap};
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
#[derive(Clone, Copy)]
pub struct KeyedTuple<'a> {
    pub id: InputId,
    pub input: usize,
    /// If the input has deletes, `row` lacks the field that this comes from.
    pub op: Op,
    pub row: &'a [u8],
    pub key: &'a [u8],
    /// The tuple's time, in the bolt's [`TimeDomain`].
    pub stamp: Stamp,
    /// The stamp that the tuple has come with.
    pub event_stamp: Stamp,
}

/// What one keyed built-in does with its tuples, and with its entries when they are due.
pub trait KeyedProcessFunction: Send + Sized + 'static {
    /// The ids of the maps in which a tuple's key is looked up.
    const MAPS: &'static [u8] = &[1];

    /// The function that wrote some state.
    fn of_state(schema: &StateSchema) -> Option<Self>;

    fn config(&self) -> &KeyedProcessConfig;

    fn process_tuple(&mut self, state: &mut State, tuple: KeyedTuple<'_>, out: &mut Output);

    /// Whether the function must emit what it has gathered before it takes another tuple.
    fn is_full(&self) -> bool {
        false
    }

    /// Emits what the function has gathered, until `out` is full, and returns whether more is left. This
    /// follows the tuples of each call, and is repeated in later calls, which have no inputs to anchor to.
    fn emit_gathered(&mut self, _state: &mut State, _has_inputs: bool, _out: &mut Output) -> bool {
        false
    }

    /// Whether `emit_gathered` has work that must be done before the watermark is passed on.
    fn is_overdue(&self, _state: &mut State) -> bool {
        false
    }

    /// See [`TimedState::awaited_table`].
    fn awaited_table(&self) -> Option<usize> {
        None
    }

    fn table_loaded(&mut self) {}

    /// The last watermark at which a tuple of this time is not late.
    fn deadline(&self, time: i64) -> i64 {
        time
    }

    /// Whether a late tuple would have had no effect even if it had been on time, in which case it
    /// is not counted as late. The answer must depend only on state that is sure to exist at the
    /// stamp's watermark.
    fn is_redundant(&mut self, _state: &mut State, _key: &[u8], _stamp: Stamp) -> bool {
        false
    }

    /// The longest time from a tuple's own time until something that it causes is due.
    fn max_delay(&self) -> i64 {
        0
    }

    /// When the first entry is due. Once that time is reached, any earlier tuple is late.
    fn next_due(&self, _state: &mut State) -> Option<i64> {
        None
    }

    /// Removes the entry that is due first, and emits whatever results from that.
    fn fire_next(&mut self, _state: &mut State, _out: &mut Output) {}

    /// Whether every entry fires at the end of input. If not, the entries stay, in case the
    /// topology goes on.
    fn fires_at_end_of_input(&self) -> bool {
        false
    }

    /// Like `next_due` and `fire_next`, for the entries that must fire at the end of input. The others
    /// stay.
    fn next_due_at_end(&self, state: &mut State) -> Option<i64> {
        self.next_due(state)
    }

    fn fire_next_at_end(&mut self, state: &mut State, out: &mut Output) {
        self.fire_next(state, out);
    }

    /// Follows the entries that fire at the end of input.
    fn finish(&mut self, _state: &mut State, _out: &mut Output) {}

    /// Runs before any tuple comes, and brings the state of an earlier version of the format up to date.
    fn upgrade(&mut self, _state: &mut State) {}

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
    /// `None` if the bolt has no stream of late tuples.
    late: Option<LatePolicy>,
    pub union: UnionSchema,
    pub inputs: Vec<Input>,
    pub keys: Vec<Vec<usize>>,
    pub kinds: Vec<StreamKind>,
}

impl KeyedProcessConfig {
    /// Reads the option `late`.
    pub fn read(options: &mut Options<'_>, domain: TimeDomain, context: &BoltContext<'_>) -> Self {
        Self { domain, late: Some(LatePolicy::read(options)), ..Self::untimed(context) }
    }

    /// For a function to which no tuple is late, and whose entries are due by the wall clock.
    pub fn untimed(context: &BoltContext<'_>) -> Self {
        let (inputs, keys, kinds) =
            (context.inputs.to_vec(), context.keys.clone(), context.kinds.to_vec());
        Self {
            domain: TimeDomain::Arrival,
            late: None,
            union: UnionSchema::of(context.inputs),
            inputs,
            keys,
            kinds,
        }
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
        let streams =
            Vec::from_iter(self.late.map(|_| Stream::new(LATE, self.union.fields.clone())));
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
            late: LateHandler::new(self.late.unwrap_or(LatePolicy::DeadLetter), &opening.setup),
            has_more: false,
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
    /// Whether the function has gathered more than its last call could emit.
    has_more: bool,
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

    fn emit_gathered(&mut self, has_inputs: bool, out: &mut Output) {
        self.has_more = self.function.emit_gathered(&mut self.state.lock(), has_inputs, out);
        out.has_more = self.has_more;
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
        let mut guard = self.state.lock();
        let state = &mut *guard;
        if state.has_slow_files() {
            let keys = Vec::from_iter(inputs.iter().map(|(_, input, row)| {
                let mut key = Vec::new();
                self.config.write_key(input, row, &mut key);
                key
            }));
            state.prefetch_scheduled(F::MAPS, keys.iter().map(Vec::as_slice));
        }
        let (now, mut key) = (clock::now().0.max(self.closed.get()), Vec::new());
        let mut plain = Vec::new();
        for (index, (id, input, row)) in inputs.iter().enumerate() {
            if out.is_full() || self.function.is_full() {
                out.taken = Some(index);
                break;
            }
            let has_deletes = self.config.kinds.get(input).is_some_and(StreamKind::has_deletes);
            let (op, row) = match has_deletes.then(|| Op::split(row, &mut plain)) {
                None => (Op::Insert, row),
                Some(Ok(op)) => (op, Row(&plain)),
                Some(Err(error)) => {
                    out.actions.push(Action::Reject(id, error.into()));
                    continue;
                }
            };
            let event_stamp = inputs.stamps.get(index).copied().unwrap_or(Stamp::NONE);
            let stamp = match self.config.domain {
                TimeDomain::Event => event_stamp,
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
                || self.function.deadline(stamp.time) >= stamp.watermark.max(self.closed.get())
            {
                // A stamp that is restored from a checkpoint has no watermark. Dropping the
                // watermark here too makes results the same with a restore and without.
                let stamp = stamp.place().stamp();
                self.function.process_tuple(
                    state,
                    KeyedTuple { id, input, op, row: row.0, key: &key, stamp, event_stamp },
                    out,
                );
            } else if !self.function.is_redundant(state, &key, stamp) {
                let write_row = |rows: &mut Vec<u8>| self.config.union.widen(input, row.0, rows);
                self.late.handle(id, stamp, write_row, || LateCause::of(stamp), out);
            }
        }
        drop(guard);
        self.emit_gathered(true, out);
        Ok(())
    }

    async fn ready(&mut self) {
        time::sleep_until(self.next_due(TimeDomain::Arrival)).await
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.has_more {
            self.emit_gathered(false, out);
        } else if self.config.domain == TimeDomain::Arrival {
            self.fire_until(Some(clock::now().0), out);
        }
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output) -> Result<(), Fault> {
        if self.function.fires_at_end_of_input() {
            self.fire_until(None, out);
            out.has_more = self.function.next_due_at_end(&mut self.state.lock()).is_some();
        }
        self.function.finish(&mut self.state.lock(), out);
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
        let inputs = gale_operator::changes::without_op(&schema.inputs, &schema.kinds);
        if (&schema.options, &inputs) == (&self.options, &self.config.inputs) {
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
        let is_overdue = self.function.awaited_table().is_none()
            && self.function.is_overdue(&mut self.state.lock());
        if is_overdue { Some(Time(Stamp::NEVER)) } else { self.next_due(TimeDomain::Event) }
    }

    fn awaited_table(&self) -> Option<usize> {
        self.function.awaited_table()
    }

    fn table_loaded(&mut self) {
        self.function.table_loaded();
    }

    async fn advance(&mut self, watermark: Time, out: &mut Output) -> Result<(), Fault> {
        match self.config.domain {
            TimeDomain::Event => self.fire_until(Some(watermark.0), out),
            _ => self.emit_gathered(false, out),
        }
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

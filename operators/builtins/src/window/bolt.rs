//! The `window` bolt's side of the engine's calls: it checks tuples, sets late ones aside, and
//! passes tuples, ticks and watermarks to the stores of its [`Rules`].

use std::borrow::Cow;

use gale_operator::{
    Bolt, EventOrder, Fault, Inputs, Output, Restored, Stamp, TimedState, async_trait, clock,
};
use gale_state::{State, TaskState};
use gale_tuple::abi::{Action, Anchors, InputId, Setup};
use gale_tuple::{DecodeError, Field, Reader, Row, Time};

use xxhash_rust::xxh3::xxh3_64;

use super::assigner::TIME_LIMIT;
use super::batch_keys::{BatchKeys, HashedKey};
use super::evolution::Change;
use super::reorder::{ReorderBuffer, unknown_indexes};
use super::rules::Rules;
use super::settings::{Measure, Settings};
use super::store::WindowStore;
use crate::aggregate::{Accumulator, Aggregate, NULL};
use crate::inputs::common_fields;
use crate::time::{self, LateCause, LateHandler};

/// How many tuples have their windows prefetched at once.
const PREFETCH_BATCH: usize = 64;

pub struct WindowBolt {
    rules: Rules,
    waiting: ReorderBuffer,
    late: LateHandler,
    /// The fields that every input has.
    fields: Vec<Field>,
    state: TaskState,
    /// Counts tuples, to order those that have the same arrival time.
    arrivals: i64,
}

impl WindowBolt {
    pub fn new(rules: Rules, setup: &Setup, state: TaskState) -> Self {
        Self {
            late: LateHandler::new(rules.current.settings.late, setup),
            waiting: ReorderBuffer::new(),
            fields: common_fields(&rules.schema.inputs),
            rules,
            state,
            arrivals: 0,
        }
    }

    /// Splits the row into `values`, computes the arguments that are no plain field, and checks that
    /// each aggregate accepts its own.
    #[inline]
    fn read<'a>(
        &self,
        row: Row<'a>,
        values: &mut Vec<&'a [u8]>,
        computed: &mut [Vec<u8>],
    ) -> Result<(), String> {
        let mut reader = Reader::new(row.0);
        let mut split = || -> Result<(), DecodeError> {
            (0..reader.list()?).try_for_each(|_| reader.skip().map(|value| values.push(value)))
        };
        split().map_err(|error| error.to_string())?;
        for aggregate in &self.rules.current.settings.aggregates {
            match (&aggregate.computed, aggregate.index) {
                (Some(it), _) => {
                    it.write(aggregate, row.0, &self.fields, &mut computed[it.index])?
                }
                (_, Some(index)) => {
                    aggregate.check(values.get(index).ok_or("it has too few fields")?)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    #[cold]
    fn handle_late(&mut self, id: InputId, row: Row<'_>, stamp: Stamp, out: &mut Output) {
        let Settings { zone, assigner, measure, .. } = &mut self.rules.current.settings;
        let cause = || match measure {
            Measure::Count => LateCause::of(stamp),
            _ if assigner.first_end(zone.local_time(stamp.time))
                <= zone.local_time(stamp.watermark) =>
            {
                LateCause::BehindWatermark
            }
            _ => LateCause::WindowClosed,
        };
        self.late.handle(id, stamp, |rows| rows.extend_from_slice(row.0), cause, out);
    }

    /// Moves the tuples that this watermark releases into their count windows, until `out` is full.
    fn release(&mut self, state: &mut State, watermark: i64, out: &mut Output) {
        while !out.is_full()
            && let Some(due) = self.waiting.next_due(state).filter(|due| *due <= watermark)
            && let Some((key, tuples)) = self.waiting.take_next(state)
        {
            for (place, arguments) in tuples {
                let add = |accumulators: &mut [Accumulator], settings: &Settings, counted| {
                    let mut values = Reader::new(&arguments);
                    let argument = |_: &Aggregate| Cow::Borrowed(values.skip().unwrap_or(NULL));
                    let grown = add(accumulators, settings, counted, argument);
                    for index in unknown_indexes(values) {
                        accumulators
                            .get_mut(index)
                            .into_iter()
                            .for_each(|it| *it = Accumulator::Unknown);
                    }
                    grown
                };
                count(&mut self.rules, state, (&key, xxh3_64(&key)), add, Anchors::None, out);
                // A window has the stamp of the tuple that fills it.
                out.stamps.resize(out.ends.len(), place.stamp());
            }
            self.rules.current.closed.close_period(due - 1, due);
        }
    }

    /// Runs one of the engine's calls with the state locked.
    fn call<T>(&mut self, call: impl FnOnce(&mut Self, &mut State) -> T) -> T {
        let state = self.state.clone();
        let state = &mut *state.lock();
        let result = call(self, state);
        let cached = self.rules.stores().map(|it| it.cache.end_call(&it.settings, state)).sum();
        state.set_cache_bytes(cached);
        result
    }

    fn close_until(&mut self, state: &mut State, watermark: Time, out: &mut Output) {
        self.release(state, watermark.0, out);
        self.rules.stores().for_each(|store| store.close_until(state, watermark, out));
    }

    /// No window closes before this instant.
    fn next_window_end(&self) -> Option<Time> {
        let (state, stores) = (&mut self.state.lock(), self.rules.earlier.iter());
        stores.chain([&self.rules.current]).filter_map(|store| store.next_closing(state)).min()
    }

    fn add_all(&mut self, state: &mut State, inputs: &Inputs<'_>, out: &mut Output) {
        let settings = &self.rules.current.settings;
        let (measure, uses_event_time, reorders, schedule) = (
            settings.measure,
            settings.uses_event_time,
            settings.reorders(),
            settings.slot.windows(),
        );
        if !reorders {
            // Tuples still wait here if an update has changed a count window to `time: arrival`.
            self.release(state, i64::MAX, out);
        }
        state.count_lookups(inputs.count());
        if measure == Measure::Event {
            self.rules.stores().for_each(|store| store.note_watermark(inputs.watermark));
        }
        let now = clock::now().0;
        let (batch_keys, mut values) = (BatchKeys::of(inputs, &self.rules.schema.keys), Vec::new());
        let mut computed = vec![Vec::new(); self.rules.current.settings.aggregates.len()];
        if state.has_slow_files() {
            let keys = (0..inputs.count()).map(|index| batch_keys.get(index).0);
            let cache = &self.rules.current.cache;
            state.prefetch_scheduled(&[schedule], keys.filter(|key| !cache.contains(key)));
        }
        for (index, (id, _, row)) in inputs.iter().enumerate() {
            if out.is_full() {
                out.taken = Some(index);
                break;
            }
            if index % PREFETCH_BATCH == 0 {
                self.rules.current.cache.prefetch(
                    &batch_keys.hashes[index..batch_keys.hashes.len().min(index + PREFETCH_BATCH)],
                );
            }
            let stamp = inputs.stamps.get(index).copied().unwrap_or(Stamp::NONE);
            values.clear();
            let is_timed = measure == Measure::Event || reorders;
            let checked = self.read(row, &mut values, &mut computed).and_then(|()| {
                let is_usable = !is_timed || (-TIME_LIMIT..TIME_LIMIT).contains(&stamp.time);
                is_usable.then_some(()).ok_or_else(|| time::unusable_time_message(stamp))
            });
            if let Err(error) = checked {
                out.actions.push(Action::Reject(id, error.into()));
                continue;
            }
            let key = batch_keys.get(index);
            self.arrivals += 1;
            let argument = |it: &Aggregate| argument(it, (row, &values, &computed), &self.fields);
            let outcome = if reorders && self.rules.current.event_time(stamp).is_none() {
                Outcome::Late
            } else if reorders {
                let arguments = self.rules.current.settings.aggregates.iter().map(argument);
                self.waiting.push(state, key.0, stamp.place(), &Vec::from_iter(arguments).concat());
                Outcome::Added
            } else if measure == Measure::Count {
                let add = |accumulators: &mut [Accumulator], settings: &Settings, counted| {
                    let place = if uses_event_time { stamp.place() } else { counted };
                    add(accumulators, settings, place, argument)
                };
                count(&mut self.rules, state, key, add, Anchors::One(id), out);
                Outcome::Added
            } else {
                let arrival =
                    EventOrder { time: now, sequence: self.arrivals, ..EventOrder::default() };
                let place = if uses_event_time { stamp.place() } else { arrival };
                let add = |accumulators: &mut [Accumulator], settings: &Settings| {
                    add(accumulators, settings, place, argument)
                };
                let timing = if is_timed { Timing::Event(stamp) } else { Timing::Arrival(now) };
                add_in_time(&mut self.rules, state, key, timing, add, out)
            };
            match outcome {
                Outcome::Added => {}
                Outcome::Late => self.handle_late(id, row, stamp, out),
                Outcome::NoRoom => {
                    out.taken = Some(index);
                    break;
                }
            }
        }
    }
}

enum Outcome {
    Added,
    Late,
    /// The output has filled up before the tuple could be added.
    NoRoom,
}

#[derive(Clone, Copy)]
enum Timing {
    Event(Stamp),
    Arrival(i64),
}

/// Adds a tuple to the windows of each rule that covers its time.
#[inline]
fn add_in_time(
    rules: &mut Rules,
    state: &mut State,
    key: HashedKey<'_>,
    timing: Timing,
    add: impl Fn(&mut [Accumulator], &Settings) -> usize,
    out: &mut Output,
) -> Outcome {
    let (Timing::Event(Stamp { time: instant, .. }) | Timing::Arrival(instant)) = timing;
    let time_in = |store: &mut WindowStore| match timing {
        Timing::Event(stamp) => store.event_time(stamp),
        Timing::Arrival(now) => Some(store.arrival_time(now)),
    };
    if instant >= rules.settled_from {
        let store = &mut rules.current;
        let Some(time) = time_in(store) else { return Outcome::Late };
        if !store.close_overlapping(state, key, time, out) {
            return Outcome::NoRoom;
        }
        store.add(state, key, time, add);
        return Outcome::Added;
    }
    let covering = rules.stores().filter(|store| store.settings.instants.contains(&instant));
    let timed: Option<Vec<_>> = covering.map(|store| Some((time_in(store)?, store))).collect();
    let Some(mut timed) = timed.filter(|timed| !timed.is_empty()) else { return Outcome::Late };
    if !timed.iter_mut().all(|(time, store)| store.close_overlapping(state, key, *time, out)) {
        return Outcome::NoRoom;
    }
    timed.into_iter().for_each(|(time, store)| store.add(state, key, time, &add));
    Outcome::Added
}

/// Adds a tuple to its key's count windows, under each rule that still has some.
#[inline]
fn count(
    rules: &mut Rules,
    state: &mut State,
    key: HashedKey<'_>,
    add: impl Fn(&mut [Accumulator], &Settings, EventOrder) -> usize,
    anchors: Anchors,
    out: &mut Output,
) {
    let mut earlier_count = 0;
    for store in &mut rules.earlier {
        match store.count_for_earlier_rule(state, key, &add, anchors.clone(), out) {
            Some(count) => earlier_count = earlier_count.max(count),
            None => return,
        }
    }
    rules.current.count(state, (key, earlier_count), add, anchors, out);
}

/// The encoded value that a tuple contributes to an aggregate.
#[inline]
fn argument<'a>(
    aggregate: &Aggregate,
    (row, values, computed): (Row<'_>, &[&'a [u8]], &'a [Vec<u8>]),
    fields: &[Field],
) -> Cow<'a, [u8]> {
    match (&aggregate.computed, aggregate.index) {
        (Some(it), _) => computed[it.index].as_slice().into(),
        (None, Some(index)) => values[index].into(),
        (None, None) => aggregate.whole_argument(row.0, fields),
    }
}

/// Adds one tuple to each accumulator, and returns how many bytes they have grown by.
#[inline]
fn add<'a>(
    accumulators: &mut [Accumulator],
    settings: &Settings,
    place: EventOrder,
    mut argument: impl FnMut(&Aggregate) -> Cow<'a, [u8]>,
) -> usize {
    let all = accumulators.iter_mut().zip(&settings.aggregates);
    let grown = all.map(|(accumulator, aggregate)| match &*argument(aggregate) {
        NULL => 0,
        value => accumulator.add(aggregate.function, value, place),
    });
    grown.sum()
}

#[async_trait]
impl Bolt for WindowBolt {
    async fn start(&mut self) -> Result<(), Fault> {
        self.call(|bolt, state| {
            bolt.rules.load(state);
            bolt.waiting.upgrade(state);
        });
        Ok(())
    }

    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        self.call(|bolt, state| bolt.add_all(state, inputs, out));
        Ok(())
    }

    async fn tick(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.rules.stores().for_each(|store| store.begin_report(&mut self.state.lock()));
        self.wake(out).await
    }

    async fn ready(&mut self) {
        let is_arrival = self.rules.current.settings.measure == Measure::Arrival;
        let due = is_arrival.then(|| self.next_window_end()).flatten();
        time::sleep_until(due).await
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.call(|bolt, state| {
            out.has_more = bolt.rules.stores().any(|store| store.continue_report(state, out));
            if bolt.rules.current.settings.measure == Measure::Arrival && !out.has_more {
                bolt.close_until(state, clock::now(), out);
            }
        });
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.call(|bolt, state| {
            bolt.release(state, i64::MAX, out);
            out.has_more = bolt.waiting.next_due(state).is_some()
                || bolt.rules.stores().any(|store| store.close_all(state, out));
        });
        self.rules.stores().for_each(|store| store.closed.clear_final_watermark());
        Ok(())
    }

    fn timed_state(&mut self) -> Option<&mut dyn TimedState> {
        Some(self)
    }
}

#[async_trait]
impl TimedState for WindowBolt {
    fn migrate(&mut self, restored: &Restored) -> Result<(), Fault> {
        let (schema, state) = (&self.rules.schema, &mut self.state.lock());
        let change = Change::between(&restored.schema, schema);
        change
            .and_then(|it| it.apply(restored, schema, &mut self.waiting, state))
            .map_err(Fault::Fatal)
    }

    fn next_closing(&self) -> Option<Time> {
        match self.rules.current.settings.measure {
            Measure::Event => self.next_window_end(),
            Measure::Count => self.waiting.next_due(&mut self.state.lock()).map(Time),
            Measure::Arrival => None,
        }
    }

    async fn advance(&mut self, watermark: Time, out: &mut Output) -> Result<(), Fault> {
        self.call(|bolt, state| bolt.close_until(state, watermark, out));
        Ok(())
    }

    fn end_of_input(&mut self, watermark: Time) {
        for store in self.rules.stores().filter(|store| store.settings.uses_event_time) {
            store.closed.set_final_watermark(store.settings.zone.local_time(watermark.0));
        }
    }

    fn reset_watermark(&mut self) {
        if self.rules.current.settings.uses_event_time {
            self.rules.stores().for_each(|store| store.closed.reset());
            self.rules.reopen_past(&mut self.state.lock());
        }
    }

    fn save(&mut self) {
        self.rules.stores().for_each(|store| store.save(&mut self.state.lock()));
    }
}

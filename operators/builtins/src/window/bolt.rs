//! The `window` bolt's side of the engine's calls: it checks tuples, sets late ones aside, and
//! passes tuples, ticks and watermarks to the [`WindowStore`].

use std::borrow::Cow;

use gale_operator::{Bolt, EventOrder, Fault, Inputs, Output, Stamp, TimedState, async_trait};
use gale_state::{State, TaskState};
use gale_tuple::abi::{Action, Anchors, InputId, Setup};
use gale_tuple::{DecodeError, Field, Reader, Row, Time};

use xxhash_rust::xxh3::xxh3_64;

use super::assigner::{MIN_TIME, TIME_LIMIT};
use super::batch_keys::BatchKeys;
use super::reorder::ReorderBuffer;
use super::settings::{Measure, Settings};
use super::store::WindowStore;
use super::stored::WINDOWS;
use crate::aggregate::{Accumulator, Aggregate, Function};
use crate::inputs::as_map;
use crate::time::{self, LateCause, LateHandler};

/// How many tuples have their windows prefetched at once.
const PREFETCH_BATCH: usize = 64;

const NULL: &[u8] = &[0xc0];
const TRUE: &[u8] = &[0xc3];

pub struct WindowBolt {
    store: WindowStore,
    waiting: ReorderBuffer,
    late: LateHandler,
    /// The fields that every input has.
    fields: Vec<Field>,
    /// For each input, the indexes of its key fields.
    by: Vec<Vec<usize>>,
    state: TaskState,
    /// Counts tuples, to order those that have the same arrival time.
    arrivals: i64,
}

impl WindowBolt {
    pub fn new(
        settings: Settings,
        setup: &Setup,
        fields: Vec<Field>,
        by: Vec<Vec<usize>>,
        state: TaskState,
    ) -> Self {
        Self {
            late: LateHandler::new(settings.late, setup),
            store: WindowStore::new(settings),
            waiting: ReorderBuffer::new(),
            fields,
            by,
            state,
            arrivals: 0,
        }
    }

    /// Splits the row into `values`, and checks that each aggregate accepts the value of its field.
    #[inline]
    fn read<'a>(&self, row: Row<'a>, values: &mut Vec<&'a [u8]>) -> Result<(), String> {
        let mut reader = Reader::new(row.0);
        let mut split = || -> Result<(), DecodeError> {
            (0..reader.list()?).try_for_each(|_| reader.skip().map(|value| values.push(value)))
        };
        split().map_err(|error| error.to_string())?;
        for aggregate in &self.store.settings.aggregates {
            let Some((index, field)) = &aggregate.field else { continue };
            let value = values.get(*index).ok_or("it has too few fields")?;
            if let Some(found) =
                Reader::new(value).token().ok().and_then(|it| aggregate.unsupported_value(it))
            {
                return Err(format!(
                    "`{}` is {found}, which `{aggregate}` cannot take",
                    field.name
                ));
            }
        }
        Ok(())
    }

    /// The tuple's time on the windows' scale, or `None` if the tuple is late for any of its
    /// windows.
    #[inline]
    fn event_time(&mut self, stamp: Stamp) -> Result<Option<i64>, String> {
        if !(-TIME_LIMIT..TIME_LIMIT).contains(&stamp.time) {
            return Err(time::unusable_time_message(stamp));
        }
        let Settings { zone, assigner, measure, .. } = &mut self.store.settings;
        if *measure == Measure::Count {
            return Ok(Some(stamp.time)
                .filter(|time| *time >= stamp.watermark.max(self.store.closed.get())));
        }
        let time = zone.local_time(stamp.time);
        let passed =
            if stamp.watermark > stamp.time { zone.local_time(stamp.watermark) } else { MIN_TIME };
        let passed = passed.max(self.store.closed.get());
        Ok(Some(time).filter(|_| time >= passed || assigner.first_end(time) > passed))
    }

    #[cold]
    fn handle_late(&mut self, id: InputId, row: Row<'_>, stamp: Stamp, out: &mut Output) {
        let Settings { zone, assigner, measure, .. } = &mut self.store.settings;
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
                let mut values = Reader::new(&arguments);
                let arguments = |_: &Aggregate| Cow::Borrowed(values.skip().unwrap_or(NULL));
                let add = |accumulators: &mut [Accumulator], settings: &Settings, counted| {
                    add(accumulators, settings, counted, arguments)
                };
                self.store.count(state, (&key, xxh3_64(&key)), add, Anchors::None, out);
                // A window has the stamp of the tuple that fills it.
                out.stamps.resize(out.ends.len(), place.stamp());
            }
            self.store.closed.close_period(due - 1, due);
        }
    }

    /// Runs one of the engine's calls with the state locked.
    fn call<T>(&mut self, call: impl FnOnce(&mut Self, &mut State) -> T) -> T {
        let state = self.state.clone();
        let state = &mut *state.lock();
        let result = call(self, state);
        self.store.cache.end_call(&self.store.settings, state);
        result
    }

    fn close_until(&mut self, state: &mut State, watermark: Time, out: &mut Output) {
        self.release(state, watermark.0, out);
        self.store.close_until(state, watermark, out);
    }

    fn add_all(&mut self, state: &mut State, inputs: &Inputs<'_>, out: &mut Output) {
        let (Settings { measure, uses_event_time, .. }, reorders) =
            (&self.store.settings, self.store.settings.reorders());
        let (measure, uses_event_time) = (*measure, *uses_event_time);
        if !reorders {
            // Tuples still wait here if an update has changed a count window to `time: arrival`.
            self.release(state, i64::MAX, out);
        }
        state.count_lookups(inputs.count());
        let zone = &mut self.store.settings.zone;
        let mut now = MIN_TIME;
        match measure {
            Measure::Event => {
                self.store.closed.advance_to(zone.local_time(inputs.watermark.min(TIME_LIMIT)))
            }
            Measure::Arrival => now = zone.local_time(Time::now().0).max(self.store.closed.get()),
            Measure::Count => {}
        }
        let (batch_keys, mut values) = (BatchKeys::of(inputs, &self.by), Vec::new());
        if state.has_slow_files() {
            let keys = (0..inputs.count()).map(|index| batch_keys.get(index).0);
            state
                .prefetch_scheduled(&[WINDOWS], keys.filter(|key| !self.store.cache.contains(key)));
        }
        for (index, (id, _, row)) in inputs.iter().enumerate() {
            if out.is_full() {
                out.taken = Some(index);
                break;
            }
            if index % PREFETCH_BATCH == 0 {
                self.store.cache.prefetch(
                    &batch_keys.hashes[index..batch_keys.hashes.len().min(index + PREFETCH_BATCH)],
                );
            }
            let stamp = inputs.stamps.get(index).copied().unwrap_or(Stamp::NONE);
            values.clear();
            let time = self.read(row, &mut values).and_then(|()| match measure {
                Measure::Event => self.event_time(stamp),
                _ if reorders => self.event_time(stamp),
                _ => Ok(Some(now)),
            });
            let time = match time {
                Ok(Some(time)) => time,
                Ok(None) => {
                    self.handle_late(id, row, stamp, out);
                    continue;
                }
                Err(error) => {
                    out.actions.push(Action::Reject(id, error.into()));
                    continue;
                }
            };
            let key = batch_keys.get(index);
            self.arrivals += 1;
            let argument = |it: &Aggregate| argument(it, (row, &values), &self.fields);
            if reorders {
                let arguments = Vec::from_iter(self.store.settings.aggregates.iter().map(argument));
                self.waiting.push(state, key.0, stamp.place(), &arguments.concat());
            } else if measure == Measure::Count {
                let add = |accumulators: &mut [Accumulator], settings: &Settings, counted| {
                    add(
                        accumulators,
                        settings,
                        if uses_event_time { stamp.place() } else { counted },
                        argument,
                    )
                };
                self.store.count(state, key, add, Anchors::One(id), out);
            } else if self.store.close_overlapping(state, key, time, out) {
                let arrival =
                    EventOrder { time: now, sequence: self.arrivals, ..EventOrder::default() };
                let place = if uses_event_time { stamp.place() } else { arrival };
                self.store.add(state, key, time, |accumulators, settings| {
                    add(accumulators, settings, place, argument)
                });
            } else {
                out.taken = Some(index);
                break;
            }
        }
    }
}

/// The encoded value that a tuple contributes to an aggregate.
#[inline]
fn argument<'a>(
    Aggregate { function, field }: &Aggregate,
    (row, values): (Row<'_>, &[&'a [u8]]),
    fields: &[Field],
) -> Cow<'a, [u8]> {
    match (field, function) {
        (Some((index, _)), _) => values[*index].into(),
        (None, Function::Collect) => as_map(row.0, fields).into(),
        (None, _) => TRUE.into(),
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
            bolt.store.start(state);
            bolt.waiting.upgrade(state);
        });
        Ok(())
    }

    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        self.call(|bolt, state| bolt.add_all(state, inputs, out));
        Ok(())
    }

    async fn tick(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.store.begin_report(&mut self.state.lock());
        self.wake(out).await
    }

    async fn ready(&mut self) {
        let is_arrival = self.store.settings.measure == Measure::Arrival;
        let due = is_arrival.then(|| self.store.next_closing(&mut self.state.lock())).flatten();
        time::sleep_until(due).await
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.call(|bolt, state| {
            out.has_more = bolt.store.continue_report(state, out);
            if bolt.store.settings.measure == Measure::Arrival && !out.has_more {
                bolt.close_until(state, Time::now(), out);
            }
        });
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.call(|bolt, state| {
            bolt.release(state, i64::MAX, out);
            out.has_more =
                bolt.waiting.next_due(state).is_some() || bolt.store.close_all(state, out);
        });
        self.store.closed.clear_final_watermark();
        Ok(())
    }

    fn timed_state(&mut self) -> Option<&mut dyn TimedState> {
        Some(self)
    }
}

#[async_trait]
impl TimedState for WindowBolt {
    fn next_closing(&self) -> Option<Time> {
        match self.store.settings.measure {
            Measure::Event => self.store.next_closing(&mut self.state.lock()),
            Measure::Count => self.waiting.next_due(&mut self.state.lock()).map(Time),
            Measure::Arrival => None,
        }
    }

    async fn advance(&mut self, watermark: Time, out: &mut Output) -> Result<(), Fault> {
        self.call(|bolt, state| bolt.close_until(state, watermark, out));
        Ok(())
    }

    fn end_of_input(&mut self, watermark: Time) {
        if self.store.settings.uses_event_time {
            self.store.closed.set_final_watermark(self.store.settings.zone.local_time(watermark.0));
        }
    }

    fn reset_watermark(&mut self) {
        if self.store.settings.uses_event_time {
            self.store.closed.reset();
        }
    }

    fn save(&mut self) {
        self.store.save(&mut self.state.lock());
    }
}

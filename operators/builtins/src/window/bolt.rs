//! Takes tuples and clocks from the engine to the windows.

use gale_operator::state::SharedState;
use gale_operator::{Bolt, Fault, Inputs, Output, Stamp, async_trait};
use gale_tuple::abi::{Action, Anchors, InputId};
use gale_tuple::{DecodeError, Field, Reader, Row, Time};

use super::call_keys::CallKeys;
use super::keys::Keys;
use super::settings::{Measure, Settings};
use super::shape::{DAWN, REACH};
use super::stored;
use crate::aggregate::{Aggregate, Function, Partial, Place};
use crate::inputs::as_map;
use crate::timed::{self, LATE_STREAM, clock};

/// How many tuples have their windows fetched at once.
const WARMED: usize = 64;

const NULL: &[u8] = &[0xc0];

pub struct WindowBolt {
    keys: Keys,
    id: String,
    /// Of every input.
    fields: Vec<Field>,
    is_late_read: bool,
    /// For each input, the fields of its key.
    by: Vec<Vec<usize>>,
    state: SharedState,
    saved_closed: i64,
    /// Orders the tuples of one arrival time.
    arrivals: i64,
}

impl WindowBolt {
    pub fn new(
        settings: Settings,
        (id, fields, is_late_read): (String, Vec<Field>, bool),
        by: Vec<Vec<usize>>,
        state: SharedState,
    ) -> Self {
        Self {
            keys: Keys::new(settings),
            id,
            fields,
            is_late_read,
            by,
            state,
            saved_closed: DAWN,
            arrivals: 0,
        }
    }

    /// Puts the row's values in `values`, if each aggregate takes its own.
    #[inline]
    fn read<'a>(&self, row: Row<'a>, values: &mut Vec<&'a [u8]>) -> Result<(), String> {
        let mut reader = Reader::new(row.0);
        let mut split = || -> Result<(), DecodeError> {
            (0..reader.list()?).try_for_each(|_| reader.skip().map(|value| values.push(value)))
        };
        split().map_err(|error| error.to_string())?;
        for aggregate @ Aggregate { function, field } in &self.keys.settings.aggregates {
            let Some((index, field)) = field else { continue };
            let value = values.get(*index).ok_or("it has too few fields")?;
            let found = Reader::new(value).token().ok().and_then(|token| token.type_of());
            if let Some(found) = found.filter(|found| !function.takes(*found)) {
                return Err(format!(
                    "`{}` is a {found}, which `{aggregate}` cannot take",
                    field.name
                ));
            }
        }
        Ok(())
    }

    /// Its time on the windows' clock, unless it is too late for one of its windows.
    #[inline]
    fn event_time(&mut self, stamp: Stamp) -> Result<Option<i64>, String> {
        if !(-REACH..REACH).contains(&stamp.time) {
            return Err(timed::timeless(stamp));
        }
        let Settings { zone, shape, .. } = &mut self.keys.settings;
        let time = zone.reading(stamp.time);
        let passed =
            if stamp.watermark > stamp.time { zone.reading(stamp.watermark) } else { DAWN };
        let passed = passed.max(self.keys.closed);
        Ok(Some(time).filter(|_| time >= passed || shape.first_end(time) > passed))
    }

    #[cold]
    fn set_aside(&mut self, id: InputId, row: Row<'_>, stamp: Stamp, out: &mut Output) {
        out.late.push(id);
        if self.is_late_read {
            out.rows.extend_from_slice(row.0);
            return out.cover_last_row(LATE_STREAM, Anchors::One(id));
        }
        if self.keys.settings.drops_late {
            return out.dropped += 1;
        }
        let Settings { zone, shape, .. } = &mut self.keys.settings;
        let cause = if shape.first_end(zone.reading(stamp.time)) <= zone.reading(stamp.watermark) {
            timed::behind(stamp)
        } else {
            "is in a window that closed while its source was `idle`, when the input last ended, or before it was replayed"
                .into()
        };
        out.actions.push(Action::Reject(id, timed::late(stamp, &cause, &self.id).into()));
    }

    fn count_memory(&self) {
        self.state.lock().set_typed_bytes(self.keys.bytes);
    }
}

/// Gives how much the partials have grown.
#[inline]
fn add(
    partials: &mut [Partial],
    settings: &Settings,
    place: Place,
    (row, values): (Row<'_>, &[&[u8]]),
    fields: &[Field],
) -> usize {
    let grown = partials.iter_mut().zip(&settings.aggregates).map(
        |(partial, Aggregate { function, field })| match (
            field.as_ref().map(|(index, _)| values[*index]),
            function,
        ) {
            (Some(NULL), _) => 0,
            (Some(value), _) => partial.add(*function, value, place),
            (None, Function::Collect) => partial.add(*function, &as_map(row.0, fields), place),
            (None, _) => partial.add(*function, &[], place),
        },
    );
    grown.sum()
}

#[async_trait]
impl Bolt for WindowBolt {
    async fn start(&mut self) -> Result<(), Fault> {
        let loaded = stored::load(&mut self.keys, &self.state.lock());
        self.count_memory();
        loaded.map_err(|error| Fault::Fatal(format!("its saved windows are damaged: {error}")))
    }

    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        let (measure, zone) = (self.keys.settings.measure, &mut self.keys.settings.zone);
        let mut now = DAWN;
        match measure {
            Measure::Event => {
                self.keys.closed = self.keys.closed.max(zone.reading(inputs.watermark.min(REACH)))
            }
            Measure::Arrival => now = zone.reading(Time::now().0).max(self.keys.closed),
            Measure::Count => {}
        }
        let (call_keys, mut values) = (CallKeys::of(inputs, &self.by), Vec::new());
        for (index, (id, _, row)) in inputs.iter().enumerate() {
            if out.is_full() {
                out.taken = Some(index);
                break;
            }
            if index % WARMED == 0 {
                self.keys
                    .warm(&call_keys.hashes[index..call_keys.hashes.len().min(index + WARMED)]);
            }
            let stamp = inputs.stamps.get(index).copied().unwrap_or(Stamp::NONE);
            values.clear();
            let time = self.read(row, &mut values).and_then(|()| match measure {
                Measure::Event => self.event_time(stamp),
                _ => Ok(Some(now)),
            });
            let time = match time {
                Ok(Some(time)) => time,
                Ok(None) => {
                    self.set_aside(id, row, stamp, out);
                    continue;
                }
                Err(error) => {
                    out.actions.push(Action::Reject(id, error.into()));
                    continue;
                }
            };
            let key = call_keys.get(index);
            self.arrivals += 1;
            let place = if measure == Measure::Event {
                (stamp.time, stamp.sequence)
            } else {
                (now, self.arrivals)
            };
            let add = |partials: &mut [Partial], settings: &Settings, place| {
                add(partials, settings, place, (row, &values), &self.fields)
            };
            match measure {
                Measure::Count => self.keys.count(key, add, Anchors::One(id), out),
                _ => self.keys.add(key, time, |partials, settings| add(partials, settings, place)),
            }
        }
        self.count_memory();
        Ok(())
    }

    fn next_closing(&self) -> Option<Time> {
        self.keys.next_closing().filter(|_| self.keys.settings.measure == Measure::Event)
    }

    async fn advance(&mut self, watermark: Time, out: &mut Output) -> Result<(), Fault> {
        self.keys.close_until(watermark, out);
        self.count_memory();
        Ok(())
    }

    async fn tick(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.keys.begin_report();
        self.wake(out).await
    }

    async fn ready(&mut self) {
        let is_arrival = self.keys.settings.measure == Measure::Arrival;
        clock::sleep_until(is_arrival.then(|| self.keys.next_closing()).flatten()).await
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        out.has_more = self.keys.go_on_reporting(out);
        if self.keys.settings.measure == Measure::Arrival && !out.has_more {
            self.advance(Time::now(), out).await?;
        }
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output) -> Result<(), Fault> {
        out.has_more = self.keys.close_all(out);
        self.count_memory();
        Ok(())
    }

    fn save(&mut self) {
        stored::save(&mut self.keys, &mut self.saved_closed, &mut self.state.lock());
    }
}

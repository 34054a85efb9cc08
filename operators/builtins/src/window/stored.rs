//! The records in which state keeps windows. They are a stored format, made of MessagePack values.
//!
//! | Name | Value |
//! |---|---|
//! | `0` and `4`, in each key group | the closed time, and the end of the last window that any key has closed |
//! | `5`, in each key group | nothing: it says that every key with unreported slices is in schedule 1 |
//! | `6`, in each key group | a [rule](super::rules) |
//! | a key in schedule 0, at its [`KeyWindows::due`] | the end of its last closed window, its counts of tuples, runs and slices, its last slice, and its `earlier_count` and `cutover` if it has either |
//! | a key in schedule 1, at time 0 | nothing: the key waits to be [reported](super::report) |
//! | `32`, a key, a slice's start | a slice that is not its key's last |
//! | `33`, a key, a run's number, an aggregate's index | values of a quantile that have been [moved out](super::runs) of their slice |
//! | map 3 | tuples that wait to be counted: see [`reorder`](super::reorder) |
//!
//! Those are the names of a bolt's first rule. [`Slot`](super::slot::Slot) gives those of later ones.
//!
//! A slice is how long before it the previous one starts, its length, whether it is unreported, its
//! runs if any, and each accumulator. So a key's slices are a list that is linked from the last to
//! the first, and a change writes only the slices that it touches.

use gale_operator::EventOrder;
use gale_state::{State, UNSCHEDULED};
use gale_tuple::{DecodeError, EncodeRow, Reader, write};

use super::assigner::MIN_TIME;
use super::key_windows::{KeyWindows, Slice};
use super::length::ALL;
use super::settings::{Measure, OutputMode, Settings};
use super::{report, runs};
use crate::aggregate::Accumulator;

const SLICE: u8 = 32;
pub const RUN: u8 = 33;

/// Writes the key's records that are out of date, and removes them all if the key has nothing left.
pub fn save(windows: &mut KeyWindows, settings: &Settings, state: &mut State, value: &mut Vec<u8>) {
    let Some(from) = windows.unsaved_from.take() else { return };
    let (is_empty, last) = (windows.is_empty(), windows.slices.keys().next_back().copied());
    let KeyWindows { key, slices, unreported, removed, .. } = windows;
    let group = state.group_of(key);
    let mut put_slice = |start: i64, value: Option<&[u8]>| {
        let name = [&[SLICE], &key[..], &start.to_be_bytes(), settings.slot.suffix()];
        state.put_builtin_record(group, &name, value)
    };
    removed.drain(..).for_each(|start| put_slice(start, None));

    // Under `append` no tick has reported a slice, which matters if an update changes `output`.
    let is_unreported =
        |start: &i64| settings.output_mode == OutputMode::Append || unreported.contains(start);
    // The slice before the first change is looked at too, since it may have been the last one.
    let mut earlier = slices.range(..from).rev().map(|(start, _)| *start);
    let (first, mut previous) = (earlier.next().unwrap_or(from), earlier.next());
    for (start, slice) in slices.range_mut(first..) {
        let gap = previous.replace(*start).map_or(0, |previous| start - previous);
        let is_stale = std::mem::take(&mut slice.is_changed) || (gap != 0 && gap != slice.gap);
        slice.gap = if gap == 0 { slice.gap } else { gap };
        if Some(*start) == last {
            std::mem::take(&mut slice.is_stored).then(|| put_slice(*start, None));
        } else if !std::mem::replace(&mut slice.is_stored, true) || is_stale {
            value.clear();
            write_slice(*start, slice, is_unreported(start), value);
            put_slice(*start, Some(value));
        }
    }

    value.clear();
    value.extend_from_slice(&windows.due.unwrap_or(UNSCHEDULED).to_le_bytes());
    let closed = Some(windows.closed).filter(|closed| *closed != MIN_TIME);
    (closed, windows.count, windows.next_run, slices.len() as i64).encode_fields(value);
    if let Some((start, slice)) = slices.last_key_value() {
        write::int(value, windows.due.unwrap_or(0).wrapping_sub(*start));
        write_slice(*start, slice, is_unreported(start), value);
    }
    if windows.earlier_count != 0 || windows.cutover.is_some() {
        (windows.earlier_count, windows.cutover).encode_fields(value);
    }
    if std::mem::replace(&mut windows.is_stored, !is_empty) || !is_empty {
        state.put_scheduled(settings.slot.windows(), key, Some(&value[..]).filter(|_| !is_empty));
    }
    runs::delete_dropped(windows, settings, state);
    report::keep_listed(windows, settings, state);
}

/// Moves a stored key to its [`KeyWindows::due`] in the schedule. Until the key is saved, its record
/// has only that time.
pub fn reschedule(windows: &mut KeyWindows, schedule: u8, state: &mut State, value: &mut Vec<u8>) {
    // The record keeps its length, so that it is overwritten in place.
    state.scheduled(schedule, &windows.key).unwrap_or_default().clone_into(value);
    value.resize(value.len().max(8), 0);
    value[..8].copy_from_slice(&windows.due.unwrap_or(UNSCHEDULED).to_le_bytes());
    state.put_scheduled(schedule, &windows.key, Some(value));
    windows.note_change(i64::MAX);
}

/// Reads a key's windows, which are empty if state has none.
pub fn load(key: &[u8], settings: &Settings, state: &mut State) -> Result<KeyWindows, DecodeError> {
    let (mut windows, group) = (KeyWindows::new(key.into()), state.group_of(key));
    let Some(record) = state.scheduled(settings.slot.windows(), key) else { return Ok(windows) };
    let (due, rest) = record.split_first_chunk().ok_or(DecodeError::Truncated)?;
    let value = &mut Reader::new(rest);
    windows.due = Some(i64::from_le_bytes(*due)).filter(|due| *due != UNSCHEDULED);
    windows.closed = value.read::<Option<i64>>()?.unwrap_or(MIN_TIME);
    (windows.count, windows.next_run, windows.is_stored) = (value.read()?, value.read()?, true);
    let (slices, mut start) = (value.read::<usize>()?, 0);
    if slices > 0 {
        start = windows.due.unwrap_or(0).wrapping_sub(value.read()?);
        start = read_slice(&mut windows, start, false, settings, value)?;
    }
    if !value.rest().is_empty() {
        (windows.earlier_count, windows.cutover) = (value.read()?, value.read()?);
    }
    for _ in 1..slices {
        let name = [&[SLICE], key, &start.to_be_bytes(), settings.slot.suffix()];
        let record = state.builtin_record(group, &name);
        let value = &mut Reader::new(record.unwrap_or_default());
        start = read_slice(&mut windows, start, true, settings, value)?;
    }
    Ok(windows)
}

fn write_slice(start: i64, slice: &Slice, is_unreported: bool, out: &mut Vec<u8>) {
    let flags = (slice.runs.len() as i64) << 1 | i64::from(is_unreported);
    (slice.gap, slice.end.wrapping_sub(start), flags).encode_fields(out);
    slice.runs.iter().for_each(|numbers| (numbers.start, numbers.end).encode_fields(out));
    slice.accumulators.iter().for_each(|accumulator| accumulator.save(out));
}

/// Adds a slice to `windows`, and returns the start of the previous one.
fn read_slice(
    windows: &mut KeyWindows,
    start: i64,
    is_stored: bool,
    settings: &Settings,
    value: &mut Reader<'_>,
) -> Result<i64, DecodeError> {
    let (gap, length, flags): (i64, i64, i64) = (value.read()?, value.read()?, value.read()?);
    let runs = (0..flags >> 1).map(|_| Ok(value.read()?..value.read()?));
    let runs = runs.collect::<Result<_, DecodeError>>()?;
    let slice = Slice::new(start.wrapping_add(length), read_accumulators(settings, value)?);
    windows.insert(start, Slice { gap, runs, is_stored, is_changed: false, ..slice });
    if flags & 1 != 0 && settings.output_mode != OutputMode::Append {
        windows.unreported.insert(start);
    }
    Ok(start.wrapping_sub(gap))
}

pub fn read_accumulators(
    settings: &Settings,
    value: &mut Reader<'_>,
) -> Result<Box<[Accumulator]>, DecodeError> {
    let all = settings.aggregates.iter().map(|it| Accumulator::load(it.function, value));
    let mut all: Box<[_]> = all.collect::<Result<_, _>>()?;
    if settings.measure == Measure::Count && settings.uses_event_time {
        all.iter_mut().for_each(|accumulator| accumulator.move_places(before_event_times));
    }
    Ok(all)
}

/// Under `time: arrival`, a window of `size: all` numbers its tuples from `ALL`. After an update to
/// event time, those tuples must sort before every tuple that follows.
fn before_event_times(place: &mut EventOrder) {
    if place.time >= ALL {
        place.time += MIN_TIME - ALL;
    }
}

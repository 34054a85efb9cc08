//! The records in which checkpoints keep windows. They are a stored format, made of MessagePack values.
//!
//! | Name | Value |
//! |---|---|
//! | `0` | in each key group, the [`ClosedTime`] |
//! | `1`, a key | the end of the key's last closed window, and its count of tuples |
//! | `2`, a key, a slice's start | the slice's end, whether it is unreported, and each accumulator |
//! | `3`, and more | tuples that wait to be counted: see [`reorder`] |

use std::collections::HashMap;

use gale_operator::EventOrder;
use gale_state::State;
use gale_tuple::{DecodeError, EncodeRow, Reader, write};

use super::assigner::MIN_TIME;
use super::key_windows::{KeyWindows, Slice};
use super::length::ALL;
use super::reorder;
use super::settings::{Measure, OutputMode};
use super::store::WindowStore;
use crate::aggregate::Accumulator;
use crate::time::ClosedTime;

const KEY_WINDOWS: u8 = 1;
const SLICE: u8 = 2;

/// Writes the records that have changed since the last save.
pub fn save(store: &mut WindowStore, state: &mut State) {
    let mut value = Vec::new();
    store.closed.save(state);
    for KeyWindows { key, removed, slices, .. } in store.removed.drain(..) {
        let group = state.group_of(&key);
        state.put_builtin_record(group, &key_record_name(&key), None);
        removed.iter().chain(slices.keys()).for_each(|start| {
            state.put_builtin_record(group, &slice_record_name(&key, *start), None)
        });
    }
    for windows in &mut store.by_key {
        let Some(from) = windows.unsaved_from.take() else { continue };
        let (key, group) = (&windows.key, state.group_of(&windows.key));
        windows.removed.drain(..).for_each(|start| {
            state.put_builtin_record(group, &slice_record_name(key, start), None)
        });
        value.clear();
        (windows.closed, windows.count).encode_fields(&mut value);
        state.put_builtin_record(group, &key_record_name(key), Some(&value));
        windows.is_stored = true;
        for (start, slice) in windows.slices.range_mut(from..).filter(|(_, slice)| slice.is_changed)
        {
            value.clear();
            // Under `append` no tick has reported the slice, which matters if an update changes
            // `output`.
            let is_unreported = store.settings.output_mode == OutputMode::Append
                || windows.unreported.contains(start);
            (slice.end, is_unreported).encode_fields(&mut value);
            slice.accumulators.iter().for_each(|accumulator| accumulator.save(&mut value));
            state.put_builtin_record(group, &slice_record_name(key, *start), Some(&value));
            (slice.is_stored, slice.is_changed) = (true, false);
        }
    }
}

pub fn load(store: &mut WindowStore, state: &State) -> Result<(), DecodeError> {
    store.closed.load(state)?;
    let mut by_key = HashMap::new();
    for (name, value) in state.builtin_records() {
        let (mut name, value) = (Reader::new(name), &mut Reader::new(value));
        let tag = name.read::<i64>()?;
        if tag == i64::from(ClosedTime::RECORD) || tag == i64::from(reorder::MAP_ID) {
            continue;
        }
        let key = name.skip()?;
        let windows = by_key.entry(key).or_insert_with(|| KeyWindows::new(key.into()));
        if tag == i64::from(KEY_WINDOWS) {
            (windows.closed, windows.count, windows.is_stored) =
                (value.read()?, value.read()?, true);
            continue;
        }
        let (start, end, is_unreported): (i64, _, bool) =
            (name.read()?, value.read()?, value.read()?);
        let accumulators =
            store.settings.aggregates.iter().map(|it| Accumulator::load(it.function, value));
        let mut slice = Slice {
            is_stored: true,
            is_changed: false,
            ..Slice::new(end, accumulators.collect::<Result<_, _>>()?)
        };
        if store.settings.measure == Measure::Count && store.settings.uses_event_time {
            slice
                .accumulators
                .iter_mut()
                .for_each(|accumulator| accumulator.move_places(before_event_times));
        }
        windows.bytes += slice.bytes;
        windows.slices.insert(start, slice);
        windows.unreported.extend(
            (is_unreported && store.settings.output_mode != OutputMode::Append).then_some(start),
        );
    }
    by_key.into_values().for_each(|windows| store.restore(windows));
    Ok(())
}

/// Under `time: arrival`, a window of `size: all` numbers its tuples from `ALL`. After an update to
/// event time, those tuples must sort before every tuple that follows.
fn before_event_times(place: &mut EventOrder) {
    if place.time >= ALL {
        place.time += MIN_TIME - ALL;
    }
}

fn key_record_name(key: &[u8]) -> Vec<u8> {
    [&[KEY_WINDOWS], key].concat()
}

fn slice_record_name(key: &[u8], start: i64) -> Vec<u8> {
    let mut name = [&[SLICE], key].concat();
    write::int(&mut name, start);
    name
}

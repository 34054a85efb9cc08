//! A window's records in state. They are a stored format, made of MessagePack values.
//!
//! | Name | Value |
//! |---|---|
//! | `0` | in each key group, the end by which windows have closed |
//! | `1`, a key | the end of its last closed window, its count |
//! | `2`, a key, a slice's start | its end, whether it is fresh, a partial for each aggregate |
//! | `3`, and more | tuples that wait to be counted: see [`reorder`] |

use std::collections::HashMap;

use gale_operator::Place;
use gale_state::State;
use gale_tuple::{DecodeError, EncodeRow, Reader, write};

use super::keys::Keys;
use super::length::ALL;
use super::reorder;
use super::settings::{Measure, Report};
use super::shape::DAWN;
use super::track::{Slice, Track};
use crate::aggregate::Partial;
use crate::time::ClosedTime;

const TRACK: u8 = 1;
const SLICE: u8 = 2;

/// Writes what has changed.
pub fn save(keys: &mut Keys, state: &mut State) {
    let mut value = Vec::new();
    keys.closed.save(state);
    for Track { key, gone, slices, .. } in keys.gone.drain(..) {
        let group = state.group_of(&key);
        state.put_own(group, &track_name(&key), None);
        gone.iter()
            .chain(slices.keys())
            .for_each(|start| state.put_own(group, &slice_name(&key, *start), None));
    }
    for track in &mut keys.tracks {
        let Some(from) = track.unsaved_from.take() else { continue };
        let (key, group) = (&track.key, state.group_of(&track.key));
        track.gone.drain(..).for_each(|start| state.put_own(group, &slice_name(key, start), None));
        value.clear();
        (track.closed, track.count).encode_fields(&mut value);
        state.put_own(group, &track_name(key), Some(&value));
        track.is_stored = true;
        for (start, slice) in track.slices.range_mut(from..).filter(|(_, slice)| slice.is_changed) {
            value.clear();
            // No tick has reported it, which matters if `output` is changed.
            let is_fresh = keys.settings.report == Report::Append || track.fresh.contains(start);
            (slice.end, is_fresh).encode_fields(&mut value);
            slice.partials.iter().for_each(|partial| partial.save(&mut value));
            state.put_own(group, &slice_name(key, *start), Some(&value));
            (slice.is_stored, slice.is_changed) = (true, false);
        }
    }
}

pub fn load(keys: &mut Keys, state: &State) -> Result<(), DecodeError> {
    keys.closed.load(state)?;
    let mut tracks = HashMap::new();
    for (name, value) in state.own_records() {
        let (mut name, value) = (Reader::new(name), &mut Reader::new(value));
        let sort = name.read::<i64>()?;
        if sort == i64::from(ClosedTime::RECORD) || sort == i64::from(reorder::LEDGER) {
            continue;
        }
        let key = name.skip()?;
        let track = tracks.entry(key).or_insert_with(|| Track::new(key.into()));
        if sort == i64::from(TRACK) {
            (track.closed, track.count, track.is_stored) = (value.read()?, value.read()?, true);
            continue;
        }
        let (start, end, is_fresh): (i64, _, bool) = (name.read()?, value.read()?, value.read()?);
        let partials = keys.settings.aggregates.iter().map(|it| Partial::load(it.function, value));
        let mut slice = Slice {
            is_stored: true,
            is_changed: false,
            ..Slice::new(end, partials.collect::<Result<_, _>>()?)
        };
        if keys.settings.measure == Measure::Count && keys.settings.uses_event_time {
            slice.partials.iter_mut().for_each(|partial| partial.move_places(before_event_times));
        }
        track.bytes += slice.bytes;
        track.slices.insert(start, slice);
        track.fresh.extend((is_fresh && keys.settings.report != Report::Append).then_some(start));
    }
    tracks.into_values().for_each(|track| keys.restore(track));
    Ok(())
}

/// The window of all tuples numbers them from `ALL` while it goes by arrival. Once it goes by event
/// time, those must come before every tuple that follows.
fn before_event_times(place: &mut Place) {
    if place.time >= ALL {
        place.time += DAWN - ALL;
    }
}

fn track_name(key: &[u8]) -> Vec<u8> {
    [&[TRACK], key].concat()
}

fn slice_name(key: &[u8], start: i64) -> Vec<u8> {
    let mut name = [&[SLICE], key].concat();
    write::int(&mut name, start);
    name
}

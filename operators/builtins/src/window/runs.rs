//! An exact quantile keeps every value. Once a slice has many, they move out of it into records
//! that never change, called runs. So they are neither all in memory nor written at each checkpoint.

use std::ops::Range;

use gale_state::State;
use gale_tuple::Reader;

use super::key_windows::KeyWindows;
use super::settings::Settings;
use super::slot::Slot;
use super::stored::RUN;
use crate::aggregate::{Accumulator, Function};

/// A slice's values are moved out whenever the slice has grown by this much.
pub const RUN_BYTES: usize = 8 << 10;

/// Moves the values of the quantiles out of the slice that has filled up.
#[cold]
pub fn move_out(windows: &mut KeyWindows, start: i64, settings: &Settings, state: &mut State) {
    let Some(slice) = windows.slices.get_mut(&start) else { return };
    slice.grown = 0;
    let values = |(index, _)| Accumulator::bytes(&slice.accumulators[index]);
    if quantiles(settings).map(values).sum::<usize>() < RUN_BYTES / 8 {
        return;
    }
    let (number, mut value) = (windows.next_run, Vec::new());
    windows.next_run += 1;
    for (index, function) in quantiles(settings) {
        if matches!(slice.accumulators[index], Accumulator::Unknown) {
            continue;
        }
        let values = std::mem::replace(&mut slice.accumulators[index], Accumulator::new(function));
        (slice.bytes, windows.bytes) =
            (slice.bytes - values.bytes(), windows.bytes - values.bytes());
        value.clear();
        values.save(&mut value);
        put(state, (&windows.key, settings.slot), (number, index), Some(&value));
    }
    match slice.runs.last_mut().filter(|last| last.end == number) {
        Some(last) => last.end += 1,
        None => slice.runs.push(number..number + 1),
    }
}

/// Calls `each` with the values that aggregate `index` has in these runs.
pub fn read<'a>(
    state: &mut State,
    owner: Owner<'_>,
    runs: impl Iterator<Item = &'a Range<i64>>,
    (index, function): (usize, Function),
    each: &mut dyn FnMut(&Accumulator),
) {
    for number in runs.cloned().flatten() {
        let record = get(state, owner, (number, index)).unwrap_or_default();
        match Accumulator::load(function, &mut Reader::new(record)) {
            Ok(values) => each(&values),
            Err(error) => return state.report_malformed(error),
        }
    }
}

pub fn delete_dropped(windows: &mut KeyWindows, settings: &Settings, state: &mut State) {
    for number in windows.dropped_runs.drain(..).flatten() {
        let owner = (&windows.key[..], settings.slot);
        quantiles(settings).for_each(|(index, _)| put(state, owner, (number, index), None));
    }
}

/// Files the runs under the new indexes of their aggregates. `sources` has each one's old index.
pub fn remap(
    key: &[u8],
    runs: &[Range<i64>],
    (old, new): (&Settings, &Settings),
    sources: &[Option<usize>],
    state: &mut State,
) {
    let (owner, moves) = ((key, old.slot), || quantiles(new).map(|(to, _)| (to, sources[to])));
    if moves().eq(quantiles(old).map(|(index, _)| (index, Some(index)))) {
        return;
    }
    for number in runs.iter().cloned().flatten() {
        let kept = moves()
            .filter_map(|(to, from)| Some((to, get(state, owner, (number, from?))?.to_vec())));
        let kept = Vec::from_iter(kept);
        quantiles(old).for_each(|(index, _)| put(state, owner, (number, index), None));
        kept.iter().for_each(|(index, values)| put(state, owner, (number, *index), Some(values)));
    }
}

/// A key, and the slot of the rule whose windows have the runs.
type Owner<'a> = (&'a [u8], Slot);

fn get<'a>(
    state: &'a mut State,
    (key, slot): Owner<'_>,
    (number, index): (i64, usize),
) -> Option<&'a [u8]> {
    state.builtin_record(state.group_of(key), &[&[RUN], key, &suffix(number, index), slot.suffix()])
}

fn put(
    state: &mut State,
    (key, slot): Owner<'_>,
    (number, index): (i64, usize),
    value: Option<&[u8]>,
) {
    let name = [&[RUN], key, &suffix(number, index), slot.suffix()];
    state.put_builtin_record(state.group_of(key), &name, value);
}

fn suffix(number: i64, index: usize) -> [u8; 16] {
    (i128::from(number) << 64 | index as i128).to_be_bytes()
}

fn quantiles(settings: &Settings) -> impl Iterator<Item = (usize, Function)> {
    let all = settings.aggregates.iter().map(|it| it.function).enumerate();
    all.filter(|(_, it)| matches!(it, Function::Quantile(_) | Function::DecimalQuantile(_)))
}

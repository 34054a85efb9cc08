//! Reads the records of windows in versions 1 and 2 of the format, and stores them anew.
//!
//! | Name | Value |
//! |---|---|
//! | `1`, a key | the end of the key's last closed window, and its count of tuples |
//! | `2`, a key, a slice's start | the slice's end, whether it is unreported, and each accumulator |

use std::collections::HashMap;

use gale_state::State;
use gale_tuple::{DecodeError, Reader};

use super::key_windows::{InlineKey, KeyWindows, Slice};
use super::settings::{Measure, OutputMode, Settings};
use super::stored;
use crate::time::ClosedTime;

const KEY_WINDOWS: u8 = 1;
const SLICE: u8 = 2;

/// Each key group is held whole meanwhile, as the release that wrote it held all of them.
pub fn upgrade(settings: &Settings, state: &mut State, latest_closed_end: &mut ClosedTime) {
    let mut value = Vec::new();
    for group in state.key_group_range() {
        let mut by_key = HashMap::new();
        state.scan_builtin_records(group, KEY_WINDOWS..=SLICE, |state, name, value| {
            read(name, value, settings, &mut by_key)
                .unwrap_or_else(|it| state.report_malformed(it));
            state.put_builtin_record(group, &[name], None);
        });
        for mut windows in by_key.into_values() {
            if settings.measure != Measure::Count {
                windows.due = windows.next_window(settings).map(|window| window.end);
                latest_closed_end.advance_to(windows.closed);
            }
            windows.note_change(i64::MIN);
            stored::save(&mut windows, settings, state, &mut value);
        }
    }
}

fn read(
    name: &[u8],
    value: &[u8],
    settings: &Settings,
    by_key: &mut HashMap<InlineKey, KeyWindows>,
) -> Result<(), DecodeError> {
    let (mut name, value) = (Reader::new(name), &mut Reader::new(value));
    let (tag, key) = (name.read::<i64>()?, name.skip()?);
    let windows = by_key.entry(key.into()).or_insert_with(|| KeyWindows::new(key.into()));
    if tag == i64::from(KEY_WINDOWS) {
        (windows.closed, windows.count) = (value.read()?, value.read()?);
        return Ok(());
    }
    let (start, end, is_unreported): (i64, _, bool) = (name.read()?, value.read()?, value.read()?);
    windows.insert(start, Slice::new(end, stored::read_accumulators(settings, value)?));
    if is_unreported && settings.output_mode != OutputMode::Append {
        windows.unreported.insert(start);
    }
    Ok(())
}

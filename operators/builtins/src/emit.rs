//! Emitting rows and dead letters that come from a bolt's state, and so have no input as their anchor.

use gale_operator::units::format_time;
use gale_operator::{Output, Stamp, json};
use gale_tuple::abi::Anchors;
use gale_tuple::{Field, Reader};

use crate::inputs::as_map;

/// Emits the row that was just appended to `out.rows`, with this stamp as its event time.
pub fn emit_at(stamp: Stamp, stream: u32, out: &mut Output) {
    out.stamps.resize(out.ends.len(), Stamp::NONE);
    out.stamps.push(stamp);
    out.cover_last_row(stream, Anchors::None);
}

/// The stamp of a row that is emitted because time has reached `due`: the last instant before `due`.
pub fn just_before(due: i64, sequence: i64) -> Stamp {
    Stamp { time: due - 1, sequence, ..Stamp::NONE }
}

/// Makes a dead letter of a row that is not an input of this call. The letter has the row as JSON.
pub fn dead_letter(row: &[u8], fields: &[Field], origin: String, error: String, out: &mut Output) {
    let mut raw = Vec::new();
    json::value(&mut Reader::new(&as_map(row, fields)), &mut raw).unwrap_or(());
    out.unreadable(&raw, origin, error);
}

/// Calls [`dead_letter`] with the row's event time as the letter's origin.
pub fn dead_letter_at(row: &[u8], fields: &[Field], time: i64, error: String, out: &mut Output) {
    dead_letter(row, fields, format!("the tuple of {}", format_time(time)), error, out);
}

//! Writes a window's rows a second time, as a [`log`], for readers that count only the latest version.
//!
//! The rows alone do not say when a window has closed, and the bounds of a count window do not tell it from
//! its neighbours.

use gale_operator::changes::log;
use gale_operator::{Op, Output};
use gale_tuple::abi::Anchors;
use gale_tuple::{Encode, Reader, write};

use super::key_windows::KeyWindows;
use super::settings::Settings;
use super::store::count_offset;

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Version(&'a [u8]),
    /// The window has closed, and its last version stands.
    Final,
    Delete,
}

/// Emits an entry for the window that starts at `start`.
pub fn emit(
    (windows, start): (&KeyWindows, i64),
    entry: Entry<'_>,
    settings: &Settings,
    anchors: Anchors,
    out: &mut Output,
) {
    let Some(stream) = settings.log_stream else { return };
    let (row, op) = match entry {
        Entry::Version(row) => (Some(row), Op::Insert.name()),
        Entry::Final => (None, log::FINAL),
        Entry::Delete => (None, Op::Delete.name()),
    };
    write::list(&mut out.rows, settings.emits.len() + log::HIDDEN.len());
    match row.map(Reader::new) {
        Some(mut values) => {
            out.rows.extend_from_slice(values.list().map_or(&[], |_| values.rest()))
        }
        None => settings.emits.iter().for_each(|_| write::null(&mut out.rows)),
    }
    // Windows of an earlier rule may still be open, and have another size or count from another place.
    let size = count_offset(settings);
    write::list(&mut out.rows, 4);
    write::bytes(&mut out.rows, &windows.key);
    [windows.earlier_count, size, start].iter().for_each(|it| it.encode(&mut out.rows));
    (2..log::HIDDEN.len()).for_each(|_| write::null(&mut out.rows));
    write::str(&mut out.rows, op);
    out.cover_last_row(stream, anchors);
}

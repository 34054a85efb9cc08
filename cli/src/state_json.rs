//! Prints a bolt's state as JSON Lines, one line for each key, and holds no line whole in memory.

use anyhow::anyhow;
use gale_formats::json_write;
use gale_state::{Cell, Items, KeyCursor, KeyState, State};
use gale_tuple::{Encode, Reader, Time, Value};

use crate::report;

const BUFFER_BYTES: usize = 64 << 10;

struct Printer<'a> {
    state: &'a mut State,
    text: Vec<u8>,
    /// Whether standard output still has a reader.
    is_read: bool,
}

/// Prints the keys that `is_wanted` accepts, whose fields have these names. Returns how many there
/// were, or `None` if standard output was closed.
pub fn print(
    state: &mut State,
    is_wanted: &impl Fn(&[u8]) -> bool,
    fields: &[String],
) -> anyhow::Result<Option<u64>> {
    let (mut cursor, now, mut count) = (KeyCursor::default(), Time::now(), 0);
    let mut printer = Printer { state, text: Vec::new(), is_read: true };
    while printer.is_read
        && let Some(found) = printer.state.next_key(&mut cursor, now, is_wanted)
    {
        count += u64::from(found.key.is_some());
        printer.key(found, fields)?;
    }
    printer.flush_from(0)?;
    Ok(printer.is_read.then_some(count))
}

impl Printer<'_> {
    fn key(&mut self, found: KeyState, fields: &[String]) -> anyhow::Result<()> {
        let KeyState { key, cells, timers, event_timers } = found;
        self.value(r#"{"key":"#, &key.map(|values| Value::map(fields.iter().zip(values))))?;
        self.text.extend(br#","state":{"#);
        for (index, (name, cell)) in cells.into_iter().enumerate() {
            self.value(if index == 0 { "" } else { "," }, &name)?;
            match cell {
                Cell::Value(value) => self.encoded(":", &value)?,
                Cell::List(items) => self.items(items, false)?,
                Cell::Map(items) => self.items(items, true)?,
            }
        }
        self.value(r#"},"timers":"#, &timers)?;
        if !event_timers.is_empty() {
            self.value(r#","event_timers":"#, &event_timers)?;
        }
        self.text.extend(b"}\n");
        self.flush_from(BUFFER_BYTES)
    }

    fn items(&mut self, mut items: Items, is_map: bool) -> anyhow::Result<()> {
        self.text.extend(if is_map { b":{" } else { b":[" });
        let mut before = "";
        while self.is_read
            && let Some([first, second]) = self.state.next_item(&mut items)
        {
            self.encoded(std::mem::replace(&mut before, ","), &first)?;
            if is_map {
                self.encoded(":", &second)?;
            }
            self.flush_from(BUFFER_BYTES)?;
        }
        self.text.push(if is_map { b'}' } else { b']' });
        Ok(())
    }

    fn value(&mut self, before: &str, value: &impl Encode) -> anyhow::Result<()> {
        let mut encoded = Vec::new();
        value.encode(&mut encoded);
        self.encoded(before, &encoded)
    }

    fn encoded(&mut self, before: &str, value: &[u8]) -> anyhow::Result<()> {
        self.text.extend(before.as_bytes());
        json_write::value(&mut Reader::new(value), &mut self.text).map_err(|error| anyhow!(error))
    }

    /// Prints what there is, once it has this many bytes. Nothing that follows a failed read is printed.
    fn flush_from(&mut self, bytes: usize) -> anyhow::Result<()> {
        if self.text.len() >= bytes {
            self.state.check()?;
            self.is_read = self.is_read && report::print_if_read(&std::mem::take(&mut self.text))?;
        }
        Ok(())
    }
}

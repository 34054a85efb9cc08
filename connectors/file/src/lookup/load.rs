//! Loads a table and checks its keys, staying within `memory` whatever the table's size.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;

use gale_formats::Format;
use gale_operator::{Fault, Gate, json, key};
use gale_tuple::{Encode, Row, Token, Type, Value, write};

use super::settings::{Duplicates, Settings};
use super::table::{Entries, Entry, HEAD_BYTES, Table, hashes};

const INDEX_BYTES: usize = size_of::<(u64, u64)>();

const LARGEST_BLOCK: usize = 256 << 10;

struct Builder<'a> {
    settings: &'a Settings,
    /// The entries that are not in `temp_file`.
    bytes: Vec<u8>,
    temp_file: Option<File>,
    bytes_on_disk: u64,
    blocks: Vec<Range<u64>>,
    rows: usize,
    key_types: Vec<Option<Type>>,
    /// For each column, whether any row has a value in it. Empty until there is a row.
    is_filled: Vec<bool>,
    /// The first line with spaces around a key.
    padded: Option<i64>,
}

/// Loads the table. This blocks, and gives up soon after `is_wanted` returns false.
pub fn load(
    settings: &Settings,
    gate: &Gate,
    is_wanted: &dyn Fn() -> bool,
) -> Result<Table, Fault> {
    let (bytes, temp_file, bytes_on_disk, blocks, rows, is_filled, padded) = Default::default();
    let key_types = vec![None; settings.by.len()];
    let mut builder = Builder {
        settings,
        bytes,
        temp_file,
        bytes_on_disk,
        blocks,
        rows,
        key_types,
        is_filled,
        padded,
    };
    let proceed = || is_wanted().then_some(()).ok_or_else(|| "its task has ended".to_owned());
    let read = settings
        .file
        .read(&settings.columns, gate, |row, line| proceed().and_then(|()| builder.add(row, line)));
    read.map_err(|fault| match fault {
        Fault::Fatal(error) => {
            Fault::Fatal(error.replace("under `emits`", "under `match` and `fields`"))
        }
        other => other,
    })?;
    let rows = builder.rows;
    let checked = builder.check_columns().and_then(|()| {
        let table = builder.finish().map_err(no_room)?;
        if settings.duplicates == Duplicates::Error {
            check_unique(settings, &table, rows, &proceed)?;
        }
        Ok(table)
    });
    checked.map_err(|error| Fault::Fatal(format!("{}: {error}", settings.file.path)))
}

pub fn key_type(row: &[u8], index: usize) -> Option<Type> {
    Row(row).seek(index).ok()?.token().ok()?.type_of()
}

/// Converts to a float each decimal of the row's key that is matched with a `float` field, if there
/// is any. Such a field has `0.10000000000000001` as 0.1, and must still find that row.
fn with_float_keys(
    row: &[u8],
    Settings { key_columns, by, emits, .. }: &Settings,
) -> Option<Vec<u8>> {
    let pairs = key_columns.iter().zip(by).filter(|(column, index)| {
        emits[**index].holds == Type::Float && key_type(row, **column) == Some(Type::Decimal)
    });
    pairs.clone().next()?;
    let (mut values, mut converted) = (Row(row).values().ok()?, Vec::new());
    pairs.for_each(|(&column, _)| values[column] = Value::from(values[column].as_float()));
    values.encode(&mut converted);
    Some(converted)
}

fn is_padded(row: &[u8], index: usize) -> bool {
    let token = Row(row).seek(index).and_then(|mut reader| reader.token());
    matches!(token, Ok(Token::Str(text)) if text.trim_ascii().len() < text.len())
}

/// Formats a key as JSON, for a message.
pub fn shown(key: &[u8]) -> String {
    let list = json::glimpse_value(key, 200);
    list.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(&list).into()
}

fn no_room(error: io::Error) -> String {
    format!(
        "it is too large for `memory`, and its copy in {} failed: {error}",
        std::env::temp_dir().display()
    )
}

impl Builder<'_> {
    fn add(&mut self, row: &[u8], line: i64) -> Result<(), String> {
        let Settings { columns, key_columns, added, memory, .. } = self.settings;
        self.is_filled.resize(columns.len(), false);
        for (column, is_filled) in self.is_filled.iter_mut().enumerate() {
            *is_filled = *is_filled || key_type(row, column).is_some();
        }
        if !self.check_key(row)? {
            return Ok(());
        }
        if self.padded.is_none() && key_columns.iter().any(|&column| is_padded(row, column)) {
            self.padded = Some(line);
        }
        let start = self.bytes.len();
        let converted = with_float_keys(row, self.settings);
        let keyed = converted.as_deref().unwrap_or(row);
        self.bytes.extend(key::hash(keyed, key_columns).to_le_bytes().into_iter().chain([0; 4]));
        key::write(keyed, key_columns, &mut self.bytes);
        write::int(&mut self.bytes, line);
        for &column in added {
            let value = Row(row).seek(column).and_then(|mut reader| reader.skip());
            self.bytes.extend_from_slice(value.map_err(|error| error.to_string())?);
        }
        let length = (self.bytes.len() - start - HEAD_BYTES) as u32;
        self.bytes[start + size_of::<u64>()..start + HEAD_BYTES]
            .copy_from_slice(&length.to_le_bytes());
        let (entry, block) = (
            self.bytes_on_disk + start as u64..self.bytes_on_disk + self.bytes.len() as u64,
            LARGEST_BLOCK.min(memory / 16),
        );
        match self.blocks.last_mut().filter(|last| last.end - last.start < block as u64) {
            Some(last) => last.end = entry.end,
            None => self.blocks.push(entry),
        }
        self.rows += 1;
        // A table in memory may take half of `memory`. The other half is for loading its next
        // version.
        let room = if self.temp_file.is_some() {
            block
        } else {
            (memory / 2).saturating_sub(self.rows * INDEX_BYTES)
        };
        if self.bytes.len() > room { self.write_out().map_err(no_room) } else { Ok(()) }
    }

    /// Checks the types of a row's key, and returns false if the key has a null, since such a key
    /// matches nothing.
    fn check_key(&mut self, row: &[u8]) -> Result<bool, String> {
        let (Settings { columns, key_columns, emits, by, .. }, mut is_whole) =
            (self.settings, true);
        for ((known, &column), &index) in self.key_types.iter_mut().zip(key_columns).zip(by) {
            let Some(found) = key_type(row, column) else {
                is_whole = false;
                continue;
            };
            let (known, name, field) =
                (*known.get_or_insert(found), &columns[column].name, &emits[index]);
            if !key::can_be_equal(known, found) {
                return Err(format!(
                    "the key `{name}` is of the type {found} here, and {known} above"
                ));
            }
            if !key::can_be_equal(field.holds, found) {
                return Err(format!(
                    "the key `{name}` is of the type {found}, and the field `{}` of the type {}, so \
                     nothing would match. Convert the field with a `select`",
                    field.name, field.holds
                ));
            }
        }
        Ok(is_whole)
    }

    /// Reports mistakes in the table that would silently make tuples miss their rows, or get nulls.
    fn check_columns(&self) -> Result<(), String> {
        let Settings { file, columns, key_columns, .. } = self.settings;
        if self.is_filled.is_empty() {
            tracing::warn!("{} has no rows", file.path);
        }
        if let Some(line) = self.padded {
            let effect = "so it matches only a key with the same spaces";
            tracing::warn!("{}:{line}: the key has spaces around it, {effect}", file.path);
        }
        for column in (0..self.is_filled.len()).filter(|&it| !self.is_filled[it]) {
            let name = &columns[column].name;
            if key_columns.contains(&column) {
                return Err(format!("no row has a value for the key `{name}`"));
            }
            // The readers of the other formats know a file's columns, and have warned already.
            if matches!(file.decoding.format, Format::Json | Format::JsonLines) {
                tracing::warn!("{}: no row has a value for `{name}`, so it is null", file.path);
            }
        }
        Ok(())
    }

    fn write_out(&mut self) -> io::Result<()> {
        let file = self.temp_file.take().map_or_else(tempfile::tempfile, Ok)?;
        self.temp_file.insert(file).write_all(&self.bytes)?;
        self.bytes_on_disk += self.bytes.len() as u64;
        self.bytes.clear();
        self.bytes.shrink_to(2 * LARGEST_BLOCK);
        Ok(())
    }

    fn finish(mut self) -> io::Result<Table> {
        if self.temp_file.is_some() {
            self.write_out()?;
        }
        let mut index = Vec::with_capacity(if self.temp_file.is_some() { 0 } else { self.rows });
        index.extend(hashes(&self.bytes, 0));
        index.sort_unstable();
        self.bytes.shrink_to_fit();
        let entries = self.temp_file.map_or(Entries::Memory(self.bytes), Entries::Disk);
        Ok(Table { entries, blocks: self.blocks, index, key_types: self.key_types })
    }
}

/// Refuses a table with a repeated key. A table on disk is scanned once for each range of hashes
/// that fits in memory.
fn check_unique(
    settings: &Settings,
    table: &Table,
    rows: usize,
    proceed: &dyn Fn() -> Result<(), String>,
) -> Result<(), String> {
    if table.is_in_memory() {
        return check_sorted(table, &table.index);
    }
    let room = settings.memory / 4 / INDEX_BYTES;
    let (passes, mut index) = ((rows + rows / 8).div_ceil(room) as u32, Vec::with_capacity(room));
    let mut bytes = Vec::new();
    for pass in 0..passes as usize {
        index.clear();
        for block in &table.blocks {
            proceed()?;
            table.read(block.clone(), &mut bytes).map_err(no_room)?;
            for entry in
                hashes(&bytes, block.start).filter(|(hash, _)| key::scale(*hash, passes) == pass)
            {
                // Only repeated keys can put this many entries in one range of hashes.
                if index.len() == room {
                    index.sort_unstable();
                    check_sorted(table, &index)?;
                }
                index.push(entry);
            }
        }
        index.sort_unstable();
        check_sorted(table, &index)?;
    }
    Ok(())
}

fn check_sorted(table: &Table, index: &[(u64, u64)]) -> Result<(), String> {
    let mut first: Option<(i64, String)> = None;
    for pair in index.windows(2).filter(|pair| pair[0].0 == pair[1].0).take(1000) {
        let (a, b) = (
            table.entry_at(pair[0].1).map_err(no_room)?,
            table.entry_at(pair[1].1).map_err(no_room)?,
        );
        let (a, b) = (Entry::of(&a), Entry::of(&b));
        if a.key == b.key && first.as_ref().is_none_or(|(line, _)| b.line < *line) {
            let (key, help) = (shown(a.key), "Write `duplicates: first` or `duplicates: all`");
            first = Some((
                b.line,
                format!("the key {key} is in lines {} and {}. {help}", a.line, b.line),
            ));
        }
    }
    first.map_or(Ok(()), |(_, error)| Err(error))
}

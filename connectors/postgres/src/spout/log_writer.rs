//! Writes the rows of the tables' logs, in chunks for the task.

use gale_operator::changes::log;
use gale_operator::{Op, Output};
use gale_tuple::abi::Anchors;
use gale_tuple::{Encode, Reader, Time, write};

use super::catalog::Table;
use super::position::{self, Position};

const CHUNK_ROWS: usize = 1024;
const CHUNK_BYTES: usize = 256 << 10;

/// The value of a column, as the server gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    Null,
    /// A large value that an update has not changed.
    Unchanged,
    Text(&'a [u8]),
}

/// Some tuples, and the position that they lead to.
pub struct Chunk {
    pub output: Output,
    pub position: Position,
}

pub struct LogWriter {
    pub position: Position,
    output: Output,
    /// The field under `event_time`, unless that is the time of the commit.
    time_field: Option<String>,
}

impl LogWriter {
    pub fn new(position: Position, time_field: Option<String>) -> Self {
        Self { position, output: Output::default(), time_field }
    }

    pub fn is_full(&self) -> bool {
        self.output.ends.len() + self.output.actions.len() >= CHUNK_ROWS
            || self.output.rows.len() >= CHUNK_BYTES
    }

    pub fn has_rows(&self) -> bool {
        !self.output.actions.is_empty()
    }

    pub fn take(&mut self) -> Chunk {
        Chunk { output: std::mem::take(&mut self.output), position: self.position.clone() }
    }

    /// Notes a time of the server's. Commits are stamped before they are logged, so their times may go back.
    pub fn note_time(&mut self, micros: i64) {
        if self.time_field.is_none() {
            self.position.clock = self.position.clock.max(micros);
        }
    }

    pub fn has_commit_time(&self) -> bool {
        self.time_field.is_none()
    }

    /// The index of the table's field that has its event time.
    pub fn time_index(&self, table: &Table) -> Option<usize> {
        table.wanted.fields.iter().position(|it| Some(&it.name) == self.time_field.as_ref())
    }

    /// Writes an operation that has no values: a delete if there is a `key`, or else one for the whole table.
    pub fn signal(&mut self, table: &Table, op: &str, key: &[Cell<'_>]) {
        let (time_index, rows) = (self.time_index(table), &mut self.output.rows);
        write::list(rows, table.wanted.fields.len() + log::HIDDEN.len());
        (0..table.wanted.fields.len()).for_each(|at| {
            (Some(at) == time_index).then_some(Time(self.position.clock)).encode(rows)
        });
        self.finish_row(table, [key, &[]], &[], op);
    }

    /// `cells` are those of [`Table::columns`]. `old_key` is empty unless the server has sent it.
    pub fn insert(&mut self, table: &Table, cells: &[Cell<'_>], old_key: &[Cell<'_>]) {
        let (time_index, mut unchanged) = (self.time_index(table), Vec::new());
        let ((values, key), mut failure) = (cells.split_at(table.wanted.fields.len()), None);
        write::list(&mut self.output.rows, values.len() + log::HIDDEN.len());
        for (index, (cell, reader)) in values.iter().zip(&table.readers).enumerate() {
            let (at, rows) = (self.output.rows.len(), &mut self.output.rows);
            match cell {
                Cell::Text(text) => {
                    if let Err(error) = reader.write(text, rows) {
                        rows.truncate(at);
                        (Some(index) == time_index)
                            .then_some(Time(self.position.clock))
                            .encode(rows);
                        unchanged.push(!(index as i64));
                        failure.get_or_insert((index, error));
                    }
                }
                _ => write::null(rows),
            }
            unchanged.extend((*cell == Cell::Unchanged).then_some(index as i64));
            if Some(index) == time_index
                && let Ok(Time(time)) = Reader::new(&rows[at..]).read()
            {
                self.position.clock =
                    self.position.clock.max(time).min(Time::now().0.max(self.position.clock));
            }
        }
        // The server sends the old key too if a part of it is large and has not changed.
        let known = key
            .iter()
            .zip(old_key)
            .map(|(new, old)| if *new == Cell::Unchanged { *old } else { *new });
        let known = Vec::from_iter(known);
        let key = if known.is_empty() { key } else { &known };
        self.finish_row(
            table,
            [key, if key == old_key { &[] } else { old_key }],
            &unchanged,
            Op::Insert.name(),
        );
        if let Some((index, error)) = failure {
            let field = &table.wanted.fields[index].name;
            self.dead_letter(table, values, format!("field `{field}`: {error}"));
        }
    }

    fn finish_row(&mut self, table: &Table, keys: [&[Cell<'_>]; 2], unchanged: &[i64], op: &str) {
        let rows = &mut self.output.rows;
        for key in keys {
            match key.len() {
                0 => write::null(rows),
                1 => {}
                length => write::list(rows, length),
            }
            for cell in key {
                match cell {
                    Cell::Text(text) => write::str(rows, &String::from_utf8_lossy(text)),
                    _ => write::null(rows),
                }
            }
        }
        Some(unchanged.to_vec()).filter(|it| !it.is_empty()).encode(rows);
        write::time(rows, Time(self.position.clock));
        write::str(rows, op);
        self.output.cover_last_row(table.wanted.stream, Anchors::None);
    }

    #[cold]
    fn dead_letter(&mut self, table: &Table, values: &[Cell<'_>], error: String) {
        let text = |cell: &Cell<'_>| {
            if let Cell::Text(text) = cell {
                Some(String::from_utf8_lossy(text).into_owned())
            } else {
                None
            }
        };
        let raw = serde_json::Value::from_iter(
            table.columns.iter().cloned().zip(values.iter().map(text)),
        )
        .to_string();
        let origin = format!(
            "{} at {}",
            table.name,
            position::show(self.position.commit.max(self.position.lsn))
        );
        self.output.unreadable(&raw.as_bytes()[..raw.floor_char_boundary(1 << 20)], origin, error);
    }
}

//! Writes rows as aligned columns, for the `console` bolt on a terminal.

use gale_operator::Inputs;
use gale_tuple::abi::Input;
use gale_tuple::{Row, Token};
use unicode_width::UnicodeWidthStr;

use crate::{Writer, json_write};

/// Most values fit, so the first few rows seldom need their columns widened.
const FIRST_WIDTH: usize = 12;

/// One long value should not push every later row across the screen.
const MAX_WIDTH: usize = 40;

/// Writes rows as aligned columns, with a header whenever the fields or the widths change.
pub struct Columns {
    tables: Vec<Table>,
    header: Option<Table>,
}

#[derive(Clone, PartialEq)]
struct Table {
    names: Vec<String>,
    widths: Vec<usize>,
}

impl Columns {
    pub fn new(inputs: &[Input]) -> Self {
        let table = |input: &Input| {
            let names: Vec<String> =
                input.fields.iter().map(|field| printable(&field.name)).collect();
            Table {
                widths: names.iter().map(|name| name.width().max(FIRST_WIDTH)).collect(),
                names,
            }
        };
        Self { tables: inputs.iter().map(table).collect(), header: None }
    }
}

impl Writer for Columns {
    fn prepare(&mut self, inputs: &Inputs<'_>) {
        for (_, input, row) in inputs.iter() {
            // The last column needs no padding.
            let padded =
                self.tables[input].widths.split_last_mut().map_or(&mut [][..], |(_, rest)| rest);
            for (width, cell) in padded.iter_mut().zip(cells(row).unwrap_or_default()) {
                if cell.width() > *width {
                    *width = (cell.width() + 4).min(MAX_WIDTH).max(*width);
                }
            }
        }
    }

    fn write(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let (table, cells) = (&self.tables[input], cells(row)?);
        if self.header.as_ref() != Some(table) {
            self.header = Some(table.clone());
            table.line(&table.names, out);
        }
        table.line(&cells, out);
        Ok(())
    }
}

impl Table {
    fn line(&self, cells: &[String], out: &mut Vec<u8>) {
        let mut padding = 0;
        for (cell, width) in cells.iter().zip(&self.widths) {
            out.resize(out.len() + padding, b' ');
            out.extend_from_slice(cell.as_bytes());
            padding = width.saturating_sub(cell.width()) + 2;
        }
        out.push(b'\n');
    }
}

fn cells(row: Row<'_>) -> Result<Vec<String>, String> {
    let mut reader = gale_tuple::Reader::new(row.0);
    let count = reader.list().map_err(|error| error.to_string())?;
    let cell = |_| {
        let (token, mut json) = ({ reader }.token(), Vec::new());
        json_write::value(&mut reader, &mut json)?;
        let text = if let Ok(Token::Str(text)) = token {
            text
        } else {
            json.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(&json)
        };
        Ok(printable(&String::from_utf8_lossy(text)))
    };
    (0..count).map(cell).collect()
}

/// Text with its control characters spelt out, so that it cannot steer a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character.is_control() {
            true => shown.extend(character.escape_debug()),
            false => shown.push(character),
        }
    }
    shown
}

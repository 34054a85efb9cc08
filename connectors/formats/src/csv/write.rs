//! Writes rows as CSV, and guards text that a spreadsheet would run as a formula.

use gale_tuple::abi::Input;
use gale_tuple::{Reader, Row, Token};

use super::cells::Dialect;
use super::numbers;
use crate::{Writer, json_write};

/// What a spreadsheet takes for the start of a formula.
const FORMULA_STARTS: &[u8] = b"=+-@\t\r";

/// Writes each row as a CSV record. The columns are the fields of all the inputs.
pub struct CsvWriter {
    dialect: Dialect,
    /// Whether text is written as it is, even where a spreadsheet would run it.
    is_raw: bool,
    names: Vec<String>,
    /// For each input and column, the index of its field.
    fields: Vec<Vec<Option<usize>>>,
}

impl CsvWriter {
    pub fn new(inputs: &[Input], dialect: Dialect, is_raw: bool) -> Self {
        let mut names: Vec<String> = Vec::new();
        for field in inputs.iter().flat_map(|input| &input.fields) {
            if !names.contains(&field.name) {
                names.push(field.name.clone());
            }
        }
        let fields = inputs.iter().map(|input| {
            names
                .iter()
                .map(|name| input.fields.iter().position(|field| field.name == *name))
                .collect()
        });
        Self { dialect, is_raw, fields: fields.collect(), names }
    }

    pub fn header(&self) -> Result<Vec<u8>, String> {
        let mut line = Vec::new();
        for (column, name) in self.names.iter().enumerate() {
            line.extend((column > 0).then_some(self.dialect.delimiter));
            self.cell(name.as_bytes(), true, &mut line)
                .map_err(|error| format!("cannot write the name `{name}`: {error}"))?;
        }
        line.push(b'\n');
        Ok(line)
    }

    fn cell(&self, bytes: &[u8], is_text: bool, out: &mut Vec<u8>) -> Result<(), String> {
        let Dialect { delimiter, quote, .. } = self.dialect;
        // Some spreadsheets skip leading spaces before they look for a formula.
        let starts = bytes.first().into_iter().chain(bytes.trim_ascii_start().first());
        let is_guarded = is_text
            && !self.is_raw
            && starts.into_iter().any(|it| FORMULA_STARTS.contains(it))
            && !is_number(bytes);
        let guard = is_guarded.then_some(b'\'');
        let is_special =
            |byte: &u8| [delimiter, b'\n', b'\r'].contains(byte) || Some(*byte) == quote;
        let needs_quotes = bytes.iter().chain(&guard).any(is_special);
        // Without quotes, an empty cell would read back as null, and a row of only spaces would be
        // skipped.
        let Some(quote) = quote.filter(|_| needs_quotes || bytes.trim_ascii().is_empty()) else {
            if needs_quotes {
                return Err("it holds the delimiter or a line break; set `quote`".into());
            }
            out.extend(guard);
            out.extend_from_slice(bytes);
            return Ok(());
        };
        out.push(quote);
        for &byte in guard.iter().chain(bytes) {
            out.extend((byte == quote).then_some(quote));
            out.push(byte);
        }
        out.push(quote);
        Ok(())
    }

    fn value(
        &self,
        mut reader: Reader<'_>,
        json: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let is_text = match { reader }.token().map_err(|error| error.to_string())? {
            Token::Null => return Ok(()),
            Token::Str(text) => return self.cell(text, true, out),
            token => matches!(token, Token::Bytes(_)),
        };
        json.clear();
        json_write::value(&mut reader, json)?;
        self.cell(
            json.strip_prefix(b"\"").and_then(|it| it.strip_suffix(b"\"")).unwrap_or(json),
            is_text,
            out,
        )
    }
}

impl Writer for CsvWriter {
    fn write(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let (start, mut json) = (out.len(), Vec::new());
        for (column, (field, name)) in self.fields[input].iter().zip(&self.names).enumerate() {
            out.extend((column > 0).then_some(self.dialect.delimiter));
            let Some(field) = field else { continue };
            let reader = row.seek(*field).map_err(|error| error.to_string());
            reader
                .and_then(|it| self.value(it, &mut json, out))
                .map_err(|error| format!("cannot write `{name}`: {error}"))?;
        }
        // A row of one null needs quotes, because readers skip an empty line.
        if out.len() == start {
            self.cell(&[], false, out)?;
        }
        out.push(b'\n');
        Ok(())
    }
}

/// Whether the text is a number, which needs no guard against formulas. A column that was read with
/// no type holds its numbers as text.
fn is_number(text: &[u8]) -> bool {
    str::from_utf8(text).is_ok_and(|text| {
        let text = text.trim_matches(' ');
        numbers::is_number(text.strip_suffix('%').unwrap_or(text))
    })
}

//! Converts CSV records to rows.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gale_operator::Options;
use gale_tuple::{Type, Value, write};

use super::cells::{Cells, Dialect};
use super::numbers::NumberStyle;
use crate::numeral::Numeral;
use crate::pick::{OutputField, Source};
use crate::text::TextDecoder;
use crate::{Format, numeral};

/// What programs write in a cell that has no number, time or bool.
const NO_VALUE: [&str; 7] = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N"];

/// What spreadsheets write at the start of a row of totals.
const TOTALS: [&str; 4] = ["total", "totals", "subtotal", "grand total"];

#[derive(Clone, Debug)]
pub struct CsvReader {
    pub dialect: Dialect,
    pub is_delimiter_stated: bool,
    pub has_header: bool,
    /// The option `columns`.
    pub given: Option<Vec<String>>,
    pub numbers: NumberStyle,
    /// The option `totals`.
    keeps_totals: Option<bool>,
    pub layout: Layout,
    pub cells: Cells,
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub names: Vec<String>,
    /// The column of each field.
    pub columns: Vec<Option<usize>>,
    /// How many cells a record may have beyond the names, all empty.
    pub padding: usize,
    /// The header line as written. The line recurs, and is skipped, where files have been
    /// concatenated.
    pub header: Option<String>,
}

impl CsvReader {
    pub fn read(options: &mut Options<'_>, format: Format) -> Self {
        let given = options.typed("columns", "a list of names", |value| {
            let names = value.as_list().filter(|names| !names.is_empty())?;
            names.iter().map(|name| Value::as_str(name).map(String::from)).collect()
        });
        Self {
            dialect: Dialect::read(options, format),
            is_delimiter_stated: options.has("delimiter"),
            has_header: false,
            given,
            numbers: NumberStyle::read(options),
            keeps_totals: options.choice("totals", &[("keep", true), ("skip", false)]),
            layout: Layout::default(),
            cells: Cells::default(),
        }
    }

    /// Sets the layout for data without a header: the option `columns`, or else the fields in
    /// order.
    pub fn lay_out(&mut self, wanted: &[OutputField]) {
        let columns = || wanted.iter().map(|it| it.source.column());
        let names =
            self.given.clone().unwrap_or_else(|| columns().flatten().map(Into::into).collect());
        let columns =
            columns().map(|column| names.iter().position(|it| Some(&**it) == column)).collect();
        self.layout = Layout { names, columns, ..Layout::default() };
    }

    /// Splits a record into cells, and returns whether it holds a row. A record of empty cells is
    /// padding in a spreadsheet's file, but in a message it is a row of nulls.
    #[inline]
    pub fn split(&mut self, record: &str, is_message: bool) -> Result<bool, String> {
        self.cells.split(record, self.dialect)?;
        let (Layout { names, padding, header, .. }, count) = (&self.layout, self.cells.len());
        if (self.cells.are_blank(record, 0) && !(is_message && count > 1))
            || header.as_deref() == Some(record.trim_start_matches('\u{feff}'))
        {
            return Ok(false);
        }
        let is_padded =
            || count <= names.len() + padding && self.cells.are_blank(record, names.len());
        if count == names.len() || (count > names.len() && is_padded()) {
            return match self.keeps_totals {
                None if self.has_totals(record) => {
                    Err("it looks like a row of totals; set `totals` to `skip` or `keep`".into())
                }
                Some(false) => Ok(!self.has_totals(record)),
                _ => Ok(true),
            };
        }
        let cells = gale_operator::units::format_count(count as u64, "cell");
        Err(format!("it has {cells}, and not {}", names.len()))
    }

    /// Whether the record is a row of totals. Such a row has empty cells, which a data row that
    /// starts with the same word seldom has.
    #[inline]
    fn has_totals(&self, record: &str) -> bool {
        let cell = |index| self.cells.get(record, index).unwrap_or_default().0;
        let is_label = |text: &str| {
            TOTALS.iter().any(|it| text.trim_end_matches([':', ' ']).eq_ignore_ascii_case(it))
        };
        self.has_header
            && matches!(record.as_bytes(), [b'T' | b't' | b'S' | b's' | b'G' | b'g' | b'"', ..])
            && self.cells.has_empty(self.layout.names.len())
            && is_label(&cell(0))
    }

    /// Writes one field of the record that was last `split`.
    #[inline]
    pub fn field(
        &self,
        record: &str,
        (index, wanted): (usize, &OutputField),
        text: &TextDecoder,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        match self.layout.columns[index] {
            Some(column)
                if self
                    .cells
                    .bare(record, column)
                    .is_some_and(|it| self.write_plain(it, wanted, out)) =>
            {
                Ok(())
            }
            Some(column) => self.cell(record, column, wanted, text, out),
            None if wanted.source == Source::WHOLE => self.whole(record, wanted.holds, out),
            None => {
                write::null(out);
                Ok(())
            }
        }
    }

    /// The fast path: writes a cell that is spelt as a program would spell it, as most are. Returns
    /// false for any other cell.
    #[inline(always)]
    fn write_plain(&self, cell: &str, wanted: &OutputField, out: &mut Vec<u8>) -> bool {
        match wanted.holds {
            Type::String if !cell.is_empty() => write::str(out, cell),
            Type::Int if let Ok(int) = cell.parse() => write::int(out, int),
            Type::Float | Type::Decimal if self.numbers.trusts_points() && !cell.is_empty() => {
                return numeral::write(cell, wanted.holds, out).is_ok();
            }
            Type::Time if let Ok(time) = wanted.times.parse(cell) => write::time(out, time),
            _ => return false,
        }
        true
    }

    fn whole(&self, record: &str, holds: Type, out: &mut Vec<u8>) -> Result<(), String> {
        if !matches!(holds, Type::Any | Type::Map) {
            return Err(format!("expected {holds}, but a whole record is a map or a string"));
        }
        write::map(out, self.layout.names.len());
        for (column, name) in self.layout.names.iter().enumerate() {
            write::str(out, name);
            self.string(record, column, out);
        }
        Ok(())
    }

    /// An empty cell is null, but `""` is an empty string.
    fn string(&self, record: &str, column: usize, out: &mut Vec<u8>) {
        match self.cells.get(record, column) {
            Some((cell, is_quoted)) if is_quoted || !cell.is_empty() => write::str(out, &cell),
            _ => write::null(out),
        }
    }

    #[inline(never)]
    fn cell(
        &self,
        record: &str,
        column: usize,
        wanted: &OutputField,
        text: &TextDecoder,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        if wanted.holds == Type::String {
            self.string(record, column, out);
            return Ok(());
        }
        let (whole, _) = self.cells.get(record, column).unwrap_or_default();
        let (cell, start) = (whole.trim_ascii(), out.len());
        let written = if cell.is_empty() { Ok(false) } else { self.typed(cell, wanted, text, out) };
        if written == Ok(true) {
            return Ok(());
        }
        out.truncate(start);
        if cell.is_empty() || NO_VALUE.contains(&cell) {
            write::null(out);
            return Ok(());
        }
        written.and_then(|_| Err(format!("expected {}, found \"{whole:.80}\"", wanted.holds)))
    }

    /// Writes a cell as its field's type, and returns false if the cell is not of that type.
    #[inline]
    fn typed(
        &self,
        cell: &str,
        OutputField { holds, times, .. }: &OutputField,
        text: &TextDecoder,
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        match holds {
            Type::Int | Type::Float | Type::Decimal => {
                let is_plain = self.numbers.trusts_points() || !cell.contains('.');
                if is_plain && numeral::write(cell, *holds, out).is_ok() {
                    return Ok(true);
                }
                match self.numbers.plain(cell)?.filter(|plain| Numeral::of(plain).is_some()) {
                    Some(plain) => numeral::write(&plain, *holds, out)?,
                    None => return Ok(false),
                }
            }
            Type::Bool => match &*cell.to_ascii_lowercase() {
                "true" | "t" | "yes" | "y" | "1" => write::bool(out, true),
                "false" | "f" | "no" | "n" | "0" => write::bool(out, false),
                _ => return Ok(false),
            },
            Type::Time => write::time(out, times.parse(cell)?),
            Type::Bytes => {
                let bytes = STANDARD.decode(cell.trim_start_matches('\''));
                write::bytes(out, &bytes.map_err(|_| format!("\"{cell:.80}\" is not base64"))?);
            }
            _ => return text.json_cell(cell, *holds, out),
        }
        Ok(true)
    }
}

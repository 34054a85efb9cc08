//! CSV records as rows.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gale_operator::Options;
use gale_tuple::{MAX_DEPTH, Type, Value, write};

use super::cells::{Cells, Dialect};
use super::numbers::Numbers;
use super::pick::{Source, Wanted};
use super::times::Times;
use super::{Format, json_read};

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
    pub numbers: Numbers,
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
    /// As it is written. It comes again where files have been joined.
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
            numbers: Numbers::read(options),
            keeps_totals: options.choice("totals", &[("keep", true), ("skip", false)]),
            layout: Layout::default(),
            cells: Cells::default(),
        }
    }

    /// With no header the columns are those given, or else the fields in order.
    pub fn lay_out(&mut self, wanted: &[Wanted]) {
        let columns = || wanted.iter().map(|it| it.source.column());
        let names =
            self.given.clone().unwrap_or_else(|| columns().flatten().map(Into::into).collect());
        let columns =
            columns().map(|column| names.iter().position(|it| Some(&**it) == column)).collect();
        self.layout = Layout { names, columns, ..Layout::default() };
    }

    /// Takes up a record, and says whether it holds a row.
    #[inline]
    pub fn split(&mut self, record: &str) -> Result<bool, String> {
        self.cells.split(record, self.dialect)?;
        let (Layout { names, padding, header, .. }, count) = (&self.layout, self.cells.len());
        if self.cells.are_blank(record, 0)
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
        Err(format!("it has {count} cells, and not {}", names.len()))
    }

    /// Such a row has empty cells, where one with that word as its data seldom has.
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
        (index, wanted): (usize, &Wanted),
        times: &Times,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        match self.layout.columns[index] {
            Some(column)
                if self
                    .cells
                    .bare(record, column)
                    .is_some_and(|it| self.plainly(it, wanted.holds, times, out)) =>
            {
                Ok(())
            }
            Some(column) => self.cell(record, column, wanted.holds, times, out),
            None if wanted.source == Source::WHOLE => self.whole(record, wanted.holds, times, out),
            None => {
                write::null(out);
                Ok(())
            }
        }
    }

    /// Writes a cell that is as a program would write it, and says whether it was. Most are.
    #[inline(always)]
    fn plainly(&self, text: &str, holds: Type, times: &Times, out: &mut Vec<u8>) -> bool {
        match holds {
            Type::String if !text.is_empty() => write::str(out, text),
            Type::Int if let Ok(int) = text.parse() => write::int(out, int),
            Type::Float if self.numbers.trusts_points() => return number(text, holds, out),
            Type::Time if let Ok(time) = times.parse(text) => write::time(out, time),
            _ => return false,
        }
        true
    }

    fn whole(
        &self,
        record: &str,
        holds: Type,
        times: &Times,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        if !matches!(holds, Type::Any | Type::Map) {
            return Err(format!("expected {holds}, but a whole record is a map or a string"));
        }
        write::map(out, self.layout.names.len());
        self.layout.names.iter().enumerate().try_for_each(|(column, name)| {
            write::str(out, name);
            self.cell(record, column, Type::String, times, out)
        })
    }

    /// An empty cell is null, but `""` is an empty string.
    #[inline(never)]
    fn cell(
        &self,
        record: &str,
        column: usize,
        holds: Type,
        times: &Times,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let (whole, is_quoted) = self.cells.get(record, column).unwrap_or_default();
        if holds == Type::String && (is_quoted || !whole.is_empty()) {
            write::str(out, &whole);
            return Ok(());
        }
        let (text, start) = (whole.trim_ascii(), out.len());
        let written = if text.is_empty() { Ok(false) } else { self.typed(text, holds, times, out) };
        if written == Ok(true) {
            return Ok(());
        }
        out.truncate(start);
        if text.is_empty() || NO_VALUE.contains(&text) {
            write::null(out);
            return Ok(());
        }
        written.and_then(|_| Err(format!("expected {holds}, found \"{whole:.80}\"")))
    }

    /// Says whether the text is of that type.
    #[inline]
    fn typed(
        &self,
        text: &str,
        holds: Type,
        times: &Times,
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        match holds {
            Type::Int if let Ok(int) = text.parse() => write::int(out, int),
            Type::Int | Type::Float => {
                if (self.numbers.trusts_points() || !text.contains('.')) && number(text, holds, out)
                {
                    return Ok(true);
                }
                return Ok(self
                    .numbers
                    .plain(text)?
                    .is_some_and(|plain| number(&plain, holds, out)));
            }
            Type::Bool => match &*text.to_ascii_lowercase() {
                "true" | "t" | "yes" | "y" | "1" => write::bool(out, true),
                "false" | "f" | "no" | "n" | "0" => write::bool(out, false),
                _ => return Ok(false),
            },
            Type::Time => write::time(out, times.parse(text)?),
            Type::Bytes => {
                let bytes = STANDARD.decode(text.trim_start_matches('\''));
                write::bytes(out, &bytes.map_err(|_| format!("\"{text:.80}\" is not base64"))?);
            }
            _ => match serde_json::from_str::<&serde_json::value::RawValue>(text) {
                Ok(json) => json_read::value(json.get(), holds, MAX_DEPTH, out)?,
                Err(_) => return Ok(false),
            },
        }
        Ok(true)
    }
}

#[inline]
fn number(text: &str, holds: Type, out: &mut Vec<u8>) -> bool {
    if holds == Type::Int {
        return json_read::number(text, holds, out).is_ok();
    }
    // An overflow has digits, and a true infinity has none.
    let is_true = |float: &f64| float.is_finite() || !text.contains(|c: char| c.is_ascii_digit());
    text.parse().ok().filter(is_true).map(|float| write::float(out, float)).is_some()
}

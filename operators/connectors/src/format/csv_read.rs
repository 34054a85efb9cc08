//! CSV records as rows.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gale_operator::{Options, Problem, listed, suggest};
use gale_tuple::{Field, MAX_DEPTH, Type, Value, write};

use super::cells::{Cells, Dialect, without_returns};
use super::records::{Parsed, Unread};
use super::{Times, json_read};

#[derive(Debug)]
pub struct CsvReader {
    dialect: Dialect,
    has_header: bool,
    /// The option `columns`.
    given: Option<Vec<String>>,
    cells: Cells,
    /// Once the columns are known: how many there are, and that of each field.
    layout: Option<(usize, Vec<Option<usize>>)>,
}

impl CsvReader {
    pub fn read(options: &mut Options<'_>, dialect: Dialect) -> Self {
        let given = options.typed("columns", "a list of names", |value| {
            let names = value.as_list().filter(|names| !names.is_empty())?;
            names.iter().map(|name| Value::as_str(name).map(String::from)).collect()
        });
        let has_header = options.flag("header").unwrap_or(given.is_none());
        Self {
            dialect: dialect.read(options),
            has_header,
            given,
            cells: Cells::default(),
            layout: None,
        }
    }

    /// A field with no type is text, since `007` need not be a number.
    pub fn fields(&self, declared: Option<&[Field]>) -> Result<Vec<Field>, Problem> {
        let all = || Some(self.given.as_ref()?.iter().map(Field::any).collect());
        let fields = declared.filter(|it| !it.is_empty()).map(<[Field]>::to_vec).or_else(all);
        let mut fields = fields.ok_or_else(|| {
            let help =
                "list the columns to pick: `emits: { at: time, name: string, value: float }`";
            Problem::at(&["emits"], "CSV needs `emits`", help)
        })?;
        for field in &mut fields {
            field.holds = if field.holds == Type::Any { Type::String } else { field.holds };
            if let Some(given) = self.given.as_ref().filter(|given| !given.contains(&field.name)) {
                let message = format!("`{}` is not among the `columns`", field.name);
                return Err(Problem::at(&["emits"], message, suggest(&field.name, given)));
            }
        }
        Ok(fields)
    }

    pub fn awaits_header(&self) -> bool {
        self.has_header && self.layout.is_none()
    }

    pub fn abandon_record(&mut self) {
        self.cells.clear();
    }

    /// The file begins again.
    pub fn rewind(&mut self) {
        self.layout = None;
    }

    pub fn parse(
        &mut self,
        line: &[u8],
        fields: &[Field],
        times: &Times,
        out: &mut Vec<u8>,
    ) -> Result<Parsed, Unread> {
        if !self.cells.is_open() && without_returns(line).is_empty() {
            return Ok(Parsed::Blank);
        }
        let is_header = self.awaits_header();
        self.cells.feed(line, self.dialect).map_err(if is_header {
            Unread::File
        } else {
            Unread::Record
        })?;
        if self.cells.is_open() {
            return Ok(Parsed::Unfinished);
        }
        let (count, columns) = match &self.layout {
            Some(layout) => layout,
            None => self.layout.insert(self.lay_out(fields).map_err(Unread::File)?),
        };
        if is_header {
            return Ok(Parsed::Blank);
        }
        if self.cells.len() != *count {
            if line.trim_ascii().is_empty() {
                return Ok(Parsed::Blank);
            }
            return Err(Unread::Record(format!(
                "there are {count} columns, but it has {}",
                self.cells.len()
            )));
        }
        write::list(out, fields.len());
        for (Field { name, holds }, column) in fields.iter().zip(columns) {
            let (bytes, is_quoted) =
                column.map_or((&[][..], false), |column| self.cells.get(column));
            let written = cell(bytes, is_quoted, *holds, times, out);
            written.map_err(|error| Unread::Record(format!("field `{name}`: {error}")))?;
        }
        Ok(Parsed::Row)
    }

    fn lay_out(&self, fields: &[Field]) -> Result<(usize, Vec<Option<usize>>), String> {
        let header = (0..self.cells.len())
            .map(|it| String::from_utf8_lossy(self.cells.get(it).0).into_owned());
        let names: Vec<String> = match &self.given {
            Some(given) => given.clone(),
            None if self.has_header => header.collect(),
            None => fields.iter().map(|field| field.name.clone()).collect(),
        };
        let has_return = |it| matches!(self.cells.get(it), (text, false) if text.contains(&b'\r'));
        if (0..self.cells.len()).any(has_return) {
            return Err("its lines end in CR alone; save it with LF or CRLF".into());
        }
        let columns = fields
            .iter()
            .map(|field| column_of(&field.name, &names))
            .collect::<Result<Vec<_>, _>>()?;
        if columns.iter().all(Option::is_none) {
            return Err(format!(
                "its header has none of the fields under `emits`, but {:.300}\n  help: set `delimiter`, \
                 or name the columns of a file with no header under `columns`",
                listed(&names, "and")
            ));
        }
        for (Field { name, .. }, _) in
            fields.iter().zip(&columns).filter(|(_, column)| column.is_none())
        {
            tracing::warn!(
                "the header has no column `{name}`, so that field is null: {:.300}",
                suggest(name, &names)
            );
        }
        Ok((names.len(), columns))
    }
}

/// The one of that very name, or else the one that differs only in case and in spaces around it.
fn column_of(field: &str, names: &[String]) -> Result<Option<usize>, String> {
    let loosely = |name: &str| name.trim().to_lowercase();
    let is_exact = names.iter().any(|name| name == field);
    let fits = |name: &str| if is_exact { name == field } else { loosely(name) == loosely(field) };
    let mut found = (0..names.len()).filter(|&column| fits(&names[column]));
    match (found.next(), found.next()) {
        (_, Some(_)) => Err(format!(
            "its header has `{field}` twice\n  help: name them apart under `columns`, with `header: true`"
        )),
        (column, None) => Ok(column),
    }
}

/// An empty cell is null, but `""` is an empty string.
#[inline]
fn cell(
    bytes: &[u8],
    is_quoted: bool,
    holds: Type,
    times: &Times,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let whole = std::str::from_utf8(bytes)
        .map_err(|error| format!("byte {:#04x} is not UTF-8", bytes[error.valid_up_to()]))?;
    let (text, mismatch) =
        (whole.trim_ascii(), || format!("expected {holds}, found \"{whole:.80}\""));
    match holds {
        Type::String if is_quoted || !whole.is_empty() => write::str(out, whole),
        _ if text.is_empty() => write::null(out),
        Type::Int => json_read::number(text, holds, out).map_err(|_| mismatch())?,
        Type::Float => {
            // An overflow has digits, and a true infinity has none.
            let is_true =
                |float: &f64| float.is_finite() || !text.contains(|c: char| c.is_ascii_digit());
            write::float(out, text.parse().ok().filter(is_true).ok_or_else(mismatch)?);
        }
        Type::Bool => match &*text.to_ascii_lowercase() {
            "true" | "1" => write::bool(out, true),
            "false" | "0" => write::bool(out, false),
            _ => return Err(mismatch()),
        },
        Type::Time => write::time(out, times.parse(text)?),
        Type::Bytes => write::bytes(
            out,
            &STANDARD
                .decode(text.trim_start_matches('\''))
                .map_err(|_| format!("\"{text:.80}\" is not base64"))?,
        ),
        _ => {
            let json = serde_json::from_str::<&serde_json::value::RawValue>(text)
                .map_err(|_| mismatch())?;
            json_read::value(json.get(), holds, MAX_DEPTH, out)?;
        }
    }
    Ok(())
}

//! The formats that are read a line at a time.

use gale_operator::Problem;
use gale_tuple::{Field, Type, write};

use super::{CsvReader, Times, json_read, without_returns};

#[derive(Debug)]
pub enum LineFormat {
    Lines,
    JsonLines(Times),
    Csv(Box<CsvReader>, Times),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parsed {
    Row,
    /// A line that holds no record.
    Blank,
    /// Its record goes on in the next line.
    Unfinished,
}

/// What cannot be read, and why.
#[derive(Debug)]
pub enum Unread {
    Record(String),
    /// No record could be read rightly after this.
    File(String),
}

impl LineFormat {
    /// The fields that it emits, given the component's `emits`.
    pub fn fields(&self, declared: Option<&[Field]>) -> Result<Vec<Field>, Problem> {
        let refuse = |message: &str, help: &str| Err(Problem::at(&["emits"], message, help));
        match (self, declared) {
            (Self::Lines, None) => Ok(vec![Field::new("line", Type::String)]),
            (Self::Lines, Some([field])) => match field.holds {
                Type::Any | Type::String => Ok(vec![Field::new(&field.name, Type::String)]),
                Type::Bytes => Ok(vec![field.clone()]),
                _ => refuse(
                    "a line is a `string` or `bytes`",
                    "parse it in a bolt, or use `format: jsonl`",
                ),
            },
            (Self::Lines, Some(_)) => refuse(
                "the format `lines` gives one field",
                "write `emits: [line]`, or use `format: jsonl`",
            ),
            (Self::JsonLines(_), None | Some([])) => refuse(
                "the format `jsonl` needs `emits`",
                "list the fields to pick: `emits: [a, b]`",
            ),
            (Self::JsonLines(_), Some(fields)) => Ok(fields.to_vec()),
            (Self::Csv(reader, _), _) => reader.fields(declared),
        }
    }

    pub fn csv(&mut self) -> Option<&mut CsvReader> {
        if let Self::Csv(reader, _) = self { Some(reader) } else { None }
    }

    /// Appends the row of a line that has no `\n` to `out`. After an error, `out` may hold part of one.
    #[inline]
    pub fn parse(
        &mut self,
        whole: &[u8],
        fields: &[Field],
        out: &mut Vec<u8>,
    ) -> Result<Parsed, Unread> {
        let line = without_returns(whole);
        let text = || text(line).map_err(Unread::Record);
        match self {
            Self::Lines if fields[0].holds == Type::Bytes => {
                write::list(out, 1);
                write::bytes(out, line);
            }
            Self::Lines => {
                write::list(out, 1);
                write::str(out, text()?);
            }
            Self::JsonLines(_) if line.trim_ascii().is_empty() => return Ok(Parsed::Blank),
            Self::JsonLines(times) => {
                json_read::record(text()?, fields, times, out).map_err(Unread::Record)?
            }
            Self::Csv(reader, times) => return reader.parse(whole, fields, times, out),
        }
        Ok(Parsed::Row)
    }
}

#[inline]
fn text(line: &[u8]) -> Result<&str, String> {
    simdutf8::compat::from_utf8(line).map_err(|error| {
        let at = error.valid_up_to();
        format!("the line is not UTF-8: byte {} is {:#04x}", at + 1, line[at])
    })
}

//! The formats that have one record on each line.

use gale_operator::Problem;
use gale_tuple::{Field, Type, write};

use super::json_read;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineFormat {
    Lines,
    JsonLines,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parsed {
    Row,
    /// A line that holds no record.
    Blank,
}

impl LineFormat {
    /// The fields that it emits, given the component's `emits`.
    pub fn fields(self, declared: Option<&[Field]>) -> Result<Vec<Field>, Problem> {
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
            (Self::JsonLines, None | Some([])) => refuse(
                "the format `jsonl` needs `emits`",
                "list the fields to pick: `emits: [a, b]`",
            ),
            (Self::JsonLines, Some(fields)) => Ok(fields.to_vec()),
        }
    }

    /// Appends the line's row to `out`. After an error, `out` may hold part of one.
    #[inline]
    pub fn parse(self, line: &[u8], fields: &[Field], out: &mut Vec<u8>) -> Result<Parsed, String> {
        match self {
            Self::Lines if fields[0].holds == Type::Bytes => {
                write::list(out, 1);
                write::bytes(out, line);
            }
            Self::Lines => {
                write::list(out, 1);
                write::str(out, text(line)?);
            }
            Self::JsonLines if line.trim_ascii().is_empty() => return Ok(Parsed::Blank),
            Self::JsonLines => json_read::record(text(line)?, fields, out)?,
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

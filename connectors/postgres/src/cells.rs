//! Converts Gale's values to the text that PostgreSQL reads for a column's type.

use gale_formats::json_write;
use gale_tuple::{Reader, Token};

/// The groups of column types for which a value needs special treatment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TypeClass {
    Bytes,
    Json,
    Uuid,
    /// A date, or a date and a time.
    Timestamp,
    Integer,
    Other,
}

impl TypeClass {
    pub fn of(type_name: &str) -> Self {
        match type_name {
            "bytea" => Self::Bytes,
            "json" | "jsonb" => Self::Json,
            "uuid" => Self::Uuid,
            "date" | "timestamp" | "timestamptz" => Self::Timestamp,
            "int2" | "int4" | "int8" => Self::Integer,
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ColumnType {
    pub class: TypeClass,
    pub is_array: bool,
}

impl ColumnType {
    /// Converts the reader's next value. An error is the end of a sentence that starts "the column
    /// `name`".
    pub fn cell(self, reader: &mut Reader<'_>) -> Result<Option<String>, String> {
        let value = reader.skip().map_err(unwritable)?;
        let mut inside = Reader::new(value);
        Ok(Some(match (inside.token().map_err(unwritable)?, self.class) {
            (Token::Null, _) => return Ok(None),
            (Token::List(len), _) if self.is_array => self.array(len, &mut inside)?,
            // A string for an array column is taken to be in PostgreSQL's own array syntax.
            (Token::Str(bytes), _) if self.is_array => text(bytes)?,
            (Token::Str(bytes) | Token::Bytes(bytes), TypeClass::Bytes) => {
                format!("\\x{}", hex(bytes))
            }
            (_, TypeClass::Bytes) => return Err("takes only bytes or a string".into()),
            (Token::Str(bytes), _) => text(bytes)?,
            // The server would read the digits of some numbers as a year, a month and a day.
            (Token::Int(_) | Token::Float(_) | Token::Decimal(_), TypeClass::Timestamp) => {
                return Err("takes a time or a string, not a number".into());
            }
            (Token::List(_) | Token::Map(_), _) | (_, TypeClass::Json) => {
                let mut json = Vec::new();
                json_write::value(&mut Reader::new(value), &mut json).map_err(unwritable)?;
                String::from_utf8(json).map_err(unwritable)?
            }
            (Token::Bytes(bytes), TypeClass::Uuid) if bytes.len() == 16 => hex(bytes),
            (Token::Bytes(bytes), _) => text(bytes)?,
            (Token::Bool(value), _) => value.to_string(),
            (Token::Int(value), _) => value.to_string(),
            (Token::Float(value), _) => value.to_string().replace("inf", "Infinity"),
            (Token::Decimal(text), TypeClass::Integer) => {
                whole(text).unwrap_or_else(|| text.into())
            }
            (Token::Decimal(text), _) => text.into(),
            (Token::Time(time), TypeClass::Timestamp) => timestamp(time.0),
            (Token::Time(time), _) => gale_operator::time::format(time.0).to_string(),
        }))
    }

    fn array(self, len: usize, reader: &mut Reader<'_>) -> Result<String, String> {
        let mut items = Vec::new();
        for _ in 0..len {
            let item = reader.skip().map_err(unwritable)?;
            let is_list = matches!(Reader::new(item).token(), Ok(Token::List(_)));
            let column_type = Self { is_array: is_list && self.class != TypeClass::Json, ..self };
            items.push(match column_type.cell(&mut Reader::new(item))? {
                None => "NULL".into(),
                Some(dimension) if column_type.is_array => dimension,
                Some(text) => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
            });
        }
        Ok(format!("{{{}}}", items.join(",")))
    }
}

/// PostgreSQL takes no sign before a year, and has no year 0: it counts back from 1 BC.
fn timestamp(micros: i64) -> String {
    let (year, clock) = gale_operator::time::to_civil(micros, &jiff::tz::TimeZone::UTC);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    format!("{year:04}-{:02}-{:02} {}+00{era}", clock.month(), clock.day(), clock.time())
}

/// The digits of a decimal such as `2.00`, which the server would not read as an integer.
fn whole(decimal: &str) -> Option<String> {
    let (units, scale) = gale_tuple::decimal::parts(decimal)?;
    let one = 10_i128.pow(scale.into());
    (units % one == 0).then(|| (units / one).to_string())
}

fn text(bytes: &[u8]) -> Result<String, String> {
    match std::str::from_utf8(bytes) {
        Ok(text) if text.contains('\0') => Err("cannot take text with a NUL in it".into()),
        Ok(text) => Ok(text.into()),
        Err(_) => Err("cannot take bytes that are not UTF-8".into()),
    }
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

fn unwritable(cause: impl ToString) -> String {
    format!("cannot take this value: {}", cause.to_string())
}

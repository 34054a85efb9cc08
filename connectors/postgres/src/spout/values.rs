//! Converts the text that PostgreSQL writes for a column to the type of a field.

use gale_formats::json_read;
use gale_tuple::{MAX_DEPTH, Time, Type, decimal, write};

/// What every connection of the spout sets, so that a snapshot and the log spell a value alike.
pub const SETTINGS: [(&str, &str); 7] = [
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("TimeZone", "UTC"),
    ("IntervalStyle", "postgres"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("search_path", "pg_catalog"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnReader {
    Plain(Type),
    Json(Type),
    /// An array whose items have this type.
    Array(Type),
}

impl ColumnReader {
    /// `base` is the column's type without domains and arrays. The error is the type that would do.
    pub fn new(base: &str, is_array: bool, wanted: Type) -> Result<Self, Type> {
        let own = match base {
            "bool" => Type::Bool,
            "int2" | "int4" | "int8" | "oid" => Type::Int,
            "float4" | "float8" => Type::Float,
            "numeric" => Type::Decimal,
            "timestamp" | "timestamptz" => Type::Time,
            "bytea" => Type::Bytes,
            _ => Type::String,
        };
        let is_number = |holds| matches!(holds, Type::Int | Type::Float | Type::Decimal);
        match wanted {
            Type::String => Ok(Self::Plain(wanted)),
            // Boxes are the only items that an array separates with semicolons.
            Type::Any if is_array && base == "box" => Ok(Self::Plain(Type::String)),
            Type::Any | Type::List if is_array && base != "box" => Ok(Self::Array(own)),
            _ if is_array => Err(if base == "box" { Type::String } else { Type::List }),
            Type::Any if own == Type::Decimal => Ok(Self::Plain(Type::Any)),
            Type::Any => Ok(Self::Plain(own)),
            Type::List | Type::Map if matches!(base, "json" | "jsonb") => Ok(Self::Json(wanted)),
            Type::Time if base == "date" => Ok(Self::Plain(wanted)),
            _ if wanted == own || (is_number(wanted) && is_number(own)) => Ok(Self::Plain(wanted)),
            _ => Err(own),
        }
    }

    /// Appends the value, or a part of it on an error.
    #[inline]
    pub fn write(self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8")?;
        let written = match self {
            Self::Plain(holds) => plain(text, holds, out),
            Self::Json(holds) => return json_read::value(text.trim(), holds, MAX_DEPTH, out),
            // The bounds come first if they do not start at 1.
            Self::Array(holds) => {
                text.find('{').and_then(|start| array(&text[start..], holds, out)).map(drop)
            }
        };
        written.ok_or_else(|| format!("its type cannot hold `{text:.80}`; declare it as `string`"))
    }
}

/// `Any` stands for a `numeric`, which is a float if it is not finite.
#[inline]
fn plain(text: &str, holds: Type, out: &mut Vec<u8>) -> Option<()> {
    match holds {
        Type::Bool => write::bool(out, text == "t"),
        Type::Int => write::int(
            out,
            text.parse()
                .ok()
                .or_else(|| decimal::is_valid(text).then(|| decimal::as_int(text))?)?,
        ),
        Type::Decimal | Type::Any if decimal::is_valid(text) => write::decimal(out, text),
        Type::Decimal => return None,
        Type::Float => write::float(out, text.parse().ok()?),
        Type::Any => write::float(out, text.parse().ok().filter(|_| text.len() < 10)?),
        Type::Time => write::time(out, time(text)?),
        Type::Bytes => {
            let digits = text.strip_prefix("\\x")?.as_bytes().chunks_exact(2);
            let byte = |pair: &[u8]| {
                Some(
                    (char::from(pair[0]).to_digit(16)? << 4 | char::from(pair[1]).to_digit(16)?)
                        as u8,
                )
            };
            write::bytes(out, &digits.map(byte).collect::<Option<Vec<u8>>>()?);
        }
        _ => write::str(out, text),
    }
    Some(())
}

/// Reads a date or a timestamp in UTC. PostgreSQL writes a far year with no sign, and counts back from 1 BC.
fn time(text: &str) -> Option<Time> {
    let parse =
        |text: &str| gale_operator::time::parse_in(text, Some(&jiff::tz::TimeZone::UTC)).map(Time);
    let ((year, rest), is_bc) =
        (text.trim_end_matches(" BC").split_once('-')?, text.ends_with(" BC"));
    match year.parse::<i32>().ok()? {
        year @ 2.. if is_bc => parse(&format!("{:+07}-{rest}", 1 - year)),
        1 if is_bc => parse(&format!("0000-{rest}")),
        year @ 10_000.. => parse(&format!("{year:+07}-{rest}")),
        _ => parse(text),
    }
}

/// Converts the array that `text` starts with, and returns the text after it.
fn array<'a>(text: &'a str, holds: Type, out: &mut Vec<u8>) -> Option<&'a str> {
    let (start, mut count, mut rest) = (out.len(), 0, text.strip_prefix('{')?);
    let holds = if holds == Type::Decimal { Type::Any } else { holds };
    out.push(0);
    while !rest.starts_with('}') {
        rest = if rest.starts_with('{') {
            array(rest, holds, out)?
        } else if let Some(quoted) = rest.strip_prefix('"') {
            let (mut item, mut characters) = (String::new(), quoted.chars());
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => item.push(characters.next()?),
                    other => item.push(other),
                }
            }
            plain(&item, holds, out).map(|()| characters.as_str())?
        } else {
            let (item, after) = rest.split_at(rest.find([',', '}'])?);
            if item == "NULL" {
                write::null(out)
            } else {
                plain(item, holds, out)?
            }
            after
        };
        (rest, count) = (rest.strip_prefix(',').unwrap_or(rest), count + 1);
    }
    write::patch_length(out, start, count, write::list);
    Some(&rest[1..])
}

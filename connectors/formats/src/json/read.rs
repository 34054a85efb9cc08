//! Converts JSON values to Gale's values. Numbers are read from their text, so none is silently
//! rounded.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gale_tuple::{DecodeError, Field, MAX_DEPTH, RowError, Type, write};
use serde::Deserialize;
use serde_json::value::RawValue;

pub use super::lax::fix_bare_floats;
use super::lax::restore_bare_floats;
use crate::numeral;
use crate::scan::position;
use crate::times::TimeParser;

pub const LONE_SURROGATE: &str = "a string has half of a surrogate pair";

/// The first byte of a number, or of Python's `NaN` or `Infinity`.
macro_rules! number {
    () => {
        b'-' | b'0'..=b'9' | b'N' | b'I'
    };
}

/// Reads an array that a program emitted, which has a value for each of `fields`, in order.
pub fn row(text: &str, fields: &[Field], out: &mut Vec<u8>) -> Result<(), String> {
    let values: Vec<&RawValue> = parse(text).map_err(|_| format!("{text:.80} is not a list"))?;
    if values.len() != fields.len() {
        return Err(RowError::FieldCount(values.len()).explain(fields).to_string());
    }
    write::list(out, fields.len());
    values.iter().zip(fields).try_for_each(|(json, Field { name, holds })| {
        value(&restore_bare_floats(json.get()), *holds, MAX_DEPTH, out)
            .map_err(|error| format!("field `{name}`: {error}"))
    })
}

/// Converts a field of a record. A number may stand for a string and a string for a number, because
/// APIs put numbers in quotes to keep their digits, and leave the quotes off ids.
#[inline]
pub fn field(
    json: &str,
    wanted: Type,
    times: &TimeParser,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    match (json.as_bytes().first(), wanted) {
        (Some(b'"'), Type::String) => string(json).map(|text| write::str(out, &text)),
        (Some(number!()), Type::Int | Type::Float | Type::Decimal) => {
            numeral::write(json, wanted, out)
        }
        (Some(b'"'), Type::Time) => times.parse(&string(json)?).map(|it| write::time(out, it)),
        (Some(number!()), Type::Time) => times.parse_number(json).map(|it| write::time(out, it)),
        (Some(b'"'), Type::Int | Type::Float) => quoted_number(json, wanted, out),
        (Some(number!()), Type::String) => {
            write::str(out, json);
            Ok(())
        }
        _ => value(json, wanted, MAX_DEPTH, out),
    }
}

/// Converts one well-formed value. The value must be of the wanted type, or be a string that holds
/// a type which JSON lacks, such as bytes or a time.
pub fn value(json: &str, wanted: Type, depth: usize, out: &mut Vec<u8>) -> Result<(), String> {
    match (json.as_bytes().first(), wanted) {
        (Some(b'n'), _) => write::null(out),
        (Some(b't' | b'f'), Type::Any | Type::Bool) => write::bool(out, json == "true"),
        (Some(b'"'), Type::Any | Type::String) => write::str(out, &string(json)?),
        (Some(b'"'), Type::Bytes) => {
            let bytes = STANDARD.decode(&*string(json)?);
            write::bytes(out, &bytes.map_err(|_| format!("{json:.80} is not base64"))?);
        }
        (Some(b'"'), Type::Time) => write::time(out, TimeParser::default().parse(&string(json)?)?),
        (Some(b'"'), Type::Float) if let Some(float) = non_finite(json) => write::float(out, float),
        (Some(b'"'), Type::Decimal) => quoted_number(json, wanted, out)?,
        (Some(number!()), Type::Any | Type::Int | Type::Float | Type::Decimal) => {
            numeral::write(json, wanted, out)?
        }
        (Some(b'['), Type::Any | Type::List) | (Some(b'{'), Type::Any | Type::Map) => {
            nested(json, depth, out)?;
        }
        _ => return Err(format!("expected {wanted}, found {json:.80}")),
    }
    Ok(())
}

#[inline(never)]
fn quoted_number(json: &str, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
    let text = string(json)?;
    numeral::write(text.trim_ascii(), wanted, out).map_err(|error| match text.parse::<f64>() {
        Ok(_) => error,
        Err(_) => format!("expected {wanted}, found {json:.80}"),
    })
}

/// Converts the well-formed array or object that `json` starts with, in one pass, and returns the
/// text after it.
fn nested<'a>(json: &'a str, depth: usize, out: &mut Vec<u8>) -> Result<&'a str, String> {
    let depth = depth.checked_sub(1).ok_or_else(|| DecodeError::TooDeep.to_string())?;
    let (start, mut count, mut rest) = (out.len(), 0, &json[1..]);
    out.push(0);
    loop {
        let between = rest.bytes().take_while(|it| it.is_ascii_whitespace() || b",:".contains(it));
        rest = &rest[between.count()..];
        let length = match rest.as_bytes().first() {
            Some(b']') => break write::patch_length(out, start, count, write::list),
            Some(b'}') => break write::patch_length(out, start, count / 2, write::map),
            Some(b'[' | b'{') => {
                (rest, count) = (nested(rest, depth, out)?, count + 1);
                continue;
            }
            Some(b'"') => string_length(rest.as_bytes()),
            _ => rest.bytes().position(|it| it.is_ascii_whitespace() || b",]}".contains(&it)),
        };
        let (item, after) = rest.split_at(length.ok_or("bad JSON: it is cut short")?);
        value(item, Type::Any, depth, out)?;
        (rest, count) = (after, count + 1);
    }
    Ok(&rest[1..])
}

/// The length of the string that `json` starts with, including both quotes.
fn string_length(json: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', json.get(at..)?)?;
        if json[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

#[inline]
fn string(json: &str) -> Result<Cow<'_, str>, String> {
    match json
        .get(1..json.len() - 1)
        .filter(|text| position(text.as_bytes(), 0, [b'\\'], 0).is_none())
    {
        Some(text) => Ok(text.into()),
        None => parse::<String>(json).map(Cow::Owned),
    }
}

/// Reads the strings that Gale's JSON writer uses for NaN and the infinities.
fn non_finite(json: &str) -> Option<f64> {
    match json {
        "\"NaN\"" => Some(f64::NAN),
        "\"Infinity\"" => Some(f64::INFINITY),
        "\"-Infinity\"" => Some(f64::NEG_INFINITY),
        _ => None,
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(bad_json)
}

pub fn bad_json(error: serde_json::Error) -> String {
    match error.to_string() {
        // serde_json has two messages for this fault, and these words are in no other.
        message if message.contains("hex escape") => LONE_SURROGATE.into(),
        message => format!("bad JSON: {}", message.replace(" at line 1 column ", " at column ")),
    }
}

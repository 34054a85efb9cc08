//! JSON values as Gale's. Numbers are read from their text, so none is rounded in silence.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gale_tuple::{DecodeError, Field, MAX_DEPTH, RowError, Type, write};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::scan::position;
use super::times::Times;

/// The bare words with which Python writes the floats that JSON lacks. Each has a stand-in that is
/// JSON, but too large for a float, so that it can mean nothing else.
const BARE_FLOATS: [(&str, &str, f64); 3] = [
    ("NaN", "1e99990", f64::NAN),
    ("Infinity", "1e99991", f64::INFINITY),
    ("-Infinity", "-1e99991", f64::NEG_INFINITY),
];

/// Makes JSON of text that has bare `NaN` or `Infinity`, such that [`row`] reads them as floats.
pub fn mend_bare_floats(text: &str) -> String {
    let (mut mended, mut rest) = (String::with_capacity(text.len()), text);
    let (mut in_string, mut is_escaped) = (false, false);
    while let Some(next) = rest.chars().next() {
        let bare = BARE_FLOATS.iter().find(|(word, ..)| !in_string && rest.starts_with(word));
        let (taken, written) = bare.map_or((next.len_utf8(), None), |it| (it.0.len(), Some(it.1)));
        mended += written.unwrap_or(&rest[..taken]);
        rest = &rest[taken..];
        in_string ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
    }
    mended
}

/// Reads an array that has a value for each of `fields`, in order.
pub fn row(text: &str, fields: &[Field], out: &mut Vec<u8>) -> Result<(), String> {
    let values: Vec<&RawValue> = parse(text).map_err(|_| format!("{text:.80} is not a list"))?;
    if values.len() != fields.len() {
        return Err(RowError::FieldCount(values.len()).explain(fields).to_string());
    }
    write::list(out, fields.len());
    values.iter().zip(fields).try_for_each(|(json, Field { name, holds })| {
        field(json.get(), *holds, &Times::default(), out)
            .map_err(|error| format!("field `{name}`: {error}"))
    })
}

/// `json` is one well-formed value, which may be a time.
#[inline]
pub fn field(json: &str, wanted: Type, times: &Times, out: &mut Vec<u8>) -> Result<(), String> {
    let time = match (json.as_bytes().first(), wanted) {
        (Some(b'"'), Type::String) => return string(json).map(|text| write::str(out, &text)),
        (Some(b'-' | b'0'..=b'9'), Type::Int | Type::Float) => return number(json, wanted, out),
        (Some(b'"'), Type::Time) => times.parse(&string(json)?),
        (Some(b'-' | b'0'..=b'9'), Type::Time) if times.may_be_number() => times.parse(json),
        _ => return value(json, wanted, MAX_DEPTH, out),
    };
    time.map(|time| write::time(out, time))
}

/// `json` is one well-formed value.
pub fn value(json: &str, wanted: Type, depth: usize, out: &mut Vec<u8>) -> Result<(), String> {
    match (json.as_bytes().first(), wanted) {
        (Some(b'n'), _) => write::null(out),
        (Some(b't' | b'f'), Type::Any | Type::Bool) => write::bool(out, json == "true"),
        (Some(b'"'), Type::Any | Type::String) => write::str(out, &string(json)?),
        (Some(b'"'), Type::Bytes) => {
            let bytes = STANDARD.decode(&*string(json)?);
            write::bytes(out, &bytes.map_err(|_| format!("{json:.80} is not base64"))?);
        }
        (Some(b'"'), Type::Float) if let Some(float) = non_finite(json) => write::float(out, float),
        (Some(b'-' | b'0'..=b'9'), Type::Any | Type::Int | Type::Float) => {
            number(json, wanted, out)?
        }
        (Some(b'['), Type::Any | Type::List) | (Some(b'{'), Type::Any | Type::Map) => {
            nested(json, depth, out)?;
        }
        _ => return Err(format!("expected {wanted}, found {json:.80}")),
    }
    Ok(())
}

/// Converts the well-formed array or object that `json` starts with in one pass, and gives the rest.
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

/// With both its quotes.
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

#[inline]
pub fn number(json: &str, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
    if wanted != Type::Float
        && let Ok(int) = json.parse()
    {
        write::int(out, int);
        return Ok(());
    }
    let is_whole = wanted != Type::Float && !json.contains(['.', 'e', 'E']);
    if wanted == Type::Float || (wanted == Type::Any && !is_whole) {
        let float = json.parse().ok().filter(|float: &f64| float.is_finite());
        let float = float.or_else(|| Some(BARE_FLOATS.iter().find(|bare| bare.1 == json)?.2));
        write::float(out, float.ok_or_else(|| format!("{json:.80} is too large for a float"))?);
        return Ok(());
    }
    // Tools that keep every number as a float write 3 as `3.0`.
    let digits = json.split_once('.').filter(|(_, rest)| rest.bytes().all(|digit| digit == b'0'));
    match digits.map_or(json, |(whole, _)| whole).parse() {
        Ok(int) => write::int(out, int),
        Err(_) if is_whole => {
            return Err(format!(
                "{json:.80} does not fit a 64-bit int; as a field of its own it can be a `float`, and a whole record can be a `string`"
            ));
        }
        Err(_) => return Err(format!("expected int, found {json:.80}")),
    }
    Ok(())
}

/// How the JSON writer spells the floats that JSON lacks.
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
    format!("bad JSON: {}", error.to_string().replace(" at line 1 column ", " at column "))
}

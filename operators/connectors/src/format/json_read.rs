//! A JSON object as a row. Numbers are read from their text, so none is rounded in silence.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gale_tuple::{DecodeError, Field, MAX_DEPTH, RowError, Type, write};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Times;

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

/// Picks `fields` by name. One that the record lacks is null.
pub fn record(
    text: &str,
    fields: &[Field],
    times: &Times,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let Object(entries) = parse(text)?;
    write::list(out, fields.len());
    for Field { name, holds } in fields {
        match entries.iter().rfind(|(key, _)| key.0 == *name) {
            Some((_, json)) => {
                field(json.get(), *holds, times, out)
                    .map_err(|error| format!("field `{name}`: {error}"))?;
            }
            None => write::null(out),
        }
    }
    Ok(())
}

fn field(json: &str, wanted: Type, times: &Times, out: &mut Vec<u8>) -> Result<(), String> {
    let time = match (json.as_bytes().first(), wanted) {
        (Some(b'"'), Type::Time) => times.parse(&parse::<Text<'_>>(json)?.0),
        (Some(b'-' | b'0'..=b'9'), Type::Time) if times.may_be_number() => times.parse(json),
        _ => return value(json, wanted, MAX_DEPTH, out),
    };
    time.map(|time| write::time(out, time))
}

/// `json` is one well-formed value.
pub fn value(json: &str, wanted: Type, depth: usize, out: &mut Vec<u8>) -> Result<(), String> {
    let deeper = || depth.checked_sub(1).ok_or_else(|| DecodeError::TooDeep.to_string());
    match (json.as_bytes().first(), wanted) {
        (Some(b'n'), _) => write::null(out),
        (Some(b't' | b'f'), Type::Any | Type::Bool) => write::bool(out, json == "true"),
        (Some(b'"'), Type::Any | Type::String) => write::str(out, &parse::<Text<'_>>(json)?.0),
        (Some(b'"'), Type::Bytes) => {
            let bytes = STANDARD.decode(&*parse::<Text<'_>>(json)?.0);
            write::bytes(out, &bytes.map_err(|_| format!("{json:.80} is not base64"))?);
        }
        (Some(b'"'), Type::Float) if let Some(float) = non_finite(json) => write::float(out, float),
        (Some(b'-' | b'0'..=b'9'), Type::Any | Type::Int | Type::Float) => {
            number(json, wanted, out)?
        }
        (Some(b'['), Type::Any | Type::List) => {
            let (items, depth): (Vec<&RawValue>, _) = (parse(json)?, deeper()?);
            write::list(out, items.len());
            items.iter().try_for_each(|item| value(item.get(), Type::Any, depth, out))?;
        }
        (Some(b'{'), Type::Any | Type::Map) => {
            let (Object(entries), depth) = (parse(json)?, deeper()?);
            write::map(out, entries.len());
            for (key, item) in entries {
                write::str(out, &key.0);
                value(item.get(), Type::Any, depth, out)?;
            }
        }
        _ => return Err(format!("expected {wanted}, found {json:.80}")),
    }
    Ok(())
}

pub fn number(json: &str, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
    let is_whole = !json.contains(['.', 'e', 'E']);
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
                "{json:.80} does not fit a 64-bit int; declare it `float` to round it"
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
    serde_json::from_str(json).map_err(|error| {
        let cause = error.to_string().replace(" at line 1 column ", " at column ");
        format!("bad JSON: {cause}")
    })
}

/// A string, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's entries in order, with their values left as text.
struct Object<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one JSON object on each line")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

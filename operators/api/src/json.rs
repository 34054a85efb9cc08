//! Values as JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gale_tuple::{Field, Reader, Row, Token};
use serde::Serialize;

/// How much of a value, and of a whole tuple, [`glimpse`] shows.
const GLIMPSED_VALUE_BYTES: usize = 4 << 10;
const GLIMPSED_BYTES: usize = 16 << 10;

/// A tuple as an object of bounded size, for people. A long value becomes a string of its start.
pub fn glimpse<'a>(row: Row<'_>, fields: impl IntoIterator<Item = &'a Field>) -> String {
    let (mut reader, mut out) = (row.seek(0).unwrap_or(Reader::new(&[])), vec![b'{']);
    for (index, field) in fields.into_iter().enumerate() {
        separate(index, &mut out);
        scalar(&field.name, &mut out).ok();
        out.push(b':');
        let room = GLIMPSED_BYTES.saturating_sub(out.len()).clamp(40, GLIMPSED_VALUE_BYTES);
        out.extend(glimpse_value(reader.skip().unwrap_or_default(), room).as_bytes());
    }
    String::from_utf8_lossy(&out).into_owned() + "}"
}

/// Like [`glimpse`] for one encoded value, in about `room` bytes. A decimal becomes a string,
/// because a JSON viewer would round a number.
pub fn glimpse_value(encoded: &[u8], room: usize) -> String {
    let mut json = Vec::new();
    let start = match write::<true>(&mut Reader::new(encoded), &mut json) {
        Ok(()) if json.len() <= room => return String::from_utf8_lossy(&json).into(),
        Ok(()) => match Reader::new(encoded).read::<&str>() {
            Ok(text) => text[..text.floor_char_boundary(room)].to_owned(),
            Err(_) => String::from_utf8_lossy(&json[..room]).trim_start_matches('"').into(),
        },
        Err(error) => error,
    };
    serde_json::Value::String(start + "…").to_string()
}

/// Writes the next value. Times are RFC 3339, bytes base64, and floats that JSON lacks are strings.
pub fn value(reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Result<(), String> {
    write::<false>(reader, out)
}

fn write<const QUOTES_DECIMALS: bool>(
    reader: &mut Reader<'_>,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    match reader.token().map_err(|error| error.to_string())? {
        Token::Null => scalar((), out),
        Token::Bool(value) => scalar(value, out),
        Token::Int(value) => scalar(value, out),
        Token::Float(value) if value.is_finite() => scalar(value, out),
        Token::Float(value) if value.is_nan() => scalar("NaN", out),
        Token::Float(value) => scalar(if value > 0.0 { "Infinity" } else { "-Infinity" }, out),
        Token::Decimal(text) if QUOTES_DECIMALS => scalar(text, out),
        Token::Decimal(text) => {
            out.extend_from_slice(text.as_bytes());
            Ok(())
        }
        Token::Str(bytes) => {
            scalar(std::str::from_utf8(bytes).map_err(|error| error.to_string())?, out)
        }
        Token::Bytes(bytes) => scalar(STANDARD.encode(bytes), out),
        Token::Time(time) => scalar(format_args!("{}", crate::time::format(time.0)), out),
        Token::List(len) => {
            out.push(b'[');
            for index in 0..len {
                separate(index, out);
                write::<QUOTES_DECIMALS>(reader, out)?;
            }
            out.push(b']');
            Ok(())
        }
        Token::Map(len) => {
            out.push(b'{');
            for index in 0..len {
                separate(index, out);
                write::<QUOTES_DECIMALS>(reader, out)?;
                out.push(b':');
                write::<QUOTES_DECIMALS>(reader, out)?;
            }
            out.push(b'}');
            Ok(())
        }
    }
}

fn separate(index: usize, out: &mut Vec<u8>) {
    if index > 0 {
        out.push(b',');
    }
}

fn scalar(value: impl Serialize, out: &mut Vec<u8>) -> Result<(), String> {
    serde_json::to_writer(out, &value).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use gale_tuple::{EncodeRow, Time};

    use super::*;

    #[test]
    fn a_glimpse_keeps_every_digit_of_a_decimal() {
        let (wide, mut row) = ("17000000000000000001.50", Vec::new());
        (vec![wide.parse::<gale_tuple::Decimal>().unwrap()],).encode_row(&mut row);
        assert_eq!(glimpse(Row(&row), &[Field::any("ids")]), format!(r#"{{"ids":["{wide}"]}}"#));
    }

    #[test]
    fn a_glimpse_is_json_of_bounded_size_whatever_the_tuple() {
        let (long, mut row) = ("é\"".repeat(1 << 20), Vec::new());
        (i64::MAX, &long, vec![7; 100_000], Time(i64::MAX)).encode_row(&mut row);
        let text = glimpse(Row(&row), &["n", "text", "list", "at"].map(Field::any));
        let json: serde_json::Value = serde_json::from_str(&text).unwrap();
        assert!(text.len() < GLIMPSED_BYTES);
        assert_eq!(json["n"], i64::MAX);
        assert!(long.starts_with(json["text"].as_str().unwrap().strip_suffix('…').unwrap()));
        assert!(json["list"].as_str().unwrap().starts_with("[7,7,"));
    }
}

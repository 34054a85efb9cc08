use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gale_tuple::abi::Input;
use gale_tuple::{Reader, Row, Token};
use serde::Serialize;

use super::Writer;

/// Writes each row as a JSON object on a line of its own.
pub struct JsonLines {
    /// For each input, each field's `"name":`.
    keys: Vec<Vec<String>>,
}

impl JsonLines {
    pub fn new(inputs: &[Input]) -> Self {
        let keys = |input: &Input| {
            input.fields.iter().map(|field| format!("{}:", serde_json::json!(field.name))).collect()
        };
        Self { keys: inputs.iter().map(keys).collect() }
    }
}

impl Writer for JsonLines {
    fn write(&mut self, input: usize, row: Row<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let mut reader = row.seek(0).map_err(|error| error.to_string())?;
        out.push(b'{');
        for (index, key) in self.keys[input].iter().enumerate() {
            separate(index, out);
            out.extend_from_slice(key.as_bytes());
            value(&mut reader, out).map_err(|error| format!("cannot write {key} {error}"))?;
        }
        out.extend_from_slice(b"}\n");
        Ok(())
    }
}

/// Writes the next value. Times are RFC 3339, bytes base64, and floats that JSON lacks are strings.
pub fn value(reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Result<(), String> {
    match reader.token().map_err(|error| error.to_string())? {
        Token::Null => scalar((), out),
        Token::Bool(value) => scalar(value, out),
        Token::Int(value) => scalar(value, out),
        Token::Float(value) if value.is_finite() => scalar(value, out),
        Token::Float(value) if value.is_nan() => scalar("NaN", out),
        Token::Float(value) => scalar(if value > 0.0 { "Infinity" } else { "-Infinity" }, out),
        Token::Str(bytes) => {
            scalar(std::str::from_utf8(bytes).map_err(|error| error.to_string())?, out)
        }
        Token::Bytes(bytes) => scalar(STANDARD.encode(bytes), out),
        Token::Time(time) => match jiff::Timestamp::from_microsecond(time.0) {
            Ok(time) => scalar(format_args!("{time}"), out),
            Err(_) => Err(format!("the time {} µs is outside the years -9999 to 9999", time.0)),
        },
        Token::List(len) => {
            out.push(b'[');
            for index in 0..len {
                separate(index, out);
                value(reader, out)?;
            }
            out.push(b']');
            Ok(())
        }
        Token::Map(len) => {
            out.push(b'{');
            for index in 0..len {
                separate(index, out);
                value(reader, out)?;
                out.push(b':');
                value(reader, out)?;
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

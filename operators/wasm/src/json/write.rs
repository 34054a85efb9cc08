//! Converts MessagePack to JSON for a guest.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use gale_tuple::{Reader, Token};
use serde::Serialize;

/// Beyond this, JavaScript would round an int as it parsed it.
const MAX_SAFE_INT: u64 = (1 << 53) - 1;

type Written = Result<(), Box<dyn std::error::Error>>;

pub fn one(packed: &[u8]) -> Result<String, String> {
    text(packed, |out| value(&mut Reader::new(packed), out))
}

/// Converts a sequence of MessagePack values to a JSON array.
pub fn all(packed: &[u8]) -> Result<String, String> {
    text(packed, |out| {
        let mut reader = Reader::new(packed);
        out.push(b'[');
        while !reader.rest().is_empty() {
            value(&mut reader, out)?;
            out.push(b',');
        }
        close(b']', out);
        Ok(())
    })
}

fn text(packed: &[u8], write: impl FnOnce(&mut Vec<u8>) -> Written) -> Result<String, String> {
    let mut out = Vec::with_capacity(packed.len() * 3 / 2 + 2);
    write(&mut out).map_err(|error| error.to_string())?;
    String::from_utf8(out).map_err(|error| error.to_string())
}

/// The recursion is bounded, because the depth of every row has been checked.
fn value(reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Written {
    match reader.token()? {
        Token::Null => scalar((), out),
        Token::Bool(value) => scalar(value, out),
        Token::Int(value) if value.unsigned_abs() <= MAX_SAFE_INT => scalar(value, out),
        Token::Int(value) => escape("int", &value.to_string(), out),
        Token::Float(value) if value.is_finite() => scalar(value, out),
        Token::Float(value) if value.is_nan() => escape("float", "NaN", out),
        Token::Float(value) => {
            escape("float", if value > 0.0 { "Infinity" } else { "-Infinity" }, out)
        }
        Token::Decimal(text) => escape("decimal", text, out),
        Token::Str(bytes) => scalar(str::from_utf8(bytes)?, out),
        Token::Bytes(bytes) => escape("bytes", &STANDARD.encode(bytes), out),
        Token::Time(time) => escape("time", &time.0.to_string(), out),
        Token::List(len) => {
            out.push(b'[');
            for _ in 0..len {
                value(reader, out)?;
                out.push(b',');
            }
            close(b']', out);
            Ok(())
        }
        Token::Map(len) => map(len, reader, out),
    }
}

fn map(len: usize, reader: &mut Reader<'_>, out: &mut Vec<u8>) -> Written {
    let is_escaped = has_dollar_key(len, *reader)?;
    out.extend_from_slice(if is_escaped { br#"{"$map":["# } else { b"{" });
    for _ in 0..len {
        out.extend(is_escaped.then_some(b'['));
        value(reader, out)?;
        out.push(if is_escaped { b',' } else { b':' });
        value(reader, out)?;
        out.extend_from_slice(if is_escaped { b"]," } else { b"," });
    }
    if is_escaped {
        close(b']', out);
    }
    close(b'}', out);
    Ok(())
}

fn has_dollar_key(len: usize, mut entries: Reader<'_>) -> Result<bool, gale_tuple::DecodeError> {
    for _ in 0..len {
        if matches!(entries.token()?, Token::Str([b'$', ..])) {
            return Ok(true);
        }
        entries.skip()?;
    }
    Ok(false)
}

fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}

fn escape(name: &str, text: &str, out: &mut Vec<u8>) -> Written {
    for piece in ["{\"$", name, "\":\"", text, "\"}"] {
        out.extend_from_slice(piece.as_bytes());
    }
    Ok(())
}

fn scalar(value: impl Serialize, out: &mut Vec<u8>) -> Written {
    Ok(serde_json::to_writer(out, &value)?)
}

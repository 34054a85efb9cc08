//! Tests of decoding and encoding messages. Files are tested through the `file` spout and bolt.

use gale_operator::Options;
use gale_tuple::abi::Input;
use gale_tuple::{EncodeRow, Field, Row, Type, Value};

use crate::{Decoding, Encoding, Format};

fn fields() -> Vec<Field> {
    vec![Field::new("a", Type::String), Field::new("n", Type::Int)]
}

fn decode(decoding: Decoding, message: &[u8]) -> Result<Vec<Value>, String> {
    let mut row = Vec::new();
    decoding.decoder(&fields()).message(Some(message), &(), &mut row)?;
    Ok(Row(&row).values().unwrap())
}

fn decoding(format: Format, with: &Value) -> Decoding {
    Decoding::read(&mut Options::new("socket", with), format, &[])
}

#[test]
fn confluent_framing_is_named_or_read_past() {
    for (format, text) in [(Format::Json, r#"{"a":"x","n":1}"#), (Format::Csv, "x,1")] {
        let framed = [b"\0\0\0\x01\x07", text.as_bytes()].concat();
        let framing = |framing: Value| {
            let with = Value::map([("framing", framing)]);
            decoding(format, &Value::Null).with_framing(&mut Options::new("kafka", &with))
        };
        let error = decode(framing(Value::Null), &framed).unwrap_err();
        assert!(error.contains("schema 263; `framing: confluent`"), "{error}");
        for message in [&framed, text.as_bytes()] {
            let row = decode(framing("confluent".into()), message);
            assert_eq!(row, Ok(vec!["x".into(), 1.into()]));
        }
    }
}

#[test]
fn a_message_in_utf16_is_decoded_though_its_bytes_are_all_ascii() {
    let orders: [(_, fn(u16) -> _); 2] =
        [("utf-16le", u16::to_le_bytes), ("utf-16be", u16::to_be_bytes)];
    for (name, bytes) in orders {
        for text in ["x,1", "\u{feff}x,1\n"] {
            let message = Vec::from_iter(text.encode_utf16().flat_map(bytes));
            let decoding = decoding(Format::Csv, &Value::map([("encoding", name.into())]));
            assert_eq!(decode(decoding, &message), Ok(vec!["x".into(), 1.into()]));
        }
    }
}

#[test]
fn a_message_of_empty_cells_is_a_row_of_nulls() {
    assert_eq!(decode(decoding(Format::Csv, &Value::Null), b","), Ok(vec![Value::Null; 2]));
}

#[test]
fn csv_for_the_network_is_guarded_only_on_request() {
    let (input, mut row) =
        (Input { source: "a".into(), stream: "default".into(), fields: fields() }, Vec::new());
    ("=A1", -1).encode_row(&mut row);
    for (raw, expected) in [(Value::Null, "=A1,-1\n"), (false.into(), "'=A1,-1\n")] {
        let (with, mut line) = (Value::map([("raw", raw)]), Vec::new());
        let encoding = Encoding::read(&mut Options::new("http", &with), Format::Csv).for_network();
        encoding.writer(std::slice::from_ref(&input)).write(0, Row(&row), &mut line).unwrap();
        assert_eq!(line, expected.as_bytes());
    }
}

#[test]
fn a_time_format_for_a_field_that_is_no_time_is_refused() {
    for (name, cause) in [("n", "is of the type `int`"), ("at", "is not under `emits`")] {
        let with = Value::map([("time_format", Value::map([(name, "unix".into())]))]);
        let problem = decoding(Format::Json, &with).fields(Some(&fields())).unwrap_err();
        assert!(problem.message.contains(cause), "{problem:?}");
    }
}

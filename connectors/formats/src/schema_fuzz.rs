//! Seeded damage to records of Avro and Protobuf, and to Avro's files. Each must give a sound row
//! or an error.

use fastrand::Rng;
use gale_operator::Options;
use gale_tuple::abi::Input;
use gale_tuple::{Field, MAX_DEPTH, Row, Type, Value, check_row, write};

use crate::avro::container::{self, ContainerReader};
use crate::{Decoder, Decoding, Encoding, Format, json_read};

const AVRO: &str = r#"{ "type": "record", "name": "A", "fields": [
  { "name": "n", "type": "long" },
  { "name": "text", "type": ["null", "string"] },
  { "name": "list", "type": { "type": "array", "items": "double" } },
  { "name": "names", "type": { "type": "map", "values": { "type": "enum", "name": "E", "symbols": ["X", "Y"] } } },
  { "name": "next", "type": ["null", "A"] } ] }"#;

#[cfg(feature = "protobuf")]
const PROTO: &str = r#"syntax = "proto3"; enum E { X = 0; Y = 1; }
message A { sint64 n = 1; optional string text = 2; repeated double list = 3; map<string, E> names = 4; A next = 5; }"#;

const RECORD: &str = r#"{"n":-300,"text":"é","list":[0.5,2.5],"names":{"a":"Y"},
  "next":{"n":0,"text":null,"list":[],"names":{},"next":null}}"#;

/// A decoder of whole records, the row of [`RECORD`], and that record in the format.
fn prepare(format: Format, schema: &str) -> (Decoder, Vec<u8>, Vec<u8>) {
    let schema = Value::map([("a", schema.into())]);
    let with = Value::map([
        ("schema", schema),
        ("whole", "doc".into()),
        ("pick", Value::map([("doc", "$".into())])),
    ]);
    let (options, fields) = (&mut Options::new("test", &with), [Field::any("doc")]);
    let (mut row, mut record) = (Vec::new(), Vec::new());
    write::list(&mut row, 1);
    json_read::value(RECORD, Type::Any, MAX_DEPTH, &mut row).unwrap();
    let inputs = [Input { fields: fields.to_vec(), ..Input::default() }];
    Encoding::read(options, format)
        .with_schema(options)
        .writer(&inputs)
        .write_message(0, Row(&row), &mut record)
        .ok();
    (Decoding::read(options, format, &[]).with_schema(options).decoder(&fields), row, record)
}

fn damaged(rng: &mut Rng, sound: &[u8]) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=bytes.len());
        let end = rng.usize(at..=bytes.len().min(at + 2));
        let byte =
            if rng.bool() { rng.u8(..) } else { rng.choice([0, 1, 2, 0x7f, 0x80, 0xff]).unwrap() };
        bytes.splice(at..end, vec![byte; rng.choice([0, 1, 1, 9]).unwrap()]);
    }
    bytes
}

fn check_messages(format: Format, schema: &str) {
    let ((mut decoder, row, record), mut rng, mut out) =
        (prepare(format, schema), Rng::with_seed(1), Vec::new());
    decoder.message(Some(&record), &(), &mut out).unwrap();
    assert_eq!(Row(&out).values(), Row(&row).values());
    for _ in 0..30_000 {
        let bytes = damaged(&mut rng, &record);
        out.clear();
        match decoder.message(Some(&bytes), &(), &mut out) {
            Ok(()) => {
                assert_eq!(check_row(&out, &[Field::any("doc")]).ok(), Some(out.len()), "{bytes:?}")
            }
            Err(_) => assert!(out.is_empty()),
        }
    }
}

#[test]
fn damaged_avro_gives_a_sound_row_or_an_error() {
    check_messages(Format::Avro, AVRO);
}

#[cfg(feature = "protobuf")]
#[test]
fn damaged_protobuf_gives_a_sound_row_or_an_error() {
    check_messages(Format::Protobuf, PROTO);
}

#[test]
fn a_damaged_avro_file_gives_sound_rows_or_an_error() {
    let ((decoder, _, record), mut rng) = (prepare(Format::Avro, AVRO), Rng::with_seed(1));
    let file = [container::header(AVRO), container::block(&record.repeat(3), 3).unwrap()].concat();
    let count_rows = |bytes: &[u8]| {
        let (mut reader, mut count) = (ContainerReader::open(bytes, decoder.clone(), None)?, 0);
        while let Some(records) = reader.next_block()? {
            for _ in 0..records {
                let mut out = Vec::new();
                let is_row = reader.next_record(&(), &mut out)?.is_ok();
                assert_eq!(check_row(&out, &[Field::any("doc")]).is_ok(), is_row);
                count += 1;
            }
        }
        std::io::Result::Ok(count)
    };
    assert_eq!(count_rows(&file).unwrap(), 3);
    for _ in 0..3000 {
        let bytes = damaged(&mut rng, &file);
        assert!(count_rows(&bytes).is_err() || count_rows(&bytes).unwrap() == 3, "{bytes:?}");
    }
}

#[test]
fn a_few_bytes_cannot_claim_a_record_without_end() {
    let nulls = r#"{ "type": "array", "items": "null" }"#;
    let endless = r#"{ "type": "record", "name": "A", "fields": [{ "name": "a", "type": "A" }] }"#;
    for (schema, cause) in [(nulls, "the limit for a tuple"), (endless, "128")] {
        let error = prepare(Format::Avro, schema).0.message(
            Some(b"\xfe\xff\xff\xff\xff\xff\x7f"),
            &(),
            &mut Vec::new(),
        );
        assert!(error.as_ref().unwrap_err().contains(cause), "{error:?}");
    }
}

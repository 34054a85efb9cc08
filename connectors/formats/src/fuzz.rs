//! Seeded fuzzing of the parsers that are Gale's own. `FUZZ_SEED` draws other inputs, and
//! `FUZZ_ROUNDS` more of them.

use fastrand::Rng;
use gale_operator::Options;
use gale_tuple::{Field, Reader, Type, Value, check_row};

use crate::csv::cells::{Cells, Dialect};
use crate::csv::numbers;
use crate::json::pick::JsonPicker;
use crate::{Decoding, Format, Framer, json_read, json_records, json_write, pick, times};

const FRAGMENTS: [&str; 42] = [
    "\"",
    "\"\"",
    ",",
    ";",
    "\t",
    "\n",
    "\r",
    "\r\n",
    " ",
    "\\",
    "\\u",
    "d83d",
    "{",
    "}",
    "[",
    "]",
    ":",
    "-",
    "+",
    ".",
    "/",
    "0",
    "1",
    "12",
    "2020",
    "e",
    "T",
    "Z",
    "é",
    "٣",
    "\u{feff}",
    "\0",
    "null",
    "true",
    "NaN",
    "Infinity",
    "a",
    "Apr",
    "pm",
    "$",
    "\u{a0}",
    "99999999999999999999",
];

const SAMPLES: [(Format, &str); 5] = [
    (
        Format::Csv,
        "Title\n\na,n,at,x\n\"x,\n\"\"y\",\"1,234.5\",3 Apr 2020 1:02:03.5 pm +02:00,[1]\nz,2,25/04/2020,{}\n",
    ),
    (Format::Tsv, "a\tn\tat\td\r\né\t1,5\t2020-04-03T01:02:03Z\t7,50\r\n"),
    (
        Format::JsonLines,
        "{\"a\":\"\\u00e9\",\"n\":1e2,\"at\":\"10/Oct/2000:13:55:36 -0700\",\"x\":{\"k\":[1,null,{}]}}\n{}\n",
    ),
    (Format::Json, "[{\"a\":\"]\\\"\",\"x\":[[],true]},\n {\"n\":-0.5,\"d\":\"7.50\"}]"),
    (Format::Lines, "one\r\ntwo"),
];

fn each_round(usual: u64, mut round: impl FnMut(&mut Rng)) {
    let number = |name| std::env::var(name).ok().and_then(|it| it.parse().ok());
    let mut rng = Rng::with_seed(number("FUZZ_SEED").unwrap_or(1));
    (0..number("FUZZ_ROUNDS").unwrap_or(usual)).for_each(|_| round(&mut rng));
}

fn noise(rng: &mut Rng, most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| rng.choice(FRAGMENTS).unwrap()).collect()
}

fn damaged(rng: &mut Rng, sample: &str) -> Vec<u8> {
    let mut bytes = Vec::from(sample);
    for _ in 0..rng.u8(..4) {
        let start = rng.usize(..=bytes.len());
        let new = if rng.u8(..8) == 0 { vec![rng.u8(..)] } else { noise(rng, 2).into() };
        bytes.splice(start..bytes.len().min(start + rng.usize(..4)), new);
    }
    bytes
}

#[test]
fn any_file_gives_rows_that_fit_their_fields_or_errors() {
    let all = [
        ("a", Type::String),
        ("n", Type::Float),
        ("at", Type::Time),
        ("x", Type::Any),
        ("d", Type::Decimal),
    ]
    .map(|(name, holds)| Field::new(name, holds));
    let (mut rows, mut errors) = (0, 0);
    each_round(30_000, |rng| {
        let (format, sample) = rng.choice(SAMPLES).unwrap();
        let with = Value::map([("invalid_text", rng.bool().then_some("replace").into())]);
        let (bytes, mut options) = (damaged(rng, sample), Options::new("file", &with));
        let decoding = Decoding::read(&mut options, format, &[]).with_header(&mut options);
        let fields = decoding
            .fields(Some(&all[..if format == Format::Lines { 1 } else { all.len() }]))
            .unwrap();
        let mut decoder = decoding.decoder(&fields);
        let Ok(Some(start)) = decoder.learn(&bytes, false, [true; 2]) else { return };
        let rest = &bytes[start.offset..];
        for frame in start.framer.all(rest, true).flatten() {
            let mut row = Vec::new();
            match decoder.record(&rest[frame.record], &(), &mut row) {
                Ok(true) => {
                    assert_eq!(check_row(&row, &fields), Ok(row.len()), "{}", bytes.escape_ascii());
                    rows += 1;
                }
                other => {
                    assert!(row.is_empty());
                    errors += u32::from(other.is_err());
                }
            }
        }
    });
    assert!(rows > errors && errors > rows / 10, "{rows} rows and {errors} errors");
}

#[test]
fn a_record_that_is_found_early_is_the_one_that_the_whole_file_has() {
    let dialect = Dialect { delimiter: b',', quote: Some(b'"'), is_spaced: false };
    each_round(10_000, |rng| {
        let (format, sample) = rng.choice(SAMPLES).unwrap();
        let bytes = damaged(rng, sample);
        let framer = match format {
            Format::Csv | Format::Tsv => Framer::Csv { newline: b'\n', dialect },
            Format::Lines => Framer::Lines { newline: b'\n' },
            _ => Framer::of_json(&bytes),
        };
        let whole: Vec<_> = framer.all(&bytes, true).collect();
        let early: Vec<_> = framer.all(&bytes[..rng.usize(..=bytes.len())], false).collect();
        assert!(whole.starts_with(&early), "{}", bytes.escape_ascii());
    });
}

#[test]
fn any_cells_read_back_as_they_were_quoted() {
    let dialect = Dialect { delimiter: b';', quote: Some(b'"'), is_spaced: false };
    each_round(10_000, |rng| {
        let texts: Vec<String> = (0..rng.u8(1..5)).map(|_| noise(rng, 4)).collect();
        let record =
            Vec::from_iter(texts.iter().map(|it| format!("\"{}\"", it.replace('"', "\"\""))))
                .join(";");
        let (file, mut cells) = (format!("{record}\nnext"), Cells::default());
        let frame = Framer::Csv { newline: b'\n', dialect }.next(file.as_bytes(), true, false);
        assert_eq!(frame.unwrap().unwrap().record, 0..record.len());
        cells.split(&record, dialect).unwrap();
        assert_eq!(cells.texts(&record), texts);
    });
}

fn any_json(rng: &mut Rng, depth: u8) -> serde_json::Value {
    match rng.u8(..if depth == 0 { 5 } else { 7 }) {
        0 => serde_json::Value::Null,
        1 => rng.bool().into(),
        2 => (rng.i64(..) >> rng.u8(..64)).into(),
        3 => f64::from_bits(rng.u64(..)).into(),
        4 => noise(rng, 4).into(),
        5 => (0..rng.u8(..20)).map(|_| any_json(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (noise(rng, 2), any_json(rng, depth - 1))).collect(),
    }
}

#[test]
fn any_json_means_what_it_does_to_serde() {
    each_round(3_000, |rng| {
        let values: Vec<_> = (0..3).map(|_| any_json(rng, 2)).collect();
        let array = if rng.bool() {
            serde_json::to_vec_pretty(&values)
        } else {
            serde_json::to_vec(&values)
        }
        .unwrap();
        let through_gale = |record: &[u8]| {
            let (mut encoded, mut json) = (Vec::new(), Vec::new());
            json_read::value(str::from_utf8(record).unwrap().trim(), Type::Any, 9, &mut encoded)
                .unwrap();
            json_write::value(&mut Reader::new(&encoded), &mut json).unwrap();
            serde_json::from_slice::<serde_json::Value>(&json).unwrap()
        };
        assert_eq!(
            Vec::from_iter(json_records(&array).unwrap().into_iter().map(through_gale)),
            values
        );
    });
}

#[test]
fn a_time_is_the_same_in_each_spelling_and_noise_is_only_refused() {
    let patterns = [
        "%Y/%m/%d %H:%M:%S",
        "%d.%m.%Y %-H:%M:%S",
        "%a, %d %b %Y %T GMT",
        "%B %-d, %Y %-I:%M:%S %p",
        "%d/%b/%Y:%T %z",
    ];
    let times = times::TimeOptions::read(&mut Options::new("file", &Value::Null)).of_field("at");
    each_round(20_000, |rng| {
        let time = jiff::Timestamp::from_second(rng.i64(-5_000_000_000..9_000_000_000)).unwrap();
        let text = time.strftime(rng.choice(patterns).unwrap()).to_string();
        assert_eq!(times.parse(&text).map(|it| it.0), Ok(time.as_microsecond()), "{text}");
        times.parse(&String::from_utf8_lossy(&damaged(rng, &text))).ok();
        let text = noise(rng, 6);
        times.parse(&text).ok();
        numbers::NumberStyle::default().plain(&text).ok();
        let with = Value::map([("pick", Value::map([("a", text.into())]))]);
        assert_eq!(pick::read(&mut Options::new("file", &with), true, &[]).len(), 1);
    });
}

#[test]
fn the_quick_ways_agree_with_the_general_ones() {
    let mut options = Options::new("file", &Value::Null);
    let (times, decoding) = (
        times::TimeOptions::read(&mut options).of_field("at"),
        Decoding::read(&mut options, Format::Json, &[]),
    );
    let (mut picker, mut quick) =
        (JsonPicker::new(&decoding.decoder(&["a", "é", "b"].map(Field::any)).wanted), 0);
    each_round(40_000, |rng| {
        let record =
            damaged(rng, r#"{"a":"a longer text, é", "é" : -0.50,"c":null,"b":10,"a":true} "#);
        let record = String::from_utf8_lossy(&record);
        if picker.find_flat(&record).is_some() {
            let found = [0, 1, 2].map(|field| picker.get(&record, field));
            assert_eq!(picker.find_any(&record), Ok(()), "{record}");
            assert_eq!([0, 1, 2].map(|field| picker.get(&record, field)), found);
            quick += 1;
        }
        let mut time = Vec::from(
            rng.choice([
                "2020-02-29T23:59:59Z",
                "0001-10-30 10:00:00.123",
                "9999-12-31T00:50:09.000001Z",
            ])
            .unwrap(),
        );
        for _ in 0..rng.u8(..3) {
            let at = rng.usize(..time.len());
            time[at] = rng.choice(*b"0123456789-: TZ").unwrap();
        }
        let time = str::from_utf8(&time).unwrap();
        assert_eq!(times.parse(time), times.parse_any(time));
    });
    assert!(quick > 0);
}

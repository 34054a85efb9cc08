//! Reading and writing CSV through the `file` spout and bolt.

use std::fs;
use std::path::Path;

use gale_operator::testing::{Component, Drained, drain, feed};
use gale_operator::{Fault, Next, Role};
use gale_tuple::{Decimal, Time, Type, Value};

use crate::{fields, kind};

pub type Options<'a> = &'a [(&'a str, Value)];

const AB: &[(&str, Type)] = &[("a", Type::Any), ("b", Type::Int)];

/// 31 December 9999.
const LAST_DAY: i64 = 253_402_214_400_000_000;

pub fn component(path: &Path, options: Options<'_>) -> Component {
    Component::with(options.iter().cloned().chain([("path", path.to_str().unwrap().into())]))
}

pub async fn read(
    name: &str,
    text: impl AsRef<[u8]>,
    options: Options<'_>,
    emits: &[(&str, Type)],
) -> Result<Drained, Fault> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    let component =
        Component { emits: Some(fields(emits)), ..component(&folder.path().join(name), options) };
    drain(&mut *component.spout(&*kind(Role::Spout, "file")).await?, 100).await
}

pub async fn write(
    path: &Path,
    options: Options<'_>,
    input: &[(&str, Type)],
    rows: &[Vec<Value>],
) -> Result<String, Fault> {
    let component = Component { input: fields(input), ..component(path, options) };
    feed(&mut *component.bolt(&*kind(Role::Bolt, "file")).await?, rows).await?;
    Ok(fs::read_to_string(path).unwrap())
}

fn ab(a: impl Into<Value>, b: impl Into<Value>) -> Vec<Value> {
    vec![a.into(), b.into()]
}

#[tokio::test]
async fn the_ways_to_write_one_table_give_the_same_tuples() {
    let columns = ("columns", Value::List(vec!["b".into(), "a".into()]));
    let cases: [(&str, &str, Options<'_>); 7] = [
        ("t.csv", "a,b\n007,1\n  \nx y,\n", &[]),
        ("t.csv", "\u{feff}\"B\", A ,c\r\n\r\n 1.0 ,\"007\",\r\n\"\",x y,z", &[]),
        ("t.tsv", "a\tb\n007\t1\nx y\t\n", &[]),
        (
            "t.txt",
            "a;b\n'007';1\nx y;\n",
            &[("format", "csv".into()), ("delimiter", ";".into()), ("quote", "'".into())],
        ),
        ("t.csv", "007,1\nx y,\n", &[("header", false.into())]),
        ("t.csv", "1,007\n,x y\n", std::slice::from_ref(&columns)),
        ("t.csv", "n,n\n1,007\n,x y\n", &[columns.clone(), ("header", true.into())]),
    ];
    for (name, text, options) in cases {
        let found =
            read(name, text, &[options, &[("repeat", 2.into())]].concat(), AB).await.unwrap();
        let once = [ab("007", 1), ab("x y", Value::Null)];
        assert_eq!(
            (found.rows, found.unreadable),
            ([once.clone(), once].concat(), vec![]),
            "{text:?}"
        );
    }
}

#[tokio::test]
async fn a_bad_record_is_a_dead_letter_with_its_bytes_place_and_cause() {
    let found = read(
        "t.csv",
        b"a,b\nx,1,2\n\"x\ny\",z\n5\" nail,1\n\"x\"y,1\n\x81,1\n\"open,1\nx,2\n",
        &[],
        AB,
    )
    .await
    .unwrap();
    assert_eq!(found.rows, [ab("5\" nail", 1), ab("x", 2)]);
    let expected: [(&[u8], &str, &str); 5] = [
        (b"x,1,2", ":2", "it has 3 cells, and not 2"),
        (b"\"x\ny\",z", ":3", "field `b`: expected int, found \"z\""),
        (b"\"x\"y,1", ":6", "text follows the closing quote"),
        (b"\x81,1", ":7", "not UTF-8: byte 1 is 0x81"),
        (b"\"open,1", ":8", "a quote is never closed"),
    ];
    assert_eq!(found.unreadable.len(), expected.len());
    for (letter, (raw, line, cause)) in found.unreadable.iter().zip(expected) {
        assert!(
            letter.raw == raw
                && letter.origin.as_ref().unwrap().ends_with(line)
                && letter.error.contains(cause),
            "{letter:?}"
        );
    }
    for (header, help) in [("a~b", "set `delimiter`"), ("a,b,a", "has `a` twice")] {
        assert!(read("t.csv", header, &[], AB).await.unwrap_err().to_string().contains(help));
    }
}

#[tokio::test]
async fn times_are_read_in_their_format_and_zone() {
    let (format, oslo) =
        (|text: &str| ("time_format", Value::from(text)), ("timezone", Value::from("Europe/Oslo")));
    let cases = [
        ("2000-01-02 03:04:05", vec![], Some(946_782_245_000_000)),
        ("2000-01-02T03:04:05.25+02:00", vec![oslo.clone()], Some(946_775_045_250_000)),
        ("2000-01-02", vec![oslo.clone()], Some(946_767_600_000_000)),
        ("Jan 2 2000", vec![format("%b %d %Y"), oslo], Some(946_767_600_000_000)),
        ("946782245.000001", vec![format("unix")], Some(946_782_245_000_001)),
        ("-1500", vec![format("unix_ms")], Some(-1_500_000)),
        ("1.700000000123E9", vec![format("unix")], Some(1_700_000_000_123_000)),
        ("1700000000123456789", vec![format("unix_ns")], Some(1_700_000_000_123_456)),
        ("-1", vec![format("unix_ns")], Some(-1)),
        ("1700000000.648", vec![format("%s.%f")], Some(1_700_000_000_648_000)),
        ("@1700000000.648", vec![format("@%s%.f")], Some(1_700_000_000_648_000)),
        ("2000-01-02T03:04:05Z", vec![format("unix_ms")], Some(946_782_245_000_000)),
        ("2000-01-02T03:04:05Z", vec![format("%d/%m/%Y")], Some(946_782_245_000_000)),
        ("2000-01-13", vec![format("%Y-%d-%m")], None),
        ("9999-12-31", vec![], Some(LAST_DAY)),
        ("31 Dec 9999", vec![("timezone", "-05:00".into())], Some(LAST_DAY + 18_000_000_000)),
        ("31/12/9999 +0000", vec![format("%d/%m/%Y %z")], Some(LAST_DAY)),
        ("253402300799", vec![format("%s")], Some(LAST_DAY + 86_399_000_000)),
        ("946782245000", vec![format("unix")], None),
        ("946782245", vec![], None),
        ("03/04/2020", vec![], None),
        ("03/04/20", vec![format("%d/%m/%Y")], None),
    ];
    for (text, options, expected) in cases {
        let json = if text.parse::<f64>().is_ok() { text.into() } else { format!("{text:?}") };
        for (name, file) in
            [("t.csv", format!("at\n{text}")), ("t.jsonl", format!("{{\"at\":{json}}}"))]
        {
            let found = read(name, file, &options, &[("at", Type::Time)]).await.unwrap();
            assert_eq!(
                found.rows.concat(),
                Vec::from_iter(expected.map(|it| Time(it).into())),
                "{text}"
            );
            assert_eq!(found.unreadable.len(), usize::from(expected.is_none()));
        }
    }
}

#[tokio::test]
async fn what_it_writes_reads_back_the_same_from_any_position() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let input = [
        ("a,\n\"", Type::String),
        ("f", Type::Float),
        ("at", Type::Time),
        ("d", Type::Decimal),
        ("b", Type::Bytes),
        ("l", Type::List),
        ("t", Type::Bool),
    ];
    let row = |_| {
        let text: String = (0..rng.u8(..5))
            .map(|_| rng.choice(["\n", "\r", "\"", ",", " ", "=", "🐳"]).unwrap())
            .collect();
        let list = Value::List(vec![text.clone().into(), 1.into()]);
        let values = [
            text.into(),
            (rng.f64() - 0.5).into(),
            Time(rng.i64(..) >> rng.u8(..16)).into(),
            Value::Decimal(Decimal::new(rng.i128(..) >> rng.u8(2..128), rng.u8(..=38))),
            Value::Bytes(vec![rng.u8(..)]),
            list,
            rng.bool().into(),
        ];
        values.map(|value| if rng.u8(..8) == 0 { Value::Null } else { value }).to_vec()
    };
    let (rows, path): (Vec<_>, _) = ((0..300).map(row).collect(), folder.path().join("t.csv"));
    write(&path, &[("raw", true.into())], &input, &rows).await.unwrap();

    let (mut reader, mut found) =
        (Component { emits: Some(fields(&input)), ..component(&path, &[]) }, Drained::default());
    let mut has_ended = false;
    while !has_ended {
        let (mut spout, wanted) =
            (reader.spout(&*kind(Role::Spout, "file")).await.unwrap(), found.rows.len() + 1);
        while !has_ended && found.rows.len() < wanted {
            has_ended = found.pull(&mut *spout, rng.usize(1..4)).await.unwrap() == Next::Ended;
        }
        reader.saved = spout.positions();
    }
    assert_eq!((found.rows, found.unreadable), (rows, vec![]));
}

#[tokio::test]
async fn text_stays_text_in_a_spreadsheet_and_rows_go_only_under_their_own_header() {
    let (folder, append) = (tempfile::tempdir().unwrap(), [("if_exists", Value::from("append"))]);
    let path = folder.path().join("t.csv");
    let rows = [ab("=1+1", -1), ab(" @x,y", Value::Null), ab("", 2)];
    let first = write(&path, &[], AB, &rows).await.unwrap();
    assert_eq!(first, "a,b\n'=1+1,-1\n\"' @x,y\",\n\"\",2\n");
    assert_eq!(
        write(&path, &append, AB, &[ab("-1+x", 3), ab("-1.5", 4)]).await.unwrap(),
        first + "'-1+x,3\n-1.5,4\n"
    );
    let error = write(&path, &append, &AB[..1], &[]).await.unwrap_err();
    assert!(error.to_string().contains("does not begin with the header `a`"), "{error}");
}

#[tokio::test]
async fn no_number_is_guarded_as_a_formula_and_no_row_of_spaces_is_lost() {
    let numbers = ["-5", "+1.5e3", "-.5", "-1E-7", "+4712345678", "-1 234.50", " -5", "-5%"];
    let formulas = ["-", "+1+1", "-1e+A1", "\t-5", "+1 555 0100"];
    let rows = Vec::from_iter(
        numbers.iter().chain(&formulas).chain(&[" "]).map(|it| vec![Value::from(*it)]),
    );
    let (folder, input) = (tempfile::tempdir().unwrap(), [("a", Type::String)]);
    let written = write(&folder.path().join("t.csv"), &[], &input, &rows).await.unwrap();
    assert_eq!(written, format!("a\n{}\n'{}\n\" \"\n", numbers.join("\n"), formulas.join("\n'")));
}

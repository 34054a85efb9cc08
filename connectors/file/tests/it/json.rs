//! Reading JSON and JSON Lines through the `file` spout.

use gale_tuple::{MAX_DEPTH, Time, Type, Value};

use crate::csv::{Options, read, write};
use crate::file_spout::unreadable;

const N: &[(&str, Type)] = &[("n", Type::Int)];

fn pick(paths: &[(&str, &str)]) -> [(&'static str, Value); 1] {
    [("pick", Value::map(paths.iter().map(|&(name, path)| (name, path.into()))))]
}

pub fn decimal(text: &str) -> Value {
    Value::Decimal(text.parse().unwrap())
}

/// What a field of this type makes of one JSON value.
async fn field(json: &str, holds: Type, options: Options<'_>) -> Result<Value, String> {
    let mut found =
        read("a.jsonl", format!("{{\"v\":{json}}}"), options, &[("v", holds)]).await.unwrap();
    found.rows.concat().pop().ok_or_else(|| found.unreadable.remove(0).error)
}

#[tokio::test]
async fn a_json_file_is_an_array_or_values_one_after_another() {
    for text in [
        "\u{feff}[\r\n {\"n\": 1, \"s\": \"]\\\"}\"},\r\n {\"n\":\n2}\r\n]\r\n",
        "{\"n\":1}\n{\n \"n\": 2\n}",
    ] {
        let found = read("a.json", text, &[], N).await.unwrap();
        assert_eq!((found.rows, found.unreadable), (vec![vec![1.into()], vec![2.into()]], vec![]));
    }
    let found = read("a.json", "[\n{\"n\":1},\n{\"n\":x},\n7,{\"n\":2}]", &[], N).await.unwrap();
    assert_eq!(
        (found.rows.len(), Vec::from_iter(unreadable(&found).iter().map(|it| it.0))),
        (2, vec!["3", "4"])
    );
    for (text, cause) in [("[{\"n\":1},", "cut short"), ("[{\"n\":1}] x", "text follows")] {
        assert!(read("a.json", text, &[], N).await.unwrap_err().to_string().contains(cause));
    }
}

#[tokio::test]
async fn pick_reaches_into_a_record_and_beside_it() {
    let paths = pick(&[
        ("deep", "a.b[1]"),
        ("odd", "$[\"x.y\"]"),
        ("a", "a"),
        ("none", "a.b[7].c"),
        ("line", "$line"),
    ]);
    let emits = ["deep", "odd", "a", "none", "line"].map(|name| (name, Type::Any));
    let found =
        read("a.jsonl", "\n{\"x.y\":true,\"a\":{\"b\":[1,2.5]}}", &paths, &emits).await.unwrap();
    let a = Value::map([("b", vec![1.into(), 2.5.into()].into())]);
    assert_eq!(found.rows, [[2.5.into(), true.into(), a, Value::Null, 2.into()]]);
}

#[tokio::test]
async fn records_whose_fields_come_and_go_pass_through_whole() {
    let text = "{\"z\":1,\"a\":{\"b\":[null,1.0,\"é\\n\"]}}\n{}\n{\"big\":9007199254740993}\n[1]\n";
    let (doc, folder) = ([("doc", Type::Any)], tempfile::tempdir().unwrap());
    let rows = read("a.jsonl", text, &pick(&[("doc", "$")]), &doc).await.unwrap().rows;
    let written =
        write(&folder.path().join("b.jsonl"), &[("whole", "doc".into())], &doc, &rows).await;
    assert_eq!(written.unwrap(), text);
}

#[tokio::test]
async fn nesting_past_the_limit_is_a_dead_letter() {
    let nested = |depth: usize| format!("{{\"n\":{}{}}}\n", "[".repeat(depth), "]".repeat(depth));
    let text = [MAX_DEPTH - 1, MAX_DEPTH + 1, 1_000_000].map(nested).concat();
    let found = read("a.jsonl", text, &[], &[("n", Type::Any)]).await.unwrap();
    let letters = unreadable(&found);
    assert!(
        found.rows.len() == 1
            && letters.len() == 2
            && letters.iter().all(|it| it.1.contains("deep")),
        "{letters:?}"
    );
}

#[tokio::test]
async fn a_number_with_no_type_is_a_decimal_only_if_an_int_or_a_float_would_change_it() {
    for (json, expected) in [
        ("-9223372036854775808", Value::from(i64::MIN)),
        ("7.50", 7.5.into()),
        ("0.0", 0.0.into()),
        ("1E22", 1e22.into()),
        ("0.30000000000000004", (0.1 + 0.2).into()),
        ("1.500000000000000000000000", 1.5.into()),
        ("5e-324", 5e-324.into()),
    ] {
        assert_eq!(field(json, Type::Any, &[]).await, Ok(expected), "{json}");
    }
    let wide = [
        "17000000000000000001",
        "100000000000000000000",
        "-12345678901234567.89",
        "0.123456789012345678",
        "9007199254740993.0",
        "3e-324",
        "1e-400",
        "1e99990",
        &"7".repeat(300),
    ];
    for json in wide {
        assert_eq!(field(json, Type::Any, &[]).await, Ok(decimal(json)));
    }
    let (text, folder) =
        (format!("{{\"a\":{{\"b\":[{}]}}}}\n", wide.join(",")), tempfile::tempdir().unwrap());
    for holds in [Type::Any, Type::Map] {
        let (doc, path) = ([("doc", holds)], folder.path().join(format!("{holds}.jsonl")));
        let rows = read("a.jsonl", &text, &pick(&[("doc", "$")]), &doc).await.unwrap().rows;
        assert_eq!(write(&path, &[("whole", "doc".into())], &doc, &rows).await.unwrap(), text);
    }
}

#[tokio::test]
async fn a_declared_type_takes_a_number_with_or_without_quotes_and_drops_no_digit() {
    let padded = format!("1.5{}", "0".repeat(37));
    let cases: [(Type, &str, Result<Value, &str>); 18] = [
        (Type::Decimal, "7.50", Ok(decimal("7.50"))),
        (Type::Decimal, "-12", Ok(decimal("-12"))),
        (Type::Decimal, "1.50E3", Ok(decimal("1500"))),
        (Type::Decimal, &padded, Ok(decimal("1.5"))),
        (Type::Decimal, "1e38", Err("more than the 38 digits")),
        (Type::Decimal, "NaN", Err("expected decimal, found NaN")),
        (Type::Int, "9007199254740993", Ok(9_007_199_254_740_993_i64.into())),
        (Type::Int, "-9223372036854775808.0", Ok(i64::MIN.into())),
        (Type::Int, "7.50", Err("expected int, found 7.50")),
        (Type::Int, "17000000000000000001", Err("declare it `decimal`")),
        (Type::Float, "7.50", Ok(7.5.into())),
        (Type::Float, "0.123456789012345678", Ok(0.123_456_789_012_345_68.into())),
        (Type::Float, "123456789012345680000", Ok(1.234_567_890_123_456_8e20.into())),
        (Type::Float, "18446744073709551616", Ok(2f64.powi(64).into())),
        (Type::Float, "9007199254740993", Err("a float would change the integer")),
        (Type::Float, "1e400", Err("too large for a float")),
        (Type::Float, "-Infinity", Ok(f64::NEG_INFINITY.into())),
        (Type::String, "-17000000000000000001.50e0", Ok("-17000000000000000001.50e0".into())),
    ];
    for (holds, number, expected) in cases {
        let csv = read("a.csv", format!("v\n{number}\n"), &[], &[("v", holds)]).await.unwrap();
        assert_eq!(csv.rows.concat().pop(), expected.clone().ok(), "{number} in CSV");
        for json in [number.into(), format!("\"{number}\"")] {
            match (field(&json, holds, &[]).await, &expected) {
                (Err(error), Err(cause)) => assert!(error.contains(cause), "{json}: {error}"),
                (found, expected) => assert_eq!(found, expected.clone().map_err(Into::into)),
            }
        }
    }
    assert_eq!(field("\" +007.50\"", Type::Decimal, &[]).await, Ok(decimal("7.50")));
    assert!(field("\"1,234\"", Type::Float, &[]).await.unwrap_err().contains("found \"1,234\""));
}

#[tokio::test]
async fn the_bare_words_of_python_are_floats_but_only_where_a_value_may_stand() {
    let text = r#"{"x": NaN, "not": Infinity, "in": {"all": [-Infinity, "é\" NaN", Infinity]}}"#;
    let emits = [("x", Type::Float), ("all", Type::List)];
    let found = read("a.json", text, &pick(&[("all", "in.all")]), &emits).await.unwrap();
    let all = vec![f64::NEG_INFINITY.into(), "é\" NaN".into(), f64::INFINITY.into()];
    assert!(found.rows[0][0].as_float().unwrap().is_nan() && found.rows[0][1] == all.into());
    for wrong in ["1NaN", "NaN1", "-NaN", "{NaN:1}", "Nan", "[NaN,]"] {
        assert!(field(wrong, Type::Any, &[]).await.unwrap_err().contains("bad JSON"), "{wrong}");
    }
}

#[tokio::test]
async fn a_bad_character_names_the_option_that_replaces_it() {
    let cases: [(&str, &[u8], Type, Value); 7] = [
        ("a.jsonl", br#"{"v":"cut \ud83d"}"#, Type::String, "cut \u{fffd}".into()),
        (
            "a.jsonl",
            br#"{"v":"\uDC33\ud83d\ud83d\udc33\\ud83d"}"#,
            Type::Any,
            "\u{fffd}\u{fffd}🐳\\ud83d".into(),
        ),
        ("a.jsonl", br#"{"\ud83d":1,"v":[]}"#, Type::List, Value::List(Vec::new())),
        ("a.csv", b"v\n[\"\\ud83d\"]\n", Type::List, vec!["\u{fffd}".into()].into()),
        ("a.csv", b"v\n\xc3\xa9\xe9\n", Type::String, "é\u{fffd}".into()),
        ("a.log", b"caf\xc3\xa9\ncaf\xe9\n", Type::String, "caf\u{fffd}".into()),
        ("a.log", b"\xff\xfea\0\0\xd8\n\0", Type::String, "a\u{fffd}".into()),
    ];
    for (name, bytes, holds, expected) in cases {
        let error = &read(name, bytes, &[], &[("v", holds)]).await.unwrap().unreadable[0].error;
        assert!(
            error.contains("`invalid_text: replace`") && !error.contains("`encoding`"),
            "{error}"
        );
        let replace = [("invalid_text", "replace".into())];
        let found = read(name, bytes, &replace, &[("v", holds)]).await.unwrap();
        assert_eq!((found.rows.last(), found.unreadable.len()), (Some(&vec![expected]), 0));
    }
}

#[tokio::test]
async fn an_object_around_the_records_is_not_taken_for_a_record_that_lacks_its_fields() {
    let text = r#"{"page":1,"data":[{"n":1},{"n":2}]} {"data":[{"other":1}]}"#;
    let found = read("a.json", text, &[], N).await.unwrap();
    assert_eq!(found.rows, [[Value::Null]]);
    assert!(found.unreadable[0].error.contains("in the items of its list `data`"));
}

#[tokio::test]
async fn each_field_may_have_its_own_time_format() {
    let text = r#"{"a":1700000000123456789,"b":"14/11/2023","c":"2023-11-14 22:13:20"}"#;
    let formats = Value::map([("a", "unix_ns".into()), ("b", "%d/%m/%Y".into())]);
    let emits = [("a", Type::Any), ("b", Type::Time), ("c", Type::Time)];
    let found = read("a.jsonl", text, &[("time_format", formats)], &emits).await.unwrap();
    let micros = [1_700_000_000_123_456, 1_699_920_000_000_000, 1_700_000_000_000_000];
    assert_eq!(found.rows, [micros.map(|it| Value::from(Time(it)))]);
}

//! The options of `lookup`, and the formats of its table.

use std::io::Write;

use gale_tuple::{Time, Type, Value};

use super::{TableFile, Task, ZONES, rows};

const RATES: &str = r#""fields": {"zone": "string", "rate": "float"}"#;

#[tokio::test]
async fn each_format_gives_the_same_tuples() {
    let records = [
        r#"{"id":1,"zone":"Airport","rate":2.5}"#,
        r#"{"rate":1,"id":2,"zone":"Harbour"}"#,
        r#"{"id":3}"#,
    ];
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(ZONES.as_bytes()).unwrap();
    let headless = ZONES.split_once('\n').unwrap().1.replace(',', ":");
    let cases: [(&str, Vec<u8>, &str); 8] = [
        ("t.csv", ZONES.into(), ""),
        ("t.tsv", ZONES.replace(',', "\t").into(), ""),
        ("t.csv", format!("\u{feff}{}", ZONES.replace('\n', "\r\n")).into(), ""),
        ("t.csv.gz", gzip.finish().unwrap(), ""),
        ("t.csv", headless.into(), r#", "delimiter": ":", "columns": ["id", "zone", "rate"]"#),
        ("t.jsonl", records.join("\n").into(), ""),
        ("t.txt", records.join("\n").into(), r#", "format": "jsonl""#),
        ("t.json", format!("[{}]", records.join(",")).into(), ""),
    ];
    for (name, text, more) in cases {
        let file = TableFile::new(name, text);
        let mut task = file.open(Type::Int, &format!("{RATES}{more}")).await.unwrap();
        let expected = rows(r#"[[2, "Harbour", 1.0], [3, null, null], [1, "Airport", 2.5]]"#);
        assert_eq!(task.ask("[[2], [3], [1]]").await.rows, expected, "{name}{more}");
    }
}

#[cfg(feature = "parquet")]
#[tokio::test]
async fn parquet_keeps_its_own_types() {
    use gale_operator::testing::{Component, feed};
    use gale_operator::{Output, Role};

    let file = TableFile::new("t.parquet", "");
    std::fs::remove_file(&file.path).unwrap();
    let input = crate::fields(&[("id", Type::Int), ("zone", Type::String), ("rate", Type::Float)]);
    let writer = Component { input, ..crate::csv::component(&file.path, &[]) };
    let mut writer = writer.bolt(&*crate::kind(Role::Bolt, "file")).await.unwrap();
    let table = rows(r#"[[1, "Airport", 2.5], [null, "Nowhere", 0.5], [3, null, null]]"#);
    feed(&mut *writer, &table).await.unwrap();
    writer.last_flush(&mut Output::default()).await.unwrap();

    let mut task = file.open(Type::Any, r#""fields": ["rate", "zone"]"#).await.unwrap();
    let seen = task.ask("[[3], [1], [null]]").await;
    assert_eq!(seen.rows, rows(r#"[[3, null, null], [1, 2.5, "Airport"]]"#));
    assert_eq!(seen.letters.len(), 1);
    let error = file.refusal(Type::String, "").await;
    assert!(error.contains("t.parquet:1: the key `id` is of the type int"), "{error}");
    file.replace("PAR1 and no more");
    assert!(file.refusal(Type::Int, "").await.contains("not Parquet"));
}

#[tokio::test]
async fn fields_choose_name_and_type_the_columns() {
    let file = TableFile::new("t.csv", ZONES);
    for (options, expected) in [
        (r#""fields": []"#, "[[1]]"),
        (r#""fields": "rate""#, r#"[[1, "2.5"]]"#),
        (r#""fields": ["id", "zone"]"#, r#"[[1, 1, "Airport"]]"#),
        (r#""fields": ["origin"], "pick": {"origin": "zone"}"#, r#"[[1, "Airport"]]"#),
        (r#""fields": ["text"], "pick": {"text": "id"}"#, r#"[[1, "1"]]"#),
        (r#""fields": ["line"], "pick": {"line": "$line"}"#, "[[1, 2]]"),
    ] {
        let seen = file.open(Type::Int, options).await.unwrap().ask("[[1]]").await;
        assert_eq!(seen.rows, rows(expected), "{options}");
    }
    let nested = TableFile::new("t.jsonl", r#"{"a": {"id": 1}, "b": [{"x": [true]}]}"#);
    let mut task =
        nested.open(Type::Int, r#""pick": {"id": "a.id", "zone": "b[0]"}"#).await.unwrap();
    assert_eq!(task.ask("[[1]]").await.rows, rows(r#"[[1, {"x": [true]}]]"#));
}

#[tokio::test]
async fn a_key_may_have_several_fields_in_any_order() {
    let text = "day,city,zone\n2024-05-01,Oslo,a\n2024-05-02,Oslo,b\n2024-05-01,,c\n";
    let file = TableFile::new("t.csv", text);
    let input = [("city", Type::String), ("n", Type::Int), ("day", Type::Time)];
    let tuple = |city: Value| vec![city, 7.into(), Time(1_714_521_600_000_000).into()];
    for pairs in [r#"{"day": "day", "city": "city"}"#, r#"["city", "day"]"#] {
        let options = format!(r#""match": {pairs}, "missing": "drop""#);
        let mut task = Task::open(&file.path, &input, &options).await.unwrap();
        task.feed(&[tuple(Value::Null), tuple("Oslo".into()), tuple("Bergen".into())]).await;
        assert_eq!(task.seen.rows, [[tuple("Oslo".into()), vec!["a".into()]].concat()]);
    }
}

#[tokio::test]
async fn a_wrong_option_is_refused() {
    let file = TableFile::new("t.csv", ZONES);
    for (options, cause) in [
        (r#""table": null"#, "needs the option `table`"),
        (r#""match": null"#, "needs the option `match`"),
        (r#""fields": null"#, "needs the option `fields`"),
        (r#""table": "zones.dat""#, "does not say how it is written"),
        (r#""match": {}"#, "`match` has the wrong value"),
        (r#""match": {"key": "id"}"#, "no field `key`"),
        (r#""fields": {"zone": "text"}"#, "`fields` has the wrong value"),
        (r#""fields": ["k"]"#, "a field `k` already"),
        (r#""fields": ["zone", "zone"]"#, "a field `zone` already"),
        (r#""fields": {"id": "string"}"#, "`id` is a key, and so of the type int"),
        (r#""pick": {"origin": "zone"}"#, "is not under `fields`"),
        (r#""missing": "skip""#, "`missing` cannot be `skip`"),
        (r#""duplicates": "last""#, "`duplicates` cannot be `last`"),
        (r#""memory": "100KiB""#, "`memory` is too small"),
        (r#""follow": true"#, "no option `follow`"),
    ] {
        let error = file.refusal(Type::Int, options).await;
        assert!(error.contains(cause), "{options}: {error}");
    }
}

#[tokio::test]
async fn a_table_that_cannot_be_read_is_refused_with_its_line() {
    for (name, text, cause) in [
        ("t.csv", "id,zone,rate\n1,a,1\n2,b\n", "t.csv:3: it has 2 cells"),
        ("t.csv", "id,zone,rate\n1,a,high\n", "t.csv:2: field `rate`: expected float"),
        ("t.csv", "", "is empty, without even a header"),
        ("t.csv", "a,b\n1,2\n", "none of the fields under `match` and `fields`"),
        ("t.csv", "key,zone\n1,a\n", "no row has a value for the key `id`"),
        ("t.jsonl", "{\"ID\":1}\n", "no row has a value for the key `id`"),
        ("t.jsonl", "{\"id\":1}\n\n{\"id\":\n", "t.jsonl:3: "),
        ("t.json", "[{\"id\":1},", "cut short"),
    ] {
        let error = TableFile::new(name, text).refusal(Type::Int, RATES).await;
        assert!(error.contains(cause), "{text}: {error}");
    }
    let file = TableFile::new("t.csv", "");
    std::fs::remove_file(&file.path).unwrap();
    assert!(file.refusal(Type::Int, "").await.contains("cannot read"));
    std::fs::create_dir(&file.path).unwrap();
    assert!(file.refusal(Type::Int, "").await.contains("not a plain file"));
}

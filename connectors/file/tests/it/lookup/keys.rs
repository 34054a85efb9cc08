//! How `lookup` matches keys, and what becomes of missing and repeated ones.

use gale_tuple::Type;

use super::{TableFile, ZONES, rows};

#[tokio::test]
async fn missing_says_what_becomes_of_a_tuple_with_no_row_or_no_key() {
    let file = TableFile::new("t.csv", format!("{ZONES},Nowhere,0\n,Nowhere,0\n"));
    for (options, expected, letters) in [
        ("", r#"[[1, "Airport"]]"#, 2),
        (r#""missing": "dead-letter""#, r#"[[1, "Airport"]]"#, 2),
        (r#""missing": "drop""#, r#"[[1, "Airport"]]"#, 0),
        (r#""missing": "keep""#, r#"[[9, null], [1, "Airport"], [null, null]]"#, 0),
    ] {
        let seen = file.open(Type::Int, options).await.unwrap().ask("[[9], [1], [null]]").await;
        assert_eq!((seen.rows, seen.letters.len()), (rows(expected), letters), "{options}");
        for ((id, error), (input, key)) in seen.letters.iter().zip([(0, "9"), (2, "null")]) {
            assert!(*id == input && error.contains(&format!("no row with the key {key}.")));
        }
    }
}

#[tokio::test]
async fn a_table_may_be_empty() {
    for (name, text) in [("t.csv", "id,zone\n"), ("t.jsonl", ""), ("t.json", "[]")] {
        let file = TableFile::new(name, text);
        let mut task = file.open(Type::Int, r#""missing": "keep""#).await.unwrap();
        assert_eq!(task.ask("[[1]]").await.rows, rows("[[1, null]]"));
    }
}

#[tokio::test]
async fn duplicates_says_what_a_repeated_key_gives() {
    let file = TableFile::new("t.csv", "id,zone\n1,z\n2,b\n1,a\n2,c\n1,m\n");
    for options in ["", r#""duplicates": "error""#] {
        let error = file.refusal(Type::Int, options).await;
        assert!(error.contains("the key 1 is in lines 2 and 4"), "{error}");
    }
    for (choice, expected) in [
        ("first", r#"[[2, "b"], [1, "z"]]"#),
        ("all", r#"[[2, "b"], [2, "c"], [1, "z"], [1, "a"], [1, "m"]]"#),
    ] {
        let mut task = file.open(Type::Int, &format!(r#""duplicates": "{choice}""#)).await.unwrap();
        assert_eq!(task.ask("[[2], [1]]").await.rows, rows(expected));
    }
}

#[tokio::test]
async fn keys_of_another_type_than_the_field_are_refused() {
    for (name, text, holds, cause) in [
        ("t.jsonl", "{}\n{\"id\":\"1\"}", Type::Int, ":2: the key `id` is of the type string, and"),
        (
            "t.jsonl",
            "{\"id\":1}",
            Type::String,
            ":1: the key `id` is of the type int, and the field",
        ),
        (
            "t.jsonl",
            "{\"id\":1}\n{\"id\":\"2\"}",
            Type::Any,
            ":2: the key `id` is of the type string here",
        ),
        ("t.csv", "id,zone\n1,a\nB2,b\n", Type::Int, ":3: field `id`: expected int"),
    ] {
        let error = TableFile::new(name, text).refusal(holds, r#""missing": "drop""#).await;
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[tokio::test]
async fn a_tuple_with_a_key_of_another_type_is_a_dead_letter_whatever_missing_says() {
    let file = TableFile::new("t.csv", ZONES);
    for missing in ["dead-letter", "keep", "drop"] {
        let mut task = file.open(Type::Any, &format!(r#""missing": "{missing}""#)).await.unwrap();
        let seen = task.ask(r#"[["1"], [1]]"#).await;
        assert_eq!(seen.rows, rows(r#"[["1", "Airport"]]"#));
        assert!(matches!(&seen.letters[..], [(1, it)] if it.contains("`k` is of the type int")));
    }
}

#[tokio::test]
async fn a_whole_float_and_its_int_are_one_key() {
    let text =
        "{\"id\":1,\"zone\":\"a\"}\n{\"id\":2.0,\"zone\":\"b\"}\n{\"id\":2.5,\"zone\":\"c\"}\n";
    let file = TableFile::new("t.jsonl", text);
    let seen = file.open(Type::Any, "").await.unwrap().ask("[[1.0], [2], [2.5]]").await;
    assert_eq!(seen.rows, rows(r#"[[1.0, "a"], [2, "b"], [2.5, "c"]]"#));
    file.replace("{\"id\":1}\n{\"id\":1.0}\n");
    assert!(file.refusal(Type::Float, "").await.contains("lines 1 and 2"));
}

#[tokio::test]
async fn keys_in_csv_are_read_as_their_field() {
    let file = TableFile::new("t.csv", "id,zone\n007,a\n");
    for (holds, tuples, found) in [
        (Type::Int, "[[7]]", "7"),
        (Type::Float, "[[7.0]]", "7.0"),
        (Type::String, r#"[["7"], ["007"]]"#, r#""007""#),
    ] {
        let seen = file.open(holds, "").await.unwrap().ask(tuples).await;
        assert_eq!(seen.rows, rows(&format!(r#"[[{found}, "a"]]"#)));
    }
}

#[tokio::test]
async fn a_number_finds_its_row_whatever_its_scale_or_type() {
    let table = r#"{"id":7.5,"zone":"a"}
{"id":2,"zone":"b"}
{"id":0.10000000000000001,"zone":"c"}"#;
    let decimal = |text: &str| gale_tuple::Value::Decimal(text.parse().unwrap());
    let file = TableFile::new("t.jsonl", table);
    for (holds, keys) in [
        (Type::Decimal, ["7.50", "2.0", "0.100000000000000010"].map(decimal)),
        (Type::Float, [7.5.into(), 2.0.into(), 0.1.into()]),
    ] {
        let mut task = file.open(holds, "").await.unwrap();
        task.feed(&keys.map(|key| vec![key])).await;
        let zones = Vec::from_iter(task.seen.rows.iter().map(|row| row[1].as_str().unwrap()));
        assert_eq!(zones, ["a", "b", "c"], "{holds}");
    }
}

//! Tables beside what DuckDB reads in them. With `PUBLIC_DATA` set to a folder, the public files that
//! docs/files.md names are compared too.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{duckdb, read};
use crate::public_data;
use crate::scratch::{Scratch, records};

/// Each column is read as the type that DuckDB takes it for. `table` is DuckDB's way to read `path`.
fn compare(path: &Path, with: &str, table: &str) {
    let (scratch, table) = (Scratch::new(), table.replace("PATH", path.to_str().unwrap()));
    let (mut emits, mut columns) = (Vec::new(), Vec::new());
    for column in
        duckdb(&scratch, &format!("SELECT column_name, column_type FROM (DESCRIBE FROM {table})"))
    {
        let name = &column["column_name"];
        let (holds, value) = match column["column_type"].as_str().unwrap() {
            "BIGINT" | "INTEGER" => ("int", name.to_string()),
            "DOUBLE" | "FLOAT" => ("float", format!("{name}::VARCHAR::DOUBLE")),
            "TIMESTAMP" | "DATE" => ("time", format!("strftime({name}, '%Y-%m-%dT%H:%M:%SZ')")),
            "BOOLEAN" => ("bool", name.to_string()),
            "BLOB" => ("bytes", format!("base64({name})")),
            _ => ("string", name.to_string()),
        };
        emits.push(format!("{name}: {holds}"));
        columns.push(format!("{value} AS {name}"));
    }
    let found = read(
        &scratch,
        &format!("with: {{ path: {path:?}, {with} }}, emits: {{ {} }}", emits.join(", ")),
    );
    assert_same(
        path,
        &found,
        &duckdb(&scratch, &format!("SELECT {} FROM {table}", columns.join(", "))),
    );
}

#[track_caller]
fn assert_same(path: &Path, found: &[Value], expected: &[Value]) {
    let different = found.iter().zip(expected).find(|(found, expected)| found != expected);
    assert_eq!((different, found.len()), (None, expected.len()), "{}", path.display());
    assert!(!found.is_empty());
    println!("{}: {} records", path.display(), found.len());
}

#[test]
fn tables_are_read_as_duckdb_reads_them() {
    let scratch = Scratch::new();
    scratch.write("own.csv", "id,note,at,price\r\n1,\"a, \"\"b\"\"\nc\",2020-04-03 01:02:03,0.1\r\n-2,,2020-04-04 00:00:00,\r\n");
    compare(&scratch.path("own.csv"), "", "'PATH'");
}

#[test]
#[ignore = "needs PUBLIC_DATA"]
fn public_files_are_read_as_duckdb_reads_them() {
    let (scratch, folder) = (Scratch::new(), public_data::folder());
    for path in fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path()) {
        let whole = || format!("with: {{ path: {path:?}, pick: {{ doc: $ }} }}");
        let docs = || Vec::from_iter(read(&scratch, &whole()).iter().map(|it| it["doc"].clone()));
        let text = || fs::read_to_string(&path).unwrap();
        match path.extension().and_then(|it| it.to_str()) {
            Some("csv") if path.ends_with("stocks.csv") => {
                compare(&path, "", "read_csv('PATH', dateformat = '%b %-d %Y')")
            }
            Some("csv" | "parquet") => compare(&path, "", "'PATH'"),
            Some("tsv") => compare(
                &path,
                "header: false",
                "read_csv('PATH', header = false, quote = '', delim = '\t')",
            ),
            Some("jsonl") => assert_same(&path, &docs(), &records(&text())),
            Some("txt" | "md") => assert_same(
                &path,
                &docs(),
                &Vec::from_iter(text().trim_start_matches('\u{feff}').lines().map(|it| json!(it))),
            ),
            _ => {}
        }
    }
    for path in fs::read_dir(folder.join("csv-spectrum/csvs")).unwrap().map(|it| it.unwrap().path())
    {
        let expected =
            folder.join("csv-spectrum/json").join(path.with_extension("json").file_name().unwrap());
        let expected: Vec<Value> = serde_json::from_slice(&fs::read(expected).unwrap()).unwrap();
        let found = read(&scratch, &format!("with: {{ path: {path:?}, pick: {{ doc: $ }} }}"));
        assert_same(&path, &Vec::from_iter(found.iter().map(|it| it["doc"].clone())), &expected);
    }
}

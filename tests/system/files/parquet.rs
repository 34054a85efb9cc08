use std::fs;
use std::process::Stdio;
use std::time::Duration;

use gale_testbed::{Cluster, Layout, Process, signal, wait_for};
use serde_json::json;

use super::{copier, duckdb, read};
use crate::scratch::{Scratch, gale};

#[test]
fn duckdb_reads_what_gale_writes_and_appends() {
    let emits = "emits: { n: int, f: float, s: string, at: time, b: bytes, yes: bool, doc: map, open: any }";
    let scratch = Scratch::with_topology(&copier(
        &format!("with: {{ path: in.jsonl }}, {emits}"),
        "path: out.parquet, if_exists: append",
    ));
    let row = json!({ "n": i64::MIN, "f": 0.1, "s": "é\n", "at": "1969-12-31T23:59:59.999999Z", "b": "AP8=", "yes": true, "doc": { "k": [1] }, "open": 7 });
    for text in [format!("{row}\n"), "{}\n".into()] {
        scratch.write("in.jsonl", text);
        scratch.run(&[]).ok();
    }
    let types = duckdb(&scratch, "SELECT column_type FROM (DESCRIBE 'out.parquet')");
    let expected = [
        "BIGINT",
        "DOUBLE",
        "VARCHAR",
        "TIMESTAMP WITH TIME ZONE",
        "BLOB",
        "BOOLEAN",
        "JSON",
        "BIGINT",
    ];
    assert_eq!(types, expected.map(|it| json!({ "column_type": it })));
    let rows = duckdb(
        &scratch,
        "SELECT * REPLACE (epoch_us(\"at\") AS \"at\", base64(b) AS b) FROM 'out.parquet'",
    );
    let mut in_micros = row.clone();
    in_micros["at"] = json!(-1);
    assert_eq!((rows.len(), &rows[0]), (2, &in_micros));
    assert!(rows[1].as_object().unwrap().values().all(|it| it.is_null()));
    assert_eq!(read(&scratch, &format!("with: {{ path: out.parquet }}, {emits}"))[0], row);
    assert!(
        fs::read_dir(scratch.path("")).unwrap().all(|it| !it
            .unwrap()
            .file_name()
            .to_str()
            .unwrap()
            .starts_with('.'))
    );
}

#[test]
fn gale_reads_what_duckdb_writes() {
    let scratch = Scratch::new();
    let values = "255::UTINYINT AS small, 4000000000::UINTEGER AS large, 1.1::FLOAT AS single, -12.50::DECIMAL(30, 2) AS money,
        DATE '2020-04-03' AS day, TIME '01:02:03.5' AS clock, TIMESTAMP_NS '2020-04-03 01:02:03.000004' AS wall,
        'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::UUID AS id, [[1, NULL], [], NULL] AS grid,
        {'a': [{'b': 'x'}], 'c': NULL::INT} AS tree, MAP {1: 'one'} AS pairs";
    let expected = json!({
        "small": 255, "large": 4_000_000_000u32, "single": 1.1, "money": -12.5, "day": "2020-04-03T00:00:00Z",
        "clock": "01:02:03.5", "wall": "2020-04-03T01:02:03.000004Z", "id": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
        "grid": [[1, null], [], null], "tree": { "a": [{ "b": "x" }], "c": null }, "pairs": { "1": "one" },
    });
    let codecs = ["snappy", "gzip", "zstd", "lz4_raw"];
    let copies =
        codecs.map(|it| format!("COPY (SELECT {values}) TO '{it}.parquet' (COMPRESSION {it});"));
    duckdb(&scratch, &(copies.concat() + "SELECT 1"));
    let with = "with: { path: '*.parquet', pick: { doc: $, deep: 'tree.a[0].b' } }";
    assert_eq!(read(&scratch, with), vec![json!({ "doc": expected, "deep": "x" }); codecs.len()]);
    assert_eq!(
        read(&scratch, "with: { path: zstd.parquet }, emits: { Money: string }"),
        [json!({ "Money": "-12.50" })]
    );

    let whole = fs::read(scratch.path("zstd.parquet")).unwrap();
    scratch.write("zstd.parquet", &whole[..whole.len() - 1]);
    scratch.run(&[]).with_code(1).said("it is not Parquet, or is cut short");
}

/// The lines that a `file` spout with these keys gives, since `serde_json` would round their numbers.
#[track_caller]
fn lines(scratch: &Scratch, spout: &str) -> String {
    scratch.write("lines.yaml", copier(spout, "path: '-'"));
    scratch.run(&["lines.yaml"]).ok().stdout
}

#[test]
fn a_column_of_decimals_grows_to_hold_every_digit() {
    let emits = "emits: { n: int, d: decimal }";
    let scratch = Scratch::with_topology(&copier(
        &format!("with: {{ path: in.csv }}, {emits}"),
        "path: out.parquet, if_exists: append",
    ));
    let (wide, fine) = (format!("{}.5", "9".repeat(30)), format!("0.{}", "1".repeat(20)));
    let steps = [
        ("0.10\n2,\n3,-7", "DECIMAL(18,2)", "0.10 null -7.00".into()),
        ("1.2345", "DECIMAL(18,4)", "0.1000 null -7.0000 1.2345".into()),
        (&wide, "DECIMAL(38,4)", format!("0.1000 null -7.0000 1.2345 {wide}000")),
        ("1e-6", "DECIMAL(38,6)", format!("0.100000 null -7.000000 1.234500 {wide}00000 0.000001")),
        (&fine, "JSON", format!("0.100000 null -7.000000 1.234500 {wide}00000 0.000001 {fine}")),
    ];
    for (rows, column, all) in steps {
        scratch.write("in.csv", format!("n,d\n1,{rows}\n"));
        scratch.run(&[]).ok();
        let sql = "SELECT any_value(typeof(d)) AS type, string_agg(ifnull(d::VARCHAR, 'null'), ' ' ORDER BY file_row_number) AS d \
                   FROM read_parquet('out.parquet', file_row_number = true)";
        assert_eq!(duckdb(&scratch, sql), [json!({ "type": column, "d": all })]);
        let expected: String = all.split(' ').map(|it| format!("{{\"d\":{it}}}\n")).collect();
        assert_eq!(lines(&scratch, "with: { path: out.parquet }, emits: { d: decimal }"), expected);
    }
}

#[test]
fn wide_numbers_and_far_times_are_read_whole_and_written_again() {
    let scratch = Scratch::new();
    let values =
        "18446744073709551615::UBIGINT AS id, -12345678901234567.89::DECIMAL(19, 2) AS wide,
        {'price': 7.50::DECIMAL(4, 2)} AS item, 0.1::DOUBLE AS rate, DATE '9999-12-31' AS until,
        TIMESTAMP '10000-01-01 00:00:00' AS later";
    duckdb(&scratch, &format!("COPY (SELECT {values}) TO 'in.parquet'; SELECT 1"));
    let emits =
        "emits: { id: any, wide: any, price: decimal, rate: decimal, until: time, later: time }";
    let spout = format!("with: {{ path: in.parquet, pick: {{ price: item.price }} }}, {emits}");
    let expected = concat!(
        r#"{"id":18446744073709551615,"wide":-12345678901234567.89,"price":7.50,"rate":0.1,"#,
        r#""until":"9999-12-31T00:00:00Z","later":"+010000-01-01T00:00:00Z"}"#,
        "\n"
    );
    assert_eq!(lines(&scratch, &spout), expected);
    scratch.write("topology.yaml", copier(&spout, "path: out.parquet"));
    scratch.run(&[]).ok();
    assert_eq!(lines(&scratch, &format!("with: {{ path: out.parquet }}, {emits}")), expected);

    let letters = "  letters: { use: console, inputs: [dead-letters] }\n";
    let spout = "with: { path: in.parquet }, emits: { id: float, until: time }";
    scratch.write("topology.yaml", copier(spout, "path: '-'") + letters);
    assert!(scratch.run(&[]).ok().stdout.contains("a float would change the integer"));
}

#[test]
fn tasks_share_the_row_groups_of_a_file() {
    let scratch = Scratch::new();
    duckdb(
        &scratch,
        "COPY (SELECT range AS n FROM range(50000)) TO 'in.parquet' (ROW_GROUP_SIZE 4096); SELECT 1",
    );
    let rows = read(&scratch, "with: { path: in.parquet }, parallelism: 3, emits: [n]");
    let mut numbers: Vec<_> = rows.iter().map(|it| it["n"].as_i64().unwrap()).collect();
    numbers.sort_unstable();
    assert!(numbers == Vec::from_iter(0..50_000));
}

#[test]
fn rolled_files_have_each_row_once_through_kills() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (with, all) in [
        ("path: out/n.parquet, roll_size: 20KB", "out/n*.parquet"),
        ("path: out/n.csv, roll_every: 100ms", "out/n*.csv"),
        ("path: out/n.parquet", "out/n.parquet"),
    ] {
        let scratch = Scratch::with_topology(&format!(
            r#"
name: roll
guarantee: exactly-once
checkpoint_interval: 20ms
variables: {{ speed: 20000, count: 100000000 }}
spouts:
  rate: {{ use: rate, with: {{ per_second: "${{speed}}", count: "${{count}}" }}, emits: {{ n: int }} }}
bolts:
  save: {{ use: file, with: {{ {with} }}, inputs: [rate] }}
"#
        ));
        let written = || {
            let files = fs::read_dir(scratch.path("out")).into_iter().flatten().flatten();
            files.filter_map(|it| Some(it.metadata().ok()?.len())).sum::<u64>()
        };
        for round in 0..6 {
            let (before, gale) = (written(), scratch.start(&["run", "--data-dir=state"]));
            wait_for("output", || (written().abs_diff(before) > 2000).then_some(()));
            std::thread::sleep(Duration::from_millis(rng.u64(..200)));
            if round == 3 {
                gale.signal(libc::SIGINT);
                gale.wait().ok();
            }
        }
        scratch.run(&["--data-dir=state", "--set=speed=10000000", "--set=count=300000"]).ok();
        let totals = duckdb(
            &scratch,
            &format!(
                "SELECT count(*) AS rows, count(DISTINCT n) AS numbers, max(n) AS last FROM '{all}'"
            ),
        );
        assert_eq!(
            totals,
            [json!({ "rows": 300_000, "numbers": 300_000, "last": 299_999 })],
            "{with}"
        );
    }
}

#[test]
fn a_kill_between_the_last_checkpoint_and_its_commit_still_ends_in_a_whole_file() {
    let topology = copier("with: { path: in.txt }", "path: out.parquet");
    // Nothing reads what `show` writes, so the checkpoint is never confirmed as committed.
    let more = "  show: { use: console, inputs: [rows] }\nguarantee: exactly-once\ncheckpoint_interval: 1h\n";
    for is_committed in [true, false] {
        let scratch = Scratch::with_topology(&(topology.clone() + more));
        scratch.write("in.txt", "a line\n".repeat(50_000));
        let run = Process::start_with(
            &mut scratch.command(&["run", "--data-dir=state"]),
            Some(Stdio::piped()),
        );
        wait_for("the commit", || scratch.path("out.parquet").exists().then_some(()));
        drop(run);
        if !is_committed {
            fs::remove_file(scratch.path("out.parquet")).unwrap();
            fs::remove_file(scratch.path(".out.parquet.0.jsonl")).ok();
        }
        scratch.run(&["--data-dir=state"]).ok().said("going on from checkpoint 1 ");
        assert_eq!(
            duckdb(&scratch, "SELECT count(*) AS n FROM 'out.parquet'"),
            [json!({ "n": 50_000 })]
        );
    }
}

#[test]
fn a_field_with_no_type_loses_no_digit_and_cannot_block_its_file() {
    let letters = "  letters: { use: console, inputs: [dead-letters] }\n";
    let scratch = Scratch::with_topology(
        &(copier(
            "with: { path: in.jsonl }, emits: [a, b]",
            "path: out.parquet, if_exists: append",
        ) + letters),
    );
    scratch.write("in.jsonl", "{\"a\":1,\"b\":9007199254740993}\n{\"b\":1.5}\n");
    scratch.run(&[]).ok();
    scratch.write("in.jsonl", "{\"a\":\"x\"}\n{\"a\":2}\n");
    assert!(scratch.run(&[]).ok().stdout.contains("column `a` is of the type `int`"));
    let expected = [
        json!({ "a": 1, "b": 9_007_199_254_740_993i64 }),
        json!({ "a": null, "b": 1.5 }),
        json!({ "a": 2, "b": null }),
    ];
    assert_eq!(read(&scratch, "with: { path: out.parquet }, emits: [a, b]"), expected);
}

#[test]
fn on_a_cluster_files_that_are_rolled_or_not_yet_closed_go_on_through_changes() {
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    let topology = r#"
name: roll
guarantee: exactly-once
checkpoint_interval: 50ms
variables: { speed: 1000, count: 100000000 }
spouts:
  rate: { use: rate, with: { per_second: "${speed}", count: "${count}" }, emits: { n: int } }
bolts:
  rolled: { use: file, with: { path: "a/{task}.csv", roll_every: 200ms }, parallelism: 2, inputs: [rate] }
  whole: { use: file, with: { path: b/n.parquet }, inputs: [rate] }
"#;
    fs::write(cluster.path("topology.yaml"), topology).unwrap();
    cluster.gale(&["submit"]).ok();
    wait_for("a second file", || cluster.path("a/1-000001.csv").exists().then_some(()));
    cluster.workers().into_iter().for_each(|pid| signal(pid, libc::SIGKILL));
    for change in [
        &["kill", "roll", "-w0"][..],
        &["submit", "--resume"],
        &["rebalance", "roll", "-erolled=1"],
        &["rebalance", "roll", "-erolled=2"],
    ] {
        cluster.gale(change).ok();
    }
    cluster.gale(&["submit", "--update", "--set=speed=10000000", "--set=count=200000"]).ok();
    cluster.gale(&["wait", "roll"]).ok();
    for files in ["a/*-*.csv", "b/n.parquet"] {
        let sql = format!(
            "SELECT count(*) AS rows, count(DISTINCT n) AS numbers FROM '{}'",
            cluster.path(files).display()
        );
        assert_eq!(duckdb(&Scratch::new(), &sql), [json!({ "rows": 200_000, "numbers": 200_000 })]);
    }
}

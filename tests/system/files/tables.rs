//! `format: delta`, as Delta Lake's own reader, DuckDB and other topologies see it.

use std::collections::BTreeMap;
use std::process::Command;

use gale_testbed::{Process, S3, wait_for};
use serde_json::{Value, json};

use super::{buckets, copier, duckdb};
use crate::pip;
use crate::scratch::{Scratch, records};

/// Runs a statement of Python, in which `table` is the table and `ask` prints a query's rows.
const DELTA: &str = r#"
import json, os, sys
from deltalake import DeltaTable, QueryBuilder, write_deltalake
table = DeltaTable(sys.argv[1])
def ask(sql):
    found = QueryBuilder().register("t", table).execute(sql).read_all()
    columns = [found.column(name).to_pylist() for name in found.column_names]
    for row in zip(*columns):
        print(json.dumps(row, default=str), flush=True)
exec(sys.argv[2])
sys.stdout.flush()
os._exit(0)
"#;

#[track_caller]
fn delta(scratch: &Scratch, (path, s3): (&str, Option<&S3>), code: &str) -> Vec<Value> {
    let mut python = Command::new("python3");
    python
        .args(["-c", DELTA, path, code])
        .current_dir(scratch.path(""))
        .env("PYTHONPATH", pip::deltalake());
    records(
        &Process::start(python.envs(s3.into_iter().flat_map(S3::environment)))
            .end_input()
            .ok()
            .stdout,
    )
}

const TYPED: &str = "emits: { n: int, at: time, price: decimal, tags: list, ok: bool, raw: bytes, x: float, note: string }";
const ROW: &str = r#"{"n":1,"at":"2024-05-01T12:00:00.000001Z","price":7.25,"tags":["a",1],"ok":true,"raw":"AP8=","x":0.1,"note":"é"}"#;

pub fn a_table_in_a_bucket_is_read_by_delta_and_by_gale(s3: &S3) {
    let table = "path: s3://gale/table, format: delta, decimal_scale: 2";
    let scratch =
        Scratch::with_topology(&copier(&format!("with: {{ path: in.jsonl }}, {TYPED}"), table));
    scratch.write("in.jsonl", format!("{ROW}\n"));
    (0..2).for_each(|_| drop(buckets::start(&scratch, s3, &[]).end_input().ok()));
    let sql = "ask(\"SELECT n, CAST(at AS VARCHAR), price, tags, ok, x, note FROM t WHERE at > '2024-05-01T12:00:00Z'\")";
    let row = json!([1, "2024-05-01T12:00:00.000001Z", "7.25", "[\"a\",1]", true, 0.1, "é"]);
    assert_eq!(delta(&scratch, ("s3://gale/table", Some(s3)), sql), [row.clone(), row]);

    scratch.write(
        "topology.yaml",
        copier(
            &format!("with: {{ path: s3://gale/table, format: delta }}, {TYPED}"),
            "path: out.jsonl",
        ),
    );
    buckets::start(&scratch, s3, &[]).end_input().ok();
    assert_eq!(scratch.read("out.jsonl"), format!("{ROW}\n{ROW}\n"));
}

/// Row `n` has the key `n % 7`, and happened `n` seconds after 1970 began.
fn writer(with: &str) -> String {
    format!(
        r#"
name: write
guarantee: exactly-once
checkpoint_interval: 50ms
variables: {{ tasks: 2, rate: 600 }}
spouts:
  rows: {{ use: file, with: {{ path: in.jsonl, per_second: "${{rate}}", follow: true }}, emits: {{ n: int, key: int, at: time }}, event_time: {{ field: at, lag: 5s }} }}
bolts:
  store: {{ use: file, with: {{ path: table, format: delta, key: key, {with} }}, parallelism: "${{tasks}}", inputs: [rows] }}
"#
    )
}

fn rows(range: std::ops::Range<i64>) -> String {
    let at = |n| gale_operator::units::format_time(n * 1_000_000);
    range.map(|n| format!("{}\n", json!({ "n": n, "key": n % 7, "at": at(n) }))).collect()
}

fn lines(scratch: &Scratch, name: &str) -> usize {
    std::fs::read_to_string(scratch.path(name)).unwrap_or_default().matches('\n').count()
}

/// The follower's own `lag` would close no window, so only the writer's watermark can.
#[test]
fn a_follower_gets_each_key_in_order_and_the_watermark_through_kills_and_rescaling() {
    let scratch = Scratch::with_topology(&writer(""));
    scratch.write("in.jsonl", rows(0..3000));
    scratch.write(
        "follow.yaml",
        r#"
name: follow
guarantee: exactly-once
checkpoint_interval: 50ms
variables: { tasks: 1 }
spouts:
  rows:
    use: file
    with: { path: table, format: delta, follow: true }
    emits: { n: int, key: int, at: time }
    event_time: { field: at, lag: 1000d }
    parallelism: ${tasks}
bolts:
  save: { use: file, with: { path: out.jsonl }, inputs: [rows] }
  count: { use: window, with: { size: 100s, aggregates: { rows: count() } }, inputs: [{ from: rows, grouping: global }] }
  counts: { use: file, with: { path: counts.jsonl }, inputs: [count] }
"#,
    );
    for (goal, writers, followers) in [(500, 2, 3), (1200, 3, 1), (2000, 1, 2), (3000, 2, 4)] {
        let _runs =
            [("topology.yaml", writers), ("follow.yaml", followers)].map(|(file, tasks)| {
                scratch.start(&[
                    "run",
                    file,
                    &format!("--data-dir={file}.state"),
                    &format!("--set=tasks={tasks}"),
                ])
            });
        wait_for("rows", || {
            (lines(&scratch, "out.jsonl") >= goal
                && lines(&scratch, "counts.jsonl") >= goal / 100 - 1)
                .then_some(())
        });
    }
    let mut by_key = BTreeMap::<i64, Vec<i64>>::new();
    for row in scratch.records("out.jsonl") {
        by_key.entry(row["key"].as_i64().unwrap()).or_default().push(row["n"].as_i64().unwrap());
    }
    assert_eq!(
        by_key,
        BTreeMap::from_iter((0..7).map(|key| (key, Vec::from_iter((key..3000).step_by(7)))))
    );
    assert_eq!(
        Vec::from_iter(scratch.records("counts.jsonl").iter().map(|it| it["rows"].clone())),
        [100; 29]
    );

    let totals = "SELECT count(*) AS n, count(DISTINCT n) AS once FROM";
    assert_eq!(
        duckdb(&scratch, &format!("{totals} 'table/*/part-*.parquet'")),
        [json!({ "n": 3000, "once": 3000 })]
    );
    assert_eq!(
        delta(&scratch, ("table", None), &format!("ask('{totals} t')")),
        [json!([3000, 3000])]
    );
}

#[test]
fn old_rows_expire_and_a_reader_that_was_left_behind_says_so() {
    let scratch = Scratch::with_topology(&writer("retention: 2s"));
    let reader = |with: &str, out: &str| {
        copier(
            &format!("with: {{ path: table, format: delta, {with} }}, emits: [n]"),
            &format!("path: {out}, if_exists: replace"),
        )
    };
    scratch.write("in.jsonl", rows(0..10));
    let run = scratch.start(&["run", "--data-dir=state"]);
    scratch.wait_for("table/_delta_log/00000000000000000000.json", "commitInfo");
    scratch.write("slow.yaml", reader("", "slow.jsonl"));
    scratch.gale(&["run", "slow.yaml", "--data-dir=slow"]).ok();
    let append = |range| {
        std::io::Write::write_all(
            &mut std::fs::File::options().append(true).open(scratch.path("in.jsonl")).unwrap(),
            rows(range).as_bytes(),
        )
        .unwrap()
    };
    append(10..600);
    let files = || duckdb(&scratch, "SELECT file FROM glob('table/*/part-*')").len();
    wait_for("every file to go", || {
        (scratch.path("table/_delta_log/_last_checkpoint").exists() && files() == 0).then_some(())
    });
    run.signal(libc::SIGINT);
    run.wait().ok();
    scratch
        .gale(&["run", "slow.yaml", "--data-dir=slow"])
        .with_code(1)
        .said("expired before it was read");

    // Later rows have one more column, and the table is read from a checkpoint of its log.
    let table = "path: table, format: delta";
    let mut moments = Vec::new();
    for n in [1000, 2000] {
        moments.push(gale_operator::units::format_time(gale_tuple::Time::now().0));
        scratch.write("more.jsonl", json!({ "n": n, "note": "new" }).to_string());
        scratch.write(
            "topology.yaml",
            copier("with: { path: more.jsonl }, emits: { n: int, note: string }", table),
        );
        scratch.run(&[]).ok();
    }
    let expected = [json!([1000, null, "new"]), json!([2000, null, "new"])];
    assert_eq!(
        delta(
            &scratch,
            ("table", None),
            "ask('SELECT n, key, note FROM t WHERE n >= 600 ORDER BY n'); table.optimize.compact()"
        ),
        expected
    );
    scratch.run(&[]).ok();
    for (start, expected) in
        [(&*moments[0], &[1000, 2000, 2000][..]), (&moments[1], &[2000, 2000]), ("latest", &[])]
    {
        scratch.write("read.yaml", reader(&format!("start: '{start}'"), "out.jsonl"));
        scratch.run(&["read.yaml"]).ok();
        assert_eq!(crate::network::numbers(&scratch.records("out.jsonl")), expected, "{start}");
    }

    scratch
        .write("topology.yaml", copier("with: { path: more.jsonl }, emits: { n: string }", table));
    scratch.run(&[]).with_code(1).said("its column `n` is of the type `int`");
    delta(&scratch, ("table", None), "table.delete('n = 1000')");
    scratch.write("read.yaml", reader("", "out.jsonl"));
    scratch.run(&["read.yaml"]).with_code(1).said("another program has deleted or changed rows");
}

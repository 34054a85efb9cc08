//! What the `file` bolt refuses, and when its output can be seen.

use super::copier;
use crate::scratch::Scratch;

#[test]
fn a_url_is_refused_when_it_is_checked_and_when_it_comes_from_the_environment() {
    let url = "gs://gale/raw/part.jsonl";
    let scratch =
        Scratch::with_topology(&copier("with: { path: in.txt }", &format!("path: '{url}'")));
    scratch.write("in.txt", "one\n");
    let refusal = scratch.gale(&["validate"]);
    assert_ne!(refusal.said("`path` is a URL (`gs://`)").code, Some(0));

    let from_variable = "path: '${env:WHERE}'";
    for (spout, bolt, unknown) in [
        ("path: in.txt", from_variable, "emits no field `day`"),
        (from_variable, "path: out.jsonl", "does not know `{day}`"),
    ] {
        scratch.write("topology.yaml", copier(&format!("with: {{ {spout} }}"), bolt));
        for (path, cause) in [(url, "is a URL (`gs://`)"), ("{day}.txt", unknown)] {
            let run = gale_testbed::Process::start(scratch.command(&["run"]).env("WHERE", path));
            assert_ne!(run.end_input().said(cause).code, Some(0));
        }
    }
    assert!(!scratch.path("gs:").exists() && !scratch.path("{day}.txt").exists());
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_appears_while_the_topology_runs_and_its_types_are_those_of_all_its_rows() {
    use serde_json::json;

    let cases = [("int", "at-least-once"), ("int", "exactly-once"), ("any", "exactly-once")];
    let runs = cases.map(|(holds, guarantee)| {
        let spout = format!("with: {{ path: in.jsonl, follow: true }}, emits: {{ n: {holds} }}");
        let topology = format!("guarantee: {guarantee}{}", copier(&spout, "path: out.parquet"));
        let scratch = Scratch::with_topology(&topology);
        scratch.write("in.jsonl", "{\"n\":1}\n");
        let run = scratch.start(&["run", "--data-dir=state"]);
        (scratch, run, if holds == "int" { json!(2) } else { json!("two") })
    });
    for (scratch, run, second) in runs {
        gale_testbed::wait_for("the file", || scratch.path("out.parquet").exists().then_some(()));
        let read = || {
            let path = scratch.path("out.parquet");
            super::read(
                &Scratch::new(),
                &format!("with: {{ path: {} }}, emits: [n]", path.display()),
            )
        };
        assert_eq!(read(), [json!({ "n": 1 })]);
        drop(run);
        scratch.write("in.jsonl", format!("{{\"n\":1}}\n{{\"n\":{second}}}\n"));
        scratch.write("topology.yaml", scratch.read("topology.yaml").replace(", follow: true", ""));
        scratch.run(&["--data-dir=state"]).ok();
        assert_eq!(read(), [json!({ "n": 1 }), json!({ "n": second })]);
    }
}

#[cfg(feature = "parquet")]
#[test]
fn rows_that_wait_for_their_parquet_file_are_not_forgotten_when_the_path_changes_after_a_crash() {
    let topology = |path: &str, follows: bool| {
        let spout = format!("with: {{ path: in.txt, follow: {follows} }}");
        copier(&spout, &format!("path: {path}, roll_every: 1h"))
            .replace("name: copy", "name: copy\nguarantee: exactly-once\ncheckpoint_interval: 20ms")
    };
    let scratch = Scratch::with_topology(&topology("a.parquet", true));
    scratch.write("in.txt", "one\n");
    let run = scratch.start(&["run", "--data-dir=state"]);
    scratch.wait_for(".a-000000.parquet.0.jsonl", "one");
    // Later checkpoints have no new rows.
    std::thread::sleep(std::time::Duration::from_millis(300));
    drop(run);

    scratch.write("in.txt", "one\ntwo\n");
    scratch.write("topology.yaml", topology("b.jsonl", false));
    scratch
        .run(&["--data-dir=state"])
        .with_code(1)
        .said("staged for another kind of `path` or `format`");
    scratch.write("topology.yaml", topology("b.parquet", false));
    scratch.run(&["--data-dir=state"]).ok();
    let found = super::duckdb(&scratch, "SELECT line FROM '?-*.parquet' ORDER BY line");
    assert_eq!(found, ["one", "two"].map(|line| serde_json::json!({ "line": line })));
}

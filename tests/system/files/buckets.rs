//! `file` and `lookup` against SeaweedFS, beyond what the contract covers.

use gale_testbed::{Process, Proxy, S3, loopback};
use serde_json::json;

use super::copier;
use crate::scratch::Scratch;

/// The cases share one server, which takes seconds to start.
#[test]
fn objects_are_read_followed_looked_up_and_written() {
    let s3 = S3::start();
    patterns_and_partitions_go_through_a_bucket_and_back(&s3);
    a_followed_folder_is_read_once_through_new_versions_and_damage(&s3);
    a_lookup_waits_for_its_bucket_and_follows_its_object(&s3);
    mistakes_are_named_and_no_secret_is_shown(&s3);
    #[cfg(feature = "parquet")]
    super::tables::a_table_in_a_bucket_is_read_by_delta_and_by_gale(&s3);
}

pub fn start(scratch: &Scratch, s3: &S3, args: &[&str]) -> Process {
    Process::start(scratch.command(&[&["run"], args].concat()).envs(s3.environment()))
}

fn patterns_and_partitions_go_through_a_bucket_and_back(s3: &S3) {
    for (name, text) in [
        ("10.csv", "n,town\n3,a b\n"),
        ("2.csv", "n,town\n1,é\n2,a/b\n"),
        ("_hidden.csv", "n\n9\n"),
        ("2.txt", "9"),
    ] {
        s3.put(&format!("in/x/{name}"), text);
    }
    let emits = "emits: { n: int, town: string }";
    let scratch = Scratch::with_topology(&copier(
        &format!("with: {{ path: 's3://gale/in/*/*.csv' }}, {emits}"),
        "path: 's3://gale/by/town={town}/part.jsonl.gz'",
    ));
    start(&scratch, s3, &[]).end_input().ok();
    assert_eq!(s3.list("by"), ["by/town=a%20b", "by/town=a%2Fb", "by/town=é"]);
    scratch.write(
        "topology.yaml",
        copier(
            &format!("with: {{ path: s3://gale/by, format: jsonl }}, {emits}"),
            "path: out.jsonl",
        ),
    );
    start(&scratch, s3, &[]).end_input().ok();
    let mut rows = scratch.records("out.jsonl");
    rows.sort_by_key(|it| it["n"].as_i64());
    assert_eq!(
        rows,
        [(1, "é"), (2, "a/b"), (3, "a b")].map(|(n, town)| json!({ "n": n, "town": town }))
    );
}

fn a_followed_folder_is_read_once_through_new_versions_and_damage(s3: &S3) {
    let spout =
        format!("with: {{ path: s3://gale/logs/, follow: true, {} }}", S3::option(s3.address()));
    let letters =
        "  letters: { use: file, with: { path: letters.jsonl }, inputs: [dead-letters] }\n";
    let scratch = Scratch::with_topology(&(copier(&spout, "path: out.jsonl") + letters));
    for steps in [
        &[("b", "one\n"), ("a", "two\n"), ("b", "one\nthree\n")][..],
        &[("a", "ten\n"), ("c", "PK\u{3}\u{4}"), ("d", "last\n")],
    ] {
        let run = start(&scratch, s3, &["--data-dir=state"]);
        for (name, text) in steps {
            s3.put(&format!("logs/{name}"), text);
            match text.strip_suffix('\n') {
                Some(text) => scratch.wait_for("out.jsonl", text.lines().last().unwrap()),
                None => scratch.wait_for("letters.jsonl", "ZIP archive"),
            }
        }
        run.signal(libc::SIGINT);
        run.wait().ok();
    }
    assert_eq!(scratch.column("out.jsonl", "line"), ["one", "two", "three", "ten", "last"]);
    assert_eq!(scratch.column("letters.jsonl", "origin"), ["s3://gale/logs/c"]);
}

fn a_lookup_waits_for_its_bucket_and_follows_its_object(s3: &S3) {
    let (address, proxy) = ((loopback(), 18333).into(), Proxy::default());
    let scratch = Scratch::with_topology(&format!(
        r#"
name: names
spouts:
  ids: {{ use: rate, with: {{ per_second: 20 }}, emits: [n] }}
bolts:
  keys: {{ use: select, with: {{ fields: {{ id: "n % 2" }} }}, inputs: [ids] }}
  named: {{ use: lookup, with: {{ table: s3://gale/names.csv, match: id, fields: [name], {} }}, inputs: [keys] }}
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [named] }}"#,
        S3::option(address)
    ));
    s3.put("names.csv", "id,name\n0,even\n1,odd\n");
    let mut run = start(&scratch, s3, &[]);
    run.wait_to_say("waits to retry: cannot read s3://gale/names.csv");
    proxy.forward(address, s3.address());
    scratch.wait_for("out.jsonl", "odd");
    s3.put("names.csv", "id,name\n0,even\n1,uneven\n");
    scratch.wait_for("out.jsonl", "uneven");
}

fn mistakes_are_named_and_no_secret_is_shown(s3: &S3) {
    let scratch = Scratch::new();
    scratch.write("in.txt", "one\n");
    let endpoint = format!("endpoint: 'http://{}'", s3.address());
    for (spout, bolt, cause) in [
        ("path: s3://gale/absent.txt".into(), "path: out.jsonl".into(), "it names no object"),
        ("path: s3://gale/in/".into(), "path: out.jsonl".into(), "would be read as plain lines"),
        ("path: s3://other/a.txt".into(), "path: out.jsonl".into(), "there is no such bucket"),
        (
            "path: in.txt".into(),
            format!(
                "path: s3://gale/a.jsonl, s3: {{ {endpoint}, access_key: gale, secret_key: '${{env:WRONG}}' }}"
            ),
            "check the keys",
        ),
        (
            format!(
                "path: s3://gale/a, s3: {{ {endpoint}, access_key: gale, secret_key: canary }}"
            ),
            "path: out.jsonl".into(),
            "is a secret",
        ),
        (
            format!("path: s3://gale/a, s3: {{ {endpoint}, access_key: gale }}"),
            String::from("path: out.jsonl"),
            "it has no keys",
        ),
    ] {
        scratch.write("topology.yaml", copier(&format!("with: {{ {spout} }}"), &bolt));
        let ended =
            Process::start(scratch.command(&["run"]).envs(s3.environment()).env("WRONG", "canary"))
                .end_input();
        assert!(!ended.said(cause).stderr.contains("canary") && ended.code != Some(0));
    }
}

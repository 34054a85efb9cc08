//! `exactly-once` under `gale run`.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use gale_testbed::{Process, wait_for};
use serde_json::json;

use crate::scratch::Scratch;
use crate::words::{self, assert_totals};

const KEPT: &str = "--data-dir=state";

fn word_count(lines: u64, edit: impl FnOnce(String) -> String) -> Scratch {
    let scratch = Scratch::with_topology(&edit(words::topology()));
    scratch.write("in.txt", words::lines(0..lines));
    scratch
}

fn output(scratch: &Scratch) -> String {
    fs::read_to_string(scratch.path("out.jsonl")).unwrap_or_default()
}

fn blobs(scratch: &Scratch) -> Vec<PathBuf> {
    let all = fs::read_dir(scratch.path("state/checkpoints/exact-word-count")).unwrap();
    all.map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn totals_are_exact_through_kills_and_rescaling_and_no_output_is_taken_back() {
    let (scratch, mut rng, mut seen) =
        (word_count(30_000, |it| it), fastrand::Rng::with_seed(1), String::new());
    for round in 0..12 {
        let sizes =
            [format!("--set=tasks={}", rng.u8(1..8)), format!("--workers={}", rng.u8(1..4))];
        let mut run =
            scratch.start(&["run", KEPT, "--set=lines_per_second=2500", &sizes[0], &sizes[1]]);
        if round % 3 > 0 {
            wait_for("output", || {
                (output(&scratch).len() > seen.len() || run.child.try_wait().unwrap().is_some())
                    .then_some(())
            });
        }
        std::thread::sleep(Duration::from_millis(rng.u64(..400)));
        run.signal(if round % 4 == 3 { libc::SIGINT } else { libc::SIGKILL });
        run.wait();
        let now = output(&scratch);
        assert!(now.starts_with(&seen));
        seen = now[..now.rfind('\n').map_or(0, |end| end + 1)].to_owned();
    }
    scratch.run(&[KEPT]).ok().said("going on from checkpoint");
    assert!(output(&scratch).starts_with(&seen));
    assert_totals(&output(&scratch), 30_000);
    assert!(blobs(&scratch).len() < 250, "old snapshots are left");
}

#[test]
fn a_kill_between_a_checkpoint_and_its_commit_loses_and_repeats_nothing() {
    // Nothing reads what `show` writes, so the one checkpoint's commit cannot end.
    let show = "  show: { use: console, inputs: [count] }\ncheckpoint_interval: 1h\n";
    for written in [0, 1, 2] {
        let scratch = word_count(10_000, |it| it.replace("checkpoint_interval: 50ms\n", show));
        let run = Process::start_with(&mut scratch.command(&["run", KEPT]), Some(Stdio::piped()));
        scratch.wait_for("out.jsonl", "\n");
        drop(run);
        // As if none, half or all of the file's own commit had been done.
        let all = output(&scratch);
        scratch.write("out.jsonl", &all[..all.len() * written / 2]);
        scratch.write("in.txt", words::lines(0..12_000));
        scratch.run(&[KEPT, "--set=tasks=3"]).ok().said("going on from checkpoint 1 ");
        assert!(output(&scratch).starts_with(&all));
        assert_totals(&output(&scratch), 12_000);
    }
}

#[test]
fn a_damaged_or_missing_snapshot_is_reported_and_gives_no_result() {
    let scratch = word_count(2000, |it| it);
    scratch.run(&[KEPT]).ok();
    scratch.write("in.txt", words::lines(0..4000));
    let (before, blob) = (output(&scratch), blobs(&scratch).remove(0));
    let whole = fs::read(&blob).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for damaged in [Some(&flipped[..]), Some(&whole[..whole.len() - 1]), None] {
        damaged.map_or_else(|| fs::remove_file(&blob), |bytes| fs::write(&blob, bytes)).unwrap();
        scratch
            .run(&[KEPT])
            .with_code(1)
            .said(blob.file_name().unwrap().to_str().unwrap())
            .said("put it back from a backup");
        assert!(output(&scratch) == before);
    }
    fs::write(&blob, whole).unwrap();
    scratch.run(&[KEPT]).ok();
    assert_totals(&output(&scratch), 4000);
}

#[test]
fn state_goes_to_no_other_topology_outlives_its_key_groups_and_is_dropped_only_on_request() {
    let scratch = word_count(500, |it| it);
    scratch.run(&[KEPT]).ok();
    let with =
        |from: &str, to: &str| scratch.write("topology.yaml", words::topology().replace(from, to));
    with("name: exact-word-count", "name: other");
    scratch.run(&[KEPT]).with_code(2).said("belongs to `exact-word-count`");
    with("checkpoint_interval", "key_groups: 64\ncheckpoint_interval");
    scratch.write("in.txt", words::lines(0..1000));
    scratch.run(&[KEPT]).ok();
    assert_totals(&output(&scratch), 1000);

    scratch.write("in.txt", words::lines(0..1000) + "w0\n");
    scratch.run(&[KEPT, "--drop-state=count"]).ok();
    assert_eq!(scratch.records("out.jsonl").pop().unwrap(), json!({ "word": "w0", "count": 1 }));
}

#[test]
fn a_poison_tuple_is_one_dead_letter_and_its_tries_leave_no_trace() {
    let scratch = Scratch::with_topology(
        r#"
name: poison
max_retries: 2
retry_backoff: { max: 10ms }
spouts: { lines: { use: file, with: { path: in.txt }, emits: [line] } }
bolts:
  tally: { code: "GUESTS:Tally", stateful: true, inputs: [{ from: lines, grouping: global }], emits: [count, length] }
  save: { use: file, with: { path: out.jsonl }, inputs: [tally] }
  letters: { use: file, with: { path: letters.jsonl }, inputs: [dead-letters] }
"#,
    );
    scratch.write("in.txt", ["fine\n".repeat(700), "fine\n".repeat(300)].join("poison\n"));
    scratch.run(&[]).ok().said("but its state is whole");
    assert!(
        scratch
            .records("out.jsonl")
            .into_iter()
            .eq((1..=1000).map(|n| json!({ "count": n, "length": n })))
    );
    let letters = scratch.records("letters.jsonl");
    assert_eq!(
        (letters.len(), &letters[0]["record"]["line"], &letters[0]["attempts"]),
        (1, &json!("poison"), &json!(3))
    );
    assert_eq!((&scratch.stats()["epoch"], scratch.count("lines", "emitted")), (&json!(1), 1001));
}

#[test]
fn a_window_keeps_its_counts_under_a_renamed_key_and_refuses_another() {
    let topology = |fields: &str, key: &str| {
        format!(
            "
name: sales
spouts:
  rows: {{ use: file, with: {{ path: in.csv, header: false }}, emits: [{fields}] }}
bolts:
  pairs:
    use: window
    inputs: [{{ from: rows, grouping: fields, {key} }}]
    with: {{ size: 2, aggregates: {{ n: count() }} }}
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [pairs] }}
"
        )
    };
    let scratch = Scratch::with_topology(
        &topology("shop, item", "by: [shop]").replace("false", "false, follow: true"),
    );
    scratch.write("in.csv", "north,jam\nsouth,jam\nsouth,oil\n");
    let run = scratch.start(&["run", KEPT]);
    scratch.wait_for("out.jsonl", "south");
    run.signal(libc::SIGINT);
    run.wait().ok();

    scratch.write("in.csv", scratch.read("in.csv") + "north,oil\n");
    scratch.write("topology.yaml", topology("shop, item", "by: [item]"));
    scratch.run(&[KEPT]).with_code(1).said("its key was [shop], and would be [item]");
    scratch.write("topology.yaml", topology("store, item", "by: [store], renamed_from: [shop]"));
    scratch.run(&[KEPT]).ok();
    let last = scratch.records("out.jsonl").pop().unwrap();
    assert_eq!((&last["store"], &last["n"]), (&json!("north"), &json!(2)));
}

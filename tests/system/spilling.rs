//! State that is larger than `state_memory`, under `gale run`, and the local disk that it spills to.

use std::fs;
use std::path::PathBuf;

use crate::scratch::Scratch;
use crate::words::{self, assert_totals};

const KEPT: &str = "--data-dir=data";
const LINES: u64 = 3000;

/// A word count that has spilled, and has finished with half of its input.
fn half_counted() -> Scratch {
    let scratch = Scratch::with_topology(&words::spilling_topology());
    scratch.write("in.txt", words::lines(0..LINES));
    scratch.run(&[KEPT]).ok();
    scratch.write("in.txt", words::lines(0..2 * LINES));
    scratch
}

/// This machine's copies of the files in checkpoints, each named as its blob is.
fn local_copies(scratch: &Scratch) -> Vec<PathBuf> {
    let all = fs::read_dir(scratch.path("data/spilled-state/uploaded")).unwrap();
    let all = Vec::from_iter(all.map(|entry| entry.unwrap().path()));
    assert!(!all.is_empty());
    all
}

#[test]
fn a_restart_uses_the_files_that_its_machine_has() {
    let scratch = half_counted();
    for copy in local_copies(&scratch) {
        let blobs = scratch.path("data/checkpoints/exact-word-count");
        fs::remove_file(blobs.join(copy.file_name().unwrap())).ok();
    }
    scratch.run(&[KEPT, "--set=tasks=3"]).ok();
    assert_totals(&scratch.read("out.jsonl"), 2 * LINES);
}

#[test]
fn a_damaged_local_file_is_fetched_again() {
    // The start of a file is read when a key is looked up, and its end when the file is opened.
    for is_at_start in [true, false] {
        let scratch = half_counted();
        for copy in local_copies(&scratch) {
            let mut bytes = fs::read(&copy).unwrap();
            match is_at_start {
                true => bytes[60] ^= 1,
                false => bytes.truncate(bytes.len() / 2),
            }
            fs::write(copy, bytes).unwrap();
        }
        scratch.run(&[KEPT]).ok().said("the state is fetched again");
        assert_totals(&scratch.read("out.jsonl"), 2 * LINES);
    }
}

#[test]
fn a_disk_that_cannot_be_written_is_named_and_the_last_checkpoint_stays_whole() {
    let scratch = half_counted();
    let folder = scratch.path("data/spilled-state");
    fs::remove_dir_all(&folder).and_then(|()| fs::write(&folder, "")).unwrap();
    scratch.run(&[KEPT]).with_code(1).said("cannot keep state in data/spilled-state");
    fs::remove_file(&folder).unwrap();
    scratch.run(&[KEPT]).ok();
    assert_totals(&scratch.read("out.jsonl"), 2 * LINES);
}

#[test]
fn built_ins_give_the_same_rows_with_any_budget() {
    const BUILT_INS: &str = r#"
name: built-ins
variables: { memory: 1GiB }
state_memory: ${memory}
key_groups: 4
checkpoint_interval: 50ms
spouts:
  rows:
    use: file
    with: { path: in.csv, header: false, time_format: unix }
    emits: { at: time, key: int, n: int }
    event_time: { field: at }
bolts:
  once: { use: dedupe, inputs: &keyed [{ from: rows, grouping: fields, by: [key] }], with: { within: 1h } }
  pairs:
    use: join
    inputs: [{ from: rows, grouping: fields, by: [key] }, { from: once, grouping: fields, by: [key] }]
    with: { within: 30m, fields: { pair: "[left.n, right.n]" } }
  rises:
    use: pattern
    inputs: *keyed
    with: { within: 1h, steps: [{ name: low }, { name: high, where: n > prev.n }], fields: { rise: "[low.n, high.n]" } }
  sums:
    use: window
    inputs: *keyed
    with: { size: 1h, slide: 30m, aggregates: { sum: sum(n), median: median(n) } }
  save: { use: file, with: { path: out.jsonl, if_exists: replace }, inputs: [pairs, rises, sums] }
"#;
    let (scratch, mut rng) = (Scratch::with_topology(BUILT_INS), fastrand::Rng::with_seed(1));
    let row = |at| format!("{at},{},{}\n", rng.u32(..2000), rng.u32(..100));
    scratch.write("in.csv", String::from_iter((0..6000).map(row)));
    let [roomy, tight] = [("a", "1GiB"), ("b", "64KiB")].map(|(folder, memory)| {
        scratch.run(&[&format!("--data-dir={folder}"), &format!("--set=memory={memory}")]).ok();
        let mut rows = Vec::from_iter(scratch.read("out.jsonl").lines().map(String::from));
        rows.sort();
        (rows, scratch.path(folder).join("spilled-state").exists())
    });
    assert!(roomy.0.len() > 6000 && roomy.0 == tight.0);
    assert_eq!((roomy.1, tight.1), (false, true));
}

//! `gale run --data-dir`.

use gale_testbed::{Numbers, wait_for};

use crate::scratch::Scratch;

const COPY: &str = r#"
name: copy
variables: { per_second: }
spouts: { lines: { use: file, with: { path: in.jsonl, per_second: "${per_second}" }, emits: [n] } }
bolts: { save: { use: file, with: { path: out-0.jsonl }, inputs: [lines] } }
"#;

fn lines(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|n| format!("{{\"n\":{n}}}\r\n")).collect()
}

#[test]
fn a_run_goes_on_after_ctrl_c_with_no_repeat_and_after_kill_9_with_no_gap() {
    for signal in [libc::SIGINT, libc::SIGKILL] {
        let scratch = Scratch::with_topology(COPY);
        scratch.write("in.jsonl", format!("\u{feff}{}", lines(0..50_000)));
        let numbers = Numbers::in_folder(&scratch.path(""));
        let first = scratch.start(&["run", "--data-dir=state", "--set=per_second=2000"]);
        wait_for("8,000 lines", || (numbers.bytes() > 88_000).then_some(()));
        first.signal(signal);
        first.wait();
        scratch.run(&["--data-dir=state"]).ok().said("going on from");
        let repeated = numbers.check(50_000);
        assert!(repeated < if signal == libc::SIGINT { 1 } else { 8000 }, "{repeated}");
    }
}

#[test]
fn it_reads_what_was_added_and_refuses_another_file_or_another_topology() {
    let scratch = Scratch::with_topology(COPY);
    for count in [10, 10, 500] {
        scratch.write("in.jsonl", lines(0..count));
        assert!(!scratch.run(&["--data-dir=state"]).ok().stderr.contains("warning"));
        assert_eq!(Numbers::in_folder(&scratch.path("")).check(count as usize), 0);
    }
    scratch.write("in.jsonl", lines(1..900));
    scratch
        .run(&["--data-dir=state"])
        .with_code(1)
        .said("replaced or cut short since it was read up to line 500");
    scratch.write("topology.yaml", COPY.replace("name: copy", "name: other"));
    scratch.run(&["--data-dir=state"]).with_code(2).said("state belongs to `copy`");
}

#[test]
fn a_guest_spouts_splits_go_on_through_a_crash_and_under_another_parallelism() {
    let scratch = Scratch::with_topology(
        r#"
name: splits
variables: { count: 0, tasks: 1, crash: }
spouts:
  n: { code: "GUESTS:Splits", parallelism: "${tasks}", with: { count: "${count}", crash: "${crash}" }, emits: [n] }
bolts: { save: { use: file, with: { path: out-0.jsonl }, inputs: [n] } }
"#,
    );
    scratch.run(&["--data-dir=state", "--set=count=1000", "--set=crash=700"]).ok();
    assert_eq!(scratch.count("n", "restarts"), 1);
    scratch.run(&["--data-dir=state", "--set=count=3000", "--set=tasks=2"]).ok();
    assert_eq!(Numbers::in_folder(&scratch.path("")).check(3000), 0);
}

#[test]
fn a_spout_that_crashes_with_a_failed_tuple_to_resend_goes_back_to_before_it() {
    let scratch = Scratch::with_topology(
        r#"
name: splits
spouts: { n: { code: "GUESTS:Splits", replay: spout, with: { count: 100 }, emits: [n] } }
bolts:
  once: { code: "GUESTS:FailOnce", inputs: [n], emits: [n] }
  save: { use: file, with: { path: out-0.jsonl }, inputs: [once] }
"#,
    );
    scratch.run(&[]).ok();
    assert_eq!(scratch.count("n", "restarts"), 1);
    Numbers::in_folder(&scratch.path("")).check(100);
}

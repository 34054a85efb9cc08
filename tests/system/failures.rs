//! Tuples that fail, are too large or cannot be read or written.

use std::os::unix::process::CommandExt;

use serde_json::json;

use crate::guests::{OBEY, obey, only_letter};
use crate::scratch::Scratch;
use gale_testbed::Process;

#[test]
fn a_failed_tuple_is_tried_max_retries_more_times_and_a_rejected_one_never() {
    for (order, reason, attempts) in [("fail", "failed", 4), ("reject", "rejected", 1)] {
        let (scratch, _) = obey(order, &["--set=retries=3", "--workers=2"]);
        let mut letter = only_letter(&scratch);
        assert!(letter["time"].take().as_str().unwrap().ends_with('Z'));
        let expected = json!({
            "component": "obey", "reason": reason, "error": format!("told to {order}"),
            "attempts": attempts, "time": null, "origin": "in.txt:151",
            "record": { "line": order }, "raw": null,
        });
        assert_eq!(letter, expected);
        assert_eq!(
            (scratch.count("obey", "failed"), scratch.count("obey", "dead_letters")),
            (attempts, 1)
        );
    }
}

#[test]
fn retry_counts_no_try() {
    let (scratch, _) = obey("retry 20", &["--set=retries=0"]);
    assert_eq!(scratch.read("out.jsonl").matches("retry 20").count(), 1);
    assert_eq!((scratch.count("obey", "retries"), scratch.count("obey", "failed")), (20, 0));
}

#[test]
fn with_no_handler_a_dead_letter_ends_the_run_with_its_cause() {
    let scratch =
        Scratch::with_topology(&OBEY.replace("inputs: [dead-letters]", "inputs: [lines]"));
    scratch.write("in.txt", "good\nfail\n");
    let ended = scratch.run(&[]).with_code(1);
    ended.said("error: `obey` gave up on a tuple after 2 tries: told to fail\n  from: in.txt:2");
    assert_eq!(scratch.stats()["state"], "failed");

    scratch.write("in.txt", b"good\ncaf\xe9\n");
    scratch
        .run(&[])
        .with_code(1)
        .said("it is not UTF-8: byte 4 is 0xe9; `invalid_text: replace`")
        .said("`encoding` reads other text\n  from: in.txt:2");
}

#[test]
fn a_line_that_is_not_utf8_is_a_dead_letter_with_its_very_bytes() {
    let scratch = Scratch::with_topology(OBEY);
    scratch.write("in.txt", b"good\ncaf\xe9\n");
    scratch.run(&[]).ok();
    assert_eq!(scratch.column("out.jsonl", "line"), ["good"]);
    assert_eq!(only_letter(&scratch)["raw"], "Y2Fm6Q==");
}

#[test]
fn a_10_mb_tuple_passes_through_a_guest_and_between_workers() {
    let line = "y".repeat(10_000_000);
    let (scratch, _) = obey(&line, &["--workers=3"]);
    assert!(scratch.column("out.jsonl", "line")[150] == line);
}

#[test]
fn a_tuple_past_the_limit_is_a_dead_letter_that_says_so() {
    for (order, component) in [("big 17000000".into(), "obey"), ("y".repeat(17_000_000), "lines")] {
        let letter = only_letter(&obey(&order, &["--workers=2"]).0);
        let facts = ["component", "reason", "origin"].map(|field| letter[field].as_str().unwrap());
        assert_eq!(facts, [component, "too-large", "in.txt:151"]);
        assert!(letter["error"].as_str().unwrap().ends_with("the limit for a tuple is 16MiB"));
    }
}

const NUMBERS_TO_FILE: &str = r#"
name: numbers
spouts:
  numbers: { use: rate, emits: [n] }
bolts:
  save: { use: file, with: { path: "${output}" }, inputs: [numbers] }
"#;

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_ends_the_run_with_its_cause_and_nothing_is_acked() {
    let scratch = Scratch::with_topology(NUMBERS_TO_FILE);
    let ended = scratch.run(&["--set=output=/dev/full"]).with_code(1);
    ended.said("error: save[0]: cannot write /dev/full: No space left on device");
    assert_eq!((scratch.count("save", "acked"), scratch.count("numbers", "acked")), (0, 0));
}

#[test]
fn a_write_that_fails_half_way_leaves_whole_lines_and_acks_only_those() {
    let scratch = Scratch::with_topology(NUMBERS_TO_FILE);
    let mut command = scratch.command(&["run", "--set=output=out.jsonl", "--stats=stats.json"]);
    let limit_file_size = || {
        let limit = libc::rlimit { rlim_cur: 100_000, rlim_max: 100_000 };
        // SAFETY: both calls are safe between fork and exec, and `limit` outlives its use.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
        }
        Ok(())
    };
    // SAFETY: the closure takes no lock and allocates nothing.
    Process::start(unsafe { command.pre_exec(limit_file_size) })
        .wait()
        .with_code(1)
        .said("File too large");
    let written = scratch.records("out.jsonl").len() as u64;
    assert!(written > 0 && scratch.count("numbers", "acked") <= written);
    assert_eq!(scratch.count("save", "acked"), written);
}

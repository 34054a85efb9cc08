//! What a guest may do, and that one which misbehaves harms only its own task.

use serde_json::Value;

use crate::scratch::Scratch;
use gale_testbed::{Ended, Process};

pub const OBEY: &str = r#"
name: obey
variables: { time: 60s, memory: 256MiB, retries: 1, timeout: 120s }
max_retries: ${retries}
message_timeout: ${timeout}
retry_backoff: { max: 50ms }
spouts:
  lines: { use: file, with: { path: in.txt } }
bolts:
  obey:
    code: "GUESTS:Obey"
    limits: { tuple: "${time}", memory: "${memory}" }
    inputs: [lines]
    emits: [line]
    streams: { side: [line] }
    # more keys
  save: { use: file, with: { path: out.jsonl, if_exists: replace }, inputs: [obey] }
  aside: { use: file, with: { path: side.jsonl, if_exists: replace }, inputs: [obey.side] }
  letters: { use: file, with: { path: letters.jsonl, if_exists: replace }, inputs: [dead-letters] }
"#;

/// Runs one order among 200 harmless lines, which must all arrive once.
pub fn obey(order: &str, args: &[&str]) -> (Scratch, Ended) {
    let scratch = Scratch::with_topology(OBEY);
    let harmless: Vec<String> = (0..200).map(|n| format!("line {n}")).collect();
    scratch
        .write("in.txt", [&harmless[..150], &[order.into()], &harmless[150..]].concat().join("\n"));
    let ended = scratch.run(args).ok();
    let mut arrived = scratch.column("out.jsonl", "line");
    arrived.retain(|line| line.starts_with("line "));
    assert_eq!(arrived, harmless);
    (scratch, ended)
}

pub fn only_letter(scratch: &Scratch) -> Value {
    let [letter] = scratch.records("letters.jsonl").try_into().unwrap();
    letter
}

fn crashes(order: &str, args: &[&str], cause: &str) {
    let (scratch, ended) = obey(order, args);
    let letter = only_letter(&scratch);
    assert!(letter["error"].as_str().unwrap().contains(cause), "{letter}");
    let facts = ["component", "reason", "origin"].map(|field| letter[field].as_str().unwrap());
    assert_eq!(facts, ["obey", "crashed", "in.txt:151"]);
    assert_eq!((&letter["record"]["line"], &letter["attempts"]), (&order.into(), &2.into()));
    assert_eq!(scratch.records("out.jsonl").len(), 200, "what the crashed call emitted got out");
    ended.said("obey[0]: crashed and starts afresh").said("warning: `obey` crashed");
}

#[test]
fn a_panic_is_reported_with_its_place_and_costs_only_its_tuple() {
    crashes("panic", &[], "bolts.rs:");
    crashes("panic", &["--workers=2"], "told to panic");
}

#[test]
fn a_guest_that_exits_or_overflows_its_stack_is_started_afresh() {
    crashes("exit", &[], "exit");
    crashes("recurse", &[], "stack");
}

#[test]
fn a_guest_that_loops_or_sleeps_is_stopped_at_its_time_limit() {
    crashes("spin", &["--set=time=2s"], "time limit of 2s");
    crashes("sleep", &["--set=time=2s"], "time limit of 2s");
}

#[test]
fn a_guest_that_eats_memory_is_stopped_at_its_limit() {
    crashes("eat", &["--set=memory=16MiB"], "memory limit of 16MiB");
}

#[test]
fn a_guest_that_floods_its_output_is_stopped() {
    crashes("flood 100000", &["--set=memory=16MiB"], "memory limit of 16MiB");
    crashes("flood 65", &["--set=memory=260MiB"], "more than 65MiB from one call");
}

#[test]
fn malformed_bytes_from_a_guest_go_no_further() {
    crashes(
        "garble",
        &[],
        "malformed reply: on stream `default`: field `line`: a string is not UTF-8",
    );
}

#[test]
fn a_guest_that_floods_its_log_is_cut_short() {
    let (_, ended) = obey("shout", &[]);
    ended.said("obey[0]: shout 0\n").said("obey[0]: it logs too fast");
    assert!(ended.stderr.lines().count() < 20_000);
}

#[test]
fn guests_that_spin_on_every_thread_hold_up_no_other_task() {
    let scratch = Scratch::with_topology(
        r#"
name: spin
message_timeout: 1h
spouts:
  orders: { code: "GUESTS:Countdown", with: { lines: [spin] }, emits: [line] }
  numbers: { use: rate, with: { per_second: 200, count: 100 }, emits: [n] }
bolts:
  spin:
    code: "GUESTS:Obey"
    parallelism: 4
    limits: { tuple: 1h }
    inputs: [{ from: orders, grouping: all }]
    emits: [line]
  show: { use: console, inputs: [numbers] }
"#,
    );
    let mut gale = Process::start(scratch.command(&["run"]).env("TOKIO_WORKER_THREADS", "2"));
    gale.wait_to_say(r#"{"n":99}"#);
}

#[test]
fn what_a_guest_prints_is_logged_with_its_task_and_cannot_steer_a_terminal() {
    let (_, ended) = obey("say \u{1b}[2J", &[]);
    for line in ["obey[0]: out \\u{1b}[2J", "obey[0]: err", "warning: obey[0]: log"] {
        ended.said(line);
    }
    assert_eq!(ended.stdout, "");
}

#[test]
fn a_guest_gets_only_the_folders_and_variables_that_it_is_allowed() {
    let scratch = Scratch::with_topology(
        &OBEY.replace("# more keys", "allow: { dirs: [open], env: [SHOWN] }"),
    );
    scratch.write("open/file", "open");
    scratch.write("closed", "closed");
    std::os::unix::fs::symlink(scratch.path("closed"), scratch.path("open/link")).unwrap();
    scratch.write(
        "in.txt",
        "env SHOWN\nenv HIDDEN\nread open/file\nread closed\nread open/../closed\nread open/link",
    );
    Process::start(scratch.command(&["run"]).envs([("SHOWN", "yes"), ("HIDDEN", "no")]))
        .end_input()
        .ok();
    let answers: Vec<_> =
        scratch.column("out.jsonl", "line").into_iter().skip(1).step_by(2).collect();
    assert_eq!(answers, ["Some(\"yes\")", "None", "Some(\"open\")", "None", "None", "None"]);
}

#[test]
fn a_named_stream_reaches_only_its_own_readers() {
    assert_eq!(obey("side note", &[]).0.column("side.jsonl", "line"), ["note"]);
}

#[test]
fn bytes_compare_in_a_guest_as_they_do_natively() {
    assert!(obey("compare", &[]).0.read("out.jsonl").contains("\"0 comparisons were wrong"));
}

#[test]
fn a_bolt_that_batches_100_inputs_finishes_when_the_input_has_40() {
    let scratch = Scratch::with_topology(
        r#"
name: batch
message_timeout: 1h
spouts:
  numbers: { use: rate, with: { count: 40 } }
bolts:
  batch: { code: "GUESTS:Batch", inputs: [numbers], emits: [size] }
  show: { use: console, inputs: [batch] }
"#,
    );
    assert_eq!(
        scratch.run(&["--workers=2"]).ok().stdout,
        "{\"size\":40}\n{\"size\":\"finished\"}\n"
    );
    assert_eq!(scratch.count("numbers", "acked"), 40);
}

#[test]
fn a_spout_hears_of_each_ack_and_can_replay_for_itself() {
    let spout = r#"{ code: "GUESTS:Countdown", with: { lines: [a, fail, c] }, emits: [line], replay: spout }"#;
    let scratch =
        Scratch::with_topology(&OBEY.replace("{ use: file, with: { path: in.txt } }", spout));
    let ended = scratch.run(&[]).ok();
    let mut arrived = scratch.column("out.jsonl", "line");
    arrived.sort();
    assert_eq!(arrived, ["a", "c", "mended"]);
    assert!((0..3).all(|id| ended.stderr.matches(&format!("lines[0]: acked {id}")).count() == 1));
}

#[test]
fn a_bolt_that_cannot_open_stops_the_run_before_any_file_is_touched() {
    let scratch =
        Scratch::with_topology(&OBEY.replace("# more keys", "with: { refuse: not today }"));
    scratch.write("in.txt", "a");
    scratch.write("out.jsonl", "precious");
    scratch.run(&[]).with_code(1).said("error: obey[0]: cannot open: not today");
    assert_eq!(scratch.read("out.jsonl"), "precious");
}

//! Watermarks, and what comes of being late.

use serde_json::json;

use super::windows;
use crate::scratch::Scratch;

const COUNTS: &str = r#"
name: counts
checkpoint_interval: 20ms
variables: { input: in.csv, lag: 5s, late: dead-letter, idle: , time: event, output: append }
spouts:
  times:
    use: file
    with: { path: "${input}", format: csv, header: false, time_format: unix }
    emits: { at: time }
    event_time: { field: at, lag: "${lag}" }
bolts:
  count:
    use: window
    tick: 10ms
    inputs: [times]
    with: { size: 10s, late: "${late}", time: "${time}", output: "${output}", aggregates: { n: count() } }
  save: { use: file, with: { path: out.csv, header: false, if_exists: replace }, inputs: [count] }
"#;

const LETTERS: &str =
    "  letters: { use: file, with: { path: letters.jsonl }, inputs: [dead-letters] }\n";

#[test]
fn a_late_tuple_stops_the_run_or_is_a_dead_letter_or_is_dropped_and_counted() {
    let scratch = Scratch::with_topology(COUNTS);
    scratch.write("in.csv", "1\n14\n2\n15\n3\n11\n");
    scratch
        .run(&[])
        .with_code(1)
        .said("came too late for `count`")
        .said("is 7s behind the watermark")
        .said("`lag: all`");
    scratch.run(&["--set=lag=all"]).ok();
    assert_eq!(windows(&scratch), [(0, 3), (10, 3)]);

    scratch
        .run(&["--set=late=drop"])
        .ok()
        .said("1 tuple came too late for `count`, and it dropped");
    assert_eq!((windows(&scratch), scratch.count("count", "dropped")), (vec![(0, 2), (10, 3)], 1));

    scratch.write("topology.yaml", [COUNTS, LETTERS].concat());
    scratch.write("in.csv", "20\n\"\"\n3\n");
    scratch.run(&[]).ok();
    let letters = scratch.records("letters.jsonl");
    let mut found: Vec<_> =
        letters.iter().map(|it| json!([it["reason"], it["origin"], it["record"]["at"]])).collect();
    found.sort_by_key(ToString::to_string);
    assert_eq!(
        found,
        [json!(["late", null, "1970-01-01T00:00:03Z"]), json!(["unreadable", "in.csv:2", null])]
    );
}

#[test]
fn a_window_closes_by_the_watermark_and_not_by_stopping() {
    let scratch = Scratch::with_topology(COUNTS);
    let mut run = scratch.start(&["run", "--set=input=-", "--data-dir=state"]);
    run.type_in("1\n15\n");
    scratch.wait_for("out.csv", "\n");
    run.signal(libc::SIGINT);
    run.wait();
    assert_eq!(windows(&scratch), [(0, 1)]);
    scratch.write("in.csv", "16\n2\n");
    scratch.run(&["--data-dir=state", "--set=late=drop"]).ok();
    assert_eq!((windows(&scratch), scratch.count("count", "dropped")), (vec![(0, 1), (10, 2)], 1));
    scratch.write("in.csv", "16\n2\n17\n");
    scratch.run(&["--data-dir=state"]).with_code(1).said("when the input last ended");
}

#[test]
fn a_silent_source_holds_windows_back_until_it_is_idle_and_may_then_be_late() {
    let silent = r#"
  silent:
    use: file
    with: { path: "-", format: csv, header: false, time_format: unix }
    emits: { at: time }
    event_time: { field: at, idle: "${idle}" }
bolts:"#;
    let scratch = Scratch::with_topology(
        &COUNTS.replace("\nbolts:", silent).replace("[times]", "[times, silent]"),
    );
    scratch.write("in.csv", "1\n25\n");
    let mut run = scratch.start(&["run", "--set=late=drop", "--set=idle=100ms"]);
    scratch.wait_for("out.csv", "\n");
    run.type_in("2\n26\n");
    run.end_input().ok().said("1 tuple came too late");
    assert_eq!(windows(&scratch), [(0, 1), (20, 2)]);

    // The tick shows that all of the file has been taken.
    let mut run = scratch.start(&["run", "--set=output=update"]);
    scratch.wait_for("out.csv", "00:00:30Z,1");
    run.type_in("2\n");
    run.end_input().ok();
    assert_eq!(windows(&scratch), [(0, 1), (20, 1), (0, 2)]);
}

#[test]
fn windows_by_arrival_close_by_the_clock() {
    let scratch =
        Scratch::with_topology(&COUNTS.replace("10s", "100ms").replace("    tick: 10ms\n", ""));
    let mut run = scratch.start(&["run", "--set=input=-", "--set=time=arrival"]);
    run.type_in("500\n");
    scratch.wait_for("out.csv", ",1\n");
    run.type_in("1\n");
    run.end_input().ok();
    assert!(matches!(windows(&scratch)[..], [(1_700_000_000.., 1), (1_700_000_000.., 1)]));
}

#[test]
fn each_split_of_a_spout_has_its_own_watermark() {
    let scratch = Scratch::with_topology(
        r#"
name: skewed
variables: { split: }
spouts:
  skewed: { code: "GUESTS:Skewed", emits: [split, at], event_time: { field: at, split: "${split}" } }
bolts:
  count: { use: window, inputs: [skewed], with: { size: 10s, late: drop, aggregates: { n: count() } } }
  save: { use: file, with: { path: out.csv, header: false, if_exists: replace }, inputs: [count] }
"#,
    );
    scratch.run(&["--set=split=split"]).ok();
    assert_eq!(windows(&scratch), Vec::from_iter((0..100).map(|n| (10 * n, 20))));
    scratch.run(&[]).ok();
    assert_eq!(scratch.count("count", "dropped"), 990);
}

#[test]
fn timers_that_set_timers_fire_alike_at_any_lag_and_their_output_is_on_time() {
    let every = r#"bolts:
  every: { code: "GUESTS:Every", stateful: true, inputs: [{ from: times, grouping: global }], emits: [due] }"#;
    let scratch = Scratch::with_topology(
        &COUNTS.replace("bolts:", every).replace("inputs: [times]", "inputs: [every]"),
    );
    scratch.write("in.csv", "0\n13\n25\n");
    for lag in ["--set=lag=0s", "--set=lag=all"] {
        scratch.run(&[lag]).ok();
        assert_eq!(windows(&scratch), [(0, 9), (10, 10), (20, 7)]);
    }
}

#[test]
fn what_a_timer_emits_keeps_its_order_and_is_as_late_as_the_tuple_that_set_it() {
    let between = r#"bolts:
  echo: { code: "GUESTS:Echo", stateful: true, inputs: [{ from: times, grouping: global }], emits: [n] }
  pass: { code: "GUESTS:Pass", parallelism: 3, inputs: [echo], emits: [n] }"#;
    let topology = COUNTS.replace("bolts:", between).replace("inputs: [times]", "inputs: [pass]");
    let scratch = Scratch::with_topology(&topology.replace("n: count()", "n: collect(n)"));
    // Each is followed by one that is too late, by less than a batch.
    scratch.write(
        "in.csv",
        String::from_iter((1..=500).map(|n| format!("{}\n{}\n", 10 * n + 6, 10 * n - 1))),
    );
    scratch.run(&["--set=late=drop"]).ok();
    let rows = scratch.read("out.csv");
    assert_eq!((rows.lines().count(), rows.matches(",\"[3,2,1]\"\n").count()), (500, 500));
    assert_eq!(scratch.count("count", "dropped"), 1500);
}

#[test]
fn a_tuple_that_is_passed_on_keeps_its_time_and_its_place_before_its_siblings() {
    let scratch = Scratch::with_topology(
        r#"
name: twins
spouts:
  readings:
    use: file
    with: { path: in.csv }
    emits: { at: time, value: int }
    event_time: { field: at }
bolts:
  twin: { code: "GUESTS:Twin", inputs: [readings], emits: [at, value] }
  minute: { use: window, inputs: [twin], with: { size: 1m, aggregates: { all: collect(value) } } }
  save: { use: file, with: { path: out.jsonl }, inputs: [minute] }
"#,
    );
    let times = ["00:10Z,7", "00:10Z,5", "01:10Z,9"].map(|it| format!("2024-05-01T12:{it}\n"));
    scratch.write("in.csv", format!("at,value\n{}", times.concat()));
    scratch.run(&[]).ok();
    let all = scratch.records("out.jsonl").into_iter().map(|row| row["all"].to_string());
    assert_eq!(Vec::from_iter(all), ["[7,0,5,0]", "[9,0]"]);
}

use std::collections::BTreeSet;

use gale_testbed::Process;

use super::{Guest, OBEY, assert_letters, said};

pub fn named_and_direct_streams_reach_their_readers(guest: Guest) {
    let (scratch, _) = guest.run(OBEY, &["side aside", "direct 2", "context"], &[]);
    assert_eq!(scratch.column("side.jsonl", "line"), ["aside", "finished"]);
    let expected = [
        "conformance obey 0/1 3 hello lines.default",
        "conformance picked 2/3 0 hello obey.picked",
    ];
    assert_eq!(BTreeSet::from_iter(said(&scratch)), expected.map(String::from).into());
}

pub fn an_error_drops_what_was_emitted_and_keeps_the_instance(guest: Guest) {
    let (scratch, _) =
        guest.run(OBEY, &["say a", "throw", "reject", "retry", "say b", "count"], &[]);
    assert_eq!(said(&scratch), ["a", "retried", "b", "said 2"]);
    assert_letters(
        &scratch,
        &[["reject", "rejected", "told to reject"], ["throw", "failed", "told to throw"]],
    );
    assert_eq!((scratch.count("obey", "restarts"), scratch.count("obey", "retries")), (0, 3));
}

pub fn a_wrong_emit_is_an_error_that_says_what_is_wrong(guest: Guest) {
    let expected = [
        ["direct 3", "failed", "there is no task 3"],
        ["mistyped", "failed", "field `n`: expected int, found string"],
        ["no-field", "failed", "`lines` emits no field `absent`"],
        ["nowhere", "failed", "there is no stream `nowhere`"],
        ["too-many", "failed", "2 values, but the stream's fields are [line]"],
        ["undirected", "failed", "name a task"],
    ];
    let (scratch, _) = guest.run(OBEY, &expected.map(|[line, ..]| line), &[]);
    assert_letters(&scratch, &expected);
    assert_eq!(scratch.count("obey", "restarts"), 0);
}

pub fn a_failure_downstream_replays_every_anchor(guest: Guest) {
    let chained =
        OBEY.replace("from: obey.picked, grouping: direct", "from: obey, grouping: global");
    let replayed = |lines: &[&str]| {
        let (scratch, _) = guest.run(&chained, lines, &[]);
        assert!(said(&scratch).contains(&"passed".into()));
        scratch.count("lines", "replayed")
    };
    assert_eq!(replayed(&["say say a", "say fail-once", "say say b"]), 1);
    assert_eq!(replayed(&["hold", "say say a", "hold", "join fail-once"]), 3);
}

pub fn held_inputs_are_settled_later(guest: Guest) {
    // With room for every line, the only flush is the one at the end.
    let roomy = format!("{OBEY}max_pending: 100\n");
    let run = |lines: &[&str]| guest.run(&roomy, lines, &[]).0;

    let scratch = run(&["hold 1", "reject-held", "hold 2", "hold 3"]);
    assert_letters(&scratch, &[["hold 1", "rejected", "rejected late"]]);
    assert_eq!(scratch.column("side.jsonl", "line"), ["flushed 2", "finished"]);

    // An ack that is undone must not be lost: the input comes again.
    for order in ["fail-held", "ack-held-and-reject"] {
        let scratch = run(&["hold", order]);
        assert_eq!(scratch.column("side.jsonl", "line"), ["flushed 1", "finished"], "{order}");
        assert_eq!(scratch.count("obey", "failed"), 1, "{order}");
    }
}

pub fn ticks_run_with_no_input_and_survive_an_error(guest: Guest) {
    let scratch = guest.scratch(OBEY);
    let gale = scratch.start(&["run", "--set=input=-", "--set=tick=20ms"]);
    scratch.wait_for("out.jsonl", "tick 3");
    gale.end_input().ok().said("the second tick fails");
    assert_eq!(said(&scratch)[..2], ["tick 1", "tick 3"]);
}

pub fn a_task_has_its_log_clock_variables_folders_and_own_random_numbers(guest: Guest) {
    let scratch = guest.scratch(OBEY);
    let orders =
        "log careful\nprint plain\nenv SHOWN\nenv HIDDEN\nread open/note.txt\nread in.txt\nclock";
    scratch.write("in.txt", orders);
    let began = jiff::Timestamp::now().as_second();
    let ended = Process::start(scratch.command(&["run"]).envs([("SHOWN", "🐳"), ("HIDDEN", "no")]));
    ended.end_input().ok().said("warning: obey[0]: careful\n").said("obey[0]: plain\n");
    let lines = said(&scratch);
    assert_eq!(lines[..4], ["🐳", "unset", "a note", "unreadable"]);
    assert!((began..=jiff::Timestamp::now().as_second()).contains(&lines[4].parse().unwrap()));

    let (scratch, _) = guest.run(OBEY, &["random"; 2], &["--set=tasks=3", "--set=grouping=all"]);
    assert_eq!(BTreeSet::from_iter(said(&scratch)).len(), 6);
}

pub fn an_error_in_open_stops_the_topology(guest: Guest) {
    let ended = guest.scratch(OBEY).run(&["--set=input=-", "--set=greeting=refuse"]);
    ended.with_code(1).said("obey[0]: cannot open").said("told not to open");
}

/// A leak of 16 bytes a line would show, once it had used up whatever room was spare.
pub fn memory_is_flat_over_a_long_run(guest: Guest) {
    const ROUNDS: usize = 25_000;
    if guest.0.starts_with("js/") {
        return more_passes_through_than_its_memory_could_hold(guest);
    }
    let round = |n| format!("hold {n}\nside {n:0300}\nhold é{n}\njoin 🐳 {n}\n");
    let half = |from| (from..from + ROUNDS).map(round).collect::<String>();
    let scratch = guest.scratch(&OBEY.replace("side.jsonl", "/dev/null"));
    scratch.write("in.txt", format!("{}log halfway\n{}", half(0), half(ROUNDS)));
    let ended = Process::start(scratch.command(&["run"]).env("GALE_LOG", "debug")).end_input().ok();
    assert_eq!(scratch.read("out.jsonl").lines().count(), 2 * ROUNDS);

    let kib = |log: &str| {
        let (_, last) = log.rsplit_once("obey[0]: its memory has grown to ").unwrap();
        last.split_once(' ').unwrap().0.parse::<u64>().unwrap()
    };
    let (halfway, end) = (kib(ended.stderr.split_once("halfway").unwrap().0), kib(&ended.stderr));
    assert!(end <= halfway + 1536, "it grew from {halfway} KiB to {end} KiB");
}

/// SpiderMonkey first collects old garbage at about 90 MB, which small tuples take millions to
/// reach. Until then its memory grows whether or not anything leaks.
fn more_passes_through_than_its_memory_could_hold(guest: Guest) {
    const ROUNDS: usize = 9000;
    let round = |n| format!("hold {n}\nside {n:030000}\nhold é{n}\njoin 🐳 {n}\n");
    let topology = OBEY.replace("side.jsonl", "/dev/null");
    let scratch = guest.scratch(&topology.replace("limits: {", "limits: { memory: 192MiB,"));
    scratch.write("in.txt", (0..ROUNDS).map(round).collect::<String>());
    scratch.run(&[]).ok();
    assert_eq!(scratch.read("out.jsonl").lines().count(), ROUNDS);
    assert_eq!(scratch.count("obey", "restarts"), 0);
}

pub fn a_bolt_reads_changes_and_emits_them(guest: Guest) {
    const CHANGES: &str = r#"
name: changes
spouts:
  lines: { use: file, with: { path: in.txt, format: lines }, emits: [line] }
bolts:
  counts:
    use: aggregate
    inputs: [{ from: lines, grouping: fields, by: [line] }]
    with: { aggregates: { count: count() } }
  shout:
    code: "GUEST:Shout"
    parallelism: 2
    inputs: [{ from: counts, changes: true }]
    emits: [word, count, _op]
    changes: retract
  totals:
    use: aggregate
    inputs: [{ from: shout, grouping: fields, by: [word] }]
    with: { aggregates: { total: sum(count), spellings: count() } }
  save: { use: file, with: { path: out.jsonl }, inputs: [totals] }
"#;
    let (scratch, _) = guest.run(CHANGES, &["a", "A", "b", "a"].repeat(3000), &[]);
    let expected = [
        r#"{"word":"A","total":9000,"spellings":2}"#,
        r#"{"word":"B","total":3000,"spellings":1}"#,
    ];
    assert_eq!(crate::tables::applied(&scratch.read("out.jsonl")), expected);
    assert!(scratch.count("shout", "received") > 3, "no row was deleted");
}

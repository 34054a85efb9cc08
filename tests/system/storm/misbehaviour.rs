//! Children that crash, hang or will not leave.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::{Duration, Instant};

use gale_testbed::{Process, wait_for};
use serde_json::Value;

use super::{OBEY, project, run, run_command, sorted};

fn numbered(lines: std::ops::Range<u32>) -> String {
    lines.map(|n| format!("line {n}\n")).collect()
}

#[test]
fn a_poison_tuple_ends_as_one_dead_letter_that_quotes_the_cause() {
    let cases = [
        ("raise", ["exited with status 1", "ValueError: as ordered"]),
        ("exit", ["exited with status 3", "out of luck"]),
        ("die", ["its process", "was killed by signal 9"]),
        ("garble", ["sent `{\"command\": \"emit\", \"tuple\": [`", "not a JSON object"]),
    ];
    for (poison, causes) in cases {
        let (before, after) = (numbered(0..500), numbered(500..1000));
        let scratch = project(OBEY, &format!("{before}{poison}\n{after}"));
        run(&scratch, &[]).ok().said("obey[0]: crashed and starts afresh");
        let expected = sorted((before + &after).lines().map(String::from).collect());
        assert_eq!(sorted(scratch.column("out.jsonl", "line")), expected, "{poison}");
        let [letter] = &scratch.records("rejects.jsonl")[..] else { panic!("{poison}") };
        assert_eq!((&letter["record"]["line"], &letter["attempts"]), (&poison.into(), &2.into()));
        assert_eq!(letter["reason"], "crashed");
        let error = letter["error"].as_str().unwrap();
        assert!(causes.iter().all(|cause| error.contains(cause)), "{error}");
    }
}

#[test]
fn what_a_child_prints_goes_to_the_log_and_costs_no_tuple() {
    let printed = ["hello\\n", "no line end", "{'a': 1}\\n", "{ unclosed", "end\\n", "\\xff\\r\\n"];
    let input = String::from_iter(printed.map(|text| format!("print {text}\n")));
    let scratch = project(OBEY, &input);
    let ended = run(&scratch, &["--set=retries=0"]).ok();
    ended.said("obey[0]: hello\n").said("obey[0]: no line end\n").said("obey[0]: {'a': 1}\n");
    assert_eq!(scratch.column("out.jsonl", "line"), Vec::from_iter(input.lines()));
    assert_eq!(scratch.count("obey", "restarts"), 0);
}

#[test]
fn an_exception_that_the_child_survives_fails_only_its_tuple() {
    let scratch = project(OBEY, &format!("{}raise\n{}", numbered(0..500), numbered(500..1000)));
    run(&scratch, &["--set=part=Forgiving"]).ok();
    assert_eq!((scratch.records("out.jsonl").len(), scratch.count("obey", "restarts")), (1000, 0));
    let [error] = &scratch.column("rejects.jsonl", "error")[..] else { panic!() };
    assert!(error.contains("parts.py\", line") && error.ends_with("ValueError: as ordered"));
}

#[test]
fn a_hung_child_is_killed_and_only_its_task_restarts() {
    let bystander = "  bystander: { shell: python3 parts.py Stamp, resources: resources, \
                     limits: { tuple: 1h }, inputs: [lines], emits: [line, task] }\n";
    let scratch = project(&(OBEY.to_owned() + bystander), "a\nonce hang\nb\n");
    let ended = run(&scratch, &["--set=limit=8s"]).ok();
    ended.said(
        "hung: it sent nothing for 8s (`limits.tuple`); its standard error ends: waiting for",
    );
    assert_eq!(sorted(scratch.column("out.jsonl", "line")), ["a", "b", "once hang"]);
    assert_eq!((scratch.count("obey", "restarts"), scratch.count("bystander", "restarts")), (1, 0));
}

#[test]
fn a_spout_that_keeps_hanging_ends_the_run_and_the_command_is_named() {
    let spout = "{ shell: python3 parts.py Stuck, resources: resources, limits: { tuple: 100ms }, emits: [line] }";
    let scratch = project(&OBEY.replace("{ use: file, with: { path: in.txt } }", spout), "");
    let ended = run(&scratch, &[]).with_code(1);
    ended
        .said("gave up after 2 failures")
        .said("for 100ms (`limits.tuple`), and no `sync` for `next`");
}

#[test]
fn a_busy_child_is_not_killed() {
    // The quick lines make batches large, so that a heartbeat waits behind all the slow ones.
    let input = format!("{}{}toil 9\n", numbered(0..3000), "nap\n".repeat(18));
    let scratch = project(OBEY, &input);
    run(&scratch, &["--set=limit=8s"]).ok();
    assert_eq!((scratch.records("out.jsonl").len(), scratch.count("obey", "restarts")), (3019, 0));
}

#[test]
fn a_flood_on_standard_error_blocks_nothing_and_restarts_the_child() {
    let scratch = project(OBEY, "flood 20000\nonce flood 1000000000\n");
    let ended = run(&scratch, &["--set=limit=1h"]).ok();
    ended.said("lines are being dropped").said("flooded its standard error: 64 MiB");
    ended.said("its standard error ends: noise");
    assert!(ended.stderr.lines().count() < 20_000);
    assert_eq!(scratch.records("out.jsonl").len(), 2);
}

#[test]
fn a_child_that_dies_while_idle_is_started_again() {
    let scratch = project(&OBEY.replace("in.txt", "\"-\""), "");
    let mut gale = Process::start(&mut run_command(&scratch, &[]));
    gale.type_in("one\n");
    let saved =
        || fs::read_to_string(scratch.path("out.jsonl")).ok().filter(|it| it.ends_with('\n'));
    let first: Value = serde_json::from_str(&wait_for("the first line", saved)).unwrap();
    gale_testbed::signal(first["pid"].as_u64().unwrap() as u32, libc::SIGKILL);
    gale.wait_to_say("was killed by signal 9");
    gale.type_in("two\n");
    gale.end_input().ok();
    assert_eq!(scratch.column("out.jsonl", "line"), ["one", "two"]);
}

#[test]
fn a_command_that_cannot_start_ends_the_run_with_the_cause() {
    let cases = [
        ("python3 parts.py Broken", "LookupError: no such model"),
        ("python3 missing.py", "missing.py"),
        ("bare.py", "write `./bare.py`"),
        ("./parts.py", "chmod +x"),
        ("echo hello", "printed `hello`"),
    ];
    for (command, cause) in cases {
        let scratch = project(&OBEY.replace("python3 parts.py ${part}", command), "a\n");
        let ended = run(&scratch, &[]).with_code(1);
        let error = ended.stderr.rsplit_once("error: obey[0]: ").expect(&ended.stderr).1;
        assert!(error.contains(cause), "{error}");
        assert!(!scratch.path("out.jsonl").exists());
    }
    let scratch = project(&OBEY.replace("resources: resources", "resources: lost"), "");
    run(&scratch, &[]).with_code(2).said("there is no folder `lost`");
}

/// Waits for the processes of `Obey`'s `dig_in` to go, with their folder.
pub fn assert_nothing_is_left(record: &Path) {
    let began = Instant::now();
    let record: Value = serde_json::from_slice(&fs::read(record).unwrap()).unwrap();
    let is_alive = |pid: &Value| {
        fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
    };
    let pids = record["pids"].as_array().unwrap();
    wait_for("the children to go", || (!pids.iter().any(is_alive)).then_some(()));
    assert!(began.elapsed() < Duration::from_secs(5));
    assert!(!Path::new(record["folder"].as_str().unwrap()).exists());
}

#[test]
fn no_child_or_grandchild_outlives_a_run_that_is_killed() {
    let scratch = project(OBEY, "dig_in\n");
    let mut gale = Process::start(&mut run_command(&scratch, &[]));
    gale.wait_to_say("has dug in");
    gale.signal(libc::SIGKILL);
    assert_nothing_is_left(&scratch.path("dug-in.json"));
}

#[test]
fn ctrl_c_on_a_terminal_drains_through_the_children() {
    let scratch = project(&OBEY.replace("in.txt", "\"-\""), "");
    let mut gale = Process::start(run_command(&scratch, &[]).process_group(0));
    gale.type_in("first\ntoil 2\n");
    gale.wait_to_say("still at it");
    // SAFETY: it takes no pointers, and the group is the one just made. A terminal does the same.
    unsafe { libc::killpg(gale.child.id() as i32, libc::SIGINT) };
    gale.wait().ok().said("draining");
    let records = scratch.records("out.jsonl");
    let pids: BTreeSet<String> = records.iter().map(|it| it["pid"].to_string()).collect();
    assert_eq!((records.len(), pids.len(), scratch.count("obey", "restarts")), (2, 1, 0));
}

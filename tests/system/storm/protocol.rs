//! Components that keep to the protocol.

use std::collections::BTreeMap;

use gale_testbed::Process;
use serde_json::{Value, json};

use super::{OBEY, project, run, run_command, sorted};
use crate::pip;

#[test]
fn pystorm_bolts_count_every_word_and_get_a_last_tick() {
    let topology = r#"
name: count
spouts:
  lines: { use: file, with: { path: in.txt } }
bolts:
  split: { shell: [python3, parts.py, Split], resources: resources, parallelism: 2, inputs: [lines], emits: [word] }
  count:
    shell: python3 parts.py Count
    resources: resources
    parallelism: 2
    tick: 1h
    inputs: [{ from: split, grouping: fields, by: [word] }]
    emits: { word: string, count: int }
  save: { use: file, with: { path: out.jsonl }, inputs: [count] }
message_timeout: 1h
"#;
    let scratch = project(topology, &"the whale 🐋 the \"end\"\nend\n".repeat(3000));
    run(&scratch, &["--workers=2"]).ok();
    let entry =
        |it: &Value| (it["word"].as_str().unwrap().to_owned(), it["count"].as_i64().unwrap());
    let expected = [("\"end\"", 3000), ("end", 3000), ("the", 6000), ("whale", 3000), ("🐋", 3000)];
    assert_eq!(
        sorted(scratch.records("out.jsonl").iter().map(entry).collect()),
        expected.map(|(word, count)| (word.to_owned(), count))
    );
}

#[test]
fn a_child_is_told_its_context_and_its_task_ids_are_the_real_ones() {
    let topology = r#"
name: routes
message_timeout: 1h
spouts:
  lines: { use: file, with: { path: in.txt } }
bolts:
  router:
    shell: python3 parts.py Router
    resources: resources
    with: { my.setting: [1, { a: b }] }
    inputs: [lines]
    emits: [line]
    streams: { picked: [line], report: [line, told, seen] }
  keyed: &stamp
    shell: python3 parts.py Stamp
    resources: resources
    parallelism: 3
    inputs: [{ from: router, grouping: fields, by: [line] }]
    emits: [line, task]
  left: { <<: *stamp, parallelism: 1, inputs: [{ from: router.picked, grouping: direct }] }
  right: { <<: *stamp, parallelism: 2, inputs: [{ from: router.picked, grouping: direct }] }
  by-key: { use: file, with: { path: keyed.jsonl }, inputs: [keyed] }
  direct: { use: file, with: { path: direct.jsonl }, inputs: [left, right] }
  reports: { use: file, with: { path: reports.jsonl }, inputs: [router.report] }
"#;
    let scratch = project(topology, "left\nright\n");
    run(&scratch, &[]).ok();
    let by_line = |name, field| -> BTreeMap<String, Value> {
        let records = scratch.records(name);
        assert_eq!(records.len(), 2, "{name}");
        records.iter().map(|it| (it["line"].as_str().unwrap().into(), it[field].clone())).collect()
    };
    let (direct, keyed) = (by_line("direct.jsonl", "task"), by_line("keyed.jsonl", "task"));
    assert_eq!((&direct["left"], &direct["right"]), (&json!(6), &json!(8)));
    for (line, told) in by_line("reports.jsonl", "told") {
        assert_eq!(told, json!([keyed[&line]]));
    }

    let seen = &by_line("reports.jsonl", "seen")["left"];
    let (conf, context) = (&seen["conf"], &seen["context"]);
    assert_eq!(conf["my.setting"], json!([1, { "a": "b" }]));
    assert_eq!(conf["topology.name"], "routes");
    assert_eq!(conf["topology.message.timeout.secs"], 3600);
    assert_eq!((&seen["sender"], &context["task->component"]["1"]), (&json!(1), &json!("lines")));
    assert_eq!((&context["taskid"], &context["componentid"]), (&json!(2), &json!("router")));
    assert_eq!(context["streams"], json!(["default", "picked", "report"]));
    assert_eq!(context["stream->outputfields"]["picked"], json!(["line"]));
    assert_eq!(context["source->stream->fields"], json!({ "lines": { "default": ["line"] } }));
    assert_eq!(context["source->stream->grouping"]["lines"]["default"]["type"], "SHUFFLE");
    let targets = &context["stream->target->grouping"];
    assert_eq!(targets["default"], json!({ "keyed": { "type": "FIELDS", "fields": ["line"] } }));
    assert_eq!(targets["picked"]["right"], json!({ "type": "DIRECT" }));
}

#[test]
fn each_emit_is_checked_against_its_stream_and_the_child_lives_on() {
    let topology = r#"
name: literal
max_retries: 0
message_timeout: 1h
spouts:
  lines: { use: file, with: { path: in.txt } }
bolts:
  literal: { shell: ./bare.py literal, resources: resources, inputs: [lines], emits: { x: float, any: any } }
  save: { use: file, with: { path: out.jsonl }, inputs: [literal] }
  rejects: { use: file, with: { path: rejects.jsonl }, inputs: [dead-letters] }
"#;
    let input = r#"{"tuple": [NaN, ["\"NaN\\", Infinity, -Infinity]]}
{"tuple": [1, {"max": 9223372036854775807, "text": "\ud83d\udc0b\nend\n", "none": null}]}
{"tuple": [1]}
{"tuple": ["one", 1]}
{"tuple": [9223372036854775809, 1]}
{"tuple": [1, 1], "stream": "other"}
{"tuple": [1, 2, 3], "anchors": []}
"#;
    let scratch = project(topology, input);
    run(&scratch, &[]).ok();
    let expected = [
        json!({ "x": "NaN", "any": ["\"NaN\\", "Infinity", "-Infinity"] }),
        json!({ "x": 1.0, "any": { "max": i64::MAX, "text": "🐋\nend\n", "none": null } }),
    ];
    assert_eq!(scratch.records("out.jsonl"), expected);
    let errors = scratch.column("rejects.jsonl", "error");
    let causes = [
        "1 values, but the stream's fields are [x, any]",
        "field `x`: expected float",
        "a float would change the integer 9223372036854775809",
        "the stream `other`, which is not among its `streams`",
        "3 values",
    ];
    assert_eq!((errors.len(), scratch.count("literal", "restarts")), (causes.len(), 0));
    for cause in causes {
        assert!(errors.iter().any(|error| error.contains(cause)), "no `{cause}` in {errors:?}");
    }
}

#[test]
fn whatever_storm_accepts_is_accepted() {
    let input = r#"{"command": "emit", "tuple": ["one anchor", 1], "anchors": "ID"}\nend\n
{"command": "emit", "tuple": ["task 0", 1], "anchors": ["ID"], "task": 0}\nend\n
{"command": "emit", "tuple": ["nulls", 1], "anchors": null, "task": null, "stream": null}\nend\n
{"command": "emit", "tuple": ["CRLF", 1], "need_task_ids": false}\r\nend\r\n
{"command": "emit", "tuple": [], "tuple": ["repeated key", 1], "other": 1}\nend\n
{command: emit, 'tuple': ['loose\ttext', 001,], anchors: [ID],}\nend\n
{"command": "new"}\nend\n{"command": "emit", "tuple": ["unknown command", 1]}\nend\n
{"command": "log", "msg": "caf\xe9"}\nend\n{"command": "emit", "tuple": ["Latin-1 log", 1]}\nend\n
{"command": "emit", "tuple": ["caf\xe9", 1], "anchors": "ID"}\nend\n
"#;
    let topology = OBEY.replace("python3 parts.py ${part}", "./bare.py raw");
    let scratch = project(&topology, input);
    run(&scratch, &["--set=retries=0"]).ok().said("sent `new`, which is no multilang command");
    let expected =
        "one anchor,task 0,nulls,CRLF,repeated key,loose\ttext,unknown command,Latin-1 log";
    assert_eq!(scratch.column("out.jsonl", "line").join(","), expected);
    let [letter] = &scratch.records("rejects.jsonl")[..] else { panic!() };
    assert!(
        letter["error"].as_str().unwrap().contains("not UTF-8") && letter["reason"] == "failed"
    );
    assert_eq!(scratch.count("obey", "restarts"), 0);
}

#[test]
fn decimals_and_wide_numbers_cross_with_every_digit() {
    let topology = r#"
name: digits
spouts:
  orders: { use: file, with: { path: in.txt, format: jsonl }, emits: &fields { price: decimal, more: any } }
bolts:
  echo: { shell: ./bare.py verbatim, resources: resources, inputs: [orders], emits: *fields }
  save: { use: file, with: { path: out.jsonl }, inputs: [echo] }
"#;
    let input = "{\"price\":7.50,\"more\":[17000000000000000001,12345678901234567.89]}\n";
    let scratch = project(topology, input);
    run(&scratch, &[]).ok();
    assert_eq!(scratch.read("out.jsonl"), input);
}

#[test]
fn inputs_that_are_settled_later_are_not_lost_at_the_end() {
    let topology = r#"
name: batches
variables: { part: , tick: , guarantee: }
guarantee: ${guarantee}
message_timeout: 1h
spouts:
  lines: { use: file, with: { path: in.txt } }
bolts:
  batch: { shell: "python3 parts.py ${part}", resources: resources, tick: "${tick}", inputs: [lines], emits: [size] }
  save: { use: file, with: { path: out.jsonl }, inputs: [batch] }
"#;
    for guarantee in ["--set=guarantee=at-least-once", "--set=guarantee=at-most-once"] {
        for part in [&["--set=part=Batches", "--set=tick=50ms"][..], &["--set=part=Tickless"]] {
            let scratch = project(topology, &"line\n".repeat(2500));
            run(&scratch, &[part, &[guarantee]].concat()).ok();
            let sizes =
                scratch.records("out.jsonl").into_iter().map(|it| it["size"].as_u64().unwrap());
            assert_eq!(sizes.sum::<u64>(), 2500, "{part:?} {guarantee}");
            assert_eq!(scratch.count("batch", "acked"), 2500, "{part:?} {guarantee}");
        }
    }
}

#[test]
fn one_input_may_make_more_output_than_a_call_holds() {
    for guarantee in ["--set=guarantee=at-least-once", "--set=guarantee=at-most-once"] {
        let scratch = project(OBEY, "first\nmany 5000\nmany 3000\nlast\n");
        run(&scratch, &[guarantee]).ok();
        let lines = scratch.column("out.jsonl", "line");
        assert_eq!((lines.len(), &*lines[5001], &*lines[8003]), (8004, "many 5000", "last"));
    }
}

#[test]
fn a_command_runs_beside_its_topology_file_and_a_variable_stays_one_word() {
    let topology = r#"
name: total
variables: { word: "" }
spouts:
  late: { shell: ./bare.py late, emits: [n] }
bolts:
  total: { shell: "./bare.py total ${word} 'a b' 007", inputs: [late], emits: [when, what] }
  save: { use: file, with: { path: out.jsonl }, inputs: [total] }
"#;
    let scratch = project("", "");
    scratch.write("resources/topology.yaml", topology);
    run(&scratch, &["resources", "--set=word=x; 'y $(z)"]).ok();
    let expected = [
        json!({ "when": "start", "what": ["x; 'y $(z)", "a b", "007"] }),
        json!({ "when": "end", "what": 5 }),
    ];
    assert_eq!(scratch.records("out.jsonl"), expected);
}

fn with_spout(spout: &str) -> String {
    OBEY.replace("{ use: file, with: { path: in.txt } }", spout)
}

#[test]
fn a_spout_gets_its_own_ids_back_and_replays_for_itself() {
    let ids = json!([0, "0", 1.5, false, [1, 2], { "part": 3 }, 18_446_744_073_709_551_615.0]);
    let spout = format!(
        "{{ shell: python3 parts.py Orders, resources: resources, emits: [line], \
         with: {{ ids: {ids}, lines: [once raise, b, c, d, e, f, g] }} }}"
    );
    let scratch = project(&with_spout(&spout), "");
    let mut gale = Process::start(&mut run_command(&scratch, &["--set=part=Forgiving"]));
    gale.wait_to_say("all are acked");
    gale.signal(libc::SIGINT);
    gale.wait().ok();

    let journal = scratch.records("journal.jsonl");
    let ids_of = |event: &str| {
        sorted(
            journal
                .iter()
                .filter(|it| it["event"] == event)
                .map(|it| it["id"].to_string())
                .collect(),
        )
    };
    assert_eq!(
        ids_of("ack"),
        sorted(ids.as_array().unwrap().iter().map(Value::to_string).collect())
    );
    assert_eq!(ids_of("fail"), ["0"]);
    assert_eq!(journal[0]["event"], "activate");
    assert_eq!(journal.last().unwrap()["event"], "deactivate");
    assert_eq!((scratch.records("out.jsonl").len(), scratch.count("lines", "replayed")), (7, 0));
}

#[test]
fn what_a_spout_emitted_before_it_crashed_or_ended_is_still_delivered() {
    let spout = "{ shell: python3 parts.py Hasty, resources: resources, emits: [line], \
                 with: { tuples: [[once raise], [b], [too, many]] } }";
    let scratch = project(&with_spout(spout), "");
    run(&scratch, &["--set=part=Forgiving"]).ok();
    assert_eq!(sorted(scratch.column("out.jsonl", "line")), ["b", "once raise"]);
    assert_eq!(scratch.column("rejects.jsonl", "reason"), ["unreadable"]);

    let scratch = project(&with_spout(&spout.replace("once raise", "a")), "");
    scratch.write("crash", "");
    run(&scratch, &[]).ok().said("crashed and starts afresh").said("the queue has gone");
    assert_eq!(sorted(scratch.column("out.jsonl", "line")), ["a", "a", "b", "b"]);
    assert_eq!(scratch.count("lines", "restarts"), 1);
}

#[test]
fn logs_and_metrics_reach_the_log() {
    let scratch = project(OBEY, "report\n");
    let ended =
        Process::start(run_command(&scratch, &[]).env("GALE_LOG", "debug")).end_input().ok();
    ended.said("warning: obey[0]: a warning").said("debug: obey[0]: metric widgets: 7");
}

#[test]
fn a_native_library_works() {
    let scratch = project(&OBEY.replace("[line, pid]", "[mean]"), "1 2 6\n");
    let mut command = run_command(&scratch, &["--set=part=Mean"]);
    Process::start(command.env("PYTHONPATH", pip::pystorm_and_numpy())).end_input().ok();
    assert_eq!(scratch.records("out.jsonl"), [json!({ "mean": 3.0 })]);
}

#[test]
fn gale_test_feeds_a_shell_bolt() {
    let tests = "tests:\n  read:\n    feed: { into: obey, tuples: [{ line: read note }] }\n    \
                 expect: { from: obey, tuples: [{ line: shipped }, { line: read note }] }\n";
    let scratch = project(&(OBEY.to_owned() + tests), "");
    scratch.write("resources/note", "shipped");
    let mut command = scratch.command(&["test"]);
    let ended = Process::start(command.env("PYTHONPATH", pip::pystorm())).end_input().ok();
    assert_eq!(ended.stdout, "ok      read\n");
}

#[test]
fn watching_swaps_in_resources_that_are_saved() {
    let endless = OBEY.replace("path: in.txt", "path: in.txt, repeat: 1000000, per_second: 20");
    let shown = endless.replace("use: file, with: { path: out.jsonl }", "use: console");
    let scratch = project(&shown, "read notes/note\n");
    scratch.write("resources/notes/note", "first");
    let mut gale = Process::start(&mut run_command(&scratch, &["--watch"]));
    gale.wait_to_say("\"first\"");
    scratch.write("resources/notes/note", "second");
    gale.wait_to_say("\"second\"");
}

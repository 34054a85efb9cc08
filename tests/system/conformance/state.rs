//! State and timers.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::Guest;
use crate::scratch::Scratch;

const KEEP: &str = r#"
name: keep
max_retries: 1
retry_backoff: { min: 5ms, max: 10ms }
checkpoint_interval: 100ms
variables: { tasks: 1, stateful: true, input: in.jsonl, operator: Keep }
spouts:
  steps: { use: file, with: { path: "${input}", format: jsonl }, emits: [key, steps] }
  rules: { use: file, with: { path: rules.jsonl }, emits: [key, steps] }
bolts:
  keep:
    code: "GUEST:${operator}"
    stateful: ${stateful}
    limits: { tuple: 10m }
    parallelism: ${tasks}
    inputs: [{ from: steps, grouping: fields, by: [key] }, { from: rules, grouping: all }]
    emits: [key, read]
  save: { use: file, with: { path: out.jsonl }, inputs: [keep] }
  letters: { use: file, with: { path: letters.jsonl }, inputs: [dead-letters] }
"#;

fn start(guest: Guest) -> Scratch {
    let scratch = guest.scratch(KEEP);
    scratch.write("in.jsonl", "");
    scratch.write("rules.jsonl", "");
    scratch
}

fn line(key: impl Into<Value>, steps: impl Into<Value>) -> String {
    format!("{}\n", json!({ "key": key.into(), "steps": steps.into() }))
}

fn add(scratch: &Scratch, file: &str, lines: impl IntoIterator<Item = String>) {
    scratch.write(file, scratch.read(file) + &String::from_iter(lines));
}

fn reads(scratch: &Scratch) -> Value {
    scratch.records("out.jsonl").into_iter().map(|mut record| record["read"].take()).collect()
}

/// One key's state.
#[derive(Clone, Default)]
struct Model {
    values: Map<String, Value>,
    lists: BTreeMap<String, Vec<Value>>,
    maps: BTreeMap<String, Map<String, Value>>,
}

impl Model {
    /// Takes a random step. Gives it, and what it has read.
    fn step(&mut self, key: &Value, rng: &mut Rng) -> (Value, Option<Value>) {
        let [name, entry] =
            [["a", "b", "$é"], ["x", "", "$time"]].map(|names| rng.choice(names).unwrap());
        let values = [
            json!(rng.i64(..)),
            json!(0),
            json!(""),
            json!(false),
            json!(1.5),
            json!({ "$k": [null, "🐳"] }),
        ];
        let (value, count) = (rng.choice(values).unwrap(), rng.usize(..3));
        let (list, map) =
            (self.lists.entry(name.into()).or_default(), self.maps.entry(name.into()).or_default());
        let (step, read) = match rng.u8(..20) {
            0..=2 => (json!(["get", name]), self.values.get(name).cloned().unwrap_or_default()),
            3 => (json!(["items", name]), json!(list)),
            4 => (json!(["length", name]), json!(list.len())),
            5 => (json!(["entry", name, entry]), map.get(entry).cloned().unwrap_or_default()),
            6 => (json!(["entries", name]), json!(map)),
            7 => (json!(["size", name]), json!(map.len())),
            8 => (json!(["key"]), json!([key])),
            change => {
                let step = match change {
                    9 | 10 => {
                        (json!(["set", name, value]), drop(self.values.insert(name.into(), value)))
                    }
                    11 => (json!(["unset", name]), drop(self.values.remove(name))),
                    12..=14 => (json!(["append", name, value]), list.push(value)),
                    15 if count == 0 => (json!(["empty", name]), list.clear()),
                    15 => (json!(["drop", name, count]), drop(list.drain(..count.min(list.len())))),
                    16..=18 => {
                        (json!(["put", name, entry, value]), drop(map.insert(entry.into(), value)))
                    }
                    _ if count == 0 => (json!(["wipe", name]), map.clear()),
                    _ => (json!(["remove", name, entry]), drop(map.remove(entry))),
                };
                return (step.0, None);
            }
        };
        (step, Some(read))
    }
}

pub fn it_does_as_a_model_does_through_failures_restarts_and_rescaling(guest: Guest) {
    let (scratch, mut rng) = (start(guest), Rng::with_seed(1));
    let keys =
        [json!("whale"), json!(""), json!(7), json!("7"), json!(null), json!([1, "x"]), json!(2.5)];
    let (mut all, mut letters) = (keys.map(|key| (key, Model::default(), Vec::new())), 0);
    for tasks in [2, 3, 1] {
        let lines = (0..300).map(|n| {
            let (key, model, expected) = &mut all[rng.usize(..7)];
            let mut tried = model.clone();
            let (mut steps, read): (Vec<_>, Vec<_>) =
                (0..rng.u8(1..6)).map(|_| tried.step(key, &mut rng)).unzip();
            let ending = ["fail", "reject", "fail-once", "retry-once"].get(rng.usize(..30));
            steps.extend(ending.map(|verb| json!([verb, format!("{tasks}-{n}")])));
            if matches!(ending, Some(&"fail" | &"reject")) {
                letters += 1;
            } else {
                *model = tried;
                expected.push(Value::from_iter(read.into_iter().flatten()));
            }
            line(key.clone(), steps)
        });
        add(&scratch, "in.jsonl", lines);
        scratch.run(&["--data-dir=state", &format!("--set=tasks={tasks}")]).ok();
        assert_eq!(scratch.count("keep", "restarts"), 0);
    }
    let records = scratch.records("out.jsonl");
    for (key, _, expected) in all {
        let found =
            records.iter().filter(|record| record["key"] == key).map(|record| &record["read"]);
        assert_eq!(found.clone().count(), expected.len(), "{key}");
        found.zip(&expected).for_each(|(found, expected)| assert_eq!(found, expected, "{key}"));
    }
    assert_eq!(scratch.records("letters.jsonl").len(), letters);
}

/// The lines are compared as text, since a JSON parser would round the numbers.
pub fn decimals_keep_their_digits_in_keys_and_through_a_checkpoint(guest: Guest) {
    const WIDE: &str = "12345678901234567.890";
    let scratch =
        guest.scratch(&KEEP.replace("emits: [key, steps]", "emits: { key: decimal, steps: list }"));
    scratch.write("rules.jsonl", "");
    let line = |key: &str, steps: &str| format!("{{\"key\":{key},\"steps\":{steps}}}\n");
    let set = format!(r#"[["set","a",{WIDE}],["append","a",[{WIDE}]],["put","a","x",{WIDE}]]"#);
    scratch.write("in.jsonl", line("7.50", &set) + &line("17000000000000000001", &set));
    scratch.run(&["--data-dir=state"]).ok();

    let get = r#"[["get","a"],["items","a"],["entries","a"]]"#;
    let keys = ["7.5000", "17000000000000000001", "17000000000000000002"];
    add(&scratch, "in.jsonl", keys.map(|key| line(key, get)));
    add(&scratch, "in.jsonl", [line(keys[2], r#"[["key"]]"#)]);
    scratch.run(&["--data-dir=state"]).ok();
    let found = format!(r#"[{WIDE},[[{WIDE}]],{{"x":{WIDE}}}]"#);
    let expected = [
        ("7.50", "[]"),
        (keys[1], "[]"),
        (keys[0], &found),
        (keys[1], &found),
        (keys[2], "[null,[],{}]"),
        (keys[2], "[[17000000000000000002]]"),
    ];
    let expected = expected.map(|(key, read)| format!("{{\"key\":{key},\"read\":{read}}}\n"));
    assert_eq!(scratch.read("out.jsonl"), expected.concat());
}

pub fn timers_fire_by_the_clock_or_at_the_end_and_state_expires(guest: Guest) {
    const DISTANT: i64 = 4_000_000_000_000_000;
    let scratch = start(guest);
    let mut run = scratch.start(&["run", "--set=input=-"]);
    let soon = gale_tuple::Time::now().0 + 300_000;
    run.type_in(&line(
        "k",
        json!([
            ["set", "a", 1],
            ["timer", soon],
            ["timer", soon],
            ["timer", DISTANT],
            ["timer", 5],
            ["cancel", 5]
        ]),
    ));
    run.type_in(&line("k", json!([["timer", 6], ["cancel", DISTANT], ["reject"]])));
    scratch.wait_for("out.jsonl", "timer");
    for name in ["for 1", "for 600000"] {
        run.type_in(&line(
            "k",
            json!([["set", name, 1], ["append", name, 1], ["put", name, "x", 1]]),
        ));
    }
    // The wait for the retry outlasts the millisecond.
    run.type_in(&line("k", json!([["retry-once", "wait"], ["set", "a", 2]])));
    for name in ["for 1", "for 600000"] {
        run.type_in(&line("k", json!([["get", name], ["items", name], ["entries", name]])));
    }
    run.end_input().ok();
    let expected = json!([[], ["timer", soon, 1], [], [], [], [null, [], {}], [1, [1], { "x": 1 }], ["timer", DISTANT, 2]]);
    assert_eq!(reads(&scratch), expected);
}

pub fn timers_in_event_time_fire_by_the_watermark_and_outlast_a_stop(guest: Guest) {
    let timed = KEEP.replace(
        "jsonl }, emits: [key, steps] }\n  rules",
        "jsonl, time_format: unix_us }, emits: [key, steps, at: time], event_time: { field: at, lag: 10us } }\n  rules",
    );
    let scratch = guest.scratch(&timed);
    scratch.write("rules.jsonl", "");
    let at =
        |at: i64, steps: Value| format!("{}\n", json!({ "key": "k", "steps": steps, "at": at }));
    let mut run = scratch.start(&["run", "--set=input=-", "--data-dir=state"]);
    let timers = [20, 20, 21, 5, 1000].map(|due| json!(["event-timer", due]));
    run.type_in(&at(
        0,
        timers.into_iter().chain([json!(["event-cancel", 5]), json!(["cancel", 20])]).collect(),
    ));
    run.type_in(&at(29, json!([["event-timer", 6], ["event-cancel", 1000], ["reject"]])));
    run.type_in(&at(30, json!([["set", "a", 1]])));
    scratch.wait_for("out.jsonl", "event-timer");
    run.signal(libc::SIGINT);
    run.wait();
    assert_eq!(reads(&scratch), json!([[], [], ["event-timer", 20, 1]]));

    scratch.write("in.jsonl", at(25, json!([["set", "a", 2]])));
    scratch.run(&["--data-dir=state", "--set=tasks=3"]).ok();
    let rest = json!([[], ["event-timer", 21, 2], ["event-timer", 1000, 2]]);
    assert_eq!(reads(&scratch).as_array().unwrap()[3..], rest.as_array().unwrap()[..]);
}

pub fn shared_state_is_changed_by_one_input_and_read_by_every_task(guest: Guest) {
    let scratch = start(guest);
    let changes = json!([["set", "shared", 1], ["append", "shared", 2], ["put", "shared", "x", 3]]);
    let undone =
        json!([["unset", "shared"], ["append", "shared", 4], ["wipe", "shared"], ["reject"]]);
    add(&scratch, "rules.jsonl", [line(0, changes), line(0, undone)]);
    scratch.run(&["--data-dir=state", "--set=tasks=2"]).ok();
    let look = json!([["get", "shared"], ["items", "shared"], ["entries", "shared"]]);
    add(&scratch, "in.jsonl", (0..30).map(|key| line(key, look.clone())));
    scratch.run(&["--data-dir=state", "--set=tasks=3"]).ok();
    assert_eq!(reads(&scratch).as_array().unwrap()[2..], vec![json!([1, [2], { "x": 3 }]); 30]);
}

pub fn using_it_wrongly_is_an_error_that_names_the_fix(guest: Guest) {
    let cases = [
        ("in.jsonl", json!(["set", "shared", 1]), true, "for the input with `all` grouping"),
        ("in.jsonl", json!(["hold"]), true, "keep them in state"),
        ("in.jsonl", json!(["event-timer", 1]), true, "add `event_time` to a spout"),
        ("rules.jsonl", json!(["get", "a"]), true, "with `fields` or `global` grouping"),
        ("in.jsonl", json!(["set", "a", 1]), false, "add `stateful: true`"),
    ];
    for (file, step, is_stateful, fix) in cases {
        let scratch = start(guest);
        add(&scratch, file, [line(0, json!([step]))]);
        scratch.run(&[&format!("--set=stateful={is_stateful}")]).ok();
        let errors = scratch.column("letters.jsonl", "error");
        assert!(errors.len() == 1 && errors[0].contains(fix), "{errors:?}");
        assert_eq!(scratch.count("keep", "restarts"), 0);
    }
    start(guest)
        .run(&["--set=operator=Batches"])
        .with_code(1)
        .said("gather its inputs in list state");
}

/// Together the answers are more than the task's memory.
pub fn it_may_be_large_and_asked_for_without_end(guest: Guest) {
    let (scratch, text) = (start(guest), |n: usize| format!("{n:1000}"));
    let fill = (0..600).map(|n| {
        line("k", json!([["append", "a", text(n)], ["put", "a", n.to_string(), text(n)]]))
    });
    add(&scratch, "in.jsonl", fill.chain([line("k", json!([["items", "a"], ["entries", "a"]]))]));
    add(
        &scratch,
        "in.jsonl",
        [line(
            "k",
            json!([["set", "a", "v".repeat(200_000)], ["put", "b", "x", "v".repeat(20_000)]]),
        )],
    );
    // Their emits are dropped with them.
    let asks = (0..150).map(|n| {
        line(
            "k",
            Value::from_iter(
                std::iter::repeat_n(json!(["entry", "b", "x"]), 100).chain([json!(["reject", n])]),
            ),
        )
    });
    add(&scratch, "in.jsonl", asks);
    scratch.run(&[]).ok();
    assert_eq!(scratch.count("keep", "restarts"), 0);
    let entries = Map::from_iter((0..600).map(|n| (n.to_string(), text(n).into())));
    assert!(reads(&scratch)[600] == json!([Vec::from_iter((0..600).map(text)), entries]));
}

use std::collections::BTreeSet;

use gale_testbed::Kafka;

use super::{GUARANTEES, LETTERS, sorted};
use crate::scratch::Scratch;

/// From `in.jsonl` to the broker.
pub fn writer(brokers: &str, guarantee: &str, emits: &str, with: &str) -> Scratch {
    Scratch::with_topology(&format!(
        r#"
name: write
guarantee: {guarantee}
spouts:
  rows: {{ use: file, with: {{ path: in.jsonl }}, emits: {emits} }}
bolts:
  send: {{ use: kafka, with: {{ brokers: "{brokers}", {with} }}, inputs: [rows] }}
{LETTERS}"#
    ))
}

#[test]
fn a_message_has_the_key_headers_time_and_partition_that_others_expect() {
    let kafka = Kafka::start();
    let rows = r#"{"k":"a","doc":{"n":1},"h":{"x":"é","y":2},"at":"2020-04-03T00:00:00.001Z"}
{"k":7,"at":"2020-04-03T00:00:00Z"}
{"k":"b","h":[]}
"#;
    for guarantee in GUARANTEES {
        let with = format!("topic: {guarantee}, whole: doc, key: k, headers: h, time: at");
        let scratch =
            writer(&kafka.address(), guarantee, "{ k: any, doc: map, h: any, at: time }", &with);
        scratch.write("in.jsonl", rows);
        scratch.run(&[]).ok();
        let found = kafka.consume(guarantee, "%k %s %T %h").ok().stdout;
        assert_eq!(
            BTreeSet::from_iter(found.lines()),
            ["7 NULL 1585872000000 ", "a {\"n\":1} 1585872000001 x=é,y=2"].into()
        );
        assert_eq!(
            scratch.column("letters.jsonl", "error"),
            ["the field for `headers` must be a map"]
        );
    }

    let scratch = writer(&kafka.address(), GUARANTEES[0], "[k]", "topic: own, key: k");
    scratch.write("in.jsonl", String::from_iter((0..50).map(|n| format!("{{\"k\":\"{n}\"}}\n"))));
    scratch.run(&[]).ok();
    kafka.produce(
        "java",
        &["-K|", "-Xpartitioner=murmur2"],
        &String::from_iter((0..50).map(|n| format!("{n}|x\n"))),
    );
    let places = |topic| {
        BTreeSet::from_iter(kafka.consume(topic, "%k %p").ok().stdout.lines().map(String::from))
    };
    assert_eq!((places("own").len(), places("own")), (50, places("java")));
    scratch.write("topology.yaml", scratch.read("topology.yaml").replace("key: k", "key: kk"));
    scratch.gale(&["validate"]).with_code(2).said("`rows` emits no field `kk`");
}

#[test]
fn only_the_messages_that_the_broker_will_never_take_are_left_out() {
    let kafka = Kafka::start();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut row = |n: i64| {
        let length =
            [(700, 2_000_000), (1300, 40_000)].iter().find(|it| it.0 == n).map_or(50, |it| it.1);
        let (key, text) =
            ((n != 40).then_some(n), String::from_iter((0..length).map(|_| rng.alphanumeric())));
        format!("{}\n", serde_json::json!({ "n": n, "k": key, "text": text }))
    };
    let rows = String::from_iter((0..2000).map(&mut row));
    for guarantee in GUARANTEES {
        // A compacted topic needs keys, and this one takes smaller batches than clients make.
        kafka.admin(&[&format!(
            "create {guarantee} 2 cleanup.policy=compact max.message.bytes=20000"
        )]);
        let scratch = writer(
            &kafka.address(),
            guarantee,
            "[n, k, text]",
            &format!("topic: {guarantee}, key: k"),
        );
        scratch.write("in.jsonl", &rows);
        if guarantee == "exactly-once" {
            scratch.write(
                "topology.yaml",
                scratch.read("topology.yaml") + "checkpoint_interval: 1h\n",
            );
            let ended = scratch.run(&["--data-dir=state"]).with_code(1);
            ended.said("Kafka refused 2 of the last").said("{\"n\":40,").said("{\"n\":1300,");
        }
        scratch.run(&["--data-dir=state"]).ok();
        let innocent = (0..2000).filter(|n| ![40, 700, 1300].contains(n));
        assert_eq!(sorted(&kafka.consume(guarantee, "%s").ok().stdout), Vec::from_iter(innocent));
        let errors = scratch.column("letters.jsonl", "error");
        assert!(
            errors.iter().any(|it| it.contains("`message.max.bytes` allows 1MB")),
            "{errors:?}"
        );
        assert_eq!(errors.len(), if guarantee == "exactly-once" { 1 } else { 3 }, "{errors:?}");
    }

    let scratch = writer(&kafka.address(), "exactly-once", "[n]", "topic: exactly-once");
    scratch.write(
        "topology.yaml",
        scratch.read("topology.yaml").replace("in.jsonl", "'-', format: jsonl"),
    );
    let mut gale = scratch.start(&["run"]);
    gale.type_in("{\"n\":-1}\n");
    scratch.wait_for("letters.jsonl", "refused at commit");
    gale.end_input().ok();
}

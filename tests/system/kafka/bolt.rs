use std::collections::BTreeSet;

use gale_testbed::Kafka;

use super::{GUARANTEES, LETTERS, reader, sorted};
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
fn a_copy_changes_neither_headers_nor_cells() {
    let kafka = Kafka::start();
    kafka.produce(
        "hops",
        &["-Hz=1", "-Hhop=a", "-Hhop=b", "-Hhop"],
        "{\"n\":-1,\"sum\":\"=1+2\"}\n",
    );
    let with = "topic: hops, until: end, pick: { headers: $headers }";
    let scratch = reader(&kafka, GUARANTEES[1], with, "emits: [headers, n, sum]");
    let copy = format!(
        "  copy: {{ use: kafka, with: {{ brokers: '{}', topic: copies, format: csv, headers: headers }}, inputs: [messages] }}\n",
        kafka.address()
    );
    scratch.write("topology.yaml", scratch.read("topology.yaml") + &copy);
    scratch.run(&[]).ok();
    let headers = serde_json::json!({ "z": "1", "hop": ["a", "b", null] });
    assert_eq!(scratch.records("out.jsonl")[0]["headers"], headers);
    let copied = kafka.consume("copies", "%h %s").ok().stdout;
    assert!(copied.starts_with("z=1,hop=a,hop=b,hop=NULL "), "{copied}");
    assert!(copied.trim_end().ends_with(",-1,=1+2"), "{copied}");

    // Confluent's serializers put a zero and the id of a schema before each value.
    kafka.produce("framed", &[], "\0\0\0\0\x01{\"n\":1}\n");
    let plain = reader(&kafka, GUARANTEES[0], "topic: framed, until: end", "emits: [n]");
    plain.run(&[]).ok();
    assert!(plain.column("letters.jsonl", "error")[0].contains("framing: confluent"));
    let with = "topic: framed, until: end, framing: confluent";
    let framed = reader(&kafka, GUARANTEES[0], with, "emits: [n]");
    framed.run(&[]).ok();
    assert_eq!(sorted(&framed.read("out.jsonl")), [1]);
}

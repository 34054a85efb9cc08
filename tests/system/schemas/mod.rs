//! Avro and Protobuf, with Python's own libraries as the other side, and Apicurio as the registry.

use std::fs;
use std::process::Command;

use gale_testbed::{Kafka, Process, Proxy, Registry, loopback};
use serde_json::{Value, json};

use crate::pip;
use crate::scratch::{Scratch, checkout};

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    for name in ["order.avsc", "shop/order.proto", "shop/money.proto", "other_side.py"] {
        scratch.write(name, fs::read(checkout().join("tests/system/schemas").join(name)).unwrap());
    }
    scratch
}

#[track_caller]
fn other_side(scratch: &Scratch, args: &[&str]) {
    let mut python = Command::new("python3");
    python.arg("other_side.py").args(args).current_dir(scratch.path(""));
    Process::start(python.env("PYTHONPATH", pip::avro_and_protobuf())).end_input().ok();
}

fn order(id: i64, note: &str) -> Value {
    json!({
        "id": id, "at": "1969-12-31T23:59:58.25Z", "day": "2024-02-29T00:00:00Z", "price": -0.05, "ratio": 0.5,
        "state": "PAID", "tags": ["é", ""], "counts": { "a": -1 }, "digest": "AP8=", "either": "text",
        "chain": { "ok": true, "next": { "ok": false, "next": null } }, "note": note,
    })
}

#[test]
fn avro_files_of_an_earlier_schema_are_read_and_written() {
    let scratch = scratch();
    let topology = r#"
name: files
spouts:
  orders: { use: file, with: { path: "in/*.avro", schema: order.avsc }, parallelism: 2 }
bolts:
  text: { use: file, with: { path: out.jsonl, if_exists: replace }, inputs: [orders] }
  save: { use: file, with: { path: out/part.avro, schema: order.avsc }, inputs: [orders] }
"#;
    scratch.write("topology.yaml", topology);
    fs::create_dir(scratch.path("in")).unwrap();
    other_side(&scratch, &["write_files"]);
    scratch.run(&[]).ok();
    assert_eq!(scratch.records("out.jsonl")[0], order(0, "none"));
    other_side(&scratch, &["read_files"]);

    // A date is read and written in the same zone, and so stays the same day.
    fs::remove_dir_all(scratch.path("out")).unwrap();
    scratch.write(
        "topology.yaml",
        topology.replace("order.avsc", "order.avsc, timezone: Europe/Berlin"),
    );
    scratch.run(&[]).ok();
    other_side(&scratch, &["read_files"]);

    let whole = fs::read(scratch.path("in/snappy.avro")).unwrap();
    scratch.write("in/snappy.avro", &whole[..whole.len() - 20]);
    scratch.run(&[]).with_code(1).said("in/snappy.avro: it is not Avro, or is cut short");
}

#[test]
fn validate_holds_fields_to_the_schema() {
    let scratch = scratch();
    scratch.write("broken.proto", "syntax = \"proto3\";\nmessage A { strin a = 1; }");
    scratch.write(
        "two.proto",
        "syntax = \"proto3\"; message A { int32 a = 1; } message B { int32 b = 1; }",
    );
    let record = |fields| json!({ "type": "record", "name": "A", "fields": fields }).to_string();
    scratch.write(
        "twice.avsc",
        record(json!([{ "name": "a", "type": "int" }, { "name": "a", "type": "int" }])),
    );
    scratch.write("default.avsc", record(json!([{ "name": "a", "type": "int", "default": "x" }])));
    let (avro, json) = ("format: avro, schema: order.avsc }", "}, emits: { id: int }");
    for (spout, bolt, cause) in [
        (&*format!("{avro}, emits: [nots]"), "}", "the schema has no field `nots`"),
        (
            &format!("{avro}, emits: {{ tags: int }}"),
            "}",
            "`tags` is of the type `list` in the schema",
        ),
        (
            "format: avro, schema: order.avsc, pick: { a: tags.first } }",
            "}",
            "a list has no field `first`",
        ),
        ("format: avro, schema: twice.avsc }", "}", "it has two fields named `a`"),
        ("format: avro, schema: default.avsc }", "}", "the default of `a` does not fit its type"),
        ("format: avro }, emits: [id]", "}", "needs the option `schema`"),
        ("format: avro, schema: absent.avsc }", "}", "cannot read absent.avsc"),
        ("format: protobuf, schema: broken.proto }", "}", "broken.proto:2:13"),
        ("format: protobuf, schema: two.proto }", "}", "name one of its messages"),
        (json, avro, "the schema needs `at`"),
        (
            avro,
            "format: protobuf, schema: two.proto, message: A }",
            "the schema has no field `id`, which would be lost",
        ),
        ("}, emits: [id]", "format: avro }", "says too little for Avro"),
        (json, "registry: { url: 'http://localhost', password: canary } }", "is a secret"),
    ] {
        let kafka = "use: kafka, with: { brokers: localhost, topic: t,";
        scratch.write("topology.yaml", format!("name: t\nspouts:\n  a: {{ {kafka} {spout} }}\nbolts:\n  b: {{ {kafka} {bolt}, inputs: [a] }}\n"));
        assert_ne!(scratch.gale(&["validate"]).said(cause).code, Some(0));
    }
}

#[test]
fn schemas_change_in_mid_stream_and_a_registry_that_is_down_is_waited_for() {
    let (mut registry, kafka, scratch) = (Registry::start(), Kafka::start(), scratch());
    kafka.admin(&[
        "create avro 1",
        "create proto 1",
        "create avro-out 1",
        "create proto-out 1",
        "create json-out 1",
    ]);
    let (brokers, url, front) = (kafka.address(), registry.url(), (loopback(), 18081).into());
    other_side(&scratch, &["produce", &brokers, &url]);
    let both = format!("brokers: '{brokers}', registry: 'http://{front}{}'", Registry::PATH);

    scratch.write(
        "topology.yaml",
        format!(
            r#"
name: registered
guarantee: exactly-once
spouts:
  avro: {{ use: kafka, with: {{ {both}, topic: avro, until: end, format: avro, schema: order.avsc }} }}
  keys: {{ use: kafka, with: {{ {both}, topic: avro, until: end, format: avro, key_format: avro, pick: {{ key: $key }} }}, emits: {{ key: int, state: string }} }}
  proto: {{ use: kafka, with: {{ {both}, topic: proto, until: end, format: protobuf, schema: shop/order.proto }} }}
  plain: {{ use: kafka, with: {{ {both}, topic: proto, until: end, format: protobuf }}, emits: [id, price] }}
bolts:
  avro-text: {{ use: file, with: {{ path: avro.jsonl }}, inputs: [avro] }}
  keys-text: {{ use: file, with: {{ path: keys.jsonl }}, inputs: [keys] }}
  proto-text: {{ use: file, with: {{ path: proto.jsonl }}, inputs: [proto] }}
  avro-out: {{ use: kafka, with: {{ {both}, topic: avro-out, format: avro, schema: order.avsc, key: id, key_format: avro }}, inputs: [avro] }}
  proto-out: {{ use: kafka, with: {{ {both}, topic: proto-out, format: protobuf, schema: shop/order.proto }}, inputs: [proto] }}
  plain-text: {{ use: file, with: {{ path: plain.jsonl }}, inputs: [plain] }}
  json-out: {{ use: kafka, with: {{ {both}, topic: json-out }}, inputs: [keys] }}
  letters: {{ use: file, with: {{ path: letters.jsonl }}, inputs: [dead-letters] }}
"#
        ),
    );
    let (mut run, proxy) = (scratch.start(&["run"]), Proxy::default());
    run.wait_to_say("waits to retry: cannot reach the registry");
    proxy.forward(front, registry.address);
    run.wait().ok();

    assert_eq!(
        scratch.records("avro.jsonl"),
        ["none", "old", "first"].map(|note| order(i64::MIN, note))
    );
    assert_eq!(scratch.records("keys.jsonl"), vec![json!({ "key": 7, "state": "PAID" }); 3]);
    let full = json!({
        "id": -5, "at": "1969-12-31T23:59:58.25Z", "price": { "cents": -250, "currency": "NOK" }, "ratio": 0.1, "state": "PAID",
        "sizes": [-1, 300], "lines": [{ "item": "é", "serial": u64::MAX }, { "item": "", "serial": 0 }], "names": { "-7": "x" },
        "coupon": "", "extra": { "a": [1.5, null, { "b": true }] }, "gift": false, "card": null, "account": 9, "digest": "AP8=",
    });
    let empty = json!({
        "id": 0, "at": null, "price": null, "ratio": 0.0, "state": "NEW", "sizes": [], "lines": [], "names": {},
        "coupon": null, "extra": null, "gift": null, "card": null, "account": null, "digest": "",
    });
    assert_eq!(
        scratch.records("plain.jsonl"),
        [&full, &empty].map(|it| json!({ "id": it["id"], "price": it["price"] }))
    );
    assert_eq!(scratch.records("proto.jsonl"), [full, empty]);
    let mut letters = scratch.records("letters.jsonl");
    letters.retain(|it| it["component"] == "avro" || it["component"] == "proto");
    letters.sort_by_key(|it| it["origin"].to_string());
    let causes = [
        "field `note`: it is cut short",
        "has the id 4096: the registry",
        "has the id 2147483648: the registry",
        "lacks the 5 bytes",
        "it is not Protobuf",
        "it is a `shop.Line`",
    ];
    let fits = |(letter, cause): (&Value, &str)| {
        letter["error"].as_str().unwrap().contains(cause) && letter["raw"] != ""
    };
    assert!(letters.len() == 6 && letters.iter().zip(causes).all(fits), "{letters:?}");
    other_side(&scratch, &["check", &brokers, &url]);

    topics_that_come_to_match_a_pattern_are_read_from_their_start(&kafka);
}

/// This shares the broker of the test above, which takes seconds to start.
fn topics_that_come_to_match_a_pattern_are_read_from_their_start(kafka: &Kafka) {
    let scratch = Scratch::with_topology(&format!(
        r#"
name: pattern
guarantee: exactly-once
spouts:
  all: {{ use: kafka, with: {{ brokers: '{}', topic_pattern: 'log\..*', start: latest, format: lines }}, parallelism: 2 }}
bolts:
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [all] }}
"#,
        kafka.address()
    ));
    kafka.produce("log.old", &[], "before\n");
    let mut run = scratch.start(&["run", "--data-dir=state"]);
    gale_testbed::wait_for("the start", || {
        kafka.produce("log.old", &[], "tick\n");
        fs::read_to_string(scratch.path("out.jsonl")).ok().filter(|it| it.contains("tick"))
    });
    for (topic, line) in [("catalog.x", "other\n"), ("log.running", "running\n")] {
        kafka.produce(topic, &[], line);
    }
    scratch.wait_for("out.jsonl", "running");
    kafka.admin(&["delete log.old"]);
    run.wait_to_say("the topic `log.old` has been deleted");
    kafka.produce("log.running", &[], "still\n");
    scratch.wait_for("out.jsonl", "still");
    drop(run);

    kafka.produce("log.stopped", &[], "stopped\n");
    let _run = scratch.start(&["run", "--data-dir=state"]);
    scratch.wait_for("out.jsonl", "stopped");
    let mut lines = scratch.column("out.jsonl", "line");
    lines.retain(|it| it != "tick");
    assert_eq!(lines, ["running", "still", "stopped"]);
}

//! Changes to Kafka and back.

use gale_testbed::Kafka;
use serde_json::{Value, json};

use super::applied;
use crate::scratch::{Scratch, records};

fn read(kafka: &Kafka, topic: &str, with: &str, keys: &str) -> Scratch {
    let scratch = Scratch::with_topology(&format!(
        r#"
name: read
spouts:
  rows: {{ use: kafka, with: {{ brokers: "{}", topic: {topic}, until: end, {with} }}, {keys} }}
bolts:
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [rows] }}
  letters: {{ use: file, with: {{ path: letters.jsonl }}, inputs: [dead-letters] }}
"#,
        kafka.address()
    ));
    scratch.run(&[]).ok();
    scratch
}

#[test]
fn tombstones_and_change_events_are_written_and_read() {
    let kafka = Kafka::start();
    kafka.admin(&["create plain 1", "create events 1", "create real 1", "create keyless 1"]);
    let scratch = Scratch::with_topology(&format!(
        r#"
name: write
checkpoint_interval: 1h
spouts:
  rows: {{ use: file, with: {{ path: in.csv }}, emits: {{ id: string, n: int, _op: string }}, changes: {{ key: id }} }}
bolts:
  plain: {{ use: kafka, with: {{ brokers: "{0}", topic: plain, key: id }}, inputs: [rows] }}
  events: {{ use: kafka, with: {{ brokers: "{0}", topic: events, format: debezium }}, inputs: [rows] }}
"#,
        kafka.address()
    ));
    scratch.write("in.csv", "id,n,_op\na,1,insert\nb,1,insert\na,2,insert\nb,,delete\n");
    scratch.run(&[]).ok();
    let plain =
        "a {\"id\":\"a\",\"n\":1}\nb {\"id\":\"b\",\"n\":1}\na {\"id\":\"a\",\"n\":2}\nb NULL\n";
    assert_eq!(kafka.consume("plain", "%k %s").stdout, plain);
    let events = records(&kafka.consume("events", "[%k,%s]").stdout);
    let events =
        Vec::from_iter(events.iter().map(|it| {
            json!([it[0]["id"], it[1]["op"], it[1]["before"]["n"], it[1]["after"]["n"]])
        }));
    assert_eq!(
        json!(events),
        json!([["a", "c", null, 1], ["b", "c", null, 1], ["a", "u", 1, 2], ["b", "d", 1, null]])
    );
    for (topic, with, keys) in [
        ("events", "format: debezium", "emits: [id, n]"),
        ("events", "format: debezium, primary_key: id", "emits: [id, n]"),
        ("plain", "pick: { id: $key, _op: $op }", "emits: [id, n, _op], changes: { key: id }"),
    ] {
        assert_eq!(
            applied(&read(&kafka, topic, with, keys).read("out.jsonl")),
            [r#"{"id":"a","n":2}"#],
            "{with}"
        );
    }

    // As Kafka Connect writes them by default: with schemas, and with no old row.
    let columns = json!([
        { "field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": "2" } },
        { "field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp" },
        { "field": "day", "type": "int32", "name": "io.debezium.time.Date" },
    ]);
    let row = |id: i64, note: &str| json!({ "id": id, "price": "/2o=", "at": 1_000_001, "day": 365, "note": note });
    let key =
        |id: i64| json!({ "schema": { "type": "struct", "fields": [] }, "payload": { "id": id } });
    let event = |id: i64, op: &str, before: Value, after: Value| {
        let payload =
            json!({ "before": before, "after": after, "op": op, "source": { "ts_ms": 5 } });
        format!(
            "{}|{}\n",
            key(id),
            json!({ "schema": { "fields": [{ "field": "after", "fields": columns }] }, "payload": payload })
        )
    };
    let messages = [
        event(9, "r", Value::Null, row(9, "gone")),
        event(0, "t", Value::Null, Value::Null),
        event(1, "r", Value::Null, row(1, "large")),
        event(1, "c", Value::Null, row(1, "large")),
        event(2, "c", Value::Null, row(2, "deleted")),
        event(3, "c", Value::Null, row(3, "compacted")),
        event(1, "u", Value::Null, row(1, "__debezium_unavailable_value")),
        event(2, "d", json!({ "id": 2, "note": "" }), Value::Null),
        format!("{}|\n{}|\n{}|{{\"id\":4}}\n", key(2), key(3), key(4)),
    ];
    kafka.produce("real", &["-K|", "-Z"], &messages.concat());
    for with in ["format: debezium", "format: debezium, primary_key: [id]"] {
        let scratch = read(
            &kafka,
            "real",
            with,
            "emits: { id: int, price: decimal, at: time, day: string, note: string }",
        );
        let expected = r#"{"id":1,"price":-1.5,"at":"1970-01-01T00:00:01.000001Z","day":"1971-01-01","note":"large"}"#;
        assert_eq!(applied(&scratch.read("out.jsonl")), [expected], "{with}");
        assert_eq!(scratch.read("out.jsonl").matches(r#""id":1,"price":-1.50,"#).count(), 1);
        let errors = scratch.column("letters.jsonl", "error");
        assert!(errors.len() == 1 && errors[0].contains("it has no `op`"), "{errors:?}");
    }

    let keyless = [
        r#"{"op":"c","after":{"a":1,"b":1}}"#,
        r#"{"op":"c","after":{"a":1,"b":1}}"#,
        r#"{"op":"u","before":{"a":1,"b":1},"after":{"a":1,"b":2}}"#,
        r#"{"op":"d","before":{"a":1}}"#,
    ];
    kafka.produce("keyless", &[], &(keyless.join("\n") + "\n"));
    let scratch = read(&kafka, "keyless", "format: debezium", "emits: [a, b]");
    assert_eq!(applied(&scratch.read("out.jsonl")), [r#"{"a":1,"b":1}"#, r#"{"a":1,"b":2}"#]);
    assert!(scratch.read("letters.jsonl").contains("name the table's key under `primary_key`"));
}

#[test]
fn a_delete_with_no_time_leaves_the_watermark_where_it_is_and_keys_cannot_change() {
    let kafka = Kafka::start();
    kafka.admin(&["create rates 1", "create copies 1"]);
    let event = |id: i64, op: &str, rate: i64, at: i64| {
        let after = (op != "d").then(|| json!({ "id": id, "rate": rate, "at": at }));
        format!(
            "{{\"id\":{id}}}|{}\n",
            json!({ "op": op, "after": after, "source": { "ts_ms": at } })
        )
    };
    let deleted = event(2, "d", 0, 3000) + "{\"id\":2}|\n";
    let events = [event(1, "c", 1, 1000), event(2, "c", 1, 2000), deleted, event(1, "u", 2, 4000)];
    kafka.produce("rates", &["-K|", "-Z"], &events.concat());
    for field in ["_time", "at"] {
        let topology = format!(
            r#"
name: priced
spouts:
  rates:
    use: kafka
    with: {{ brokers: "{0}", topic: rates, until: end, format: debezium, primary_key: id, time_format: unix_ms }}
    emits: {{ id: int, rate: int, at: time }}
    event_time: {{ field: {field} }}
  orders: {{ use: file, with: {{ path: in.csv, time_format: unix_ms }}, emits: {{ id: int, at: time }}, event_time: {{ field: at }} }}
bolts:
  priced:
    use: join
    inputs: [{{ from: orders, grouping: fields, by: [id] }}, {{ from: rates, grouping: fields, by: [id] }}]
    with: {{ type: as-of, fields: [id, rate] }}
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [priced, dead-letters] }}
  copy: {{ use: kafka, with: {{ brokers: "{0}", topic: copies, key: [id] }}, inputs: [rates] }}
"#,
            kafka.address()
        );
        let scratch = Scratch::with_topology(&topology);
        scratch.write("in.csv", "id,at\n1,5000\n2,6000\n");
        scratch.run(&["--data-dir=state"]).ok();
        assert_eq!(scratch.read("out.jsonl"), "{\"id\":1,\"rate\":2}\n{\"id\":2,\"rate\":null}\n");
        for (old, new, message) in [
            ("primary_key: id,", "", "its `primary_key` was [id], and would be []"),
            ("key: [id] }", "key: [id, rate] }", "`copy` has another `key`"),
        ] {
            scratch.write("topology.yaml", topology.replace(old, new));
            scratch.run(&["--data-dir=state"]).with_code(1).said(message);
        }
    }
}

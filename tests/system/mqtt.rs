//! The `mqtt` spout and bolt against Mosquitto, beyond what the contract covers.

use std::fs;

use gale_testbed::{Mosquitto, Process};
use serde_json::json;

use crate::scratch::Scratch;

const LETTERS: &str = "  letters: { use: file, with: { path: letters.jsonl, if_exists: append }, inputs: [dead-letters] }";

#[test]
fn a_session_lasts_between_runs_follows_a_changed_filter_and_is_reported_when_it_is_lost() {
    let mut broker = Mosquitto::start();
    let scratch = Scratch::with_topology(&format!(
        r#"
name: sensors
variables: {{ filter: "plant/+/heat" }}
spouts:
  readings:
    use: mqtt
    with: {{ broker: "mqtt://{}", topic: "${{filter}}", pick: {{ topic: $topic }} }}
    emits: {{ n: int, topic: string }}
bolts:
  save: {{ use: file, with: {{ path: out.jsonl }}, inputs: [readings] }}
{LETTERS}"#,
        broker.address()
    ));
    let send = |broker: &Mosquitto, topic: &str, n: i64| {
        assert!(broker.publish(topic, &format!("{{\"n\":{n}}}\n")))
    };
    let run_until = |broker: &Mosquitto, filter: &str, (topic, n): (&str, i64)| {
        let mut run =
            scratch.start(&["run", "--data-dir=state", &format!("--set=filter={filter}")]);
        // The spout has subscribed once a message gets through.
        gale_testbed::wait_for("the subscription", || {
            send(broker, topic, n);
            assert!(run.child.try_wait().unwrap().is_none());
            fs::read_to_string(scratch.path("out.jsonl"))
                .ok()
                .filter(|it| it.contains(&format!("\"n\":{n},")))
        });
        run.signal(libc::SIGINT);
        run.wait().ok()
    };
    run_until(&broker, "plant/+/heat", ("plant/a/heat", 0));
    for (topic, n) in [("plant/b/heat", 1), ("plant/b/noise", 2)] {
        send(&broker, topic, n);
    }
    broker.publish("plant/b/heat", "warm\n");
    run_until(&broker, "yard/#", ("yard/gate/1", 3));
    send(&broker, "plant/b/heat", 4);
    assert!(!run_until(&broker, "yard/#", ("yard", 5)).stderr.contains("no longer had"));

    broker.stop();
    fs::remove_file(broker.path("mosquitto.db")).unwrap();
    broker.restart();
    run_until(&broker, "yard/#", ("yard", 6))
        .said("no longer had the session `gale.sensors.readings.0`");

    let mut rows = scratch.records("out.jsonl");
    rows.sort_by_key(|it| it["n"].as_i64());
    rows.dedup();
    let expected =
        [(0, "plant/a/heat"), (1, "plant/b/heat"), (3, "yard/gate/1"), (5, "yard"), (6, "yard")];
    assert_eq!(rows, expected.map(|(n, topic)| json!({ "n": n, "topic": topic })));
    let letters = scratch.records("letters.jsonl");
    assert_eq!(
        (letters.len(), &letters[0]["raw"], &letters[0]["origin"]),
        (1, &json!("d2FybQ=="), &json!("plant/b/heat"))
    );
}

#[test]
fn the_bolt_logs_in_over_tls_and_no_field_leads_to_another_topic() {
    let broker = Mosquitto::start();
    let [ca, certificate, key] = ["ca.pem", "server.pem", "server.key"].map(|it| broker.path(it));
    let topology = format!(
        r#"
name: alarms
spouts:
  rows: {{ use: file, with: {{ path: in.jsonl }}, emits: [room] }}
bolts:
  send:
    use: mqtt
    with:
      broker: "mqtts://{}"
      topic: "alarms/{{room}}"
      retain: true
      username: gale
      password: ${{env:PASSWORD}}
      tls_cert: {certificate:?}
      tls_key: {key:?}
      ca_file: {ca:?}
    inputs: [rows]
{LETTERS}"#,
        broker.secure_address()
    );
    let scratch = Scratch::with_topology(&topology);
    let rooms = [json!("a/b"), json!("#"), json!(null), json!("\u{0}"), json!("bad rom é")];
    scratch.write(
        "in.jsonl",
        String::from_iter(rooms.iter().map(|room| format!("{}\n", json!({ "room": room })))),
    );
    let run =
        |password| Process::start(scratch.command(&["run"]).env("PASSWORD", password)).end_input();
    run(Mosquitto::PASSWORD).ok();
    assert_eq!(scratch.records("letters.jsonl").len(), 4);
    let retained = broker.client("mosquitto_sub", &["-t", "#", "-v", "-C", "1"]).wait().ok().stdout;
    assert_eq!(retained, "alarms/bad rom é {\"room\":\"bad rom é\"}\n");

    assert!(
        !run("wrong-canary").with_code(1).said("it refuses the login").stderr.contains("canary")
    );
    scratch.write("topology.yaml", topology.replace(&format!("ca_file: {ca:?}"), ""));
    run(Mosquitto::PASSWORD).with_code(1).said("certificate");
    scratch.write("topology.yaml", topology.replace("${env:PASSWORD}", "canary"));
    assert!(!run("").said("`password` is a secret").stderr.contains("canary"));
}

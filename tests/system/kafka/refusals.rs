//! Whose fault it is when a broker refuses a message.

use gale_testbed::{Kafka, Process};
use serde_json::json;

use super::bolt::writer;
use super::{GUARANTEES, numbers, sorted};

#[test]
fn only_the_messages_that_the_broker_will_never_take_are_dead_letters() {
    let kafka = Kafka::start();
    let mut rng = fastrand::Rng::with_seed(1);
    let is_keyless = |n: i64| n < 30 || n % 100 == 40;
    let mut row = |n: i64| {
        let length =
            [(700, 2_000_000), (1300, 40_000)].iter().find(|it| it.0 == n).map_or(50, |it| it.1);
        let (key, text) = (
            (!is_keyless(n)).then_some(n),
            String::from_iter((0..length).map(|_| rng.alphanumeric())),
        );
        format!("{}\n", json!({ "n": n, "k": key, "h": { "hop": ["a", "b"] }, "text": text }))
    };
    let rows = String::from_iter((0..2000).map(&mut row));
    // A compacted topic needs keys, and these take smaller batches than clients make.
    let create = GUARANTEES
        .map(|it| format!("create {it} 2 cleanup.policy=compact max.message.bytes=20000"));
    kafka.admin(&[&create[0], &create[1]]);
    for guarantee in GUARANTEES {
        let with = format!("topic: {guarantee}, key: k, headers: h");
        let scratch = writer(&kafka.address(), guarantee, "[n, k, h, text]", &with);
        scratch.write("in.jsonl", &rows);
        if guarantee == "exactly-once" {
            // The only commit comes after the end of input.
            let topology = scratch.read("topology.yaml");
            scratch.write("topology.yaml", topology + "checkpoint_interval: 1h\n");
        }
        scratch.run(&[]).ok();
        let innocent =
            Vec::from_iter((0..2000).filter(|&n| !is_keyless(n) && n != 700 && n != 1300));
        assert_eq!(sorted(&kafka.consume(guarantee, "%s").ok().stdout), innocent);
        let errors = scratch.column("letters.jsonl", "error");
        let count = |text| errors.iter().filter(|it| it.contains(text)).count();
        assert_eq!(
            (errors.len(), count("has no key"), count("`message.max.bytes` allows 1MB")),
            (52, 50, 1)
        );
        let letters = scratch.records("letters.jsonl");
        let large = letters.iter().find(|it| it["error"].as_str().unwrap().contains("too large"));
        let record = &large.unwrap()["record"];
        let (found, expected) = match guarantee {
            "exactly-once" => ([&record["key"], &record["headers"]], json!("1300")),
            _ => ([&record["k"], &record["h"]], json!(1300)),
        };
        assert_eq!(found, [&expected, &json!({ "hop": ["a", "b"] })]);
    }
}

#[test]
fn a_topic_that_takes_nothing_is_waited_for_and_no_message_is_blamed() {
    let kafka = Kafka::start();
    let login = format!(
        "properties: {{ security.protocol: sasl_ssl, ssl.ca.location: {:?}, sasl.mechanism: PLAIN, \
         sasl.username: gale, sasl.password: '${{env:PASSWORD}}' }}",
        kafka.path("ca.pem")
    );
    // Each fault, its cure, and what the bolt says meanwhile.
    let faults = [
        ("config T cleanup.policy=compact", "config T cleanup.policy", "give the bolt a `key`"),
        ("config T max.message.bytes=90", "config T max.message.bytes", "no message fits"),
        ("deny T WRITE", "allow T WRITE", "uthoriz"),
    ];
    let cases = GUARANTEES.into_iter().flat_map(|guarantee| {
        faults.iter().enumerate().map(move |(at, it)| (format!("{guarantee}-{at}"), guarantee, it))
    });
    let cases = Vec::from_iter(cases);
    let order = |text: &str, topic: &str| text.replace(" T ", &format!(" {topic} "));
    let carry_out =
        |orders: Vec<String>| kafka.admin(&Vec::from_iter(orders.iter().map(|it| &**it)));
    let breaking =
        cases.iter().flat_map(|(topic, _, it)| [format!("create {topic} 1"), order(it.0, topic)]);
    carry_out(breaking.collect());

    let rows = numbers(0..20).replace('}', ",\"at\":\"2020-01-01T00:00:00Z\"}");
    let runs = Vec::from_iter(cases.iter().map(|(topic, guarantee, (.., complaint))| {
        let with = format!("topic: {topic}, {login}");
        let scratch = writer(&kafka.secure_address(), guarantee, "{ n: int, at: time }", &with);
        scratch.write("in.jsonl", &rows);
        let mut run = Process::start(scratch.command(&["run"]).env("PASSWORD", Kafka::PASSWORD));
        run.wait_to_say(complaint);
        (scratch, run)
    }));
    carry_out(cases.iter().map(|(topic, _, it)| order(it.1, topic)).collect());
    for ((topic, ..), (scratch, run)) in cases.iter().zip(runs) {
        run.wait().ok();
        assert_eq!(scratch.read("letters.jsonl"), "", "{topic}");
        assert_eq!(
            sorted(&kafka.consume(topic, "%s").ok().stdout),
            Vec::from_iter(0..20),
            "{topic}"
        );
    }
}

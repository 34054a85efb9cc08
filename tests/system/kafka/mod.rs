//! The `kafka` spout and bolt against a real broker, as kcat and Kafka's own client see it.

mod bolt;
mod connecting;
mod faults;
mod flux;
mod oauth;
mod positions;
mod refusals;
mod spout;

use std::ops::Range;

use gale_testbed::Kafka;

use crate::scratch::Scratch;

const GUARANTEES: [&str; 2] = ["at-least-once", "exactly-once"];

const LETTERS: &str = "  letters: { use: file, with: { path: letters.jsonl, if_exists: replace }, inputs: [dead-letters] }\n";

fn numbers(range: Range<i64>) -> String {
    range.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

/// The field `n` of each line, in ascending order.
fn sorted(lines: &str) -> Vec<i64> {
    let mut all =
        Vec::from_iter(crate::scratch::records(lines).iter().map(|it| it["n"].as_i64().unwrap()));
    all.sort_unstable();
    all
}

/// From the broker to `out.jsonl`. `keys` are more of the spout's.
fn reader(kafka: &Kafka, guarantee: &str, with: &str, keys: &str) -> Scratch {
    Scratch::with_topology(&format!(
        r#"
name: read
guarantee: {guarantee}
spouts:
  messages: {{ use: kafka, with: {{ brokers: "{}", {with} }}, {keys} }}
bolts:
  save: {{ use: file, with: {{ path: out.jsonl, if_exists: replace }}, inputs: [messages] }}
{LETTERS}"#,
        kafka.address()
    ))
}

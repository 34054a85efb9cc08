//! Support for editors and shells: the JSON Schema, and completions.

use std::collections::BTreeSet;
use std::process::Command;

use gale_testbed::Process;
use serde_json::Value;

use crate::scratch::Scratch;

/// A topology with an unknown key or value, `ODD-..`, in each place, so that `validate` lists what
/// it accepts there. `make lint` checks real files against the schema.
const PROBE: &str = r#"
name: probe
ODD-topology: 1
retry_backoff: { ODD-retry_backoff: 1 }
spouts:
  a: { use: rate, with: { ODD-rate_spout: 1 }, ODD-spout: 1, event_time: { field: time, ODD-event_time: 1 } }
  b: { use: file, with: { path: in.txt, ODD-file_spout: 1 }, shed: { latency: 1s, ODD-shed: 1 } }
  c: { use: ODD-use-spout }
  g: { use: kafka, with: { brokers: localhost, topic: t, ODD-kafka_spout: 1 }, emits: [n] }
  h: { use: http, with: { listen: 8080, ODD-http_spout: 1 }, emits: [n] }
  i: { use: socket, with: { listen: 8081, ODD-socket_spout: 1 } }
  z: { use: file, with: { path: z.jsonl }, emits: { id: int, all: list, at: time }, event_time: { field: at } }
bolts:
  d:
    code: "GUESTS:Obey"
    ODD-bolt: 1
    parallelism: { max: 2, ODD-scale: 1 }
    limits: { ODD-limits: 1 }
    allow: { ODD-allow: 1 }
    inputs: [{ from: a, ODD-input: 1 }, { from: b, grouping: ODD-grouping-input }]
  e: { use: file, with: { path: out.jsonl, ODD-file_bolt: 1 }, inputs: [b] }
  w: { use: window, with: { size: 1, aggregates: { n: count() }, ODD-window_bolt: 1 }, inputs: [b] }
  n: { use: select, with: { where: true, ODD-select_bolt: 1 }, inputs: [z] }
  o: { use: flatten, with: { field: all, ODD-flatten_bolt: 1 }, inputs: [z] }
  p: { use: sample, with: { share: 1, ODD-sample_bolt: 1 }, inputs: [z] }
  q: { use: lookup, with: { table: t.csv, match: id, fields: [], ODD-lookup_bolt: 1 }, inputs: [z] }
  r: { use: dedupe, with: { within: 1s, ODD-dedupe_bolt: 1 }, inputs: [&z { from: z, grouping: fields, by: id }] }
  s: { use: join, with: { within: 1s, ODD-join_bolt: 1 }, inputs: [*z, { from: n, grouping: fields, by: id }] }
  t:
    use: pattern
    with: { within: 1s, steps: [{ name: one, ODD-step: 1 }, { either: [{ name: two, ODD-choice: 1 }] }], ODD-pattern_bolt: 1 }
    inputs: [*z]
  f: { use: ODD-use-bolt, inputs: [b] }
  j: { use: kafka, with: { brokers: localhost, topic: t, ODD-kafka_bolt: 1 }, inputs: [g] }
  k: { use: http, with: { url: "http://localhost", ODD-http_bolt: 1 }, inputs: [h] }
  l: { use: socket, with: { connect: 8081, ODD-socket_bolt: 1 }, inputs: [i] }
  m: { use: postgres, with: { url: "postgres://localhost", table: t, ODD-postgres_bolt: 1 }, inputs: [i] }
"#;

#[test]
fn the_schema_has_the_keys_and_choices_that_validate_offers() {
    let scratch = Scratch::with_topology(&PROBE.replace("ODD", "zzzzzzzzzzzzzzzzzzzz"));
    let schema = scratch.gale(&["schema"]).ok().json();
    let errors = scratch.gale(&["validate", "--json"]).with_code(2).json()["errors"].take();
    assert_eq!(errors.as_array().unwrap().len(), PROBE.matches("ODD").count(), "{errors:#}");

    for error in errors.as_array().unwrap() {
        let text = |key: &str| error[key].as_str().unwrap();
        let place = text("message").split_once("z-").unwrap().1.trim_end_matches('`');
        let mut offered: BTreeSet<&str> = text("help").split('`').skip(1).step_by(2).collect();
        let known: BTreeSet<&str> = match place.split_once('-') {
            Some((key, of)) => {
                let choices = &schema["definitions"][of]["properties"][key]["anyOf"][0]["enum"];
                choices.as_array().unwrap().iter().filter_map(Value::as_str).collect()
            }
            None => {
                let part =
                    if place == "topology" { &schema } else { &schema["definitions"][place] };
                part["properties"].as_object().unwrap().keys().map(String::as_str).collect()
            }
        };
        // `validate` knows these keys only in order to say that they belong to the other role.
        offered.retain(|key| {
            !matches!(
                (place, *key),
                ("spout", "inputs" | "tick") | ("bolt", "replay" | "event_time" | "shed")
            )
        });
        assert_eq!(known, offered, "{place}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let scratch = Scratch::new();
    scratch.write("gale.bash", scratch.gale(&["completions", "bash"]).ok().stdout);
    let complete = |words: &[&str]| {
        let script = r#"source gale.bash; COMP_WORDS=(gale "$@"); COMP_CWORD=$#
            _gale gale "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
        let mut bash = Command::new("bash");
        bash.args(["-c", script, "bash"]).args(words).current_dir(scratch.path(""));
        Process::start(&mut bash).end_input().ok().stdout
    };
    assert_eq!(complete(&["w"]), "wait\n");
    assert_eq!(complete(&["run", "--wa"]), "--watch\n");
    assert_eq!(complete(&["new", "--lang", "p"]), "python\n");
}

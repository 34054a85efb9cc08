//! Sub-graphs, values files, and tests that go step by step.

use std::fs;
use std::io::Write;

use gale_testbed::{Cluster, Layout, wait_for};
use serde_json::json;

use crate::scratch::{Scratch, gale};

const TOPOLOGY: &str = r#"
name: shop
x-keyed: &keyed { grouping: fields, by: [customer] }
variables: { least: 0, shown: { customer: customer }, output: out.jsonl }
spouts:
  events:
    use: file
    with: { path: events.csv }
    emits: { customer: string, kind: string, cents: int, at: time }
    event_time: { field: at }
bolts:
  unpaid:
    use: ./parts/unpaid.yaml
    x-owner: payments
    inputs: [events]
    with: { within: 10m, least: "${least}" }
  shape: { use: select, inputs: [{ <<: *keyed, from: unpaid }], with: { fields: "${shown}" } }
  save: { use: file, inputs: [shape], with: { path: "${output}", if_exists: replace } }
"#;

const UNPAID: &str = r#"
variables: { within: 1h, least: 0 }
bolts:
  large: { use: ./large.yaml, inputs: [input], with: { least: "${least}" } }
  match:
    use: pattern
    inputs: [{ from: large, grouping: fields, by: [customer] }]
    with:
      within: ${within}
      steps:
        - { name: order, where: kind == 'order' }
        - { name: payment, absent: true, where: kind == 'payment' }
      fields: { customer: customer, third: double(order.cents) / 3.0 }
"#;

const LARGE: &str = r#"
variables: { least: 0 }
bolts:
  filter: { use: select, inputs: [input], with: { where: "cents >= ${least}" } }
"#;

const EVENTS: &str = "customer,kind,cents,at
ann,order,100,2024-05-01T10:00:00Z
bob,order,900,2024-05-01T10:01:00Z
cat,order,900,2024-05-01T10:02:00Z
cat,payment,900,2024-05-01T10:03:00Z
";

fn shop(tests: &str) -> Scratch {
    let scratch = Scratch::with_topology(&format!("{TOPOLOGY}{tests}"));
    scratch.write("parts/unpaid.yaml", UNPAID);
    scratch.write("parts/large.yaml", LARGE);
    scratch.write("events.csv", EVENTS);
    scratch
}

#[test]
fn sub_graphs_nest_and_take_their_variables_from_values_files() {
    let scratch = shop("");
    scratch.write("events.csv", format!("{EVENTS}dan,visit,1000,2024-05-01T11:00:00Z\n"));
    scratch.run(&[]).ok();
    assert_eq!(scratch.column("out.jsonl", "customer"), ["ann", "bob"]);
    assert_eq!(scratch.count("unpaid-large-filter", "emitted"), 5);

    scratch.write("base.yaml", "least: 5\noutput: base.jsonl\nshown: { who: customer }\n");
    scratch.write("live.yaml", "\u{feff}# Saved on Windows\r\nleast: 500\r\n");
    scratch.run(&["--values=base.yaml", "--values=live.yaml", "--set=output=live.jsonl"]).ok();
    assert_eq!(scratch.records("live.jsonl"), [json!({ "who": "bob" })]);
}

#[test]
fn an_update_with_a_sub_graph_keeps_its_values_and_a_muted_rewind_needs_no_new_input() {
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    let topology = r#"
name: kept
guarantee: exactly-once
checkpoint_interval: 100ms
variables: { least: 0, output: wrong.jsonl }
spouts:
  events: { use: file, with: { path: in.csv, follow: true }, emits: { cents: int } }
bolts:
  large: { use: ./large.yaml, inputs: [events], with: { least: "${least}" } }
  save: { use: file, inputs: [large], with: { path: "${output}" } }
"#;
    let files = [
        ("topology.yaml", topology),
        ("large.yaml", LARGE),
        ("values.yaml", "least: 5"),
        ("in.csv", "cents\n"),
    ];
    files.iter().for_each(|(name, text)| fs::write(cluster.path(name), text).unwrap());
    let append_and_await = |lines: &str, expected: &str| {
        fs::File::options()
            .append(true)
            .open(cluster.path("in.csv"))
            .unwrap()
            .write_all(lines.as_bytes())
            .unwrap();
        let output = || fs::read_to_string(cluster.path("out.jsonl")).unwrap();
        assert_eq!(
            wait_for("output", || Some(output()).filter(|it| it.len() >= expected.len())),
            expected
        );
    };
    cluster.gale(&["submit", "--values=values.yaml", "--set=output=out.jsonl"]).ok();
    cluster.await_status("kept", "to keep a checkpoint", |it| it["kept_checkpoints"] != 0);
    cluster.gale(&["submit", "--update"]).ok().said("keeping `--values").said("keeping `--set");
    append_and_await("4\n6\n", "{\"cents\":6}\n");

    let first = cluster.gale(&["history", "kept", "--json"]).ok().json()["checkpoints"][0]["id"]
        .to_string();
    cluster.gale(&["rewind", "kept", "--to", &first, "--mute=save"]).ok();
    cluster.await_status("kept", "to unmute", |it| it["muted"] == json!([]));
    append_and_await("7\n", "{\"cents\":6}\n{\"cents\":7}\n");
}

#[test]
fn a_mistake_is_shown_in_the_file_that_has_it() {
    let cases = [
        (
            "parts/large.yaml",
            LARGE.replace("cents >=", "cent >="),
            "parts/large.yaml:4:",
            "`cents`",
        ),
        (
            "parts/large.yaml",
            LARGE.replace("use: select", "use: ../parts/unpaid.yaml"),
            "parts/large.yaml:4:",
            "includes itself",
        ),
        (
            "parts/unpaid.yaml",
            UNPAID.replace("./large", "./huge"),
            "parts/unpaid.yaml:4:",
            "cannot read",
        ),
        (
            "topology.yaml",
            TOPOLOGY.replace("within: 10m", "withn: 10m"),
            "topology.yaml:16:",
            "`within`",
        ),
        ("values.yaml", "\nleest: 1\n".into(), "values.yaml:2:", "`least`"),
    ];
    for (file, text, place, cause) in cases {
        let scratch = shop("");
        scratch.write("values.yaml", "");
        scratch.write(file, text);
        scratch.gale(&["validate", "--values=values.yaml"]).with_code(2).said(place).said(cause);
    }
}

const STEPS: &str = r#"
tests:
  an alert comes after ten minutes:
    tolerance: 0.01
    steps:
      - feed: { into: events, file: events.csv }
        watermark: +5m
        expect: { into: save, tuples: [] }
      - feed: { into: events, tuples: [[eve, visit, 1, 2962-05-01T10:00:00Z]] }
        expect: { into: save, tuples: [] }
      - watermark: 2024-05-01T10:10:30Z
        expect:
          - { into: save, tuples: [ann] }
          - { from: unpaid, tuples: [[ann, 33.333]] }
      - feed: { into: events, tuples: [[bob, payment, 900, 2024-05-01T10:10:45Z]] }
        watermark: +1h
        expect: { into: save, tuples: [] }
"#;

#[test]
fn a_test_moves_the_watermark_step_by_step_and_sees_what_reaches_a_sink() {
    let scratch = shop(STEPS);
    scratch.gale(&["test"]).ok();
    assert!(!scratch.path("out.jsonl").exists());
    for (right, wrong, problem) in [
        ("+5m", "+7m 30s", "in step 1, unexpected"),
        ("33.333", "33.4", "in step 3"),
        ("+1h", "2024-05-01T10:00:00Z", "cannot go back"),
    ] {
        let failed = shop(&STEPS.replace(right, wrong)).gale(&["test"]).with_code(1);
        assert!(failed.stdout.contains(problem), "{}", failed.stdout);
    }
}

#[test]
fn a_test_moves_the_clock() {
    let scratch = Scratch::with_topology(
        r#"
name: visits
spouts:
  visits: { use: socket, with: { listen: "127.0.0.1:1" }, emits: [page] }
bolts:
  hourly:
    use: window
    inputs: [{ from: visits, grouping: fields, by: [page] }]
    with: { size: 1h, time: arrival, aggregates: { n: count() } }
tests:
  an hour ends on the hour:
    steps:
      - clock: 2024-05-01T10:20:00Z
        feed: { into: visits, tuples: [home, home] }
      - clock: +39m
        expect: { from: hourly, tuples: [] }
      - clock: +1m
        expect: { from: hourly, tuples: [[home, 2024-05-01T10:00:00Z, 2024-05-01T11:00:00Z, 2]] }
"#,
    );
    scratch.gale(&["test"]).ok();
}

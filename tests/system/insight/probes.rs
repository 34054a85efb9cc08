//! `tap` and `trace`.

use gale_testbed::{Cluster, Layout};
use serde_json::{Value, json};

use super::submit;
use crate::scratch::{gale, records};

const ORDERS: &str = r#"
name: orders
workers: 2
max_retries: 0
variables: { guarantee: at-least-once }
guarantee: "${guarantee}"
spouts:
  lines: { use: file, with: { path: in.txt, repeat: 1000000 } }
bolts:
  wait: { code: "GUESTS:Wait", parallelism: 2, with: { micros: 5000 }, inputs: [lines], emits: [line] }
  obey: { code: "GUESTS:Obey", inputs: [wait], emits: [line], streams: { side: [text] } }
  last: { code: "GUESTS:Pass", parallelism: 2, inputs: [{ from: obey, grouping: all }], emits: [line] }
  drop: { use: file, with: { path: letters.jsonl, if_exists: replace }, inputs: [dead-letters] }
"#;

fn outline(trace: &Value) -> Vec<String> {
    let span = |it: &Value| {
        format!("{} {} {}", it["parent"], it["component"], it["outcome"]).replace('"', "")
    };
    trace["spans"].as_array().unwrap().iter().map(span).collect()
}

#[test]
fn a_trace_follows_a_whole_tree_across_workers_and_shows_where_one_stopped() {
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    std::fs::write(cluster.path("in.txt"), "fine\nfail\nfine\n").unwrap();
    for guarantee in ["at-least-once", "at-most-once", "exactly-once"] {
        submit(&cluster, ORDERS, &["--fresh", &format!("--set=guarantee={guarantee}")]);
        let traces =
            records(&cluster.gale(&["trace", "orders", "--rate=50", "-n60", "--json"]).ok().stdout);
        let with_state =
            |state: &str| traces.iter().rfind(|it| it["state"] == state).expect(guarantee);

        let whole = with_state("complete");
        let expected =
            ["null lines emitted", "0 wait acked", "1 obey acked", "2 last acked", "2 last acked"];
        assert_eq!(outline(whole), expected, "{guarantee}");
        let spans = &whole["spans"];
        assert!(
            spans[1]["spent_ms"].as_f64() >= Some(5.0)
                && spans[2]["start_ms"].as_f64() >= Some(5.0),
            "{whole:#}"
        );
        assert_ne!(spans[3]["worker"], spans[4]["worker"]);
        assert_eq!(spans[4]["tuple"], json!({ "line": "fine" }));

        let failed = with_state("failed");
        assert_eq!(
            outline(failed),
            ["null lines emitted", "0 wait acked", "1 obey failed"],
            "{guarantee}"
        );
        let shown = cluster.gale(&["trace", "orders", "--failed", "-n1"]).ok().stdout;
        assert!(shown.contains("stopped at obey[0]: told to fail"), "{shown}");
        cluster.gale(&["kill", "orders"]).ok();
        assert_eq!(cluster.status("orders")["components"]["lines"]["timed_out"], 0);
    }
}

#[test]
fn a_tap_samples_every_stream_and_goes_on_through_a_rebalance_and_a_new_leader() {
    let mut cluster = Cluster::start(&gale(), Layout::SMALL);
    std::fs::write(cluster.path("in.txt"), "side \x1b[2J\n").unwrap();
    submit(&cluster, ORDERS, &[]);
    cluster.gale(&["tap", "orders", "obay"]).with_code(1).said("did you mean `obey`?");
    let samples = records(&cluster.gale(&["tap", "orders", "wait", "-n5", "--json"]).ok().stdout);
    assert_eq!((samples.len(), &samples[4]["tuple"]), (5, &json!({ "line": "side \x1b[2J" })));

    let mut tap = cluster.begin(&["tap", "orders", "obey", "--rate=100"]);
    tap.wait_to_say(r#"obey[0].side {"text":"\u001b[2J"}"#);
    cluster.gale(&["rebalance", "orders", "-e", "obey=2"]).ok();
    tap.wait_to_say("obey[1] {");
    cluster.nimbus[0].process = None;
    cluster.restart_all();
    cluster.gale(&["rebalance", "orders", "-e", "obey=3"]).ok();
    tap.wait_to_say("obey[2] {");
    cluster.gale(&["kill", "orders"]).ok();
    tap.wait().ok().said("orders has ended");
}

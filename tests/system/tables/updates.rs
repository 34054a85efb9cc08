//! What `validate` and `test` make of changing streams, and what a change of the topology may do to them.

use std::fs;

use gale_testbed::{Cluster, Layout};
use serde_json::json;

use super::applied;
use crate::scratch::{Scratch, gale};

const SHOP: &str = r#"
name: shop
spouts:
  orders: { use: file, with: { path: in.csv }, emits: { id: int, shop: string, n: int }, changes: { key: id } }
bolts:
  large: { use: select, inputs: [orders], with: { where: n > 1, fields: [shop, n] } }
  totals: { use: aggregate, inputs: [{ from: large, grouping: fields, by: [shop] }], with: { aggregates: { total: sum(n) } } }
  save: { use: file, with: { path: out.jsonl }, inputs: [totals] }
tests:
  an order counts as it is now:
    steps:
      - { feed: { into: orders, tuples: [[1, a, 5]] }, expect: { from: totals, tuples: [[a, 5, insert]] } }
      - { feed: { into: orders, tuples: [[1, a, 1]] }, expect: { from: totals, tuples: [[a, 5, delete]] } }
"#;

#[test]
fn validate_shows_the_kind_of_each_stream_and_a_test_feeds_changes() {
    let scratch = Scratch::with_topology(SHOP);
    let said = scratch.gale(&["validate"]).ok().stdout;
    let kinds = "  `orders`, through the added bolt `orders-table`, is upsert by id\n  `large` is retract\n  `totals` is upsert by shop\n";
    assert!(said.ends_with(kinds), "{said}");
    let streams = &scratch.gale(&["validate", "--json"]).ok().json()["streams"];
    assert_eq!(streams[2], json!({ "name": "totals", "kind": "upsert", "key": ["shop"] }));
    scratch.gale(&["test"]).ok();
}

#[test]
fn a_change_after_which_deletes_would_not_match_is_refused() {
    let scratch = Scratch::new();
    let run = |topology: String, csv: &str, args: &[&str]| {
        scratch.write("topology.yaml", topology.split("tests:").next().unwrap());
        scratch.write("in.csv", format!("id,shop,n\n{csv}"));
        scratch.run(&[&["--data-dir=state"], args].concat())
    };
    run(SHOP.into(), "1,a,5\n", &[]).ok();
    let second = "  count: { use: aggregate, inputs: [orders], with: { aggregates: { n: count() } } }\n  save:";
    let filter = "  few: { use: select, inputs: [totals], with: { where: total < 9 } }\n  save:";
    for (topology, args, message) in [
        (SHOP.replace("n > 1", "n > 9"), &[][..], "`large` has another `where`"),
        (
            SHOP.replace("  save:", second),
            &[],
            "`count` would get deletes of rows that `orders-table` has emitted",
        ),
        (SHOP.into(), &["--drop-state=totals"], "`totals` would get deletes"),
        (
            SHOP.into(),
            &["--drop-state=orders-table"],
            "`totals` has rows that `orders-table` would never delete",
        ),
        (
            SHOP.into(),
            &["--drop-state=orders-table", "--drop-state=totals"],
            "`save` has rows that `totals` would never delete; empty its destination",
        ),
        (
            SHOP.replace("inputs: [totals]", "inputs: [few]").replace("  save:", filter),
            &[],
            "`few` is a new filter, so its deletes would not match the rows that `save` has",
        ),
        (SHOP.replace("by: [shop]", "by: [n]"), &[], "its key was [shop], and would be [n]"),
    ] {
        run(topology, "1,a,5\n", args).with_code(1).said(message);
    }
    let wider = SHOP
        .replace("[shop, n]", "[id, n, shop]")
        .replace("total: sum(n)", "most: max(n), total: sum(n)");
    run(wider, "1,a,5\n1,a,7\n2,b,3\n", &[]).ok();
    let last = scratch.read("out.jsonl").replacen(r#""total""#, r#""most":null,"total""#, 1);
    assert_eq!(
        applied(&last),
        [r#"{"shop":"a","most":7,"total":7}"#, r#"{"shop":"b","most":3,"total":3}"#]
    );
}

#[test]
fn an_aggregate_counts_only_the_latest_version_of_a_window_and_other_readers_get_every_version() {
    let scratch = Scratch::with_topology(
        r#"
name: versions
spouts:
  numbers: { use: rate, with: { per_second: 2000, count: 1000 } }
bolts:
  counts: { use: window, tick: 20ms, inputs: [numbers], with: { size: 400, output: update, aggregates: { n: count() } } }
  total: { use: aggregate, inputs: [counts], with: { aggregates: { windows: count(), n: sum(n) } } }
  save: { use: file, with: { path: out.jsonl }, inputs: [total] }
  versions: { use: file, with: { path: versions.jsonl }, inputs: [counts] }
"#,
    );
    scratch.run(&[]).ok();
    assert_eq!(applied(&scratch.read("out.jsonl")), [r#"{"windows":3,"n":1000}"#]);
    assert!(
        scratch.records("versions.jsonl").len() > 3
            && !scratch.read("versions.jsonl").contains("_op")
    );
}

#[test]
fn each_window_counts_once_and_is_forgotten_when_it_closes() {
    let cluster = Cluster::start(&gale(), Layout::SMALL);
    // The first two sliding windows both start at 0, and ticks report a sixth that never closes.
    for (window, expected) in [
        ("size: 400, slide: 200", r#"{"windows":5,"n":1800}"#),
        ("size: 100ms", r#"{"n":1000}"#),
        ("size: 100ms, time: arrival", r#"{"n":1000}"#),
    ] {
        let windows = if window.contains("ms") { "" } else { "windows: count(), " };
        let topology = format!(
            r#"
name: versions
spouts:
  numbers: {{ use: rate, with: {{ per_second: 2000, count: 1000 }}, event_time: {{ field: time }} }}
bolts:
  counts: {{ use: window, tick: 20ms, inputs: [numbers], with: {{ {window}, output: update, aggregates: {{ n: count() }} }} }}
  total: {{ use: aggregate, inputs: [counts], with: {{ aggregates: {{ {windows}n: sum(n) }} }} }}
  save: {{ use: file, with: {{ path: out.jsonl, if_exists: replace }}, inputs: [total] }}
"#
        );
        fs::write(cluster.path("topology.yaml"), topology).unwrap();
        cluster.gale(&["submit", "--fresh"]).ok();
        cluster.gale(&["wait", "versions"]).ok();
        assert_eq!(applied(&fs::read_to_string(cluster.path("out.jsonl")).unwrap()), [expected]);
        assert_eq!(cluster.gale(&["query", "versions", "counts-table"]).ok().stdout, "");
    }
}

#[test]
fn deletes_that_would_be_lost_or_counted_are_reported() {
    let with_op = SHOP.split("tests:").next().unwrap().replace("n: int }", "n: int, _op: string }");
    let undeclared =
        with_op.replace(", changes: { key: id }", "").replace("from: large", "from: orders");
    Scratch::with_topology(&undeclared)
        .gale(&["validate"])
        .with_code(2)
        .said("would count its deletes as rows");

    let scratch = Scratch::with_topology(&with_op);
    scratch.write("in.csv", "id,shop,n,_op\n1,a,5,insert\n,,,delete\n");
    assert!(scratch.run(&[]).stderr.contains("it is a delete whose key is null"));
}

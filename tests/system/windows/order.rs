//! The order in which bolts that go by event time take their tuples.

use serde_json::json;

use crate::scratch::Scratch;

#[test]
fn tuples_keep_their_order_through_two_fan_outs_of_any_size_and_any_number_of_tasks() {
    let scratch = Scratch::with_topology(
        r#"
name: order
workers: 2
spouts:
  docs: { use: file, with: { path: in.jsonl }, emits: { at: time, groups: list }, event_time: { field: at } }
bolts:
  groups: { use: flatten, parallelism: 2, inputs: [docs], with: { field: groups, as: items } }
  items: { use: flatten, parallelism: 3, inputs: [groups], with: { field: items, as: item } }
  all: { use: window, inputs: [items], with: { size: 1m, aggregates: { all: collect(item), last: last(item) } } }
  counted: { use: window, inputs: [items], with: { size: 100000, aggregates: { all: collect(item), last: last(item) } } }
  save: { use: file, with: { path: out.jsonl }, inputs: [all, counted] }
"#,
    );
    // The items count down, so that no order of their values can pass for the right one.
    let mut items = (0..70_020).rev();
    let docs = [vec![3, 1], vec![70_000, 2, 0, 4], vec![5, 5]].map(|sizes| {
        let groups =
            Vec::from_iter(sizes.iter().map(|size| Vec::from_iter(items.by_ref().take(*size))));
        format!("{}\n", json!({ "at": "2024-01-01T00:00:00Z", "groups": groups }))
    });
    scratch.write("in.jsonl", docs.concat());
    scratch.run(&[]).ok();
    let (rows, expected) = (scratch.records("out.jsonl"), json!(Vec::from_iter((0..70_020).rev())));
    assert!(rows.len() == 2 && rows.iter().all(|row| row["all"] == expected && row["last"] == 0));
}

#[test]
fn a_moving_average_goes_by_date_and_its_rows_can_feed_a_window() {
    let scratch = Scratch::with_topology(
        r#"
name: moving
spouts:
  days: { use: file, with: { path: in.csv }, emits: { day: time, price: int }, event_time: { field: day, lag: 3d } }
bolts:
  mean: { use: window, inputs: [days], with: { size: 2, slide: 1, aggregates: { mean: avg(price) } } }
  weekly: { use: window, inputs: [mean], with: { size: 1 week, aggregates: { means: collect(mean) } } }
  save: { use: file, with: { path: out.jsonl }, inputs: [weekly, mean.late] }
"#,
    );
    let days = [(1, 2), (3, 6), (2, 4), (9, 10), (4, 99), (7, 8)]
        .map(|(day, price)| format!("2024-07-0{day},{price}\n"));
    scratch.write("in.csv", format!("day,price\n{}", days.concat()));
    scratch.run(&[]).ok();
    let rows = scratch.records("out.jsonl");
    let means = Vec::from_iter(rows.iter().filter_map(|row| row.get("means")));
    assert_eq!(means, [&json!([2.0, 3.0, 5.0, 7.0]), &json!([9.0])]);
    assert!(rows.len() == 3 && rows.iter().any(|row| row["price"] == 99));
}

#[test]
fn a_stream_is_joined_with_itself_by_the_same_key_or_another() {
    let scratch = Scratch::with_topology(
        r#"
name: hops
variables: { right: from }
spouts:
  hops:
    use: file
    with: { path: in.csv, time_format: unix }
    emits: { at: time, from: string, to: string }
    event_time: { field: at }
bolts:
  pairs:
    use: join
    parallelism: 3
    inputs: [{ from: hops, grouping: fields, by: [to] }, { from: hops, grouping: fields, by: ["${right}"] }]
    with: { after: 10s, where: left.at < right.at, fields: { way: left.from + left.to + right.from + right.to } }
  save: { use: file, with: { path: out.jsonl, if_exists: replace }, inputs: [pairs] }
"#,
    );
    scratch.write("in.csv", "at,from,to\n1,a,b\n2,b,c\n3,d,c\n30,c,a\n");
    for (right, expected) in [("--set=right=from", "abbc"), ("--set=right=to", "bcdc")] {
        scratch.run(&[right]).ok();
        assert_eq!(scratch.column("out.jsonl", "way"), [expected]);
    }
}

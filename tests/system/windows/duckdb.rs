//! Windows beside what DuckDB computes. With `PUBLIC_DATA` set to a folder, they are also compared
//! on the public files that docs/windows.md names.

use std::path::Path;
use std::process::Command;

use gale_testbed::Process;

use super::readings;
use crate::pip;
use crate::public_data;
use crate::scratch::{Scratch, checkout};

const TOPOLOGY: &str = r#"
name: compared
variables: { input: , key: , at: , value: , lag: , size: , slide: , gap: , timezone: }
spouts:
  rows:
    use: file
    with: { path: "${input}" }
    emits: { KEY: string, AT: time, VALUE: float }
    event_time: { field: AT, lag: "${lag}" }
bolts:
  window:
    use: window
    parallelism: 3
    inputs: [{ from: rows, grouping: fields, by: [KEY] }]
    with:
      size: ${size}
      slide: ${slide}
      gap: ${gap}
      timezone: ${timezone}
      aggregates:
        count: count()
        known: count(VALUE)
        sum: sum(VALUE)
        min: min(VALUE)
        max: max(VALUE)
        avg: avg(VALUE)
        median: median(VALUE)
        quantile: quantile(VALUE, 0.9)
        stddev: stddev(VALUE)
        first: first(VALUE)
        last: last(VALUE)
        collect: collect(VALUE)
  save: { use: file, with: { path: out.jsonl }, inputs: [window] }
  aside: { use: file, with: { path: late.jsonl }, inputs: [window.late] }
"#;

const SHAPES: [&[&str]; 4] = [
    &["size=600s", "slide=600s"],
    &["size=3600s", "slide=420s"],
    &["gap=310s"],
    &["size=86400s", "slide=86400s", "timezone=America/New_York"],
];

fn compare(input: &Path, [key, at, value]: [&str; 3], lag: &str) {
    for shape in SHAPES {
        let topology = TOPOLOGY.replace("KEY", key).replace("AT", at).replace("VALUE", value);
        let scratch = Scratch::with_topology(&topology);
        let own = [
            ("input", input.to_str().unwrap()),
            ("key", key),
            ("at", at),
            ("value", value),
            ("lag", lag),
        ];
        let own = own.iter().map(|(name, value)| format!("{name}={value}"));
        let settings: Vec<String> = own.chain(shape.iter().map(ToString::to_string)).collect();
        scratch.run(&Vec::from_iter(settings.iter().flat_map(|it| ["--set", it]))).ok();
        let mut python = Command::new("python3");
        python.arg(checkout().join("tests/system/windows/compare.py")).args(&settings);
        python.current_dir(scratch.path("")).env("PYTHONPATH", pip::duckdb());
        print!("{settings:?}: {}", Process::start(&mut python).end_input().ok().stdout);
    }
}

#[test]
fn windows_and_late_tuples_are_those_of_duckdb() {
    let (scratch, sensor) = (Scratch::new(), ["sensor", "timestamp", "value"]);
    scratch.write("in.csv", readings(20_000));
    compare(&scratch.path("in.csv"), sensor, "10s");
}

#[test]
#[ignore = "needs PUBLIC_DATA"]
fn windows_and_late_tuples_are_those_of_duckdb_on_public_data() {
    let sensor = ["sensor", "timestamp", "value"];
    let taxi = ["PULocationID", "tpep_pickup_datetime", "total_amount"];
    for (name, fields, lag) in [
        ("machine_temperature_system_failure.csv", sensor, "5s"),
        ("machine_temperature_system_failure.csv", sensor, "3600s"),
        ("traffic_speed_6005.csv", sensor, "0s"),
        ("taxis.csv", taxi, "all"),
        ("taxis.csv", taxi, "864000s"),
    ] {
        compare(&public_data::folder().join(name), fields, lag);
    }
}

//! Event time and windows, through the binary.

mod cluster;
mod duckdb;
mod repeatable;
mod time;

use std::fmt::Write;

use gale_operator::units::format_time;

/// Readings as `sensor,timestamp,value`, three a second. Some are minutes old, and some have no value.
fn readings(count: i64) -> String {
    let (mut rng, mut text) = (fastrand::Rng::with_seed(1), "sensor,timestamp,value\n".to_owned());
    for n in 0..count {
        let age = if rng.u8(..30) == 0 { rng.i64(0..200) } else { rng.i64(0..8) };
        // An hour before the clocks go back in New York, with a pause of three days further on.
        let second = 1_730_610_000 + n / 3 + n / 15_000 * 259_200 - age;
        let value =
            if rng.u8(..20) == 0 { String::new() } else { (rng.f64() * 1e3 - 300.0).to_string() };
        writeln!(text, "s{},{},{value}", rng.u8(..12), format_time(second * 1_000_000)).unwrap();
    }
    text
}

fn sorted(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = text.lines().map(Into::into).collect();
    lines.sort();
    lines
}

/// `mix` shuffles the readings, and holds some back, on their way to the windows.
const MIXED: &str = r#"
name: mixed
checkpoint_interval: 50ms
variables: { tasks: 1, per_second: }
spouts:
  readings:
    use: file
    with: { path: in.csv, per_second: "${per_second}" }
    emits: &reading { sensor: string, timestamp: time, value: float }
    event_time: { field: timestamp, lag: 10s }
bolts:
  mix: { code: "GUESTS:Delay", parallelism: "${tasks}", inputs: [readings], emits: *reading }
  sliding:
    use: window
    parallelism: ${tasks}
    inputs: [{ from: mix, grouping: fields, by: [sensor] }]
    with:
      size: 150s
      slide: 1m
      aggregates: &all
        n: count()
        mean: avg(value)
        spread: stddev(value)
        first: first(value)
        all: collect(value)
  sessions:
    use: window
    parallelism: ${tasks}
    inputs: [{ from: mix, grouping: fields, by: [sensor] }]
    with: { gap: 9s, aggregates: *all }
  hourly:
    use: window
    inputs: [sliding, sessions]
    with: { size: 1h, aggregates: { n: sum(n), mean: sum(mean), last: last(sensor) } }
  save: { use: file, with: { path: out.jsonl }, inputs: [sliding, sessions, hourly] }
  aside: { use: file, with: { path: late.csv }, inputs: [sliding.late, sessions.late] }
"#;

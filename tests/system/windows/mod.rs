//! Event time and windows, through the binary.

mod cluster;
mod duckdb;
mod future;
mod order;
mod repeatable;
mod splits;
mod time;

use std::fmt::Write;
use std::path::Path;

use gale_operator::units::format_time;
use gale_testbed::wait_for;

use crate::scratch::Scratch;

/// Counts the Unix times in a file, or in a folder of them, in windows of 10 s.
const FOLLOWED: &str = r#"
name: followed
checkpoint_interval: 20ms
variables: { input: in.csv, follow: true, max_ahead: , idle: , on_idle: , per_second: }
spouts:
  times:
    use: file
    with:
      { path: "${input}", follow: "${follow}", per_second: "${per_second}", format: csv, header: false, time_format: unix }
    emits: { at: time }
    event_time: { field: at, max_ahead: "${max_ahead}", idle: "${idle}", on_idle: "${on_idle}" }
bolts:
  pass: { use: select, parallelism: 2, inputs: [times], with: { where: "true" } }
  count: { use: window, inputs: [pass], with: { size: 10s, aggregates: { n: count() } } }
  save: { use: file, with: { path: out.csv, header: false, if_exists: replace }, inputs: [count] }
"#;

/// Each window in `out.csv`, as its second of starting and its count.
fn windows(scratch: &Scratch) -> Vec<(i64, u64)> {
    windows_in(&scratch.path("out.csv"))
}

fn windows_in(file: &Path) -> Vec<(i64, u64)> {
    let window = |row: &str| {
        let cells: Vec<&str> = row.split(',').collect();
        Some((cells[0].parse::<jiff::Timestamp>().ok()?.as_second(), cells.get(2)?.parse().ok()?))
    };
    std::fs::read_to_string(file).unwrap_or_default().lines().filter_map(window).collect()
}

/// Waits until there are as many windows as these, which they must then be.
#[track_caller]
fn await_windows(file: &Path, expected: &[(i64, u64)]) {
    let found =
        wait_for("windows", || Some(windows_in(file)).filter(|it| it.len() >= expected.len()));
    assert_eq!(found, expected);
}

fn append(file: &Path, seconds: &[i64]) {
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    let lines = String::from_iter(seconds.iter().map(|second| format!("{second}\n")));
    let mut file = std::fs::File::options().create(true).append(true).open(file).unwrap();
    std::io::Write::write_all(&mut file, lines.as_bytes()).unwrap();
}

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

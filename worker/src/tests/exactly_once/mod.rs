//! Real tasks and built-ins under `exactly-once`, in tokio's virtual time, amid seeded stalls,
//! kills, rebalances, and outages of their source, their storage and their sink.

mod cluster;
mod external;
mod loops;
mod moves;
mod operators;
mod outages;
mod refusals;
mod spilling;
mod tables;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use gale_state::{Budget, State};
use gale_tuple::{Reader, Time, Value};

use self::cluster::Cluster;
use self::external::{ExternalSystems, PARTITIONS, Record};

const SECOND: i64 = 1_000_000;
const LAG: i64 = SECOND / 2;
const FUTURE: i64 = 9_000_000_000 * SECOND;

const WINDOWS: &str = r#"
name: windows
checkpoint_interval: 100ms
variables: { key_groups: 8 }
key_groups: ${key_groups}
spouts:
  log: { use: log, emits: { at: time, key: int, groups: list }, event_time: { field: at, lag: 500ms, idle: 1s } }
bolts:
  groups: { use: flatten, inputs: [log], with: { field: groups, as: items } }
  stall: { use: stall, inputs: [groups] }
  items: { use: flatten, inputs: [stall], with: { field: items, as: item } }
  sliding:
    use: window
    inputs: &keyed [{ from: items, grouping: fields, by: [key] }]
    with: { size: 2s, slide: 1s, aggregates: &all { all: collect(item) } }
  counted: { use: window, inputs: *keyed, with: { size: 5, aggregates: *all } }
  sink: { use: sink, inputs: [sliding, sliding.late, counted, counted.late] }
"#;

const LATEST: &str = r#"
name: latest
checkpoint_interval: 10ms
key_groups: 8
spouts:
  log: { use: log, emits: { at: time, key: int, groups: list } }
bolts:
  latest:
    use: window
    inputs: [{ from: log, grouping: fields, by: [key] }]
    with: { size: all, aggregates: { last: last(groups) } }
"#;

/// Each partition has an on-time record at least every half second, and some that are late or are
/// future-dated. No two have the same time, so there is one right order. The first partition starts
/// on time, or the watermark would be provisional and the results would depend on the faults.
fn disorderly_log(rng: &mut Rng) -> [Vec<Record>; PARTITIONS] {
    let (mut item, future_first) = (0, if rng.bool() { rng.i64(1..8) } else { 0 });
    std::array::from_fn(|partition| {
        let record = |n: i64| {
            let written = n * SECOND / 8;
            let time = match rng.u8(..12) {
                _ if n < future_first && partition > 0 => FUTURE + written,
                0 if n % 2 == 1 && n > 8 => FUTURE + 10 * SECOND + rng.i64(0..100) * SECOND,
                1 if n > 8 => written - rng.i64(0..3000) * 1000,
                _ => written - rng.i64(0..400) * 1000,
            };
            let group = |_| Vec::from_iter((0..rng.u8(..4)).map(|_| (item -= 1, item).1));
            let groups = (0..n % 3 + 1).map(group).collect();
            let time = time + n * PARTITIONS as i64 + partition as i64;
            Record {
                written: Duration::from_micros(written as u64),
                time,
                key: rng.i64(0..5),
                groups,
            }
        };
        (0..160).map(record).collect()
    })
}

/// The rows that [`WINDOWS`] must commit, each as the text of its values.
fn expected_rows(log: &[Vec<Record>]) -> Vec<String> {
    let (mut rows, mut all) = (Vec::<Vec<Value>>::new(), Vec::new());
    for partition in log {
        let mut watermark = i64::MIN;
        for Record { time, key, groups, .. } in partition {
            all.extend(groups.iter().flatten().map(|item| (*time, *key, *item, watermark)));
            watermark = if *time < FUTURE { watermark.max(time - LAG) } else { watermark };
        }
    }
    all.sort_by_key(|(time, ..)| *time);
    let (mut sliding, mut counted) =
        (BTreeMap::<_, Vec<Value>>::new(), BTreeMap::<_, Vec<Value>>::new());
    for (time, key, item, watermark) in all {
        let (second, late) =
            (time - time.rem_euclid(SECOND), vec![Time(time).into(), key.into(), item.into()]);
        if second + SECOND <= watermark {
            rows.push(late.clone());
        } else {
            [second - SECOND, second]
                .iter()
                .for_each(|it| sliding.entry((key, *it)).or_default().push(item.into()));
        }
        if time < watermark {
            rows.push(late)
        } else {
            counted.entry(key).or_default().push(item.into())
        }
    }
    for ((key, start), items) in sliding {
        rows.push(vec![
            key.into(),
            Time(start).into(),
            Time(start + 2 * SECOND).into(),
            Value::List(items),
        ]);
    }
    for (key, items) in counted {
        for (start, items) in (0..).step_by(5).zip(items.chunks(5)) {
            let end = start + items.len() as i64;
            rows.push(vec![key.into(), Value::Int(start), end.into(), Value::List(items.into())]);
        }
    }
    as_text(rows.into_iter().map(Value::List))
}

fn committed_rows(external: &ExternalSystems) -> Vec<String> {
    let bytes = Vec::from_iter(external.lock().committed.values().flatten().copied());
    let mut reader = Reader::new(&bytes);
    as_text(std::iter::from_fn(|| reader.read().ok()))
}

fn as_text(rows: impl Iterator<Item = Value>) -> Vec<String> {
    let mut rows = Vec::from_iter(rows.map(|row| format!("{row:?}")));
    rows.sort();
    rows
}

fn simulate(seed: u64, run: impl AsyncFnOnce(Rng)) {
    // The harness shows this if the test fails.
    eprintln!("seed {seed}");
    fastrand::seed(seed);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap().block_on(run(Rng::with_seed(seed)));
}

#[test]
fn each_row_is_committed_once_and_windows_close_as_the_watermark_passes_under_any_fault() {
    for seed in 0..12 {
        simulate(seed, async |mut rng| {
            let log = disorderly_log(&mut rng);
            let (expected, external) = (expected_rows(&log), ExternalSystems::new(log, rng));
            let (mut cluster, start) =
                (Cluster::start(WINDOWS, external.clone()).await, external.lock().start);
            while start.elapsed() < Duration::from_secs(9) {
                cluster.inject_fault().await;
            }
            cluster.run_for(Duration::from_secs(19).saturating_sub(start.elapsed())).await;
            let early = committed_rows(&external).len();
            assert!(
                early > expected.len() / 3,
                "{early} of {} rows before the end",
                expected.len()
            );
            while !cluster.has_finished() {
                assert!(start.elapsed() < Duration::from_secs(600), "it never ends");
                cluster.inject_fault().await;
            }
            let found = committed_rows(&external);
            let wrong = found.iter().zip(&expected).find(|(found, expected)| found != expected);
            assert_eq!((wrong, found.len()), (None, expected.len()));
        });
    }
}

#[test]
fn storage_stays_within_three_times_the_state_over_ten_thousand_checkpoints() {
    const KEYS: i64 = 200;
    simulate(1, async |mut rng| {
        // Every key at once, and then changes at a rate that is new each second.
        let mut written = Duration::ZERO;
        let mut gaps = (0..).flat_map(|_| {
            let gap = rng.choice([100, 3000, 20_000, 20_000, 200_000, 200_000]).unwrap();
            std::iter::repeat_n(gap, (SECOND as u64 / gap).min(500) as usize)
        });
        let mut records = Vec::new();
        while written < Duration::from_secs(900) && records.len() < 60_000 {
            let n = records.len() as i64;
            written += Duration::from_micros(if n < KEYS { 0 } else { gaps.next().unwrap() });
            let key = if n < KEYS { n } else { fastrand::i64(0..KEYS) };
            records.push(Record { written, time: 0, key, groups: vec![vec![1 << 40 | n; 20]] });
        }
        records.push(Record { written: Duration::MAX, ..records[0].clone() });
        let external =
            ExternalSystems::new([records, Vec::new(), Vec::new(), Vec::new()], Rng::with_seed(1));
        let mut cluster = Cluster::start(LATEST, external.clone()).await;
        while cluster.checkpoint().id < 10_000 {
            cluster.inject_fault().await;
            let parts = cluster.checkpoint().bolts.get("latest").map_or(0, |it| it.parts.len());
            assert!(parts <= 4 * 60, "{parts} parts");
        }
        let (systems, mut state) = (external.lock(), State::new(0, 1, 8, Budget::unlimited()));
        for part in &cluster.checkpoint().bolts["latest"].parts {
            let segments = systems.blobs[&part.blob].segments.iter();
            segments
                .filter(|it| part.groups.contains(&it.group))
                .for_each(|it| state.load(it.group, &it.records).unwrap());
        }
        let live: usize = state.snapshot_sizes(true).values().map(|it| it.whole).sum();
        assert!(
            live > KEYS as usize * 180 && systems.peak_state_bytes <= 3 * live,
            "{} of {live}",
            systems.peak_state_bytes
        );
    });
}

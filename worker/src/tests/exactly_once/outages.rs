//! A sink that is down or slow, beside one that is not.

use std::time::Duration;

use gale_tuple::{Reader, Time, Value};

use super::cluster::{Cluster, LIMITS};
use super::external::{ExternalSystems, Part, Record};
use super::simulate;

const TWO_SINKS: &str = r#"
name: two-sinks
guarantee: exactly-once
checkpoint_interval: 100ms
spouts:
  log: { use: log, emits: { at: time, key: int, groups: list } }
bolts:
  times: { use: select, inputs: [log], with: { fields: { at: at } } }
  remote: { use: sink, inputs: [times] }
  local: { use: steady, inputs: [log] }
"#;

const COUNT: i64 = 1200;

/// Twenty records a second.
fn systems(rng: fastrand::Rng) -> ExternalSystems {
    let written = |n: i64| Duration::from_millis(50 * n as u64);
    let record = |n| Record { written: written(n), time: n, key: 0, groups: Vec::new() };
    let log = std::array::from_fn(|at| (at as i64..COUNT).step_by(4).map(record).collect());
    ExternalSystems::new(log, rng)
}

/// The numbers of the rows that `remote` has committed, and of those that `local` has.
fn committed(external: &ExternalSystems) -> [Vec<i64>; 2] {
    let bytes = Vec::from_iter(external.lock().committed.values().flatten().copied());
    let (mut reader, mut numbers) = (Reader::new(&bytes), [Vec::new(), Vec::new()]);
    while let Ok(row) = reader.read::<Vec<Value>>() {
        let Value::Time(Time(n)) = row[0] else { panic!("{row:?}") };
        numbers[usize::from(row.len() > 1)].push(n);
    }
    numbers.iter_mut().for_each(|it| it.sort());
    numbers
}

async fn finish(cluster: &mut Cluster) {
    cluster.run_for(Duration::from_secs(300)).await;
    assert!(cluster.has_finished());
    assert!(committed(&cluster.external) == [(); 2].map(|()| Vec::from_iter(0..COUNT)));
}

#[test]
fn a_sink_that_is_down_holds_up_nothing_until_its_cap_and_then_everything() {
    for seed in 0..4 {
        simulate(seed, async |rng| {
            let external = systems(rng);
            external.take_down(Part::Sink, Duration::from_secs(50));
            let mut cluster = Cluster::start(TWO_SINKS, external.clone()).await;
            cluster.run_for(Duration::from_secs(5)).await;
            cluster.switch().await;
            cluster.run_for(Duration::from_secs(5)).await;
            let (checkpoint, local) = (cluster.checkpoint(), committed(&external)[1].len());
            assert!(checkpoint.id > 80 && local > 190, "{} and {local}", checkpoint.id);
            assert!(checkpoint.bolts["remote"].staged.len() < 15);

            cluster.run_for(Duration::from_secs(25)).await;
            let stalled = cluster.checkpoint();
            cluster.run_for(Duration::from_secs(10)).await;
            assert_eq!(cluster.checkpoint().id, stalled.id);
            let backlog: u64 = stalled.bolts["remote"].staged.iter().map(|it| it.bytes).sum();
            assert!(
                (backlog as usize).abs_diff(LIMITS.cap_bytes) < LIMITS.piece_bytes,
                "{backlog}"
            );
            finish(&mut cluster).await;
        });
    }
}

#[test]
fn a_sink_whose_commits_outlast_the_interval_keeps_up_with_fewer_commits() {
    simulate(0, async |rng| {
        let external = systems(rng);
        external.lock().commit_time = Duration::from_millis(350);
        let one_sink = TWO_SINKS.replace("  local: { use: steady, inputs: [log] }\n", "");
        let mut cluster = Cluster::start(&one_sink, external.clone()).await;
        cluster.run_for(Duration::from_secs(50)).await;
        let (id, remote) = (cluster.checkpoint().id, committed(&external)[0].len());
        assert!(id > 400 && remote > 960, "{id} and {remote}");
    });
}

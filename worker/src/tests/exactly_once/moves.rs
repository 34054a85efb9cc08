//! State that moves while the old tasks run.

use std::time::Duration;

use super::cluster::Cluster;
use super::external::{ExternalSystems, Record};
use super::{LATEST, simulate};

const KEYS: i64 = 1000;

/// Every key comes at once, and then one changes every 50 ms.
async fn with_state(rng: fastrand::Rng) -> Cluster {
    let records = (0..2 * KEYS).map(|n| Record {
        written: Duration::from_millis(50 * (n - KEYS).max(0) as u64),
        time: 0,
        key: n % KEYS,
        groups: vec![vec![1 << 40 | n; 20]],
    });
    let external = ExternalSystems::new([records.collect(), vec![], vec![], vec![]], rng);
    let mut cluster = Cluster::start(&LATEST.replace("10ms", "100ms"), external).await;
    cluster.run_for(Duration::from_secs(2)).await;
    cluster
}

#[test]
fn only_the_last_changes_are_read_once_the_old_tasks_stop() {
    for seed in 0..5 {
        simulate(seed, async |rng| {
            let mut cluster = with_state(rng).await;
            let next = cluster.move_state(vec![("latest".into(), 3)]).await.unwrap();
            cluster.run_for(Duration::from_secs(1)).await;
            let ahead = std::mem::take(&mut cluster.external.lock().read_state_bytes);
            cluster.drain_and_switch(next, Duration::from_secs(20)).await;
            let switched = cluster.checkpoint().id;
            cluster.run_for(Duration::from_secs(1)).await;
            let paused = cluster.external.lock().read_state_bytes;
            assert!(cluster.checkpoint().id > switched);
            assert!(ahead > KEYS as usize * 180 && paused < ahead / 50, "{ahead} and {paused}");
        });
    }
}

#[test]
fn a_move_that_cannot_read_the_state_is_refused_and_the_old_tasks_run_on() {
    simulate(0, async |rng| {
        let mut cluster = with_state(rng).await;
        let before = cluster.checkpoint();
        let oldest = &before.bolts["latest"].parts[0].blob;
        cluster.external.lock().blobs.remove(oldest);
        let refusal = cluster.move_state(vec![("latest".into(), 2)]).await.err().unwrap();
        assert!(refusal.starts_with("latest[0]: cannot read the blob") && refusal.contains(oldest));
        assert!(cluster.checkpoint().id > before.id);
    });
}

//! How long a service waits for one key's state, while the topology changes its keys.

use std::time::Instant;

use anyhow::ensure;
use gale_testbed::{Cluster, Gale, Layout, http};

use crate::moves::{NAME, fill};
use crate::{figure, verdict};

const KEYS: u64 = 10_000_000;
const REQUESTS: usize = 20_000;

/// Enough requests to reach every key group.
const FIRST_REQUESTS: usize = 2_000;

pub fn measure(gale: &Gale) -> anyhow::Result<()> {
    let (cluster, mut rng) = (Cluster::start(gale, Layout::SMALL), fastrand::Rng::with_seed(1));
    fill(&cluster, KEYS)?;
    let mut sorted_millis = |count: usize| {
        let mut all = Vec::new();
        for key in (0..count).map(|_| rng.u64(..KEYS)) {
            let (request, start) =
                (format!("GET /api/v1/topologies/{NAME}/state/count/{key}"), Instant::now());
            let reply = http(cluster.nimbus[0].address, &request, &[], "");
            all.push(start.elapsed().as_secs_f64() * 1e3);
            ensure!(reply.status == 200 && reply.json()["key"]["key"] == key, "{reply:?}");
        }
        all.sort_by(f64::total_cmp);
        Ok(all)
    };
    let (first, later) = (sorted_millis(FIRST_REQUESTS)?, sorted_millis(REQUESTS)?);
    let p99 = |all: &[f64]| all[all.len() * 99 / 100];
    figure("the first requests, p99", format!("{:.1} ms", p99(&first)));
    figure("one key of 10 million, p50", format!("{:.2} ms", later[REQUESTS / 2]));
    verdict("  p99", format!("{:.2} ms", p99(&later)), "under 10 ms", p99(&later) < 10.0);
    figure("  the slowest", format!("{:.1} ms", later[REQUESTS - 1]));
    Ok(())
}

//! The chaos test: faults drawn from a seed, while numbered tuples flow.
//!
//! The seed fixes which faults are injected, in what order and for how long, but not what the
//! processes are doing at that moment.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::faults::{Fault, FaultInjector, Target};
use crate::{Cluster, Gale, Layout, Numbers, isolation_checks};

const LAYOUT: Layout =
    Layout { etcd: 1, nimbus: 2, supervisors: 3, slots: 2, has_s3: false, has_proxies: true };

const PINNED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/topologies/pinned/numbers.yaml");
const PINNED_EXACT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/topologies/pinned/exact.yaml");

const FAULTS: [Fault; 16] = {
    use Fault::*;
    [
        KillWorker,
        KillSupervisor,
        KillMachine,
        KillNimbus,
        KillEtcd,
        KillAll,
        FreezeWorker,
        FreezeNimbus,
        PartitionWorkers,
        ResetLinks,
        PartitionMachine,
        PartitionNimbusFromEtcd,
        Compact,
        Rebalance,
        Update,
        Pause,
    ]
};

/// Injects one to three faults at a time until `time` has passed. Then checks that every number
/// arrived, and under `is_exact` only once. Returns the number of faults.
pub fn run(gale: &Gale, seed: u64, time: Duration, is_exact: bool) -> usize {
    let cluster = Cluster::start(gale, LAYOUT);
    let topology = if is_exact { Numbers::EXACT_FILE } else { Numbers::FILE };
    let numbers = Numbers::submit_file(&cluster, topology, &[]);
    inject(cluster, &numbers, seed, time, is_exact)
}

/// Like [`run`], with each daemon on a host of its own, and with tokens and TLS. See
/// scripts/isolate.
pub fn run_isolated(gale: &Gale, seed: u64, time: Duration, is_exact: bool) -> usize {
    let (mut cluster, slots) = (Cluster::start_isolated(gale), format!("--slots={}", LAYOUT.slots));
    cluster.add_supervisor("a", &[&slots, "--allow-dir=.", Numbers::PINNED_LABEL]);
    for name in ('b'..).take(LAYOUT.supervisors - 1) {
        cluster.add_supervisor(&name.to_string(), &[&slots]);
    }
    let numbers = Numbers::submit_pinned(&cluster, if is_exact { PINNED_EXACT } else { PINNED });
    isolation_checks::check(&mut cluster);
    inject(cluster, &numbers, seed, time, is_exact)
}

fn inject(cluster: Cluster, numbers: &Numbers, seed: u64, time: Duration, is_exact: bool) -> usize {
    let mut chaos = FaultInjector::new(cluster, numbers, seed);
    let (start, mut faults) = (Instant::now(), 0);
    while start.elapsed() < time {
        let leader = chaos.cluster.leader();
        for _ in 0..chaos.rng.usize(1..=3) {
            let fault = FAULTS[chaos.rng.usize(..FAULTS.len())];
            println!("{:7.1} s  {fault:?}", start.elapsed().as_secs_f64());
            let (machine, workers) =
                (chaos.rng.usize(..LAYOUT.supervisors), chaos.cluster.workers());
            let worker = workers.get(usize::from(chaos.rng.u8(..)) % workers.len().max(1)).copied();
            chaos.inject(fault, Target { nimbus: leader, machine, worker });
            sleep(Duration::from_millis(chaos.rng.u64(..300)));
            faults += 1;
        }
        // Some faults end within a lease, and some outlast it.
        sleep(Duration::from_millis(chaos.rng.choice([0, 500, 2000, 7000]).unwrap()));
        chaos.heal();
        numbers.await_flow();
    }
    chaos.cluster.leader();
    chaos.cluster.await_status(Numbers::NAME, "to be active", |status| status["state"] == "active");
    let repeated = numbers.finish(&chaos.cluster);
    println!(
        "seed {seed}: after {faults} faults every number has arrived, {repeated} of them more than once"
    );
    assert!(!is_exact || repeated == 0, "under exactly-once none may");
    faults
}

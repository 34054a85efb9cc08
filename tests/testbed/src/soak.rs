//! The soak test: topologies come and go under faults, for long enough that a leak shows.
//!
//! A restart would hide a leak, so some processes are never killed: the first Nimbus, the
//! supervisors `a` and `b`, and the one worker on `a`. docs/chaos.md gives the method.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::faults::{Fault, FaultInjector, Target};
use crate::resource_usage::{ResourceUsage, show_storage};
use crate::state_churn::StateChurn;
use crate::{Cluster, Gale, Numbers, isolation_checks};

const TOPOLOGIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/topologies");
const RESIDENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/topologies/pinned/resident.yaml");
const RESIDENT_SHAPE: [&str; 4] = ["-n3", "-enumbers=3", "-epass=3", "-esave=1"];

/// The topologies that come and go.
const SHORT_LIVED_JOBS: [&str; 4] = ["plain", "tally", "letters", "windows"];

/// This has no factor in common with the number of short-lived jobs, so each of them meets faults.
const SUBMITS_PER_FAULT: u32 = 3;

const SUBMITS_PER_CHURN_FAULT: u32 = 10;

/// The faults are taken in turn, so that the early and the late samples follow the same faults.
const FAULTS: [Fault; 11] = {
    use Fault::*;
    [
        KillWorker,
        PartitionWorkers,
        KillSupervisor,
        Rebalance,
        FreezeWorker,
        KillNimbus,
        ResetLinks,
        KillMachine,
        Update,
        PartitionNimbusFromEtcd,
        PartitionMachine,
    ]
};

/// The length of a long outage, which outlasts a lease.
const OUTAGE: Duration = Duration::from_secs(7);

/// Spreads `submits` over `time`, and takes longer if it falls behind. See scripts/isolate.
pub fn run(gale: &Gale, seed: u64, time: Duration, submits: u32) {
    let mut cluster = Cluster::start_isolated(gale);
    // With one slot, `a` never has a second worker that could take over from its first.
    cluster.add_supervisor("a", &["--slots=1", "--allow-dir=.", Numbers::PINNED_LABEL]);
    ["b", "c", "d"].iter().for_each(|name| cluster.add_supervisor(name, &["--slots=2"]));
    let numbers = Numbers::submit_pinned(&cluster, RESIDENT);
    isolation_checks::check(&mut cluster);
    let mut state_churn = StateChurn::submit(&mut cluster);
    let (survivors, mut resource_usage) = (survivors(&cluster), ResourceUsage::default());
    let mut injector = FaultInjector::new(cluster, &numbers, seed);

    // A Nimbus frees much when it loses leadership, so these faults come first, and then one leader
    // term lasts the whole run.
    for fault in [Fault::KillEtcd, Fault::FreezeNimbus] {
        let nimbus = injector.cluster.leader();
        inject_and_heal(&mut injector, fault, Target { nimbus, machine: 0, worker: None }, OUTAGE);
    }
    restore_leader(&mut injector);

    let (start, mut faults, mut leader_changes) = (Instant::now(), 0, 0);
    for round in 0..submits {
        let job = ShortLivedJob::submit(&injector.cluster, round);
        if round % SUBMITS_PER_FAULT == 0 {
            let (fault, target) = (FAULTS[faults % FAULTS.len()], spare_survivors(&mut injector));
            println!("{:7.1} s  submit {round}, {fault:?}", start.elapsed().as_secs_f64());
            let outage = injector.rng.choice([Duration::from_millis(500), OUTAGE]).unwrap();
            inject_and_heal(&mut injector, fault, target, outage);
            if matches!(fault, Fault::Rebalance) {
                // A worker's threads and handles follow its tasks, so samples must see one shape.
                injector
                    .cluster
                    .gale(&[&["rebalance", Numbers::NAME], &RESIDENT_SHAPE[..]].concat())
                    .ok();
            }
            numbers.await_flow();
            faults += 1;
        }
        job.stop(&injector.cluster);
        if round % SUBMITS_PER_CHURN_FAULT == 1 {
            state_churn.inject(&injector.cluster);
        }
        leader_changes += u32::from(restore_leader(&mut injector));
        sleep((time * (round + 1) / submits).saturating_sub(start.elapsed()));
        resource_usage.sample(&injector.cluster, &survivors);
        state_churn.sample(&injector.cluster);
    }

    let minutes = start.elapsed().as_secs_f64() / 60.0;
    println!(
        "seed {seed}: {submits} submits and kills and {faults} faults in {minutes:.1} minutes"
    );
    println!("changes of leader meanwhile: {leader_changes}");
    let grown = resource_usage.report();
    if grown > 0 {
        show_storage(&injector.cluster);
    }
    injector.cluster.await_status(Numbers::NAME, "to be active", |it| it["state"] == "active");
    assert_eq!(numbers.finish(&injector.cluster), 0, "numbers have arrived more than once");
    println!("every number has arrived once");
    state_churn.finish(&injector.cluster);
    // The daemons' logs would bury the table.
    drop(injector);
    assert_eq!(grown, 0, "some figures have grown past their limits");
    assert_eq!(
        leader_changes, 0,
        "the leader changed, which may hide a leak; is the machine too busy?"
    );
}

fn survivors(cluster: &Cluster) -> Vec<(String, u32)> {
    let id = |process: &Option<crate::Process>| process.as_ref().unwrap().child.id();
    vec![
        ("leading Nimbus".into(), id(&cluster.nimbus[0].process)),
        ("supervisor a".into(), id(&cluster.machines[0].process)),
        ("supervisor b".into(), id(&cluster.machines[1].process)),
        ("worker on a".into(), cluster.workers_of(0)[0]),
    ]
}

/// Picks a target that is no survivor: the standby Nimbus, the machine `c` or `d`, and any worker
/// that is not on `a`.
fn spare_survivors(FaultInjector { cluster, rng, .. }: &mut FaultInjector) -> Target {
    let workers: Vec<u32> = (1..4).flat_map(|machine| cluster.workers_of(machine)).collect();
    Target { nimbus: 1, machine: rng.usize(2..4), worker: rng.choice(workers) }
}

fn inject_and_heal(injector: &mut FaultInjector, fault: Fault, target: Target, outage: Duration) {
    injector.inject(fault, target);
    sleep(outage);
    injector.heal();
}

/// Makes the first Nimbus the leader, and returns whether the other was leading.
fn restore_leader(injector: &mut FaultInjector) -> bool {
    let was_deposed = injector.cluster.leader() != 0;
    if was_deposed {
        injector.cluster.nimbus[1].process = None;
        injector.cluster.leader();
        injector.cluster.restart_all();
    }
    was_deposed
}

struct ShortLivedJob {
    name: String,
    has_letters: bool,
    /// Whether the job is removed after it is killed. If not, a later job of its kind reuses its
    /// name.
    is_removed: bool,
}

impl ShortLivedJob {
    fn submit(cluster: &Cluster, round: u32) -> Self {
        let (kind, turn) = (
            SHORT_LIVED_JOBS[round as usize % SHORT_LIVED_JOBS.len()],
            round as usize / SHORT_LIVED_JOBS.len(),
        );
        let (has_letters, is_removed) = (kind == "letters", turn % 2 == 1);
        let name = if is_removed { format!("{kind}-{round}") } else { kind.into() };
        let start = if turn % 4 == 2 { "--resume" } else { "--fresh" };
        let file = format!("{TOPOLOGIES}/visitors/{kind}.yaml");
        cluster.gale(&["submit", &file, start, &format!("--set=name={name}")]).ok();
        Self { name, has_letters, is_removed }
    }

    /// Kills the job once it has done some work.
    fn stop(self, cluster: &Cluster) {
        cluster.await_status(&self.name, "to do its work", |status| {
            status["state"] == "active"
                && status["components"]["last"]["received"].as_u64() > Some(100)
                && (status["guarantee"] != "exactly-once" || !status["checkpoint"].is_null())
                && (!self.has_letters || status["parked"].as_u64() > Some(0))
        });
        cluster.gale(&["kill", &self.name]).ok();
        if self.is_removed {
            cluster.gale(&["remove", &self.name]).ok();
        } else if self.has_letters {
            // Gale never empties a dead-letter queue by itself, even for `--fresh`.
            cluster.gale(&["dead-letters", &self.name, "--clear"]).ok();
        }
    }
}

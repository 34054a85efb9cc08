//! Faults drawn from a seed, while numbered tuples flow.
//!
//! The seed fixes which faults strike, in what order and for how long, but not what the processes
//! are doing at that moment.

use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::{Cluster, Gale, Layout, Numbers, Process, signal};

const LAYOUT: Layout =
    Layout { etcd: 1, nimbus: 2, supervisors: 3, slots: 2, has_s3: false, has_proxies: true };

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillWorker,
    KillSupervisor,
    KillMachine,
    KillLeader,
    KillEtcd,
    KillAll,
    FreezeWorker,
    FreezeLeader,
    PartitionWorkers,
    ResetLinks,
    PartitionMachine,
    PartitionLeaderFromEtcd,
    Compact,
    Rebalance,
    Update,
    Pause,
}

const FAULTS: [Fault; 16] = {
    use Fault::*;
    [
        KillWorker,
        KillSupervisor,
        KillMachine,
        KillLeader,
        KillEtcd,
        KillAll,
        FreezeWorker,
        FreezeLeader,
        PartitionWorkers,
        ResetLinks,
        PartitionMachine,
        PartitionLeaderFromEtcd,
        Compact,
        Rebalance,
        Update,
        Pause,
    ]
};

/// Strikes with one to three faults at a time until `time` has passed, and then checks that every
/// number arrived, and if it `is_exact` only once. Gives how many faults there were.
pub fn run(gale: &Gale, seed: u64, time: Duration, is_exact: bool) -> usize {
    let cluster = Cluster::start(gale, LAYOUT);
    let topology = if is_exact { Numbers::EXACT_FILE } else { Numbers::FILE };
    let numbers = Numbers::submit_file(&cluster, topology, &[]);
    let mut chaos = Chaos {
        cluster,
        topology,
        rng: Rng::with_seed(seed),
        frozen: Vec::new(),
        commands: Vec::new(),
    };
    let (start, mut faults) = (Instant::now(), 0);
    while start.elapsed() < time {
        let leader = chaos.cluster.leader();
        for _ in 0..chaos.rng.usize(1..=3) {
            let fault = FAULTS[chaos.rng.usize(..FAULTS.len())];
            println!("{:7.1} s  {fault:?}", start.elapsed().as_secs_f64());
            chaos.strike(fault, leader);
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

struct Chaos {
    cluster: Cluster,
    topology: &'static str,
    rng: Rng,
    frozen: Vec<u32>,
    /// Those that are under way.
    commands: Vec<Process>,
}

impl Chaos {
    fn strike(&mut self, fault: Fault, leader: usize) {
        let (cluster, rng) = (&mut self.cluster, &mut self.rng);
        let (machine, workers) = (rng.usize(..cluster.machines.len()), cluster.workers());
        let worker = workers.get(usize::from(rng.u8(..)) % workers.len().max(1)).copied();
        match fault {
            Fault::KillWorker => worker.into_iter().for_each(|pid| signal(pid, libc::SIGKILL)),
            Fault::KillSupervisor => cluster.machines[machine].process = None,
            Fault::KillMachine => cluster.kill_machine(machine),
            Fault::KillLeader => cluster.nimbus[leader].process = None,
            Fault::KillEtcd => cluster.etcd.iter_mut().for_each(|etcd| etcd.kill(0)),
            Fault::KillAll => {
                cluster.etcd.iter_mut().for_each(|etcd| etcd.kill(0));
                cluster.nimbus.iter_mut().for_each(|nimbus| nimbus.process = None);
                (0..cluster.machines.len()).for_each(|machine| cluster.kill_machine(machine));
            }
            Fault::FreezeWorker => self.freeze(worker),
            Fault::FreezeLeader => {
                let pid = cluster.nimbus[leader].process.as_ref().map(|it| it.child.id());
                self.freeze(pid);
            }
            Fault::PartitionWorkers => cluster.machines[machine].from_peers.set_blocked(true),
            Fault::ResetLinks => cluster.machines.iter().for_each(|it| it.from_peers.reset()),
            Fault::PartitionMachine => cluster.machines[machine].to_nimbus.set_blocked(true),
            Fault::PartitionLeaderFromEtcd => cluster.nimbus[leader].to_etcd.set_blocked(true),
            Fault::Compact => cluster.etcd.iter_mut().for_each(|etcd| {
                etcd.restart();
                etcd.compact();
            }),
            Fault::Rebalance => {
                let mut command = cluster.command(&["rebalance", Numbers::NAME]);
                command.args([
                    format!("-n{}", rng.u32(1..=4)),
                    format!("-w{}", rng.choice([0, 5]).unwrap()),
                ]);
                command.args(["numbers", "pass"].map(|id| format!("-e{id}={}", rng.u32(1..=7))));
                command.arg(format!("-esave={}", rng.u32(1..=4)));
                self.commands.push(Process::start(&mut command));
            }
            Fault::Update => {
                let version = format!("--set=version={}", rng.u32(..));
                self.commands.push(cluster.begin(&["submit", self.topology, "--update", &version]));
            }
            Fault::Pause => self.commands.push(cluster.begin(&["deactivate", Numbers::NAME])),
        }
    }

    fn freeze(&mut self, pid: Option<u32>) {
        pid.into_iter().for_each(|pid| signal(pid, libc::SIGSTOP));
        self.frozen.extend(pid);
    }

    fn heal(&mut self) {
        let cluster = &mut self.cluster;
        let daemons =
            cluster.nimbus.iter().filter_map(|it| it.process.as_ref().map(|it| it.child.id()));
        let alive: Vec<u32> = daemons.chain(cluster.workers()).collect();
        self.frozen
            .drain(..)
            .filter(|pid| alive.contains(pid))
            .for_each(|pid| signal(pid, libc::SIGCONT));
        let machines = cluster.machines.iter().flat_map(|it| [&it.to_nimbus, &it.from_peers]);
        machines
            .chain(cluster.nimbus.iter().map(|it| &it.to_etcd))
            .for_each(|it| it.set_blocked(false));
        cluster.restart_all();
        // A command may fail, as when there is no Nimbus to ask. It must not hang, or be refused as wrong.
        for ended in self.commands.drain(..).map(Process::end_input) {
            assert!(matches!(ended.code, Some(0 | 1)), "{}", ended.stderr);
        }
        cluster.leader();
        cluster.gale(&["activate", Numbers::NAME]).ok();
    }
}

//! Injects faults into a cluster that runs `numbers`, and heals them.

use fastrand::Rng;

use crate::isolation::Isolation;
use crate::{Cluster, Numbers, Process, signal};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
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
}

/// The target of a fault that hits one Nimbus, one machine or one worker.
pub struct Target {
    pub nimbus: usize,
    pub machine: usize,
    pub worker: Option<u32>,
}

pub struct FaultInjector {
    pub cluster: Cluster,
    topology: &'static str,
    pub rng: Rng,
    frozen: Vec<u32>,
    /// The `gale` commands that faults have started, and that may still be running.
    commands: Vec<Process>,
}

impl FaultInjector {
    pub fn new(cluster: Cluster, numbers: &Numbers, seed: u64) -> Self {
        let (topology, rng) = (numbers.topology, Rng::with_seed(seed));
        Self { cluster, topology, rng, frozen: Vec::new(), commands: Vec::new() }
    }

    pub fn inject(&mut self, fault: Fault, Target { nimbus, machine, worker }: Target) {
        let (cluster, rng) = (&mut self.cluster, &mut self.rng);
        let machines = cluster.machine_names();
        match fault {
            Fault::KillWorker => worker.into_iter().for_each(|pid| signal(pid, libc::SIGKILL)),
            Fault::KillSupervisor => cluster.machines[machine].process = None,
            Fault::KillMachine => cluster.kill_machine(machine),
            Fault::KillNimbus => cluster.nimbus[nimbus].process = None,
            Fault::KillEtcd => cluster.etcd.iter_mut().for_each(|etcd| etcd.kill(0)),
            Fault::KillAll => {
                cluster.etcd.iter_mut().for_each(|etcd| etcd.kill(0));
                cluster.nimbus.iter_mut().for_each(|nimbus| nimbus.process = None);
                (0..cluster.machines.len()).for_each(|machine| cluster.kill_machine(machine));
            }
            Fault::FreezeWorker => self.freeze(worker),
            Fault::FreezeNimbus => {
                let pid = cluster.nimbus[nimbus].process.as_ref().map(|it| it.child.id());
                self.freeze(pid);
            }
            Fault::PartitionWorkers => match &mut cluster.isolation {
                Some(network) => network.cut(&machines[machine], &machines),
                None => cluster.machines[machine].from_peers.set_blocked(true),
            },
            Fault::ResetLinks => match &cluster.isolation {
                Some(network) => _ = network.reset(&machines),
                None => cluster.machines.iter().for_each(|it| it.from_peers.reset()),
            },
            Fault::PartitionMachine => match &mut cluster.isolation {
                Some(network) => {
                    let all: Vec<_> = (0..cluster.nimbus.len()).map(Cluster::nimbus_name).collect();
                    network.cut(&machines[machine], &all);
                }
                None => cluster.machines[machine].to_nimbus.set_blocked(true),
            },
            Fault::PartitionNimbusFromEtcd => match &mut cluster.isolation {
                Some(network) => network.cut("etcd", &[Cluster::nimbus_name(nimbus)]),
                None => cluster.nimbus[nimbus].to_etcd.set_blocked(true),
            },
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

    pub fn heal(&mut self) {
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
        cluster.isolation.iter_mut().for_each(Isolation::heal);
        cluster.restart_all();
        // A command may fail, as when there is no Nimbus to ask. It must not hang, or exit with a
        // usage error.
        for ended in self.commands.drain(..).map(Process::end_input) {
            assert!(matches!(ended.code, Some(0 | 1)), "{}", ended.stderr);
        }
        cluster.leader();
        cluster.gale(&["activate", Numbers::NAME]).ok();
    }
}

//! A cluster of real processes in a temporary folder.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use gale_supervisor::{LOCK_FILE, Lock};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Ended, Etcd, Process, Proxy, S3, loopback, signal, wait_for};

/// The binary, and the cache in which it builds guests.
#[derive(Clone, Debug)]
pub struct Gale {
    pub binary: PathBuf,
    pub cache: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// How many members. With none, there is one Nimbus, on its embedded store.
    pub etcd: usize,
    pub nimbus: usize,
    /// They are called `a`, `b` and so on.
    pub supervisors: usize,
    pub slots: u32,
    pub has_s3: bool,
    /// Whether every link passes through a [`Proxy`].
    pub has_proxies: bool,
}

impl Layout {
    pub const SMALL: Self =
        Self { etcd: 0, nimbus: 1, supervisors: 2, slots: 2, has_s3: false, has_proxies: false };
    pub const ON_ETCD: Self = Self { etcd: 1, nimbus: 2, ..Self::SMALL };
}

pub struct Nimbus {
    pub address: SocketAddr,
    pub process: Option<Process>,
    pub to_etcd: Proxy,
    etcd_urls: Vec<String>,
}

pub struct Machine {
    pub name: String,
    pub process: Option<Process>,
    pub to_nimbus: Proxy,
    /// Carries what other workers send to its workers.
    pub from_peers: Proxy,
    args: Vec<String>,
}

/// Commands run in the folder `data`, which every supervisor allows.
pub struct Cluster {
    pub nimbus: Vec<Nimbus>,
    pub machines: Vec<Machine>,
    pub etcd: Option<Etcd>,
    s3: Option<S3>,
    gale: Gale,
    layout: Layout,
    folder: TempDir,
}

impl Cluster {
    pub fn start(gale: &Gale, layout: Layout) -> Self {
        let (etcd, folder) =
            ((layout.etcd > 0).then(|| Etcd::start(layout.etcd)), TempDir::new().unwrap());
        fs::create_dir(folder.path().join("data")).unwrap();
        let nimbus = (0..layout.nimbus).map(|_| {
            let to_etcd = Proxy::default();
            let members =
                etcd.iter().flat_map(Etcd::hosts).map(|host| SocketAddr::from((host, Etcd::PORT)));
            let etcd_urls =
                members.map(|at| format!("http://{}", route(&to_etcd, at, layout))).collect();
            Nimbus { address: (loopback(), 16627).into(), process: None, to_etcd, etcd_urls }
        });
        let (nimbus, s3) = (nimbus.collect(), layout.has_s3.then(S3::start));
        let mut cluster =
            Self { nimbus, machines: Vec::new(), etcd, s3, gale: gale.clone(), layout, folder };
        cluster.restart_all();
        cluster.leader();
        for name in ('a'..).take(layout.supervisors) {
            cluster.add_supervisor(
                &name.to_string(),
                &[&format!("--slots={}", layout.slots), "--allow-dir=."],
            );
        }
        cluster
    }

    /// Returns once Nimbus has heard of it.
    pub fn add_supervisor(&mut self, name: &str, args: &[&str]) {
        let (to_nimbus, from_peers, host) = (Proxy::default(), Proxy::default(), loopback());
        let nimbus =
            self.nimbus.iter().map(|it| route(&to_nimbus, it.address, self.layout).to_string());
        let mut all =
            vec!["supervisor".into(), format!("--name={name}"), format!("--listen={host}")];
        all.push(format!("--data-dir={}", self.own_folder(name).display()));
        if !args.iter().any(|arg| arg.starts_with("--nimbus")) {
            all.push(format!("--nimbus={}", nimbus.collect::<Vec<_>>().join(",")));
        }
        if self.layout.has_proxies {
            let alias = loopback();
            from_peers.mirror(alias, host);
            all.push(format!("--advertise={alias}"));
        }
        all.extend(args.iter().map(|arg| (*arg).to_owned()));
        self.machines.push(Machine {
            name: name.into(),
            process: None,
            to_nimbus,
            from_peers,
            args: all,
        });
        self.restart_supervisors();
        self.await_supervisor(name, "ready");
    }

    pub fn await_supervisor(&self, name: &str, state: &str) {
        wait_for(&format!("{name} to be {state}"), || {
            let cluster = self.gale(&["cluster", "--json"]).ok().json();
            cluster["supervisors"]
                .as_array()?
                .iter()
                .any(|it| it["name"] == name && it["state"] == state)
                .then_some(())
        });
    }

    /// Starts whatever has been killed.
    pub fn restart_all(&mut self) {
        self.etcd.iter_mut().for_each(Etcd::restart);
        for index in 0..self.nimbus.len() {
            if self.nimbus[index].process.is_none() {
                self.nimbus[index].process = Some(Process::start(&mut self.nimbus_command(index)));
            }
        }
        self.restart_supervisors();
    }

    pub fn nimbus_command(&self, index: usize) -> Command {
        let Nimbus { address, etcd_urls, .. } = &self.nimbus[index];
        let mut command = self.command(&["nimbus", &format!("--listen={address}")]);
        command.arg("--data-dir").arg(self.own_folder(&format!("nimbus-{index}")));
        command.arg("--storage").arg(if self.s3.is_some() {
            S3::URL.into()
        } else {
            self.own_folder("storage")
        });
        command.args(etcd_urls.iter().map(|url| format!("--etcd={url}")));
        if self.layout.has_proxies {
            // Nothing listens there, so no one finds a way round a proxy.
            command.arg(format!("--advertise={}:1", address.ip()));
        }
        command
    }

    /// The index of the Nimbus that leads, once one does.
    pub fn leader(&self) -> usize {
        let leader = wait_for("a leader", || {
            let ended = self.gale(&["cluster", "--json"]);
            (ended.code == Some(0)).then(|| ended.json()["leader"].as_str().unwrap().to_owned())
        });
        self.nimbus
            .iter()
            .position(|it| leader.starts_with(&format!("{}:", it.address.ip())))
            .unwrap()
    }

    /// A file in the folder `data`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("data").join(name)
    }

    /// The data folder of a daemon, or `storage`.
    pub fn own_folder(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.gale.binary);
        let nimbus: Vec<String> = self.nimbus.iter().map(|it| it.address.to_string()).collect();
        command.args(args).current_dir(self.path("")).env("GALE_NIMBUS", nimbus.join(","));
        command.envs(self.gale.cache.iter().map(|cache| ("GALE_CACHE_DIR", cache)));
        command.envs(self.s3.iter().flat_map(S3::environment));
        command
    }

    pub fn begin(&self, args: &[&str]) -> Process {
        Process::start(&mut self.command(args))
    }

    pub fn gale(&self, args: &[&str]) -> Ended {
        self.begin(args).end_input()
    }

    pub fn status(&self, name: &str) -> Value {
        self.gale(&["status", name, "--json"]).ok().json()
    }

    #[track_caller]
    pub fn await_status(&self, name: &str, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("`{name}` {what}"), || {
            let status = self.status(name);
            let is_met = check(&status);
            assert!(is_met || status["state"] != "failed", "{status:#}");
            is_met.then_some(status)
        })
    }

    /// The ids of etcd's members, of Nimbus and of the supervisors, as far as they run.
    pub fn daemons(&self) -> Vec<u32> {
        let nimbus = self.nimbus.iter().flat_map(|it| &it.process);
        let own = nimbus.chain(self.machines.iter().flat_map(|it| &it.process));
        own.chain(self.etcd.iter().flat_map(Etcd::processes)).map(|it| it.child.id()).collect()
    }

    /// The ids of the worker processes that are alive on one machine.
    pub fn workers_of(&self, machine: usize) -> Vec<u32> {
        let seats = fs::read_dir(self.own_folder(&self.machines[machine].name).join("workers"));
        let locks = seats.into_iter().flatten().flatten().map(|seat| seat.path().join(LOCK_FILE));
        let mut pids: Vec<u32> =
            locks.filter_map(|lock| Lock::holder(&lock)).map(|pid| pid as u32).collect();
        pids.sort_unstable();
        pids
    }

    pub fn workers(&self) -> Vec<u32> {
        (0..self.machines.len()).flat_map(|machine| self.workers_of(machine)).collect()
    }

    /// Kills a supervisor and its workers with `kill -9`.
    pub fn kill_machine(&mut self, machine: usize) {
        self.machines[machine].process = None;
        // One that it had only just started has no lock yet.
        let folder = self.own_folder(&self.machines[machine].name).join("workers");
        processes_naming(&folder).into_iter().for_each(|pid| signal(pid, libc::SIGKILL));
        wait_for("its workers to die", || self.workers_of(machine).is_empty().then_some(()));
    }

    /// The machine that a status says a task is on, and the id of its worker.
    pub fn locate(&self, status: &Value, component: &str, task: u32) -> (usize, u32) {
        let has_task = |it: &&Value| {
            it["tasks"][component].as_array().is_some_and(|it| it.contains(&task.into()))
        };
        let worker = status["workers"].as_array().unwrap().iter().find(has_task).unwrap();
        let machine = self.machines.iter().position(|it| worker["supervisor"] == it.name).unwrap();
        (machine, worker["pid"].as_u64().unwrap() as u32)
    }

    fn restart_supervisors(&mut self) {
        for index in 0..self.machines.len() {
            if self.machines[index].process.is_none() {
                let process = Process::start(self.command(&[]).args(&self.machines[index].args));
                self.machines[index].process = Some(process);
            }
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.machines.iter_mut().for_each(|machine| machine.process = None);
        for machine in &self.machines {
            let folder = self.own_folder(&machine.name).join("workers");
            processes_naming(&folder).into_iter().for_each(|pid| signal(pid, libc::SIGKILL));
            for seat in fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .filter(|_| std::thread::panicking())
            {
                let log = fs::read_to_string(seat.path().join("log")).unwrap_or_default();
                eprintln!("--- {} said:\n{log:.3000}", seat.path().display());
            }
        }
    }
}

/// The address by which to reach `to`: through the proxy, if the layout has them.
fn route(proxy: &Proxy, to: SocketAddr, layout: Layout) -> SocketAddr {
    if !layout.has_proxies {
        return to;
    }
    let from: (Ipv4Addr, u16) = (loopback(), to.port());
    proxy.forward(from.into(), to);
    from.into()
}

/// The workers that were started with a folder under this one, which is a cluster's own.
fn processes_naming(folder: &Path) -> Vec<u32> {
    let argument =
        format!("\0--folder\0{}/", folder.canonicalize().unwrap_or(folder.into()).display());
    let pids = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|it| it.file_name().to_str()?.parse().ok());
    pids.filter(|pid| {
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains(&argument))
    })
    .collect()
}

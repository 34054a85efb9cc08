//! A cluster of real processes in a temporary folder.

use std::ffi::OsStr;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use gale_supervisor::{LOCK_FILE, Lock};
use serde_json::Value;
use tempfile::TempDir;

use crate::isolation::{AUTHORITY, CERTIFICATE, Isolation, KEY, TOKEN};
use crate::{Ended, Etcd, Process, Proxy, S3, loopback, signal, wait_for};

/// The binary, and the cache in which it builds guests.
#[derive(Clone, Debug)]
pub struct Gale {
    pub binary: PathBuf,
    pub cache: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The number of etcd members. With none, there is one Nimbus, on its embedded store.
    pub etcd: usize,
    pub nimbus: usize,
    /// The number of supervisors, which are named `a`, `b` and so on.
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
    /// Carries what the workers of other machines send to this machine's workers.
    pub from_peers: Proxy,
    args: Vec<String>,
}

/// A running cluster. Commands run in its folder `data`, which every supervisor allows.
pub struct Cluster {
    pub nimbus: Vec<Nimbus>,
    pub machines: Vec<Machine>,
    pub etcd: Option<Etcd>,
    /// Variables for the commands, and for the daemons that start from now on.
    pub environment: Vec<(&'static str, String)>,
    pub(crate) s3: Option<S3>,
    /// If this is `None`, everything is on loopback and one disk, with no token and no TLS.
    pub(crate) isolation: Option<Isolation>,
    gale: Gale,
    layout: Layout,
    folder: TempDir,
}

impl Cluster {
    pub fn start(gale: &Gale, layout: Layout) -> Self {
        let (etcd, folder) =
            ((layout.etcd > 0).then(|| Etcd::start(layout.etcd)), TempDir::new().unwrap());
        let nimbus = (0..layout.nimbus).map(|_| {
            let to_etcd = Proxy::default();
            let members =
                etcd.iter().flat_map(Etcd::hosts).map(|host| SocketAddr::from((host, Etcd::PORT)));
            let etcd_urls =
                members.map(|at| format!("http://{}", route(&to_etcd, at, layout))).collect();
            Nimbus { address: (loopback(), 16627).into(), process: None, to_etcd, etcd_urls }
        });
        let (nimbus, s3) = (nimbus.collect(), layout.has_s3.then(S3::start));
        let (machines, gale) = (Vec::new(), gale.clone());
        let (isolation, environment) = (None, Vec::new());
        let mut cluster =
            Self { nimbus, machines, etcd, environment, s3, isolation, gale, layout, folder };
        cluster.elect();
        for name in ('a'..).take(layout.supervisors) {
            cluster.add_supervisor(
                &name.to_string(),
                &[&format!("--slots={}", layout.slots), "--allow-dir=."],
            );
        }
        cluster
    }

    /// Starts etcd, S3 and two Nimbus processes, each on a host of its own, as every supervisor
    /// will be. Tokens and TLS are on. The caller must run under scripts/isolate.
    pub(crate) fn start_isolated(gale: &Gale) -> Self {
        let layout = Layout { supervisors: 0, has_s3: true, ..Layout::ON_ETCD };
        let gale = Gale { binary: gale.binary.canonicalize().unwrap(), ..gale.clone() };
        let folder = TempDir::new().unwrap();
        let mut isolation = Isolation::new(folder.path());
        let etcd = Etcd::start_on(isolation.add_host("etcd", "etcd"));
        let s3 = S3::start_on(isolation.add_host("s3", "weed"));
        let nimbus = (0..layout.nimbus).map(|index| {
            let host = isolation.add_host(&Self::nimbus_name(index), &gale.binary);
            isolation.relay(&host, s3.address());
            let (address, to_etcd) = ((host.address, 16627).into(), Proxy::default());
            Nimbus { address, process: None, to_etcd, etcd_urls: etcd.urls() }
        });
        let (nimbus, machines) = (nimbus.collect(), Vec::new());
        let (etcd, s3, isolation) = (Some(etcd), Some(s3), Some(isolation));
        let environment = Vec::new();
        let mut cluster =
            Self { nimbus, machines, etcd, environment, s3, isolation, gale, layout, folder };
        cluster.elect();
        cluster
    }

    fn elect(&mut self) {
        fs::create_dir(self.path("")).unwrap();
        self.restart_all();
        self.leader();
    }

    /// Starts a supervisor, and returns once Nimbus lists it as ready.
    pub fn add_supervisor(&mut self, name: &str, args: &[&str]) {
        let (to_nimbus, from_peers) = (Proxy::default(), Proxy::default());
        let host = self.isolation.as_mut().map_or_else(loopback, |isolation| {
            let host = isolation.add_host(name, &self.gale.binary);
            self.s3.iter().for_each(|s3| isolation.relay(&host, s3.address()));
            host.address
        });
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
        let name = Self::nimbus_name(index);
        let mut command = self.daemon_command(&name, &["nimbus", &format!("--listen={address}")]);
        command.arg("--data-dir").arg(self.own_folder(&name));
        if self.isolation.is_some() {
            command.args(["--etcd-ca", AUTHORITY, "--etcd-cert", CERTIFICATE, "--etcd-key", KEY]);
        }
        command.arg("--storage").arg(if self.s3.is_some() {
            S3::URL.into()
        } else {
            self.own_folder("storage")
        });
        command.args(etcd_urls.iter().map(|url| format!("--etcd={url}")));
        if self.layout.has_proxies {
            // Nothing listens at the advertised address, so no client can bypass a proxy.
            command.arg(format!("--advertise={}:1", address.ip()));
        }
        command
    }

    pub(crate) fn nimbus_name(index: usize) -> String {
        format!("nimbus-{index}")
    }

    pub(crate) fn machine_names(&self) -> Vec<String> {
        self.machines.iter().map(|it| it.name.clone()).collect()
    }

    fn daemon_command(&self, name: &str, args: &[impl AsRef<OsStr>]) -> Command {
        let Some(isolation) = &self.isolation else {
            let mut command = self.command(&[]);
            command.args(args);
            return command;
        };
        let mut command = isolation.hosts[name].program(&self.path(""));
        command.args(args).args(["--tls-cert", CERTIFICATE, "--tls-key", KEY]);
        command.env("GALE_TOKEN_FILE", TOKEN).env("GALE_TLS_CA", AUTHORITY);
        // S3's certificate is checked against the system's roots, which this variable replaces.
        command.env("SSL_CERT_FILE", AUTHORITY).envs(self.s3.iter().flat_map(S3::environment));
        command
    }

    /// Translates a path on the disk of the daemon `name` to a path that this process can open.
    pub(crate) fn on_disk_of(&self, name: &str, path: PathBuf) -> PathBuf {
        self.isolation.as_ref().map(|it| it.hosts[name].on_disk(&path)).unwrap_or(path)
    }

    fn slots_of(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let folder = self.on_disk_of(name, self.own_folder(name).join("workers"));
        fs::read_dir(folder).into_iter().flatten().flatten().map(|worker_slot| worker_slot.path())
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
        command.envs(self.s3.iter().flat_map(S3::environment).chain(self.environment.clone()));
        if let Some(isolation) = &self.isolation {
            command.env("GALE_TOKEN", &isolation.token).env("GALE_TLS_CA", isolation.authority());
        }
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

    /// The process ids of the etcd members, Nimbus processes and supervisors that are running.
    pub fn daemons(&self) -> Vec<u32> {
        let nimbus = self.nimbus.iter().flat_map(|it| &it.process);
        let own = nimbus.chain(self.machines.iter().flat_map(|it| &it.process));
        own.chain(self.etcd.iter().flat_map(Etcd::processes)).map(|it| it.child.id()).collect()
    }

    /// The ids of the worker processes that are alive on one machine.
    pub fn workers_of(&self, machine: usize) -> Vec<u32> {
        let locks = self
            .slots_of(&self.machines[machine].name)
            .map(|worker_slot| worker_slot.join(LOCK_FILE));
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
        // A worker that has only just started holds no lock yet, so workers are found by their
        // arguments.
        let folder = self.own_folder(&self.machines[machine].name).join("workers");
        processes_naming(&folder).into_iter().for_each(|pid| signal(pid, libc::SIGKILL));
        wait_for("its workers to die", || self.workers_of(machine).is_empty().then_some(()));
    }

    /// The index of the machine that runs a task, according to `status`, and its worker's process
    /// id.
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
                let Machine { name, args, .. } = &self.machines[index];
                let process = Process::start(&mut self.daemon_command(name, args));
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
            for worker_slot in self.slots_of(&machine.name).filter(|_| std::thread::panicking()) {
                let log = fs::read_to_string(worker_slot.join("log")).unwrap_or_default();
                eprintln!("--- {} said:\n{log:.3000}", worker_slot.display());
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

/// The process ids of the workers whose `--folder` is under `folder`, and so belong to this
/// cluster.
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

//! The hidden `gale worker`, which a supervisor starts for each worker slot that is in use.

use std::fs::{self, OpenOptions};
use std::io;
use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, anyhow};
use gale_operator::{Allowed, Gate, Hosts};
use gale_proto::WorkerSlot;
use gale_state::StateBackend;
use gale_supervisor::{LOCK_FILE, LOG_FILE, Lock, OLD_LOG_FILE};
use gale_toolchains::cache;
use gale_worker::Worker;

use crate::client::NimbusArgs;
use crate::security::{CertificateArgs, SecurityArgs};
use crate::{load, log, process};

/// A worker's log is rotated at this size, and one older file is kept.
const LOG_BYTES: u64 = 16 << 20;
const LOG_CHECK: Duration = Duration::from_millis(200);

/// The flags of a supervisor that it passes on to its workers.
#[derive(Clone, clap::Args)]
pub struct MachineArgs {
    /// A folder under which topologies may read and write
    #[arg(long, value_name = "DIR")]
    pub allow_dir: Vec<PathBuf>,
    /// An environment variable that topologies may read
    #[arg(long, value_name = "NAME", value_parser = no_secret_of_gale)]
    allow_env: Vec<String>,
    /// A host that topologies may reach; `*.example.com` and `*` are wildcards
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_net: Vec<Hosts>,
    /// Let topologies run `shell` commands and Java, which can do all that this user can
    #[arg(long)]
    allow_shell: bool,
    /// The address on which workers listen for each other, each on a port of its own
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub listen: IpAddr,
    /// The host at which other machines reach this one, if it differs from `--listen`
    #[arg(long, value_name = "HOST")]
    advertise: Option<String>,
    #[command(flatten)]
    pub certificate: CertificateArgs,
}

fn no_secret_of_gale(name: &str) -> Result<String, &'static str> {
    let is_secret = ["GALE_TOKEN", "GALE_READ_TOKEN", "GALE_ETCD_PASSWORD"].contains(&name);
    (!is_secret).then(|| name.into()).ok_or("it would give every topology the whole cluster")
}

impl MachineArgs {
    pub fn gate(&self, data_dir: &Path, security: &SecurityArgs) -> anyhow::Result<Gate> {
        let own = [Ok(data_dir.to_owned()), super::state_folder(), cache::folder()];
        let CertificateArgs { tls_cert, tls_key } = &self.certificate;
        let files = [tls_cert, tls_key, &security.token_file, &security.tls_ca]
            .into_iter()
            .flatten()
            .cloned();
        let own: Vec<PathBuf> = own.into_iter().flatten().chain(files).collect();
        let Self { allow_dir: dirs, allow_env: env, allow_net: net, allow_shell: shell, .. } =
            self.clone();
        Gate::allowing(Allowed { dirs, env, net, shell }, &own).map_err(|error| anyhow!(error))
    }

    pub fn pass_on(&self, worker: &mut Command) {
        for dir in &self.allow_dir {
            worker.arg("--allow-dir").arg(Path::new(".").join(dir));
        }
        worker.args(self.allow_env.iter().map(|name| format!("--allow-env={name}")));
        worker.args(self.allow_net.iter().map(|hosts| format!("--allow-net={hosts}")));
        worker.args(self.allow_shell.then_some("--allow-shell"));
        worker.args(self.advertise.iter().map(|host| format!("--advertise={host}")));
        worker.arg(format!("--listen={}", self.listen));
        let CertificateArgs { tls_cert, tls_key } = &self.certificate;
        for (flag, file) in [("--tls-cert", tls_cert), ("--tls-key", tls_key)] {
            worker.args(file.iter().flat_map(|file| [flag.into(), Path::new(".").join(file)]));
        }
    }
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    nimbus: NimbusArgs,
    #[command(flatten)]
    machine: MachineArgs,
    #[arg(long)]
    topology: String,
    #[arg(long)]
    slot_id: u64,
    /// The worker's own folder
    #[arg(long)]
    folder: PathBuf,
    /// The supervisor's data folder
    #[arg(long)]
    data_dir: PathBuf,
}

pub fn compiled_folder(data_dir: &Path) -> PathBuf {
    data_dir.join("compiled")
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    log::as_daemon();
    // The worker is started as /proc/self/exe, so `ps` would otherwise list it as `exe`.
    fs::write("/proc/self/comm", "gale").ok();
    let _lock =
        Lock::take(&args.folder.join(LOCK_FILE))?.context("this slot has a worker already")?;
    let MachineArgs { listen, advertise, certificate, .. } = args.machine.clone();
    let own = certificate.acceptor()?;
    let tls =
        args.nimbus.security.access(own.is_some())?.tls.zip(own).map(|(theirs, own)| (own, theirs));
    // The supervisor deletes the worker's folder once the slot is free, and not at a restart.
    let state_folder = args.folder.join("spilled-state");
    StateBackend::clear_leftovers(&state_folder);
    let worker = Worker {
        state_folder,
        worker_slot: WorkerSlot { topology: args.topology.clone(), id: args.slot_id, slot: 0 },
        nimbus: args.nimbus.locator()?,
        catalogue: load::catalogue_with_host(compiled_folder(&args.data_dir))?.0,
        gate: args.machine.gate(&args.data_dir, &args.nimbus.security)?,
        tls,
        advertise: advertise.or_else(|| listen.is_unspecified().then(super::host_name)),
        listen,
        control: process::control_runtime()?,
    };
    let (runtime, folder) = (process::runtime()?, args.folder.clone());
    runtime.spawn(async move {
        loop {
            tokio::time::sleep(LOG_CHECK).await;
            rotate_log(&folder).ok();
        }
    });
    runtime.block_on(runtime.spawn(worker.run()))?;
    Ok(process::close_jvms(&Ok(()))?)
}

/// The worker rotates its own log, so that the log is bounded even while the supervisor is down.
fn rotate_log(folder: &Path) -> io::Result<()> {
    let path = folder.join(LOG_FILE);
    match fs::metadata(&path) {
        Ok(log) if log.len() < LOG_BYTES => return Ok(()),
        Ok(_) => fs::rename(&path, folder.join(OLD_LOG_FILE))?,
        Err(_) => {}
    }
    let fresh = OpenOptions::new().append(true).create(true).open(&path)?;
    for stream in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
        // SAFETY: both descriptors are open, and the standard streams stay open, on the new file.
        unsafe { libc::dup2(fresh.as_raw_fd(), stream) };
    }
    Ok(())
}

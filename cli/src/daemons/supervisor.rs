//! `gale supervisor`: offers this machine's worker slots to Nimbus, and starts the worker
//! processes.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use gale_operator::{Gate, template};
use gale_proto::need::Kind;
use gale_proto::{Access, Locator, Need, Offer, Verdict, WorkerSlot, version};
use gale_supervisor::{LOCK_FILE, Lock, Processes, Supervisor, Workers};
use gale_toolchains::cache;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::worker::MachineArgs;
use crate::client::NimbusArgs;
use crate::commands::change;
use crate::exit::Usage;
use crate::security::SecurityArgs;
use crate::signals::StopSignals;
use crate::{load, log, process};

const TRIM_INTERVAL: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    nimbus: NimbusArgs,
    /// The number of worker slots, which is the most workers that run on this machine
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(0..=1024))]
    slots: u32,
    /// The supervisor's name in the cluster [default: the host's name]
    #[arg(long, value_parser = plain_name)]
    name: Option<String>,
    /// A label that a component's `placement` can ask for
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = load::assignment)]
    labels: Vec<(String, String)>,
    /// The folder for the supervisor's own data [default: ~/.local/state/gale/supervisor-NAME]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    #[command(flatten)]
    machine: MachineArgs,
    /// Serve /healthz and /readyz at this address, over plain HTTP
    #[arg(long, value_name = "ADDR")]
    health: Option<SocketAddr>,
    /// Allow workers to listen beyond loopback with no token
    #[arg(long)]
    insecure: bool,
    /// On Ctrl-C or SIGTERM, stop the workers too
    #[arg(long)]
    stop_workers: bool,
    /// Like `--stop-workers`, but first give Nimbus this long to move the workers elsewhere
    #[arg(long, value_name = "SECS", value_parser = change::micros)]
    drain_on_stop: Option<u64>,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    log::as_daemon();
    let has_tls = args.machine.certificate.acceptor()?.is_some();
    super::check_listening(
        args.machine.listen,
        &args.nimbus.security.tokens()?,
        has_tls,
        args.insecure,
    )?;
    if let Some(missing) = args.machine.allow_dir.iter().find(|dir| !dir.is_dir()) {
        return Err(Usage(format!("`--allow-dir {}` is not a folder", missing.display())).into());
    }
    process::runtime()?.block_on(supervise(args))
}

async fn supervise(args: &Args) -> anyhow::Result<()> {
    let mut stop = StopSignals::new()?;
    let name = args.name.clone().unwrap_or_else(super::host_name);
    let default_folder = || super::state_folder().map(|it| it.join(format!("supervisor-{name}")));
    let folder = args.data_dir.clone().map_or_else(default_folder, Ok)?;
    let unusable = || format!("cannot use the data folder {}", folder.display());
    let folder =
        fs::create_dir_all(&folder).and_then(|()| folder.canonicalize()).with_context(unusable)?;
    let _lock = Lock::take(&folder.join(LOCK_FILE)).with_context(unusable)?.with_context(|| {
        format!(
            "another supervisor uses {}; give this one its own `--name` and `--data-dir`",
            folder.display()
        )
    })?;

    super::mark_own(&folder)?;

    let (nimbus, gate) =
        (args.nimbus.locator()?, args.machine.gate(&folder, &args.nimbus.security)?);
    let launch = launcher(
        args.machine.clone(),
        args.nimbus.security.clone(),
        folder.clone(),
        nimbus.clone(),
    );
    let mut workers =
        Processes::open(folder.join("workers"), name.clone(), nimbus.clone(), Box::new(launch))
            .with_context(unusable)?;
    let offer = Offer {
        supervisor: name,
        home: format!("{}:{}", super::host_name(), folder.display()),
        slots: args.slots,
        labels: args.labels.iter().cloned().collect(),
        pid: std::process::id(),
        version: version::RELEASE.into(),
        ..Offer::default()
    };
    tokio::spawn(trim_cache_periodically(super::worker::compiled_folder(&folder)));
    let (check_need, is_connected) =
        (Arc::new(move |need: &Need| check_need(&gate, need)), Arc::default());
    args.health
        .map(|address| super::health::serve(address, Arc::clone(&is_connected)))
        .transpose()?;
    let (supervisor, leave) =
        (Supervisor { offer, nimbus, check_need, is_connected }, Notify::new());
    let stopped = async {
        stop.next().await;
        if let Some(micros) = args.drain_on_stop {
            tracing::info!("stopping, once its workers have moved elsewhere");
            leave.notify_one();
            timeout(Duration::from_micros(micros), stop.next()).await.ok();
            tracing::warn!("its workers have not all moved, and are killed");
        }
    };
    tokio::select! {
        left = supervisor.run(&mut workers, leave.notified()) => left?,
        () = stopped => {}
    }
    if args.stop_workers || args.drain_on_stop.is_some() {
        workers.reconcile(Some(&[]));
    } else {
        tracing::info!("stopping; its workers go on until their topologies end or move");
    }
    Ok(())
}

fn launcher(
    machine: MachineArgs,
    security: SecurityArgs,
    data_dir: PathBuf,
    nimbus: Locator,
) -> impl Fn(&WorkerSlot, &Path) -> Command {
    move |worker_slot, folder| {
        let mut command = process::this_program("worker");
        let Access { token, tls } = nimbus.access();
        let scheme = if tls.is_some() { "https://" } else { "" };
        command
            .args(nimbus.addresses().iter().map(|address| format!("--nimbus={scheme}{address}")));
        // The token goes in the worker's environment, because anyone can read a command line.
        command.envs(token.iter().map(|token| ("GALE_TOKEN", token.reveal())));
        command.envs(security.token_file.iter().map(|file| ("GALE_TOKEN_FILE", file)));
        command.envs(security.tls_ca.iter().map(|file| ("GALE_TLS_CA", file)));
        command.args([
            format!("--topology={}", worker_slot.topology),
            format!("--slot-id={}", worker_slot.id),
        ]);
        command.arg("--folder").arg(folder).arg("--data-dir").arg(&data_dir);
        machine.pass_on(&mut command);
        command
    }
}

/// Tells Nimbus whether this machine allows, and has, something that a topology needs.
fn check_need(gate: &Gate, need: &Need) -> Verdict {
    let gate = gate.within(&need.folder);
    let path = || template::expand(&need.name, &|name| gate.env(name));
    let in_words = |error: std::io::Error| error.to_string();
    let exists = match need.kind() {
        Kind::Env | Kind::OptionalEnv => gate.env(&need.name).map(|value| value.is_some()),
        Kind::Net => {
            need.name.parse().map_err(String::from).and_then(|it| gate.net(&it)).map(|()| true)
        }
        Kind::Shell => {
            gate.shell().map(|()| need.folder.is_empty() || Path::new(&need.folder).is_dir())
        }
        Kind::Read => path().and_then(|it| Ok(gate.file(it).map_err(in_words)?.exists())),
        Kind::Write => {
            path().and_then(|it| Ok(gale_file::has_output(&gate.file(it).map_err(in_words)?)))
        }
        Kind::Folder => path().and_then(|it| match gate.whole_folder(&it) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
            opened => opened.map(|_| true).map_err(in_words),
        }),
    };
    Verdict { need: Some(need.clone()), exists: exists == Ok(true), refusal: exists.err() }
}

async fn trim_cache_periodically(compiled: PathBuf) {
    loop {
        let folder = compiled.clone();
        tokio::task::spawn_blocking(move || gale_wasm::trim_cache(&folder, cache::COMPILED_BYTES))
            .await
            .ok();
        tokio::time::sleep(TRIM_INTERVAL).await;
    }
}

fn plain_name(text: &str) -> Result<String, String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_valid = (1..=100).contains(&text.len()) && text.chars().all(is_plain);
    is_valid
        .then(|| text.into())
        .ok_or_else(|| "use up to 100 of a-z, A-Z, 0-9, `.`, `_` and `-`".into())
}

//! `gale nimbus`: opens the stores, and serves Nimbus until a signal.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use gale_nimbus::store::{EmbeddedStore, Store};
use gale_nimbus::{AuthConfig, Nimbus, Settings};
use gale_operator::units::parse_size;
use gale_proto::{Access, Listener, transport};
use gale_storage::Storage;
use tokio::time::timeout;

use super::etcd::EtcdArgs;
use crate::client::DEFAULT_NIMBUS;
use crate::exit::Usage;
use crate::security::{self, CertificateArgs, SecurityArgs};
use crate::signals::StopSignals;
use crate::{log, process};

/// How long Nimbus may take to give up leadership after a signal. Its lease expires sooner in any
/// case.
const RESIGN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on, for commands, supervisors, workers and the web page
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_NIMBUS)]
    listen: SocketAddr,
    /// The address at which others reach this Nimbus, if it differs from `--listen`
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// Another host name by which browsers and Prometheus reach this Nimbus
    #[arg(long, value_name = "HOST")]
    public_host: Vec<String>,
    #[command(flatten)]
    etcd: EtcdArgs,
    /// A folder or `s3://bucket/prefix`, for modules, checkpoints and dead letters [default: in the data folder]
    #[arg(long, value_name = "URL")]
    storage: Option<String>,
    /// The folder for Nimbus's own data [default: ~/.local/state/gale/nimbus]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// How much storage a topology's dead-letter queue may take before the topology pauses
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = size)]
    max_parked: u64,
    #[command(flatten)]
    security: SecurityArgs,
    /// A second token, which gives read-only access
    #[arg(long, value_name = "TOKEN", env = "GALE_READ_TOKEN", hide_env_values = true)]
    read_token: Option<String>,
    /// A file with read-only tokens, one on each line
    #[arg(long, value_name = "FILE", env = "GALE_READ_TOKEN_FILE")]
    read_token_file: Option<PathBuf>,
    #[command(flatten)]
    certificate: CertificateArgs,
    /// Allow listening beyond loopback with no token
    #[arg(long)]
    insecure: bool,
}

fn size(text: &str) -> Result<u64, &'static str> {
    parse_size(text).filter(|bytes| *bytes >= 1 << 20).ok_or("expected a size of `1MiB` or more")
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    log::as_daemon();
    let door = door(args)?;
    let tokens = [&door.tokens[..], &door.read_tokens].concat();
    super::check_listening(
        args.listen.ip(),
        &tokens,
        args.certificate.tls_cert.is_some(),
        args.insecure,
    )?;
    // Modules and snapshots only pass through Nimbus.
    gale_state::give_back_large_blocks();
    process::runtime()?.block_on(serve(args, door))
}

fn door(args: &Args) -> Result<AuthConfig, Usage> {
    let (tokens, has_tls) = (args.security.tokens()?, args.certificate.tls_cert.is_some());
    let read_tokens = security::tokens(
        "--read-token",
        args.read_token.as_deref(),
        args.read_token_file.as_deref(),
    )?;
    if read_tokens
        .iter()
        .any(|read| tokens.is_empty() || tokens.iter().any(|it| it.reveal() == read.reveal()))
    {
        return Err(Usage("a read-only token needs a `--token` that differs from it".into()));
    }
    let onward =
        Access { token: None, tls: args.security.access(has_tls)?.tls.filter(|_| has_tls) };
    Ok(AuthConfig { tokens, read_tokens, hosts: args.public_host.clone(), onward })
}

async fn serve(args: &Args, mut door: AuthConfig) -> anyhow::Result<()> {
    let mut stop = StopSignals::new()?;
    let folder = args
        .data_dir
        .clone()
        .map_or_else(|| super::state_folder().map(|it| it.join("nimbus")), Ok)?;
    let incoming = Listener::bind(args.listen, args.certificate.acceptor()?)
        .with_context(|| format!("cannot listen on {}", args.listen))?;
    let bound = incoming.address;
    let store: Box<dyn Store> = match args.etcd.etcd.is_empty() {
        true => Box::new(EmbeddedStore::open(&folder)?),
        false => args.etcd.connect().await?,
    };
    let own_storage = folder.join("storage").to_string_lossy().into_owned();
    if args.storage.is_none() && !args.etcd.etcd.is_empty() {
        tracing::warn!(
            "modules and checkpoints are kept in {own_storage}; if there is another Nimbus, give all the same `--storage`"
        );
    }
    let url = args.storage.as_ref().unwrap_or(&own_storage);
    let storage = Storage::open(url)?;
    let stored = storage.s3_url().is_none().then(|| Path::new(url.trim_start_matches("file://")));
    stored.into_iter().chain(folder.exists().then_some(&*folder)).try_for_each(super::mark_own)?;
    let address = args.advertise.clone().unwrap_or_else(|| match bound.ip().is_unspecified() {
        true => format!("{}:{}", super::host_name(), bound.port()),
        false => bound.to_string(),
    });
    let advertised = address.rsplit_once(':').map_or(&*address, |(host, _)| host).to_owned();
    door.hosts.extend([advertised, super::host_name()]);
    let nimbus = Nimbus::new(Settings {
        address,
        blobs: storage.clone(),
        storage,
        catalogue: gale_catalogue::built_ins(),
        is_local: false,
        max_parked: args.max_parked,
    });
    let routes = nimbus.clone().routes(door);
    let server =
        transport::server().accept_http1(true).add_routes(routes).serve_with_incoming(incoming);
    tracing::info!("listening on {bound}");
    let scheme = if args.certificate.tls_cert.is_some() { "https" } else { "http" };
    tracing::info!("the page is at {scheme}://{bound}/");
    tokio::select! {
        served = server => served.context("cannot serve"),
        error = nimbus.run(&*store) => Err(error.into()),
        resigned = async { stop.next().await; timeout(RESIGN_TIMEOUT, nimbus.resign()).await } => {
            resigned.context("stopped without handing over, because its store does not answer")
        }
    }
}

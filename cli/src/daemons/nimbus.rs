use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use gale_nimbus::store::{EmbeddedStore, Store};
use gale_nimbus::{Nimbus, Settings};
use gale_proto::transport;
use gale_storage::Storage;

use crate::client::DEFAULT_NIMBUS;
use crate::exit::Usage;
use crate::signals::StopSignals;
use crate::{load, log};

#[derive(clap::Args)]
pub struct Args {
    /// Where to listen
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_NIMBUS)]
    listen: SocketAddr,
    /// Where others reach this Nimbus, if that is not `--listen`
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// Another name by which browsers and Prometheus reach it
    #[arg(long, value_name = "HOST")]
    public_host: Vec<String>,
    /// Keep topologies in this etcd, and elect a leader through it
    #[arg(long, value_name = "URL,..", value_delimiter = ',')]
    etcd: Vec<String>,
    /// What all its keys in etcd begin with
    #[arg(long, value_name = "PREFIX", default_value = "/gale/")]
    etcd_prefix: String,
    /// How much history to leave when it compacts etcd; `all` never compacts
    #[arg(long, value_name = "TIME", default_value = "1m")]
    etcd_history: String,
    /// A folder or `s3://bucket/prefix`, for modules, checkpoints and dead letters [default: in the data folder]
    #[arg(long, value_name = "URL")]
    storage: Option<String>,
    /// [default: ~/.local/state/gale/nimbus]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Allow listening beyond loopback
    #[arg(long)]
    insecure: bool,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    super::check_listening(args.listen.ip(), args.insecure)?;
    log::as_daemon();
    give_back_large_blocks();
    load::runtime()?.block_on(serve(args))
}

/// Modules and snapshots only pass through, but once glibc has freed a large block it keeps all
/// later ones of that size, unless its threshold is fixed.
fn give_back_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10)
    };
}

async fn serve(args: &Args) -> anyhow::Result<()> {
    let mut stop = StopSignals::new()?;
    let folder = args
        .data_dir
        .clone()
        .map_or_else(|| super::state_folder().map(|it| it.join("nimbus")), Ok)?;
    let (incoming, bound) = transport::listen(args.listen)
        .with_context(|| format!("cannot listen on {}", args.listen))?;
    let store = open_store(args, &folder).await?;
    let own_storage = folder.join("storage").to_string_lossy().into_owned();
    if args.storage.is_none() && !args.etcd.is_empty() {
        tracing::warn!(
            "modules and checkpoints are kept in {own_storage}; if there is another Nimbus, give all the same `--storage`"
        );
    }
    let storage = Storage::open(args.storage.as_ref().unwrap_or(&own_storage))?;
    let address = args.advertise.clone().unwrap_or_else(|| match bound.ip().is_unspecified() {
        true => format!("{}:{}", super::host_name(), bound.port()),
        false => bound.to_string(),
    });
    let advertised = address.rsplit_once(':').map_or(&*address, |(host, _)| host).to_owned();
    let hosts = [&[advertised, super::host_name()], &args.public_host[..]].concat();
    let nimbus = Nimbus::new(Settings {
        address,
        blobs: storage.clone(),
        storage,
        catalogue: load::built_ins(),
        is_local: false,
    });
    let routes = nimbus.clone().routes(hosts);
    let server =
        transport::server().accept_http1(true).add_routes(routes).serve_with_incoming(incoming);
    tracing::info!("listening on {bound}");
    tracing::info!("the page is at http://{bound}/");
    tokio::select! {
        served = server => served.context("cannot serve"),
        error = nimbus.run(&*store) => Err(error.into()),
        () = async { stop.next().await; nimbus.resign().await } => Ok(()),
    }
}

async fn open_store(args: &Args, folder: &Path) -> anyhow::Result<Box<dyn Store>> {
    let history =
        gale_operator::units::parse_duration(&args.etcd_history).filter(|it| !it.is_zero());
    if history.is_none() && args.etcd_history != "all" {
        return Err(Usage("`--etcd-history` takes a time, such as `5m`, or `all`".into()).into());
    }
    if args.etcd.is_empty() {
        return Ok(Box::new(EmbeddedStore::open(folder)?));
    }
    #[cfg(feature = "etcd")]
    {
        use gale_nimbus::store::{EtcdSettings, EtcdStore};
        let (endpoints, prefix) = (args.etcd.clone(), args.etcd_prefix.clone());
        Ok(Box::new(EtcdStore::connect(EtcdSettings { endpoints, prefix, history }).await?))
    }
    #[cfg(not(feature = "etcd"))]
    Err(Usage("this Gale was built without the feature `etcd`".into()).into())
}

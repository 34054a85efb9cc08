//! The cluster of `gale run` and `gale test`: Nimbus, a supervisor and its workers in this process,
//! speaking gRPC over streams in memory.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use anyhow::anyhow;
use gale_nimbus::store::EmbeddedStore;
use gale_nimbus::{AuthConfig, Nimbus, Settings};
use gale_operator::{Catalogue, Gate};
use gale_proto::{Listener, Locator, Offer, Token, Verdict, WorkerSlot, transport, version};
use gale_spec::MAX_WORKERS;
use gale_state::StateBackend;
use gale_storage::Storage;
use gale_supervisor::{Supervisor, Workers};
use gale_worker::Worker;
use tokio::runtime::Handle;
use tokio::task::JoinSet;

use crate::client::Client;
use crate::exit::Usage;
use crate::{log, process};

pub struct LocalCluster {
    pub client: Client,
    pub nimbus: Nimbus,
    /// Nimbus, its servers and the supervisor. A service ends only if it fails in a way that Nimbus
    /// may never hear of.
    pub services: JoinSet<anyhow::Error>,
}

impl LocalCluster {
    /// Nimbus keeps its store in `data_dir`, or else in memory. Checkpoints and spilled state go
    /// under `blobs`, which only a topology without `exactly-once` may lack.
    pub async fn start(
        catalogue: Catalogue,
        data_dir: Option<&Path>,
        blobs: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let store = data_dir.map_or_else(EmbeddedStore::in_memory, EmbeddedStore::open)?;
        let nimbus = Nimbus::new(Settings {
            address: "memory".into(),
            storage: Storage::in_memory(),
            blobs: blobs.map_or(Ok(Storage::in_memory()), Storage::in_folder)?,
            catalogue: catalogue.clone(),
            is_local: true,
            max_parked: u64::MAX,
        });
        let (mut services, (connector, incoming), leader) =
            (JoinSet::new(), transport::in_memory(), nimbus.clone());
        let server = transport::server()
            .add_routes(nimbus.clone().inner_routes())
            .serve_with_incoming(incoming);
        // Nimbus shares a thread with the heartbeats, so it cannot time a worker out while that
        // worker's heartbeat is starved.
        let control = process::control_runtime()?;
        let serve = async { server.await.err().map_or(anyhow!("Nimbus has stopped"), Into::into) };
        services.spawn_on(serve, &control);
        services.spawn_on(async move { leader.run(&store).await.into() }, &control);
        tokio::select! {
            () = nimbus.until_leading() => {}
            Some(error) = services.join_next() => return Err(error?),
        }

        let channel = control.spawn(async move { connector.connect().await }).await??;
        let locator = Locator::fixed(channel);
        let supervisor = Supervisor {
            offer: Offer {
                supervisor: "local".into(),
                slots: MAX_WORKERS,
                has_every_label: true,
                version: version::RELEASE.into(),
                ..Offer::default()
            },
            nimbus: locator.clone(),
            is_connected: Arc::default(),
            // Everything is allowed: there is no other machine to choose, and a task gives the best
            // message about what it cannot open.
            check_need: Arc::new(|need| Verdict {
                need: Some(need.clone()),
                refusal: None,
                exists: true,
            }),
        };
        let state_folder = blobs.map(|folder| folder.join("spilled-state")).unwrap_or_default();
        blobs.inspect(|_| StateBackend::clear_leftovers(&state_folder));
        let worker = Worker {
            state_folder,
            worker_slot: WorkerSlot::default(),
            nimbus: locator.clone(),
            catalogue,
            gate: Gate::default(),
            listen: Ipv4Addr::LOCALHOST.into(),
            advertise: None,
            tls: None,
            control: control.clone(),
        };
        let mut workers =
            InProcess { template: worker, runtime: Handle::current(), running: BTreeMap::new() };
        let supervise = async move {
            let stopped = supervisor.run(&mut workers, std::future::pending()).await;
            stopped.err().map_or(anyhow!("the supervisor has stopped"), Into::into)
        };
        services.spawn_on(supervise, &control);
        Ok(Self { client: Client(locator), nimbus, services })
    }

    /// Serves the web page, the API, and the commands that watch or control the running topology.
    pub fn show(&mut self, address: SocketAddr, tokens: Vec<Token>) -> anyhow::Result<()> {
        let incoming = Listener::bind(address, None).map_err(|error| {
            Usage(format!(
                "cannot listen on {address}: {error}\n  help: give `--listen` another address"
            ))
        })?;
        let (bound, routes) = (
            incoming.address,
            self.nimbus.clone().routes(AuthConfig { tokens, ..AuthConfig::default() }),
        );
        let server =
            transport::server().accept_http1(true).add_routes(routes).serve_with_incoming(incoming);
        self.services.spawn(async {
            server.await.err().map_or(anyhow!("the page has stopped"), Into::into)
        });
        log::say(&format!("the page is at http://{bound}/"));
        Ok(())
    }
}

struct InProcess {
    template: Worker,
    /// Where the workers run their tasks.
    runtime: Handle,
    /// The workers, by the id of their slot. Dropping an entry stops its worker.
    running: BTreeMap<u64, JoinSet<()>>,
}

impl Workers for InProcess {
    fn reconcile(&mut self, wanted: Option<&[WorkerSlot]>) {
        let wanted = wanted.unwrap_or_default();
        self.running.retain(|id, _| wanted.iter().any(|worker_slot| worker_slot.id == *id));
        for worker_slot in wanted {
            let start = || {
                let (worker, mut running) = (
                    Worker { worker_slot: worker_slot.clone(), ..self.template.clone() },
                    JoinSet::new(),
                );
                running.spawn_on(worker.run(), &self.runtime);
                running
            };
            self.running.entry(worker_slot.id).or_insert_with(start);
        }
    }

    async fn changed(&mut self) {
        std::future::pending().await
    }
}

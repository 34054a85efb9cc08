//! Nimbus, a supervisor and its workers in this process, speaking gRPC over streams in memory.

use std::net::Ipv4Addr;

use anyhow::anyhow;
use gale_nimbus::{EmbeddedStore, Nimbus};
use gale_operator::Catalogue;
use gale_proto::control_client::ControlClient;
use gale_proto::{Assignment, transport};
use gale_spec::MAX_WORKERS;
use gale_storage::Modules;
use gale_supervisor::{Launcher, Supervisor};
use gale_worker::Worker;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tonic::transport::Channel;

pub struct LocalCluster {
    pub control: ControlClient<Channel>,
    failures: mpsc::Receiver<anyhow::Error>,
}

impl LocalCluster {
    pub async fn start(catalogue: Catalogue) -> anyhow::Result<Self> {
        let (failed, failures) = mpsc::channel(1);
        let (connector, incoming) = transport::in_memory();
        let nimbus = Nimbus::new(
            Box::new(EmbeddedStore::in_memory()?),
            Modules::in_memory(),
            catalogue.clone(),
        );
        let server = transport::server().add_routes(nimbus.routes()).serve_with_incoming(incoming);
        tokio::spawn(watched(server, failed.clone()));

        let nimbus = connector.connect().await?;
        let launcher = InProcess { nimbus: nimbus.clone(), catalogue, failed: failed.clone() };
        let (mut supervisor, channel) =
            (Supervisor::new("local".into(), MAX_WORKERS, launcher), nimbus.clone());
        tokio::spawn(watched(async move { supervisor.run(channel).await }, failed));
        Ok(Self { control: ControlClient::new(nimbus), failures })
    }

    /// Waits for one of its parts to fail in a way that Nimbus may never hear of.
    pub async fn failure(&mut self) -> anyhow::Error {
        self.failures.recv().await.unwrap_or_else(|| anyhow!("the local cluster has stopped"))
    }
}

async fn watched<E: Into<anyhow::Error>>(
    part: impl Future<Output = Result<(), E>>,
    failed: mpsc::Sender<anyhow::Error>,
) {
    if let Err(error) = part.await {
        failed.try_send(error.into()).ok();
    }
}

struct InProcess {
    nimbus: Channel,
    catalogue: Catalogue,
    failed: mpsc::Sender<anyhow::Error>,
}

impl Launcher for InProcess {
    type Worker = JoinSet<()>;

    fn launch(&mut self, assignment: &Assignment) -> JoinSet<()> {
        let worker = Worker {
            assignment: assignment.clone(),
            nimbus: self.nimbus.clone(),
            catalogue: self.catalogue.clone(),
            listen: Ipv4Addr::LOCALHOST.into(),
        };
        JoinSet::from_iter([watched(worker.run(), self.failed.clone())])
    }
}

//! Nimbus's gRPC services.

mod control;
mod coordination;

use std::sync::Arc;

use gale_operator::Catalogue;
use gale_proto::control_server::ControlServer;
use gale_proto::coordination_server::CoordinationServer;
use gale_storage::Modules;
use tokio::sync::{Mutex, mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::service::Routes;

use crate::cluster::{Cluster, ClusterError};
use crate::lifecycle::Lifecycle;
use crate::store::Store;

type Updates<T> = ReceiverStream<tonic::Result<T>>;

#[derive(Clone)]
pub struct Nimbus(Arc<Shared>);

struct Shared {
    cluster: Mutex<Cluster>,
    changed: watch::Sender<()>,
    modules: Modules,
    catalogue: Catalogue,
}

/// What a stream should say of the cluster as it is now.
enum View<T> {
    Current(T),
    Last(T),
    Gone,
}

impl Nimbus {
    pub fn new(store: Box<dyn Store>, modules: Modules, catalogue: Catalogue) -> Self {
        let (cluster, changed) = (Mutex::new(Cluster::new(store)), watch::Sender::new(()));
        Self(Arc::new(Shared { cluster, changed, modules, catalogue }))
    }

    pub fn routes(self) -> Routes {
        Routes::new(ControlServer::new(self.clone())).add_service(CoordinationServer::new(self))
    }

    async fn update(
        &self,
        name: &str,
        change: impl FnOnce(&mut Lifecycle, std::time::Instant),
    ) -> tonic::Result<()> {
        let result = self.0.cluster.lock().await.update(name, change).await;
        self.announce(result)
    }

    /// Wakes every stream, whether or not the change went through in full.
    fn announce(&self, result: Result<(), ClusterError>) -> tonic::Result<()> {
        self.0.changed.send_replace(());
        result.map_err(|error| match error {
            ClusterError::NotFound(_) => Status::not_found(error.to_string()),
            ClusterError::AlreadyRunning(_) => Status::already_exists(error.to_string()),
            ClusterError::Record(..) => Status::data_loss(error.to_string()),
            ClusterError::Store(_) => Status::unavailable(error.to_string()),
        })
    }

    /// Streams a view of the cluster whenever it differs. A slow reader skips to the latest.
    fn follow<T: Clone + PartialEq + Send + 'static>(
        &self,
        mut view: impl FnMut(&Cluster) -> View<T> + Send + 'static,
    ) -> Updates<T> {
        let (shared, (sender, updates)) = (Arc::clone(&self.0), mpsc::channel(1));
        tokio::spawn(async move {
            let (mut changed, mut last) = (shared.changed.subscribe(), None);
            loop {
                let permit = sender.reserve().await.ok()?;
                changed.mark_unchanged();
                match view(&*shared.cluster.lock().await) {
                    View::Current(message) if last.as_ref() == Some(&message) => {}
                    View::Current(message) => permit.send(Ok(last.insert(message).clone())),
                    View::Last(message) => {
                        permit.send(Ok(message));
                        return None;
                    }
                    View::Gone => return None::<()>,
                }
                tokio::select! {
                    _ = changed.changed() => {}
                    () = sender.closed() => return None,
                }
            }
        });
        ReceiverStream::new(updates)
    }
}

//! Nimbus's gRPC services.

mod control;
mod coordination;
mod release;

use std::sync::Arc;
use std::time::Duration;

use axum::{Extension, Router};
use gale_proto::control_server::ControlServer;
use gale_proto::coordination_server::CoordinationServer;
use gale_proto::transport::MAX_MESSAGE_BYTES;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;

use crate::cluster::Cluster;
use crate::error::RequestError;
use crate::leader::LeaderTerm;
use crate::server::Nimbus;

type Updates<T> = ReceiverStream<tonic::Result<T>>;

type Chunks = tokio_stream::Iter<std::vec::IntoIter<tonic::Result<gale_proto::Chunk>>>;

/// How often a user's stream looks for changes that involve no decision: counts, and lines of the
/// log.
const POLL: Duration = Duration::from_millis(200);

/// What a stream should send next, given the cluster as it is now.
enum StreamItem<T> {
    Nothing,
    Next(T),
    Last(T),
}

/// Marks a request that has reached `gale run` from outside its process. The workers of `gale run`
/// have no `--allow-*` checks, so it must take no code from another user of the machine.
#[derive(Clone, Copy)]
struct ExternalCaller;

impl Nimbus {
    /// Both gRPC services with no authentication, for callers in Nimbus's own process.
    pub fn inner_routes(self) -> Routes {
        let coordination =
            CoordinationServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Routes::new(ControlServer::new(self)).add_service(coordination)
    }
}

/// The services for callers that come through Nimbus's port.
pub fn external_services(nimbus: Nimbus) -> Router {
    match nimbus.0.settings.is_local {
        true => Routes::new(ControlServer::new(nimbus))
            .into_axum_router()
            .layer(Extension(ExternalCaller)),
        false => nimbus.inner_routes().into_axum_router(),
    }
}

/// Streams a view of the cluster after each decision, and at each `poll` if there is one. A slow
/// reader skips to the latest view. The stream fails when the leader's term ends.
fn stream_updates<T: Send + 'static>(
    term: Arc<LeaderTerm>,
    poll: Option<Duration>,
    mut view: impl FnMut(&mut Cluster) -> Result<StreamItem<T>, RequestError> + Send + 'static,
) -> Updates<T> {
    let (sender, updates) = mpsc::channel(1);
    tokio::spawn(async move {
        let mut changes = term.changes.subscribe();
        while let Ok(permit) = sender.reserve().await {
            changes.mark_unchanged();
            match term.inspect(&mut view).await.and_then(|view| Ok(view?)) {
                Ok(StreamItem::Nothing) => {}
                Ok(StreamItem::Next(message)) => permit.send(Ok(message)),
                Ok(StreamItem::Last(message)) => return permit.send(Ok(message)),
                Err(status) => return permit.send(Err(status)),
            }
            tokio::select! {
                _ = changes.changed() => {}
                () = tokio::time::sleep(poll.unwrap_or_default()), if poll.is_some() => {}
                () = term.ended() => {}
                () = sender.closed() => {}
            }
        }
    });
    ReceiverStream::new(updates)
}

fn chunks(blob: &prost::bytes::Bytes) -> tonic::Response<Chunks> {
    let chunks: Vec<_> = gale_proto::transport::chunks(blob).into_iter().map(Ok).collect();
    tonic::Response::new(tokio_stream::iter(chunks))
}

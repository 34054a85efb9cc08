//! Where a worker takes frames from its peers.

use std::cmp::Ordering;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use gale_proto::exchange_server::{Exchange, ExchangeServer};
use gale_proto::frame::Body;
use gale_proto::tls::TlsAcceptor;
use gale_proto::{
    Access, Caller, Empty, Epoch, Frame, Greeting, Listener, TaskId, Token, transport, version,
};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tonic::codegen::http::HeaderMap;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Result, Status, Streaming};

use super::liveness::PeerLiveness;
use crate::mailbox::Dispatcher;
use crate::wire;

/// Receives the frames of one epoch.
pub struct EpochInbox {
    pub dispatcher: Arc<Dispatcher>,
    pub liveness: Mutex<PeerLiveness>,
}

impl EpochInbox {
    pub fn liveness(&self) -> MutexGuard<'_, PeerLiveness> {
        self.liveness.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The credentials that keep strangers off the links between a topology's workers.
#[derive(Clone)]
pub struct PortSecurity {
    /// The token in `access` is the topology's secret.
    pub access: Access,
    pub tls: Option<TlsAcceptor>,
}

/// A worker's listening socket, which lasts through epochs and closes when dropped.
pub struct Port {
    pub bound: SocketAddr,
    /// The credentials with which this worker calls its peers.
    pub access: Access,
    inbox: watch::Sender<Option<Arc<EpochInbox>>>,
    _server: JoinSet<()>,
}

impl Port {
    pub fn open(
        address: IpAddr,
        slot_id: u64,
        PortSecurity { access, tls }: PortSecurity,
    ) -> io::Result<Self> {
        let incoming = Listener::bind(SocketAddr::new(address, 0), tls)?;
        let (bound, secret) = (incoming.address, access.token.clone());
        let (inbox, inboxes) = watch::channel(None);
        let service = ExchangeServer::new(ExchangeService { slot_id, inboxes })
            .max_decoding_message_size(transport::MAX_MESSAGE_BYTES);
        let service =
            InterceptedService::new(service, move |request| admit(request, secret.as_ref()));
        let serve = async move {
            if let Err(error) = transport::server().serve_with_incoming(service, incoming).await {
                tracing::error!("cannot take frames from other workers: {error}");
            }
        };
        Ok(Self { bound, access, inbox, _server: JoinSet::from_iter([serve]) })
    }

    pub(super) fn admit(&self, inbox: Arc<EpochInbox>) {
        self.inbox.send_replace(Some(inbox));
    }
}

/// Checks a request's secret and protocol version, before any byte of a frame is read.
fn admit(request: Request<()>, secret: Option<&Token>) -> Result<Request<()>> {
    let headers: &HeaderMap = request.metadata().as_ref();
    if !secret.is_some_and(|secret| secret.is_in(headers)) {
        return Err(Status::unauthenticated("this port is for the workers of one topology"));
    }
    version::check(headers, "this worker")?;
    request.extensions().get().into_iter().for_each(Caller::mark_authenticated);
    Ok(request)
}

/// The gRPC service that takes frames. The service never waits for a task, so one slow task cannot
/// hold up another task's frames.
struct ExchangeService {
    slot_id: u64,
    inboxes: watch::Receiver<Option<Arc<EpochInbox>>>,
}

impl ExchangeService {
    /// Returns the inbox of `epoch`. A request for a newer epoch waits, and a request for an older
    /// epoch is refused.
    async fn inbox(&self, slot_id: u64, epoch: Epoch) -> Result<Arc<EpochInbox>> {
        if slot_id != self.slot_id {
            return Err(Status::not_found("another worker has this address"));
        }
        let mut inboxes = self.inboxes.clone();
        loop {
            let inbox = inboxes.borrow_and_update().clone();
            match inbox.map(|inbox| (inbox.dispatcher.epoch.cmp(&epoch), inbox)) {
                Some((Ordering::Equal, inbox)) => return Ok(inbox),
                Some((Ordering::Greater, _)) => return Err(outdated(epoch)),
                _ => inboxes.changed().await.map_err(|_| outdated(epoch))?,
            }
        }
    }
}

fn outdated(epoch: Epoch) -> Status {
    Status::failed_precondition(format!("epoch {} is over", epoch.0))
}

fn deliver(inbox: &EpochInbox, frame: Frame) -> Result<()> {
    let (from, to, dispatcher) = (TaskId(frame.from), TaskId(frame.to), &inbox.dispatcher);
    if Epoch(frame.epoch) != dispatcher.epoch {
        return Err(outdated(Epoch(frame.epoch)));
    }
    if let Some(Body::Ping(ping)) = &frame.body {
        inbox.liveness().hear(ping, Instant::now());
        return Ok(());
    }
    let is_addressed = dispatcher.is_local(to) && from.index() < dispatcher.addresses.len();
    let message = frame.body.filter(|_| is_addressed).and_then(wire::decode);
    dispatcher.send(
        from,
        to,
        message.ok_or_else(|| Status::invalid_argument("a malformed frame"))?,
    );
    Ok(())
}

#[tonic::async_trait]
impl Exchange for ExchangeService {
    async fn greet(&self, request: Request<Greeting>) -> Result<Response<Empty>> {
        let Greeting { epoch, slot_id } = request.into_inner();
        self.inbox(slot_id, Epoch(epoch)).await.map(|_| Response::new(Empty {}))
    }

    async fn send(&self, request: Request<Streaming<Frame>>) -> Result<Response<Empty>> {
        let mut frames = request.into_inner();
        let Some(Frame { epoch, body: Some(Body::Ping(ping)), .. }) = frames.message().await?
        else {
            return Err(Status::invalid_argument("a stream must begin with a ping"));
        };
        let mut inboxes = self.inboxes.clone();
        let inbox = self.inbox(ping.slot_id, Epoch(epoch)).await?;
        let take = async {
            while let Some(frame) = frames.message().await? {
                deliver(&inbox, frame)?;
            }
            Ok(Response::new(Empty {}))
        };
        let is_later = |now: &Option<Arc<EpochInbox>>| {
            now.as_ref().is_some_and(|it| it.dispatcher.epoch.0 > epoch)
        };
        tokio::select! {
            taken = take => taken,
            _ = async { inboxes.wait_for(is_later).await.map(drop) } => Err(outdated(Epoch(epoch))),
        }
    }
}

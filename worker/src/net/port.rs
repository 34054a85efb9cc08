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

use super::hearing::Hearing;
use crate::post::Post;
use crate::wire;

/// What the frames of one epoch are handed to.
pub struct Inlet {
    pub post: Arc<Post>,
    pub hearing: Mutex<Hearing>,
}

impl Inlet {
    pub fn hearing(&self) -> MutexGuard<'_, Hearing> {
        self.hearing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What keeps others off the links between a topology's workers.
#[derive(Clone)]
pub struct Guard {
    /// Its token is the topology's secret.
    pub access: Access,
    pub tls: Option<TlsAcceptor>,
}

/// It lasts through epochs, and closes when dropped.
pub struct Port {
    pub bound: SocketAddr,
    /// How to call its peers.
    pub access: Access,
    inlet: watch::Sender<Option<Arc<Inlet>>>,
    _server: JoinSet<()>,
}

impl Port {
    pub fn open(address: IpAddr, slot_id: u64, Guard { access, tls }: Guard) -> io::Result<Self> {
        let incoming = Listener::bind(SocketAddr::new(address, 0), tls)?;
        let (bound, secret) = (incoming.address, access.token.clone());
        let (inlet, inlets) = watch::channel(None);
        let service = ExchangeServer::new(Receiver { slot_id, inlets })
            .max_decoding_message_size(transport::MAX_MESSAGE_BYTES);
        let service =
            InterceptedService::new(service, move |request| admit(request, secret.as_ref()));
        let serve = async move {
            if let Err(error) = transport::server().serve_with_incoming(service, incoming).await {
                tracing::error!("cannot take frames from other workers: {error}");
            }
        };
        Ok(Self { bound, access, inlet, _server: JoinSet::from_iter([serve]) })
    }

    pub(super) fn admit(&self, inlet: Arc<Inlet>) {
        self.inlet.send_replace(Some(inlet));
    }
}

/// It comes before any byte of a frame is read.
fn admit(request: Request<()>, secret: Option<&Token>) -> Result<Request<()>> {
    let headers: &HeaderMap = request.metadata().as_ref();
    if !secret.is_some_and(|secret| secret.is_in(headers)) {
        return Err(Status::unauthenticated("this port is for the workers of one topology"));
    }
    version::check(headers, "this worker")?;
    request.extensions().get().into_iter().for_each(Caller::vouch);
    Ok(request)
}

/// It never waits for a task, so one slow task cannot hold up another's frames.
struct Receiver {
    slot_id: u64,
    inlets: watch::Receiver<Option<Arc<Inlet>>>,
}

impl Receiver {
    /// A newer epoch waits, and an older one is refused.
    async fn inlet(&self, slot_id: u64, epoch: Epoch) -> Result<Arc<Inlet>> {
        if slot_id != self.slot_id {
            return Err(Status::not_found("another worker has this address"));
        }
        let mut inlets = self.inlets.clone();
        loop {
            let inlet = inlets.borrow_and_update().clone();
            match inlet.map(|inlet| (inlet.post.epoch.cmp(&epoch), inlet)) {
                Some((Ordering::Equal, inlet)) => return Ok(inlet),
                Some((Ordering::Greater, _)) => return Err(outdated(epoch)),
                _ => inlets.changed().await.map_err(|_| outdated(epoch))?,
            }
        }
    }
}

fn outdated(epoch: Epoch) -> Status {
    Status::failed_precondition(format!("epoch {} is over", epoch.0))
}

fn deliver(inlet: &Inlet, frame: Frame) -> Result<()> {
    let (from, to, post) = (TaskId(frame.from), TaskId(frame.to), &inlet.post);
    if Epoch(frame.epoch) != post.epoch {
        return Err(outdated(Epoch(frame.epoch)));
    }
    if let Some(Body::Ping(ping)) = &frame.body {
        inlet.hearing().hear(ping, Instant::now());
        return Ok(());
    }
    let is_addressed = post.is_local(to) && from.index() < post.addresses.len();
    let message = frame.body.filter(|_| is_addressed).and_then(wire::decode);
    post.send(from, to, message.ok_or_else(|| Status::invalid_argument("a malformed frame"))?);
    Ok(())
}

#[tonic::async_trait]
impl Exchange for Receiver {
    async fn greet(&self, request: Request<Greeting>) -> Result<Response<Empty>> {
        let Greeting { epoch, slot_id } = request.into_inner();
        self.inlet(slot_id, Epoch(epoch)).await.map(|_| Response::new(Empty {}))
    }

    async fn send(&self, request: Request<Streaming<Frame>>) -> Result<Response<Empty>> {
        let mut frames = request.into_inner();
        let Some(Frame { epoch, body: Some(Body::Ping(ping)), .. }) = frames.message().await?
        else {
            return Err(Status::invalid_argument("a stream must begin with a ping"));
        };
        let mut inlets = self.inlets.clone();
        let inlet = self.inlet(ping.slot_id, Epoch(epoch)).await?;
        let take = async {
            while let Some(frame) = frames.message().await? {
                deliver(&inlet, frame)?;
            }
            Ok(Response::new(Empty {}))
        };
        let is_later =
            |now: &Option<Arc<Inlet>>| now.as_ref().is_some_and(|it| it.post.epoch.0 > epoch);
        tokio::select! {
            taken = take => taken,
            _ = async { inlets.wait_for(is_later).await.map(drop) } => Err(outdated(Epoch(epoch))),
        }
    }
}

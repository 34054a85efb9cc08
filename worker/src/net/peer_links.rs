//! One worker's links to its peers, for one epoch.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use gale_proto::exchange_client::ExchangeClient;
use gale_proto::frame::Body;
use gale_proto::{Access, Frame, Greeting, Link, PingFrame, Plan, PlannedWorker, transport};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::liveness::PeerLiveness;
use super::port::{EpochInbox, Port};
use crate::mailbox::{Address, Dispatcher};

/// A peer counts as silent once it has missed this many pings, and is reported to the user after
/// `REPORTED_SILENCE`.
const MISSED_PINGS: u32 = 3;
const REPORTED_SILENCE: Duration = Duration::from_secs(2);

const MAX_RECONNECT_WAIT: Duration = Duration::from_millis(500);

/// Two links to each peer: one for tuples and markers, and one for all other messages. Dropping
/// this value closes the links.
pub struct PeerLinks {
    me: usize,
    epoch: u64,
    /// The address of each worker of the plan, with `None` for this worker.
    addresses: Vec<Option<Address>>,
    outgoing: Vec<OutgoingLink>,
    inbox: Option<Arc<EpochInbox>>,
    links: JoinSet<String>,
}

struct OutgoingLink {
    ping: PingFrame,
    frames: UnboundedSender<Frame>,
    /// Set while a ping waits in `frames`, so that pings cannot pile up behind a dead link.
    is_pinging: Arc<AtomicBool>,
}

impl PeerLinks {
    /// Starts to connect. Frames can be sent at once, and wait until their peer answers.
    pub fn connect(plan: &Plan, me: usize, access: &Access) -> Self {
        let (addresses, outgoing, inbox, links) = Default::default();
        let mut peer_links = Self { me, epoch: plan.epoch, addresses, outgoing, inbox, links };
        for (index, peer) in plan.workers.iter().enumerate() {
            let address = (index != me).then(|| Address::Remote {
                in_band: peer_links.link(peer, access, true),
                out_of_band: peer_links.link(peer, access, false),
            });
            peer_links.addresses.push(address);
        }
        peer_links
    }

    /// Returns `None` for this worker itself.
    pub fn address_of(&self, worker: usize) -> Option<Address> {
        self.addresses.get(worker)?.clone()
    }

    /// Begins to take this epoch's frames, and to ping often enough that a silent peer is noticed
    /// well within `timeout`.
    pub fn listen(&mut self, port: &Port, dispatcher: Arc<Dispatcher>, timeout: Duration) {
        let interval = (timeout / 8).clamp(Duration::from_millis(20), Duration::from_millis(500));
        let liveness = PeerLiveness::new(
            self.me,
            self.addresses.len(),
            interval * MISSED_PINGS,
            Instant::now(),
        );
        let inbox = Arc::new(EpochInbox { dispatcher, liveness: Mutex::new(liveness) });
        port.admit(inbox.clone());
        if !self.outgoing.is_empty() {
            self.links.spawn(ping(std::mem::take(&mut self.outgoing), inbox.clone(), interval));
        }
        self.inbox = Some(inbox);
    }

    /// The peers that have been silent for long enough to tell the user.
    pub fn unheard(&self) -> Vec<u32> {
        let silent =
            |inbox: &Arc<EpochInbox>| inbox.liveness().silent_for(REPORTED_SILENCE, Instant::now());
        self.inbox.as_ref().map(silent).unwrap_or_default()
    }

    /// Waits for a link to break, and returns why. A broken link may have lost frames, so only a
    /// new epoch fixes it.
    pub async fn broken(&mut self) -> String {
        match self.links.join_next().await {
            Some(ended) => ended.unwrap_or_else(|error| error.to_string()),
            None => std::future::pending().await,
        }
    }

    fn link(
        &mut self,
        peer: &PlannedWorker,
        access: &Access,
        is_in_band: bool,
    ) -> UnboundedSender<Frame> {
        let ping = PingFrame {
            slot_id: peer.slot_id,
            worker: self.me as u32,
            is_in_band,
            misses_a_peer: false,
        };
        let (frames, waiting) = unbounded_channel();
        let link = OutgoingLink { ping, frames: frames.clone(), is_pinging: Arc::default() };
        link.ping(self.epoch, false);
        self.links.spawn(send(
            peer.clone(),
            access.clone(),
            self.epoch,
            waiting,
            link.is_pinging.clone(),
        ));
        self.outgoing.push(link);
        frames
    }
}

impl OutgoingLink {
    fn ping(&self, epoch: u64, misses_a_peer: bool) {
        if !self.is_pinging.swap(true, Ordering::Relaxed) {
            let body = Some(Body::Ping(PingFrame { misses_a_peer, ..self.ping }));
            self.frames.send(Frame { epoch, body, ..Frame::default() }).ok();
        }
    }
}

async fn ping(outgoing: Vec<OutgoingLink>, inbox: Arc<EpochInbox>, interval: Duration) -> String {
    loop {
        sleep(interval).await;
        let misses_a_peer = inbox.liveness().misses_a_peer(Instant::now());
        outgoing.iter().for_each(|link| link.ping(inbox.dispatcher.epoch.0, misses_a_peer));
        if misses_a_peer || inbox.liveness().a_peer_misses_one() {
            inbox.dispatcher.stall(interval * 2);
        }
    }
}

async fn send(
    peer: PlannedWorker,
    access: Access,
    epoch: u64,
    frames: UnboundedReceiver<Frame>,
    is_pinging: Arc<AtomicBool>,
) -> String {
    let (mut wait, mut warn_at) =
        (Duration::from_millis(5), Some(Instant::now() + REPORTED_SILENCE));
    let mut client = loop {
        match greet(&peer, &access, epoch).await {
            Ok(client) => break client,
            // As a rule the peer is only a moment behind, or has died and is being replaced.
            Err(cause) if warn_at.take_if(|at| *at <= Instant::now()).is_some() => {
                tracing::warn!(
                    "cannot reach the worker {} at {}: {cause}",
                    peer.name(),
                    peer.address
                );
            }
            Err(cause) => tracing::debug!("cannot reach {} yet: {cause}", peer.address),
        }
        sleep(wait).await;
        wait = MAX_RECONNECT_WAIT.min(wait * 2);
    };
    let frames = tokio_stream::StreamExt::map(UnboundedReceiverStream::new(frames), move |frame| {
        if matches!(frame.body, Some(Body::Ping(_))) {
            is_pinging.store(false, Ordering::Relaxed);
        }
        frame
    });
    let cause = client.send(frames).await.err().map(|status| transport::cause(&status));
    format!("lost the link to the worker {}: {}", peer.name(), cause.unwrap_or_default())
}

async fn greet(
    peer: &PlannedWorker,
    access: &Access,
    epoch: u64,
) -> Result<ExchangeClient<Link>, String> {
    let channel = access.connect(&peer.address, transport::PEER_PING_TIMEOUT).await;
    let mut client = ExchangeClient::new(channel.map_err(|error| transport::cause(&error))?);
    let greeted = client.greet(Greeting { epoch, slot_id: peer.slot_id }).await;
    greeted.map(|_| client).map_err(|status| transport::cause(&status))
}

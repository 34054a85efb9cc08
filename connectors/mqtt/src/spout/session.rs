//! Keeps one lasting session connected: it subscribes, hands messages to its task, and acks them.

use std::sync::Arc;
use std::time::Duration;

use gale_operator::Fault;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Disconnect, DisconnectProperties, DisconnectReasonCode, Filter, Packet, PingReq, PubAck,
    Publish, RetainForwardRule, Subscribe, SubscribeReasonCode, Unsubscribe,
};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::ledger::Ledger;
use crate::broker::{Broker, KEEP_ALIVE, Trouble};
use crate::connection::Connection;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Subscription {
    pub broker: Arc<Broker>,
    /// A session's id is this, a dot and its number.
    pub client_id: String,
    pub filters: Vec<String>,
    /// The filters of earlier versions of the topology, which a lasting session may still have.
    pub former_filters: Vec<String>,
    pub expiry: u32,
    /// How many tasks read, which is one unless the subscription is shared.
    pub tasks: u32,
}

impl Subscription {
    /// Whether there may be sessions beyond those of the present tasks.
    pub fn has_been_shared(&self) -> bool {
        self.filters.iter().chain(&self.former_filters).any(|it| is_shared(it))
    }
}

fn is_shared(filter: &str) -> bool {
    filter.starts_with("$share/")
}

pub enum Event {
    /// The session with this number has subscribed.
    Subscribed(u32),

    /// The broker had forgotten the session, with whatever was queued in it.
    Forgotten(String),
    Messages(u32, Vec<Publish>),
    Fault(Fault),
}

/// What the task wants of a session.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Orders {
    /// How many of the session's messages are safe.
    pub safe: u64,
    /// Whether to disconnect, once the broker has read every ack.
    pub rests: bool,
}

pub struct Session {
    pub subscription: Arc<Subscription>,
    pub number: u32,
    /// Whether the broker ought to have this session already.
    pub is_expected: bool,
    pub orders: watch::Receiver<Orders>,
    /// The last orders to rest that have been carried out.
    pub rested: watch::Sender<Orders>,
    pub events: mpsc::Sender<Event>,
}

/// The state of a session while it runs.
struct Running {
    session: Session,
    ledger: Ledger,
    /// Events that wait for room in the channel. No more is read from the broker meanwhile.
    waiting: Vec<Event>,
    has_worked: bool,
    backoff: Duration,
}

enum Exit {
    Rested,
    Absent,
}

impl Session {
    pub async fn run(self) {
        let (ledger, waiting, has_worked) = Default::default();
        Running { session: self, ledger, waiting, has_worked, backoff: FIRST_BACKOFF }.run().await;
    }
}

impl Running {
    async fn run(mut self) {
        loop {
            match self.connect_and_serve().await {
                Ok(Exit::Absent) => return,
                Ok(Exit::Rested) => {
                    let Session { orders, rested, .. } = &mut self.session;
                    rested.send_replace(*orders.borrow());
                    // The same session goes on if the task does, or if more must be acked.
                    let done = *rested.borrow();
                    if orders.wait_for(|it| *it != done).await.is_err() {
                        return;
                    }
                }
                // A broker that knows its clients by their ids refuses one that it has never had.
                Err(trouble) if trouble.is_mistake && self.is_probing() => return,
                Err(trouble) => {
                    match trouble.fault(&self.session.subscription.broker, self.has_worked) {
                        // If the channel is full, the task has other work, and hears of the next try.
                        fault @ Fault::Retry(_) => {
                            drop(self.session.events.try_send(Event::Fault(fault)))
                        }
                        fault => return drop(self.session.events.send(Event::Fault(fault)).await),
                    }
                    sleep(self.backoff).await;
                    self.backoff = LONGEST_BACKOFF.min(self.backoff * 2);
                }
            }
        }
    }

    /// Whether this looks for the session of a task that has gone, which there may never have been.
    fn is_probing(&self) -> bool {
        self.session.number >= self.session.subscription.tasks && !self.has_worked
    }

    async fn connect_and_serve(&mut self) -> Result<Exit, Trouble> {
        let (subscription, number) = (self.session.subscription.clone(), self.session.number);
        let id = format!("{}.{number}", subscription.client_id);
        let (mut connection, ack) = subscription.broker.connect(&id, subscription.expiry).await?;
        if !ack.session_present && self.is_probing() {
            disconnect(&mut connection, Some(0), subscription.broker.timeout).await?;
            return Ok(Exit::Absent);
        }
        if !ack.session_present && self.session.is_expected {
            self.waiting.push(Event::Forgotten(format!(
                "the broker {} no longer had the session `{id}`, so messages that were sent \
                 meanwhile are lost; turn on its persistence, or raise `session_expiry`",
                subscription.broker
            )));
        }
        self.session.is_expected = true;
        self.ledger.reconnect(ack.session_present);
        if !subscribe(&mut connection, &subscription, number)? {
            self.note_subscribed(&[])?;
        }
        let seconds = ack.properties.and_then(|it| it.server_keep_alive).filter(|it| *it > 0);
        let interval = Duration::from_secs(seconds.unwrap_or(KEEP_ALIVE).into()) / 3;
        self.serve(&mut connection, interval.min(subscription.broker.timeout)).await?;
        disconnect(&mut connection, None, subscription.broker.timeout).await?;
        Ok(Exit::Rested)
    }

    /// Returns when the session is to rest, and the broker has read every ack.
    async fn serve(
        &mut self,
        connection: &mut Connection,
        interval: Duration,
    ) -> Result<(), Trouble> {
        let patience = self.session.subscription.broker.timeout;
        // The number of acks before each ping that has no answer yet.
        let mut pings = std::collections::VecDeque::new();
        let (mut next_ping, mut heard) = (Instant::now() + interval, Instant::now());
        // What the broker sends again comes before its answer to this ping.
        let mut must_ping = true;
        loop {
            let orders = *self.session.orders.borrow_and_update();
            while let Some(id) = self.ledger.next_ack(orders.safe) {
                connection.queue(&Packet::PubAck(PubAck::new(id, None)))?;
            }
            let uncovered = self.ledger.acks_in_doubt() - pings.iter().sum::<usize>();
            if std::mem::take(&mut must_ping) || (uncovered > 0 && pings.is_empty()) {
                connection.queue(&Packet::PingReq(PingReq))?;
                pings.push_back(uncovered);
                next_ping = Instant::now() + interval;
            }
            if orders.rests && pings.is_empty() {
                return Ok(());
            }
            let is_reading = self.waiting.is_empty() || orders.rests;
            let has_output = connection.queued_bytes() > 0;
            let exchange = async {
                if is_reading {
                    connection.receive().await.map(Some)
                } else {
                    connection.flush().await.map(|()| None)
                }
            };
            let mut packet = tokio::select! {
                packet = exchange, if is_reading || has_output => packet?,
                room = self.session.events.reserve(), if !self.waiting.is_empty() => {
                    room.map_err(|error| error.to_string())?.send(self.waiting.remove(0));
                    heard = Instant::now();
                    None
                }
                changed = self.session.orders.changed() => {
                    changed.map_err(|error| error.to_string())?;
                    None
                }
                () = sleep_until(next_ping) => {
                    if is_reading && !pings.is_empty() && heard.elapsed() > patience {
                        return Err(format!("it did not answer within {patience:?}").into());
                    }
                    must_ping = true;
                    None
                }
            };
            let mut messages = Vec::new();
            let read = loop {
                let Some(arrived) = packet else { break Ok(()) };
                heard = Instant::now();
                match arrived {
                    Packet::Publish(message) => {
                        let hash = xxh3_64_with_seed(&message.payload, xxh3_64(&message.topic));
                        // While the task rests, a message is left for the broker to send again.
                        let is_left = orders.rests && !self.ledger.knows(message.pkid);
                        if !is_left && self.ledger.admit(message.pkid, message.dup, hash) {
                            messages.push(message);
                        }
                    }
                    Packet::PingResp(_) => self.ledger.confirm(pings.pop_front().unwrap_or(0)),
                    Packet::SubAck(ack) => {
                        if let Err(trouble) = self.note_subscribed(&ack.return_codes) {
                            break Err(trouble);
                        }
                    }
                    _ => {}
                }
                packet = match connection.buffered() {
                    Ok(packet) => packet,
                    Err(broken) => break Err(broken.into()),
                };
            };
            // The ledger has numbered these, so they must reach the task even after an error.
            if !messages.is_empty() {
                self.waiting.push(Event::Messages(self.session.number, messages));
            }
            read?;
        }
    }

    fn note_subscribed(&mut self, codes: &[SubscribeReasonCode]) -> Result<(), Trouble> {
        for (code, filter) in codes.iter().zip(&self.session.subscription.filters) {
            let why = match code {
                SubscribeReasonCode::Success(QoS::AtMostOnce) => "it grants only QoS 0".into(),
                SubscribeReasonCode::Success(_) => continue,
                SubscribeReasonCode::SharedSubscriptionsNotSupported => "remove `group`".into(),
                other => format!("{other:?}"),
            };
            let cause = format!("it refuses the subscription to `{filter}`: {why}");
            return Err(Trouble { cause, is_mistake: true });
        }
        if !std::mem::replace(&mut self.has_worked, true) {
            self.waiting.push(Event::Subscribed(self.session.number));
        }
        self.backoff = FIRST_BACKOFF;
        Ok(())
    }
}

/// Returns whether the session has any filter. Only the first has those that are not shared, since
/// each session that had them would get every message.
fn subscribe(
    connection: &mut Connection,
    subscription: &Subscription,
    number: u32,
) -> Result<bool, String> {
    let filter = |path: &String| Filter {
        // A retained message comes once, and not again at each reconnection.
        retain_forward_rule: RetainForwardRule::OnNewSubscribe,
        ..Filter::new(path, QoS::AtLeastOnce)
    };
    let filters = Vec::from_iter(
        subscription.filters.iter().filter(|it| number == 0 || is_shared(it)).map(filter),
    );
    let has_filters = !filters.is_empty();
    if has_filters {
        connection.queue(&Packet::Subscribe(Subscribe { pkid: 1, filters, properties: None }))?;
    }
    if !subscription.former_filters.is_empty() {
        let filters = subscription.former_filters.clone();
        connection.queue(&Packet::Unsubscribe(Unsubscribe {
            pkid: 2,
            filters,
            properties: None,
        }))?;
    }
    Ok(has_filters)
}

/// Ends the connection. An `expiry` of 0 ends the session too.
async fn disconnect(
    connection: &mut Connection,
    expiry: Option<u32>,
    patience: Duration,
) -> Result<(), Trouble> {
    let properties = expiry.map(|seconds| DisconnectProperties {
        session_expiry_interval: Some(seconds),
        reason_string: None,
        user_properties: Vec::new(),
        server_reference: None,
    });
    let reason_code = DisconnectReasonCode::NormalDisconnection;
    connection.queue(&Packet::Disconnect(Disconnect { reason_code, properties }))?;
    // The broker closes its end once it has read that.
    timeout(patience, async { while connection.receive().await.is_ok() {} }).await.ok();
    Ok(())
}

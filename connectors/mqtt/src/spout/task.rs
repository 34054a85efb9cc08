//! One task of the `mqtt` spout, which decodes what its sessions receive.
//!
//! A task's own session has the task's number. After the parallelism is lowered, the broker still
//! deals messages to the sessions of the tasks that have gone, so each remaining task also takes up
//! every such session whose number leaves its own as the remainder.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use gale_connector::sink::unique_name;
use gale_formats::{Decoder, Extras};
use gale_operator::dead_letter::too_large;
use gale_operator::{Fault, Next, Output, Positions, Safety, Spout, async_trait};
use gale_tuple::abi::Anchors;
use gale_tuple::{MAX_ROW_BYTES, Type, Value, write};
use rumqttc::v5::mqttbytes::v5::Publish;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::session::{Event, Orders, Session, Subscription};

pub const EXTRAS: [(&str, Type); 3] =
    [("topic", Type::String), ("retained", Type::Bool), ("properties", Type::Map)];

/// A position is a map of this `version`, the task's `run`, the `counts` of the messages that each
/// session has emitted, and all the `filters` that the sessions have had. This is a stored format.
const VERSION: i64 = 1;

const QUEUED_READS: usize = 8;
const SAMPLE_BYTES: usize = 1024;

/// How long a task waits for its broker as it starts, and as it stops.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct MqttSpout {
    subscription: Arc<Subscription>,
    task: u32,
    /// Tells this task's positions from those of an earlier one, whose counts mean nothing here.
    run: String,
    decoder: Decoder,
    sessions: BTreeMap<u32, Handle>,
    running: JoinSet<()>,
    events: (mpsc::Sender<Event>, mpsc::Receiver<Event>),
    /// The events that `start` and `ready` received.
    arrived: VecDeque<Event>,
    has_subscribed: bool,
}

struct Handle {
    emitted: u64,
    orders: watch::Sender<Orders>,
    rested: watch::Receiver<Orders>,
}

struct Message<'a>(&'a Publish);

impl Extras for Message<'_> {
    fn write(&self, index: usize, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
        match (EXTRAS[index].0, wanted) {
            ("topic", Type::Bytes) => write::bytes(out, &self.0.topic),
            ("topic", _) => write::str(out, &String::from_utf8_lossy(&self.0.topic)),
            ("retained", _) => write::bool(out, self.0.retain),
            _ => {
                let all = self.0.properties.iter().flat_map(|it| &it.user_properties);
                let all = BTreeMap::from_iter(all.map(|(name, value)| (name, value)));
                write::map(out, all.len());
                all.into_iter()
                    .flat_map(|(name, value)| [name, value])
                    .for_each(|it| write::str(out, it));
            }
        }
        Ok(())
    }
}

impl MqttSpout {
    pub fn new(subscription: Arc<Subscription>, task: u32, decoder: Decoder) -> Self {
        let (sessions, running, arrived, has_subscribed) = Default::default();
        let (run, events) = (unique_name(), mpsc::channel(QUEUED_READS));
        Self {
            subscription,
            task,
            run,
            decoder,
            sessions,
            running,
            events,
            arrived,
            has_subscribed,
        }
    }

    fn split(&self) -> String {
        format!("{}/{}.{}", self.subscription.broker, self.subscription.client_id, self.task)
    }

    fn take_up(&mut self, number: u32, is_expected: bool) {
        let ((wanted, orders), (rested, done)) =
            (watch::channel(Orders::default()), watch::channel(Orders::default()));
        self.sessions.insert(number, Handle { emitted: 0, orders: wanted, rested: done });
        let (subscription, events) = (self.subscription.clone(), self.events.0.clone());
        self.running
            .spawn(Session { subscription, number, is_expected, orders, rested, events }.run());
    }

    fn emit(&mut self, message: &Publish, out: &mut Output) {
        let (payload, origin) =
            (&message.payload, || String::from_utf8_lossy(&message.topic).into());
        if payload.len() > MAX_ROW_BYTES {
            return out.too_large(
                &payload[..SAMPLE_BYTES],
                origin(),
                too_large(payload.len() as u64),
            );
        }
        match self.decoder.message(Some(payload), &Message(message), &mut out.rows) {
            Ok(()) => out.cover_last_row(0, Anchors::None),
            Err(cause) => out.unreadable(payload, origin(), cause),
        }
    }
}

#[async_trait]
impl Spout for MqttSpout {
    fn check(&self, saved: &Positions) -> Result<(), Fault> {
        match saved.values().any(|it| it.get("version").and_then(Value::as_int) > Some(VERSION)) {
            true => Err(Fault::Fatal("its position was saved by a later release of Gale".into())),
            false => Ok(()),
        }
    }

    async fn check_rewind(&mut self, _: &Positions, _: &Positions) -> Result<(), Fault> {
        Err(Fault::Fatal("an MQTT broker keeps no message that has been acked".into()))
    }

    /// Waits for the subscription, so that a message which is sent after the submit is not missed.
    async fn start(&mut self, saved: &Positions) -> Result<(), Fault> {
        self.check(saved)?;
        if self.task >= self.subscription.tasks {
            return Ok(());
        }
        let lists = saved.values().filter_map(|it| it.get("filters")?.as_list());
        let all = BTreeSet::from_iter(lists.flatten().filter_map(Value::as_str).map(String::from));
        let subscription = Arc::make_mut(&mut self.subscription);
        subscription.former_filters =
            all.into_iter().filter(|it| !subscription.filters.contains(it)).collect();
        self.take_up(self.task, saved.contains_key(&self.split()));
        match timeout(PATIENCE, self.events.1.recv()).await {
            Ok(Some(Event::Fault(fatal @ Fault::Fatal(_)))) => return Err(fatal),
            event => self.arrived.extend(event.ok().flatten()),
        }
        Ok(())
    }

    fn positions(&self) -> Positions {
        let Subscription { filters, former_filters, .. } = &*self.subscription;
        let filters = filters.iter().chain(former_filters).map(|it| it.as_str().into());
        let counts = self.sessions.values().map(|it| Value::Int(it.emitted as i64));
        let position = Value::map([
            ("version", VERSION.into()),
            ("run", self.run.as_str().into()),
            ("counts", Value::List(counts.collect())),
            ("filters", Value::List(filters.collect())),
        ]);
        let has_session = self.has_subscribed || self.sessions.values().any(|it| it.emitted > 0);
        has_session.then(|| (self.split(), position)).into_iter().collect()
    }

    fn wants_confirmed(&self) -> bool {
        true
    }

    async fn confirm(&mut self, positions: &Positions, safety: Safety) {
        let own = positions.get(&self.split());
        let own = own.filter(|it| it.get("run").and_then(Value::as_str) == Some(&self.run));
        let counts = own.and_then(|it| it.get("counts")?.as_list()).unwrap_or_default();
        for (session, count) in self.sessions.values().zip(counts) {
            session.orders.send_modify(|orders| {
                orders.safe = orders.safe.max(count.as_int().unwrap_or(0) as u64);
                orders.rests |= safety == Safety::Last;
            });
        }
        let rest = async {
            for session in self.sessions.values_mut().take(counts.len()) {
                let wanted = *session.orders.borrow();
                session.rested.wait_for(|it| *it == wanted).await.ok();
            }
        };
        if safety == Safety::Last && timeout(PATIENCE, rest).await.is_err() {
            let broker = &self.subscription.broker;
            tracing::warn!(
                "the broker {broker} may lack the last acks, and send those messages again"
            );
        }
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        for session in self.sessions.values() {
            session.orders.send_if_modified(|orders| std::mem::take(&mut orders.rests));
        }
        let Some(event) = self.arrived.pop_front().or_else(|| self.events.1.try_recv().ok()) else {
            return Ok(if self.sessions.is_empty() { Next::Ended } else { Next::Idle });
        };
        match event {
            Event::Subscribed(number) => {
                self.has_subscribed = true;
                if self.subscription.has_been_shared() {
                    self.take_up(number + self.subscription.tasks, false);
                }
            }

            Event::Forgotten(warning) => out.errors.push(warning),
            Event::Fault(fault) => return Err(fault),
            Event::Messages(number, mut messages) => {
                let later = messages.split_off(max.min(messages.len()));
                messages.iter().for_each(|message| self.emit(message, out));
                self.sessions.entry(number).and_modify(|it| it.emitted += messages.len() as u64);
                if !later.is_empty() {
                    self.arrived.push_front(Event::Messages(number, later));
                }
            }
        }
        Ok(Next::More)
    }

    /// A session that rests goes on at the next call of `next`, so that call must come.
    async fn ready(&mut self) {
        if self.arrived.is_empty() && self.sessions.values().all(|it| !it.orders.borrow().rests) {
            let event = self.events.1.recv().await;
            self.arrived.extend(event);
        }
    }
}

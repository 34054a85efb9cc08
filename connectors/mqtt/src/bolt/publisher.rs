//! Publishes messages with QoS 1, many at a time, and decides what each ack means.

use std::sync::Arc;
use std::time::Duration;

use gale_connector::sink::Progress;
use gale_operator::Fault;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Disconnect, DisconnectReasonCode, Packet, PubAckReason, Publish};
use tokio::time::{Instant, timeout};

use crate::broker::{Broker, KEEP_ALIVE, Trouble};
use crate::connection::{Broken, Connection};

/// At most this many messages, and about this many bytes, wait for their acks.
const IN_FLIGHT: u16 = 1024;
const QUEUED_BYTES: usize = 1 << 20;

/// The reason `Packet too large`.
const TOO_LARGE: u8 = 0x95;

pub struct Publisher {
    broker: Arc<Broker>,
    id: String,
    retains: bool,
    /// Whether tuples choose the topic, so that a forbidden one may be a tuple's fault.
    has_many_topics: bool,
    link: Option<Link>,
    has_worked: bool,
}

struct Link {
    connection: Connection,
    in_flight: usize,
    max_packet: usize,
    /// The bolt sends no pings, so it makes a new connection once one has been idle for this long.
    lifetime: Duration,
    used: Instant,
}

impl Publisher {
    pub fn new(broker: Arc<Broker>, id: String, retains: bool, has_many_topics: bool) -> Self {
        Self { broker, id, retains, has_many_topics, link: None, has_worked: false }
    }

    /// Publishes the messages from `progress.done` on, and keeps `progress` true even if it fails.
    pub async fn publish(
        &mut self,
        all: &[(&str, &[u8])],
        progress: &mut Progress,
    ) -> Result<(), Fault> {
        if progress.done >= all.len() {
            return Ok(());
        }
        let published = async {
            let mut link = match self.link.take().filter(|it| it.used.elapsed() < it.lifetime) {
                Some(link) => link,
                None => self.connect().await?,
            };
            self.exchange(&mut link, all, progress).await?;
            self.link = Some(Link { used: Instant::now(), ..link });
            Ok(())
        };
        let published: Result<(), Trouble> = published.await;
        published.map_err(|trouble| trouble.fault(&self.broker, self.has_worked))
    }

    pub async fn close(&mut self) {
        let Some(Link { mut connection, .. }) = self.link.take() else { return };
        let goodbye = Disconnect::new(DisconnectReasonCode::NormalDisconnection);
        if connection.queue(&Packet::Disconnect(goodbye)).is_ok() {
            timeout(Duration::from_secs(1), connection.flush()).await.ok();
        }
    }

    async fn connect(&self) -> Result<Link, Trouble> {
        let (connection, ack) = self.broker.connect(&self.id, 0).await?;
        let offered = ack.properties.as_ref();
        let lacks = match offered.map(|it| (it.max_qos, it.retain_available)) {
            Some((Some(0), _)) => Some("QoS 1"),
            Some((_, Some(0))) if self.retains => Some("retained messages"),
            _ => None,
        };
        if let Some(lacks) = lacks {
            return Err(Trouble { cause: format!("it does not offer {lacks}"), is_mistake: true });
        }
        let seconds = offered.and_then(|it| it.server_keep_alive).filter(|it| *it > 0);
        Ok(Link {
            connection,
            in_flight: offered
                .and_then(|it| it.receive_max)
                .unwrap_or(IN_FLIGHT)
                .clamp(1, IN_FLIGHT)
                .into(),
            max_packet: offered
                .and_then(|it| it.max_packet_size)
                .map_or(usize::MAX, |it| it as usize),
            lifetime: Duration::from_secs(seconds.unwrap_or(KEEP_ALIVE).into()) / 2,
            used: Instant::now(),
        })
    }

    async fn exchange(
        &mut self,
        link: &mut Link,
        all: &[(&str, &[u8])],
        progress: &mut Progress,
    ) -> Result<(), Trouble> {
        let id_of = |index: usize| (index % usize::from(u16::MAX)) as u16 + 1;
        let mut sent = progress.done;
        while progress.done < all.len() {
            while sent < all.len().min(progress.done + link.in_flight)
                && link.connection.queued_bytes() < QUEUED_BYTES
            {
                let (topic, payload) = all[sent];
                let mut message = Publish::new(topic, QoS::AtLeastOnce, payload.to_vec(), None);
                (message.pkid, message.retain) = (id_of(sent), self.retains);
                if message.size() <= link.max_packet {
                    link.connection.queue(&Packet::Publish(message))?;
                } else if sent == progress.done {
                    let (size, most) = (message.size(), link.max_packet);
                    progress
                        .refused
                        .push((sent, format!("it has {size} bytes, and the broker takes {most}")));
                    progress.done += 1;
                } else {
                    // Progress is a single count, so the earlier messages get their acks first.
                    break;
                }
                sent += 1;
            }
            if sent == progress.done {
                continue;
            }
            let late = |_| format!("it did not answer within {:?}", self.broker.timeout);
            let (index, topic) = (progress.done, all[progress.done].0);
            let refusal = match timeout(self.broker.timeout, link.connection.receive())
                .await
                .map_err(late)?
            {
                Err(Broken::OddAck(TOO_LARGE)) => {
                    Some("the broker says that it is too large".into())
                }
                Err(broken) => return Err(broken.into()),
                Ok(Packet::PubAck(ack)) if ack.pkid != id_of(index) => {
                    return Err(String::from("it acks messages out of order").into());
                }
                Ok(Packet::PubAck(ack)) => self.judge(ack.reason, topic)?,
                Ok(_) => continue,
            };
            self.has_worked |= refusal.is_none();
            progress.refused.extend(refusal.map(|why| (index, why)));
            progress.done += 1;
        }
        Ok(())
    }

    /// Returns why the message is a dead letter, if it is one.
    fn judge(&self, reason: PubAckReason, topic: &str) -> Result<Option<String>, Trouble> {
        let refusal = |who| format!("{who} refuses a message to `{topic:.200}` ({reason:?})");
        match reason {
            PubAckReason::Success | PubAckReason::NoMatchingSubscribers => Ok(None),
            PubAckReason::PayloadFormatInvalid => Ok(Some(refusal("the broker"))),
            PubAckReason::NotAuthorized | PubAckReason::TopicNameInvalid => {
                match self.has_many_topics {
                    true => Ok(Some(refusal("the broker"))),
                    false => Err(Trouble { cause: refusal("it"), is_mistake: true }),
                }
            }
            _ => Err(refusal("it").into()),
        }
    }
}

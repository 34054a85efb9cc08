//! Owns a task's producers, and writes each committable in one transaction. Every call blocks.

use std::sync::Arc;
use std::time::Duration;

use gale_operator::Fault;
use rdkafka::producer::Producer as _;

use super::commit_marker::{self, CommitMarker, Group, OnLostMarker};
use super::committable::Committable;
use super::delivery::{Delivery, ROUND_BYTES, RefusedMessages};
use super::message::Message;
use super::producer::Producer;
use super::refusal::RefusalPolicy;
use crate::client;
use crate::connection::Connection;

/// The timeout of each step of a transaction.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(15);

/// A producer that has fenced all others with its transactional id, and so knows that id's marker.
struct TransactionalProducer {
    writer: String,
    producer: Producer,
    group: Group,
    /// This is `None` if the brokers have no marker.
    marker: Option<CommitMarker>,
}

pub struct Sender {
    connection: Connection,
    policy: RefusalPolicy,
    on_lost_marker: OnLostMarker,
    /// This task's transactional id, if the task stages its output.
    writer: Option<String>,
    /// What this task's marker must be, whether or not the brokers still have it. The value is
    /// `None` from the moment that a commit is asked for until its outcome is known.
    own_marker: Option<CommitMarker>,
    /// Each producer is taken out for a use and put back only on success, so neither has a message
    /// or a transaction in doubt.
    plain: Option<Producer>,
    transactional: Option<TransactionalProducer>,
    /// The size of a round, as the last successful delivery left it.
    round_bytes: usize,
    has_connected: bool,
    /// Whether the brokers answered the last attempt to connect, if only to deny the topic.
    pub is_answered: bool,
}

impl Sender {
    pub fn new(
        connection: Connection,
        policy: RefusalPolicy,
        on_lost_marker: OnLostMarker,
        writer: Option<String>,
    ) -> Self {
        Self {
            connection,
            policy,
            on_lost_marker,
            writer,
            own_marker: Some(CommitMarker::default()),
            plain: None,
            transactional: None,
            round_bytes: ROUND_BYTES,
            has_connected: false,
            is_answered: false,
        }
    }

    /// Succeeds once the topic is seen to exist. If the task stages, this also commits its marker
    /// afresh, so a marker that is missing later must have been lost.
    pub fn prepare(&mut self, topic: &str) -> Result<(), Fault> {
        let Some(writer) = self.writer.clone() else {
            return if self.has_connected { Ok(()) } else { self.connect(topic, None).map(drop) };
        };
        let mut transactional = self.fence_and_resume(&writer, topic)?;
        if let Some(marker) = transactional.marker {
            transactional.begin(topic)?;
            transactional.add_marker(topic, marker)?;
            transactional.commit(topic, marker)?;
        }
        self.transactional = Some(transactional);
        Ok(())
    }

    /// Sends messages outside a transaction. After a `Retry`, any of them may have arrived.
    pub fn send(
        &mut self,
        topic: &str,
        messages: &[Message<'_>],
    ) -> Result<RefusedMessages, Fault> {
        let producer = self.plain.take().map_or_else(|| self.connect(topic, None), Ok)?;
        let mut delivery = Delivery::new(topic, messages, self.round_bytes);
        while !delivery.send_until_failure(&producer, &self.policy)? {}
        self.plain = Some(producer);
        Ok(self.finish(delivery))
    }

    /// Writes all the messages in one transaction, unless the marker shows that they were written
    /// before. If any message is refused, this writes none, and returns all the refused ones.
    pub fn commit(
        &mut self,
        committable: &Committable<'_>,
        messages: &[Message<'_>],
    ) -> Result<RefusedMessages, Fault> {
        let Committable { writer, topic, sequence, .. } = *committable;
        let mut delivery = Delivery::new(topic, messages, self.round_bytes);
        let mut transactional = self.fence_and_resume(writer, topic)?;
        let is_wanted = match transactional.marker {
            Some(_) => true,
            None => self.on_lost_marker.writes(committable, messages.len())?,
        };
        while is_wanted && transactional.marker.is_none_or(|marker| marker.0 < sequence) {
            if delivery.refused.is_empty() {
                delivery.start_over();
            } else if delivery.is_sent() {
                break;
            }
            transactional.begin(topic)?;
            if delivery.send_until_failure(&transactional.producer, &self.policy)?
                && delivery.refused.is_empty()
            {
                self.commit_with_marker(&mut transactional, topic, CommitMarker(sequence))?;
            } else {
                // Fencing the old producer aborts its transaction. A new producer is needed because
                // after a refusal librdkafka may fail later transactions too.
                drop(transactional);
                transactional = self.fence_and_resume(writer, topic)?;
            }
        }
        let is_committed = transactional.marker.is_some_and(|marker| marker.0 >= sequence);
        self.transactional = Some(transactional);
        let refused = self.finish(delivery);
        Ok(if is_committed { RefusedMessages::new() } else { refused })
    }

    /// Adds the marker to a transaction that has all of a committable's messages, and commits it.
    fn commit_with_marker(
        &mut self,
        transactional: &mut TransactionalProducer,
        topic: &str,
        marker: CommitMarker,
    ) -> Result<(), Fault> {
        transactional.add_marker(topic, marker)?;
        if self.writer.as_ref() != Some(&transactional.writer) {
            return transactional.commit(topic, marker);
        }
        self.own_marker = None;
        transactional.commit(topic, marker).map(|()| self.own_marker = Some(marker))
    }

    fn finish(&mut self, delivery: Delivery<'_>) -> RefusedMessages {
        let in_a_row = self.policy.in_a_row + delivery.refused.len();
        self.policy.in_a_row = if delivery.has_accepted { 0 } else { in_a_row };
        self.round_bytes = delivery.round_bytes;
        delivery.refused
    }

    /// Returns a producer for the transactional id `writer`. A new producer fences all earlier ones
    /// with that id, and ends their transactions. Only then can the marker be trusted.
    fn fence_and_resume(
        &mut self,
        writer: &str,
        topic: &str,
    ) -> Result<TransactionalProducer, Fault> {
        if let Some(transactional) = self.transactional.take().filter(|it| it.writer == writer) {
            return Ok(transactional);
        }
        let producer = self.connect(topic, Some(writer))?;
        let begun = producer.inner.init_transactions(TRANSACTION_TIMEOUT);
        begun.map_err(|error| {
            producer.retry(&format!("use the transactional id `{writer}`"), &error)
        })?;
        let (group, mut marker) = commit_marker::fetch(&self.connection, writer, topic)?;
        if self.writer.as_deref() == Some(writer) {
            marker = marker.or(self.own_marker);
            self.own_marker = marker;
        }
        Ok(TransactionalProducer { writer: writer.into(), producer, group, marker })
    }

    fn connect(&mut self, topic: &str, writer: Option<&str>) -> Result<Producer, Fault> {
        let producer = Producer::new(&self.connection, writer)?;
        let client = producer.inner.client();
        let found = client::look_up(client, topic);
        self.is_answered = found.is_ok();
        let found = found.map_err(|it| {
            if self.has_connected { it } else { client.context().fatal_if_auth_failed(it) }
        })?;
        found.map_err(|code| Fault::Retry(client::unusable(topic, code)))?;
        self.has_connected = true;
        Ok(producer)
    }
}

impl TransactionalProducer {
    fn begin(&self, topic: &str) -> Result<(), Fault> {
        let begun = self.producer.inner.begin_transaction();
        begun.map_err(|error| self.producer.retry(&doing(topic), &error))
    }

    fn add_marker(&self, topic: &str, marker: CommitMarker) -> Result<(), Fault> {
        let offsets =
            marker.offsets(topic).map_err(|error| self.producer.retry(&doing(topic), &error))?;
        let group = Arc::clone(&self.group);
        // The search for a group's coordinator has no deadline, and can outlast a broker's restart.
        self.producer.within(TRANSACTION_TIMEOUT, &doing(topic), move |inner| {
            inner.send_offsets_to_transaction(&offsets, &group, TRANSACTION_TIMEOUT)
        })
    }

    fn commit(&mut self, topic: &str, marker: CommitMarker) -> Result<(), Fault> {
        let committed = self.producer.inner.commit_transaction(TRANSACTION_TIMEOUT);
        committed.map_err(|error| self.producer.retry(&doing(topic), &error))?;
        self.marker = Some(marker);
        Ok(())
    }
}

fn doing(topic: &str) -> String {
    format!("commit to `{topic}`")
}

//! Keeps a task's producers, and writes each piece in one transaction. Its calls block.

use std::sync::Arc;
use std::time::Duration;

use gale_operator::Fault;
use rdkafka::producer::Producer as _;

use super::commit_marker::{self, Group, Marker, OnLostMarker};
use super::committable::Piece;
use super::delivery::{Load, RUN_BYTES, Refused};
use super::message::Message;
use super::producer::Producer;
use super::refusal::Blame;
use crate::client;
use crate::connection::Connection;

/// For each step of a transaction.
const STEP: Duration = Duration::from_secs(15);

/// A producer that has fenced all others of its writer, and so knows that writer's marker.
struct Transactor {
    writer: String,
    producer: Producer,
    group: Group,
    /// `None` if the brokers have none.
    marker: Option<Marker>,
}

pub struct Sender {
    connection: Connection,
    blame: Blame,
    on_lost_marker: OnLostMarker,
    /// The name under which this task stages, if it does.
    writer: Option<String>,
    /// What that writer's marker must be, whether or not the brokers still have it. It is `None`
    /// from the moment that a piece's commit is asked for until the outcome is known.
    own_marker: Option<Marker>,
    /// Each is put back only after a use that went well, so none has anything in doubt.
    plain: Option<Producer>,
    transactor: Option<Transactor>,
    /// What the last load that went well had learnt.
    run_bytes: usize,
    has_reached: bool,
}

impl Sender {
    pub fn new(
        connection: Connection,
        blame: Blame,
        on_lost_marker: OnLostMarker,
        writer: Option<String>,
    ) -> Self {
        Self {
            connection,
            blame,
            on_lost_marker,
            writer,
            own_marker: Some(Marker::default()),
            plain: None,
            transactor: None,
            run_bytes: RUN_BYTES,
            has_reached: false,
        }
    }

    /// Succeeds once the topic has been seen to be there. If the task stages, the brokers then have
    /// its marker, newly committed, so a marker that is missing later must have been lost.
    pub fn prepare(&mut self, topic: &str) -> Result<(), Fault> {
        let Some(writer) = self.writer.clone() else {
            return if self.has_reached { Ok(()) } else { self.connect(topic, None).map(drop) };
        };
        let mut transactor = self.take_over(&writer, topic)?;
        if let Some(marker) = transactor.marker {
            transactor.begin(topic)?;
            transactor.add_marker(topic, marker)?;
            transactor.commit(topic, marker)?;
        }
        self.transactor = Some(transactor);
        Ok(())
    }

    /// After a `Retry`, any of them may have arrived.
    pub fn send(&mut self, topic: &str, messages: &[Message<'_>]) -> Result<Refused, Fault> {
        let producer = self.plain.take().map_or_else(|| self.connect(topic, None), Ok)?;
        let mut load = Load::new(topic, messages, self.run_bytes);
        while !load.send_until_failure(&producer, &self.blame)? {}
        self.plain = Some(producer);
        Ok(self.finish(load))
    }

    /// Writes all the messages, unless that has been done before. If any is refused it writes none,
    /// and gives all that are.
    pub fn commit(
        &mut self,
        piece: &Piece<'_>,
        messages: &[Message<'_>],
    ) -> Result<Refused, Fault> {
        let Piece { writer, topic, sequence, .. } = *piece;
        let mut load = Load::new(topic, messages, self.run_bytes);
        let mut transactor = self.take_over(writer, topic)?;
        let is_wanted = match transactor.marker {
            Some(_) => true,
            None => self.on_lost_marker.writes(piece, messages.len())?,
        };
        while is_wanted && transactor.marker.is_none_or(|marker| marker.0 < sequence) {
            if load.refused.is_empty() {
                load.start_over();
            } else if load.is_sent() {
                break;
            }
            transactor.begin(topic)?;
            if load.send_until_failure(&transactor.producer, &self.blame)?
                && load.refused.is_empty()
            {
                self.conclude(&mut transactor, topic, Marker(sequence))?;
            } else {
                // This aborts the transaction. After a refusal librdkafka may fail later ones too.
                drop(transactor);
                transactor = self.take_over(writer, topic)?;
            }
        }
        let is_committed = transactor.marker.is_some_and(|marker| marker.0 >= sequence);
        self.transactor = Some(transactor);
        let refused = self.finish(load);
        Ok(if is_committed { Refused::new() } else { refused })
    }

    /// Commits a transaction that has all of a piece's messages.
    fn conclude(
        &mut self,
        transactor: &mut Transactor,
        topic: &str,
        marker: Marker,
    ) -> Result<(), Fault> {
        transactor.add_marker(topic, marker)?;
        if self.writer.as_ref() != Some(&transactor.writer) {
            return transactor.commit(topic, marker);
        }
        self.own_marker = None;
        transactor.commit(topic, marker).map(|()| self.own_marker = Some(marker))
    }

    fn finish(&mut self, load: Load<'_>) -> Refused {
        let in_a_row = self.blame.in_a_row + load.refused.len();
        self.blame.in_a_row = if load.has_taken { 0 } else { in_a_row };
        self.run_bytes = load.run_bytes;
        load.refused
    }

    /// A new producer fences all that its writer had, and ends their transactions. Only then can
    /// the marker be trusted.
    fn take_over(&mut self, writer: &str, topic: &str) -> Result<Transactor, Fault> {
        if let Some(transactor) = self.transactor.take().filter(|it| it.writer == writer) {
            return Ok(transactor);
        }
        let producer = self.connect(topic, Some(writer))?;
        let begun = producer.inner.init_transactions(STEP);
        begun.map_err(|error| {
            producer.retry(&format!("use the transactional id `{writer}`"), &error)
        })?;
        let (group, mut marker) = commit_marker::fetch(&self.connection, writer, topic)?;
        if self.writer.as_deref() == Some(writer) {
            marker = marker.or(self.own_marker);
            self.own_marker = marker;
        }
        Ok(Transactor { writer: writer.into(), producer, group, marker })
    }

    fn connect(&mut self, topic: &str, writer: Option<&str>) -> Result<Producer, Fault> {
        let producer = Producer::new(&self.connection, writer)?;
        let client = producer.inner.client();
        let found = client::look_up(client, topic);
        let found = found
            .map_err(|it| if self.has_reached { it } else { client.context().unless_denied(it) })?;
        found.map_err(|code| Fault::Retry(client::unusable(topic, code)))?;
        self.has_reached = true;
        Ok(producer)
    }
}

impl Transactor {
    fn begin(&self, topic: &str) -> Result<(), Fault> {
        let begun = self.producer.inner.begin_transaction();
        begun.map_err(|error| self.producer.retry(&doing(topic), &error))
    }

    fn add_marker(&self, topic: &str, marker: Marker) -> Result<(), Fault> {
        let offsets =
            marker.offsets(topic).map_err(|error| self.producer.retry(&doing(topic), &error))?;
        let group = Arc::clone(&self.group);
        // The search for a group's coordinator has no deadline, and can outlast a broker's restart.
        self.producer.within(STEP, &doing(topic), move |inner| {
            inner.send_offsets_to_transaction(&offsets, &group, STEP)
        })
    }

    fn commit(&mut self, topic: &str, marker: Marker) -> Result<(), Fault> {
        let committed = self.producer.inner.commit_transaction(STEP);
        committed.map_err(|error| self.producer.retry(&doing(topic), &error))?;
        self.marker = Some(marker);
        Ok(())
    }
}

fn doing(topic: &str) -> String {
    format!("commit to `{topic}`")
}

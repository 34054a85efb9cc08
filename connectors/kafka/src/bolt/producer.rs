//! Wraps a librdkafka producer, and collects the delivery report of each message.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use gale_operator::Fault;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{
    BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer,
};

use super::message::Message;
use crate::client::{self, Context, error_cause};
use crate::connection::Connection;
use crate::{spawn, thread_has_stopped};

const DEFAULTS: [(&str, &str); 5] = [
    // Java's clients use this partitioner, so a key has the same partition whoever writes it.
    ("partitioner", "murmur2_random"),
    ("enable.idempotence", "true"),
    ("compression.type", "lz4"),
    // A longer linger would gain nothing, since a task has batched already and waits for the
    // answer.
    ("linger.ms", "1"),
    // After this timeout an outage is reported, and the messages are sent again.
    ("message.timeout.ms", "15000"),
];

/// A message's index, and the error if it did not arrive.
type Report = (usize, Option<Code>);

impl ProducerContext for Context<Sender<Report>> {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        self.own.send((index, result.as_ref().err().map(|(error, _)| code_of(error)))).ok();
    }
}

fn code_of(error: &KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Unknown)
}

type Inner = ThreadedProducer<Context<Sender<Report>>>;

pub struct Producer {
    pub inner: Inner,
    /// This channel holds at most one report for each message of one `send`.
    reports: Receiver<Report>,
}

impl Producer {
    /// The producer is transactional if `writer`, a transactional id, is given.
    pub fn new(connection: &Connection, writer: Option<&str>) -> Result<Self, Fault> {
        let (mut config, (reporter, reports)) = (connection.config(&DEFAULTS), channel());
        let acks = connection.property("acks");
        match writer {
            Some(writer) => config.set("transactional.id", writer),
            None if acks.is_some_and(|it| !["all", "-1"].contains(&it)) => {
                config.set("enable.idempotence", "false").remove("transactional.id")
            }
            None => config.remove("transactional.id"),
        };
        let inner = client::create(connection, &config, reporter, ThreadedProducer::client)?;
        Ok(Self { inner, reports })
    }

    /// Sends the messages and waits for all their reports. Returns those that did not arrive, in
    /// order.
    pub fn send<'a>(
        &self,
        topic: &str,
        messages: impl Iterator<Item = (usize, &'a Message<'a>)>,
    ) -> Result<Vec<(usize, Code)>, Fault> {
        let (mut failures, mut in_flight) = (Vec::new(), 0usize);
        for (index, message) in messages {
            let mut record = record(topic, index, message);
            loop {
                match self.inner.send(record).map_err(|(error, record)| (code_of(&error), record)) {
                    Ok(()) => break in_flight += 1,
                    Err((Code::QueueFull, unsent)) if self.inner.in_flight_count() > 0 => {
                        record = unsent
                    }
                    Err((code, _)) => break failures.push((index, code)),
                }
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        for _ in 0..in_flight {
            let (index, code) = self.reports.recv().map_err(|_| thread_has_stopped())?;
            failures.extend(code.map(|code| (index, code)));
        }
        failures.sort_unstable_by_key(|(index, _)| *index);
        Ok(failures)
    }

    /// Makes a call that librdkafka does not end at its own timeout. A call that is still running
    /// after `limit` is left to its thread, which keeps the client alive until a connection next
    /// changes.
    pub fn within(
        &self,
        limit: Duration,
        doing: &str,
        call: impl FnOnce(&Inner) -> KafkaResult<()> + Send + 'static,
    ) -> Result<(), Fault> {
        let (inner, (answer, answered)) = (self.inner.clone(), channel());
        spawn("kafka-call", move || drop(answer.send(call(&inner))))?;
        match answered.recv_timeout(limit) {
            Ok(result) => result.map_err(|error| self.retry(doing, &error)),
            Err(_) => Err(self.inner.context().retry(doing, "its coordinator does not answer")),
        }
    }

    /// Why the present transaction has failed. librdkafka reveals that only in the error of a later
    /// call.
    pub fn transaction_error(&self) -> Option<KafkaError> {
        self.inner.begin_transaction().err()
    }

    pub fn retry(&self, doing: &str, error: &KafkaError) -> Fault {
        self.inner.context().retry(doing, error_cause(error))
    }
}

fn record<'a>(
    topic: &'a str,
    index: usize,
    message: &Message<'a>,
) -> BaseRecord<'a, [u8], [u8], usize> {
    let Message { payload, key, time, ref headers } = *message;
    let add = |all: OwnedHeaders, &(key, value): &(&str, Option<&[u8]>)| {
        all.insert(Header { key, value })
    };
    let headers = (!headers.is_empty()).then(|| headers.iter().fold(OwnedHeaders::new(), add));
    BaseRecord {
        topic,
        partition: None,
        payload,
        key,
        timestamp: time,
        headers,
        delivery_opaque: index,
    }
}

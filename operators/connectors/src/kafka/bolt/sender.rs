//! Gets messages to the brokers, and finds those that they will never take. Its calls block.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use gale_operator::Fault;
use gale_tuple::Time;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::Producer as _;

use super::marker::{self, Marker};
use super::message::Message;
use super::piece::Piece;
use super::producer::Producer;
use crate::kafka::client;
use crate::kafka::connection::Connection;

/// How much is sent before its answers are waited for.
const RUN_BYTES: usize = 4 << 20;

/// For each step of a transaction.
const STEP: Duration = Duration::from_secs(15);

/// Brokers keep a group's offsets for 7 days by default, and some for one.
const MARKER_LIFE_MICROS: i64 = 24 * 3600 * 1_000_000;

/// Why each message was refused, by its index.
pub type Refused = BTreeMap<usize, String>;

/// Some messages on their way, each known by its index.
struct Load<'a> {
    topic: &'a str,
    messages: &'a [Message<'a>],
    left: VecDeque<usize>,
    /// Those that were in a batch that was refused. Each is sent alone, to see if it was the cause.
    suspects: BTreeSet<usize>,
    refused: Refused,
}

impl<'a> Load<'a> {
    fn new(topic: &'a str, messages: &'a [Message<'a>]) -> Self {
        let (left, suspects, refused) =
            ((0..messages.len()).collect(), BTreeSet::new(), Refused::new());
        Self { topic, messages, left, suspects, refused }
    }

    /// The next ones to send together, and their size.
    fn take_run(&mut self, most_bytes: usize) -> (Vec<usize>, usize) {
        let (mut run, mut bytes) = (Vec::new(), 0);
        while let Some(&index) = self.left.front() {
            let (size, is_suspect) = (self.messages[index].size(), self.suspects.contains(&index));
            if !run.is_empty() && (is_suspect || bytes + size > most_bytes) {
                break;
            }
            run.extend(self.left.pop_front());
            bytes += size;
            if self.suspects.remove(&index) {
                break;
            }
        }
        (run, bytes)
    }
}

pub struct Sender {
    connection: Connection,
    /// Each is put back only after a use that went well, so none has anything in doubt.
    plain: Option<Producer>,
    transactional: Option<(String, Producer, Marker)>,
    /// Lowered until what is sent together fits the topic's limit on a batch.
    run_bytes: usize,
    has_reached: bool,
}

impl Sender {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            plain: None,
            transactional: None,
            run_bytes: RUN_BYTES,
            has_reached: false,
        }
    }

    /// Succeeds once the topic has been seen to be there.
    pub fn prepare(&mut self, topic: &str) -> Result<(), Fault> {
        if self.has_reached { Ok(()) } else { self.connect(topic, None).map(drop) }
    }

    /// After a `Retry`, any of them may have arrived.
    pub fn send(&mut self, topic: &str, messages: &[Message<'_>]) -> Result<Refused, Fault> {
        let producer = self.plain.take().map_or_else(|| self.connect(topic, None), Ok)?;
        let mut load = Load::new(topic, messages);
        while !load.left.is_empty() {
            self.send_run(&producer, &mut load)?;
        }
        self.plain = Some(producer);
        Ok(load.refused)
    }

    /// Writes all but the refused ones, or none; and none if that has been done before.
    pub fn commit(
        &mut self,
        piece: &Piece<'_>,
        messages: &[Message<'_>],
    ) -> Result<Refused, Fault> {
        let mut load = Load::new(piece.topic, messages);
        loop {
            // After a refusal librdkafka may fail later transactions too, so each try has its own.
            let (producer, mut marker) = self.take_over(piece)?;
            if marker.sequence >= piece.sequence
                || self.transact(&producer, &marker, piece.sequence, &mut load)?
            {
                marker.sequence = marker.sequence.max(piece.sequence);
                self.transactional = Some((piece.writer.into(), producer, marker));
                return Ok(load.refused);
            }
        }
    }

    /// Says whether it has committed. If not, the next producer aborts the transaction.
    fn transact(
        &mut self,
        producer: &Producer,
        marker: &Marker,
        sequence: i64,
        load: &mut Load<'_>,
    ) -> Result<bool, Fault> {
        let topic = load.topic;
        let doing = format!("commit to `{topic}`");
        let failed = |error| producer.retry(&doing, &error);
        producer.inner.begin_transaction().map_err(failed)?;
        load.left = (0..load.messages.len()).filter(|it| !load.refused.contains_key(it)).collect();
        while !load.left.is_empty() {
            if !self.send_run(producer, load)? {
                return Ok(false);
            }
        }
        let offsets = marker::offsets(topic, sequence).map_err(failed)?;
        let group = Arc::clone(&marker.group);
        // The search for a group's coordinator has no deadline, and can outlast a broker's restart.
        producer.within(STEP, &doing, move |inner| {
            inner.send_offsets_to_transaction(&offsets, &group, STEP)
        })?;
        producer.inner.commit_transaction(STEP).map_err(failed).map(|()| true)
    }

    /// A new producer fences all that its writer had, and ends their transactions. Only then can
    /// the marker be trusted.
    fn take_over(&mut self, piece: &Piece<'_>) -> Result<(Producer, Marker), Fault> {
        let Piece { writer, topic, staged_at, .. } = *piece;
        if let Some((_, producer, marker)) = self.transactional.take().filter(|it| it.0 == writer) {
            return Ok((producer, marker));
        }
        let producer = self.connect(topic, Some(writer))?;
        let begun = producer.inner.init_transactions(STEP);
        begun.map_err(|error| {
            producer.retry(&format!("use the transactional id `{writer}`"), &error)
        })?;
        let marker = Marker::fetch(&self.connection, writer, topic)?;
        if marker.sequence == 0 && Time::now().0.saturating_sub(staged_at.0) > MARKER_LIFE_MICROS {
            tracing::warn!(
                "one checkpoint's messages for `{topic}` are over a day old, and are written now; \
                 if Kafka has forgotten the group `{writer}` meanwhile, they may be repeats"
            );
        }
        Ok((producer, marker))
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

    /// Sends the first few that are left, and puts back those that are not settled. Says whether all
    /// arrived. If not, it has learnt something, so that trying again comes to an end.
    fn send_run(&mut self, producer: &Producer, load: &mut Load<'_>) -> Result<bool, Fault> {
        let ((run, bytes), topic, messages) =
            (load.take_run(self.run_bytes), load.topic, load.messages);
        let failures = producer.send(topic, run.iter().map(|&index| (index, &messages[index])))?;
        let is_size = |code| matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge);
        let is_content = |code| matches!(code, Code::InvalidRecord | Code::InvalidTimestamp);
        if let Some((_, code)) = failures.first()
            && !failures.iter().any(|&(_, code)| is_size(code) || is_content(code))
        {
            return Err(producer.inner.context().retry(&format!("write to `{topic}`"), code));
        }
        for &(index, code) in failures.iter().rev() {
            if run.len() == 1 {
                load.refused.insert(index, format!("Kafka refuses it for `{topic}`: {code}"));
                continue;
            }
            load.left.push_front(index);
            load.suspects.extend(is_content(code).then_some(index));
            self.run_bytes = if is_size(code) { bytes / 2 } else { self.run_bytes };
        }
        Ok(failures.is_empty())
    }
}

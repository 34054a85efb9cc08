//! The sink behind the `kafka` bolt. Every call that blocks is handed to the sink's own thread.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use gale_connector::sink::{Commit, Progress, Rollback, Sink};
use gale_operator::{Fault, Inputs, Refused, async_trait};
use gale_tuple::{Row, Time};
use tokio::sync::oneshot;

use super::committable::{Committable, damaged};
use super::dead_letter;
use super::message::{Message, MessageEncoder};
use super::sender::Sender;
use crate::{spawn, thread_has_stopped};

/// A marker that is older than this is committed again before more is staged, so that it does not
/// expire while the task has no input. Brokers keep offsets for a minute at least.
const MARKER_RENEWAL: Duration = Duration::from_secs(50);

type Request = Box<dyn FnOnce(&mut Sender) + Send>;

pub struct KafkaSink {
    /// Work for the thread. Each request is awaited before the next is sent.
    requests: mpsc::Sender<Request>,
    encoder: MessageEncoder,
    topic: String,
    /// This task's transactional id, if the task stages its output.
    writer: Option<String>,
    /// When the sender last [prepared](Sender::prepare).
    prepared_at: Option<Instant>,
}

impl KafkaSink {
    pub fn new(
        mut sender: Sender,
        encoder: MessageEncoder,
        topic: &str,
        writer: Option<String>,
    ) -> Result<Self, Fault> {
        let (requests, received) = mpsc::channel::<Request>();
        spawn("kafka-sender", move || {
            received.into_iter().for_each(|request| request(&mut sender))
        })?;
        Ok(Self { requests, encoder, topic: topic.into(), writer, prepared_at: None })
    }

    async fn prepare(&mut self) -> Result<(), Fault> {
        let (topic, began) = (self.topic.clone(), Instant::now());
        self.on_thread(move |sender| sender.prepare(&topic)).await?;
        self.prepared_at = Some(began);
        Ok(())
    }

    async fn on_thread<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Sender) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (answer, answered) = oneshot::channel();
        self.requests.send(Box::new(move |sender| drop(answer.send(work(sender))))).ok();
        answered.await.map_err(|_| thread_has_stopped())?
    }
}

fn read(messages: &[u8]) -> Result<Vec<Message<'_>>, Fault> {
    Message::read_all(messages).map_err(|error| Fault::Fatal(damaged(error)))
}

fn commit(sender: &mut Sender, staged: &[u8]) -> Result<Commit, Fault> {
    let committable = Committable::decode(staged).map_err(Fault::Fatal)?;
    let messages = read(committable.messages)?;
    let refused = sender.commit(&committable, &messages)?;
    if refused.is_empty() {
        return Ok(Commit::Done);
    }
    let to_dead_letter = |message, error| dead_letter::of(message, committable.topic, error);
    Ok(Commit::RolledBack(Rollback::new(&messages, refused, to_dead_letter, |rest| {
        let mut encoded = Vec::new();
        rest.iter().for_each(|message| message.write(&mut encoded));
        Committable { messages: &encoded, ..committable }.encode()
    })))
}

#[async_trait]
impl Sink for KafkaSink {
    /// [`Message`]s, encoded one after another.
    type Batch = Vec<u8>;

    const IS_TRANSACTIONAL: bool = true;

    async fn prepare_to_encode(&mut self, _inputs: &Inputs<'_>) -> Result<(), Fault> {
        if self.writer.is_some() && self.prepared_at.is_none_or(|at| at.elapsed() > MARKER_RENEWAL)
        {
            self.prepare().await?;
        }
        Ok(())
    }

    #[inline]
    fn encode(&mut self, input: usize, row: Row<'_>, batch: &mut Vec<u8>) -> Result<(), String> {
        self.encoder.add(input, row, batch)
    }

    async fn send(&mut self, batch: Vec<u8>, progress: &mut Progress) -> Result<(), Fault> {
        let topic = self.topic.clone();
        let refused = self.on_thread(move |sender| sender.send(&topic, &read(&batch)?)).await?;
        progress.refused.extend(refused);
        Ok(())
    }

    fn staged_bytes(staged: &Vec<u8>) -> usize {
        staged.len()
    }

    fn to_committable(&mut self, staged: Vec<u8>, sequence: i64) -> Vec<u8> {
        Committable {
            writer: self.writer.as_deref().unwrap_or_default(),
            sequence,
            topic: &self.topic,
            staged_at: Time::now(),
            had_marker: true,
            messages: &staged,
        }
        .encode()
    }

    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        if self.prepared_at.is_some() { Ok(()) } else { self.prepare().await }
    }

    async fn commit(&mut self, staged: Bytes, _: &mut Progress<Refused>) -> Result<Commit, Fault> {
        self.on_thread(move |sender| commit(sender, &staged)).await
    }
}

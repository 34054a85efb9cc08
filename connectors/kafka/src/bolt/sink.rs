//! The sink behind the `kafka` bolt. Every call that blocks is handed to the sink's own thread.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use gale_connector::sink::{Commit, Progress, Rollback, Sink, SinkCommitter};
use gale_operator::{Fault, Inputs, Refused, async_trait};
use gale_tuple::{Row, Time};
use tokio::sync::{oneshot, watch};

use super::changes::ChangeEncoder;
use super::committable::{Committable, damaged};
use super::dead_letter;
use super::framing::Registration;
use super::message::Message;
use super::sender::Sender;
use crate::{spawn, thread_has_stopped};

/// A marker that is older than this is committed again after the next checkpoint, so that it does not
/// expire while the task has no input. Brokers keep offsets for a minute at least.
const MARKER_RENEWAL: Duration = Duration::from_secs(50);

/// What has come of giving the brokers the task's first marker.
#[derive(Clone, PartialEq, Eq)]
enum FirstMarker {
    Awaited,
    /// Messages are staged meanwhile, so that checkpoints go on.
    Unreachable,
    /// Nothing is staged meanwhile, since it could never be committed if the topic is misspelt.
    Denied(String),
    Written,
}

type Request = Box<dyn FnOnce(&mut Sender) + Send>;

pub struct KafkaSink {
    thread: SenderThread,
    encoder: ChangeEncoder,
    /// Present until the registry has given the ids of the schemas.
    pub registration: Option<Registration>,
    topic: String,
    /// This task's transactional id, if the task stages its output.
    writer: Option<String>,
    first_marker: watch::Sender<FirstMarker>,
}

pub struct KafkaCommitter {
    thread: SenderThread,
    topic: String,
    renews_marker: bool,
    first_marker: watch::Sender<FirstMarker>,
    /// When the sender last [prepared](Sender::prepare).
    prepared_at: Option<Instant>,
}

/// Takes work for the thread. Each request is awaited before the next is sent.
#[derive(Clone)]
struct SenderThread(mpsc::Sender<Request>);

impl KafkaSink {
    pub fn new(
        mut sender: Sender,
        encoder: ChangeEncoder,
        topic: &str,
        writer: Option<String>,
    ) -> Result<Self, Fault> {
        let (requests, received) = mpsc::channel::<Request>();
        spawn("kafka-sender", move || {
            received.into_iter().for_each(|request| request(&mut sender))
        })?;
        let first_marker = watch::Sender::new(FirstMarker::Awaited);
        Ok(Self {
            thread: SenderThread(requests),
            encoder,
            registration: None,
            topic: topic.into(),
            writer,
            first_marker,
        })
    }
}

impl SenderThread {
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Sender) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let (answer, answered) = oneshot::channel();
        self.0.send(Box::new(move |sender| drop(answer.send(work(sender))))).ok();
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
    type Committer = KafkaCommitter;

    const IS_TRANSACTIONAL: bool = true;

    async fn prepare_to_encode(&mut self, _inputs: &Inputs<'_>) -> Result<(), Fault> {
        if let Some(registration) = &self.registration {
            self.encoder.encoder.framings = registration.run().await?;
            self.registration = None;
        }
        if self.writer.is_none() {
            return Ok(());
        }
        match self
            .first_marker
            .subscribe()
            .wait_for(|it| *it != FirstMarker::Awaited)
            .await
            .as_deref()
        {
            Ok(FirstMarker::Denied(cause)) => Err(Fault::Retry(cause.clone())),
            _ => Ok(()),
        }
    }

    #[inline]
    fn encode(&mut self, input: usize, row: Row<'_>, batch: &mut Vec<u8>) -> Result<(), String> {
        self.encoder.add(input, row, batch)
    }

    async fn send(&mut self, batch: Vec<u8>, progress: &mut Progress) -> Result<(), Fault> {
        let topic = self.topic.clone();
        let refused = self.thread.run(move |sender| sender.send(&topic, &read(&batch)?)).await?;
        progress.refused.extend(refused);
        Ok(())
    }

    fn flush(&mut self, staged: &mut Vec<u8>) {
        self.encoder.flush(staged);
    }

    fn staged_bytes(staged: &Vec<u8>) -> usize {
        staged.len()
    }

    fn to_committable(&self, staged: &Vec<u8>, sequence: i64) -> Vec<u8> {
        Committable {
            writer: self.writer.as_deref().unwrap_or_default(),
            sequence,
            topic: &self.topic,
            staged_at: Time::now(),
            had_marker: *self.first_marker.borrow() == FirstMarker::Written,
            messages: staged,
        }
        .encode()
    }

    fn committer(&self) -> KafkaCommitter {
        KafkaCommitter {
            thread: self.thread.clone(),
            topic: self.topic.clone(),
            renews_marker: self.writer.is_some(),
            first_marker: self.first_marker.clone(),
            prepared_at: None,
        }
    }
}

#[async_trait]
impl SinkCommitter for KafkaCommitter {
    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        if self.prepared_at.is_none_or(|at| self.renews_marker && at.elapsed() > MARKER_RENEWAL) {
            let (topic, began) = (self.topic.clone(), Instant::now());
            let prepare = move |it: &mut Sender| Ok((it.prepare(&topic), it.is_answered));
            let (prepared, is_answered) =
                self.thread.run(prepare).await.unwrap_or_else(|fault| (Err(fault), true));
            if self.prepared_at.is_none() {
                self.first_marker.send_replace(match &prepared {
                    Ok(()) => FirstMarker::Written,
                    Err(fault) if is_answered => FirstMarker::Denied(fault.to_string()),
                    Err(_) => FirstMarker::Unreachable,
                });
            }
            prepared?;
            self.prepared_at = Some(began);
        }
        Ok(())
    }

    async fn commit(&mut self, staged: Bytes, _: &mut Progress<Refused>) -> Result<Commit, Fault> {
        self.thread.run(move |sender| commit(sender, &staged)).await
    }
}

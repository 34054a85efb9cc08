//! The bolt as its task sees it. It hands all that blocks to its thread.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use gale_operator::{Bolt, Committer, Fault, Inputs, Output, Refusals, async_trait};
use gale_tuple::Time;
use gale_tuple::abi::Action;
use tokio::sync::oneshot;

use super::letter;
use super::message::{Composer, Message};
use super::piece::{Piece, damaged};
use super::sender::Sender;
use crate::{spawn, thread_has_stopped};

/// A marker that is older than this is committed again before more is staged, so that it does not
/// expire while the task has no input. Brokers keep offsets for a minute at least.
const MARKER_RENEWAL: Duration = Duration::from_secs(50);

type Job = Box<dyn FnOnce(&mut Sender) + Send>;

pub struct KafkaBolt {
    /// Each is waited for before the next is sent.
    jobs: mpsc::Sender<Job>,
    composer: Composer,
    topic: String,
    /// Present if messages are kept back for a commit.
    writer: Option<String>,
    sequence: i64,
    /// When the sender last [prepared](Sender::prepare).
    prepared_at: Option<Instant>,
    messages: Vec<u8>,
    refusals: Refusals,
}

impl KafkaBolt {
    pub fn new(
        mut sender: Sender,
        composer: Composer,
        topic: &str,
        writer: Option<String>,
    ) -> Result<Self, Fault> {
        let (jobs, received) = mpsc::channel::<Job>();
        spawn("kafka-sender", move || received.into_iter().for_each(|job| job(&mut sender)))?;
        Ok(Self {
            jobs,
            composer,
            topic: topic.into(),
            writer,
            sequence: 0,
            prepared_at: None,
            messages: Vec::new(),
            refusals: Refusals::default(),
        })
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
        self.jobs.send(Box::new(move |sender| drop(answer.send(work(sender))))).ok();
        answered.await.map_err(|_| thread_has_stopped())?
    }
}

fn read(messages: &[u8]) -> Result<Vec<Message<'_>>, Fault> {
    Message::read_all(messages).map_err(|error| Fault::Fatal(damaged(error)))
}

fn commit(sender: &mut Sender, staged: &[u8]) -> Result<Refusals, Fault> {
    let piece = Piece::decode(staged).map_err(Fault::Fatal)?;
    let messages = read(piece.messages)?;
    let mut refused = sender.commit(&piece, &messages)?;
    if refused.is_empty() {
        return Ok(Refusals::default());
    }
    let (mut records, mut rest) = (Vec::new(), Vec::new());
    for (index, message) in messages.iter().enumerate() {
        match refused.remove(&index) {
            Some(error) => records.push(letter::of(message, piece.topic, error)),
            None => message.write(&mut rest),
        }
    }
    Ok(Refusals { records, rest: Some(Piece { messages: &rest, ..piece }.encode()) })
}

#[async_trait]
impl Bolt for KafkaBolt {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        if self.writer.is_some() && self.prepared_at.is_none_or(|at| at.elapsed() > MARKER_RENEWAL)
        {
            self.prepare().await?;
        }
        let (mut ids, mut rejected) = (Vec::new(), Vec::new());
        for (id, input, row) in inputs.iter() {
            match self.composer.add(input, row, &mut self.messages) {
                Ok(()) => ids.push(id),
                Err(cause) => rejected.push((id, cause)),
            }
        }
        if self.writer.is_none() {
            let (topic, messages) = (self.topic.clone(), std::mem::take(&mut self.messages));
            let refused =
                self.on_thread(move |sender| sender.send(&topic, &read(&messages)?)).await?;
            rejected.extend(refused.into_iter().map(|(index, cause)| (ids[index], cause)));
        }
        out.actions.extend(rejected.into_iter().map(|(id, why)| Action::Reject(id, why.into())));
        Ok(())
    }

    fn waits_on_outside(&self) -> bool {
        true
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        Some(self)
    }
}

#[async_trait]
impl Committer for KafkaBolt {
    fn staged_bytes(&self) -> usize {
        self.messages.len()
    }

    fn take_staged(&mut self) -> Vec<u8> {
        self.sequence += 1;
        let (writer, messages) =
            (self.writer.as_deref().unwrap_or_default(), &std::mem::take(&mut self.messages));
        Piece {
            writer,
            sequence: self.sequence,
            topic: &self.topic,
            staged_at: Time::now(),
            had_marker: true,
            messages,
        }
        .encode()
    }

    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        if self.prepared_at.is_some() { Ok(()) } else { self.prepare().await }
    }

    async fn commit(&mut self, staged: Bytes) -> Result<(), Fault> {
        self.refusals = self.on_thread(move |sender| commit(sender, &staged)).await?;
        Ok(())
    }

    fn refusals(&mut self) -> Option<&mut Refusals> {
        Some(&mut self.refusals)
    }
}

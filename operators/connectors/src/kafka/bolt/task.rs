//! The bolt as its task sees it. It hands all that blocks to its thread.

use std::sync::mpsc;

use bytes::Bytes;
use gale_operator::{Bolt, Fault, Inputs, Output, async_trait};
use gale_tuple::Time;
use gale_tuple::abi::{Action, Setup};
use tokio::sync::oneshot;

use super::message::{Composer, Message};
use super::piece::{Piece, damaged};
use super::sender::Sender;
use crate::kafka::{spawn, thread_has_stopped};
use crate::net::late::LateLetters;

type Job = Box<dyn FnOnce(&mut Sender) + Send>;

pub struct KafkaBolt {
    /// Each is waited for before the next is sent.
    jobs: mpsc::Sender<Job>,
    composer: Composer,
    topic: String,
    /// Present if messages are kept back for a commit.
    writer: Option<String>,
    sequence: i64,
    messages: Vec<u8>,
    late: LateLetters,
    /// Whether input has ended, after which no dead letter can be sent.
    has_finished: bool,
}

impl KafkaBolt {
    pub fn new(
        mut sender: Sender,
        composer: Composer,
        topic: &str,
        writer: Option<String>,
        setup: &Setup,
    ) -> Result<Self, Fault> {
        let (jobs, received) = mpsc::channel::<Job>();
        spawn("kafka-sender", move || received.into_iter().for_each(|job| job(&mut sender)))?;
        let (topic, late) = (topic.into(), LateLetters::new(setup));
        Ok(Self {
            jobs,
            composer,
            topic,
            writer,
            sequence: 0,
            messages: Vec::new(),
            late,
            has_finished: false,
        })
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

#[async_trait]
impl Bolt for KafkaBolt {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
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

    async fn flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.wake(out).await
    }

    async fn finish(&mut self, _out: &mut Output) -> Result<(), Fault> {
        self.has_finished = true;
        Ok(())
    }

    async fn ready(&mut self) {
        self.late.ready().await;
    }

    async fn wake(&mut self, out: &mut Output) -> Result<(), Fault> {
        self.late.send(out);
        Ok(())
    }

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
            messages,
        }
        .encode()
    }

    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        let topic = self.topic.clone();
        self.on_thread(move |sender| sender.prepare(&topic)).await
    }

    async fn commit(&mut self, staged: Bytes) -> Result<(), Fault> {
        let letters = self.on_thread(move |sender| {
            let piece = Piece::decode(&staged).map_err(Fault::Fatal)?;
            let messages = read(piece.messages)?;
            let refused = sender.commit(&piece, &messages)?.into_iter();
            let payload = |index: usize| messages[index].payload.unwrap_or_default().to_vec();
            Ok(Vec::from_iter(
                refused.map(|(index, cause)| (payload(index), piece.topic.to_owned(), cause)),
            ))
        });
        let letters = letters.await?;
        let count = letters.len();
        letters
            .into_iter()
            .for_each(|(payload, topic, cause)| self.late.add(&payload, topic, cause));
        if self.has_finished && count > 0 {
            return Err(Fault::Fatal(format!(
                "Kafka refused {count} of the last messages, too late for dead letters; the log has them\n  \
                 help: the others are committed, and a resume finishes the run"
            )));
        }
        Ok(())
    }

    fn waits_on_outside(&self) -> bool {
        true
    }
}

//! Checks, before a rewind, that the brokers still have the messages that would be read again.

use std::sync::Arc;

use gale_operator::{Fault, Positions};
use rdkafka::consumer::Consumer as _;
use tokio::sync::oneshot;

use super::offset_lookup::OffsetLookup;
use super::position::{of_topic, parse_split, split_of};
use super::{Consumer, Start, consumer};
use crate::connection::Connection;
use crate::{describe, spawn, thread_has_stopped};

#[derive(Clone)]
pub struct RewindCheck {
    pub connection: Connection,
    pub group: String,
    /// `None` under a pattern, where the topics are those that have positions.
    pub topics: Option<Vec<Arc<str>>>,
    pub start: Start,
}

impl RewindCheck {
    pub async fn run(self, target: Positions, present: Positions) -> Result<(), Fault> {
        let (answer, answered) = oneshot::channel();
        let mut read =
            Vec::from_iter(present.keys().filter_map(|it| Some(Arc::from(parse_split(it)?.0))));
        read.dedup();
        let topics = self.topics.clone().unwrap_or(read);
        spawn("kafka-rewind", move || match consumer(&self.connection, &self.group) {
            Ok(consumer) => {
                let check = |topic| self.check_topic(&consumer, topic, &target, &present);
                answer.send(topics.iter().try_for_each(check)).unwrap_or(())
            }
            Err(fault) => drop(answer.send(Err(fault))),
        })?;
        answered.await.map_err(|_| thread_has_stopped())?
    }

    fn check_topic(
        &self,
        consumer: &Consumer,
        topic: &Arc<str>,
        target: &Positions,
        present: &Positions,
    ) -> Result<(), Fault> {
        let (then, now) = (of_topic(target, topic)?, of_topic(present, topic)?);
        if now.is_empty() {
            return Ok(());
        }
        let knew_start = target.keys().any(|split| split.starts_with(&format!("{topic}/")));
        if !knew_start
            && self.topics.is_some()
            && !matches!(self.start, Start::Earliest | Start::Time(_))
        {
            return Err(Fault::Fatal(format!(
                "it had no position in `{topic}` at that checkpoint, and its `start` cannot be found again"
            )));
        }
        let identity = describe::identity(consumer.client(), topic)?;
        if let Some(change) = then.iter().find_map(|(_, it)| identity.change_since(it.identity)) {
            return Err(Fault::Fatal(change.explain(topic)));
        }
        let numbers = Vec::from_iter(now.iter().map(|(number, _)| *number));
        let lookup = OffsetLookup { consumer, topic, count: numbers.len() as i32 };
        for (number, first) in numbers.iter().zip(lookup.beginnings(&numbers)?) {
            // A partition that had no position yet may have been read from offset 0.
            let saved = then.iter().find(|(own, _)| own == number).map(|(_, it)| it.offset);
            let offset = saved.unwrap_or(0);
            if offset < first {
                let split = split_of(topic, *number);
                return Err(Fault::Fatal(format!(
                    "Kafka no longer has offsets {offset} to {} of {split}\n  help: choose a later checkpoint",
                    first - 1
                )));
            }
        }
        Ok(())
    }
}

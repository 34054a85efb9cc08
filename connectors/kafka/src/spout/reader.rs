//! The thread that polls for messages and turns them into rows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use gale_operator::Fault;
use gale_tuple::abi::Unreadable;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;
use tokio::sync::mpsc::error::TrySendError;

use super::Consumer;
use super::batch::{Batch, Message};
use super::decoder::MessageDecoder;
use super::position::Partition;
use super::start_offsets;
use crate::client::{REQUEST_TIMEOUT, error_cause};
use crate::identity::TopicChange;
use crate::registry::Registry;
use crate::{describe, thread_has_stopped};

/// How often an idle reader checks whether its task still exists.
const IDLE_POLL: Duration = Duration::from_millis(250);

/// A chunk is sent to the task once it has this many bytes.
const CHUNK_BYTES: usize = 512 << 10;

/// What a task's threads send to the task.
pub enum Event {
    /// The task has more partitions. This event comes at least once, even if there is no partition.
    Assigned(Assignment),
    Chunk(Chunk),
    Fault(Fault),
}

#[derive(Default)]
pub struct Assignment {
    pub partitions: Vec<Partition>,
    /// The splits of an earlier topic that the recreated topic, having fewer partitions, lacks.
    pub gone: Vec<Arc<str>>,
}

/// Consecutive messages of one partition.
#[derive(Default)]
pub struct Chunk {
    /// The partition's index, in the order in which the partitions were assigned.
    pub partition: usize,
    pub rows: Vec<u8>,
    /// For each row, its offset and where it ends.
    pub ends: Vec<(i64, usize)>,
    /// A message that could not be decoded, and that follows all the rows.
    pub unreadable: Option<Unreadable>,
    /// The offset of the next message after this chunk.
    pub next_offset: i64,
}

pub struct Reader {
    pub consumer: Arc<Consumer>,
    pub decoder: MessageDecoder,
    /// The registry, and the runtime that its calls run on.
    pub registry: Option<(Registry, Handle)>,
    pub skips_gaps: bool,
    /// New partitions arrive on this channel before the consumer starts to fetch them.
    pub assigned: Receiver<Assignment>,
    pub events: Sender<Event>,
}

impl Reader {
    pub fn run(self) {
        let (consumer, events) = (self.consumer.clone(), self.events.clone());
        let mut reading =
            Reading { reader: self, partitions: Vec::new(), chunk: None, last_error_at: None };
        let Err(fault) = reading.run(&consumer);
        events.blocking_send(Event::Fault(fault)).ok();
    }
}

/// The reader thread's state while it runs.
struct Reading {
    reader: Reader,
    partitions: Vec<Partition>,
    chunk: Option<Chunk>,
    last_error_at: Option<Instant>,
}

impl Reading {
    /// Polls until there is a fault. The end of the task is returned as a fault too, which nobody
    /// receives.
    fn run(&mut self, consumer: &Consumer) -> Result<std::convert::Infallible, Fault> {
        let mut batch = Batch::new(consumer).ok_or_else(thread_has_stopped)?;
        while !self.reader.events.is_closed() {
            let messages = batch.poll(IDLE_POLL);
            let mut is_in_doubt = consumer.context().take_new_id();
            while let Ok(more) = self.reader.assigned.try_recv() {
                self.partitions.extend_from_slice(&more.partitions);
                self.send(Event::Assigned(more))?;
                is_in_doubt = true;
            }
            if is_in_doubt {
                self.check_identities()?;
            }
            let (mut source, mut index) = (None, None);
            for message in messages {
                if source.replace(message.source()) != Some(message.source()) {
                    self.send_chunk()?;
                    index = self.partitions.iter().position(|it| {
                        it.number == message.partition() && Some(&*it.topic) == message.topic()
                    });
                }
                match (message.code(), index) {
                    (_, Some(index)) if self.partitions[index].position.has_ended() => {}
                    (Code::NoError, Some(index)) => self.read(index, message)?,
                    // This event moves the position past transaction markers, and past offsets that
                    // compaction has removed.
                    (Code::PartitionEOF, Some(index)) => self.reach(index, message.offset())?,
                    (Code::AutoOffsetReset, Some(index)) => self.handle_gap(index, message)?,
                    (Code::NoError | Code::PartitionEOF, None) => {}
                    (code, index) => self.report(code, index, message)?,
                }
            }
            self.send_chunk()?;
        }
        Err(thread_has_stopped())
    }

    #[inline]
    fn read(&mut self, index: usize, message: Message<'_>) -> Result<(), Fault> {
        while let Some(id) = self.reader.decoder.missing_schema(message) {
            self.fetch_schema(id)?;
        }
        let (partition, offset) = (&self.partitions[index], message.offset());
        if offset < partition.position.limit() {
            let chunk = self.chunk.get_or_insert_default();
            match self.reader.decoder.decode(message, &mut chunk.rows) {
                Ok(()) => chunk.ends.push((offset, chunk.rows.len())),
                Err(error) => {
                    let origin = Some(format!("{}:{offset}", partition.split));
                    let raw = message.payload().unwrap_or_default().to_vec();
                    chunk.unreadable = Some(Unreadable { error, origin, raw });
                }
            }
        }
        self.reach(index, offset + 1)
    }

    /// Waits for the registry for as long as it is down, and reads nothing meanwhile.
    #[cold]
    fn fetch_schema(&mut self, id: u32) -> Result<(), Fault> {
        self.send_chunk()?;
        let (registry, runtime) = self.reader.registry.as_ref().ok_or_else(thread_has_stopped)?;
        let files = self.retry_until_answered(|_| {
            let (registry, (answer, answered)) = (registry.clone(), std::sync::mpsc::channel());
            runtime.spawn(async move { answer.send(registry.fetch(id).await).ok() });
            answered.recv().map_err(|_| thread_has_stopped())?
        })?;
        self.reader.decoder.add_schema(id, files);
        Ok(())
    }

    /// Moves the position to `offset`, before which the partition has no more messages.
    #[inline]
    fn reach(&mut self, index: usize, offset: i64) -> Result<(), Fault> {
        let position = &mut self.partitions[index].position;
        position.offset = offset.min(position.limit());
        let chunk = self.chunk.get_or_insert_default();
        (chunk.partition, chunk.next_offset) = (index, position.offset);
        if position.has_ended() {
            self.stop_fetching(index)?;
        } else if chunk.unreadable.is_none() && chunk.rows.len() < CHUNK_BYTES {
            return Ok(());
        }
        self.send_chunk()
    }

    /// Fails unless each topic is still the one that its offsets belong to. An id never comes back,
    /// so all messages that were fetched before this call are then from the right topic.
    fn check_identities(&self) -> Result<(), Fault> {
        let open = self.partitions.iter().filter(|it| !it.position.has_ended());
        for (topic, earlier) in
            BTreeMap::from_iter(open.map(|it| (&it.topic, it.position.identity)))
        {
            let identity =
                self.retry_until_answered(|consumer| describe::identity(consumer.client(), topic))?;
            if let Some(change) = identity.change_since(earlier) {
                return Err(replaced(topic, change, self.reader.skips_gaps));
            }
        }
        Ok(())
    }

    /// Asks until there is an answer, or the task has gone.
    fn retry_until_answered<T>(
        &self,
        ask: impl Fn(&Consumer) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        loop {
            match ask(&self.reader.consumer) {
                Ok(answer) => return Ok(answer),
                // If the channel is full, the task has other work, and gets the fault at the next
                // attempt.
                Err(fault) => {
                    if let Err(TrySendError::Closed(_)) =
                        self.reader.events.try_send(Event::Fault(fault))
                    {
                        return Err(thread_has_stopped());
                    }
                }
            }
            std::thread::sleep(IDLE_POLL);
        }
    }

    /// Handles an offset that the broker does not have, as `on_gap` says.
    fn handle_gap(&mut self, index: usize, message: Message<'_>) -> Result<(), Fault> {
        self.send_chunk()?;
        let Partition { split, topic, number, position } = self.partitions[index].clone();
        let (low, high) = self.retry_until_answered(|consumer| {
            consumer.fetch_watermarks(&topic, number, REQUEST_TIMEOUT).map_err(|error| {
                consumer
                    .context()
                    .retry(&format!("find the offsets of {split}"), error_cause(&error))
            })
        })?;
        self.check_identities()?;
        let (gap, next) = match position.offset {
            offset if offset < low => (
                format!(
                    "offsets {offset} to {} of {split} were deleted before they were read",
                    low - 1
                ),
                low,
            ),
            offset if offset > high => (start_offsets::truncated(&split, offset, high), low),
            offset => (
                format!("{split} has changed under offset {offset}: {}", message.error_text()),
                offset,
            ),
        };
        if !self.reader.skips_gaps {
            return Err(start_offsets::gap_fault(&gap));
        }
        tracing::warn!("{gap}; going on from offset {next}");
        if position.offset > high && position.end.is_some() {
            let message = format!("{gap}, so its `until: end` cannot be reached; run it again");
            return Err(Fault::Fatal(message));
        }
        self.reach(index, next)?;
        if !self.partitions[index].position.has_ended() {
            self.stop_fetching(index)?;
            fetch(&self.reader.consumer, &self.partitions[index..=index])?;
        }
        Ok(())
    }

    /// Reports a consumer's error. librdkafka retries by itself, except after a message that it
    /// cannot unpack. It would skip such a message, so that error is fatal.
    fn report(
        &mut self,
        code: Code,
        index: Option<usize>,
        event: Message<'_>,
    ) -> Result<(), Fault> {
        let what = index.map_or("from Kafka".into(), |index| {
            let partition = &self.partitions[index];
            format!("{} at offset {}", partition.split, partition.position.offset)
        });
        let fault =
            self.reader.consumer.context().retry(&format!("read {what}"), event.error_text());
        if matches!(
            code,
            Code::BadMessage | Code::BadCompression | Code::NotImplemented | Code::Fatal
        ) {
            self.send_chunk()?;
            return Err(Fault::Fatal(fault.to_string()));
        }
        if self.last_error_at.is_none_or(|at| at.elapsed() > REQUEST_TIMEOUT) {
            self.last_error_at = Some(Instant::now());
            self.send(Event::Fault(fault))?;
        }
        Ok(())
    }

    fn stop_fetching(&self, index: usize) -> Result<(), Fault> {
        let (partition, mut list) = (&self.partitions[index], TopicPartitionList::new());
        list.add_partition(&partition.topic, partition.number);
        let stopped = self.reader.consumer.incremental_unassign(&list);
        stopped.map_err(|error| Fault::Fatal(format!("cannot leave {}: {error}", partition.split)))
    }

    fn send_chunk(&mut self) -> Result<(), Fault> {
        self.chunk.take().map_or(Ok(()), |chunk| self.send(Event::Chunk(chunk)))
    }

    fn send(&self, event: Event) -> Result<(), Fault> {
        self.reader.events.blocking_send(event).map_err(|_| thread_has_stopped())
    }
}

/// The fault for a topic that is replaced while it is read. Under `on_gap: skip` the task is
/// reopened, since the new topic may have other partitions.
pub fn replaced(topic: &str, change: TopicChange, skips_gaps: bool) -> Fault {
    if skips_gaps {
        Fault::Crashed(change.explain(topic))
    } else {
        start_offsets::replaced(topic, change)
    }
}

/// Starts fetching each of these partitions that has not reached its end.
pub fn fetch(consumer: &Consumer, partitions: &[Partition]) -> Result<(), Fault> {
    let mut list = TopicPartitionList::new();
    let added = partitions.iter().filter(|it| !it.position.has_ended()).try_for_each(|it| {
        list.add_partition_offset(&it.topic, it.number, Offset::Offset(it.position.offset))
    });
    let assigned = added.and_then(|()| match list.count() {
        0 => Ok(()),
        _ => consumer.incremental_assign(&list),
    });
    assigned.map_err(|error| Fault::Fatal(format!("cannot take up partitions: {error}")))
}

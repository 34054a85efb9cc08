//! Asks the brokers for the offsets of a topic's partitions.

use std::sync::Arc;

use gale_operator::Fault;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use super::Consumer;
use super::offset_metadata::OffsetMetadata;
use crate::client::{REQUEST_TIMEOUT, error_cause};
use crate::identity::TopicIdentity;

/// A topic's end offsets at one moment, as a reader of committed messages sees them.
#[derive(Clone, Debug, Default)]
pub struct EndOffsets {
    pub identity: TopicIdentity,
    /// The list is empty if there was no such topic.
    pub offsets: Vec<i64>,
}

/// Asks the brokers about the first `count` partitions of a topic.
#[derive(Clone, Copy)]
pub struct OffsetLookup<'a> {
    pub consumer: &'a Consumer,
    pub topic: &'a Arc<str>,
    pub count: i32,
}

/// A partition's offset in the group, and its metadata if Gale wrote any.
pub type Committed = Option<(i64, Option<OffsetMetadata>)>;

impl OffsetLookup<'_> {
    pub fn ends(&self, numbers: &[i32]) -> Result<Vec<i64>, Fault> {
        self.known_offsets(numbers, Offset::End)
    }

    pub fn beginnings(&self, numbers: &[i32]) -> Result<Vec<i64>, Fault> {
        self.known_offsets(numbers, Offset::Beginning)
    }

    /// The first offset in each partition whose message has this time or a later one.
    pub fn at_time(&self, numbers: &[i32], millis: i64) -> Result<Vec<Option<i64>>, Fault> {
        self.offsets(numbers, Offset::Offset(millis))
    }

    /// The group's committed offset for each partition of the topic.
    pub fn committed(&self, spout: &str) -> Result<Vec<Committed>, Fault> {
        self.ask_group(spout)
            .map_err(|error| self.retry("read the group's offsets", &error_cause(&error)))
    }

    /// Like `committed`, but a group that this user may not read counts as having no offsets.
    pub fn committed_if_allowed(&self, spout: &str) -> Result<Vec<Committed>, Fault> {
        self.ask_group(spout).or_else(|error| match error.rdkafka_error_code() {
            Some(Code::GroupAuthorizationFailed) => Ok(vec![None; self.count as usize]),
            _ => Err(self.retry("read the former group's offsets", &error_cause(&error))),
        })
    }

    fn known_offsets(&self, numbers: &[i32], which: Offset) -> Result<Vec<i64>, Fault> {
        let offsets: Option<_> = self.offsets(numbers, which)?.into_iter().collect();
        offsets.ok_or_else(|| self.retry("find the offsets", "a broker gave none"))
    }

    /// `which` is an end of each partition, or a time in milliseconds.
    fn offsets(&self, numbers: &[i32], which: Offset) -> Result<Vec<Option<i64>>, Fault> {
        let ask = || -> KafkaResult<_> {
            let mut list = TopicPartitionList::new();
            numbers.iter().try_for_each(|&it| list.add_partition_offset(self.topic, it, which))?;
            let list = self.consumer.offsets_for_times(list, REQUEST_TIMEOUT)?;
            self.answers(&list, numbers.iter().copied(), |offset, _| offset)
        };
        ask().map_err(|error| self.retry("find the offsets", &error_cause(&error)))
    }

    fn ask_group(&self, spout: &str) -> KafkaResult<Vec<Committed>> {
        let mut list = TopicPartitionList::new();
        list.add_partition_range(self.topic, 0, self.count - 1);
        let list = self.consumer.committed_offsets(list, REQUEST_TIMEOUT)?;
        self.answers(&list, 0..self.count, |offset, metadata| {
            (offset, OffsetMetadata::read(metadata, spout))
        })
    }

    fn answers<T>(
        &self,
        list: &TopicPartitionList,
        numbers: impl Iterator<Item = i32>,
        read: impl Fn(i64, &str) -> T,
    ) -> KafkaResult<Vec<Option<T>>> {
        let answer = |number| {
            let Some(entry) = list.find_partition(self.topic, number) else { return Ok(None) };
            entry.error().map(|()| match entry.offset() {
                Offset::Offset(offset) => Some(read(offset, entry.metadata())),
                _ => None,
            })
        };
        numbers.map(answer).collect()
    }

    fn retry(&self, doing: &str, error: &str) -> Fault {
        self.consumer.context().retry(&format!("{doing} of `{}`", self.topic), error)
    }
}

//! The commit marker, which says how many of a task's committables have been committed.
//!
//! The marker is kept as the offset of a consumer group named after the task's transactional id. An
//! offset can be part of a transaction, and needs no topic of Gale's own. This is a stored format.

use std::sync::Arc;

use gale_operator::Fault;
use gale_operator::units::format_time;
use gale_tuple::Time;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerGroupMetadata};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::committable::Committable;
use crate::client::{self, Context, REQUEST_TIMEOUT, error_cause};
use crate::connection::Connection;
use crate::thread_has_stopped;

/// Markers count from this offset. It is beyond the end of any partition, so no tool raises an
/// alarm about the group's lag.
const BASE: i64 = 1 << 52;

/// How long a marker can be trusted to exist. Brokers keep a group's offsets for 7 days by default,
/// and some for one day.
const LIFE_MICROS: i64 = 24 * 3600 * 1_000_000;

pub type Group = Arc<ConsumerGroupMetadata>;

/// The sequence number of the last committable that was committed, or 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct CommitMarker(pub i64);

impl CommitMarker {
    /// The offset to add to a transaction, to store this marker.
    pub fn offsets(self, topic: &str) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, 0, Offset::Offset(BASE + self.0)).map(|()| list)
    }
}

/// Reads the marker of the transactional id `writer`. All earlier producers with that id must have
/// been fenced.
pub fn fetch(
    connection: &Connection,
    writer: &str,
    topic: &str,
) -> Result<(Group, Option<CommitMarker>), Fault> {
    let mut config = connection.config(&[]);
    config.set("group.id", writer).set("enable.auto.commit", "false");
    // With `read_committed`, the broker does not answer while a transaction on the offset is still
    // being ended.
    config.set("isolation.level", "read_committed").remove("transactional.id");
    let consumer: BaseConsumer<Context> =
        client::create(connection, &config, (), BaseConsumer::client)?;
    let ask = || -> KafkaResult<_> {
        let list = consumer
            .committed_offsets(CommitMarker::default().offsets(topic)?, REQUEST_TIMEOUT * 2)?;
        let Some(entry) = list.find_partition(topic, 0) else { return Ok(None) };
        entry.error().map(|()| match entry.offset() {
            Offset::Offset(offset) => Some(CommitMarker(offset - BASE)),
            _ => None,
        })
    };
    let marker = ask().map_err(|error| {
        consumer.context().retry(&format!("read the group `{writer}`"), error_cause(&error))
    })?;
    Ok((Arc::new(consumer.group_metadata().ok_or_else(thread_has_stopped)?), marker))
}

/// The option `on_lost_marker`: what to do with a committable when no marker says whether it was
/// committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnLostMarker {
    Fail,
    Repeat,
    Skip,
}

impl OnLostMarker {
    pub const CHOICES: [(&str, Self); 3] =
        [("fail", Self::Fail), ("repeat", Self::Repeat), ("skip", Self::Skip)];

    /// Whether to write a committable that has `count` messages and whose marker is missing.
    pub fn writes(self, committable: &Committable<'_>, count: usize) -> Result<bool, Fault> {
        let Committable { writer, topic, staged_at, .. } = *committable;
        // A task that had yet to reach the brokers had no marker until its first commit.
        let is_recent = Time::now().0.saturating_sub(staged_at.0) < LIFE_MICROS;
        if !committable.had_marker && committable.sequence == 1 && is_recent {
            return Ok(true);
        }
        let doubt = format!(
            "cannot tell whether {count} messages from {} were committed to `{topic}`, because Kafka no \
             longer has the offset of the group `{writer}`",
            format_time(staged_at.0)
        );
        match self {
            Self::Fail => {
                return Err(Fault::Fatal(format!(
                    "{doubt}\n  help: it has expired, or went with its topic or cluster; look in the topic, \
                     and resume with `on_lost_marker: repeat` to write them or `skip` to leave them out"
                )));
            }
            Self::Repeat => tracing::warn!("{doubt}; writing them, as `on_lost_marker` says"),
            Self::Skip => tracing::warn!("{doubt}; leaving them out, as `on_lost_marker` says"),
        }
        Ok(self == Self::Repeat)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_first_committable_of_the_first_release_needs_no_marker() {
        let (staged_at, messages) = (Time::now(), &[][..]);
        let first = Committable {
            writer: "w",
            sequence: 1,
            topic: "t",
            staged_at,
            had_marker: false,
            messages,
        };
        assert_eq!(OnLostMarker::Fail.writes(&first, 1), Ok(true));
        for committable in [
            Committable { sequence: 2, ..first },
            Committable { staged_at: Time(staged_at.0 - LIFE_MICROS), ..first },
            Committable { had_marker: true, ..first },
        ] {
            assert!(matches!(OnLostMarker::Fail.writes(&committable, 1), Err(Fault::Fatal(_))));
        }
    }
}

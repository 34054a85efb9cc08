//! Which of a writer's pieces have been committed, kept as the offset of a group of its name.
//!
//! An offset can be part of a transaction, and needs no topic of Gale's own. It is a stored format.

use std::sync::Arc;

use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerGroupMetadata};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use gale_operator::Fault;

use crate::kafka::client::{self, Context, PATIENCE, brief};
use crate::kafka::connection::Connection;
use crate::kafka::thread_has_stopped;

/// Beyond the end of any partition, so that no tool raises an alarm about the group's lag.
const BASE: i64 = 1 << 52;

pub struct Marker {
    pub group: Arc<ConsumerGroupMetadata>,
    /// The last sequence that is committed, or 0.
    pub sequence: i64,
}

impl Marker {
    /// The writer's other producers must have been fenced.
    pub fn fetch(connection: &Connection, writer: &str, topic: &str) -> Result<Self, Fault> {
        let mut config = connection.config(&[]);
        config.set("group.id", writer).set("enable.auto.commit", "false");
        // So that the broker does not answer while a transaction on the offset is still being ended.
        config.set("isolation.level", "read_committed").remove("transactional.id");
        let consumer: BaseConsumer<Context> =
            client::create(connection, &config, (), BaseConsumer::client)?;
        let ask = || -> KafkaResult<_> {
            let list = consumer.committed_offsets(offsets(topic, 0)?, PATIENCE * 2)?;
            let entry = list.find_partition(topic, 0);
            entry.map(|entry| entry.error().map(|()| entry.offset())).transpose()
        };
        let sequence = match ask() {
            Ok(Some(Offset::Offset(offset))) => offset - BASE,
            Ok(_) => 0,
            Err(error) => {
                return Err(consumer
                    .context()
                    .retry(&format!("read the group `{writer}`"), brief(&error)));
            }
        };
        let group = consumer.group_metadata().ok_or_else(thread_has_stopped)?;
        Ok(Self { group: Arc::new(group), sequence })
    }
}

/// What to commit with the piece that has this sequence.
pub fn offsets(topic: &str, sequence: i64) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    list.add_partition_offset(topic, 0, Offset::Offset(BASE + sequence)).map(|()| list)
}

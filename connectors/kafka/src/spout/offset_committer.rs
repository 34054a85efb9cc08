//! The thread that commits offsets to the consumer group, once their tuples are safe.
//!
//! The offsets are for lag tools: a spout resumes from Gale's own positions. The exception is the
//! start of `start: latest`, which would be lost in a crash before Gale has saved it. Until then
//! each offset carries an [`OffsetMetadata::Start`], by which the next attempt knows to start
//! there.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use gale_operator::{Positions, Safety};
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use tokio::sync::oneshot;

use super::Consumer;
use super::offset_metadata::OffsetMetadata;
use super::position::{Position, parse_split};
use crate::client::error_cause;

const INTERVAL: Duration = Duration::from_secs(1);

/// Offsets that have not moved are committed again this often, or the brokers would let them expire.
const RENEWAL: Duration = Duration::from_secs(3600);

/// How long the end of a run waits for its commit.
const LAST_WAIT: Duration = Duration::from_secs(10);

/// Without checkpoints a task is not told when Nimbus has saved its positions, so it assumes so
/// after this long.
const SAVED_BY: Duration = Duration::from_secs(10);

pub type PositionsBySplit = BTreeMap<String, Position>;

/// Commits these offsets. With a `start_owner`, their metadata marks them as the start of that
/// spout.
pub fn commit(
    consumer: &Consumer,
    offsets: &PositionsBySplit,
    start_owner: Option<&str>,
) -> KafkaResult<()> {
    let mut list = TopicPartitionList::new();
    for (split, position) in offsets {
        let Some((topic, number)) = parse_split(split) else { continue };
        let mut entry = list.add_partition(topic, number);
        entry.set_offset(Offset::Offset(position.offset))?;
        entry.set_metadata(OffsetMetadata::write(position, start_owner));
    }
    if list.count() == 0 { Ok(()) } else { consumer.commit(&list, CommitMode::Sync) }
}

pub struct Request {
    offsets: PositionsBySplit,
    safety: Safety,
    /// This sender is dropped once the commit has been tried, which wakes the task.
    waiter: Option<oneshot::Sender<()>>,
}

/// The task's handle on the thread that commits offsets.
pub struct CommitHandle {
    requests: Sender<Request>,
    last: Option<(Positions, Safety)>,
}

impl CommitHandle {
    pub fn new() -> (Self, Receiver<Request>) {
        let (requests, received) = channel();
        (Self { requests, last: None }, received)
    }

    pub async fn confirm(&mut self, positions: &Positions, safety: Safety) {
        if self.last.as_ref().is_some_and(|last| (&last.0, last.1) == (positions, safety))
            || positions.is_empty()
        {
            return;
        }
        self.last = Some((positions.clone(), safety));
        let offsets =
            positions.iter().filter_map(|(at, it)| Some((at.clone(), Position::restore(it)?)));
        let (waiter, tried) = oneshot::channel();
        let waiter = (safety == Safety::Last).then_some(waiter);
        self.requests.send(Request { offsets: offsets.collect(), safety, waiter }).ok();
        if safety == Safety::Last && tokio::time::timeout(LAST_WAIT, tried).await.is_err() {
            tracing::warn!(
                "the last offsets were not committed to Kafka in time, so lag tools are behind"
            );
        }
    }
}

pub struct OffsetCommitter {
    pub consumer: Arc<Consumer>,
    pub group: String,
    /// The spout's name, for as long as its offsets must be marked as its start.
    pub start_owner: Option<String>,
    pub requests: Receiver<Request>,
}

impl OffsetCommitter {
    /// Requests pile up only while one commit is being tried, and the latest request replaces all
    /// earlier ones.
    pub fn run(mut self) {
        let (mut latest, mut first_request_at, mut is_failing) = (None::<Request>, None, false);
        let (mut is_committed, mut due) = (true, Instant::now());
        loop {
            let has_work = latest.is_some() && (!is_committed || self.start_owner.is_some());
            let wait =
                if has_work { due.saturating_duration_since(Instant::now()) } else { RENEWAL };
            match self.requests.recv_timeout(wait) {
                Ok(request) => {
                    latest = self.requests.try_iter().last().or(Some(request));
                    is_committed = false;
                }
                Err(RecvTimeoutError::Timeout) => is_committed &= has_work,
                Err(RecvTimeoutError::Disconnected) => return,
            }
            let Some(request) = &mut latest else { continue };
            let since = first_request_at.get_or_insert_with(Instant::now);
            if request.safety != Safety::Acked || since.elapsed() > SAVED_BY {
                is_committed &= self.start_owner.take().is_none();
            }
            if request.waiter.is_none() && Instant::now() < due {
                continue;
            }
            if !is_committed {
                let result = commit(&self.consumer, &request.offsets, self.start_owner.as_deref());
                if let (Err(error), false) = (&result, is_failing) {
                    let (group, cause) = (&self.group, error_cause(error));
                    tracing::warn!(
                        "cannot commit offsets to the group `{group}`, so lag tools are behind: {cause}"
                    );
                }
                (is_committed, is_failing) = (result.is_ok(), result.is_err());
            }
            (request.waiter, due) = (None, Instant::now() + INTERVAL);
        }
    }
}

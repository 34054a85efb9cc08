//! Works out a task's consumer lag: how far it is behind the ends of its partitions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use gale_operator::CaughtUp;

use super::Consumer;
use super::offset_lookup::OffsetLookup;
use super::position::Partition;

/// The discovery thread asks once a second, so a broker whose last answer is older than this is
/// unreachable.
const STALE: Duration = Duration::from_secs(3);

/// The end offset of each of a task's partitions when the brokers were last asked, by topic and
/// number.
#[derive(Clone, Default)]
pub struct LatestEnds(Arc<Mutex<ByTopic>>);

type ByTopic = BTreeMap<Arc<str>, BTreeMap<i32, LatestEnd>>;

#[derive(Clone, Copy)]
struct LatestEnd {
    offset: i64,
    /// When the request was sent that returned this offset.
    asked: Option<Instant>,
}

impl LatestEnds {
    pub fn add(&self, partitions: &[Partition]) {
        for Partition { topic, number, position, .. } in partitions {
            let end = LatestEnd { offset: position.offset, asked: None };
            self.lock().entry(topic.clone()).or_default().insert(*number, end);
        }
    }

    /// Asks the brokers for the end offsets. If they do not answer, the last offsets are kept.
    pub fn refresh(&self, consumer: &Consumer) {
        let known = self.lock().clone();
        for (topic, ends) in known {
            let (numbers, asked) = (Vec::from_iter(ends.into_keys()), Some(Instant::now()));
            if let Ok(ends) = (OffsetLookup { consumer, topic: &topic, count: 0 }).ends(&numbers) {
                let ends = ends.into_iter().map(|offset| LatestEnd { offset, asked });
                self.lock().insert(topic, numbers.into_iter().zip(ends).collect());
            }
        }
    }

    pub fn lag(&self, partitions: &[Partition]) -> u64 {
        let ends = self.lock();
        let behind = |Partition { topic, number, position, .. }: &Partition| {
            let end = position.end.map(|end| end.offset);
            let end = end.or_else(|| Some(ends.get(topic)?.get(number)?.offset))?;
            u64::try_from(end - position.offset).ok()
        };
        partitions.iter().filter_map(behind).sum()
    }

    pub fn caught_up(&self, Partition { topic, number, position, .. }: &Partition) -> CaughtUp {
        let end = self.lock().get(topic).and_then(|ends| ends.get(number).copied());
        let asked = end.filter(|end| end.offset <= position.offset).and_then(|end| end.asked);
        asked.filter(|asked| asked.elapsed() < STALE).map_or(CaughtUp::No, CaughtUp::At)
    }

    fn lock(&self) -> MutexGuard<'_, ByTopic> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

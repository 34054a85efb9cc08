//! How far a task is behind the brokers.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Consumer;
use super::place::Partition;
use super::survey::Survey;

/// Where each of a task's partitions ended when its scout last asked, by topic and number.
#[derive(Clone, Default)]
pub struct LatestEnds(Arc<Mutex<ByTopic>>);

type ByTopic = BTreeMap<Arc<str>, BTreeMap<i32, i64>>;

impl LatestEnds {
    pub fn add(&self, partitions: &[Partition]) {
        for Partition { topic, number, place, .. } in partitions {
            self.lock().entry(topic.clone()).or_default().insert(*number, place.offset);
        }
    }

    /// Asks the brokers. If they do not answer, the last figures stand.
    pub fn refresh(&self, consumer: &Consumer) {
        let known = self.lock().clone();
        for (topic, ends) in known {
            let numbers = Vec::from_iter(ends.into_keys());
            if let Ok(ends) = (Survey { consumer, topic: &topic, count: 0 }).ends(&numbers) {
                self.lock().insert(topic, numbers.into_iter().zip(ends).collect());
            }
        }
    }

    pub fn lag(&self, partitions: &[Partition]) -> u64 {
        let ends = self.lock();
        let behind = |Partition { topic, number, place, .. }: &Partition| {
            let end = place.end.or_else(|| ends.get(topic)?.get(number).copied())?;
            u64::try_from(end - place.offset).ok()
        };
        partitions.iter().filter_map(behind).sum()
    }

    fn lock(&self) -> MutexGuard<'_, ByTopic> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

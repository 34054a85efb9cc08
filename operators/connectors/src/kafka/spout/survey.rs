//! Works out where each partition of a topic starts and ends.

use std::sync::Arc;

use gale_operator::Fault;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

use super::committer::read_note;
use super::place::Place;
use super::{Consumer, Start};
use crate::kafka::client::{PATIENCE, brief};

/// Where a topic's partitions ended at one moment. A reader of committed messages sees no further.
#[derive(Clone, Debug)]
pub struct Ends(pub Vec<i64>);

/// Asks the brokers about the first `count` partitions of a topic.
pub struct Survey<'a> {
    pub consumer: &'a Consumer,
    pub topic: &'a Arc<str>,
    pub count: i32,
}

/// A partition's offset in the group, and the partitions that its note counts.
type Committed = Option<(i64, Option<i32>)>;

impl Survey<'_> {
    pub fn ends(&self, numbers: &[i32]) -> Result<Vec<i64>, Fault> {
        self.known_offsets(numbers, Offset::End)
    }

    pub fn beginnings(&self, numbers: &[i32]) -> Result<Vec<i64>, Fault> {
        self.known_offsets(numbers, Offset::Beginning)
    }

    /// The places of these partitions, but for any that came after the end was fixed. `early` is
    /// what was seen when the task opened.
    pub fn places(
        &self,
        own: &[i32],
        saved: &[(i32, Place)],
        (start, has_end): (Start, bool),
        early: Option<&Ends>,
        spout: &str,
    ) -> Result<Vec<(i32, Place)>, Fault> {
        let saved_of = |number| saved.iter().find(|(it, _)| *it == number).map(|(_, place)| *place);
        let is_whole = |place: Place| !has_end || place.end.is_some();
        let unknown = own.iter().copied().filter(|&it| !saved_of(it).is_some_and(is_whole));
        let unknown: Vec<i32> = unknown.collect();
        let kept =
            own.iter().filter_map(|&it| Some((it, saved_of(it).filter(|it| is_whole(*it))?)));
        let kept =
            kept.map(|(it, place)| (it, Place { end: place.end.filter(|_| has_end), ..place }));
        let mut places: Vec<_> = kept.collect();
        if unknown.is_empty() {
            return Ok(places);
        }

        let (lows, highs) = (self.beginnings(&unknown)?, self.ends(&unknown)?);
        let by_time = match start {
            Start::Time(millis) => self.offsets(&unknown, Offset::Offset(millis))?,
            _ => vec![None; unknown.len()],
        };
        let committed = match start {
            Start::Latest | Start::Committed { .. } => self.committed(spout)?,
            _ => vec![None; self.count as usize],
        };
        let partitions = (saved.first().map(|(_, place)| place.partitions))
            .or_else(|| committed.iter().find_map(|it| it.as_ref()?.1))
            .unwrap_or(early.map_or(self.count, |ends| ends.0.len() as i32));
        let is_end_fixed = has_end && saved.iter().any(|(_, place)| place.end.is_some());
        for (index, number) in unknown.into_iter().enumerate() {
            let (low, is_new) = (lows[index], number >= partitions);
            let high = early.and_then(|it| it.0.get(number as usize)).unwrap_or(&highs[index]);
            let offset = match (saved_of(number), start, committed[number as usize]) {
                (Some(place), ..) => place.offset,
                _ if is_new && is_end_fixed => continue,
                (_, Start::Committed { .. }, Some((offset, _))) => offset,
                _ if is_new => low,
                (_, Start::Latest, Some((offset, Some(_)))) => offset,
                (_, Start::Latest | Start::Committed { or_latest: true }, _) => *high,
                (_, Start::Earliest | Start::Committed { or_latest: false }, _) => low,
                (_, Start::Time(_), _) => by_time[index].unwrap_or(*high),
            };
            places.push((number, Place { offset, end: has_end.then_some(*high), partitions }));
        }
        Ok(places)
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
            let list = self.consumer.offsets_for_times(list, PATIENCE)?;
            self.answers(&list, numbers.iter().copied(), |offset, _| offset)
        };
        ask().map_err(|error| self.retry("find the offsets", &brief(&error)))
    }

    /// For each partition of the topic.
    fn committed(&self, spout: &str) -> Result<Vec<Committed>, Fault> {
        let ask = || -> KafkaResult<_> {
            let mut list = TopicPartitionList::new();
            list.add_partition_range(self.topic, 0, self.count - 1);
            let list = self.consumer.committed_offsets(list, PATIENCE)?;
            self.answers(&list, 0..self.count, |offset, note| (offset, read_note(note, spout)))
        };
        ask().map_err(|error| self.retry("read the group's offsets", &brief(&error)))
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

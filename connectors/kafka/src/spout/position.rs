//! How far a partition has been read, and the form in which that position is stored.

use std::sync::Arc;

use gale_operator::{Fault, Positions};
use gale_tuple::Value;

use crate::identity::TopicIdentity;

/// One partition, which is one split of the spout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// The split's name, which is `topic/number`.
    pub split: Arc<str>,
    pub topic: Arc<str>,
    pub number: i32,
    pub position: Position,
}

impl Partition {
    pub fn new(topic: &Arc<str>, number: i32, position: Position) -> Self {
        Self { split: split_of(topic, number).into(), topic: topic.clone(), number, position }
    }
}

pub fn split_of(topic: &str, number: i32) -> String {
    format!("{topic}/{number}")
}

/// A split's topic and partition.
pub fn parse_split(split: &str) -> Option<(&str, i32)> {
    let (topic, number) = split.rsplit_once('/')?;
    Some((topic, number.parse().ok()?))
}

/// How far one partition has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The offset of the next message to read.
    pub offset: i64,
    /// Present under `until: end`.
    pub end: Option<End>,
    /// How many partitions the topic had at the start. Any others are read from their beginning.
    pub partitions: i32,
    /// The topic that `offset` belongs to.
    pub identity: TopicIdentity,
}

/// Where one run stops under `until: end`. The end holds through that run's crashes and rebalances,
/// and for no other run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct End {
    pub offset: i64,
    pub run: u64,
    /// How many partitions the topic had when the run began. Any others are left to the next run.
    pub partitions: i32,
}

impl Position {
    /// The first offset that is not to be read.
    pub fn limit(&self) -> i64 {
        self.end.map_or(i64::MAX, |end| end.offset)
    }

    pub fn has_ended(&self) -> bool {
        self.offset >= self.limit()
    }

    /// The position in its stored format. Version 2 added the keys `id` and `run`, which version
    /// 1's reader ignores, so tasks can move between workers while a cluster is upgraded.
    pub fn save(self) -> Value {
        let mut entries = vec![
            ("offset".into(), self.offset.into()),
            ("partitions".into(), Value::Int(self.partitions.into())),
            ("id".into(), Value::Bytes(self.identity.to_bytes())),
        ];
        if let Some(End { offset, run, partitions }) = self.end {
            let run = Value::List(vec![run.cast_signed().into(), Value::Int(partitions.into())]);
            entries.extend([("end".into(), offset.into()), ("run".into(), run)]);
        }
        Value::Map(entries)
    }

    pub fn restore(saved: &Value) -> Option<Self> {
        let number = |key| saved.get(key).and_then(Value::as_int).filter(|it| *it >= 0);
        let partitions = number("partitions")?.try_into().ok()?;
        let identity = match saved.get("id") {
            None => TopicIdentity::default(),
            Some(Value::Bytes(bytes)) => TopicIdentity::from_bytes(bytes)?,
            Some(_) => return None,
        };
        // A run that the first release began has the id 0.
        let (run, at_start) = match saved.get("run").map(Value::as_list) {
            None => (0, partitions),
            Some(Some([Value::Int(run), Value::Int(count)])) => {
                (run.cast_unsigned(), (*count).try_into().ok()?)
            }
            Some(_) => return None,
        };
        let end = number("end").map(|offset| End { offset, run, partitions: at_start });
        Some(Self { offset: number("offset")?, end, partitions, identity })
    }
}

/// The name of the split which records that a topic did not exist at the start, so that all its
/// messages are new. The name is a stored format.
pub fn absence_of(topic: &str) -> String {
    format!("{topic}/none")
}

/// The name of the split which records the moment, in Unix milliseconds, that `start: latest`
/// stands for. The moment applies to partitions that the spout had not reached when it stopped. The
/// name is a stored format.
pub fn start_time_of(topic: &str) -> String {
    format!("{topic}/since")
}

/// The saved positions of one topic, by partition.
pub fn of_topic(saved: &Positions, wanted: &str) -> Result<Vec<(i32, Position)>, Fault> {
    let own = saved.iter().filter_map(|(split, value)| {
        let (_, number) = parse_split(split).filter(|(topic, _)| *topic == wanted)?;
        let damaged = || format!("the saved position of {split} is damaged; start afresh");
        Some(Position::restore(value).map(|it| (number, it)).ok_or_else(|| Fault::Fatal(damaged())))
    });
    own.collect()
}

#[cfg(test)]
mod tests {
    use gale_tuple::{Encode, Reader};

    use super::*;

    #[test]
    fn a_position_of_version_1_is_read() {
        let saved =
            |end| Value::map([("offset", 7.into()), ("end", end), ("partitions", 3.into())]);
        let end = Some(End { offset: 9, run: 0, partitions: 3 });
        let position =
            Position { offset: 7, end, partitions: 3, identity: TopicIdentity::default() };
        let all = Positions::from([("a.b/2".into(), saved(9.into())), ("c/0".into(), Value::Null)]);
        assert_eq!(of_topic(&all, "a.b"), Ok(vec![(2, position)]));
        assert!(of_topic(&all, "c").unwrap_err().to_string().contains("c/0 is damaged"));
        assert_eq!(
            Position::restore(&saved(Value::Null)),
            Some(Position { end: None, ..position })
        );
    }

    #[test]
    fn a_position_of_version_2_is_read_as_it_was_written() {
        let stored =
            b"\x85\xa6offset\x07\xaapartitions\x03\xa2id\xc4\x0c\0\0\0\x0a\0\0\0\0\0\0\0\x0b\
                       \xa3end\x09\xa3run\x92\xff\x04";
        let end = Some(End { offset: 9, run: u64::MAX, partitions: 4 });
        let identity = TopicIdentity::parse("a-b").unwrap();
        let (position, mut written) =
            (Position { offset: 7, end, partitions: 3, identity }, Vec::new());
        position.save().encode(&mut written);
        assert_eq!(written, stored);
        assert_eq!(Position::restore(&Reader::new(stored).read().unwrap()), Some(position));
        let endless = Position { end: None, ..position };
        assert_eq!(Position::restore(&endless.save()), Some(endless));
    }
}

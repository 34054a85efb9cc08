//! How far a partition has been read, in a form that can be saved.

use std::sync::Arc;

use gale_operator::{Fault, Positions};
use gale_tuple::Value;

/// One split.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// `topic/number`.
    pub split: Arc<str>,
    pub topic: Arc<str>,
    pub number: i32,
    pub place: Place,
}

impl Partition {
    pub fn new(topic: &Arc<str>, number: i32, place: Place) -> Self {
        Self { split: split_of(topic, number).into(), topic: topic.clone(), number, place }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Of the next message to read.
    pub offset: i64,
    /// The offset at which to stop, under `until: end`.
    pub end: Option<i64>,
    /// How many partitions the topic had at the start. Any others are read from their beginning.
    pub partitions: i32,
}

impl Place {
    pub fn has_ended(self) -> bool {
        self.end.is_some_and(|end| self.offset >= end)
    }

    /// It is a stored format.
    pub fn save(self) -> Value {
        Value::map([
            ("offset", self.offset.into()),
            ("end", self.end.into()),
            ("partitions", Value::Int(self.partitions.into())),
        ])
    }

    pub fn restore(saved: &Value) -> Option<Self> {
        let number = |key| saved.get(key).and_then(Value::as_int).filter(|it| *it >= 0);
        let partitions = number("partitions")?.try_into().ok()?;
        Some(Self { offset: number("offset")?, end: number("end"), partitions })
    }
}

/// The split that says a topic had no partitions at the start, so that all its messages are new.
/// It is a stored format.
pub fn absence_of(topic: &str) -> String {
    format!("{topic}/none")
}

/// The saved places of one topic, by partition.
pub fn of_topic(saved: &Positions, wanted: &str) -> Result<Vec<(i32, Place)>, Fault> {
    let own = saved.iter().filter_map(|(split, value)| {
        let (_, number) = parse_split(split).filter(|(topic, _)| *topic == wanted)?;
        let damaged = || format!("the saved position of {split} is damaged; start afresh");
        Some(Place::restore(value).map(|it| (number, it)).ok_or_else(|| Fault::Fatal(damaged())))
    });
    own.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_saved_as_it_was_in_the_first_release() {
        let place = Place { offset: 7, end: Some(9), partitions: 3 };
        let saved = Value::map([("offset", 7.into()), ("end", 9.into()), ("partitions", 3.into())]);
        assert_eq!(place.save(), saved);
        let all = Positions::from([("a.b/2".into(), saved), ("c/0".into(), Value::Null)]);
        assert_eq!(of_topic(&all, "a.b"), Ok(vec![(2, place)]));
        assert!(of_topic(&all, "c").unwrap_err().to_string().contains("c/0 is damaged"));
        let endless = Place { end: None, ..place };
        assert_eq!(Place::restore(&endless.save()), Some(endless));
    }
}

//! The types that the value of a key can have, and how each is read.

use std::ops::RangeInclusive;

use gale_operator::units;

use crate::mapping::Mapping;

/// A type whose values are parsed from one YAML scalar.
pub trait Scalar {
    type Value;

    /// Returns `None` if `key` is absent, or if its value is wrong, which is then reported.
    fn read(&self, map: &mut Mapping<'_>, key: &'static str) -> Option<Self::Value>;
}

/// Text. The parser takes any scalar as text; the variants say what the schema accepts.
#[derive(Clone, Copy)]
pub enum Text {
    AnyScalar,
    String,
    StringOrNull,
    BuiltInName,
}

/// A list of texts, or one text alone.
#[derive(Clone, Copy)]
pub struct Texts;

/// A map or a list that has a reader of its own. It holds the name of the value's definition in
/// the schema.
#[derive(Clone, Copy)]
pub struct Nested(#[cfg_attr(not(test), allow(dead_code))] pub &'static str);

/// A whole number within a range.
pub struct Number(pub RangeInclusive<u32>);

impl Scalar for Number {
    type Value = u32;

    fn read(&self, map: &mut Mapping<'_>, key: &'static str) -> Option<u32> {
        map.number(key, self.0.clone())
    }
}

/// A number of bytes within a range, written with a unit.
pub struct Size(pub RangeInclusive<u64>);

impl Scalar for Size {
    type Value = u64;

    fn read(&self, map: &mut Mapping<'_>, key: &'static str) -> Option<u64> {
        map.size(key, self.0.clone())
    }
}

/// A number that is 0 or more.
pub struct Tolerance;

impl Scalar for Tolerance {
    type Value = f64;

    fn read(&self, map: &mut Mapping<'_>, key: &'static str) -> Option<f64> {
        map.scalar(key, "a number such as `0.001`", |text| {
            text.parse().ok().filter(|it| (0.0..f64::INFINITY).contains(it))
        })
    }
}

/// A length of time above zero, which is read as microseconds.
pub struct Duration;

impl Scalar for Duration {
    type Value = u64;

    fn read(&self, map: &mut Mapping<'_>, key: &'static str) -> Option<u64> {
        map.duration(key)
    }
}

/// A length of time that may be zero, in microseconds, or a `word` for no limit, read as `None`.
pub struct DurationOr {
    pub word: &'static str,
    /// The times that a diagnostic suggests.
    pub examples: &'static str,
}

impl Scalar for DurationOr {
    type Value = Option<u64>;

    fn read(&self, map: &mut Mapping<'_>, key: &'static str) -> Option<Option<u64>> {
        let expected = format!("a time such as {}, or `{}`", self.examples, self.word);
        map.scalar(key, &expected, |text| match text {
            _ if text == self.word => Some(None),
            "0" => Some(Some(0)),
            _ => units::parse_duration(text)?.as_micros().try_into().ok().map(Some),
        })
    }
}

/// One of a fixed list of words, each with the value that it stands for.
pub struct Choice<T>(pub fn() -> Vec<(&'static str, T)>);

impl<T: Copy> Scalar for Choice<T> {
    type Value = T;

    fn read(&self, map: &mut Mapping<'_>, key: &'static str) -> Option<T> {
        map.choice(key, &self.0())
    }
}

/// `true` or `false`. The variants say whether the schema accepts a variable too.
pub enum Flag {
    OrVariable,
    Literal,
}

impl Scalar for Flag {
    type Value = bool;

    fn read(&self, map: &mut Mapping<'_>, key: &'static str) -> Option<bool> {
        map.choice(key, &[("true", true), ("false", false)])
    }
}

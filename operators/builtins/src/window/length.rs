//! A window's `size`, `slide` and `offset`, as they are written.

use gale_operator::units::parse_span;
use gale_tuple::Value;
use jiff::Span;

use super::months::MONTH;
use crate::time::duration::{micros, micros_from_zero};

/// More tuples than a key will ever have.
pub const ALL: i64 = 1 << 60;

const MAX_MONTHS: i64 = 1200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    Micros(i64),
    /// A length in microseconds that was written in weeks alone. Such windows start on Monday.
    Weeks(i64),
    Months(i64),
    Tuples(i64),
}

impl Length {
    pub fn read(value: &Value) -> Option<Self> {
        // A variable whose default is a time gives a number as text.
        if let Some(count) = value.as_int().or_else(|| value.as_str()?.parse().ok()) {
            return (1..=0xffff_ffff).contains(&count).then_some(Self::Tuples(count));
        }
        let span = parse_span(value.as_str()?)?;
        match months_of(span) {
            Some(months) => (months > 0).then_some(Self::Months(months)),
            None if span.weeks(0).is_zero() => micros(value).map(Self::Weeks),
            None => micros(value).map(Self::Micros),
        }
    }

    /// Reads an `offset`, which may be 0 or negative.
    pub fn read_offset(value: &Value) -> Option<Self> {
        if let Some(months) = value.as_str().and_then(parse_span).and_then(months_of) {
            return Some(Self::Months(months));
        }
        match value.as_str().and_then(|text| text.trim().strip_prefix('-')) {
            Some(text) => micros_from_zero(&text.into()).map(|it| Self::Micros(-it)),
            None => micros_from_zero(value).map(Self::Micros),
        }
    }

    /// The length in the unit that windows are laid out in: microseconds, or tuples.
    pub fn on_scale(self) -> i64 {
        match self {
            Self::Micros(length) | Self::Weeks(length) | Self::Tuples(length) => length,
            Self::Months(months) => months * MONTH,
        }
    }

    pub fn has_scale_of(self, other: Self) -> bool {
        let scale = |length| (matches!(length, Self::Months(_)), matches!(length, Self::Tuples(_)));
        scale(self) == scale(other)
    }
}

/// The number of months in a span that has nothing but months and years.
fn months_of(span: Span) -> Option<i64> {
    let months = i64::from(span.get_years()) * 12 + i64::from(span.get_months());
    ((1..=MAX_MONTHS).contains(&months.abs()) && span.years(0).months(0).is_zero())
        .then_some(months)
}

//! A scale on which calendar months are all of one length, so that they can be laid out as a grid.

use std::ops::Range;

use jiff::Span;
use jiff::civil::{Date, date};

const DAY: i64 = 86_400_000_000;

/// The length of every month on the scale. A shorter month leaves its last days unused.
pub const MONTH: i64 = 31 * DAY;

/// The calendar repeats every 400 years, which lets this module go beyond the years that `jiff`
/// knows.
const CYCLE_DAYS: i64 = 146_097;
const CYCLE_MONTHS: i64 = 4800;

const EPOCH: Date = date(1970, 1, 1);

#[derive(Debug)]
pub struct Months {
    /// The month that is at 0 on the scale, counted from January 1970.
    first: i64,
    /// The month last asked about, and its local times.
    last: (i64, Range<i64>),
}

impl Months {
    pub fn starting_at(first: i64) -> Self {
        Self { first, last: (0, 0..0) }
    }

    pub fn first(&self) -> i64 {
        self.first
    }

    /// Converts a local time to the scale.
    #[inline]
    pub fn scale_time(&mut self, local: i64) -> i64 {
        if !self.last.1.contains(&local) {
            let month = month_of(local);
            self.last = (month, start_of(month)..start_of(month + 1));
        }
        (self.last.0 - self.first) * MONTH + (local - self.last.1.start)
    }

    /// The first local time that is at or after this point on the scale.
    pub fn local(&self, scaled: i64) -> i64 {
        let month = scaled.div_euclid(MONTH) + self.first;
        (start_of(month) + scaled.rem_euclid(MONTH)).min(start_of(month + 1))
    }
}

fn month_of(local: i64) -> i64 {
    let day = local.div_euclid(DAY);
    let date = EPOCH.saturating_add(Span::new().days(day.rem_euclid(CYCLE_DAYS)));
    let in_cycle = i64::from(date.year() - EPOCH.year()) * 12 + i64::from(date.month() - 1);
    day.div_euclid(CYCLE_DAYS) * CYCLE_MONTHS + in_cycle
}

fn start_of(month: i64) -> i64 {
    let date = EPOCH.saturating_add(Span::new().months(month.rem_euclid(CYCLE_MONTHS)));
    let in_cycle = date.duration_since(EPOCH).as_micros() as i64;
    month.div_euclid(CYCLE_MONTHS) * CYCLE_DAYS * DAY + in_cycle
}

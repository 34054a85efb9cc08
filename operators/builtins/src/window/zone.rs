//! Converts between instants and the local time in which windows are aligned.

use std::ops::Range;

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::assigner::{TIME_LIMIT, WindowAssigner};
use super::months::Months;
use crate::time::duration::seconds;

const HOUR: i64 = 3_600_000_000;

/// The start of 2024. Windows that need only a fixed offset read their zone's offset at this time.
const SOME_TIME: i64 = 1_704_067_200_000_000;

/// The instants that `jiff` can look up, short of the years -9999 and 9999. Beyond them a zone
/// keeps its last offset.
const KNOWN: Range<i64> = -370_000_000_000_000_000..253_000_000_000_000_000;

/// A wall clock that never goes back: through an hour that comes twice, it stands still the second
/// time. So a day is from midnight to midnight, with 23 or 25 hours if need be.
#[derive(Debug)]
pub struct Zone {
    /// The zone's rules, or `None` if its offset is fixed.
    rules: Option<TimeZone>,
    /// A cache of the last lookup: a range of instants, their offset, and the local time that the
    /// clock had reached before that range.
    span: Range<i64>,
    offset: i64,
    floor: i64,
    /// How long after the usual local times windows start.
    pub shift: i64,
    /// Present for windows of calendar months.
    pub months: Option<Months>,
}

impl Zone {
    pub fn new(zone: Option<TimeZone>, assigner: WindowAssigner, months: Option<Months>) -> Self {
        let (span, floor) = (i64::MIN..i64::MAX, i64::MIN);
        let utc = Self { rules: None, span, offset: 0, floor, shift: 0, months };
        let (Some(zone), WindowAssigner::Sliding { size, slide }) = (zone, assigner) else {
            return utc;
        };
        // In this case daylight saving moves the clock by whole slides, so windows can keep their
        // length.
        if zone.to_fixed_offset().is_ok() || (HOUR % slide == 0 && size < 24 * HOUR) {
            let offset = micros(zone.to_offset(timestamp(SOME_TIME)));
            return Self {
                offset: if utc.months.is_some() { offset } else { offset.rem_euclid(slide) },
                ..utc
            };
        }
        Self { rules: Some(zone), span: 0..0, ..utc }
    }

    /// Describes how the alignment differs from UTC, for the state shape.
    pub fn shape_parts(&self) -> impl Iterator<Item = String> {
        let zone = match &self.rules {
            Some(zone) => zone.iana_name().map(Into::into),
            None => (self.offset != 0).then(|| format!("offset {}s", self.offset / 1_000_000)),
        };
        let shift = (self.shift != 0).then(|| format!("starting {} later", seconds(self.shift)));
        let first = self.months.as_ref().map(Months::first).filter(|first| *first != 0);
        [zone, shift, first.map(|it| format!("starting {it} months later"))].into_iter().flatten()
    }

    /// The local time at this instant.
    #[inline]
    pub fn local_time(&mut self, instant: i64) -> i64 {
        let instant = instant.clamp(-2 * TIME_LIMIT, 2 * TIME_LIMIT);
        if !self.span.contains(&instant) {
            self.look_up(instant);
        }
        let local = (instant + self.offset).max(self.floor) - self.shift;
        self.months.as_mut().map_or(local, |months| months.scale_time(local))
    }

    /// The first instant at which the local time is at least `local`.
    pub fn instant_of(&self, local: i64) -> i64 {
        let local = self.months.as_ref().map_or(local, |it| it.local(local)) + self.shift;
        let Some(zone) = &self.rules else { return local - self.offset };
        match zone.to_ambiguous_timestamp(Offset::UTC.to_datetime(timestamp(local))).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Fold { before: offset, .. } => local - micros(offset),
            AmbiguousOffset::Gap { after, .. } => {
                let change = zone.following(timestamp(local - micros(after))).next();
                change.map_or(local - micros(after), |it| it.timestamp().as_microsecond())
            }
        }
    }

    #[cold]
    fn look_up(&mut self, instant: i64) {
        let Some(zone) = &self.rules else { return };
        let (at, second) = (timestamp(instant), SignedDuration::from_secs(1));
        let from = zone.preceding(at + second).next().map(|change| change.timestamp());
        let until = zone.following(at).next().map(|change| change.timestamp().as_microsecond());
        self.span = from.map_or(i64::MIN, |it| it.as_microsecond())..until.unwrap_or(i64::MAX);
        self.offset = micros(zone.to_offset(at));
        self.floor = from
            .map_or(i64::MIN, |it| it.as_microsecond() + micros(zone.to_offset(it - second)) - 1);
    }
}

/// Rounds down to a whole second, since zones change only on whole seconds.
fn timestamp(micros: i64) -> Timestamp {
    Timestamp::from_second(micros.clamp(KNOWN.start, KNOWN.end).div_euclid(1_000_000))
        .unwrap_or_default()
}

fn micros(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1_000_000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_lies_between_the_instants_of_the_readings_around_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        for name in ["America/New_York", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"]
        {
            let rules = TimeZone::get(name).unwrap();
            let changes: Vec<_> = rules
                .following(timestamp(0))
                .take(150)
                .map(|it| it.timestamp().as_microsecond())
                .collect();
            let months = name.starts_with("America").then(|| Months::starting_at(3));
            let zone = Zone::new(
                Some(rules),
                WindowAssigner::Sliding { size: 24 * HOUR, slide: HOUR },
                months,
            );
            let mut zone = Zone { shift: rng.i64(-30..30) * HOUR, ..zone };
            for near in changes.into_iter().chain([TIME_LIMIT, -TIME_LIMIT]) {
                for _ in 0..40 {
                    let instant = near + rng.i64(-8..8) * HOUR / 4 + rng.i64(-1..2);
                    let local = zone.local_time(instant);
                    assert!(
                        (zone.instant_of(local)..zone.instant_of(local + 1)).contains(&instant),
                        "{name} {instant}"
                    );
                }
            }
        }
    }
}

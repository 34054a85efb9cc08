//! Every time as text, and back.
//!
//! A tuple's time is any 64-bit count of microseconds, but jiff's `Timestamp` ends on 30 December
//! 9999, a day before the date that databases use for "no end". The calendar repeats every 400
//! years, so a time beyond jiff's is moved by whole cycles and only its year is put right.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

const CYCLE_YEARS: i32 = 400;
const CYCLE_MICROS: i64 = 146_097 * 86_400_000_000;

/// A far time is moved to this many cycles from 1970, where no zone's rules change any more.
const FAR_CYCLES: i64 = 19;

/// RFC 3339 in UTC. A year outside 0 to 9999 has a sign and six digits, as in ISO 8601.
pub fn format(micros: i64) -> impl fmt::Display {
    fmt::from_fn(move |f| match Timestamp::from_microsecond(micros) {
        Ok(time) => write!(f, "{time}"),
        Err(_) => {
            let (year, clock) = to_civil(micros, &TimeZone::UTC);
            let (month, day, time) = (clock.month(), clock.day(), clock.time());
            match year {
                0..=9999 => write!(f, "{year:04}-{month:02}-{day:02}T{time}Z"),
                _ => write!(f, "{year:+07}-{month:02}-{day:02}T{time}Z"),
            }
        }
    })
}

/// Reads ISO 8601 that names its offset or its zone, as everything that [`format`] writes does.
pub fn parse(text: &str) -> Option<i64> {
    parse_in(text, None)
}

/// Reads ISO 8601, where a time that names no offset is in `zone`, and a date is its midnight.
pub fn parse_in(text: &str, zone: Option<&TimeZone>) -> Option<i64> {
    let (cycles, moved) = with_near_year(text).unzip();
    let text = moved.as_deref().unwrap_or(text);
    let pieces = Pieces::parse(text).ok()?;
    let clock = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let micros = match (pieces.to_numeric_offset(), pieces.to_time_zone()) {
        (Some(offset), _) => from_civil_at(clock, offset),
        (None, Ok(Some(named))) => from_civil(clock, &named),
        (None, Ok(None)) => from_civil(clock, zone?),
        (None, Err(_)) => return None,
    };
    add_cycles(micros, cycles.unwrap_or(0))
}

/// The year, and what a wall clock in `zone` shows. The clock's own year is right only from -9999
/// to 9999; its month, day, weekday and time are always right.
pub fn to_civil(micros: i64, zone: &TimeZone) -> (i32, DateTime) {
    let (cycles, near) = match Timestamp::from_microsecond(micros) {
        Ok(near) => (0, near),
        Err(_) => near(micros),
    };
    let clock = zone.to_datetime(near);
    let year = i32::from(clock.year()) + cycles as i32 * CYCLE_YEARS;
    let in_its_year = i16::try_from(year).ok().and_then(|it| clock.with().year(it).build().ok());
    (year, in_its_year.unwrap_or(clock))
}

/// The instant at which a wall clock in `zone` shows `clock`. A local time that comes twice as the
/// clocks go back means the first, and a local time that the clocks skip moves forward.
pub fn from_civil(clock: DateTime, zone: &TimeZone) -> i64 {
    let (AmbiguousOffset::Unambiguous { offset }
    | AmbiguousOffset::Gap { before: offset, .. }
    | AmbiguousOffset::Fold { before: offset, .. }) = zone.to_ambiguous_timestamp(clock).offset();
    from_civil_at(clock, offset)
}

/// The instant at which a wall clock at this offset shows `clock`. Digits below a microsecond are
/// cut off.
pub fn from_civil_at(clock: DateTime, offset: Offset) -> i64 {
    let nanos = clock.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_nanos();
    nanos.div_euclid(1000) as i64 - i64::from(offset.seconds()) * 1_000_000
}

/// [`from_civil`] for a wall clock that is given in microseconds, counted as if it were in UTC.
pub fn from_local(micros: i64, zone: &TimeZone) -> Option<i64> {
    let (year, clock) = to_civil(micros, &TimeZone::UTC);
    add_cycles(from_civil(clock, zone), ((year - i32::from(clock.year())) / CYCLE_YEARS).into())
}

/// Moves a far time to one that jiff knows. Returns how many cycles it was moved by, and the
/// result.
fn near(micros: i64) -> (i64, Timestamp) {
    let kept = micros.signum() * FAR_CYCLES;
    let near = Timestamp::from_microsecond(micros % CYCLE_MICROS + kept * CYCLE_MICROS);
    (micros / CYCLE_MICROS - kept, near.unwrap_or_default())
}

/// Moves a year beyond 9999 to one that jiff knows. Returns how many cycles it was moved by, and
/// the new text.
fn with_near_year(text: &str) -> Option<(i64, String)> {
    let (year, rest) = text.split_at_checked(7).filter(|_| text.starts_with(['+', '-']))?;
    let year = year.parse::<i32>().ok().filter(|year| year.abs() > 9999)?;
    let near = year % CYCLE_YEARS + year.signum() * 9200;
    Some((((year - near) / CYCLE_YEARS).into(), format!("{near:+07}{rest}")))
}

fn add_cycles(micros: i64, cycles: i64) -> Option<i64> {
    (i128::from(micros) + i128::from(cycles) * i128::from(CYCLE_MICROS)).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 9999-12-31T00:00:00Z.
    const LAST_DAY: i64 = 253_402_214_400_000_000;
    const HOUR: i64 = 3_600_000_000;

    #[test]
    fn every_time_reads_back_as_it_was_written() {
        for (micros, text) in [
            (-1, "1969-12-31T23:59:59.999999Z"),
            (LAST_DAY, "9999-12-31T00:00:00Z"),
            (LAST_DAY + 24 * HOUR - 1000, "9999-12-31T23:59:59.999Z"),
            (LAST_DAY + 24 * HOUR, "+010000-01-01T00:00:00Z"),
            (i64::MAX, "+294247-01-10T04:00:54.775807Z"),
            (i64::MIN, "-290308-12-21T19:59:05.224192Z"),
        ] {
            assert_eq!((format(micros).to_string(), parse(text)), (text.into(), Some(micros)));
        }
        let mut rng = fastrand::Rng::with_seed(1);
        for micros in (0..20_000).map(|_| rng.i64(..) >> rng.u8(..8)) {
            assert_eq!(parse(&format(micros).to_string()), Some(micros));
        }
        for wrong in ["+294247-01-10T04:00:54.775808Z", "+010100-02-29T00:00:00Z", "2024-05-01"] {
            assert_eq!(parse(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn the_last_day_of_9999_is_there_in_every_zone() {
        let zone = TimeZone::get("America/New_York").unwrap();
        let evening = LAST_DAY + 28 * HOUR;
        assert_eq!(parse_in("9999-12-31 23:00", Some(&zone)), Some(evening));
        assert_eq!(parse("9999-12-31T23:00-05:00"), Some(evening));
        assert_eq!(parse("9999-12-31T23:00[America/New_York]"), Some(evening));
        assert_eq!(from_local(LAST_DAY + 23 * HOUR, &zone), Some(evening));
        assert_eq!(from_local(LAST_DAY + 48 * HOUR, &zone), Some(LAST_DAY + 53 * HOUR));
        assert_eq!(to_civil(evening, &zone), (9999, DateTime::constant(9999, 12, 31, 23, 0, 0, 0)));
    }
}

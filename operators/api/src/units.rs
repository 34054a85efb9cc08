//! Durations, times and sizes as topology files write them.

use std::time::Duration;

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};

/// Reads `250ms`, `1.5s`, `1m 30s`, `2h` or `1d`. A bare number is refused: its unit is a guess.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let span: Span = text.parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// Reads `Europe/Oslo`, `UTC` or `+05:30`.
pub fn parse_timezone(text: &str) -> Option<TimeZone> {
    DateTimeParser::new().parse_time_zone(text).ok().filter(|zone| !zone.is_unknown())
}

/// RFC 3339, for any time that has such a form.
pub fn format_time(micros: i64) -> String {
    Timestamp::from_microsecond(micros).map_or_else(|_| format!("{micros} µs"), |it| it.to_string())
}

const SIZES: [(&str, u64); 7] = [
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("KB", 1_000),
    ("B", 1),
];

/// Reads `256MiB` or `1 GB`.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) =
        SIZES.iter().find_map(|(name, unit)| Some((text.strip_suffix(name)?, unit)))?;
    number.trim_end().parse::<u64>().ok()?.checked_mul(*unit)
}

/// Writes a size in the largest unit that divides it.
pub fn format_size(bytes: u64) -> String {
    let fitting = SIZES.iter().find(|(_, unit)| bytes >= *unit && bytes.is_multiple_of(*unit));
    fitting.map_or("0B".into(), |(name, unit)| format!("{}{name}", bytes / unit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit_and_no_sign() {
        assert_eq!(parse_duration("250ms"), Some(Duration::from_millis(250)));
        assert_eq!(parse_duration("1.5s"), Some(Duration::from_millis(1500)));
        assert_eq!(parse_duration("1m 30s"), Some(Duration::from_secs(90)));
        assert_eq!(parse_duration("1d"), Some(Duration::from_secs(86_400)));
        for wrong in ["30", "-1s", "soon", "", "1 month"] {
            assert_eq!(parse_duration(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn sizes_read_back_as_written() {
        for text in ["256MiB", "1GiB", "3MB", "17B"] {
            assert_eq!(format_size(parse_size(text).unwrap()), text);
        }
        assert_eq!(parse_size("256"), None);
        assert_eq!(parse_size("99999999999999GiB"), None);
    }
}

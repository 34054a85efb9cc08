//! Durations, times and sizes as topology files write them.

use std::time::Duration;

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo};

/// Reads `250ms`, `1.5s`, `1m 30s`, `2 Hours` or `PT5M`. A bare number is refused, since its unit
/// would be a guess.
pub fn parse_duration(text: &str) -> Option<Duration> {
    parse_span(text)?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// Reads a length of time in the units that were written, which may be months or years. The span
/// may be negative.
pub fn parse_span(text: &str) -> Option<Span> {
    let text = text.trim().replace('\u{a0}', " ");
    // In lower case, `1M` could be a month as well as a minute.
    let lower = || Some(text.to_lowercase()).filter(|_| !text.ends_with('M'));
    text.parse().ok().or_else(|| lower()?.parse().ok())
}

/// Reads `Europe/Oslo`, `UTC` or `+05:30`.
pub fn parse_timezone(text: &str) -> Option<TimeZone> {
    DateTimeParser::new().parse_time_zone(text).ok().filter(|zone| !zone.is_unknown())
}

/// [`crate::time::format`] as a string.
pub fn format_time(micros: i64) -> String {
    crate::time::format(micros).to_string()
}

const SIZES: [(&str, u64); 9] = [
    ("TiB", 1 << 40),
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
    ("TB", 1_000_000_000_000),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("KB", 1_000),
    ("B", 1),
];

/// Reads `256MiB`, `1.5 gb`, `512Mi` or `10 bytes`. `512M` is refused, since it could mean MB or
/// MiB.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let unit = match unit.trim_end().to_lowercase() {
        unit if unit.starts_with("byte") && unit.len() <= 5 => "b".into(),
        unit if unit.ends_with('i') => unit + "b",
        unit => unit,
    };
    let (_, unit) = SIZES.iter().find(|(name, _)| name.eq_ignore_ascii_case(&unit))?;
    let (whole, fraction) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
    let digits: u128 = format!("{whole}{fraction}").replace('_', "").parse().ok()?;
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    (digits.checked_mul((*unit).into())? / scale).try_into().ok()
}

/// Writes a size in the largest unit that divides it.
pub fn format_size(bytes: u64) -> String {
    let fitting = SIZES.iter().find(|(_, unit)| bytes >= *unit && bytes.is_multiple_of(*unit));
    fitting.map_or("0B".into(), |(name, unit)| format!("{}{name}", bytes / unit))
}

/// `1 task`, `2,000 tasks`.
pub fn format_count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", with_commas(count), if count == 1 { "" } else { "s" })
}

/// `0.25`, `7.5`, `12,000`.
pub fn format_rate(rate: f64) -> String {
    match rate {
        0.0 => "0".into(),
        ..0.995 => format!("{rate:.2}"),
        ..9.95 => format!("{rate:.1}"),
        _ => with_commas(rate.round() as u64),
    }
}

/// `0.12 µs`, `40 µs`, `1.5 ms`, `2.0 s`.
pub fn format_micros(micros: f64) -> String {
    match micros {
        ..999.5 => format!("{} µs", format_rate(micros)),
        ..999_500.0 => format!("{} ms", format_rate(micros / 1e3)),
        _ => format!("{} s", format_rate(micros / 1e6)),
    }
}

fn with_commas(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", with_commas(number / 1000), number % 1000),
    }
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
        for text in ["90 seconds", "90S", " 1 Minute, 30 secs", "1.5min", "PT1M30S", "00:01:30"] {
            assert_eq!(parse_duration(text), Some(Duration::from_secs(90)), "{text}");
        }
        for wrong in ["30", "1M", "-1s", "soon", "", "1 month"] {
            assert_eq!(parse_duration(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn sizes_read_back_as_written() {
        for text in ["256MiB", "1GiB", "3MB", "17B"] {
            assert_eq!(format_size(parse_size(text).unwrap()), text);
        }
        for text in ["1.5 MiB", "1536kib", "1536Ki", "1_572_864 bytes", "1.572864MB"] {
            assert_eq!(parse_size(text), Some(3 << 19), "{text}");
        }
        for wrong in ["256", "512M", "1,5MB", "-1KB", "MB"] {
            assert_eq!(parse_size(wrong), None, "{wrong}");
        }
        assert_eq!(parse_size("99999999999999GiB"), None);
    }
}

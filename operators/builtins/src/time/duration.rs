//! Lengths of time in microseconds, as options give them and as state shapes record them.

use std::time::Duration;

use gale_operator::units;
use gale_tuple::Value;
use jiff::SignedDuration;

const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

/// Reads a length of time above 0.
pub fn micros(value: &Value) -> Option<i64> {
    micros_from_zero(value).filter(|micros| *micros > 0)
}

pub fn micros_from_zero(value: &Value) -> Option<i64> {
    if *value == Value::Int(0) {
        return Some(0);
    }
    let time = units::parse_duration(value.as_str()?).filter(|time| *time <= LONGEST)?;
    Some(time.as_micros() as i64)
}

/// Formats a length for a message, such as `1h 30m`.
pub fn in_words(micros: i64) -> String {
    format!("{:#}", SignedDuration::from_micros(micros))
}

/// Formats a length for a state shape. Checkpoints hold shapes, so this text must not change.
pub fn seconds(micros: i64) -> String {
    format!("{}s", SignedDuration::from_micros(micros).as_secs_f64())
}

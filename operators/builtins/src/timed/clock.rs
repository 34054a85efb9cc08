//! The options and the waits of built-ins that go by time.

use std::time::Duration;

use gale_operator::{Options, units};
use gale_tuple::{Time, Value};
use jiff::SignedDuration;

const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

/// The wall clock may be set meanwhile, so a distant time is looked at again after this long.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Event,
    Arrival,
    /// Nothing is due before the end of input.
    None,
}

impl Clock {
    /// The option `time`.
    pub fn read(options: &mut Options<'_>) -> Self {
        let choices = [("event", Self::Event), ("arrival", Self::Arrival)];
        options.choice("time", &choices).unwrap_or(Self::Event)
    }
}

/// A length of time above 0.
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

/// For a state's shape.
pub fn seconds(micros: i64) -> String {
    format!("{}s", SignedDuration::from_micros(micros).as_secs_f64())
}

/// For ever, if nothing is due.
pub async fn sleep_until(due: Option<Time>) {
    let Some(due) = due else { return std::future::pending().await };
    while let Ok(micros @ 1..) = u64::try_from(due.0 - Time::now().0) {
        tokio::time::sleep(Duration::from_micros(micros).min(LONGEST_SLEEP)).await;
    }
}

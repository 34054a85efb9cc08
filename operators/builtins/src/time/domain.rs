//! The choice between event time and processing time, and the wait for a processing-time deadline.

use std::time::Duration;

use gale_operator::{Options, clock};
use gale_tuple::Time;

/// The wall clock may be set during a sleep, so a distant deadline is checked again after this long.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

/// The clock that a bolt goes by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeDomain {
    /// The time in each tuple's stamp. The watermark says when something is due.
    Event,
    /// The wall clock when the tuple reaches the bolt, which Flink calls processing time.
    Arrival,
    /// The bolt ignores time, so nothing is due before the end of input.
    None,
}

impl TimeDomain {
    /// Reads the option `time`. Returns `None` if the option is missing or wrong.
    pub fn read(options: &mut Options<'_>) -> Option<Self> {
        options.choice("time", &[("event", Self::Event), ("arrival", Self::Arrival)])
    }
}

/// Sleeps until the wall clock reaches `due`, or for ever if nothing is due.
pub async fn sleep_until(due: Option<Time>) {
    let Some(due) = due else { return std::future::pending().await };
    while let Ok(micros @ 1..) = u64::try_from(due.0 - clock::now().0) {
        tokio::time::sleep(Duration::from_micros(micros).min(LONGEST_SLEEP)).await;
    }
}

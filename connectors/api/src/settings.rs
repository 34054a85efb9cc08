//! Reads the durations, sizes and counts that the network connectors take as options.

use std::time::Duration;

use gale_operator::{Fault, Options, units};

/// Durations are capped, so that adding one to the present time cannot overflow.
const LONGEST: Duration = Duration::from_secs(86_400);

pub fn duration(options: &mut Options<'_>, name: &'static str) -> Option<Duration> {
    options.typed(name, "a duration such as `30s`, up to a day", |value| {
        units::parse_duration(value.as_str()?).filter(|it| !it.is_zero() && *it <= LONGEST)
    })
}

pub fn size(options: &mut Options<'_>, name: &'static str, most: u64) -> Option<usize> {
    let expected = format!("a size such as `1MiB`, up to {}", units::format_size(most));
    options.typed(name, &expected, |value| {
        units::parse_size(value.as_str()?).filter(|it| (1..=most).contains(it))?.try_into().ok()
    })
}

pub fn number(options: &mut Options<'_>, name: &'static str) -> Option<usize> {
    options.typed(name, "a whole number from 1 to 1,000,000", |value| {
        value.as_int().filter(|it| (1..=1_000_000).contains(it))?.try_into().ok()
    })
}

/// Runs the blocking part of opening a task, such as reading files, off the task threads.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, Fault> {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| Err(error.to_string())).map_err(Fault::Fatal)
}

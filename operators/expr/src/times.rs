//! Formats and truncates times, as a wall clock in some zone shows them.

use gale_operator::time::{from_civil, from_civil_at, to_civil};
use jiff::civil::{Date, DateTime};
use jiff::fmt::strtime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ToSpan};

use super::functions::{CallError, value_error};

const SECOND: i64 = 1_000_000;

fn wall_clock(micros: i64, zone: &TimeZone) -> Result<DateTime, CallError> {
    let (year, clock) = to_civil(micros, zone);
    let is_right = year == i32::from(clock.year());
    is_right
        .then_some(clock)
        .ok_or_else(|| value_error("the time is after the year 9999, or before -9999"))
}

pub fn format(micros: i64, pattern: &str, zone: TimeZone) -> Result<String, CallError> {
    // Jiff's instants end a day before its wall clocks do, and tables often have that last day for "never".
    let formatted = match Timestamp::from_microsecond(micros) {
        Ok(instant) => strtime::format(pattern, &instant.to_zoned(zone)),
        Err(_) => {
            let formatted = strtime::format(pattern, wall_clock(micros, &zone)?);
            return formatted.map_err(|_| {
                value_error("so late a time can be formatted only as a date and a time of day")
            });
        }
    };
    formatted.map_err(|_| {
        value_error(format!("`{pattern:.80}` is not a format such as `%Y-%m-%d %H:%M`"))
    })
}

pub fn truncate(micros: i64, unit: &str, zone: TimeZone) -> Result<i64, CallError> {
    let clock = wall_clock(micros, &zone)?;
    // Going back from the instant keeps the two hours apart that have one name as the clocks go back.
    let back_to = |length: i64| Ok(micros - from_civil_at(clock, Offset::UTC).rem_euclid(length));
    let date = clock.date();
    let first_day = match unit {
        "millisecond" => return back_to(SECOND / 1000),
        "second" => return back_to(SECOND),
        "minute" => return back_to(60 * SECOND),
        "hour" => return back_to(3600 * SECOND),
        "day" => Ok(date),
        "week" => date.checked_sub(date.weekday().to_monday_zero_offset().days()),
        "month" => Ok(date.first_of_month()),
        "quarter" => Date::new(date.year(), date.month() - (date.month() - 1) % 3, 1),
        "year" => Ok(date.first_of_year()),
        _ => {
            let units = "millisecond, second, minute, hour, day, week, month, quarter or year";
            return Err(value_error(format!("`{unit:.80}` is not {units}")));
        }
    };
    let first_day = first_day.map_err(|error| value_error(error.to_string()))?;
    Ok(from_civil(first_day.into(), &zone))
}

//! Parses the usual spellings of a time that are not ISO 8601.

use jiff::civil::{Date, Time};
use jiff::tz::Offset;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// No spelling is longer.
const LONGEST: usize = 80;

pub struct Spelling {
    /// The date read with the day first, and read with the month first. Most spellings give only
    /// one date, or the same date twice.
    pub dates: [Option<Date>; 2],
    pub time_of_day: Time,
    pub offset: Option<Offset>,
}

/// Returns `None` for text with any part that is not understood, such as a zone's abbreviation or a
/// year of two digits.
pub fn read(text: &str) -> Option<Spelling> {
    let mut text = Some(text).filter(|text| text.len() <= LONGEST)?.to_ascii_lowercase();
    // Web servers write `10/Oct/2000:13:55:36`, and some programs `2000/10/10T13:55`.
    let joins = |(at, mark): (usize, &str)| {
        let before = &text.as_bytes()[..at];
        let digits = before.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        (if mark == "t" {
            digits > 0 && text[at + 1..].starts_with(char::is_numeric)
        } else {
            digits == 4
        })
        .then_some(at)
    };
    if let Some(at) = text
        .match_indices([':', 't'])
        .take(2)
        .find_map(joins)
        .filter(|at| !text[..*at].contains(':'))
    {
        text.replace_range(at..=at, " ");
    }
    let (mut parts, mut time_of_day, mut half, mut offset) = (Vec::new(), None, None, None);
    for mut word in text.split(|c: char| c.is_whitespace() || c == ',').filter(|it| !it.is_empty())
    {
        if word.contains(':')
            && word.starts_with(|c: char| c.is_ascii_digit())
            && time_of_day.is_none()
        {
            let end = word.find(|c| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(word.len());
            (time_of_day, word) = (Some(&word[..end]), &word[end..]);
        }
        match word {
            "" | "at" => {}
            "am" | "a.m." => half = Some(0),
            "pm" | "p.m." => half = Some(12),
            // Go writes the zone's name after its offset.
            "z" | "utc" | "gmt" | "ut" => offset = offset.or(Some(Offset::UTC)),
            _ if named(word.trim_end_matches('.'), &WEEKDAYS).is_some() => {}
            _ => match word.trim_start_matches("utc").trim_start_matches("gmt") {
                signed if signed.starts_with(['+', '-']) => offset = Some(offset_of(signed)?),
                _ => parts.extend(word.split(['/', '.', '-']).filter(|it| !it.is_empty())),
            },
        }
    }
    let is_dotted = parts
        .first()
        .is_some_and(|first| text.contains(&format!("{first}.")) && !text.contains(['/', '-']));
    let time_of_day = match time_of_day {
        Some(time_of_day) => parse_time_of_day(time_of_day, half)?,
        None => half.is_none().then(Time::midnight)?,
    };
    let dates = dates(parts.try_into().ok()?, is_dotted)?;
    dates.iter().any(Option::is_some).then_some(Spelling { dates, time_of_day, offset })
}

/// The number, from 1, of the name that `word` abbreviates to three letters or more.
fn named(word: &str, names: &[&str]) -> Option<i8> {
    (1..).zip(names).find(|(_, name)| word.len() >= 3 && name.starts_with(word)).map(|it| it.0)
}

fn number<T: std::str::FromStr>(text: &str, digits: std::ops::RangeInclusive<usize>) -> Option<T> {
    let is_number = digits.contains(&text.len()) && text.bytes().all(|it| it.is_ascii_digit());
    text.parse().ok().filter(|_| is_number)
}

fn dates(parts: [&str; 3], is_dotted: bool) -> Option<[Option<Date>; 2]> {
    let date = |year: &str, month: &str, day: &str| {
        let day =
            ["st", "nd", "rd", "th"].iter().find_map(|it| day.strip_suffix(it)).unwrap_or(day);
        let month = named(month, &MONTHS).or_else(|| number(month, 1..=2))?;
        Date::new(number(year, 4..=4)?, month, number(day, 1..=2)?).ok()
    };
    let [first, second, third] = parts;
    let only = match parts.map(|part| named(part, &MONTHS).is_some()) {
        _ if number::<i16>(first, 4..=4).is_some() => date(first, second, third),
        [true, ..] => date(third, first, second),
        [_, is_named, _] if is_named || is_dotted => date(third, second, first),
        _ => return Some([date(third, second, first), date(third, first, second)]),
    };
    Some([only; 2])
}

fn parse_time_of_day(text: &str, half: Option<i8>) -> Option<Time> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let (hour, minute, second) = match whole.split(':').collect::<Vec<_>>()[..] {
        [hour, minute] if whole == text => (hour, minute, "00"),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hour = match (number::<i8>(hour, 1..=2)?, half) {
        (hour, None) => hour,
        (hour @ 1..=12, Some(half)) => hour % 12 + half,
        _ => return None,
    };
    let nanos = number(&format!("{fraction:0<9}"), 9..=9)?;
    Time::new(hour, number(minute, 2..=2)?, number(second, 2..=2)?, nanos).ok()
}

fn offset_of(signed: &str) -> Option<Offset> {
    let (sign, digits) = (if signed.starts_with('-') { -1 } else { 1 }, &signed[1..]);
    let split =
        digits.split_once(':').or_else(|| digits.split_at_checked(2).filter(|_| digits.len() == 4));
    let (hours, minutes) = split.unwrap_or((digits, "00"));
    let (hours, minutes): (i32, i32) = (number(hours, 1..=2)?, number(minutes, 2..=2)?);
    Offset::from_seconds(sign * (hours * 3600 + minutes * 60)).ok().filter(|_| minutes < 60)
}

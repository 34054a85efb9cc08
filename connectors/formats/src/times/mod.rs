//! Parses text as a time, under the options `time_format` and `timezone`.

mod spellings;

use std::ops::Range;

use gale_operator::{Options, Problem, time};
use gale_tuple::{Time, Value};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use self::spellings::Spelling;
use crate::numeral::Numeral;

/// The formats that are a number since the Unix epoch, and their decimals down to a microsecond.
const UNIX: [(&str, i64); 4] = [("unix", 6), ("unix_ms", 3), ("unix_us", 0), ("unix_ns", -3)];

/// The patterns that mean what `unix` does.
const UNIX_PATTERNS: [&str; 4] = ["%s", "%s.%f", "%s%.f", "%s.%N"];

/// The years -9999 to 9999 in any zone. A number outside this range must be in another unit than
/// `time_format` says.
const UNIX_MICROS: Range<i128> = -377_705_203_200_000_000..253_402_387_200_000_000;

const EXPECTED: &str =
    "a pattern such as `\"%d/%m/%Y %H:%M\"`, or `unix`, `unix_ms`, `unix_us` or `unix_ns`";

const IS_NUMBER: &str =
    "is a number; set `time_format` to its unit: `unix`, `unix_ms`, `unix_us` or `unix_ns`";

/// The options `time_format` and `timezone`.
#[derive(Clone, Debug, Default)]
pub struct TimeOptions {
    /// The parser for the fields that have no format of their own.
    usual: TimeParser,
    by_field: Vec<(String, Format)>,
}

impl TimeOptions {
    pub fn read(options: &mut Options<'_>) -> Self {
        let expected = format!("{EXPECTED}; or one for each field, as in `{{ at: unix_ms }}`");
        let written = options.typed("time_format", &expected, |value| match value {
            Value::Map(entries) => Some((Format::Iso, &entries[..])),
            _ => Some((Format::of(value)?, &[][..])),
        });
        let ((format, entries), mut by_field) = (written.unwrap_or_default(), Vec::new());
        for (name, value) in entries.iter().filter(|(_, value)| *value != Value::Null) {
            match Format::of(value) {
                Some(format) => by_field.push((name.clone(), format)),
                None => options.add(Problem::at(
                    &["with", "time_format", name],
                    format!("the time format of `{name}` has the wrong value"),
                    format!("expected {EXPECTED}"),
                )),
            }
        }
        let zone = options.timezone("timezone").or(Some(TimeZone::UTC));
        let usual =
            TimeParser { format, zone, is_utc: !options.has("timezone"), shown: [false; 2] };
        Self { usual, by_field }
    }

    /// The fields that have a format of their own.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        self.by_field.iter().map(|(name, _)| &**name)
    }

    pub fn of_field(&self, field: &str) -> TimeParser {
        let own = self.by_field.iter().find(|(name, _)| name == field);
        TimeParser {
            format: own.map_or(&self.usual.format, |it| &it.1).clone(),
            ..self.usual.clone()
        }
    }
}

/// How the times of one field are written.
#[derive(Clone, Debug, Default)]
pub struct TimeParser {
    format: Format,
    /// The zone of times that have no offset.
    zone: Option<TimeZone>,
    is_utc: bool,
    /// Whether the file has shown that its dates put the day first, and that they put it second.
    pub shown: [bool; 2],
}

#[derive(Clone, Debug, Default)]
enum Format {
    #[default]
    Iso,
    Unix {
        decimals: i64,
    },
    Pattern(String),
}

impl Format {
    fn of(value: &Value) -> Option<Self> {
        let text =
            value.as_str().map(|it| if UNIX_PATTERNS.contains(&it) { "unix" } else { it })?;
        if let Some(&(_, decimals)) = UNIX.iter().find(|(name, _)| *name == text) {
            return Some(Self::Unix { decimals });
        }
        let sample = Timestamp::UNIX_EPOCH.to_zoned(TimeZone::UTC);
        (text.contains('%') && strtime::format(text, &sample).is_ok())
            .then(|| Self::Pattern(text.into()))
    }
}

impl TimeParser {
    /// The index in `shown` of the order of day and month that this text proves, if it proves an
    /// order.
    pub fn order_in(&self, text: &str) -> Option<usize> {
        let is_open = !matches!(self.format, Format::Pattern(_)) && self.iso(text).is_none();
        match Some(text).filter(|_| is_open).and_then(spellings::read)?.dates {
            [Some(_), None] => Some(0),
            [None, Some(_)] => Some(1),
            _ => None,
        }
    }

    /// The zone of times that have no offset.
    pub fn zone(&self) -> &TimeZone {
        static UTC: TimeZone = TimeZone::UTC;
        self.zone.as_ref().unwrap_or(&UTC)
    }

    /// Reads the text of a JSON number, which is a time only in a format that was stated.
    pub fn parse_number(&self, text: &str) -> Result<Time, String> {
        match self.format {
            Format::Iso => Err(format!("{text:.80} {IS_NUMBER}")),
            _ => self.parse_any(text),
        }
    }

    #[inline]
    pub fn parse(&self, text: &str) -> Result<Time, String> {
        match self.format {
            Format::Iso if let Some(time) = parse_common_iso(text.as_bytes(), self.is_utc) => {
                Ok(time)
            }
            _ => self.parse_any(text),
        }
    }

    /// The general parser. A `time_format` rules only the text that it could apply to, so one
    /// format for all fields leaves alone the times that can be read in only one way.
    pub(super) fn parse_any(&self, text: &str) -> Result<Time, String> {
        let parsed = match &self.format {
            Format::Unix { decimals } if let Some(number) = Numeral::of(text) => {
                let micros = number.shifted(*decimals).filter(|it| UNIX_MICROS.contains(it));
                micros.map(|micros| micros as i64).ok_or_else(|| {
                    "is outside the years -9999 to 9999 in the unit of `time_format`; is it in a smaller unit?".into()
                })
            }
            Format::Iso | Format::Unix { .. } => {
                self.iso(text).map_or_else(|| self.spelled(text), Ok)
            }
            Format::Pattern(pattern) => self.patterned(pattern, text).or_else(|error| {
                time::parse(text).ok_or_else(|| format!("does not fit `time_format`: {error}"))
            }),
        };
        parsed.map(Time).map_err(|cause: String| format!("\"{text:.80}\" {cause}"))
    }

    fn iso(&self, text: &str) -> Option<i64> {
        time::parse_in(text, self.zone.as_ref())
    }

    #[cold]
    fn spelled(&self, text: &str) -> Result<i64, String> {
        // A parser with no zone, as multilang uses, accepts only ISO 8601 with an offset.
        let (Some(Spelling { dates, time_of_day, offset }), Some(zone)) =
            (spellings::read(text), &self.zone)
        else {
            return Err(match Numeral::of(text) {
                Some(_) => IS_NUMBER.into(),
                None => "is not a time like \"2024-05-01T12:00:00Z\"; `time_format` reads other spellings".into(),
            });
        };
        let date = match (dates, self.shown) {
            ([date, _], [true, false]) | ([_, date], [false, true]) => date,
            ([Some(one), Some(other)], _) if one != other => {
                return Err(format!(
                    "may be {one} or {other}; set `time_format`, as to \"%d/%m/%Y\" or \"%m/%d/%Y\""
                ));
            }
            ([one, other], _) => one.or(other),
        };
        let civil = date
            .ok_or("has its day and month in another order than the dates before it")?
            .to_datetime(time_of_day);
        Ok(offset
            .map_or_else(|| time::from_civil(civil, zone), |it| time::from_civil_at(civil, it)))
    }

    fn patterned(&self, pattern: &str, text: &str) -> Result<i64, jiff::Error> {
        let parts = strtime::parse(pattern, text)?;
        if parts
            .year()
            .is_some_and(|year| (0..1000).contains(&year) && !text.contains(&format!("{year:04}")))
        {
            return Err(jiff::Error::from_args(format_args!(
                "its year lacks digits; `%y` reads one of two"
            )));
        }
        if let Some(whole) = parts.timestamp().map(|it| it.as_microsecond()) {
            // jiff keeps what `%f` read apart from what `%s` did.
            let fraction = i64::from(parts.subsec_nanosecond().unwrap_or(0) / 1000);
            return Ok(if whole < 0 { whole - fraction } else { whole + fraction });
        }
        let civil = parts.to_datetime()?;
        Ok(match (parts.offset(), parts.iana_time_zone()) {
            (Some(offset), _) => time::from_civil_at(civil, offset),
            (None, Some(name)) => time::from_civil(civil, &TimeZone::get(name)?),
            (None, None) => time::from_civil(civil, self.zone()),
        })
    }
}

/// A fast path for `2024-05-01T12:00:00Z`, perhaps with a space, milliseconds or microseconds. The
/// general parser takes as long over one time as all the rest of decoding takes over a record.
#[inline]
fn parse_common_iso(text: &[u8], is_utc: bool) -> Option<Time> {
    let text = text.strip_suffix(b"Z").or(is_utc.then_some(text))?;
    let (whole, fraction) = text.split_first_chunk::<19>()?;
    let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _] = whole
    else {
        return None;
    };
    let number = |digits: &[u8]| {
        digits
            .iter()
            .try_fold(0, |sum, it| it.is_ascii_digit().then(|| sum * 10 + i64::from(it - b'0')))
    };
    let pair = |at: usize, end: i64| number(&whole[at..at + 2]).filter(|it| *it < end);
    let micros = match fraction {
        [] => 0,
        [b'.', _, _, _] => number(&fraction[1..])? * 1000,
        [b'.', _, _, _, _, _, _] => number(&fraction[1..])?,
        _ => return None,
    };
    let year = number(&whole[..4])?;
    let date = Date::new(year as i16, pair(5, 13)? as i8, pair(8, 32)? as i8).ok()?;
    let time_of_day = (pair(11, 24)? * 60 + pair(14, 60)?) * 60 + pair(17, 60)?;
    Some(Time(
        (date.duration_since(Date::constant(1970, 1, 1)).as_secs() + time_of_day) * 1_000_000
            + micros,
    ))
}

//! Text as a time.

use gale_operator::Options;
use gale_tuple::Time;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::strtime;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::TimeZone;

use super::spellings::{self, Spelling};

/// The formats that are a number since the Unix epoch, and their decimals down to a microsecond.
const UNIX: [(&str, usize); 3] = [("unix", 6), ("unix_ms", 3), ("unix_us", 0)];

/// The options `time_format` and `timezone`.
#[derive(Clone, Debug, Default)]
pub struct Times {
    format: Format,
    /// For times that have no offset.
    zone: Option<TimeZone>,
    is_utc: bool,
    /// Whether the file has shown that its dates put the day first, and that they put it second.
    shown: [bool; 2],
}

#[derive(Clone, Debug, Default)]
enum Format {
    #[default]
    Iso,
    Unix {
        decimals: usize,
    },
    Pattern(String),
}

impl Times {
    pub fn read(options: &mut Options<'_>) -> Self {
        let expected = "a pattern such as `\"%d/%m/%Y %H:%M\"`, or `unix`, `unix_ms` or `unix_us`";
        let format = options.typed("time_format", expected, |value| {
            let text = value.as_str()?;
            let unix = UNIX
                .iter()
                .find(|(name, _)| *name == text)
                .map(|&(_, decimals)| Format::Unix { decimals });
            let is_pattern = || {
                text.contains('%')
                    && strtime::format(text, &Timestamp::UNIX_EPOCH.to_zoned(TimeZone::UTC)).is_ok()
            };
            unix.or_else(|| is_pattern().then(|| Format::Pattern(text.into())))
        });
        Self {
            format: format.unwrap_or_default(),
            zone: options.timezone("timezone").or(Some(TimeZone::UTC)),
            is_utc: !options.has("timezone"),
            shown: [false; 2],
        }
    }

    pub fn learn(&mut self, text: &str) {
        let is_open = matches!(self.format, Format::Iso) && Pieces::parse(text).is_err();
        match Some(text).filter(|_| is_open).and_then(spellings::read).map(|it| it.dates) {
            Some([Some(_), None]) => self.shown[0] = true,
            Some([None, Some(_)]) => self.shown[1] = true,
            _ => {}
        }
    }

    /// For times that have no offset.
    #[cfg(feature = "parquet")]
    pub fn zone(&self) -> &TimeZone {
        static UTC: TimeZone = TimeZone::UTC;
        self.zone.as_ref().unwrap_or(&UTC)
    }

    pub fn may_be_number(&self) -> bool {
        !matches!(self.format, Format::Iso)
    }

    #[inline]
    pub fn parse(&self, text: &str) -> Result<Time, String> {
        match self.format {
            Format::Iso if let Some(time) = commonest(text.as_bytes(), self.is_utc) => Ok(time),
            _ => self.parse_any(text),
        }
    }

    pub(super) fn parse_any(&self, text: &str) -> Result<Time, String> {
        let parsed = match &self.format {
            Format::Iso => self.iso(text).map_or_else(|| self.spelled(text), Ok),
            Format::Unix { decimals } => unix(text, *decimals).ok_or_else(|| {
                "is not a Unix time, in the unit of `time_format`, within the years -9999 to 9999".into()
            }),
            Format::Pattern(pattern) => {
                self.patterned(pattern, text).map_err(|error| format!("does not fit `time_format`: {error}"))
            }
        };
        parsed
            .map(|time| Time(time.as_microsecond()))
            .map_err(|cause: String| format!("\"{text:.80}\" {cause}"))
    }

    fn iso(&self, text: &str) -> Option<Timestamp> {
        let pieces = Pieces::parse(text).ok()?;
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        match pieces.to_numeric_offset() {
            Some(offset) => offset.to_timestamp(civil).ok(),
            None if pieces.time_zone_annotation().is_some() => {
                DateTimeParser::new().parse_zoned(text).ok().map(|zoned| zoned.timestamp())
            }
            None => self.zone.as_ref()?.to_timestamp(civil).ok(),
        }
    }

    #[cold]
    fn spelled(&self, text: &str) -> Result<Timestamp, String> {
        const BEYOND: &str = "is beyond the times that can be read, which end on 30 December 9999";
        // Without a zone, as for multilang, only what is exact will do.
        let (Some(Spelling { dates, clock, offset }), Some(zone)) =
            (spellings::read(text), &self.zone)
        else {
            return Err(match text.parse::<f64>() {
                Ok(_) => "is a number; set `time_format` to its unit: `unix`, `unix_ms` or `unix_us`".into(),
                Err(_) => "is not a time like \"2024-05-01T12:00:00Z\"; `time_format` reads other spellings".into(),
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
            .to_datetime(clock);
        offset
            .map_or_else(|| zone.to_timestamp(civil), |it| it.to_timestamp(civil))
            .map_err(|_| BEYOND.into())
    }

    fn patterned(&self, pattern: &str, text: &str) -> Result<Timestamp, jiff::Error> {
        let parts = strtime::parse(pattern, text)?;
        if parts
            .year()
            .is_some_and(|year| (0..1000).contains(&year) && !text.contains(&format!("{year:04}")))
        {
            return Err(jiff::Error::from_args(format_args!(
                "its year lacks digits; `%y` reads one of two"
            )));
        }
        if parts.offset().is_some() || parts.timestamp().is_some() {
            return parts.to_timestamp();
        }
        if parts.iana_time_zone().is_some() {
            return parts.to_zoned().map(|zoned| zoned.timestamp());
        }
        self.zone.as_ref().unwrap_or(&TimeZone::UTC).to_timestamp(parts.to_datetime()?)
    }
}

/// `2024-05-01T12:00:00Z`, perhaps with a space, milliseconds or microseconds. The general parser
/// takes as long over a time as all else does over a record.
#[inline]
fn commonest(text: &[u8], is_utc: bool) -> Option<Time> {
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
    let year = number(&whole[..4]).filter(|year| *year < 9999)?;
    let date = Date::new(year as i16, pair(5, 13)? as i8, pair(8, 32)? as i8).ok()?;
    let clock = (pair(11, 24)? * 60 + pair(14, 60)?) * 60 + pair(17, 60)?;
    Some(Time(
        (date.duration_since(Date::constant(1970, 1, 1)).as_secs() + clock) * 1_000_000 + micros,
    ))
}

/// From the digits, since a float would lose microseconds.
fn unix(text: &str, decimals: usize) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_number = whole.ends_with(|c: char| c.is_ascii_digit())
        && fraction.bytes().all(|it| it.is_ascii_digit());
    let micros =
        format!("{whole}{fraction:0<decimals$.decimals$}").parse().ok().filter(|_| is_number)?;
    Timestamp::from_microsecond(micros).ok()
}

//! Text as a time.

use gale_operator::Options;
use gale_tuple::Time;
use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::tz::TimeZone;

/// The formats that are a number since the Unix epoch, and their decimals down to a microsecond.
const UNIX: [(&str, usize); 3] = [("unix", 6), ("unix_ms", 3), ("unix_us", 0)];

/// The options `time_format` and `timezone`.
#[derive(Clone, Debug, Default)]
pub struct Times {
    format: Format,
    /// For times that have no offset.
    zone: Option<TimeZone>,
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
        }
    }

    pub fn may_be_number(&self) -> bool {
        !matches!(self.format, Format::Iso)
    }

    pub fn parse(&self, text: &str) -> Result<Time, String> {
        let parsed = match &self.format {
            Format::Iso => self.iso(text).ok_or_else(|| match Pieces::parse(text) {
                Ok(pieces) if pieces.date().year().abs() == 9999 => "is beyond the times that can be read, which end on 30 December 9999".into(),
                _ => "is not a time like \"2024-05-01T12:00:00Z\"; `time_format` reads other spellings".into(),
            }),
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

    fn patterned(&self, pattern: &str, text: &str) -> Result<Timestamp, jiff::Error> {
        let parts = strtime::parse(pattern, text)?;
        if parts.offset().is_some() || parts.timestamp().is_some() {
            return parts.to_timestamp();
        }
        if parts.iana_time_zone().is_some() {
            return parts.to_zoned().map(|zoned| zoned.timestamp());
        }
        self.zone.as_ref().unwrap_or(&TimeZone::UTC).to_timestamp(parts.to_datetime()?)
    }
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

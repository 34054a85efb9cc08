//! Converts the text of a number to an int, a float or a decimal, without silently dropping a
//! digit.

use gale_tuple::decimal::{self, MAX_DIGITS};
use gale_tuple::{Decimal, Type, write};

/// A float holds every integer below this, which is 2^53.
const FLOAT_INTS_END: f64 = 9_007_199_254_740_992.0;

/// A float of normal size keeps any number of this many digits.
const FLOAT_DIGITS: usize = 15;

/// Appends the number as `wanted`. For `any` that is an int or a float if one of them holds the
/// number, and otherwise a decimal.
#[inline]
pub fn write(text: &str, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
    let float = || text.parse::<f64>().ok();
    match wanted {
        Type::Int | Type::Any if let Ok(int) = text.parse() => write::int(out, int),
        Type::Float if let Some(float) = float().filter(|it| it.abs() < FLOAT_INTS_END) => {
            write::float(out, float)
        }
        Type::Any
            if text.len() <= FLOAT_DIGITS
                && let Some(float) = float().filter(|it| it.is_normal()) =>
        {
            write::float(out, float)
        }
        Type::Decimal if is_plain_decimal(text) => write::decimal(out, text),
        _ => return write_unusual(text, wanted, out),
    }
    Ok(())
}

fn is_plain_decimal(text: &str) -> bool {
    text.len() <= MAX_DIGITS.into() && !text.contains(['e', 'E']) && decimal::is_valid(text)
}

#[inline(never)]
fn write_unusual(text: &str, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
    let wrong = || format!("expected {wanted}, found {text:.80}");
    let float = text.parse::<f64>().map_err(|_| wrong())?;
    match (Numeral::of(text), wanted) {
        // Text that parses as a float but has no digits is NaN or an infinity.
        (None, Type::Any | Type::Float) => write::float(out, float),
        (Some(number), Type::Any) if !number.is_integer && number.is_spelling_of(float) => {
            write::float(out, float)
        }
        (Some(number), Type::Any) => match number.json() {
            json if decimal::is_valid(&json) => write::decimal(out, &json),
            _ => return Err(format!("{text:.80}… has too many digits; declare it `string`")),
        },
        // Tools that keep every number as a float write 3 as `3.0`.
        (Some(number), Type::Int)
            if number.exponent.is_empty() && number.fraction.bytes().all(|it| it == b'0') =>
        {
            let int = number.shifted(0).and_then(|int| int.try_into().ok());
            let wide = || format!("{text:.80} does not fit a 64-bit int; declare it `decimal`");
            write::int(out, int.ok_or_else(wide)?);
        }
        (Some(_), Type::Float) if float.is_infinite() => {
            return Err(format!("{text:.80} is too large for a float"));
        }
        // A long integer is nearly always an id, and rounding would make two ids one.
        (Some(number), Type::Float) if number.is_integer && !number.is_integer_in(float) => {
            return Err(format!(
                "a float would change the integer {text:.80}; declare it `decimal`"
            ));
        }
        (Some(_), Type::Float) => write::float(out, float),
        (Some(number), Type::Decimal) => {
            let unpadded = Numeral { fraction: number.fraction.trim_end_matches('0'), ..number };
            let (units, scale) = [number, unpadded]
                .iter()
                .find_map(|it| decimal::parts(&it.json()))
                .ok_or_else(|| {
                    format!(
                        "{text:.80} has more than the {MAX_DIGITS} digits of a `decimal`; `any` and `string` keep them all"
                    )
                })?;
            write::decimal(out, Decimal::new(units, scale).as_str());
        }
        _ => return Err(wrong()),
    }
    Ok(())
}

/// Whether the float that is nearest to this number is written with the same digits.
#[cfg(feature = "parquet")]
pub fn fits_float(text: &str) -> bool {
    let is_short = text.len() <= FLOAT_DIGITS && !text.contains(['e', 'E']);
    is_short
        || Numeral::of(text)
            .zip(text.parse().ok())
            .is_some_and(|(it, float)| it.is_spelling_of(float))
}

/// A number as JSON writes it, or with a `+`, leading zeros, or no digit on one side of its point.
#[derive(Clone, Copy)]
pub struct Numeral<'a> {
    sign: &'static str,
    /// The digits before the point, without leading zeros.
    whole: &'a str,
    fraction: &'a str,
    /// The exponent with its `e`, or empty.
    exponent: &'a str,
    /// Whether it is written with neither a point nor an exponent.
    is_integer: bool,
}

impl<'a> Numeral<'a> {
    pub fn of(text: &'a str) -> Option<Self> {
        let unsigned = |text: &'a str| text.strip_prefix(['+', '-']).unwrap_or(text);
        let are_digits = |part: &str| part.bytes().all(|it| it.is_ascii_digit());
        let (sign, text) = (if text.starts_with('-') { "-" } else { "" }, unsigned(text));
        let (digits, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let is_number = whole.len() + fraction.len() > 0
            && are_digits(whole)
            && are_digits(fraction)
            && exponent.get(1..).map(unsigned).is_none_or(|it| !it.is_empty() && are_digits(it));
        let (is_integer, whole) = (whole.len() == text.len(), whole.trim_start_matches('0'));
        is_number.then_some(Self { sign, whole, fraction, exponent, is_integer })
    }

    /// The number times 10^`places`, rounded down. `None` if that is too large.
    pub fn shifted(&self, places: i64) -> Option<i128> {
        let exponent = self.exponent.get(1..).map_or(Some(0), |it| it.parse::<i16>().ok())?;
        let kept = (self.whole.len() as i64 + i64::from(exponent) + places).max(0) as usize;
        let mut digits = self.whole.bytes().chain(self.fraction.bytes());
        let size = (0..kept).try_fold(0_i128, |size, _| {
            size.checked_mul(10)?.checked_add((digits.next().unwrap_or(b'0') - b'0').into())
        })?;
        let is_cut = digits.any(|digit| digit != b'0');
        Some(if self.sign.is_empty() { size } else { -size - i128::from(is_cut) })
    }

    fn json(&self) -> String {
        let Self { sign, whole, fraction, exponent, .. } = *self;
        let whole = if whole.is_empty() { "0" } else { whole };
        [sign, whole, if fraction.is_empty() { "" } else { "." }, fraction, exponent].concat()
    }

    /// Whether the JSON writer spells `float`, the nearest float to this number, with this number's
    /// digits.
    fn is_spelling_of(&self, float: f64) -> bool {
        let mut buffer = [0; 32];
        let mut room = &mut buffer[..];
        serde_json::to_writer(&mut room, &float).ok();
        let unused = room.len();
        let written = str::from_utf8(&buffer[..buffer.len() - unused]).ok().and_then(Numeral::of);
        written.is_some_and(|written| written.significant().eq(self.significant()))
    }

    /// Whether this integer is a spelling of `float`. JavaScript writes a large float as its
    /// shortest digits and then zeros, and C writes every digit.
    fn is_integer_in(&self, float: f64) -> bool {
        self.is_spelling_of(float) || format!("{:.0}", float.abs()) == self.whole
    }

    /// The digits from the first to the last that is not zero.
    fn significant(&self) -> impl Iterator<Item = u8> {
        let fraction = self.fraction.trim_end_matches('0');
        let whole = if fraction.is_empty() { self.whole.trim_end_matches('0') } else { self.whole };
        whole.bytes().chain(fraction.bytes()).skip_while(|digit| *digit == b'0')
    }
}

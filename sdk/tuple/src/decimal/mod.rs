//! Exact decimal numbers.
//!
//! A decimal is encoded as the text of a JSON number, so it keeps the scale that it was written
//! with, and a number of any width passes through unchanged. Arithmetic is done on a [`Fixed`].

mod digits;
mod fixed;

use std::cmp::Ordering;
use std::fmt;
use std::ops::Neg;
use std::str::FromStr;

pub use digits::{as_float, as_int, canonical, compare, is_whole, significant, to_float};
pub use fixed::{DecimalError, Fixed, Rounding};

/// How many digits a decimal may have, to be computed with or to fill a field of type `decimal`.
pub const MAX_DIGITS: u8 = 38;

/// The longest text that the encoding can hold, with room for a sign.
pub const MAX_TEXT_BYTES: usize = u16::MAX as usize;

/// An exact decimal number. `==` compares the text, so `1.0` differs from `1.00`, whereas
/// [`compare`](Self::compare) goes by value.
///
/// ```
/// use gale_tuple::{Decimal, Rounding};
///
/// let (price, rate): (Decimal, Decimal) = ("7.50".parse()?, "0.19".parse()?);
/// let tax = price.checked_mul(&rate)?;
/// assert_eq!(tax.as_str(), "1.4250");
/// assert_eq!(tax.round(2, Rounding::HalfUp)?.as_str(), "1.43");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decimal(pub(crate) Box<str>);

impl Decimal {
    /// The number `units` / 10^`scale`, so that `Decimal::new(750, 2)` is `7.50`.
    pub fn new(units: i128, scale: u8) -> Self {
        let scale = usize::from(scale);
        let mut text = format!("{:01$}", units.unsigned_abs(), scale + 1);
        if scale > 0 {
            text.insert(text.len() - scale, '.');
        }
        if units < 0 {
            text.insert(0, '-');
        }
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The shortest decimal that reads back as this float. NaN and the infinities have none.
    pub fn from_f64(float: f64) -> Option<Self> {
        let text = float.is_finite().then(|| format!("{float:e}"))?;
        Some(Fixed::parse(&text).map_or_else(|_| Self(text.into()), Self::from))
    }

    /// The nearest float.
    pub fn to_f64(&self) -> f64 {
        to_float(&self.0)
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        compare(&self.0, &other.0)
    }

    /// Its units and scale, for arithmetic that allocates nothing.
    pub fn to_fixed(&self) -> Result<Fixed, DecimalError> {
        Fixed::parse(&self.0)
    }

    pub fn checked_add(&self, other: &Self) -> Result<Self, DecimalError> {
        self.to_fixed()?.checked_add(other.to_fixed()?).map(Self::from)
    }

    pub fn checked_sub(&self, other: &Self) -> Result<Self, DecimalError> {
        self.to_fixed()?.checked_sub(other.to_fixed()?).map(Self::from)
    }

    pub fn checked_mul(&self, other: &Self) -> Result<Self, DecimalError> {
        self.to_fixed()?.checked_mul(other.to_fixed()?).map(Self::from)
    }

    /// [`Fixed::checked_div`] gives the rule for a quotient that does not end.
    pub fn checked_div(&self, other: &Self) -> Result<Self, DecimalError> {
        self.to_fixed()?.checked_div(other.to_fixed()?).map(Self::from)
    }

    /// The result has exactly this many places.
    pub fn round(&self, places: i32, rounding: Rounding) -> Result<Self, DecimalError> {
        self.to_fixed()?.round(places, rounding).map(Self::from)
    }
}

impl Default for Decimal {
    fn default() -> Self {
        Self::from(0)
    }
}

impl From<i64> for Decimal {
    fn from(int: i64) -> Self {
        Self::new(int.into(), 0)
    }
}

impl From<Decimal> for String {
    fn from(decimal: Decimal) -> Self {
        decimal.0.into()
    }
}

/// It keeps every digit, and gives zero no sign.
impl Neg for &Decimal {
    type Output = Decimal;

    fn neg(self) -> Decimal {
        match self.0.strip_prefix('-') {
            Some(unsigned) => Decimal(unsigned.into()),
            None if compare(&self.0, "0").is_eq() => self.clone(),
            None => Decimal(format!("-{}", self.0).into()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParseDecimalError;

impl fmt::Display for ParseDecimalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the text is not a decimal number")
    }
}

impl std::error::Error for ParseDecimalError {}

impl FromStr for Decimal {
    type Err = ParseDecimalError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        is_valid(text).then(|| Self(text.into())).ok_or(ParseDecimalError)
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Whether this is a JSON number that the encoding can hold.
pub fn is_valid(text: &str) -> bool {
    text.trim_start_matches('-').len() < MAX_TEXT_BYTES && split(text).is_some()
}

/// The units and scale of a JSON number, as [`Decimal::new`] takes them. It is `None` if either
/// needs more than [`MAX_DIGITS`] digits.
pub fn parts(text: &str) -> Option<(i128, u8)> {
    let (whole, fraction, exponent) = split(text)?;
    let push = |units: i128, digit: u8| units.checked_mul(10)?.checked_add((digit - b'0').into());
    let units = whole.bytes().chain(fraction.bytes()).try_fold(0, push)?;
    let scale = (fraction.len() as i64).checked_sub(exponent.parse().ok()?)?;
    let units = match scale {
        ..0 => units.checked_mul(10_i128.checked_pow(scale.unsigned_abs().try_into().ok()?)?)?,
        _ => units,
    };
    let fits = units < 10_i128.pow(MAX_DIGITS.into()) && scale <= MAX_DIGITS.into();
    fits.then_some((if text.starts_with('-') { -units } else { units }, scale.max(0) as u8))
}

/// The digits before the point, the digits after it, and the exponent with its sign.
fn split(text: &str) -> Option<(&str, &str, &str)> {
    let are_digits = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (number, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = number.split_once('.').unzip();
    let whole = whole.unwrap_or(number);
    let is_number = are_digits(whole)
        && (whole == "0" || !whole.starts_with('0'))
        && fraction.is_none_or(are_digits)
        && are_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent));
    is_number.then_some((whole, fraction.unwrap_or_default(), exponent))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_keep_the_written_scale_up_to_38_digits() {
        assert_eq!(parts("-7.50"), Some((-750, 2)));
        assert_eq!(parts("1.5E+3"), Some((1500, 0)));
        assert_eq!(parts("15e-3"), Some((15, 3)));
        assert_eq!(parts(&"9".repeat(38)), Some((10_i128.pow(38) - 1, 0)));
        for wide in ["1e38", "1e-39", "1e99999999999999999999", &"9".repeat(39)] {
            assert!(is_valid(wide) && parts(wide).is_none(), "{wide}");
        }
        for wrong in ["", "-", "1.", ".5", "01", "+1", "1e", "1e+", "NaN", "1 "] {
            assert!(!is_valid(wrong), "{wrong}");
        }
        assert_eq!(Decimal::new(-5, 3).as_str(), "-0.005");
    }
}

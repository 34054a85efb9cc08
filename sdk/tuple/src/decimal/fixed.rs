//! Arithmetic on decimals of up to 38 digits.

use std::fmt;
use std::ops::Neg;

use super::{Decimal, MAX_DIGITS, canonical, is_valid, parts};

/// The least number that has too many digits.
const LIMIT: u128 = 10_u128.pow(MAX_DIGITS as u32);

/// A quotient that does not end gets this many places, and at least this many significant digits.
/// More would leave no room to multiply it afterwards.
const QUOTIENT_PLACES: i32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecimalError {
    TooManyDigits,
    DivisionByZero,
    NotANumber,
}

impl fmt::Display for DecimalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooManyDigits => write!(f, "a decimal would need more than {MAX_DIGITS} digits"),
            Self::DivisionByZero => write!(f, "a decimal is divided by 0"),
            Self::NotANumber => write!(f, "a decimal must be a finite number"),
        }
    }
}

impl std::error::Error for DecimalError {}

/// Which way a number goes when it loses digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// To the nearest, and a tie to the even digit.
    HalfEven,
    /// To the nearest, and a tie away from zero.
    HalfUp,
    Floor,
    Ceiling,
    /// Towards zero.
    Down,
}

/// The number `units` / 10^`scale`, where neither needs more than 38 digits.
///
/// Sums and products are exact or an error. One that has too many digits first gives up the zeros
/// at the end of its fraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fixed {
    units: i128,
    scale: u8,
}

type Exact = Result<Fixed, DecimalError>;

impl Fixed {
    /// Reads the text of a JSON number.
    pub fn parse(text: &str) -> Exact {
        match parts(text) {
            Some((units, scale)) => Ok(Self { units, scale }),
            None if !is_valid(text) => Err(DecimalError::NotANumber),
            None => {
                let (units, scale) = parts(&canonical(text)).ok_or(DecimalError::TooManyDigits)?;
                Ok(Self { units, scale })
            }
        }
    }

    pub fn units(self) -> i128 {
        self.units
    }

    pub fn scale(self) -> u8 {
        self.scale
    }

    /// The sum has the larger of the two scales.
    pub fn checked_add(self, other: Self) -> Exact {
        let at_shared_scale = |a: Self, b: Self| {
            let scale = a.scale.max(b.scale);
            let (first, second) = (a.magnitude_at(scale)?, b.magnitude_at(scale)?);
            let magnitude = match a.is_negative() == b.is_negative() {
                true => first.checked_add(second)?,
                false => first.abs_diff(second),
            };
            let larger = if first > second { a } else { b };
            Self::fitted(larger.is_negative(), magnitude, scale.into())
        };
        let sum = at_shared_scale(self, other)
            .or_else(|| at_shared_scale(self.trimmed(0), other.trimmed(0)));
        Ok(sum.ok_or(DecimalError::TooManyDigits)?.padded(self.scale.max(other.scale)))
    }

    pub fn checked_sub(self, other: Self) -> Exact {
        self.checked_add(-other)
    }

    /// The product's scale is the sum of the two scales.
    pub fn checked_mul(self, other: Self) -> Exact {
        let (mut a, mut b) = (self.magnitude(), other.magnitude());
        let mut scale = i32::from(self.scale + other.scale);
        // A product that overflows may still end in zeros, which are taken out of its factors.
        while a.checked_mul(b).is_none() && scale > 0 {
            let mut splits = [(10, 1), (1, 10), (2, 5), (5, 2)].into_iter();
            let split = splits.find(|(of_a, of_b)| a % of_a == 0 && b % of_b == 0);
            let (of_a, of_b) = split.ok_or(DecimalError::TooManyDigits)?;
            (a, b, scale) = (a / of_a, b / of_b, scale - 1);
        }
        let is_negative = self.is_negative() != other.is_negative();
        let product = a.checked_mul(b).and_then(|it| Self::fitted(is_negative, it, scale));
        product.ok_or(DecimalError::TooManyDigits)
    }

    /// The quotient is exact if it ends within 38 digits, and then has at least the scale of
    /// `self`. Any other is rounded half-even to 16 places, or to as many more as it takes to have
    /// 16 significant digits and the scale of `self`, as far as 38 digits allow.
    pub fn checked_div(self, other: Self) -> Exact {
        if other.units == 0 {
            return Err(DecimalError::DivisionByZero);
        }
        let (dividend, divisor) = (self.magnitude(), other.magnitude());
        let (mut quotient, mut rest) = (dividend / divisor, dividend % divisor);
        let mut scale = i32::from(self.scale) - i32::from(other.scale);
        let (least_scale, mut enough) = (QUOTIENT_PLACES.max(self.scale.into()), None);
        while (rest != 0 || scale < 0) && quotient < LIMIT / 10 && scale < MAX_DIGITS.into() {
            if scale >= least_scale && quotient >= 10_u128.pow(QUOTIENT_PLACES as u32 - 1) {
                enough.get_or_insert((quotient, rest, scale));
            }
            let digit;
            (digit, rest) = next_digit(rest, divisor);
            (quotient, scale) = (quotient * 10 + digit, scale + 1);
        }
        let is_negative = self.is_negative() != other.is_negative();
        if rest != 0 {
            (quotient, rest, scale) = enough.unwrap_or((quotient, rest, scale));
            quotient += Rounding::HalfEven.carry(is_negative, quotient, rest, divisor);
        }
        let quotient = Self::fitted(is_negative, quotient, scale);
        Ok(quotient.ok_or(DecimalError::TooManyDigits)?.padded(self.scale))
    }

    /// The remainder has the sign of `self`, as that of ints does, and the larger of the two scales.
    pub fn checked_rem(self, other: Self) -> Exact {
        if other.units == 0 {
            return Err(DecimalError::DivisionByZero);
        }
        let scale = self.scale.max(other.scale);
        // A divisor that overflows at this scale is the larger number, and so is `u128::MAX`.
        let divisor = other.magnitude_at(scale).unwrap_or(u128::MAX);
        let rest = (self.scale..scale)
            .fold(self.magnitude() % divisor, |rest, _| next_digit(rest, divisor).1);
        Self::fitted(self.is_negative(), rest, scale.into()).ok_or(DecimalError::TooManyDigits)
    }

    /// The result has exactly this many places. A negative number rounds to tens, hundreds and so on.
    pub fn round(self, places: i32, rounding: Rounding) -> Exact {
        if places.unsigned_abs() > MAX_DIGITS.into() {
            return Err(DecimalError::TooManyDigits);
        }
        let magnitude = match u32::try_from(i32::from(self.scale) - places) {
            Err(_) => self.magnitude_at(places as u8),
            Ok(dropped) => {
                let unit = 10_u128.saturating_pow(dropped);
                let (kept, rest) = (self.magnitude() / unit, self.magnitude() % unit);
                let kept = kept + rounding.carry(self.is_negative(), kept, rest, unit);
                kept.checked_mul(10_u128.pow(places.min(0).unsigned_abs()))
            }
        };
        let magnitude = magnitude.filter(|magnitude| *magnitude < LIMIT);
        let rounded = magnitude.and_then(|it| Self::fitted(self.is_negative(), it, places.max(0)));
        rounded.ok_or(DecimalError::TooManyDigits)
    }

    /// The same number without the zeros that end its fraction, down to this scale.
    pub fn trimmed(mut self, least_scale: u8) -> Self {
        while self.scale > least_scale && self.units % 10 == 0 {
            (self.units, self.scale) = (self.units / 10, self.scale - 1);
        }
        self
    }

    /// The same number with zeros added up to this scale, as far as they fit.
    fn padded(mut self, scale: u8) -> Self {
        while self.scale < scale && self.magnitude() < LIMIT / 10 {
            (self.units, self.scale) = (self.units * 10, self.scale + 1);
        }
        self
    }

    fn fitted(is_negative: bool, mut magnitude: u128, mut scale: i32) -> Option<Self> {
        while magnitude >= LIMIT || scale > MAX_DIGITS.into() {
            if !magnitude.is_multiple_of(10) {
                return None;
            }
            (magnitude, scale) = (magnitude / 10, scale - 1);
        }
        let units = if is_negative { -(magnitude as i128) } else { magnitude as i128 };
        Some(Self { units, scale: scale.try_into().ok()? })
    }

    fn is_negative(self) -> bool {
        self.units < 0
    }

    fn magnitude(self) -> u128 {
        self.units.unsigned_abs()
    }

    /// `scale` must be at least its own.
    fn magnitude_at(self, scale: u8) -> Option<u128> {
        self.magnitude().checked_mul(10_u128.pow((scale - self.scale).into()))
    }
}

/// One step of long division: the quotient and remainder of `10 * rest / divisor`. It adds ten
/// times because the product may not fit in 128 bits.
fn next_digit(rest: u128, divisor: u128) -> (u128, u128) {
    (0..10).fold((0, 0), |(digit, sum), _| match sum + rest {
        sum if sum >= divisor => (digit + 1, sum - divisor),
        sum => (digit, sum),
    })
}

impl Rounding {
    /// What to add to the magnitude `kept`, which has lost the fraction `rest / unit`.
    fn carry(self, is_negative: bool, kept: u128, rest: u128, unit: u128) -> u128 {
        let to_next = unit - rest;
        u128::from(match self {
            Self::HalfEven => rest > to_next || (rest == to_next && kept % 2 == 1),
            Self::HalfUp => rest >= to_next,
            Self::Floor => rest > 0 && is_negative,
            Self::Ceiling => rest > 0 && !is_negative,
            Self::Down => false,
        })
    }
}

impl Neg for Fixed {
    type Output = Self;

    fn neg(self) -> Self {
        Self { units: -self.units, ..self }
    }
}

impl From<i64> for Fixed {
    fn from(int: i64) -> Self {
        Self { units: int.into(), scale: 0 }
    }
}

impl From<Fixed> for Decimal {
    fn from(Fixed { units, scale }: Fixed) -> Self {
        Self::new(units, scale)
    }
}

impl fmt::Display for Fixed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Decimal::from(*self).fmt(f)
    }
}

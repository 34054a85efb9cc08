//! Arithmetic on ints, floats and decimals, and what a mix of them gives.

use gale_tuple::decimal::{self, Fixed, MAX_DIGITS};
use gale_tuple::{Decimal, DecimalError, Rounding};

use super::functions::{CallError, value_error};
use super::value::Val;

type CallResult = Result<Val<'static>, CallError>;

const ROUNDINGS: [(&str, Rounding); 5] = [
    ("half-up", Rounding::HalfUp),
    ("half-even", Rounding::HalfEven),
    ("floor", Rounding::Floor),
    ("ceiling", Rounding::Ceiling),
    ("down", Rounding::Down),
];

impl From<DecimalError> for CallError {
    fn from(error: DecimalError) -> Self {
        Self::Decimal(error)
    }
}

/// A float counts as the shortest decimal that reads back as it.
pub fn fixed(number: &Val<'_>) -> Result<Fixed, CallError> {
    Ok(match number {
        Val::Int(int) => (*int).into(),
        Val::Decimal(text) => Fixed::parse(text)?,
        Val::Float(float) => {
            Decimal::from_f64(*float).ok_or(DecimalError::NotANumber)?.to_fixed()?
        }
        _ => return Err(CallError::Types),
    })
}

/// Applies an operator to two numbers that are not both ints: exactly if either is a decimal.
#[inline]
pub fn combine(
    a: &Val<'_>,
    b: &Val<'_>,
    on_floats: fn(f64, f64) -> f64,
    on_decimals: fn(Fixed, Fixed) -> Result<Fixed, DecimalError>,
) -> CallResult {
    if matches!(a, Val::Decimal(_)) || matches!(b, Val::Decimal(_)) {
        return Ok(Val::decimal(on_decimals(fixed(a)?, fixed(b)?)?));
    }
    let (a, b) = a.as_float().zip(b.as_float()).ok_or(CallError::Types)?;
    Ok(Val::Float(on_floats(a, b)))
}

/// A remainder of whole numbers is an int if it fits in one, so that `id % 10` is an int for an
/// untyped id.
pub fn remainder(a: &Val<'_>, b: &Val<'_>) -> CallResult {
    let rest = fixed(a)?.checked_rem(fixed(b)?)?;
    let int = i64::try_from(rest.units()).ok().filter(|_| rest.scale() == 0);
    Ok(int.map_or_else(|| Val::decimal(rest), Val::Int))
}

/// Keeps every digit, however many there are.
pub fn negate(text: &str) -> CallResult {
    let number: Decimal = text.parse().or(Err(DecimalError::NotANumber))?;
    Ok(Val::decimal(-&number))
}

/// The whole part, if an int can hold it.
pub fn truncate(text: &str) -> Option<i64> {
    match Fixed::parse(text) {
        Ok(number) => number.round(0, Rounding::Down).ok()?.units().try_into().ok(),
        // A number that has too many digits to compute with may still have a small whole part.
        Err(_) if decimal::to_float(text).abs() < 1.0 => Some(0),
        Err(_) => decimal::canonical(text)
            .split_once('.')
            .filter(|it| it.0 != "0" && it.0 != "-0")?
            .0
            .parse()
            .ok(),
    }
}

/// Reads a number in the forms that `double()` takes, such as `+7.50`, `.5` and `007`.
pub fn parse(text: &str) -> CallResult {
    let not_a_number = || value_error(format!("`{text:.80}` is not a decimal"));
    let (sign, unsigned) = text.split_at(text.starts_with(['+', '-']).into());
    let (number, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let is_digits = whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit());
    if !is_digits || whole.len() + fraction.len() == 0 {
        return Err(not_a_number());
    }
    let (sign, whole) = (sign.trim_start_matches('+'), whole.trim_start_matches('0'));
    let point = if fraction.is_empty() { "" } else { "." };
    match Fixed::parse(&format!("{sign}{whole:0>1}{point}{fraction}{exponent}")) {
        Ok(number) => Ok(Val::decimal(number)),
        Err(DecimalError::NotANumber) => Err(not_a_number()),
        Err(_) => Err(value_error(format!("`{text:.80}` has more than {MAX_DIGITS} digits"))),
    }
}

/// Looks up a rounding mode. The error lists the valid names.
pub fn rounding(name: &str) -> Result<Rounding, String> {
    let known = ROUNDINGS.iter().find(|(known, _)| *known == name);
    known.map(|(_, rounding)| *rounding).ok_or_else(|| {
        let names = ROUNDINGS.map(|(name, _)| format!("'{name}'")).join(", ");
        format!("the ways to round are {names}")
    })
}

/// The result is of the number's own type. A float is rounded as it is printed, so 2.675 is a tie.
pub fn round(number: &Val<'_>, places: i64, rounding: Rounding) -> CallResult {
    let most = i64::from(MAX_DIGITS);
    if !(-most..=most).contains(&places) {
        return Err(value_error(format!("cannot round to {places} places; the most is {most}")));
    }
    let places = places as i32;
    Ok(match number {
        Val::Int(int) => {
            let rounded = Fixed::from(*int).round(places.min(0), rounding)?.units().try_into();
            Val::Int(rounded.map_err(|_| value_error("the result does not fit in 64 bits"))?)
        }
        Val::Float(float) => Val::Float(round_float(*float, places, rounding)?),
        _ => Val::decimal(fixed(number)?.round(places, rounding)?),
    })
}

fn round_float(float: f64, places: i32, rounding: Rounding) -> Result<f64, CallError> {
    let number = match fixed(&Val::Float(float)) {
        Ok(number) => number,
        // The float's digits go on past the 38th place, and the last place stands in for all of
        // those.
        Err(_) if float.abs() < 1.0 => match Fixed::parse(&format!("{float:.38}"))? {
            zero if zero.units() == 0 => fixed(&Val::Float(1e-38_f64.copysign(float)))?,
            number => number,
        },
        Err(_) => return Ok(float),
    };
    Ok(Decimal::from(number.round(places.min(number.scale().into()), rounding)?).to_f64())
}

//! The bytes and numbers that Avro and Protobuf have in common.

use gale_operator::dead_letter::too_large;
use gale_tuple::{DecodeError, MAX_ROW_BYTES, Token, Type, write};
use jiff::tz::TimeZone;

use crate::text::TextDecoder;

pub const CUT_SHORT: &str = "it is cut short, or was written with another schema";

/// Turns the values of one record into Gale's own.
#[derive(Clone, Debug)]
pub struct Transcoder {
    pub out: Vec<u8>,
    /// The first value that could not be converted. The record's end can still be found after it.
    pub error: Option<String>,
    /// Whether some integer was too large for an int, and has become a decimal.
    pub has_wide_int: bool,
    /// The zone of times that name none.
    pub zone: TimeZone,
    pub text: TextDecoder,
}

impl Transcoder {
    #[inline]
    pub fn string(&mut self, bytes: &[u8]) {
        match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => write::str(&mut self.out, text),
            Err(_) => match self.text.utf8(bytes) {
                Ok(text) => write::str(&mut self.out, &text),
                Err(error) => self.fail(error),
            },
        }
    }

    /// Widens a float through its digits, so that 0.1 stays 0.1.
    pub fn short_float(&mut self, float: f32) {
        write::float(&mut self.out, float.to_string().parse().unwrap_or(float.into()));
    }

    pub fn time(&mut self, micros: Option<i64>) {
        match micros {
            Some(micros) => write::time(&mut self.out, gale_tuple::Time(micros)),
            None => self.fail("a time is out of range".into()),
        }
    }

    pub fn fail(&mut self, error: String) {
        self.error.get_or_insert(error);
        write::null(&mut self.out);
    }

    /// Returns the depth that is left within a list or a map. A few bytes can claim any number of
    /// empty items, so this checks the size too.
    #[inline]
    pub fn descend(&self, depth: usize) -> Result<usize, String> {
        if self.out.len() > MAX_ROW_BYTES {
            return Err(too_large(self.out.len() as u64));
        }
        depth.checked_sub(1).ok_or_else(|| DecodeError::TooDeep.to_string())
    }
}

#[inline]
pub fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8], String> {
    bytes.split_off(..count).ok_or_else(|| CUT_SHORT.into())
}

#[inline]
pub fn array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], String> {
    take(bytes, N)?.try_into().map_err(|_| CUT_SHORT.into())
}

#[inline]
pub fn varint(bytes: &mut &[u8]) -> Result<u64, String> {
    let mut value = 0;
    for (index, byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Ok(value);
        }
    }
    Err(CUT_SHORT.into())
}

#[inline]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1).cast_signed() ^ -(value & 1).cast_signed()
}

#[inline]
pub fn signed(bytes: &mut &[u8]) -> Result<i64, String> {
    varint(bytes).map(unzigzag)
}

pub fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn put_signed(value: i64, out: &mut Vec<u8>) {
    put_varint(((value << 1) ^ (value >> 63)).cast_unsigned(), out);
}

/// The token as a whole number within this range, if nothing is lost by that.
pub fn integer(token: Token<'_>, range: std::ops::RangeInclusive<i128>) -> Result<i128, String> {
    let found = match token {
        Token::Int(int) => Some(int.into()),
        Token::Float(float) if float.fract() == 0.0 => Some(float as i128),
        Token::Decimal(digits) => units(digits, 0),
        _ => None,
    };
    let found = found.ok_or_else(|| mismatch(token, Type::Int))?;
    let outside = || format!("{found} is not between {} and {}", range.start(), range.end());
    Some(found).filter(|it| range.contains(it)).ok_or_else(outside)
}

pub fn float(token: Token<'_>) -> Result<f64, String> {
    match token {
        Token::Float(float) => Ok(float),
        Token::Int(int) if int as f64 as i128 == int.into() => Ok(int as f64),
        Token::Decimal(digits) => digits.parse().map_err(|_| mismatch(token, Type::Float)),
        _ => Err(mismatch(token, Type::Float)),
    }
}

pub fn short_float(token: Token<'_>) -> Result<f32, String> {
    let wide = float(token)?;
    let is_lost = wide.is_finite() && (wide as f32).is_infinite();
    if is_lost { Err(format!("{wide:e} is too large for a 32-bit float")) } else { Ok(wide as f32) }
}

/// The number times ten to the power of `scale`, if that is whole.
pub fn units(digits: &str, scale: u32) -> Option<i128> {
    let (units, own) = gale_tuple::decimal::parts(digits)?;
    match scale.checked_sub(own.into()) {
        Some(more) => units.checked_mul(10_i128.checked_pow(more)?),
        None => {
            let divisor = 10_i128.checked_pow(u32::from(own) - scale)?;
            (units % divisor == 0).then(|| units / divisor)
        }
    }
}

pub fn mismatch(token: Token<'_>, wanted: Type) -> String {
    token.mismatch(wanted).to_string()
}

pub fn cause(error: DecodeError) -> String {
    error.to_string()
}

//! What can be told of a decimal of any width from its digits. Each text must be a JSON number.

use std::cmp::Ordering;

use super::{MAX_TEXT_BYTES, split};

/// A number that needs more zeros than this around its digits is written with an exponent.
const MOST_ZEROS: i128 = 80;

/// The number 0.`digits` × 10^`point`.
struct Digits<'a> {
    /// -1, 0 or 1.
    sign: i8,
    /// The two pieces of the text that hold the digits, which neither start nor end with a zero.
    pieces: [&'a str; 2],
    point: i128,
}

impl<'a> Digits<'a> {
    fn of(text: &'a str) -> Self {
        let (whole, fraction, exponent) = split(text).unwrap_or(("0", "", "0"));
        let farthest = if exponent.starts_with('-') { i64::MIN } else { i64::MAX };
        let exponent = i128::from(exponent.parse().unwrap_or(farthest));
        let (first, second, point) = match (whole, fraction.trim_start_matches('0')) {
            ("0", significant) => {
                ("", significant, significant.len() as i128 - fraction.len() as i128)
            }
            _ => (whole, fraction, whole.len() as i128),
        };
        let pieces = match second.trim_end_matches('0') {
            "" => [first.trim_end_matches('0'), ""],
            second => [first, second],
        };
        match pieces {
            ["", ""] => Self { sign: 0, pieces, point: 0 },
            _ => Self {
                sign: if text.starts_with('-') { -1 } else { 1 },
                pieces,
                point: point + exponent,
            },
        }
    }

    fn len(&self) -> i128 {
        (self.pieces[0].len() + self.pieces[1].len()) as i128
    }

    fn bytes(&self) -> impl Iterator<Item = u8> {
        self.pieces[0].bytes().chain(self.pieces[1].bytes())
    }
}

/// Orders two decimals by value, so that `1.0` equals `1.00`.
pub fn compare(a: &str, b: &str) -> Ordering {
    let (a, b) = (Digits::of(a), Digits::of(b));
    let by_size = a.point.cmp(&b.point).then_with(|| a.bytes().cmp(b.bytes()));
    a.sign.cmp(&b.sign).then(if a.sign < 0 { by_size.reverse() } else { by_size })
}

/// The sign, the power of ten and the digits of a decimal that is written as 0.`digits` × 10^`power`, with
/// no zero at either end of the digits.
pub fn significant(text: &str) -> (i8, i64, impl Iterator<Item = u8>) {
    let Digits { sign, pieces: [first, second], point } = Digits::of(text);
    (
        sign,
        point.clamp(i64::MIN.into(), i64::MAX.into()) as i64,
        first.bytes().chain(second.bytes()),
    )
}

/// One text for all decimals of the same value. Keys are stored with it, so it can never change.
pub fn canonical(text: &str) -> String {
    let number = Digits::of(text);
    let (digits, point, len) = (number.pieces.concat(), number.point, number.len());
    let (sign, zeros) = (if number.sign < 0 { "-" } else { "" }, |n: i128| "0".repeat(n as usize));
    let canonical = match point {
        _ if number.sign == 0 => "0".into(),
        _ if point < -MOST_ZEROS || point > len + MOST_ZEROS => format!("{sign}0.{digits}e{point}"),
        ..=0 => format!("{sign}0.{}{digits}", zeros(-point)),
        _ if point >= len => format!("{sign}{digits}{}", zeros(point - len)),
        _ => format!("{sign}{}.{}", &digits[..point as usize], &digits[point as usize..]),
    };
    if canonical.len() < MAX_TEXT_BYTES { canonical } else { text.into() }
}

pub fn is_whole(text: &str) -> bool {
    let number = Digits::of(text);
    number.point >= number.len()
}

/// The int of the same value, if there is one.
pub fn as_int(text: &str) -> Option<i64> {
    let number = Digits::of(text);
    let zeros = u32::try_from(number.point - number.len()).ok().filter(|_| number.point <= 19)?;
    let digits = number.bytes().fold(0, |sum: i128, digit| sum * 10 + i128::from(digit - b'0'));
    (i128::from(number.sign) * digits * 10_i128.pow(zeros)).try_into().ok()
}

/// The nearest float, which is infinite past the range of floats.
pub fn to_float(text: &str) -> f64 {
    text.parse().unwrap_or(f64::NAN)
}

/// The float whose shortest text is the same number, if there is one, as 0.1 is for `0.10`.
pub fn as_float(text: &str) -> Option<f64> {
    let float = Some(to_float(text)).filter(|float| float.is_finite())?;
    let always_fits = float.is_normal() && Digits::of(text).len() <= f64::DIGITS.into();
    (always_fits || compare(text, &format!("{float:e}")).is_eq()).then_some(float)
}

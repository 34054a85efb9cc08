//! The order of `min` and `max`.

use std::cmp::Ordering;

use gale_operator::key;
use gale_tuple::{Reader, Token, decimal};

/// Compares two encoded values. Numbers go by value, with NaN last, and text by code point. Values
/// of different types are never equal, so that a field of mixed types has one answer too.
#[inline]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    let [a, b] = [a, b].map(|value| Reader::new(value).token().unwrap_or(Token::Null));
    match (&a, &b) {
        (Token::Int(a), Token::Int(b)) => a.cmp(b),
        (Token::Float(a), Token::Float(b)) => floats(*a, *b),
        (Token::Int(a), Token::Float(b)) => floats(*a as f64, *b).then(Ordering::Less),
        (Token::Float(a), Token::Int(b)) => floats(*a, *b as f64).then(Ordering::Greater),
        (Token::Decimal(a), Token::Decimal(b)) => decimal::compare(a, b).then_with(|| a.cmp(b)),
        (Token::Decimal(a), Token::Int(_) | Token::Float(_)) => decimal_and_other(a, &b),
        (Token::Int(_) | Token::Float(_), Token::Decimal(b)) => decimal_and_other(b, &a).reverse(),
        (Token::Bool(a), Token::Bool(b)) => a.cmp(b),
        (Token::Time(a), Token::Time(b)) => a.cmp(b),
        (Token::Str(a), Token::Str(b)) | (Token::Bytes(a), Token::Bytes(b)) => a.cmp(b),
        _ => rank(&a).cmp(&rank(&b)),
    }
}

/// Like [`compare`], but equal numbers are equal however they are written.
pub fn compare_values(a: &[u8], b: &[u8]) -> Ordering {
    let as_key = |value| {
        let mut bytes = Vec::new();
        key::write_one(value, &mut bytes);
        bytes
    };
    match [a, b].map(|value| Reader::new(value).token().unwrap_or(Token::Null)) {
        [Token::Int(a), Token::Int(b)] => a.cmp(&b),
        [Token::Float(a), Token::Float(b)] => floats(a + 0.0, b + 0.0),
        both if both.iter().all(|it| rank(it) == NUMBER) && as_key(a) == as_key(b) => {
            Ordering::Equal
        }
        _ => compare(a, b),
    }
}

pub fn floats(a: f64, b: f64) -> Ordering {
    if a.is_nan() || b.is_nan() { a.is_nan().cmp(&b.is_nan()) } else { a.total_cmp(&b) }
}

/// A decimal comes after an int of its value, and before the float that is nearest to it.
fn decimal_and_other(text: &str, other: &Token<'_>) -> Ordering {
    match other {
        Token::Int(int) => decimal::compare(text, &int.to_string()).then(Ordering::Greater),
        // Adding zero takes the sign off a zero, as an int has none.
        Token::Float(float) => floats(decimal::to_float(text) + 0.0, *float).then(Ordering::Less),
        _ => Ordering::Less,
    }
}

const NUMBER: u8 = 1;

fn rank(token: &Token<'_>) -> u8 {
    match token {
        Token::Bool(_) => 0,
        Token::Int(_) | Token::Float(_) | Token::Decimal(_) => NUMBER,
        Token::Time(_) => 2,
        Token::Str(_) => 3,
        _ => 4,
    }
}

//! The order of `min` and `max`.

use std::cmp::Ordering;

use gale_tuple::{Reader, Token};

/// Of two encoded values. Numbers go by value, with NaN last, and text by code point. Values of
/// other types are never equal, so that a field of mixed types has one answer too.
#[inline]
pub fn compare(a: &[u8], b: &[u8]) -> Ordering {
    let [a, b] = [a, b].map(|value| Reader::new(value).token().unwrap_or(Token::Null));
    match (&a, &b) {
        (Token::Int(a), Token::Int(b)) => a.cmp(b),
        (Token::Float(a), Token::Float(b)) => floats(*a, *b),
        (Token::Int(a), Token::Float(b)) => floats(*a as f64, *b).then(Ordering::Less),
        (Token::Float(a), Token::Int(b)) => floats(*a, *b as f64).then(Ordering::Greater),
        (Token::Bool(a), Token::Bool(b)) => a.cmp(b),
        (Token::Time(a), Token::Time(b)) => a.cmp(b),
        (Token::Str(a), Token::Str(b)) | (Token::Bytes(a), Token::Bytes(b)) => a.cmp(b),
        _ => rank(&a).cmp(&rank(&b)),
    }
}

pub fn floats(a: f64, b: f64) -> Ordering {
    if a.is_nan() || b.is_nan() { a.is_nan().cmp(&b.is_nan()) } else { a.total_cmp(&b) }
}

fn rank(token: &Token<'_>) -> u8 {
    match token {
        Token::Bool(_) => 0,
        Token::Int(_) | Token::Float(_) => 1,
        Token::Time(_) => 2,
        Token::Str(_) => 3,
        _ => 4,
    }
}

//! A fast path for the most common JSON: a flat object of plain strings, numbers, booleans and
//! nulls.
//!
//! The scanner gives up at anything else, valid or not, and serde_json then parses the record.

use std::ops::Range;

use crate::scan::position;

/// Calls `found` with each key and the range of its value. Returns `None` on giving up, perhaps
/// after some calls.
#[inline]
pub fn entries(json: &[u8], mut found: impl FnMut(&[u8], Range<usize>)) -> Option<()> {
    let mut at = after(json, 0, b'{')?;
    loop {
        let key = after(json, at, b'"')?;
        let key = key..closing_quote(json, key)?;
        let start = past_spaces(json, after(json, key.end + 1, b':')?);
        let word = |word: &[u8]| json[start..].starts_with(word).then_some(start + word.len());
        let end = match json.get(start)? {
            b'"' => closing_quote(json, start + 1)? + 1,
            b'n' => word(b"null")?,
            b't' => word(b"true")?,
            b'f' => word(b"false")?,
            _ => number_end(json, start)?,
        };
        found(&json[key], start..end);
        match after(json, end, b',') {
            Some(next) => at = next,
            None => {
                return (past_spaces(json, after(json, end, b'}')?) == json.len()).then_some(());
            }
        }
    }
}

#[inline(always)]
fn past_spaces(json: &[u8], mut at: usize) -> usize {
    while matches!(json.get(at), Some(b' ' | b'\n' | b'\t' | b'\r')) {
        at += 1;
    }
    at
}

#[inline(always)]
fn after(json: &[u8], at: usize, expected: u8) -> Option<usize> {
    if json.get(at) == Some(&expected) {
        return Some(at + 1);
    }
    let at = past_spaces(json, at);
    (json.get(at) == Some(&expected)).then_some(at + 1)
}

#[inline(always)]
fn closing_quote(json: &[u8], from: usize) -> Option<usize> {
    position(json, from, [b'"', b'\\'], b' ').filter(|end| json[*end] == b'"')
}

/// The end of the number at `start`. An exponent is not read, which makes the caller give up.
#[inline(always)]
fn number_end(json: &[u8], start: usize) -> Option<usize> {
    let digits_end = |from: usize| {
        let count = json[from..].iter().take_while(|it| it.is_ascii_digit()).count();
        (count > 0).then_some(from + count)
    };
    let first = start + usize::from(json[start] == b'-');
    let end = digits_end(first).filter(|end| json[first] != b'0' || *end == first + 1)?;
    if json.get(end) == Some(&b'.') { digits_end(end + 1) } else { Some(end) }
}

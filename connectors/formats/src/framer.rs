//! Finds where one record ends and the next begins, without parsing the records.

use std::ops::Range;

use gale_tuple::MAX_ROW_BYTES;

use crate::csv::cells::{Dialect, closing_quote};
use crate::scan::position;
use crate::text::UTF8_MARK;

/// Finds the records in a format's bytes. Parsing comes later, so a bad record spoils no other.
#[derive(Clone, Copy, Debug)]
pub enum Framer {
    Lines { newline: u8 },
    Csv { newline: u8, dialect: Dialect },
    Json { is_array: bool },
}

/// Where one record lies in the bytes that were searched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub record: Range<usize>,
    /// The offset at which to look for the next record.
    pub next: usize,
    /// How many lines end before the record, and how many before `next`.
    pub lines: (i64, i64),
}

impl Framer {
    pub fn of_json(start: &[u8]) -> Self {
        Self::Json { is_array: start.trim_ascii_start().starts_with(b"[") }
    }

    /// The byte that ends a record, after which reading can resume whatever came before. JSON has
    /// none.
    pub fn newline(&self) -> Option<u8> {
        match self {
            Self::Lines { newline } | Self::Csv { newline, .. } => Some(*newline),
            Self::Json { .. } => None,
        }
    }

    /// Finds the first record of `bytes`, if all of it is there. `is_first` means that `bytes`
    /// begin the input, and `is_last` that they end it. After an error no further record can be
    /// found.
    #[inline]
    pub fn next(
        &self,
        bytes: &[u8],
        is_first: bool,
        is_last: bool,
    ) -> Result<Option<Frame>, String> {
        match *self {
            Self::Lines { newline } => Ok(line(bytes, newline, is_last)),
            Self::Csv { newline, dialect } => Ok(csv(bytes, newline, dialect, is_last)),
            Self::Json { is_array } => json(bytes, is_array, is_first, is_last),
        }
    }

    /// Gives up on a CSV record whose quote is still open, and returns its first line alone. That
    /// happens if at least `fewest` of the later lines, and most of them, are rows of `width`
    /// cells. Those rows would otherwise wait for the closing quote for ever.
    pub fn stray_quote(&self, bytes: &[u8], width: usize, fewest: usize) -> Option<Frame> {
        let Self::Csv { newline, dialect } = *self else { return None };
        let later = bytes.split_inclusive(|it| *it == newline).skip(1);
        let lines = later.filter(|it| it.ends_with(&[newline]) && !it.trim_ascii().is_empty());
        let (rows, all) = lines.fold((0, 0), |(rows, all), line| {
            (rows + usize::from(count(dialect.delimiter, line) as usize + 1 == width), all + 1)
        });
        line(bytes, newline, false).filter(|_| rows >= fewest && rows * 2 > all)
    }

    /// Each whole record, as far as any can be found.
    pub fn all(self, bytes: &[u8], is_last: bool) -> impl Iterator<Item = Result<Frame, String>> {
        let (mut at, mut line) = (Some(0), 0);
        std::iter::from_fn(move || {
            let from = at.take()?;
            let found = self.next(&bytes[from..], from == 0, is_last).transpose()?;
            Some(found.map(|Frame { record, next, lines }| {
                let lines = (line + lines.0, line + lines.1);
                (at, line) = (Some(from + next), lines.1);
                Frame { record: from + record.start..from + record.end, next: from + next, lines }
            }))
        })
    }
}

/// Splits one JSON value, a JSON array or JSON Lines into records. The records are not checked, and
/// may be malformed.
pub fn json_records(body: &[u8]) -> Result<Vec<&[u8]>, String> {
    let body = body.strip_prefix(UTF8_MARK).unwrap_or(body);
    Framer::of_json(body).all(body, true).map(|frame| Ok(&body[frame?.record])).collect()
}

#[inline]
fn line(bytes: &[u8], newline: u8, is_last: bool) -> Option<Frame> {
    ending_at(memchr::memchr(newline, bytes), 1, bytes, is_last)
}

#[inline]
fn ending_at(newline: Option<usize>, lines: i64, bytes: &[u8], is_last: bool) -> Option<Frame> {
    let (end, next) = match newline {
        Some(end) => (end, end + 1),
        None if is_last && !bytes.is_empty() => (bytes.len(), bytes.len()),
        None => return None,
    };
    Some(Frame { record: 0..end, next, lines: (0, lines) })
}

/// A stray quote spoils only its own line, and does not take the records after it along.
#[inline]
fn csv(bytes: &[u8], newline: u8, dialect: Dialect, is_last: bool) -> Option<Frame> {
    let Some(quote) = dialect.quote else { return line(bytes, newline, is_last) };
    let (mut at, mut lines) = (0, 1);
    loop {
        let found = memchr::memchr2(quote, newline, &bytes[at..]).map(|length| at + length);
        let Some(open) = found.filter(|found| bytes[*found] == quote) else {
            return ending_at(found, lines, bytes, is_last);
        };
        at = open + 1;
        if !dialect.opens_cell(&bytes[..open]) {
            continue;
        }
        let Some(close) = closing_quote(bytes, at, quote) else {
            let is_hopeless = is_last || bytes.len() > MAX_ROW_BYTES;
            return line(bytes, newline, is_last).filter(|_| is_hopeless);
        };
        let after = bytes[close + 1..].iter().find(|byte| **byte != b' ');
        if after.is_some_and(|byte| ![dialect.delimiter, b'\r', b'\n'].contains(byte)) {
            return line(bytes, newline, is_last);
        }
        lines += count(newline, &bytes[at..close]);
        at = close + 1;
    }
}

fn count(byte: u8, bytes: &[u8]) -> i64 {
    memchr::memchr_iter(byte, bytes).count() as i64
}

fn json(
    bytes: &[u8],
    is_array: bool,
    is_first: bool,
    is_last: bool,
) -> Result<Option<Frame>, String> {
    let mut is_open = is_array && !is_first;
    for (start, byte) in bytes.iter().enumerate() {
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b'[' if is_array && !is_open => is_open = true,
            _ if is_array && !is_open => {
                return Err("text follows the end of the JSON array".into());
            }
            b']' if is_array => is_open = false,
            b',' => {}
            _ => {
                let end = json_length(&bytes[start..]).map(|length| start + length);
                let Some(end) = end.or(Some(bytes.len()).filter(|_| is_last)) else {
                    return Ok(None);
                };
                let before = bytes[..start].iter().filter(|it| **it == b'\n').count() as i64;
                let lines = (before, before + count(b'\n', &bytes[start..end]));
                return Ok(Some(Frame { record: start..end, next: end, lines }));
            }
        }
    }
    if is_last && is_open {
        Err("the JSON array is cut short: it has no `]`".into())
    } else {
        Ok(None)
    }
}

/// The length of the JSON value that `bytes` start with, judged by brackets and quotes alone. The
/// length is never 0.
fn json_length(bytes: &[u8]) -> Option<usize> {
    if !matches!(bytes.first()?, b'{' | b'[' | b'"') {
        return bytes[1..].iter().position(|byte| b",]\n".contains(byte)).map(|length| length + 1);
    }
    let (mut at, mut depth) = (0, 0usize);
    loop {
        at += 1;
        match bytes.get(at - 1)? {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            b'"' => loop {
                at = 1 + position(bytes, at, [b'"', b'\\', b'\n'], 0)?;
                match bytes[at - 1] {
                    b'\\' => at += 1,
                    // No string runs over two lines, so the record is broken and ends here.
                    b'\n' => return Some(at - 1),
                    _ => break,
                }
            },
            _ => continue,
        }
        if depth == 0 {
            return Some(at);
        }
    }
}

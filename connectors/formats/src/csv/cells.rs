//! Splits a CSV record into cells, as RFC 4180 defines them.
//!
//! The `csv` crate is not used because it accepts any quoting, so one stray quote would silently
//! join two records.

use std::borrow::Cow;

use gale_operator::Options;

use crate::scan::position;
use crate::{Format, without_returns};

const AS_TEXT: &str = "`quote: none` reads quotes as text";

/// The options `delimiter` and `quote`. Both are ASCII.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
    /// Whether a space follows each delimiter, and is no part of the cell.
    pub is_spaced: bool,
}

impl Dialect {
    pub fn read(options: &mut Options<'_>, format: Format) -> Self {
        let byte = |text: &str| match text.as_bytes() {
            b"tab" | b"\\t" => Some(b'\t'),
            [byte] if !matches!(byte, b'\r' | b'\n') => Some(*byte),
            _ => None,
        };
        let delimiter =
            options.typed("delimiter", "one ASCII character, or `tab`", |it| byte(it.as_str()?));
        let quote =
            options.typed("quote", "one ASCII character, or `none`", |it| match it.as_str()? {
                "none" | "" => Some(None),
                text => byte(text).map(Some),
            });
        let usual = if format == Format::Tsv { (b'\t', None) } else { (b',', Some(b'"')) };
        let (delimiter, quote) = (delimiter.unwrap_or(usual.0), quote.unwrap_or(usual.1));
        if quote == Some(delimiter) {
            options.refuse("delimiter", "`delimiter` and `quote` are the same", "change one");
        }
        Self { delimiter, quote, is_spaced: false }
    }

    /// Whether a quote that comes right after `before`, the record so far, opens a quoted cell.
    pub fn opens_cell(&self, before: &[u8]) -> bool {
        match before {
            [.., delimiter, b' '] if self.is_spaced => *delimiter == self.delimiter,
            _ => before.last().is_none_or(|last| *last == self.delimiter),
        }
    }
}

/// Where the quote is that closes a cell whose text starts at `from`.
pub fn closing_quote(bytes: &[u8], mut from: usize, quote: u8) -> Option<usize> {
    loop {
        from += memchr::memchr(quote, &bytes[from..])?;
        if bytes.get(from + 1) != Some(&quote) {
            return Some(from);
        }
        from += 2;
    }
}

/// Where the cells of one record are, and which were quoted.
#[derive(Clone, Debug, Default)]
pub struct Cells {
    spans: Vec<(usize, usize, bool)>,
    quote: char,
}

impl Cells {
    #[inline]
    pub fn split(&mut self, record: &str, dialect: Dialect) -> Result<(), String> {
        let (bytes, mut at) = (without_returns(record.as_bytes()), 0);
        let end_from = |from| position(bytes, from, [dialect.delimiter], 0).unwrap_or(bytes.len());
        self.spans.clear();
        loop {
            let end = match dialect.quote.filter(|quote| bytes.get(at) == Some(quote)) {
                Some(quote) => {
                    let close = closing_quote(bytes, at + 1, quote)
                        .ok_or_else(|| format!("a quote is never closed; {AS_TEXT}"))?;
                    self.spans.push((at + 1, close, true));
                    self.quote = quote.into();
                    let end = end_from(close + 1);
                    if !bytes[close + 1..end].trim_ascii().is_empty() {
                        let cell = self.spans.len();
                        return Err(format!(
                            "text follows the closing quote of cell {cell}; {AS_TEXT}"
                        ));
                    }
                    end
                }
                None => {
                    let end = end_from(at);
                    self.spans.push((at, end, false));
                    end
                }
            };
            if end == bytes.len() {
                return Ok(());
            }
            at = end + 1 + usize::from(dialect.is_spaced && bytes.get(end + 1) == Some(&b' '));
        }
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// The cell's text, or `None` if the cell is quoted.
    #[inline(always)]
    pub fn bare<'a>(&self, record: &'a str, index: usize) -> Option<&'a str> {
        self.spans.get(index).filter(|it| !it.2).and_then(|it| record.get(it.0..it.1))
    }

    /// The cell's text with its quotes undone, and whether the cell was quoted.
    #[inline]
    pub fn get<'a>(&self, record: &'a str, index: usize) -> Option<(Cow<'a, str>, bool)> {
        let (start, end, is_quoted) = *self.spans.get(index)?;
        let text = record.get(start..end)?;
        if is_quoted && text.contains(self.quote) {
            let quote = self.quote.to_string();
            return Some((text.replace(&quote.repeat(2), &quote).into(), true));
        }
        Some((text.into(), is_quoted))
    }

    pub fn texts(&self, record: &str) -> Vec<String> {
        (0..self.len()).filter_map(|index| Some(self.get(record, index)?.0.into_owned())).collect()
    }

    /// Whether any of the first `count` cells is empty.
    #[inline]
    pub fn has_empty(&self, count: usize) -> bool {
        self.spans.iter().take(count).any(|(start, end, _)| start == end)
    }

    /// Whether nothing is written in the cells from `first` on, not even `""`.
    #[inline]
    pub fn are_blank(&self, record: &str, first: usize) -> bool {
        self.spans.iter().skip(first).all(|&(start, end, is_quoted)| {
            !is_quoted && record.as_bytes()[start..end].trim_ascii_start().is_empty()
        })
    }
}

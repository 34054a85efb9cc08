//! The cells of CSV, as RFC 4180 has them.
//!
//! The `csv` crate accepts any quoting, so one stray quote would join two records in silence.

use gale_operator::Options;

/// The options `delimiter` and `quote`.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub quote: Option<u8>,
}

impl Dialect {
    pub const CSV: Self = Self { delimiter: b',', quote: Some(b'"') };
    pub const TSV: Self = Self { delimiter: b'\t', quote: None };

    pub fn read(self, options: &mut Options<'_>) -> Self {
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
        let dialect = Self {
            delimiter: delimiter.unwrap_or(self.delimiter),
            quote: quote.unwrap_or(self.quote),
        };
        if dialect.quote == Some(dialect.delimiter) {
            options.refuse("delimiter", "`delimiter` and `quote` are the same", "change one");
        }
        dialect
    }
}

/// The cells of one record, which may run over several lines.
#[derive(Debug, Default)]
pub struct Cells {
    text: Vec<u8>,
    /// Where each ends in `text`, and whether it was quoted.
    ends: Vec<(usize, bool)>,
    is_in_quotes: bool,
}

impl Cells {
    /// Whether the last line ended within quotes.
    pub fn is_open(&self) -> bool {
        self.is_in_quotes
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.is_in_quotes = false;
    }

    /// Takes a line without its `\n`. It begins a record unless this `is_open`.
    pub fn feed(
        &mut self,
        mut line: &[u8],
        Dialect { delimiter, quote }: Dialect,
    ) -> Result<(), String> {
        if self.is_in_quotes {
            self.text.push(b'\n');
        } else {
            self.clear();
        }
        loop {
            let is_quoted =
                self.is_in_quotes || (quote.is_some() && line.first() == quote.as_ref());
            if let Some(quote) = quote.filter(|_| is_quoted) {
                let opening = usize::from(!std::mem::replace(&mut self.is_in_quotes, true));
                let Some(rest) = self.unquote(&line[opening..], quote) else { return Ok(()) };
                (line, self.is_in_quotes) = (rest, false);
            }
            let end = line.iter().position(|byte| *byte == delimiter);
            let plain = end.map_or_else(|| without_returns(line), |end| &line[..end]);
            if is_quoted && !plain.trim_ascii().is_empty() {
                let cell = self.ends.len() + 1;
                return Err(format!(
                    "text follows the closing quote of cell {cell}; `quote: none` reads quotes as text"
                ));
            }
            self.text.extend_from_slice(if is_quoted { &[] } else { plain });
            self.ends.push((self.text.len(), is_quoted));
            let Some(end) = end else { return Ok(()) };
            line = &line[end + 1..];
        }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Its bytes, and whether they were quoted.
    #[inline]
    pub fn get(&self, index: usize) -> (&[u8], bool) {
        let (start, (end, is_quoted)) =
            (index.checked_sub(1).map_or(0, |it| self.ends[it].0), self.ends[index]);
        (&self.text[start..end], is_quoted)
    }

    /// Gives what follows the closing quote, if the line has one.
    fn unquote<'a>(&mut self, mut line: &'a [u8], quote: u8) -> Option<&'a [u8]> {
        while let Some(at) = memchr::memchr(quote, line) {
            let is_doubled = line.get(at + 1) == Some(&quote);
            self.text.extend_from_slice(&line[..at + usize::from(is_doubled)]);
            if !is_doubled {
                return Some(&line[at + 1..]);
            }
            line = &line[at + 2..];
        }
        self.text.extend_from_slice(line);
        None
    }
}

#[inline]
pub fn without_returns(mut line: &[u8]) -> &[u8] {
    while let [before @ .., b'\r'] = line {
        line = before;
    }
    line
}

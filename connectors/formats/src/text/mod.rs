//! Decodes bytes as text, under the options `encoding` and `invalid_text`.

mod utf16;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use gale_operator::Options;
use gale_tuple::{MAX_DEPTH, Type};
use serde_json::value::RawValue;

pub use self::utf16::Utf16;
use crate::json::lax::{mask_bare_floats, replace_lone_surrogates};
use crate::json::read::LONE_SURROGATE;
use crate::json_read;

const REPLACE: &str = "`invalid_text: replace` puts U+FFFD in its place";

pub const UTF8_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Debug)]
pub struct TextDecoder {
    stated: Option<&'static Encoding>,
    /// Whether a record that is not UTF-8 may be Windows-1252, as spreadsheets save.
    may_be_western: bool,
    has_warned: Arc<AtomicBool>,
    /// Whether the file has shown that it is UTF-8, so that another `encoding` would garble it.
    has_utf8: bool,
    /// Whether `stated` is UTF-16, whose bytes may all be in ASCII's range even though the text is
    /// not ASCII.
    is_utf16: bool,
    /// Whether invalid bytes become U+FFFD, under `invalid_text: replace`.
    replaces: bool,
}

impl TextDecoder {
    pub fn read(options: &mut Options<'_>) -> Self {
        let expected = "an encoding such as `utf-8`, `utf-16le`, `windows-1252` or `shift_jis`";
        let stated = options.typed("encoding", expected, |value| {
            let encoding = Encoding::for_label(value.as_str()?.as_bytes())?;
            (encoding.is_ascii_compatible() || is_utf16(encoding)).then_some(encoding)
        });
        let replaces = options.choice("invalid_text", &[("dead-letter", false), ("replace", true)]);
        Self {
            stated,
            may_be_western: false,
            has_warned: Arc::default(),
            has_utf8: false,
            is_utf16: stated.is_some_and(is_utf16),
            replaces: replaces.unwrap_or(false),
        }
    }

    pub fn is_utf16(&self) -> bool {
        self.is_utf16
    }

    /// A message without the byte order mark and the line end that it may have.
    pub fn trim<'a>(&self, bytes: &'a [u8]) -> &'a [u8] {
        let (mark, newline): (&[u8], &[u8]) = match self.stated {
            _ if !self.is_utf16 => (UTF8_MARK, b"\n"),
            Some(order) if order == UTF_16BE => (b"\xfe\xff", b"\0\n"),
            _ => (b"\xff\xfe", b"\n\0"),
        };
        let bytes = bytes.strip_prefix(mark).unwrap_or(bytes);
        bytes.strip_suffix(newline).unwrap_or(bytes)
    }

    /// The byte order of a file that begins with `start`, if the file is UTF-16, with or without a
    /// byte order mark.
    pub fn utf16_of(&self, start: &[u8]) -> Option<&'static Encoding> {
        let unmarked = match start {
            [1..=127, 0, 1..=127, 0, ..] => Some(UTF_16LE),
            [0, 1..=127, 0, 1..=127, ..] => Some(UTF_16BE),
            _ => None,
        };
        let marked = Encoding::for_bom(start).map(|(encoding, _)| encoding);
        marked.or(self.stated).or(unmarked).filter(|encoding| is_utf16(encoding))
    }

    /// Infers the encoding from the start of a file. A UTF-16 file has been converted to UTF-8 by
    /// now.
    pub fn learn(&mut self, head: &[u8], was_utf16: bool, has_fields: bool) {
        if was_utf16 || head.starts_with(UTF8_MARK) {
            (self.stated, self.is_utf16) = (Some(UTF_8), false);
        }
        self.has_utf8 = has_utf8(head);
        self.may_be_western = has_fields && self.stated.is_none() && !self.has_utf8;
    }

    #[inline]
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>, String> {
        if let Some(text) = ascii(bytes).filter(|_| !self.is_utf16) {
            return Ok(text.into());
        }
        match self.stated.filter(|stated| *stated != UTF_8) {
            Some(stated) if self.replaces => Ok(stated.decode_without_bom_handling(bytes).0),
            Some(stated) => stated
                .decode_without_bom_handling_and_without_replacement(bytes)
                .ok_or_else(|| format!("a byte of it is not {}; {REPLACE}", stated.name())),
            None => simdutf8::compat::from_utf8(bytes)
                .map(Cow::Borrowed)
                .or_else(|error| self.decode_other(bytes, error.valid_up_to())),
        }
    }

    #[cold]
    fn decode_other<'a>(&self, bytes: &'a [u8], at: usize) -> Result<Cow<'a, str>, String> {
        if self.replaces {
            return Ok(String::from_utf8_lossy(bytes));
        }
        if !self.may_be_western || !looks_western(bytes) {
            let is_utf8 = self.stated.is_some() || self.has_utf8 || has_utf8(bytes);
            let other = if is_utf8 { "" } else { ", and `encoding` reads other text" };
            let (number, byte) = (at + 1, bytes[at]);
            return Err(format!("it is not UTF-8: byte {number} is {byte:#04x}; {REPLACE}{other}"));
        }
        let text = WINDOWS_1252.decode_without_bom_handling(bytes).0;
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "text that is not UTF-8 is read as Windows-1252, as in {:?}; `encoding` settles it",
                format!("{text:.120}")
            );
        }
        Ok(text)
    }

    /// Decodes text that its format defines as UTF-8, whatever `encoding` says.
    pub fn utf8<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>, String> {
        match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => Ok(text.into()),
            Err(_) if self.replaces => Ok(String::from_utf8_lossy(bytes)),
            Err(_) => Err(format!("a byte of its text is not UTF-8; {REPLACE}")),
        }
    }

    /// Applies `invalid_text` to the escapes in JSON.
    #[inline]
    pub fn fix_json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if self.replaces { replace_lone_surrogates(json) } else { json.into() }
    }

    /// Appends the value of a cell that holds JSON, and returns false if the cell is not JSON.
    pub fn json_cell(&self, cell: &str, wanted: Type, out: &mut Vec<u8>) -> Result<bool, String> {
        let is_json = |text: &str| serde_json::from_str::<&RawValue>(text).is_ok();
        if !is_json(cell) && !mask_bare_floats(cell).is_some_and(|masked| is_json(&masked)) {
            return Ok(false);
        }
        let json = self.fix_json(cell.trim_ascii());
        json_read::value(&json, wanted, MAX_DEPTH, out).map(|()| true).map_err(with_advice)
    }
}

/// Names `invalid_text` in an error about JSON that the option would have prevented.
#[cold]
pub fn with_advice(error: String) -> String {
    if error.ends_with(LONE_SURROGATE) { format!("{error}; {REPLACE}") } else { error }
}

/// Returns the bytes as text if they are ASCII. For short text this is far quicker than a check for
/// UTF-8.
#[inline(always)]
pub fn ascii(bytes: &[u8]) -> Option<&str> {
    // SAFETY: ASCII is UTF-8.
    bytes.is_ascii().then(|| unsafe { str::from_utf8_unchecked(bytes) })
}

fn is_utf16(encoding: &'static Encoding) -> bool {
    encoding == UTF_16LE || encoding == UTF_16BE
}

fn has_utf8(bytes: &[u8]) -> bool {
    !bytes.is_ascii() && bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii())
}

/// Whether a record that is not UTF-8 can be read as Windows-1252. Western text has few accents in
/// a row, where other scripts have whole words of such bytes.
///
/// `chardetng` cannot take this test's place, because a record is too short for statistics. Told to
/// expect a Western region, it takes `Иван` in Windows-1251 for Windows-1252, which would garble the
/// name in silence. Without that hint it takes `£5` for `Ł5`.
fn looks_western(bytes: &[u8]) -> bool {
    let is_unassigned = |byte: &u8| [0x81, 0x8d, 0x8f, 0x90, 0x9d].contains(byte);
    !has_utf8(bytes)
        && !bytes.iter().any(is_unassigned)
        && bytes.split(u8::is_ascii).all(|run| run.len() <= 3)
}

#[inline]
pub fn without_returns(mut line: &[u8]) -> &[u8] {
    while let [before @ .., b'\r'] = line {
        line = before;
    }
    line
}

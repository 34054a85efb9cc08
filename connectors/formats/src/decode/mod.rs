//! Decodes records into rows, in any format.

mod framed;
mod options;
pub mod record;

use gale_operator::dead_letter::too_large;
use gale_tuple::{MAX_ROW_BYTES, Type, write};

pub use self::options::Decoding;
use crate::confluent::ConfluentFraming;
use crate::csv::header::FileStart;
use crate::csv::read::CsvReader;
use crate::json::pick::JsonPicker;
use crate::pick::{OutputField, Source};
use crate::text::{TextDecoder, UTF8_MARK, with_advice};
use crate::{Format, Framer, Schema, json_read, without_returns};

/// What a connector knows of a record besides its bytes, such as a Kafka message's key or a file's
/// name.
pub trait Extras {
    /// Appends the value of the extra with this index.
    fn write(&self, index: usize, wanted: Type, out: &mut Vec<u8>) -> Result<(), String>;
}

impl Extras for () {
    fn write(&self, _: usize, _: Type, out: &mut Vec<u8>) -> Result<(), String> {
        write::null(out);
        Ok(())
    }
}

#[derive(Clone, Debug)]
enum Parser {
    None,
    Json(JsonPicker),
    Csv(Box<CsvReader>),
}

/// Where a file's records begin, and how to find them.
#[derive(Debug)]
pub struct Start {
    pub framer: Framer,
    pub offset: usize,
    /// How many lines come before `offset`.
    pub line: i64,
    /// Warnings to log about how the file was understood.
    pub notes: Vec<String>,
}

impl Start {
    pub(super) fn at_once(framer: Framer) -> Self {
        Self { framer, offset: 0, line: 0, notes: Vec::new() }
    }
}

/// Decodes the records of one file, or a stream of messages, into rows.
#[derive(Clone, Debug)]
pub struct Decoder {
    format: Format,
    pub(super) wanted: Vec<OutputField>,
    needs_text: bool,
    parser: Parser,
    pub(super) text: TextDecoder,
    pub(super) framing: ConfluentFraming,
    /// Whether the present record is a message, and not a part of a file.
    is_message: bool,
    schema: Option<Schema>,
    schemas: framed::Schemas,
}

impl Decoder {
    /// Infers how a file is written from its first bytes. Returns `None` if that takes more bytes.
    /// Once `is_enough` is set, that happens only if the bytes hold no record.
    pub fn learn(
        &mut self,
        head: &[u8],
        was_utf16: bool,
        [is_enough, is_last]: [bool; 2],
    ) -> Result<Option<Start>, String> {
        self.text.learn(head, was_utf16, self.format != Format::Lines);
        let bytes = head.strip_prefix(UTF8_MARK).unwrap_or(head);
        // Classic Mac OS ends lines with a CR alone.
        let has_returns = !bytes.contains(&b'\n') && without_returns(bytes).contains(&b'\r');
        let newline = if has_returns { b'\r' } else { b'\n' };
        let start = match &mut self.parser {
            Parser::Csv(csv) => {
                let head = FileStart { bytes, is_last, is_enough, newline, text: &self.text };
                csv.learn(&head, &mut self.wanted)?
            }
            _ if self.format != Format::Json => Some(Start::at_once(Framer::Lines { newline })),
            _ if bytes.trim_ascii().is_empty() && !is_enough => None,
            _ => Some(Start::at_once(Framer::of_json(bytes))),
        };
        Ok(start.map(|start| Start { offset: start.offset + head.len() - bytes.len(), ..start }))
    }

    /// How many cells a CSV row has, or 1 for other formats.
    pub fn width(&self) -> usize {
        match &self.parser {
            Parser::Csv(csv) => csv.layout.names.len() + csv.layout.padding,
            _ => 1,
        }
    }

    /// Appends the row of one message, or nothing on an error. With no payload, as of a tombstone,
    /// the fields that would come from it are null.
    pub fn message(
        &mut self,
        payload: Option<&[u8]>,
        extras: &impl Extras,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let start = out.len();
        let written = match payload {
            None => row(&self.wanted, extras, out, |_, _, out| ().write(0, Type::Any, out))
                .map(|()| true),
            Some(bytes) if self.format.is_binary() => {
                self.binary(bytes, extras, out).map(|()| true)
            }
            Some(bytes) => {
                let has_fields = self.format != Format::Lines && self.needs_text;
                let bytes = self.framing.payload(bytes, has_fields && !self.text.is_utf16())?;
                self.is_message = true;
                self.parse(if has_fields { self.text.trim(bytes) } else { bytes }, extras, out)
            }
        };
        written
            .inspect_err(|_| out.truncate(start))?
            .then_some(())
            .ok_or_else(|| "it is empty".into())
    }

    /// Like `message`, for a record of a file without its newline. Returns whether the record held
    /// a row.
    #[inline]
    pub fn record(
        &mut self,
        bytes: &[u8],
        extras: &impl Extras,
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        let start = out.len();
        let bytes = if self.format.is_csv() { bytes } else { without_returns(bytes) };
        self.parse(bytes, extras, out).inspect_err(|_| out.truncate(start))
    }

    #[inline]
    fn parse(
        &mut self,
        bytes: &[u8],
        extras: &impl Extras,
        out: &mut Vec<u8>,
    ) -> Result<bool, String> {
        if bytes.len() > MAX_ROW_BYTES {
            return Err(too_large(bytes.len() as u64));
        }
        let text = if self.needs_text { self.text.decode(bytes)? } else { "".into() };
        let json = match self.parser {
            Parser::Json(_) => self.text.fix_json(&text),
            _ => "".into(),
        };
        let has_row = match &mut self.parser {
            Parser::Json(_) if self.needs_text && text.trim_ascii_start().is_empty() => false,
            Parser::Json(picker) if self.needs_text => {
                let is_file_of_lines = self.format == Format::JsonLines && !self.is_message;
                picker.find(&json).map_err(|error| match json.trim_ascii_start() {
                    text if is_file_of_lines && text.starts_with('[') => {
                        format!("{error}; a file that is one JSON array needs `format: json`")
                    }
                    _ => with_advice(error),
                })?;
                if self.format == Format::Json && !self.is_message && picker.found_nothing() {
                    picker.refuse_wrapper(&json)?;
                }
                true
            }
            Parser::Csv(csv) if self.needs_text => csv.split(&text, self.is_message)?,
            _ => true,
        };
        if !has_row {
            return Ok(false);
        }
        row(&self.wanted, extras, out, |index, wanted, out| {
            let is_whole = matches!(&wanted.source, Source::Record(steps) if steps.is_empty());
            match (&self.parser, wanted.holds) {
                (_, Type::Bytes) if is_whole => write::bytes(out, bytes),
                (_, Type::String) if is_whole => write::str(out, &text),
                (Parser::None, _) => write::str(out, &text),
                (Parser::Json(picker), holds) => {
                    json_read::field(picker.get(&json, index), holds, &wanted.times, out)
                        .map_err(with_advice)?
                }
                (Parser::Csv(csv), _) => csv.field(&text, (index, wanted), &self.text, out)?,
            }
            Ok(())
        })?;
        Ok(true)
    }
}

/// Writes a row. `from_record` writes each field that does not come from `extras`.
#[inline]
pub(super) fn row(
    wanted: &[OutputField],
    extras: &impl Extras,
    out: &mut Vec<u8>,
    mut from_record: impl FnMut(usize, &OutputField, &mut Vec<u8>) -> Result<(), String>,
) -> Result<(), String> {
    write::list(out, wanted.len());
    wanted.iter().enumerate().try_for_each(|(index, field)| {
        let written = match field.source {
            Source::Extra(extra) => extras.write(extra, field.holds, out),
            Source::Record(_) => from_record(index, field, out),
        };
        written.map_err(|error| format!("field `{}`: {error}", field.name))
    })
}

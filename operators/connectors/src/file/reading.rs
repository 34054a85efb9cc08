//! A file's lines as tuples and dead letters.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use gale_operator::Output;
use gale_operator::dead_letter::too_large;
use gale_tuple::abi::Anchors;
use gale_tuple::{Field, MAX_ROW_BYTES};

use super::position::Place;
use crate::format::{LineFormat, Parsed, Unread, without_returns};

pub struct Reading {
    pub name: Arc<str>,
    format: LineFormat,
    fields: Vec<Field>,
    /// A record that has begun in an earlier line: where, and its bytes so far.
    begun: Option<(Place, Vec<u8>)>,
}

impl Reading {
    pub fn new(name: Arc<str>, format: LineFormat, fields: Vec<Field>) -> Self {
        Self { name, format, fields, begun: None }
    }

    /// Where to go on from, if that is before the next line.
    pub fn begun_at(&self) -> Option<Place> {
        self.begun.as_ref().map(|(place, _)| *place)
    }

    /// Takes the line that starts at `place`, without its `\n`.
    #[inline]
    pub fn line(&mut self, line: &[u8], place: Place, out: &mut Output) -> io::Result<()> {
        let (start, number) = (out.rows.len(), self.begun_at().unwrap_or(place).line + 1);
        match self.format.parse(line, &self.fields, &mut out.rows) {
            Ok(Parsed::Row) => out.cover_last_row(0, Anchors::Tagged(number)),
            Ok(Parsed::Blank) => {}
            Ok(Parsed::Unfinished) => {
                let (_, raw) = self.begun.get_or_insert((place, Vec::new()));
                raw.extend_from_slice(line);
                raw.push(b'\n');
                if raw.len() > MAX_ROW_BYTES {
                    self.abandon(out);
                }
                return Ok(());
            }
            Err(Unread::Record(error)) => {
                out.rows.truncate(start);
                let earlier = self.begun.as_ref().map_or(&[][..], |(_, raw)| raw);
                out.unreadable(
                    &[earlier, without_returns(line)].concat(),
                    self.origin(number),
                    error,
                );
            }
            Err(Unread::File(error)) => return Err(io::Error::other(error)),
        }
        self.begun = None;
        Ok(())
    }

    pub fn long_line(
        &mut self,
        start: &[u8],
        length: u64,
        number: i64,
        out: &mut Output,
    ) -> io::Result<()> {
        if self.format.csv().is_some_and(|csv| csv.awaits_header()) {
            return Err(io::Error::other(format!("its header is too long: {}", too_large(length))));
        }
        self.abandon(out);
        out.unreadable(start, self.origin(number), too_large(length));
        Ok(())
    }

    /// The file has ended, and may begin again.
    pub fn end(&mut self, out: &mut Output) {
        self.abandon(out);
        self.format.csv().into_iter().for_each(|csv| csv.rewind());
    }

    /// Reads what the format needs from the first `length` bytes, which are otherwise passed over.
    pub fn catch_up(&mut self, file: &File, length: u64) -> io::Result<()> {
        let (mut lines, mut is_first) = (BufReader::new(file.take(length)).split(b'\n'), true);
        while self.format.csv().is_some_and(|csv| csv.awaits_header())
            && let Some(line) = lines.next().transpose()?
        {
            let mark = if std::mem::take(&mut is_first) { byte_order_mark(&line)? } else { 0 };
            self.line(&line[mark..], Place::default(), &mut Output::default())?;
        }
        Ok(())
    }

    fn abandon(&mut self, out: &mut Output) {
        if let Some((place, raw)) = self.begun.take() {
            self.format.csv().into_iter().for_each(|csv| csv.abandon_record());
            let error = "a quote is never closed; `quote: none` reads quotes as text";
            out.unreadable(&raw, self.origin(place.line + 1), error.into());
        }
    }

    fn origin(&self, line: i64) -> String {
        format!("{}:{line}", self.name)
    }
}

/// How many bytes to pass over at the start of a file.
pub fn byte_order_mark(start: &[u8]) -> io::Result<usize> {
    match start {
        [0xef, 0xbb, 0xbf, ..] => Ok(3),
        // Most of its lines would pass for UTF-8, with a NUL beside each letter.
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Err(io::Error::other("it is UTF-16; save it as UTF-8"))
        }
        _ => Ok(0),
    }
}

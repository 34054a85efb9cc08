//! Scans one file from a position to its end, and decodes its records into chunks.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use gale_formats::{Decoder, Extras, Format, Framer, Start, Utf16};
use gale_operator::dead_letter::too_large;
use gale_tuple::{MAX_ROW_BYTES, Type, write};

use super::chunk::EventSender;
use super::input::Input;
use super::position::{Cursor, FilePosition, SHARDS, ShardAssignment};

pub const EXTRAS: &[(&str, Type)] = &[("file", Type::String), ("line", Type::Int)];

/// Tasks that share a file divide it into stripes of this size, which are dealt to the shards in
/// turn. The size is part of the stored format.
const STRIPE_BYTES: u64 = 256 << 10;

/// How many bytes of a stream are waited for, if fewer do not show how the stream is written.
const ENOUGH_BYTES: usize = 128 << 10;

/// While a file keeps growing, this many rows must follow an open quote to show that the quote is
/// stray.
const ROWS_AFTER_QUOTE: usize = 20;

/// How much of a record that is too large goes into its dead letter.
const SAMPLE_BYTES: usize = 1024;

pub struct Origin<'a>(pub &'a str, pub i64);

impl Extras for Origin<'_> {
    fn write(&self, index: usize, wanted: Type, out: &mut Vec<u8>) -> Result<(), String> {
        match (index, wanted) {
            (0, Type::Bytes) => write::bytes(out, self.0.as_bytes()),
            (0, _) => write::str(out, self.0),
            _ => write::int(out, self.1),
        }
        Ok(())
    }
}

/// Which records of a file are this task's to emit.
pub struct Stripes {
    pub assignment: ShardAssignment,
    /// How far each shard was read by earlier runs.
    pub read: [Cursor; SHARDS],
}

impl Stripes {
    pub fn all() -> Self {
        Self { assignment: ShardAssignment { task: 0, tasks: 1 }, read: Default::default() }
    }

    /// Whether this task is to emit the record that starts in `stripe` and ends at `after`.
    #[inline]
    pub fn wants(&self, stripe: u64, after: Cursor) -> bool {
        let shard = (stripe % SHARDS as u64) as usize;
        (self.assignment.tasks == 1 || self.assignment.has(shard)) && after > self.read[shard]
    }
}

/// What is known of whether a file's writer has finished it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Growth {
    /// The file is followed, and has changed within the last few seconds.
    Active,
    /// The file is followed and has not changed lately, but its writer may only be slow.
    Quiet,
    /// The file is complete, so its last record is whole even with no line end.
    Finished,
}

/// What a scan has left unread.
#[derive(Debug, PartialEq, Eq)]
pub enum Remainder {
    Nothing,
    /// The start of a record whose end has not been written.
    Unended(Vec<u8>),
    /// The file is no longer the one that its position was saved in.
    Rewritten,
}

/// One scan of one file. A file is scanned again each time that it grows or is repeated.
pub struct FileScan<'a> {
    pub input: Input,
    pub decoder: Decoder,
    pub stripes: &'a Stripes,
    /// Whether the file is followed, and so may be truncated during the scan.
    pub is_followed: bool,
    pub growth: Growth,
    /// The position moves with the records given to `event_sender`, even if the scan fails.
    pub position: &'a mut FilePosition,
    pub event_sender: &'a mut EventSender,
}

impl FileScan<'_> {
    pub fn read(&mut self, format: Format, limit: Option<u64>) -> io::Result<Remainder> {
        match format {
            // The library panics at some kinds of damage.
            Format::Parquet => catch_unwind(AssertUnwindSafe(|| self.read_parquet(limit)))
                .unwrap_or_else(|_| Err(io::Error::other("it is damaged"))),
            Format::Avro => self.read_avro(limit),
            _ => self.read_text(format),
        }
    }

    fn may_grow(&self) -> bool {
        self.growth != Growth::Finished
    }

    /// What is left at the end of the file. Blank space is no record.
    fn rest(&self) -> Remainder {
        match self.input.bytes() {
            bytes
                if !self.may_grow()
                    || bytes.iter().all(|it| *it == 0 || it.is_ascii_whitespace()) =>
            {
                Remainder::Nothing
            }
            bytes => Remainder::Unended(self.original(bytes)),
        }
    }

    fn read_text(&mut self, format: Format) -> io::Result<Remainder> {
        let Some(start) = self.learn()? else { return Ok(self.rest()) };
        let first = self.input.hole + start.offset as u64;
        if self.position.cursor == Cursor::default() {
            self.log_warnings(&start.notes);
        }
        if self.position.cursor.offset < first {
            self.position.cursor =
                Cursor { offset: first, line: start.line, ..self.position.cursor };
        }
        if !self.input.jump(self.position.cursor.offset)? {
            return Err(io::Error::other("it is shorter than when it was last read"));
        }
        let (name, framer) = (self.event_sender.chunk.name.clone(), start.framer);
        loop {
            let (bytes, Cursor { repetition, offset, line }) =
                (self.input.bytes(), self.position.cursor);
            let is_last = self.input.has_ended && !self.may_grow();
            let mut frame =
                framer.next(bytes, offset == first, is_last).map_err(io::Error::other)?;
            if frame.is_none() && self.input.has_ended && is_whole_object(format, bytes) {
                // The record's line is counted when its line end arrives, which is then read as an
                // empty record.
                frame = framer.next(bytes, false, true).map_err(io::Error::other)?;
                frame.iter_mut().for_each(|frame| frame.lines.1 = 0);
            }
            if frame.is_none() && self.input.has_ended {
                let fewest = if self.growth == Growth::Quiet { 1 } else { ROWS_AFTER_QUOTE };
                frame = framer.stray_quote(bytes, self.decoder.width(), fewest);
            }
            let Some(frame) = frame else {
                self.position.tail = self.input.tail(offset).or(self.position.tail);
                if self.input.has_ended {
                    if self.is_followed && offset == first {
                        // The position is reset, because every file has the same header, which
                        // cannot identify this one.
                        (self.position.cursor, self.position.tail) = (Cursor::default(), None);
                    }
                    return Ok(self.rest());
                }
                let stop = match bytes.len() > MAX_ROW_BYTES {
                    true => self.skip_long_record(framer)?,
                    false => (!self.refill()?).then_some(Remainder::Rewritten),
                };
                match stop {
                    Some(rest) => return Ok(rest),
                    None => continue,
                }
            };
            let after = Cursor {
                repetition,
                offset: offset + frame.next as u64,
                line: line + frame.lines.1,
            };
            if self.stripes.wants(offset / STRIPE_BYTES, after) {
                let (mut record, line) = (&bytes[frame.record], line + frame.lines.0 + 1);
                // A second writer that keeps its offset leaves NULs after the first writer's lines.
                if self.is_followed && record.starts_with(&[0, 0]) {
                    record = &record[record.iter().take_while(|it| **it == 0).count()..];
                }
                match self.decoder.record(
                    record,
                    &Origin(&name, line),
                    &mut self.event_sender.chunk.rows,
                ) {
                    Ok(true) => self.event_sender.add_row(line, after),
                    Ok(false) => {}
                    Err(error) if record.len() > MAX_ROW_BYTES => {
                        self.event_sender.add_too_large(line, after, self.original(record), error)
                    }
                    Err(error) => {
                        self.event_sender.add_unread(line, after, self.original(record), error)
                    }
                }
            }
            self.input.consume(frame.next);
            self.position.cursor = after;
            if self.event_sender.is_full() {
                self.position.tail = self.input.tail(after.offset).or(self.position.tail);
                self.event_sender.send(*self.position)?;
            }
        }
    }

    fn learn(&mut self) -> io::Result<Option<Start>> {
        loop {
            let Input { has_ended, utf16, .. } = self.input;
            let (bytes, is_last) = (self.input.bytes(), has_ended && !self.may_grow());
            let is_all = has_ended && self.growth != Growth::Active;
            let sizes = [is_all || bytes.len() >= ENOUGH_BYTES, is_last];
            if !bytes.is_empty() || has_ended {
                let start =
                    self.decoder.learn(bytes, utf16.is_some(), sizes).map_err(io::Error::other)?;
                if start.is_some() || has_ended {
                    return Ok(start);
                }
            }
            if bytes.len() > MAX_ROW_BYTES {
                return Err(io::Error::other("it begins with no record, only empty lines"));
            }
            self.input.fill()?;
        }
    }

    /// Reads more of the file, and returns false if the file has been rewritten meanwhile.
    fn refill(&mut self) -> io::Result<bool> {
        if self.input.source.size().is_none() && !self.event_sender.chunk.records.is_empty() {
            self.event_sender.send(*self.position)?;
        }
        if self.event_sender.is_closed() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        self.input.fill().map(|()| !(self.is_followed && self.input.is_rewritten()))
    }

    /// Makes a dead letter of a line that is too long, without keeping the line in memory. Returns
    /// the remainder if the scan must stop there.
    fn skip_long_record(&mut self, framer: Framer) -> io::Result<Option<Remainder>> {
        let Cursor { repetition, offset, line } = self.position.cursor;
        let too_long =
            || io::Error::other(format!("after line {line}, a record has no end within 16MiB"));
        let newline = framer.newline().ok_or_else(too_long)?;
        let (sample, mut length) = (self.original(&self.input.bytes()[..SAMPLE_BYTES]), 0);
        let has_newline = loop {
            let found = memchr::memchr(newline, self.input.bytes());
            let count = found.unwrap_or(self.input.bytes().len());
            self.input.consume(count + usize::from(found.is_some()));
            length += count as u64;
            if found.is_some() || self.input.has_ended {
                break found.is_some();
            }
            if !self.refill()? {
                return Ok(Some(Remainder::Rewritten));
            }
        };
        if !has_newline && self.may_grow() {
            return Ok(Some(Remainder::Unended(sample)));
        }
        self.position.cursor =
            Cursor { repetition, offset: offset + length + u64::from(has_newline), line: line + 1 };
        if self.stripes.wants(offset / STRIPE_BYTES, self.position.cursor) {
            self.event_sender.add_too_large(
                line + 1,
                self.position.cursor,
                sample,
                too_large(length),
            );
        }
        Ok(None)
    }

    fn original(&self, record: &[u8]) -> Vec<u8> {
        let kept = if record.len() > MAX_ROW_BYTES {
            &record[..SAMPLE_BYTES]
        } else {
            gale_formats::without_returns(record)
        };
        self.input.utf16.map_or_else(|| kept.to_vec(), |order| Utf16::original(kept, order))
    }

    pub fn log_warnings(&self, notes: &[String]) {
        if self.stripes.assignment.task == 0 && self.event_sender.is_delivered() {
            notes
                .iter()
                .for_each(|note| tracing::warn!("{}: {note}", self.event_sender.chunk.name));
        }
    }
}

/// Whether a line of JSON Lines is a complete object, and so can be read even with no line end.
fn is_whole_object(format: Format, line: &[u8]) -> bool {
    format == Format::JsonLines
        && line.starts_with(b"{")
        && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok()
}

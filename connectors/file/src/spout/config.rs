//! What a task of the `file` spout is to read, and how to open it.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::sync::Arc;

use gale_formats::Decoding;
use gale_operator::Gate;
use gale_tuple::{Field, Row, Time};

use super::chunk::EventSender;
use super::input::{Input, Source};
use super::listing::Listing;
use super::position::{FilePosition, ShardAssignment, StripedPosition};
use super::scan::{FileScan, Growth, Remainder, Stripes};

/// A task's input, its format, and the task's share of it.
pub struct ReadConfig {
    pub name: String,
    pub listing: Listing,
    /// Present if the path is in a bucket. The listing is then not used.
    pub objects: Option<super::bucket::Objects>,
    /// The one file or stream, unless it is followed.
    pub source: Option<Source>,
    pub decoding: Decoding,
    pub fields: Vec<Field>,
    /// The index of the field that holds event time.
    pub time_field: Option<usize>,
    pub follows: bool,
    pub repeat: u64,
    pub limit: Option<u64>,
    pub assignment: ShardAssignment,
    pub gate: Gate,
}

impl ReadConfig {
    pub fn open(&self, path: &Path) -> io::Result<Source> {
        self.open_file(path).map(|(file, metadata)| Source::of(file, &metadata))
    }

    pub fn open_file(&self, path: &Path) -> io::Result<(Arc<File>, Metadata)> {
        let file = File::open(self.gate.file(path)?)?;
        self.gate.confirm(&file)?;
        file.metadata().map(|metadata| (file.into(), metadata))
    }

    /// Whether this is the file that `position` was saved in, or a file that continues it.
    pub fn continues(&self, source: &Source, position: &FilePosition) -> io::Result<bool> {
        let input = self.input(source, true)?;
        if !input.has(position, self.decoding.format) {
            return Ok(false);
        }
        let is_sure = input.is_plain
            || self.decoding.format.is_binary()
            || (position.ended_at.is_some() && position.ended_at == source.size());
        if is_sure { Ok(true) } else { input.reaches(position) }
    }

    pub fn input(&self, source: &Source, may_grow: bool) -> io::Result<Input> {
        Input::open(source.clone(), &self.decoding, self.limit, may_grow)
    }

    /// Whether each file has a watermark of its own.
    pub fn has_file_splits(&self) -> bool {
        self.time_field.is_some()
            && (self.objects.is_some() || matches!(self.listing, Listing::Folder(..)))
    }

    /// The event time of a file's first record, or `i64::MAX` if the file has no record. An error
    /// gives `None`, and is reported when the file is read.
    pub fn first_time_in(&self, source: &Source) -> Option<i64> {
        let mut event_sender = EventSender::for_first_record();
        let mut scan = FileScan {
            input: self.input(source, self.follows).ok()?,
            decoder: self.decoding.decoder(&self.fields),
            stripes: &Stripes::all(),
            is_followed: false,
            growth: if self.follows { Growth::Active } else { Growth::Finished },
            position: &mut FilePosition::default(),
            event_sender: &mut event_sender,
        };
        let rest = scan.read(self.decoding.format, self.limit);
        if matches!(rest, Ok(Remainder::Nothing)) && event_sender.chunk.records.is_empty() {
            return Some(i64::MAX);
        }
        Row(&event_sender.chunk.rows).get::<Time>(self.time_field?).ok().map(|time| time.0)
    }

    /// Refuses a file that is not the one that was being read, since resuming in it would skip
    /// lines.
    pub fn check(&self, progress: &StripedPosition) -> io::Result<()> {
        let Some(source @ Source::Regular(..)) = &self.source else { return Ok(()) };
        let input = self.input(source, false)?;
        let mismatch =
            progress.shards.iter().find(|position| !input.has(position, self.decoding.format));
        mismatch.map_or(Ok(()), |position| Err(replaced(position)))
    }
}

pub fn replaced(position: &FilePosition) -> io::Error {
    io::Error::other(format!(
        "it has been replaced or cut short since it was read up to line {}\n  help: \
         to read it from its start, use `gale submit --fresh`, or a new `--data-dir`",
        position.cursor.line
    ))
}

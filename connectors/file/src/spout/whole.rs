//! Reads one file from its start to its end, for the `lookup` bolt.

use std::fs::Metadata;
use std::io;

use gale_formats::{Decoding, Format};
use gale_operator::{Gate, Options};
use gale_tuple::Field;
use tokio::sync::mpsc::channel;

use super::chunk::{EventSender, ReaderEvent};
use super::config::ReadConfig;
use super::listing::Listing;
use super::position::ShardAssignment;
use super::reader::{Progress, Reader};
use super::scan::EXTRAS;

#[derive(Clone)]
pub struct WholeFile {
    pub path: String,
    pub decoding: Decoding,
    limit: Option<u64>,
}

impl WholeFile {
    /// Checks the `path` that the option `table` gave, and reads the options that say how the file
    /// is written.
    pub fn new(options: &mut Options<'_>, path: &str) -> Self {
        crate::path::check(options, "table", path, &[]);
        let format = crate::format(options, crate::uncompressed(path), Format::Lines);
        let decoding = Decoding::read(options, format, EXTRAS).with_header(options);
        Self { path: path.into(), decoding, limit: options.size("max_decompressed") }
    }

    pub fn metadata(&self, gate: &Gate) -> io::Result<Metadata> {
        let metadata = gate.file(&self.path)?.metadata()?;
        if metadata.is_file() {
            Ok(metadata)
        } else {
            Err(io::Error::other("it is not a plain file"))
        }
    }

    /// Calls `take` with each row and its line number, and stops at the first error. This blocks.
    pub fn read(
        &self,
        fields: &[Field],
        gate: &Gate,
        mut take: impl FnMut(&[u8], i64) -> Result<(), String>,
    ) -> Result<(), String> {
        let unreadable = |error: io::Error| format!("cannot read {}: {error}", self.path);
        let mut config = ReadConfig {
            name: self.path.clone(),
            listing: Listing::File(self.path.clone().into()),
            source: None,
            decoding: self.decoding.clone(),
            fields: fields.to_vec(),
            time_field: None,
            follows: false,
            repeat: 1,
            limit: self.limit,
            assignment: ShardAssignment { task: 0, tasks: 1 },
            gate: gate.clone(),
        };
        let source = config.open(self.path.as_ref()).map_err(unreadable)?;
        // A failed export often leaves an empty file, which must not pass for an empty table.
        if source.size() == Some(0) && self.decoding.has_header() {
            return Err(format!("{} is empty, without even a header", self.path));
        }
        config.source = Some(source);
        let (sender, mut event) = channel(1);
        Reader::spawn(config, Progress::None, None, EventSender::new(sender))
            .map_err(unreadable)?;
        loop {
            let mut chunk = match event.blocking_recv() {
                Some(ReaderEvent::Chunk(chunk)) => chunk,
                Some(ReaderEvent::End(result)) => return result,
                Some(_) => continue,
                None => return Err(unreadable(io::Error::other("its reader has died"))),
            };
            let mut rows = &chunk.rows[..];
            for record in &chunk.records {
                let row;
                (row, rows) = rows.split_at(record.row_bytes as usize);
                let taken = match chunk.unread.pop_front_if(|_| row.is_empty()) {
                    Some((_, error, _)) => Err(error),
                    None => take(row, record.line),
                };
                taken.map_err(|error| format!("{}:{}: {error}", self.path, record.line))?;
            }
        }
    }
}

//! Reads one file from its start to its end, for the `lookup` bolt.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gale_formats::{Decoding, Format};
use gale_operator::{Fault, Gate, Options};
use gale_tuple::Field;
use tokio::sync::mpsc::channel;

use super::bucket::split_bucket;
use super::chunk::{EventSender, ReaderEvent};
use super::config::ReadConfig;
use super::input::Source;
use super::listing::Listing;
use super::position::ShardAssignment;
use super::position::entry::{FileId, fingerprint_of};
use super::reader::{Progress, Reader};
use super::scan::EXTRAS;
use crate::store::{Bucket, S3Options, is_bucket};
use tokio::runtime::Handle;

#[derive(Clone)]
pub struct WholeFile {
    pub path: String,
    pub decoding: Decoding,
    limit: Option<u64>,
    s3: S3Options,
    bucket: Arc<OnceLock<Result<Bucket, Fault>>>,
}

impl WholeFile {
    /// Checks the `path` that the option `table` gave, and reads the options that say how the file
    /// is written.
    pub fn new(options: &mut Options<'_>, path: &str) -> Self {
        crate::path::check(options, "table", path, &[]);
        let format = crate::format(options, crate::uncompressed(path), Format::Lines);
        let decoding = Decoding::read(options, format, EXTRAS).with_header(options);
        if crate::is_table(options.written()) {
            options.refuse(
                "format",
                "`lookup` reads one file",
                "read the table with a `file` spout, and use `join`",
            );
        }
        let (limit, s3) = (options.size("max_decompressed"), S3Options::read(options));
        Self { path: path.into(), decoding, limit, s3, bucket: Arc::default() }
    }

    /// How often to look for a new version.
    pub fn poll_interval(&self) -> Duration {
        if is_bucket(&self.path) { self.s3.poll_interval() } else { Duration::from_secs(1) }
    }

    /// The bucket and the object's name, unless the file is local.
    fn object(&self, gate: &Gate) -> Result<Option<(&Bucket, &str)>, Fault> {
        let (root, name) = split_bucket(&self.path);
        let bucket =
            is_bucket(&self.path).then(|| self.bucket.get_or_init(|| self.s3.connect(&root, gate)));
        bucket.map(|it| Ok((it.as_ref().map_err(Clone::clone)?, name))).transpose()
    }

    fn unreadable(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::Fatal(format!("cannot read {}: {cause}", self.path))
    }

    /// Something that any change to the file alters. This blocks.
    pub fn version(&self, gate: &Gate) -> Result<(FileId, u64), Fault> {
        if let Some((bucket, name)) = self.object(gate)? {
            let object = Handle::current().block_on(bucket.head(name))?;
            return Ok((
                FileId::UNKNOWN,
                object.ok_or_else(|| self.unreadable("there is no such object"))?.version,
            ));
        }
        match gate
            .file(&self.path)
            .and_then(|it| it.metadata())
            .map_err(|error| self.unreadable(error))?
        {
            metadata if metadata.is_file() => {
                Ok((FileId::of(&metadata), fingerprint_of(&metadata)))
            }
            _ => Err(self.unreadable("it is not a plain file")),
        }
    }

    fn source(&self, config: &ReadConfig) -> Result<Source, Fault> {
        let Some((bucket, name)) = self.object(&config.gate)? else {
            return config.open(self.path.as_ref()).map_err(|error| self.unreadable(error));
        };
        let found = Handle::current().block_on(bucket.download(name, None))?;
        let (file, object) = found.ok_or_else(|| self.unreadable("there is no such object"))?;
        Ok(Source::Regular(file.into(), object.size))
    }

    /// Calls `take` with each row and its line number, and stops at the first error. This blocks.
    pub fn read(
        &self,
        fields: &[Field],
        gate: &Gate,
        mut take: impl FnMut(&[u8], i64) -> Result<(), String>,
    ) -> Result<(), Fault> {
        let unreadable = |error: io::Error| self.unreadable(error);
        let mut config = ReadConfig {
            name: self.path.clone(),
            listing: Listing::File(self.path.clone().into()),
            objects: None,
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
        let source = self.source(&config)?;
        // A failed export often leaves an empty file, which must not pass for an empty table.
        if source.size() == Some(0) && self.decoding.has_header() {
            return Err(Fault::Fatal(format!("{} is empty, without even a header", self.path)));
        }
        config.source = Some(source);
        let (sender, mut event) = channel(1);
        Reader::spawn(config, Progress::None, None, EventSender::new(sender))
            .map_err(unreadable)?;
        loop {
            let mut chunk = match event.blocking_recv() {
                Some(ReaderEvent::Chunk(chunk)) => chunk,
                Some(ReaderEvent::End(result)) => return result.map_err(Fault::Fatal),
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
                taken.map_err(|error| {
                    Fault::Fatal(format!("{}:{}: {error}", self.path, record.line))
                })?;
            }
        }
    }
}

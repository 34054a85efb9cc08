use std::fs::File;
use std::io;
use std::sync::Arc;

use gale_operator::dead_letter::too_large;
use gale_operator::{
    Declaration, Description, Fault, Kind, Next, Opening, Operator, Options, Output, Spout,
    async_trait,
};
use gale_tuple::abi::Anchors;
use gale_tuple::{Field, Value};
use tokio::sync::mpsc::Receiver;
use tokio::sync::mpsc::error::TryRecvError;

use super::STANDARD_STREAM;
use super::blocks::{self, Block, Source};
use crate::format::{LineFormat, Parsed};
use crate::schedule::Schedule;

const PLANNED: [&str; 9] = [
    "follow",
    "pick",
    "header",
    "columns",
    "delimiter",
    "quote",
    "encoding",
    "time_format",
    "timezone",
];

/// One call stops at about this much, however many tuples were asked for.
const CALL_BYTES: usize = 256 << 10;

pub struct FileSpoutKind;

struct Settings<'a> {
    path: &'a str,
    format: Option<LineFormat>,
    repeat: u64,
    per_second: Option<f64>,
}

fn settings(with: &Value) -> (Settings<'_>, Options<'_>) {
    let mut options = Options::new("file", with);
    let path = options.required_text("path").unwrap_or_default();
    let formats = [("lines", LineFormat::Lines), ("jsonl", LineFormat::JsonLines)];
    let format = super::format(&mut options, path, &formats);
    let repeat = options.count("repeat").unwrap_or(1);
    if path == STANDARD_STREAM && repeat != 1 {
        options.refuse("repeat", "standard input can be read only once", "save it to a file first");
    }
    (Settings { path, format, repeat, per_second: options.positive("per_second") }, options)
}

#[async_trait]
impl Kind for FileSpoutKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (settings, options) = settings(declared.options);
        let mut problems = options.finish(&PLANNED);
        let emits = settings.format.and_then(|format| {
            format.fields(declared.emits).map_err(|problem| problems.push(problem)).ok()
        });
        let reads = [settings.path].into_iter().filter(|path| *path != STANDARD_STREAM);
        Description { emits, reads: reads.map(Into::into).collect(), writes: Vec::new(), problems }
    }

    async fn open(&self, Opening { setup, .. }: &Opening) -> Result<Operator, Fault> {
        let (Settings { path, format, repeat, per_second }, options) = settings(&setup.options);
        options.finish_opening()?;
        let is_stdin = path == STANDARD_STREAM;
        let feed = match setup.task {
            // A file is one split, so one task reads it.
            1.. => Feed::Ended,
            0 if is_stdin => Feed::Unstarted(Source::Stdin, repeat),
            0 => Feed::Unstarted(Source::File(open_file(path).await?), repeat),
        };
        Ok(Operator::Spout(Box::new(FileSpout {
            name: if is_stdin { "stdin" } else { path }.into(),
            format: format.unwrap_or(LineFormat::Lines),
            fields: setup.streams[0].fields.clone(),
            schedule: Schedule::new(per_second),
            feed,
            arrived: None,
            block: Vec::new(),
            offset: 0,
            line: 0,
        })))
    }
}

async fn open_file(path: &str) -> Result<File, Fault> {
    let refuse =
        |cause: &dyn std::fmt::Display| Fault::Fatal(format!("cannot read {path}: {cause}"));
    let file = tokio::fs::File::open(path).await.map_err(|error| refuse(&error))?;
    if file.metadata().await.is_ok_and(|metadata| metadata.is_dir()) {
        return Err(refuse(&"it is a folder, and reading folders is not supported yet"));
    }
    Ok(file.into_std().await)
}

enum Feed {
    /// Nothing is read until the topology runs, since standard input cannot be put back.
    Unstarted(Source, u64),
    Reading(Receiver<io::Result<Block>>),
    Ended,
}

struct FileSpout {
    name: Arc<str>,
    format: LineFormat,
    fields: Vec<Field>,
    schedule: Schedule,
    feed: Feed,
    /// What `ready` received.
    arrived: Option<io::Result<Block>>,
    /// The lines being read, how far in we are, and the number of the last one read.
    block: Vec<u8>,
    offset: usize,
    line: i64,
}

impl FileSpout {
    /// Takes the next block, if one has come.
    fn refill(&mut self, out: &mut Output) -> io::Result<Next> {
        self.feed = match std::mem::replace(&mut self.feed, Feed::Ended) {
            Feed::Unstarted(source, passes) => Feed::Reading(blocks::spawn(source, passes)?),
            started => started,
        };
        let Feed::Reading(blocks) = &mut self.feed else { return Ok(Next::Ended) };
        match self.arrived.take().map_or_else(|| blocks.try_recv(), Ok) {
            Err(TryRecvError::Empty) => return Ok(Next::Idle),
            Err(TryRecvError::Disconnected) => return Ok(Next::Ended),
            Ok(block) => match block? {
                Block::Lines(block) => {
                    self.offset = if self.line == 0 { byte_order_mark(&block)? } else { 0 };
                    self.block = block;
                }
                Block::LongLine(start, length) => {
                    self.line += 1;
                    out.unreadable(
                        &start,
                        format!("{}:{}", self.name, self.line),
                        too_large(length),
                    );
                }
                Block::Rewound => self.line = 0,
            },
        }
        Ok(Next::More)
    }

    #[inline]
    fn read_line(&mut self, out: &mut Output) {
        let rest = &self.block[self.offset..];
        let mut line = memchr::memchr(b'\n', rest).map_or(rest, |end| &rest[..end]);
        self.offset += line.len() + 1;
        self.line += 1;
        while let [before @ .., b'\r'] = line {
            line = before;
        }
        let start = out.rows.len();
        match self.format.parse(line, &self.fields, &mut out.rows) {
            Ok(Parsed::Row) => out.cover_last_row(0, Anchors::Tagged(self.line)),
            Ok(Parsed::Blank) => {}
            Err(error) => {
                out.rows.truncate(start);
                out.unreadable(line, format!("{}:{}", self.name, self.line), error);
            }
        }
    }
}

#[async_trait]
impl Spout for FileSpout {
    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        let due = self.schedule.due_count(max);
        (out.due, out.origin) = (self.schedule.next_due(), Some(Arc::clone(&self.name)));
        let (mut lines, mut bytes, mut next) = (0, 0, Next::More);
        while next == Next::More && lines < due && bytes < CALL_BYTES {
            if self.offset < self.block.len() {
                let before = self.offset;
                self.read_line(out);
                (lines, bytes) = (lines + 1, bytes + self.offset - before);
            } else {
                let actions = out.actions.len();
                let refilled = self.refill(out);
                next = refilled
                    .map_err(|error| Fault::Fatal(format!("cannot read {}: {error}", self.name)))?;
                bytes += (out.actions.len() - actions) * CALL_BYTES;
            }
        }
        self.schedule.count_sent(lines);
        Ok(if next == Next::More && lines == due && due < max { Next::Idle } else { next })
    }

    async fn ready(&mut self) {
        if let Feed::Reading(blocks) = &mut self.feed
            && self.offset >= self.block.len()
            && self.arrived.is_none()
        {
            self.arrived = blocks.recv().await;
        }
        self.schedule.wait().await;
    }
}

/// How many bytes to pass over at the start of a file.
fn byte_order_mark(start: &[u8]) -> io::Result<usize> {
    match start {
        [0xef, 0xbb, 0xbf, ..] => Ok(3),
        // Most of its lines would pass for UTF-8, with a NUL beside each letter.
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            Err(io::Error::other("it is UTF-16; save it as UTF-8"))
        }
        _ => Ok(0),
    }
}

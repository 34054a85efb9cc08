use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::sync::Arc;

use gale_operator::{
    Declaration, Description, Fault, FileUse, Gate, Kind, Next, Opening, Operator, Options, Output,
    Positions, Spout, async_trait,
};
use gale_tuple::Value;
use tokio::sync::mpsc::Receiver;
use tokio::sync::mpsc::error::TryRecvError;

use super::blocks::{self, Block, Source};
use super::position::{Head, Place};
use super::reading::{Reading, byte_order_mark};
use super::{Format, NO_FILE, RECORD_FORMATS, STANDARD_STREAM, is_standard_stream, refuse_options};
use crate::format::{CsvReader, LineFormat, Times};
use crate::schedule::Schedule;

const PLANNED: [&str; 3] = ["follow", "pick", "encoding"];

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
    let format = line_format(&mut options, path);
    let repeat = options.count("repeat").unwrap_or(1);
    if path == STANDARD_STREAM && repeat != 1 {
        options.refuse("repeat", "standard input can be read only once", "save it to a file first");
    }
    (Settings { path, format, repeat, per_second: options.positive("per_second") }, options)
}

fn line_format(options: &mut Options<'_>, path: &str) -> Option<LineFormat> {
    let format =
        super::format(options, path, &[&[("lines", Format::Lines)], &RECORD_FORMATS[..]].concat());
    if let Some(Format::Csv(dialect)) = format {
        return Some(LineFormat::Csv(
            CsvReader::read(options, dialect).into(),
            Times::read(options),
        ));
    }
    refuse_options(options, &["header", "columns", "delimiter", "quote"], "`csv` and `tsv`");
    if let Some(Format::JsonLines) = format {
        return Some(LineFormat::JsonLines(Times::read(options)));
    }
    refuse_options(options, &["time_format", "timezone"], "formats that have fields");
    format.map(|_| LineFormat::Lines)
}

#[async_trait]
impl Kind for FileSpoutKind {
    fn describe(&self, declared: &Declaration<'_>) -> Description {
        let (settings, options) = settings(declared.options);
        let mut problems = options.finish(&PLANNED);
        let emits = settings.format.as_ref().and_then(|format| {
            format.fields(declared.emits).map_err(|problem| problems.push(problem)).ok()
        });
        let reads_stdin = is_standard_stream(settings.path);
        let file = FileUse { path: settings.path.into(), task: 0, writes: false };
        let files =
            Some(file).filter(|_| !reads_stdin && settings.path != NO_FILE).into_iter().collect();
        Description { emits, files, reads_stdin, problems, ..Description::default() }
    }

    async fn open(&self, Opening { setup, gate, .. }: &Opening) -> Result<Operator, Fault> {
        let (Settings { path, format, repeat, per_second }, options) = settings(&setup.options);
        options.finish_opening()?;
        let is_stdin = path == STANDARD_STREAM;
        let feed = match setup.task {
            // A file is one split, so one task reads it.
            1.. => Feed::Ended,
            0 if path == NO_FILE => Feed::Ended,
            0 if is_stdin => Feed::Unstarted(Source::Stdin, repeat),
            0 => Feed::Unstarted(Source::File(open_file(path, gate).await?), repeat),
        };
        Ok(Operator::Spout(Box::new(FileSpout {
            reading: Reading::new(
                if is_stdin { "stdin" } else { path }.into(),
                format.unwrap_or(LineFormat::Lines),
                setup.streams[0].fields.clone(),
            ),
            schedule: Schedule::new(per_second),
            feed,
            arrived: None,
            block: Vec::new(),
            offset: 0,
            block_start: Place::default(),
            line: 0,
            split: gate.absolute(path).to_string_lossy().into(),
            head: None,
        })))
    }
}

async fn open_file(path: &str, gate: &Gate) -> Result<File, Fault> {
    let open = async {
        let file = tokio::fs::File::open(gate.file(path)?).await?.into_std().await;
        gate.confirm(&file)?;
        if file.metadata()?.is_dir() {
            return Err(io::Error::other(
                "it is a folder, and reading folders is not supported yet",
            ));
        }
        Ok(file)
    };
    open.await.map_err(|error| unreadable(path, &error))
}

fn unreadable(name: &str, error: &io::Error) -> Fault {
    Fault::Fatal(format!("cannot read {name}: {error}"))
}

enum Feed {
    /// Nothing is read until the topology runs, since standard input cannot be put back.
    Unstarted(Source, u64),
    Reading(Receiver<io::Result<Block>>),
    Ended,
}

struct FileSpout {
    reading: Reading,
    schedule: Schedule,
    feed: Feed,
    /// What `ready` received.
    arrived: Option<io::Result<Block>>,
    /// The lines being read, how far in we are, and the number of the last one read.
    block: Vec<u8>,
    offset: usize,
    line: i64,
    block_start: Place,
    split: String,
    /// `None` if what it reads cannot be read again, and so has no position.
    head: Option<Head>,
}

impl FileSpout {
    fn resume(&mut self, saved: &Positions) -> io::Result<()> {
        let Feed::Unstarted(Source::File(file), passes) = &mut self.feed else { return Ok(()) };
        if !file.metadata()?.is_file() {
            return Ok(());
        }
        self.head = Some(Head::of(file)?);
        if let Some(saved) = saved.get(&self.split) {
            self.block_start = Place::restore(saved, file)?;
            self.reading.catch_up(file, self.block_start.offset)?;
            file.seek(SeekFrom::Start(self.block_start.offset))?;
            *passes = passes.saturating_sub(self.block_start.pass);
            self.line = self.block_start.line;
        } else if let Some(other) = saved.keys().next() {
            tracing::warn!(
                "{} is read from its start: the saved position is in {other}",
                self.split
            );
        }
        Ok(())
    }

    fn place(&self) -> Place {
        let offset = self.block_start.offset + self.offset.min(self.block.len()) as u64;
        Place { offset, line: self.line, ..self.block_start }
    }

    /// Takes the next block, if one has come.
    fn refill(&mut self, out: &mut Output) -> io::Result<Next> {
        self.feed = match std::mem::replace(&mut self.feed, Feed::Ended) {
            Feed::Unstarted(source, passes) => Feed::Reading(blocks::spawn(source, passes)?),
            started => started,
        };
        let Feed::Reading(blocks) = &mut self.feed else { return Ok(Next::Ended) };
        let block = match self.arrived.take().map_or_else(|| blocks.try_recv(), Ok) {
            Err(TryRecvError::Empty) => return Ok(Next::Idle),
            Err(TryRecvError::Disconnected) => {
                self.reading.end(out);
                return Ok(Next::Ended);
            }
            Ok(block) => block?,
        };
        (self.block_start, self.block, self.offset) = (self.place(), Vec::new(), 0);
        match block {
            Block::Lines(block) => {
                self.offset = if self.line == 0 { byte_order_mark(&block)? } else { 0 };
                self.block = block;
            }
            Block::LongLine { start, length, has_newline } => {
                self.line += 1;
                self.block_start.offset += length + u64::from(has_newline);
                self.reading.long_line(&start, length, self.line, out)?;
            }
            Block::Rewound => {
                self.reading.end(out);
                self.block_start = Place { pass: self.block_start.pass + 1, ..Place::default() };
                self.line = 0;
            }
        }
        Ok(Next::More)
    }

    #[inline]
    fn read_line(&mut self, out: &mut Output) -> io::Result<()> {
        let (place, rest) = (self.place(), &self.block[self.offset..]);
        let line = memchr::memchr(b'\n', rest).map_or(rest, |end| &rest[..end]);
        self.offset += line.len() + 1;
        self.line += 1;
        self.reading.line(line, place, out)
    }
}

#[async_trait]
impl Spout for FileSpout {
    fn check(&self, saved: &Positions) -> Result<(), Fault> {
        let (Feed::Unstarted(Source::File(file), _), Some(saved)) =
            (&self.feed, saved.get(&self.split))
        else {
            return Ok(());
        };
        Place::restore(saved, file)
            .map(drop)
            .map_err(|error| unreadable(&self.reading.name, &error))
    }

    async fn start(&mut self, saved: &Positions) -> Result<(), Fault> {
        self.resume(saved).map_err(|error| unreadable(&self.reading.name, &error))
    }

    fn positions(&self) -> Positions {
        let place = self.reading.begun_at().unwrap_or_else(|| self.place());
        self.head.iter().map(|&head| (self.split.clone(), place.save(head))).collect()
    }

    fn unpause(&mut self) {
        self.schedule.restart();
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        let due = self.schedule.due_count(max);
        (out.due, out.origin) = (self.schedule.next_due(), Some(Arc::clone(&self.reading.name)));
        let (mut lines, mut bytes, mut next) = (0, 0, Next::More);
        while next == Next::More && lines < due && bytes < CALL_BYTES {
            if self.offset < self.block.len() {
                let before = self.offset;
                self.read_line(out).map_err(|error| unreadable(&self.reading.name, &error))?;
                (lines, bytes) = (lines + 1, bytes + self.offset - before);
            } else {
                let actions = out.actions.len();
                next = self.refill(out).map_err(|error| unreadable(&self.reading.name, &error))?;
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

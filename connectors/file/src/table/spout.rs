//! The `file` spout under `format: delta`: its options, and one task, which keeps the positions.

use std::time::Instant;

use gale_formats::{Decoding, Format};
use gale_operator::{
    CaughtUp, Declaration, Description, Fault, FileUse, Next, OpenContext, Operator, Options,
    Output, Positions, Spout, async_trait, time,
};
use gale_tuple::Value;
use jiff::tz::TimeZone;
use tokio::sync::mpsc::{Receiver, channel};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::log::{Log, now};
use super::reader::{Chunk, Cursor, Event, Reader, Start};
use crate::spout::EXTRAS;
use crate::spout::position::{SHARDS, ShardAssignment};
use crate::store::{S3Options, Store, is_bucket};

/// A shard's position is a map of this `version` and either `since`, or the table's `id`, an
/// `entry`, a `row` and the `watermark` there. This is a stored format.
const VERSION: i64 = 1;

const CHUNKS_AHEAD: usize = 8;

/// A shard's start, its table's id and its watermark.
type Saved<'a> = (Start, &'a str, Option<i64>);

struct Settings {
    root: String,
    s3: S3Options,
    decoding: Decoding,
    follows: bool,
    since: i64,
    limit: Option<u64>,
}

fn read(with: &Value) -> (Settings, Options<'_>) {
    let mut options = Options::new("file", with);
    let (root, s3) = super::read_place(&mut options);
    let since = options.typed(
        "start",
        "`earliest`, `latest`, or a time such as `2024-05-01T12:00:00Z`",
        |value| match value {
            Value::Time(time) => Some(time.0 / 1000),
            _ => match value.as_str()? {
                "earliest" => Some(i64::MIN),
                text if text == "latest" || text.contains("${") => Some(now()),
                text => time::parse_in(text, Some(&TimeZone::UTC)).map(|it| it / 1000),
            },
        },
    );
    let settings = Settings {
        root,
        s3,
        decoding: Decoding::read(&mut options, Format::Parquet, EXTRAS),
        follows: options.flag("follow").unwrap_or(false),
        since: since.unwrap_or(i64::MIN),
        limit: options.size("max_decompressed"),
    };
    (settings, options)
}

pub fn describe(declared: &Declaration<'_>) -> Description {
    let (Settings { root, decoding, follows, .. }, mut options) = read(declared.options);
    S3Options::check_declared(&mut options);
    let emits = decoding.fields(declared.emits).map_err(|mut problem| {
        problem.message = problem.message.replace("`parquet`", "`delta`");
        options.add(problem)
    });
    // A followed table may not exist yet, but the folder that it will be in must.
    let path = root.trim_end_matches('/');
    let needed = if follows { path.rsplit_once('/').map_or(".", |it| it.0) } else { path };
    let file = |task| FileUse { path: needed.into(), task, writes: false };
    let files =
        (0..declared.tasks).filter(|_| !is_bucket(&root) && !needed.is_empty()).map(file).collect();
    Description { emits: emits.ok(), files, problems: options.finish(), ..Description::default() }
}

pub async fn open(
    OpenContext { setup, gate, event_time_field, .. }: &OpenContext,
) -> Result<Operator, Fault> {
    let (Settings { root, s3, decoding, follows, since, limit }, options) = read(&setup.options);
    options.finish_opening()?;
    gale_operator::give_back_large_blocks();
    let picked = |field: &String| setup.options.get("pick")?.get(field)?.as_str().map(String::from);
    let (sender, events) = channel(CHUNKS_AHEAD);
    let reader = Reader {
        log: Log { store: Store::open(&root, &s3, gate).await? },
        decoder: decoding.decoder(&setup.streams[0].fields),
        limit,
        time_column: event_time_field.as_ref().map(|it| picked(it).unwrap_or(it.clone())),
        follows,
        assignment: ShardAssignment { task: setup.task as usize, tasks: setup.tasks as usize },
        events: sender,
    };
    let split = if is_bucket(&root) { root } else { gate.absolute(&root).to_string_lossy().into() };
    Ok(Operator::Spout(Box::new(TableSpout::new(reader, events, split, since))))
}

pub struct TableSpout {
    reader: Reader,
    reading: JoinSet<()>,
    events: Receiver<Event>,
    /// An event that has been received and not finished, and how many of its rows and bytes have
    /// been emitted.
    pending: Option<Event>,
    emitted: (usize, usize),
    split: String,
    id: String,
    /// Where each shard stood at the start. A shard may be ahead of `cursor`, from an earlier run
    /// with another number of tasks.
    starts: [Start; SHARDS],
    cursor: Cursor,
    watermark: Option<i64>,
    caught_up: Option<Instant>,
    has_ended: bool,
}

impl TableSpout {
    pub fn new(reader: Reader, events: Receiver<Event>, split: String, since: i64) -> Self {
        let (has_ended, starts) = (reader.assignment.task >= SHARDS, [Start::Since(since); SHARDS]);
        let (reading, pending, emitted, id, cursor, caught_up) = Default::default();
        Self {
            reader,
            reading,
            events,
            pending,
            emitted,
            split,
            id,
            starts,
            cursor,
            watermark: Some(i64::MIN),
            caught_up,
            has_ended,
        }
    }

    fn restore<'a>(&self, saved: &'a Positions, shard: usize) -> Result<Option<Saved<'a>>, Fault> {
        let Some(position) = saved.get(&format!("{}#{shard}", self.split)) else { return Ok(None) };
        let number = |key| position.get(key).and_then(Value::as_int);
        let start =
            match (number("table"), number("since"), number("entry").zip(number("row"))) {
                (Some(VERSION), Some(since), _) => Start::Since(since),
                (Some(VERSION), _, Some((entry, row))) => {
                    Start::At(Cursor { entry: entry as u64, row: row as u64 })
                }
                _ => return Err(self.reader.log.fatal(
                    "its position was saved by a later release of Gale, or for another `format`",
                )),
            };
        Ok(Some((
            start,
            position.get("id").and_then(Value::as_str).unwrap_or_default(),
            number("watermark"),
        )))
    }

    fn emit(&mut self, mut chunk: Chunk, max: usize, out: &mut Output) {
        let (rows, bytes) = &mut self.emitted;
        let now = &chunk.records[*rows..chunk.records.len().min(*rows + max)];
        out.origin = Some(chunk.file.clone());
        *bytes += out
            .emit_tagged(&chunk.rows[*bytes..], now.iter().map(|(line, size, _)| (*line, *size)));
        *rows += now.len();
        self.cursor = now.last().map_or(self.cursor, |it| it.2);
        if *rows < chunk.records.len() {
            self.pending = Some(Event::Rows(chunk));
            return;
        }
        self.emitted = (0, 0);
        if let Some((line, cursor, raw, error)) = chunk.unread.take() {
            out.unreadable(&raw, format!("{}:{line}", chunk.file), error);
            self.cursor = cursor;
        }
    }
}

#[async_trait]
impl Spout for TableSpout {
    fn check(&self, saved: &Positions) -> Result<(), Fault> {
        (0..SHARDS).try_for_each(|shard| self.restore(saved, shard).map(drop))
    }

    async fn check_rewind(
        &mut self,
        target: &Positions,
        _present: &Positions,
    ) -> Result<(), Fault> {
        let first = self.reader.log.head().await?.and_then(|it| it.state).map_or(0, |it| it.first);
        for shard in self.reader.assignment.shards() {
            if matches!(self.restore(target, shard)?, Some((Start::At(cursor), ..)) if cursor.entry < first)
            {
                return Err(self.reader.log.fatal("what it has read since that checkpoint has expired\n  help: choose a later checkpoint"));
            }
        }
        Ok(())
    }

    async fn start(&mut self, saved: &Positions) -> Result<(), Fault> {
        let mut watermarks = Vec::new();
        for shard in self.reader.assignment.shards() {
            let Some((start, id, watermark)) = self.restore(saved, shard)? else { continue };
            self.starts[shard] = start;
            watermarks.push(watermark);
            if !id.is_empty() {
                self.id = id.into();
            }
        }
        self.watermark = watermarks.into_iter().min().unwrap_or(self.watermark);
        if !self.has_ended {
            self.reading
                .spawn(self.reader.clone().run(self.id.clone(), self.starts).in_current_span());
        }
        Ok(())
    }

    fn positions(&self) -> Positions {
        let position = |shard: usize| {
            let mut fields = vec![("table", VERSION.into()), ("watermark", self.watermark.into())];
            match self.starts[shard] {
                Start::Since(time) => fields.push(("since", time.into())),
                Start::At(start) => {
                    let Cursor { entry, row } = start.max(self.cursor);
                    fields.extend([
                        ("id", self.id.as_str().into()),
                        ("entry", (entry as i64).into()),
                        ("row", (row as i64).into()),
                    ]);
                }
            }
            (format!("{}#{shard}", self.split), Value::map(fields))
        };
        self.reader.assignment.shards().map(position).collect()
    }

    fn watermark(&self) -> Option<i64> {
        self.watermark
    }

    fn caught_up(&self, _: &str) -> CaughtUp {
        self.caught_up.map_or(CaughtUp::No, CaughtUp::At)
    }

    async fn next(&mut self, max: usize, out: &mut Output) -> Result<Next, Fault> {
        let Some(event) = self.pending.take().or_else(|| self.events.try_recv().ok()) else {
            return Ok(if self.has_ended { Next::Ended } else { Next::Idle });
        };
        match event {
            Event::Started(id, cursors) => (self.id, self.starts) = (id, cursors.map(Start::At)),
            Event::Rows(chunk) => self.emit(chunk, max, out),
            Event::Passed(entry, watermark) => {
                self.cursor = Cursor { entry, row: 0 };
                self.watermark = watermark.map(|it| it.max(self.watermark.unwrap_or(it)));
            }
            Event::CaughtUp(moment) => self.caught_up = Some(moment),
            Event::End => self.has_ended = true,
            Event::Fault(fault) => return Err(fault),
        }
        Ok(Next::More)
    }

    async fn ready(&mut self) {
        if self.pending.is_none() && !self.has_ended {
            self.pending = self.events.recv().await;
        }
    }
}

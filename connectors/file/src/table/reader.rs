//! Follows a table's log, and decodes the rows that belong to one task.
//!
//! Every task reads every entry, because each has the writer's watermark. Rows are dealt to the
//! shards by the hash of the table's key, or else a whole entry at a time.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use gale_formats::parquet::ParquetReader;
use gale_formats::{Decoder, Decoding, Format};
use gale_operator::{Fault, Options, key};
use gale_tuple::{Field, Value};
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep};

use super::entry::{Entry, file_of};
use super::log::{Log, first_where};
use crate::spout::Origin;
use crate::spout::position::{SHARDS, ShardAssignment};
use crate::store::off_thread;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// How often a reader that finds no new entry makes sure that it has not been left behind.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

const CHUNK_BYTES: usize = 128 << 10;

/// A point in a table: this many rows of the entry, and all earlier entries, come before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub entry: u64,
    pub row: u64,
}

/// Where a shard stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the first entry that was written at or after this time, in Unix milliseconds.
    Since(i64),
    At(Cursor),
}

pub enum Event {
    /// The table's id, and where each shard starts.
    Started(String, Box<[Cursor; SHARDS]>),
    Rows(Chunk),
    /// All before this entry has been sent, and the writer had this watermark by then.
    Passed(u64, Option<i64>),
    CaughtUp(std::time::Instant),
    End,
    Fault(Fault),
}

#[derive(Default)]
pub struct Chunk {
    pub file: Arc<str>,
    pub rows: Vec<u8>,
    /// For each row, its number in the file, its size and the cursor after it.
    pub records: Vec<(i64, usize, Cursor)>,
    /// A record that follows the rows and has none itself: its number, cursor, values and fault.
    pub unread: Option<(i64, Cursor, Vec<u8>, String)>,
}

#[derive(Clone)]
pub struct Reader {
    pub log: Log,
    pub decoder: Decoder,
    pub limit: Option<u64>,
    /// The column that the spout takes event time from.
    pub time_column: Option<String>,
    pub follows: bool,
    pub assignment: ShardAssignment,
    pub events: Sender<Event>,
}

fn gone() -> Fault {
    Fault::Fatal("its task has ended".into())
}

impl Reader {
    /// `id` is that of the table which the starts are in, or is empty.
    pub async fn run(self, id: String, starts: [Start; SHARDS]) {
        let last = self.read(id, starts).await.map_or_else(Event::Fault, |()| Event::End);
        self.events.send(last).await.ok();
    }

    async fn send(&self, event: Event) -> Result<(), Fault> {
        self.events.send(event).await.map_err(|_| gone())
    }

    /// Returns `None` after an outage, which it reports and waits a moment for.
    async fn attempt<T>(&self, result: Result<T, Fault>) -> Result<Option<T>, Fault> {
        let Err(outage @ Fault::Retry(_)) = result else { return result.map(Some) };
        if self.events.capacity() == self.events.max_capacity() {
            self.send(Event::Fault(outage)).await?;
        }
        sleep(POLL_INTERVAL * 2).await;
        Ok(None)
    }

    async fn read(&self, id: String, starts: [Start; SHARDS]) -> Result<(), Fault> {
        let (id, cursors, end) = loop {
            match self.attempt(self.resolve(&id, starts).await).await? {
                Some(Some(found)) => break found,
                Some(None) if self.follows => sleep(POLL_INTERVAL).await,
                Some(None) => {
                    return Err(self
                        .log
                        .fatal("there is no table there; `follow: true` waits for one"));
                }
                None => {}
            }
        };
        self.send(Event::Started(id.clone(), cursors.into())).await?;
        let mut version = self.assignment.shards().map(|it| cursors[it].entry).min().unwrap_or(0);
        let mut checked = Instant::now();
        while self.follows || version <= end {
            let asked = Instant::now();
            let Some(found) = self.attempt(self.log.entry(version).await).await? else { continue };
            let Some(entry) = found else {
                if (!self.follows || checked.elapsed() >= CHECK_INTERVAL)
                    && self.attempt(self.check(&id, version).await).await?.is_some()
                {
                    checked = asked;
                }
                self.send(Event::CaughtUp(asked.into())).await?;
                sleep(POLL_INTERVAL).await;
                continue;
            };
            if entry.state.as_ref().is_some_and(|it| it.id != id) {
                return Err(self.replaced());
            }
            self.read_entry(&entry, cursors).await?;
            let watermark = entry
                .state
                .as_ref()
                .zip(self.time_column.as_ref())
                .and_then(|(state, it)| state.watermark(it));
            // An entry of another program in Gale's table leaves the watermark as it is.
            let is_unchanged = entry.state.is_none() && !id.is_empty();
            version += 1;
            self.send(Event::Passed(version, watermark.or(is_unchanged.then_some(i64::MIN))))
                .await?;
        }
        Ok(())
    }

    /// The table's id, each shard's cursor and the last entry, or `None` if there is no table yet.
    async fn resolve(
        &self,
        id: &str,
        starts: [Start; SHARDS],
    ) -> Result<Option<(String, [Cursor; SHARDS], u64)>, Fault> {
        let is_begun = self.assignment.shards().any(|it| matches!(starts[it], Start::At(_)));
        let Some(head) = self.log.head().await? else {
            return if is_begun { Err(self.replaced()) } else { Ok(None) };
        };
        let (own_id, first) = match head.state {
            Some(state) => (state.id, state.first),
            None => (String::new(), 0),
        };
        let (mut cursors, mut found) = ([Cursor::default(); SHARDS], None);
        for shard in self.assignment.shards() {
            cursors[shard] = match (starts[shard], found) {
                (Start::At(cursor), _) if own_id != id || cursor.entry > head.version + 1 => {
                    return Err(self.replaced());
                }
                (Start::At(cursor), _) => cursor,
                (Start::Since(i64::MIN), _) => Cursor { entry: first, row: 0 },
                (Start::Since(time), Some((same, cursor))) if time == same => cursor,
                (Start::Since(time), _) => {
                    let is_since = |it| async move {
                        Ok(self.log.entry(it).await?.is_some_and(|it| it.time >= time))
                    };
                    found
                        .insert((
                            time,
                            Cursor {
                                entry: first_where(first..head.version + 1, is_since).await?,
                                row: 0,
                            },
                        ))
                        .1
                }
            };
        }
        Ok(Some((own_id, cursors, head.version)))
    }

    /// Fails unless the entry is missing only because it has yet to be written.
    async fn check(&self, id: &str, version: u64) -> Result<(), Fault> {
        let is_same = |state: Option<super::entry::State>| state.is_none_or(|it| it.id == id);
        if self.follows
            && version > 0
            && self.log.entry(version - 1).await?.is_some_and(|it| is_same(it.state))
        {
            return Ok(());
        }
        match self.log.head().await? {
            Some(head) if !is_same(head.state.clone()) || head.version + 1 < version => {
                Err(self.replaced())
            }
            Some(head) if head.version < version || self.log.has(version).await? => Ok(()),
            Some(_) => Err(self.expired(version)),
            None => Err(self.replaced()),
        }
    }

    fn replaced(&self) -> Fault {
        self.log.fatal("it has been deleted or replaced since it was read\n  help: to read it from `start`, use `gale submit --fresh`, or a new `--data-dir`")
    }

    fn expired(&self, version: u64) -> Fault {
        self.log.fatal(format!(
            "entry {version} of its log expired before it was read\n  help: raise the writer's `retention`; to go on \
             with what is left, use `gale submit --fresh`, or a new `--data-dir`"
        ))
    }

    async fn missing(&self, file: &str, version: u64) -> Fault {
        match self.log.head().await {
            Ok(Some(head)) if head.state.as_ref().is_none_or(|it| it.first <= version) => self.log.fatal(format!(
                "another program has deleted its file {file}, as `VACUUM` does\n  help: only rows that were written \
                 later can be read as a stream; start afresh, with a later `start`"
            )),
            _ => self.expired(version),
        }
    }

    async fn read_entry(&self, entry: &Entry, cursors: [Cursor; SHARDS]) -> Result<(), Fault> {
        if let Some(why) = entry.obstacle() {
            return Err(self.log.fatal(format!("at entry {} of its log, {why}", entry.version)));
        }
        let key = entry.state.as_ref().map_or(&[][..], |it| &it.key);
        let mut at = Cursor { entry: entry.version, row: 0 };
        if key.is_empty() && !self.assignment.has((at.entry % SHARDS as u64) as usize) {
            return Ok(());
        }
        for add in entry.adds.iter().filter(|it| it["dataChange"] != false) {
            let name = file_of(add).ok_or_else(|| {
                self.log.fatal(format!("entry {} of its log names a file outside it", at.entry))
            })?;
            let file = loop {
                if let Some(file) = self.attempt(self.log.store.file(&name).await).await? {
                    let Some(file) = file else { return Err(self.missing(&name, at.entry).await) };
                    break file;
                }
            };
            let (reader, key) = (self.clone(), Vec::from_iter(key.iter().map(Field::any)));
            let path = Arc::<str>::from(format!("{}{name}", self.log.store.root()));
            at = off_thread(move || {
                // The library panics at some kinds of damage.
                let scan = catch_unwind(AssertUnwindSafe(|| {
                    reader.scan((file, &path), &key, &cursors, at)
                }));
                scan.unwrap_or_else(|_| Err("it is damaged".into()))
                    .map_err(|why| Fault::Fatal(format!("cannot read {path}: {why}")))
            })
            .await?;
        }
        Ok(())
    }

    /// Sends the task's rows of one file, and returns the cursor after the file. This blocks.
    fn scan(
        &self,
        (file, path): (File, &Arc<str>),
        key: &[Field],
        cursors: &[Cursor; SHARDS],
        mut at: Cursor,
    ) -> Result<Cursor, String> {
        // With one task and equal cursors, every row has the same fate whatever its shard.
        let is_dealt = !key.is_empty()
            && (self.assignment.tasks > 1 || cursors.iter().any(|it| *it != cursors[0]));
        let keys = is_dealt.then(|| {
            let decoding =
                Decoding::read(&mut Options::new("file", &Value::Null), Format::Parquet, &[]);
            ParquetReader::open(
                file.try_clone().map_err(|it| it.to_string())?,
                decoding.decoder(key),
                self.limit,
            )
        });
        let (keys, table) =
            (keys.transpose()?, ParquetReader::open(file, self.decoder.clone(), self.limit)?);
        let (mut chunk, mut key_row, first) = (Chunk::default(), Vec::new(), at.row);
        if cursors.iter().all(|it| it.entry == at.entry) && self.assignment.task == 0 {
            table.notes.iter().for_each(|note| tracing::warn!("{path}: {note}"));
        }
        let send = |chunk: &mut Chunk| {
            let sent = self
                .events
                .blocking_send(Event::Rows(Chunk { file: path.clone(), ..std::mem::take(chunk) }));
            sent.map_err(|_| gone().to_string())
        };
        for (group, count) in table.groups().into_iter().enumerate() {
            let (mut rows, mut keys) =
                (table.rows(group)?, keys.as_ref().map(|it| it.rows(group)).transpose()?);
            for _ in 0..count {
                rows.advance()?;
                at.row += 1;
                let hash = match &mut keys {
                    Some(keys) => {
                        key_row.clear();
                        keys.advance().and_then(|()| keys.write(&(), &mut key_row))?;
                        key::hash_all(&key_row)
                    }
                    None => at.entry,
                };
                let (shard, line) = ((hash % SHARDS as u64) as usize, (at.row - first) as i64);
                if !self.assignment.has(shard) || at <= cursors[shard] {
                    continue;
                }
                let start = chunk.rows.len();
                match rows.write(&Origin(path, line), &mut chunk.rows) {
                    Ok(()) => chunk.records.push((line, chunk.rows.len() - start, at)),
                    Err(error) => chunk.unread = Some((line, at, rows.json(), error)),
                }
                if chunk.unread.is_some() || chunk.rows.len() >= CHUNK_BYTES {
                    send(&mut chunk)?;
                }
            }
        }
        send(&mut chunk).map(|()| at)
    }
}

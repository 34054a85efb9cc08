//! Appends a piece to its table, unless the log shows that this has been done.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use gale_connector::sink::unique_name;
use gale_formats::parquet::ParquetWriter;
use gale_operator::{Committer, Fault, Gate, Refusals, async_trait, time};
use gale_tuple::{Field, Value};
use serde_json::{Value as Json, json};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::entry::{self, Entry, State};
use super::log::{Head, Log, now};
use super::upkeep::Upkeep;
use crate::bolt::whole_files::Piece;
use crate::store::{S3Options, off_thread};

/// A piece has its table's `root` and `server`, its `name`, and a version that its entry cannot come before under
/// `after`. It has its `file`, that file's `fields`, `decimal_scale`, `count`, `lines` and `ranges`
/// of times, and the writer's `key`, `task`, `tasks`, `watermark` and `untimed` columns.
pub const KIND: &str = "gale.table";
pub const VERSION: i64 = 1;

/// What a task's staging and its committers have in common.
pub struct Shared {
    pub log: Log,
    /// The task's fields, and the scale of their decimals.
    pub columns: (Vec<Field>, u8),
    /// Present in the one task that does the upkeep, with the option `retention`.
    upkeep: Option<Option<Duration>>,
    /// What it takes to reach the table of a piece that an earlier version of the topology staged.
    access: (S3Options, Gate),
    head: Mutex<Option<Head>>,
    next_version: AtomicU64,
    /// Set once the table has been checked. Dropping it ends the upkeep.
    started: OnceLock<JoinSet<()>>,
}

pub struct TableCommitter(pub Arc<Shared>);

impl Shared {
    pub fn new(
        log: Log,
        columns: (Vec<Field>, u8),
        upkeep: Option<Option<Duration>>,
        access: (S3Options, Gate),
    ) -> Arc<Self> {
        let (head, next_version, started) = Default::default();
        Arc::new(Self { log, columns, upkeep, access, head, next_version, started })
    }

    pub fn next_version(&self) -> u64 {
        self.next_version.load(Relaxed)
    }
}

#[async_trait]
impl Committer for TableCommitter {
    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        let Shared { log, columns, upkeep, head, next_version, started, .. } = &*self.0;
        let mut head = head.lock().await;
        if started.get().is_some() {
            return Ok(());
        }
        *head = log.head().await?;
        state_after(log, head.as_ref(), (&columns.0, columns.1))?;
        next_version.store(head.as_ref().map_or(0, |it| it.version + 1), Relaxed);
        let mut tasks = JoinSet::new();
        if let Some(retention) = *upkeep {
            tasks.spawn(Upkeep::new(log.clone(), retention).run().in_current_span());
        }
        started.set(tasks).ok();
        Ok(())
    }

    async fn commit(&mut self, staged: Bytes) -> Result<Refusals, Fault> {
        self.prepare_to_commit().await?;
        let (piece, Shared { log, head, access: (s3, gate), next_version, .. }) =
            (Piece::decode(&staged, KIND, VERSION)?, &*self.0);
        if let Some(store) = piece.other_store(&log.store, (s3, gate)).await? {
            commit(&Log { store }, &mut None, piece).await?;
        } else {
            let mut head = head.lock().await;
            commit(log, &mut head, piece).await?;
            next_version.store(head.as_ref().map_or(0, |it| it.version + 1), Relaxed);
        }
        Ok(Refusals::default())
    }
}

/// The state that a new entry with these columns starts from.
fn state_after(
    log: &Log,
    head: Option<&Head>,
    (fields, scale): (&[Field], u8),
) -> Result<State, Fault> {
    let mut state = match head {
        None => {
            let id = unique_name();
            let id = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
            State { version: entry::VERSION, id, created: now(), ..State::default() }
        }
        Some(Head { state: Some(state), is_altered: false, .. }) => state.clone(),
        Some(_) => return Err(log.fatal("another program has made it, or has changed its columns or its protocol; write to a new folder")),
    };
    state.add_columns(fields, scale).map_err(|why| {
        log.fatal(format!("{why}\n  help: write as the table has it, give the field another name, or write to a new folder"))
    })?;
    Ok(state)
}

async fn commit(log: &Log, head: &mut Option<Head>, piece: Piece) -> Result<(), Fault> {
    let piece = Arc::new(piece);
    let number = |key| piece.0.get(key).and_then(Value::as_int).ok_or_else(Piece::damaged);
    let (fields, scale) = (piece.fields()?, number("decimal_scale")? as u8);
    let mut unchecked = number("after")?.cast_unsigned();
    // The id of the table that has the piece's file, and the actions that add the file.
    let mut written: Option<(Option<String>, Vec<Json>)> = None;
    loop {
        // A head that is taken out stays out if this is cut short, when the log may have moved.
        let known = log.confirmed(head.take()).await?;
        let mut state = state_after(log, known.as_ref(), (&fields, scale))?;
        let version = known.as_ref().map_or(0, |it| it.version + 1);
        if known.is_none() && unchecked > 0 {
            tracing::warn!("the table {} has been deleted, and is begun again", log.store.root());
        }
        for earlier in unchecked.max(state.first)..version {
            if log
                .known_entry(earlier)
                .await?
                .state
                .is_some_and(|it| piece.text("name") == Ok(&it.piece))
            {
                *head = known;
                return Ok(());
            }
        }
        unchecked = version;
        // A table that is deleted takes the piece's file with it.
        let table = known.as_ref().map(|_| state.id.clone());
        let Some((_, adds)) = written.as_ref().filter(|(id, _)| *id == table) else {
            let writer = ParquetWriter::of_fields(fields.clone(), Some(scale));
            written = Some((table, write_file(log, &piece, writer).await?));
            // The upload takes a while, so the head is confirmed again.
            *head = known;
            continue;
        };
        note_piece(&mut state, &piece, [number("task")?, number("tasks")?].map(|it| it as usize))?;
        let before = known.as_ref().and_then(|it| it.state.as_ref());
        let entry = Entry {
            version,
            time: now().max(known.as_ref().map_or(0, |it| it.time)),
            protocol: before.is_none().then(State::protocol),
            metadata: before.is_none_or(|it| it.columns != state.columns).then(|| state.metadata()),
            state: Some(state),
            adds: adds.clone(),
            removes: Vec::new(),
        };
        *head = match log.append(&entry).await? {
            true => {
                *head = Some(Head::of(entry));
                return Ok(());
            }
            // Another task has taken the version, and its entry is most likely the end of the log.
            false => log.entry(version).await?.filter(|it| it.state.is_some()).map(Head::of),
        };
    }
}

fn note_piece(state: &mut State, piece: &Piece, [task, tasks]: [usize; 2]) -> Result<(), Fault> {
    let texts = |key| {
        let all = piece.0.get(key).and_then(Value::as_list).unwrap_or_default();
        all.iter().filter_map(|it| Some(it.as_str()?.to_owned()))
    };
    (state.piece, state.key) = (piece.text("name")?.into(), texts("key").collect());
    state.untimed.extend(texts("untimed"));
    state.untimed.sort_unstable();
    state.untimed.dedup();
    if let Some(watermark) = piece.0.get("watermark").and_then(Value::as_int) {
        if state.watermarks.len() != tasks {
            state.watermarks = vec![state.watermarks.iter().min().copied().flatten(); tasks];
        }
        let own = state.watermarks.get_mut(task).ok_or_else(Piece::damaged)?;
        *own = Some(watermark).filter(|it| *it > i64::MIN).max(*own);
    }
    Ok(())
}

/// Writes the piece's rows, if it has any, and returns the action that adds their file.
async fn write_file(
    log: &Log,
    piece: &Arc<Piece>,
    writer: ParquetWriter,
) -> Result<Vec<Json>, Fault> {
    fn lines(piece: &Piece) -> Result<&[u8], Fault> {
        if let Some(Value::Bytes(lines)) = piece.0.get("lines") {
            Ok(lines)
        } else {
            Err(Piece::damaged())
        }
    }
    let Some(Value::Map(ranges)) = piece.0.get("ranges") else { return Err(Piece::damaged()) };
    if lines(piece)?.is_empty() {
        return Ok(Vec::new());
    }
    let (own, shared) = (log.clone(), piece.clone());
    let bytes = off_thread(move || {
        crate::bolt::parquet::of_lines(writer, lines(&shared)?).map_err(|it| own.fatal(it))
    })
    .await?;
    let (file, size) = (piece.text("file")?, bytes.len());
    log.store.put_new(file, bytes.into()).await?;
    // Delta's statistics have milliseconds, and no years beyond 9999.
    let bounds = |end: usize| {
        Json::from_iter(ranges.iter().filter_map(|(name, range)| {
            let micros = range
                .as_list()?
                .get(end)?
                .as_int()
                .filter(|it| (0..200_000_000_000_000_000).contains(it))?;
            Some((
                name.clone(),
                time::format((micros + 999 * end as i64) / 1000 * 1000).to_string(),
            ))
        }))
    };
    let stats = json!({ "numRecords": piece.0.get("count").and_then(Value::as_int), "minValues": bounds(0), "maxValues": bounds(1) });
    let add = json!({ "path": file, "partitionValues": {}, "size": size, "modificationTime": now(), "dataChange": true, "stats": stats.to_string() });
    Ok(vec![add])
}

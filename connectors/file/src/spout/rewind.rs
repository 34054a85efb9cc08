//! What a rewind needs of the `file` spout: a check that its files are still there, and a place to
//! stop while sinks are muted.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use gale_operator::{Gate, PositionStore};
use tokio::sync::mpsc::channel;
use tokio::task::spawn_blocking;

use super::bucket::Objects;
use super::chunk::{Chunk, EventSender};
use super::listing::Listing;
use super::position::Cursor;
use super::position::entry::{Entry, FileId, FileStatus, Key};
use super::position::journal::Journal;
use super::position::journal_writer::JournalWriter;
use super::reader::Progress;

type Store = Option<Arc<dyn PositionStore>>;

/// How far a task had read each of its files.
pub enum Stop {
    File(Cursor),
    Files(HashMap<FileId, Cursor>),
}

impl Stop {
    pub async fn at(progress: Progress, store: Store) -> io::Result<Self> {
        Ok(match progress {
            Progress::None => Self::File(Cursor::default()),
            Progress::File(striped) => Self::File(striped.position.cursor),
            Progress::Files(journal) => {
                let all = entries(*journal, store).await?.into_values();
                Self::Files(all.map(|entry| (entry.id, entry.position.cursor)).collect())
            }
        })
    }

    /// How many of the chunk's records had been read.
    pub fn records_before(&self, chunk: &Chunk) -> usize {
        let stop = match (self, &chunk.entry) {
            (Self::File(cursor), _) => Some(cursor),
            (Self::Files(cursors), entry) => entry.as_ref().and_then(|(_, it)| cursors.get(&it.id)),
        };
        chunk.records.partition_point(|record| Some(&record.after) <= stop)
    }
}

/// Fails if a file is gone that would have to be read again.
pub async fn check_files(
    (listing, gate, follows): (Listing, Gate, bool),
    [target, present]: [Journal; 2],
    store: Store,
) -> io::Result<()> {
    let (then, now) = (entries(target, store.clone()).await?, entries(present, store).await?);
    let check = move || {
        let (mut found, is_single) = (HashSet::new(), matches!(listing, Listing::File(_)));
        listing.walk(&gate, follows, None, |file| {
            found.insert(file.id);
            ControlFlow::Continue(())
        })?;
        let was_read_since = |(key, entry): &(&Key, &Entry)| {
            let before = then.get(key).map_or(Cursor::default(), |it| it.position.cursor);
            entry.status != FileStatus::Skipped && entry.position.cursor > before
        };
        // A file that has been forgotten since may have been read further, unless it was finished.
        let was_unfinished = |(key, entry): &(&Key, &Entry)| {
            let may_have_grown = is_single && entry.status == FileStatus::Named;
            !now.contains_key(key)
                && entry.status != FileStatus::Skipped
                && (entry.fingerprint == 0 || may_have_grown)
        };
        let needed = now.iter().filter(was_read_since).chain(then.iter().filter(was_unfinished));
        let is_there = |entry: &Entry| {
            found.contains(&entry.id) || entry.real_path.as_ref().is_some_and(|it| it.exists())
        };
        refuse_missing(needed.filter(|(_, entry)| entry.id.is_real() && !is_there(entry)).count())
    };
    spawn_blocking(check).await?
}

/// Fails if an object is gone or replaced that would have to be read again.
pub async fn check_objects(
    objects: Objects,
    [target, present]: [Journal; 2],
    store: Store,
) -> io::Result<()> {
    let (then, now) = (entries(target, store.clone()).await?, entries(present, store).await?);
    let listed = objects.list().await.map_err(io::Error::other)?;
    let found = HashSet::<FileId>::from_iter(
        listed.iter().map(|it| FileId::of_object(&it.name, it.version)),
    );
    refuse_missing(
        now.iter()
            .filter(|(key, entry)| then.get(key) != Some(entry) && !found.contains(&entry.id))
            .count(),
    )
}

fn refuse_missing(count: usize) -> io::Result<()> {
    match count {
        0 => Ok(()),
        count => Err(io::Error::other(format!(
            "{} that it has read since that checkpoint can no longer be found\n  help: choose a later checkpoint",
            gale_operator::units::format_count(count as u64, "file")
        ))),
    }
}

async fn entries(journal: Journal, store: Store) -> io::Result<BTreeMap<Key, Entry>> {
    // Reading a blob is given up once this channel is closed.
    let (sender, _open) = channel(1);
    let mut journal = JournalWriter::new(journal, store);
    spawn_blocking(move || journal.read(&EventSender::new(sender))).await?
}

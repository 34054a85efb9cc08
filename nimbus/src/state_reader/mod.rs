//! Answers requests for one key's committed state, from the last checkpoint in storage.
//!
//! The first request for a key group has its blobs indexed on this machine's disk. From then on each
//! new checkpoint is indexed as it completes, until nobody has asked for a while. So a request touches
//! no worker, and waits for no checkpoint.

mod index;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use gale_operator::key;
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};
use tonic::{Result, Status};

use self::index::{Indexer, Source, View};
use crate::leader::LeaderTerm;
use crate::server::Nimbus;

/// How long a bolt's checkpoints are indexed after the last request.
const IDLE: Duration = Duration::from_secs(600);

/// How many bolts are indexed at once. One more ends the indexing of the one that was used longest ago.
const MAX_BOLTS: usize = 32;

const MAX_LOOKUPS: usize = 8;

/// The most state that one key may have, to be read in this way.
const MAX_KEY_BYTES: usize = 8 << 20;

/// A checkpoint's blobs are deleted when the next one replaces them, so indexing may have to start again.
const MAX_ATTEMPTS: usize = 20;

type BoltId = (String, String);

pub struct StateReaders {
    /// By topology and bolt, each with the time of its last request.
    readers: Mutex<BTreeMap<BoltId, (Arc<Reader>, Instant)>>,
    lookups: Semaphore,
}

struct Reader {
    id: BoltId,
    /// This is `None` until the first checkpoint is indexed, and after a failure.
    view: watch::Sender<Option<Arc<View>>>,
    indexer: Mutex<Indexer>,
}

impl Default for StateReaders {
    fn default() -> Self {
        Self { readers: Mutex::default(), lookups: Semaphore::new(MAX_LOOKUPS) }
    }
}

/// A key's line of JSON, and the checkpoint that it is from.
pub struct Found {
    pub checkpoint: u64,
    pub json: Vec<u8>,
}

impl Nimbus {
    /// `words` has a value for each field of the key. A key with one field may have been split at
    /// slashes.
    pub(crate) async fn read_state(&self, id: BoltId, mut words: Vec<String>) -> Result<Found> {
        let term = self.term()?;
        let reader = self.reader(&term, id).await?;
        let mut view = reader.view_with(self, &term, &[]).await?;
        if view.source.bolt.key_length() == 1 && !words.is_empty() {
            words = vec![words.join("/")];
        }
        let keys = view.source.bolt.keys(&words)?;
        let group_of =
            |view: &View, key| key::scale(key::hash_all(key), view.source.key_groups) as u32;
        while let groups = Vec::from_iter(keys.iter().map(|key| group_of(&view, key)))
            && !view.has(&groups)
        {
            view = reader.view_with(self, &term, &groups).await?;
        }
        let (_turn, checkpoint) =
            (term.state_readers.lookups.acquire().await, view.source.checkpoint);
        // A word such as `7` means the string last, since the string can also be asked for in quotes.
        let look_up =
            move || keys.iter().rev().find_map(|key| view.look_up(key, MAX_KEY_BYTES).transpose());
        match spawn_blocking(look_up).await.map_err(|error| Status::internal(error.to_string()))? {
            Some(Ok(json)) => Ok(Found { checkpoint, json }),
            Some(Err(error)) if error.kind() == ErrorKind::FileTooLarge => {
                Err(Status::failed_precondition(format!(
                    "the key has more than {} MiB of state; `gale query` prints it",
                    MAX_KEY_BYTES >> 20
                )))
            }
            Some(Err(error)) => {
                term.state_readers.readers.lock().await.remove(&reader.id);
                Err(Status::unavailable(format!(
                    "cannot read the local copy of the checkpoint: {error}"
                )))
            }
            None => Err(Status::not_found(format!(
                "`{}` has no state for this key at checkpoint {checkpoint}",
                reader.id.1
            ))),
        }
    }

    async fn reader(&self, term: &Arc<LeaderTerm>, id: BoltId) -> Result<Arc<Reader>> {
        let known = |readers: &mut BTreeMap<BoltId, (Arc<Reader>, Instant)>| {
            let (reader, used) = readers.get_mut(&id)?;
            *used = Instant::now();
            Some(reader.clone())
        };
        if let Some(reader) = known(&mut *term.state_readers.readers.lock().await) {
            return Ok(reader);
        }
        // A request for a bolt that does not exist must not push another bolt out.
        Source::of(self, term, &id, None).await?;
        let mut readers = term.state_readers.readers.lock().await;
        if let Some(reader) = known(&mut readers) {
            return Ok(reader);
        }
        if readers.len() >= MAX_BOLTS {
            let oldest =
                readers.iter().min_by_key(|(_, (_, used))| *used).map(|(id, _)| id.clone());
            readers.retain(|id, _| Some(id) != oldest.as_ref());
        }
        let (view, indexer) = (watch::Sender::new(None), Mutex::new(Indexer::new()?));
        let reader = Arc::new(Reader { id: id.clone(), view, indexer });
        readers.insert(id, (reader.clone(), Instant::now()));
        tokio::spawn(reader.clone().follow(self.clone(), term.clone()));
        Ok(reader)
    }
}

impl Reader {
    /// The latest view, once it has these key groups.
    async fn view_with(
        &self,
        nimbus: &Nimbus,
        term: &LeaderTerm,
        groups: &[u32],
    ) -> Result<Arc<View>> {
        let latest = self.view.borrow().clone().filter(|view| view.has(groups));
        match latest {
            Some(view) => Ok(view),
            None => self.refresh(nimbus, term, groups).await,
        }
    }

    async fn refresh(
        &self,
        nimbus: &Nimbus,
        term: &LeaderTerm,
        groups: &[u32],
    ) -> Result<Arc<View>> {
        let mut indexer = self.indexer.lock().await;
        let mut attempt = async || {
            let known = self.view.borrow().clone().filter(|view| view.has(groups));
            match (
                Source::of(nimbus, term, &self.id, known.as_ref().map(|it| &it.source)).await?,
                known,
            ) {
                (Some(source), _) => {
                    indexer.index(source, groups, (&nimbus.0.settings.blobs, &self.id.0)).await
                }
                (None, known) => Ok(known),
            }
        };
        let mut indexed = Ok(None);
        for _ in 0..MAX_ATTEMPTS {
            if matches!(indexed, Ok(None)) {
                indexed = attempt().await;
            }
        }
        self.view.send_replace(indexed.clone().ok().flatten());
        indexed?.ok_or_else(|| Status::unavailable("storage lacks a blob of the last checkpoint"))
    }

    /// Indexes each new checkpoint, for as long as the bolt is asked about.
    async fn follow(self: Arc<Self>, nimbus: Nimbus, term: Arc<LeaderTerm>) {
        let mut changes = term.changes.subscribe();
        loop {
            timeout(Duration::from_secs(1), changes.changed()).await.ok();
            let mut readers = term.state_readers.readers.lock().await;
            readers.retain(|_, (_, used)| used.elapsed() < IDLE && term.check().is_ok());
            if readers.get(&self.id).is_none_or(|(reader, _)| !Arc::ptr_eq(reader, &self)) {
                return;
            }
            drop(readers);
            // After a failure, the next request tries again.
            if self.view.borrow().is_some() {
                self.refresh(&nimbus, &term, &[]).await.ok();
            }
        }
    }
}

//! Records changes in the journal, stores them in blobs when they outgrow the positions, and reads
//! them back.
//!
//! A blob is a byte of version and then [encoded](entry::encode) changes. This is a stored format.
//! The newest blobs are merged with an older one once they are three times its size. So a million
//! files take about twenty blobs, and each entry is written about six times.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use gale_operator::PositionStore;
use tokio::runtime::Handle;

use super::entry::{self, Change, Entry, Key};
use super::journal::Journal;
use super::{SHARDS, damaged};
use crate::spout::chunk::{EventSender, ReaderEvent};

const VERSION: u8 = 1;

const MERGE_RATIO: usize = 3;

/// The reader thread's copy of the journal. This copy is ahead of the task's, which has only what
/// has been emitted. The task learns of a new blob after all the changes in that blob, so no saved
/// position is ever ahead.
pub struct JournalWriter {
    journal: Journal,
    store: Option<(Arc<dyn PositionStore>, Handle)>,
    /// The name and the size of each blob of the task's shards.
    chain: Vec<(String, usize)>,
}

impl JournalWriter {
    /// With no store, all changes stay in the positions.
    pub fn new(journal: Journal, store: Option<Arc<dyn PositionStore>>) -> Self {
        Self { journal, store: store.zip(Handle::try_current().ok()), chain: Vec::new() }
    }

    /// Reads the entries of all shards, and not only the task's, since a file may have been
    /// renamed.
    pub fn read(&mut self, event_sender: &EventSender) -> io::Result<BTreeMap<Key, Entry>> {
        let mut entries = BTreeMap::new();
        let mut apply = |(key, entry): Change| match entry {
            Some(entry) => drop(entries.insert(key, entry)),
            None => drop(entries.remove(&key)),
        };
        let mut chains = Vec::from_iter(self.journal.blobs.iter().cloned());
        chains.sort();
        chains.dedup();
        let own =
            Vec::from_iter(self.journal.own_shards().map(|it| self.journal.blobs[it].clone()));
        for chain in &chains {
            let has_shard: [bool; SHARDS] =
                std::array::from_fn(|it| self.journal.blobs[it] == *chain);
            for name in chain {
                let blob = match self.get(name, event_sender) {
                    // The task that owns those shards may have replaced the blob by now.
                    Err(_) if !own.contains(chain) => continue,
                    blob => blob?,
                };
                for change in entry::split(&blob) {
                    let change = change?;
                    if has_shard[self.journal.shard_of(change.key)] {
                        apply(change.decode()?);
                    }
                }
                self.chain.extend((own.first() == Some(chain)).then(|| (name.clone(), blob.len())));
            }
        }
        self.journal.changes.clone().into_iter().for_each(&mut apply);
        std::mem::take(&mut self.journal.others_changes).into_iter().for_each(apply);
        Ok(entries)
    }

    /// Like `read`, for a task that goes on from there.
    pub fn load(&mut self, event_sender: &EventSender) -> io::Result<BTreeMap<Key, Entry>> {
        let entries = self.read(event_sender)?;
        let own = Vec::from_iter(self.journal.own_shards().map(|it| &self.journal.blobs[it]));
        // After a change of parallelism, the task's shards come from several tasks' blobs, which
        // are merged into one.
        if own.iter().any(|chain| *chain != own[0]) {
            let mut blob = Vec::new();
            let own = entries.iter().filter(|(key, _)| self.journal.assignment.has(key.shard()));
            own.for_each(|(key, entry)| entry::encode(*key, Some(entry), &mut blob));
            self.chain.clear();
            self.put(blob, event_sender)?;
        }
        self.store_if_full(event_sender).map(|()| entries)
    }

    pub fn record(&mut self, changes: Vec<Change>, event_sender: &EventSender) -> io::Result<()> {
        changes.iter().for_each(|change| self.journal.apply(change.clone()));
        event_sender.send_event(ReaderEvent::Changes(changes))?;
        self.store_if_full(event_sender)
    }

    fn store_if_full(&mut self, event_sender: &EventSender) -> io::Result<()> {
        if !self.journal.is_full() || self.store.is_none() {
            return Ok(());
        }
        let mut blob = Vec::new();
        for (key, entry) in &self.journal.changes {
            entry::encode(*key, entry.as_ref(), &mut blob);
        }
        let (mut first_merged, mut newer_bytes) = (self.chain.len(), blob.len());
        for (index, (_, bytes)) in self.chain.iter().enumerate().rev() {
            if bytes * MERGE_RATIO <= newer_bytes {
                first_merged = index;
            }
            newer_bytes += bytes;
        }
        let merged = self.chain.split_off(first_merged);
        if !merged.is_empty() {
            let older = merged.iter().map(|(name, _)| self.get(name, event_sender));
            let all = older.chain([Ok(blob.into())]).collect::<io::Result<Vec<_>>>()?;
            blob = self.merge(&all)?;
        }
        self.put(blob, event_sender)
    }

    /// Keeps the last change of each of the task's own files. The first blob of a chain leaves out
    /// the forgotten files.
    fn merge(&self, blobs: &[Bytes]) -> io::Result<Vec<u8>> {
        let changes = blobs.iter().flat_map(|blob| entry::split(blob));
        let mut changes = changes.collect::<io::Result<Vec<_>>>()?;
        changes.sort_by_key(|change| change.key);
        let last = changes.chunk_by(|one, other| one.key == other.key).filter_map(<[_]>::last);
        let kept = last.filter(|it| {
            self.journal.assignment.has(it.key.shard()) && !(it.forgets && self.chain.is_empty())
        });
        Ok(Vec::from_iter(kept.map(|it| it.bytes)).concat())
    }

    /// Adds a blob that has all the journal's changes to the chain.
    fn put(&mut self, changes: Vec<u8>, event_sender: &EventSender) -> io::Result<()> {
        let (size, blob) = (changes.len(), Bytes::from([&[VERSION][..], &changes].concat()));
        drop(changes);
        let name = self.wait(event_sender, |store| async move { store.put(blob).await })?;
        self.chain.push((name, size));
        let names = Vec::from_iter(self.chain.iter().map(|(name, _)| name.clone()));
        self.journal.replace_with(&names);
        event_sender.send_event(ReaderEvent::JournalStored(names))
    }

    fn get(&self, name: &str, event_sender: &EventSender) -> io::Result<Bytes> {
        let name = name.to_owned();
        let blob = self.wait(event_sender, |store| async move { store.get(&name).await })?;
        let blob = blob.map_err(io::Error::other)?;
        if blob.first() == Some(&VERSION) { Ok(blob.slice(1..)) } else { Err(damaged()) }
    }

    /// Waits for a request to storage, and gives up if the spout is gone.
    fn wait<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        event_sender: &EventSender,
        request: impl FnOnce(Arc<dyn PositionStore>) -> F,
    ) -> io::Result<T> {
        let missing = || io::Error::other("its position is in storage, and the task has none");
        let (store, runtime) = self.store.as_ref().ok_or_else(missing)?;
        event_sender.wait(runtime, request(store.clone()))
    }
}

//! Garbage collection of storage: the blobs that checkpoints and positions have left behind, and
//! unused modules.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use gale_proto::BlobName;
use gale_storage::{Storage, StorageError, decode_blob};
use tokio::time::{sleep, timeout_at};

use crate::cluster::Cluster;
use crate::leader::LeaderTerm;
use crate::lifecycle::Lifecycle;

/// How long the blobs of a savepoint are kept after the last is uploaded, while its `submit` has
/// yet to come.
const UPLOAD_GRACE: Duration = Duration::from_secs(600);

/// How often unused modules are deleted, and how old a module must be for that.
const MODULE_INTERVAL: Duration = Duration::from_secs(3600);

/// How often the blobs of all topologies are examined, and not only those with a new checkpoint.
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// Runs a round of the [`BlobCollector`] after each decision and at each sweep. It never returns.
pub async fn keep_collecting_blobs(term: &LeaderTerm, storage: &Storage) {
    let (mut collector, mut changes) = (BlobCollector::default(), term.changes.subscribe());
    let mut next_sweep = Instant::now();
    loop {
        let is_sweep = Instant::now() >= next_sweep;
        collector.round(term, storage, is_sweep).await;
        if is_sweep {
            next_sweep = Instant::now() + SWEEP_INTERVAL;
        }
        timeout_at(next_sweep.into(), changes.changed()).await.ok();
    }
}

/// Deletes the modules and archives that no topology uses. It never returns.
pub async fn keep_collecting_modules(term: &LeaderTerm, storage: &Storage) {
    loop {
        sleep(MODULE_INTERVAL).await;
        if let Ok(Some(used)) = term.inspect(|cluster| cluster.modules_in_use()).await
            && let Err(error) = storage.collect_modules(&used, MODULE_INTERVAL).await
        {
            tracing::warn!("cannot delete unused modules: {error}");
        }
    }
}

/// Keeps a blob that is about to be uploaded from being collected as garbage. A worker's blobs need
/// no such protection.
pub async fn protect_upload(term: &LeaderTerm, name: &str, blob: BlobName) {
    let is_garbage = term
        .inspect(|cluster| cluster.topology(name).is_ok_and(|it| !it.garbage(&[blob]).is_empty()));
    if is_garbage.await.unwrap_or(false) {
        let mut uploads = term.uploads.lock().await;
        let (blobs, last) =
            uploads.entry(name.into()).or_insert_with(|| (BTreeSet::new(), Instant::now()));
        blobs.insert(blob);
        *last = Instant::now();
    }
}

/// Decides which blobs to delete. In each round, list the blobs of each topology that is `due`, and
/// delete those that are `deletable` and that no list in use names.
///
/// A blob is deleted as soon as a checkpoint has replaced it, unless the topology's history keeps it.
/// Otherwise storage would grow with the rate at which state changes.
#[derive(Debug, Default)]
pub struct BlobCollector(BTreeMap<String, LastRound>);

/// What the last round found of one topology.
#[derive(Debug, Default)]
struct LastRound {
    /// The blobs that were garbage, whether or not a reader kept them from being deleted.
    garbage: BTreeSet<BlobName>,
    /// The version of the topology's record, which is 0 until this leader changes the record, and the
    /// revision of its history.
    version: (u64, u64),
    lists: Lists,
    /// The id of the topology's checkpoint, and the names of that checkpoint's blobs.
    checkpoint: (u64, Vec<String>),
    /// The blobs in storage that the topology's positions list, or have listed. When a task takes
    /// blobs over from an earlier task, dropping them from its list is the only sign that they are
    /// garbage.
    listed: BTreeSet<BlobName>,
}

/// The blobs that each list in use names. A list never changes, so it is read once.
#[derive(Debug, Default)]
struct Lists(BTreeMap<BlobName, Vec<BlobName>>);

fn version_of(lifecycle: &Lifecycle) -> (u64, u64) {
    (lifecycle.version(), lifecycle.history.revision + 1)
}

impl BlobCollector {
    /// The topologies whose latest checkpoint has dropped a blob. In a sweep, the result also has
    /// every topology that may have other garbage, such as a lost worker leaves.
    pub fn due(&mut self, cluster: &Cluster, is_sweep: bool) -> Vec<String> {
        self.0.retain(|name, _| cluster.topology(name).is_ok());
        let due = cluster.lifecycles().filter(|(name, lifecycle)| {
            let last = self.0.entry((*name).clone()).or_default();
            let newer = lifecycle.checkpoint().filter(|it| it.id != last.checkpoint.0);
            let has_released = newer.is_some_and(|newer| {
                let blobs = newer.blobs();
                let names = blobs.iter().map(|it| it.to_string()).collect();
                let (_, earlier) = std::mem::replace(&mut last.checkpoint, (newer.id, names));
                earlier.iter().any(|blob| !blobs.contains(blob.as_str()))
            });
            let takes_checkpoints = !lifecycle.record().is_over && lifecycle.is_exactly_once();
            let has_history =
                lifecycle.history.revision > 0 || lifecycle.history.newest().is_some();
            let may_have = takes_checkpoints
                || (is_sweep && has_position_blobs(lifecycle))
                || !last.garbage.is_empty()
                || (last.version != version_of(lifecycle)
                    && (lifecycle.version() > 0 || has_history));
            has_released || (is_sweep && may_have)
        });
        due.map(|(name, _)| name.clone()).collect()
    }

    /// Picks the blobs to delete out of `blobs`, which are all that the topology had in storage a
    /// moment ago.
    pub fn deletable(
        &mut self,
        cluster: &Cluster,
        name: &str,
        blobs: &[BlobName],
    ) -> Vec<BlobName> {
        let Ok(lifecycle) = cluster.topology(name) else { return Vec::new() };
        let (mut garbage, last) =
            (lifecycle.garbage(blobs), self.0.entry(name.into()).or_default());
        let listed = lifecycle.position_blobs();
        last.listed.retain(|blob| blobs.contains(blob));
        garbage.extend(last.listed.difference(&listed));
        last.listed.extend(listed);
        (last.garbage, last.version) = (garbage, version_of(lifecycle));
        last.garbage.iter().copied().filter(|blob| !cluster.is_being_read(name, *blob)).collect()
    }

    async fn round(&mut self, term: &LeaderTerm, storage: &Storage, is_sweep: bool) {
        let Ok(due) = term.inspect(|cluster| self.due(cluster, is_sweep)).await else { return };
        term.uploads.lock().await.retain(|_, (_, last)| last.elapsed() < UPLOAD_GRACE);
        for name in due {
            let collected = self.collect(term, storage, &name).await.map_err(|it| it.to_string());
            let note = |cluster: &mut Cluster| {
                let Ok(lifecycle) = cluster.topology_mut(&name) else { return };
                lifecycle.history.bytes = *collected.as_ref().unwrap_or(&lifecycle.history.bytes);
                lifecycle.note_collection(collected.err());
            };
            term.inspect(note).await.ok();
        }
    }

    /// Returns the size of the blobs that only the topology's history needs.
    async fn collect(
        &mut self,
        term: &LeaderTerm,
        storage: &Storage,
        name: &str,
    ) -> Result<u64, StorageError> {
        // The lock is held to the end, so that no blob is uploaded again between being judged
        // garbage and being deleted.
        let uploads = term.uploads.lock().await;
        let sizes = storage.blob_sizes(name).await?;
        let blobs = Vec::from_iter(sizes.iter().map(|(blob, _)| *blob));
        let judge = |cluster: &mut Cluster| {
            let by_use = cluster.topology(name).map(Lifecycle::blobs_by_use).unwrap_or_default();
            (self.deletable(cluster, name, &blobs), cluster.lists_in_use(name), by_use)
        };
        let (mut deletable, lists, by_use) = term.inspect(judge).await.unwrap_or_default();
        let last = self.0.entry(name.into()).or_default();
        let listed = last.lists.read(storage, name, &lists).await?;
        last.garbage.retain(|it| !listed.contains(it));
        deletable.retain(|blob| {
            !listed.contains(blob)
                && uploads.get(name).is_none_or(|(protected, _)| !protected.contains(blob))
        });
        let [older, present] = by_use.map(|(blobs, lists)| &blobs | &last.lists.named_by(&lists));
        let only_older =
            sizes.iter().filter(|(blob, _)| older.contains(blob) && !present.contains(blob));
        let bytes = only_older.map(|(_, size)| size).sum();
        storage.delete_blobs(name, deletable).await.map(|()| bytes)
    }
}

impl Lists {
    /// The blobs that `lists` name. A later checkpoint names no others but those that are written for it.
    async fn read(
        &mut self,
        storage: &Storage,
        topology: &str,
        lists: &BTreeSet<BlobName>,
    ) -> Result<BTreeSet<BlobName>, StorageError> {
        self.0.retain(|name, _| lists.contains(name));
        for &name in lists {
            if let Entry::Vacant(entry) = self.0.entry(name) {
                let bytes = storage.get_blob(topology, name).await?;
                let list = decode_blob(&name.to_string(), &bytes).ok().and_then(|blob| blob.list);
                let list = list.ok_or_else(|| {
                    StorageError::Damaged(name.to_string(), "it is not a list".into())
                })?;
                entry.insert(list.blobs().filter_map(|blob| blob.parse().ok()).collect());
            }
        }
        Ok(self.named_by(lists))
    }

    fn named_by(&self, lists: &BTreeSet<BlobName>) -> BTreeSet<BlobName> {
        lists.iter().filter_map(|list| self.0.get(list)).flatten().copied().collect()
    }
}

fn has_position_blobs(lifecycle: &Lifecycle) -> bool {
    !lifecycle.record().is_over && !lifecycle.position_blobs().is_empty()
}

/// Deletes all of a topology's garbage, whoever may be reading it.
pub async fn collect_at_once(
    term: &LeaderTerm,
    storage: &Storage,
    name: &str,
) -> Result<(), StorageError> {
    let blobs = storage.blobs(name).await?;
    let judge = |cluster: &mut Cluster| {
        cluster.topology(name).map(|it| (it.garbage(&blobs), it.lists().collect())).ok()
    };
    let (garbage, lists) = term.inspect(judge).await.ok().flatten().unwrap_or_default();
    let listed = Lists::default().read(storage, name, &lists).await?;
    storage.delete_blobs(name, &garbage - &listed).await
}

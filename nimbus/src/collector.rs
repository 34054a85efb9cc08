//! Deletes the blobs that checkpoints have left behind.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use gale_proto::BlobName;
use gale_storage::{Storage, StorageError};

use crate::Cluster;
use crate::leader::Reign;

/// How long after the last of a savepoint's blobs its `submit` may come.
const UPLOAD_GRACE: Duration = Duration::from_secs(600);

/// By topology, the blobs that came before any record named them, and when the last did.
pub type Uploads = BTreeMap<String, (BTreeSet<BlobName>, Instant)>;

/// Keeps a blob that is about to be stored from being taken for garbage. A worker's needs no help.
pub async fn spare(reign: &Reign, name: &str, blob: BlobName) {
    let is_garbage = reign
        .look(|cluster| cluster.topology(name).is_ok_and(|it| !it.garbage(&[blob]).is_empty()));
    if is_garbage.await.unwrap_or(false) {
        let mut uploads = reign.uploads.lock().await;
        let (blobs, last) =
            uploads.entry(name.into()).or_insert_with(|| (BTreeSet::new(), Instant::now()));
        blobs.insert(blob);
        *last = Instant::now();
    }
}

/// Decides which blobs to delete. In each round, list the blobs of each topology that is `due`, and
/// delete those that are `doomed`.
///
/// A blob goes only when it has been garbage in two rounds, so that a query or a savepoint that has
/// begun to read a checkpoint can usually finish.
#[derive(Debug, Default)]
pub struct Collector(BTreeMap<String, Findings>);

/// What the last round found of one topology.
#[derive(Debug, Default)]
struct Findings {
    garbage: BTreeSet<BlobName>,
    /// That of its record, which is 0 until this leader changes it.
    version: u64,
}

impl Collector {
    /// The topologies that may have garbage.
    pub fn due(&mut self, cluster: &Cluster) -> Vec<String> {
        self.0.retain(|name, _| cluster.topology(name).is_ok());
        let due = cluster.lifecycles().filter(|(name, lifecycle)| {
            let last = self.0.entry((*name).clone()).or_default();
            let takes_checkpoints = !lifecycle.record().is_over && lifecycle.is_exact();
            takes_checkpoints || !last.garbage.is_empty() || last.version != lifecycle.version()
        });
        due.map(|(name, _)| name.clone()).collect()
    }

    /// `blobs` are all that the topology had in storage a moment ago.
    pub fn doomed(&mut self, cluster: &Cluster, name: &str, blobs: &[BlobName]) -> Vec<BlobName> {
        let Ok(lifecycle) = cluster.topology(name) else { return Vec::new() };
        let now = Findings { garbage: lifecycle.garbage(blobs), version: lifecycle.version() };
        let last = self.0.entry(name.into()).or_default();
        let doomed = now.garbage.intersection(&last.garbage).copied().collect();
        *last = now;
        doomed
    }

    pub(crate) async fn round(&mut self, reign: &Reign, storage: &Storage) {
        let Ok(due) = reign.look(|cluster| self.due(cluster)).await else { return };
        reign.uploads.lock().await.retain(|_, (_, last)| last.elapsed() < UPLOAD_GRACE);
        for name in due {
            let failure = self.collect(reign, storage, &name).await.err().map(|it| it.to_string());
            let note = |cluster: &mut Cluster| {
                cluster.topology_mut(&name).map(|it| it.note_collection(failure)).ok()
            };
            reign.look(note).await.ok();
        }
    }

    async fn collect(
        &mut self,
        reign: &Reign,
        storage: &Storage,
        name: &str,
    ) -> Result<(), StorageError> {
        // Held to the end, so that no blob is stored again between its verdict and its deletion.
        let uploads = reign.uploads.lock().await;
        let blobs = storage.blobs(name).await?;
        let doomed = reign.look(|cluster| self.doomed(cluster, name, &blobs)).await;
        let mut doomed = doomed.unwrap_or_default();
        doomed.retain(|blob| uploads.get(name).is_none_or(|(spared, _)| !spared.contains(blob)));
        storage.delete_blobs(name, doomed).await
    }
}

/// Deletes all of a topology's garbage without waiting for a second round.
pub async fn collect_at_once(
    reign: &Reign,
    storage: &Storage,
    name: &str,
) -> Result<(), StorageError> {
    let blobs = storage.blobs(name).await?;
    let garbage =
        reign.look(|cluster| cluster.topology(name).map(|it| it.garbage(&blobs)).ok()).await;
    storage.delete_blobs(name, garbage.ok().flatten().unwrap_or_default()).await
}

//! Deletes the blobs that checkpoints have left behind.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use gale_proto::BlobName;
use gale_storage::Storage;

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

/// A blob goes only when it has been garbage in two rounds, so that a query or a savepoint that has
/// begun to read a checkpoint can usually finish.
#[derive(Default)]
pub struct Collector {
    /// For each topology that has run since it was last cleared of garbage.
    suspects: BTreeMap<String, BTreeSet<BlobName>>,
}

impl Collector {
    pub async fn round(&mut self, reign: &Reign, storage: &Storage) {
        let Ok(running) = reign.look(|cluster| cluster.running_with_checkpoints()).await else {
            return;
        };
        reign.uploads.lock().await.retain(|_, (_, last)| last.elapsed() < UPLOAD_GRACE);
        let names: BTreeSet<String> = self.suspects.keys().chain(&running).cloned().collect();
        for name in names {
            let earlier = self.suspects.remove(&name).unwrap_or_default();
            let collected = async {
                // Held to the end, so that no blob is stored again between its verdict and its deletion.
                let uploads = reign.uploads.lock().await;
                let garbage = garbage(reign, storage, &name).await?;
                let is_spared =
                    |blob: &BlobName| uploads.get(&name).is_some_and(|it| it.0.contains(blob));
                let (doomed, left) =
                    garbage.iter().partition(|it| earlier.contains(it) && !is_spared(it));
                storage.delete_blobs(&name, doomed).await?;
                Ok::<BTreeSet<_>, gale_storage::StorageError>(left)
            };
            let left = collected
                .await
                .inspect_err(|error| tracing::debug!("cannot delete old snapshots: {error}"));
            let is_clear = left.as_ref().is_ok_and(BTreeSet::is_empty);
            if running.contains(&name) || !is_clear {
                self.suspects.insert(name, left.unwrap_or_default());
            }
        }
    }
}

pub async fn garbage(
    reign: &Reign,
    storage: &Storage,
    name: &str,
) -> Result<BTreeSet<BlobName>, gale_storage::StorageError> {
    let blobs = storage.blobs(name).await?;
    let garbage =
        reign.look(|cluster| cluster.topology(name).map(|it| it.garbage(&blobs)).ok()).await;
    Ok(garbage.ok().flatten().unwrap_or_default())
}

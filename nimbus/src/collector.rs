//! Deletes the blobs that checkpoints have left behind.

use std::collections::{BTreeMap, BTreeSet};

use gale_proto::BlobName;
use gale_storage::Storage;

use crate::leader::Reign;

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
        let names: BTreeSet<String> = self.suspects.keys().chain(&running).cloned().collect();
        for name in names {
            let earlier = self.suspects.remove(&name).unwrap_or_default();
            let collected = async {
                let garbage = garbage(reign, storage, &name).await?;
                storage
                    .delete_blobs(
                        &name,
                        garbage.intersection(&earlier).copied().collect::<Vec<_>>(),
                    )
                    .await?;
                Ok::<_, gale_storage::StorageError>(&garbage - &earlier)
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

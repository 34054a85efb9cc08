//! Parked dead letters: for each topology, one record per batch, named so that they sort by time.

use gale_proto::{Letters, wall_micros};
use object_store::ObjectStoreExt;
use object_store::path::Path;

use crate::{Storage, StorageError, record};

/// The version of a stored [`Letters`].
const VERSION: u16 = 1;

impl Storage {
    /// A letter has its time in it, so batches that differ have different hashes.
    pub async fn park(&self, letters: &Letters) -> Result<(), StorageError> {
        let name = format!(
            "{:020}-{:.16}",
            letters.time.unwrap_or_else(wall_micros),
            crate::hash(&letters.rows)
        );
        let path = path(&letters.topology, &name);
        Ok(self.store.put(&path, record::encode(VERSION, letters).into()).await.map(drop)?)
    }

    /// The names of a topology's batches, oldest first.
    pub async fn parked(&self, topology: &str) -> Result<Vec<String>, StorageError> {
        let found = self.list(&Path::from_iter([FOLDER, topology])).await?;
        let mut names: Vec<String> =
            found.iter().filter_map(|it| it.location.filename().map(String::from)).collect();
        names.sort_unstable();
        Ok(names)
    }

    pub async fn letters(&self, topology: &str, batch: &str) -> Result<Letters, StorageError> {
        let path = path(topology, batch);
        record::decode(VERSION, &self.get(&path).await?)
            .map_err(|error| StorageError::Damaged(path.into(), error.to_string()))
    }

    pub async fn delete_letters(&self, topology: &str) -> Result<(), StorageError> {
        for batch in self.parked(topology).await? {
            self.delete(&path(topology, &batch)).await?;
        }
        Ok(())
    }
}

const FOLDER: &str = "dead-letters";

fn path(topology: &str, batch: &str) -> Path {
    Path::from_iter([FOLDER, topology, batch])
}

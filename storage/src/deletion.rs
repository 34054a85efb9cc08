//! Deletes many objects with few requests.

use std::collections::BTreeSet;

use object_store::path::Path;
use object_store::{Error, ObjectStore};
use tokio_stream::StreamExt;

use crate::{Storage, StorageError};

/// After this many failures the store is taken to be down, and the other objects are not tried.
const MAX_FAILURES: usize = 100;

impl Storage {
    /// Deletes objects. A missing object counts as deleted, and one failure does not stop the other
    /// deletions.
    pub(crate) async fn delete(&self, paths: impl Into<Vec<Path>>) -> Result<(), StorageError> {
        let mut left = BTreeSet::from_iter(paths.into());
        let outcome = self.delete_from(&*self.store, &mut left).await;
        // Providers that lack bulk deletes refuse them in many ways, "not found" among them.
        match self.s3.as_ref().filter(|_| !left.is_empty()) {
            Some(s3) => self.delete_from(&**s3.without_bulk_delete()?, &mut left).await,
            None => outcome,
        }
    }

    /// Tries to delete the paths in `left`, and takes out those that were surely deleted.
    async fn delete_from(
        &self,
        store: &dyn ObjectStore,
        left: &mut BTreeSet<Path>,
    ) -> Result<(), StorageError> {
        let paths = tokio_stream::iter(left.clone().into_iter().map(Ok));
        let (mut outcomes, mut failures) = (store.delete_stream(Box::pin(paths)), Vec::new());
        while failures.len() < MAX_FAILURES
            && let Some(outcome) = self.with_deadline(0, outcomes.next()).await?
        {
            match outcome {
                Ok(path) => drop(left.remove(&path)),
                Err(Error::NotFound { .. }) => {}
                Err(error) => failures.push(error),
            }
        }
        failures.into_iter().next().map_or(Ok(()), |first| Err(first.into()))
    }
}

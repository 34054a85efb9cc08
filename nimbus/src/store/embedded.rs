use std::sync::Arc;

use async_trait::async_trait;
use redb::backends::InMemoryBackend;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

use super::{Entry, Revision, Store, StoreError};

const ENTRIES: TableDefinition<&str, (u64, &[u8])> = TableDefinition::new("entries");
const LAST_REVISION: TableDefinition<(), u64> = TableDefinition::new("last_revision");

/// A store inside Nimbus's own process.
pub struct EmbeddedStore(Arc<Database>);

impl EmbeddedStore {
    pub fn in_memory() -> Result<Self, StoreError> {
        let create = || -> Result<Database, redb::Error> {
            let database = Database::builder().create_with_backend(InMemoryBackend::new())?;
            let transaction = database.begin_write()?;
            transaction.open_table(ENTRIES)?;
            transaction.commit()?;
            Ok(database)
        };
        Ok(Self(Arc::new(create().map_err(failed)?)))
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, redb::Error> + Send + 'static,
    ) -> Result<T, StoreError> {
        let database = Arc::clone(&self.0);
        tokio::task::spawn_blocking(move || work(&database)).await.map_err(failed)?.map_err(failed)
    }
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError> {
        let key = key.to_owned();
        self.off_thread(move |database| {
            let entries = database.begin_read()?.open_table(ENTRIES)?;
            let found = entries.get(&*key)?;
            Ok(found.map(|found| Entry {
                revision: Revision(found.value().0),
                value: found.value().1.to_vec(),
            }))
        })
        .await
    }

    async fn put(
        &self,
        key: &str,
        value: Vec<u8>,
        expected: Option<Revision>,
    ) -> Result<Revision, StoreError> {
        let owned_key = key.to_owned();
        let written = self.off_thread(move |database| put(database, &owned_key, &value, expected));
        written.await?.ok_or_else(|| StoreError::Conflict(key.to_owned()))
    }
}

fn put(
    database: &Database,
    key: &str,
    value: &[u8],
    expected: Option<Revision>,
) -> Result<Option<Revision>, redb::Error> {
    let transaction = database.begin_write()?;
    let revision = {
        let (mut entries, mut last) =
            (transaction.open_table(ENTRIES)?, transaction.open_table(LAST_REVISION)?);
        if entries.get(key)?.map(|found| Revision(found.value().0)) != expected {
            return Ok(None);
        }
        let revision = last.get(())?.map_or(0, |found| found.value()) + 1;
        last.insert((), revision)?;
        entries.insert(key, (revision, value))?;
        revision
    };
    transaction.commit()?;
    Ok(Some(Revision(revision)))
}

fn failed(error: impl std::fmt::Display) -> StoreError {
    StoreError::Failed(error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_write_needs_the_revision_that_it_replaces() {
        let store = EmbeddedStore::in_memory().unwrap();
        assert_eq!(store.get("a").await, Ok(None));
        let first = store.put("a", vec![1], None).await.unwrap();
        let other = store.put("b", vec![9], None).await.unwrap();
        assert_eq!(store.put("a", vec![2], None).await, Err(StoreError::Conflict("a".into())));
        let second = store.put("a", vec![3], Some(first)).await.unwrap();
        assert!(first < other && other < second);
        assert!(store.put("a", vec![4], Some(first)).await.is_err());
        assert_eq!(store.get("a").await, Ok(Some(Entry { value: vec![3], revision: second })));
    }
}

//! The store for a single Nimbus: a redb database in a file or in memory.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use redb::backends::InMemoryBackend;
use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::{Leadership, Store, StoreError, Write};

const ENTRIES: TableDefinition<&str, &[u8]> = TableDefinition::new("entries");

const FILE: &str = "nimbus.redb";

/// A store inside Nimbus's own process.
#[derive(Clone)]
pub struct EmbeddedStore {
    database: Arc<Database>,
    /// What error messages call the store.
    name: String,
    leadership: Arc<Semaphore>,
}

impl EmbeddedStore {
    pub fn in_memory() -> Result<Self, StoreError> {
        let name = "the store in memory".to_owned();
        let database = Database::builder().create_with_backend(InMemoryBackend::new());
        let database = database.map_err(redb::Error::from).and_then(with_table);
        Ok(Self::new(database.map_err(|error| broken(&name, &error))?, name))
    }

    /// Opens the store in `folder`, or makes one there.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let path = folder.join(FILE);
        let name = path.display().to_string();
        if !path.exists() {
            create(folder, &path).map_err(|error| broken(&name, &error))?;
        }
        let open = || {
            let mut database = Database::builder().set_cache_size(16 << 20).open(&path)?;
            database.check_integrity().map(|_| database)
        };
        let cause = match std::panic::catch_unwind(open) {
            Ok(Ok(database)) => return Ok(Self::new(database, name)),
            Ok(Err(DatabaseError::DatabaseAlreadyOpen)) => {
                return Err(broken(&name, &"another Gale has it open"));
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it is damaged".into(),
        };
        let help = "restore it from a backup, or remove it to start with no topologies";
        Err(broken(&name, &format!("{cause}\n  help: {help}")))
    }

    fn new(database: Database, name: String) -> Self {
        Self { database: Arc::new(database), name, leadership: Arc::new(Semaphore::new(1)) }
    }

    async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, redb::Error> + Send + 'static,
    ) -> Result<T, StoreError> {
        let database = Arc::clone(&self.database);
        let done = tokio::task::spawn_blocking(move || work(&database)).await;
        done.map_err(|error| broken(&self.name, &error))?
            .map_err(|error| broken(&self.name, &error))
    }
}

/// Creates the database file atomically, so that an empty file can only be a damaged one.
fn create(folder: &Path, path: &Path) -> Result<(), redb::Error> {
    std::fs::create_dir_all(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    drop(with_table(Database::create(draft.path())?)?);
    draft.persist_noclobber(path).map_err(|error| error.error)?;
    Ok(std::fs::File::open(folder)?.sync_all()?)
}

fn with_table(database: Database) -> Result<Database, redb::Error> {
    let transaction = database.begin_write()?;
    transaction.open_table(ENTRIES)?;
    transaction.commit()?;
    Ok(database)
}

fn broken(name: &str, error: &dyn std::fmt::Display) -> StoreError {
    StoreError::Broken(format!("cannot use {name}: {error}"))
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn lead(
        &self,
        _: &str,
        _: &watch::Sender<Option<String>>,
    ) -> Result<Box<dyn Leadership>, StoreError> {
        let permit = self.leadership.clone().acquire_owned().await.ok();
        Ok(Box::new(EmbeddedLeadership { store: self.clone(), permit: Mutex::new(permit) }))
    }
}

struct EmbeddedLeadership {
    store: EmbeddedStore,
    permit: Mutex<Option<OwnedSemaphorePermit>>,
}

#[async_trait]
impl Leadership for EmbeddedLeadership {
    async fn load(&self) -> Result<Vec<(String, Vec<u8>)>, StoreError> {
        let load = |database: &Database| {
            let table = database.begin_read()?.open_table(ENTRIES)?;
            let entries = table.iter()?.map(|entry| {
                let (key, value) = entry?;
                Ok((key.value().to_owned(), value.value().to_vec()))
            });
            entries.collect()
        };
        self.store.run_blocking(load).await
    }

    async fn write(&self, writes: Vec<Write>) -> Result<(), StoreError> {
        if !self.is_current() {
            return Err(StoreError::Deposed);
        }
        let write = move |database: &Database| {
            let transaction = database.begin_write()?;
            let mut table = transaction.open_table(ENTRIES)?;
            for (key, value) in &writes {
                match value {
                    Some(value) => table.insert(&**key, &**value)?,
                    None => table.remove(&**key)?,
                };
            }
            drop(table);
            Ok(transaction.commit()?)
        };
        self.store.run_blocking(write).await
    }

    fn is_current(&self) -> bool {
        self.permit.lock().unwrap_or_else(PoisonError::into_inner).is_some()
    }

    async fn keep_alive(&self) -> StoreError {
        std::future::pending().await
    }

    async fn resign(&self) {
        self.permit.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

//! Where blobs are: in a folder, in S3, or in memory.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::task::spawn_blocking;
use tokio_stream::StreamExt;

use crate::s3::S3;

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot use {url} as storage: {cause}")]
    Unusable { url: String, cause: String },
    #[error("storage has no {0}")]
    Missing(String),
    #[error("cannot read {0} in storage: {1}")]
    Damaged(String, String),
    #[error("storage failed: {0}")]
    Store(#[from] object_store::Error),
    #[error("storage failed: a request has timed out after {} s", .0.as_secs())]
    TimedOut(Duration),
}

/// Whether this process can use S3 without asking a cloud's metadata service who it is.
pub fn has_s3_keys() -> bool {
    std::env::var_os("AWS_ACCESS_KEY_ID").is_some_and(|key| !key.is_empty())
}

#[derive(Clone)]
pub struct Storage {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) s3: Option<Arc<S3>>,
}

impl Storage {
    pub fn in_memory() -> Self {
        Self { store: Arc::new(InMemory::new()), s3: None }
    }

    /// Opens `s3://bucket/prefix`, with settings from the `AWS_*` variables, or a folder, which is
    /// created if it is missing.
    pub fn open(url: &str) -> Result<Self, StorageError> {
        match url.split_once("://") {
            Some(("s3", _)) => S3::from_env(url).open(),
            Some(("file", path)) => Self::in_folder(path.as_ref()),
            Some(_) => Err(unusable(url, "give a folder, or `s3://bucket/prefix`")),
            None => Self::in_folder(url.as_ref()),
        }
    }

    /// Opens a folder, and creates it if it is missing.
    pub fn in_folder(path: &std::path::Path) -> Result<Self, StorageError> {
        std::fs::create_dir_all(path).map_err(|cause| unusable(path.display(), cause))?;
        let store = LocalFileSystem::new_with_prefix(path);
        let store = store.map_err(|cause| unusable(path.display(), cause))?;
        Ok(Self { store: Arc::new(store.with_fsync(true)), s3: None })
    }

    /// The URL by which another machine can open this storage. Only S3 has one.
    pub fn s3_url(&self) -> Option<&str> {
        self.s3.as_ref().map(|s3| &*s3.url)
    }

    pub(crate) async fn put(&self, path: &Path, bytes: Bytes) -> Result<(), StorageError> {
        self.with_deadline(bytes.len(), self.store.put(path, bytes.into())).await??;
        Ok(())
    }

    pub(crate) async fn get(&self, path: &Path) -> Result<Bytes, StorageError> {
        let found = match self.with_deadline(0, self.store.get(path)).await? {
            Err(object_store::Error::NotFound { .. }) => {
                return Err(StorageError::Missing(path.to_string()));
            }
            found => found?,
        };
        // The library would first fill its buffer with zeros, a byte at a time in this build.
        if let GetResultPayload::File(mut file, _) = found.payload {
            let read = spawn_blocking(move || {
                let mut bytes = Vec::new();
                file.read_to_end(&mut bytes).map(|_| bytes.into())
            });
            let read = read.await.unwrap_or_else(|error| Err(error.into()));
            return Ok(read.map_err(|it| object_store::Error::Generic {
                store: "folder",
                source: it.into(),
            })?);
        }
        let (mut chunks, mut bytes) = (found.into_stream(), Vec::new());
        while let Some(chunk) = self.with_deadline(0, chunks.next()).await? {
            bytes.extend_from_slice(&chunk?);
        }
        Ok(bytes.into())
    }

    pub(crate) async fn list(&self, folder: &Path) -> Result<Vec<ObjectMeta>, StorageError> {
        let (mut listing, mut found) = (self.store.list(Some(folder)), Vec::new());
        while let Some(object) = self.with_deadline(0, listing.next()).await? {
            found.push(object?);
        }
        Ok(found)
    }

    /// Waits for one step of a request that sends `bytes`. Only S3 gets a deadline, because only a
    /// network needs one.
    pub(crate) async fn with_deadline<T>(
        &self,
        bytes: usize,
        step: impl Future<Output = T>,
    ) -> Result<T, StorageError> {
        match &self.s3 {
            Some(s3) => s3.with_deadline(bytes, step).await,
            None => Ok(step.await),
        }
    }
}

pub(crate) fn unusable(url: impl ToString, cause: impl ToString) -> StorageError {
    StorageError::Unusable { url: url.to_string(), cause: cause.to_string() }
}

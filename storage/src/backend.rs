//! Where blobs are: in a folder, in S3, or in memory.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio_stream::StreamExt;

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
}

/// Whether this process can use S3 without asking a cloud's metadata service who it is.
pub fn has_s3_keys() -> bool {
    std::env::var_os("AWS_ACCESS_KEY_ID").is_some_and(|key| !key.is_empty())
}

#[derive(Clone, Debug)]
pub struct Storage {
    pub(crate) store: Arc<dyn ObjectStore>,
    s3_url: Option<String>,
}

impl Storage {
    pub fn in_memory() -> Self {
        Self { store: Arc::new(InMemory::new()), s3_url: None }
    }

    /// `s3://bucket/prefix`, with settings from the `AWS_*` variables, or a folder, which is made.
    pub fn open(url: &str) -> Result<Self, StorageError> {
        let opened = match url.split_once("://") {
            Some(("s3", place)) => s3(place).map(|store| Self { store, s3_url: Some(url.into()) }),
            Some(("file", path)) => folder(path).map(|store| Self { store, s3_url: None }),
            Some(_) => Err("give a folder, or `s3://bucket/prefix`".into()),
            None => folder(url).map(|store| Self { store, s3_url: None }),
        };
        opened.map_err(|cause| StorageError::Unusable { url: url.into(), cause: cause.to_string() })
    }

    /// The folder is made.
    pub fn in_folder(path: &std::path::Path) -> Result<Self, StorageError> {
        let store = folder(path).map_err(|cause| StorageError::Unusable {
            url: path.display().to_string(),
            cause: cause.to_string(),
        })?;
        Ok(Self { store, s3_url: None })
    }

    /// What another machine can open it with, if any can.
    pub fn s3_url(&self) -> Option<&str> {
        self.s3_url.as_deref()
    }

    pub(crate) async fn get(&self, path: &Path) -> Result<Bytes, StorageError> {
        match self.store.get(path).await {
            Err(object_store::Error::NotFound { .. }) => {
                Err(StorageError::Missing(path.to_string()))
            }
            found => Ok(found?.bytes().await?),
        }
    }

    pub(crate) async fn list(&self, folder: &Path) -> Result<Vec<ObjectMeta>, StorageError> {
        Ok(self.store.list(Some(folder)).collect::<Result<_, _>>().await?)
    }

    pub(crate) async fn delete(&self, path: &Path) -> Result<(), StorageError> {
        match self.store.delete(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => Ok(deleted?),
        }
    }
}

type Opened = Result<Arc<dyn ObjectStore>, Box<dyn std::error::Error>>;

fn folder(path: impl AsRef<std::path::Path>) -> Opened {
    std::fs::create_dir_all(&path)?;
    Ok(Arc::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true)))
}

fn s3(place: &str) -> Opened {
    // It fails only if there is one already.
    gale_proto::tls::provider().install_default().ok();
    let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
    // Callers retry for themselves, and meanwhile can say what is wrong.
    let retry = RetryConfig {
        max_retries: 2,
        retry_timeout: Duration::from_secs(10),
        ..RetryConfig::default()
    };
    let store = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry).build()?;
    Ok(Arc::new(PrefixStore::new(store, prefix)))
}

//! Keeps the large part of a spout's positions among the topology's blobs.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use gale_operator::{PositionStore, async_trait};
use gale_proto::{Blob, BlobName, Locator};

use crate::checkpoint::BlobStore;
use crate::status::SharedStatus;

/// The blobs of one task, which form one [series](BlobName::of_position).
pub struct PositionBlobs {
    topology: String,
    nimbus: Locator,
    s3_url: Option<String>,
    /// Most spouts never store a blob, and so need no client for S3.
    blob_store: OnceLock<BlobStore>,
    series: u64,
    count: AtomicU64,
}

impl PositionBlobs {
    pub fn new(topology: &str, nimbus: &Locator, s3_url: Option<&str>) -> Self {
        Self {
            topology: topology.into(),
            nimbus: nimbus.clone(),
            s3_url: s3_url.map(String::from),
            blob_store: OnceLock::new(),
            series: fastrand::u64(..),
            count: AtomicU64::new(1),
        }
    }

    fn blob_store(&self) -> &BlobStore {
        self.blob_store.get_or_init(|| {
            BlobStore::new(self.topology.clone(), self.nimbus.clone(), self.s3_url.as_deref())
        })
    }
}

impl fmt::Debug for PositionBlobs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "position blobs of {}", self.topology)
    }
}

#[async_trait]
impl PositionStore for PositionBlobs {
    async fn put(&self, bytes: Bytes) -> String {
        let name = BlobName::of_position(self.series, self.count.fetch_add(1, Relaxed)).to_string();
        let blob = Blob { name: name.clone(), staged: bytes, ..Blob::default() };
        self.blob_store().put(blob, &SharedStatus::default()).await;
        name
    }

    async fn get(&self, name: &str) -> Result<Bytes, String> {
        Ok(self.blob_store().get(name, &SharedStatus::default()).await?.staged)
    }
}

//! Writes and reads a topology's blobs: in S3 if this worker can, or else through Nimbus.

use std::sync::Arc;
use std::time::Duration;

use gale_operator::async_trait;
use gale_proto::control_client::ControlClient;
use gale_proto::{Blob, BlobName, BlobQuery, Link, Locator, transport};
use gale_storage::{MAX_BLOB_BYTES, Storage, StorageError, decode_blob, encode_blob};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::status::SharedStatus;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// Where blobs are stored. Each method makes one try.
#[async_trait]
pub trait BlobBackend: Send + Sync {
    async fn put(&self, blob: &Blob) -> Result<(), BlobError>;
    async fn get(&self, name: &str) -> Result<Blob, BlobError>;
}

/// Why a try at reading or writing a blob failed.
pub enum BlobError {
    Outage(String),
    Lost(String),
}

/// Reads and writes blobs, and waits out the outages of its [`BlobBackend`].
pub struct BlobStore(pub Arc<dyn BlobBackend>);

impl BlobStore {
    pub fn new(topology: String, nimbus: Locator, s3_url: Option<&str>) -> Self {
        let s3 =
            s3_url.filter(|_| gale_storage::has_s3_keys()).and_then(|url| Storage::open(url).ok());
        Self(Arc::new(RemoteBackend { topology, nimbus, s3 }))
    }

    /// Writes a blob, and retries for as long as that takes.
    pub async fn put(&self, blob: Blob, status: &SharedStatus) {
        let put = || async {
            let put = self.0.put(&blob).await;
            put.map_err(|(BlobError::Outage(cause) | BlobError::Lost(cause))| {
                BlobError::Outage(cause)
            })
        };
        retry_outages("write", status, put).await.ok();
    }

    /// Reads a blob, and waits out any outage. Only a blob that is missing or damaged is an error.
    pub async fn get(&self, name: &str, status: &SharedStatus) -> Result<Blob, String> {
        retry_outages("read", status, || self.0.get(name))
            .await
            .map_err(|cause| damaged(name, &cause))
    }
}

struct RemoteBackend {
    topology: String,
    nimbus: Locator,
    s3: Option<Storage>,
}

#[async_trait]
impl BlobBackend for RemoteBackend {
    async fn put(&self, blob: &Blob) -> Result<(), BlobError> {
        let (name, blob): (BlobName, _) =
            (blob.name.parse().map_err(BlobError::Lost)?, blob.clone());
        let bytes = spawn_blocking(move || encode_blob(&blob)).await;
        let bytes = bytes.map_err(|error| BlobError::Outage(error.to_string()))?;
        if let Some(s3) = &self.s3 {
            return Ok(s3.put_blob(&self.topology, name, bytes).await?);
        }
        let chunks = transport::blob_chunks(&self.topology, name, &bytes);
        Ok(self.client().await?.put_blob(tokio_stream::iter(chunks)).await.map(drop)?)
    }

    async fn get(&self, name: &str) -> Result<Blob, BlobError> {
        let bytes = match &self.s3 {
            Some(s3) => s3.get_blob(&self.topology, name.parse().map_err(BlobError::Lost)?).await?,
            None => {
                let query = BlobQuery { topology: self.topology.clone(), name: name.into() };
                let chunks = self.client().await?.get_blob(query).await?.into_inner();
                transport::gather(chunks, MAX_BLOB_BYTES).await?
            }
        };
        let name = name.to_owned();
        let blob = spawn_blocking(move || decode_blob(&name, &bytes)).await;
        blob.unwrap_or_else(|error| Err(error.to_string())).map_err(BlobError::Lost)
    }
}

impl RemoteBackend {
    async fn client(&self) -> Result<ControlClient<Link>, BlobError> {
        let leader = timeout(transport::NIMBUS_PING_TIMEOUT, self.nimbus.leader()).await;
        leader
            .map(ControlClient::new)
            .map_err(|_| BlobError::Outage(self.nimbus.failures().to_string()))
    }
}

/// Repeats `attempt` until the outage is over. Meanwhile the task's status says what is wrong.
async fn retry_outages<T, F: Future<Output = Result<T, BlobError>>>(
    verb: &str,
    status: &SharedStatus,
    attempt: impl Fn() -> F,
) -> Result<T, String> {
    let mut wait = FIRST_WAIT;
    let result = loop {
        match attempt().await {
            Ok(done) => break Ok(done),
            Err(BlobError::Lost(cause)) => break Err(cause),
            Err(BlobError::Outage(cause)) => {
                let trouble = format!("cannot {verb} a snapshot yet: {cause:.500}");
                if wait == FIRST_WAIT {
                    tracing::warn!("{trouble}");
                }
                status.set_trouble(Some(trouble));
            }
        }
        sleep(wait).await;
        wait = LONGEST_WAIT.min(wait * 2);
    };
    status.set_trouble(None);
    result
}

pub fn damaged(blob: &str, cause: &str) -> String {
    format!(
        "cannot read the blob {blob} of its last checkpoint: {cause}\n  \
         help: put it back from a backup and resume, or start with `--from` a savepoint or `--fresh`"
    )
}

impl From<StorageError> for BlobError {
    fn from(error: StorageError) -> Self {
        match error {
            StorageError::Missing(_) | StorageError::Damaged(..) => Self::Lost(error.to_string()),
            _ => Self::Outage(error.to_string()),
        }
    }
}

impl From<tonic::Status> for BlobError {
    fn from(status: tonic::Status) -> Self {
        let cause = transport::cause(&status);
        if transport::is_transient(&status) || transport::is_refusal(&status) {
            Self::Outage(cause)
        } else {
            Self::Lost(cause)
        }
    }
}

//! Clients for a bucket, and the deadlines of their requests.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};
use tokio::time::timeout;

use crate::backend::unusable;
use crate::{Storage, StorageError};

/// How long a server may be silent. A download of any length goes on while its bytes keep coming.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// The client does not report how far an upload has come, so each upload is allowed the time that
/// it would take at this speed.
const UPLOAD_BYTES_PER_SECOND: f64 = (128 << 10) as f64;

/// Each timeout doubles the deadlines for an hour, so that an even slower link still gets through.
const MAX_DOUBLINGS: u32 = 6;
const DOUBLED_FOR: Duration = Duration::from_secs(3600);

pub struct S3 {
    pub url: String,
    settings: AmazonS3Builder,
    idle_timeout: Duration,
    /// How many times the deadlines have been doubled, and until when.
    doubled: Mutex<(u32, Instant)>,
    without_bulk_delete: OnceLock<Arc<dyn ObjectStore>>,
}

impl S3 {
    pub fn from_env(url: &str) -> Self {
        let mut settings = AmazonS3Builder::from_env();
        if std::env::var_os("AWS_TIMEOUT").is_none() {
            // The client would give a whole transfer 30 s, and no single setting turns that off.
            let key = AmazonS3ConfigKey::Client(ClientConfigKey::Timeout);
            settings = settings.with_config(key, "365days");
        }
        Self::new(url, settings, IDLE_TIMEOUT)
    }

    fn new(url: &str, settings: AmazonS3Builder, idle_timeout: Duration) -> Self {
        // The client retries little, because callers retry for themselves and meanwhile can say
        // what is wrong.
        let retry = RetryConfig {
            max_retries: 2,
            retry_timeout: Duration::from_secs(10),
            ..RetryConfig::default()
        };
        Self {
            url: url.into(),
            settings: settings.with_retry(retry),
            idle_timeout,
            doubled: Mutex::new((0, Instant::now())),
            without_bulk_delete: OnceLock::new(),
        }
    }

    pub fn open(self) -> Result<Storage, StorageError> {
        Ok(Storage { store: self.client(self.settings.clone())?, s3: Some(Arc::new(self)) })
    }

    /// A client that deletes with one request for each object.
    pub fn without_bulk_delete(&self) -> Result<&Arc<dyn ObjectStore>, StorageError> {
        if let Some(client) = self.without_bulk_delete.get() {
            return Ok(client);
        }
        let client = self.client(self.settings.clone().with_disable_bulk_delete(true))?;
        Ok(self.without_bulk_delete.get_or_init(|| client))
    }

    pub async fn with_deadline<T>(
        &self,
        bytes: usize,
        step: impl Future<Output = T>,
    ) -> Result<T, StorageError> {
        let (doublings, until) = *self.doubled();
        let doublings = if Instant::now() < until { doublings } else { 0 };
        let sending = Duration::from_secs_f64(bytes as f64 / UPLOAD_BYTES_PER_SECOND);
        let allowed = (self.idle_timeout + sending) * (1 << doublings);
        timeout(allowed, step).await.map_err(|_| {
            *self.doubled() = (MAX_DOUBLINGS.min(doublings + 1), Instant::now() + DOUBLED_FOR);
            StorageError::TimedOut(allowed)
        })
    }

    fn client(&self, settings: AmazonS3Builder) -> Result<Arc<dyn ObjectStore>, StorageError> {
        // This fails only if a provider is installed already.
        gale_proto::tls::provider().install_default().ok();
        let place = self.url.trim_start_matches("s3://");
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let store = settings.with_bucket_name(bucket).build();
        Ok(Arc::new(PrefixStore::new(store.map_err(|cause| unusable(&self.url, cause))?, prefix)))
    }

    fn doubled(&self) -> MutexGuard<'_, (u32, Instant)> {
        self.doubled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests;

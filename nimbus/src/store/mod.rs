//! Where Nimbus keeps all that matters.

mod embedded;
#[cfg(feature = "etcd")]
mod etcd;

use async_trait::async_trait;
pub use embedded::EmbeddedStore;
#[cfg(feature = "etcd")]
pub use etcd::{Compaction, EtcdSettings, EtcdStore};
use tokio::sync::watch;

/// A key, and its new value or `None` to delete it.
pub type Write = (String, Option<Vec<u8>>);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("this Nimbus no longer leads")]
    Deposed,
    /// It may work later.
    #[error("{0}")]
    Unavailable(String),
    /// It will not work until someone sees to it.
    #[error("{0}")]
    Broken(String),
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Waits until this Nimbus, at `address`, leads. Meanwhile `leader` says where the one is that
    /// does.
    async fn lead(
        &self,
        address: &str,
        leader: &watch::Sender<Option<String>>,
    ) -> Result<Box<dyn Leadership>, StoreError>;
}

/// One spell of leading. Nothing else writes to the store while it lasts, and none of its writes
/// can land after it.
#[async_trait]
pub trait Leadership: Send + Sync {
    /// Every entry, in order of key.
    async fn load(&self) -> Result<Vec<(String, Vec<u8>)>, StoreError>;

    /// All or none. After an error it is not known which, so the term must be given up.
    async fn write(&self, writes: Vec<Write>) -> Result<(), StoreError>;

    /// False from the moment that another might lead, even if this process was frozen meanwhile.
    fn is_current(&self) -> bool;

    /// Keeps the term going for as long as it is polled, and says why it ended.
    async fn keep_alive(&self) -> StoreError;

    /// Lets another lead at once.
    async fn resign(&self);
}

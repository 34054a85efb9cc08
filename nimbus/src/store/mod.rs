//! Nimbus's durable key-value store, which also elects the leader.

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
    /// The store may work again later.
    #[error("{0}")]
    Unavailable(String),
    /// The store will not work until an operator fixes it.
    #[error("{0}")]
    Broken(String),
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Waits until this Nimbus, at `address`, leads. Meanwhile `leader` holds the address of the
    /// Nimbus that does.
    async fn lead(
        &self,
        address: &str,
        leader: &watch::Sender<Option<String>>,
    ) -> Result<Box<dyn Leadership>, StoreError>;
}

/// The right to use the store for one term. Nothing else writes to the store during the term, and
/// no write of the term can land after it.
#[async_trait]
pub trait Leadership: Send + Sync {
    /// Every entry, in order of key.
    async fn load(&self) -> Result<Vec<(String, Vec<u8>)>, StoreError>;

    /// Applies all the writes or none. After an error it is not known which happened, so the leader
    /// must resign.
    async fn write(&self, writes: Vec<Write>) -> Result<(), StoreError>;

    /// False from the moment that another Nimbus might lead, even if this process was frozen
    /// meanwhile.
    fn is_current(&self) -> bool;

    /// Keeps the leadership for as long as the future is polled, and returns why the leadership
    /// ended.
    async fn keep_alive(&self) -> StoreError;

    /// Lets another Nimbus lead at once.
    async fn resign(&self);
}

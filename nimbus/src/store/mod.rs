//! Where Nimbus keeps all that matters.

mod embedded;

use async_trait::async_trait;

pub use embedded::EmbeddedStore;

/// Counts the writes to a whole store, so a later write always has a greater one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub value: Vec<u8>,
    /// Of the write that made it.
    pub revision: Revision,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    #[error("`{0}` was changed by someone else")]
    Conflict(String),
    #[error("the store failed: {0}")]
    Failed(String),
}

#[async_trait]
pub trait Store: Send + Sync {
    async fn get(&self, key: &str) -> Result<Option<Entry>, StoreError>;

    /// Writes only if the key is at `expected`, or is absent and that is `None`. There is no blind
    /// write, because one that timed out may have been applied and must be safe to repeat.
    async fn put(
        &self,
        key: &str,
        value: Vec<u8>,
        expected: Option<Revision>,
    ) -> Result<Revision, StoreError>;
}

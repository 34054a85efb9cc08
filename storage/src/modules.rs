use std::sync::Arc;

use bytes::Bytes;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use sha2::{Digest, Sha256};

/// Ten times a module that bundles an interpreter.
pub const MAX_MODULE_BYTES: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("storage has no module {0}")]
    Missing(String),
    #[error("module {0} is damaged in storage")]
    Damaged(String),
    #[error("storage failed: {0}")]
    Store(#[from] object_store::Error),
}

/// SHA-256, in hex.
pub fn hash(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// WebAssembly modules, each under its [`hash`].
#[derive(Clone, Debug)]
pub struct Modules(Arc<dyn ObjectStore>);

impl Modules {
    pub fn in_memory() -> Self {
        Self(Arc::new(InMemory::new()))
    }

    pub async fn put(&self, module: Bytes) -> Result<String, StorageError> {
        let hash = hash(&module);
        self.0.put(&path(&hash), module.into()).await?;
        Ok(hash)
    }

    pub async fn get(&self, wanted: &str) -> Result<Bytes, StorageError> {
        let module = match self.0.get(&path(wanted)).await {
            Err(object_store::Error::NotFound { .. }) => Err(StorageError::Missing(wanted.into())),
            found => Ok(found?.bytes().await?),
        }?;
        if hash(&module) == wanted { Ok(module) } else { Err(StorageError::Damaged(wanted.into())) }
    }
}

fn path(hash: &str) -> Path {
    Path::from_iter(["modules", hash])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_module_comes_back_only_if_it_matches_its_hash() {
        let modules = Modules::in_memory();
        let hash = modules.put("abc".into()).await.unwrap();
        assert!(hash.starts_with("ba7816bf8f01cfea"));
        assert_eq!(modules.get(&hash).await.unwrap(), "abc");
        assert!(matches!(modules.get("00").await, Err(StorageError::Missing(_))));
        modules.0.put(&path(&hash), "abd".into()).await.unwrap();
        assert!(matches!(modules.get(&hash).await, Err(StorageError::Damaged(_))));
    }
}

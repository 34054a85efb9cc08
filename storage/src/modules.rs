//! WebAssembly modules and archives of `resources`, each under its [`hash`].

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use object_store::path::Path;
use sha2::{Digest, Sha256};

use crate::{Storage, StorageError};

/// The largest module or archive. This is ten times the size of a module that bundles an
/// interpreter.
pub const MAX_MODULE_BYTES: usize = 256 << 20;

const FOLDER: &str = "modules";

/// SHA-256, in hex.
pub fn hash(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

impl Storage {
    pub async fn put_module(&self, module: Bytes) -> Result<String, StorageError> {
        let hash = hash(&module);
        self.put(&path(&hash), module).await?;
        Ok(hash)
    }

    pub async fn get_module(&self, wanted: &str) -> Result<Bytes, StorageError> {
        let module = self.get(&path(wanted)).await?;
        let damaged = || StorageError::Damaged(path(wanted).into(), "it is damaged".into());
        Some(module).filter(|module| hash(module) == wanted).ok_or_else(damaged)
    }

    /// Deletes the modules that are not `used`. A module that was stored within `grace` is kept,
    /// because the submit of its topology may still be on its way.
    pub async fn collect_modules(
        &self,
        used: &BTreeSet<String>,
        grace: Duration,
    ) -> Result<(), StorageError> {
        let mut unused = Vec::new();
        for found in self.list(&FOLDER.into()).await? {
            let age = SystemTime::from(found.last_modified).elapsed().unwrap_or_default();
            if age >= grace && found.location.filename().is_some_and(|name| !used.contains(name)) {
                unused.push(found.location);
            }
        }
        self.delete(unused).await
    }
}

fn path(hash: &str) -> Path {
    Path::from_iter([FOLDER, hash])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_module_comes_back_only_if_it_matches_its_hash() {
        let storage = Storage::in_memory();
        let hash = storage.put_module("abc".into()).await.unwrap();
        assert!(hash.starts_with("ba7816bf8f01cfea"));
        assert_eq!(storage.get_module(&hash).await.unwrap(), "abc");
        assert!(matches!(storage.get_module("00").await, Err(StorageError::Missing(_))));
        storage.put(&path(&hash), "abd".into()).await.unwrap();
        assert!(matches!(storage.get_module(&hash).await, Err(StorageError::Damaged(..))));
    }

    #[tokio::test]
    async fn only_modules_that_are_old_and_unused_are_collected() {
        let storage = Storage::in_memory();
        let used = BTreeSet::from([storage.put_module("used".into()).await.unwrap()]);
        let unused = storage.put_module("unused".into()).await.unwrap();
        storage.collect_modules(&used, Duration::from_secs(3600)).await.unwrap();
        assert!(storage.get_module(&unused).await.is_ok());
        storage.collect_modules(&used, Duration::ZERO).await.unwrap();
        assert!(storage.get_module(&unused).await.is_err());
        assert!(storage.get_module(used.first().unwrap()).await.is_ok());
    }
}

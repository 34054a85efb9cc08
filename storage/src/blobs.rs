//! The blobs of checkpoints: bolts' state, and output that awaits its commit.

use bytes::Bytes;
use gale_proto::{Blob, BlobName};
use object_store::path::Path;

use crate::{Storage, StorageError, record};

/// The version of a stored [`Blob`], and of the records in it.
/// Each version only adds kinds of record, so the earlier ones are read as they are.
const VERSION: u16 = 3;

/// The largest blob. One key group may have this much state, because a key group is never split
/// between blobs.
pub const MAX_BLOB_BYTES: usize = 4 << 30;

const FOLDER: &str = "checkpoints";

pub fn encode_blob(blob: &Blob) -> Bytes {
    record::encode(VERSION, blob).into()
}

/// Checks that the bytes are whole, and are the blob that was asked for.
pub fn decode_blob(name: &str, bytes: &[u8]) -> Result<Blob, String> {
    let blob: Blob = record::decode(VERSION, bytes).map_err(|error| error.to_string())?;
    (blob.name == name).then_some(blob).ok_or_else(|| "another blob has taken its place".into())
}

impl Storage {
    pub async fn put_blob(
        &self,
        topology: &str,
        name: BlobName,
        bytes: Bytes,
    ) -> Result<(), StorageError> {
        self.put(&path(topology, name), bytes).await
    }

    pub async fn get_blob(&self, topology: &str, name: BlobName) -> Result<Bytes, StorageError> {
        self.get(&path(topology, name)).await
    }

    pub async fn blobs(&self, topology: &str) -> Result<Vec<BlobName>, StorageError> {
        Ok(self.blob_sizes(topology).await?.into_iter().map(|(name, _)| name).collect())
    }

    pub async fn blob_sizes(&self, topology: &str) -> Result<Vec<(BlobName, u64)>, StorageError> {
        let found = self.list(&Path::from_iter([FOLDER, topology])).await?;
        Ok(found
            .iter()
            .filter_map(|it| Some((it.location.filename()?.parse().ok()?, it.size)))
            .collect())
    }

    pub async fn delete_blobs(
        &self,
        topology: &str,
        names: impl IntoIterator<Item = BlobName>,
    ) -> Result<(), StorageError> {
        let paths: Vec<Path> = names.into_iter().map(|name| path(topology, name)).collect();
        self.delete(paths).await
    }
}

fn path(topology: &str, name: BlobName) -> Path {
    Path::from_iter([FOLDER, topology, &name.to_string()])
}

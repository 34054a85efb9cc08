//! Storage for what a spout has read, when that is too much to fit in its positions.

use std::fmt::Debug;

use async_trait::async_trait;
use bytes::Bytes;
use gale_tuple::{Reader, Value};

/// The key under which a position that is a map lists its blobs. This is a stored format.
pub const POSITION_BLOBS: &str = "gale.blobs";

/// The blobs of one spout task. Both methods wait out an outage of storage.
///
/// A blob is kept while a saved position lists it under [`POSITION_BLOBS`], and it is part of a
/// savepoint. A position that drops a blob must not be followed by one that lists it again.
#[async_trait]
pub trait PositionStore: Debug + Send + Sync {
    /// Stores a new blob, and returns its name.
    async fn put(&self, bytes: Bytes) -> String;

    /// Fails if the blob is missing or damaged.
    async fn get(&self, name: &str) -> Result<Bytes, String>;
}

/// The names of the blobs that an encoded position lists.
pub fn position_blobs(encoded: &[u8]) -> Vec<String> {
    let position: Value = Reader::new(encoded).read().unwrap_or_default();
    let names = position.get(POSITION_BLOBS).and_then(Value::as_list).into_iter().flatten();
    names.filter_map(|name| Some(name.as_str()?.to_owned())).collect()
}

//! Gale's storage in a folder or S3, for data too large for Nimbus's store, and the versioned
//! record format that both use.

mod backend;
mod blobs;
mod dead_letters;
mod deletion;
mod modules;
pub mod record;
mod s3;
pub mod savepoint;

pub use backend::{Storage, StorageError, has_s3_keys};
pub use blobs::{MAX_BLOB_BYTES, decode_blob, encode_blob};
pub use modules::{MAX_MODULE_BYTES, hash};

//! What Gale keeps: blobs too large for Nimbus's store, and records that carry their version.

mod backend;
mod letters;
mod modules;
pub mod record;

pub use backend::{Storage, StorageError, has_s3_keys};
pub use modules::{MAX_MODULE_BYTES, hash};

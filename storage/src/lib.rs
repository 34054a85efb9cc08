//! What Gale keeps: blobs too large for Nimbus's store, and records that carry their version.

mod modules;
pub mod record;

pub use modules::{MAX_MODULE_BYTES, Modules, StorageError, hash};

//! Decides where and when topologies run.
//!
//! `scheduler` and `lifecycle` are plain state machines. `cluster` holds them and keeps the store
//! in step with them, and `api` serves the result over gRPC.

mod api;
mod cluster;
mod lifecycle;
mod scheduler;
mod store;

pub use api::Nimbus;
pub use store::{EmbeddedStore, Entry, Revision, Store, StoreError};

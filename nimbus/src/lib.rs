//! Decides where and when topologies run.
//!
//! `scheduler`, `lifecycle` and `cluster` are plain state machines. `leader` wins the right to run
//! them and keeps the `store` in step with them, and `api` serves the result over gRPC.

mod api;
mod cluster;
mod collector;
mod definition;
mod leader;
mod lifecycle;
mod logs;
pub mod scheduler;
pub mod store;

pub use cluster::{Cluster, Refusal};
pub use leader::{Nimbus, Settings};
pub use lifecycle::Now;

//! Decides where and when topologies run.
//!
//! `scheduler`, `lifecycle`, `monitor` and `cluster` are plain state machines. `leader` wins the right
//! to run them and keeps the `store` in step with them. `api` serves the result over gRPC, and `web`
//! as JSON, as metrics and as a page.

mod cluster;
mod collector;
mod dead_letters;
mod definition;
mod grpc;
pub mod json;
mod leader;
mod lifecycle;
mod logs;
mod monitor;
pub mod scheduler;
pub mod store;
mod web;

pub use cluster::{Cluster, RequestError};
pub use collector::BlobCollector;
pub use leader::{Nimbus, Settings};
pub use lifecycle::Now;
pub use web::Door;

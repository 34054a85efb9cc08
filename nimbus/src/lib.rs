//! Decides where and when topologies run.
//!
//! `scheduler`, `lifecycle`, `monitor` and `cluster` are plain state machines. `leader` wins the right
//! to run them and keeps the `store` in step with them. `api` serves the result over gRPC, and `web`
//! as JSON, as metrics and as a page.

mod api;
mod cluster;
mod collector;
mod definition;
pub mod json;
mod leader;
mod lifecycle;
mod logs;
mod monitor;
mod parking;
pub mod scheduler;
pub mod store;
mod web;

pub use cluster::{Cluster, Refusal};
pub use collector::Collector;
pub use leader::{Nimbus, Settings};
pub use lifecycle::Now;
pub use web::Door;

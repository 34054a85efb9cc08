//! Decides where and when topologies run.
//!
//! `scheduler`, `lifecycle`, `monitor` and `cluster` are plain state machines that are handed the
//! time. `server` wins the election, and `leader` keeps the `store` in step with those state
//! machines for one term. `grpc` serves the result to Gale's own processes, and `web` serves it as
//! JSON, as metrics and as a page.

mod changing_inputs;
mod clock;
mod cluster;
mod collector;
mod dead_letters;
mod definition;
mod error;
mod evolution;
mod grpc;
pub mod json;
mod leader;
mod lifecycle;
mod logs;
mod monitor;
pub mod scheduler;
mod server;
mod settings;
pub mod state_json;
mod state_reader;
pub mod store;
mod versions;
mod web;

pub use clock::Now;
pub use cluster::{Cluster, slot_stays};
pub use collector::BlobCollector;
pub use error::RequestError;
pub use evolution::report as state_report;
pub use server::Nimbus;
pub use settings::Settings;
pub use web::AuthConfig;

//! Real servers, real Gale processes and faults, for tests and benchmarks.
//!
//! Everything listens on loopback addresses of its own, or in network namespaces of its own, and ends
//! when it is dropped. A check that fails panics.

#[cfg(feature = "browser")]
mod browser;
mod certificates;
pub mod chaos;
mod cluster;
mod faults;
mod host;
mod http;
mod isolation;
mod isolation_checks;
mod kafka;
mod mosquitto;
mod network;
mod numbers;
mod postgres;
mod process;
mod registry;
mod resource_usage;
mod servers;
pub mod soak;
mod state_churn;

#[cfg(feature = "browser")]
pub use browser::{Browser, Request};
pub use certificates::certify;
pub use cluster::{Cluster, Gale, Layout};
pub use http::{Reply, http};
pub use kafka::Kafka;
pub use mosquitto::Mosquitto;
pub use network::{Proxy, loopback};
pub use numbers::Numbers;
pub use postgres::Postgres;
pub use process::{Ended, Process, signal, wait_for};
pub use registry::Registry;
pub use servers::{Etcd, S3};

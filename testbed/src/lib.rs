//! Real servers, real Gale processes and faults, for tests and benchmarks.
//!
//! Everything listens on loopback addresses of its own, and ends when it is dropped. A check that
//! fails panics.

mod certificates;
pub mod chaos;
mod cluster;
mod kafka;
mod network;
mod numbers;
mod postgres;
mod process;
mod servers;

pub use certificates::certify;
pub use cluster::{Cluster, Gale, Layout};
pub use kafka::Kafka;
pub use network::{Proxy, loopback};
pub use numbers::Numbers;
pub use postgres::Postgres;
pub use process::{Ended, Process, signal, wait_for};
pub use servers::{Etcd, S3};

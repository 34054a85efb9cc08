//! Real servers, real Gale processes and faults, for tests and benchmarks.
//!
//! Everything listens on loopback addresses of its own, and ends when it is dropped. A check that
//! fails panics.

pub mod chaos;
mod cluster;
pub mod kafka;
mod network;
mod numbers;
pub mod postgres;
mod process;
mod servers;

pub use cluster::{Cluster, Gale, Layout};
pub use network::{Proxy, loopback};
pub use numbers::Numbers;
pub use process::{Ended, Process, signal, wait_for};
pub use servers::{Etcd, S3};

//! Clusters of real processes.

mod changes;
mod commands;
#[cfg(feature = "etcd")]
mod faults;
mod heartbeats;
mod machines;
mod state;
mod storm_reports;

use gale_testbed::{Cluster, Layout};
use serde_json::Value;

use crate::scratch::{gale, with_guests};

fn start(layout: Layout) -> Cluster {
    Cluster::start(&gale(), layout)
}

/// Writes a file where commands run.
fn write(cluster: &Cluster, name: &str, text: &str) {
    std::fs::write(cluster.path(name), with_guests(text)).unwrap();
}

fn is_waiting_for(status: &Value, text: &str) -> bool {
    status["waiting"].as_array().unwrap().iter().any(|why| why.as_str().unwrap().contains(text))
}

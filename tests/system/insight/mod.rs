//! Seeing inside a running topology, and what it does about its load.

mod api;
mod diagnosis;
mod load;
mod openapi;
mod probes;
mod replay;

use gale_testbed::{Cluster, Layout};

use crate::scratch::{gale, with_guests};

/// A cluster that runs this topology.
fn running(layout: Layout, topology: &str, args: &[&str]) -> Cluster {
    let cluster = Cluster::start(&gale(), layout);
    submit(&cluster, topology, args);
    cluster
}

fn submit(cluster: &Cluster, topology: &str, args: &[&str]) {
    std::fs::write(cluster.path("topology.yaml"), with_guests(topology)).unwrap();
    cluster.gale(&[&["submit"], args].concat()).ok();
}

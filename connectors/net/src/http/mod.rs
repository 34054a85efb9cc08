//! The `http` spout and bolt.

mod bolt;
mod client;
mod handler;
mod queue;
mod redact;
mod server;
mod spout;

use gale_operator::{Catalogue, Role};

pub fn register(catalogue: &mut Catalogue) {
    catalogue.add(Role::Spout, "http", spout::HttpSpoutKind);
    catalogue.add(Role::Bolt, "http", bolt::HttpBoltKind);
}

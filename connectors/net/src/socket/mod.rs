//! The `socket` spout and bolt: lines over TCP.

mod bolt;
mod lines;
mod server;
mod spout;

use gale_operator::{Catalogue, Role};

pub fn register(catalogue: &mut Catalogue) {
    catalogue.add(Role::Spout, "socket", spout::SocketSpoutKind);
    catalogue.add(Role::Bolt, "socket", bolt::SocketBoltKind);
}

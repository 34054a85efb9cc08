//! The `mqtt` spout and bolt, which speak MQTT 5.
//!
//! Only the packets come from a library. Its client acks and reconnects by rules of its own, and
//! the guarantee depends on exactly when those happen.

mod bolt;
mod broker;
mod connection;
mod spout;

use gale_operator::{Catalogue, Role};

pub fn register(catalogue: &mut Catalogue) {
    catalogue.add(Role::Spout, "mqtt", spout::MqttSpoutKind);
    catalogue.add(Role::Bolt, "mqtt", bolt::MqttBoltKind);
}

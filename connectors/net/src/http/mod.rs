//! The `http` spout and bolt, the `http-lookup` bolt, and the `request` spout with its `reply` bolt.

mod bolt;
mod client;
mod endpoint;
mod handler;
mod lookup;
mod queue;
mod redact;
mod reply;
mod request;
mod request_handler;
mod server;
mod spout;

use gale_operator::{Catalogue, Role};

pub fn register(catalogue: &mut Catalogue) {
    catalogue.add(Role::Spout, "http", spout::HttpSpoutKind);
    catalogue.add(Role::Bolt, "http", bolt::HttpBoltKind);
    catalogue.add(Role::Bolt, "http-lookup", lookup::HttpLookupKind);
    catalogue.add(Role::Spout, "request", request::RequestKind);
    catalogue.add(Role::Bolt, "reply", reply::ReplyKind);
}

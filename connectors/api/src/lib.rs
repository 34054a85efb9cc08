//! What connectors share: the commit protocol of sinks, secrets, TLS and common options.

pub mod outlet;
pub mod secret;
pub mod settings;
pub mod tls;

use std::hash::{BuildHasher, RandomState};

/// For the markers of one run of one task, which no other run may take for its own.
pub fn unique_name() -> String {
    let random = || RandomState::new().hash_one(0);
    format!("{:016x}{:016x}", random(), random())
}

//! What connectors share: the commit protocol of sinks, secrets, TLS and common options.

pub mod secret;
pub mod settings;
pub mod sink;
pub mod tls;

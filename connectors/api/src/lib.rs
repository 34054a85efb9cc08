//! What connectors share: the commit protocol of sinks, secrets, TLS, the HTTP client and the options that they all read.

pub mod field_template;
pub mod http;
pub mod lookup;
pub mod secret;
pub mod settings;
pub mod sink;
pub mod tls;

//! Carries messages between workers, on gRPC streams.

mod liveness;
mod peer_links;
mod port;

pub use peer_links::PeerLinks;
pub use port::{Port, PortSecurity};

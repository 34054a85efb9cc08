//! Messages between workers, on tonic streams.

mod liveness;
mod peer_links;
mod port;

pub use peer_links::PeerLinks;
pub use port::{Port, PortSecurity};

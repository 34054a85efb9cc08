//! Which task gets a tuple, and when a link has room for it.

mod link;
mod router;

pub use link::ForwardedRun;
pub use router::Router;

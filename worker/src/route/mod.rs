//! Which task gets a tuple, and when a link has room for it.

mod key;
mod link;
mod router;

pub use key::owner_of_row;
pub use router::Router;

//! Which task gets a tuple, and when a link has room for it.

mod feedback;
mod feedback_queue;
mod link;
mod partitioner;
mod router;

pub use feedback::Backlog;
pub use feedback_queue::{LoopTuple, Segment};
pub use link::ForwardedRun;
pub use router::{Router, Undeliverable};

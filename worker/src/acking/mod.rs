//! Tracks tuple trees by XOR, as Storm's ackers do. The task that makes a root tracks the root's
//! tree.

mod acker;
mod acks;
mod floors;
mod held;
mod pending_limit;
mod position_tracker;
mod root;
mod roots;
mod row_pool;
mod timeout_clock;
mod upsert_order;

pub use acks::AckBuffer;
pub use floors::RootFloors;
pub use held::{HeldInput, HeldInputs};
pub use root::NewRoot;
pub use roots::{AckedAndFailed, RootTracker, reason};
pub use upsert_order::ORDER_SPAN;

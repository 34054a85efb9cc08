//! Tracking tuple trees by XOR. The task that makes a root tracks its tree.

mod acker;
mod acks;
mod clock;
mod floors;
mod held;
mod order;
mod prefix;
mod root;
mod roots;
mod rows;
mod window;

pub use acks::AckBuffer;
pub use floors::Floors;
pub use held::{Held, HeldInput};
pub use order::ORDER_SPAN;
pub use root::NewRoot;
pub use roots::{Roots, Settled, reason};

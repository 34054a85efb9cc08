//! What is measured of every task, always. All of it is done for each call, and none for each tuple.

mod keys;
mod stopwatch;

pub use keys::Keys;
pub use stopwatch::{Doing, Stopwatch};

//! What is measured of every task, always. All of it is done for each call, and none for each tuple.

mod call_times;
mod keys;
mod pulse;
mod stopwatch;

pub use call_times::CallTimes;
pub use keys::Keys;
pub use pulse::Pulse;
pub use stopwatch::{Doing, Stopwatch};

//! What is measured of every task, always. All of it is done for each call, and none for each tuple.

mod call_times;
mod hot_keys;
mod stopwatch;
mod task;
mod worker;

pub use call_times::CallTimes;
pub use hot_keys::HotKeySampler;
pub use stopwatch::{Stopwatch, WorkState};
pub use task::TaskMetrics;
pub use worker::WorkerMetrics;

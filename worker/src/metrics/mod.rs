//! The metrics that every task and worker always keeps. Measuring is done for each call, and never
//! for each tuple.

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

//! The handling of time that `window`, `join`, `dedupe`, `pattern` and `sample` share: which clock a
//! bolt goes by, how far it has closed time, and what becomes of a late tuple.

mod closed;
mod domain;
pub mod duration;
mod late;

pub use self::closed::ClosedTime;
pub use self::domain::{TimeDomain, sleep_until};
pub use self::late::{LATE, LateCause, LateHandler, LatePolicy, has_reader, unusable_time_message};

//! Event time: how far the splits of a spout task have come, and the senders of a bolt task.

mod senders;
mod skew;
mod splits;

use gale_operator::Stamp;
use gale_proto::WatermarkStatus;
use gale_proto::watermark_status::Motion;

pub use self::senders::Senders;
pub use self::skew::Skew;
pub use self::splits::Splits;

/// No tuple with an earlier time is expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watermark {
    pub time: i64,
    /// Whether its receivers should go on without waiting for more.
    pub is_idle: bool,
}

impl Watermark {
    pub const NONE: Self = Self { time: Stamp::NEVER, is_idle: false };

    pub fn status(self, has_ended: bool, held_by: String) -> WatermarkStatus {
        let motion = match (has_ended, self.is_idle) {
            (true, _) => Motion::Ended,
            (_, true) => Motion::Idle,
            _ => Motion::Live,
        };
        let held_by = if motion == Motion::Live { held_by } else { String::new() };
        let time = Some(self.time).filter(|time| *time != Stamp::NEVER);
        WatermarkStatus { time, motion: motion.into(), held_by }
    }
}

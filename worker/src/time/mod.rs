//! Event time: the watermark of a spout task from its splits, and of a bolt task from its senders.

mod alignment;
mod files;
mod input_watermarks;
mod series;
mod split;
mod splits;
mod status;
#[cfg(test)]
mod tests;
mod warnings;

use gale_operator::Stamp;
use gale_proto::WatermarkStatus;
use gale_proto::watermark_status::Motion;

pub use self::alignment::SourceAlignment;
pub use self::input_watermarks::InputWatermarks;
pub use self::splits::Splits;
pub use self::warnings::TimeWarnings;

/// A sender's claim that no tuple earlier than `time` is expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watermark {
    pub time: i64,
    /// Whether receivers should go on without waiting for this sender.
    pub is_idle: bool,
    /// How far the sender's future-dated tuples have come, until the sender has had an on-time
    /// tuple. Receivers use this time meanwhile, and take it back when the first on-time tuple is
    /// announced.
    pub provisional: Option<i64>,
}

impl Watermark {
    pub const NONE: Self =
        Self { time: Stamp::NEVER, is_idle: false, provisional: Some(Stamp::NEVER) };

    /// The time by which windows close.
    pub fn in_effect(self) -> i64 {
        self.provisional.map_or(self.time, |provisional| provisional.max(self.time))
    }

    pub fn status(self, has_ended: bool, held_by: String) -> WatermarkStatus {
        let motion = match (has_ended, self.is_idle) {
            (true, _) => Motion::Ended,
            (_, true) => Motion::Idle,
            _ => Motion::Live,
        };
        let held_by = if motion == Motion::Live { held_by } else { String::new() };
        let time = Some(self.in_effect()).filter(|time| *time != Stamp::NEVER);
        WatermarkStatus { time, motion: motion.into(), held_by }
    }
}

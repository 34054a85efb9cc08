//! What a spout tells the engine of its splits, so that each can have a watermark of its own.

use std::sync::Arc;
use std::time::Instant;

/// What a spout's splits are, as far as event time goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Splitting {
    /// All that a task reads is one split, unless `event_time` names a field with `split`.
    Whole,
    /// Each split is among the spout's positions, and a task that has none is idle.
    Partitions,
    /// Splits come and go, and one task reads them all.
    Files,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SplitState {
    /// A partition that may get more at any time.
    Open,
    /// A partition that will get no more.
    Ended,
    /// A file that has more to read. `first` is the event time of its first record, if that is known.
    Unread { first: Option<i64> },
    /// A file that has been read to its end, and may grow.
    AtEnd,
    /// A file that has been deleted, or has been read and is not followed.
    Gone,
}

pub type SplitChange = (Arc<str>, SplitState);

/// Whether a spout has emitted all that a split has. Only a split that is caught up can be idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CaughtUp {
    /// The spout cannot tell its splits apart, so it is caught up whenever it says [`crate::Next::Idle`].
    WhenIdle,
    /// The source had nothing more at this moment.
    At(Instant),
    /// The split has unread records, or its source cannot be reached.
    No,
}

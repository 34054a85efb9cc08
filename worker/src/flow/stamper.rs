//! The event-time state of a task's output.

use gale_operator::{Lineage, Stamp};
use gale_tuple::abi::InputId;

use crate::time::Watermark;

/// Works out the stamp of each tuple that a task emits, and remembers the last watermark sent.
///
/// Invariant: a tuple that inherits no time is never stamped behind the watermark that the task has
/// announced, so such a tuple cannot be late downstream.
#[derive(Debug)]
pub struct Stamper {
    /// The last watermark that the task has queued for its readers in this epoch.
    announced: Watermark,
    /// The latest event time that the task has seen.
    latest: i64,
    siblings: Siblings,
    /// For a spout, whether each stream has event time.
    timed_streams: Vec<bool>,
}

/// What the tuples of the current emit have in common.
#[derive(Clone, Copy, Debug, Default)]
struct Siblings {
    /// The input whose stamp they inherit, or `None` if they have no anchor with a time.
    parent: Option<InputId>,
    lineage: Lineage,
    /// How many children the parent had before the current emit.
    earlier: u32,
}

impl Stamper {
    pub fn new() -> Self {
        Self {
            announced: Watermark::NONE,
            latest: Stamp::NEVER,
            siblings: Siblings::default(),
            timed_streams: Vec::new(),
        }
    }

    /// Starts a new epoch, whose readers have heard no watermark yet.
    pub fn restart(&mut self, resets_watermark: bool) {
        self.announced = Watermark::NONE;
        if resets_watermark {
            self.forget_latest();
        }
    }

    pub fn announced(&self) -> Watermark {
        self.announced
    }

    /// Records the watermark as sent, and returns whether it differs from the previous one.
    pub fn announce(&mut self, watermark: Watermark) -> bool {
        std::mem::replace(&mut self.announced, watermark) != watermark
    }

    /// The latest event time seen, for a checkpoint.
    pub fn save_latest(&self) -> Option<i64> {
        Some(self.latest).filter(|time| *time != Stamp::NEVER)
    }

    pub fn restore_latest(&mut self, saved: Option<i64>) {
        self.latest = saved.unwrap_or(Stamp::NEVER);
    }

    pub fn raise_latest(&mut self, time: i64) {
        self.latest = self.latest.max(time);
    }

    pub fn cap_latest(&mut self, time: i64) {
        self.latest = self.latest.min(time);
    }

    pub fn forget_latest(&mut self) {
        self.latest = Stamp::NEVER;
    }

    pub fn set_timed_streams(&mut self, timed_streams: Vec<bool>) {
        self.timed_streams = timed_streams;
    }

    /// Whether a spout's row on this stream should have an event time, and has none.
    #[inline]
    pub fn lacks_time(&self, stream: u32, stamp: Option<&Stamp>) -> bool {
        stamp.is_some_and(|stamp| !stamp.has_time())
            && self.timed_streams.get(stream as usize) == Some(&true)
    }

    /// Returns `stamp` if it has a time, and otherwise a stamp with the task's latest time.
    #[inline]
    pub fn or_latest(&self, stamp: Option<Stamp>) -> Stamp {
        let (time, watermark) = (self.latest.max(self.announced.in_effect()), self.announced.time);
        let latest = Stamp { time, sequence: i64::MAX / 2, watermark, ..Stamp::NONE };
        stamp.filter(Stamp::has_time).unwrap_or(latest)
    }

    /// Begins an emit whose tuples descend from `parent`, which has had `earlier` children so far.
    #[inline]
    pub fn begin_siblings(&mut self, parent: Option<(InputId, Lineage)>, earlier: u32) {
        let (parent, lineage) = parent.unzip();
        self.siblings = Siblings { parent, lineage: lineage.unwrap_or_default(), earlier };
    }

    /// The lineage of the tuple at index `place` in the current emit.
    #[inline(always)]
    pub fn lineage_at(&self, place: u32) -> Lineage {
        self.siblings.lineage.child(self.siblings.earlier.saturating_add(place))
    }

    /// Ends the current emit, and returns the input that its tuples descend from.
    #[inline]
    pub fn end_siblings(&mut self) -> Option<InputId> {
        self.siblings.parent.take()
    }
}

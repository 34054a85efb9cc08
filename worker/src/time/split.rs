//! The event time of one split, such as a partition or a file.

use std::time::Instant;

use gale_operator::{SplitState, Stamp};

/// How far one split has come in event time.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub state: SplitState,
    /// The first and the greatest time among the split's tuples that were not future-dated.
    pub first: i64,
    pub latest: i64,
    /// For a file, the hash of what its name shares with the files that may continue it.
    pub series: i64,
    /// How many tuples the split has had.
    pub count: i64,
    /// The least and the greatest time of the future-dated tuples since the last one that was not.
    pub future: Option<(i64, i64)>,
    /// Since when the split has been silent while its source was reachable.
    pub heard: Instant,
    pub is_idle: bool,
    /// Since when the split has been silent, whether or not its source was reachable.
    pub last_tuple: Instant,
    /// When the split last had a tuple behind its own watermark, and how far that tuple was behind
    /// `latest`.
    pub last_late: Option<(Instant, u64)>,
}

impl Split {
    pub fn new(state: SplitState, now: Instant) -> Self {
        let (first, latest) = (Stamp::NEVER, Stamp::NEVER);
        Self {
            state,
            first,
            latest,
            series: 0,
            count: 0,
            future: None,
            heard: now,
            is_idle: false,
            last_tuple: now,
            last_late: None,
        }
    }

    #[inline]
    pub fn note_on_time(&mut self, time: i64, now: Instant) {
        if self.first == Stamp::NEVER {
            self.first = time;
        }
        (self.latest, self.future, self.last_tuple) = (self.latest.max(time), None, now);
        self.restart_silence(now);
    }

    /// Notes a future-dated tuple, which says nothing about the present and so counts as silence.
    ///
    /// The exception is an unbroken run of future-dated tuples whose earliest time the clock has
    /// reached. The source's clock is then merely fast, and the split has come as far as `limit`.
    #[cold]
    pub fn note_future(&mut self, time: i64, limit: i64, now: Instant) {
        let (least, greatest) = self.future.unwrap_or((time, time));
        self.future = Some((least.min(time), greatest.max(time)));
        if least <= limit {
            (self.latest, self.last_tuple) = (self.latest.max(limit.min(greatest)), now);
            self.restart_silence(now);
        }
    }

    #[inline]
    pub fn restart_silence(&mut self, now: Instant) {
        (self.heard, self.is_idle) = (now, false);
    }

    /// Whether the task's watermark waits for this split.
    pub fn holds_back(&self) -> bool {
        self.state != SplitState::Ended && !self.is_idle
    }

    /// The event time that the split has reached. A file that has yet to be read has reached the
    /// time of its first record.
    pub fn reached(&self) -> i64 {
        self.first.max(self.latest)
    }

    /// The event time that the split has reached if future-dated tuples are believed.
    pub fn reached_provisionally(&self) -> i64 {
        self.future.map_or(self.reached(), |(_, greatest)| greatest.max(self.reached()))
    }
}

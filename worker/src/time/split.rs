use std::time::Instant;

use gale_operator::{SplitState, Stamp};

/// How far one split has come in event time.
#[derive(Clone, Copy, Debug)]
pub struct Split {
    pub state: SplitState,
    /// The first and the greatest time among its tuples that were not future-dated.
    pub first: i64,
    pub latest: i64,
    /// For a file, the hash of what its name shares with the files that may continue it.
    pub series: i64,
    /// How many tuples it has had.
    pub count: i64,
    /// The least and the greatest time of the future-dated tuples since the last one that was not.
    pub future: Option<(i64, i64)>,
    /// Since when it has been silent, while its source could have been heard.
    pub heard: Instant,
    pub is_idle: bool,
    /// Since when it has been silent, whether or not its source could be heard.
    pub last_tuple: Instant,
    /// When its last tuple behind its own watermark came, and how far that was behind `latest`.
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

    /// A future-dated tuple says nothing about the present, so it is no different from silence. But
    /// if the clock has caught up with a run of them that no other tuple has broken, the source's
    /// clock is merely fast, and the split has come as far as `limit`.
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

    /// Whether its task's watermark waits for it.
    pub fn holds_back(&self) -> bool {
        self.state != SplitState::Ended && !self.is_idle
    }

    /// A file that has yet to be read has come as far as its first record.
    pub fn reached(&self) -> i64 {
        self.first.max(self.latest)
    }

    /// The same, if future-dated tuples are believed.
    pub fn reached_provisionally(&self) -> i64 {
        self.future.map_or(self.reached(), |(_, greatest)| greatest.max(self.reached()))
    }
}

/// Small enough for a bolt that takes its whole time limit over each tuple.
const START: usize = 2;

/// Ample for fast bolts, whose queues fill first. It bounds the acker's table.
const MAX: usize = 1 << 15;

/// How far held tuples alone may raise the limit. Past it, their bolt is asked to flush.
const HELD_ALLOWANCE: usize = 1 << 10;

/// How many trees a task may have open: `max_pending`, or a limit that adapts so that trees
/// complete well within their timeout.
#[derive(Debug)]
pub struct PendingLimit {
    limit: usize,
    adapts: bool,
    held_allowance: usize,
    /// In microseconds. The limit doubles in each round trip that is `quick`, and so may overshoot
    /// to twice that; it halves in each that is `slow`.
    quick: u64,
    slow: u64,
    /// The least that a tree has taken, or 0 once one has been quick.
    fastest: u64,
    slow_trees: usize,
    is_full: bool,
}

impl PendingLimit {
    pub fn new(fixed: Option<usize>, timeout_micros: u64) -> Self {
        Self {
            limit: fixed.unwrap_or(START),
            adapts: fixed.is_none(),
            held_allowance: HELD_ALLOWANCE,
            quick: timeout_micros / 8,
            slow: timeout_micros / 3,
            fastest: u64::MAX,
            slow_trees: 0,
            is_full: false,
        }
    }

    #[inline]
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// How many more may be opened. Once full it waits until an eighth is free, so that roots
    /// are not let in one by one.
    #[inline]
    pub fn room(&self, pending: usize) -> usize {
        let room = self.limit.saturating_sub(pending);
        if self.is_full && room < self.limit / 8 { 0 } else { room }
    }

    /// Notes that a root has been opened, which makes `pending`.
    #[inline]
    pub fn opened(&mut self, pending: usize) {
        self.is_full = pending >= self.limit;
    }

    /// `pending` is how many were open before this round of acks: an unused limit proves nothing.
    #[inline]
    pub fn completed(&mut self, took: u64, pending: usize) {
        if !self.adapts {
            return;
        }
        if took < self.quick {
            self.limit = MAX.min(self.limit + usize::from(pending * 2 >= self.limit));
            self.fastest = 0;
        } else if took <= self.slow {
            // If none is ever quick, one that is about as fast as any has stood in no queue.
            self.fastest = self.fastest.min(took);
            let has_room = took < self.fastest + self.fastest / 8 && pending * 2 >= self.limit;
            self.limit = MAX.min(self.limit + usize::from(has_room));
        } else {
            self.slow_trees += 1;
            self.limit = 1.max(self.limit - self.slow_trees % 2);
        }
    }

    /// HeldInputs tuples are in no queue, so they make room for as many more. That room is given at once:
    /// no ack will come to widen it.
    pub fn held(&mut self, count: usize) {
        if self.adapts && self.limit < self.held_allowance {
            self.limit = self.held_allowance.min(self.limit + count);
            self.is_full = false;
        }
    }

    /// Trees timed out that no bolt was holding, and `left` are still open.
    pub fn timed_out(&mut self, left: usize) {
        if self.adapts {
            self.limit = 1.max(self.limit.min(left * 2) / 2);
            self.held_allowance = self.held_allowance.min(self.limit);
        }
    }
}

//! The limit on a task's open trees: Storm's `max.spout.pending`, which here can adapt.

/// The first limit is small enough for a bolt that takes its whole time limit over each tuple.
const START: usize = 2;

/// The highest limit bounds the acker's table. It is ample for fast bolts, whose queues fill first.
const MAX: usize = 1 << 15;

/// How far held tuples alone may raise the limit. Beyond this, the bolt that holds them is asked to
/// flush.
const HELD_ALLOWANCE: usize = 1 << 10;

/// How many trees a task may have open: `max_pending`, or a limit that adapts so that trees
/// complete well within their timeout.
#[derive(Debug)]
pub struct PendingLimit {
    limit: usize,
    adapts: bool,
    held_allowance: usize,
    /// Tree times in microseconds. The limit doubles in each round trip that is faster than
    /// `quick`, so trees may come to take twice `quick`. The limit halves in each round trip that
    /// is slower than `slow`.
    quick: u64,
    slow: u64,
    /// The shortest time that a tree has taken, or 0 once any tree has been quick.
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

    /// How many more roots may be opened. A limit that has been reached gives no room until an
    /// eighth is free, so that roots are not let in one by one.
    #[inline]
    pub fn room(&self, pending: usize) -> usize {
        let room = self.limit.saturating_sub(pending);
        if self.is_full && room < self.limit / 8 { 0 } else { room }
    }

    /// Notes that a root has been opened. `pending` includes the new root.
    #[inline]
    pub fn opened(&mut self, pending: usize) {
        self.is_full = pending >= self.limit;
    }

    /// Adapts the limit to a tree that `took` this long. `pending` is how many trees were open
    /// before this batch of acks: the limit grows only while it is in use.
    #[inline]
    pub fn completed(&mut self, took: u64, pending: usize) {
        if !self.adapts {
            return;
        }
        // Trees that complete in good time win back what timeouts have taken.
        self.held_allowance =
            HELD_ALLOWANCE.min(self.held_allowance + usize::from(took < 2 * self.slow));
        if took < self.quick {
            self.limit = MAX.min(self.limit + usize::from(pending * 2 >= self.limit));
            self.fastest = 0;
        } else if took <= self.slow {
            // If no tree is ever quick, a tree that is about as fast as the fastest has waited in
            // no queue.
            self.fastest = self.fastest.min(took);
            let has_room = took < self.fastest + self.fastest / 8 && pending * 2 >= self.limit;
            self.limit = MAX.min(self.limit + usize::from(has_room));
        } else {
            self.slow_trees += 1;
            self.limit = 1.max(self.limit - self.slow_trees % 2);
        }
    }

    /// Raises the limit by `count` newly held tuples, which take no room in any queue. The limit
    /// rises at once, because no ack will come to raise it.
    pub fn held(&mut self, count: usize) {
        if self.adapts && self.limit < self.held_allowance {
            self.limit = self.held_allowance.min(self.limit + count);
            self.is_full = false;
        }
    }

    /// Lowers the limit after trees have timed out that no bolt was holding. `left` trees are still
    /// open.
    pub fn timed_out(&mut self, left: usize) {
        if self.adapts {
            self.limit = 1.max(self.limit.min(left * 2) / 2);
            self.held_allowance = self.held_allowance.min(self.limit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bolt_that_holds_each_tuple_for_long_gets_its_room_back_after_timeouts() {
        let mut limit = PendingLimit::new(None, 5_000_000);
        limit.timed_out(0);
        for _ in 0..30 {
            let open = limit.limit();
            limit.held(open);
            (0..open).for_each(|_| limit.completed(2_000_000, open));
        }
        assert!(limit.limit() > HELD_ALLOWANCE / 4, "{limit:?}");
    }
}

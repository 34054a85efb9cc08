//! Finds the latest spout position that is safe to save.

use std::collections::VecDeque;

use gale_operator::Positions;

/// How many intervals may wait on one slow tree. Later roots share the last interval until that
/// tree is acked.
const MAX_INTERVALS: usize = 64;

/// Tracks which of a spout's positions have no pending root before them.
///
/// Roots are counted in intervals. `record_positions` ends an interval with the spout's positions
/// at that moment. Those positions are safe to save once that interval and all earlier intervals
/// have no root left.
#[derive(Debug, Default)]
pub struct PositionTracker {
    closed: VecDeque<Interval>,
    /// The number of the interval that new roots join. `pending` counts the open roots of that
    /// interval.
    current: u32,
    pending: usize,
    safe: Option<Positions>,
}

#[derive(Debug)]
struct Interval {
    pending: usize,
    positions: Option<Positions>,
}

impl PositionTracker {
    /// Counts a new root, and returns the number of the root's interval.
    #[inline]
    pub fn open(&mut self) -> u32 {
        self.pending += 1;
        self.current
    }

    #[inline]
    pub fn close(&mut self, interval: u32) {
        match self.current.wrapping_sub(interval) as usize {
            0 => self.pending -= 1,
            back => {
                let index = self.closed.len() - back;
                self.closed[index].pending -= 1;
            }
        }
    }

    /// Notes that a root goes back to its spout for replay. The positions recorded since the root
    /// was opened would skip the root, so they are dropped.
    pub fn hand_back(&mut self, interval: u32) {
        let back = self.current.wrapping_sub(interval) as usize;
        self.closed.iter_mut().rev().take(back).for_each(|interval| interval.positions = None);
        self.close(interval);
    }

    pub fn can_mark(&self) -> bool {
        self.closed.len() < MAX_INTERVALS
    }

    pub fn record_positions(&mut self, positions: Positions) {
        let pending = std::mem::take(&mut self.pending);
        self.closed.push_back(Interval { pending, positions: Some(positions) });
        self.current = self.current.wrapping_add(1);
    }

    /// The latest positions that have become safe since this was last called.
    pub fn take_safe(&mut self) -> Option<Positions> {
        while let Some(interval) = self.closed.pop_front_if(|interval| interval.pending == 0) {
            self.safe = interval.positions.or(self.safe.take());
        }
        self.safe.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_never_passes_an_unsettled_root_and_reaches_the_end() {
        let at = |count: i64| Positions::from([("split".into(), count.into())]);
        for seed in 0..200 {
            let (mut rng, mut position_tracker) =
                (fastrand::Rng::with_seed(seed), PositionTracker::default());
            let (mut open, mut opened_count, mut saved) = (Vec::<(i64, u32)>::new(), 0, 0);
            for step in 0..1000 {
                match rng.u8(..3) {
                    0 if step < 500 => {
                        open.push((opened_count, position_tracker.open()));
                        opened_count += 1;
                    }
                    1 if position_tracker.can_mark() => {
                        position_tracker.record_positions(at(opened_count))
                    }
                    _ if !open.is_empty() => {
                        position_tracker.close(open.remove(rng.usize(..open.len())).1)
                    }
                    _ => {}
                }
                saved =
                    position_tracker.take_safe().map_or(saved, |it| it["split"].as_int().unwrap());
                assert!(open.iter().all(|(root, _)| *root >= saved), "seed {seed}");
            }
            assert_eq!(saved, opened_count, "seed {seed}");
        }
    }
}

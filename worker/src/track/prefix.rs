use std::collections::VecDeque;

use gale_operator::Positions;

/// How many marks may wait on one slow tree. Later roots share the last span until it is settled.
const MAX_SPANS: usize = 64;

/// Which of a spout's positions have nothing unsettled before them.
///
/// Roots are counted in spans. A `mark` closes a span with the positions at its end, and those are
/// safe to save once it and every span before it have no root left.
#[derive(Debug, Default)]
pub struct Prefix {
    closed: VecDeque<Span>,
    /// The number of the span that new roots join, and how many it has left.
    current: u32,
    unsettled: usize,
    settled: Option<Positions>,
}

#[derive(Debug)]
struct Span {
    unsettled: usize,
    positions: Option<Positions>,
}

impl Prefix {
    /// Counts a new root, and gives its span.
    #[inline]
    pub fn open(&mut self) -> u32 {
        self.unsettled += 1;
        self.current
    }

    #[inline]
    pub fn settle(&mut self, span: u32) {
        match self.current.wrapping_sub(span) as usize {
            0 => self.unsettled -= 1,
            back => {
                let index = self.closed.len() - back;
                self.closed[index].unsettled -= 1;
            }
        }
    }

    /// A root goes back to its spout, so the positions that were given after it were too hopeful.
    pub fn hand_back(&mut self, span: u32) {
        let back = self.current.wrapping_sub(span) as usize;
        self.closed.iter_mut().rev().take(back).for_each(|span| span.positions = None);
        self.settle(span);
    }

    pub fn can_mark(&self) -> bool {
        self.closed.len() < MAX_SPANS
    }

    pub fn mark(&mut self, positions: Positions) {
        let unsettled = std::mem::take(&mut self.unsettled);
        self.closed.push_back(Span { unsettled, positions: Some(positions) });
        self.current = self.current.wrapping_add(1);
    }

    /// The latest positions that have become safe since this was last called.
    pub fn take_settled(&mut self) -> Option<Positions> {
        while let Some(span) = self.closed.pop_front_if(|span| span.unsettled == 0) {
            self.settled = span.positions.or(self.settled.take());
        }
        self.settled.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_never_passes_an_unsettled_root_and_reaches_the_end() {
        let at = |count: i64| Positions::from([("split".into(), count.into())]);
        for seed in 0..200 {
            let (mut rng, mut prefix) = (fastrand::Rng::with_seed(seed), Prefix::default());
            let (mut open, mut made, mut saved) = (Vec::<(i64, u32)>::new(), 0, 0);
            for step in 0..1000 {
                match rng.u8(..3) {
                    0 if step < 500 => {
                        open.push((made, prefix.open()));
                        made += 1;
                    }
                    1 if prefix.can_mark() => prefix.mark(at(made)),
                    _ if !open.is_empty() => prefix.settle(open.remove(rng.usize(..open.len())).1),
                    _ => {}
                }
                saved = prefix.take_settled().map_or(saved, |it| it["split"].as_int().unwrap());
                assert!(open.iter().all(|(root, _)| *root >= saved), "seed {seed}");
            }
            assert_eq!(saved, made, "seed {seed}");
        }
    }
}

//! Incremental aggregation of sliding windows.

use std::collections::BTreeMap;
use std::ops::Range;

use super::key_windows::Slice;
use crate::aggregate::{Accumulator, Aggregate};

type Summary = Vec<Accumulator>;

/// Aggregates a window that moves forward, with a few merges for each step however many slices the
/// window has. A slice must not change once a window has covered it.
///
/// This is the Two-Stacks algorithm of Tangwongsan, Hirzel and Schneider (DEBS 2017).
#[derive(Debug, Default)]
pub struct TwoStacks {
    /// For each older slice, its start, and a summary of that slice and all later ones on this
    /// stack. The oldest slice is last.
    older: Vec<(i64, Summary)>,
    /// The summary of the slices that start in `newer_span`.
    newer: Summary,
    newer_span: Option<Range<i64>>,
}

impl TwoStacks {
    pub fn cover(
        &mut self,
        window: &Range<i64>,
        slices: &BTreeMap<i64, Slice>,
        aggregates: &[Aggregate],
    ) -> Summary {
        let empty =
            || aggregates.iter().map(|it| Accumulator::new(it.function)).collect::<Summary>();
        let add = |summary: &mut Summary, later: &[Accumulator]| {
            let all = summary.iter_mut().zip(later).zip(aggregates);
            all.for_each(|((this, later), aggregate)| {
                this.merge_summary(aggregate.function, later)
            });
        };
        while self.older.pop_if(|(start, _)| *start < window.start).is_some() {}
        match self
            .newer_span
            .as_mut()
            .filter(|span| span.start >= window.start && span.end <= window.end)
        {
            Some(span) => {
                slices
                    .range(span.end..window.end)
                    .for_each(|(_, slice)| add(&mut self.newer, &slice.accumulators));
                span.end = window.end;
            }
            None => {
                self.older.clear();
                for (start, slice) in slices.range(window.clone()).rev() {
                    let mut summary = empty();
                    add(&mut summary, &slice.accumulators);
                    self.older.last().into_iter().for_each(|(_, later)| add(&mut summary, later));
                    self.older.push((*start, summary));
                }
                (self.newer, self.newer_span) = (empty(), Some(window.end..window.end));
            }
        }
        let mut summary = self.older.last().map_or_else(empty, |(_, older)| older.clone());
        add(&mut summary, &self.newer);
        summary
    }
}

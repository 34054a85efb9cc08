use std::ops::Range;

use gale_operator::Stamp;
use gale_tuple::abi::Run;
use gale_tuple::write;

use crate::track::{Anchor, Parent};

/// Where one tuple's bytes and anchors end in a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct End {
    pub row: u32,
    pub anchor: u32,
}

/// The tuples before `end` that no earlier stretch covers are for this input of the receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stretch {
    pub input: u32,
    pub end: u32,
}

/// Tuples on their way from one task to another, in the order sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub rows: Vec<u8>,
    pub ends: Vec<End>,
    pub stretches: Vec<Stretch>,
    pub anchors: Vec<Anchor>,
    /// One for each tuple if the sender has event time, and else none.
    pub stamps: Vec<Stamp>,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Adds one delivery, as a new child of each parent, and gives its [cost](Self::cost).
    #[inline(always)]
    pub fn push(
        &mut self,
        input: u32,
        row: &[u8],
        stamp: Option<&Stamp>,
        parents: &mut [Parent],
    ) -> usize {
        write::raw(&mut self.rows, row);
        for parent in parents.iter_mut() {
            self.anchors.push(parent.child());
        }
        self.ends.push(End { row: self.rows.len() as u32, anchor: self.anchors.len() as u32 });
        self.stretch_to(input, self.ends.len() as u32);
        if let Some(stamp) = stamp {
            self.stamps.push(*stamp);
        }
        cost(row.len(), 1, parents.len(), stamp.iter().len())
    }

    pub fn append(&mut self, other: &Self) {
        let (tuples, start) = (self.len() as u32, self.start(self.len()));
        self.rows.extend_from_slice(&other.rows);
        self.anchors.extend_from_slice(&other.anchors);
        self.stamps.extend_from_slice(&other.stamps);
        let ends = other.ends.iter();
        self.ends.extend(
            ends.map(|end| End { row: start.row + end.row, anchor: start.anchor + end.anchor }),
        );
        for stretch in &other.stretches {
            self.stretch_to(stretch.input, tuples + stretch.end);
        }
    }

    /// An empty batch with room for a little more than this one holds, up to `limit` bytes of rows.
    pub fn successor(&self, limit: usize) -> Self {
        let room = |len: usize| (len + len / 4).min(limit);
        Self {
            rows: Vec::with_capacity(room(self.rows.len())),
            ends: Vec::with_capacity(room(self.ends.len())),
            stretches: Vec::new(),
            anchors: Vec::with_capacity(room(self.anchors.len())),
            stamps: Vec::with_capacity(room(self.stamps.len())),
        }
    }

    /// The memory that these tuples take, which is what credits count.
    pub fn cost(&self, tuples: Range<usize>) -> usize {
        let (bytes, stamps) = (self.rows(tuples.clone()).len(), self.stamps(tuples.clone()).len());
        cost(bytes, tuples.len(), self.anchor_range(tuples).len(), stamps)
    }

    #[inline]
    pub fn stamps(&self, tuples: Range<usize>) -> &[Stamp] {
        self.stamps.get(tuples).unwrap_or_default()
    }

    #[inline]
    pub fn stamp(&self, tuple: usize) -> Stamp {
        self.stamps.get(tuple).copied().unwrap_or(Stamp::NONE)
    }

    #[inline]
    pub fn rows(&self, tuples: Range<usize>) -> &[u8] {
        &self.rows[self.start(tuples.start).row as usize..self.start(tuples.end).row as usize]
    }

    #[inline]
    pub fn anchor_range(&self, tuples: Range<usize>) -> Range<usize> {
        self.start(tuples.start).anchor as usize..self.start(tuples.end).anchor as usize
    }

    #[inline]
    pub fn anchors(&self, tuples: Range<usize>) -> &[Anchor] {
        &self.anchors[self.anchor_range(tuples)]
    }

    pub fn input_of(&self, tuple: usize) -> u32 {
        self.stretches[self.stretch_of(tuple)].input
    }

    pub fn runs(&self, tuples: Range<usize>) -> Vec<Run> {
        let (mut at, end) = (tuples.start as u32, tuples.end as u32);
        let mut runs = Vec::new();
        for stretch in &self.stretches[self.stretch_of(tuples.start)..] {
            if at == end {
                break;
            }
            runs.push(Run { input: stretch.input, count: stretch.end.min(end) - at });
            at = stretch.end.min(end);
        }
        runs
    }

    /// Whether every offset is in order and in range, as in any batch made by `push`.
    pub fn is_well_formed(&self) -> bool {
        let whole = End { row: self.rows.len() as u32, anchor: self.anchors.len() as u32 };
        self.ends.last() == Some(&whole)
            && self.ends.is_sorted_by(|a, b| a.row < b.row && a.anchor <= b.anchor)
            && self.stretches.last().is_some_and(|last| last.end as usize == self.len())
            && self.stretches.is_sorted_by(|a, b| a.end < b.end)
            && [0, self.len()].contains(&self.stamps.len())
    }

    #[inline]
    fn start(&self, tuple: usize) -> End {
        tuple.checked_sub(1).map_or(End::default(), |before| self.ends[before])
    }

    #[inline(always)]
    fn stretch_to(&mut self, input: u32, end: u32) {
        match self.stretches.last_mut() {
            Some(last) if last.input == input => last.end = end,
            _ => self.stretches.push(Stretch { input, end }),
        }
    }

    fn stretch_of(&self, tuple: usize) -> usize {
        self.stretches.partition_point(|stretch| stretch.end as usize <= tuple)
    }
}

#[inline]
fn cost(bytes: usize, tuples: usize, anchors: usize, stamps: usize) -> usize {
    bytes + tuples * size_of::<End>() + anchors * size_of::<Anchor>() + stamps * size_of::<Stamp>()
}

//! A batch of encoded tuples, which is the unit that moves between tasks.

mod slice;

use std::ops::Range;

use gale_operator::Stamp;
use gale_tuple::abi::Run;
use gale_tuple::write;

pub use self::slice::Slice;
use crate::anchor::{Anchor, Parent};

/// Where one tuple's bytes and anchors end in a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TupleEnd {
    pub row: u32,
    pub anchor: u32,
}

/// Consecutive tuples of a batch that are for one input of the receiver. The run begins where the
/// previous run ends, and stops before the tuple at `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputRun {
    pub input: u32,
    pub end: u32,
}

/// A row that is the first `len` of `bytes`. Any further bytes may be read, and mean nothing.
#[derive(Clone, Copy, Debug)]
pub struct PaddedRow<'a> {
    pub bytes: &'a [u8],
    pub len: usize,
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for PaddedRow<'a> {
    #[inline(always)]
    fn from(row: &'a T) -> Self {
        Self { bytes: row.as_ref(), len: row.as_ref().len() }
    }
}

impl PaddedRow<'_> {
    /// A short row is copied as a fixed 32 bytes and then cut to length, since a branch on the
    /// length of a word would be mispredicted half the time.
    #[inline(always)]
    fn append_to(self, rows: &mut Vec<u8>) {
        match self.bytes.first_chunk::<32>() {
            Some(chunk) if self.len <= chunk.len() => {
                let end = rows.len() + self.len;
                rows.extend_from_slice(chunk);
                rows.truncate(end);
            }
            _ => write::raw(rows, &self.bytes[..self.len]),
        }
    }
}

/// Tuples on their way from one task to another, in the order sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    pub rows: Vec<u8>,
    pub ends: Vec<TupleEnd>,
    pub input_runs: Vec<InputRun>,
    pub anchors: Vec<Anchor>,
    /// One stamp for each tuple if the sender has event time, and otherwise empty.
    pub stamps: Vec<Stamp>,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Adds one tuple as a new child of each parent, and returns the tuple's [cost](Self::cost).
    #[inline(always)]
    pub fn push(
        &mut self,
        input: u32,
        row: PaddedRow<'_>,
        stamp: Option<&Stamp>,
        parents: &mut [Parent],
    ) -> usize {
        row.append_to(&mut self.rows);
        for parent in parents.iter_mut() {
            self.anchors.push(parent.child());
        }
        self.ends.push(TupleEnd { row: self.rows.len() as u32, anchor: self.anchors.len() as u32 });
        self.stretch_to(input, self.ends.len() as u32);
        if let Some(stamp) = stamp {
            self.stamps.push(*stamp);
        }
        cost(row.len, 1, parents.len(), stamp.iter().len())
    }

    /// Adds one tuple that has its anchors already, and returns the tuple's [cost](Self::cost).
    pub fn push_anchored(
        &mut self,
        input: u32,
        row: &[u8],
        stamp: Option<&Stamp>,
        anchors: &[Anchor],
    ) -> usize {
        self.anchors.extend_from_slice(anchors);
        self.push(input, row.into(), stamp, &mut []) + size_of_val(anchors)
    }

    /// Adds these tuples of `other`, which has no stamps, each as a new child of its own `parents`.
    pub fn push_run(
        &mut self,
        input: u32,
        other: &Self,
        tuples: Range<usize>,
        parents: &mut [Parent],
    ) {
        let (from, to) = (other.start(tuples.start), self.start(self.len()));
        self.rows.extend_from_slice(other.rows(tuples.clone()));
        self.anchors.extend(parents.iter_mut().map(Parent::child));
        self.ends.extend(other.ends[tuples].iter().map(|end| TupleEnd {
            row: end.row - from.row + to.row,
            anchor: end.anchor - from.anchor + to.anchor,
        }));
        self.stretch_to(input, self.ends.len() as u32);
    }

    /// The end of the longest prefix of `tuples` that costs at most `limit`. The prefix has at
    /// least one tuple.
    pub fn end_within(&self, tuples: Range<usize>, limit: usize) -> usize {
        let (mut fits, mut too_far) = (tuples.start + 1, tuples.end + 1);
        while fits + 1 < too_far {
            let middle = fits.midpoint(too_far);
            if self.cost(tuples.start..middle) <= limit {
                fits = middle;
            } else {
                too_far = middle;
            }
        }
        fits
    }

    pub fn append(&mut self, other: &Self) {
        let (tuples, start) = (self.len() as u32, self.start(self.len()));
        self.rows.extend_from_slice(&other.rows);
        self.anchors.extend_from_slice(&other.anchors);
        self.stamps.extend_from_slice(&other.stamps);
        let ends = other.ends.iter();
        self.ends.extend(
            ends.map(|end| TupleEnd {
                row: start.row + end.row,
                anchor: start.anchor + end.anchor,
            }),
        );
        for run in &other.input_runs {
            self.stretch_to(run.input, tuples + run.end);
        }
    }

    /// An empty batch with room for a little more than this one holds, up to `limit` bytes of rows.
    pub fn successor(&self, limit: usize) -> Self {
        let room = |len: usize| (len + len / 4).min(limit);
        Self {
            rows: Vec::with_capacity(room(self.rows.len()) + 32),
            ends: Vec::with_capacity(room(self.ends.len())),
            input_runs: Vec::new(),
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
        self.input_runs[self.run_of(tuple)].input
    }

    pub fn runs(&self, tuples: Range<usize>) -> Vec<Run> {
        let (mut at, end) = (tuples.start as u32, tuples.end as u32);
        let mut runs = Vec::new();
        for run in &self.input_runs[self.run_of(tuples.start)..] {
            if at == end {
                break;
            }
            runs.push(Run { input: run.input, count: run.end.min(end) - at });
            at = run.end.min(end);
        }
        runs
    }

    /// Whether every offset is in order and in range, as in any batch made by `push`.
    pub fn is_well_formed(&self) -> bool {
        let whole = TupleEnd { row: self.rows.len() as u32, anchor: self.anchors.len() as u32 };
        self.ends.last() == Some(&whole)
            && self.ends.is_sorted_by(|a, b| a.row < b.row && a.anchor <= b.anchor)
            && self.input_runs.last().is_some_and(|last| last.end as usize == self.len())
            && self.input_runs.is_sorted_by(|a, b| a.end < b.end)
            && [0, self.len()].contains(&self.stamps.len())
    }

    #[inline]
    fn start(&self, tuple: usize) -> TupleEnd {
        tuple.checked_sub(1).map_or(TupleEnd::default(), |before| self.ends[before])
    }

    #[inline(always)]
    fn stretch_to(&mut self, input: u32, end: u32) {
        match self.input_runs.last_mut() {
            Some(last) if last.input == input => last.end = end,
            _ => self.input_runs.push(InputRun { input, end }),
        }
    }

    fn run_of(&self, tuple: usize) -> usize {
        self.input_runs.partition_point(|run| run.end as usize <= tuple)
    }
}

#[inline]
fn cost(bytes: usize, tuples: usize, anchors: usize, stamps: usize) -> usize {
    bytes
        + tuples * size_of::<TupleEnd>()
        + anchors * size_of::<Anchor>()
        + stamps * size_of::<Stamp>()
}

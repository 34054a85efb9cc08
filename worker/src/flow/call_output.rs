//! The output of one call of an operator, while the output is being applied.

use std::time::Instant;

use bytes::Bytes;
use gale_operator::{Output, Stamp};
use gale_proto::Cause;
use gale_tuple::abi::InputId;

use crate::acking::{AckBuffer, HeldInput};
use crate::anchor::Parent;
use crate::batch::Slice;
use crate::route::ForwardedRun;

/// What one call did, and how much of that has been applied. Applying stops whenever a link is full
/// or the pending limit is reached, and later goes on from the cursor.
#[derive(Debug)]
pub struct CallOutput {
    pub output: Output,
    pub inputs: Option<CallInputs>,
    pub cursor: Cursor,
    /// The cause to report for a `Fail` action.
    pub failure: Cause,
}

#[derive(Debug, Default)]
pub struct Cursor {
    pub action: usize,
    /// In an `Offspring` action, the index of the input whose rows are being sent.
    pub input: usize,
    /// `sent` counts the rows already sent of the current action or input, and `row` those of the
    /// whole output.
    pub sent: u32,
    pub row: usize,
}

impl CallOutput {
    pub fn new(output: Output, inputs: Option<Slice>) -> Self {
        let inputs = inputs.map(CallInputs::new);
        Self { output, inputs, cursor: Cursor::default(), failure: Cause::Failed }
    }
}

/// The inputs that a call dealt with, while its actions are applied.
#[derive(Debug)]
pub struct CallInputs {
    slice: Slice,
    /// One for each anchor of the slice, from the one at `first_anchor` in its batch.
    parents: Vec<Parent>,
    first_anchor: usize,
    /// For each tuple, whether it is still to be acked at the end.
    is_open: Vec<bool>,
    /// For each tuple that has a stamp, how many children it has had.
    children: Vec<u32>,
}

impl CallInputs {
    fn new(slice: Slice) -> Self {
        let anchors = slice.batch.anchors(slice.tuples.clone());
        Self {
            parents: anchors.iter().map(|&anchor| anchor.into()).collect(),
            first_anchor: slice.batch.anchor_range(slice.tuples.clone()).start,
            is_open: vec![!slice.has_timed_out; slice.tuples.len()],
            children: vec![0; slice.batch.stamps(slice.tuples.clone()).len()],
            slice,
        }
    }

    /// The parents that an input of this call gives its children, if the input is still open.
    #[inline]
    pub fn parents(&mut self, id: InputId) -> Option<&mut [Parent]> {
        self.row_and_parents(id).map(|(_, parents)| parents)
    }

    #[inline(always)]
    pub fn row_and_parents(&mut self, id: InputId) -> Option<(&[u8], &mut [Parent])> {
        let (tuple, batch) = (self.tuple(id)?, &self.slice.batch);
        let anchors = batch.anchor_range(tuple..tuple + 1);
        let parents = anchors.start - self.first_anchor..anchors.end - self.first_anchor;
        Some((batch.rows(tuple..tuple + 1), &mut self.parents[parents]))
    }

    /// The consecutive open inputs from `first` on, for as long as `is_wanted` yields true.
    pub fn run(
        &mut self,
        first: InputId,
        is_wanted: impl Iterator<Item = bool>,
    ) -> Option<ForwardedRun<'_>> {
        let (start, batch) =
            (self.tuple(first)?, Some(&*self.slice.batch).filter(|it| it.stamps.is_empty())?);
        let all = self.is_open[start - self.slice.tuples.start..].iter().zip(is_wanted);
        let tuples =
            start..start + all.take_while(|&(&is_open, is_wanted)| is_open && is_wanted).count();
        let parents =
            &mut self.parents[batch.anchor_range(tuples.clone()).start - self.first_anchor..];
        (!tuples.is_empty()).then_some(ForwardedRun { batch, tuples, parents })
    }

    /// The index of the bolt's input that a tuple came from, and a copy of the tuple's row.
    pub fn record(&self, id: InputId) -> Option<(u32, Bytes)> {
        let (tuple, batch) = (self.tuple(id)?, &self.slice.batch);
        Some((batch.input_of(tuple), Bytes::copy_from_slice(batch.rows(tuple..tuple + 1))))
    }

    /// The stamp of an open input that has one, and how many children it has had.
    #[inline]
    pub fn stamp_and_children(&mut self, id: InputId) -> Option<(Stamp, &mut u32)> {
        let tuple = self.tuple(id)?;
        Some((
            self.slice.batch.stamp(tuple),
            self.children.get_mut(tuple - self.slice.tuples.start)?,
        ))
    }

    /// Whether these anchors name only an input that has already been failed as overdue.
    #[inline]
    pub fn have_timed_out(&self, anchors: &[InputId]) -> bool {
        self.slice.has_timed_out && anchors == [self.slice.first]
    }

    /// Takes an input out, so that it is not acked at the end.
    pub fn remove(&mut self, id: InputId, now: Instant) -> Option<HeldInput> {
        let ((input, row), parents) = (self.record(id)?, self.parents(id)?.to_vec());
        let (stamp, children) =
            self.stamp_and_children(id).map_or((Stamp::NONE, 0), |(it, count)| (it, *count));
        self.is_open[(id.0 - self.slice.first.0) as usize] = false;
        Some(HeldInput {
            input,
            row,
            parents,
            stamp,
            children,
            since: now,
            tries: self.slice.tries.unwrap_or(0),
        })
    }

    pub fn all_parents(&self) -> impl Iterator<Item = Parent> {
        self.parents.iter().copied()
    }

    /// Acks the inputs that are still open, and counts them.
    pub fn ack_rest(&mut self, acks: &mut AckBuffer) -> u64 {
        let owed = |parent: &Parent| (parent.root, parent.owed);
        let open = self.is_open.iter().filter(|&&is_open| is_open).count();
        if open == self.is_open.len() {
            acks.add(self.parents.iter().map(owed));
        } else {
            for id in (self.slice.first.0..).take(self.is_open.len()) {
                acks.add(self.parents(InputId(id)).iter().flat_map(|all| all.iter()).map(owed));
            }
        }
        open as u64
    }

    /// The index in the batch of an open input.
    #[inline]
    fn tuple(&self, id: InputId) -> Option<usize> {
        let index = usize::try_from(id.0.checked_sub(self.slice.first.0)?).ok()?;
        self.is_open.get(index)?.then(|| self.slice.tuples.start + index)
    }
}

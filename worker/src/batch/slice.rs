//! The part of a batch that a bolt gets in one call.

use std::ops::Range;
use std::sync::Arc;

use gale_operator::Inputs;
use gale_proto::TaskId;
use gale_tuple::abi::{InputId, Run};

use super::Batch;

/// The inputs of one call.
#[derive(Clone, Debug)]
pub struct Slice {
    pub from: TaskId,
    pub batch: Arc<Batch>,
    pub tuples: Range<usize>,
    pub first: InputId,
    /// How many failed tries each tuple has had. Set only for tuples from the task's retry queue.
    pub tries: Option<u32>,
    /// Set if the slice's only tuple was failed as overdue during the call. That tuple must not be
    /// acked or failed again.
    pub has_timed_out: bool,
    runs: Vec<Run>,
}

impl Slice {
    pub fn new(from: TaskId, batch: Arc<Batch>, tuples: Range<usize>, first: InputId) -> Self {
        let runs = batch.runs(tuples.clone());
        Self { from, batch, tuples, first, tries: None, has_timed_out: false, runs }
    }

    /// The slice as a bolt sees it. `watermark` is the task's current watermark.
    pub fn inputs(&self, watermark: i64) -> Inputs<'_> {
        Inputs {
            first: self.first,
            sender: self.from.0,
            runs: &self.runs,
            rows: self.batch.rows(self.tuples.clone()),
            stamps: self.batch.stamps(self.tuples.clone()),
            watermark,
            has_anchors: !self.batch.anchors(self.tuples.clone()).is_empty(),
        }
    }

    pub fn row(&self, id: InputId) -> Option<&[u8]> {
        self.tuple(id).map(|tuple| self.batch.rows(tuple..tuple + 1))
    }

    pub fn anchors(&self, id: InputId) -> &[crate::anchor::Anchor] {
        self.tuple(id).map_or(&[], |tuple| self.batch.anchors(tuple..tuple + 1))
    }

    fn tuple(&self, id: InputId) -> Option<usize> {
        self.tuples.clone().nth(id.0.checked_sub(self.first.0)?.try_into().ok()?)
    }

    /// Adds the slice's tuples to the counts of the inputs that they came from.
    pub fn count_into(&self, by_input: &mut [u64]) {
        let mut left = self.tuples.len() as u32;
        for Run { input, count } in &self.runs {
            by_input
                .get_mut(*input as usize)
                .into_iter()
                .for_each(|it| *it += u64::from(left.min(*count)));
            left = left.saturating_sub(*count);
        }
    }

    pub fn cost(&self) -> usize {
        self.batch.cost(self.tuples.clone())
    }
}

//! The inputs that a bolt holds past the end of their call.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use bytes::Bytes;
use gale_operator::Stamp;
use gale_tuple::abi::InputId;

use super::RootFloors;
use crate::anchor::{Parent, RootId};

/// Without tracking, held tuples do not slow a spout down. Past this many bytes the oldest inputs
/// are therefore forgotten, or under `exactly-once` the bolt is flushed.
const UNTRACKED_BYTES: usize = 32 << 20;

/// An input that a bolt has neither acked nor failed.
#[derive(Debug)]
pub struct HeldInput {
    pub input: u32,
    /// A copy of the row, so that a held input does not keep its whole batch in memory.
    pub row: Bytes,
    pub parents: Vec<Parent>,
    pub stamp: Stamp,
    /// How many tuples have inherited their stamps from this input.
    pub children: u32,
    pub since: Instant,
    /// Under `exactly-once`, how many failed tries have been counted against this input.
    pub tries: u32,
}

impl HeldInput {
    fn bytes(&self) -> usize {
        self.row.len() + 2 * size_of::<Self>()
    }

    fn is_tracked(&self) -> bool {
        self.parents.iter().any(|parent| parent.root.is_tracked())
    }
}

/// The inputs that one task holds, oldest first.
///
/// Invariant: `untracked` has the inputs that belong to no tree, and `bytes` is their size. Every
/// insert sets `has_grown_since_flush`.
#[derive(Debug, Default)]
pub struct HeldInputs {
    inputs: BTreeMap<InputId, HeldInput>,
    untracked: BTreeSet<InputId>,
    bytes: usize,
    has_grown_since_flush: bool,
}

impl HeldInputs {
    pub fn len(&self) -> usize {
        self.inputs.len()
    }

    pub fn insert(&mut self, id: InputId, input: HeldInput) {
        if !input.is_tracked() {
            self.untracked.insert(id);
            self.bytes += input.bytes();
        }
        self.has_grown_since_flush = true;
        self.inputs.insert(id, input);
    }

    /// Whether the bolt has begun to hold an input since its last `flush` began.
    pub fn has_grown_since_flush(&self) -> bool {
        self.has_grown_since_flush
    }

    pub fn note_flush(&mut self) {
        self.has_grown_since_flush = false;
    }

    pub fn get_mut(&mut self, id: InputId) -> Option<&mut HeldInput> {
        self.inputs.get_mut(&id)
    }

    pub fn contains(&self, id: InputId) -> bool {
        self.inputs.contains_key(&id)
    }

    pub fn remove(&mut self, id: InputId) -> Option<HeldInput> {
        self.inputs.remove(&id).inspect(|input| self.uncount(id, input))
    }

    pub fn take_all(&mut self) -> Vec<HeldInput> {
        self.take_if(|_| true)
    }

    /// Removes the inputs that belong to any of the `overdue` trees, which must be in ascending
    /// order.
    pub fn take_overdue(&mut self, overdue: &[RootId]) -> Vec<HeldInput> {
        self.take_if(|input| input.parents.iter().any(|p| overdue.binary_search(&p.root).is_ok()))
    }

    /// Forgets the inputs whose trees have all ended without them.
    pub fn forget_ended(&mut self, floors: &RootFloors) {
        self.take_if(|input| floors.have_ended(input.parents.iter().map(|parent| parent.root)));
    }

    /// Forgets the untracked inputs that have been held for `timeout` or are over the memory bound,
    /// and returns how many.
    pub fn forget_old(&mut self, now: Instant, timeout: Duration) -> u64 {
        let mut forgotten = 0;
        while let Some((&id, since)) = self.untracked.first().zip(self.oldest_untracked())
            && (self.is_overfull() || since + timeout <= now)
        {
            self.remove(id);
            forgotten += 1;
        }
        forgotten
    }

    pub fn is_overfull(&self) -> bool {
        self.bytes > UNTRACKED_BYTES
    }

    /// The lowest watermark among the held inputs' stamps. The task's output watermark must not
    /// pass it.
    pub fn least_watermark(&self) -> Option<i64> {
        self.inputs.values().filter(|it| it.stamp.has_time()).map(|it| it.stamp.watermark).min()
    }

    pub fn oldest_untracked(&self) -> Option<Instant> {
        self.inputs.get(self.untracked.first()?).map(|input| input.since)
    }

    fn uncount(&mut self, id: InputId, input: &HeldInput) {
        if self.untracked.remove(&id) {
            self.bytes -= input.bytes();
        }
    }

    fn take_if(&mut self, wanted: impl Fn(&HeldInput) -> bool) -> Vec<HeldInput> {
        let taken = Vec::from_iter(self.inputs.extract_if(.., |_, input| wanted(input)));
        taken.iter().for_each(|(id, input)| self.uncount(*id, input));
        taken.into_iter().map(|(_, input)| input).collect()
    }
}

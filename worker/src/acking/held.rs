//! The inputs that a bolt holds past the end of their call.

use std::collections::BTreeMap;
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
}

/// The inputs that one task holds, oldest first.
///
/// Invariant: `bytes` is the size of all `inputs`, and every insert sets `has_grown_since_flush`.
#[derive(Debug, Default)]
pub struct HeldInputs {
    inputs: BTreeMap<InputId, HeldInput>,
    bytes: usize,
    has_grown_since_flush: bool,
}

impl HeldInputs {
    pub fn len(&self) -> usize {
        self.inputs.len()
    }

    pub fn insert(&mut self, id: InputId, input: HeldInput) {
        self.bytes += input.bytes();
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
        self.inputs.remove(&id).inspect(|input| self.bytes -= input.bytes())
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
        self.take_if(|input| input.parents.iter().all(|parent| floors.has_ended(parent.root)));
    }

    /// Forgets the inputs that have been held for `timeout` or are over the memory bound, and
    /// returns how many. This is for topologies without tracking.
    pub fn forget_old(&mut self, now: Instant, timeout: Duration) -> u64 {
        let mut forgotten = 0;
        while let Some((&id, oldest)) = self.inputs.first_key_value()
            && (self.is_overfull() || oldest.since + timeout <= now)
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

    pub fn oldest(&self) -> Option<Instant> {
        self.inputs.values().next().map(|input| input.since)
    }

    fn take_if(&mut self, wanted: impl Fn(&HeldInput) -> bool) -> Vec<HeldInput> {
        let taken = self.inputs.extract_if(.., |_, input| wanted(input));
        taken.map(|(_, input)| input).inspect(|input| self.bytes -= input.bytes()).collect()
    }
}

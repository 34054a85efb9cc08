//! The order of the roots of a task whose tuples reach an upsert.

use std::collections::{BTreeMap, BTreeSet};

use super::root::Root;

/// How many sequence numbers a task may run ahead of its oldest pending root. This bounds what the
/// task keeps here, and what an upserting bolt must remember to recognise a stale replay.
pub const ORDER_SPAN: u64 = 1 << 16;

/// Keeps each complete root until all older ones are complete too. After a change of epoch the
/// older ones are replayed to a bolt that remembers nothing, so the newer ones must follow them.
///
/// Roots are known by the sequence number of their first attempt.
#[derive(Debug, Default)]
pub struct UpsertOrder {
    pending: BTreeSet<u64>,
    completed_early: BTreeMap<u64, Root>,
}

impl UpsertOrder {
    pub fn open(&mut self, first: u64) {
        self.pending.insert(first);
    }

    /// How many roots may be opened if `next` is the next sequence number.
    pub fn room(&self, next: u64) -> usize {
        let oldest = self.pending.first().copied().unwrap_or(next);
        (oldest + ORDER_SPAN).saturating_sub(next) as usize
    }

    pub fn complete(&mut self, root: Root) {
        self.forget(root.first);
        self.completed_early.insert(root.first, root);
    }

    /// Forgets a root that this task will not send again.
    pub fn forget(&mut self, first: u64) {
        self.pending.remove(&first);
    }

    /// Takes a complete root that is older than every pending root.
    pub fn take_retired(&mut self) -> Option<Root> {
        let oldest = self.pending.first().copied().unwrap_or(u64::MAX);
        self.completed_early.first_entry().filter(|it| *it.key() < oldest).map(|it| it.remove())
    }

    /// Takes the complete roots, which count as pending again.
    pub fn reopen(&mut self) -> Vec<Root> {
        self.pending.extend(self.completed_early.keys());
        std::mem::take(&mut self.completed_early).into_values().collect()
    }
}

//! Keeps the state of all of a worker's tasks within `state_memory`, by choosing what to spill.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use crate::undo::Undo;
use crate::{State, StateBackend, StateError, lock};

/// A task may add this many bytes before the budget is checked, even within one call.
const UNCOUNTED_BYTES: u64 = 1 << 20;

/// The memory that all of a worker's state may take, and where the rest goes.
#[derive(Clone, Debug)]
pub struct Budget {
    pub backend: Arc<StateBackend>,
    pub limit: u64,
    /// The limit as an error message gives it, such as `1GiB`.
    pub limit_in_words: Arc<str>,
}

/// The totals of a worker's tasks.
#[derive(Default)]
pub(crate) struct Usage {
    pub spillable: AtomicU64,
    pub pinned: AtomicU64,
    pub disk: AtomicU64,
    pub lookups: AtomicU64,
    pub misses: AtomicU64,
    /// Each task's state, so that a busy task can spill the state of one that is idle.
    pub members: Mutex<Vec<Member>>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub state: Weak<Mutex<State>>,
    pub spillable: Arc<AtomicU64>,
}

/// One task's part of the [`Usage`].
#[derive(Debug, Default)]
pub(crate) struct Share {
    pub spillable: Arc<AtomicU64>,
    pinned: u64,
    disk: u64,
    /// What has happened since the last count.
    pub uncounted_bytes: u64,
    pub lookups: u64,
    pub misses: u64,
    has_overfull_group: bool,
    has_left: bool,
}

impl Budget {
    pub fn unlimited() -> Self {
        Self::new(Arc::default(), u64::MAX)
    }

    pub fn new(backend: Arc<StateBackend>, limit: u64) -> Self {
        Self { backend, limit, limit_in_words: format!("{limit}B").into() }
    }

    /// The cache of blocks has the files' Bloom filters, without which each miss reads every level.
    pub(crate) fn block_cache_bytes(&self) -> u64 {
        self.limit / 3
    }

    /// Whether the state that can spill takes more than is left for it. A quarter of the budget is
    /// always left, or each call would write a tiny file.
    fn is_exceeded(&self) -> bool {
        let Usage { spillable, pinned, disk, .. } = &self.backend.usage;
        let taken = pinned.load(Relaxed) + disk.load(Relaxed).min(self.block_cache_bytes());
        spillable.load(Relaxed) > self.limit.saturating_sub(taken).max(self.limit / 4)
    }

    fn largest_member(&self) -> Option<Member> {
        let members = lock(&self.backend.usage.members);
        members.iter().max_by_key(|member| member.spillable.load(Relaxed)).cloned()
    }
}

impl State {
    /// The memory that the state took at the last count.
    pub fn bytes(&self) -> u64 {
        self.share.spillable.load(Relaxed) + self.share.pinned
    }

    /// The size of the state's local files at the last count.
    pub fn disk_bytes(&self) -> u64 {
        self.share.disk
    }

    pub fn backend(&self) -> &Arc<StateBackend> {
        &self.budget.backend
    }

    /// Stops counting this state against the budget, since its task is being ended.
    pub fn leave_budget(&mut self) {
        self.share.has_left = true;
        self.publish(0, 0);
    }

    /// Brings the worker's totals up to date, spills as much as the budget needs, and [checks](Self::check).
    pub fn check_budget(&mut self) -> Result<(), StateError> {
        if self.recount() {
            self.make_room();
        }
        self.check()
    }

    /// Fails if the state has ever met an error. Whatever was read since that error may be wrong.
    pub fn check(&self) -> Result<(), StateError> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Brings the worker's totals up to date, and returns whether `make_room` has work to do.
    pub fn recount(&mut self) -> bool {
        if self.share.has_left {
            return false;
        }
        let (mut memory, mut disk) = (self.timers.bytes + self.builtin_bytes, 0);
        self.share.has_overfull_group = false;
        for group in &self.groups {
            memory += group.table.memory();
            self.share.has_overfull_group |= group.table.is_overfull();
            if let Some(files) = &group.files {
                disk += files.bytes();
                self.failure = self.failure.take().or_else(|| files.compaction_failure());
            }
        }
        self.publish(memory as u64, disk);
        if self.is_pinned {
            self.failure = self.failure.take().or_else(|| self.pinned_failure());
        }
        self.budget.is_exceeded() || self.share.has_overfull_group
    }

    /// Spills the largest key groups of the worker's largest tasks, until the rest fits.
    pub fn make_room(&mut self) {
        while self.failure.is_none() && self.recount() && self.spill_once() {}
    }

    /// Returns whether anything was spilled.
    fn spill_once(&mut self) -> bool {
        let own = self.share.spillable.load(Relaxed);
        let larger = self.budget.largest_member().filter(|it| it.spillable.load(Relaxed) > own);
        let Some(larger) = larger.filter(|_| !self.share.has_overfull_group) else {
            return self.spill_largest_group();
        };
        // Waiting for the lock could deadlock. A task that holds its lock is about to make room itself.
        let state = larger.state.upgrade();
        let Some(Ok(mut other)) = state.as_deref().map(Mutex::try_lock) else {
            return own >= larger.spillable.load(Relaxed) / 2 && self.spill_largest_group();
        };
        let has_spilled = other.spill_largest_group();
        other.recount();
        // The other task may be idle, and would not notice that it could not write.
        self.failure = self.failure.take().or_else(|| other.failure.clone());
        has_spilled
    }

    /// Keeps memory bounded within one call, which may read or change any number of records.
    #[inline]
    pub(crate) fn bound_memory(&mut self, undo: &mut Undo<'_>, added_bytes: usize) {
        self.share.uncounted_bytes += added_bytes as u64;
        if self.share.uncounted_bytes > UNCOUNTED_BYTES.min(self.budget.limit / 4) {
            if let Some(Err(error)) = undo.as_mut().map(|log| log.spill(&self.budget)) {
                self.fail(error);
            }
            self.check_budget().ok();
        }
    }

    fn pinned_failure(&self) -> Option<StateError> {
        let cause = if self.share.has_overfull_group {
            "one key group has more than 3GiB of state; spread it over more keys".into()
        } else if self.budget.backend.usage.pinned.load(Relaxed) > self.budget.limit {
            format!(
                "the state of its worker's built-ins has passed the budget of {} (`state_memory`). \
                 The last checkpoint is whole: raise that or add workers, and resume",
                self.budget.limit_in_words
            )
        } else {
            return None;
        };
        Some(StateError::Fatal(cause))
    }

    fn publish(&mut self, memory: u64, disk: u64) {
        let (usage, share) = (&self.budget.backend.usage, &mut self.share);
        let (pinned, spillable) = if self.is_pinned { (memory, 0) } else { (0, memory) };
        let growths = [
            (&usage.spillable, spillable.wrapping_sub(share.spillable.swap(spillable, Relaxed))),
            (&usage.pinned, pinned.wrapping_sub(std::mem::replace(&mut share.pinned, pinned))),
            (&usage.disk, disk.wrapping_sub(std::mem::replace(&mut share.disk, disk))),
            (&usage.lookups, std::mem::take(&mut share.lookups)),
            (&usage.misses, std::mem::take(&mut share.misses)),
        ];
        for (total, growth) in growths.into_iter().filter(|(_, growth)| *growth != 0) {
            total.fetch_add(growth, Relaxed);
        }
        share.uncounted_bytes = 0;
    }
}

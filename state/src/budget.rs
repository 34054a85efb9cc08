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
}

/// The totals of a worker's tasks.
#[derive(Default)]
pub(crate) struct Usage {
    pub spillable: AtomicU64,
    /// What built-ins hold in their own types, and how many tasks hold any.
    pub cached: AtomicU64,
    caches: AtomicU64,
    /// What files keep in memory apart from the cache of blocks.
    pub filters: AtomicU64,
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
    /// Set once the built-in has said what its cache takes.
    cached: Option<u64>,
    filters: u64,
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
        Self { backend: Arc::default(), limit: u64::MAX }
    }

    /// The cache of blocks has the files' Bloom filters, without which each miss reads every level.
    pub(crate) fn block_cache_bytes(&self) -> u64 {
        self.limit / 3
    }

    /// Whether tables take more than the caches leave. A quarter of the budget is always left, or
    /// each call would write a tiny file.
    fn must_spill(&self) -> bool {
        let Usage { spillable, cached, filters, disk, .. } = &self.backend.usage;
        let blocks = disk.load(Relaxed).min(self.block_cache_bytes());
        let taken = cached.load(Relaxed) + filters.load(Relaxed) + blocks;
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
        self.share.spillable.load(Relaxed) + self.share.cached.unwrap_or(0)
    }

    /// How much a built-in may hold in its own types, as a write-back cache of its records.
    #[inline]
    pub fn cache_allowance(&self) -> usize {
        let caches = self.budget.backend.usage.caches.load(Relaxed).max(1);
        (self.budget.limit / 3 / caches).try_into().unwrap_or(usize::MAX)
    }

    /// Sets what the built-in's cache takes now.
    pub fn set_cache_bytes(&mut self, bytes: usize) {
        if !self.share.has_left {
            let (usage, old) =
                (&self.budget.backend.usage, self.share.cached.replace(bytes as u64));
            usage.caches.fetch_add(old.is_none().into(), Relaxed);
            usage.cached.fetch_add((bytes as u64).wrapping_sub(old.unwrap_or(0)), Relaxed);
        }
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
        self.publish(0, 0, 0);
        if let Some(bytes) = self.share.cached.take() {
            self.budget.backend.usage.caches.fetch_sub(1, Relaxed);
            self.budget.backend.usage.cached.fetch_sub(bytes, Relaxed);
        }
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
        let (mut memory, mut filters, mut disk) =
            (self.timers.bytes() + self.schedules.bytes(), 0, 0);
        self.share.has_overfull_group = false;
        for group in &self.groups {
            memory += group.table.memory();
            self.share.has_overfull_group |= group.table.is_overfull();
            if let Some(files) = &group.files {
                (filters, disk) = (filters + files.memory(), disk + files.bytes());
                self.failure = self.failure.take().or_else(|| files.compaction_failure());
            }
        }
        self.publish(memory as u64, filters, disk);
        // Mapping each large block costs time, so that begins only when memory gets scarce.
        if self.budget.backend.usage.spillable.load(Relaxed) > self.budget.limit / 4 {
            crate::give_back_large_blocks();
        }
        self.budget.must_spill() || self.share.has_overfull_group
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

    fn publish(&mut self, spillable: u64, filters: u64, disk: u64) {
        let (usage, share) = (&self.budget.backend.usage, &mut self.share);
        let growths = [
            (&usage.spillable, spillable.wrapping_sub(share.spillable.swap(spillable, Relaxed))),
            (&usage.filters, filters.wrapping_sub(std::mem::replace(&mut share.filters, filters))),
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

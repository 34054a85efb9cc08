//! The keyed state and the timers of one task of a stateful bolt.
//!
//! State is filed by key group, so that it can be saved, moved and queried whatever the bolt's
//! language. The host of a user's bolt opens a [`Call`] for each call into the bolt. A built-in
//! reads and writes records of its own design.
//!
//! Each key group has a hash table in memory. When a worker's state passes its [`Budget`], the
//! largest tables spill to files on local disk, and from then on they are caches of those files.

mod allocator;
mod backend;
mod budget;
mod builtin;
mod call;
pub mod clock;
mod collections;
mod error;
mod expiry;
mod files;
pub mod key;
mod layout;
mod lookup;
mod prefetch;
mod query;
mod queue;
mod regroup;
mod schedule;
mod slots;
mod snapshot;
mod sorted_set;
mod spill;
mod stamp;
mod table;
mod timers;
mod undo;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use self::allocator::give_back_large_blocks;
pub use self::backend::{StateBackend, StateMetrics};
pub use self::budget::Budget;
use self::budget::{Member, Share};
pub use self::call::{BatchPrefix, Call, CallInputs, Scope};
pub use self::error::StateError;
use self::expiry::Expiry;
use self::files::GroupFiles;
pub use self::files::{FileSet, RestoredFiles, TableFile};
use self::layout::{NamedState, StateKind, named_states};
pub use self::lookup::{IndexedFiles, IndexedSegment, KeyRecords};
use self::prefetch::ReadTime;
pub use self::query::{Cell, Items, KeyCursor, KeyState};
use self::schedule::Schedules;
pub use self::schedule::UNSCHEDULED;
pub use self::snapshot::{FilesSnapshot, GroupSize, Segment};
pub use self::stamp::{EventOrder, Lineage, Stamp};
use self::table::Table;
use self::timers::Timers;
pub use self::timers::{Fired, TimerDomain};

/// The key group under which snapshots file the state that all tasks share.
pub const SHARED_GROUP: u32 = u32::MAX;

/// The key of shared state, and of a bolt that is grouped by `global`.
const NO_KEY: &[u8] = &[0x90];

/// A handle to a task's state, which the engine and the bolt both hold. Another task of the worker
/// may spill the state whenever nobody has it locked.
#[derive(Clone, Debug)]
pub struct TaskState(Arc<Mutex<State>>);

impl TaskState {
    pub fn new(state: State) -> Self {
        let (backend, spillable) = (state.backend().clone(), state.share.spillable.clone());
        let (state, mut members) = (Arc::new(Mutex::new(state)), lock(&backend.usage.members));
        members.retain(|member| member.state.strong_count() > 0);
        members.push(Member { state: Arc::downgrade(&state), spillable });
        Self(state)
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

#[derive(Debug, Default)]
struct Group {
    table: Table,
    /// Present once the group has spilled.
    files: Option<Arc<GroupFiles>>,
    /// Whether the group has spilled since the last snapshot, which makes its earlier segments obsolete.
    has_spilled: bool,
    expiry: Expiry,
}

#[derive(Debug)]
pub struct State {
    /// This task's key groups from `first_group` on, and last the group of shared state.
    groups: Vec<Group>,
    first_group: u32,
    key_groups: u32,
    timers: Timers,
    schedules: Schedules,
    /// The next group to search for expired state.
    sweep_from: usize,
    /// How many records have spilled since the last such search.
    spilled_records: usize,
    budget: Budget,
    share: Share,
    read_time: ReadTime,
    /// The first error, after which the task must not go on.
    failure: Option<StateError>,
    /// A reusable buffer for the head record that is being rewritten.
    head: Vec<u8>,
    /// A reusable buffer for the key of a built-in's record.
    record_name: Vec<u8>,
    /// The key that `index_of_key` was last asked about, and the index of its group.
    last_key: (Vec<u8>, Option<usize>),
}

impl State {
    /// Creates empty state for the key groups that `fields` grouping sends to `task`.
    pub fn new(task: u32, tasks: u32, key_groups: u32, budget: Budget) -> Self {
        let owner = |group: &u32| crate::key::owner_of(*group, key_groups, tasks);
        let first_group = (0..key_groups).take_while(|group| owner(group) < task).count() as u32;
        let owned = (first_group..key_groups).take_while(|group| owner(group) == task).count();
        Self::of_groups(first_group..first_group + owned as u32, key_groups, budget)
    }

    /// Creates empty state for these groups out of `key_groups`.
    pub fn of_groups(groups: Range<u32>, key_groups: u32, budget: Budget) -> Self {
        Self {
            groups: std::iter::repeat_with(Group::default).take(groups.len() + 1).collect(),
            first_group: groups.start,
            key_groups,
            timers: Timers::default(),
            schedules: Schedules::default(),
            sweep_from: 0,
            spilled_records: 0,
            budget,
            share: Share::default(),
            read_time: ReadTime::default(),
            failure: None,
            head: Vec::new(),
            record_name: Vec::new(),
            last_key: (Vec::new(), None),
        }
    }

    /// How many key groups the whole bolt has.
    pub fn key_groups(&self) -> u32 {
        self.key_groups
    }

    pub fn has_group(&self, group: u32) -> bool {
        self.index_of(group).is_some()
    }

    fn shared_index(&self) -> usize {
        self.groups.len() - 1
    }

    fn index_of(&self, group: u32) -> Option<usize> {
        if group == SHARED_GROUP {
            return Some(self.shared_index());
        }
        Some(group.checked_sub(self.first_group)? as usize).filter(|it| *it < self.shared_index())
    }

    /// The index of a key's group. A key that another task owns fails the state.
    #[inline]
    fn index_of_key(&mut self, key: &[u8]) -> usize {
        // A built-in uses several records of one key in a row.
        if let (last, Some(index)) = &self.last_key
            && table::is_same(last, key)
        {
            return *index;
        }
        key.clone_into(&mut self.last_key.0);
        self.last_key.1 = self.index_of(self.group_of(key));
        self.last_key.1.unwrap_or_else(|| {
            let cause = || StateError::Fatal("it was sent a key that another task owns".into());
            self.failure.get_or_insert_with(cause);
            self.shared_index()
        })
    }

    /// Writes a record, or removes it if `value` is `None`. Except when a snapshot is loaded, records
    /// are added and removed only here, which keeps the index of timers right.
    #[inline]
    fn set(&mut self, group: usize, record: &[u8], value: Option<&[u8]>) {
        match value {
            Some(value) => self.groups[group].table.put(record, value),
            None => self.groups[group].table.remove(record),
        }
        self.timers.index(record, value);
    }

    /// Finds a named state, whether or not it has expired.
    #[inline]
    fn find_named(
        &mut self,
        group: usize,
        key: &[u8],
        name: &[u8],
        kind: StateKind,
    ) -> Option<NamedState<'_>> {
        named_states(self.get(group, key)?).find(|it| it.kind == kind && it.name == name)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.leave_budget();
    }
}

#[inline]
fn earlier(one: Option<i64>, other: Option<i64>) -> Option<i64> {
    one.zip(other).map(|(one, other)| one.min(other)).or(one).or(other)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

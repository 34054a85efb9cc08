//! The keyed state and the timers of one task of a stateful bolt.
//!
//! State is filed by key group, so that it can be saved, moved and queried whatever the bolt's
//! language. The host of a user's bolt opens a [`Call`] for each call into the bolt. A built-in
//! keeps its state in types of its own, and writes records before each snapshot.

mod builtin;
mod call;
mod collections;
pub mod key;
mod layout;
mod query;
mod slots;
mod snapshot;
mod stamp;
mod table;
mod timers;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gale_tuple::Time;

pub use self::call::{BatchPrefix, Call, CallInputs, Scope};
use self::layout::{NamedState, StateKind, named_states};
pub use self::query::KeyState;
pub use self::snapshot::{GroupSize, Segment};
pub use self::stamp::{EventOrder, Lineage, Stamp};
use self::table::Table;
pub use self::timers::{Fired, TimerDomain};
use self::timers::{Timer, Timers};

/// The key group under which snapshots file the state that all tasks share.
pub const SHARED_GROUP: u32 = u32::MAX;

/// The key of shared state, and of a bolt that is grouped by `global`.
const NO_KEY: &[u8] = &[0x90];

/// The memory that all of a worker's state may take.
#[derive(Clone, Debug)]
pub struct Budget {
    pub used: Arc<AtomicU64>,
    pub limit: u64,
    /// The limit as an error message gives it, such as `1GiB`.
    pub limit_in_words: Arc<str>,
}

impl Budget {
    pub fn unlimited() -> Self {
        Self { used: Arc::default(), limit: u64::MAX, limit_in_words: "".into() }
    }
}

/// A handle to a task's state, which the engine and the bolt both hold. They never use it at the
/// same time.
#[derive(Clone, Debug)]
pub struct TaskState(Arc<Mutex<State>>);

impl TaskState {
    pub fn new(state: State) -> Self {
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
struct Group {
    table: Table,
    /// No named state in the group expires before this time.
    next_expiry: Option<i64>,
}

#[derive(Debug)]
pub struct State {
    /// This task's key groups from `first_group` on, and last the group of shared state.
    groups: Vec<Group>,
    first_group: u32,
    key_groups: u32,
    timers: Timers,
    builtin_bytes: usize,
    /// The next group to search for expired state.
    sweep_from: usize,
    budget: Budget,
    /// This task's part of what the budget counts.
    counted: u64,
    /// Set for good once the budget has been exceeded.
    is_over_budget: bool,
    /// A reusable buffer for the head record that is being rewritten.
    head: Vec<u8>,
}

impl State {
    /// Creates empty state for the key groups that `fields` grouping sends to `task`.
    pub fn new(task: u32, tasks: u32, key_groups: u32, budget: Budget) -> Self {
        let owner = |group: &u32| crate::key::owner_of(*group, key_groups, tasks);
        let first_group = (0..key_groups).take_while(|group| owner(group) < task).count() as u32;
        let owned = (first_group..key_groups).take_while(|group| owner(group) == task).count();
        Self {
            groups: std::iter::repeat_with(Group::default).take(owned + 1).collect(),
            first_group,
            key_groups,
            timers: Timers::default(),
            builtin_bytes: 0,
            sweep_from: 0,
            budget,
            counted: 0,
            is_over_budget: false,
            head: Vec::new(),
        }
    }

    pub fn has_group(&self, group: u32) -> bool {
        self.index_of(group).is_some()
    }

    /// The memory that the state took at the last `check_budget`.
    pub fn bytes(&self) -> u64 {
        self.counted
    }

    /// Stops counting this state against the budget, since its task is being ended.
    pub fn leave_budget(&mut self) {
        std::mem::take(&mut self.budget.used).fetch_sub(std::mem::take(&mut self.counted), Relaxed);
    }

    /// Brings the worker's total up to date, and fails if the total has ever exceeded the budget.
    pub fn check_budget(&mut self) -> Result<(), String> {
        let tables = self.groups.iter().map(|group| group.table.memory());
        let bytes = (tables.sum::<usize>() + self.timers.bytes + self.builtin_bytes) as u64;
        let growth = bytes.wrapping_sub(std::mem::replace(&mut self.counted, bytes));
        let used = self.budget.used.fetch_add(growth, Relaxed).wrapping_add(growth);
        self.is_over_budget |= used > self.budget.limit;
        if self.groups.iter().any(|group| group.table.is_overfull()) {
            return Err(
                "one key group has more than 3GiB of state; spread it over more keys".into()
            );
        }
        if !self.is_over_budget {
            return Ok(());
        }
        Err(format!(
            "its worker's state has passed the budget of {} (`state_memory`). The last checkpoint \
             is whole: raise that or add workers, and resume",
            self.budget.limit_in_words
        ))
    }

    /// Removes expired state from some key groups, a different few each time. Until it is removed,
    /// expired state is only hidden.
    pub fn expire(&mut self, now: Time) {
        const RECORDS: usize = 100_000;
        let mut scanned = 0;
        for _ in 0..self.groups.len() {
            let index = self.sweep_from;
            self.sweep_from = (index + 1) % self.groups.len();
            let group = &mut self.groups[index];
            if group.next_expiry.is_none_or(|next| next > now.0) {
                continue;
            }
            scanned += group.table.len();
            for (key, name, kind) in group.take_expired(now) {
                self.clear(&mut None, index, &key, &name, kind);
            }
            if scanned >= RECORDS {
                break;
            }
        }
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

    /// Writes a record, or removes it if `value` is `None`. Except when a snapshot is loaded, records
    /// are added and removed only here, which keeps the index of timers right.
    #[inline]
    fn set(&mut self, group: usize, record: &[u8], value: Option<&[u8]>) {
        match value {
            Some(value) => self.groups[group].table.put(record, value),
            None => self.groups[group].table.remove(record),
        }
        if let Some((clock, key, due)) = layout::as_timer(record) {
            self.timers.index(Timer { clock, due, group, key: key.into() }, value.is_some());
        }
    }

    /// Finds a named state, whether or not it has expired.
    #[inline]
    fn find_named(
        &self,
        group: usize,
        key: &[u8],
        name: &[u8],
        kind: StateKind,
    ) -> Option<NamedState<'_>> {
        named_states(self.groups[group].table.get(key)?)
            .find(|it| it.kind == kind && it.name == name)
    }
}

impl Group {
    /// The key, the name and the kind of each named state that has expired.
    fn take_expired(&mut self, now: Time) -> Vec<(Vec<u8>, Vec<u8>, StateKind)> {
        let (mut expired, mut next) = (Vec::new(), None);
        for (key, head) in self.table.entries().filter(|(record, _)| layout::is_head(record)) {
            for named in named_states(head) {
                match named.is_live(now) {
                    true => next = earlier(next, named.expires),
                    false => expired.push((key.into(), named.name.into(), named.kind)),
                }
            }
        }
        self.next_expiry = next;
        expired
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

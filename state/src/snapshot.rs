//! Snapshots of state for checkpoints, whole or incremental, and restoring from them.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::{self, named_states};
use super::{Group, SHARED_GROUP, State, Timer, earlier};

/// What one key group would take in a snapshot.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupSize {
    pub whole: usize,
    pub changes: usize,
}

/// One key group in a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub group: u32,
    /// Whether the segment stands alone, or has only the changes since the last snapshot.
    pub is_whole: bool,
    pub records: Vec<u8>,
}

impl State {
    /// The size of each key group. Only the task that `keeps_shared` writes shared state.
    pub fn snapshot_sizes(&self, keeps_shared: bool) -> BTreeMap<u32, GroupSize> {
        let ids = self.key_group_range().chain(keeps_shared.then_some(SHARED_GROUP));
        let size = |Group { table, .. }: &Group| GroupSize {
            whole: table.live_bytes(),
            changes: table.changed_bytes(),
        };
        ids.zip(self.groups.iter().map(size)).collect()
    }

    /// Takes what has changed since the last snapshot. A group is written whole if it is `wanted`,
    /// or if that takes no more room than its changes.
    pub fn snapshot(&mut self, wanted: &BTreeSet<u32>, keeps_shared: bool) -> Vec<Segment> {
        let (ids, mut segments) = (self.key_group_range().chain([SHARED_GROUP]), Vec::new());
        for (group, Group { table, .. }) in ids.zip(&mut self.groups) {
            let (live, changed) = (table.live_bytes(), table.changed_bytes());
            if group == SHARED_GROUP && !keeps_shared {
                table.take_changes();
            } else if wanted.contains(&group) || (changed > 0 && changed >= live) {
                segments.push(Segment { group, is_whole: true, records: table.take_whole() });
            } else if changed > 0 {
                segments.push(Segment { group, is_whole: false, records: table.take_changes() });
            }
        }
        segments
    }

    /// Loads one segment. A group's segments must come in the order in which they were made. Call
    /// `loaded` after the last.
    pub fn load(&mut self, group: u32, records: &[u8]) -> Result<(), String> {
        let Some(index) = self.index_of(group) else { return Ok(()) };
        self.groups[index].table.load(records).ok_or("its records are malformed".into())
    }

    /// Rebuilds the index of timers and each group's next expiry, once every segment is loaded.
    pub fn loaded(&mut self) {
        let mut timers = Vec::new();
        for (index, group) in self.groups.iter_mut().enumerate() {
            for (record, value) in group.table.entries() {
                if let Some((clock, key, due)) = layout::as_timer(record) {
                    timers.push(Timer { clock, due, group: index, key: key.into() });
                } else if layout::is_head(record) {
                    let expiries = named_states(value).map(|named| named.expires);
                    group.next_expiry = expiries.fold(group.next_expiry, earlier);
                }
            }
        }
        timers.into_iter().for_each(|timer| self.timers.index(timer, true));
    }
}

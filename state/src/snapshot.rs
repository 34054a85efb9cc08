//! Snapshots of state for checkpoints, whole or incremental, and restoring from them.
//!
//! A key group's snapshot is its files, if it has spilled, and the segments of its table since then.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Group, SHARED_GROUP, State, earlier, layout};
use crate::StateError;
use crate::files::{FileSet, GroupFiles, RestoredFiles};

/// What one key group would take in a snapshot.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupSize {
    pub whole: usize,
    pub changes: usize,
    /// The size of the group's files, which neither of the others counts.
    pub file_bytes: usize,
}

/// One key group's table in a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub group: u32,
    /// Whether the segment replaces the earlier ones, or has only the changes since the last snapshot.
    pub is_whole: bool,
    pub records: Vec<u8>,
}

/// One key group's files in a snapshot.
#[derive(Clone)]
pub struct FilesSnapshot {
    pub group: u32,
    pub files: Arc<FileSet>,
    /// Nothing in the files expires before this time.
    pub next_expiry: Option<i64>,
}

impl State {
    /// The size of each key group. Only the task that `keeps_shared` writes shared state.
    pub fn snapshot_sizes(&self, keeps_shared: bool) -> BTreeMap<u32, GroupSize> {
        let size = |Group { table, files, .. }: &Group| GroupSize {
            whole: table.whole_bytes(),
            changes: table.changed_bytes(),
            file_bytes: files.as_ref().map_or(0, |files| files.bytes() as usize),
        };
        self.saved_groups(keeps_shared).map(|(id, group)| (id, size(group))).collect()
    }

    /// Takes what has changed since the last snapshot. A group is written whole if it is `wanted`,
    /// if it has spilled meanwhile, or if that takes no more room than its changes.
    pub fn snapshot(&mut self, wanted: &BTreeSet<u32>, keeps_shared: bool) -> Vec<Segment> {
        let (ids, mut segments) = (self.key_group_range().chain([SHARED_GROUP]), Vec::new());
        for (group, Group { table, has_spilled, .. }) in ids.zip(&mut self.groups) {
            let (whole, changed) = (table.whole_bytes(), table.changed_bytes());
            let is_wanted = std::mem::take(has_spilled) || wanted.contains(&group);
            if group == SHARED_GROUP && !keeps_shared {
                table.take_changes();
            } else if is_wanted || (changed > 0 && changed >= whole) {
                segments.push(Segment { group, is_whole: true, records: table.take_whole() });
            } else if changed > 0 {
                segments.push(Segment { group, is_whole: false, records: table.take_changes() });
            }
        }
        segments
    }

    /// The files that the segments of a snapshot lie on. Call this under the same lock as `snapshot`.
    pub fn snapshot_files(&self, keeps_shared: bool) -> Vec<FilesSnapshot> {
        let files = self.saved_groups(keeps_shared).filter_map(|(group, it)| {
            let (files, next_expiry) = (it.files.as_ref()?.latest(), it.expiry.in_files);
            Some(FilesSnapshot { group, files, next_expiry })
        });
        files.collect()
    }

    fn saved_groups(&self, keeps_shared: bool) -> impl Iterator<Item = (u32, &Group)> {
        self.key_group_range().chain(keeps_shared.then_some(SHARED_GROUP)).zip(&self.groups)
    }

    /// Opens a group's files, before any of its segments is loaded. They may also replace files with
    /// the same records. Returns the files as they are now.
    pub fn load_files(
        &mut self,
        group: u32,
        restored: RestoredFiles,
        manifest: &[u8],
        next_expiry: Option<i64>,
    ) -> Result<Arc<FileSet>, StateError> {
        let files = GroupFiles::restore(restored, manifest, &self.budget);
        let files = files.map_err(|error| self.budget.backend.error(error))?;
        if let Some(index) = self.index_of(group) {
            let group = &mut self.groups[index];
            if group.files.replace(files.clone()).is_none() {
                group.table.clear_for_files();
            }
            group.expiry.in_files = next_expiry;
            self.restore_queues(index);
        }
        self.check().map(|()| files.latest())
    }

    /// Loads one segment. A group's segments must come in the order in which they were made.
    pub fn load(&mut self, group: u32, records: &[u8]) -> Result<(), String> {
        let Some(index) = self.index_of(group) else { return Ok(()) };
        let Group { table, expiry, .. } = &mut self.groups[index];
        let loaded = table.load(records, layout::upgrade, |table, record, value| {
            self.timers.index(record, value);
            self.schedules.index(table, record, value);
            let first = layout::first_expiry(record, value.unwrap_or_default());
            expiry.in_table = earlier(expiry.in_table, first);
        });
        loaded.ok_or("its records are malformed".into())
    }

    /// Whether a group has spilled since the last snapshot, or else since it was loaded.
    pub fn has_spilled(&self, group: u32) -> bool {
        self.index_of(group).is_some_and(|index| self.groups[index].has_spilled)
    }

    /// Forgets what has been loaded of a group. The state must have been used for nothing else.
    pub fn unload(&mut self, group: u32) {
        let Some(index) = self.index_of(group) else { return };
        let Group { table, .. } = std::mem::take(&mut self.groups[index]);
        self.timers.evict(index, &table);
        self.schedules.evict(index, &table);
        self.restore_queues(index);
    }

    fn restore_queues(&mut self, index: usize) {
        let files = self.groups[index].files.as_deref();
        let restored = self.timers.restore(index, files).and(self.schedules.restore(index, files));
        restored.unwrap_or_else(|error| self.fail(error));
    }
}

//! Snapshots of state for checkpoints, whole or incremental, and restoring from them.
//!
//! A key group's snapshot is its files, if it has spilled, and the segments of its table since then.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::layout::{self, named_states};
use super::{Group, SHARED_GROUP, State, earlier};
use crate::StateError;
use crate::files::{FileSet, GroupFiles, RestoredFiles};

/// What one key group would take in a snapshot.
#[derive(Clone, Copy, Debug, Default)]
pub struct GroupSize {
    pub whole: usize,
    pub changes: usize,
    /// The size of the group's files, which neither of the others counts.
    pub filed: usize,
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
            filed: files.as_ref().map_or(0, |files| files.bytes() as usize),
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

    /// Opens a group's files, before any of its segments is loaded. Returns the files as they are now.
    pub fn load_files(
        &mut self,
        group: u32,
        restored: RestoredFiles,
        manifest: &[u8],
        next_expiry: Option<i64>,
    ) -> Result<Arc<FileSet>, StateError> {
        let files = GroupFiles::restore(restored, manifest, &self.budget);
        let files = files.map_err(|error| self.budget.backend.error(error))?;
        if let Some(group) = self.index_of(group).map(|index| &mut self.groups[index]) {
            group.table.clear_for_files();
            (group.files, group.expiry.in_files) = (Some(files.clone()), next_expiry);
        }
        Ok(files.latest())
    }

    /// Loads one segment. A group's segments must come in the order in which they were made. Call
    /// `loaded` after the last.
    pub fn load(&mut self, group: u32, records: &[u8]) -> Result<(), String> {
        let Some(index) = self.index_of(group) else { return Ok(()) };
        let loaded = self.groups[index].table.load(records, layout::upgrade);
        loaded.ok_or("its records are malformed".into())
    }

    /// Rebuilds the queues of timers and schedules, and each group's next expiry, once every segment is loaded.
    pub fn loaded(&mut self) -> Result<(), StateError> {
        for index in 0..self.groups.len() {
            if let Some(files) = &self.groups[index].files
                && let Err(error) =
                    self.timers.restore(index, files).and(self.schedules.restore(index, files))
            {
                self.fail(error);
            }
            let Group { table, expiry, .. } = &mut self.groups[index];
            for (record, value) in table.entries() {
                self.timers.index(record, Some(value));
                self.schedules.index(record, value);
                if layout::is_head(record) {
                    let expiries = named_states(value).map(|named| named.expires);
                    expiry.in_table = expiries.fold(expiry.in_table, earlier);
                }
            }
            // A queue may take more memory than the records in it.
            let has_queued = self.timers.bytes() + self.schedules.bytes() > 0;
            if has_queued && !self.groups[index].table.is_empty() && self.recount() {
                self.spill(index);
            }
        }
        self.check_budget()
    }
}

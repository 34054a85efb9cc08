//! State on its way to storage, and back.

use std::collections::BTreeSet;

use super::cells::{self, cells_of};
use super::{Group, SHARED_GROUP, State, Timer, earlier};

/// How much a snapshot copies beyond what has changed, since the task waits meanwhile.
const REWRITE_BYTES: usize = 8 << 20;

/// One key group in a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub group: u32,
    /// Whether it stands alone, or has only the changes since the last.
    pub is_whole: bool,
    pub records: Vec<u8>,
}

impl State {
    /// What has changed since the last one. A few groups are written whole: those whose changes
    /// have piled up, and those that are `wanted`. Only the task that `keeps_shared` writes that.
    pub fn snapshot(&mut self, wanted: &BTreeSet<u32>, keeps_shared: bool) -> Vec<Segment> {
        let (shared, mut rewritten, mut segments) = (self.shared_index(), 0, Vec::new());
        for (index, Group { table, stored_bytes, .. }) in self.groups.iter_mut().enumerate() {
            let group =
                if index == shared { SHARED_GROUP } else { self.first_group + index as u32 };
            let (live, changed) = (table.live_bytes(), table.changed_bytes());
            if index == shared && !keeps_shared {
                table.take_changes();
                continue;
            }
            let has_piled_up = changed > 0 && *stored_bytes + changed > 2 * live;
            let is_whole = (changed > 0 && changed >= live)
                || ((has_piled_up || wanted.contains(&group)) && rewritten < REWRITE_BYTES);
            if is_whole {
                (rewritten, *stored_bytes) = (rewritten + live.saturating_sub(changed), live);
                segments.push(Segment { group, is_whole, records: table.take_whole() });
            } else if changed > 0 {
                *stored_bytes += changed;
                segments.push(Segment { group, is_whole, records: table.take_changes() });
            }
        }
        segments
    }

    /// Takes the segments of a group in the order in which they were made. Call `loaded` after all.
    pub fn load(&mut self, group: u32, records: &[u8]) -> Result<(), String> {
        let Some(index) = self.index_of(group) else { return Ok(()) };
        self.groups[index].stored_bytes += records.len();
        self.groups[index].table.load(records).ok_or("its records are malformed".into())
    }

    pub fn loaded(&mut self) {
        let mut timers = Vec::new();
        for (index, group) in self.groups.iter_mut().enumerate() {
            for (record, value) in group.table.entries() {
                if let Some((clock, key, due)) = cells::as_timer(record) {
                    timers.push(Timer { clock, due, group: index, key: key.into() });
                } else if cells::is_head(record) {
                    let expiries = cells_of(value).map(|cell| cell.expires);
                    group.next_expiry = expiries.fold(group.next_expiry, earlier);
                }
            }
        }
        timers.into_iter().for_each(|timer| self.timers.index(timer, true));
    }
}

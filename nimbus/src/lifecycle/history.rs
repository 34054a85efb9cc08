//! A topology's earlier versions and older checkpoints, and which of them to keep.

use std::collections::{BTreeMap, BTreeSet};

use gale_proto::{
    BlobName, Checkpoint, CheckpointSummary, Definition, KeptCheckpoint, VersionRecord,
    VersionSummary,
};
use prost::Message;

use super::position_blobs::blobs_of_positions;
use crate::versions::{as_written, differences};

const SECOND: u64 = 1_000_000;

/// How many microseconds lie at least between two kept checkpoints: while input comes, and if it has
/// just stopped.
const BUSY_GAP: u64 = 5 * SECOND;
const RESTING_GAP: u64 = SECOND;

/// A checkpoint is not thinned out before this age, so that someone can pick it from a list.
const YOUNG: u64 = 60 * SECOND;

const MAX_CHECKPOINTS: usize = 64;
const MAX_VERSIONS: usize = 20;

/// The most that either list may take in Nimbus's store.
const MAX_BYTES: usize = 4 << 20;

/// Names an entry of the history in Nimbus's store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EntryId {
    Checkpoint(u64),
    Version(u64),
}

#[derive(Clone, Debug, Default)]
pub struct History {
    /// Each with the blobs of its positions.
    checkpoints: BTreeMap<u64, (KeptCheckpoint, BTreeSet<BlobName>)>,
    versions: BTreeMap<u64, VersionRecord>,
    /// The entries that have yet to be stored, or to be deleted from the store.
    changed: BTreeSet<EntryId>,
    /// Goes up whenever a checkpoint is dropped.
    pub revision: u64,
    /// The storage that only the kept checkpoints need, when that was last looked at.
    pub bytes: u64,
}

impl History {
    pub fn load(checkpoints: Vec<KeptCheckpoint>, versions: Vec<VersionRecord>) -> Self {
        let mut history = Self {
            versions: versions.into_iter().map(|it| (it.number, it)).collect(),
            ..Self::default()
        };
        checkpoints.into_iter().for_each(|kept| history.keep(kept));
        Self { changed: BTreeSet::new(), ..history }
    }

    pub fn take_changed(&mut self) -> BTreeSet<EntryId> {
        std::mem::take(&mut self.changed)
    }

    pub fn ids(&self) -> impl Iterator<Item = EntryId> {
        let checkpoints = self.checkpoints.keys().copied().map(EntryId::Checkpoint);
        checkpoints.chain(self.versions.keys().copied().map(EntryId::Version))
    }

    pub fn checkpoint(&self, id: u64) -> Option<&KeptCheckpoint> {
        self.checkpoints.get(&id).map(|(kept, _)| kept)
    }

    /// Oldest first.
    pub fn checkpoints(&self) -> impl DoubleEndedIterator<Item = &Checkpoint> {
        self.checkpoints.values().filter_map(|(kept, _)| kept.checkpoint.as_ref())
    }

    pub fn position_blobs(&self) -> impl Iterator<Item = BlobName> {
        self.checkpoints.values().flat_map(|(_, blobs)| blobs).copied()
    }

    pub fn version(&self, number: u64) -> Option<&VersionRecord> {
        self.versions.get(&number)
    }

    /// Oldest first.
    pub fn versions(&self) -> impl DoubleEndedIterator<Item = &VersionRecord> {
        self.versions.values()
    }

    /// The number of the latest version, or 0.
    pub fn latest_version(&self) -> u64 {
        self.versions.keys().next_back().copied().unwrap_or(0)
    }

    pub fn summary_of(&self, id: u64) -> Option<CheckpointSummary> {
        let KeptCheckpoint { checkpoint, version, before, .. } = self.checkpoint(id)?;
        Some(CheckpointSummary {
            id,
            time: checkpoint.as_ref()?.time,
            version: *version,
            before: before.clone(),
        })
    }

    pub fn summary(&self) -> gale_proto::History {
        let version = |it: &VersionRecord| VersionSummary {
            number: it.number,
            time: it.time,
            changes: it.changes.clone(),
        };
        gale_proto::History {
            versions: self.versions().map(version).collect(),
            checkpoints: self.checkpoints.keys().filter_map(|id| self.summary_of(*id)).collect(),
            bytes: self.bytes,
        }
    }

    pub fn is_new_version(&self, definition: &Definition) -> bool {
        let latest = self.versions().next_back().and_then(|it| it.definition.as_ref());
        latest.is_none_or(|latest| as_written(latest) != as_written(definition))
    }

    pub fn add_version(&mut self, definition: &Definition, time: u64) {
        let known = || self.versions().filter_map(|it| Some((it.number, it.definition.as_ref()?)));
        let same = known().rfind(|(_, it)| as_written(it) == as_written(definition));
        let mut changes =
            Vec::from_iter(same.map(|(number, _)| format!("back to version {number}")));
        changes.extend(
            known().next_back().into_iter().flat_map(|(_, last)| differences(last, definition)),
        );
        let definition =
            Some(Definition { dropped: Vec::new(), evolved: Vec::new(), ..definition.clone() });
        let number = self.latest_version() + 1;
        self.versions.insert(number, VersionRecord { number, time, definition, changes });
        self.changed.insert(EntryId::Version(number));
        while self.versions.len() > MAX_VERSIONS
            || self.versions().map(Message::encoded_len).sum::<usize>() > MAX_BYTES
        {
            self.changed
                .extend(self.versions.pop_first().map(|(number, _)| EntryId::Version(number)));
        }
    }

    /// Whether a checkpoint that was taken at `time` is far enough from the last kept one.
    pub fn is_due(&self, time: u64, is_resting: bool) -> bool {
        let gap = if is_resting { RESTING_GAP } else { BUSY_GAP };
        self.checkpoints().next_back().is_none_or(|last| time.abs_diff(last.time) >= gap)
    }

    pub fn newest(&self) -> Option<&KeptCheckpoint> {
        self.checkpoints.values().next_back().map(|(kept, _)| kept)
    }

    pub fn keep(&mut self, kept: KeptCheckpoint) {
        let Some(id) = kept.checkpoint.as_ref().map(|it| it.id) else { return };
        let blobs = blobs_of_positions(&kept.positions);
        self.checkpoints.insert(id, (kept, blobs));
        self.changed.insert(EntryId::Checkpoint(id));
    }

    /// Calls `change` on each kept checkpoint, and stores those that it changes.
    pub fn change_all(&mut self, change: impl Fn(&mut KeptCheckpoint)) {
        for (id, (kept, _)) in &mut self.checkpoints {
            let before = kept.clone();
            change(kept);
            self.changed.extend((*kept != before).then_some(EntryId::Checkpoint(*id)));
        }
    }

    /// Drops the checkpoints that are older than `span` microseconds, and thins the others so that no gap
    /// is longer than its own age or than an eighth of `span`. Those `in_use` stay in any case, and so
    /// do those before a version or a rewind while there is room.
    pub fn thin(&mut self, span: u64, in_use: &[u64], now: u64) {
        let age = |time: u64| now.saturating_sub(time);
        let expired =
            self.checkpoints().filter(|it| age(it.time) >= span && !in_use.contains(&it.id));
        Vec::from_iter(expired.map(|it| it.id)).into_iter().for_each(|id| self.drop_checkpoint(id));
        loop {
            let all = Vec::from_iter(self.checkpoints().map(|it| (it.id, it.time)));
            let marked = self.checkpoints.iter().rev().filter(|(_, (it, _))| !it.before.is_empty());
            let pinned = Vec::from_iter(marked.map(|(id, _)| id).take(MAX_VERSIONS));
            let bytes: usize = self.checkpoints.values().map(|(it, _)| it.encoded_len()).sum();
            let is_full = all.len() > MAX_CHECKPOINTS || bytes > MAX_BYTES;
            let gaps = all.array_windows().filter_map(|&[(_, before), (id, time), (_, after)]| {
                let may_go = !in_use.contains(&id)
                    && !pinned.contains(&&id)
                    && (is_full || age(time) >= YOUNG);
                let allowed = age(after).min(span / 8).max(1);
                may_go.then(|| (after.saturating_sub(before) as f64 / allowed as f64, id))
            });
            let narrowest = gaps
                .min_by(|a, b| a.0.total_cmp(&b.0))
                .filter(|(share, _)| is_full || *share <= 1.0);
            let oldest = all.iter().map(|(id, _)| *id).find(|id| is_full && !in_use.contains(id));
            let Some(id) = narrowest.map(|(_, id)| id).or(oldest) else { return };
            self.drop_checkpoint(id);
        }
    }

    fn drop_checkpoint(&mut self, id: u64) {
        self.checkpoints.remove(&id);
        self.changed.insert(EntryId::Checkpoint(id));
        self.revision += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: u64 = 3600 * SECOND;

    #[test]
    fn for_days_it_keeps_few_checkpoints_with_none_far_from_any_time() {
        let mut history = History::default();
        for now in (0..50 * HOUR).step_by(BUSY_GAP as usize) {
            let checkpoint = Some(Checkpoint { id: now, time: now, ..Checkpoint::default() });
            let before = if now % (7 * HOUR) == 0 { "version" } else { "" }.into();
            history.keep(KeptCheckpoint { checkpoint, before, ..KeptCheckpoint::default() });
            history.thin(24 * HOUR, &[], now);
            let times = Vec::from_iter(history.checkpoints().map(|it| it.time));
            assert!(times.len() < 56 && now - times[0] < 24 * HOUR, "{}", times.len());
            assert!(now - times[0] >= now.min(21 * HOUR));
            for [older, newer] in times.array_windows() {
                assert!(newer - older <= (now - newer).clamp(BUSY_GAP, 3 * HOUR));
            }
            assert!(history.checkpoint(now - now % (7 * HOUR)).is_some());
        }
    }

    #[test]
    fn a_flood_of_updates_stays_within_the_bound_and_spares_what_is_in_use() {
        let mut history = History::default();
        for id in 0..500 {
            let checkpoint = Some(Checkpoint { id, time: id, ..Checkpoint::default() });
            history.keep(KeptCheckpoint {
                checkpoint,
                before: "version".into(),
                ..KeptCheckpoint::default()
            });
            history.thin(HOUR, &[3], id);
            assert!(history.checkpoints().count() <= MAX_CHECKPOINTS);
        }
        assert!([3, 480, 499].iter().all(|id| history.checkpoint(*id).is_some()));
    }
}

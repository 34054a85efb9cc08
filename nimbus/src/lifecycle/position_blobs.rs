//! Which of the blobs that spouts keep beside their positions are still needed.

use std::collections::{BTreeMap, BTreeSet};

use gale_operator::position_blobs;
use gale_proto::{BlobName, Positions};

use super::Lifecycle;

/// The blobs that these spouts' positions list.
pub fn blobs_of_positions(all: &BTreeMap<String, Positions>) -> BTreeSet<BlobName> {
    let positions = all.values().flat_map(|spout| spout.splits.values());
    let names = positions.flat_map(|position| position_blobs(position));
    names.filter_map(|name| name.parse().ok()).filter(BlobName::is_of_position).collect()
}

impl Lifecycle {
    /// The blobs of all positions that a task may yet be started from.
    pub fn position_blobs(&self) -> BTreeSet<BlobName> {
        self.present_position_blobs().into_iter().chain(self.history.position_blobs()).collect()
    }

    /// Like `position_blobs`, without the kept checkpoints.
    pub(super) fn present_position_blobs(&self) -> BTreeSet<BlobName> {
        let positions = [
            Some(&self.progress.positions),
            Some(&self.starting_positions).filter(|_| !self.record.is_over),
            self.record.starts_from.as_ref().map(|it| &it.positions),
            self.record.superseded.as_ref().map(|it| &it.positions),
        ];
        let listed = positions.into_iter().flatten().flat_map(blobs_of_positions);
        listed.chain(self.stored_position_blobs.iter().copied()).collect()
    }

    /// Whether a blob that no position lists may appear in a position that has yet to be reported.
    /// That is impossible once the stored positions list a later blob of the same task.
    pub(super) fn may_list_later(&self, blob: &BlobName) -> bool {
        let is_overtaken = self.stored_position_blobs.iter().any(|it| it.follows(blob));
        !self.record.is_over && !is_overtaken
    }
}

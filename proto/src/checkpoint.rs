//! Puts a checkpoint together from snapshots, and names its blobs.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::record::merge_positions;
use crate::{BoltCheckpoint, Checkpoint, Commit, Component, PartList, Snapshot, Topology};

/// The name of a blob in storage. The name says for which checkpoint the blob was written, from
/// which Nimbus can tell when no future checkpoint can refer to the blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlobName {
    pub epoch: u64,
    pub checkpoint: u64,
    pub random: u64,
}

impl BlobName {
    /// A blob that belongs to a spout's positions has the epoch 0, which no plan has. Each task draws a
    /// random `series` when it opens, and numbers its blobs from 1 in the order in which it writes them.
    pub fn of_position(series: u64, number: u64) -> Self {
        Self { epoch: 0, checkpoint: number, random: series }
    }

    pub fn is_of_position(&self) -> bool {
        self.epoch == 0 && self.checkpoint > 0
    }

    /// Whether one spout task wrote both blobs, and this one later.
    pub fn follows(&self, other: &Self) -> bool {
        self.random == other.random && self.checkpoint > other.checkpoint
    }
}

impl fmt::Display for BlobName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{:016x}", self.epoch, self.checkpoint, self.random)
    }
}

impl FromStr for BlobName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let [epoch, checkpoint, random] = text.split('-').collect::<Vec<_>>()[..] else {
                return None;
            };
            let random = u64::from_str_radix(random, 16).ok()?;
            Some(Self { epoch: epoch.parse().ok()?, checkpoint: checkpoint.parse().ok()?, random })
        };
        parse().ok_or_else(|| format!("`{text:.100}` is not the name of a blob"))
    }
}

impl Snapshot {
    /// Merges the snapshots of several tasks or workers. Returns `None` unless each has a snapshot
    /// for this checkpoint.
    pub fn join<'a>(
        epoch: u64,
        id: u64,
        all: impl IntoIterator<Item = Option<&'a Self>>,
    ) -> Option<Self> {
        let all = all.into_iter().map(|it| it.filter(|it| (it.epoch, it.id) == (epoch, id)));
        let mut joined = Self { epoch, id, is_final: true, ..Self::default() };
        for other in all.collect::<Option<Vec<_>>>()? {
            joined.is_final &= other.is_final;
            joined.is_behind |= other.is_behind;
            merge_positions(&mut joined.positions, &other.positions);
            for (id, bolt) in &other.bolts {
                let empty = || BoltCheckpoint { has_finished: true, ..BoltCheckpoint::default() };
                let own = joined.bolts.entry(id.clone()).or_insert_with(empty);
                own.parts.extend_from_slice(&bolt.parts);
                own.staged.extend_from_slice(&bolt.staged);
                own.feedback.extend_from_slice(&bolt.feedback);
                own.has_finished &= bolt.has_finished;
                own.event_time = own.event_time.max(bolt.event_time);
                own.watermark = own.watermark.max(bolt.watermark);
                own.is_provisional |= bolt.is_provisional;
            }
        }
        Some(joined)
    }
}

impl Component {
    /// Whether the bolt stages its output under `exactly-once`.
    pub fn stages(&self) -> bool {
        matches!(self.commit(), Commit::Staged | Commit::StagedOnce)
    }
}

impl Topology {
    pub fn staging_sinks(&self) -> impl Iterator<Item = &Component> {
        self.components.iter().filter(|it| it.stages())
    }
}

impl PartList {
    pub fn blobs(&self) -> impl Iterator<Item = &str> {
        let files = self.files.iter().flat_map(|group| &group.tables).flat_map(|it| &it.blobs);
        files.chain(self.parts.iter().map(|part| &part.blob)).map(String::as_str)
    }

    /// Adds what `other` has of the key groups in `groups`.
    pub fn add(&mut self, other: Self, groups: &[u32]) {
        let groups = BTreeSet::from_iter(groups);
        self.files.extend(other.files.into_iter().filter(|it| groups.contains(&it.group)));
        for mut part in other.parts {
            part.groups.retain(|group| groups.contains(group));
            self.parts.extend(Some(part).filter(|part| !part.groups.is_empty()));
        }
    }
}

impl Checkpoint {
    /// The blobs that have a [`PartList`]. The checkpoint needs the blobs in those lists too.
    pub fn lists(&self) -> impl Iterator<Item = &str> {
        let parts = self.bolts.values().flat_map(|bolt| &bolt.parts);
        parts.filter(|part| part.is_list).map(|part| &*part.blob)
    }

    /// The blobs that the checkpoint itself names, which include its [lists](Self::lists).
    pub fn blobs(&self) -> BTreeSet<&str> {
        let bolts = self.bolts.values();
        let parts = bolts.clone().flat_map(|bolt| &bolt.parts).map(|part| &*part.blob);
        let feedback = bolts.clone().flat_map(|bolt| &bolt.feedback).map(|part| &*part.blob);
        let staged = bolts.flat_map(|bolt| &bolt.staged).map(|staged| &*staged.blob);
        parts.chain(feedback).chain(staged).collect()
    }

    pub fn has_staged(&self) -> bool {
        self.bolts.values().any(|bolt| !bolt.staged.is_empty())
    }

    /// Drops the staged output from the checkpoint, and returns the names of its blobs.
    pub fn forget_staged(&mut self) -> Vec<String> {
        self.bolts.values_mut().flat_map(|bolt| bolt.staged.drain(..)).map(|it| it.blob).collect()
    }
}

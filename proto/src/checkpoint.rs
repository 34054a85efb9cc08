//! Puts a checkpoint together from snapshots, and carries it over to another version of its
//! topology.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::record::merge_positions;
use crate::{
    BoltCheckpoint, Checkpoint, Commit, Component, DEAD_LETTER_SINK_ID, Guarantee, PartList,
    Snapshot, Topology,
};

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
            merge_positions(&mut joined.positions, &other.positions);
            for (id, bolt) in &other.bolts {
                let empty = || BoltCheckpoint { has_finished: true, ..BoltCheckpoint::default() };
                let own = joined.bolts.entry(id.clone()).or_insert_with(empty);
                own.parts.extend_from_slice(&bolt.parts);
                own.staged.extend_from_slice(&bolt.staged);
                own.has_finished &= bolt.has_finished;
                own.event_time = own.event_time.max(bolt.event_time);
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
        parts.chain(bolts.flat_map(|bolt| &bolt.staged).map(|staged| &*staged.blob)).collect()
    }

    pub fn has_staged(&self) -> bool {
        self.bolts.values().any(|bolt| !bolt.staged.is_empty())
    }

    /// Drops the staged output from the checkpoint, and returns the names of its blobs.
    pub fn forget_staged(&mut self) -> Vec<String> {
        self.bolts.values_mut().flat_map(|bolt| bolt.staged.drain(..)).map(|it| it.blob).collect()
    }

    /// The checkpoint that the topology `new` starts from, or `None` if `new` is not
    /// `exactly-once`. It is an error to leave state behind, unless its bolt is among the
    /// `dropped`.
    pub fn carried_to(&self, new: &Topology, dropped: &[String]) -> Result<Option<Self>, String> {
        let mut left = self.bolts.clone();
        for id in dropped {
            let bolt = left.get_mut(id).filter(|bolt| bolt.key_fields.is_some() || bolt.stages);
            let bolt =
                bolt.ok_or_else(|| format!("`--drop-state {id}` names no bolt that has state"))?;
            *bolt = BoltCheckpoint::default();
        }
        let mut carried = Self {
            is_final: self.is_final && dropped.is_empty(),
            key_groups: new.key_groups,
            bolts: left.remove_entry(DEAD_LETTER_SINK_ID).into_iter().collect(),
            ..self.clone()
        };
        for bolt in new.components.iter().filter(|it| !it.is_spout) {
            let Some((id, old)) = self.former_id(bolt, new).and_then(|id| left.remove_entry(id))
            else {
                continue;
            };
            self.check_fit(&id, &old, Some(bolt), new)?;
            carried.bolts.insert(bolt.id.clone(), BoltCheckpoint { keys: Vec::new(), ..old });
        }
        carried.note_keys(new);
        left.iter().try_for_each(|(id, old)| self.check_fit(id, old, None, new))?;
        let is_exact = new.guarantee() == Guarantee::ExactlyOnce;
        if !is_exact && carried.has_staged() {
            return Err(
                "some output is not committed yet; let it run under `exactly-once` first".into()
            );
        }
        Ok(is_exact.then_some(carried))
    }

    /// The id that `bolt` has in this checkpoint. A bolt with a new id takes over from the bolt
    /// that its `renamed_from` names, or else from the only removed bolt that had the same code.
    fn former_id<'a>(&'a self, bolt: &'a Component, new: &Topology) -> Option<&'a str> {
        if self.bolts.contains_key(&bolt.id) {
            return Some(&bolt.id);
        }
        let is_same = |source: &str| source == bolt.source_name();
        let is_gone = |id: &String| {
            new.components.iter().all(|it| it.id != *id && it.renamed_from.as_ref() != Some(id))
        };
        let gone = self.bolts.iter().filter(|(id, old)| is_gone(id) && is_same(&old.source));
        let come = new
            .components
            .iter()
            .filter(|it| !self.bolts.contains_key(&it.id) && is_same(it.source_name()));
        let only = gone.clone().next().filter(|_| gone.count() == 1 && come.count() == 1);
        bolt.renamed_from.as_deref().or(only.map(|(id, _)| &**id))
    }

    fn check_fit(
        &self,
        id: &str,
        old: &BoltCheckpoint,
        bolt: Option<&Component>,
        new: &Topology,
    ) -> Result<(), String> {
        if !old.staged.is_empty() && bolt.is_none_or(|bolt| bolt.source_name() != old.source) {
            return Err(format!(
                "`{id}` has output that is not committed yet\n  help: keep `{id}` until its destination \
                 has taken that output, or discard the output with `--drop-state {id}`"
            ));
        }
        let why = match bolt {
            _ if old.parts.is_empty() => return Ok(()),
            None => format!(
                "the topology has no `{id}` any more (if it was renamed, add `renamed_from: {id}`)"
            ),
            Some(bolt) if !bolt.is_stateful => "it is no longer `stateful`".into(),
            Some(bolt) if bolt.key_fields() != old.key_fields => {
                "its key has another number of fields".into()
            }
            Some(bolt) if bolt.state_shape != old.state_shape => {
                let shape =
                    |it: &str| if it.is_empty() { "code".into() } else { format!("[{it}]") };
                format!(
                    "it was kept for {}, and not {}",
                    shape(&old.state_shape),
                    shape(&bolt.state_shape)
                )
            }
            Some(_) if new.key_groups != self.key_groups => {
                format!("`key_groups` was {}", self.key_groups)
            }
            Some(bolt) => match crate::keys::mismatch(&old.keys, bolt, new) {
                Some(why) => why,
                None => return Ok(()),
            },
        };
        Err(format!(
            "the state of `{id}` would be lost, because {why}; `--drop-state {id}` accepts that"
        ))
    }
}

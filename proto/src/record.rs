//! Methods of the records that Nimbus stores: written files, positions and event times.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;

use crate::{Component, Definition, Need, Positions, ProgressRecord, Topology, TopologyRecord};

/// Files that no component writes any more are remembered until the list has this many bytes.
const WRITTEN_BYTES: usize = 200 << 10;

const POSITION_BYTES: usize = 256 << 10;

/// The key in the positions under which the event times of a spout's splits are saved. No component
/// can have such an id.
pub fn times_of(spout: &str) -> String {
    format!("{spout}.event_time")
}

impl Definition {
    pub fn topology(&self) -> &Topology {
        self.topology.as_ref().unwrap_or(Topology::empty())
    }
}

impl TopologyRecord {
    /// The files that tasks have written and must keep appending to.
    pub fn files_in_use(&self) -> &[Need] {
        if self.starts_afresh { &[] } else { &self.written }
    }

    /// Adds the files of the current definition to `written`.
    pub fn note_written(&mut self) {
        let components = self.definition.iter().flat_map(|it| &it.topology().components);
        let mut files: BTreeSet<_> = components.flat_map(Component::writes).cloned().collect();
        let mut bytes: usize = files.iter().map(Message::encoded_len).sum();
        for file in self.written.drain(..) {
            bytes += if files.contains(&file) { 0 } else { file.encoded_len() };
            files.extend((bytes <= WRITTEN_BYTES).then_some(file));
        }
        self.written = files.into_iter().collect();
    }
}

/// Hands the positions and event times of each spout that has only been renamed on to its new id.
pub fn follow_renames(positions: &mut BTreeMap<String, Positions>, old: &Topology, new: &Topology) {
    let only_in = |one: &Topology, other: &Topology| -> Vec<Component> {
        let is_alone = |it: &&Component| other.components.iter().all(|theirs| theirs.id != it.id);
        one.components.iter().filter(|it| it.is_spout).filter(is_alone).cloned().collect()
    };
    let mut gone = only_in(old, new);
    for spout in only_in(new, old) {
        let is_same = |old: &Component| {
            (old.source_name(), &old.options) == (spout.source_name(), &spout.options)
        };
        let Some(index) = gone.iter().position(is_same) else { continue };
        let earlier = gone.remove(index).id;
        for (from, to) in [(times_of(&earlier), times_of(&spout.id)), (earlier, spout.id)] {
            if let Some(moved) = positions.remove(&from) {
                positions.insert(to, moved);
            }
        }
    }
}

impl ProgressRecord {
    /// Forgets how far these spouts, and the bolts that they feed, have come in event time.
    pub fn reset_watermarks(&mut self, spouts: &[String], topology: &Topology) {
        spouts.iter().for_each(|spout| _ = self.positions.remove(&times_of(spout)));
        let Some(checkpoint) = &mut self.checkpoint else { return };
        for id in topology.downstream_of(spouts) {
            // No running task's state equals this checkpoint any more, so each task must load the
            // checkpoint.
            checkpoint.is_final = false;
            if let Some(bolt) = checkpoint.bolts.get_mut(id) {
                (bolt.event_time, bolt.watermark) = (None, None);
            }
        }
    }

    /// Merges in newer positions, and returns whether any differed. If the result would be too
    /// large to store, nothing changes.
    pub fn advance(&mut self, newer: &BTreeMap<String, Positions>) -> Result<bool, String> {
        let mut merged = self.positions.clone();
        merge_positions(&mut merged, newer);
        if merged.values().map(Message::encoded_len).sum::<usize>() > POSITION_BYTES {
            return Err(format!(
                "its spouts' positions take more than {} KiB",
                POSITION_BYTES >> 10
            ));
        }
        Ok(std::mem::replace(&mut self.positions, merged) != self.positions)
    }
}

pub fn merge_positions(all: &mut BTreeMap<String, Positions>, newer: &BTreeMap<String, Positions>) {
    for (spout, positions) in newer {
        all.entry(spout.clone()).or_default().splits.extend(positions.splits.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_renamed_spout_keeps_its_positions_and_its_event_times() {
        let with_spout = |id: &str| Topology {
            components: vec![Component { id: id.into(), is_spout: true, ..Component::default() }],
            ..Topology::default()
        };
        let at = |place: u8| Positions { splits: [("a.csv".into(), vec![place].into())].into() };
        let saved = |id: &str| [(id.into(), at(1)), (format!("{id}.event_time"), at(2))].into();
        let mut positions = saved("old");
        follow_renames(&mut positions, &with_spout("old"), &with_spout("new"));
        assert_eq!(positions, saved("new"));
    }
}

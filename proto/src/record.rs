//! Questions about what Nimbus stores.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;

use crate::{Component, Definition, Positions, ProgressRecord, Topology, TopologyRecord};

/// Files that no component writes any more are remembered up to this much.
const WRITTEN_BYTES: usize = 200 << 10;

const POSITION_BYTES: usize = 256 << 10;

impl Definition {
    pub fn topology(&self) -> &Topology {
        self.topology.as_ref().unwrap_or(Topology::empty())
    }
}

impl TopologyRecord {
    /// Adds the files of the present definition to `written`.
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

impl ProgressRecord {
    /// Takes newer positions, and says whether any differed. It takes none if they would not fit.
    pub fn advance(&mut self, newer: &BTreeMap<String, Positions>) -> Result<bool, String> {
        let mut merged = self.positions.clone();
        for (spout, positions) in newer {
            merged.entry(spout.clone()).or_default().splits.extend(positions.splits.clone());
        }
        if merged.values().map(Message::encoded_len).sum::<usize>() > POSITION_BYTES {
            return Err(format!(
                "its spouts' positions take more than {} KiB",
                POSITION_BYTES >> 10
            ));
        }
        Ok(std::mem::replace(&mut self.positions, merged) != self.positions)
    }
}

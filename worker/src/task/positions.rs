//! Positions as spouts have them, and as Nimbus does: encoded, and by component.

use std::collections::BTreeMap;

use gale_operator::Positions;
use gale_proto::times_of;
use gale_tuple::{Encode, Reader};

use super::TaskSpec;

pub type Encoded = BTreeMap<String, gale_proto::Positions>;

/// Those of a task's component. One that cannot be read becomes null, which its spout can refuse.
pub fn of(spec: &TaskSpec, all: &Encoded) -> Positions {
    decode(&spec.opening.setup.component, all)
}

/// The same for the event times of its splits.
pub fn times(spec: &TaskSpec, all: &Encoded) -> Positions {
    decode(&times_of(&spec.opening.setup.component), all)
}

fn decode(name: &str, all: &Encoded) -> Positions {
    let splits = all.get(name).into_iter().flat_map(|it| &it.splits);
    splits.map(|(split, at)| (split.clone(), Reader::new(at).read().unwrap_or_default())).collect()
}

pub fn add(all: &mut Encoded, component: &str, positions: Positions) {
    for (split, position) in positions {
        let mut encoded = Vec::new();
        position.encode(&mut encoded);
        all.entry(component.into()).or_default().splits.insert(split, encoded.into());
    }
}

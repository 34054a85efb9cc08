//! Converts positions between a spout's form and Nimbus's form, which is encoded and grouped by
//! component.

use std::collections::BTreeMap;

use gale_operator::Positions;
use gale_proto::times_of;
use gale_tuple::{Encode, Reader};

use super::TaskSpec;

pub type Encoded = BTreeMap<String, gale_proto::Positions>;

/// The positions of a task's component. A position that cannot be decoded becomes null, which the
/// spout can refuse.
pub fn of(spec: &TaskSpec, all: &Encoded) -> Positions {
    decode(&spec.opening.setup.component, all)
}

/// The saved event times of the splits of a task's component.
pub fn times(spec: &TaskSpec, all: &Encoded) -> Positions {
    decode(&times_of(&spec.opening.setup.component), all)
}

fn decode(name: &str, all: &Encoded) -> Positions {
    decoded(all.get(name))
}

pub fn decoded(positions: Option<&gale_proto::Positions>) -> Positions {
    let splits = positions.into_iter().flat_map(|it| &it.splits);
    splits.map(|(split, at)| (split.clone(), Reader::new(at).read().unwrap_or_default())).collect()
}

pub fn add(all: &mut Encoded, component: &str, positions: Positions) {
    for (split, position) in positions {
        let mut encoded = Vec::new();
        position.encode(&mut encoded);
        all.entry(component.into()).or_default().splits.insert(split, encoded.into());
    }
}

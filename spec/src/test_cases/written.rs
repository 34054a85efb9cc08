//! A topology without the bolts that Gale has added, which a test's own topology gets again.

use gale_operator::changes::{OP, log};
use gale_proto::Topology;

pub fn as_written(topology: &Topology) -> Topology {
    let (all, mut written) = (&topology.components, topology.clone());
    written.components.retain(|it| !it.is_added);
    for component in &mut written.components {
        for input in &mut component.inputs {
            while let Some(added) =
                input.component.map(|it| &all[it as usize]).filter(|it| it.is_added)
            {
                (input.component, input.stream) =
                    (added.inputs[0].component, added.inputs[0].stream);
            }
            input.component = input
                .component
                .map(|at| all[..at as usize].iter().filter(|it| !it.is_added).count() as u32);
        }
        // A test names a row by its fields, and not by the key that its source has for it.
        for stream in
            component.streams.iter_mut().filter(|it| it.fields.iter().any(|it| it.name == log::KEY))
        {
            stream.fields.retain(|it| {
                [OP, log::TIME].contains(&&*it.name) || !log::HIDDEN.contains(&&*it.name)
            });
        }
    }
    written
}

//! Whether a bolt's state was saved under the key that it would now be read by.

use crate::{
    Checkpoint, Component, DEAD_LETTER_SINK_ID, Field, Grouping, Input, InputKey, Topology,
};

impl Topology {
    /// The key of each input with `fields` grouping.
    pub fn keys_of<'a>(
        &'a self,
        bolt: &'a Component,
    ) -> impl Iterator<Item = (&'a Input, InputKey)> {
        let keyed = bolt.inputs.iter().filter(|input| input.grouping() == Grouping::Fields);
        keyed.map(|input| {
            let source = input.component.map(|it| &self.components[it as usize]);
            let stream = source.map(|it| (&it.id, &it.streams[input.stream as usize]));
            let field = |&index: &u32| match stream {
                Some((_, stream)) => stream.fields[index as usize].clone(),
                None => Field { name: format!("key{index}"), holds: "any".into() },
            };
            let from = stream
                .map_or(DEAD_LETTER_SINK_ID.into(), |(id, stream)| format!("{id}.{}", stream.name));
            (input, InputKey { from, fields: input.by.iter().map(field).collect() })
        })
    }
}

impl Checkpoint {
    /// Fills in the keys that the checkpoint lacks, from the topology that took the checkpoint.
    pub fn note_keys(&mut self, topology: &Topology) {
        for bolt in topology.components.iter().filter(|it| it.is_stateful) {
            let saved = self.bolts.get_mut(&bolt.id).filter(|it| it.keys.is_empty());
            if let Some(saved) = saved.filter(|it| it.key_fields == bolt.key_fields()) {
                saved.keys = topology.keys_of(bolt).map(|(_, key)| key).collect();
            }
        }
    }
}

/// Why `bolt` would not find the state that was saved under `saved`, if it would not.
///
/// An input is compared with the old input that had the same source. An input with a new source is
/// compared with all the old inputs, unless none of the old inputs has gone.
pub(crate) fn mismatch(saved: &[InputKey], bolt: &Component, new: &Topology) -> Option<String> {
    let (mut gone, mut pairs) = (Vec::from_iter(saved), Vec::new());
    for (input, key) in new.keys_of(bolt) {
        let same = gone.iter().position(|old| old.from == key.from).map(|at| gone.remove(at));
        pairs.push((input, key, same));
    }
    pairs.into_iter().find_map(|(input, key, same)| {
        let old = same.or(gone.first().copied())?;
        let is_found = match same {
            Some(old) => fits(old, &key, input),
            None => saved.iter().any(|old| fits(old, &key, input)),
        };
        (!is_found).then(|| explain(old, &key, input))
    })
}

fn fits(old: &InputKey, new: &InputKey, input: &Input) -> bool {
    let mut pairs = old.fields.iter().zip(&new.fields);
    has_names(old, new, input) && pairs.all(|(old, new)| can_be_equal(&old.holds, &new.holds))
}

fn has_names(old: &InputKey, new: &InputKey, input: &Input) -> bool {
    names(old) == names(new) || names(old) == input.renamed_from
}

fn can_be_equal(one: &str, other: &str) -> bool {
    let types = [one, other];
    one == other
        || types.contains(&"any")
        || types.iter().all(|it| ["int", "float", "decimal"].contains(it))
}

fn explain(old: &InputKey, new: &InputKey, input: &Input) -> String {
    if has_names(old, new, input) {
        let typed = |key: &InputKey| {
            Vec::from_iter(key.fields.iter().map(|it| format!("{}: {}", it.name, it.holds)))
                .join(", ")
        };
        return format!("its key was [{}], and would be [{}]", typed(old), typed(new));
    }
    let (was, now) = (names(old).join(", "), names(new).join(", "));
    format!(
        "its key was [{was}], and would be [{now}] (if that is only a new name, add \
         `renamed_from: [{was}]` beside `by`)"
    )
}

fn names(key: &InputKey) -> Vec<&str> {
    key.fields.iter().map(|field| &*field.name).collect()
}

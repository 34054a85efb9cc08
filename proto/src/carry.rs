//! Carries a checkpoint over to another version of its topology.

use crate::{
    BoltCheckpoint, Checkpoint, Component, DEAD_LETTER_SINK_ID, Definition, Guarantee, Topology,
};

impl Checkpoint {
    /// The checkpoint that `definition` starts from, or `None` if that is not `exactly-once`. It is an
    /// error to leave state behind, unless the definition drops it.
    pub fn carried_to(&self, definition: &Definition) -> Result<Option<Self>, String> {
        let (new, dropped, mut left) =
            (definition.topology(), &definition.dropped, self.bolts.clone());
        for id in dropped {
            let bolt = left.get_mut(id).filter(|bolt| {
                bolt.key_fields.is_some() || bolt.stages || !bolt.feedback.is_empty()
            });
            let bolt =
                bolt.ok_or_else(|| format!("`--drop-state {id}` names no bolt that has state"))?;
            *bolt = BoltCheckpoint::default();
        }
        let mut carried = Self {
            is_final: self.is_final && dropped.is_empty(),
            bolts: left.remove_entry(DEAD_LETTER_SINK_ID).into_iter().collect(),
            ..self.clone()
        };
        for bolt in new.components.iter().filter(|it| !it.is_spout) {
            let Some((id, old)) = self.former_id(bolt, new).and_then(|id| left.remove_entry(id))
            else {
                continue;
            };
            old.check_fit(&id, Some(bolt), definition)?;
            // State that the bolt cannot migrate has come this far only because it is empty.
            let migrates =
                old.state_shape == bolt.state_shape || definition.evolved.contains(&bolt.id);
            let schema = if migrates { old.schema.clone() } else { Default::default() };
            let (keys, state_shape) = (Vec::new(), bolt.state_shape.clone());
            carried
                .bolts
                .insert(bolt.id.clone(), BoltCheckpoint { keys, state_shape, schema, ..old });
        }
        carried.note_keys(new);
        left.iter().try_for_each(|(id, old)| old.check_fit(id, None, definition))?;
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
    pub fn former_id<'a>(&'a self, bolt: &'a Component, new: &'a Topology) -> Option<&'a str> {
        if self.bolts.contains_key(&bolt.id) {
            return Some(&bolt.id);
        }
        let is_same = |source: &str| source == bolt.source_name();
        let is_gone = |id: &String| {
            new.components.iter().all(|it| it.id != *id && it.renamed_from.as_ref() != Some(id))
        };
        // A bolt that Gale adds after a stream is renamed with that stream's component.
        let suffix_of = |it: &'a Component| {
            let source = it.inputs.first().filter(|_| it.is_added)?.component?;
            it.id.strip_prefix(&new.components.get(source as usize)?.id)
        };
        let suffix = suffix_of(bolt);
        let gone = self.bolts.iter().filter(|(id, old)| {
            is_gone(id) && is_same(&old.source) && id.ends_with(suffix.unwrap_or_default())
        });
        let come = new.components.iter().filter(|it| {
            !self.bolts.contains_key(&it.id) && is_same(it.source_name()) && suffix_of(it) == suffix
        });
        let only = gone.clone().next().filter(|_| gone.count() == 1 && come.count() == 1);
        bolt.renamed_from.as_deref().or(only.map(|(id, _)| &**id))
    }
}

impl BoltCheckpoint {
    /// Why `heir` could not go on from the state that was saved under `id`, if it could not.
    pub fn misfit(
        &self,
        id: &str,
        heir: Option<&Component>,
        definition: &Definition,
    ) -> Option<String> {
        let shape = |it: &str| if it.is_empty() { "code".into() } else { format!("[{it}]") };
        match heir {
            _ if self.parts.is_empty() => None,
            // Those rows were kept only for a sink.
            None if self.source == crate::MATERIALIZE => None,
            None => Some(format!(
                "the topology has no `{id}` any more (if it was renamed, add `renamed_from: {id}`)"
            )),
            Some(bolt) if !bolt.is_stateful => Some("it is no longer `stateful`".into()),
            Some(bolt) if bolt.key_fields() != self.key_fields => {
                Some("its key has another number of fields".into())
            }
            Some(bolt)
                if bolt.state_shape != self.state_shape
                    && !definition.evolved.contains(&bolt.id) =>
            {
                let (old, new) = (shape(&self.state_shape), shape(&bolt.state_shape));
                Some(format!("it was kept for {old}, and not {new}"))
            }
            Some(bolt) => crate::keys::mismatch(&self.keys, bolt, definition.topology()),
        }
    }

    fn check_fit(
        &self,
        id: &str,
        heir: Option<&Component>,
        definition: &Definition,
    ) -> Result<(), String> {
        if !self.staged.is_empty() && heir.is_none_or(|bolt| bolt.source_name() != self.source) {
            return Err(format!(
                "`{id}` has output that is not committed yet\n  help: keep `{id}` until its destination \
                 has taken that output, or discard the output with `--drop-state {id}`"
            ));
        }
        let is_exact = definition.topology().guarantee() == Guarantee::ExactlyOnce;
        if !self.feedback.is_empty() && (heir.is_none() || !is_exact) {
            return Err(Self::loss(id, "it has tuples on their way round a loop"));
        }
        self.misfit(id, heir, definition).map_or(Ok(()), |why| Err(Self::loss(id, &why)))
    }

    /// The error for a change that would lose the state of `id`.
    pub fn loss(id: &str, why: &str) -> String {
        format!(
            "the state of `{id}` would be lost, because {why}; `--drop-state {id}` accepts that"
        )
    }
}

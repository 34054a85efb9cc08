//! Matches the state in a checkpoint to a changed topology, and says what becomes of each bolt's.

use gale_operator::{Catalogue, Evolution, Role, StateSchema, dead_letter};
use gale_proto::{
    self as proto, BoltCheckpoint, Checkpoint, Component, Definition, StateChange, Topology,
};
use gale_tuple::abi::Input;
use gale_tuple::{Field, Reader, Type};

use crate::changing_inputs::{self, is_sink};

const ALL: &str = "all of it";

pub fn typed_fields(fields: &[proto::Field]) -> Vec<Field> {
    let typed =
        |it: &proto::Field| Field::new(&it.name, Type::from_name(&it.holds).unwrap_or_default());
    fields.iter().map(typed).collect()
}

/// What the state of a built-in is written under. Users' own code has no schema.
fn schema_of(topology: &Topology, bolt: &Component) -> Option<StateSchema> {
    let input = |input: &proto::Input| {
        let Some(index) = input.component else { return dead_letter::input() };
        let source = &topology.components[index as usize];
        let stream = &source.streams[input.stream as usize];
        Input {
            source: source.id.clone(),
            stream: stream.name.clone(),
            fields: typed_fields(&stream.fields),
        }
    };
    (bolt.is_stateful && !bolt.is_users_own()).then(|| StateSchema {
        options: Reader::new(&bolt.options).read().unwrap_or_default(),
        inputs: bolt.inputs.iter().map(input).collect(),
        keys: bolt.inputs.iter().map(|it| it.by.iter().map(|&by| by as usize).collect()).collect(),
        kinds: bolt
            .inputs
            .iter()
            .map(|it| gale_operator::StreamKind::from_parts(topology.kind_of(it)))
            .collect(),
        is_timed: bolt.inputs.iter().all(|input| topology.has_event_time(input)),
        shape: bolt.state_shape.clone(),
    })
}

/// Fills in the keys and the schemas that a checkpoint lacks, from the topology that took it. Release
/// 0.1.0 stored neither.
pub fn note_schemas(checkpoint: &mut Checkpoint, topology: &Topology) {
    checkpoint.note_keys(topology);
    for bolt in &topology.components {
        if let Some(saved) = checkpoint.bolts.get_mut(&bolt.id)
            && saved.schema.is_empty()
            && saved.state_shape == bolt.state_shape
            && let Some(schema) = schema_of(topology, bolt)
        {
            saved.schema = schema.encode().into();
        }
    }
}

/// Says what `definition` would do to the state in `checkpoint`, and notes in it which built-ins can
/// migrate. If a topology is `running`, that may take more checkpoints before the change.
pub fn review(
    checkpoint: &Checkpoint,
    running: Option<&Topology>,
    definition: &mut Definition,
    catalogue: &Catalogue,
) -> Vec<StateChange> {
    let (new, mut left, mut changes) =
        (definition.topology().clone(), checkpoint.bolts.clone(), Vec::new());
    definition.evolved.clear();
    for bolt in new.components.iter().filter(|it| !it.is_spout) {
        let id = checkpoint.former_id(bolt, &new).unwrap_or(&bolt.id);
        let saved = left.remove(id).filter(|saved| saved.key_fields.is_some());
        let before =
            running.and_then(|it| Some((it, it.component(id).filter(|it| it.is_stateful)?)));
        if saved.is_none() && !bolt.is_stateful {
            continue;
        }
        let mut change = StateChange { bolt: bolt.id.clone(), ..StateChange::default() };
        if definition.dropped.iter().any(|dropped| dropped == id) {
            change.empty.push(format!("{ALL}, by `--drop-state`"));
        } else if saved.is_none() && before.is_none() {
            change.empty.push(format!("{ALL}, since it has had no state"));
        } else {
            let saved = saved.unwrap_or_default();
            let mut schemas =
                Vec::from_iter(StateSchema::decode(&saved.schema).map(|it| (&*saved.source, it)));
            schemas
                .extend(before.and_then(|(old, it)| Some((it.source_name(), schema_of(old, it)?))));
            let evolution = evolve(&schemas, (&new, bolt), catalogue);
            let mut shapes = schemas.iter().map(|(_, it)| &it.shape).chain([&saved.state_shape]);
            let is_changed = shapes.any(|it| !it.is_empty() && *it != bolt.state_shape);
            if is_changed && matches!(evolution, Some(Ok(_))) {
                definition.evolved.push(bolt.id.clone());
            }
            let (Evolution { kept, starts_empty }, why) = match evolution {
                Some(Err(why)) if !saved.parts.is_empty() => {
                    // A built-in takes another field under `by` for a renamed one.
                    let of_key = saved.misfit(id, Some(bolt), definition).filter(|_| !is_changed);
                    (Evolution::default(), of_key.or(Some(why)))
                }
                other => (
                    other.and_then(Result::ok).unwrap_or_default(),
                    saved.misfit(id, Some(bolt), definition),
                ),
            };
            change.refusal = why.map(|why| BoltCheckpoint::loss(id, &why));
            if change.refusal.is_none() {
                (change.kept, change.empty) = (kept, starts_empty);
                change.kept.extend(change.kept.is_empty().then(|| ALL.into()));
                let (from, to) =
                    (running.map_or(checkpoint.key_groups, |it| it.key_groups), new.key_groups);
                change.kept.extend(
                    (from != to)
                        .then(|| format!("its keys, which move from {from} to {to} key groups")),
                );
            }
        }
        changes.push(change);
    }
    for (id, saved) in left.iter().filter(|(_, saved)| !saved.parts.is_empty()) {
        let is_dropped = definition.dropped.contains(id);
        let why = saved.misfit(id, None, definition).filter(|_| !is_dropped);
        changes.push(StateChange {
            bolt: id.clone(),
            empty: Vec::from_iter(is_dropped.then(|| format!("{ALL}, by `--drop-state`"))),
            refusal: why.map(|why| BoltCheckpoint::loss(id, &why)),
            ..StateChange::default()
        });
    }
    changes
}

/// Asks a built-in whether it can migrate from each of `schemas`, which come with the names of the
/// kinds that wrote them. Returns `None` if no built-in can be asked.
fn evolve(
    schemas: &[(&str, StateSchema)],
    (topology, bolt): (&Topology, &Component),
    catalogue: &Catalogue,
) -> Option<Result<Evolution, String>> {
    let (new, name) = (schema_of(topology, bolt)?, bolt.source_name());
    let kind = catalogue.built_in(Role::Bolt, name)?;
    let from = |(source, old): &(&str, StateSchema)| match *source == name {
        true => kind.evolve(old, &new),
        false => Err(format!("it was kept by `{source}`, and not by `{name}`")),
    };
    schemas.iter().map(from).reduce(Result::and)
}

/// Adds the refusals of the built-ins that read changes. `old` is the topology that took `checkpoint`, and
/// may take more if it `is_running`.
pub fn review_changing_inputs(
    (checkpoint, is_running): (&Checkpoint, bool),
    old: &Topology,
    definition: &Definition,
    changes: &mut Vec<StateChange>,
) {
    let new = definition.topology();
    let is_empty = |bolt: &Component| {
        let id = checkpoint.former_id(bolt, new).unwrap_or(&bolt.id);
        let has_state = old.component(id).is_some_and(|it| it.is_stateful || is_sink(it))
            && (is_running || checkpoint.bolts.contains_key(id));
        !has_state || definition.dropped.iter().any(|it| it == id)
    };
    let readers = new.components.iter().filter(|it| it.is_stateful || is_sink(it));
    for bolt in readers.filter(|it| !it.is_users_own()) {
        let found = changes.iter().position(|it| it.bolt == bolt.id);
        if let Some(loss) = found.and_then(|at| changes[at].refusal.as_mut()) {
            // A refusal must not advise `--drop-state` where that would be refused in turn.
            let without = |it: &Component| it.id == bolt.id || is_empty(it);
            if changing_inputs::refusal(checkpoint, (old, new), bolt, without).is_some()
                && let Some((cause, _)) = loss.rsplit_once("; ")
            {
                *loss = format!("{cause}; {}", changing_inputs::HELP);
            }
            continue;
        }
        match (found, changing_inputs::refusal(checkpoint, (old, new), bolt, is_empty)) {
            (Some(at), refusal) => changes[at].refusal = refusal,
            (None, None) => {}
            (None, refusal) => changes.push(StateChange {
                bolt: bolt.id.clone(),
                refusal,
                ..StateChange::default()
            }),
        }
    }
}

/// One line for each thing that a change does to each bolt's state.
pub fn report(changes: &[StateChange]) -> Vec<String> {
    let lines = |StateChange { bolt, kept, empty, refusal }: &StateChange| {
        let kept = kept.iter().map(|it| format!("`{bolt}` keeps {it}"));
        let empty = empty.iter().map(|it| format!("`{bolt}` starts empty: {it}"));
        let refusal = refusal.iter().map(|it| format!("`{bolt}` is refused: {it}"));
        Vec::from_iter(kept.chain(empty).chain(refusal))
    };
    changes.iter().flat_map(lines).collect()
}

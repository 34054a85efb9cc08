//! Refuses a change of a topology after which a bolt would get deletes that do not match its rows.

use gale_operator::StreamKind;
use gale_operator::changes::redefines;
use gale_proto::{Checkpoint, Commit, Component, MATERIALIZE, Topology};
use gale_tuple::{Reader, Value};

pub const HELP: &str =
    "start the topology again with `--fresh`, or run the new bolts as a topology of their own";

/// Whether the bolt keeps rows outside Gale. What the console prints is kept by nobody.
pub fn is_sink(bolt: &Component) -> bool {
    bolt.commit() == Commit::StagedOnce
}

/// Whether the bolt can take a delete of a row that it has never had.
fn is_lenient(bolt: &Component) -> bool {
    bolt.source_name() == MATERIALIZE
}

/// The components whose changes a bolt reads.
fn changing_sources<'a>(
    topology: &'a Topology,
    bolt: &'a Component,
) -> impl Iterator<Item = &'a Component> {
    let changing =
        bolt.inputs.iter().filter(|it| StreamKind::from_parts(topology.kind_of(it)).has_deletes());
    changing.filter_map(|input| topology.components.get(input.component? as usize))
}

/// Those components, and through each that has no state the ones that it reads in turn.
fn upstream<'a>(topology: &'a Topology, bolt: &'a Component) -> Vec<&'a Component> {
    let (mut found, mut frontier) = (Vec::<&Component>::new(), vec![bolt]);
    while let Some(reader) = frontier.pop() {
        for source in changing_sources(topology, reader) {
            if found.iter().all(|it| it.id != source.id) {
                found.push(source);
                frontier.extend((!source.is_stateful || is_lenient(source)).then_some(source));
            }
        }
    }
    found
}

/// Why the built-in `bolt` of `new` would go wrong if it went on from `checkpoint`, which `old` took.
/// `is_empty` says whether a bolt starts with no state.
pub fn refusal(
    checkpoint: &Checkpoint,
    (old, new): (&Topology, &Topology),
    bolt: &Component,
    is_empty: impl Fn(&Component) -> bool,
) -> Option<String> {
    let (id, sources) = (&bolt.id, upstream(new, bolt));
    let former = |it: &Component| old.component(checkpoint.former_id(it, new).unwrap_or(&it.id));
    let has_sent = |it: &&&Component| {
        (it.is_stateful && !is_empty(it)) || (it.is_spout && former(it).is_some())
    };
    let known =
        former(bolt).filter(|_| !is_empty(bolt)).map(|it| upstream(old, it)).unwrap_or_default();
    let is_known = |source: &Component| {
        former(source).is_some_and(|source| known.iter().any(|it| it.id == source.id))
    };
    // A sink that is added has the later rows only, as it has of any stream.
    if let Some(source) = sources
        .iter()
        .filter(has_sent)
        .find(|it| !is_known(it))
        .filter(|_| !bolt.is_added && !is_sink(bolt))
    {
        return Some(format!(
            "`{id}` would get deletes of rows that `{}` has emitted before; {HELP}",
            source.id
        ));
    } else if known.is_empty() {
        return None;
    } else if let Some(source) =
        sources.iter().find(|it| it.is_stateful && !is_lenient(it) && is_empty(it) && is_known(it))
    {
        let first = if is_sink(bolt) { "empty its destination, and " } else { "" };
        return Some(format!(
            "`{id}` has rows that `{}` would never delete; {first}add `--drop-state {id}`",
            source.id
        ));
    }
    let options = |it: &Component| Reader::new(&it.options).read::<Value>().unwrap_or_default();
    // A table's rows can be deleted by any key, but a topic's only by the one that they were written with.
    if is_sink(bolt)
        && bolt.upsert_key.is_empty()
        && former(bolt).is_some_and(|it| options(it).get("key") != options(bolt).get("key"))
    {
        return Some(format!(
            "`{id}` has another `key`, so its deletes would not match the rows that it has written; {HELP}"
        ));
    }
    let mut stateless =
        sources.iter().filter(|it| !it.is_stateful && !it.is_spout && !it.is_users_own());
    stateless.find_map(|source| {
        let what = match former(source).filter(|_| is_known(source)) {
            Some(before) => {
                format!("has another {}", redefines(&options(before), &options(source))?)
            }
            None if options(source).get("where").is_some()
                && sources.iter().any(|it| is_known(it)) =>
            {
                "is a new filter".into()
            }
            None => return None,
        };
        Some(format!(
            "`{}` {what}, so its deletes would not match the rows that `{id}` has; {HELP}",
            source.id
        ))
    })
}

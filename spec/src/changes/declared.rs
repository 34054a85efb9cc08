//! A component's key `changes`, which says that the rows of its output change.

use gale_operator::changes::OP;
use gale_operator::{StreamKind, suggest};
use gale_tuple::abi::Stream;

use crate::component::ComponentDraft;
use crate::diagnostic::Problems;
use crate::keys::{Section, changes, component};
use crate::mapping::{self, Name};
use crate::yaml::{Node, Shape};

#[derive(Debug)]
pub enum Declared<'a> {
    Retract,
    /// The key of each stream that has one, after the stream's name.
    Keys(Vec<(Name<'a>, Vec<Name<'a>>)>),
}

pub fn read<'a>(keys: &mut Section<'a>) -> Option<Declared<'a>> {
    let node = keys.get(component::CHANGES)?;
    let help = "write `changes: { key: [id] }` if a tuple replaces the row of its key, or `changes: retract`";
    if !matches!(node.shape, Shape::Map(_)) {
        let is_retract = node.to_value() == Some("retract".into());
        if !is_retract {
            keys.problems.add(&node.span, "`changes` has the wrong value", help);
        }
        return is_retract.then_some(Declared::Retract);
    }
    let mut keys = Section::new(node, "`changes`", keys.problems)?;
    if keys.lacks(changes::KEY) {
        keys.problems.add(&node.span, "`changes` has no `key`", help);
    }
    let fields = |node: &'a Node| {
        Vec::from_iter(
            node.items().iter().filter_map(|it| mapping::name(it, "a field", keys.problems)),
        )
    };
    let all =
        match node.entry(changes::KEY.name).map(|(_, key)| (key, &key.shape)) {
            Some((_, Shape::Map(streams))) => streams
                .iter()
                .map(|(stream, key)| {
                    (Name { text: &stream.name, span: stream.span.clone() }, fields(key))
                })
                .collect(),
            key => Vec::from_iter(key.map(|(key, _)| {
                (Name { text: Stream::DEFAULT, span: key.span.clone() }, fields(key))
            })),
        };
    keys.get(changes::KEY);
    keys.finish();
    Some(Declared::Keys(all))
}

/// Sets the kinds of a component's streams, once it is known what it emits.
pub fn apply(draft: &mut ComponentDraft<'_>, problems: &Problems) {
    let Some((declared, streams)) = draft.changes.as_ref().zip(draft.streams.as_ref()) else {
        return;
    };
    let refuse = |message: String, help: &str| {
        problems.add(&draft.locate(&["changes"], true), message, help)
    };
    let ends_in_op = |stream: &Stream| stream.fields.last().is_some_and(|it| it.name == OP);
    let id = draft.id();
    let reads_files = !draft.patterns.is_empty()
        || draft.component.needs().any(|it| it.kind() == gale_proto::need::Kind::Read);
    if draft.component.shed_micros.is_some() {
        refuse(format!("`{id}` sheds tuples, so its table would be wrong"), "remove `shed`");
    } else if draft.component.is_spout && draft.component.parallelism > 1 && reads_files {
        refuse(
            format!("the tasks of `{id}` would take a file's changes out of order"),
            "remove `parallelism`",
        );
    }
    draft.kinds = match declared {
        _ if draft
            .kinds
            .iter()
            .any(|own| own.has_deletes() || matches!(own, StreamKind::Log(_))) =>
        {
            return refuse(
                format!("`{id}` knows for itself how its rows change"),
                "remove `changes`; a spout may name its key under `primary_key`",
            );
        }
        Declared::Retract if !streams.iter().any(ends_in_op) => {
            let help =
                "add `_op` as the last field under `emits`, and give it \"insert\" or \"delete\"";
            return refuse(format!("the last field of `{id}` is not `{OP}`"), help);
        }
        Declared::Retract => streams
            .iter()
            .map(|it| if ends_in_op(it) { StreamKind::Retract } else { StreamKind::Append })
            .collect(),
        Declared::Keys(keys) => {
            let mut kinds = Vec::from_iter((0..streams.len()).map(|at| draft.kind_of(at)));
            for (Name { text, span }, key) in keys {
                match streams.iter().position(|it| it.name == *text) {
                    Some(at) => {
                        kinds[at] = StreamKind::Log(indexes(id, &streams[at], key, problems))
                    }
                    None => {
                        let help =
                            suggest(text, &Vec::from_iter(streams.iter().map(|it| &it.name)));
                        problems.add(span, format!("`{id}` has no stream `{text}`"), help)
                    }
                }
            }
            kinds
        }
    };
}

fn indexes(id: &str, stream: &Stream, key: &[Name<'_>], problems: &Problems) -> Option<Vec<usize>> {
    let names = Vec::from_iter(stream.fields.iter().map(|it| &*it.name).filter(|it| *it != OP));
    let index = |Name { text, span }: &Name<'_>| {
        let index = stream.fields.iter().position(|it| it.name == *text && *text != OP);
        if index.is_none() {
            problems.add(span, format!("`{id}` emits no field `{text}`"), suggest(text, &names));
        }
        index
    };
    key.iter().map(index).collect()
}

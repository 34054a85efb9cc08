//! Translates Flux's `streams` into the `inputs` of bolts.

use gale_operator::{Role, suggest};
use gale_proto::Grouping;
use gale_tuple::abi::Stream;

use super::components::{Component, texts};
use super::cycles::find_feedback;
use super::document::refuse_java;
use crate::diagnostic::Problems;
use crate::mapping::{Mapping, Name};
use crate::yaml::{Node, Shape};

/// Flux's grouping types. `CUSTOM` is `None`, because only its Java class says what it does.
const TYPES: [(&str, Option<Grouping>); 8] = [
    ("SHUFFLE", Some(Grouping::Shuffle)),
    ("NONE", Some(Grouping::Shuffle)),
    ("LOCAL_OR_SHUFFLE", Some(Grouping::LocalOrShuffle)),
    ("FIELDS", Some(Grouping::Fields)),
    ("ALL", Some(Grouping::All)),
    ("GLOBAL", Some(Grouping::Global)),
    ("DIRECT", Some(Grouping::Direct)),
    ("CUSTOM", None),
];

const PARTIAL_KEY: &str = "org.apache.storm.grouping.PartialKeyGrouping";

pub fn connect(streams: &[Node], components: &mut [Component], problems: &Problems) {
    let mut is_fed = vec![false; components.len()];
    let (mut edges, mut inputs) = (Vec::new(), Vec::new());
    for stream in streams {
        let Some(mut keys) = Mapping::new(stream, "a Flux stream", problems) else { continue };
        for key in ["from", "to", "grouping"].into_iter().filter(|key| keys.lacks(key)) {
            problems.add(
                &stream.span,
                format!("this stream has no `{key}`"),
                format!("add `{key}`"),
            );
        }
        keys.get("name");
        let [from, to] = ["from", "to"].map(|key| find(keys.name(key)?, components, problems));
        let input =
            keys.mapping("grouping", "`grouping`").zip(from).and_then(|(grouping, from)| {
                Some((from.0, input(grouping, &from.1, &components[from.0])?))
            });
        keys.finish();
        match to {
            Some((index, name)) if components[index].role == Role::Spout => {
                problems.add(&name.span, "a stream cannot lead to a spout", "name a bolt");
            }
            Some((index, _)) => {
                is_fed[index] = true;
                if let Some((from, input)) = input {
                    edges.push((from, index));
                    inputs.push(input);
                }
            }
            None => is_fed.fill(true),
        }
    }
    let spouts = (0..components.len()).filter(|&it| components[it].role == Role::Spout).collect();
    let feedback = find_feedback(&edges, spouts, components.len());
    for (((_, to), input), is_feedback) in edges.into_iter().zip(inputs).zip(feedback) {
        components[to].inputs.push(if is_feedback { as_feedback(input) } else { input });
    }
    for (bolt, _) in components.iter().zip(is_fed).filter(|(it, fed)| it.role == Role::Bolt && !fed)
    {
        let message = format!("no stream leads to the bolt `{}`", bolt.id.name);
        problems.add(&bolt.id.span, message, "add one under `streams`, or remove the bolt");
    }
}

fn as_feedback(input: Node) -> Node {
    let span = input.span.clone();
    let mark = Node { span: span.clone(), shape: Shape::Scalar(true.into(), "true".into()) };
    let mut entries = match input.shape {
        Shape::Map(entries) => entries,
        _ => vec![input.under("from")],
    };
    entries.push(mark.under("feedback"));
    Node::map(entries, &span)
}

fn find<'a>(
    id: Name<'a>,
    components: &[Component],
    problems: &Problems,
) -> Option<(usize, Name<'a>)> {
    let ids: Vec<&str> = components.iter().map(|it| &*it.id.name).collect();
    let index = ids.iter().position(|known| *known == id.text);
    if index.is_none() {
        problems.add(
            &id.span,
            format!("there is no component `{}`", id.text),
            suggest(id.text, &ids),
        );
    }
    Some((index?, id))
}

fn input(mut keys: Mapping<'_>, from: &Name<'_>, source: &Component) -> Option<Node> {
    let (problems, node, span) = (keys.problems, keys.node, &keys.node.span);
    if keys.lacks("type") {
        problems.add(span, "this grouping has no `type`", "add `type: SHUFFLE`");
    }
    let (kind, stream) = (keys.choice("type", &TYPES), keys.name("streamId"));
    let (args, custom) = (keys.get("args"), keys.get("customClass"));
    keys.finish();
    let from = source_stream(from, stream, source, problems);
    let (grouping, by) = match (kind?, args) {
        (None, _) => {
            refuse_custom(custom.unwrap_or(node), problems);
            return None;
        }
        (Some(Grouping::Fields), None) => {
            problems.add(span, "`FIELDS` grouping needs `args`", "add `args: [field]`");
            return None;
        }
        // In Storm, a fields grouping with no fields is the global grouping.
        (Some(Grouping::Fields), Some(by)) if by.items().is_empty() => (Grouping::Global, None),
        (Some(Grouping::Fields), Some(by)) => (Grouping::Fields, Some(by)),
        (Some(grouping), _) => (grouping, None),
    };
    if grouping == Grouping::Shuffle {
        return Some(from);
    }
    let mut entries = vec![from.under("from"), Node::text(grouping.name(), span).under("grouping")];
    if let Some(by) = by {
        entries.push(texts(by, "the fields", problems)?.under("by"));
    }
    Some(Node::map(entries, span))
}

/// `component`, or `component.stream`.
fn source_stream(
    from: &Name<'_>,
    stream: Option<Name<'_>>,
    source: &Component,
    problems: &Problems,
) -> Node {
    let Name { text: name, span } =
        stream.unwrap_or(Name { text: Stream::DEFAULT, span: from.span.clone() });
    if source.lacks_stream(name) {
        let help = match (source.is_shell(), name) {
            (true, Stream::DEFAULT) => "list its fields in `constructorArgs`, after the command",
            (true, _) => "declare it with the config method `setNamedStream`",
            (false, _) => "read another stream",
        };
        problems.add(&span, format!("`{}` has no stream `{name}`", from.text), help);
    }
    match name {
        Stream::DEFAULT => Node::text(from.text, &from.span),
        named => Node::text(&format!("{}.{named}", from.text), &from.span),
    }
}

fn refuse_custom(custom: &Node, problems: &Problems) {
    let is_partial_key = custom.entry("className").is_some_and(
        |(_, class)| matches!(&class.shape, Shape::Scalar(_, name) if name == PARTIAL_KEY),
    );
    let help = match is_partial_key {
        true => "use `FIELDS`; after `gale convert` you can write `grouping: partial-key`",
        false => "use `FIELDS`; after `gale convert` you can write it as an expression",
    };
    refuse_java(custom, help, problems);
}

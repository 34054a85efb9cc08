//! Works out the kind of each stream, checks it against its readers, and adds the bolts that they need.

mod added;
mod declared;
mod readers;

use gale_operator::StreamKind;
use gale_proto::component::Source;

pub use self::declared::{Declared, read};
pub use self::readers::{check_inputs, check_loops, may_need_care, prepare_inputs};
use crate::component::ComponentDraft;
use crate::diagnostic::Problems;
use crate::inputs::{InputDraft, Upstream};
use crate::mapping::Name;
use crate::yaml::Shape;

/// The kind of built-in that a `lookup` is, if its table is a stream.
const STREAM_LOOKUP: &str = "lookup-stream";

/// The kind of the stream that an input reads, whatever the input makes of it.
fn kind_of_stream(drafts: &[ComponentDraft<'_>], input: &InputDraft<'_>) -> StreamKind {
    let Upstream::Component(source) = input.source else { return StreamKind::Append };
    let index = drafts[source].streams.iter().flatten().position(|it| it.name == input.stream());
    index.map_or(StreamKind::Append, |index| drafts[source].kind_of(index))
}

/// The kind of an input, as its bolt reads it.
pub fn kind_of(drafts: &[ComponentDraft<'_>], input: &InputDraft<'_>) -> StreamKind {
    if input.reads_changes_as_rows { StreamKind::Append } else { kind_of_stream(drafts, input) }
}

/// Settles the kinds of a component's streams, and returns the bolts that it adds after them.
pub fn prepare_outputs(
    drafts: &mut Vec<ComponentDraft<'_>>,
    index: usize,
    problems: &Problems,
) -> Vec<usize> {
    if !drafts[index].component.is_stateful && !readers::keeps_order(drafts, &drafts[index]) {
        for kind in drafts[index].kinds.iter_mut().filter(|it| it.has_deletes()) {
            *kind = StreamKind::Retract;
        }
    }
    declared::apply(&mut drafts[index], problems);
    let kinds = drafts[index].kinds.clone().into_iter().enumerate();
    let logs = kinds.filter(|(_, kind)| matches!(kind, StreamKind::Log(_)));
    logs.filter_map(|(stream, _)| added::normalize_for_all(drafts, index, stream, problems))
        .collect()
}

/// Gives each `lookup` whose `table` names a stream that stream as its last input.
pub fn connect_lookups(drafts: &mut [ComponentDraft<'_>]) {
    for index in 0..drafts.len() {
        let draft = &drafts[index];
        let with = draft.node.entry("with").map(|(_, with)| with);
        let with = with
            .filter(|it| draft.component.source_name() == "lookup" && it.entry("format").is_none());
        let Some((_, table)) = with.and_then(|it| it.entry("table")) else { continue };
        let Shape::Scalar(_, text) = &table.shape else { continue };
        let input = InputDraft::plain(Name { text, span: table.span.clone() });
        let (id, stream) = input.names();
        let has_stream = |it: &ComponentDraft<'_>| {
            stream.is_none_or(|name| it.named_streams.iter().any(|it| it.name == name))
        };
        if drafts.iter().any(|it| it.id() == id && has_stream(it))
            && !draft.component.is_users_own()
        {
            let draft = &mut drafts[index];
            draft.inputs.retain(|it| it.from.text != text);
            draft.inputs.push(input);
            draft.component.source = Some(Source::BuiltIn(STREAM_LOOKUP.into()));
        }
    }
}

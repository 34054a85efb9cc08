//! The bolts that Gale adds for changing streams. Their ids name their state, so they must not change.

use gale_operator::changes::log;
use gale_operator::{Role, StreamKind};
use gale_proto::component::Source;
use gale_tuple::abi::Stream;

use crate::component::ComponentDraft;
use crate::diagnostic::Problems;
use crate::inputs::{InputDraft, Upstream};
use crate::mapping::Name;

/// Adds a bolt of this kind that reads `input`, with the tasks and the placement of `model`.
fn add<'a>(
    drafts: &mut Vec<ComponentDraft<'a>>,
    (kind, suffix): (&str, &str),
    model: usize,
    input: InputDraft<'a>,
    problems: &Problems,
) -> usize {
    let model = &drafts[model];
    let mut draft = ComponentDraft::new(model.key, model.node, Role::Bolt);
    let (own, id) = (&mut draft.component, format!("{}-{suffix}", model.id()));
    if let Some(other) = drafts.iter().find(|it| it.id() == id) {
        let message = format!("`{id}` is the id of a bolt that Gale adds for `{}`", model.id());
        problems.add(&other.key.span, message, "rename this one");
    }
    (own.id, own.source, own.is_added) = (id, Some(Source::BuiltIn(kind.into())), true);
    (own.parallelism, own.placement) =
        (model.component.parallelism, model.component.placement.clone());
    own.renamed_from =
        model.component.renamed_from.as_ref().map(|former| format!("{former}-{suffix}"));
    draft.inputs.push(input);
    drafts.push(draft);
    drafts.len() - 1
}

fn redirect(input: &mut InputDraft<'_>, bolt: usize) {
    (input.source, input.stream) = (Upstream::Component(bolt), Some(Stream::DEFAULT.into()));
}

/// Adds the bolt that remembers the row of each key, so that it can emit a delete for each row that is
/// replaced.
fn normalize(
    drafts: &mut Vec<ComponentDraft<'_>>,
    source: usize,
    stream: usize,
    problems: &Problems,
) -> usize {
    let draft = &drafts[source];
    let Stream { name, fields, .. } =
        draft.streams.iter().flatten().nth(stream).cloned().unwrap_or_default();
    // A source's own key is complete even where a delete has nothing else.
    let own_key = fields.iter().position(|it| it.name == log::KEY).map(|it| vec![it]);
    let key = own_key.or(draft.kind_of(stream).key().map(Vec::from)).unwrap_or_default();
    let mut input = InputDraft::plain(Name { text: &draft.key.name, span: draft.key.span.clone() });
    (input.source, input.stream) = (Upstream::Component(source), Some(name.clone()));
    input.group_by(key);
    let is_only = stream == 0 || matches!(draft.kind_of(0), StreamKind::Versions { .. });
    let suffix = if is_only { "table".into() } else { format!("{name}-table") };
    add(drafts, ("normalize", &suffix), source, input, problems)
}

/// Puts such a bolt between a stream and all its readers, if it has any.
pub fn normalize_for_all(
    drafts: &mut Vec<ComponentDraft<'_>>,
    source: usize,
    stream: usize,
    problems: &Problems,
) -> Option<usize> {
    let name = drafts[source].streams.as_ref()?.get(stream)?.name.clone();
    let is_reader =
        |it: &InputDraft<'_>| it.source == Upstream::Component(source) && it.stream() == name;
    drafts.iter().flat_map(|it| &it.inputs).find(|it| is_reader(it))?;
    let bolt = normalize(drafts, source, stream, problems);
    let readers = drafts[..bolt].iter_mut().flat_map(|it| &mut it.inputs);
    readers.filter(|it| is_reader(it)).for_each(|input| redirect(input, bolt));
    Some(bolt)
}

/// Has one input read the versions that `source` emits through such a bolt. Returns the bolt if it is new.
pub fn normalize_for_one(
    drafts: &mut Vec<ComponentDraft<'_>>,
    source: usize,
    (reader, input): (usize, usize),
    problems: &Problems,
) -> Option<usize> {
    let is_it = |it: &ComponentDraft<'_>| {
        it.component.is_added && it.inputs[0].source == Upstream::Component(source)
    };
    let known = drafts.iter().position(is_it);
    let bolt = known.unwrap_or_else(|| {
        let ComponentDraft { streams, kinds, timed_streams, .. } = &mut drafts[source];
        timed_streams.extend(timed_streams.first().copied());
        let streams = streams.get_or_insert_default();
        let fields = log::fields(streams.first().map_or(&[], |it| &it.fields));
        kinds.resize(streams.len(), StreamKind::Append);
        kinds.push(StreamKind::Log(None));
        streams.push(Stream::new(log::VERSIONS, fields));
        let index = streams.len() - 1;
        normalize(drafts, source, index, problems)
    });
    redirect(&mut drafts[reader].inputs[input], bolt);
    known.is_none().then_some(bolt)
}

/// Puts a bolt before one input of a sink, which leaves one row at a time for each key. An update
/// whose halves have come through different tasks would otherwise end with its delete.
pub fn materialize(
    drafts: &mut Vec<ComponentDraft<'_>>,
    (sink, index): (usize, usize),
    key: Vec<usize>,
    problems: &Problems,
) -> usize {
    let written = &drafts[sink].inputs[index];
    let mut input = InputDraft {
        source: written.source,
        stream: written.stream.clone(),
        ..InputDraft::plain(written.from.clone())
    };
    input.group_by(key);
    let suffix = if index == 0 { "upserts".into() } else { format!("upserts-{}", index + 1) };
    let bolt = add(drafts, (gale_proto::MATERIALIZE, &suffix), sink, input, problems);
    redirect(&mut drafts[sink].inputs[index], bolt);
    bolt
}

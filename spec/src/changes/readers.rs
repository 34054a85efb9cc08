//! Fits each input to what its bolt can take, or refuses it.

use gale_operator::changes::OP;
use gale_operator::{Description, StreamKind, Takes};
use gale_proto::Grouping;
use gale_tuple::Field;

use super::{STREAM_LOOKUP, added, kind_of, kind_of_stream};
use crate::component::ComponentDraft;
use crate::diagnostic::Problems;
use crate::graph;
use crate::inputs::{InputDraft, Upstream};

/// Whether a bolt's inputs may need more than a check of their fields.
pub fn may_need_care(drafts: &[ComponentDraft<'_>], draft: &ComponentDraft<'_>) -> bool {
    let is_plain = |it: &InputDraft<'_>| {
        kind_of_stream(drafts, it) == StreamKind::Append
            && !it.reads_changes_as_rows
            && !has_op(drafts, it)
    };
    // A table keeps the rows of a key in order, which takes one task for each key.
    let has_key = draft.options.as_ref().is_some_and(|it| it.get("key").is_some());
    let name = draft.component.source_name();
    !draft.component.is_added
        && (name == STREAM_LOOKUP
            || (name == "file" && has_key)
            || !draft.inputs.iter().all(is_plain))
}

/// Whether the last field of an input's stream is named as that of a change is.
fn has_op(drafts: &[ComponentDraft<'_>], input: &InputDraft<'_>) -> bool {
    fields_of(drafts, input).last().is_some_and(|it| it.name == OP)
}

fn takes(needs: &Description, input: usize) -> Takes {
    needs.takes.get(input).or(needs.takes.last()).cloned().unwrap_or_default()
}

fn fields_of(drafts: &[ComponentDraft<'_>], input: &InputDraft<'_>) -> Vec<Field> {
    graph::resolve(drafts, input).map(|it| it.fields).unwrap_or_default()
}

fn indexes(names: &[String], fields: &[Field]) -> Option<Vec<usize>> {
    names.iter().map(|name| fields.iter().position(|it| it.name == *name)).collect()
}

/// Whether all tuples that agree on the fields `key` go to one task.
fn is_grouped_within(input: &InputDraft<'_>, fields: &[Field], key: &[usize]) -> bool {
    match input.grouping {
        Some(Grouping::Fields) => {
            input.key(fields).is_some_and(|by| by.iter().all(|it| key.contains(it)))
        }
        grouping => grouping == Some(Grouping::Global),
    }
}

/// Whether a bolt with no state passes the changes of each key on in their order.
pub fn keeps_order(drafts: &[ComponentDraft<'_>], draft: &ComponentDraft<'_>) -> bool {
    let [input] = &draft.inputs[..] else { return false };
    kind_of(drafts, input)
        .key()
        .is_some_and(|key| is_grouped_within(input, &fields_of(drafts, input), key))
}

/// Chooses groupings that keep changes in order. Returns a bolt that it has added before this one, after
/// which it must be called again.
pub fn prepare_inputs(
    drafts: &mut Vec<ComponentDraft<'_>>,
    reader: usize,
    needs: &Description,
    problems: &Problems,
) -> Option<usize> {
    for index in 0..drafts[reader].inputs.len() {
        let input = &drafts[reader].inputs[index];
        let (fields, source) = (fields_of(drafts, input), input.source);
        let is_shuffled =
            matches!(input.grouping, Some(Grouping::Shuffle | Grouping::LocalOrShuffle));
        let keeps_state = needs.state_shape.is_some() || drafts[reader].component.is_stateful;
        let by = match (takes(needs, index), kind_of(drafts, input), source) {
            (Takes::Table, StreamKind::Versions { has_log: true }, Upstream::Component(source)) => {
                if let Some(bolt) =
                    added::normalize_for_one(drafts, source, (reader, index), problems)
                {
                    return Some(bolt);
                }
                None
            }
            (Takes::Upserts(key), kind, _) if kind.has_deletes() => {
                let Some(key) = indexes(&key, &fields) else { continue };
                if !kind.key().is_some_and(|own| own.iter().all(|it| key.contains(it))) {
                    return Some(added::materialize(drafts, (reader, index), key, problems));
                }
                Some(key).filter(|key| !is_grouped_within(input, &fields, key))
            }
            _ if is_shuffled && !keeps_state => match kind_of_stream(drafts, input) {
                StreamKind::Upsert(key) => Some(key),
                StreamKind::Retract => Some((0..fields.len() - 1).collect()),
                _ => None,
            },
            _ => None,
        };
        if let Some(by) = needs.group_by.get(index).cloned().or(by) {
            drafts[reader].inputs[index].group_by(by);
        }
    }
    None
}

/// Reports the inputs that a bolt cannot take, and returns whether there are none.
pub fn check_inputs(
    drafts: &[ComponentDraft<'_>],
    reader: usize,
    needs: &Description,
    problems: &Problems,
) -> bool {
    let draft = &drafts[reader];
    let refusals = draft.inputs.iter().enumerate().filter_map(|(index, input)| {
        let (message, help) = refusal(drafts, draft, input, takes(needs, index))?;
        problems.add(&input.from.span, message, help);
        Some(())
    });
    refusals.count() == 0
}

fn refusal(
    drafts: &[ComponentDraft<'_>],
    reader: &ComponentDraft<'_>,
    input: &InputDraft<'_>,
    takes: Takes,
) -> Option<(String, String)> {
    let (id, from, kind) = (reader.id(), input.from.text, kind_of_stream(drafts, input));
    let as_rows = format!("`{{ from: {from}, changes: true }}`");
    let is_by_op = input.by.iter().any(|it| it.text == OP);
    let (message, help) = match (takes, kind) {
        (_, kind)
            if input.reads_changes_as_rows
                && !kind.has_deletes()
                && !fields_of(drafts, input).is_empty() =>
        {
            (
                format!("the rows of `{from}` do not change, so it has no `{OP}`"),
                "remove `changes`".into(),
            )
        }
        _ if input.reads_changes_as_rows => return None,
        (Takes::Table, StreamKind::Versions { has_log: false }) => (
            format!("`{from}` gives each window many times, and `{id}` would count every version"),
            "read a window that is not a session directly, or remove the window's `output`".into(),
        ),
        (Takes::Table, StreamKind::Append) if has_op(drafts, input) => (
            format!("`{from}` emits `{OP}` and has no `changes`, so `{id}` would count its deletes as rows"),
            "write `changes: retract` or `changes: { key: [id] }` beside its `emits`, or rename the field".into(),
        ),
(_, kind) if !kind.has_deletes() => return None,
        (Takes::Appends(advice), _) => (
            format!("`{from}` updates and deletes rows, which `{id}` cannot take"),
            match advice {
                Some(advice) => advice,
                None if reader.component.is_users_own() => {
                    format!(
                        "write {as_rows}, and have the code read `{OP}`, which is \"insert\" or \"delete\""
                    )
                }
                None => format!(
                    "to give it each insert and delete as a tuple with the field `{OP}`, write {as_rows}"
                ),
            },
        ),
        (Takes::Upserts(_), _) if reader.component.commit() == gale_proto::Commit::Immediate => (
            format!(
                "with `commit: immediate`, `{id}` would delete a row of `{from}` that is only being updated"
            ),
            "remove `commit`, and lower `checkpoint_interval` if rows must come sooner".into(),
        ),
        _ if is_by_op || input.grouping == Some(Grouping::PartialKey) => (
            "this grouping would send a row's insert and its delete to different tasks".into(),
            format!("use `fields` without `{OP}`, or no grouping"),
        ),
        _ => return None,
    };
    Some((message, help))
}

/// Refuses deletes on a feedback input, whose bolt was described before their source was.
pub fn check_loops(drafts: &[ComponentDraft<'_>], problems: &Problems) {
    let feedback = drafts.iter().flat_map(|it| &it.inputs).filter(|it| it.max_loops.is_some());
    for input in feedback.filter(|it| kind_of(drafts, it).has_deletes()) {
        let message =
            format!("`{}` updates and deletes rows, which a loop cannot take", input.from.text);
        problems.add(
            &input.from.span,
            message,
            "add `changes: true`, to read them as tuples with the field `_op`",
        );
    }
}

//! Checks the guarantee and the groupings that stateful bolts need.

use gale_proto::{Grouping, Guarantee, Topology};

use crate::component::ComponentDraft;
use crate::diagnostic::Problems;
use crate::inputs::Upstream;

/// Also makes `exactly-once` the default if a bolt is stateful or rows change. `written` is whether the file sets
/// `guarantee`.
pub fn check(
    drafts: &[ComponentDraft<'_>],
    written: bool,
    topology: &mut Topology,
    problems: &Problems,
) {
    let has_deletes = |draft: &ComponentDraft<'_>| draft.kinds.iter().any(|it| it.has_deletes());
    if !written && drafts.iter().any(|draft| draft.component.is_stateful || has_deletes(draft)) {
        topology.set_guarantee(Guarantee::ExactlyOnce);
    }
    let guarantee = topology.guarantee();
    for draft in drafts {
        let is_source = draft.component.is_added || (draft.changes.is_some() && has_deletes(draft));
        if is_source && guarantee != Guarantee::ExactlyOnce {
            let message = format!(
                "the rows of `{}` change, which `{}` would not keep right",
                draft.key.name,
                guarantee.name()
            );
            problems.add(
                &draft.locate(&["changes"], true),
                message,
                "set `guarantee: exactly-once`, or remove `guarantee`",
            );
        } else if draft.component.is_stateful {
            if guarantee != Guarantee::ExactlyOnce {
                let message = format!(
                    "`{}` keeps state, which `{}` would not keep right",
                    draft.id(),
                    guarantee.name()
                );
                problems.add(
                    &draft.locate(&["stateful"], true),
                    message,
                    "set `guarantee: exactly-once`, or remove `guarantee`",
                );
            }
            if draft.component.is_users_own() {
                check_inputs(drafts, draft, problems);
            }
        }
        let former = draft.component.renamed_from.as_deref();
        if let Some(other) = drafts.iter().find(|other| Some(other.id()) == former) {
            let message = format!("there still is a component `{}`", other.id());
            problems.add(
                &draft.locate(&["renamed_from"], false),
                message,
                "name the id that this bolt had before",
            );
        }
    }
}

fn check_inputs(drafts: &[ComponentDraft<'_>], bolt: &ComponentDraft<'_>, problems: &Problems) {
    let (mut key_fields, mut has_shared) = (None, false);
    for input in &bolt.inputs {
        let refuse = |message: String, help: &str| problems.add(&input.from.span, message, help);
        match input.grouping {
            Some(Grouping::Fields | Grouping::Global) => {
                let first_length = *key_fields.get_or_insert(input.by.len());
                if first_length != input.by.len() {
                    let message =
                        format!("the inputs of `{}` have keys of different lengths", bolt.id());
                    refuse(
                        message,
                        "give each as many fields under `by`, so that they meet in one state",
                    );
                }
            }
            Some(Grouping::All) => {
                let tasks = match input.source {
                    Upstream::Component(index) => drafts[index].component.parallelism,
                    Upstream::DeadLetters => u32::MAX,
                    Upstream::Unknown => 1,
                };
                if tasks > 1 {
                    let message = format!(
                        "`{}` changes shared state, so it must come from a single task",
                        input.from.text
                    );
                    refuse(message, "give it `parallelism: 1`, or pass it through a bolt that has");
                } else if std::mem::replace(&mut has_shared, true) {
                    let message = format!("`{}` reads a second stream with `all`", bolt.id());
                    refuse(
                        message,
                        "only one can change shared state; join them in a bolt with one task",
                    );
                }
            }
            _ => {}
        }
    }
    if key_fields.is_none()
        && !has_shared
        && bolt.inputs.iter().all(|input| input.grouping.is_some())
    {
        let message = format!("`{}` is `stateful`, but no input of it has a key", bolt.id());
        problems.add(
            &bolt.locate(&["inputs"], true),
            message,
            "use `grouping: fields` with `by`, or `global` for one state in all",
        );
    }
}

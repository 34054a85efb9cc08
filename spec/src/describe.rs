//! Asks each component's kind what it emits, and finds the module behind each `code` and the
//! archive of each `resources`.

use gale_operator::{
    BestGuarantee, Catalogue, Declaration, Description, InputGrouping, Role, suggest,
};
use gale_proto::component::Source;
use gale_proto::shell::Home;
use gale_proto::{Commit, Guarantee};
use gale_tuple::Field;
use gale_tuple::abi::Stream;

use crate::component::ComponentDraft;
use crate::diagnostic::{Files, Problems, part_of};
use crate::{Modules, changes, event_time, graph, requirements, shell};

/// Describes the components in topological `order`, because what a built-in emits can depend on
/// what it reads. The bolts that changing streams need are added to both lists.
pub fn all(
    drafts: &mut Vec<ComponentDraft<'_>>,
    order: &mut Vec<usize>,
    (source, files): (&crate::Source, &Files),
    catalogue: &Catalogue,
    modules: &mut dyn Modules,
    problems: &Problems,
) {
    foresee_loops(drafts, order, (source, files), catalogue);
    let mut waiting = Vec::from_iter(order.drain(..).rev());
    while let Some(index) = waiting.pop() {
        let needs = needs_of(drafts, index, files, catalogue);
        let added =
            needs.as_ref().and_then(|it| changes::prepare_inputs(drafts, index, it, problems));
        if let Some(added) = added {
            waiting.extend([index, added]);
            continue;
        }
        let is_refused =
            needs.is_some_and(|it| !changes::check_inputs(drafts, index, &it, problems));
        order.push(index);
        let found = match drafts[index].component.source.clone() {
            Some(Source::Code(_)) => code(&mut drafts[index], modules, problems)
                .map(|emits| Description { emits: Some(emits), ..Description::default() }),
            Some(Source::Shell(shell)) if shell.java.is_some() => {
                crate::java::describe(&mut drafts[index], source, modules, problems)
                    .map(|emits| Description { emits: Some(emits), ..Description::default() })
            }
            Some(Source::Shell(_)) => {
                command(&mut drafts[index], (source, files), modules, problems)
                    .map(|emits| Description { emits: Some(emits), ..Description::default() })
            }
            Some(Source::BuiltIn(_)) if is_refused => None,
            Some(Source::BuiltIn(name)) => {
                built_in(drafts, index, &name, files, catalogue, problems)
                    .and_then(|(found, is_known)| is_known.then_some(found))
            }
            None => None,
        };
        let draft = &mut drafts[index];
        if let Some(found) = &found {
            requirements::record(draft, found, &source.folder, problems);
            resolve_commit(draft, found.commits_once, problems);
            draft.component.upsert_key.clone_from(&found.upsert_key);
            draft.component.best_guarantee = found.best_guarantee.map(best_guarantee);
            if !draft.component.is_users_own() {
                draft.named_streams.clone_from(&found.streams);
            }
            draft.kinds.clone_from(&found.kinds);
            if let Some(field) = found.event_time_field {
                draft.component.event_time.get_or_insert_with(|| event_time::of_own_field(field));
            }
            draft.tells_inputs_apart = found.tells_inputs_apart;
            draft.component.takes_requests = found.takes_requests;
            draft.component.needs_release = found.needs_release;
            draft.component.is_stateful |= found.state_shape.is_some();
            draft.component.state_shape = found.state_shape.clone().unwrap_or_default();
        }
        let emits = found.map(|found| found.emits.unwrap_or_default());
        draft.streams = emits.map(|emits| all_streams(emits, &draft.named_streams));
        event_time::check(draft, problems);
        drafts[index].timed_streams = event_time::of_streams(drafts, &drafts[index]);
        waiting.extend(changes::prepare_outputs(drafts, index, problems));
    }
    changes::check_loops(drafts, problems);
    requirements::check_files(drafts, order, problems);
}

/// What a bolt asks of its inputs, if that may matter and can be told.
fn needs_of(
    drafts: &[ComponentDraft<'_>],
    index: usize,
    files: &Files,
    catalogue: &Catalogue,
) -> Option<Description> {
    let draft = Some(&drafts[index]).filter(|it| changes::may_need_care(drafts, it))?;
    match draft.component.source.as_ref()? {
        Source::BuiltIn(name) => {
            built_in(drafts, index, name, files, catalogue, &Problems::default()).map(|it| it.0)
        }
        _ => Some(Description::default()),
    }
}

fn all_streams(emits: Vec<Field>, named: &[Stream]) -> Vec<Stream> {
    [&[Stream::new(Stream::DEFAULT, emits)], named].concat()
}

/// Works out the streams in advance, because a built-in with a feedback input is described before
/// that input's source is. Each pass starts from what the one before it found, and reports nothing.
fn foresee_loops(
    drafts: &mut [ComponentDraft<'_>],
    order: &[usize],
    (source, files): (&crate::Source, &Files),
    catalogue: &Catalogue,
) {
    let loops = drafts.iter().flat_map(|it| &it.inputs).filter(|it| it.max_loops.is_some()).count();
    if loops == 0 {
        return;
    }
    for draft in drafts.iter_mut() {
        let is_own = draft.component.is_users_own();
        let emits = draft.emits.clone().or(is_own.then(Vec::new));
        draft.streams = crate::java::declared_streams(draft, source)
            .or(emits.map(|it| all_streams(it, &draft.named_streams)));
    }
    for _ in 0..loops + 2 {
        for &index in order {
            if let Some(Source::BuiltIn(name)) = &drafts[index].component.source
                && let Some((found, true)) =
                    built_in(drafts, index, name, files, catalogue, &Problems::default())
            {
                drafts[index].streams =
                    Some(all_streams(found.emits.unwrap_or_default(), &found.streams));
            }
            drafts[index].timed_streams = event_time::of_streams(drafts, &drafts[index]);
        }
    }
}

fn best_guarantee(described: BestGuarantee) -> gale_proto::BestGuarantee {
    let (guarantee, why) = match described {
        BestGuarantee::AtLeastOnce(why) => (Guarantee::AtLeastOnce, why),
        BestGuarantee::AtMostOnce(why) => (Guarantee::AtMostOnce, why),
    };
    gale_proto::BestGuarantee { guarantee: guarantee.into(), why: why.into() }
}

fn resolve_commit(draft: &mut ComponentDraft<'_>, commits_once: Option<bool>, problems: &Problems) {
    match (draft.component.commit(), commits_once) {
        (Commit::Own, None) | (Commit::Immediate, Some(_)) => {}
        (_, Some(true)) => draft.component.set_commit(Commit::StagedOnce),
        (_, Some(false)) => draft.component.set_commit(Commit::Staged),
        (_, None) => {
            let message = "`commit` is for the built-in bolts that write outside Gale";
            problems.add(&draft.locate(&["commit"], true), message, "remove it");
        }
    }
}

fn code(
    draft: &mut ComponentDraft<'_>,
    modules: &mut dyn Modules,
    problems: &Problems,
) -> Option<Vec<Field>> {
    let span = draft.locate(&["code"], false);
    if let Some(Source::Code(code)) = &mut draft.component.source {
        match modules.resolve(&draft.key.name, draft.role, &code.path) {
            Ok(module) => code.module = Some(module),
            Err(refusal) => problems.add(&span, refusal.message, refusal.help),
        }
    }
    draft.options.as_ref().map(|_| draft.emits.clone().unwrap_or_default())
}

fn command(
    draft: &mut ComponentDraft<'_>,
    (source, files): (&crate::Source, &Files),
    modules: &mut dyn Modules,
    problems: &Problems,
) -> Option<Vec<Field>> {
    let span = draft.locate(&["resources"], false);
    if let Some(Source::Shell(shell)) = &mut draft.component.source {
        match &mut shell.home {
            Some(Home::Resources(folder)) => match modules.pack(&draft.key.name, folder) {
                Ok(hash) => *folder = hash,
                Err(refusal) => problems.add(&span, refusal.message, refusal.help),
            },
            home => {
                *home = Some(Home::Folder(shell::default_folder(
                    source,
                    files.name_at(&draft.key.span),
                )))
            }
        }
    }
    draft.options.as_ref().map(|_| draft.emits.clone().unwrap_or_default())
}

/// Returns the built-in's description, and whether that says what it emits, which a mistake may leave
/// unknown.
fn built_in(
    drafts: &[ComponentDraft<'_>],
    index: usize,
    name: &str,
    files: &Files,
    catalogue: &Catalogue,
    problems: &Problems,
) -> Option<(Description, bool)> {
    let draft = &drafts[index];
    let is_written = !draft.component.is_added
        && draft.node.entry("use").is_some_and(|(_, it)| it.to_value() == Some(name.into()));
    let Some(kind) =
        catalogue.built_in(draft.role, name).filter(|it| !(it.is_internal() && is_written))
    else {
        report_unknown(draft, name, catalogue, problems);
        return None;
    };
    let known = draft.inputs.iter().filter_map(|written| {
        let input = graph::resolve(drafts, written).filter(|input| !input.fields.is_empty())?;
        let reading = InputGrouping {
            grouping: written.grouping?.name(),
            by: written.key(&input.fields)?,
            kind: changes::kind_of(drafts, written),
            has_event_time: event_time::of_input(drafts, written),
        };
        Some((input, reading))
    });
    let (inputs, groupings): (Vec<_>, Vec<_>) = known.unzip();
    let (tasks, emits) = (draft.component.parallelism, draft.emits.as_deref());
    let found = kind.describe(&Declaration {
        options: draft.options.as_ref()?,
        tasks,
        emits,
        streams: &draft.named_streams,
        inputs: &inputs,
        groupings: &groupings,
        has_tick: draft.node.entry("tick").is_some_and(|(_, tick)| !tick.is_null()),
    });
    // An input that is missing here has a mistake that is reported elsewhere.
    let is_awaited = |it: &&crate::inputs::InputDraft<'_>| {
        it.max_loops.is_some() && graph::resolve(drafts, it).is_none()
    };
    let awaited = draft.inputs.iter().filter(is_awaited).count();
    let lacks_inputs = inputs.is_empty() || inputs.len() + awaited < draft.inputs.len();
    if found.depends_on_inputs && lacks_inputs {
        return None;
    }
    for problem in &found.problems {
        let span = draft.locate(&problem.path, problem.in_key);
        let part =
            problem.part.as_deref().and_then(|(text, bytes)| part_of(files, &span, text, bytes));
        let span = part.unwrap_or(span);
        problems.add(&span, &problem.message, &problem.help);
        if problem.is_secret {
            problems.redact(&span);
        }
    }
    if found.state_shape.is_some() && lacks_inputs {
        return None;
    }
    if found.problems.is_empty() && found.emits.is_none() && emits.is_some() {
        let message = format!("the `{name}` {} emits nothing", draft.role);
        problems.add(&draft.locate(&["emits"], true), message, "remove `emits`");
    }
    let is_known = found.problems.is_empty() || found.emits.is_some();
    Some((found, is_known))
}

fn report_unknown(
    draft: &ComponentDraft<'_>,
    name: &str,
    catalogue: &Catalogue,
    problems: &Problems,
) {
    let (span, role) = (draft.locate(&["use"], false), draft.role);
    let other = if role == Role::Spout { Role::Bolt } else { Role::Spout };
    let optional = [("kafka", "Kafka"), ("mqtt", "MQTT")];
    if let Some((_, title)) = optional.iter().find(|(kind, _)| *kind == name) {
        let help = format!("install it with the feature `{name}`");
        problems.add(&span, format!("this Gale was built without {title}"), help);
    } else if catalogue.built_in(other, name).is_some() {
        problems.add(
            &span,
            format!("`{name}` is a {other}, not a {role}"),
            format!("move it under `{other}s`"),
        );
    } else {
        let help = suggest(name, &catalogue.names(role));
        problems.add(&span, format!("there is no built-in {role} `{name}`"), help);
    }
}

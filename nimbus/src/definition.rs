//! Turns a submission, an update or a rebalance into a checked topology.

use std::collections::BTreeMap;

use gale_operator::{Catalogue, Role, suggest};
use gale_proto::{Component, Definition, Module, Rebalance, Scale, Submission, Topology};
use gale_spec::{MAX_PARALLELISM, MAX_WORKERS, Source};
use gale_tuple::{Reader, Value};
use prost::Message;

use crate::error::RequestError;

/// The most that a stored definition may take. A record holds two definitions and two plans, and
/// etcd takes 1.5 MiB in one request.
const MAX_BYTES: usize = 300 << 10;

pub fn check(submission: Submission, catalogue: &Catalogue) -> Result<Definition, RequestError> {
    check_size(submission.encoded_len())?;
    let mut topology = read(&submission, &submission.parallelism, catalogue)?;
    topology.workers = submission.workers.map_or(topology.workers, |it| it.clamp(1, MAX_WORKERS));
    let definition = Definition {
        submission: Some(submission),
        topology: Some(topology),
        ..Definition::default()
    };
    check_size(definition.encoded_len()).map(|()| definition)
}

fn check_size(bytes: usize) -> Result<(), RequestError> {
    match bytes {
        ..=MAX_BYTES => Ok(()),
        bytes => Err(RequestError::Invalid(format!(
            "the topology takes {} KiB to store, and the limit is {} KiB; keep large options in a file",
            bytes >> 10,
            MAX_BYTES >> 10
        ))),
    }
}

pub fn rebalance(
    old: &Definition,
    wanted: &Rebalance,
    catalogue: &Catalogue,
) -> Result<Definition, RequestError> {
    let ids: Vec<&str> = old.topology().components.iter().map(|it| &*it.id).collect();
    for (id, tasks) in &wanted.parallelism {
        let Some(component) = old.topology().components.iter().find(|it| it.id == *id) else {
            let help = suggest(id, &ids);
            return Err(RequestError::Invalid(format!("there is no component `{id}`; {help}")));
        };
        if component.is_added {
            let why =
                "has as many tasks as the component that Gale has added it for; rebalance that one";
            return Err(RequestError::Invalid(format!("`{id}` {why}")));
        }
        let Scale { min, max } = component.scale.unwrap_or(Scale { min: 1, max: MAX_PARALLELISM });
        if !(min..=max).contains(tasks) {
            let help =
                component.scale.map_or("", |_| "; change its `parallelism` for another range");
            return Err(RequestError::Invalid(format!(
                "`{id}` can have {min} to {max} tasks{help}"
            )));
        }
    }
    let mut submission = old.submission.clone().unwrap_or_default();
    submission.workers = wanted.workers.or(submission.workers);
    submission.parallelism.extend(wanted.parallelism.clone());
    check(submission, catalogue)
}

/// Checks a new version of a topology. Each number that was rebalanced keeps its value, unless the
/// new file has changed that number.
pub fn update(
    old: &Definition,
    mut submission: Submission,
    catalogue: &Catalogue,
) -> Result<Definition, RequestError> {
    let (earlier, as_written) = (old.submission.clone().unwrap_or_default(), BTreeMap::new());
    let after = read(&submission, &as_written, catalogue)?;
    let before = read(&earlier, &as_written, catalogue).unwrap_or_default();
    let tasks = |topology: &Topology, id: &str| {
        // A bolt that scales keeps its size, as far as its new range allows.
        let fixed = |it: &Component| it.scale.is_none().then_some(it.parallelism);
        topology.components.iter().find(|it| it.id == id).map(fixed)
    };
    let unchanged =
        earlier.parallelism.into_iter().filter(|(id, _)| tasks(&before, id) == tasks(&after, id));
    submission.parallelism = unchanged.collect();
    submission.workers =
        submission.workers.or(earlier.workers.filter(|_| before.workers == after.workers));
    check(submission, catalogue)
}

/// Returns a warning for each changed option that only says where a spout begins. `has_positions`
/// says, by a spout's id in `old`, whether the spout continues from saved positions instead.
pub fn ignored_starts(
    old: &Topology,
    new: &Topology,
    has_positions: impl Fn(&str) -> bool,
    catalogue: &Catalogue,
) -> Vec<String> {
    let option = |spout: &Component, name: &str| {
        Reader::new(&spout.options).read::<Value>().ok()?.get(name).cloned()
    };
    let mut warnings = Vec::new();
    for spout in new.components.iter().filter(|it| it.is_spout && has_positions(&it.id)) {
        let (id, source) = (&spout.id, spout.source_name());
        let before = old.components.iter().find(|it| it.id == *id && it.source_name() == source);
        let Some((before, kind)) = before.zip(catalogue.built_in(Role::Spout, source)) else {
            continue;
        };
        let changed =
            kind.start_options().iter().filter(|it| option(before, it) != option(spout, it));
        warnings.extend(changed.map(|name| {
            format!(
                "the new `{name}` of `{id}` is ignored wherever `{id}` has a saved position; \
                 only a fresh start reads from there"
            )
        }));
    }
    warnings
}

fn read(
    submission: &Submission,
    parallelism: &BTreeMap<String, u32>,
    catalogue: &Catalogue,
) -> Result<Topology, RequestError> {
    let source = Source { parallelism: parallelism.clone(), ..Source::of(submission) };
    let checked = gale_spec::check(&source, catalogue, &mut Submitted(submission));
    checked.map_err(|mistakes| {
        RequestError::Invalid(mistakes.to_string().trim_start_matches("error: ").into())
    })
}

/// The modules and archives that the submitter has built and put in storage.
struct Submitted<'a>(&'a Submission);

impl gale_spec::Modules for Submitted<'_> {
    fn resolve(
        &mut self,
        component: &str,
        _: Role,
        code: &str,
    ) -> Result<Module, gale_spec::ResolveError> {
        let missing = || {
            gale_spec::ResolveError::new(
                format!("no module was sent for `{code}`"),
                "submit it again",
            )
        };
        self.0.modules.get(component).cloned().ok_or_else(missing)
    }

    fn pack(&mut self, component: &str, folder: &str) -> Result<String, gale_spec::ResolveError> {
        let missing =
            || gale_spec::ResolveError::new(format!("`{folder}` was not sent"), "submit it again");
        self.0.resources.get(component).cloned().ok_or_else(missing)
    }
}

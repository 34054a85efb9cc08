//! Turns a topology file into a checked graph, or into diagnostics.
//!
//! The steps are: parse the YAML (`yaml`), substitute `variables`, put in `subgraphs`, read the declared `keys` into
//! drafts (`settings`, `component`), order the `graph`, ask each component what it emits
//! (`describe`), add the bolts that `changes` need, and check each input against that.
//!
//! Checking goes on after a mistake, so that all are reported at once. A part that is wrong is left
//! out of later checks, so that one mistake is not reported twice.

mod changes;
mod component;
mod describe;
mod diagnostic;
mod document;
mod event_time;
pub mod flux;
mod graph;
mod inputs;
mod java;
mod keys;
mod mapping;
mod redaction;
mod requirements;
mod sandbox;
mod scaling;
mod schema_files;
mod settings;
mod shell;
mod state;
mod streams;
mod subgraphs;
mod test_cases;
mod variables;
mod yaml;

use std::collections::BTreeMap;

pub use component::MAX_PARALLELISM;
pub use diagnostic::{Diagnostic, Diagnostics};
pub use document::gather_subgraphs;
use gale_operator::{Catalogue, Role};
use gale_proto::{Module, SourceFile, Submission, Topology};
pub use java::{JavaComponent, JavaFiles};
pub use settings::MAX_WORKERS;
pub use test_cases::{
    COLLECTOR, MOCK_SPOUT, MockSpout, Move, Step, TestCase, TupleFile, Tuples, WATERMARK_STREAM,
    from_text, test_cases,
};
pub use variables::inherit_variables;

use crate::diagnostic::{Files, Problems};
use crate::keys::Section;

/// A JSON Schema of the topology file, for editors. It is generated from the `keys` module.
pub const SCHEMA: &str = include_str!("../topology.schema.json");

/// A topology file, and the values that the command line gives with it.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub name: String,
    pub text: String,
    pub variables: BTreeMap<String, String>,
    /// The files of `--values`. A later one overrides an earlier one, and `variables` override all.
    pub values: Vec<SourceFile>,
    /// The text of each sub-graph, by its path from this file's folder. See [`gather_subgraphs`].
    pub subgraphs: BTreeMap<String, String>,
    /// By component id, what each `java` class declares. See [`java_components`].
    pub java: BTreeMap<String, gale_proto::JavaDeclaration>,
    /// The values from `--filter`, for a Flux file. `variables` overrides them, and the file need
    /// not use them all.
    pub filter: BTreeMap<String, String>,
    /// The number of tasks by component id, which overrides the file's `parallelism`.
    pub parallelism: BTreeMap<String, u32>,
    /// The folder that the topology's paths to data are relative to. It is empty unless the
    /// topology is for a cluster.
    pub folder: String,
}

impl Source {
    pub fn of(submission: &Submission) -> Self {
        let Submission {
            file_name,
            source,
            variables,
            values,
            subgraphs,
            parallelism,
            folder,
            java,
            ..
        } = submission.clone();
        Self {
            name: file_name,
            text: source,
            variables,
            values,
            subgraphs,
            parallelism,
            folder,
            java,
            filter: BTreeMap::new(),
        }
    }
}

/// Finds the module behind each `code`, and packs each `resources`.
pub trait Modules {
    fn resolve(&mut self, component: &str, role: Role, code: &str) -> Result<Module, ResolveError>;

    /// Packs a folder, and returns the hash of the archive.
    fn pack(&mut self, _component: &str, folder: &str) -> Result<String, ResolveError> {
        Err(ResolveError::new(
            format!("`{folder}` cannot be shipped from here"),
            "remove `resources`",
        ))
    }

    /// Packs the jars of a component with `java`, and returns the hash of the archive.
    fn pack_java(&mut self, component: &JavaComponent) -> Result<String, ResolveError> {
        self.pack(&component.id, &component.files.jars.join(", "))
    }
}

/// Accepts every `code` and `resources` without building or packing anything.
pub struct AnyModule;

impl Modules for AnyModule {
    fn resolve(&mut self, _: &str, _: Role, _: &str) -> Result<Module, ResolveError> {
        Ok(Module::default())
    }

    fn pack(&mut self, _: &str, _: &str) -> Result<String, ResolveError> {
        Ok(String::new())
    }
}

/// Why a `code` cannot be run, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResolveError {
    pub message: String,
    pub help: String,
}

impl ResolveError {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into() }
    }
}

/// The topology's `name`, if it can be read, whatever other mistakes the file has.
pub fn name_of(source: &Source) -> Option<String> {
    let problems = Problems::default();
    let root = document::read_top_file(source, &mut Files::default(), &problems)?;
    Some(Section::new(&root, "a topology", &problems)?.name(keys::topology::NAME)?.text.to_owned())
}

/// The components with `java`, whatever mistakes the file has. Their classes must be asked what they
/// declare, for [`Source::java`], before the file can be checked.
pub fn java_components(source: &Source, catalogue: &Catalogue) -> Vec<JavaComponent> {
    struct Finder(Vec<JavaComponent>);
    impl Modules for Finder {
        fn resolve(&mut self, _: &str, _: Role, _: &str) -> Result<Module, ResolveError> {
            Ok(Module::default())
        }

        fn pack_java(&mut self, component: &JavaComponent) -> Result<String, ResolveError> {
            self.0.push(component.clone());
            Ok(String::new())
        }
    }
    let mut finder = Finder(Vec::new());
    if source.subgraphs.values().chain([&source.text]).any(|text| text.contains("java")) {
        check_as_given(source, catalogue, &mut finder).ok();
    }
    finder.0
}

/// Checks a topology file, and returns its graph or every mistake in it.
pub fn check(
    source: &Source,
    catalogue: &Catalogue,
    modules: &mut dyn Modules,
) -> Result<Topology, Diagnostics> {
    let topology = check_as_given(source, catalogue, modules)?;
    // Check again at the largest parallelism, so that a bolt that cannot run with more tasks is
    // refused now and not when it scales.
    if let Some(parallelism) = scaling::max_parallelism(&topology) {
        check_as_given(&Source { parallelism, ..source.clone() }, catalogue, &mut AnyModule)?;
    }
    Ok(topology)
}

fn check_as_given(
    source: &Source,
    catalogue: &Catalogue,
    modules: &mut dyn Modules,
) -> Result<Topology, Diagnostics> {
    let (problems, mut files) = (Problems::default(), Files::default());
    let root = document::read(source, &mut files, &problems);
    match root.and_then(|root| check_tree(&root, (source, &files), catalogue, modules, &problems)) {
        Some(topology) if problems.is_empty() => Ok(topology),
        _ => Err(problems.into_diagnostics(&source.name, files)),
    }
}

/// Checks a tree whose variables have been substituted.
fn check_tree(
    root: &yaml::Node,
    (source, files): (&Source, &Files),
    catalogue: &Catalogue,
    modules: &mut dyn Modules,
    problems: &Problems,
) -> Option<Topology> {
    let mut file = Section::new(root, "a topology", problems)?;
    let mut topology = settings::read(&mut file);
    let mut drafts = component::read_all(&mut file, &source.parallelism, catalogue);
    file.finish();
    changes::connect_lookups(&mut drafts);
    let mut order = graph::connect(&mut drafts, problems);
    let has_guarantee = root.entry("guarantee").is_some_and(|(_, node)| !node.is_null());
    topology.folder.clone_from(&source.folder);
    describe::all(&mut drafts, &mut order, (source, files), catalogue, modules, problems);
    state::check(&drafts, has_guarantee, &mut topology, problems);
    topology.components = graph::finish(&drafts, &order, topology.key_groups, problems);
    Some(topology)
}

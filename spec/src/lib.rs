//! Turns a topology file into a checked graph, or into diagnostics.
//!
//! Checking goes on after a mistake, so that all are reported at once. A part that is wrong is
//! left out of later checks, so that one mistake is not reported twice.

mod component;
mod describe;
mod diagnostic;
mod inputs;
mod mapping;
mod sandbox;
mod settings;
mod streams;
mod variables;
mod wiring;
mod yaml;

use std::collections::BTreeMap;

pub use diagnostic::{Diagnostic, Diagnostics};
use gale_operator::{Catalogue, Role};
use gale_proto::{Module, Topology};
pub use settings::MAX_WORKERS;

use crate::diagnostic::Problems;
use crate::mapping::Mapping;

/// A topology file and the values given for its variables.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub name: String,
    pub text: String,
    pub variables: BTreeMap<String, String>,
}

/// Finds the module behind each `code`.
pub trait Modules {
    fn resolve(&mut self, component: &str, role: Role, code: &str) -> Result<Module, Refusal>;
}

/// Why a `code` cannot be run, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub message: String,
    pub help: String,
}

impl Refusal {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into() }
    }
}

pub fn check(
    source: &Source,
    catalogue: &Catalogue,
    modules: &mut dyn Modules,
) -> Result<Topology, Diagnostics> {
    let text = source.text.strip_prefix('\u{feff}').unwrap_or(&source.text);
    let problems = Problems::default();
    let topology = yaml::parse(text, &problems).and_then(|mut root| {
        variables::substitute(&mut root, &source.variables, &problems);
        let mut file = Mapping::new(&root, "a topology", &problems)?;
        let mut topology = settings::read(&mut file);
        let mut drafts = component::read_all(&mut file);
        file.finish(&["checkpoint_interval"]);

        let order = wiring::connect(&mut drafts, &problems);
        describe::all(&mut drafts, &order, catalogue, modules, &problems);
        topology.components = wiring::finish(&drafts, &order, topology.key_groups, &problems);
        Some(topology)
    });
    match topology {
        Some(topology) if problems.is_empty() => Ok(topology),
        _ => Err(problems.into_diagnostics(&source.name, text)),
    }
}

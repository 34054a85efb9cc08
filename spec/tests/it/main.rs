//! Tests of checking whole topology files, with the real built-ins.

mod diagnostics;
mod topologies;

use gale_operator::Role;
use gale_proto::{Module, Topology};
use gale_spec::{Diagnostics, Modules, ResolveError, Source, flux};

/// Accepts every `code` but `missing`. Real modules are resolved, and tested, with the binary.
struct AllButMissing;

impl Modules for AllButMissing {
    fn resolve(&mut self, _: &str, _: Role, code: &str) -> Result<Module, ResolveError> {
        match code {
            "missing" => Err(ResolveError::new("there is no `missing`", "check the path")),
            _ => Ok(Module::default()),
        }
    }

    fn pack(&mut self, _: &str, folder: &str) -> Result<String, ResolveError> {
        self.resolve("", Role::Bolt, folder).map(|module| module.hash)
    }
}

fn check(text: &str, variables: &[(&str, &str)]) -> Result<Topology, Diagnostics> {
    let catalogue = gale_catalogue::built_ins();
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let mut source =
        Source { name: "topology.yaml".into(), text: text.into(), variables, ..Source::default() };
    if flux::is_flux(text) {
        source.text = flux::translate(&source, &catalogue, &mut AllButMissing)?.text;
        source.variables.clear();
    }
    gale_spec::check(&source, &catalogue, &mut AllButMissing)
}

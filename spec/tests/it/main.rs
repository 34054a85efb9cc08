mod diagnostics;
mod topologies;

use gale_operator::{Catalogue, Role};
use gale_proto::{Module, Topology};
use gale_spec::{Diagnostics, Modules, Refusal, Source};

/// Finding modules is the binary's job, and is tested there.
struct AllButMissing;

impl Modules for AllButMissing {
    fn resolve(&mut self, _: &str, _: Role, code: &str) -> Result<Module, Refusal> {
        match code {
            "missing" => Err(Refusal::new("there is no `missing`", "check the path")),
            _ => Ok(Module::default()),
        }
    }
}

fn check(text: &str, variables: &[(&str, &str)]) -> Result<Topology, Diagnostics> {
    let mut catalogue = Catalogue::default();
    gale_connectors::register(&mut catalogue);
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let source =
        Source { name: "topology.yaml".into(), text: text.into(), variables, ..Source::default() };
    gale_spec::check(&source, &catalogue, &mut AllButMissing)
}

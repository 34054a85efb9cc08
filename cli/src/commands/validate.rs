//! `gale validate`: checks a topology, and reports the guarantee that each sink gets.

use gale_spec::Diagnostics;
use serde_json::json;

use crate::load::FileArgs;
use crate::report::{self, counted};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    let loaded = args.file.load().and_then(|loaded| {
        gale_spec::test_cases(&loaded.source, &loaded.topology)?;
        Ok(loaded)
    });
    if args.file.json
        && let Some(mistakes) = loaded.as_ref().err().and_then(|error| error.downcast_ref())
    {
        report::print_json(&mistakes_json(mistakes))?;
    }
    let topology = loaded?.topology;
    let (name, guarantee, sinks) = (&topology.name, topology.guarantee().name(), topology.sinks());
    let sources = topology.sources();
    if args.file.json {
        let [sinks, sources] = [&sinks, &sources].map(|all| gale_nimbus::json::sinks(all));
        return report::print_json(
            &json!({ "valid": true, "errors": [], "name": name, "guarantee": guarantee, "sinks": sinks, "sources": sources }),
        );
    }
    let components = counted(topology.components.len() as u64, "component");
    let tasks =
        counted(topology.components.iter().map(|it| u64::from(it.parallelism)).sum(), "task");
    let sources =
        sources.iter().map(|it| format!("`{}` gives {}: {}", it.id, it.guarantee().name(), it.why));
    let ends = sinks.iter().map(report::sink).chain(sources);
    let ends: String = ends.map(|line| format!("  {line}\n")).collect();
    report::print(&format!("`{name}` is valid: {components}, {tasks}\n{ends}"))
}

fn mistakes_json(mistakes: &Diagnostics) -> serde_json::Value {
    let errors = mistakes.all.iter().map(|mistake| {
        json!({
            "file": mistake.file,
            "line": mistake.line,
            "column": mistake.column,
            "message": mistake.message,
            "help": mistake.help,
        })
    });
    json!({ "valid": false, "errors": errors.collect::<Vec<_>>() })
}

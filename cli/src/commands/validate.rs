use gale_proto::{Guarantee, Topology};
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
        gale_spec::cases(&loaded.source, &loaded.topology)?;
        Ok(loaded)
    });
    if args.file.json
        && let Some(mistakes) = loaded.as_ref().err().and_then(|error| error.downcast_ref())
    {
        report::print_json(&mistakes_json(mistakes))?;
    }
    let topology = loaded?.topology;
    let (name, guarantee, sinks) = (&topology.name, topology.guarantee().name(), sinks(&topology));
    if args.file.json {
        let sinks =
            sinks.iter().map(|(id, why)| json!({ "id": id, "guarantee": guarantee, "why": why }));
        let sinks: Vec<_> = sinks.collect();
        return report::print_json(
            &json!({ "valid": true, "errors": [], "name": name, "guarantee": guarantee, "sinks": sinks }),
        );
    }
    let components = counted(topology.components.len() as u64, "component");
    let tasks =
        counted(topology.components.iter().map(|it| u64::from(it.parallelism)).sum(), "task");
    let sinks: String =
        sinks.iter().map(|(id, why)| format!("  `{id}` gets {guarantee}: {why}\n")).collect();
    report::print(&format!("`{name}` is valid: {components}, {tasks}\n{sinks}"))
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

/// Each bolt that nothing reads, and what the topology's guarantee comes to there.
fn sinks(topology: &Topology) -> Vec<(&str, String)> {
    let mut is_read = vec![false; topology.components.len()];
    // For each component, a spout upstream of it that replays for itself.
    let mut relies_on: Vec<Option<&str>> = Vec::new();
    for component in &topology.components {
        let sources =
            component.inputs.iter().filter_map(|input| input.component.map(|it| it as usize));
        sources.clone().for_each(|source| is_read[source] = true);
        let own = component.replays_itself.then_some(&*component.id);
        relies_on.push(own.or_else(|| sources.filter_map(|source| relies_on[source]).next()));
    }
    let why = |spout: Option<&str>| match (topology.guarantee(), spout) {
        (Guarantee::AtMostOnce, _) => "nothing is tracked, so a tuple that fails is lost".into(),
        (Guarantee::AtLeastOnce, None) => {
            "what fails is replayed, so a tuple may come twice".into()
        }
        (Guarantee::AtLeastOnce, Some(spout)) => {
            format!("but only if `{spout}` sends failed tuples again (`replay: spout`)")
        }
    };
    let all = topology.components.iter().zip(is_read).zip(relies_on);
    all.filter(|((component, is_read), _)| !component.is_spout && !is_read)
        .map(|((sink, _), spout)| (&*sink.id, why(spout)))
        .collect()
}

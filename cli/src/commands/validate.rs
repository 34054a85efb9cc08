//! `gale validate`: checks a topology, and reports the guarantee that each sink gets and the kind of
//! each stream.

use gale_operator::StreamKind;
use gale_proto::Topology;
use gale_spec::Diagnostics;
use gale_tuple::abi::Stream;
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
    let (sources, streams) = (topology.sources(), streams(&topology));
    if args.file.json {
        let [sinks, sources] = [&sinks, &sources].map(|all| gale_nimbus::json::sinks(all));
        return report::print_json(
            &json!({ "valid": true, "errors": [], "name": name, "guarantee": guarantee, "sinks": sinks, "sources": sources, "streams": streams }),
        );
    }
    let components = counted(topology.components.len() as u64, "component");
    let tasks =
        counted(topology.components.iter().map(|it| u64::from(it.parallelism)).sum(), "task");
    let sources =
        sources.iter().map(|it| format!("`{}` gives {}: {}", it.id, it.guarantee().name(), it.why));
    // Where no row ever changes, every stream is `append`, which needs no list.
    let has_changes = topology.components.iter().any(|it| it.emits_changes());
    let kinds = streams.iter().filter(|_| has_changes).map(StreamReport::in_words);
    let ends = sinks.iter().map(report::sink).chain(sources).chain(kinds);
    let ends: String = ends.map(|line| format!("  {line}\n")).collect();
    report::print(&format!("`{name}` is valid: {components}, {tasks}\n{ends}"))
}

#[derive(serde::Serialize)]
struct StreamReport {
    name: String,
    kind: &'static str,
    key: Option<Vec<String>>,
    /// The bolt that Gale has added, if this is the stream of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    added: Option<String>,
}

impl StreamReport {
    fn in_words(&self) -> String {
        let key = match self.key.as_deref() {
            None => String::new(),
            Some([]) => ", with one row".into(),
            Some(key) => format!(" by {}", key.join(", ")),
        };
        let stream = match &self.added {
            Some(id) => format!("`{}`, through the added bolt `{id}`,", self.name),
            None => format!("`{}`", self.name),
        };
        gale_formats::printable(&format!("{stream} is {}{key}", self.kind))
    }
}

/// Every stream as its readers get it. That of a bolt which Gale has added has the name of its input.
fn streams(topology: &Topology) -> Vec<StreamReport> {
    let mut all = Vec::new();
    for component in &topology.components {
        for stream in component.streams.iter().filter(|it| !it.fields.is_empty()) {
            let (kind, key) = match StreamKind::from_parts((&stream.kind, &stream.key)) {
                StreamKind::Upsert(key) => ("upsert", Some(key)),
                StreamKind::Retract => ("retract", None),
                StreamKind::Log(_) => continue,
                _ if stream.name == "late" && !component.is_users_own() => continue,
                _ => ("append", None),
            };
            let (mut source, mut name) = (component, &stream.name);
            while let Some(input) = source.inputs.first().filter(|_| source.is_added) {
                source = &topology.components[input.component.unwrap_or(0) as usize];
                name = &source.streams[input.stream as usize].name;
            }
            all.push(StreamReport {
                name: if name == Stream::DEFAULT {
                    source.id.clone()
                } else {
                    format!("{}.{name}", source.id)
                },
                kind,
                key: key
                    .map(|key| key.into_iter().map(|at| stream.fields[at].name.clone()).collect()),
                added: component.is_added.then(|| component.id.clone()),
            });
        }
    }
    all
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

//! `gale graph`: prints a topology's components and streams as text, DOT, Mermaid or JSON.

use gale_formats::printable;
use gale_operator::dead_letter;
use gale_proto::{Component, Input, Topology};
use serde::Serialize;
use serde_json::json;

use crate::load::FileArgs;
use crate::report::{self, counted};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    /// How to draw the graph
    #[arg(long, value_enum, default_value = "text", conflicts_with = "json")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Dot,
    Mermaid,
}

#[derive(Serialize)]
struct Edge<'a> {
    from: &'a str,
    stream: &'a str,
    to: &'a str,
    grouping: &'static str,
    by: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    feedback: bool,
}

pub fn execute(args: &Args) -> anyhow::Result<()> {
    let topology = args.file.load_without_building()?;
    let edges: Vec<Edge<'_>> = topology
        .components
        .iter()
        .flat_map(|reader| reader.inputs.iter().map(|input| Edge::new(&topology, reader, input)))
        .collect();
    let lines = match args.format {
        _ if args.file.json => return report::print_json(&as_json(&topology, &edges)),
        Format::Text => as_text(&topology, &edges),
        Format::Dot => as_dot(&topology, &edges),
        Format::Mermaid => as_mermaid(&topology, &edges),
    };
    report::print(&lines.iter().map(|line| printable(line) + "\n").collect::<String>())
}

impl<'a> Edge<'a> {
    fn new(topology: &'a Topology, reader: &'a Component, input: &Input) -> Self {
        let (from, stream, fields): (_, _, Vec<String>) = match input.component {
            None => (
                dead_letter::SOURCE,
                "default",
                dead_letter::input().fields.into_iter().map(|it| it.name).collect(),
            ),
            Some(source) => {
                let source = &topology.components[source as usize];
                let stream = &source.streams[input.stream as usize];
                (
                    &*source.id,
                    &*stream.name,
                    stream.fields.iter().map(|it| it.name.clone()).collect(),
                )
            }
        };
        let by = input.by.iter().map(|&field| fields[field as usize].clone()).collect();
        Self {
            from,
            stream,
            to: &reader.id,
            grouping: input.grouping().name(),
            by,
            feedback: input.is_feedback(),
        }
    }

    fn label(&self) -> String {
        let stream =
            if self.stream == "default" { String::new() } else { format!("{}: ", self.stream) };
        let by =
            if self.by.is_empty() { String::new() } else { format!(" by {}", self.by.join(", ")) };
        let feedback = if self.feedback { ", feedback" } else { "" };
        format!("{stream}{}{by}{feedback}", self.grouping)
    }
}

fn caption(component: &Component) -> String {
    format!("{}, {}", component.source_name(), counted(component.parallelism.into(), "task"))
}

fn as_text(topology: &Topology, edges: &[Edge<'_>]) -> Vec<String> {
    let mut lines = vec![format!("{} ({})", topology.name, topology.guarantee().name())];
    let nodes = topology
        .components
        .iter()
        .map(|it| (&*it.id, format!("{} {}", report::role(it.is_spout), caption(it))));
    let letters = edges.iter().find(|edge| edge.from == dead_letter::SOURCE);
    for (id, caption) in
        nodes.chain(letters.map(|edge| (edge.from, "from the other components".into())))
    {
        lines.push(format!("{id}: {caption}"));
        lines.extend(
            edges
                .iter()
                .filter(|edge| edge.from == id)
                .map(|edge| format!("  -> {} ({})", edge.to, edge.label())),
        );
    }
    lines
}

fn as_dot(topology: &Topology, edges: &[Edge<'_>]) -> Vec<String> {
    let escape = |text: String| printable(&text).replace('\\', "\\\\").replace('"', "\\\"");
    let mut lines = vec![format!("digraph \"{}\" {{", topology.name), "  rankdir=LR;".into()];
    for it in &topology.components {
        let shape = if it.is_spout { "ellipse" } else { "box" };
        lines.push(format!(
            "  \"{0}\" [shape={shape}, label=\"{0}\\n{1}\"];",
            it.id,
            escape(caption(it))
        ));
    }
    lines.extend(edges.iter().map(|it| {
        format!("  \"{}\" -> \"{}\" [label=\"{}\"];", it.from, it.to, escape(it.label()))
    }));
    lines.push("}".into());
    lines
}

fn as_mermaid(topology: &Topology, edges: &[Edge<'_>]) -> Vec<String> {
    let escape = |text: String| -> String {
        let is_plain = |c: char| c.is_alphanumeric() || " -_.,:/".contains(c);
        text.chars()
            .map(|c| if is_plain(c) { c.into() } else { format!("#{};", c as u32) })
            .collect()
    };
    // Nodes are named by number, because an id such as `end` is a keyword in Mermaid.
    let node = |id: &str| match topology.components.iter().position(|it| it.id == id) {
        Some(index) => format!("c{index}"),
        None => format!("letters([\"{id}\"])"),
    };
    let nodes = topology
        .components
        .iter()
        .map(|it| format!("  {}[\"{}<br>{}\"]", node(&it.id), it.id, escape(caption(it))));
    let edges = edges
        .iter()
        .map(|it| format!("  {} -->|\"{}\"| {}", node(it.from), escape(it.label()), node(it.to)));
    ["flowchart LR".into()].into_iter().chain(nodes).chain(edges).collect()
}

fn as_json(topology: &Topology, edges: &[Edge<'_>]) -> serde_json::Value {
    let components = topology.components.iter().map(|it| {
        let streams = it.streams.iter().filter(|stream| !stream.fields.is_empty()).map(|stream| {
            let fields = stream.fields.iter().map(|field| (field.name.clone(), json!(field.holds)));
            (stream.name.clone(), serde_json::Value::Object(fields.collect()))
        });
        let source = match (it.code(), it.shell()) {
(Some(_), _) => "code",
_ if it.java().is_some() => "java",
(_, Some(_)) => "shell",
_ => "use",
};
        let streams = serde_json::Map::from_iter(streams);
        let entry = json!({ "role": report::role(it.is_spout), source: it.source_name(), "tasks": it.parallelism, "streams": streams });
        (it.id.clone(), entry)
    });
    json!({
        "name": topology.name,
        "guarantee": topology.guarantee().name(),
        "components": serde_json::Map::from_iter(components),
        "edges": edges,
    })
}

//! Writes the part of a topology that a test runs, as a topology file of its own.

use std::collections::BTreeSet;

use gale_operator::template;
use gale_proto::{Component, Grouping, Topology};
use gale_tuple::Value;

use super::Tuples;
use crate::yaml::{Key, Node, Shape};

/// The `code` of a mock spout, which takes the place of the component that a fed bolt reads.
pub const MOCK_SPOUT: &str = "(fed)";

/// The built-in that collects an expected stream. Its option `index` says which stream.
pub const COLLECTOR: &str = "(expected)";

/// `tick` is left out because ticks follow the clock, and would change the result from run to run.
const LEFT_OUT_OF_BOLTS: [&str; 2] = ["tick", "placement"];
const LEFT_OUT: [&str; 5] = ["variables", "workers", "spouts", "bolts", "tests"];

/// The bolts with these indexes, and every bolt downstream of them.
pub fn downstream(topology: &Topology, fed: &BTreeSet<usize>) -> BTreeSet<usize> {
    let mut reached = fed.clone();
    for (index, component) in topology.components.iter().enumerate() {
        if sources(component).any(|source| reached.contains(&source)) {
            reached.insert(index);
        }
    }
    reached
}

/// Returns the topology file and the ids of its mock spouts. Only the fed bolts and those on the
/// way to an expected stream run, so no sink is written to.
pub fn write(
    root: &Node,
    topology: &Topology,
    fed: &BTreeSet<usize>,
    expected: &[Tuples],
) -> (String, Vec<String>) {
    let (components, reached) = (&topology.components, downstream(topology, fed));
    let (mut running, mut read) = (BTreeSet::new(), BTreeSet::new());
    for &index in reached.iter().rev() {
        let is_expected = expected.iter().any(|tuples| tuples.source == components[index].id);
        if is_expected || fed.contains(&index) || read.contains(&index) {
            running.insert(index);
            read.extend(sources(&components[index]));
        }
    }
    let replaced = read.difference(&running).map(|&index| &components[index]);
    let spouts = replaced.clone().map(|component| mock_spout(topology, component));
    let written = root.entry("bolts").map_or(&[][..], |(_, bolts)| entries(bolts));
    let bolts =
        written.iter().filter(|(key, _)| running.iter().any(|&it| components[it].id == key.name));
    let bolts = bolts.map(|(key, bolt)| {
        // A built-in may require a `tick`, so it gets a tick that never comes.
        let tick = bolt.entry("use").and(bolt.entry("tick")).map(|_| "tick: 365d".into());
        entry(&key.name, map(without(bolt, &LEFT_OUT_OF_BOLTS).chain(tick)))
    });
    let collectors = expected.iter().enumerate().map(|(index, it)| collector(topology, index, it));
    let sections = [entry("spouts", map(spouts)), entry("bolts", map(bolts.chain(collectors)))];
    (map(without(root, &LEFT_OUT).chain(sections)), replaced.map(|it| it.id.clone()).collect())
}

fn sources(component: &Component) -> impl Iterator<Item = usize> {
    component.inputs.iter().filter_map(|input| Some(input.component? as usize))
}

fn mock_spout(topology: &Topology, component: &Component) -> String {
    let mut streams = component.streams.iter().map(|stream| {
        let fields = stream.fields.iter().map(|field| entry(&field.name, quoted(&field.holds)));
        (&stream.name, map(fields))
    });
    let emits = streams.next().map(|(_, fields)| entry("emits", fields));
    let named = entry("streams", map(streams.map(|(name, fields)| entry(name, fields))));
    let keys = [entry("code", quoted(MOCK_SPOUT)), named].into_iter().chain(emits);
    entry(&component.id, map(keys.chain(event_time(topology, component))))
}

/// The `event_time` of the first spout upstream that has one. If the component does not emit that
/// spout's time field, its own first field of the type `time` is used.
fn event_time(topology: &Topology, component: &Component) -> Option<String> {
    let mut spout = component;
    while spout.event_time.is_none() {
        let input = spout.inputs.iter().find(|input| topology.has_event_time(input))?;
        spout = &topology.components[input.component? as usize];
    }
    let (rule, fields) =
        (spout.event_time.as_ref()?, component.streams.iter().flat_map(|it| &it.fields));
    let field = fields.filter(|it| it.name == rule.field || it.holds == "time");
    let field = field.min_by_key(|it| it.name != rule.field)?;
    let lag = rule.lag_micros.map_or("all".into(), |micros| format!("{micros}us"));
    Some(format!("event_time: {{ field: {}, lag: {lag} }}", quoted(&field.name)))
}

/// On a direct stream the collector has as many tasks as the real reader, since the sender can see
/// their number.
fn collector(topology: &Topology, index: usize, tuples: &Tuples) -> String {
    let reads_directly = |reader: &&Component| {
        reader.inputs.iter().filter(|input| input.grouping() == Grouping::Direct).any(|input| {
            let source = input.component.map(|it| &topology.components[it as usize]);
            source.is_some_and(|it| {
                it.id == tuples.source && it.streams[input.stream as usize].name == tuples.stream
            })
        })
    };
    let tasks = topology.components.iter().filter(reads_directly).map(|it| it.parallelism).min();
    let (from, grouping) =
        (quoted(&tuples.name()), if tasks.is_some() { "direct" } else { "global" });
    format!(
        "_expected-{index}: {{ use: {}, with: {{ index: {index} }}, parallelism: {}, \
         inputs: [{{ from: {from}, grouping: {grouping} }}] }}",
        quoted(COLLECTOR),
        tasks.unwrap_or(1)
    )
}

fn entries(node: &Node) -> &[(Key, Node)] {
    if let Shape::Map(entries) = &node.shape { entries } else { &[] }
}

fn without<'a>(node: &'a Node, keys: &'a [&str]) -> impl Iterator<Item = String> + 'a {
    let kept = entries(node).iter().filter(|(key, _)| !keys.contains(&&*key.name));
    kept.map(|(key, node)| entry(&key.name, flow(node, key.name == "with")))
}

/// Writes a node in YAML's flow style. Strings under `with` are still templates; all others have
/// had their variables substituted, and must be escaped.
fn flow(node: &Node, is_template: bool) -> String {
    match &node.shape {
        Shape::Scalar(Value::String(text), _) if is_template => quoted(text),
        Shape::Scalar(Value::String(text), _) => quoted(&template::escape(text)),
        Shape::Scalar(Value::Null, _) | Shape::Invalid => "null".into(),
        Shape::Scalar(_, text) => text.clone(),
        Shape::List(items) => {
            let items: Vec<String> = items.iter().map(|item| flow(item, is_template)).collect();
            format!("[{}]", items.join(", "))
        }
        Shape::Map(entries) => {
            map(entries.iter().map(|(key, it)| entry(&key.name, flow(it, is_template))))
        }
    }
}

fn map(entries: impl IntoIterator<Item = String>) -> String {
    format!("{{ {} }}", entries.into_iter().collect::<Vec<_>>().join(", "))
}

fn entry(key: &str, value: String) -> String {
    format!("{}: {value}", quoted(key))
}

fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        ' '..='~' if !matches!(c, '"' | '\\') => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

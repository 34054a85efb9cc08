//! Writes the part of a topology that a test runs, as a topology file of its own.

use std::collections::{BTreeMap, BTreeSet};

use gale_operator::StreamKind;
use gale_operator::changes::log;
use gale_operator::template;
use gale_proto::{Component, EventTime, Grouping, Topology};
use gale_tuple::Value;
use gale_tuple::abi::Input;

use super::{Tuples, name_of};
use crate::yaml::{Node, Shape};

/// The `code` of a mock spout, which takes the place of the component that a fed bolt reads.
pub const MOCK_SPOUT: &str = "(fed)";

/// The built-in that collects an expected stream. Its option `name` is that of the [`Tuples`].
pub const COLLECTOR: &str = "(expected)";

/// A stream of each mock spout that no bolt reads. Its one field is the event time, so a tuple on it
/// only moves the watermark.
pub const WATERMARK_STREAM: &str = "_watermark";

pub struct MockSpout {
    pub id: String,
    /// This is set if the spout has a watermark.
    pub event_time: Option<EventTime>,
}

/// A test with steps takes checkpoints all the time, because a checkpoint shows that all which came
/// before it has been processed.
const STEPWISE: [(&str, &str); 2] = [("guarantee", "exactly-once"), ("checkpoint_interval", "2ms")];

/// `tick` is left out because ticks follow the clock, and would change the result from run to run.
const LEFT_OUT_OF_BOLTS: [&str; 2] = ["tick", "placement"];
const LEFT_OUT: [&str; 5] = ["variables", "workers", "spouts", "bolts", "tests"];

/// The components with these indexes, and every bolt downstream of them.
pub fn downstream(topology: &Topology, fed: &BTreeSet<usize>) -> BTreeSet<usize> {
    let reached =
        topology.reached_from(|start| fed.iter().any(|&it| topology.components[it].id == start.id));
    (0..reached.len()).filter(|&index| reached[index]).collect()
}

/// Returns the topology file and its mock spouts. The bolts that run are those that are fed, those on the
/// way to what is expected, and those that a fed spout reaches and that have readers. So no sink is
/// written to.
pub fn write(
    root: &Node,
    topology: &Topology,
    (fed, expected): (&BTreeSet<usize>, &[Tuples]),
    has_steps: bool,
) -> (String, Vec<MockSpout>) {
    let (components, reached) = (&topology.components, downstream(topology, fed));
    let fed_spouts = BTreeSet::from_iter(fed.iter().copied().filter(|&it| components[it].is_spout));
    let (below_spouts, has_readers) = (
        downstream(topology, &fed_spouts),
        BTreeSet::from_iter(components.iter().flat_map(sources)),
    );
    let collected = expected.iter().flat_map(|tuples| &tuples.streams);
    let collected =
        collected.filter_map(|stream| components.iter().position(|it| it.id == stream.source));
    let (mut running, mut read) =
        (BTreeSet::new(), BTreeSet::from_iter(collected.chain(fed_spouts)));
    // A feedback input reads a later bolt, which only another pass can add.
    let passes =
        1 + components.iter().flat_map(|it| &it.inputs).filter(|it| it.is_feedback()).count();
    let bolts = reached.iter().rev().filter(|&&it| !components[it].is_spout);
    for &index in std::iter::repeat_n(bolts, passes).flatten() {
        let is_passed = below_spouts.contains(&index) && has_readers.contains(&index);
        if is_passed || fed.contains(&index) || read.contains(&index) {
            running.insert(index);
            read.extend(sources(&components[index]));
        }
    }
    let replaced = read.difference(&running).map(|&index| &components[index]);
    let (spouts, mock_spouts): (Vec<_>, _) = replaced.map(|it| mock_spout(topology, it)).unzip();
    let written = root.entry("bolts").map_or(&[][..], |(_, bolts)| bolts.entries());
    let bolts =
        written.iter().filter(|(key, _)| running.iter().any(|&it| components[it].id == key.name));
    let bolts = bolts.map(|(key, bolt)| {
        // A built-in may require a `tick`, so it gets a tick that never comes.
        let tick = bolt.entry("use").and(bolt.entry("tick")).map(|_| "tick: 365d".into());
        entry(&key.name, map(without(bolt, &LEFT_OUT_OF_BOLTS).chain(tick)))
    });
    let distinct =
        BTreeMap::from_iter(expected.iter().map(|tuples| (&tuples.name, tuples))).into_values();
    let collectors = distinct.enumerate().map(|(index, it)| collector(topology, index, it));
    let sections = [entry("spouts", map(spouts)), entry("bolts", map(bolts.chain(collectors)))];
    let forced = if has_steps { &STEPWISE[..] } else { &[] };
    let left_out = Vec::from_iter(forced.iter().map(|(key, _)| *key).chain(LEFT_OUT));
    let settings =
        without(root, &left_out).chain(forced.iter().map(|(key, it)| entry(key, quoted(it))));
    (map(settings.chain(sections)), mock_spouts)
}

fn sources(component: &Component) -> impl Iterator<Item = usize> {
    component.inputs.iter().filter_map(|input| Some(input.component? as usize))
}

fn mock_spout(topology: &Topology, component: &Component) -> (String, MockSpout) {
    let mut streams = component.streams.iter().map(|stream| {
        let fields = stream.fields.iter().map(|field| entry(&field.name, quoted(&field.holds)));
        (&stream.name, map(fields))
    });
    let emits = streams.next().map(|(_, fields)| entry("emits", fields));
    let time = event_time(topology, component);
    let watermarks =
        time.iter().map(|it| entry(WATERMARK_STREAM, map([entry(&it.field, "time".into())])));
    let named =
        entry("streams", map(streams.map(|(name, fields)| entry(name, fields)).chain(watermarks)));
    let rule = time.as_ref().map(|EventTime { field, lag_micros, max_ahead_micros, .. }| {
        let lag = lag_micros.map_or("all".into(), |micros| format!("{micros}us"));
        let max_ahead = match *max_ahead_micros {
            u64::MAX => "never".into(),
            micros => format!("{micros}us"),
        };
        format!("event_time: {{ field: {}, lag: {lag}, max_ahead: {max_ahead} }}", quoted(field))
    });
    let keys = [entry("code", quoted(MOCK_SPOUT)), named]
        .into_iter()
        .chain(emits)
        .chain(rule)
        .chain(changes(component));
    let event_time = time.filter(|it| it.lag_micros.is_some());
    (entry(&component.id, map(keys)), MockSpout { id: component.id.clone(), event_time })
}

/// The key `changes` of a mock spout. A source with no known key has a row replace only its equal.
fn changes(component: &Component) -> Option<String> {
    let key = |stream: &gale_proto::Stream| {
        let key = match StreamKind::from_parts((&stream.kind, &stream.key)) {
            StreamKind::Log(Some(key)) => key,
            StreamKind::Log(None) => (0..stream.fields.len())
                .filter(|&at| !log::HIDDEN.contains(&&*stream.fields[at].name))
                .collect(),
            _ => return None,
        };
        Some(entry(
            &stream.name,
            format!(
                "[{}]",
                Vec::from_iter(key.iter().map(|&at| quoted(&stream.fields[at].name))).join(", ")
            ),
        ))
    };
    let keys = Vec::from_iter(component.streams.iter().filter_map(key));
    let changes = if keys.is_empty() { "retract".into() } else { map([entry("key", map(keys))]) };
    component.emits_changes().then(|| entry("changes", changes))
}

/// The `event_time` of the first spout upstream that has one. If the component does not
/// emit that spout's time field, its own first field of the type `time` is used.
fn event_time(topology: &Topology, component: &Component) -> Option<EventTime> {
    let mut spout = component;
    while spout.event_time.is_none() {
        let input = spout
            .inputs
            .iter()
            .find(|input| topology.has_event_time(input) && !input.is_feedback())?;
        spout = &topology.components[input.component? as usize];
    }
    let (rule, fields) =
        (spout.event_time.as_ref()?, component.streams.iter().flat_map(|it| &it.fields));
    let field = fields.filter(|it| it.name == rule.field || it.holds == "time");
    let field = field.min_by_key(|it| it.name != rule.field)?;
    Some(EventTime { field: field.name.clone(), ..rule.clone() })
}

/// On a direct stream the collector has as many tasks as the real reader, since the sender can see
/// their number.
fn collector(topology: &Topology, index: usize, tuples: &Tuples) -> String {
    let direct_tasks = |stream: &Input| {
        let is_same = |input: &gale_proto::Input| {
            let source = input.component.map(|it| &topology.components[it as usize]);
            source.is_some_and(|it| {
                it.id == stream.source && it.streams[input.stream as usize].name == stream.stream
            })
        };
        let reads_directly = |reader: &&Component| {
            reader.inputs.iter().any(|input| input.grouping() == Grouping::Direct && is_same(input))
        };
        topology.components.iter().filter(reads_directly).map(|it| it.parallelism).min()
    };
    let inputs = tuples.streams.iter().map(|stream| {
        let grouping = if direct_tasks(stream).is_some() { "direct" } else { "global" };
        format!("{{ from: {}, grouping: {grouping} }}", quoted(&name_of(stream)))
    });
    format!(
        "_expected-{index}: {{ use: {}, with: {{ name: {} }}, parallelism: {}, inputs: [{}] }}",
        quoted(COLLECTOR),
        quoted(&tuples.name),
        tuples.streams.iter().filter_map(direct_tasks).min().unwrap_or(1),
        Vec::from_iter(inputs).join(", ")
    )
}

fn without<'a>(node: &'a Node, keys: &'a [&str]) -> impl Iterator<Item = String> + 'a {
    let kept = node.entries().iter().filter(|(key, _)| !keys.contains(&&*key.name));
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

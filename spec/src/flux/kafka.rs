//! Translates Storm's `KafkaSpout`, and the objects that configure it.

use gale_operator::units::format_time;
use gale_tuple::Value;

use super::Findings;
use super::components::texts;
use super::document::refuse_java;
use super::kafka_properties::Properties;
use super::objects::Objects;
use crate::diagnostic::Span;
use crate::mapping;
use crate::yaml::{Key, Node, Shape};

const CONFIG: &str = "org.apache.storm.kafka.spout.KafkaSpoutConfig";
const BUILDER: &str = "org.apache.storm.kafka.spout.KafkaSpoutConfig$Builder";

/// The record translators that are known, and their fields.
const TRANSLATORS: [(&str, &[&str]); 2] = [
    (
        "org.apache.storm.kafka.spout.DefaultRecordTranslator",
        &["topic", "partition", "offset", "key", "value"],
    ),
    ("org.apache.storm.flux.examples.OnlyValueRecordTranslator", &["value"]),
];

const STARTS: [(&str, &str); 4] = [
    ("EARLIEST", "earliest"),
    ("LATEST", "latest"),
    ("UNCOMMITTED_EARLIEST", "committed"),
    ("UNCOMMITTED_LATEST", "committed-or-latest"),
];

const NOTE: &str = "unlike Storm's, this spout stops if messages were deleted before it read them, unless it has `on_gap: skip`";

/// The settings that a `KafkaSpoutConfig.Builder` has been given.
struct Builder<'a, 'b> {
    objects: &'a Objects<'b>,
    findings: &'a Findings,
    properties: Properties<'a>,
    fields: &'static [&'static str],
    strategy: Option<Node>,
    start_millis: i64,
}

/// Returns the spout's `with` and `emits`. `at` is the span of its class name.
pub fn spout(
    args: &[Node],
    at: &Span,
    objects: &Objects<'_>,
    findings: &Findings,
) -> Option<[Node; 2]> {
    let problems = &findings.problems;
    let config = objects.follow(only(args, at, findings)?, problems)?;
    let builder = match class_of(config) {
        CONFIG if config.entry("factory").is_none() => objects
            .follow(only(list(config, "constructorArgs"), &config.span, findings)?, problems)?,
        _ => config,
    };
    let args = match class_of(builder) {
        BUILDER => list(builder, "constructorArgs"),
        CONFIG => list(builder, "factoryArgs"),
        _ => {
            refuse_java(
                builder,
                "give the spout a `KafkaSpoutConfig`, made from its `Builder`",
                problems,
            );
            return None;
        }
    };
    let Some((brokers, topics)) = args.split_first().filter(|(_, rest)| {
        rest.iter().flat_map(Node::items).all(|it| it.entry("ref").is_none()) && !rest.is_empty()
    }) else {
        problems.add(
            &builder.span,
            "this builder needs its brokers and the names of its topics",
            "write `constructorArgs: [\"host:9092\", [topic, ..]]`",
        );
        objects.ignore(builder);
        return None;
    };
    let topics =
        Node::list(topics.iter().flat_map(Node::items).cloned().collect(), &topics[0].span);
    let properties = Properties::new(brokers.clone(), findings);
    let mut state = Builder {
        objects,
        findings,
        properties,
        fields: TRANSLATORS[0].1,
        strategy: None,
        start_millis: 0,
    };
    state.configure(builder);
    if !state.properties.skips_gaps {
        findings.note(at, NOTE.into());
    }
    state.finish(texts(&topics, "the topics", problems)?, at)
}

impl Builder<'_, '_> {
    /// Flux sets properties first, and then calls methods.
    fn configure(&mut self, builder: &Node) {
        let problems = &self.findings.problems;
        for (key, is_method) in [("properties", false), ("configMethods", true)] {
            for call in list(builder, key) {
                let name = call.entry("name").map_or(call, |(_, name)| name);
                let Some(name) = mapping::name(name, "its `name`", problems) else { continue };
                let args = match call.entry("value") {
                    _ if is_method => list(call, "args"),
                    Some((_, value)) => std::slice::from_ref(value),
                    None => std::slice::from_ref(call),
                };
                let setting = name.text.strip_prefix("set").unwrap_or(name.text).to_lowercase();
                self.set(&setting, args, &name);
            }
        }
    }

    fn set(&mut self, setting: &str, args: &[Node], name: &mapping::Name<'_>) {
        let problems = &self.findings.problems;
        match (setting, args) {
            ("prop", [all @ Node { shape: Shape::Map(entries), .. }])
                if all.entry("ref").is_none() =>
            {
                entries.iter().for_each(|(key, value)| self.properties.set(key, value));
            }
            ("prop", [Node { shape: Shape::Scalar(_, key), span }, value]) => {
                self.properties.set(&Key { name: key.clone(), span: span.clone() }, value);
            }
            ("groupid", [group]) => self.properties.group = Some(group.clone()),
            ("firstpolloffsetstrategy", [strategy]) => self.strategy = Some(strategy.clone()),
            ("starttimestamp", [Node { shape: Shape::Scalar(Value::Int(millis), _), .. }]) => {
                self.start_millis = *millis
            }
            ("recordtranslator", [reference, ..]) => {
                let Some(translator) = self.objects.follow(reference, problems) else { return };
                match TRANSLATORS.iter().find(|(class, _)| *class == class_of(translator)) {
                    Some((_, fields)) => self.fields = fields,
                    None => refuse_java(
                        translator,
                        "leave it out; after `gale convert`, `format` and `pick` can do its work",
                        problems,
                    ),
                }
            }
            (
                "prop"
                | "groupid"
                | "firstpolloffsetstrategy"
                | "starttimestamp"
                | "recordtranslator",
                _,
            ) => {
                problems.add(
                    &name.span,
                    format!("`{}` has the wrong arguments", name.text),
                    "give it plain values",
                );
            }
            _ => {
                args.iter().for_each(|it| self.objects.ignore(it));
                self.findings.note(
                    &name.span,
                    format!("`{}` means nothing to Gale's Kafka spout", name.text),
                );
            }
        }
    }

    fn start(&self, at: &Span) -> Option<Node> {
        let Some(written) = &self.strategy else { return Some(Node::text("committed", at)) };
        let name = mapping::name(written, "the strategy", &self.findings.problems)?;
        let start = STARTS
            .iter()
            .find(|(storms, _)| *storms == name.text)
            .map(|(_, own)| (*own).to_owned());
        let start = start.or_else(|| {
            (name.text == "TIMESTAMP").then(|| format_time(self.start_millis.saturating_mul(1000)))
        });
        if start.is_none() {
            let help = "use `EARLIEST`, `LATEST`, `UNCOMMITTED_EARLIEST`, `UNCOMMITTED_LATEST` or `TIMESTAMP`";
            self.findings.problems.add(
                &name.span,
                format!("Gale has no strategy `{}`", name.text),
                help,
            );
        }
        Some(Node::text(&start?, &name.span))
    }

    fn finish(self, topics: Node, at: &Span) -> Option<[Node; 2]> {
        let start = self.start(at)?;
        let Properties { brokers, group, skips_gaps, binary, others, .. } = self.properties;
        let mut with = vec![brokers.under("brokers"), topics.under("topic")];
        with.extend(group.map(|group| group.under("group")));
        with.extend([start.under("start"), Node::text("lines", at).under("format")]);
        with.extend(skips_gaps.then(|| Node::text("skip", at).under("on_gap")));
        let picks = self
            .fields
            .iter()
            .filter(|it| **it != "value")
            .map(|it| Node::text(&format!("${it}"), at).under(it));
        for (name, entries) in [("pick", picks.collect()), ("properties", others)] {
            with.extend((!entries.is_empty()).then(|| Node::map(entries, at).under(name)));
        }
        let typed = self.fields.iter().map(|field| {
            let holds = match *field {
                "partition" | "offset" => "int",
                field if binary.contains(&field) => "bytes",
                _ => "string",
            };
            Node::text(holds, at).under(field)
        });
        Some([Node::map(with, at), Node::map(typed.collect(), at)])
    }
}

fn only<'a>(args: &'a [Node], at: &Span, findings: &Findings) -> Option<&'a Node> {
    if args.len() != 1 {
        findings.problems.add(
            at,
            "this class takes one argument",
            "write `constructorArgs: [{ ref: id }]`",
        );
    }
    args.first().filter(|_| args.len() == 1)
}

fn list<'a>(object: &'a Node, key: &str) -> &'a [Node] {
    object.entry(key).map_or(&[], |(_, node)| node.items())
}

fn class_of(object: &Node) -> &str {
    match object.entry("className") {
        Some((_, Node { shape: Shape::Scalar(_, class), .. })) => class,
        _ => "",
    }
}

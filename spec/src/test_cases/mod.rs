//! Reads a topology's `tests`: tuples to feed into bolts, and tuples to expect from them.

mod subgraph;

use std::collections::BTreeSet;
use std::time::Duration;

use gale_operator::{dead_letter, suggest};
use gale_proto::{Component, Topology};
use gale_tuple::{Decimal, Field, Type, Value, decimal};
pub use subgraph::{COLLECTOR, MOCK_SPOUT};

use crate::diagnostic::{Diagnostics, Files, Problems};
use crate::keys::{ConfigKey, Section, Text, expect, feed, test};
use crate::mapping::{self, Name};
use crate::yaml::{self, Key, Node, Shape};
use crate::{Source, variables};

pub struct TestCase {
    pub name: String,
    /// The part of the topology that runs, as a topology file. Its spouts have the `code`
    /// [`MOCK_SPOUT`], and each expected stream goes to the built-in [`COLLECTOR`].
    pub topology: String,
    /// The ids of the mock spouts.
    pub mock_spouts: Vec<String>,
    pub feeds: Vec<Tuples>,
    /// This always includes the dead letters, of which none are expected unless the file says so.
    pub expected: Vec<Tuples>,
    pub timeout: Duration,
}

/// The tuples that a test lists for one stream.
pub struct Tuples {
    pub source: String,
    pub stream: String,
    pub fields: Vec<Field>,
    /// `None` for each field that a tuple leaves out.
    pub tuples: Vec<Vec<Option<Value>>>,
    pub is_ordered: bool,
}

impl Tuples {
    /// The stream's name as it is written under `from`.
    pub fn name(&self) -> String {
        match &*self.stream {
            "default" => self.source.clone(),
            stream => format!("{}.{stream}", self.source),
        }
    }
}

/// Reads the tests of `source`. `topology` is the result of checking the same source.
pub fn test_cases(source: &Source, topology: &Topology) -> Result<Vec<TestCase>, Diagnostics> {
    let (text, problems) = (source.text.trim_start_matches('\u{feff}'), Problems::default());
    let cases = yaml::parse(text, &problems).and_then(|mut root| {
        root.entry("tests")?;
        variables::substitute(&mut root, &source.variables, &problems);
        let reader = Reader { root: &root, topology, problems: &problems };
        let written = mapping::entries(&root.entry("tests")?.1, "`tests`", &problems);
        Some(written.iter().filter_map(|(key, node)| reader.case(key, node)).collect())
    });
    match problems.is_empty() {
        true => Ok(cases.unwrap_or_default()),
        false => Err(problems.into_diagnostics(&source.name, Files::one(&source.name, text))),
    }
}

struct Reader<'a> {
    root: &'a Node,
    topology: &'a Topology,
    problems: &'a Problems,
}

impl Reader<'_> {
    fn case(&self, key: &Key, node: &Node) -> Option<TestCase> {
        let mut keys = Section::new(node, "a test", self.problems)?;
        let [feeds, expected] = [test::FEED, test::EXPECT].map(|part| {
            if keys.lacks(part) {
                let message = format!("the test `{}` has no `{}`", key.name, part.name);
                self.problems.add(&key.span, message, "a test has both `feed` and `expect`");
            }
            keys.get(part).map_or(&[][..], Node::items)
        });
        let timeout = Duration::from_micros(keys.read_or_default(test::TIMEOUT));
        keys.finish();

        let feeds: Vec<_> = feeds.iter().map(|node| self.feed(node)).collect();
        let read: Vec<_> = expected.iter().map(|node| self.expectation(node)).collect();
        let (fed, feeds): (BTreeSet<_>, Vec<_>) = feeds.into_iter().collect::<Option<_>>()?;
        let mut read: Vec<Tuples> = read.into_iter().collect::<Option<_>>()?;
        let reached = subgraph::downstream(self.topology, &fed);
        let is_reached =
            |tuples: &Tuples| self.index_of(&tuples.source).is_some_and(|it| reached.contains(&it));
        for (tuples, node) in
            read.iter().zip(expected).filter(|(it, _)| it.source != dead_letter::SOURCE)
        {
            if !is_reached(tuples) {
                let message = format!("nothing that this test feeds reaches `{}`", tuples.source);
                self.problems.add(
                    &node.span,
                    message,
                    "expect from a bolt that it feeds, or one downstream",
                );
            }
        }
        for tuples in feeds.iter().filter(|tuples| is_reached(tuples)) {
            let message = format!("this test both runs `{}` and stands in for it", tuples.source);
            self.problems.add(&key.span, message, "feed only the bolts that come first");
        }
        if read.iter().all(|tuples| tuples.source != dead_letter::SOURCE) {
            read.push(self.stream(dead_letter::SOURCE, "default"));
        }
        let (topology, mock_spouts) = subgraph::write(self.root, self.topology, &fed, &read);
        Some(TestCase {
            name: key.name.clone(),
            topology,
            mock_spouts,
            feeds,
            expected: read,
            timeout,
        })
    }

    /// Returns the index of the bolt that is fed, and the tuples as its source would have emitted
    /// them.
    fn feed(&self, node: &Node) -> Option<(usize, Tuples)> {
        let mut keys = Section::new(node, "`feed`", self.problems)?;
        let (into, from, tuples) =
            (self.required(&mut keys, feed::INTO), keys.name(feed::FROM), keys.get(feed::TUPLES));
        keys.finish();
        let into = into?;
        let bolts = self.topology.components.iter().filter(|it| !it.is_spout);
        let Some(bolt) = bolts.clone().find(|bolt| bolt.id == into.text) else {
            let help = suggest(into.text, &bolts.map(|it| &it.id).collect::<Vec<_>>());
            self.problems.add(&into.span, format!("there is no bolt `{}`", into.text), help);
            return None;
        };
        let inputs = bolt.inputs.iter().filter_map(|input| {
            let source = &self.topology.components[input.component? as usize];
            Some(self.stream(&source.id, &source.streams[input.stream as usize].name))
        });
        let mut inputs: Vec<Tuples> = inputs.collect();
        let names: Vec<String> = inputs.iter().map(Tuples::name).collect();
        inputs.retain(|input| from.as_ref().is_none_or(|from| from.text == input.name()));
        let Ok([input]) = <[Tuples; 1]>::try_from(inputs) else {
            let Name { text, span } = from.as_ref().unwrap_or(&into);
            let message = format!("`from` must say which input of `{}` to feed", bolt.id);
            self.problems.add(span, message, suggest(text, &names));
            return None;
        };
        Some((self.index_of(&bolt.id)?, self.fill(input, tuples)))
    }

    fn expectation(&self, node: &Node) -> Option<Tuples> {
        let mut keys = Section::new(node, "`expect`", self.problems)?;
        let (from, tuples) = (self.required(&mut keys, expect::FROM), keys.get(expect::TUPLES));
        let is_ordered = keys.read_or_default(expect::ORDERED);
        keys.finish();
        let from = from?;
        let streams = self.topology.components.iter().flat_map(|component| {
            component.streams.iter().map(|stream| self.stream(&component.id, &stream.name))
        });
        let streams = streams.chain([self.stream(dead_letter::SOURCE, "default")]);
        let mut streams: Vec<Tuples> = streams.filter(|it| !it.fields.is_empty()).collect();
        let names: Vec<String> = streams.iter().map(Tuples::name).collect();
        let Some(index) = names.iter().position(|name| name == from.text) else {
            let message = format!("nothing is emitted as `{}`", from.text);
            self.problems.add(&from.span, message, suggest(from.text, &names));
            return None;
        };
        let stream = Tuples { is_ordered, ..streams.swap_remove(index) };
        Some(self.fill(stream, tuples))
    }

    fn required<'n>(&self, keys: &mut Section<'n>, key: ConfigKey<Text>) -> Option<Name<'n>> {
        if keys.lacks(key) {
            self.problems.add(
                &keys.node.span,
                format!("this has no `{}`", key.name),
                format!("add `{}: bolt`", key.name),
            );
        }
        keys.name(key)
    }

    fn index_of(&self, id: &str) -> Option<usize> {
        self.topology.components.iter().position(|component| component.id == id)
    }

    /// A stream with its fields, and no tuples yet.
    fn stream(&self, source: &str, stream: &str) -> Tuples {
        let component = self.index_of(source).map(|index| &self.topology.components[index]);
        let fields =
            component.map_or_else(|| dead_letter::input().fields, |it| fields_of(it, stream));
        Tuples {
            source: source.into(),
            stream: stream.into(),
            fields,
            tuples: Vec::new(),
            is_ordered: false,
        }
    }

    fn fill(&self, mut stream: Tuples, written: Option<&Node>) -> Tuples {
        let tuples = written.map_or(&[][..], Node::items).iter();
        stream.tuples = tuples.map(|node| self.tuple(node, &stream)).collect();
        stream
    }

    /// Reads a tuple, which is a map by field, a list of all the values, or the one value alone.
    fn tuple(&self, node: &Node, stream: &Tuples) -> Vec<Option<Value>> {
        let names: Vec<&str> = stream.fields.iter().map(|field| &*field.name).collect();
        let values: Vec<Option<&Node>> = match &node.shape {
            Shape::Map(entries) => {
                for (key, _) in entries.iter().filter(|(key, _)| !names.contains(&&*key.name)) {
                    let message = format!("`{}` emits no field `{}`", stream.name(), key.name);
                    self.problems.add(&key.span, message, suggest(&key.name, &names));
                }
                names.iter().map(|name| node.entry(name).map(|(_, value)| value)).collect()
            }
            Shape::List(items) => items.iter().map(Some).collect(),
            _ => vec![Some(node)],
        };
        if values.len() != names.len() {
            let message = format!("`{}` emits [{}]", stream.name(), names.join(", "));
            self.problems.add(&node.span, message, "give a value for each field, or a map of some");
        }
        values
            .into_iter()
            .zip(&stream.fields)
            .map(|(node, field)| self.value(node?, field))
            .collect()
    }

    fn value(&self, node: &Node, field: &Field) -> Option<Value> {
        let value = match (node.to_value()?, &node.shape) {
            (Value::Null, _) => return Some(Value::Null),
            (_, Shape::Scalar(_, text)) if field.holds == Type::String => text.as_str().into(),
            (Value::String(text), _) => from_text(&text, field.holds).unwrap_or(text.into()),
            (value @ Value::Float(float), Shape::Scalar(_, text))
                if field.holds == Type::Decimal =>
            {
                let written = text.parse().ok().or_else(|| Decimal::from_f64(float));
                written.map_or(value, Value::Decimal)
            }
            (value, _) if field.holds == Type::Float => value,
            _ => with_every_digit(node)?,
        };
        if value.type_of().is_some_and(|found| !field.holds.admits(found)) {
            let message = format!("the field `{}` has the wrong value", field.name);
            self.problems.add(&node.span, message, format!("expected {}", field.holds));
        }
        Some(value)
    }
}

/// The node's value, with a decimal for each number that a float would change, as in untyped JSON.
fn with_every_digit(node: &Node) -> Option<Value> {
    match &node.shape {
        Shape::Scalar(float @ Value::Float(_), text) if decimal::as_float(text).is_none() => {
            Some(text.parse().map_or_else(|_| float.clone(), Value::Decimal))
        }
        Shape::List(items) => {
            items.iter().map(with_every_digit).collect::<Option<_>>().map(Value::List)
        }
        Shape::Map(entries) => {
            let entries =
                entries.iter().map(|(key, it)| Some((key.name.clone(), with_every_digit(it)?)));
            entries.collect::<Option<_>>().map(Value::Map)
        }
        _ => node.to_value(),
    }
}

/// Parses a time, bytes or a decimal from the text that stands for it in JSON.
pub fn from_text(text: &str, wanted: Type) -> Option<Value> {
    use base64::Engine;
    match wanted {
        Type::Time => Some(gale_tuple::Time(gale_operator::time::parse(text)?).into()),
        Type::Decimal => text.parse().ok().map(Value::Decimal),
        Type::Bytes => {
            base64::engine::general_purpose::STANDARD.decode(text).ok().map(Value::Bytes)
        }
        _ => None,
    }
}

fn fields_of(component: &Component, stream: &str) -> Vec<Field> {
    let fields = component.streams.iter().filter(|it| it.name == stream).flat_map(|it| &it.fields);
    fields.map(|it| Field::new(&it.name, Type::from_name(&it.holds).unwrap_or_default())).collect()
}

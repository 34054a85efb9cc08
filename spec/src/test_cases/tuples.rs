//! Reads the tuples that a test lists for one stream.

use gale_operator::{all_fields, suggest};
use gale_tuple::abi::{Input, Stream};
use gale_tuple::{Decimal, Field, Type, Value, decimal};

use crate::diagnostic::Problems;
use crate::yaml::{Node, Shape};

#[derive(Clone, Default)]
pub struct Tuples {
    /// The stream as it is written under `from`, or else the sink that the tuples reach.
    pub name: String,
    /// One stream, or all that a sink reads.
    pub streams: Vec<Input>,
    pub fields: Vec<Field>,
    /// `None` for each field that a tuple leaves out.
    pub tuples: Vec<Vec<Option<Value>>>,
    /// A file with more tuples, which has yet to be read.
    pub file: Option<TupleFile>,
    pub is_ordered: bool,
    pub tolerance: f64,
}

#[derive(Clone)]
pub struct TupleFile {
    pub path: String,
    /// The options of the `file` spout, apart from `path`.
    pub options: Vec<(String, Value)>,
}

/// A stream's name as it is written under `from`.
pub fn name_of(Input { source, stream, .. }: &Input) -> String {
    if stream == Stream::DEFAULT { source.clone() } else { format!("{source}.{stream}") }
}

impl Tuples {
    pub(super) fn of_stream(stream: Input) -> Self {
        Self::of_all(name_of(&stream), vec![stream])
    }

    pub(super) fn of_all(name: String, streams: Vec<Input>) -> Self {
        Self { name, fields: all_fields(&streams), streams, ..Self::default() }
    }

    /// Adds a tuple, which is a map by field, a list of all the values, or the one value alone.
    pub(super) fn add(&mut self, node: &Node, problems: &Problems) {
        let names: Vec<&str> = self.fields.iter().map(|field| &*field.name).collect();
        let values: Vec<Option<&Node>> = match &node.shape {
            Shape::Map(entries) => {
                for (key, _) in entries.iter().filter(|(key, _)| !names.contains(&&*key.name)) {
                    let message = format!("`{}` emits no field `{}`", self.name, key.name);
                    problems.add(&key.span, message, suggest(&key.name, &names));
                }
                names.iter().map(|name| node.entry(name).map(|(_, value)| value)).collect()
            }
            Shape::List(items) => items.iter().map(Some).collect(),
            _ => vec![Some(node)],
        };
        if values.len() != names.len() {
            let message = format!("`{}` emits [{}]", self.name, names.join(", "));
            problems.add(&node.span, message, "give a value for each field, or a map of some");
        }
        let values = values.into_iter().zip(&self.fields);
        self.tuples.push(values.map(|(node, field)| value(node?, field, problems)).collect());
    }
}

fn value(node: &Node, field: &Field, problems: &Problems) -> Option<Value> {
    let value = match (node.to_value()?, &node.shape) {
        (Value::Null, _) => return Some(Value::Null),
        (_, Shape::Scalar(_, text)) if field.holds == Type::String => text.as_str().into(),
        (Value::String(text), _) => from_text(&text, field.holds).unwrap_or(text.into()),
        (value @ Value::Float(float), Shape::Scalar(_, text)) if field.holds == Type::Decimal => {
            let written = text.parse().ok().or_else(|| Decimal::from_f64(float));
            written.map_or(value, Value::Decimal)
        }
        (value, _) if field.holds == Type::Float => value,
        _ => with_every_digit(node)?,
    };
    if value.type_of().is_some_and(|found| !field.holds.admits(found)) {
        let message = format!("the field `{}` has the wrong value", field.name);
        problems.add(&node.span, message, format!("expected {}", field.holds));
    }
    Some(value)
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

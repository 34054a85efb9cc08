//! Parses YAML into a tree in which every node has its span in the file.

use std::collections::HashMap;

use gale_tuple::Value;
use granit_parser::{Event, Parser, ScalarStyle};

use crate::diagnostic::{Problems, Span};

/// Limits against a small file whose aliases expand to a huge tree, or that nests too deeply.
pub const MAX_NODES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub shape: Shape,
}

#[derive(Clone, Debug)]
pub enum Shape {
    /// The value, and the text as written, for places where `1` or `true` is only a name.
    Scalar(Value, String),
    List(Vec<Node>),
    Map(Vec<(Key, Node)>),
    /// A node whose mistake has been reported already.
    Invalid,
}

#[derive(Clone, Debug)]
pub struct Key {
    pub name: String,
    pub span: Span,
}

impl Node {
    pub fn text(text: &str, span: &Span) -> Self {
        Self { span: span.clone(), shape: Shape::Scalar(text.into(), text.into()) }
    }

    pub fn int(number: u32, span: &Span) -> Self {
        let shape = Shape::Scalar(Value::Int(number.into()), number.to_string());
        Self { span: span.clone(), shape }
    }

    pub fn list(items: Vec<Self>, span: &Span) -> Self {
        Self { span: span.clone(), shape: Shape::List(items) }
    }

    pub fn map(entries: Vec<(Key, Self)>, span: &Span) -> Self {
        Self { span: span.clone(), shape: Shape::Map(entries) }
    }

    /// Makes this node the value of a map entry. The key gets the value's span.
    pub fn under(self, name: &str) -> (Key, Self) {
        (Key { name: name.into(), span: self.span.clone() }, self)
    }

    /// Visits this node, and then the children that it has after the visit.
    pub fn visit(&mut self, visitor: &mut impl FnMut(&mut Self)) {
        visitor(self);
        match &mut self.shape {
            Shape::List(items) => items.iter_mut().for_each(|item| item.visit(visitor)),
            Shape::Map(entries) => entries.iter_mut().for_each(|(_, node)| node.visit(visitor)),
            _ => {}
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar(Value::Null, _))
    }

    /// The item of a list at an index that is given as text.
    pub fn item(&self, index: &str) -> Option<&Node> {
        let Shape::List(items) = &self.shape else { return None };
        items.get(index.parse::<usize>().ok()?)
    }

    pub fn entry(&self, name: &str) -> Option<&(Key, Node)> {
        let Shape::Map(entries) = &self.shape else { return None };
        entries.iter().find(|(key, _)| key.name == name)
    }

    /// The text of a scalar that is not null.
    pub fn as_text(&self) -> Option<&str> {
        let Shape::Scalar(_, text) = &self.shape else { return None };
        (!self.is_null()).then_some(text)
    }

    /// The entries of a map. Anything else has none.
    pub fn entries(&self) -> &[(Key, Node)] {
        if let Shape::Map(entries) = &self.shape { entries } else { &[] }
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Node> {
        let entries =
            if let Shape::Map(entries) = &mut self.shape { &mut entries[..] } else { &mut [] };
        entries.iter_mut().map(|(_, node)| node)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Node> {
        let Shape::Map(entries) = &mut self.shape else { return None };
        entries.iter_mut().find(|(key, _)| key.name == name).map(|(_, node)| node)
    }

    /// Adds an entry to a map. A null becomes a map first.
    pub fn insert(&mut self, entry: (Key, Node)) {
        if self.is_null() {
            self.shape = Shape::Map(Vec::new());
        }
        if let Shape::Map(entries) = &mut self.shape {
            entries.push(entry);
        }
    }

    /// Adds an entry to the map under `name`, which is made if it is missing.
    pub fn add_under(&mut self, name: &str, entry: (Key, Node)) {
        match self.get_mut(name) {
            Some(map) => map.insert(entry),
            None => self.insert(Node::map(vec![entry], &self.span).under(name)),
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<Node> {
        let Shape::Map(entries) = &mut self.shape else { return None };
        Some(entries.remove(entries.iter().position(|(key, _)| key.name == name)?).1)
    }

    pub fn items_mut(&mut self) -> &mut [Node] {
        match self {
            Self { shape: Shape::List(items), .. } => items,
            one => std::slice::from_mut(one),
        }
    }

    /// The items of a list. Anything else but null is a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.shape {
            Shape::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// Returns `None` if any part of the node is invalid.
    pub fn to_value(&self) -> Option<Value> {
        Some(match &self.shape {
            Shape::Scalar(value, _) => value.clone(),
            Shape::List(items) => {
                Value::List(items.iter().map(Self::to_value).collect::<Option<_>>()?)
            }
            Shape::Map(entries) => {
                let entry = |(key, node): &(Key, Node)| Some((key.name.clone(), node.to_value()?));
                Value::Map(entries.iter().map(entry).collect::<Option<_>>()?)
            }
            Shape::Invalid => return None,
        })
    }

    /// The number of nodes in this tree, and its depth.
    pub fn measure(&self) -> (usize, usize) {
        let add = |(size, depth): (usize, usize), child: &Node| {
            let (child_size, child_depth) = child.measure();
            (size + child_size, depth.max(child_depth + 1))
        };
        match &self.shape {
            Shape::List(items) => items.iter().fold((1, 0), add),
            Shape::Map(entries) => entries.iter().map(|(_, node)| node).fold((1, 0), add),
            _ => (1, 0),
        }
    }
}

/// What an unquoted scalar means in YAML 1.2.
pub fn plain_value(text: &str) -> Value {
    let radix = |prefix, radix| i64::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        ".inf" | "+.inf" => Value::Float(f64::INFINITY),
        "-.inf" => Value::Float(f64::NEG_INFINITY),
        ".nan" => Value::Float(f64::NAN),
        _ => {
            let int = text.parse().ok().or_else(|| radix("0x", 16)).or_else(|| radix("0o", 8));
            // Rust's float parser would also accept `inf`, `nan`, and an integer too long to keep
            // its digits.
            let is_float =
                text.contains(['.', 'e', 'E']) && text.contains(|c: char| c.is_ascii_digit());
            let float = || text.parse().ok().filter(|_| is_float).map(Value::Float);
            int.map(Value::Int).or_else(float).unwrap_or_else(|| text.into())
        }
    }
}

pub fn parse(text: &str, problems: &Problems) -> Option<Node> {
    parse_from(0, text, problems)
}

/// Parses a file whose spans start at the offset `base`.
pub fn parse_from(base: usize, text: &str, problems: &Problems) -> Option<Node> {
    let root = parse_any(base, text, problems)?;
    if root.is_none() {
        problems.add(
            &(base..base),
            "the file is empty",
            "a topology has a `name`, `spouts` and `bolts`",
        );
    }
    root
}

/// Like `parse_from`, for a file that may be empty.
pub fn parse_any(base: usize, text: &str, problems: &Problems) -> Option<Option<Node>> {
    let moved = |span: Span| base + span.start..base + span.end;
    let mut builder =
        Builder { problems, open: Vec::new(), anchors: HashMap::new(), nodes: 0, root: None };
    for event in Parser::new_from_str(text) {
        match event {
            Ok((event, span)) => {
                builder.take(event, moved(span.byte_range().unwrap_or_default()))?
            }
            Err(error) => {
                let at = error.marker().byte_offset().unwrap_or_default();
                let line = text.get(..at).unwrap_or(text).rsplit('\n').next().unwrap_or_default();
                let help = match line.ends_with('$') {
                    true => "inside `{ }` or `[ ]`, put `\"${name}\"` in quotes",
                    false => "check the indentation, brackets and quotes here and just before",
                };
                problems.add(
                    &moved(at..at + 1),
                    format!("this is not YAML: {}", error.info()),
                    help,
                );
                return None;
            }
        }
    }
    Some(builder.root)
}

struct Builder<'p> {
    problems: &'p Problems,
    /// The lists and maps that are still open: the start, the anchor and the children so far of
    /// each.
    open: Vec<(usize, usize, Vec<Node>)>,
    anchors: HashMap<usize, Node>,
    nodes: usize,
    root: Option<Node>,
}

impl Builder<'_> {
    /// Handles one parser event. Returns `None` after a mistake that ends parsing.
    fn take(&mut self, event: Event<'_>, span: Span) -> Option<()> {
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                let shape = match tag {
                    Some(tag) if !tag.is_yaml_core_schema_tag("str") => {
                        self.problems.add(
                            &span,
                            "YAML tags have no meaning here",
                            "remove the tag",
                        );
                        Shape::Invalid
                    }
                    None if is_plain => Shape::Scalar(plain_value(&value), value.into()),
                    _ => Shape::Scalar((*value).into(), value.into()),
                };
                (Node { span, shape }, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let Some(node) = self.anchors.get(&anchor_id).cloned() else {
                    self.problems.add(&span, "this alias is inside its own anchor", "remove it");
                    return None;
                };
                let (size, depth) = node.measure();
                self.grow(size, depth, &span)?;
                (node, 0)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push((span.start, anchor_id, Vec::new()));
                return self.grow(1, 0, &span);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let (start, anchor, parts) = self.open.pop()?;
                let is_list = matches!(event, Event::SequenceEnd { .. });
                let shape = if is_list { Shape::List(parts) } else { self.map(parts) };
                (Node { span: start..span.end.max(start), shape }, anchor)
            }
            _ => return Some(()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match (self.open.last_mut(), &self.root) {
            (Some((.., parts)), _) => parts.push(node),
            (None, _) if node.is_null() => {}
            (None, None) => self.root = Some(node),
            (None, Some(_)) => {
                self.problems.add(
                    &node.span,
                    "a second YAML document",
                    "a file holds one topology",
                );
            }
        }
        Some(())
    }

    fn grow(&mut self, nodes: usize, depth: usize, span: &Span) -> Option<()> {
        self.nodes += nodes;
        if self.nodes > MAX_NODES || self.open.len() + depth > MAX_DEPTH {
            let help = format!("at most {MAX_NODES} values, nested {MAX_DEPTH} deep");
            self.problems.add(span, "the file is too large or too deep", help);
            return None;
        }
        Some(())
    }

    fn map(&self, parts: Vec<Node>) -> Shape {
        let (mut entries, mut merged) = (Vec::<(Key, Node)>::new(), Vec::new());
        let mut parts = parts.into_iter();
        while let (Some(key), Some(mut value)) = (parts.next(), parts.next()) {
            let Shape::Scalar(_, name) = key.shape else {
                self.problems.add(&key.span, "a key must be a name", "put it in quotes");
                continue;
            };
            if value.is_null() {
                value.span = key.span.clone();
            }
            if name == "<<" {
                merged.extend(value.items().iter().cloned());
            } else if entries.iter().any(|(earlier, _)| earlier.name == name) {
                let message = format!("duplicate `{name}`");
                self.problems.add(
                    &key.span,
                    message,
                    "it is already defined above; rename or remove one",
                );
            } else {
                entries.push((Key { name, span: key.span }, value));
            }
        }
        for node in merged {
            let Shape::Map(defaults) = node.shape else {
                self.problems.add(&node.span, "`<<` merges only maps", "give it an alias of a map");
                continue;
            };
            for (key, value) in defaults {
                if entries.iter().all(|(own, _)| own.name != key.name) {
                    entries.push((key, value));
                }
            }
        }
        Shape::Map(entries)
    }
}

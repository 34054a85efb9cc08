//! Substitutes `${name}` variables. This happens after parsing, so that no value can change the
//! file's structure.

use std::collections::{BTreeMap, BTreeSet};

use gale_operator::suggest;
use gale_operator::template::{self, Piece};
use gale_tuple::Value;

use crate::diagnostic::{Files, Problems, Span};
use crate::yaml::{self, Key, MAX_NODES, Node, Shape, plain_value};
use crate::{Source, document, shell};

/// A variable's value, whose strings are templates.
type Variable = Shape;

/// `values` are those of the values files, or a sub-graph's `with`. `given` are those of `--set`.
pub fn substitute(
    root: &mut Node,
    values: Vec<(Key, Node)>,
    given: &BTreeMap<String, String>,
    problems: &Problems,
) {
    let declared_at =
        root.entry("variables").map_or(root.span.clone(), |(key, _)| key.span.clone());
    let mut variables = defaults(root, problems);
    let declared: Vec<String> = variables.keys().cloned().collect();
    for (key, node) in &values {
        // As with `--set`, a variable whose default is text stays text.
        let value = match (variables.get(&key.name), &node.shape) {
            (Some(Shape::Scalar(Value::String(_), _)), Shape::Scalar(_, text))
                if !node.is_null() =>
            {
                Shape::Scalar(text.as_str().into(), text.clone())
            }
            _ => node.shape.clone(),
        };
        variables.insert(key.name.clone(), value);
    }
    for (name, text) in given {
        let value = given_value(text, variables.get(name));
        variables.insert(name.clone(), Shape::Scalar(value, template::escape(text)));
    }
    let mut substitution =
        Substitution { variables, used: BTreeSet::new(), may_nest: true, nodes: 0, problems };
    if let Shape::Map(entries) = &mut root.shape {
        for (_, node) in entries.iter_mut().filter(|(key, _)| key.name != "variables") {
            substitution.fill(node, 1, Within::Topology);
        }
    }
    let is_unknown = |name: &String| !declared.contains(name) && !substitution.used.contains(name);
    for (Key { name, span }, _) in values.iter().filter(|(key, _)| is_unknown(&key.name)) {
        let help = if declared.is_empty() { "remove it".into() } else { suggest(name, &declared) };
        problems.add(span, format!("there is no variable `{name}` to give a value to"), help);
    }
    for name in given.keys().filter(|name| is_unknown(name)) {
        let message = format!("`--set {name}` names no variable of this topology");
        problems.add(&declared_at, message, suggest(name, &declared));
    }
}

/// Copies each `--set` value of `old` to `new`, unless `new` sets it too. A variable that the new
/// files have dropped, or have given another value, is not copied, and its name is returned.
pub fn inherit_variables(old: &Source, new: &mut Source) -> Vec<String> {
    let defaults_of = |source: &Source| {
        let problems = Problems::default();
        let root = yaml::parse(source.text.trim_start_matches('\u{feff}'), &problems);
        let defaults = root.map(|root| defaults(&root, &problems)).unwrap_or_default();
        let values = document::values(source, &mut Files::default(), &problems).into_iter();
        let all = defaults.into_iter().chain(values.map(|(key, node)| (key.name, node.shape)));
        BTreeMap::from_iter(all.map(|(name, shape)| (name, Node { span: 0..0, shape }.to_value())))
    };
    let (before, after, mut dropped) = (defaults_of(old), defaults_of(new), Vec::new());
    for (name, value) in &old.variables {
        let is_known = after.contains_key(name) || new.text.contains(&format!("${{{name}}}"));
        if is_known && before.get(name) == after.get(name) {
            new.variables.entry(name.clone()).or_insert_with(|| value.clone());
        } else if !new.variables.contains_key(name) {
            dropped.push(name.clone());
        }
    }
    dropped
}

fn defaults(root: &Node, problems: &Problems) -> BTreeMap<String, Variable> {
    let entries =
        root.entry("variables").map(|(_, it)| crate::mapping::entries(it, "`variables`", problems));
    entries
        .into_iter()
        .flatten()
        .map(|(key, node)| (key.name.clone(), node.shape.clone()))
        .collect()
}

/// Gives a `--set` value its type. It stays text if the variable's default is text, or if a number
/// would not print the same, as with `007`.
fn given_value(text: &str, default: Option<&Variable>) -> Value {
    match plain_value(text) {
        _ if matches!(default, Some(Shape::Scalar(Value::String(_), _))) => text.into(),
        Value::Int(number) if number.to_string() == text => Value::Int(number),
        value @ (Value::Float(_) | Value::Bool(_)) => value,
        _ => text.into(),
    }
}

struct Substitution<'p> {
    variables: BTreeMap<String, Variable>,
    used: BTreeSet<String>,
    /// False within a variable's own value, which cannot use variables.
    may_nest: bool,
    /// How many nodes lists and maps have added, which is limited as it is for YAML's aliases.
    nodes: usize,
    problems: &'p Problems,
}

/// Which part of the file a node is in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Topology,
    /// The `with` of user code, which reads a null where a variable has no value.
    CodeOptions,
    BuiltInOptions,
}

/// A string after substitution: a template up to the last `${env:}`, and then plain text.
#[derive(Default)]
struct Filled {
    template: String,
    text: String,
}

impl Substitution<'_> {
    /// Strings under a component's `with` stay templates; all others become plain text.
    fn fill(&mut self, node: &mut Node, depth: usize, within: Within) {
        if self.put_collection(node) {
            self.may_nest = false;
            self.fill(node, depth, within);
            self.may_nest = true;
            return;
        }
        let options =
            if node.entry("use").is_some() { Within::BuiltInOptions } else { Within::CodeOptions };
        match &mut node.shape {
            Shape::Scalar(Value::String(text), _) if text.contains("${") => {
                let filled = self.fill_string(text, &node.span, within != Within::Topology);
                node.shape = filled.unwrap_or(Shape::Invalid);
            }
            Shape::List(items) => {
                items.iter_mut().for_each(|item| self.fill(item, depth + 1, within))
            }
            Shape::Map(entries) => entries.retain_mut(|(key, value)| {
                if depth == 2 && key.name == "shell" && self.collection(value).is_none() {
                    shell::split_words(value, self.problems);
                }
                let was_null = value.is_null();
                let is_with = depth == 2 && key.name == "with";
                self.fill(value, depth + 1, if is_with { options } else { within });
                // A nested key whose variable has no value is removed. An option itself stays, as a
                // null that counts as unset, so that its name is still checked.
                let is_nested = within == Within::BuiltInOptions && depth > 3;
                !(is_nested && value.is_null() && !was_null)
            }),
            _ => {}
        }
    }

    /// The name and the value of a variable, if the node is that variable alone and it is a list or a map.
    fn collection(&self, node: &Node) -> Option<(String, Shape)> {
        let [Piece::Variable(name)] =
            template::pieces(node.as_text().filter(|_| self.may_nest)?)?[..]
        else {
            return None;
        };
        let value =
            self.variables.get(name).filter(|it| matches!(it, Shape::List(_) | Shape::Map(_)))?;
        Some((name.into(), value.clone()))
    }

    /// Replaces the node by its [collection](Self::collection), and returns whether it had one.
    fn put_collection(&mut self, node: &mut Node) -> bool {
        if self.nodes > MAX_NODES {
            node.shape = Shape::Invalid;
        }
        let Some((name, value)) = self.collection(node) else { return false };
        node.shape = value;
        self.used.insert(name);
        self.nodes += node.measure().0;
        if self.nodes > MAX_NODES {
            self.problems.add(
                &node.span,
                "the variables make the file too large",
                format!("at most {MAX_NODES} values"),
            );
        }
        true
    }

    fn fill_string(&mut self, text: &str, span: &Span, in_options: bool) -> Option<Shape> {
        if let [Piece::Variable(name)] = self.pieces(text, span)?[..]
            && self.may_nest
            && let (value, text) = self.lookup(name, span)?
            && !matches!(value, Value::String(_))
        {
            return Some(Shape::Scalar(value, text));
        }
        let mut filled = Filled::default();
        self.append(text, span, self.may_nest, &mut filled)?;
        let text = match (in_options, filled.template.is_empty()) {
            (true, _) => filled.template + &template::escape(&filled.text),
            (false, true) => filled.text,
            (false, false) => {
                let help = "use a variable here, and give it with `--set`";
                self.problems.add(span, "`${env:..}` works only under `with`", help);
                return None;
            }
        };
        Some(Shape::Scalar(text.as_str().into(), text))
    }

    fn append(
        &mut self,
        text: &str,
        span: &Span,
        may_nest: bool,
        filled: &mut Filled,
    ) -> Option<()> {
        for piece in self.pieces(text, span)? {
            match piece {
                Piece::Text(text) => filled.text += text,
                Piece::Env(name) => {
                    let before = template::escape(&std::mem::take(&mut filled.text));
                    filled.template += &format!("{before}${{env:{name}}}");
                }
                Piece::Variable(name) if !may_nest => {
                    let message = format!("a variable's default cannot use the variable `{name}`");
                    self.problems.add(span, message, "use both variables here instead");
                    return None;
                }
                Piece::Variable(name) => match self.lookup(name, span)? {
                    (Value::Null, _) => {
                        let help = format!("give it one with `--set {name}=..`");
                        self.problems.add(
                            span,
                            format!("the variable `{name}` has no value"),
                            help,
                        );
                        return None;
                    }
                    (_, text) => self.append(&text, span, false, filled)?,
                },
            }
        }
        Some(())
    }

    fn pieces<'t>(&self, text: &'t str, span: &Span) -> Option<Vec<Piece<'t>>> {
        let pieces = template::pieces(text);
        if pieces.is_none() {
            self.problems.add(
                span,
                "`${` is never closed",
                "add `}`, or write `$${` for a literal `${`",
            );
        }
        pieces
    }

    /// The value of a variable that holds one, and its text.
    fn lookup(&mut self, name: &str, span: &Span) -> Option<(Value, String)> {
        self.used.insert(name.to_owned());
        let variable = self.variables.get(name).cloned();
        if variable.is_none() {
            let help = match self.variables.keys().collect::<Vec<_>>() {
                known if known.is_empty() => "declare it under `variables`".into(),
                known => suggest(name, &known),
            };
            self.problems.add(span, format!("there is no variable `{name}`"), help);
        }
        match variable? {
            Shape::Scalar(value, text) => Some((value, text)),
            Shape::Invalid => None,
            Shape::List(_) | Shape::Map(_) => {
                let message = format!(
                    "the variable `{name}` is a list or a map, and cannot be part of a text"
                );
                self.problems.add(
                    span,
                    message,
                    format!("write `${{{name}}}` alone, as a whole value"),
                );
                None
            }
        }
    }
}

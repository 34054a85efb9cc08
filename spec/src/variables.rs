//! Substitutes `${name}` variables. This happens after parsing, so that no value can change the
//! file's structure.

use std::collections::{BTreeMap, BTreeSet};

use gale_operator::suggest;
use gale_operator::template::{self, Piece};
use gale_tuple::Value;

use crate::diagnostic::{Problems, Span};
use crate::yaml::{self, Node, Shape, plain_value};
use crate::{Source, shell};

/// A variable's value, and its text as a template.
type Variable = (Value, String);

pub fn substitute(root: &mut Node, given: &BTreeMap<String, String>, problems: &Problems) {
    let declared_at =
        root.entry("variables").map_or(root.span.clone(), |(key, _)| key.span.clone());
    let mut variables = defaults(root, problems);
    let declared: Vec<String> = variables.keys().cloned().collect();
    for (name, text) in given {
        let default = variables.get(name).map(|(value, _)| value);
        variables.insert(name.clone(), (given_value(text, default), template::escape(text)));
    }
    let mut substitution = Substitution { variables, used: BTreeSet::new(), problems };
    if let Shape::Map(entries) = &mut root.shape {
        for (_, node) in entries.iter_mut().filter(|(key, _)| key.name != "variables") {
            substitution.fill(node, 1, Within::Topology);
        }
    }
    for name in
        given.keys().filter(|name| !declared.contains(name) && !substitution.used.contains(*name))
    {
        let message = format!("`--set {name}` names no variable of this topology");
        problems.add(&declared_at, message, suggest(name, &declared));
    }
}

/// Copies each `--set` value of `old` to `new`, unless `new` sets it too. A variable that the new
/// file has dropped, or whose default it has changed, is not copied, and its name is returned.
pub fn inherit_variables(old: &Source, new: &mut Source) -> Vec<String> {
    let defaults_of = |source: &Source| {
        let problems = Problems::default();
        let root = yaml::parse(source.text.trim_start_matches('\u{feff}'), &problems);
        root.map(|root| defaults(&root, &problems)).unwrap_or_default()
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
    let mut variables = BTreeMap::new();
    let Some((_, node)) = root.entry("variables") else { return variables };
    for (key, node) in crate::mapping::entries(node, "`variables`", problems) {
        let variable = match &node.shape {
            Shape::Scalar(value, text) => (value.clone(), text.clone()),
            _ => {
                problems.add(
                    &node.span,
                    "a variable holds one value",
                    "give text, a number or a bool",
                );
                (Value::String(String::new()), String::new())
            }
        };
        variables.insert(key.name.clone(), variable);
    }
    variables
}

/// Gives a `--set` value its type. It stays text if the variable's default is text, or if a number
/// would not print the same, as with `007`.
fn given_value(text: &str, default: Option<&Value>) -> Value {
    match plain_value(text) {
        _ if matches!(default, Some(Value::String(_))) => text.into(),
        Value::Int(number) if number.to_string() == text => Value::Int(number),
        value @ (Value::Float(_) | Value::Bool(_)) => value,
        _ => text.into(),
    }
}

struct Substitution<'p> {
    variables: BTreeMap<String, Variable>,
    used: BTreeSet<String>,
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
                if depth == 2 && key.name == "shell" {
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

    fn fill_string(&mut self, text: &str, span: &Span, in_options: bool) -> Option<Shape> {
        if let [Piece::Variable(name)] = self.pieces(text, span)?[..]
            && let (value, text) = self.lookup(name, span)?
            && !matches!(value, Value::String(_))
        {
            return Some(Shape::Scalar(value, text));
        }
        let mut filled = Filled::default();
        self.append(text, span, true, &mut filled)?;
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

    fn lookup(&mut self, name: &str, span: &Span) -> Option<Variable> {
        self.used.insert(name.to_owned());
        let variable = self.variables.get(name).cloned();
        if variable.is_none() {
            let help = match self.variables.keys().collect::<Vec<_>>() {
                known if known.is_empty() => "declare it under `variables`".into(),
                known => suggest(name, &known),
            };
            self.problems.add(span, format!("there is no variable `{name}`"), help);
        }
        variable
    }
}

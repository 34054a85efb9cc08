//! Flux's `${key}`, `${key[0]}` and `${ENV-NAME}`.
//!
//! Flux replaces placeholders in the text, so a file need not be valid YAML until then. Here each
//! is masked by the same number of plain bytes, and filled in after parsing. That keeps every span
//! valid, and keeps a value from changing the file's structure.

use std::collections::{BTreeSet, HashMap};

use gale_operator::suggest;
use gale_tuple::Value;

use super::secrets;
use crate::Source;
use crate::diagnostic::{Problems, Span};
use crate::yaml::{self, Node, Shape, plain_value};

/// Unicode's private-use characters, one of which marks each placeholder. Each takes four bytes, as
/// the shortest placeholder does.
const MARKS: std::ops::RangeInclusive<char> = '\u{f0000}'..='\u{ffffd}';

pub struct Masked {
    pub text: String,
    /// The key of each placeholder, by its mark. In the text, the mark is followed by padding that
    /// is one byte shorter than the key.
    keys: HashMap<char, String>,
}

pub fn mask(text: &str) -> Masked {
    let taken: BTreeSet<char> = text.chars().filter(|c| MARKS.contains(c)).collect();
    let mut free = MARKS.filter(|mark| !taken.contains(mark));
    let (mut masked, mut rest) = (Masked { text: String::new(), keys: HashMap::new() }, text);
    while let Some((before, after)) = rest.split_once("${") {
        masked.text += before;
        let end = after.find(['}', '{', '\n']).filter(|&at| at > 0 && after[at..].starts_with('}'));
        let Some((end, mark)) = end.and_then(|end| Some((end, free.next()?))) else {
            masked.text += "${";
            rest = after;
            continue;
        };
        masked.text.push(mark);
        masked.text += &"_".repeat(end - 1);
        masked.keys.insert(mark, after[..end].into());
        rest = &after[end + 1..];
    }
    masked.text += rest;
    masked
}

/// The values of placeholders, and which of them have been used.
pub struct Values<'a> {
    source: &'a Source,
    used: BTreeSet<String>,
}

impl<'a> Values<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, used: BTreeSet::new() }
    }

    /// Parses one file, whose spans count from `base`.
    pub fn parse(&mut self, base: usize, text: &str, problems: &Problems) -> Option<Node> {
        let masked = mask(text);
        let mut root = yaml::parse_from(base, &masked.text, problems)?;
        root.visit(&mut |node| match &mut node.shape {
            Shape::Scalar(Value::String(_), written) => {
                let start = text.get(node.span.start - base..).unwrap_or_default();
                let is_plain = !start.starts_with(['"', '\'']) && !written.contains('\n');
                node.shape = match self.fill(written, &masked, &node.span, problems) {
                    None => Shape::Invalid,
                    Some(filled) if is_plain && filled != *written => reread(&filled, &node.span),
                    Some(filled) if is_plain && start.starts_with(&filled) => unquoted(filled),
                    Some(filled) => Node::text(&filled, &node.span).shape,
                };
            }
            Shape::Map(entries) => {
                for (key, _) in entries {
                    key.name =
                        self.fill(&key.name, &masked, &key.span, problems).unwrap_or_default();
                }
            }
            _ => {}
        });
        Some(root)
    }

    pub fn report_unused(&self, span: &Span, problems: &Problems) {
        let used = Vec::from_iter(&self.used);
        for name in self.source.variables.keys().filter(|name| !self.used.contains(*name)) {
            let message = format!("`--set {name}` names no `${{key}}` of this file");
            problems.add(span, message, suggest(name, &used));
        }
    }

    fn fill(
        &mut self,
        text: &str,
        masked: &Masked,
        span: &Span,
        problems: &Problems,
    ) -> Option<String> {
        let (mut filled, mut chars) = (Some(String::new()), text.chars());
        while let Some(next) = chars.next() {
            let Some(key) = masked.keys.get(&next) else {
                filled.iter_mut().for_each(|filled| filled.push(next));
                continue;
            };
            chars.by_ref().take(key.len() - 1).for_each(drop);
            let value = self.lookup(key).inspect_err(|help| {
                problems.add(span, format!("`${{{key}}}` has no value"), help);
            });
            filled = filled.zip(value.ok()).map(|(filled, value)| filled + &value);
        }
        filled
    }

    /// The error is the advice on how to give the placeholder a value.
    fn lookup(&mut self, key: &str) -> Result<String, String> {
        let indexed = key.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
        let indexed = indexed.and_then(|(list, index)| Some((list, index.parse::<usize>().ok()?)));
        if let Some((list, index)) = indexed {
            let items = Node { span: 0..0, shape: reread(&self.lookup(list)?, &(0..0)) };
            return match items.items().get(index).map(|item| &item.shape) {
                Some(Shape::Scalar(_, text)) => Ok(text.clone()),
                _ => {
                    Err(format!("`{list}` must be a list such as `[\"a\", \"b\"]` with that item"))
                }
            };
        }
        self.used.insert(key.into());
        let given = self.source.variables.get(key).or_else(|| self.source.filter.get(key));
        match (given, key.strip_prefix("ENV-")) {
            (Some(value), _) => Ok(value.clone()),
            (None, Some(name)) if secrets::is_secret(name) => Ok(secrets::reference(name)),
            (None, Some(name)) => {
                std::env::var(name).map_err(|_| format!("set the environment variable `{name}`"))
            }
            (None, None) => Err(format!("give it one with `--set {key}=..` or `--filter FILE`")),
        }
    }
}

/// What text would have meant, had it been written at `span` without quotes.
fn reread(text: &str, span: &Span) -> Shape {
    let problems = Problems::default();
    let node = text.starts_with(['[', '"', '\'']).then(|| yaml::parse(text, &problems)).flatten();
    match node.filter(|_| problems.is_empty()) {
        Some(mut node) => {
            node.visit(&mut |part| part.span = span.clone());
            node.shape
        }
        None => match plain_value(text) {
            Value::String(text) => unquoted(text),
            value => Shape::Scalar(value, text.into()),
        },
    }
}

fn unquoted(text: String) -> Shape {
    Shape::Scalar(yaml_1_1_bool(&text).map_or_else(|| text.as_str().into(), Value::Bool), text)
}

/// Flux reads YAML 1.1, which has more words for true and false.
pub fn yaml_1_1_bool(text: &str) -> Option<bool> {
    match text {
        "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

//! Prints a topology's tree as YAML, laid out as a person would write it.

use gale_tuple::Value;

use super::placeholders::yaml_1_1_bool;
use crate::yaml::{Key, Node, Shape, plain_value};

/// A list or a map goes on one line if it fits in this many columns.
const WIDTH: usize = 100;

pub fn topology(root: &Node) -> String {
    let mut text = String::new();
    if let Shape::Map(entries) = &root.shape {
        block(entries, 0, &mut text);
    }
    text
}

fn block(entries: &[(Key, Node)], depth: usize, text: &mut String) {
    for (key, node) in entries {
        let (indent, line) = ("  ".repeat(depth), inline(node));
        let head = format!("{indent}{}:", string(&key.name));
        let is_long = head.len() + 1 + line.len() > WIDTH;
        match &node.shape {
            // The sections and their components always take lines of their own.
            Shape::Map(inner) if !inner.is_empty() && (depth < 2 || is_long) => {
                *text += &format!("{}{head}\n", if depth == 0 { "\n" } else { "" });
                block(inner, depth + 1, text);
            }
            Shape::List(items) if !items.is_empty() && is_long => {
                *text += &format!("{head}\n");
                text.extend(items.iter().map(|item| format!("{indent}  - {}\n", inline(item))));
            }
            _ => *text += &format!("{head} {line}\n"),
        }
    }
}

fn inline(node: &Node) -> String {
    match &node.shape {
        Shape::Scalar(Value::String(text), _) => string(text),
        Shape::Scalar(Value::Bool(flag), _) => flag.to_string(),
        Shape::Scalar(Value::Null, _) | Shape::Invalid => "null".into(),
        Shape::Scalar(_, number) => number.clone(),
        Shape::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(inline)).join(", ")),
        Shape::Map(entries) if entries.is_empty() => "{}".into(),
        Shape::Map(entries) => {
            let entry =
                |(key, node): &(Key, Node)| format!("{}: {}", string(&key.name), inline(node));
            format!("{{ {} }}", Vec::from_iter(entries.iter().map(entry)).join(", "))
        }
    }
}

fn string(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c);
    // Editors and other tools may read YAML 1.1.
    let is_text = plain_value(text).as_str().is_some() && yaml_1_1_bool(text).is_none();
    if text.chars().all(is_plain) && !text.starts_with('-') && is_text {
        return text.into();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        _ if c.is_control()
            || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') =>
        {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.into(),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

//! Keeps a secret that `${ENV-NAME}` stands for out of the topology, which is stored.
//!
//! Until the translation is complete, a secret's place holds the variable's name between two marks.

use gale_operator::template;
use gale_tuple::Value;

use super::Findings;
use crate::yaml::{Node, Shape};

/// The mark is NUL, which no environment variable or argument can contain.
const MARK: char = '\0';

const ENDINGS: [&str; 10] = [
    "PASSWORD",
    "PASSWD",
    "_PASS",
    "SECRET",
    "TOKEN",
    "CREDENTIALS",
    "API_KEY",
    "ACCESS_KEY",
    "SECRET_KEY",
    "PRIVATE_KEY",
];

pub fn is_secret(variable: &str) -> bool {
    ENDINGS.iter().any(|ending| variable.to_ascii_uppercase().ends_with(ending))
}

pub fn reference(variable: &str) -> String {
    format!("{MARK}{variable}{MARK}")
}

pub fn is_reference(text: &str) -> bool {
    text.starts_with(MARK) && text.ends_with(MARK)
}

/// Turns each marked secret into `${env:NAME}`. All other text is final, so it is escaped, and
/// cannot be taken for Gale's own `${..}`.
pub fn make_templates(node: &mut Node, is_option: bool, findings: &Findings) {
    match &mut node.shape {
        Shape::List(items) => {
            items.iter_mut().for_each(|it| make_templates(it, is_option, findings))
        }
        Shape::Map(entries) => {
            entries.iter_mut().for_each(|(key, it)| {
                make_templates(it, is_option || key.name == "with", findings)
            });
        }
        Shape::Scalar(Value::String(text), _) if text.contains("${") || text.contains(MARK) => {
            let (mut filled, mut rest) = (String::new(), &**text);
            while let Some([before, variable, after]) = split(rest) {
                filled += &template::escape(before);
                filled += &format!("${{env:{variable}}}");
                if !is_option {
                    let message =
                        format!("the secret `{variable}` would be stored with the topology");
                    findings.problems.add(
                        &node.span,
                        message,
                        "pass it under `config`, which is filled in where the task runs",
                    );
                }
                rest = after;
            }
            *node = Node::text(&(filled + &template::escape(rest)), &node.span);
        }
        _ => {}
    }
}

fn split(text: &str) -> Option<[&str; 3]> {
    let parts: [&str; 3] = Vec::from_iter(text.splitn(3, MARK)).try_into().ok()?;
    is_secret(parts[1]).then_some(parts)
}

//! Mistakes in a component's declaration, and the suggestions that go with them.

use std::ops::Range;

/// A mistake in a component's declaration, located by its keys. `gale-spec` turns the keys into a
/// line and a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The keys from the component down, such as `["with", "path"]`.
    pub path: Vec<String>,
    /// Whether the last key is at fault, and not its value.
    pub in_key: bool,
    /// Whether the value is a secret, which no message may show.
    pub is_secret: bool,
    /// The text of the value, and the bytes of it that are at fault.
    pub part: Option<Box<(String, Range<usize>)>>,
    pub message: String,
    pub help: String,
}

impl Problem {
    pub fn at(path: &[&str], message: impl Into<String>, help: impl Into<String>) -> Self {
        let path = path.iter().map(|key| (*key).to_owned()).collect();
        Self {
            path,
            in_key: false,
            is_secret: false,
            part: None,
            message: message.into(),
            help: help.into(),
        }
    }

    /// Reports a secret that is written out in the file, and so would be stored with the topology.
    pub fn secret(path: &[&str], message: impl Into<String>) -> Self {
        let help = "write `${env:NAME}`, which is read where the task runs and is never stored";
        Self { is_secret: true, ..Self::at(path, message, help) }
    }

    pub fn within(self, text: &str, bytes: Range<usize>) -> Self {
        Self { part: Some((text.into(), bytes).into()), ..self }
    }

    pub fn in_key(self) -> Self {
        Self { in_key: true, ..self }
    }
}

/// What to write in place of `found`: the nearest of `known` if one is near, or else all of them.
pub fn suggest(found: &str, known: &[impl AsRef<str>]) -> String {
    match known.iter().map(AsRef::as_ref).min_by_key(|name| distance(found, name)) {
        None => "there is none to choose from".into(),
        Some(name) if is_near(found, name) => format!("did you mean `{name}`?"),
        Some(_) => format!("expected {}", listed(known, "or")),
    }
}

/// Whether `found` could be a misspelling of `name`.
pub fn is_near(found: &str, name: &str) -> bool {
    distance(found, name) <= (found.chars().count() + 1) / 3
}

fn distance(a: &str, b: &str) -> usize {
    strsim::damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase())
}

/// Names in backquotes, as a phrase.
pub fn listed(names: &[impl AsRef<str>], conjunction: &str) -> String {
    let quoted: Vec<String> = names.iter().map(|name| format!("`{}`", name.as_ref())).collect();
    match quoted.split_last() {
        Some((last, rest)) if !rest.is_empty() => {
            format!("{} {conjunction} {last}", rest.join(", "))
        }
        _ => quoted.concat(),
    }
}

//! The option `pick`: where each field's value comes from.

use gale_operator::{Options, Problem, suggest};
use gale_tuple::{Type, Value};

use crate::times::TimeParser;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Index(usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// A path into the record. An empty path is the whole record.
    Record(Vec<Step>),
    /// An index into the connector's [`Extras`](crate::Extras).
    Extra(usize),
}

impl Source {
    pub const WHOLE: Self = Self::Record(Vec::new());

    pub fn named(name: &str) -> Self {
        Self::Record(vec![Step::Key(name.into())])
    }

    /// The top-level key or column that this source reads.
    pub fn column(&self) -> Option<&str> {
        let Self::Record(steps) = self else { return None };
        if let Step::Key(name) = steps.first()? { Some(name) } else { None }
    }
}

/// One field to emit.
#[derive(Clone, Debug)]
pub struct OutputField {
    pub name: String,
    pub holds: Type,
    pub source: Source,
    pub times: TimeParser,
}

/// Reads the option `pick`. Unless records can nest, a path is a column's name as it stands, dots
/// included.
pub fn read(
    options: &mut Options<'_>,
    nests: bool,
    extras: &[(&str, Type)],
) -> Vec<(String, Source)> {
    let expected = "a path for each field, as in `{ mag: properties.mag, doc: $ }`";
    let written = options.typed("pick", expected, |value| {
        let Value::Map(entries) = value else { return None };
        entries.iter().map(|(name, path)| Some((name, path.as_str()?))).collect::<Option<Vec<_>>>()
    });
    let mut picks = Vec::new();
    for (name, path) in written.unwrap_or_default() {
        let source = source(path, nests, extras).unwrap_or_else(|help| {
            let message = format!("`{path}` is nothing that can be picked");
            options.add(Problem::at(&["with", "pick", name], message, help));
            Source::named(name)
        });
        picks.push((name.clone(), source));
    }
    picks
}

fn source(path: &str, nests: bool, extras: &[(&str, Type)]) -> Result<Source, String> {
    let path = match path.strip_prefix('$') {
        Some("") => return Ok(Source::WHOLE),
        Some(rest) if rest.starts_with(['.', '[']) => rest.strip_prefix('.').unwrap_or(rest),
        Some(name) => {
            let known = extras.iter().map(|(name, _)| format!("${name}")).chain(["$".into()]);
            let found = extras.iter().position(|(extra, _)| *extra == name);
            return found.map(Source::Extra).ok_or_else(|| suggest(path, &Vec::from_iter(known)));
        }
        None => path,
    };
    if !nests {
        return Ok(Source::named(path));
    }
    let help = r#"write `a.b`, `a[0]`, `a["b.c"]`, or `$` for the whole record"#;
    steps(path).map(Source::Record).ok_or_else(|| help.into())
}

fn steps(mut rest: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !rest.is_empty() || steps.is_empty() {
        let step;
        (step, rest) = if let Some(quoted) = rest.strip_prefix("[\"") {
            quoted.split_once("\"]").map(|(key, rest)| (Step::Key(key.into()), rest))?
        } else if let Some((index, rest)) = rest.strip_prefix('[').and_then(|it| it.split_once(']'))
        {
            (Step::Index(index.parse().ok()?), rest)
        } else {
            let rest = if steps.is_empty() { rest } else { rest.strip_prefix('.')? };
            let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            (Some(key).filter(|key| !key.is_empty()).map(|key| Step::Key(key.into()))?, rest)
        };
        steps.push(step);
    }
    Some(steps)
}

//! Reads typed values from YAML maps, and reports what does not fit.

use std::ops::RangeInclusive;
use std::time::Duration;

use gale_operator::{suggest, units};
use gale_tuple::Value;

use crate::diagnostic::{Problems, Span};
use crate::yaml::{Key, Node, Shape};

const DURATIONS: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(365 * 24 * 3600);

/// A name, and where it was written.
#[derive(Clone, Debug)]
pub struct Name<'a> {
    pub text: &'a str,
    pub span: Span,
}

/// A map with fixed keys. Ask for each key that it may have, and then call `finish`, which refuses
/// the rest.
///
/// Flux files are read with this directly. Topology files go through [`crate::keys::Section`].
pub struct Mapping<'a> {
    pub node: &'a Node,
    pub problems: &'a Problems,
    what: &'a str,
    known: Vec<&'static str>,
}

impl<'a> Mapping<'a> {
    pub fn new(node: &'a Node, what: &'a str, problems: &'a Problems) -> Option<Self> {
        let is_map = matches!(node.shape, Shape::Map(_));
        expect(node, is_map.then_some(()), what, "a map of `key: value`", problems)?;
        Some(Self { node, problems, what, known: Vec::new() })
    }

    fn allow(&mut self, key: &'static str) {
        if !self.known.contains(&key) {
            self.known.push(key);
        }
    }

    /// A key whose value is null counts as absent.
    pub fn get(&mut self, key: &'static str) -> Option<&'a Node> {
        self.allow(key);
        self.node.entry(key).map(|(_, node)| node).filter(|node| !node.is_null())
    }

    pub fn mapping(&mut self, key: &'static str, what: &'a str) -> Option<Mapping<'a>> {
        Mapping::new(self.get(key)?, what, self.problems)
    }

    pub fn name(&mut self, key: &'static str) -> Option<Name<'a>> {
        name(self.get(key)?, &format!("`{key}`"), self.problems)
    }

    /// A list of names, or one alone.
    pub fn names(&mut self, key: &'static str) -> Vec<Name<'a>> {
        let (items, what) =
            (self.get(key).map_or(&[][..], Node::items), format!("an item of `{key}`"));
        items.iter().filter_map(|item| name(item, &what, self.problems)).collect()
    }

    pub fn number(&mut self, key: &'static str, range: RangeInclusive<u32>) -> Option<u32> {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.scalar(key, &expected, |text| {
            text.parse().ok().filter(|number| range.contains(number))
        })
    }

    pub fn flag(&mut self, key: &'static str) -> Option<bool> {
        let node = self.get(key)?;
        let flag = node.to_value().and_then(|value| value.as_bool());
        expect(node, flag, &format!("`{key}`"), "`true` or `false`", self.problems)
    }

    /// Reads a length of time, in microseconds.
    pub fn duration(&mut self, key: &'static str) -> Option<u64> {
        self.scalar(key, "a time from `1ms` to `365d`, such as `250ms`, `30s` or `5m`", |text| {
            let time = units::parse_duration(text).filter(|time| DURATIONS.contains(time))?;
            Some(time.as_micros() as u64)
        })
    }

    pub fn size(&mut self, key: &'static str, range: RangeInclusive<u64>) -> Option<u64> {
        let (low, high) = (units::format_size(*range.start()), units::format_size(*range.end()));
        self.scalar(key, &format!("a size from `{low}` to `{high}`, such as `256MiB`"), |text| {
            units::parse_size(text).filter(|size| range.contains(size))
        })
    }

    pub fn choice<T: Copy>(&mut self, key: &'static str, choices: &[(&str, T)]) -> Option<T> {
        let found = self.name(key)?;
        let chosen = choices.iter().find(|(word, _)| *word == found.text);
        if chosen.is_none() {
            let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
            let message = format!("there is no {key} `{}`", found.text);
            self.problems.add(&found.span, message, suggest(found.text, &words));
        }
        chosen.map(|(_, choice)| *choice)
    }

    /// Reports the key if it is present, because it makes no sense in this map.
    pub fn forbid(&mut self, key: &'static str, message: &str, help: &str) {
        self.allow(key);
        if let Some((key, _)) = self.node.entry(key) {
            self.problems.add(&key.span, message, help);
        }
    }

    /// Whether the key is absent only because it is misspelt, which `finish` will report.
    pub fn is_misspelt(&self, wanted: &str) -> bool {
        let near = |(key, _): &(Key, Node)| gale_operator::is_near(&key.name, wanted);
        self.node.entry(wanted).is_none()
            && entries(self.node, self.what, self.problems).iter().any(near)
    }

    /// Whether the key is absent or empty. A misspelt key does not count, since `finish` reports
    /// it.
    pub fn lacks(&self, key: &str) -> bool {
        let is_empty = |node: &Node| match &node.shape {
            Shape::List(items) => items.is_empty(),
            Shape::Map(entries) => entries.is_empty(),
            _ => node.is_null(),
        };
        self.node.entry(key).map_or(!self.is_misspelt(key), |(_, node)| is_empty(node))
    }

    pub fn finish(self) {
        for (key, _) in entries(self.node, self.what, self.problems) {
            if !self.known.contains(&key.name.as_str())
                && !key.name.starts_with(crate::document::EXTENSION)
            {
                let message = format!("{} has no key `{}`", self.what, key.name);
                self.problems.add(&key.span, message, suggest(&key.name, &self.known));
            }
        }
    }

    pub fn scalar<T>(
        &mut self,
        key: &'static str,
        expected: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let node = self.get(key)?;
        let value = if let Shape::Scalar(_, text) = &node.shape { read(text) } else { None };
        expect(node, value, &format!("`{key}`"), expected, self.problems)
    }
}

pub fn name<'a>(node: &'a Node, what: &str, problems: &Problems) -> Option<Name<'a>> {
    let name = match &node.shape {
        Shape::Scalar(value, text) if *value != Value::Null && !text.is_empty() => {
            Some(Name { text, span: node.span.clone() })
        }
        _ => None,
    };
    expect(node, name, what, "text", problems)
}

/// The entries of a map whose keys the user chooses. Null is an empty map.
pub fn entries<'a>(node: &'a Node, what: &str, problems: &Problems) -> &'a [(Key, Node)] {
    let entries = match &node.shape {
        Shape::Map(entries) => Some(&entries[..]),
        _ => node.is_null().then_some(&[][..]),
    };
    expect(node, entries, what, "a map of `name: value`", problems).unwrap_or_default()
}

/// Ids end up in file names, logs and command lines, so they are kept plain.
pub fn check_id(text: &str, span: &Span, what: &str, problems: &Problems) {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    if !(1..=100).contains(&text.len()) || !text.chars().all(is_plain) || text.starts_with('-') {
        let help = "use up to 100 of a-z, A-Z, 0-9, `_` and `-`, and do not start with `-`";
        problems.add(span, format!("`{text}` cannot be the name of {what}"), help);
    }
}

fn expect<T>(
    node: &Node,
    value: Option<T>,
    what: &str,
    expected: &str,
    problems: &Problems,
) -> Option<T> {
    if value.is_none() && !matches!(node.shape, Shape::Invalid) {
        problems.add(
            &node.span,
            format!("{what} has the wrong value"),
            format!("expected {expected}"),
        );
    }
    value
}

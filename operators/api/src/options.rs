//! Reads and checks the options that a topology gives a built-in under `with`.

use std::time::Duration;

use gale_tuple::Value;
use jiff::tz::TimeZone;

use crate::{Fault, Problem, suggest, units};

/// Reads a built-in's `with`, and gathers every problem rather than stopping at the first.
///
/// Ask for each option that the kind has, then call `finish`, which refuses the rest.
pub struct Options<'a> {
    kind: &'static str,
    with: &'a Value,
    known: Vec<&'static str>,
    problems: Vec<Problem>,
}

impl<'a> Options<'a> {
    pub fn new(kind: &'static str, with: &'a Value) -> Self {
        Self { kind, with, known: Vec::new(), problems: Vec::new() }
    }

    pub fn text(&mut self, name: &'static str) -> Option<&'a str> {
        self.typed(name, "text", |value| value.as_str().filter(|text| !text.is_empty()))
    }

    pub fn required_text(&mut self, name: &'static str) -> Option<&'a str> {
        self.require(name);
        self.text(name)
    }

    pub fn require(&mut self, name: &str) {
        if !self.has(name) {
            let message = format!("`{}` needs the option `{name}`", self.kind);
            self.problems.push(Problem::at(
                &["with"],
                message,
                format!("add `{name}` under `with`"),
            ));
        }
    }

    /// A whole number, 0 or more.
    pub fn count(&mut self, name: &'static str) -> Option<u64> {
        self.typed(name, "a whole number, 0 or more", |value| value.as_int()?.try_into().ok())
    }

    pub fn positive(&mut self, name: &'static str) -> Option<f64> {
        let positive = |number: &f64| number.is_finite() && *number > 0.0;
        self.typed(name, "a number above 0", |value| value.as_float().filter(positive))
    }

    pub fn size(&mut self, name: &'static str) -> Option<u64> {
        let size = |value: &Value| units::parse_size(value.as_str()?).filter(|it| *it > 0);
        self.typed(name, "a size above 0, such as `128MiB` or `1GB`", size)
    }

    pub fn duration(&mut self, name: &'static str) -> Option<Duration> {
        let time =
            |value: &Value| units::parse_duration(value.as_str()?).filter(|it| !it.is_zero());
        self.typed(name, "a time above 0, such as `500ms`, `30s` or `1h`", time)
    }

    pub fn flag(&mut self, name: &'static str) -> Option<bool> {
        self.typed(name, "`true` or `false`", Value::as_bool)
    }

    pub fn timezone(&mut self, name: &'static str) -> Option<TimeZone> {
        let expected = "a zone such as `Europe/Oslo` or `UTC`, or an offset such as `\"+05:30\"`";
        self.typed(name, expected, |value| units::parse_timezone(value.as_str()?))
    }

    /// Reads an option that is a map of further options.
    pub fn nested<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        let map = self.typed(name, "a map", |it| matches!(it, Value::Map(_)).then_some(it))?;
        let mut inner = Self::new(name, map);
        let found = read(&mut inner);
        for mut problem in inner.finish() {
            problem.path.insert(1, name.into());
            problem.help = problem.help.replace("under `with`", &format!("under `{name}`"));
            self.problems.push(problem);
        }
        Some(found)
    }

    /// All of `with`.
    pub fn written(&self) -> &'a Value {
        self.with
    }

    /// Whether the option is written, even with a wrong value.
    pub fn has(&self, name: &str) -> bool {
        self.with.get(name).is_some_and(|value| *value != Value::Null)
    }

    pub fn choice<T: Copy>(&mut self, name: &'static str, choices: &[(&str, T)]) -> Option<T> {
        let found = self.text(name)?;
        let chosen = choices.iter().find(|(word, _)| *word == found).map(|(_, choice)| *choice);
        if chosen.is_none() {
            let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
            self.refuse(name, format!("`{name}` cannot be `{found}`"), suggest(found, &words));
        }
        chosen
    }

    pub fn refuse(&mut self, name: &str, message: impl Into<String>, help: impl Into<String>) {
        self.problems.push(Problem::at(&["with", name], message, help));
    }

    pub fn add(&mut self, problem: Problem) {
        self.problems.push(problem);
    }

    /// Every problem so far, and one for each option that was not asked for.
    pub fn finish(mut self) -> Vec<Problem> {
        let Value::Map(entries) = self.with else { return self.problems };
        for (name, _) in entries.iter().filter(|(name, _)| !self.known.contains(&name.as_str())) {
            let message = format!("`{}` has no option `{name}`", self.kind);
            let help = match &**name {
                "by" | "group_by" => {
                    "a key belongs on the input, as in `{ from: orders, grouping: fields, by: [id] }`".into()
                }
                _ => suggest(name, &self.known),
            };
            self.problems.push(Problem::at(&["with", name], message, help).in_key());
        }
        self.problems
    }

    /// Like `finish`, for a task that opens. By then only a value from the environment can still be
    /// wrong.
    pub fn finish_opening(self) -> Result<(), Fault> {
        match self.finish().into_iter().next() {
            Some(problem) => Err(Fault::Fatal(format!("{}: {}", problem.message, problem.help))),
            None => Ok(()),
        }
    }

    /// Reads an option with `read`. If that returns `None`, reports that `expected` was expected.
    pub fn typed<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        read: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Option<T> {
        self.known.push(name);
        let read = read(self.with.get(name).filter(|value| **value != Value::Null)?);
        if read.is_none() {
            self.refuse(
                name,
                format!("`{name}` has the wrong value"),
                format!("expected {expected}"),
            );
        }
        read
    }
}

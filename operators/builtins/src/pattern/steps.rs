//! The option `steps`.

use gale_expr::{Condition, Environment, RowVariable};
use gale_operator::{Options, Problem, suggest};
use gale_tuple::abi::{Input, Stream};
use gale_tuple::{Field, Value};

use crate::inputs::names;

/// A set of edges has 64 bits: one for each stage, and one for the end.
pub const MAX_STEPS: usize = 63;

/// The variable for the tuple that a partial match took last. It comes before the variables of the
/// steps.
const PREVIOUS: &str = "prev";

const KEYS: [&str; 7] = ["name", "where", "from", "times", "skip", "absent", "either"];

/// What may lie between a stage's tuple and the one before it in the match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skip {
    Others,
    None,
    Any,
}

/// One entry of `steps`: a step, or several to choose from.
#[derive(Debug)]
pub struct Stage {
    /// Indexes of steps.
    pub choices: Vec<usize>,
    pub min: usize,
    pub max: usize,
    pub skip: Skip,
    pub is_absent: bool,
}

#[derive(Debug)]
pub struct Step {
    pub stage: usize,
    pub input: Option<usize>,
    pub condition: Option<Condition>,
}

#[derive(Debug)]
pub struct Steps {
    pub stages: Vec<Stage>,
    pub steps: Vec<Step>,
    /// The variables of the conditions: `prev`, and then one for each step.
    pub variables: Vec<RowVariable>,
}

struct StepReader<'a> {
    parsed: Steps,
    fields: &'a [Field],
    inputs: &'a [Input],
    /// No step may have one of these names.
    taken: &'a [Field],
    problems: Vec<Problem>,
}

impl Steps {
    pub fn read(
        options: &mut Options<'_>,
        inputs: &[Input],
        [fields, taken]: [&[Field]; 2],
    ) -> Option<Self> {
        options.require("steps");
        let expected = "a list of steps such as `{ name: order, where: kind == 'order' }`";
        let written =
            options.typed("steps", expected, |it| it.as_list().filter(|it| !it.is_empty()))?;
        let variables =
            vec![RowVariable { name: PREVIOUS.into(), fields: fields.into(), is_list: false }];
        let parsed = Self { stages: Vec::new(), steps: Vec::new(), variables };
        let mut reader = StepReader { parsed, fields, inputs, taken, problems: Vec::new() };
        for (at, stage) in written.iter().enumerate() {
            reader.stage(stage, &["with", "steps", &at.to_string()]);
        }
        let StepReader { parsed, mut problems, .. } = reader;
        if parsed.stages.first().is_some_and(|first| first.is_absent || first.min == 0) {
            let help = "begin with a step that takes at least one tuple";
            problems.push(Problem::at(
                &["with", "steps", "0"],
                "nothing would start a match",
                help,
            ));
        }
        if parsed.steps.len() > MAX_STEPS {
            let message = format!("a pattern has at most {MAX_STEPS} steps");
            problems.push(Problem::at(&["with", "steps"], message, "let one pattern feed another"));
        }
        let is_valid = problems.is_empty();
        problems.into_iter().for_each(|problem| options.add(problem));
        is_valid.then_some(parsed)
    }

    /// Describes what a saved partial match depends on. Conditions are left out, so an update may
    /// change them.
    pub fn shape(&self) -> String {
        let stage = |Stage { choices, min, max, skip, is_absent }: &Stage| {
            let names: Vec<&str> =
                choices.iter().map(|step| &*self.variables[step + 1].name).collect();
            let times = match (is_absent, *max) {
                (true, _) => "absent".into(),
                (_, usize::MAX) => format!("{min}.."),
                _ => format!("{min}..{max}"),
            };
            let skip = SKIPS.iter().find(|(_, known)| known == skip).map_or("", |(name, _)| name);
            format!("{} {times} {skip}", names.join("|"))
        };
        self.stages.iter().map(stage).collect::<Vec<_>>().join(", ")
    }
}

const SKIPS: [(&str, Skip); 3] =
    [("others", Skip::Others), ("none", Skip::None), ("any", Skip::Any)];

impl StepReader<'_> {
    fn refuse(
        &mut self,
        path: &[&str],
        key: &str,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.problems.push(Problem::at(&[path, &[key]].concat(), message, help));
    }

    fn check_keys(&mut self, written: &Value, path: &[&str], known: &[&str]) {
        let Value::Map(entries) = written else { return };
        for (key, _) in entries.iter().filter(|(key, _)| !known.contains(&key.as_str())) {
            let (path, message) =
                ([path, &[key]].concat(), format!("this step cannot have the key `{key}`"));
            self.problems.push(Problem::at(&path, message, suggest(key, known)).in_key());
        }
    }

    fn setting<T>(
        &mut self,
        (written, path): (&Value, &[&str]),
        key: &str,
        expected: &str,
        read: impl FnOnce(&Value) -> Option<T>,
    ) -> Option<T> {
        let read = read(written.get(key).filter(|value| **value != Value::Null)?);
        if read.is_none() {
            self.refuse(
                path,
                key,
                format!("`{key}` has the wrong value"),
                format!("expected {expected}"),
            );
        }
        read
    }

    fn stage(&mut self, written: &Value, path: &[&str]) {
        let here = (written, path);
        let times = self.setting(
            here,
            "times",
            "a number, or a range such as `2..5`, `1..` or `0..1`",
            times,
        );
        let skip = self.setting(here, "skip", "`others`, `none` or `any`", |value| {
            SKIPS.iter().find(|(name, _)| value.as_str() == Some(name)).map(|(_, skip)| *skip)
        });
        let is_absent =
            self.setting(here, "absent", "`true` or `false`", Value::as_bool) == Some(true);
        for key in
            ["times", "skip"].into_iter().filter(|key| is_absent && written.get(key).is_some())
        {
            self.refuse(path, key, format!("an absent step has no `{key}`"), "remove it");
        }
        let either = self.setting(here, "either", "a list of steps", |value| {
            value.as_list().filter(|all| !all.is_empty()).map(<[Value]>::to_vec)
        });
        let (min, max) = times.unwrap_or((1, 1));
        let first = self.parsed.steps.len();
        let mut choices = Vec::new();
        match &either {
            Some(all) => {
                self.check_keys(written, path, &KEYS[3..]);
                for (at, choice) in all.iter().enumerate() {
                    let mut path: Vec<String> = path.iter().map(|key| (*key).into()).collect();
                    path.extend(["either".into(), at.to_string()]);
                    choices.push((choice, path));
                }
            }
            None => choices.push((written, path.iter().map(|key| (*key).into()).collect())),
        }
        // A step that repeats may refer to itself, and to the other choices.
        for (choice, path) in &choices {
            let path: Vec<&str> = path.iter().map(String::as_str).collect();
            self.check_keys(choice, &path, if either.is_some() { &KEYS[..3] } else { &KEYS });
            self.name(choice, &path, max > 1);
        }
        let visible = if max > 1 { self.parsed.variables.len() } else { first + 1 };
        for (choice, path) in &choices {
            self.step(choice, &Vec::from_iter(path.iter().map(String::as_str)), visible);
        }
        let (choices, skip) =
            ((first..self.parsed.steps.len()).collect(), skip.unwrap_or(Skip::Others));
        self.parsed.stages.push(Stage { choices, min, max, skip, is_absent });
    }

    fn name(&mut self, written: &Value, path: &[&str], is_list: bool) {
        let name = written.get("name").and_then(Value::as_str).unwrap_or_default();
        let is_word = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        let variables = self.parsed.variables.iter().map(|variable| &*variable.name);
        if !is_word {
            let help = "write `name: order`, with letters, digits and `_`";
            self.refuse(path, "name", "a step needs a name that expressions can use", help);
        } else if names(self.fields).chain(names(self.taken)).chain(variables).any(|it| it == name)
        {
            self.refuse(
                path,
                "name",
                format!("`{name}` already names something else"),
                "choose another",
            );
        }
        self.parsed.variables.push(RowVariable {
            name: name.into(),
            fields: self.fields.into(),
            is_list,
        });
    }

    fn step(&mut self, written: &Value, path: &[&str], visible: usize) {
        let sources = self.inputs.iter().map(|input| match &*input.stream {
            Stream::DEFAULT => input.source.clone(),
            stream => format!("{}.{stream}", input.source),
        });
        let sources: Vec<String> = sources.collect();
        let expected = gale_operator::listed(&sources, "or");
        let input = self.setting((written, path), "from", &expected, |value| {
            sources.iter().position(|source| value.as_str() == Some(source))
        });
        let env = Environment { fields: self.fields, variables: &self.parsed.variables[..visible] };
        let condition = written.get("where").filter(|it| **it != Value::Null).and_then(|text| {
            let condition = Condition::of(text, &[path, &["where"]].concat(), env);
            condition.map_err(|problem| self.problems.push(problem)).ok()
        });
        self.parsed.steps.push(Step { stage: self.parsed.stages.len(), input, condition });
    }
}

fn times(value: &Value) -> Option<(usize, usize)> {
    let (min, max) = match value {
        Value::Int(count) => usize::try_from(*count).map(|count| (count, count)).ok()?,
        _ => {
            let (min, max) = value.as_str()?.split_once("..")?;
            let max = if max.trim().is_empty() { usize::MAX } else { max.trim().parse().ok()? };
            (min.trim().parse().ok()?, max)
        }
    };
    (min <= max && max > 0).then_some((min, max))
}

//! The options that the bolts which add fields to a tuple have in common.

use gale_operator::{Options, Problem};
use gale_tuple::abi::Input;
use gale_tuple::{Field, Type, Value};

/// The option `missing`: what becomes of a tuple for which nothing is found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    DeadLetter,
    Keep,
    Drop,
}

impl Missing {
    pub const HELP: &str = "To go on, write `missing: keep` or `missing: drop`";

    pub fn read(options: &mut Options<'_>) -> Self {
        let choices =
            [("dead-letter", Self::DeadLetter), ("keep", Self::Keep), ("drop", Self::Drop)];
        options.choice("missing", &choices).unwrap_or(Self::DeadLetter)
    }
}

/// Reads the option `fields`.
pub fn wanted(options: &mut Options<'_>) -> Option<Vec<Field>> {
    let expected = "columns, as in `[zone]` or `{ rate: float }`; `pick` gives one another name";
    options.typed("fields", expected, |value| match value {
        Value::Map(all) => all
            .iter()
            .map(|(name, it)| Some(Field::new(name, Type::from_name(it.as_str()?)?)))
            .collect(),
        _ => names(value).map(|names| names.into_iter().map(Field::any).collect()),
    })
}

/// One name, or a list of them.
pub fn names(value: &Value) -> Option<Vec<&str>> {
    match value {
        Value::List(all) => all.iter().map(Value::as_str).collect(),
        _ => Some(vec![value.as_str()?]),
    }
}

/// The fields that all the inputs must have, or `None` if there is no input.
pub fn input_fields(options: &mut Options<'_>, inputs: &[Input]) -> Option<Vec<Field>> {
    let fields = inputs.first()?.fields.clone();
    if inputs.iter().any(|input| input.fields != fields) {
        let help = "give them the same `emits`, in the same order";
        options.add(Problem::at(&["inputs"], "its inputs must have the same fields", help));
    }
    Some(fields)
}

/// Reports a problem that was worded for a spout's `emits` as one of `fields`.
pub fn refuse_fields(options: &mut Options<'_>, problem: &Problem) {
    let reword = |text: &str| text.replace("`emits`", "`fields`");
    options.refuse("fields", reword(&problem.message), reword(&problem.help));
}

/// Appends a field to those that the bolt emits, and refuses a name that is taken.
pub fn add_field(options: &mut Options<'_>, emits: &mut Vec<Field>, added: &Field) {
    if emits.iter().any(|field| field.name == added.name) {
        let message = format!("the tuples have a field `{}` already", added.name);
        let help = format!("name it `other`, and add `pick: {{ other: {} }}`", added.name);
        options.refuse("fields", message, help);
    }
    emits.push(added.clone());
}

//! The options of `lookup`.

use gale_connector::lookup::{self, Missing, names};
use gale_formats::Format;
use gale_operator::{Options, Problem, suggest};
use gale_tuple::abi::Input;
use gale_tuple::{Field, Type, Value};

use crate::WholeFile;

const LEAST_MEMORY: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duplicates {
    Error,
    First,
    All,
}

pub struct Settings {
    pub file: WholeFile,
    /// The columns that are read from the table.
    pub columns: Vec<Field>,
    /// Where the key is in a tuple, and among `columns`.
    pub by: Vec<usize>,
    pub key_columns: Vec<usize>,
    /// The columns that are added to a tuple.
    pub added: Vec<usize>,
    pub emits: Vec<Field>,
    pub missing: Missing,
    pub duplicates: Duplicates,
    pub memory: usize,
}

impl Settings {
    /// Returns `None` if a mistake in the options leaves it unclear what the bolt emits.
    pub fn read(options: &mut Options<'_>, inputs: &[Input]) -> Option<Self> {
        let path = options.required_text("table");
        let file = WholeFile::new(options, path.unwrap_or(".csv"));
        if file.decoding.format == Format::Lines && path.is_some() {
            options.refuse(
                "table",
                "its name does not say how it is written",
                "add `format: csv`, `jsonl` or `parquet`",
            );
        }
        let missing = Missing::read(options);
        let duplicates =
            [("error", Duplicates::Error), ("first", Duplicates::First), ("all", Duplicates::All)];
        let duplicates = options.choice("duplicates", &duplicates).unwrap_or(Duplicates::Error);
        let memory = options.size("memory").unwrap_or(256 << 20);
        if memory < LEAST_MEMORY {
            options.refuse("memory", "`memory` is too small", "give it at least `1MiB`");
        }
        ["match", "fields"].into_iter().for_each(|name| options.require(name));
        let (pairs, wanted) = (pairs(options), lookup::wanted(options));
        let mut emits = lookup::input_fields(options, inputs)?;
        let (mut columns, mut by, mut key_columns) = (Vec::new(), Vec::new(), Vec::new());
        for (name, column) in pairs? {
            let Some(index) = emits.iter().position(|field| field.name == name) else {
                let help = suggest(name, &Vec::from_iter(emits.iter().map(|field| &field.name)));
                let message = format!("its input has no field `{name}`");
                options.add(Problem::at(&["with", "match", name], message, help).in_key());
                return None;
            };
            // Where the format has no type of its own for a key, the key is read as the type of the
            // tuples' field.
            let holds = emits[index].holds;
            let is_untold =
                file.decoding.format.is_csv() || matches!(holds, Type::Time | Type::Bytes);
            key_columns.push(place(
                &mut columns,
                Field::new(column, if is_untold { holds } else { Type::Any }),
            ));
            by.push(index);
        }
        let mut added = Vec::new();
        for field in wanted? {
            let at = place(&mut columns, field.clone());
            if ![Type::Any, columns[at].holds].contains(&field.holds) {
                let message =
                    format!("`{}` is a key, and so of the type {}", field.name, columns[at].holds);
                let help = format!("name it `other`, and add `pick: {{ other: {} }}`", field.name);
                options.refuse("fields", message, help);
            }
            added.push(at);
        }
        if file.decoding.format == Format::Lines || path.is_none() {
            return None;
        }
        let columns = file.decoding.fields(Some(&columns));
        let columns = columns.map_err(|problem| lookup::refuse_fields(options, &problem)).ok()?;
        added.iter().for_each(|&at| lookup::add_field(options, &mut emits, &columns[at]));
        let memory = memory.try_into().unwrap_or(usize::MAX);
        Some(Self { file, columns, by, key_columns, added, emits, missing, duplicates, memory })
    }
}

/// Returns the column's index, adding the column if it is new. Each column is read once, with the
/// first type that it is given.
fn place(columns: &mut Vec<Field>, column: Field) -> usize {
    let Some(at) = columns.iter().position(|known| known.name == column.name) else {
        columns.push(column);
        return columns.len() - 1;
    };
    if columns[at].holds == Type::Any {
        columns[at] = column;
    }
    at
}

fn pairs<'a>(options: &mut Options<'a>) -> Option<Vec<(&'a str, &'a str)>> {
    options.typed(
        "match",
        "a column for each field of the key, as in `{ zone: LocationID }`",
        |value| {
            let pairs: Vec<_> = match value {
                Value::Map(all) => {
                    all.iter().map(|(name, it)| Some((&**name, it.as_str()?))).collect()
                }
                _ => names(value).map(|names| names.into_iter().map(|name| (name, name)).collect()),
            }?;
            Some(pairs).filter(|pairs| !pairs.is_empty())
        },
    )
}

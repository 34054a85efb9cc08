//! Matches the fields of stored tuples to those of a changed input, by name.

use gale_operator::{Evolution, listed};
use gale_tuple::{Encode, Field, Row, Type, convert_number, write};

use crate::inputs::{copy_field, names};

pub struct FieldMapping {
    /// For each new field, its index in a stored tuple, and its type.
    sources: Vec<(Option<usize>, Type)>,
    added: Vec<String>,
    pub is_identity: bool,
}

impl FieldMapping {
    /// `renamed` has the old and the new name of each field of the key. Fails if a field's new type
    /// could not hold its stored values.
    pub fn new(old: &[Field], new: &[Field], renamed: &[[&str; 2]]) -> Result<Self, String> {
        let (mut sources, mut added) = (Vec::new(), Vec::new());
        for Field { name, holds } in new {
            let old_name = renamed.iter().find(|[_, new]| new == name).map_or(&**name, |it| it[0]);
            let index = names(old).position(|it| it == old_name);
            match index.map(|index| old[index].holds) {
                None => added.push(name.clone()),
                Some(was) if holds.admits(was) || (was, *holds) == (Type::Float, Type::Decimal) => {
                }
                Some(was) => {
                    return Err(format!(
                        "its stored tuples have `{name}` as {was}, which {holds} cannot hold"
                    ));
                }
            }
            sources.push((index, *holds));
        }
        Ok(Self { sources, added, is_identity: old == new })
    }

    /// Appends a stored row with the new fields.
    pub fn write(&self, row: &[u8], out: &mut Vec<u8>) {
        write::list(out, self.sources.len());
        for (index, holds) in &self.sources {
            let value = index.and_then(|index| Row(row).seek(index).ok()?.skip().ok());
            match value.and_then(|value| convert_number(value, *holds)) {
                Some(converted) => converted.encode(out),
                None => copy_field(row, *index, out),
            }
        }
    }

    /// `what` names the stored tuples.
    pub fn describe(&self, what: &str, evolution: &mut Evolution) {
        if !self.is_identity {
            evolution.kept.push(format!("{what}, with their fields matched by name"));
        }
        if !self.added.is_empty() {
            evolution.starts_empty.push(format!("{}, null in {what}", listed(&self.added, "and")));
        }
    }
}

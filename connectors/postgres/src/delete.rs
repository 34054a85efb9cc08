//! Deletes rows by their keys, and tells a real delete from the first half of an update.

use std::collections::HashMap;

use crate::committable::{Record, Target};
use crate::session::TextParam;
use crate::table::quote;

/// For each record, how many records later its key is inserted again, if it is a delete of such a key.
/// Carrying out that delete would set off cascades, and lose the columns that the bolt does not write.
pub fn replacements(target: &Target, records: &[Record]) -> Vec<Option<usize>> {
    let (mut found, mut next_insert) = (vec![None; records.len()], HashMap::new());
    let first = records.iter().position(|it| it.is_delete).unwrap_or(records.len());
    for (index, record) in records.iter().enumerate().skip(first).rev() {
        match target.key_of(record) {
            Some(key) if record.is_delete => {
                found[index] = next_insert.get(&key).map(|later| later - index)
            }
            Some(key) => _ = next_insert.insert(key, index),
            None => {}
        }
    }
    found
}

pub fn statement<'a>(target: &Target, records: &[&'a Record]) -> (String, Vec<TextParam<'a>>) {
    let mut values = Vec::new();
    let mut parameter = |cell| {
        values.push(TextParam::from(cell));
        format!("${}", values.len())
    };
    let keys = Vec::from_iter(records.iter().map(|it| Vec::from_iter(target.key_cells(it))));
    let condition = match &target.key[..] {
        [column] if keys.iter().all(|it| it[0].is_some()) => {
            format!(
                "{} IN ({})",
                quote(column),
                Vec::from_iter(keys.iter().filter_map(|it| it[0]).map(parameter)).join(",")
            )
        }
        columns => {
            let mut equals = |(column, cell): (&String, Option<&'a str>)| match cell {
                Some(cell) => format!("{} = {}", quote(column), parameter(cell)),
                None => format!("{} IS NULL", quote(column)),
            };
            let rows = keys
                .into_iter()
                .map(|key| Vec::from_iter(columns.iter().zip(key).map(&mut equals)).join(" AND "));
            Vec::from_iter(rows).join(" OR ")
        }
    };
    (
        format!("DELETE FROM {}.{} WHERE {condition}", quote(&target.schema), quote(&target.table)),
        values,
    )
}

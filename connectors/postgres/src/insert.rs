//! Writes rows in a transaction, and finds those that the database will not take.

use std::collections::HashSet;
use std::fmt::Write;
use std::ops::Range;

use gale_connector::sink::RefusedAt;

use crate::committable::{Record, Target};
use crate::errors;
use crate::session::{QueryError, Session, TextParam};
use crate::table::quote;

/// The limits for one statement. The protocol counts parameters in 16 bits.
const ROWS: usize = 1000;
const PARAMETERS: usize = 32_000;
const BYTES: usize = 4 << 20;

/// Inserts the records in order, and returns the refused ones. A statement that fails is undone and
/// tried again in halves, down to the rows at fault.
pub async fn write(
    session: &Session,
    target: &Target,
    records: &[Record],
) -> Result<Vec<RefusedAt>, QueryError> {
    let (mut refused, mut left) = (Vec::new(), batches(records));
    left.reverse();
    session.run("SAVEPOINT gale").await?;
    while let Some(Range { start, end }) = left.pop() {
        let rows = last_of_each_key(target, &records[start..end]);
        let columns = &target.input_columns[records[start].input_index];
        let sql = statement(target, columns, rows.len());
        let cells = rows.iter().flat_map(|record| &record.cells);
        let values: Vec<TextParam<'_>> = cells.map(|cell| TextParam(cell.as_deref())).collect();
        match session.execute(&sql, &values).await {
            Ok(_) if left.is_empty() => {}
            Ok(_) => session.run("RELEASE gale; SAVEPOINT gale").await?,
            Err(error @ (QueryError::Session(_) | QueryError::Table(_))) => return Err(error),
            Err(QueryError::Row(db_error)) => {
                session.run("ROLLBACK TO gale").await?;
                let (middle, cause) = (start.midpoint(end), errors::explain(&db_error));
                if middle > start {
                    left.extend([middle..end, start..middle]);
                } else if errors::is_caused_by_other_columns(session, target, columns, &db_error)
                    .await?
                {
                    let table = &target.table;
                    return Err(QueryError::Table(format!(
                        "`{table}` would refuse any row: {cause}"
                    )));
                } else {
                    refused.push((start, cause));
                }
            }
        }
    }
    Ok(refused)
}

pub fn statement(target: &Target, columns: &[String], rows: usize) -> String {
    let list = |names: &[String]| names.iter().map(|it| quote(it)).collect::<Vec<_>>().join(", ");
    let (schema, table) = (quote(&target.schema), quote(&target.table));
    let mut sql = format!("INSERT INTO {schema}.{table} ({}) VALUES ", list(columns));
    for index in 0..rows * columns.len() {
        let before = match index {
            0 => "(",
            _ if index % columns.len() == 0 => "),(",
            _ => ",",
        };
        write!(sql, "{before}${}", index + 1).ok();
    }
    sql.push(')');
    if target.key.is_empty() {
        return sql;
    }
    let others = columns.iter().filter(|column| !target.key.contains(column));
    let changes: Vec<_> = others.map(|it| format!("{0} = excluded.{0}", quote(it))).collect();
    let action = if changes.is_empty() {
        "NOTHING".into()
    } else {
        format!("UPDATE SET {}", changes.join(", "))
    };
    format!("{sql} ON CONFLICT ({}) DO {action}", list(&target.key))
}

/// Splits the records into runs that have the same columns and fit in one statement.
fn batches(records: &[Record]) -> Vec<Range<usize>> {
    let (mut batches, mut bytes) = (Vec::<Range<usize>>::new(), 0);
    for (index, record) in records.iter().enumerate() {
        bytes += record.bytes();
        let most = ROWS.min(PARAMETERS / record.cells.len().max(1));
        match batches.last_mut() {
            Some(last)
                if last.len() < most
                    && bytes <= BYTES
                    && records[last.start].input_index == record.input_index =>
            {
                last.end += 1;
            }
            _ => {
                batches.push(index..index + 1);
                bytes = record.bytes();
            }
        }
    }
    batches
}

/// Keeps only the last row of each key, because one statement may not change a row twice. Keys that
/// are equal but spelt differently still fail the statement, and halving then separates them.
fn last_of_each_key<'a>(target: &Target, records: &'a [Record]) -> Vec<&'a Record> {
    let mut seen = HashSet::new();
    let is_last = |record: &&'a Record| target.key_of(record).is_none_or(|key| seen.insert(key));
    let mut kept: Vec<_> = records.iter().rev().filter(is_last).collect();
    kept.reverse();
    kept
}

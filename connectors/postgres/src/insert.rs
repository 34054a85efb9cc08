//! Writes rows in a transaction, and finds those that the database will not take.

use std::collections::HashSet;
use std::fmt::Write;
use std::ops::Range;

use gale_connector::sink::RefusedAt;

use crate::committable::{Record, Target};
use crate::session::{QueryError, Session, TextParam};
use crate::table::quote;
use crate::{delete, errors};

/// The limits for one statement. The protocol counts parameters in 16 bits.
const ROWS: usize = 1000;
const PARAMETERS: usize = 32_000;
const BYTES: usize = 4 << 20;

/// Writes the records in order, and returns the refused ones.
pub async fn write(
    session: &Session,
    target: &Target,
    records: &[Record],
) -> Result<Vec<RefusedAt>, QueryError> {
    let replacements = delete::replacements(target, records);
    let without = |most: usize| {
        let kept = records
            .iter()
            .enumerate()
            .filter(|(at, _)| replacements[*at].is_none_or(|later| later > most));
        Vec::from_iter(kept)
    };
    if replacements.iter().flatten().any(|later| *later > 1) {
        session.run("SAVEPOINT gale_all").await?;
        if write_in_order(session, target, &without(usize::MAX)).await?.is_empty() {
            return Ok(Vec::new());
        }
        // A row between a delete and its key's next insert may need what the deleted row had.
        session.run("ROLLBACK TO gale_all").await?;
    }
    write_in_order(session, target, &without(1)).await
}

/// Deletes and then inserts some records, of which no two have one key.
async fn execute(
    session: &Session,
    target: &Target,
    columns: &[String],
    records: Vec<&Record>,
) -> Result<(), QueryError> {
    let (deleted, rows): (Vec<_>, Vec<_>) = records.into_iter().partition(|it| it.is_delete);
    if !deleted.is_empty() {
        let (sql, values) = delete::statement(target, &deleted);
        session.execute(&sql, &values).await?;
    }
    if !rows.is_empty() {
        let values = Vec::from_iter(
            rows.iter().flat_map(|record| &record.cells).map(|cell| TextParam(cell.as_deref())),
        );
        session.execute(&statement(target, columns, rows.len()), &values).await?;
    }
    Ok(())
}

/// A record, after its index among all those of its batch.
type Numbered<'a> = (usize, &'a Record);

/// A statement that fails is undone and tried again in halves, down to the rows at fault.
async fn write_in_order(
    session: &Session,
    target: &Target,
    records: &[Numbered<'_>],
) -> Result<Vec<RefusedAt>, QueryError> {
    let (mut refused, mut left) = (Vec::new(), batches(target, records));
    left.reverse();
    session.run("SAVEPOINT gale").await?;
    while let Some(Range { start, end }) = left.pop() {
        let (index, first) = records[start];
        let columns = &target.input_columns[first.input_index];
        match execute(session, target, columns, last_of_each_key(target, &records[start..end]))
            .await
        {
            Ok(_) if left.is_empty() => {}
            Ok(_) => session.run("RELEASE gale; SAVEPOINT gale").await?,
            Err(error @ (QueryError::Session(_) | QueryError::Table(_))) => return Err(error),
            Err(QueryError::Row(db_error)) => {
                session.run("ROLLBACK TO gale").await?;
                let (middle, cause) = (start.midpoint(end), errors::explain(&db_error));
                if middle > start {
                    left.extend([middle..end, start..middle]);
                } else if !first.is_delete
                    && errors::is_caused_by_other_columns(session, target, columns, &db_error)
                        .await?
                {
                    let table = &target.table;
                    return Err(QueryError::Table(format!(
                        "`{table}` would refuse any row: {cause}"
                    )));
                } else {
                    refused.push((index, cause));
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
/// A key with a null in it equals no other, so its delete starts a run, in which deletes go first.
fn batches(target: &Target, records: &[Numbered<'_>]) -> Vec<Range<usize>> {
    let is_alone = |record: &Record| record.is_delete && target.key_of(record).is_none();
    let (mut batches, mut bytes) = (Vec::<Range<usize>>::new(), 0);
    for (index, (_, record)) in records.iter().enumerate() {
        bytes += record.bytes();
        let most = ROWS.min(PARAMETERS / record.cells.len().max(1));
        match batches.last_mut() {
            Some(last)
                if last.len() < most
                    && bytes <= BYTES
                    && !is_alone(record)
                    && records[last.start].1.input_index == record.input_index =>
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
fn last_of_each_key<'a>(target: &Target, records: &[Numbered<'a>]) -> Vec<&'a Record> {
    let mut seen = HashSet::new();
    let is_last = |record: &&'a Record| target.key_of(record).is_none_or(|key| seen.insert(key));
    let mut kept: Vec<_> = records.iter().rev().map(|it| it.1).filter(is_last).collect();
    kept.reverse();
    kept
}

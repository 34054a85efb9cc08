//! Reads the rows that some tables have at one moment.

use gale_operator::Fault;
use gale_operator::changes::log;
use tokio_postgres::SimpleQueryRow;

use super::catalog::{self, Table};
use super::log_writer::{Cell, LogWriter};
use super::position::{Snapshot, TablePosition};
use super::reader::Chunks;
use super::values::SETTINGS;
use crate::session::Session;
use crate::table::quote;

/// Each fetch aims at this much, by the size of the rows of the one before.
const FETCH_BYTES: usize = 1 << 20;
const MOST_ROWS: usize = 8192;

pub async fn read(
    session: &Session,
    tables: &[&Table],
    writer: &mut LogWriter,
    chunks: &Chunks,
) -> Result<(), Fault> {
    // The tables are locked before the snapshot is taken, or one that is rewritten meanwhile would look empty.
    let locks = Vec::from_iter(tables.iter().map(|it| it.own_rows())).join(", ");
    let begin = format!(
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = 0; \
         SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL row_security = off; \
         LOCK {locks} IN ACCESS SHARE MODE; SELECT txid_current_snapshot(), pg_current_wal_insert_lsn() - '0/0'"
    );
    let snapshot = session.text_rows(&begin, false).await?.first().and_then(parse);
    let snapshot =
        snapshot.ok_or_else(|| Fault::Retry("PostgreSQL did not describe its snapshot".into()))?;
    let now =
        catalog::find_all(session, &Vec::from_iter(tables.iter().map(|it| it.wanted.clone())))
            .await?;
    if now.iter().zip(tables).any(|(now, before)| now.layout != before.layout) {
        return Err(Fault::Retry("a table was altered as its snapshot began".into()));
    }
    session
        .run(&SETTINGS.map(|(name, value)| format!("SET LOCAL {name} = '{value}';")).concat())
        .await?;
    for table in tables {
        tracing::info!("reading a snapshot of {}", table.name);
        writer.signal(table, log::BEGIN_SNAPSHOT, &[]);
        read_table(session, table, writer, chunks).await?;
        writer.signal(table, log::END_SNAPSHOT, &[]);
        let known = TablePosition { layout: table.layout.clone(), snapshot: snapshot.clone() };
        writer.position.tables.insert(table.wanted.name.clone(), known);
        chunks.send(writer.take()).await;
    }
    Ok(session.run("COMMIT").await?)
}

/// Reads `xmin:xmax:running,running`, and the end of the log.
fn parse(row: &SimpleQueryRow) -> Option<Snapshot> {
    let (next, running) = row.try_get(0).ok()??.split_once(':')?.1.split_once(':')?;
    let running = running.split_terminator(',').map(|it| it.parse().ok()).collect::<Option<_>>()?;
    Some(Snapshot { until: row.try_get(1).ok()??.parse().ok()?, next: next.parse().ok()?, running })
}

async fn read_table(
    session: &Session,
    table: &Table,
    writer: &mut LogWriter,
    chunks: &Chunks,
) -> Result<(), Fault> {
    // Rows that came in any order would be late by their own times.
    let order =
        writer.time_index(table).map(|at| format!(" ORDER BY {}", quote(&table.columns[at])));
    let query = format!(
        "SELECT {} FROM {}{}",
        table.quoted_columns(),
        table.own_rows(),
        order.as_deref().unwrap_or_default()
    );
    session.run(&format!("DECLARE gale NO SCROLL CURSOR FOR {query}")).await?;
    let mut count = 8;
    loop {
        let (rows, mut bytes) =
            (session.text_rows(&format!("FETCH {count} FROM gale"), order.is_some()).await?, 1);
        for row in &rows {
            let cell = |at| {
                row.try_get(at)
                    .ok()
                    .flatten()
                    .inspect(|it| bytes += it.len())
                    .map_or(Cell::Null, |it| Cell::Text(it.as_bytes()))
            };
            writer.insert(table, &Vec::from_iter((0..table.columns.len()).map(cell)), &[]);
            if writer.is_full() {
                chunks.send(writer.take()).await;
            }
        }
        if rows.len() < count {
            return Ok(session.run("CLOSE gale").await?);
        }
        count = (count * FETCH_BYTES / bytes).clamp(1, MOST_ROWS.min(4 * count));
    }
}

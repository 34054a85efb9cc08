//! Writes each committable in one transaction with its commit marker.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytes::Bytes;
use gale_connector::sink::{Commit, Progress, RefusedAt, Rollback, SinkCommitter};
use gale_formats::json_write;
use gale_operator::changes::OP;
use gale_operator::{Fault, Op, Refused, async_trait};
use gale_tuple::{Row, Value};

use crate::commit_table::CommitTable;
use crate::committable::{Committable, Record, StagedTuples, Target};
use crate::database::{Connection, Database};
use crate::insert;
use crate::session::Session;
use crate::table::TableSpec;

/// A task with peers leaves old markers for this long, since a peer may yet need one.
const PEERS_START: Duration = Duration::from_secs(3600);

pub struct PostgresCommitter {
    database: Arc<Database>,
    commit_table: CommitTable,
    /// The name of the task's own marker, if the task stages its output.
    writer: Option<String>,
    /// From when old markers may be deleted, until they have been.
    prunes_from: Option<Instant>,
}

/// Why some tuples cannot be rows, by their indexes.
type Unfit = BTreeMap<usize, String>;

impl PostgresCommitter {
    pub fn new(
        database: Arc<Database>,
        commit_table: CommitTable,
        writer: Option<String>,
        has_peers: bool,
    ) -> Self {
        let wait = if has_peers { PEERS_START } else { Duration::ZERO };
        Self { database, commit_table, writer, prunes_from: Some(Instant::now() + wait) }
    }

    async fn take_session(&self, connection: &mut Connection) -> Result<Session, Fault> {
        let (session, table) = self.database.take_session(connection).await?;
        if self.writer.is_some() && !connection.has_commit_table {
            CommitTable::prepare(&session, &table.target).await?;
            connection.has_commit_table = true;
        }
        Ok(session)
    }

    async fn try_commit(&mut self, staged: &[u8]) -> Result<Commit, Fault> {
        let connection = &mut *self.database.connection.lock().await;
        let session = self.take_session(connection).await?;
        let (committable, unfit) = match StagedTuples::decode(staged) {
            Some(tuples) => {
                to_records(&session, tuples.map_err(Fault::Fatal)?, &self.database.spec).await?
            }
            None => (Committable::decode(staged).map_err(Fault::Fatal)?, Unfit::new()),
        };
        let is_own = self.writer.as_ref() == Some(&committable.writer);
        let prunes = is_own && self.prunes_from.is_some_and(|from| from <= Instant::now());
        session.begin().await?;
        if self.commit_table.claim(&session, &committable).await? {
            let refused = match unfit.is_empty() {
                true => insert::write(&session, &committable.target, &committable.records).await?,
                false => unfit.into_iter().collect(),
            };
            if !refused.is_empty() {
                session.run("ROLLBACK").await?;
                connection.session = Some(session);
                return Ok(Commit::RolledBack(split_off_refused(committable, refused)));
            }
            if prunes {
                self.commit_table.prune(&session, &committable.target).await?;
            }
        }
        session.run("COMMIT").await?;
        connection.session = Some(session);
        self.prunes_from.take_if(|_| prunes);
        if is_own {
            self.database.committed.store(committable.sequence, Relaxed);
        }
        Ok(Commit::Done)
    }
}

/// Looks up the table that the tuples were meant for, and makes rows of them. Nothing had checked its
/// name or its key, so if they are wrong the tuples go where the bolt's `present` options say.
async fn to_records(
    session: &Session,
    StagedTuples { writer, sequence, spec, tuples }: StagedTuples,
    present: &TableSpec,
) -> Result<(Committable, Unfit), Fault> {
    let table = match spec.find(session).await {
        Err(Fault::Fatal(_)) if spec.input_fields == present.input_fields => {
            present.find(session).await
        }
        found => found,
    };
    let (table, mut unfit) = (table?, Unfit::new());
    CommitTable::prepare(session, &table.target).await?;
    let records = tuples.iter().enumerate().map(|(index, (input, row))| {
        table.record(*input, Row(row)).unwrap_or_else(|cause| {
            unfit.insert(index, cause);
            let cells = (0..spec.input_fields[*input].len()).map(|at| as_text(Row(row), at));
            Record { input_index: *input, cells: cells.collect(), is_delete: false }
        })
    });
    let records = records.collect();
    Ok((Committable { writer, sequence, target: table.target, records }, unfit))
}

/// A field's value for a dead letter: a string as it is, and any other value as JSON.
fn as_text(row: Row<'_>, field: usize) -> Option<String> {
    row.get::<Option<String>>(field).unwrap_or_else(|_| {
        let mut json = Vec::new();
        json_write::value(&mut row.seek(field).ok()?, &mut json).ok()?;
        String::from_utf8(json).ok()
    })
}

fn dead_letter(target: &Target, record: Record, error: String) -> Refused {
    let error = if record.is_delete { format!("it cannot be deleted: {error}") } else { error };
    let cells = target.input_columns[record.input_index].iter().cloned().zip(record.cells);
    let cells = cells.chain(record.is_delete.then(|| (OP.into(), Some(Op::Delete.name().into()))));
    Refused {
        destination: format!("{}.{}", target.schema, target.table),
        error,
        raw: serde_json::Value::from_iter(cells.clone()).to_string().into(),
        parts: cells.map(|(column, cell)| (column, Value::from(cell))).collect(),
    }
}

fn split_off_refused(committable: Committable, refused: Vec<RefusedAt>) -> Rollback {
    let Committable { writer, sequence, target, records } = committable;
    let to_dead_letter = |record, error| dead_letter(&target, record, error);
    Rollback::new(records, refused, to_dead_letter, |rest| {
        Committable::encode(&writer, sequence, &target, &rest)
    })
}

#[async_trait]
impl SinkCommitter for PostgresCommitter {
    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        if self.writer.is_some() {
            let connection = &mut *self.database.connection.lock().await;
            let session = self.take_session(connection).await;
            self.database.is_down.fetch_or(session.is_err(), Relaxed);
            connection.session = Some(session?);
        }
        Ok(())
    }

    async fn commit(&mut self, staged: Bytes, _: &mut Progress<Refused>) -> Result<Commit, Fault> {
        let result = self.try_commit(&staged).await;
        self.database.is_down.store(result.is_err(), Relaxed);
        result
    }
}

//! The sink behind the `postgres` bolt.
//!
//! Under `exactly-once` the bolt holds its inputs until the flush before a snapshot, and tries them
//! there in a transaction that it rolls back. So a row that its commit would refuse is usually
//! found while its dead letter can still hold the tuple and be replayed.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use bytes::Bytes;
use gale_connector::sink::{Commit, Progress, RefusedAt, Rollback, Sink, unique_name};
use gale_operator::{Fault, Inputs, Refused, async_trait};
use gale_tuple::abi::Setup;
use gale_tuple::{Row, Value};

use crate::commit_table::CommitTable;
use crate::committable::{Committable, Record, Target};
use crate::insert;
use crate::server::Server;
use crate::session::Session;
use crate::table::{Table, TableSpec};

/// How much of its uncommitted output a task keeps in memory, to write before the rows of a dry
/// run.
const REMEMBERED_BYTES: usize = 64 << 20;

pub struct PostgresSink {
    server: Server,
    spec: TableSpec,
    commit_table: CommitTable,
    /// The session is taken out for each use and put back only on success, so a failure closes the
    /// connection.
    session: Option<Session>,
    table: Option<Table>,
    /// Whether other tasks may upsert the same keys.
    has_peers: bool,
    /// Present under `exactly-once`.
    staging: Option<Staging>,
}

/// What a task keeps under `exactly-once`.
#[derive(Default)]
struct Staging {
    writer: String,
    /// This task's latest committables that await their commit, with their sizes.
    uncommitted: VecDeque<(Committable, usize)>,
    /// Whether the table of commit markers has been seen on the present connection.
    has_commit_table: bool,
}

/// Rows for the table.
#[derive(Default)]
pub struct Rows {
    records: Vec<Record>,
    /// For each record that is not staged yet, the index that it had before the rows were sorted.
    indexes: Vec<usize>,
    /// The memory that the records take, once they are staged.
    bytes: usize,
}

impl Rows {
    /// Tasks that lock keys in the same order cannot deadlock. The rows of one key keep their order.
    fn sort_by_key(&mut self, target: &Target) {
        let mut all: Vec<_> = self.records.drain(..).zip(self.indexes.drain(..)).collect();
        all.sort_by_cached_key(|(row, _)| target.key_of(row).map(|key| key.join("\0")));
        (self.records, self.indexes) = all.into_iter().unzip();
    }
}

impl PostgresSink {
    pub fn new(server: Server, spec: TableSpec, setup: &Setup, stages: bool) -> Self {
        let writer = unique_name();
        Self {
            server,
            spec,
            commit_table: CommitTable {
                topology: setup.topology.clone(),
                component: setup.component.clone(),
            },
            session: None,
            table: None,
            has_peers: setup.tasks > 1,
            staging: stages.then(|| Staging { writer, ..Staging::default() }),
        }
    }

    pub async fn connect(&mut self) -> Result<(), Fault> {
        self.session = Some(self.take_session().await?);
        Ok(())
    }

    async fn take_session(&mut self) -> Result<Session, Fault> {
        if let Some(session) = self.session.take().filter(|session| !session.is_closed()) {
            return Ok(session);
        }
        let session = self.server.connect().await?;
        self.table = Some(self.spec.find(&session).await?);
        self.staging.iter_mut().for_each(|staging| staging.has_commit_table = false);
        Ok(session)
    }

    async fn take_session_to_commit(&mut self) -> Result<Session, Fault> {
        let session = self.take_session().await?;
        if self.staging.as_ref().is_some_and(|staging| !staging.has_commit_table) {
            CommitTable::prepare(&session, &self.table()?.target).await?;
            self.staging.iter_mut().for_each(|staging| staging.has_commit_table = true);
        }
        Ok(session)
    }

    fn table(&self) -> Result<&Table, Fault> {
        self.table.as_ref().ok_or_else(|| Fault::Retry("it has yet to reach PostgreSQL".into()))
    }

    /// Writes `rows` in one transaction, and returns the refused ones by their unsorted indexes.
    ///
    /// With `staged` this is a dry run, which is rolled back. The task's uncommitted rows are then
    /// written first, because a new row may conflict with one of them.
    async fn write_rows(
        &mut self,
        rows: &mut Rows,
        staged: Option<&Rows>,
    ) -> Result<Vec<RefusedAt>, Fault> {
        if rows.records.is_empty() {
            return Ok(Vec::new());
        }
        let session = self.take_session().await?;
        let target = &self.table()?.target;
        if self.has_peers && !target.key.is_empty() {
            rows.sort_by_key(target);
        }
        session.begin().await?;
        if let Some((Staging { uncommitted, .. }, staged)) = self.staging.as_ref().zip(staged) {
            let earlier = uncommitted
                .iter()
                .map(|(committable, _)| &committable.records)
                .chain([&staged.records]);
            for records in earlier.filter(|records| !records.is_empty()) {
                insert::write(&session, target, records).await?;
            }
        }
        let refused = insert::write(&session, target, &rows.records).await?;
        session.run(if staged.is_some() { "ROLLBACK" } else { "COMMIT" }).await?;
        self.session = Some(session);
        Ok(refused.into_iter().map(|(index, cause)| (rows.indexes[index], cause)).collect())
    }
}

fn dead_letter(target: &Target, record: Record, error: String) -> Refused {
    let cells = target.input_columns[record.input_index].iter().cloned().zip(record.cells);
    Refused {
        destination: format!("{}.{}", target.schema, target.table),
        error,
        raw: serde_json::Value::from_iter(cells.clone()).to_string().into(),
        parts: cells.map(|(column, cell)| (column, Value::from(cell))).collect(),
    }
}

fn split_off_refused(mut committable: Committable, refused: Vec<RefusedAt>) -> Rollback {
    let (records, target) = (mem::take(&mut committable.records), committable.target.clone());
    let to_dead_letter = |record, error| dead_letter(&target, record, error);
    Rollback::new(records, refused, to_dead_letter, |records| {
        Committable { records, ..committable }.encode()
    })
}

#[async_trait]
impl Sink for PostgresSink {
    type Batch = Rows;

    const IS_TRANSACTIONAL: bool = true;
    const HAS_DRY_RUN: bool = true;

    async fn prepare_to_encode(&mut self, _inputs: &Inputs<'_>) -> Result<(), Fault> {
        if self.table.is_none() { self.connect().await } else { Ok(()) }
    }

    #[inline]
    fn encode(&mut self, input: usize, row: Row<'_>, batch: &mut Rows) -> Result<(), String> {
        let record = self.table().map_err(|fault| fault.to_string())?.record(input, row)?;
        batch.indexes.push(batch.records.len());
        batch.records.push(record);
        Ok(())
    }

    async fn send(&mut self, mut batch: Rows, progress: &mut Progress) -> Result<(), Fault> {
        progress.refused = self.write_rows(&mut batch, None).await?;
        Ok(())
    }

    async fn dry_run(
        &mut self,
        held: &mut Rows,
        staged: &mut Rows,
    ) -> Result<Vec<RefusedAt>, Fault> {
        let refused = self.write_rows(held, Some(staged)).await?;
        let left_out = BTreeSet::from_iter(refused.iter().map(|(index, _)| *index));
        let Rows { records, indexes, .. } = mem::take(held);
        for (record, index) in records.into_iter().zip(indexes) {
            if !left_out.contains(&index) {
                staged.bytes += record.bytes();
                staged.records.push(record);
            }
        }
        Ok(refused)
    }

    fn staged_bytes(staged: &Rows) -> usize {
        staged.bytes
    }

    fn to_committable(&mut self, staged: Rows, sequence: i64) -> Vec<u8> {
        let Some((staging, table)) = self.staging.as_mut().zip(self.table.as_ref()) else {
            return Vec::new();
        };
        let committable = Committable {
            writer: staging.writer.clone(),
            sequence,
            target: table.target.clone(),
            records: staged.records,
        };
        let encoded = committable.encode();
        staging.uncommitted.push_back((committable, staged.bytes));
        while staging.uncommitted.iter().map(|(_, bytes)| bytes).sum::<usize>() > REMEMBERED_BYTES {
            staging.uncommitted.pop_front();
        }
        encoded
    }

    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        if self.staging.as_ref().is_some_and(|staging| !staging.has_commit_table) {
            self.session = Some(self.take_session_to_commit().await?);
        }
        Ok(())
    }

    async fn commit(&mut self, staged: Bytes, _: &mut Progress<Refused>) -> Result<Commit, Fault> {
        let committable = Committable::decode(&staged).map_err(Fault::Fatal)?;
        let is_own =
            self.staging.as_ref().is_some_and(|staging| staging.writer == committable.writer);
        let session = self.take_session_to_commit().await?;
        session.begin().await?;
        if self.commit_table.claim(&session, &committable).await? {
            let refused =
                insert::write(&session, &committable.target, &committable.records).await?;
            if !refused.is_empty() {
                session.run("ROLLBACK").await?;
                self.session = Some(session);
                return Ok(Commit::RolledBack(split_off_refused(committable, refused)));
            }
            if is_own && committable.sequence == 1 {
                self.commit_table.prune(&session, &committable.target).await?;
            }
        }
        session.run("COMMIT").await?;
        self.session = Some(session);
        if let Some(staging) = self.staging.as_mut().filter(|_| is_own) {
            staging.uncommitted.retain(|(later, _)| later.sequence > committable.sequence);
        }
        Ok(Commit::Done)
    }
}

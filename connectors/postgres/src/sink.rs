//! The sink behind the `postgres` bolt.
//!
//! Under `exactly-once` the bolt holds its inputs until the flush before a snapshot, and tries them
//! there in a transaction that it rolls back. So a row that its commit would refuse is usually
//! found while its dead letter can still hold the tuple and be replayed. While the database is down,
//! rows are staged untried.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gale_connector::sink::{Progress, RefusedAt, Sink, unique_name};
use gale_operator::{Fault, Inputs, async_trait};
use gale_tuple::Row;
use gale_tuple::abi::Setup;
use tokio::time::timeout;

use crate::commit_table::CommitTable;
use crate::committable::{Committable, Record, StagedTuples, Target, Tuple};
use crate::committer::PostgresCommitter;
use crate::database::Database;
use crate::server::Server;
use crate::session::QueryError;
use crate::table::{Table, TableSpec};
use crate::{delete, insert};

/// How much of its uncommitted output a task keeps in memory, to write before the rows of a dry
/// run.
const REMEMBERED_BYTES: usize = 64 << 20;

/// A checkpoint waits for each dry run, so the database counts as down if one takes longer than this.
const DRY_RUN_TIME: Duration = Duration::from_secs(3);
const DRY_RUN_TIME_PER_ROW: Duration = Duration::from_micros(200);

/// A delete among this many of the last records of a piece may be half of an update.
const TAIL_RECORDS: usize = 8192;

pub struct PostgresSink {
    database: Arc<Database>,
    commit_table: CommitTable,
    /// For a sink that does not stage, the table as it was at the start of the present call.
    table: Option<Arc<Table>>,
    /// Whether other tasks may upsert the same keys.
    has_peers: bool,
    /// The name of this task's commit marker, under `exactly-once`.
    writer: Option<String>,
    /// This task's latest batches that await their commit, with their sequence numbers.
    uncommitted: VecDeque<(i64, Rows)>,
}

/// Rows for the table. A staged batch has either records or tuples, and never both.
#[derive(Default)]
pub struct Rows {
    records: Vec<Record>,
    /// For each record that is not staged yet, the index that it had before the rows were sorted.
    indexes: Vec<usize>,
    tuples: Vec<Tuple>,
    /// The memory that the batch takes, once it is staged.
    bytes: usize,
}

impl Rows {
    /// Tasks that lock keys in the same order cannot deadlock. The rows of one key keep their order.
    fn sort_by_key(&mut self, target: &Target) {
        let mut all: Vec<_> = self.records.drain(..).zip(self.indexes.drain(..)).collect();
        all.sort_by_cached_key(|(row, _)| target.key_of(row).map(|key| key.join("\0")));
        (self.records, self.indexes) = all.into_iter().unzip();
    }

    /// Makes rows of the tuples, and returns those that do not fit their columns too.
    fn of_tuples(tuples: &[Tuple], table: &Table) -> (Self, Vec<RefusedAt>) {
        let (mut rows, mut unfit) = (Self::default(), Vec::new());
        for (index, (input, row)) in tuples.iter().enumerate() {
            match table.record(*input, Row(row)) {
                Ok(record) => rows.push(index, record),
                Err(cause) => unfit.push((index, cause)),
            }
        }
        (rows, unfit)
    }

    fn push(&mut self, index: usize, record: Record) {
        self.indexes.push(index);
        self.records.push(record);
    }
}

impl PostgresSink {
    pub fn new(server: Server, spec: TableSpec, setup: &Setup, stages: bool) -> Self {
        Self {
            database: Arc::new(Database::new(server, spec)),
            commit_table: CommitTable {
                topology: setup.topology.clone(),
                component: setup.component.clone(),
            },
            table: None,
            has_peers: setup.tasks > 1,
            writer: stages.then(unique_name),
            uncommitted: VecDeque::new(),
        }
    }

    pub async fn connect(&mut self) -> Result<(), Fault> {
        let connection = &mut *self.database.connection.lock().await;
        connection.session = Some(self.database.take_session(connection).await?.0);
        Ok(())
    }

    /// Writes `rows` in one transaction, and returns the refused ones by their unsorted indexes.
    ///
    /// With `staged` this is a dry run, which is rolled back. The task's uncommitted rows are then
    /// written first, because a new row may conflict with one of them.
    async fn write_rows(
        &self,
        rows: &mut Rows,
        staged: Option<&Rows>,
    ) -> Result<Vec<RefusedAt>, QueryError> {
        if rows.records.is_empty() {
            return Ok(Vec::new());
        }
        let connection = &mut *self.database.connection.lock().await;
        let (session, table) = self.database.take_session(connection).await?;
        session.begin().await?;
        if let Some(staged) = staged {
            for earlier in self.uncommitted().chain([staged]).filter(|it| !it.records.is_empty()) {
                insert::write(&session, &table.target, &earlier.records).await?;
            }
        }
        let mut refused = insert::write(&session, &table.target, &rows.records).await?;
        // The rest of an update may come after the dry run, so only the commit can judge a delete.
        refused.retain(|(index, _)| staged.is_none() || !rows.records[*index].is_delete);
        session.run(if staged.is_some() { "ROLLBACK" } else { "COMMIT" }).await?;
        connection.session = Some(session);
        Ok(refused.into_iter().map(|(index, cause)| (rows.indexes[index], cause)).collect())
    }

    /// Returns the rows that a dry run refuses, or none if the database does not answer in time.
    ///
    /// Rows that the table would all refuse are not staged, since the cure may be to change the job.
    async fn try_rows(&self, rows: &mut Rows, staged: &Rows) -> Result<Vec<RefusedAt>, Fault> {
        if self.database.is_down.load(Relaxed) {
            return Ok(Vec::new());
        }
        let count: usize =
            self.uncommitted().chain([staged, rows]).map(|it| it.records.len()).sum();
        let time = DRY_RUN_TIME + DRY_RUN_TIME_PER_ROW * count as u32;
        match timeout(time, self.write_rows(rows, Some(staged))).await {
            Err(_) | Ok(Err(QueryError::Session(Fault::Retry(_)))) => {
                self.database.is_down.store(true, Relaxed);
                Ok(Vec::new())
            }
            Ok(result) => Ok(result?),
        }
    }

    fn uncommitted(&self) -> impl Iterator<Item = &Rows> {
        let committed = self.database.committed.load(Relaxed);
        self.uncommitted.iter().filter(move |(sequence, _)| *sequence > committed).map(|it| &it.1)
    }

    fn sort(&self, rows: &mut Rows, table: &Table) {
        if self.has_peers && !table.target.key.is_empty() {
            rows.sort_by_key(&table.target);
        }
    }
}

#[async_trait]
impl Sink for PostgresSink {
    type Batch = Rows;
    type Committer = PostgresCommitter;

    const IS_TRANSACTIONAL: bool = true;
    const HAS_DRY_RUN: bool = true;

    async fn prepare_to_encode(&mut self, _inputs: &Inputs<'_>) -> Result<(), Fault> {
        if self.writer.is_none() {
            if self.database.table().is_none() {
                self.connect().await?;
            }
            self.table = self.database.table();
        }
        Ok(())
    }

    /// A sink that stages has no table here. It makes rows of its tuples in the dry run.
    #[inline]
    fn encode(&mut self, input: usize, row: Row<'_>, batch: &mut Rows) -> Result<(), String> {
        match &self.table {
            Some(table) => batch.push(batch.records.len(), table.record(input, row)?),
            None => batch.tuples.push((input, row.0.into())),
        }
        Ok(())
    }

    async fn send(&mut self, mut batch: Rows, progress: &mut Progress) -> Result<(), Fault> {
        self.table.iter().for_each(|table| self.sort(&mut batch, table));
        progress.refused = self.write_rows(&mut batch, None).await?;
        Ok(())
    }

    async fn dry_run(
        &mut self,
        held: &mut Rows,
        staged: &mut Rows,
    ) -> Result<Vec<RefusedAt>, Fault> {
        let Some(table) = self.database.table().filter(|_| staged.tuples.is_empty()) else {
            staged.bytes +=
                held.tuples.iter().map(|it| size_of_val(it) + it.1.len()).sum::<usize>();
            staged.tuples.append(&mut held.tuples);
            return Ok(Vec::new());
        };
        let (mut rows, mut refused) = Rows::of_tuples(&held.tuples, &table);
        self.sort(&mut rows, &table);
        refused.extend(self.try_rows(&mut rows, staged).await?);
        let left_out = BTreeSet::from_iter(refused.iter().map(|(index, _)| *index));
        held.tuples.clear();
        for (record, index) in rows.records.into_iter().zip(rows.indexes) {
            if !left_out.contains(&index) {
                staged.bytes += record.bytes();
                staged.records.push(record);
            }
        }
        Ok(refused)
    }

    fn split_off_tail(&self, staged: &mut Rows) -> Rows {
        let first_of_tail =
            |count: usize| (count - count / 2).max(count.saturating_sub(TAIL_RECORDS));
        let mut tail = Rows::default();
        if let Some(table) = self.database.table() {
            let start = first_of_tail(staged.records.len());
            let mut is_open = staged.records[start..]
                .iter()
                .zip(delete::replacements(&table.target, &staged.records[start..]));
            let cut =
                is_open.position(|(record, replacement)| record.is_delete && replacement.is_none());
            // A delete whose insert goes with the tail must not be left behind.
            if let Some(cut) = cut {
                let mut replacements =
                    delete::replacements(&table.target, &staged.records).into_iter();
                tail.records = staged.records.split_off(start + cut);
                staged.records.retain(|_| replacements.next().flatten().is_none());
            }
        }
        // Without the table's columns, keys cannot be compared, so only the last delete is kept back.
        let is_delete = |(input, row): &mut Tuple| {
            Row(row).get(self.database.spec.input_fields[*input].len()) == Ok("delete")
        };
        tail.tuples
            .extend((staged.tuples.len() > 1).then(|| staged.tuples.pop_if(is_delete)).flatten());
        tail.bytes = tail
            .records
            .iter()
            .map(Record::bytes)
            .chain(tail.tuples.iter().map(|it| it.1.len()))
            .sum();
        tail
    }

    fn staged_bytes(staged: &Rows) -> usize {
        staged.bytes
    }

    fn to_committable(&self, staged: &Rows, sequence: i64) -> Vec<u8> {
        let writer = self.writer.as_deref().unwrap_or_default();
        match self.database.table().filter(|_| staged.tuples.is_empty()) {
            Some(table) => Committable::encode(writer, sequence, &table.target, &staged.records),
            None => StagedTuples::encode(writer, sequence, &self.database.spec, &staged.tuples),
        }
    }

    fn on_taken(&mut self, staged: Rows, sequence: i64) {
        let committed = self.database.committed.load(Relaxed);
        self.uncommitted.retain(|(sequence, _)| *sequence > committed);
        self.uncommitted.push_back((sequence, staged));
        while self.uncommitted.iter().map(|(_, rows)| rows.bytes).sum::<usize>() > REMEMBERED_BYTES
        {
            self.uncommitted.pop_front();
        }
    }

    fn committer(&self) -> PostgresCommitter {
        let (database, commit_table) = (self.database.clone(), self.commit_table.clone());
        PostgresCommitter::new(database, commit_table, self.writer.clone(), self.has_peers)
    }
}

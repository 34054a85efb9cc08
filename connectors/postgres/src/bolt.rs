//! One task of the bolt.
//!
//! Under `exactly-once` it holds its inputs until the flush before a snapshot, and tries them there
//! in a transaction that it rolls back. So as a rule a row is judged as its commit will judge it,
//! while its dead letter can still hold the tuple and be replayed.

use std::collections::VecDeque;
use std::mem;

use bytes::Bytes;
use gale_operator::{Bolt, Committer, Fault, Inputs, Output, Refusals, async_trait};
use gale_tuple::Value;
use gale_tuple::abi::{Action, InputId, Setup};

use super::insert::{self, Refused};
use super::ledger::Ledger;
use super::piece::{Piece, Record};
use super::server::Server;
use super::session::Session;
use super::table::{Table, Wanted};

/// How much of its uncommitted output a task remembers, to try new rows after.
const REMEMBERED_BYTES: usize = 64 << 20;

pub struct Postgres {
    server: Server,
    wanted: Wanted,
    ledger: Ledger,
    /// Taken out for each use, and put back only after one that went well.
    session: Option<Session>,
    table: Option<Table>,
    /// Whether other tasks may upsert the same keys.
    has_peers: bool,
    /// The rows that have yet to be written or tried, and their inputs.
    rows: Vec<Record>,
    ids: Vec<InputId>,
    /// Present under `exactly-once`.
    staging: Option<Staging>,
    refusals: Refusals,
}

#[derive(Default)]
struct Staging {
    writer: String,
    sequence: i64,
    /// The rows that passed their trial since the last piece.
    records: Vec<Record>,
    bytes: usize,
    /// Its latest pieces, and their sizes.
    uncommitted: VecDeque<(Piece, usize)>,
    /// Whether the table of markers has been seen on the present connection.
    has_ledger: bool,
}

impl Postgres {
    pub fn new(server: Server, wanted: Wanted, setup: &Setup, stages: bool) -> Self {
        let writer = gale_connector::unique_name();
        Self {
            server,
            wanted,
            ledger: Ledger { topology: setup.topology.clone(), component: setup.component.clone() },
            session: None,
            table: None,
            has_peers: setup.tasks > 1,
            rows: Vec::new(),
            ids: Vec::new(),
            staging: stages.then(|| Staging { writer, ..Staging::default() }),
            refusals: Refusals::default(),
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
        self.table = Some(self.wanted.find(&session).await?);
        self.staging.iter_mut().for_each(|staging| staging.has_ledger = false);
        Ok(session)
    }

    async fn take_session_to_commit(&mut self) -> Result<Session, Fault> {
        let session = self.take_session().await?;
        if self.staging.as_ref().is_some_and(|staging| !staging.has_ledger) {
            Ledger::prepare(&session, &self.table()?.target).await?;
            self.staging.iter_mut().for_each(|staging| staging.has_ledger = true);
        }
        Ok(session)
    }

    /// Hands the refused rows to the engine, and the others back to it to be committed later.
    fn hand_back(&mut self, mut piece: Piece, refused: Refused) {
        let (target, mut refused) = (&piece.target, refused.into_iter().peekable());
        for (index, record) in mem::take(&mut piece.records).into_iter().enumerate() {
            let Some((_, error)) = refused.next_if(|(at, _)| *at == index) else {
                piece.records.push(record);
                continue;
            };
            let cells = target.shapes[record.shape].iter().cloned().zip(record.cells);
            self.refusals.records.push(gale_operator::Refused {
                destination: format!("{}.{}", target.schema, target.table),
                error,
                raw: serde_json::Value::from_iter(cells.clone()).to_string().into(),
                parts: cells.map(|(column, cell)| (column, Value::from(cell))).collect(),
            });
        }
        self.refusals.rest = Some(piece.encode());
    }

    fn table(&self) -> Result<&Table, Fault> {
        self.table.as_ref().ok_or_else(|| Fault::Retry("it has yet to reach PostgreSQL".into()))
    }

    /// Tasks that lock keys in one order cannot deadlock. A key's own rows keep theirs.
    fn sort_rows(&mut self) {
        let Some(Table { target, .. }) = &self.table else { return };
        if self.has_peers && !target.key.is_empty() {
            let mut all: Vec<_> = self.rows.drain(..).zip(self.ids.drain(..)).collect();
            all.sort_by_cached_key(|(row, _)| target.key_of(row).map(|key| key.join("\0")));
            (self.rows, self.ids) = all.into_iter().unzip();
        }
    }

    /// For good, or as a trial if it stages.
    async fn write_rows(&mut self) -> Result<Refused, Fault> {
        if self.rows.is_empty() {
            return Ok(Refused::new());
        }
        let session = self.take_session().await?;
        self.sort_rows();
        let target = &self.table()?.target;
        session.begin().await?;
        if let Some(Staging { uncommitted, records, .. }) = &self.staging {
            let earlier = uncommitted.iter().map(|(piece, _)| &piece.records).chain([records]);
            for records in earlier.filter(|records| !records.is_empty()) {
                insert::write(&session, target, records).await?;
            }
        }
        let refused = insert::write(&session, target, &self.rows).await?;
        session.run(if self.staging.is_some() { "ROLLBACK" } else { "COMMIT" }).await?;
        self.session = Some(session);
        Ok(refused)
    }
}

#[async_trait]
impl Bolt for Postgres {
    async fn process(&mut self, inputs: &Inputs<'_>, out: &mut Output) -> Result<(), Fault> {
        if self.table.is_none() {
            self.connect().await?;
        }
        let mut actions = Vec::new();
        for (id, input, row) in inputs.iter() {
            match self.table()?.record(input, row) {
                Ok(record) => {
                    self.rows.push(record);
                    self.ids.push(id);
                    actions.extend(self.staging.is_some().then_some(Action::Hold(id)));
                }
                Err(cause) => actions.push(Action::Reject(id, cause.into())),
            }
        }
        if self.staging.is_none() {
            let (refused, ids) = (self.write_rows().await, mem::take(&mut self.ids));
            self.rows.clear();
            let reject = |(index, cause): (usize, String)| Action::Reject(ids[index], cause.into());
            actions.extend(refused?.into_iter().map(reject));
        }
        out.actions.append(&mut actions);
        Ok(())
    }

    async fn flush(&mut self, out: &mut Output) -> Result<(), Fault> {
        let mut refused = self.write_rows().await?.into_iter().peekable();
        let Some(staging) = &mut self.staging else { return Ok(()) };
        let tried = mem::take(&mut self.rows).into_iter().zip(mem::take(&mut self.ids));
        for (index, (record, id)) in tried.enumerate() {
            if let Some((_, cause)) = refused.next_if(|(at, _)| *at == index) {
                out.actions.push(Action::Reject(id, cause.into()));
            } else {
                out.actions.push(Action::Ack(id));
                staging.bytes += record.bytes();
                staging.records.push(record);
            }
        }
        Ok(())
    }

    fn waits_on_outside(&self) -> bool {
        true
    }

    fn committer(&mut self) -> Option<&mut dyn Committer> {
        Some(self)
    }
}

#[async_trait]
impl Committer for Postgres {
    fn staged_bytes(&self) -> usize {
        self.staging.as_ref().map_or(0, |staging| staging.bytes)
    }

    fn take_staged(&mut self) -> Vec<u8> {
        let Some((staging, table)) = self.staging.as_mut().zip(self.table.as_ref()) else {
            return Vec::new();
        };
        staging.sequence += 1;
        let piece = Piece {
            writer: staging.writer.clone(),
            sequence: staging.sequence,
            target: table.target.clone(),
            records: mem::take(&mut staging.records),
        };
        let encoded = piece.encode();
        staging.uncommitted.push_back((piece, mem::take(&mut staging.bytes)));
        while staging.uncommitted.iter().map(|(_, bytes)| bytes).sum::<usize>() > REMEMBERED_BYTES {
            staging.uncommitted.pop_front();
        }
        encoded
    }

    async fn prepare_to_commit(&mut self) -> Result<(), Fault> {
        if self.staging.as_ref().is_some_and(|staging| !staging.has_ledger) {
            self.session = Some(self.take_session_to_commit().await?);
        }
        Ok(())
    }

    async fn commit(&mut self, staged: Bytes) -> Result<(), Fault> {
        let piece = Piece::decode(&staged).map_err(Fault::Fatal)?;
        let is_own = self.staging.as_ref().is_some_and(|staging| staging.writer == piece.writer);
        let session = self.take_session_to_commit().await?;
        session.begin().await?;
        if self.ledger.claim(&session, &piece).await? {
            let refused = insert::write(&session, &piece.target, &piece.records).await?;
            if !refused.is_empty() {
                session.run("ROLLBACK").await?;
                self.session = Some(session);
                self.hand_back(piece, refused);
                return Ok(());
            }
            if is_own && piece.sequence == 1 {
                self.ledger.prune(&session, &piece.target).await?;
            }
        }
        session.run("COMMIT").await?;
        self.session = Some(session);
        if let Some(staging) = self.staging.as_mut().filter(|_| is_own) {
            staging.uncommitted.retain(|(later, _)| later.sequence > piece.sequence);
        }
        Ok(())
    }

    fn refusals(&mut self) -> Option<&mut Refusals> {
        Some(&mut self.refusals)
    }
}

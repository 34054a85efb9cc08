//! Reads snapshots and then changes, beside the spout's task, from one position until there is a fault.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gale_operator::Fault;
use gale_operator::changes::log;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior};

use super::catalog::{self, Table};
use super::log_writer::{Chunk, LogWriter};
use super::pgoutput::Decoder;
use super::position::Position;
use super::probe::{self, Probe};
use super::replication::{Message, Replication};
use super::{Source, slot, snapshot};

/// A server that decodes a large transaction may be silent for half of its `wal_sender_timeout`.
const SILENCE: Duration = Duration::from_secs(120);

/// What the task and its reader both use.
#[derive(Default)]
pub struct Shared {
    /// The position of the last complete checkpoint, or 0.
    pub confirmed: AtomicI64,
    /// How much log the slot holds back, or a negative number if that is not known.
    pub retained_bytes: AtomicI64,
}

pub struct Chunks(pub mpsc::Sender<Result<Chunk, Fault>>);

impl Chunks {
    /// The task ends its reader when it ends itself, so a chunk that nobody takes needs no answer.
    pub async fn send(&self, chunk: Chunk) {
        self.0.send(Ok(chunk)).await.ok();
    }
}

pub async fn run(source: Source, saved: Option<Position>, shared: Arc<Shared>, chunks: Chunks) {
    let Err(fault) = read(source, saved, &shared, &chunks).await;
    chunks.0.send(Err(fault)).await.ok();
}

async fn read(
    mut source: Source,
    saved: Option<Position>,
    shared: &Shared,
    chunks: &Chunks,
) -> Result<Infallible, Fault> {
    let (session, tables) = catalog::connect_and_check(&mut source).await?;
    let position = slot::prepare(&session, &source, &tables, saved).await?;
    let (name, (probed, probes)) = (position.slot.clone(), watch::channel(None));
    let mut writer = LogWriter::new(position, source.time_field.clone());
    chunks.send(writer.take()).await;
    let reading = async {
        let unread = Vec::from_iter(
            tables.iter().filter(|it| !writer.position.tables.contains_key(&it.wanted.name)),
        );
        if !unread.is_empty() {
            snapshot::read(&session, &unread, &mut writer, chunks).await?;
        }
        drop(session);
        let names = (&*name, slot::publication_of(&source, &name));
        let connection = Replication::start(&source.server, names, writer.position.lsn).await?;
        Follower { connection, decoder: Decoder::new(&tables), writer, shared, chunks }
            .run(&tables, probes)
            .await
    };
    tokio::select! {
        result = reading => result,
        result = probe::run(source.clone(), (&name, &tables), probed, shared) => result,
    }
}

struct Follower<'a> {
    connection: Replication,
    decoder: Decoder<'a>,
    writer: LogWriter,
    shared: &'a Shared,
    chunks: &'a Chunks,
}

impl Follower<'_> {
    async fn run(
        mut self,
        tables: &[Table],
        probes: watch::Receiver<Option<Probe>>,
    ) -> Result<Infallible, Fault> {
        let (mut reports, mut awaited) = (tokio::time::interval(probe::INTERVAL), None::<Probe>);
        reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut heard, mut sent) = (Instant::now(), self.writer.position.lsn);
        loop {
            let is_tick = tokio::select! {
                biased;
                _ = reports.tick() => true,
                filled = self.connection.fill() => filled.map(|()| false)?,
            };
            if !is_tick {
                self.decode_all().await?;
                heard = Instant::now();
            } else if heard.elapsed() > SILENCE {
                return Err(Fault::Retry(format!("PostgreSQL has sent nothing for {SILENCE:?}")));
            } else {
                awaited = awaited.or(*probes.borrow());
                self.report().await?;
            }
            let is_reached = |it: &mut Probe| {
                it.lsn <= self.writer.position.lsn && !self.decoder.is_in_transaction()
            };
            if let Some(Probe { time, .. }) =
                awaited.take_if(is_reached).filter(|_| self.writer.has_commit_time())
            {
                self.writer.note_time(time);
                tables
                    .iter()
                    .take(1)
                    .for_each(|table| self.writer.signal(table, log::HEARTBEAT, &[]));
            }
            if self.writer.has_rows() || (is_tick && sent != self.writer.position.lsn) {
                sent = self.writer.position.lsn;
                self.send().await?;
            }
        }
    }

    async fn decode_all(&mut self) -> Result<(), Fault> {
        while let Some(message) = self.connection.take()? {
            match message {
                Message::Change(bytes) => {
                    if let Err(fault) = self.decoder.decode(&bytes, &mut self.writer) {
                        self.decoder.outdated.into_iter().for_each(|it| {
                            drop(self.writer.position.tables.remove(&it.wanted.name))
                        });
                        return self.send().await.and(Err(fault));
                    }
                }

                Message::Keepalive(lsn) if !self.decoder.is_in_transaction() => {
                    self.writer.position.lsn = self.writer.position.lsn.max(lsn);
                }
                Message::Keepalive(_) => {}
            }
            if self.writer.is_full() {
                self.send().await?;
            }
        }
        Ok(())
    }

    async fn report(&mut self) -> Result<(), Fault> {
        // A checkpoint from before a database went back in time is ahead of its log.
        let (received, confirmed) = (self.writer.position.lsn, self.shared.confirmed.load(Relaxed));
        self.connection.report(received, if confirmed <= received { confirmed } else { 0 }).await
    }

    /// The server ends a connection that it does not hear from, however long the topology holds this back.
    async fn send(&mut self) -> Result<(), Fault> {
        loop {
            match tokio::time::timeout(4 * probe::INTERVAL, self.chunks.0.reserve()).await {
                Ok(room) => {
                    room.into_iter().for_each(|room| room.send(Ok(self.writer.take())));
                    return Ok(());
                }
                Err(_) => self.report().await?,
            }
        }
    }
}

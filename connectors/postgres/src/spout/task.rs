//! The spout's task, and the one that drops its slot when its topology is removed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gale_operator::{CaughtUp, Fault, Next, Output, Positions, Safety, Spout, async_trait};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::log_writer::Chunk;
use super::position::Position;
use super::reader::{self, Chunks, Shared};
use super::{Source, slot};

const QUEUED_CHUNKS: usize = 8;

/// How long a slot may still be in use after its topology has stopped.
const RELEASE_TIME: Duration = Duration::from_secs(5);

type Received = mpsc::Receiver<Result<Chunk, Fault>>;

pub struct PostgresSpout {
    source: Source,
    position: Option<Position>,
    shared: Arc<Shared>,
    /// Dropping the set ends the reader.
    reader: Option<(JoinSet<()>, Received)>,
    received: Option<Result<Chunk, Fault>>,
}

impl PostgresSpout {
    pub fn new(source: Source) -> Self {
        let shared = Arc::new(Shared { retained_bytes: (-1).into(), ..Shared::default() });
        Self { source, position: None, shared, reader: None, received: None }
    }

    fn chunks(&mut self) -> &mut Received {
        let (_, chunks) = self.reader.get_or_insert_with(|| {
            let (mut reader, (sender, chunks)) = (JoinSet::new(), mpsc::channel(QUEUED_CHUNKS));
            reader.spawn(reader::run(
                self.source.clone(),
                self.position.clone(),
                self.shared.clone(),
                Chunks(sender),
            ));
            (reader, chunks)
        });
        chunks
    }
}

#[async_trait]
impl Spout for PostgresSpout {
    fn check(&self, saved: &Positions) -> Result<(), Fault> {
        Position::restore(saved).map(drop)
    }

    async fn check_rewind(&mut self, target: &Positions, present: &Positions) -> Result<(), Fault> {
        let [target, present] =
            [target, present].map(|it| Position::restore(it).map(|it| it.map(|it| it.lsn)));
        match (target?, present?) {
            (Some(target), Some(present)) if target < present && !self.source.snapshots_after_loss => Err(Fault::Fatal(
                "PostgreSQL no longer has the changes since then; with `on_lost_slot: snapshot` it would read the tables again".into(),
            )),
            _ => Ok(()),
        }
    }

    async fn start(&mut self, saved: &Positions) -> Result<(), Fault> {
        Position::restore(saved).map(|position| self.position = position)
    }

    fn positions(&self) -> Positions {
        self.position.as_ref().map(Position::save).unwrap_or_default()
    }

    fn retained_bytes(&self) -> Option<u64> {
        self.shared.retained_bytes.load(Relaxed).try_into().ok()
    }

    fn wants_confirmed(&self) -> bool {
        true
    }

    async fn confirm(&mut self, positions: &Positions, _: Safety) {
        if let Ok(Some(position)) = Position::restore(positions) {
            self.shared.confirmed.store(position.lsn, Relaxed);
        }
    }

    fn caught_up(&self, _: &str) -> CaughtUp {
        let has_all =
            self.position.as_ref().is_some_and(|it| it.tables.len() == self.source.tables.len());
        if has_all { CaughtUp::WhenIdle } else { CaughtUp::No }
    }

    async fn next(&mut self, _: usize, out: &mut Output) -> Result<Next, Fault> {
        match self.received.take().or_else(|| self.chunks().try_recv().ok()) {
            None => Ok(Next::Idle),
            Some(Ok(Chunk { output, position })) => {
                (*out, self.position) = (output, Some(position));
                Ok(Next::More)
            }
            Some(Err(fault)) => {
                self.reader = None;
                Err(fault)
            }
        }
    }

    async fn ready(&mut self) {
        if self.received.is_none() {
            let stopped = || {
                Err(Fault::Fatal(
                    "a fault in Gale itself: the reader of changes has stopped".into(),
                ))
            };
            self.received = Some(self.chunks().recv().await.unwrap_or_else(stopped));
        }
    }
}

pub struct Release {
    source: Source,
    name: String,
    since: Instant,
}

impl Release {
    pub fn new(source: Source) -> Self {
        Self { name: String::new(), source, since: Instant::now() }
    }
}

#[async_trait]
impl Spout for Release {
    async fn start(&mut self, saved: &Positions) -> Result<(), Fault> {
        self.name = slot::name_of(&self.source, Position::restore(saved)?.as_ref()).into();
        Ok(())
    }

    async fn next(&mut self, _: usize, _: &mut Output) -> Result<Next, Fault> {
        let released = async {
            slot::release(&self.source.server.connect().await?, &self.source, &self.name).await
        };
        match released.await {
            Ok(()) => Ok(Next::Ended),
            Err(Fault::Retry(cause)) if self.since.elapsed() < RELEASE_TIME => {
                Err(Fault::Retry(cause))
            }
            Err(fault) => Err(Fault::Fatal(format!(
                "cannot drop the replication slot: {fault}. By hand, that is `SELECT pg_drop_replication_slot('{0}'); DROP PUBLICATION {0};`",
                self.name
            ))),
        }
    }

    async fn ready(&mut self) {}
}

//! The dead-letter queue: stores and deletes letters, and keeps each topology's counts and cap in
//! step with storage.

use std::sync::Arc;
use std::time::Duration;

use gale_proto::{Batches, DeadLetterBatch};
use gale_storage::{Storage, StorageError};
use gale_tuple::Reader;
use tokio::time::sleep;
use tonic::{Result, Status};

use crate::cluster::Cluster;
use crate::error::storage_status;
use crate::leader::LeaderTerm;
use crate::settings::Settings;

const INTERVAL: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(5);

/// The dead letters of all topologies, as the leader manages them.
pub struct DeadLetterQueue<'a> {
    term: &'a Arc<LeaderTerm>,
    storage: &'a Storage,
    /// The bytes of dead letters at which a topology pauses.
    cap: u64,
}

impl<'a> DeadLetterQueue<'a> {
    pub fn new(term: &'a Arc<LeaderTerm>, settings: &'a Settings) -> Self {
        Self { term, storage: &settings.storage, cap: settings.max_parked }
    }

    pub async fn add(&self, letters: DeadLetterBatch) -> Result<()> {
        let (name, cap) = (&letters.topology, self.cap);
        let is_replaying = self
            .term
            .inspect(|it| it.topology(name).map(|it| it.open_replay().is_some()))
            .await??;
        // Letters that are on their way when the spouts pause are still accepted past the cap. This
        // hard limit stops bolts that make letters without input, and leaves room for a replay in
        // which every letter fails again.
        if self.add_usage(name, 0).await? / if is_replaying { 5 } else { 2 } >= cap {
            return Err(Status::unavailable("they are far past their cap"));
        }
        let bytes = self.storage.put_dead_letters(&letters).await.map_err(storage_status)?;
        self.add_usage(name, bytes).await.map(drop)
    }

    pub async fn delete(&self, Batches { topology, batches }: Batches) -> Result<()> {
        if self
            .term
            .inspect(|it| it.topology(&topology).map(|it| it.open_replay().is_some()))
            .await??
        {
            return Err(Status::failed_precondition(format!(
                "`{topology}` is replaying its dead letters"
            )));
        }
        let mut count = 0;
        let deleted = async {
            for batch in batches {
                let letters = match self.storage.get_dead_letters(&topology, &batch).await {
                    Err(StorageError::Missing(_)) => continue,
                    letters => letters?,
                };
                self.storage.delete_batch(&topology, &batch).await?;
                let mut rows = Reader::new(&letters.rows);
                count += std::iter::from_fn(|| rows.skip().ok()).count() as u64;
            }
            Ok(())
        };
        let deleted = deleted.await.map_err(storage_status);
        self.term.dead_letter_bytes.lock().await.remove(&topology);
        let note = move |cluster: &mut Cluster| {
            cluster.save_progress();
            cluster.topology_mut(&topology).map(|it| it.note_letters_removed(count))
        };
        self.term.decide(note).await??;
        deleted
    }

    /// Deletes the letters of replays that have ended, and resumes topologies whose letters are
    /// under the cap again. It never returns.
    pub async fn maintain(&self) {
        loop {
            sleep(INTERVAL).await;
            let due = self.term.inspect(|cluster| {
                let all = cluster.lifecycles().map(|(name, it)| {
                    (
                        name,
                        it.ended_replay(),
                        it.record().dead_letter_cap.is_some() && !it.has_ended(),
                    )
                });
                let due = all.filter(|(_, replay, is_full)| replay.is_some() || *is_full);
                Vec::from_iter(due.map(|(name, replay, _)| (name.clone(), replay.map(|it| it.id))))
            });
            for (name, replay) in due.await.unwrap_or_default() {
                if let Err(status) = self.maintain_topology(name.clone(), replay).await {
                    tracing::warn!(
                        task = &*name,
                        "cannot see to its dead letters: {}",
                        status.message()
                    );
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn maintain_topology(&self, name: String, ended_replay: Option<u64>) -> Result<()> {
        if let Some(id) = ended_replay {
            self.storage.end_replay(&name, id).await.map_err(storage_status)?;
            self.term.dead_letter_bytes.lock().await.remove(&name);
        }
        self.add_usage(&name, 0).await?;
        let close =
            move |cluster: &mut Cluster| cluster.topology_mut(&name).map(|it| it.close_replay());
        if ended_replay.is_some() { Ok(self.term.decide(close).await??) } else { Ok(()) }
    }

    /// Adds `bytes` to what the topology's letters take, and pauses or resumes the topology by the
    /// total. Returns the total.
    async fn add_usage(&self, name: &str, bytes: u64) -> Result<u64> {
        let (mut usage, cap) = (self.term.dead_letter_bytes.lock().await, self.cap);
        let total = match usage.get(name) {
            Some(known) => known + bytes,
            None => self.storage.dead_letter_bytes(name).await.map_err(storage_status)?,
        };
        let (name, reached) = (name.to_owned(), (total >= cap).then_some(cap));
        usage.insert(name.clone(), total);
        self.term
            .decide(move |it| it.topology_mut(&name).map(|it| it.set_dead_letter_cap(reached)))
            .await??;
        Ok(total)
    }
}

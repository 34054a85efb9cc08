//! The part of `exactly-once` that needs storage: restoring a bolt task, writing its snapshots and
//! committing its output.

pub mod blob_store;
mod chain;
mod files;
mod state;

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use gale_operator::{Bolt, Fault, OpenContext, Refusals};
use gale_proto::{Blob, BlobName, BoltCheckpoint, Checkpoint, Snapshot, Staged};
use gale_state::{StateError, TaskState};
use tokio::task::JoinSet;

pub use self::blob_store::BlobStore;
use self::state::StateSaver;
use crate::error::TaskError;
use crate::flow::{Committed, Uncommitted};
use crate::status::SharedStatus;

/// Staged output beyond this size is moved from memory to storage, where it waits for its commit.
const STAGED_BYTES: usize = 8 << 20;

/// With this much output uncommitted, a task takes no more input until a checkpoint is under way.
const UNCOMMITTED_BYTES: usize = 1 << 30;

/// What a task is given at the start of an epoch under `exactly-once`.
#[derive(Clone)]
pub struct CheckpointContext {
    pub blob_store: Arc<BlobStore>,
    /// The checkpoint that the epoch starts from.
    pub checkpoint: Arc<Checkpoint>,
}

/// Restores one bolt task from a checkpoint, writes its snapshots, and commits its staged output.
pub struct Checkpointer {
    blob_store: Arc<BlobStore>,
    status: SharedStatus,
    component: String,
    task: u32,
    saver: Option<StateSaver>,
    uncommitted: VecDeque<StagedOutput>,
    uploads: JoinSet<Result<(), StateError>>,
}

/// A piece of staged output.
struct StagedOutput {
    checkpoint: u64,
    blob: String,
    bytes: usize,
    /// The output itself, if it is still in memory.
    staged: Option<Bytes>,
}

impl Checkpointer {
    /// Loads the task's share of the checkpoint.
    pub async fn restore(
        CheckpointContext { blob_store, checkpoint }: CheckpointContext,
        opening: &OpenContext,
        status: SharedStatus,
    ) -> Result<Self, TaskError> {
        let (component, task, tasks) =
            (opening.setup.component.clone(), opening.setup.task, opening.setup.tasks);
        let saved = checkpoint.bolts.get(&component).cloned().unwrap_or_default();
        // The staged output of a task that no longer exists goes to one of the remaining tasks.
        let staged = saved.staged.into_iter().filter(|it| it.task % tasks.max(1) == task);
        let uncommitted = staged.map(|it| StagedOutput {
            checkpoint: checkpoint.id,
            blob: it.blob,
            bytes: 0,
            staged: None,
        });
        let (uncommitted, uploads) = (uncommitted.collect(), JoinSet::new());
        let saver = match opening.state.as_ref().map(|it| it.state.clone()) {
            Some(it) => {
                Some(StateSaver::restore(it, task, saved.parts, &blob_store, &status).await?)
            }
            None => None,
        };
        Ok(Self { blob_store, status, component, task, saver, uncommitted, uploads })
    }

    pub fn state(&self) -> Option<&TaskState> {
        self.saver.as_ref().map(|saver| &saver.state)
    }

    /// Spills state if there is too much in memory. Fails if the state or an upload has met an error.
    pub fn keep_within_budget(&mut self) -> Result<(), StateError> {
        while let Some(upload) = self.uploads.try_join_next() {
            upload.unwrap_or(Ok(()))?;
        }
        self.saver.as_ref().map_or(Ok(()), StateSaver::keep_within_budget)
    }

    /// Returns only if an upload finds that a local file is damaged. This is cancel safe.
    pub async fn upload_failure(&mut self) -> StateError {
        while let Some(upload) = self.uploads.join_next().await {
            if let Ok(Err(error)) = upload {
                return error;
            }
        }
        std::future::pending().await
    }

    pub fn uncommitted(&self, bolt: &mut dyn Bolt) -> Uncommitted {
        let has_any = staged_bytes(bolt) > 0 || !self.uncommitted.is_empty();
        Uncommitted {
            is_capped: self.uncommitted.iter().map(|it| it.bytes).sum::<usize>()
                >= UNCOMMITTED_BYTES,
            may_be_refused: has_any && bolt.committer().is_some_and(|it| it.refusals().is_some()),
        }
    }

    /// Moves the bolt's staged output to storage if the output is large. `next` names the
    /// checkpoint that will cover the output.
    pub async fn spill(&mut self, bolt: &mut dyn Bolt, next: BlobName) {
        if staged_bytes(bolt) >= STAGED_BYTES
            && let Some(blob) = self.stage(bolt, next)
        {
            self.blob_store.put(blob, &self.status).await;
            self.uncommitted.back_mut().into_iter().for_each(|it| it.staged = None);
        }
    }

    /// Copies the changed state at once, and writes the copy while the task goes on. The task's
    /// status gets the snapshot when every blob is in storage. `tasks` is how many the topology has.
    pub fn snapshot(
        &mut self,
        bolt: &mut dyn Bolt,
        mut snapshot: Snapshot,
        saved: BoltCheckpoint,
        tasks: usize,
    ) -> Result<(), StateError> {
        let name = BlobName { epoch: snapshot.epoch, checkpoint: snapshot.id, random: 0 };
        let output = self.stage(bolt, name);
        if let Some(timed) = bolt.timed_state() {
            timed.save();
        }
        let (parts, state) =
            self.saver.as_mut().map(|saver| saver.snapshot(name, tasks)).transpose()?.unzip();
        let staged =
            self.uncommitted.iter().map(|it| Staged { blob: it.blob.clone(), task: self.task });
        let (parts, staged) = (parts.unwrap_or_default(), staged.collect());
        snapshot.bolts.insert(self.component.clone(), BoltCheckpoint { parts, staged, ..saved });

        let (blob_store, status) = (self.blob_store.clone(), self.status.clone());
        status.note_storing();
        self.uploads.spawn(async move {
            if let Some(blob) = output {
                blob_store.put(blob, &status).await;
            }
            if let Some(state) = state {
                state.send(&blob_store, &status).await?;
            }
            status.publish_snapshot(snapshot);
            Ok(())
        });
        Ok(())
    }

    /// Commits the output that checkpoints up to `complete` cover. After `Retry`, the next call
    /// goes on from the piece that failed. A call stops after a piece with refusals, so that only
    /// one piece's dead letters are in memory.
    pub async fn commit(
        &mut self,
        bolt: &mut dyn Bolt,
        complete: u64,
        next: BlobName,
        done: &mut Committed,
    ) -> Result<(), Fault> {
        let result = self.try_commit(bolt, complete, next, done).await;
        let trouble = match &result {
            Err(Fault::Retry(cause)) => Some(format!("cannot commit output yet: {cause:.500}")),
            _ => None,
        };
        self.status.set_trouble(trouble);
        result
    }

    async fn try_commit(
        &mut self,
        bolt: &mut dyn Bolt,
        complete: u64,
        next: BlobName,
        done: &mut Committed,
    ) -> Result<(), Fault> {
        let Some(sink) = bolt.committer() else {
            self.uncommitted.retain(|it| it.checkpoint > complete);
            return Ok(());
        };
        sink.prepare_to_commit().await?;
        while let Some(pending) = self.uncommitted.front().filter(|it| it.checkpoint <= complete) {
            let staged = match &pending.staged {
                Some(staged) => staged.clone(),
                None => {
                    self.blob_store
                        .get(&pending.blob, &self.status)
                        .await
                        .map_err(Fault::Fatal)?
                        .staged
                }
            };
            let result = sink.commit(staged).await;
            let Refusals { records, rest } =
                sink.refusals().map(std::mem::take).unwrap_or_default();
            done.refused = records;
            result?;
            self.uncommitted.pop_front();
            if let Some(rest) = rest {
                let (staged, name) = (Bytes::from(rest), unique(next));
                self.uncommitted.push_front(StagedOutput {
                    checkpoint: next.checkpoint,
                    blob: name.clone(),
                    bytes: staged.len(),
                    staged: Some(staged.clone()),
                });
                self.blob_store.put(Blob { name, staged, ..Blob::default() }, &self.status).await;
                done.awaits_checkpoint = true;
            } else if !done.refused.is_empty() {
                done.has_more = true;
                break;
            }
        }
        Ok(())
    }

    fn stage(&mut self, bolt: &mut dyn Bolt, name: BlobName) -> Option<Blob> {
        let sink = bolt.committer().filter(|sink| sink.staged_bytes() > 0)?;
        let (staged, blob) = (Bytes::from(sink.take_staged()), unique(name));
        let (checkpoint, bytes) = (name.checkpoint, staged.len());
        self.uncommitted.push_back(StagedOutput {
            checkpoint,
            blob: blob.clone(),
            bytes,
            staged: Some(staged.clone()),
        });
        Some(Blob { name: blob, staged, ..Blob::default() })
    }
}

fn staged_bytes(bolt: &mut dyn Bolt) -> usize {
    bolt.committer().map_or(0, |sink| sink.staged_bytes())
}

fn unique(name: BlobName) -> String {
    BlobName { random: fastrand::u64(..), ..name }.to_string()
}

//! The part of `exactly-once` that needs storage: restoring a bolt task, writing its snapshots and
//! committing its output.

pub mod blob_store;
mod chain;
mod feedback;
mod files;
mod loader;
mod mover;
mod output;
mod state;

use std::sync::Arc;

use gale_operator::{Bolt, OpenContext, Restored, StateSchema};
use gale_proto::{BlobName, BoltCheckpoint, Checkpoint, Snapshot};
use gale_state::{StateError, TaskState};
use tokio::task::JoinSet;

pub use self::blob_store::BlobStore;
pub use self::feedback::{FeedbackUploads, load_feedback};
use self::loader::StateLoader;
pub use self::mover::{Move, StateMover};
pub use self::output::OutputLimits;
use self::output::StagedOutput;
use self::state::StateSaver;
use crate::blocking;
use crate::error::TaskError;
use crate::status::SharedStatus;

/// What a task is given at the start of an epoch under `exactly-once`.
#[derive(Clone)]
pub struct CheckpointContext {
    pub blob_store: Arc<BlobStore>,
    /// The checkpoint that the epoch starts from.
    pub checkpoint: Arc<Checkpoint>,
    pub limits: OutputLimits,
}

/// Restores one bolt task from a checkpoint, writes its snapshots, and commits its staged output.
pub struct Checkpointer {
    blob_store: Arc<BlobStore>,
    status: SharedStatus,
    component: String,
    saver: Option<StateSaver>,
    pub output: StagedOutput,
    uploads: JoinSet<Result<(), StateError>>,
}

impl Checkpointer {
    /// Loads the task's share of the checkpoint, apart from what its `mover` has loaded already.
    pub async fn restore(
        context: CheckpointContext,
        opening: &OpenContext,
        bolt: &mut dyn Bolt,
        mover: Option<StateMover>,
        status: SharedStatus,
    ) -> Result<Self, TaskError> {
        let output = StagedOutput::restore(&context, &opening.setup, bolt, status.clone());
        let CheckpointContext { blob_store, checkpoint, .. } = context;
        let (component, task) = (opening.setup.component.clone(), opening.setup.task);
        let mut loader = match mover {
            Some(mover) => Some(mover.finish().await?),
            None => opening.state.as_ref().map(|it| StateLoader::new(it.state.clone(), &component)),
        };
        if let Some(loader) = &mut loader {
            loader.load(&checkpoint, &blob_store, &status).await?;
        }
        if let Some(loader) = &loader {
            migrate(bolt, &component, &checkpoint, &loader.state)?;
        }
        let saver = loader.map(|loader| StateSaver::new(loader, task));
        Ok(Self { blob_store, status, component, saver, output, uploads: JoinSet::new() })
    }

    pub fn state(&self) -> Option<&TaskState> {
        self.saver.as_ref().map(|saver| &saver.state)
    }

    /// Spills state if there is too much in memory. Fails if the state or an upload has met an error.
    pub fn keep_within_budget(&mut self) -> Result<(), StateError> {
        while let Some(upload) = self.uploads.try_join_next() {
            upload.unwrap_or(Ok(()))?;
        }
        self.state().map_or(Ok(()), keep_within_budget)
    }

    /// Returns when a commit has ended, or fails if an upload finds that a local file is damaged.
    /// This is cancel safe.
    pub async fn next_event(&mut self) -> Result<(), StateError> {
        loop {
            tokio::select! {
                Some(upload) = self.uploads.join_next() => upload.unwrap_or(Ok(()))?,
                () = self.output.commit_ends() => return Ok(()),
            }
        }
    }

    /// Copies the changed state at once, and writes the copy while the task goes on. The task's
    /// status gets the snapshot when every blob is in storage. `tasks` is how many the topology has.
    pub fn snapshot(
        &mut self,
        bolt: &mut dyn Bolt,
        mut snapshot: Snapshot,
        (saved, feedback): (BoltCheckpoint, FeedbackUploads),
        tasks: usize,
    ) -> Result<(), StateError> {
        let name = BlobName { epoch: snapshot.epoch, checkpoint: snapshot.id, random: 0 };
        let (staged, output) = self.output.snapshot(bolt, name);
        if let Some(timed) = bolt.timed_state() {
            timed.save();
        }
        let (parts, state) = self
            .saver
            .as_mut()
            .map(|saver| saver.snapshot(name, tasks, snapshot.is_final))
            .transpose()?
            .unzip();
        let parts = parts.unwrap_or_default();
        let saved = BoltCheckpoint { parts, staged, feedback: feedback.parts.clone(), ..saved };
        snapshot.bolts.insert(self.component.clone(), saved);

        let (blob_store, status) = (self.blob_store.clone(), self.status.clone());
        status.note_storing();
        self.uploads.spawn(async move {
            for blob in output {
                blob_store.put(blob, &status).await;
            }
            if let Some(state) = state {
                state.send(&blob_store, &status).await?;
            }
            feedback.send(&blob_store, &status).await?;
            status.publish_snapshot(snapshot);
            Ok(())
        });
        Ok(())
    }
}

/// Lets a built-in bring its restored state in line with its present options and inputs.
fn migrate(
    bolt: &mut dyn Bolt,
    component: &str,
    checkpoint: &Checkpoint,
    state: &TaskState,
) -> Result<(), TaskError> {
    let saved = checkpoint.bolts.get(component).filter(|saved| !saved.schema.is_empty());
    let Some((timed, saved)) = bolt.timed_state().zip(saved) else { return Ok(()) };
    let damaged = || TaskError::Fatal("the schema of its saved state is damaged".into());
    let restored = Restored {
        schema: StateSchema::decode(&saved.schema).ok_or_else(damaged)?,
        event_time: saved.event_time.filter(|_| !saved.is_provisional),
        watermark: saved.watermark,
        wall_time: checkpoint.time as i64,
    };
    blocking::run(total_bytes(state), || timed.migrate(&restored))
        .map_err(|fault| TaskError::Fatal(format!("cannot migrate its state: {fault}")))?;
    Ok(keep_within_budget(state)?)
}

/// Spills state if the worker has too much in memory, and fails if `state` has met an error.
fn keep_within_budget(state: &TaskState) -> Result<(), StateError> {
    let mut state = state.lock();
    if state.recount() {
        blocking::run(state.backend().metrics().memory_bytes, || state.make_room());
    }
    state.check()
}

/// The size of the state, in memory and on disk.
pub fn total_bytes(state: &TaskState) -> u64 {
    let state = state.lock();
    state.bytes() + state.disk_bytes()
}

fn unique(name: BlobName) -> String {
    BlobName { random: fastrand::u64(..), ..name }.to_string()
}

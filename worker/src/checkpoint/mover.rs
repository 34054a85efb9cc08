//! Moves state to the tasks of the next plan while the old tasks still run.
//!
//! A new task loads the latest checkpoint, and then each later one, which takes less and less time. When
//! the old tasks stop, only their last changes are left to load.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use gale_operator::OpenContext;
use gale_proto::{Checkpoint, RestoreProgress};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::BlobStore;
use super::loader::StateLoader;
use crate::error::TaskError;
use crate::status::SharedStatus;

/// A task that loads a checkpoint in this time has caught up.
const QUICK_LOAD: Duration = Duration::from_millis(50);

/// A task that cannot catch up stops trying: when some loads have not been its quickest, after many
/// loads, or when no checkpoint comes. The change of plan may be the very cure for that.
const SLOWER_LOADS: u32 = 5;
const MOST_LOADS: u32 = 1000;
const CHECKPOINT_WAIT: Duration = Duration::from_secs(3);

/// The checkpoints of the running tasks, as they come, for all of a worker's new tasks.
#[derive(Clone)]
pub struct Move {
    blob_store: Arc<BlobStore>,
    latest: watch::Sender<Option<Arc<Checkpoint>>>,
    status: SharedStatus,
    is_catching_up: Arc<AtomicBool>,
}

/// Loads one new task's state, until it is told to finish. Dropping it ends the loading.
pub struct StateMover {
    loading: JoinSet<StateLoader>,
    caught_up: oneshot::Receiver<Result<(), TaskError>>,
    finish: oneshot::Sender<()>,
}

impl Move {
    pub fn new(blob_store: Arc<BlobStore>) -> Self {
        let (latest, status, is_catching_up) = Default::default();
        Self { blob_store, latest, status, is_catching_up }
    }

    pub fn follow(&self, checkpoint: Option<&Checkpoint>) {
        let known = self.latest.borrow().as_ref().map(|it| it.id);
        if let Some(checkpoint) = checkpoint.filter(|it| Some(it.id) > known) {
            self.latest.send_replace(Some(Arc::new(checkpoint.clone())));
        }
    }

    pub fn progress(&self) -> Option<RestoreProgress> {
        self.status.restore_progress()
    }

    /// Whether some task's state is large enough to need more than one load.
    pub fn is_catching_up(&self) -> bool {
        self.is_catching_up.load(Relaxed)
    }

    /// Begins to load a task's state, if it has state and there is a checkpoint.
    pub fn begin(&self, opening: &OpenContext) -> Option<StateMover> {
        let state = opening.state.as_ref().filter(|_| self.latest.borrow().is_some())?;
        let mut loader = StateLoader::new(state.state.clone(), &opening.setup.component);
        let ((has_caught_up, caught_up), (finish, mut is_finished)) =
            (oneshot::channel(), oneshot::channel());
        let (this, mut checkpoints) = (self.clone(), self.latest.subscribe());
        let loading = JoinSet::from_iter([async move {
            has_caught_up.send(this.catch_up(&mut loader, &mut checkpoints).await).ok();
            loop {
                tokio::select! {
                    biased;
                    _ = &mut is_finished => return loader,
                    // The task's own restore meets any failure that lasts.
                    Ok(()) = checkpoints.changed() => drop(this.load(&mut loader, &mut checkpoints).await),
                }
            }
        }]);
        Some(StateMover { loading, caught_up, finish })
    }

    async fn catch_up(
        &self,
        loader: &mut StateLoader,
        checkpoints: &mut watch::Receiver<Option<Arc<Checkpoint>>>,
    ) -> Result<(), TaskError> {
        let (mut quickest, mut slower_loads, mut last_error) = (Duration::MAX, 0, None);
        for _ in 0..MOST_LOADS {
            let began = Instant::now();
            match self.load(loader, checkpoints).await {
                Ok(()) if began.elapsed() <= QUICK_LOAD => return Ok(()),
                Ok(()) if began.elapsed() < quickest => quickest = began.elapsed(),
                Ok(()) => slower_loads += 1,
                // A blob is deleted when a later checkpoint replaces it, so only a failure that
                // recurs with a later checkpoint is real.
                Err(error) if last_error.as_ref() == Some(&error) => return Err(error),
                Err(error) => last_error = Some(error),
            }
            loader.state.lock().check()?;
            self.is_catching_up.store(true, Relaxed);
            if slower_loads == SLOWER_LOADS
                || timeout(CHECKPOINT_WAIT, checkpoints.changed()).await.is_err()
            {
                break;
            }
        }
        Ok(())
    }

    async fn load(
        &self,
        loader: &mut StateLoader,
        checkpoints: &mut watch::Receiver<Option<Arc<Checkpoint>>>,
    ) -> Result<(), TaskError> {
        let checkpoint = checkpoints.borrow_and_update().clone().unwrap_or_default();
        loader.load(&checkpoint, &self.blob_store, &self.status).await
    }
}

impl StateMover {
    /// Returns once the state is close behind that of the running tasks, or cannot get closer.
    pub async fn caught_up(&mut self) -> Result<(), TaskError> {
        (&mut self.caught_up).await.unwrap_or(Ok(()))
    }

    pub(super) async fn finish(mut self) -> Result<StateLoader, TaskError> {
        drop(self.finish);
        match self.loading.join_next().await {
            Some(loaded) => Ok(loaded?),
            None => Err(TaskError::Fatal("a fault in Gale itself: its state was not moved".into())),
        }
    }
}

//! The leader's term: the cluster in memory, and the one way to change it, which stores each
//! decision before anyone sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use gale_proto::{BlobName, wall_micros};
use tokio::sync::{Mutex, watch};
use tonic::Status;

use crate::cluster::Cluster;
use crate::state_reader::StateReaders;
use crate::store::{Leadership, StoreError};

/// By topology, the blobs that were uploaded before any record named them, and when the last came.
type Uploads = BTreeMap<String, (BTreeSet<BlobName>, Instant)>;

/// What a Nimbus has for as long as it leads.
pub struct LeaderTerm {
    /// Random, so that a cursor into what one leader has in memory is not taken for another's.
    pub id: u32,
    leadership: Arc<dyn Leadership>,
    cluster: Mutex<Cluster>,
    pub uploads: Mutex<Uploads>,
    /// How much storage each topology's dead letters take, once that has been looked up.
    pub dead_letter_bytes: Mutex<BTreeMap<String, u64>>,
    pub state_readers: StateReaders,
    /// Signalled whenever orders or assignments may have changed.
    pub changes: watch::Sender<()>,
    /// Why the term is over, once it is.
    pub end: watch::Sender<Option<StoreError>>,
}

impl LeaderTerm {
    pub fn new(leadership: Arc<dyn Leadership>, cluster: Cluster) -> Self {
        Self {
            id: fastrand::u32(..),
            leadership,
            cluster: Mutex::new(cluster),
            uploads: Mutex::default(),
            dead_letter_bytes: Mutex::default(),
            state_readers: StateReaders::default(),
            changes: watch::Sender::new(()),
            end: watch::Sender::new(None),
        }
    }

    /// Ends the term, and lets another Nimbus lead at once.
    pub async fn resign(&self) {
        self.close(StoreError::Deposed);
        self.leadership.resign().await;
    }

    /// Changes the cluster and stores the change. If storing fails the term is over, and the next
    /// term starts from whatever the store has.
    pub async fn decide<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Cluster) -> T + Send + 'static,
    ) -> tonic::Result<T> {
        let term = Arc::clone(self);
        // This runs in a task of its own, so that a caller who hangs up cannot leave a change half
        // stored.
        let decided = tokio::spawn(async move {
            let mut cluster = term.cluster.lock().await;
            term.check()?;
            cluster.set_wall_clock(wall_micros());
            let result = change(&mut cluster);
            let (transactions, must_notify) = cluster.take_writes();
            for writes in transactions {
                if let Err(error) = term.leadership.write(writes).await {
                    term.close(error.clone());
                    return Err(Status::unavailable(error.to_string()));
                }
            }
            term.changes.send_if_modified(|()| must_notify);
            Ok(result)
        });
        decided.await.unwrap_or_else(|error| {
            self.close(StoreError::Unavailable(format!("a fault in Gale itself: {error}")));
            Err(not_leading())
        })
    }

    pub async fn inspect<T>(&self, view: impl FnOnce(&mut Cluster) -> T) -> tonic::Result<T> {
        let mut cluster = self.cluster.lock().await;
        cluster.set_wall_clock(wall_micros());
        self.check().map(|()| view(&mut cluster))
    }

    pub async fn ended(&self) {
        self.end.subscribe().wait_for(Option::is_some).await.ok();
    }

    pub fn check(&self) -> tonic::Result<()> {
        (self.end.borrow().is_none() && self.leadership.is_current())
            .then_some(())
            .ok_or_else(not_leading)
    }

    pub fn close(&self, why: StoreError) {
        self.end.send_modify(|end| *end = end.take().or(Some(why)));
    }
}

pub fn not_leading() -> Status {
    Status::unavailable("this Nimbus does not lead")
}

//! Wins the right to decide, and stores each decision before anyone sees it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_operator::Catalogue;
use gale_proto::wall_micros;
use gale_storage::Storage;
use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::{sleep, timeout_at};
use tonic::Status;

use crate::cluster::Cluster;
use crate::collector::{self, BlobCollector, Uploads};
use crate::dead_letters;
use crate::store::{Leadership, Store, StoreError};

const TICK: Duration = Duration::from_millis(250);
const CAMPAIGN_RETRY: Duration = Duration::from_millis(300);

/// How often unused modules are deleted, and how old one must be.
const COLLECTION: Duration = Duration::from_secs(3600);

/// How often all topologies' blobs are looked at, and not only those of a new checkpoint.
const BLOB_COLLECTION: Duration = Duration::from_secs(5);

const MODULE_UPLOADS: usize = 4;

pub struct Settings {
    /// Where others reach this Nimbus.
    pub address: String,
    pub storage: Storage,
    /// Where the blobs of checkpoints are. On a cluster it is `storage`.
    pub blobs: Storage,
    pub catalogue: Catalogue,
    /// Whether its workers are in its own process, as under `gale run`.
    pub is_local: bool,
    /// The bytes of dead letters at which a topology pauses.
    pub max_parked: u64,
}

#[derive(Clone)]
pub struct Nimbus(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub settings: Settings,
    /// Set while this Nimbus leads.
    pub term: watch::Sender<Option<Arc<LeaderTerm>>>,
    /// Where the leader is, while it is another.
    pub leader_address: watch::Sender<Option<String>>,
    /// The store's last error, until this Nimbus next leads.
    pub store_error: watch::Sender<Option<String>>,
    /// A module is in memory whole while it comes in.
    pub module_uploads: Semaphore,
}

/// What a Nimbus has for as long as it leads.
pub(crate) struct LeaderTerm {
    /// Random, so that a cursor into what one leader has in memory is not taken for another's.
    pub id: u32,
    leadership: Arc<dyn Leadership>,
    cluster: Mutex<Cluster>,
    pub uploads: Mutex<Uploads>,
    pub parked: Mutex<dead_letters::Usage>,
    /// Changes whenever orders or assignments may have.
    pub changes: watch::Sender<()>,
    /// Why it is over, once it is.
    pub end: watch::Sender<Option<StoreError>>,
}

impl Nimbus {
    pub fn new(settings: Settings) -> Self {
        let (term, leader_address) = (watch::Sender::new(None), watch::Sender::new(None));
        Self(Arc::new(Shared {
            settings,
            term,
            leader_address,
            store_error: watch::Sender::new(None),
            module_uploads: Semaphore::new(MODULE_UPLOADS),
        }))
    }

    /// Leads whenever it can. It returns only if the store is of no more use.
    pub async fn run(&self, store: &dyn Store) -> StoreError {
        let mut last_said = None;
        loop {
            let error = match self.campaign(store).await {
                Ok(leadership) => {
                    let error = self.lead(leadership.clone()).await;
                    self.0.term.send_replace(None);
                    leadership.resign().await;
                    last_said = None;
                    error
                }
                Err(error) => error,
            };
            self.0.leader_address.send_replace(None);
            self.0.store_error.send_replace(Some(error.to_string()));
            if matches!(error, StoreError::Broken(_)) {
                return error;
            }
            if last_said.is_none_or(|said: Instant| said.elapsed() > Duration::from_secs(10)) {
                tracing::warn!("{error}; workers go on meanwhile");
                last_said = Some(Instant::now());
            }
            sleep(CAMPAIGN_RETRY).await;
        }
    }

    pub async fn until_leading(&self) {
        self.0.term.subscribe().wait_for(Option::is_some).await.ok();
    }

    pub async fn save_progress(&self) {
        if let Ok(term) = self.term() {
            term.decide(Cluster::save_progress).await.ok();
        }
    }

    /// Deletes at once the blobs that a topology no longer uses, for when nobody can be reading them.
    pub async fn collect_blobs(&self, name: &str) {
        let storage = &self.0.settings.blobs;
        if let Ok(term) = self.term()
            && let Err(error) = collector::collect_at_once(&term, storage, name).await
        {
            tracing::warn!("cannot delete old snapshots: {error}");
        }
    }

    /// Saves what is unsaved, and lets another lead at once.
    pub async fn resign(&self) {
        self.save_progress().await;
        if let Some(term) = self.0.term.send_replace(None) {
            term.close(StoreError::Deposed);
            term.leadership.resign().await;
        }
    }

    pub(crate) fn term(&self) -> tonic::Result<Arc<LeaderTerm>> {
        let term = self.0.term.borrow().clone().ok_or_else(not_leading)?;
        term.check().map(|()| term)
    }

    async fn campaign(&self, store: &dyn Store) -> Result<Arc<dyn Leadership>, StoreError> {
        let mut leader_address = self.0.leader_address.subscribe();
        let tell = async {
            while leader_address.changed().await.is_ok() {
                leader_address
                    .borrow()
                    .iter()
                    .for_each(|address| tracing::info!("following {address}"));
            }
            std::future::pending().await
        };
        tokio::select! {
            leadership = store.lead(&self.0.settings.address, &self.0.leader_address) => leadership.map(Arc::from),
            never = tell => never,
        }
    }

    async fn lead(&self, leadership: Arc<dyn Leadership>) -> StoreError {
        let rule = async {
            let mut cluster = Cluster::load(leadership.load().await?, wall_micros())?;
            if self.0.settings.is_local {
                cluster.end_all();
            }
            let (changes, end) = (watch::Sender::new(()), watch::Sender::new(None));
            let term = Arc::new(LeaderTerm {
                id: fastrand::u32(..),
                leadership: leadership.clone(),
                cluster: Mutex::new(cluster),
                uploads: Mutex::default(),
                parked: Mutex::default(),
                changes,
                end,
            });
            self.0.term.send_replace(Some(term.clone()));
            self.0.store_error.send_replace(None);
            tracing::info!("leading");
            tokio::select! {
                () = term.run_ticks(self) => {}
                () = self.tend_letters(&term) => {}
                () = term.collect_modules(&self.0.settings.storage) => {}
                () = term.collect_blobs(&self.0.settings.blobs) => {}
            }
            Err::<std::convert::Infallible, _>(
                term.end.borrow().clone().unwrap_or(StoreError::Deposed),
            )
        };
        let error = tokio::select! {
            error = leadership.keep_alive() => error,
            Err(error) = rule => error,
        };
        self.0.term.borrow().iter().for_each(|term| term.close(error.clone()));
        error
    }
}

impl LeaderTerm {
    /// Changes the cluster and stores the change. If that fails the reign is over, and the next
    /// one starts from whatever the store has.
    pub async fn decide<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut Cluster) -> T + Send + 'static,
    ) -> tonic::Result<T> {
        let term = Arc::clone(self);
        // In a task of its own, so that a caller who hangs up cannot leave a change half stored.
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

    fn check(&self) -> tonic::Result<()> {
        (self.end.borrow().is_none() && self.leadership.is_current())
            .then_some(())
            .ok_or_else(not_leading)
    }

    fn close(&self, why: StoreError) {
        self.end.send_modify(|end| *end = end.take().or(Some(why)));
    }

    /// Each tick counts as one `TICK`, however late it is: see [`crate::Now::uptime`].
    async fn run_ticks(self: &Arc<Self>, nimbus: &Nimbus) {
        let tick = |nimbus: Nimbus| {
            move |cluster: &mut Cluster| {
                cluster.tick(TICK);
                cluster.autoscale(&nimbus.0.settings.catalogue);
            }
        };
        while self.decide(tick(nimbus.clone())).await.is_ok() {
            sleep(TICK).await;
        }
    }

    async fn collect_blobs(&self, storage: &Storage) {
        let (mut collector, mut changes) = (BlobCollector::default(), self.changes.subscribe());
        let mut next_sweep = Instant::now();
        loop {
            let is_sweep = Instant::now() >= next_sweep;
            collector.round(self, storage, is_sweep).await;
            if is_sweep {
                next_sweep = Instant::now() + BLOB_COLLECTION;
            }
            timeout_at(next_sweep.into(), changes.changed()).await.ok();
        }
    }

    async fn collect_modules(&self, storage: &Storage) {
        loop {
            sleep(COLLECTION).await;
            if let Ok(Some(used)) = self.inspect(|cluster| cluster.modules_in_use()).await
                && let Err(error) = storage.collect_modules(&used, COLLECTION).await
            {
                tracing::warn!("cannot delete unused modules: {error}");
            }
        }
    }
}

fn not_leading() -> Status {
    Status::unavailable("this Nimbus does not lead")
}

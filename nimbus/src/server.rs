//! One Nimbus process: it campaigns for leadership, and runs the leader's loops while it leads.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_proto::wall_micros;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::cluster::Cluster;
use crate::collector;
use crate::dead_letters::DeadLetterQueue;
use crate::leader::{LeaderTerm, not_leading};
use crate::settings::Settings;
use crate::store::{Leadership, Store, StoreError};

const TICK: Duration = Duration::from_millis(250);
const CAMPAIGN_RETRY: Duration = Duration::from_millis(300);
const MAX_MODULE_UPLOADS: usize = 4;

#[derive(Clone)]
pub struct Nimbus(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub settings: Settings,
    /// Set while this Nimbus leads.
    pub term: watch::Sender<Option<Arc<LeaderTerm>>>,
    /// The leader's address, while another Nimbus leads.
    pub leader_address: watch::Sender<Option<String>>,
    /// The store's last error, until this Nimbus next leads.
    pub store_error: watch::Sender<Option<String>>,
    /// Limits how many modules are uploaded at once, because each is held whole in memory.
    pub module_uploads: Semaphore,
}

impl Nimbus {
    pub fn new(settings: Settings) -> Self {
        let (term, leader_address) = (watch::Sender::new(None), watch::Sender::new(None));
        Self(Arc::new(Shared {
            settings,
            term,
            leader_address,
            store_error: watch::Sender::new(None),
            module_uploads: Semaphore::new(MAX_MODULE_UPLOADS),
        }))
    }

    /// Campaigns, and leads whenever this Nimbus is elected. Returns only if the store is broken
    /// for good.
    pub async fn run(&self, store: &dyn Store) -> StoreError {
        let mut last_warned = None;
        loop {
            let error = match self.campaign(store).await {
                Ok(leadership) => {
                    let error = self.lead(leadership.clone()).await;
                    self.0.term.send_replace(None);
                    leadership.resign().await;
                    last_warned = None;
                    error
                }
                Err(error) => error,
            };
            self.0.leader_address.send_replace(None);
            self.0.store_error.send_replace(Some(error.to_string()));
            if matches!(error, StoreError::Broken(_)) {
                return error;
            }
            if last_warned.is_none_or(|warned: Instant| warned.elapsed() > Duration::from_secs(10))
            {
                tracing::warn!("{error}; workers go on meanwhile");
                last_warned = Some(Instant::now());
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

    /// Saves any unsaved progress, and lets another Nimbus lead at once.
    pub async fn resign(&self) {
        self.save_progress().await;
        if let Some(term) = self.0.term.send_replace(None) {
            term.resign().await;
        }
    }

    pub(crate) fn term(&self) -> tonic::Result<Arc<LeaderTerm>> {
        let term = self.0.term.borrow().clone().ok_or_else(not_leading)?;
        term.check().map(|()| term)
    }

    async fn campaign(&self, store: &dyn Store) -> Result<Arc<dyn Leadership>, StoreError> {
        let mut leader_address = self.0.leader_address.subscribe();
        let log_leader = async {
            while leader_address.changed().await.is_ok() {
                leader_address
                    .borrow()
                    .iter()
                    .for_each(|address| tracing::info!("following {address}"));
            }
            std::future::pending().await
        };
        let elected = store.lead(&self.0.settings.address, &self.0.leader_address);
        tokio::select! {
            leadership = elected => leadership.map(Arc::from),
            never = log_leader => never,
        }
    }

    async fn lead(&self, leadership: Arc<dyn Leadership>) -> StoreError {
        let run_term = async {
            let mut cluster = Cluster::load(leadership.load().await?, wall_micros())?;
            if self.0.settings.is_local {
                cluster.end_all();
            }
            let term = Arc::new(LeaderTerm::new(leadership.clone(), cluster));
            self.0.term.send_replace(Some(term.clone()));
            self.0.store_error.send_replace(None);
            tracing::info!("leading");
            let settings = &self.0.settings;
            let dead_letters = DeadLetterQueue::new(&term, settings);
            tokio::select! {
                () = self.run_ticks(&term) => {}
                () = trigger_checkpoints(&term) => {}
                () = dead_letters.maintain() => {}
                () = collector::keep_collecting_modules(&term, &settings.storage) => {}
                () = collector::keep_collecting_blobs(&term, &settings.blobs) => {}
            }
            Err::<std::convert::Infallible, _>(
                term.end.borrow().clone().unwrap_or(StoreError::Deposed),
            )
        };
        let error = tokio::select! {
            error = leadership.keep_alive() => error,
            Err(error) = run_term => error,
        };
        self.0.term.borrow().iter().for_each(|term| term.close(error.clone()));
        error
    }

    /// Each tick counts as one `TICK`, however late it is: see [`crate::clock::Now::uptime`].
    async fn run_ticks(&self, term: &Arc<LeaderTerm>) {
        let tick = |nimbus: Self| {
            move |cluster: &mut Cluster| {
                cluster.tick(TICK);
                cluster.autoscale(&nimbus.0.settings.catalogue);
            }
        };
        while term.decide(tick(self.clone())).await.is_ok() {
            sleep(TICK).await;
        }
    }
}

/// Acts at the moment when a checkpoint falls due, which may be between two ticks.
async fn trigger_checkpoints(term: &Arc<LeaderTerm>) {
    let (mut changes, mut handled) = (term.changes.subscribe(), 0);
    while let Ok(next) = term.inspect(|cluster| cluster.next_checkpoint_time(handled)).await {
        let wait = next.map(|time| Duration::from_micros(time.saturating_sub(wall_micros())));
        if timeout(wait.unwrap_or(TICK), changes.changed()).await.is_err() {
            // The wall clock may have been set back, so this must not stay ahead of it.
            handled = next.unwrap_or(handled).min(wall_micros());
            if next.is_some() {
                term.decide(|cluster| cluster.tick(Duration::ZERO)).await.ok();
            }
        }
    }
}

//! Keeps one machine's workers equal to what Nimbus assigned.

mod backoff;
mod lock;
mod log_shipper;
mod processes;
mod uplink;

use std::collections::BTreeMap;
use std::future::Future;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use gale_proto::{
    Assignments, HEARTBEAT, Locator, Need, Offer, SupervisorReport, Verdict, WorkerSlot,
};
pub use lock::Lock;
pub use processes::{LOCK_FILE, LOG_FILE, OLD_LOG_FILE, Processes};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// Runs workers. A supervisor knows nothing else about them.
pub trait Workers: Send {
    /// Stops the workers that are not `wanted`, and then starts the wanted workers that are not
    /// running. Until Nimbus has been heard from, `wanted` is `None`, and running workers are left
    /// alone.
    fn reconcile(&mut self, wanted: Option<&[WorkerSlot]>);

    /// Waits until there may be more for `reconcile` to do.
    fn changed(&mut self) -> impl Future<Output = ()> + Send;

    /// Why each worker that is waiting for a restart has stopped, by the id of its worker slot.
    fn exits(&self) -> BTreeMap<u64, String> {
        BTreeMap::new()
    }
}

/// Checks whether this machine has and allows something that a topology needs. The check may block.
pub type NeedChecker = Arc<dyn Fn(&Need) -> Verdict + Send + Sync>;

#[derive(Debug, thiserror::Error)]
#[error("Nimbus refuses this supervisor: {0}")]
pub struct Refused(String);

pub struct Supervisor {
    pub offer: Offer,
    pub nimbus: Locator,
    pub check_need: NeedChecker,
    /// Set while the supervisor is connected to the leading Nimbus.
    pub is_connected: Arc<AtomicBool>,
}

impl Supervisor {
    /// Offers this machine's worker slots and follows Nimbus's assignments. While Nimbus is away,
    /// the last assignments stand. Once `leave` completes, the supervisor asks for its workers to
    /// be moved, and returns when none is left.
    pub async fn run(
        &self,
        workers: &mut impl Workers,
        leave: impl Future<Output = ()>,
    ) -> Result<(), Refused> {
        let first =
            SupervisorReport { offer: Some(self.offer.clone()), ..SupervisorReport::default() };
        let (reports, sent) = watch::channel(first);
        let (received, assignments) = watch::channel(None);
        let mut worker_slots = assignments.clone();
        let leave = async {
            leave.await;
            reports
                .send_modify(|report| report.offer.iter_mut().for_each(|it| it.is_leaving = true));
            worker_slots
                .wait_for(|it: &Option<Assignments>| {
                    it.as_ref().is_some_and(|it| it.worker_slots.is_empty())
                })
                .await
                .map(drop)
                .ok();
        };
        tokio::select! {
            refused = uplink::run(&self.nimbus, sent, received, &self.is_connected) => Err(refused),
            () = leave => Ok(()),
            never = reconcile_workers(workers, assignments.clone(), &reports) => match never {},
            never = self.check_needs(assignments, &reports) => match never {},
        }
    }

    /// Checks the topologies' needs once in each heartbeat. The resulting reports are the
    /// heartbeat, so a machine whose disks hang is given no more work.
    async fn check_needs(
        &self,
        mut assignments: watch::Receiver<Option<Assignments>>,
        reports: &watch::Sender<SupervisorReport>,
    ) -> std::convert::Infallible {
        loop {
            let next = Instant::now() + HEARTBEAT;
            let needs = assignments.borrow_and_update().as_ref().map(|it| it.needs.clone());
            let (needs, check_need) = (needs.unwrap_or_default(), self.check_need.clone());
            let verdicts =
                tokio::task::spawn_blocking(move || needs.iter().map(&*check_need).collect());
            let verdicts = verdicts.await.unwrap_or_default();
            reports.send_modify(|report| report.verdicts = verdicts);
            tokio::select! {
                Ok(()) = assignments.changed() => {}
                () = sleep_until(next) => {}
            }
        }
    }
}

async fn reconcile_workers(
    workers: &mut impl Workers,
    mut assignments: watch::Receiver<Option<Assignments>>,
    reports: &watch::Sender<SupervisorReport>,
) -> std::convert::Infallible {
    loop {
        let worker_slots =
            assignments.borrow_and_update().as_ref().map(|it| it.worker_slots.clone());
        workers.reconcile(worker_slots.as_deref());
        let exits = workers.exits();
        reports
            .send_if_modified(|report| std::mem::replace(&mut report.exits, exits) != report.exits);
        tokio::select! {
            Ok(()) = assignments.changed() => {}
            () = workers.changed() => {}
        }
    }
}

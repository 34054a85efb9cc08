//! The main loop of a worker, which follows Nimbus's orders and sends reports.

mod dead_letter_sink;
mod holder;
mod layout;
mod modules;
mod position_store;
pub mod task_set;

pub mod prepare;
mod replay_spout;
mod specs;
mod uplink;

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use gale_operator::{Catalogue, Gate};
use gale_proto::tls::TlsAcceptor;
use gale_proto::{
    Access, HEARTBEAT, Locator, Orders, Phase, Plan, ProbeResults, Stage, WorkerReport, WorkerSlot,
    version,
};
use gale_state::{StateBackend, StateMetrics};
use prost::Message;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval};
use tonic::transport::ClientTlsConfig;

use self::prepare::{Prepared, prepare};
use self::task_set::{TaskEvent, TaskSet};
use crate::checkpoint::{BlobStore, CheckpointContext, Move, OutputLimits};
use crate::metrics::WorkerMetrics;
use crate::net::{Port, PortSecurity};

/// How often counts and positions go to Nimbus, if they have changed.
const REPORT_INTERVAL: Duration = Duration::from_millis(200);

/// How many messages of samples may wait to be sent, and how large each may be.
const FINDINGS: usize = 4;
const FINDINGS_BYTES: usize = 4 << 20;

/// The settings of one worker, which fills one worker slot.
#[derive(Clone)]
pub struct Worker {
    pub worker_slot: WorkerSlot,
    pub nimbus: Locator,
    pub catalogue: Catalogue,
    pub gate: Gate,
    /// Where state goes that does not fit in memory.
    pub state_folder: PathBuf,
    /// Where to listen for other workers. A worker that has never had a peer opens no port.
    pub listen: IpAddr,
    /// The host at which other workers reach this worker, if that differs from `listen`.
    pub advertise: Option<String>,
    /// The TLS settings for this worker's own port, and for calling its peers' ports.
    pub tls: Option<(TlsAcceptor, ClientTlsConfig)>,
    /// A runtime on which no task runs, so that nothing slow can hold up the heartbeats.
    pub control: Handle,
}

impl Worker {
    /// Runs this worker's share of each plan, until Nimbus dismisses the worker.
    pub async fn run(self) {
        let (worker_slot, process, pid) =
            (Some(self.worker_slot.clone()), fastrand::u64(1..), std::process::id());
        let report = WorkerReport { worker_slot, process, pid, ..WorkerReport::default() };
        let (reports, sent) = watch::channel(report.clone());
        let (received, orders) = watch::channel(Orders::default());
        let ((findings, found), mut link) = (mpsc::channel(FINDINGS), JoinSet::new());
        link.spawn_on(uplink::run(self.nimbus.clone(), sent, received), &self.control);
        link.spawn(uplink::send_findings(self.nimbus.clone(), found));

        let task_set = TaskSet::new(StateBackend::new(self.state_folder.clone()));
        let (port, preparing, compiling, state_move, prepared, wanted) = Default::default();
        let mut session = Session {
            worker: self,
            report,
            reports,
            findings,
            metrics: WorkerMetrics::new(),
            state_at_heartbeat: StateMetrics::default(),
            task_set,
            port,
            wanted,
            preparing,
            compiling,
            state_move,
            prepared,
        };
        session.run(orders).await;
    }
}

struct Session {
    worker: Worker,
    report: WorkerReport,
    /// Each report is whole, so only the latest need be sent.
    reports: watch::Sender<WorkerReport>,
    findings: mpsc::Sender<ProbeResults>,
    metrics: WorkerMetrics,
    state_at_heartbeat: StateMetrics,
    task_set: TaskSet,
    port: Option<Port>,
    /// The epoch that `preparing` and `prepared` are for.
    wanted: Option<u64>,
    preparing: JoinSet<Result<Prepared, String>>,
    /// How many tasks of `preparing` are waiting for the compiler.
    compiling: Arc<AtomicUsize>,
    state_move: Option<Move>,
    prepared: Option<Prepared>,
}

impl Session {
    async fn run(&mut self, mut orders: watch::Receiver<Orders>) {
        let mut ticks = interval(REPORT_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Ok(()) = orders.changed() => {
                    let latest = orders.borrow_and_update().clone();
                    match latest.phase() {
                        Phase::Dismiss => return self.task_set.stop().await,
                        Phase::Stop => self.stop().await,
                        _ => self.follow(latest),
                    }
                }
                Some(result) = self.preparing.join_next() => {
                    self.take_prepared(result.unwrap_or_else(|error| Err(error.to_string())));
                }
                event = self.task_set.next_event() => self.handle_event(event),
                _ = ticks.tick() => self.send_findings(),
            }
            self.send_report();
        }
    }

    fn follow(&mut self, orders: Orders) {
        let current = orders.current.as_ref().and_then(|planned| planned.plan.as_ref());
        if let Some(plan) = current
            && let Some(prepared) = self.prepared.take_if(|prepared| prepared.epoch == plan.epoch)
        {
            tracing::debug!("runs epoch {}", plan.epoch);
            let checkpointing = prepared.graph.config.is_exactly_once.then(|| CheckpointContext {
                blob_store: self.blob_store(&orders),
                checkpoint: orders.checkpoint.clone().unwrap_or_default().into(),
                limits: OutputLimits::default(),
            });
            self.task_set.switch(prepared, plan, &orders, checkpointing, self.port.as_ref());
            (self.report.epoch, self.report.has_broken_link) = (plan.epoch, false);
            self.report.has_damaged_state = false;
            self.report.set_stage(Stage::Running);
        }
        self.task_set.set_phase(orders.phase(), self.prepared.as_ref());
        self.task_set.set_probes(&orders.probes.clone().unwrap_or_default());
        if current.is_some_and(|plan| plan.epoch == self.report.epoch) {
            self.task_set.set_checkpoints(orders.wanted, orders.complete);
            if orders.abandons {
                self.task_set.abandon(self.prepared.as_ref());
            }
        }

        let next = orders.next.as_ref().and_then(|planned| planned.plan.as_ref());
        if self.wanted == next.map(|plan| plan.epoch) {
            self.state_move.iter().for_each(|it| it.follow(orders.next_checkpoint.as_ref()));
            return;
        }
        (self.wanted, self.preparing, self.prepared) =
            (next.map(|it| it.epoch), JoinSet::new(), None);
        (self.compiling, self.state_move) = (Arc::default(), None);
        let ready =
            |plan| check_protocol(&orders).and_then(|()| self.open_port(plan, &orders.secret));
        match next.map(ready) {
            Some(Ok(())) => {
                let state_move = self.state_move.insert(Move::new(self.blob_store(&orders)));
                state_move.follow(orders.next_checkpoint.as_ref());
                self.preparing.spawn(prepare(
                    self.worker.clone(),
                    orders,
                    self.task_set.specs(),
                    self.task_set.backend.clone(),
                    self.compiling.clone(),
                    state_move.clone(),
                ));
            }
            Some(Err(error)) => self.take_prepared(Err(error)),
            None => {}
        }
    }

    fn blob_store(&self, orders: &Orders) -> Arc<BlobStore> {
        let Worker { worker_slot, nimbus, .. } = &self.worker;
        BlobStore::new(worker_slot.topology.clone(), nimbus.clone(), orders.storage.as_deref())
            .into()
    }

    fn open_port(&mut self, plan: &Plan, secret: &str) -> Result<(), String> {
        let Worker { listen, advertise, worker_slot, tls, .. } = &self.worker;
        if plan.workers.len() > 1 && self.port.is_none() {
            let (token, (own, theirs)) = (Some(secret.parse()?), tls.clone().unzip());
            let security = PortSecurity { access: Access { token, tls: theirs }, tls: own };
            let port = Port::open(*listen, worker_slot.id, security)
                .map_err(|error| format!("cannot listen for other workers on {listen}: {error}"))?;
            self.report.address = match advertise {
                Some(host) => format!("{host}:{}", port.bound.port()),
                None => port.bound.to_string(),
            };
            self.port = Some(port);
        }
        Ok(())
    }

    fn take_prepared(&mut self, result: Result<Prepared, String>) {
        self.report.prepared = self.wanted.unwrap_or_default();
        self.report.refusal = result.as_ref().err().cloned();
        self.prepared = result.ok();
    }

    fn handle_event(&mut self, event: TaskEvent) {
        match event {
            TaskEvent::StatusChanged => {}
            TaskEvent::AllEnded => self.report.set_stage(Stage::Ended),
            TaskEvent::BrokenLink(cause) => {
                // As a rule the peer has only moved on to the next epoch, or stopped, a moment
                // sooner.
                tracing::debug!("{cause}");
                self.report.has_broken_link = true;
            }
            TaskEvent::DamagedState(cause) => {
                tracing::warn!("{cause}; the state is fetched again from the last checkpoint");
                self.report.has_damaged_state = true;
            }
            TaskEvent::Error(error) => self.report.error = self.report.error.take().or(Some(error)),
            TaskEvent::ReaderLeft => self.report.reader_left = true,
        }
    }

    async fn stop(&mut self) {
        self.send_findings();
        (self.preparing, self.prepared) = (JoinSet::new(), None);
        self.task_set.stop().await;
        self.report.set_stage(Stage::Stopped);
    }

    /// Sends samples, spans and errors. They are only diagnostics, so they are dropped if Nimbus is
    /// too slow.
    fn send_findings(&self) {
        let mut all = ProbeResults {
            topology: self.worker.worker_slot.topology.clone(),
            ..ProbeResults::default()
        };
        let mut bytes = 0;
        for mut found in self.task_set.take_findings() {
            bytes += found.encoded_len();
            if bytes <= FINDINGS_BYTES {
                all.samples.append(&mut found.samples);
                all.spans.append(&mut found.spans);
            }
        }
        all.errors = self.task_set.take_errors();
        if bytes > 0 || !all.errors.is_empty() {
            self.findings.try_send(all).ok();
        }
    }

    fn send_report(&mut self) {
        let state = self.task_set.backend.metrics();
        if self.metrics.last.elapsed() + REPORT_INTERVAL / 2 >= HEARTBEAT {
            self.report.metrics =
                Some(self.metrics.beat(self.report.epoch, self.task_set.metrics()));
            let earlier = std::mem::replace(&mut self.state_at_heartbeat, state);
            self.report.state_hit_rate = state.hit_rate_since(&earlier);
        }
        self.report.activity = self.task_set.activity();
        self.report.positions = self.task_set.positions();
        self.report.protocol = *gale_proto::version::PROTOCOLS.end();
        self.task_set.report_checkpoints(&mut self.report);
        self.report.state_bytes = state.memory_bytes;
        self.report.state_disk_bytes = state.disk_bytes;
        self.report.restore = self.task_set.restore_progress();
        self.report.state_move = self.state_move.as_ref().and_then(Move::progress);
        self.report.is_catching_up = self.state_move.as_ref().is_some_and(Move::is_catching_up);
        self.report.unheard = self.task_set.unheard();
        self.report.is_starting = self.task_set.is_starting();
        self.report.is_compiling = self.compiling.load(Relaxed) > 0;
        // The report's metrics change with each heartbeat, so a report is sent at least that often.
        if *self.reports.borrow() != self.report {
            self.reports.send_replace(self.report.clone());
        }
    }
}

/// An earlier Nimbus would delete blobs that this worker's checkpoints need.
fn check_protocol(orders: &Orders) -> Result<(), String> {
    let message = "Nimbus is of an earlier release than this worker; upgrade Nimbus first";
    (orders.protocol >= version::PART_LISTS).then_some(()).ok_or_else(|| message.into())
}

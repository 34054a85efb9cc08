//! One worker's real tasks, and as much of Nimbus as they need: epochs, checkpoints and deletion.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use gale_operator::Gate;
use gale_proto::{
    Access, BlobName, Checkpoint, Locator, Orders, PartList, Phase, Plan, PlannedTopology,
    PlannedWorker, ProgressRecord, Snapshot, Topology, WorkerReport, WorkerSlot,
};
use gale_spec::{AnyModule, Source};
use gale_state::StateBackend;
use tempfile::TempDir;
use tokio::time::{Instant, timeout_at};

use super::external::{ExternalSystems, Part};
use super::operators::catalogue;
use crate::Worker;
use crate::checkpoint::{BlobStore, CheckpointContext, Move, OutputLimits};
use crate::session::prepare::{Prepared, prepare};
use crate::session::task_set::{TaskEvent, TaskSet};

/// Small enough that outages lead to pieces that grow or spill, and to the cap.
pub const LIMITS: OutputLimits =
    OutputLimits { piece_bytes: 1000, growing_bytes: 300, cap_bytes: 4000 };

/// The orders and the opened tasks of the next epoch.
type Next = (Orders, Prepared);

pub struct Cluster {
    pub external: ExternalSystems,
    /// The worker's local disk.
    folder: TempDir,
    worker: Worker,
    source: Source,
    topology: Topology,
    task_set: TaskSet,
    epoch: u64,
    progress: ProgressRecord,
    /// The checkpoint that has been asked for. `due` is when the next checkpoint may be asked for.
    wanted: u64,
    due: Instant,
    is_draining: bool,
    state_move: Move,
    /// Whether every task has ended, and all that they did is in a checkpoint and committed.
    pub is_at_rest: bool,
}

fn blob_store(external: &ExternalSystems) -> Arc<BlobStore> {
    BlobStore(Arc::new(external.clone())).into()
}

impl Cluster {
    pub async fn start(text: &str, external: ExternalSystems) -> Self {
        // In memory, because each spill waits for the disk in real time.
        let folder = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let task_set = TaskSet::new(StateBackend::new(folder.path().into()));
        let worker = Worker {
            state_folder: folder.path().into(),
            worker_slot: WorkerSlot::default(),
            nimbus: Locator::new(Vec::new(), Access::default()),
            catalogue: catalogue(&external),
            gate: Gate::default(),
            listen: Ipv4Addr::LOCALHOST.into(),
            advertise: None,
            tls: None,
            control: tokio::runtime::Handle::current(),
        };
        let source = Source { text: text.into(), ..Source::default() };
        let (topology, epoch, progress, wanted, is_draining, is_at_rest) = Default::default();
        let mut cluster = Self {
            folder,
            state_move: Move::new(blob_store(&external)),
            external,
            worker,
            source,
            topology,
            task_set,
            epoch,
            progress,
            wanted,
            due: Instant::now(),
            is_draining,
            is_at_rest,
        };
        cluster.switch().await;
        cluster
    }

    pub fn checkpoint(&self) -> Checkpoint {
        self.progress.checkpoint.clone().unwrap_or_default()
    }

    /// Injects one random fault, and then runs for a while with checkpoints going on.
    pub async fn inject_fault(&mut self) {
        let mut rng = self.external.lock().rng.fork();
        match rng.u8(..7) {
            0 => {
                self.task_set.stop().await;
                self.task_set = TaskSet::new(StateBackend::new(self.folder.path().into()));
                if self.epoch.is_multiple_of(2) {
                    // The worker comes back on another machine.
                    std::fs::remove_dir_all(self.folder.path().join("uploaded")).ok();
                }
                self.switch().await;
            }
            1 => self.switch().await,
            choice @ (2 | 3) => {
                if self.source.text.contains("${key_groups}") {
                    let key_groups = rng.choice(["5", "8", "8", "13"]).unwrap();
                    self.source.variables.insert("key_groups".into(), key_groups.into());
                }
                let sizes =
                    self.topology.components.iter().map(|it| (it.id.clone(), rng.u32(1..5)));
                let next = self.move_state(sizes.collect()).await.unwrap();
                // The shorter wait is a drain that runs out of time.
                let millis = if choice == 2 { rng.u64(..30) } else { 20_000 };
                self.drain_and_switch(next, Duration::from_millis(millis)).await;
            }
            choice => {
                let part = [Part::Log, Part::Storage, Part::Sink][usize::from(choice) - 4];
                self.external.take_down(part, Duration::from_millis(rng.u64(..3000)));
            }
        }
        self.run_for(Duration::from_millis(rng.u64(..2000))).await;
    }

    /// Opens tasks with this `parallelism` and loads their state, while the present tasks run on.
    pub async fn move_state(&mut self, parallelism: Vec<(String, u32)>) -> Result<Next, String> {
        self.source.parallelism = parallelism.into_iter().collect();
        self.state_move = Move::new(blob_store(&self.external));
        self.state_move.follow(self.progress.checkpoint.as_ref());
        let preparing = tokio::spawn(self.prepare());
        while !preparing.is_finished() {
            let millis = self.external.lock().rng.u64(1..400);
            self.run_for(Duration::from_millis(millis)).await;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        preparing.await.unwrap()
    }

    pub async fn drain_and_switch(&mut self, next: Next, wait: Duration) {
        self.task_set.set_phase(Phase::Drain, None);
        self.is_draining = true;
        self.run_for(wait).await;
        self.switch_to(next);
    }

    /// Runs for `time`, or until the topology comes to rest.
    pub async fn run_for(&mut self, time: Duration) {
        let end = Instant::now() + time;
        while !self.is_at_rest && Instant::now() < end {
            let wake = Some(self.due).filter(|due| *due > Instant::now()).unwrap_or(end).min(end);
            if let Ok(event) = timeout_at(wake, self.task_set.next_event()).await {
                assert!(
                    matches!(event, TaskEvent::StatusChanged | TaskEvent::AllEnded),
                    "{event:?}"
                );
            }
            self.take_checkpoints();
        }
    }

    /// Whether the input has ended, and all its results are committed.
    pub fn has_finished(&self) -> bool {
        self.is_at_rest && !self.is_draining
    }

    fn take_checkpoints(&mut self) {
        let (mut report, last) = (WorkerReport::default(), self.checkpoint());
        self.task_set.report_checkpoints(&mut report);
        if let Some(Snapshot { epoch, id, is_final, bolts, positions, .. }) = report.snapshot {
            self.progress.advance(&positions).unwrap();
            let key_groups = self.topology.key_groups;
            self.progress.checkpoint =
                Some(Checkpoint { id, epoch, is_final, bolts, key_groups, ..last });
            self.state_move.follow(self.progress.checkpoint.as_ref());
            self.delete_garbage();
        } else if !self.task_set.is_starting() {
            let is_committed = report.committed >= Some(last.id);
            if is_committed && report.keeps_staged_until <= last.id {
                self.progress.checkpoint.iter_mut().for_each(|it| _ = it.forget_staged());
                self.delete_garbage();
            }
            let is_final = last.is_final && last.epoch == self.epoch;
            self.is_at_rest = is_final && is_committed;
            let is_due = self.due <= Instant::now() || report.awaited_checkpoint > last.id;
            if is_due && self.wanted <= last.id && !is_final {
                let interval = Duration::from_micros(self.topology.checkpoint_micros);
                (self.wanted, self.due) = (last.id + 1, Instant::now() + interval);
            }
        }
        self.task_set.set_checkpoints(self.wanted, self.checkpoint().id);
    }

    fn delete_garbage(&self) {
        let last = self.checkpoint();
        let blobs = &mut self.external.lock().blobs;
        let lists = Vec::from_iter(last.lists().map(|list| blobs[list].list.clone().unwrap()));
        let mut used = last.blobs();
        used.extend(lists.iter().flat_map(PartList::blobs));
        blobs.retain(|name, _| {
            let BlobName { epoch, checkpoint, .. } = name.parse().unwrap();
            used.contains(name.as_str()) || (epoch == self.epoch && checkpoint > last.id)
        });
    }

    /// Begins a new epoch from the last checkpoint.
    pub async fn switch(&mut self) {
        self.state_move = Move::new(blob_store(&self.external));
        self.switch_to(self.prepare().await.unwrap());
    }

    /// Opens the tasks of the next epoch.
    fn prepare(&self) -> impl Future<Output = Result<Next, String>> + use<> {
        let checked = gale_spec::check(&self.source, &self.worker.catalogue, &mut AnyModule);
        let topology = checked.unwrap_or_else(|mistakes| panic!("{mistakes}"));
        let tasks = topology.task_ranges().into_iter().flatten().collect();
        let workers = vec![PlannedWorker { tasks, ..PlannedWorker::default() }];
        let plan = Plan { epoch: self.epoch + 1, workers, ..Plan::default() };
        let next = Some(PlannedTopology { topology: Some(topology), plan: Some(plan) });
        let orders =
            Orders { next, positions: self.progress.positions.clone(), ..Orders::default() };
        let (running, backend) = (self.task_set.specs(), self.task_set.backend.clone());
        let (worker, state_move) = (self.worker.clone(), self.state_move.clone());
        let prepared =
            prepare(worker, orders.clone(), running, backend, Arc::default(), state_move);
        async { Ok((orders, prepared.await?)) }
    }

    fn switch_to(&mut self, (mut orders, prepared): Next) {
        let PlannedTopology { topology, plan } = orders.next.take().unwrap();
        (self.topology, orders.positions) = (topology.unwrap(), self.progress.positions.clone());
        (self.epoch, self.wanted, self.is_draining, self.is_at_rest) =
            (self.epoch + 1, 0, false, false);
        self.delete_garbage();
        let (blob_store, checkpoint) = (blob_store(&self.external), self.checkpoint().into());
        let checkpointing = CheckpointContext { blob_store, checkpoint, limits: LIMITS };
        self.task_set.switch(prepared, &plan.unwrap(), &orders, Some(checkpointing), None);
        self.task_set.set_checkpoints(0, self.checkpoint().id);
    }
}

//! The tasks of one worker, from epoch to epoch.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::future::pending;
use std::sync::Arc;
use std::time::Instant;

use gale_operator::{Operator, Positions};
use gale_proto::{
    Activity, Epoch, ErrorGroup, Orders, Phase, Plan, ProbeResults, Probes, RestoreProgress,
    Snapshot, TaskId, TaskMetricsReport, WorkerReport,
};
use gale_state::StateBackend;
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::{AbortHandle, JoinSet};

use super::holder::HolderFinder;
use super::prepare::Prepared;
use crate::blocking;
use crate::checkpoint::CheckpointContext;
use crate::error::TaskError;
use crate::mailbox::{Address, Dispatcher, Envelope, TaskContext};
use crate::net::{PeerLinks, Port};
use crate::status::SharedStatus;
use crate::task::positions::{self, Encoded};
use crate::task::{self, TaskSpec};

/// This many errors, of up to 4,000 characters each, still fit in one message to Nimbus.
const MAX_ERRORS: usize = 100;

/// A task's component and index, which stay the same when a new plan changes the task's id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskName {
    component: String,
    index: u32,
}

impl TaskName {
    pub fn of(spec: &TaskSpec) -> Self {
        Self { component: spec.opening.setup.component.clone(), index: spec.opening.setup.task }
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.component, self.index)
    }
}

/// What the tasks of a worker make its session act on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskEvent {
    AllEnded,
    /// A task has started, has a snapshot, or has committed.
    StatusChanged,
    BrokenLink(String),
    /// A task's local files are damaged, and it has stopped until the next epoch.
    DamagedState(String),
    /// The topology cannot go on.
    Error(String),
    ReaderLeft,
}

/// The tasks that run on this worker. Dropping the set ends the tasks.
#[derive(Default)]
pub struct TaskSet {
    members: BTreeMap<TaskName, RunningTask>,
    tasks: JoinSet<TaskEvent>,
    /// The totals of the tasks that have left this worker.
    retired: BTreeMap<String, Activity>,
    epoch_state: Option<EpochState>,
    changed: Arc<Notify>,
    pub backend: Arc<StateBackend>,
}

struct RunningTask {
    id: TaskId,
    spec: TaskSpec,
    status: SharedStatus,
    handle: AbortHandle,
}

/// What lasts for one epoch.
struct EpochState {
    dispatcher: Arc<Dispatcher>,
    peer_links: PeerLinks,
    phase: Phase,
    /// The ids of the checkpoint that Nimbus has asked for, and of the last complete checkpoint.
    checkpoints: (u64, u64),
    holders: HolderFinder,
    probes: Option<Arc<Probes>>,
    ended: UnboundedReceiver<()>,
    running: usize,
    is_abandoned: bool,
}

/// The running tasks that a plan keeps as they are.
fn staying(next: Option<&Prepared>) -> BTreeSet<TaskName> {
    let kept = next.iter().flat_map(|it| &it.tasks).filter(|(.., opened)| opened.is_none());
    kept.map(|(_, spec, _)| TaskName::of(spec)).collect()
}

impl TaskSet {
    pub fn new(backend: Arc<StateBackend>) -> Self {
        Self { backend, ..Self::default() }
    }

    pub fn specs(&self) -> BTreeMap<TaskName, TaskSpec> {
        self.members.iter().map(|(name, member)| (name.clone(), member.spec.clone())).collect()
    }

    /// Switches to a new plan: ends the tasks that leave, moves the tasks that stay, and starts the
    /// new tasks.
    pub fn switch(
        &mut self,
        Prepared { me, graph, tasks, mut movers, .. }: Prepared,
        plan: &Plan,
        orders: &Orders,
        checkpointing: Option<CheckpointContext>,
        port: Option<&Port>,
    ) {
        let (phase, saved) = (orders.phase(), &orders.positions);
        // Running tasks match the checkpoint only if the checkpoint was taken after they had all
        // ended.
        let goes_back = checkpointing.as_ref().zip(self.epoch_state.as_ref()).is_some_and(
            |(CheckpointContext { checkpoint, .. }, epoch_state)| {
                !checkpoint.is_final || checkpoint.epoch != epoch_state.dispatcher.epoch.0
            },
        );
        let access = port.map(|port| port.access.clone()).unwrap_or_default();
        let (mut peer_links, mut mailboxes) =
            (PeerLinks::connect(plan, me, &access), HashMap::new());
        let addresses = (0..graph.task_count() as u32).map(TaskId).map(|id| {
            peer_links.address_of(graph.worker_of(id)).unwrap_or_else(|| {
                let (sender, mailbox) = unbounded_channel();
                mailboxes.insert(id, mailbox);
                Address::Local(sender)
            })
        });
        let dispatcher =
            Arc::new(Dispatcher { epoch: Epoch(plan.epoch), addresses: addresses.collect() });
        dispatcher.announce(phase);
        port.inspect(|port| peer_links.listen(port, dispatcher.clone(), graph.config.timeout));

        let (ended_sender, ended) = unbounded_channel();
        let epoch_state = EpochState {
            dispatcher: dispatcher.clone(),
            peer_links,
            phase,
            checkpoints: (0, 0),
            holders: HolderFinder::default(),
            probes: None,
            ended,
            running: tasks.len(),
            is_abandoned: false,
        };
        let (earlier, mut leaving) =
            (self.epoch_state.replace(epoch_state), std::mem::take(&mut self.members));
        let mut fresh = Vec::new();
        for (id, spec, operator) in tasks {
            let Some(mailbox) = mailboxes.remove(&id) else { continue };
            let (graph, dispatcher, ended) =
                (graph.clone(), dispatcher.clone(), Some(ended_sender.clone()));
            let (checkpointing, rewind) =
                (checkpointing.clone(), goes_back.then(|| positions::of(&spec, saved)));
            let (times, mover) = (positions::times(&spec, saved), movers.remove(&id));
            let stop = orders.stops.get(&spec.opening.setup.component).cloned();
            let (context, name) = (
                TaskContext {
                    id,
                    graph,
                    dispatcher,
                    mailbox,
                    ended,
                    checkpointing,
                    mover,
                    rewind,
                    times,
                    stop,
                },
                TaskName::of(&spec),
            );
            if operator.is_some() || (goes_back && !context.graph.node_of(id).inputs.is_empty()) {
                fresh.push((operator, spec, context));
            } else if let Some((member, earlier)) = leaving.remove(&name).zip(earlier.as_ref()) {
                earlier.dispatcher.deliver(member.id, Envelope::Switch(Box::new(context)));
                self.members.insert(name, RunningTask { id, ..member });
            }
        }
        leaving.into_values().for_each(|member| self.retire(&member));
        for (operator, spec, context) in fresh {
            let saved = positions::of(&spec, saved);
            self.start(operator, spec, context, saved);
        }
    }

    /// Tells the tasks of a new phase. `next` is this worker's part of the next plan, if there is
    /// one.
    pub fn set_phase(&mut self, phase: Phase, next: Option<&Prepared>) {
        if let Some(epoch_state) =
            self.epoch_state.as_mut().filter(|epoch_state| epoch_state.phase != phase)
        {
            if phase == Phase::Drain {
                let staying = staying(next);
                let leaving = self.members.iter().filter(|(name, _)| !staying.contains(name));
                leaving.for_each(|(_, member)| {
                    epoch_state.dispatcher.deliver(member.id, Envelope::Leave)
                });
            }
            epoch_state.phase = phase;
            epoch_state.dispatcher.announce(phase);
        }
    }

    /// Tells the tasks, once, that the drain has run out of time. `next` is this worker's part of
    /// the next plan.
    pub fn abandon(&mut self, next: Option<&Prepared>) {
        let Some(epoch_state) =
            self.epoch_state.as_mut().filter(|epoch_state| !epoch_state.is_abandoned)
        else {
            return;
        };
        epoch_state.is_abandoned = true;
        let staying = staying(next);
        for (name, member) in &self.members {
            epoch_state
                .dispatcher
                .deliver(member.id, Envelope::Abandon { stays: staying.contains(name) });
        }
    }

    pub fn set_checkpoints(&mut self, wanted: u64, complete: u64) {
        if let Some(epoch_state) = self
            .epoch_state
            .as_mut()
            .filter(|epoch_state| epoch_state.checkpoints != (wanted, complete))
        {
            let (_, earlier) = std::mem::replace(&mut epoch_state.checkpoints, (wanted, complete));
            epoch_state.dispatcher.announce_checkpoints(wanted, complete);
            // A checkpoint that completes within this epoch shows that every task has restored.
            if (1..complete).contains(&earlier) {
                blocking::run(self.backend.metrics().disk_bytes, || {
                    self.backend.drop_unused_uploads()
                });
            }
        }
    }

    pub fn set_probes(&mut self, probes: &Probes) {
        if let Some(epoch_state) =
            self.epoch_state.as_mut().filter(|it| it.probes.as_deref() != Some(probes))
        {
            epoch_state
                .dispatcher
                .announce_probes(epoch_state.probes.insert(Arc::new(probes.clone())));
        }
    }

    /// What each task has sampled since this was last called.
    pub fn take_findings(&self) -> impl Iterator<Item = ProbeResults> {
        let probes =
            self.epoch_state.as_ref().and_then(|epoch_state| epoch_state.probes.as_deref());
        let is_probed = probes.is_some_and(|probes| *probes != Probes::default());
        let all = self.members.values().map(|member| member.status.take_findings());
        all.take(if is_probed { usize::MAX } else { 0 }).filter(|it| *it != ProbeResults::default())
    }

    /// Takes the errors since the last call. Past `MAX_ERRORS`, errors wait at their tasks for the
    /// next call.
    pub fn take_errors(&self) -> Vec<ErrorGroup> {
        let mut errors = Vec::new();
        for (name, member) in &self.members {
            if errors.len() < MAX_ERRORS {
                errors.extend(member.status.take_errors(&name.component, name.index));
            }
        }
        errors
    }

    pub fn metrics(&self) -> Vec<TaskMetricsReport> {
        let now = Instant::now();
        self.members.values().map(|it| it.status.metrics(it.id, now)).collect()
    }

    /// Adds the tasks' snapshots and commits to the report. The snapshot offered is for the
    /// checkpoint after the last complete one, which is also the checkpoint that a new leader takes
    /// up.
    pub fn report_checkpoints(&mut self, report: &mut WorkerReport) {
        let Some(EpochState { dispatcher, checkpoints, holders, .. }) = &mut self.epoch_state
        else {
            return;
        };
        let all: Vec<_> =
            self.members.values().map(|member| member.status.checkpoint_status()).collect();
        report.snapshot = Snapshot::join(
            dispatcher.epoch.0,
            checkpoints.1 + 1,
            all.iter().map(|it| it.snapshot.as_deref()),
        );
        let commits = all.iter().map(|it| it.commits);
        report.committed = commits.clone().map(|it| it.committed).min().flatten();
        report.awaited_checkpoint = commits.clone().map(|it| it.awaited).max().unwrap_or(0);
        report.keeps_staged_until = commits.map(|it| it.keeps_staged_until).max().unwrap_or(0);
        report.sinks_committed.clear();
        for (name, status) in self.members.keys().zip(&all).filter(|(_, it)| it.is_sink) {
            let committed =
                report.sinks_committed.entry(name.component.clone()).or_insert(u64::MAX);
            *committed = status.commits.committed.unwrap_or(0).min(*committed);
        }
        let commit_trouble = self.members.keys().zip(&all).find_map(|(name, status)| {
            Some(format!(
                "cannot commit the output of {name} yet: {}",
                status.commit_trouble.as_ref()?
            ))
        });
        report.trouble = all.iter().find_map(|it| it.trouble.clone()).or(commit_trouble);
        let tasks = self.members.iter().zip(&all);
        let tasks =
            tasks.map(|((name, member), status)| (name, status, member.status.work_state()));
        report.holder = holders.find(tasks, *checkpoints, report.committed, task::now());
    }

    /// Waits for the next event. This is cancel safe.
    pub async fn next_event(&mut self) -> TaskEvent {
        let Some(epoch_state) = &mut self.epoch_state else { return pending().await };
        loop {
            tokio::select! {
                Some(task) = self.tasks.join_next() => match task {
                    Ok(trouble) => return trouble,
                    Err(error) if error.is_cancelled() => {}
                    Err(error) => {
                        return TaskEvent::Error(format!("a fault in Gale itself: {error}"));
                    }
                },
                () = self.changed.notified() => return TaskEvent::StatusChanged,
                cause = epoch_state.peer_links.broken() => return TaskEvent::BrokenLink(cause),
                Some(()) = epoch_state.ended.recv() => {
                    epoch_state.running -= 1;
                    if epoch_state.running == 0 {
                        return TaskEvent::AllEnded;
                    }
                }
            }
        }
    }

    pub async fn stop(&mut self) {
        self.tasks.shutdown().await;
        self.epoch_state = None;
    }

    pub fn is_starting(&self) -> bool {
        self.members.values().any(|member| !member.status.has_started())
    }

    /// How far the tasks have come with their state, until they all have it.
    pub fn restore_progress(&self) -> Option<RestoreProgress> {
        let all = self.members.values().filter_map(|member| member.status.restore_progress());
        let sum = all.reduce(|sum, it| RestoreProgress {
            done: sum.done + it.done,
            total: sum.total + it.total,
        });
        sum.filter(|sum| sum.done < sum.total)
    }

    pub fn unheard(&self) -> Vec<u32> {
        self.epoch_state
            .as_ref()
            .map(|epoch_state| epoch_state.peer_links.unheard())
            .unwrap_or_default()
    }

    /// The totals since the worker began, by component.
    pub fn activity(&self) -> BTreeMap<String, Activity> {
        let mut all = BTreeMap::new();
        self.members
            .iter()
            .for_each(|(name, member)| member.status.add_to(&name.component, name.index, &mut all));
        self.retired.iter().for_each(|(id, past)| all.entry(id.clone()).or_default().add(past));
        all
    }

    /// The positions that are safe to save, by spout.
    pub fn positions(&self) -> Encoded {
        let mut all = Encoded::new();
        for (name, member) in &self.members {
            positions::add(&mut all, &name.component, member.status.positions());
        }
        all
    }

    fn start(
        &mut self,
        operator: Option<Operator>,
        spec: TaskSpec,
        context: TaskContext,
        saved: Positions,
    ) {
        let (id, name, status) =
            (context.id, TaskName::of(&spec), SharedStatus::new(self.changed.clone()));
        let running = task::run(operator, spec.clone(), context, status.clone(), saved);
        let shown = name.to_string();
        let handle = self.tasks.spawn(async move {
            match running.await {
                TaskError::Unhandled(letter) => TaskEvent::Error(letter),
                TaskError::Fatal(error) => TaskEvent::Error(format!("{shown}: {error}")),
                TaskError::ReaderLeft => TaskEvent::ReaderLeft,
                TaskError::DamagedState(cause) => {
                    TaskEvent::DamagedState(format!("{shown}: {cause}"))
                }
            }
        });
        self.members.insert(name, RunningTask { id, spec, status, handle });
    }

    fn retire(&mut self, member: &RunningTask) {
        member.handle.abort();
        member.spec.opening.state.iter().for_each(|it| it.state.lock().leave_budget());
        let mut last = BTreeMap::new();
        let TaskName { component, index } = TaskName::of(&member.spec);
        member.status.add_to(&component, index, &mut last);
        Activity::retire(&last, &mut self.retired);
    }
}

//! The tasks of one worker, from epoch to epoch.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use gale_operator::{Operator, Positions};
use gale_proto::{
    Activity, Epoch, ErrorGroup, Findings, Orders, Phase, Plan, Probes, Snapshot, TaskId,
    TaskVitals, WorkerReport,
};
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::{AbortHandle, JoinSet};

use super::prepare::Prepared;
use crate::board::Board;
use crate::error::TaskError;
use crate::keep::Keeping;
use crate::net::{Mesh, Port};
use crate::post::{Address, Delivery, Post, Station};
use crate::task::positions::{self, Encoded};
use crate::task::{self, Recipe};

/// With each of up to 4,000 characters, this many errors still fit in a message to Nimbus.
const MOST_ERRORS: usize = 100;

/// What stays the same of a task whose id changes with the plan.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskName {
    component: String,
    index: u32,
}

impl TaskName {
    pub fn of(recipe: &Recipe) -> Self {
        Self { component: recipe.opening.setup.component.clone(), index: recipe.opening.setup.task }
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]", self.component, self.index)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum News {
    AllEnded,
    /// A task has started, has a snapshot, or has committed.
    Checkpoint,
    BrokenLink(String),
    /// The topology cannot go on.
    Error(String),
    ReaderLeft,
}

/// Dropping it ends the tasks.
#[derive(Default)]
pub struct Crew {
    members: BTreeMap<TaskName, Member>,
    tasks: JoinSet<News>,
    /// What the tasks that have left had done.
    retired: BTreeMap<String, Activity>,
    shift: Option<Shift>,
    bell: Arc<Notify>,
    /// The memory that the state of all its tasks takes.
    pub state_bytes: Arc<AtomicU64>,
}

struct Member {
    id: TaskId,
    recipe: Recipe,
    board: Board,
    handle: AbortHandle,
}

/// What lasts for one epoch.
struct Shift {
    post: Arc<Post>,
    mesh: Mesh,
    phase: Phase,
    /// The checkpoint that is wanted, and the last that is complete.
    checkpoints: (u64, u64),
    probes: Option<Arc<Probes>>,
    ended: UnboundedReceiver<()>,
    running: usize,
    is_abandoned: bool,
}

/// The running tasks that a plan keeps as they are.
fn staying(next: Option<&Prepared>) -> BTreeSet<TaskName> {
    let kept = next.iter().flat_map(|it| &it.tasks).filter(|(.., opened)| opened.is_none());
    kept.map(|(_, recipe, _)| TaskName::of(recipe)).collect()
}

impl Crew {
    pub fn recipes(&self) -> BTreeMap<TaskName, Recipe> {
        self.members.iter().map(|(name, member)| (name.clone(), member.recipe.clone())).collect()
    }

    /// Ends the tasks that the plan has not kept here, moves the rest to it, and starts the new.
    pub fn switch(
        &mut self,
        Prepared { me, graph, tasks, .. }: Prepared,
        plan: &Plan,
        orders: &Orders,
        keeping: Option<Keeping>,
        port: Option<&Port>,
    ) {
        let (phase, saved) = (orders.phase(), &orders.positions);
        // Tasks stand at the checkpoint only if that was taken after they had all ended.
        let goes_back = keeping.as_ref().zip(self.shift.as_ref()).is_some_and(
            |(Keeping { checkpoint, .. }, shift)| {
                !checkpoint.is_final || checkpoint.epoch != shift.post.epoch.0
            },
        );
        let access = port.map(|port| port.access.clone()).unwrap_or_default();
        let (mut mesh, mut mailboxes) = (Mesh::connect(plan, me, &access), HashMap::new());
        let addresses = (0..graph.task_count() as u32).map(TaskId).map(|id| {
            mesh.address_of(graph.worker_of(id)).unwrap_or_else(|| {
                let (sender, mailbox) = unbounded_channel();
                mailboxes.insert(id, mailbox);
                Address::Local(sender)
            })
        });
        let post = Arc::new(Post { epoch: Epoch(plan.epoch), addresses: addresses.collect() });
        post.announce(phase);
        port.inspect(|port| mesh.listen(port, post.clone(), graph.rules.timeout));

        let (ended_sender, ended) = unbounded_channel();
        let shift = Shift {
            post: post.clone(),
            mesh,
            phase,
            checkpoints: (0, 0),
            probes: None,
            ended,
            running: tasks.len(),
            is_abandoned: false,
        };
        let (earlier, mut leaving) = (self.shift.replace(shift), std::mem::take(&mut self.members));
        let mut fresh = Vec::new();
        for (id, recipe, operator) in tasks {
            let Some(mailbox) = mailboxes.remove(&id) else { continue };
            let (graph, post, ended) = (graph.clone(), post.clone(), Some(ended_sender.clone()));
            let (keeping, rewind) =
                (keeping.clone(), goes_back.then(|| positions::of(&recipe, saved)));
            let times = positions::times(&recipe, saved);
            let (station, name) = (
                Station { id, graph, post, mailbox, ended, keeping, rewind, times },
                TaskName::of(&recipe),
            );
            if operator.is_some() || (goes_back && !station.graph.node_of(id).inputs.is_empty()) {
                fresh.push((operator, recipe, station));
            } else if let Some((member, earlier)) = leaving.remove(&name).zip(earlier.as_ref()) {
                earlier.post.deliver(member.id, Delivery::Switch(Box::new(station)));
                self.members.insert(name, Member { id, ..member });
            }
        }
        leaving.into_values().for_each(|member| self.retire(&member));
        for (operator, recipe, station) in fresh {
            let saved = positions::of(&recipe, saved);
            self.start(operator, recipe, station, saved);
        }
    }

    /// `next` is the plan that follows here, if there is one.
    pub fn set_phase(&mut self, phase: Phase, next: Option<&Prepared>) {
        if let Some(shift) = self.shift.as_mut().filter(|shift| shift.phase != phase) {
            if phase == Phase::Drain {
                let staying = staying(next);
                let leaving = self.members.iter().filter(|(name, _)| !staying.contains(name));
                leaving.for_each(|(_, member)| shift.post.deliver(member.id, Delivery::Leave));
            }
            shift.phase = phase;
            shift.post.announce(phase);
        }
    }

    /// Tells the tasks once that the drain has run out of time. `next` is the plan that follows here.
    pub fn abandon(&mut self, next: Option<&Prepared>) {
        let Some(shift) = self.shift.as_mut().filter(|shift| !shift.is_abandoned) else { return };
        shift.is_abandoned = true;
        let staying = staying(next);
        for (name, member) in &self.members {
            shift.post.deliver(member.id, Delivery::Abandon { stays: staying.contains(name) });
        }
    }

    pub fn set_checkpoints(&mut self, wanted: u64, complete: u64) {
        if let Some(shift) =
            self.shift.as_mut().filter(|shift| shift.checkpoints != (wanted, complete))
        {
            shift.checkpoints = (wanted, complete);
            shift.post.announce_checkpoints(wanted, complete);
        }
    }

    pub fn set_probes(&mut self, probes: &Probes) {
        if let Some(shift) = self.shift.as_mut().filter(|it| it.probes.as_deref() != Some(probes)) {
            shift.post.announce_probes(shift.probes.insert(Arc::new(probes.clone())));
        }
    }

    /// What each task has sampled since this was last called.
    pub fn take_findings(&self) -> impl Iterator<Item = Findings> {
        let probes = self.shift.as_ref().and_then(|shift| shift.probes.as_deref());
        let is_probed = probes.is_some_and(|probes| *probes != Probes::default());
        let all = self.members.values().map(|member| member.board.take_findings());
        all.take(if is_probed { usize::MAX } else { 0 }).filter(|it| *it != Findings::default())
    }

    /// The errors since this was last called. Past a bound they wait at their tasks for the next call.
    pub fn take_errors(&self) -> Vec<ErrorGroup> {
        let mut errors = Vec::new();
        for (name, member) in &self.members {
            if errors.len() < MOST_ERRORS {
                errors.extend(member.board.take_errors(&name.component, name.index));
            }
        }
        errors
    }

    pub fn vitals(&self) -> Vec<TaskVitals> {
        let now = Instant::now();
        self.members.values().map(|it| it.board.vitals(it.id, now)).collect()
    }

    /// A new leader takes up the checkpoint after the last complete one, so that is the one to offer.
    pub fn report_checkpoints(&self, report: &mut WorkerReport) {
        let Some(Shift { post, checkpoints: (_, complete), .. }) = &self.shift else { return };
        let all: Vec<_> = self.members.values().map(|member| member.board.kept()).collect();
        report.snapshot =
            Snapshot::join(post.epoch.0, complete + 1, all.iter().map(|it| it.snapshot.as_deref()));
        let commits = all.iter().map(|it| it.commits);
        report.committed = commits.clone().map(|it| it.committed).min().flatten();
        report.awaited_checkpoint = commits.clone().map(|it| it.awaited).max().unwrap_or(0);
        report.letters_checkpoint = commits.map(|it| it.letters).max().unwrap_or(0);
        report.trouble = all.into_iter().find_map(|it| it.trouble);
    }

    /// It may be dropped and called again.
    pub async fn news(&mut self) -> News {
        let Some(shift) = &mut self.shift else { return pending().await };
        loop {
            tokio::select! {
                Some(task) = self.tasks.join_next() => match task {
                    Ok(trouble) => return trouble,
                    Err(error) if error.is_cancelled() => {}
                    Err(error) => return News::Error(format!("a fault in Gale itself: {error}")),
                },
                () = self.bell.notified() => return News::Checkpoint,
                cause = shift.mesh.broken() => return News::BrokenLink(cause),
                Some(()) = shift.ended.recv() => {
                    shift.running -= 1;
                    if shift.running == 0 {
                        return News::AllEnded;
                    }
                }
            }
        }
    }

    pub async fn stop(&mut self) {
        self.tasks.shutdown().await;
        self.shift = None;
    }

    pub fn is_starting(&self) -> bool {
        self.members.values().any(|member| !member.board.has_started())
    }

    pub fn unheard(&self) -> Vec<u32> {
        self.shift.as_ref().map(|shift| shift.mesh.unheard()).unwrap_or_default()
    }

    /// The totals since the worker began, by component.
    pub fn activity(&self) -> BTreeMap<String, Activity> {
        let mut all = BTreeMap::new();
        self.members
            .iter()
            .for_each(|(name, member)| member.board.add_to(&name.component, name.index, &mut all));
        self.retired.iter().for_each(|(id, past)| all.entry(id.clone()).or_default().add(past));
        all
    }

    /// Those that are safe to save, by spout.
    pub fn positions(&self) -> Encoded {
        let mut all = Encoded::new();
        for (name, member) in &self.members {
            positions::add(&mut all, &name.component, member.board.positions());
        }
        all
    }

    fn start(
        &mut self,
        operator: Option<Operator>,
        recipe: Recipe,
        station: Station,
        saved: Positions,
    ) {
        let (id, name, board) = (station.id, TaskName::of(&recipe), Board::new(self.bell.clone()));
        let running = task::run(operator, recipe.clone(), station, board.clone(), saved);
        let shown = name.to_string();
        let handle = self.tasks.spawn(async move {
            match running.await {
                TaskError::Unhandled(letter) => News::Error(letter),
                TaskError::Fatal(error) => News::Error(format!("{shown}: {error}")),
                TaskError::ReaderLeft => News::ReaderLeft,
            }
        });
        self.members.insert(name, Member { id, recipe, board, handle });
    }

    fn retire(&mut self, member: &Member) {
        member.handle.abort();
        member.recipe.opening.state.iter().for_each(|it| it.state.lock().leave_budget());
        let mut last = BTreeMap::new();
        let TaskName { component, index } = TaskName::of(&member.recipe);
        member.board.add_to(&component, index, &mut last);
        Activity::retire(&last, &mut self.retired);
    }
}

//! The life of a task's roots: opened, acked, failed, timed out and replayed.

mod failure;
mod sweep;
mod switch;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{mem, slice};

use gale_proto::TaskId;

pub use self::failure::reason;
use super::NewRoot;
use super::acker::Acker;
use super::pending_limit::PendingLimit;
use super::position_tracker::PositionTracker;
use super::root::{Origins, Root};
use super::row_pool::RowPool;
use super::timeout_clock::{TimeoutClock, micros};
use super::upsert_order::UpsertOrder;
use crate::anchor::{Anchor, EdgeId, EdgeSum, Parent, RootId};
use crate::graph::{Graph, Node};
use crate::message::Acks;
use crate::metrics::TaskMetrics;
use crate::probe::Tracer;
use crate::route::Router;

/// The bound on the rows kept for replay. One more root is admitted while the rows are below the
/// bound.
const MAX_PENDING_BYTES: usize = 64 << 20;

/// How long a task that has no room for roots waits for progress, before it asks the bolts that
/// hold tuples to flush.
const STALL: Duration = Duration::from_millis(20);

/// The pending roots of one task.
///
/// Call `open` for each root while there is `room`, pass on what bolts report, and call `sweep` and
/// `resend` by `deadline`. Each root ends exactly once: completed, or handed back to a spout that
/// replays.
#[derive(Debug)]
pub struct RootTracker {
    graph: Arc<Graph>,
    component: usize,
    is_spout: bool,
    acker: Acker<Tree>,
    pending_limit: PendingLimit,
    clock: TimeoutClock,
    rows: RowPool,
    origins: Origins,
    seed: EdgeId,
    opened_count: u64,
    /// Roots that await replay, under the id of their last attempt, and when each is due.
    waiting: HashMap<RootId, Root>,
    due: BTreeSet<(Instant, RootId)>,
    /// Dead letters that await credit, each with the failed tuple that is acked once the letter is
    /// sent.
    letters: VecDeque<(Vec<u8>, Vec<Parent>)>,
    /// When to check for timeouts next, on the timeout clock.
    next_sweep: Option<u64>,
    /// The floor that was last announced, and the highest sequence number of an attempt that did
    /// not complete.
    announced: u64,
    highest_abandoned: u64,
    /// Whether a bolt has begun to hold tuples since the last flush.
    holding: bool,
    /// How many flushes the task has asked for, so that a bolt can tell a new request from a copy.
    flush_round: u64,
    has_aged: bool,
    last_progress: Instant,
    /// How many microseconds the latest tree took, on the timeout clock.
    pub last_took: u64,
    /// The tags to report to the spout. Present if the spout wants to hear of its acks and
    /// failures.
    pub outcomes: Option<AckedAndFailed>,
    pub position_tracker: PositionTracker,
    /// Present if this task's tuples can reach a bolt that upserts.
    order: Option<UpsertOrder>,
    /// Set while no more roots will come, so that a bolt which waits for more tuples is flushed.
    pub is_paused: bool,
}

#[derive(Debug, Default)]
pub struct AckedAndFailed {
    pub acked: Vec<i64>,
    pub failed: Vec<i64>,
}

/// One attempt at a root.
#[derive(Debug)]
struct Tree {
    root: Root,
    /// When the tree was opened, or when the tree became overdue, on the timeout clock.
    since: u64,
    age: Age,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Age {
    Young,
    /// The tree is near its deadline, and a flush might still complete it in time.
    Old,
    /// The tree is past its deadline, and the bolts have been asked which of them holds it.
    Overdue,
    /// The tree is overdue, and a bolt has said that it was stuck on some other tuple.
    Excused,
}

/// One reading of the clock, which many roots share so that none needs its own.
#[derive(Clone, Copy, Debug)]
struct ClockReading {
    tree: u64,
    wall: u64,
}

/// What the roots that are opened together have in common.
#[derive(Clone, Copy, Debug)]
pub struct RootBatch {
    at: ClockReading,
    origin: Option<u32>,
}

impl RootTracker {
    pub fn new(graph: Arc<Graph>, task: TaskId, seed: u64, now: Instant) -> Self {
        let component = graph.component_of(task);
        Self {
            component,
            is_spout: graph.nodes[component].inputs.is_empty(),
            acker: Acker::new(task),
            pending_limit: PendingLimit::new(
                graph.config.max_pending,
                micros(graph.config.timeout),
            ),
            clock: TimeoutClock::new(now),
            rows: RowPool::default(),
            origins: Origins::default(),
            seed: EdgeId(seed),
            opened_count: 0,
            waiting: HashMap::new(),
            due: BTreeSet::new(),
            letters: VecDeque::new(),
            next_sweep: None,
            announced: 1,
            highest_abandoned: 0,
            holding: false,
            flush_round: 0,
            has_aged: false,
            last_progress: now,
            last_took: 0,
            outcomes: None,
            position_tracker: PositionTracker::default(),
            order: graph.nodes[component].feeds_upsert.then(UpsertOrder::default),
            is_paused: false,
            graph,
        }
    }

    /// Roots that await replay count too, so that failures slow the source down.
    #[inline]
    pub fn pending(&self) -> usize {
        self.acker.len() + self.waiting.len()
    }

    /// How many more roots may be opened.
    #[inline]
    pub fn room(&self) -> usize {
        if !self.graph.config.is_tracked {
            return usize::MAX;
        }
        if self.rows.bytes() >= MAX_PENDING_BYTES || !self.letters.is_empty() {
            return 0;
        }
        let in_order = self.order.as_ref().map(|order| order.room(self.acker.next_sequence()));
        self.pending_limit.room(self.pending()).min(in_order.unwrap_or(usize::MAX))
    }

    /// Begins a batch of calls to `open`. `due` is when the tuples were due at their source, if the
    /// source says. `origin` is the file whose line numbers the tags are, if there is such a file.
    pub fn begin(
        &mut self,
        now: Instant,
        due: Option<Instant>,
        origin: Option<&Arc<str>>,
    ) -> RootBatch {
        if self.pending() == 0 {
            self.origins.clear();
        }
        self.last_progress = now;
        let at =
            ClockReading { tree: self.clock.read(now), wall: self.clock.wall(due.unwrap_or(now)) };
        RootBatch { at, origin: origin.map(|file| self.origins.number(file)) }
    }

    #[inline(always)]
    pub fn open(
        &mut self,
        new: NewRoot<'_>,
        root_batch: RootBatch,
        trace: Option<&mut Parent>,
        router: &mut Router,
        metrics: &mut TaskMetrics,
    ) {
        if !self.graph.config.is_tracked {
            router.route(
                new.stream,
                new.row,
                new.task,
                trace.map(slice::from_mut).unwrap_or_default(),
            );
            return self.ack_tag(new.tag);
        }
        self.opened_count += 1;
        let root = Root {
            stream: new.stream,
            row: self.rows.insert(new.row),
            task: new.task,
            tag: new.tag,
            origin: root_batch.origin,
            emitted_at: root_batch.at.wall,
            edge: self.seed.child(self.opened_count),
            first: 0,
            interval: self.position_tracker.open(),
            history: None,
        };
        self.attempt(root, root_batch.at, trace, router, metrics);
        self.pending_limit.opened(self.pending());
    }

    /// Queues an ack of the tuple with this tag for the spout.
    #[inline(always)]
    pub fn ack_tag(&mut self, tag: Option<i64>) {
        if let (Some(outcomes), Some(tag)) = (&mut self.outcomes, tag) {
            outcomes.acked.push(tag);
        }
    }

    pub fn ack(&mut self, acks: &Acks, now: Instant, metrics: &mut TaskMetrics) {
        let (at, pending) = (self.read_clock(now), self.pending());
        for &(root, edges) in &acks.sums {
            if let Some(tree) = self.acker.ack(root, edges) {
                let took = if tree.age < Age::Overdue { at.tree - tree.since } else { u64::MAX };
                self.pending_limit.completed(took, pending);
                self.last_took = took;
                self.complete(tree.root, at, metrics);
                self.last_progress = now;
            }
        }
        if acks.newly_held > 0 {
            (self.holding, self.last_progress) = (true, now);
            self.pending_limit.held(acks.newly_held as usize);
        }
    }

    /// Sends the dead letters and the replays that are due, as far as links have room.
    pub fn resend(
        &mut self,
        now: Instant,
        mut tracer: Option<&mut Tracer>,
        router: &mut Router,
        metrics: &mut TaskMetrics,
    ) {
        let dead_letter_stream = self.node().dead_letter_stream();
        while router.has_room(dead_letter_stream)
            && let Some((letter, mut parents)) = self.letters.pop_front()
        {
            router.route(dead_letter_stream, &letter, None, &mut parents);
            let sums = parents.iter().map(|parent| (parent.root, parent.owed)).collect();
            self.ack(&Acks { sums, newly_held: 0 }, now, metrics);
        }
        while self.next_replay(router).is_some_and(|due| due <= now)
            && let Some((_, id)) = self.due.pop_first()
            && let Some(root) = self.waiting.remove(&id)
        {
            metrics.counters.replayed += u64::from(root.history.is_some());
            self.last_progress = now;
            let at = self.read_clock(now);
            match &mut tracer {
                None => self.attempt(root, at, None, router, metrics),
                Some(tracer) => {
                    let (stream, row) = (root.stream, self.rows.get(&root.row).to_vec());
                    tracer.trace_root((stream, &row), true, |it| {
                        self.attempt(root, at, it, router, metrics)
                    });
                }
            }
        }
    }

    pub fn pause(&mut self, now: Instant, time: Duration) {
        self.clock.pause(now, time);
    }

    /// The round of the `Flush` marker to send now, if trees are stuck on tuples that a bolt holds.
    pub fn take_flush(&mut self, now: Instant) -> Option<u64> {
        let stalled = self.stall_deadline().is_some_and(|deadline| deadline <= now);
        let wanted = (mem::take(&mut self.has_aged) || stalled) && self.holding;
        self.holding &= !wanted;
        self.flush_round += u64::from(wanted);
        wanted.then_some(self.flush_round)
    }

    pub fn deadline(&self, router: &Router) -> Option<Instant> {
        let sweep = self.next_sweep.map(|reading| self.clock.when(reading));
        [sweep, self.next_replay(router), self.stall_deadline()].into_iter().flatten().min()
    }

    /// A fresh instance of a spout knows none of the tags that the old one gave.
    pub fn forget_tags(&mut self) {
        let open = self.acker.iter_mut().map(|(_, tree)| &mut tree.root);
        open.chain(self.waiting.values_mut()).for_each(|root| root.tag = None);
        self.outcomes.iter_mut().for_each(|outcomes| *outcomes = AckedAndFailed::default());
    }

    fn node(&self) -> &Node {
        &self.graph.nodes[self.component]
    }

    fn read_clock(&self, now: Instant) -> ClockReading {
        ClockReading { tree: self.clock.read(now), wall: self.clock.wall(now) }
    }

    /// When the first replay is due, if nothing but time holds it back.
    fn next_replay(&self, router: &Router) -> Option<Instant> {
        let (due, id) = self.due.first()?;
        let has_room = self.acker.len() < self.pending_limit.limit() && self.letters.is_empty();
        (has_room && router.has_room(self.waiting.get(id)?.stream)).then_some(*due)
    }

    fn stall_deadline(&self) -> Option<Instant> {
        let wait = STALL.min(self.graph.config.timeout / 10);
        (self.holding && (self.room() == 0 || self.is_paused)).then(|| self.last_progress + wait)
    }

    #[inline(always)]
    fn attempt(
        &mut self,
        mut root: Root,
        at: ClockReading,
        trace: Option<&mut Parent>,
        router: &mut Router,
        metrics: &mut TaskMetrics,
    ) {
        let id = self.acker.next_id();
        let anchor = Anchor { root: id, edge: root.edge };
        let mut parent = [Parent { owed: EdgeSum(0), ..anchor.into() }];
        let mut mark = None;
        match &mut self.order {
            None => {}
            Some(order) if root.first == 0 => {
                root.first = id.sequence();
                order.open(root.first);
            }
            Some(_) => mark = Some(RootId::new(TaskId::REPLAY_MARK, root.first)),
        }
        let row = self.rows.get(&root.row);
        if trace.is_none() && mark.is_none() {
            router.route(root.stream, row, root.task, &mut parent);
        } else {
            let mut all = vec![parent[0]];
            all.extend(trace.as_deref());
            all.extend(mark.map(|mark| Parent::from(Anchor { root: mark, ..anchor })));
            router.route(root.stream, row, root.task, &mut all);
            parent[0] = all[0];
            trace.into_iter().for_each(|trace| *trace = all[1]);
        }
        if parent[0].children == 0 {
            return self.complete(root, at, metrics);
        }
        self.acker.open(id, parent[0].owed, Tree { root, since: at.tree, age: Age::Young });
        if self.next_sweep.is_none() {
            self.next_sweep = Some(at.tree + self.ages().old);
        }
    }

    #[inline(always)]
    fn complete(&mut self, root: Root, at: ClockReading, metrics: &mut TaskMetrics) {
        if self.is_spout {
            metrics.counters.acked += 1;
            metrics.record_latency(at.wall.saturating_sub(root.emitted_at));
        }
        self.ack_tag(root.tag);
        match &mut self.order {
            None => self.release(root),
            Some(order) => {
                order.complete(Root { tag: None, ..root });
                self.retire();
            }
        }
    }

    #[inline(always)]
    fn release(&mut self, root: Root) {
        self.position_tracker.close(root.interval);
        self.rows.release(root.row);
    }

    /// Removes a root from the upsert order, when the root leaves this task without completing.
    fn forget_order(&mut self, root: &Root) {
        self.order.iter_mut().for_each(|order| order.forget(root.first));
        self.retire();
    }

    fn retire(&mut self) {
        while let Some(root) = self.order.as_mut().and_then(UpsertOrder::take_retired) {
            self.release(root);
        }
    }
}

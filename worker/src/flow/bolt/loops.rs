//! A bolt task's part in a loop: letting feedback go first, the barrier of its feedback queue, and
//! finding out when the loop is empty.
//!
//! Once no more can enter a loop, the loop's first task probes all its tasks again and again. Each
//! answers when it has nothing to do and all that it has sent is processed. If no task has sent a
//! tuple within the loop between two of its answers, there was a moment when all were idle with
//! nothing on the way. The feedback inputs then end, and the loop ends as any other graph does.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use gale_operator::Output;
use gale_proto::{FeedbackTuples, LoopSignal, TaskId};
use gale_tuple::Reader;

use super::{BoltCall, BoltFlow};
use crate::error::TaskError;
use crate::flow::identity::TaskIdentity;
use crate::graph::LoopShape;
use crate::message::{Message, StreamMarker};
use crate::route::{Backlog, LoopTuple};

const PROBE_INTERVAL: Duration = Duration::from_millis(2);

/// A barrier waits for the feedback queue to empty, for this long and for a second more for each
/// MiB in the queue. The barrier can only come behind new input, so without the wait each checkpoint
/// would add to an overloaded loop.
const BARRIER_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Loop {
    shape: LoopShape,
    /// The senders that have tuples waiting for this task's feedback inputs.
    backlogged: BTreeSet<TaskId>,
    /// When this task first saw that a checkpoint waits for the barrier of its feedback queue.
    barrier_wanted_at: Option<Instant>,
    open_outer_senders: usize,
    /// The probes since the last answer: the coordinator's, and one from each sender within the
    /// loop, which follows any watermark that could make this task emit.
    probes: usize,
    /// How many bytes the task had sent within the loop at its last answer.
    sent_at_answer: Option<u64>,
    /// Set from an answer until the next input or probe. Ticks and timers wait meanwhile, since
    /// what they emit could find the loop closed.
    is_resting: bool,
    is_closed: bool,
    /// Present in the loop's first task, until the loop closes.
    coordinator: Option<Coordinator>,
}

#[derive(Debug)]
struct Coordinator {
    /// When to probe next. `None` while answers are awaited.
    due: Option<Instant>,
    answers: usize,
    has_seen_activity: bool,
}

impl Loop {
    pub fn of(me: &TaskIdentity, now: Instant) -> Option<Self> {
        let shape = me.graph().loop_of(me.component())?;
        let coordinator = Coordinator { due: Some(now), answers: 0, has_seen_activity: false };
        Some(Self {
            backlogged: BTreeSet::new(),
            barrier_wanted_at: None,
            open_outer_senders: shape.outer_senders,
            probes: 0,
            sent_at_answer: None,
            is_resting: false,
            is_closed: false,
            coordinator: (shape.tasks[0] == me.task()).then_some(coordinator),
            shape,
        })
    }

    pub fn feedback_senders(&self) -> usize {
        self.shape.feedback_senders.len()
    }

    pub fn holds_timers(&self) -> bool {
        self.is_resting || self.is_closed
    }

    pub fn note_input(&mut self) {
        self.is_resting = false;
    }

    pub fn note_marker(&mut self, from: TaskId, marker: StreamMarker) {
        match marker {
            StreamMarker::LoopProbe => self.probes += 1,
            StreamMarker::End { .. } if !self.has(from) => self.open_outer_senders -= 1,
            _ => {}
        }
    }

    fn has(&self, task: TaskId) -> bool {
        self.shape.tasks.binary_search(&task).is_ok()
    }

    fn probe_deadline(&self) -> Option<Instant> {
        self.coordinator.as_ref()?.due.filter(|_| self.open_outer_senders == 0)
    }

    fn barrier_deadline(&self, queued_bytes: u64) -> Option<Instant> {
        Some(self.barrier_wanted_at? + BARRIER_PATIENCE + Duration::from_secs(queued_bytes >> 20))
    }
}

impl BoltFlow {
    pub(super) fn take_loop_signal(&mut self, from: TaskId, signal: LoopSignal, now: Instant) {
        let Some(own) = &mut self.own_loop else { return };
        match signal {
            LoopSignal::Backlogged => _ = own.backlogged.insert(from),
            LoopSignal::CaughtUp => _ = own.backlogged.remove(&from),
            LoopSignal::Probe => (own.probes, own.is_resting) = (own.probes + 1, false),
            LoopSignal::Close => {
                own.is_closed = true;
                self.out.router.close_feedback();
            }
            LoopSignal::Quiet | LoopSignal::Active => {
                let Some(coordinator) = &mut own.coordinator else { return };
                coordinator.answers += 1;
                coordinator.has_seen_activity |= signal == LoopSignal::Active;
                if coordinator.answers < own.shape.tasks.len() {
                    return;
                }
                if std::mem::take(&mut coordinator.has_seen_activity) {
                    (coordinator.due, coordinator.answers) = (Some(now + PROBE_INTERVAL), 0);
                } else {
                    own.coordinator = None;
                    self.out.tell(&own.shape.tasks, &Message::Loop(LoopSignal::Close));
                }
            }
        }
    }

    /// While feedback is waiting, new input does not enter the loop. Returns whether there is
    /// something to take from the input queue.
    pub(super) fn favour_feedback(&mut self) -> bool {
        let Some(own) = self.own_loop.as_ref().filter(|it| !it.backlogged.is_empty()) else {
            return true;
        };
        self.input_queue
            .put_first(|sender| own.shape.feedback_senders.binary_search(&sender).is_err())
    }

    /// Sends the next probe and the barrier of the feedback queue, if they are due.
    pub(super) fn advance_loop(&mut self, now: Instant) {
        let Some(own) = &mut self.own_loop else { return };
        if own.probe_deadline().is_some_and(|due| due <= now) {
            own.coordinator.iter_mut().for_each(|it| it.due = None);
            self.out.tell(&own.shape.tasks, &Message::Loop(LoopSignal::Probe));
        }
        let router = &mut self.out.router;
        let wanted = self.out.checkpoints.to_take().filter(|_| router.owes_feedback_barrier());
        own.barrier_wanted_at = wanted.map(|_| own.barrier_wanted_at.unwrap_or(now));
        let queued = router.feedback_bytes();
        if let Some(id) = wanted
            && (queued == 0 || own.barrier_deadline(queued) <= Some(now))
        {
            router.hold_feedback(id);
            own.barrier_wanted_at = None;
        }
    }

    pub(super) fn loop_deadline(&self) -> Option<Instant> {
        let own = self.own_loop.as_ref()?;
        own.probe_deadline()
            .into_iter()
            .chain(own.barrier_deadline(self.out.router.feedback_bytes()))
            .min()
    }

    /// Answers the latest probe, if the task has nothing to do. The caller has found no call to make.
    pub(super) fn answer_probe(&mut self) -> Option<BoltCall> {
        let own = self.own_loop.as_mut()?;
        let is_asked = own.probes > own.shape.inner_senders && own.open_outer_senders == 0;
        let is_idle = is_asked && self.input_queue.is_empty() && self.out.queue.is_empty();
        if is_idle && self.lifecycle.take_flush() {
            return Some(BoltCall::Flush { then: None });
        }
        let is_idle = is_idle && self.out.held.len() + self.out.roots.pending() == 0;
        let sent = is_idle.then(|| self.out.router.processed_by(|task| own.has(task)))??;
        let is_quiet = own.sent_at_answer.replace(sent) == Some(sent);
        (own.probes, own.is_resting) = (0, true);
        let answer = if is_quiet { LoopSignal::Quiet } else { LoopSignal::Active };
        self.out.router.send_marker(StreamMarker::LoopProbe, |task| own.has(task));
        self.out.router.seal(&mut self.out.outbox);
        self.out.outbox.push((own.shape.tasks[0], Message::Loop(answer)));
        None
    }

    /// The tuples that a snapshot must keep, because they wait for a feedback input.
    pub fn feedback_snapshot(&self) -> Vec<Backlog> {
        self.out.router.feedback_snapshot()
    }

    /// Queues the tuples from a checkpoint again. One whose input has since gone, or has other
    /// fields, becomes a dead letter.
    pub fn restore_feedback(&mut self, saved: &FeedbackTuples) -> Result<(), TaskError> {
        let graph = self.out.me.graph().clone();
        let reader = graph.nodes.iter().position(|node| node.id == saved.reader);
        let streams = &graph.nodes[self.out.me.component()].streams;
        let same = |old: &gale_proto::Stream| {
            let names = || old.fields.iter().map(|it| (&*it.name, &*it.holds));
            let found = streams.iter().position(|it| {
                it.name == old.name
                    && it.fields.iter().map(|it| (&*it.name, it.holds.name())).eq(names())
            });
            Some((found? as u32, reader?))
                .filter(|&(stream, reader)| self.out.router.feeds_back(stream, reader))
        };
        let places = Vec::from_iter(saved.streams.iter().map(same));
        let (mut records, mut letters) = (Reader::new(&saved.records), Output::default());
        while !records.rest().is_empty() {
            let tuple = LoopTuple::read(&mut records)
                .map_err(|error| TaskError::Fatal(format!("its saved loop is damaged: {error}")))?;
            match places.get(tuple.stream as usize).copied().flatten() {
                Some((stream, reader)) => {
                    self.out
                        .router
                        .queue_for(reader, &LoopTuple { stream, anchors: Vec::new(), ..tuple });
                }
                None => {
                    let error = "an update changed its feedback input while it was in the loop";
                    letters.unreadable(
                        tuple.row,
                        format!("the loop to `{}`", saved.reader),
                        error.into(),
                    );
                }
            }
        }
        self.out.enqueue(letters, None);
        Ok(())
    }
}

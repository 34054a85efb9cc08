use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use gale_operator::{Output, Refused, Stamp};
use gale_proto::span::Outcome;
use gale_proto::{Cause, Probes, TaskId};

use super::call_output::CallOutput;
use super::checkpoints::Checkpoints;
use super::retry_queue::RetryQueue;
use super::shedder::Shedder;
use super::spout::confirmations::Confirmations;
use super::stamps::Family;
use crate::acking::{AckBuffer, HeldInputs, RootTracker};
use crate::batch::Slice;
use crate::error::TaskError;
use crate::graph::{Graph, Node};
use crate::message::{Message, Outbox, StreamMarker};
use crate::metrics::TaskMetrics;
use crate::probe::{Tap, Tracer};
use crate::route::Router;
use crate::time::Watermark;

/// The half of a task that spouts and bolts share: it applies what calls did, in order and as fast
/// as links and the window allow, and looks after the roots and the held inputs that result.
#[derive(Debug)]
pub struct Outbound {
    pub outbox: Outbox,
    pub metrics: TaskMetrics,
    pub checkpoints: Checkpoints,
    pub tap: Option<Tap>,
    pub tracer: Option<Tracer>,
    pub(super) shedder: Option<Shedder>,
    pub(super) retry_queue: RetryQueue,
    pub(super) graph: Arc<Graph>,
    pub(super) task: TaskId,
    pub(super) component: usize,
    pub(super) router: Router,
    pub(super) roots: RootTracker,
    pub(super) held: HeldInputs,
    /// Whether an input has been held since the bolt last flushed.
    pub(super) holds_more: bool,
    pub(super) acks: AckBuffer,
    /// The last that it has sent in this epoch.
    pub(super) announced: Watermark,
    /// The latest event time that it has seen.
    pub latest: i64,
    pub(super) family: Family,
    /// Which of a spout's streams have event time.
    pub(super) timed_streams: Vec<bool>,
    /// Present for a spout that wants to hear which positions are safe.
    pub(super) confirmations: Option<Confirmations>,
    pub(super) jobs: VecDeque<Job>,
    flush_round: u64,
    has_ended: bool,
}

#[derive(Debug)]
pub(super) enum Job {
    Apply(Box<CallOutput>),
    SendMarker(StreamMarker),
    FailHeld(Cause, String),
    /// Makes dead letters of the records that a destination refused at a commit.
    Refuse(std::vec::IntoIter<Refused>),
}

impl Outbound {
    pub(super) fn new(graph: Arc<Graph>, task: TaskId, seed: u64, now: Instant) -> Self {
        let node = graph.node_of(task);
        Self {
            outbox: Outbox::new(),
            metrics: TaskMetrics { by_input: vec![0; node.inputs.len()], ..TaskMetrics::default() },
            checkpoints: Checkpoints::default(),
            tap: None,
            tracer: None,
            shedder: node.shed.map(|latency| Shedder::new(latency, now)),
            retry_queue: RetryQueue::default(),
            task,
            component: graph.component_of(task),
            router: Router::new(&graph, task),
            roots: RootTracker::new(Arc::clone(&graph), task, seed, now),
            held: HeldInputs::default(),
            holds_more: false,
            acks: AckBuffer::default(),
            announced: Watermark::NONE,
            latest: Stamp::NEVER,
            family: Family::default(),
            timed_streams: Vec::new(),
            confirmations: None,
            jobs: VecDeque::new(),
            flush_round: 0,
            has_ended: false,
            graph,
        }
    }

    /// What calls without inputs have emitted is kept, since nothing would bring it back.
    pub(super) fn switch(&mut self, graph: Arc<Graph>, task: TaskId, now: Instant) {
        self.jobs.retain(|job| matches!(job, Job::Apply(call) if call.inputs.is_none()));
        self.roots.switch(Arc::clone(&graph), task, now);
        self.router = Router::new(&graph, task);
        (self.outbox, self.held, self.acks) = Default::default();
        (self.holds_more, self.has_ended, self.tracer) = (false, false, None);
        self.shedder = graph.node_of(task).shed.map(|latency| Shedder::new(latency, now));
        self.announced = Watermark::NONE;
        if graph.node_of(task).resets_watermark {
            self.latest = Stamp::NEVER;
        }
        self.confirmations.iter_mut().for_each(Confirmations::forget_snapshot);
        (self.task, self.component, self.graph) = (task, graph.component_of(task), graph);
    }

    pub fn set_probes(&mut self, Probes { taps, traces }: &Probes) {
        let id = &self.graph.nodes[self.component].id;
        self.tap = taps.get(id).map(|&per_second| Tap::new(per_second));
        if traces.is_empty() {
            return self.tracer = None;
        }
        let tracer = self.tracer.get_or_insert_with(|| Tracer::new(self.graph.clone(), self.task));
        tracer.set_rate(traces.get(id).copied());
    }

    /// For a spout that will emit it all again.
    pub(super) fn drop_jobs(&mut self) {
        self.jobs.clear();
    }

    pub(super) fn node(&self) -> &Node {
        &self.graph.nodes[self.component]
    }

    pub(super) fn push(&mut self, job: Job) {
        self.jobs.push_back(job);
    }

    /// Sends it behind all that has been emitted, and says whether it was news.
    pub(super) fn announce(&mut self, watermark: Watermark) -> bool {
        let is_news = std::mem::replace(&mut self.announced, watermark) != watermark;
        if is_news {
            self.push(Job::SendMarker(StreamMarker::Watermark(watermark)));
        }
        is_news
    }

    /// Takes what a call did. One that only acks need not wait behind earlier output.
    pub(super) fn enqueue(&mut self, output: Output, inputs: Option<Slice>) {
        self.metrics.counters.late += output.late.len() as u64;
        self.metrics.counters.dropped += output.dropped;
        self.metrics.counters.capped += output.capped;
        if let Some(tap) = &mut self.tap {
            tap.sample(&output, inputs.as_ref(), &self.graph, self.task);
        }
        if !output.actions.is_empty() {
            return self.push(Job::Apply(Box::new(CallOutput::new(output, inputs))));
        }
        if let Some(Slice { batch, tuples, has_timed_out: false, .. }) = inputs {
            self.metrics.counters.acked += tuples.len() as u64;
            let anchors = batch.anchors(tuples).iter();
            self.acks.add(anchors.clone().map(|at| (at.root, at.edge.into())));
            if let Some(tracer) = &mut self.tracer {
                tracer.record(anchors.map(|&at| at.into()), None, Outcome::Acked);
            }
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.jobs.is_empty()
    }

    /// Whether the output of a call that had inputs is still waiting.
    pub(super) fn holds_up_input(&self) -> bool {
        self.jobs.iter().any(|job| matches!(job, Job::Apply(call) if call.inputs.is_some()))
    }

    /// Whether calls without inputs have left so much waiting that no more should be made.
    pub(super) fn is_backed_up(&self) -> bool {
        const JOBS: usize = 64;
        const BYTES: usize = 64 << 10;
        let bytes = |job: &Job| match job {
            Job::Apply(call) if call.inputs.is_none() => call.output.rows.len(),
            _ => 0,
        };
        self.jobs.len() >= JOBS || self.jobs.iter().map(bytes).sum::<usize>() >= BYTES
    }

    /// Sends `End` if all that it has emitted is settled.
    pub(super) fn end_if_settled(&mut self, input_ended: bool) {
        if !self.has_ended && self.is_idle() && self.roots.pending() == 0 {
            self.has_ended = true;
            self.metrics.counters.pending = 0;
            self.router.broadcast(StreamMarker::End { input_ended });
            self.router.seal(&mut self.outbox);
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Takes a message that comes from downstream.
    pub(super) fn receive(
        &mut self,
        from: TaskId,
        message: Message,
        now: Instant,
    ) -> Result<(), TaskError> {
        match message {
            Message::Credit { returned, window } => self.router.credit(from, returned, window),
            Message::Acks(acks) => self.roots.ack(&acks, now, &mut self.metrics),
            Message::Failure(failure) => self.roots.fail(from, &failure, now, &mut self.metrics)?,
            Message::Stalled(time) => self.roots.pause(now, time),
            Message::Excused(roots) => self.roots.excuse(&roots),
            Message::Batch(_) | Message::Marker(_) | Message::Sweep(_) => {}
        }
        Ok(())
    }

    pub(super) fn advance(&mut self, now: Instant) -> Result<(), TaskError> {
        if self.has_ended {
            return Ok(());
        }
        if let Some(sweep) = self.roots.sweep(now, &mut self.metrics)? {
            let tasks = self.graph.downstream(self.component);
            self.tell(&tasks, &Message::Sweep(Arc::new(sweep)));
        }
        self.roots.resend(now, self.tracer.as_mut(), &mut self.router, &mut self.metrics);
        self.run_jobs(now)?;
        if self.roots.take_flush(now) {
            // Ahead of the jobs, which are waiting for the very room that it is to make.
            self.flush_round += 1;
            self.router
                .broadcast(StreamMarker::Flush { origin: self.task, round: self.flush_round });
        }
        if self.forgets_held() {
            self.metrics.counters.timed_out += self.held.forget_old(now, self.graph.config.timeout);
        }
        self.metrics.counters.pending =
            (self.roots.pending() + self.held.len() + self.retry_queue.len()) as u64;
        if let Some(positions) = self.roots.position_tracker.take_safe() {
            if let Some(due) =
                self.confirmations.as_mut().filter(|_| !self.graph.config.is_exactly_once)
            {
                due.settle(positions.clone());
            }
            self.metrics.positions = Some(positions);
        }
        self.router.seal(&mut self.outbox);
        self.acks.send(&mut self.outbox);
        Ok(())
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let config = &self.graph.config;
        let forget =
            self.held.oldest().filter(|_| self.forgets_held()).map(|at| at + config.timeout);
        [self.roots.deadline(&self.router), forget]
            .into_iter()
            .flatten()
            .min()
            .filter(|_| !self.has_ended)
    }

    pub(super) fn tell(&mut self, tasks: &[TaskId], message: &Message) {
        self.outbox.extend(tasks.iter().map(|&task| (task, message.clone())));
    }

    fn forgets_held(&self) -> bool {
        !self.graph.config.is_tracked && !self.graph.config.is_exactly_once
    }

    fn run_jobs(&mut self, now: Instant) -> Result<(), TaskError> {
        while let Some(job) = self.jobs.pop_front() {
            match job {
                Job::Apply(mut call) => {
                    if !self.apply(&mut call, now)? {
                        self.jobs.push_front(Job::Apply(call));
                        break;
                    }
                }
                Job::Refuse(mut records) => {
                    while self.can_open(self.node().dead_letter_stream())
                        && let Some(record) = records.next()
                    {
                        self.open_refusal_letter(&record, now)?;
                    }
                    if records.len() > 0 {
                        self.jobs.push_front(Job::Refuse(records));
                        break;
                    }
                }
                Job::SendMarker(marker) => self.router.broadcast(marker),
                Job::FailHeld(cause, error) => {
                    for input in self.held.take_all() {
                        self.fail(input, cause, &error)?;
                    }
                }
            }
        }
        Ok(())
    }
}

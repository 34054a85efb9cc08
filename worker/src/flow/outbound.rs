//! The output half of a task, which spouts and bolts share.

use std::sync::Arc;
use std::time::Instant;

use gale_operator::Output;
use gale_proto::span::Outcome;
use gale_proto::{Probes, TaskId};

use super::call_output::CallOutput;
use super::checkpoints::Checkpoints;
use super::retry_queue::RetryQueue;
use super::shedder::Shedder;

use super::identity::TaskIdentity;
use super::output_queue::{Job, OutputQueue};
use super::stamper::Stamper;
use crate::acking::{AckBuffer, HeldInputs, RootTracker};
use crate::batch::Slice;
use crate::error::TaskError;
use crate::graph::{Graph, Node, TopologyConfig};
use crate::message::{Message, Outbox, StreamMarker};
use crate::metrics::TaskMetrics;
use crate::probe::TaskProbes;
use crate::route::Router;
use crate::time::Watermark;

/// Applies the output of an operator's calls, in order and as fast as credits and the pending limit
/// allow, and tracks the roots and held inputs that result.
///
/// Each field keeps its own invariant, and the methods here, in `apply`, `emit`, `emit_roots` and
/// `emit_stamps` only move work between fields. The public fields are for the task's driver.
#[derive(Debug)]
pub struct Outbound {
    pub outbox: Outbox,
    pub metrics: TaskMetrics,
    pub checkpoints: Checkpoints,
    pub probes: TaskProbes,
    pub(super) me: TaskIdentity,
    pub(super) queue: OutputQueue,
    pub(super) stamper: Stamper,
    pub(super) router: Router,
    /// The tuple trees that this task has started.
    pub(super) roots: RootTracker,
    /// Present for a spout that drops tuples under overload.
    pub(super) shedder: Option<Shedder>,
    /// The next three are where a bolt's inputs go after their call: held, acked or retried.
    pub(super) held: HeldInputs,
    pub(super) acks: AckBuffer,
    pub(super) retry_queue: RetryQueue,
}

impl Outbound {
    pub(super) fn new(graph: Arc<Graph>, task: TaskId, seed: u64, now: Instant) -> Self {
        let node = graph.node_of(task);
        Self {
            outbox: Outbox::new(),
            metrics: TaskMetrics { by_input: vec![0; node.inputs.len()], ..TaskMetrics::default() },
            checkpoints: Checkpoints::default(),
            probes: TaskProbes::default(),
            shedder: node.shed.map(|latency| Shedder::new(latency, now)),
            retry_queue: RetryQueue::default(),

            router: Router::new(&graph, task),
            roots: RootTracker::new(Arc::clone(&graph), task, seed, now),
            held: HeldInputs::default(),
            acks: AckBuffer::default(),
            stamper: Stamper::new(),
            queue: OutputQueue::default(),
            me: TaskIdentity::new(graph, task),
        }
    }

    /// Starts a new epoch, with new links and without the inputs of the old epoch.
    pub(super) fn switch(&mut self, graph: Arc<Graph>, task: TaskId, now: Instant) {
        self.queue.restart();
        self.roots.switch(Arc::clone(&graph), task, now);
        self.router = Router::new(&graph, task);
        (self.outbox, self.held, self.acks) = Default::default();
        self.probes.restart();
        self.shedder = graph.node_of(task).shed.map(|latency| Shedder::new(latency, now));
        self.stamper.restart(graph.node_of(task).resets_watermark);
        self.me = TaskIdentity::new(graph, task);
    }

    pub fn set_probes(&mut self, probes: &Probes) {
        self.probes.set(probes, self.me.graph(), self.me.task());
    }

    #[inline]
    pub fn node(&self) -> &Node {
        self.me.node()
    }

    #[inline]
    pub(super) fn config(&self) -> &TopologyConfig {
        &self.me.graph().config
    }

    /// Queues a watermark behind all that has been emitted, if the watermark has changed. Returns
    /// whether it had changed.
    pub(super) fn announce(&mut self, watermark: Watermark) -> bool {
        let has_changed = self.stamper.announce(watermark);
        if has_changed {
            self.queue.push(Job::SendMarker(StreamMarker::Watermark(watermark)));
        }
        has_changed
    }

    /// Queues the output of a call. A call that only acks need not wait behind earlier output.
    pub(super) fn enqueue(&mut self, mut output: Output, inputs: Option<Slice>) {
        output.replies.drain(..).for_each(|(to, answer)| self.send_answer(&to, answer));
        output.extended.drain(..).for_each(|id| self.extend_timeouts(id, inputs.as_ref()));
        output
            .errors
            .drain(..)
            .for_each(|error| self.metrics.record_error(crate::error::truncate_error(&error)));
        self.metrics.user_metrics = output.metrics.take().or(self.metrics.user_metrics.take());
        self.metrics.counters.late += output.late.len() as u64;
        self.metrics.counters.dropped += output.dropped;
        self.metrics.counters.capped += output.capped;
        if let Some(tap) = self.probes.tap() {
            tap.sample(&output, inputs.as_ref(), self.me.graph(), self.me.task());
        }
        if !output.actions.is_empty() {
            return self.queue.push(Job::Apply(Box::new(CallOutput::new(output, inputs))));
        }
        if let Some(Slice { batch, tuples, has_timed_out: false, .. }) = inputs {
            self.metrics.counters.acked += tuples.len() as u64;
            let anchors = batch.anchors(tuples).iter();
            self.acks.add(anchors.clone().map(|at| (at.root, at.edge.into())));
            if let Some(tracer) = self.probes.tracer() {
                tracer.record(anchors.map(|&at| at.into()), None, Outcome::Acked);
            }
        }
    }

    fn extend_timeouts(&mut self, id: gale_tuple::abi::InputId, inputs: Option<&Slice>) {
        let held = self.held.get_mut(id).into_iter().flat_map(|it| &it.parents).map(|it| it.root);
        let roots = inputs.into_iter().flat_map(|it| it.anchors(id)).map(|it| it.root).chain(held);
        let trees = roots.filter(|root| root.is_tracked());
        self.outbox.extend(trees.map(|root| (root.owner(), Message::Extended(vec![root]))));
    }

    /// Sends `End` if all that the task has emitted has left and is acked.
    pub(super) fn end_if_acked(&mut self, input_ended: bool) {
        if self.roots.pending() == 0 && self.queue.try_end() {
            self.metrics.counters.pending = 0;
            self.router.broadcast(StreamMarker::End { input_ended });
            self.router.seal(&mut self.outbox);
        }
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
            Message::Extended(roots) => self.roots.extend(&roots, now),
            Message::Batch(_)
            | Message::Marker(_)
            | Message::Sweep(_)
            | Message::Loop(_)
            | Message::Reply(_) => {}
        }
        Ok(())
    }

    pub(super) fn advance(&mut self, now: Instant) -> Result<(), TaskError> {
        if self.queue.has_ended() {
            return Ok(());
        }
        if let Some(sweep) = self.roots.sweep(now, &mut self.metrics)? {
            let tasks = self.me.graph().downstream(self.me.component());
            self.tell(&tasks, &Message::Sweep(Arc::new(sweep)));
        }
        self.roots.resend(now, self.probes.tracer(), &mut self.router, &mut self.metrics);
        self.run_jobs(now)?;
        self.router.release_feedback().map_err(TaskError::Fatal)?;
        self.send_undeliverable()?;
        if let Some(round) = self.roots.take_flush(now) {
            // The marker goes ahead of the queued jobs, which are waiting for the room that the
            // flush will make.

            self.router.broadcast(StreamMarker::Flush { origin: self.me.task(), round });
        }
        if self.forgets_held() {
            self.metrics.counters.timed_out += self.held.forget_old(now, self.config().timeout);
        }
        self.metrics.counters.pending =
            (self.roots.pending() + self.held.len() + self.retry_queue.len()) as u64;

        self.router.seal(&mut self.outbox);
        self.acks.send(&mut self.outbox);
        Ok(())
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let config = self.config();
        let forget = self
            .held
            .oldest_untracked()
            .filter(|_| self.forgets_held())
            .map(|at| at + config.timeout);
        [self.roots.deadline(&self.router), forget]
            .into_iter()
            .flatten()
            .min()
            .filter(|_| !self.queue.has_ended())
    }

    pub(super) fn tell(&mut self, tasks: &[TaskId], message: &Message) {
        self.outbox.extend(tasks.iter().map(|&task| (task, message.clone())));
    }

    fn forgets_held(&self) -> bool {
        !self.config().is_exactly_once
    }

    fn run_jobs(&mut self, now: Instant) -> Result<(), TaskError> {
        while let Some(job) = self.queue.pop() {
            match job {
                Job::Apply(mut call) => {
                    if !self.apply(&mut call, now)? {
                        self.queue.put_back(Job::Apply(call));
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
                        self.queue.put_back(Job::Refuse(records));
                        break;
                    }
                }
                Job::SendMarker(marker) => {
                    self.send_undeliverable()?;
                    self.router.broadcast(marker);
                }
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

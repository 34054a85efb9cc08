//! The async shell around a flow, which spouts and bolts share.

use std::pin::{Pin, pin};
use std::time::{Duration, Instant};

use gale_proto::Snapshot;
use tokio::time::{Sleep, sleep_until};

use crate::error::TaskError;
use crate::flow::Flow;
use crate::mailbox::{Envelope, TaskContext};
use crate::metrics::WorkState;
use crate::status::SharedStatus;

/// A task logs its first few errors, and from then on one in each interval.
const FIRST_ERRORS: u32 = 3;
const ERROR_INTERVAL: Duration = Duration::from_secs(10);

/// The time, which tests can make virtual.
pub fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// Connects a flow to its mailbox, the dispatcher and a timer.
pub struct Driver<F> {
    pub flow: F,
    pub context: TaskContext,
    pub status: SharedStatus,
    timer: Pin<Box<Sleep>>,
    /// Whether this epoch's drain has run out of time.
    is_abandoned: bool,
    errors_logged: u32,
    errors_skipped: u64,
    last_logged: Instant,
}

impl<F: Flow> Driver<F> {
    pub fn new(flow: F, context: TaskContext, status: SharedStatus) -> Self {
        let timer = Box::pin(sleep_until(now().into()));
        Self {
            flow,
            context,
            status,
            timer,
            is_abandoned: false,
            errors_logged: 0,
            errors_skipped: 0,
            last_logged: now(),
        }
    }

    /// Runs a call of the operator, and meanwhile goes on with acks, credits and timeouts.
    pub async fn during_call<T>(&mut self, call: impl Future<Output = T>) -> Result<T, TaskError> {
        let mut call = pin!(call);
        self.status.begin_call(now());
        loop {
            if let Some(result) = self.listen(&mut call, false).await? {
                self.status.end_call(now());
                return Ok(result);
            }
            self.flow.advance(now())?;
            self.send();
        }
    }

    /// Waits for a message, the flow's deadline or `other`. Returns the result of `other` if that
    /// came first.
    pub async fn wait<T>(
        &mut self,
        other: impl Future<Output = T>,
    ) -> Result<Option<T>, TaskError> {
        self.enter_state(self.flow.wait_state());
        self.listen(other, true).await
    }

    pub fn enter_working_state(&self) {
        self.enter_state(if self.flow.is_retrying() {
            WorkState::Retrying
        } else {
            WorkState::Busy
        });
    }

    pub fn enter_state(&self, work_state: WorkState) {
        self.status.enter_state(work_state, now());
    }

    async fn listen<T>(
        &mut self,
        other: impl Future<Output = T>,
        is_waiting: bool,
    ) -> Result<Option<T>, TaskError> {
        let deadline = self.flow.deadline().map(tokio::time::Instant::from_std);
        if let Some(deadline) = deadline.filter(|deadline| *deadline != self.timer.deadline()) {
            self.timer.as_mut().reset(deadline);
        }
        let (result, envelope) = tokio::select! {
            biased;
            result = other => (Some(result), None),
            Some(envelope) = self.context.mailbox.recv() => (None, Some(envelope)),
            () = &mut self.timer, if deadline.is_some() => (None, None),
        };
        if is_waiting {
            self.enter_working_state();
        }
        match envelope {
            Some(envelope) => self.take(envelope, now())?,
            None if result.is_some() => return Ok(result),
            None => {}
        }
        self.collect()?;
        Ok(None)
    }

    /// Hands the flow the messages that are waiting.
    pub fn collect(&mut self) -> Result<(), TaskError> {
        let now = now();
        for _ in 0..self.context.mailbox.len() {
            let Ok(envelope) = self.context.mailbox.try_recv() else { break };
            self.take(envelope, now)?;
        }
        Ok(())
    }

    /// Sends the messages in the flow's outbox, and publishes the flow's metrics.
    pub fn send(&mut self) {
        self.log_error();
        let outbound = self.flow.outbound();
        for warning in outbound.metrics.warnings.drain(..) {
            tracing::warn!(task = self.context.graph.name(self.context.id), "{warning}");
        }
        self.status.publish(&mut outbound.metrics, &self.context.graph);
        outbound.probes.tap().into_iter().for_each(|tap| self.status.add_samples(&mut tap.samples));
        outbound
            .probes
            .tracer()
            .into_iter()
            .for_each(|tracer| self.status.add_spans(&mut tracer.spans));
        self.status.publish_commits(outbound.checkpoints.commits());
        for (to, message) in outbound.outbox.drain(..) {
            self.context.dispatcher.send(self.context.id, to, message);
        }
        let may_end = self.flow.is_done() || (self.is_abandoned && !self.flow.would_lose_output());
        if let Some(ended) = self.context.ended.take_if(|_| may_end) {
            ended.send(()).ok();
        }
    }

    fn take(&mut self, envelope: Envelope, now: Instant) -> Result<(), TaskError> {
        match envelope {
            Envelope::From(from, message) => return self.flow.receive(from, message, now),
            Envelope::Phase(phase) => self.flow.set_phase(phase),
            Envelope::Leave => self.flow.leave(),
            Envelope::Checkpoints { wanted, complete } => {
                self.flow.outbound().checkpoints.update(wanted, complete)
            }
            Envelope::Probes(probes) => self.flow.outbound().set_probes(&probes),
            Envelope::Abandon { stays } => {
                self.is_abandoned = true;
                if !stays {
                    self.flow.abandon()?;
                }
            }
            Envelope::Switch(context) => {
                self.send();
                (self.context, self.is_abandoned) = (*context, false);
                self.flow.switch(self.context.graph.clone(), self.context.id, now);
                self.begin_epoch();
                if self.context.rewind.is_some() {
                    self.flow.go_back();
                }
            }
        }
        Ok(())
    }

    pub fn begin_epoch(&mut self) {
        if let Some(checkpointing) = &self.context.checkpointing {
            self.flow.outbound().checkpoints.restart(checkpointing.checkpoint.id);
        }
    }

    /// An empty snapshot for checkpoint `id` of the current epoch.
    pub fn snapshot(&self, id: u64) -> Snapshot {
        Snapshot {
            epoch: self.context.dispatcher.epoch.0,
            id,
            is_final: self.flow.is_done(),
            ..Snapshot::default()
        }
    }

    fn log_error(&mut self) {
        let Some((error, count)) = &self.flow.outbound().metrics.error else { return };
        self.errors_skipped += count;
        if self.errors_logged >= FIRST_ERRORS && now() < self.last_logged + ERROR_INTERVAL {
            return;
        }
        let task = self.context.graph.name(self.context.id);
        match std::mem::take(&mut self.errors_skipped) - 1 {
            0 => tracing::warn!(task, "{error}"),
            others => tracing::warn!(task, "{error} (and {others} more errors)"),
        }
        (self.errors_logged, self.last_logged) = (self.errors_logged.saturating_add(1), now());
    }
}

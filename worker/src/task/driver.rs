use std::pin::{Pin, pin};
use std::time::{Duration, Instant};

use gale_proto::Snapshot;
use tokio::time::{Sleep, sleep_until};

use crate::board::Board;
use crate::error::TaskError;
use crate::flow::Flow;
use crate::post::{Delivery, Station};
use crate::vitals::Doing;

/// A task logs its first few errors, and from then on one in each interval.
const FIRST_ERRORS: u32 = 3;
const ERROR_INTERVAL: Duration = Duration::from_secs(10);

/// The time, which tests can make virtual.
pub fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// Connects a flow to its mailbox, the post and a timer.
pub struct Driver<F> {
    pub flow: F,
    pub station: Station,
    pub board: Board,
    timer: Pin<Box<Sleep>>,
    /// Whether this epoch's drain has run out of time.
    is_abandoned: bool,
    errors_logged: u32,
    errors_skipped: u64,
    last_logged: Instant,
}

impl<F: Flow> Driver<F> {
    pub fn new(flow: F, station: Station, board: Board) -> Self {
        let timer = Box::pin(sleep_until(now().into()));
        Self {
            flow,
            station,
            board,
            timer,
            is_abandoned: false,
            errors_logged: 0,
            errors_skipped: 0,
            last_logged: now(),
        }
    }

    /// Runs a call of the operator, and meanwhile goes on with acks, credits and timeouts.
    pub async fn during<T>(&mut self, call: impl Future<Output = T>) -> Result<T, TaskError> {
        let mut call = pin!(call);
        self.board.begin_call(now());
        loop {
            if let Some(result) = self.listen(&mut call, false).await? {
                self.board.end_call(now());
                return Ok(result);
            }
            self.flow.advance(now())?;
            self.send();
        }
    }

    /// Waits for a message, the flow's deadline or `other`, and gives the result of `other`.
    pub async fn wait<T>(
        &mut self,
        other: impl Future<Output = T>,
    ) -> Result<Option<T>, TaskError> {
        self.turn_to(self.flow.waits_as());
        self.listen(other, true).await
    }

    pub fn turn_to_work(&self) {
        self.turn_to(if self.flow.is_retrying() { Doing::Retrying } else { Doing::Busy });
    }

    pub fn turn_to(&self, doing: Doing) {
        self.board.turn_to(doing, now());
    }

    async fn listen<T>(
        &mut self,
        other: impl Future<Output = T>,
        rests: bool,
    ) -> Result<Option<T>, TaskError> {
        let deadline = self.flow.deadline().map(tokio::time::Instant::from_std);
        if let Some(deadline) = deadline.filter(|deadline| *deadline != self.timer.deadline()) {
            self.timer.as_mut().reset(deadline);
        }
        let (result, delivery) = tokio::select! {
            biased;
            result = other => (Some(result), None),
            Some(delivery) = self.station.mailbox.recv() => (None, Some(delivery)),
            () = &mut self.timer, if deadline.is_some() => (None, None),
        };
        if rests {
            self.turn_to_work();
        }
        match delivery {
            Some(delivery) => self.take(delivery, now())?,
            None if result.is_some() => return Ok(result),
            None => {}
        }
        self.collect()?;
        Ok(None)
    }

    /// Hands the flow the messages that are waiting.
    pub fn collect(&mut self) -> Result<(), TaskError> {
        let now = now();
        for _ in 0..self.station.mailbox.len() {
            let Ok(delivery) = self.station.mailbox.try_recv() else { break };
            self.take(delivery, now)?;
        }
        Ok(())
    }

    /// Sends the flow's mail and publishes its counts.
    pub fn send(&mut self) {
        self.log_error();
        let outbound = self.flow.outbound();
        for notice in outbound.tally.notices.drain(..) {
            tracing::warn!(task = self.station.graph.name(self.station.id), "{notice}");
        }
        self.board.publish(&mut outbound.tally, &self.station.graph);
        outbound.tap.iter_mut().for_each(|tap| self.board.add_samples(&mut tap.samples));
        outbound.tracer.iter_mut().for_each(|tracer| self.board.add_spans(&mut tracer.spans));
        self.board.confirm(outbound.checkpoints.commits);
        for (to, message) in outbound.mail.drain(..) {
            self.station.post.send(self.station.id, to, message);
        }
        let may_end = self.flow.is_done() || (self.is_abandoned && !self.flow.would_lose_output());
        if let Some(ended) = self.station.ended.take_if(|_| may_end) {
            ended.send(()).ok();
        }
    }

    fn take(&mut self, delivery: Delivery, now: Instant) -> Result<(), TaskError> {
        match delivery {
            Delivery::From(from, message) => return self.flow.receive(from, message, now),
            Delivery::Phase(phase) => self.flow.set_phase(phase),
            Delivery::Leave => self.flow.leave(),
            Delivery::Checkpoints { wanted, complete } => {
                self.flow.outbound().checkpoints.hear(wanted, complete)
            }
            Delivery::Probes(probes) => self.flow.outbound().set_probes(&probes),
            Delivery::Abandon { stays } => {
                self.is_abandoned = true;
                if !stays {
                    self.flow.abandon()?;
                }
            }
            Delivery::Switch(station) => {
                self.send();
                (self.station, self.is_abandoned) = (*station, false);
                self.flow.switch(self.station.graph.clone(), self.station.id, now);
                self.begin_epoch();
                if self.station.rewind.is_some() {
                    self.flow.go_back();
                }
            }
        }
        Ok(())
    }

    pub fn begin_epoch(&mut self) {
        if let Some(keeping) = &self.station.keeping {
            self.flow.outbound().checkpoints.restart(keeping.checkpoint.id);
        }
    }

    /// With nothing in it yet.
    pub fn snapshot(&self, id: u64) -> Snapshot {
        Snapshot {
            epoch: self.station.post.epoch.0,
            id,
            is_final: self.flow.is_done(),
            ..Snapshot::default()
        }
    }

    fn log_error(&mut self) {
        let Some((error, count)) = &self.flow.outbound().tally.error else { return };
        self.errors_skipped += count;
        if self.errors_logged >= FIRST_ERRORS && now() < self.last_logged + ERROR_INTERVAL {
            return;
        }
        let task = self.station.graph.name(self.station.id);
        match std::mem::take(&mut self.errors_skipped) - 1 {
            0 => tracing::warn!(task, "{error}"),
            others => tracing::warn!(task, "{error} (and {others} more errors)"),
        }
        (self.errors_logged, self.last_logged) = (self.errors_logged.saturating_add(1), now());
    }
}

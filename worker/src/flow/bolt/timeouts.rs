//! A bolt task's part in timeouts: owning up to overdue tuples, and excusing those it delays.

use std::time::{Duration, Instant};

use bytes::Bytes;
use gale_proto::{Cause, TaskId};

use super::{BoltCall, BoltFlow};
use crate::acking::HeldInput;
use crate::anchor::RootId;
use crate::batch::Slice;
use crate::error::TaskError;
use crate::message::{Message, Sweep};

impl BoltFlow {
    pub(super) fn answer_sweep(
        &mut self,
        owner: TaskId,
        sweep: &Sweep,
        now: Instant,
    ) -> Result<(), TaskError> {
        self.floors.raise(owner, sweep.floor);
        self.out.held.forget_ended(&self.floors);
        if sweep.overdue.is_empty() {
            return Ok(());
        }
        let timeout = self.out.graph.config.timeout;
        for input in self.out.held.take_overdue(&sweep.overdue) {
            let error = format!("it held a tuple past `message_timeout` ({timeout:?})");
            self.out.fail(input, Cause::Held, &error)?;
        }
        let Some((call, began)) = &mut self.calling else { return Ok(()) };
        if now - self.busy_since > timeout / 2 {
            self.out.outbox.push((owner, Message::Excused(sweep.overdue.clone())));
        }
        if now - *began > timeout / 2
            && !self.is_call_stale
            && let BoltCall::Process(slice @ Slice { has_timed_out: false, .. }) = call
            && let Some(input) = lone_input(slice, &sweep.overdue, now)
        {
            let error =
                format!("it was still processing a tuple at `message_timeout` ({timeout:?})");
            slice.has_timed_out = true;
            self.out.fail(input, Cause::Held, &error)?;
        }
        Ok(())
    }

    /// Stops the clock of every tree that may be waiting on this task.
    pub(super) fn report_stall(&mut self, time: Duration) {
        if self.out.graph.config.is_tracked {
            let tasks = self.out.graph.upstream(self.out.component);
            self.out.tell(&tasks, &Message::Stalled(time));
        }
    }

    /// While a call waits on the outside, says so again before the last report runs out.
    pub(super) fn pulse(&mut self, now: Instant) {
        if self.pulse_deadline().is_some_and(|due| due <= now) {
            self.last_pulse = now;
            self.report_stall(2 * self.pulse_interval());
        }
    }

    pub(super) fn pulse_deadline(&self) -> Option<Instant> {
        let is_waiting = self.waits_on_outside && self.calling.is_some();
        is_waiting.then(|| self.last_pulse + self.pulse_interval())
    }

    fn pulse_interval(&self) -> Duration {
        (self.out.graph.config.timeout / 8).min(Duration::from_secs(1))
    }
}

/// The call's input, if it has only one and that is overdue.
fn lone_input(slice: &Slice, overdue: &[RootId], now: Instant) -> Option<HeldInput> {
    let anchors = slice.batch.anchors(slice.tuples.clone());
    let is_overdue = anchors.iter().any(|anchor| overdue.binary_search(&anchor.root).is_ok());
    (slice.tuples.len() == 1 && is_overdue).then(|| HeldInput {
        input: slice.batch.input_of(slice.tuples.start),
        row: Bytes::copy_from_slice(slice.batch.rows(slice.tuples.clone())),
        parents: anchors.iter().map(|&anchor| anchor.into()).collect(),
        stamp: slice.batch.stamp(slice.tuples.start),
        children: 0,
        since: now,
        tries: 0,
    })
}

//! A bolt task's part in timeouts: failing the overdue tuples that it holds, and excusing the trees
//! that it only delays.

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
        let timeout = self.out.config().timeout;
        for input in self.out.held.take_overdue(&sweep.overdue) {
            let error = format!("it held a tuple past `message_timeout` ({timeout:?})");
            self.out.fail(input, Cause::Held, &error)?;
        }
        if self.call.is_busy_for(timeout / 2, now) {
            self.out.outbox.push((owner, Message::Excused(sweep.overdue.clone())));
        }
        if let Some(BoltCall::Process(slice @ Slice { has_timed_out: false, .. })) =
            self.call.running_for(timeout / 2, now)
            && let Some(input) = lone_input(slice, &sweep.overdue, now)
        {
            let error =
                format!("it was still processing a tuple at `message_timeout` ({timeout:?})");
            slice.has_timed_out = true;
            self.out.fail(input, Cause::Held, &error)?;
        }
        Ok(())
    }

    /// Stops the timeout clock of every tree that may be waiting on this task.
    pub(super) fn report_stall(&mut self, time: Duration) {
        if self.out.config().is_tracked {
            let tasks = self.out.me.graph().upstream(self.out.me.component());
            self.out.tell(&tasks, &Message::Stalled(time));
        }
    }

    /// While a call waits on an external system, reports the stall again before the last report
    /// runs out.
    pub(super) fn repeat_stall_report(&mut self, now: Instant) {
        if self.stall_report_deadline().is_some_and(|due| due <= now) {
            self.call.note_stall_report(now);
            self.report_stall(2 * self.stall_report_interval());
        }
    }

    pub(super) fn stall_report_deadline(&self) -> Option<Instant> {
        self.call.next_stall_report(self.stall_report_interval())
    }

    fn stall_report_interval(&self) -> Duration {
        (self.out.config().timeout / 8).min(Duration::from_secs(1))
    }
}

/// The call's input, if the call has only one input and that input is overdue.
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

//! A bolt task's part in `exactly-once`: retries, timers, and quiescing for a snapshot.

use std::time::Instant;

use gale_operator::Output;
use gale_proto::{BoltCheckpoint, Cause};
use gale_state::Fired;
use gale_tuple::Time;
use gale_tuple::abi::Action;

use super::lifecycle::{AfterQuiescing, Stage};
use super::{BoltCall, BoltFlow, Uncommitted};
use crate::batch::Slice;
use crate::flow::output_queue::Job;
use crate::flow::retry_queue::QueuedInput;
use crate::message::StreamMarker;

/// Which timers to fire.
#[derive(Clone, Copy, Debug)]
pub enum Timers {
    Wall,
    /// The event-time timers that this watermark has reached.
    Event(Time),
    /// The timers that are left at the end of input.
    Last,
}

/// When the timers and windows in a task's state are next due.
#[derive(Clone, Copy, Debug, Default)]
pub struct StateDeadlines {
    pub timer: Option<Instant>,
    pub event_timer: Option<Time>,
    pub closing: Option<Time>,
    /// The wall clock, present while the bolt has something to close.
    pub wall_clock: Option<Time>,
}

impl BoltFlow {
    /// Restores the flow of a task that starts from a checkpoint.
    pub fn restore(&mut self, saved: &BoltCheckpoint, now: Instant) {
        self.lifecycle.restore(saved.has_finished);
        self.out.stamper.restore_latest(saved.event_time);
        self.time.restart(&self.out.me, saved.is_provisional || saved.event_time.is_none(), now);
        self.time.earlier_watermark = saved.watermark;
    }

    /// What a checkpoint keeps of the task, apart from state and output.
    pub fn save(&self) -> BoltCheckpoint {
        BoltCheckpoint {
            has_finished: self.lifecycle.has_finished(),
            event_time: self.out.stamper.save_latest(),
            watermark: self.time.save_watermark(),
            is_provisional: self.time.is_provisional(),
            ..BoltCheckpoint::default()
        }
    }

    pub fn review(&mut self, deadlines: StateDeadlines, uncommitted: Uncommitted) {
        self.time.set_deadlines(&deadlines);
        self.wall_timers.set_due(deadlines.timer);
        self.out.metrics.awaits_watermark = self.time.awaits_watermark();
        self.review_commits(uncommitted);
    }

    /// Takes the answer to [`BoltCall::Timers`].
    pub fn fire(&mut self, timers: Vec<Fired>, now: Instant) {
        self.call.end();
        if timers.is_empty() {
            self.lifecycle.note_no_timers();
        }
        let input = self.out.node().inputs.len() as u32 - 1;
        for Fired { row, stamp } in timers {
            self.out.retry_queue.push(QueuedInput {
                input,
                row: row.into(),
                stamp,
                marks: Vec::new(),
                tries: 0,
                due: now,
                is_suspect: false,
            });
        }
    }

    /// Takes the answer to [`BoltCall::Snapshot`].
    pub fn took_snapshot(&mut self, id: u64) {
        self.call.end();
        if self.commits.uncommitted().is_listed {
            self.out.checkpoints.keep_staged_until(id);
        }
        self.out.checkpoints.note_taken(id);
        self.out.router.resume_feedback();
        if self.lifecycle.stage() == Stage::Quiescing(AfterQuiescing::Snapshot(id)) {
            self.lifecycle.resume();
            self.out.queue.push(Job::SendMarker(StreamMarker::Barrier(id)));
            self.input_queue.unblock();
        } else if !self.out.queue.has_ended() {
            self.out.queue.push(Job::SendMarker(StreamMarker::Barrier(id)));
        }
    }

    /// Whether this call has failed an input whose retry would reach an upsert after the call's
    /// later inputs. The caller then drops the call's output, so this is true only if the bolt has
    /// no state or held input to lose by that.
    pub(super) fn would_reorder(&self, slice: &Slice, output: &Output) -> bool {
        let node = self.out.node();
        let is_retried = |it: &Action| matches!(it, Action::Fail(..) | Action::Release(_));
        self.out.config().is_exactly_once
            && node.feeds_upsert
            && !(node.is_stateful || node.may_keep_totals)
            && slice.tuples.len() > 1
            && self.out.held.len() == 0
            && output.actions.iter().any(is_retried)
            && !output.actions.iter().any(|it| matches!(it, Action::Hold(_)))
    }

    /// The next call of a running task: a watermark's work first, and then timers or input.
    pub(super) fn next_work(&mut self, now: Instant) -> Option<BoltCall> {
        if self.out.held.is_overfull() && self.out.config().is_exactly_once {
            self.lifecycle.quiesce(AfterQuiescing::Continue);
            return self.quiesce(AfterQuiescing::Continue);
        }
        if self.time.has_due_work() && self.out.queue.is_backed_up() {
            return None;
        }
        if let Some(call) = self.time.catch_up(&self.markers, &mut self.out) {
            return Some(call);
        }
        let timers = Some(BoltCall::Timers(Timers::Wall));
        let timers = timers.filter(|_| self.timer_deadline().is_some_and(|due| due <= now));
        if self.wall_timers.take_turn(timers.is_some()) {
            return timers;
        }

        let input = if self.is_held_back() { None } else { self.next_input(now) };
        input.or(timers.filter(|_| self.lifecycle.is_running()))
    }

    pub(super) fn timer_deadline(&self) -> Option<Instant> {
        let is_free = self.lifecycle.is_running()
            && self.out.queue.is_empty()
            && self.out.retry_queue.len() == 0
            && !self.own_loop.as_ref().is_some_and(super::Loop::holds_timers);
        self.wall_timers
            .due()
            .filter(|_| is_free && !self.commits.uncommitted().is_capped && self.is_between_calls())
    }

    pub(super) fn retry_deadline(&self) -> Option<Instant> {
        self.out.retry_queue.due().filter(|_| self.is_between_calls())
    }

    fn is_between_calls(&self) -> bool {
        !self.follow_ups.is_backing_off()
            && !self.waits_for_commit()
            && !self.input_queue.is_withholding_credit()
            && !self.follow_ups.has_continuation()
    }

    /// The next step of quiescing. Retries come before this step, and a retry may make another
    /// flush necessary.
    pub(super) fn quiesce(&mut self, then: AfterQuiescing) -> Option<BoltCall> {
        if !self.out.queue.is_empty() {
            return None;
        }
        if self.lifecycle.take_flush() {
            return Some(BoltCall::Flush { then: None });
        }
        if self.out.held.len() > 0 {
            let error = "it still held a tuple after `flush`, which `exactly-once` does not allow";
            self.out.queue.push(Job::FailHeld(Cause::Held, error.into()));
            return Some(BoltCall::Nothing);
        }
        if let Some(call) = self.time.catch_up(&self.markers, &mut self.out) {
            return Some(call);
        }
        Some(match then {
            AfterQuiescing::Snapshot(id) => BoltCall::Snapshot(id),
            AfterQuiescing::LastTimers => BoltCall::Timers(Timers::Last),
            AfterQuiescing::End => {
                self.lifecycle.begin_last_flush();
                BoltCall::Flush { then: None }
            }
            AfterQuiescing::Continue => {
                self.lifecycle.resume();
                BoltCall::Nothing
            }
        })
    }
}

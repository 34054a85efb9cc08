//! A bolt task's part in `exactly-once`: its own retries, timers, and coming to rest for a snapshot.

use std::time::Instant;

use gale_operator::{Output, Stamp};
use gale_proto::{BoltCheckpoint, Cause};
use gale_state::Fired;
use gale_tuple::Time;
use gale_tuple::abi::Action;

use super::{BoltCall, BoltFlow, Stage, Uncommitted};
use crate::batch::Slice;
use crate::flow::outbound::Job;
use crate::flow::retry_queue::QueuedInput;
use crate::message::StreamMarker;

/// What follows once every input so far has been dealt with, and all its output has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AfterSettling {
    Snapshot(u64),
    /// The input has ended, so the timers that are left fire.
    LastTimers,
    End,
    /// It was only holding too much.
    Continue,
}

/// Which to fire.
#[derive(Clone, Copy, Debug)]
pub enum Timers {
    Wall,
    /// Those that this watermark has reached.
    Event(Time),
    /// Those that are left at the end of input.
    Last,
}

/// When a task's state next has something for it to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct StateDeadlines {
    pub timer: Option<Instant>,
    pub event_timer: Option<Time>,
    pub closing: Option<Time>,
    /// The wall clock, if it has something to close.
    pub present: Option<Time>,
}

impl BoltFlow {
    /// For a task that starts from a checkpoint.
    pub fn restore(&mut self, saved: &BoltCheckpoint, now: Instant) {
        self.has_finished = saved.has_finished;
        self.out.latest = saved.event_time.unwrap_or(Stamp::NEVER);
        self.restart_time(saved.is_provisional || saved.event_time.is_none(), now);
    }

    /// What a checkpoint keeps of the task, apart from state and output.
    pub fn save(&self) -> BoltCheckpoint {
        BoltCheckpoint {
            has_finished: self.has_finished,
            event_time: Some(self.out.latest).filter(|it| *it != Stamp::NEVER),
            is_provisional: self.is_provisional(),
            ..BoltCheckpoint::default()
        }
    }

    pub fn review(&mut self, deadlines: StateDeadlines, uncommitted: Uncommitted) {
        self.out.metrics.awaits_watermark =
            self.senders.is_some() && deadlines.event_timer.or(deadlines.closing).is_some();
        (self.deadlines, self.uncommitted) = (deadlines, uncommitted);
    }

    /// The answer to `Timers`.
    pub fn fire(&mut self, timers: Vec<Fired>, now: Instant) {
        self.calling = None;
        if timers.is_empty() && self.stage == Stage::Settling(AfterSettling::LastTimers) {
            self.stage = Stage::Settling(AfterSettling::End);
        }
        let input = self.out.node().inputs.len() as u32 - 1;
        for Fired { row, stamp } in timers {
            self.out.retry_queue.push(QueuedInput {
                input,
                row: row.into(),
                stamp,
                tries: 0,
                due: now,
                is_suspect: false,
            });
        }
    }

    /// The answer to `Snapshot`.
    pub fn took_snapshot(&mut self, id: u64) {
        (self.calling, self.out.checkpoints.taken) = (None, id);
        if self.stage == Stage::Settling(AfterSettling::Snapshot(id)) {
            self.stage = Stage::Running;
            self.out.push(Job::SendMarker(StreamMarker::Barrier(id)));
            self.input_queue.unblock();
        } else if !self.out.has_ended() {
            self.out.push(Job::SendMarker(StreamMarker::Barrier(id)));
        }
    }

    /// Whether this call has failed an input whose retry would reach an upsert behind the later
    /// inputs of the call. Its output can be dropped only if the bolt has nothing else to lose by it.
    pub(super) fn would_reorder(&self, slice: &Slice, output: &Output) -> bool {
        let node = self.out.node();
        let is_retried = |it: &Action| matches!(it, Action::Fail(..) | Action::Release(_));
        self.out.graph.config.is_exactly_once
            && node.feeds_upsert
            && !(node.is_stateful || node.may_keep_totals)
            && slice.tuples.len() > 1
            && self.out.held.len() == 0
            && output.actions.iter().any(is_retried)
            && !output.actions.iter().any(|it| matches!(it, Action::Hold(_)))
    }

    /// Timers and input take turns, so that neither can starve the other.
    pub(super) fn next_work(&mut self, now: Instant) -> Option<BoltCall> {
        if self.out.held.is_overfull() && self.out.graph.config.is_exactly_once {
            self.stage = Stage::Settling(AfterSettling::Continue);
            return self.settle(AfterSettling::Continue);
        }
        if self.is_overtaken() && self.out.is_backed_up() {
            return None;
        }
        if let Some(call) = self.catch_up() {
            return Some(call);
        }
        let timers = Some(BoltCall::Timers(Timers::Wall));
        let timers = timers.filter(|_| self.timer_deadline().is_some_and(|due| due <= now));
        if timers.is_some() && !std::mem::replace(&mut self.timers_had_turn, true) {
            return timers;
        }
        self.timers_had_turn = false;
        // A barrier may be behind the input, so that is taken while a checkpoint waits for it.
        let is_held_back = self.uncommitted.is_capped && self.out.checkpoints.to_take().is_none();
        let input = if is_held_back { None } else { self.next_input(now) };
        input.or(timers.filter(|_| self.stage == Stage::Running))
    }

    pub(super) fn timer_deadline(&self) -> Option<Instant> {
        let is_free =
            self.stage == Stage::Running && self.out.is_idle() && self.out.retry_queue.len() == 0;
        self.deadlines
            .timer
            .filter(|_| is_free && !self.uncommitted.is_capped && self.is_between_calls())
    }

    pub(super) fn again_deadline(&self) -> Option<Instant> {
        self.out.retry_queue.due().filter(|_| self.is_between_calls())
    }

    fn is_between_calls(&self) -> bool {
        self.retry.is_none() && self.unreleased.is_none() && self.sequel.is_none()
    }

    /// The next step towards rest. Retries have gone first, and may start it over.
    pub(super) fn settle(&mut self, then: AfterSettling) -> Option<BoltCall> {
        if !self.out.is_idle() {
            return None;
        }
        if std::mem::take(&mut self.needs_flush) {
            return Some(BoltCall::Flush { then: None });
        }
        if self.out.held.len() > 0 {
            let error = "it still held a tuple after `flush`, which `exactly-once` does not allow";
            self.out.push(Job::FailHeld(Cause::Held, error.into()));
            return Some(BoltCall::Nothing);
        }
        if let Some(call) = self.catch_up() {
            return Some(call);
        }
        Some(match then {
            AfterSettling::Snapshot(id) => BoltCall::Snapshot(id),
            AfterSettling::LastTimers => BoltCall::Timers(Timers::Last),
            AfterSettling::End => {
                self.stage = Stage::LastFlush;
                BoltCall::Flush { then: None }
            }
            AfterSettling::Continue => {
                self.stage = Stage::Running;
                BoltCall::Nothing
            }
        })
    }
}

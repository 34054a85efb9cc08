mod abandon;
mod commits;
mod exactly_once;
mod input_queue;
mod marker_aligner;
mod stale_replays;
mod time;
mod timeouts;
mod watch;

use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_operator::{Fault, Output};
use gale_proto::{Cause, TaskId};
use gale_tuple::Time;
use gale_tuple::abi::Action;

pub use self::commits::{Committed, Uncommitted};
pub use self::exactly_once::{StateDeadlines, Timers};
use self::input_queue::{InputQueue, NextInput};
use self::marker_aligner::MarkerAligner;
use self::stale_replays::StaleReplays;
use super::batch_sizer::BatchSizer;
use super::call_output::CallOutput;
use super::outbound::Job;
use super::{AfterCall, Flow, Outbound};
use crate::acking::RootFloors;
use crate::batch::Slice;
use crate::error::TaskError;
use crate::error::truncate_error;
use crate::graph::Graph;
use crate::message::{Message, StreamMarker};
use crate::metrics::{HotKeySampler, WorkState};
use crate::probe::Tracer;
use crate::time::{InputWatermarks, SourceAlignment};

/// A destination has a cost for each call that no smaller batch would lessen.
const OUTSIDE_CALL_TIME: Duration = Duration::from_millis(100);

/// The most that a slow bolt with keys queues, since a barrier waits for that too.
const KEYED_QUEUE_TIME: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub enum BoltCall {
    Process(Slice),
    Tick,
    Wake,
    /// `then` follows its output downstream.
    Flush {
        then: Option<StreamMarker>,
    },
    Finish,
    /// The output that checkpoints up to this one cover. It is answered with [`BoltFlow::committed`].
    Commit(u64),
    /// It cannot fail, and is answered with [`BoltFlow::took_snapshot`].
    Snapshot(u64),
    /// The same, with [`BoltFlow::fire`].
    Timers(Timers),
    /// The watermark has reached this.
    Advance(Time),
    /// A provisional watermark has been taken back. It has no answer.
    ResetWatermark,
    /// Only to be polled again.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Running,
    /// Under `exactly-once`: it takes no input until it has dealt with all that it has had.
    Settling(exactly_once::AfterSettling),
    /// Every sender has ended; these three follow in order.
    LastFlush,
    Finish,
    Settle,
    /// The drain has run out of time and the task will end, so it takes no more input.
    Abandoning,
}

/// A bolt task: decides which call comes next, and what each result means.
#[derive(Debug)]
pub struct BoltFlow {
    out: Outbound,
    input_queue: InputQueue,
    markers: MarkerAligner,
    floors: RootFloors,
    stage: Stage,
    waits_on_outside: bool,
    /// The call in progress, and when it began.
    calling: Option<(BoltCall, Instant)>,
    /// Whether that call began in an earlier epoch.
    is_call_stale: bool,
    /// Whether it has had no input since `finish`, which need not then run again in a later epoch.
    has_finished: bool,
    /// When the present tuples were first tried, the search for one that crashes included.
    busy_since: Instant,
    /// When upstream was last told that this call is waiting on the outside.
    last_pulse: Instant,
    /// The sender, unless it is this task, and the count, cost and start of the last slice, until its
    /// output has left.
    unreleased: Option<(Option<TaskId>, (usize, usize), Instant)>,
    /// Whether it has been called since it was last flushed on its way to rest.
    needs_flush: bool,
    deadlines: StateDeadlines,
    /// Present if it has event time.
    senders: Option<InputWatermarks>,
    alignment: SourceAlignment,
    /// Set while it leaves input in the queue, for a source that is behind.
    skew_deadline: Option<Instant>,
    /// Whether its watermark may not have been passed on in full.
    is_behind: bool,
    /// Whether the bolt has yet to hear that its provisional watermark has been taken back.
    must_reset_watermark: bool,
    timers_had_turn: bool,
    uncommitted: Uncommitted,
    next_tick: Option<Instant>,
    /// Whether the bolt has said that it is `ready`, and has not been woken since.
    is_ready: bool,
    /// The call that goes on with one that stopped short.
    sequel: Option<BoltCall>,
    /// After `Retry`: when to go on, and the call to repeat if it was not `Process`.
    retry: Option<(Instant, Option<BoltCall>)>,
    retries_in_a_row: u32,
    keys: HotKeySampler,
}

impl BoltFlow {
    pub fn new(graph: Arc<Graph>, task: TaskId, waits_on_outside: bool, now: Instant) -> Self {
        let out = Outbound::new(graph, task, fastrand::u64(..), now);
        let senders = out.graph.sender_count(out.component);
        let call_time = match waits_on_outside {
            true => OUTSIDE_CALL_TIME.min(out.graph.config.timeout / 64),
            false => BatchSizer::TARGET,
        };
        let keyed_time = match out.node().is_addressed {
            true => KEYED_QUEUE_TIME.min(out.graph.config.timeout / 8),
            false => Duration::ZERO,
        };
        let mut flow = Self {
            input_queue: InputQueue::new(senders, call_time, keyed_time),
            markers: MarkerAligner::new(senders),
            floors: RootFloors::default(),
            stage: Stage::Running,
            waits_on_outside,
            calling: None,
            is_call_stale: false,
            has_finished: false,
            busy_since: now,
            last_pulse: now,
            unreleased: None,
            needs_flush: false,
            deadlines: StateDeadlines::default(),
            senders: None,
            alignment: SourceAlignment::default(),
            skew_deadline: None,
            is_behind: false,
            must_reset_watermark: false,
            timers_had_turn: false,
            uncommitted: Uncommitted::default(),
            next_tick: out.node().tick.map(|interval| now + interval),
            is_ready: false,
            sequel: None,
            retry: None,
            retries_in_a_row: 0,
            keys: HotKeySampler::default(),
            out,
        };
        flow.input_queue.stale_replays = StaleReplays::of(&flow.out.graph, flow.out.component);
        flow.restart_time(true, now);
        flow
    }

    /// The call to make now, if any. Its result must be `returned` before the next `poll`.
    pub fn poll(&mut self, now: Instant) -> Result<Option<BoltCall>, TaskError> {
        self.advance(now)?;
        let call = self.due_call(now);
        // Stale replays are acked while the next call is sought, and there may be no such call.
        self.out.acks.send(&mut self.out.outbox);
        if call.is_some() && !self.input_queue.is_isolating() {
            self.busy_since = now;
        }
        self.needs_flush |=
            matches!(call, Some(BoltCall::Process(_) | BoltCall::Tick | BoltCall::Wake));
        match &call {
            Some(BoltCall::Flush { .. }) => self.out.holds_more = false,
            Some(BoltCall::Process(slice)) => {
                self.has_finished &= slice.tries.is_some();
                self.watch(slice, now);
            }
            _ => {}
        }
        self.last_pulse = now;
        let has_answer =
            |it: &BoltCall| !matches!(it, BoltCall::Nothing | BoltCall::ResetWatermark);
        self.calling = call.clone().filter(has_answer).map(|call| (call, now));
        Ok(call)
    }

    /// Whether to listen for the bolt being `ready`.
    pub fn may_wake(&self) -> bool {
        !self.is_ready && self.stage == Stage::Running
    }

    /// Whether every sender has ended.
    pub fn is_ending(&self) -> bool {
        !matches!(self.stage, Stage::Running | Stage::Settling(_))
    }

    pub fn ready(&mut self) {
        self.is_ready = true;
    }

    pub fn returned(
        &mut self,
        mut output: Output,
        result: Result<(), Fault>,
        now: Instant,
    ) -> Result<AfterCall, TaskError> {
        let Some((call, began)) = self.calling.take() else { return Ok(AfterCall::Continue) };
        self.out.tracer.iter_mut().for_each(Tracer::end_call);
        if let (BoltCall::Commit(_), Ok(())) = (&call, &result) {
            (self.is_call_stale, self.retries_in_a_row) = (false, 0);
            return Ok(AfterCall::Continue);
        }
        if std::mem::take(&mut self.is_call_stale) {
            return self.returned_late(&call, output, result);
        }
        if matches!(call, BoltCall::Tick) {
            self.schedule_tick(now);
        } else if !matches!(result, Err(Fault::Retry(_))) {
            self.retries_in_a_row = 0;
        }
        let is_last = self.is_ending();
        match (result, &call) {
            (Ok(()), BoltCall::Process(slice)) if self.would_reorder(slice, &output) => {
                self.isolate(slice);
            }
            (Ok(()), _) if output.has_more => {
                self.accept(output, &call, began);
                self.sequel = Some(if is_last { call.clone() } else { BoltCall::Wake });
                if is_last {
                    return Ok(AfterCall::Continue);
                }
            }
            (Ok(()), _) => self.accept(output, &call, began),
            (Err(Fault::Retry(error)), _) => {
                let taken = *output.taken.get_or_insert(0);
                self.accept(output, &call, began);
                self.wait_to_retry(call, taken, &error, began, now);
                return Ok(AfterCall::Continue);
            }
            (Err(Fault::Fatal(error)), _) => return Err(TaskError::Fatal(error)),
            (Err(Fault::ReaderLeft), _) => return Err(TaskError::ReaderLeft),
            // Nothing could bring back what these calls should have emitted.
            (Err(Fault::Failed(error) | Fault::Crashed(error)), _) if is_last => {
                let method = if self.stage == Stage::Finish { "finish" } else { "the last flush" };
                return Err(TaskError::Fatal(format!(
                    "{method} failed: {}",
                    truncate_error(&error)
                )));
            }
            (Err(Fault::Crashed(error)), _) | (Err(Fault::Failed(error)), BoltCall::Process(_)) => {
                self.recover(&call, truncate_error(&error), began);
                self.move_on(&call);
                return Ok(AfterCall::Reopen);
            }
            (Err(Fault::Failed(error)), _) => {
                self.accept(output, &call, began);
                if matches!(call, BoltCall::Flush { .. }) {
                    self.out.push(Job::FailHeld(Cause::Failed, truncate_error(&error)));
                }
                self.out.metrics.record_error(truncate_error(&error));
            }
        }
        self.move_on(&call);
        Ok(AfterCall::Continue)
    }

    /// Its inputs will come again, so only what a call without any has emitted still counts.
    fn returned_late(
        &mut self,
        call: &BoltCall,
        output: Output,
        result: Result<(), Fault>,
    ) -> Result<AfterCall, TaskError> {
        match (result, call) {
            (Err(Fault::Fatal(error)), _) => return Err(TaskError::Fatal(error)),
            (Err(Fault::ReaderLeft), _) => return Err(TaskError::ReaderLeft),
            (Err(Fault::Crashed(error)), _) | (Err(Fault::Failed(error)), BoltCall::Process(_)) => {
                self.note_crash(&truncate_error(&error));
                return Ok(AfterCall::Reopen);
            }
            (_, BoltCall::Process(_)) => {}
            (result, _) => {
                let is_whole = result.is_ok() && !output.has_more;
                self.has_finished |= is_whole && matches!(call, BoltCall::Finish);
                self.commit_late(output)?;
            }
        }
        Ok(AfterCall::Continue)
    }

    fn note_crash(&mut self, error: &str) {
        self.out.metrics.counters.restarts += 1;
        self.out.metrics.record_error(format!("crashed and starts afresh: {error}"));
    }

    fn due_call(&mut self, now: Instant) -> Option<BoltCall> {
        if self.stage == Stage::Abandoning {
            return self.last_call();
        }
        if self.sequel.is_some() {
            return self.sequel.take_if(|_| self.unreleased.is_none() && !self.out.is_backed_up());
        }
        if self.tick_deadline().is_some_and(|due| due <= now) {
            return Some(BoltCall::Tick);
        }
        if let Some((_, Some(call))) = self.retry.take_if(|(due, _)| *due <= now) {
            return Some(call);
        }
        if self.retry.is_some() || self.unreleased.is_some() {
            return None;
        }
        if let Some(id) =
            self.out.checkpoints.to_commit().filter(|_| self.out.graph.config.is_exactly_once)
        {
            return self.commit_call(id);
        }
        if self.out.retry_queue.len() > 0 {
            let (batch, tries) = self.out.retry_queue.peek(now)?;
            return Some(BoltCall::Process(self.input_queue.retry_slice(
                self.out.task,
                batch,
                tries,
            )));
        }
        match self.stage {
            Stage::Settling(then) => self.settle(then),
            Stage::Running if self.is_ready && !self.out.is_backed_up() => {
                self.is_ready = false;
                Some(BoltCall::Wake)
            }
            Stage::Running => self.next_work(now),
            Stage::LastFlush => Some(BoltCall::Flush { then: None }),
            Stage::Finish => Some(BoltCall::Finish),
            Stage::Abandoning => None,
            Stage::Settle if self.must_commit_before_end() => self.await_commit(),
            Stage::Settle => {
                self.out.end_if_settled(self.markers.input_ended());
                // What it has now is its part in any checkpoint from here on.
                self.out
                    .checkpoints
                    .to_take()
                    .filter(|_| self.out.has_ended())
                    .map(BoltCall::Snapshot)
            }
        }
    }

    fn next_input(&mut self, now: Instant) -> Option<BoltCall> {
        // A flush adds output that no credit limits, so like a tick it waits for the backlog.
        let may_flush = !self.out.is_backed_up();
        while self.keep_in_step(now)
            && let Some(taken) = self.input_queue.take(
                &self.floors,
                may_flush,
                &mut self.out.metrics.counters.expired,
                &mut self.out.acks,
                &mut self.out.outbox,
            )
        {
            let (from, marker) = match taken {
                NextInput::Slice(slice) => return Some(BoltCall::Process(slice)),
                NextInput::Marker(from, marker) => (from, marker),
            };
            let moves_time = self.hear_time(from, marker);
            match marker {
                _ if !self.markers.completes(marker) => {
                    if let Some(id) = self.markers.take_aligned() {
                        self.stage = Stage::Settling(exactly_once::AfterSettling::Snapshot(id));
                        return Some(BoltCall::Nothing);
                    }
                    if moves_time {
                        return Some(BoltCall::Nothing);
                    }
                }
                StreamMarker::End { .. } if self.out.graph.config.is_exactly_once => {
                    let fires = self.markers.input_ended() && !self.has_finished;
                    self.stage = Stage::Settling(if fires {
                        exactly_once::AfterSettling::LastTimers
                    } else {
                        exactly_once::AfterSettling::End
                    });
                    return Some(BoltCall::Nothing);
                }
                StreamMarker::End { .. } => {
                    self.stage = Stage::LastFlush;
                    self.catch_up();
                    return Some(BoltCall::Flush { then: None });
                }
                marker => return Some(BoltCall::Flush { then: Some(marker) }),
            }
        }
        // Once the spouts are drained no marker will come for tuples that were replayed since.
        let is_stuck = may_flush && self.markers.is_drained() && self.out.holds_more;
        is_stuck.then_some(BoltCall::Flush { then: None })
    }

    fn accept(&mut self, output: Output, call: &BoltCall, began: Instant) {
        let inputs = match call {
            BoltCall::Process(slice) => self.consume(slice, output.taken, began),
            _ => None,
        };
        self.out.enqueue(output, inputs);
    }

    /// Takes the first `taken` tuples of the slice, or all of them, off the queue.
    fn consume(&mut self, slice: &Slice, taken: Option<usize>, began: Instant) -> Option<Slice> {
        // An input that has timed out comes again by its root, and so not from the queue as well.
        let taken = taken.filter(|_| !slice.has_timed_out);
        let count = taken.unwrap_or(usize::MAX).min(slice.tuples.len());
        let mut slice = Some(slice).filter(|_| count > 0)?.clone();
        slice.tuples.end = slice.tuples.start + count;
        if slice.tries.is_some() {
            self.out.retry_queue.pass(count)
        } else {
            self.input_queue.pass(count)
        }
        let (latest, cost) = (self.latest_of(&slice), slice.cost());
        self.out.latest = self.out.latest.max(latest);
        self.alignment.note(slice.from, latest, cost, began);
        self.out.metrics.counters.received += count as u64;
        slice.count_into(&mut self.out.metrics.by_input);
        self.unreleased = Some((slice.tries.is_none().then_some(slice.from), (count, cost), began));
        Some(slice)
    }

    fn move_on(&mut self, call: &BoltCall) {
        match (call, self.stage) {
            (BoltCall::Flush { then: Some(marker) }, _) => self.out.push(Job::SendMarker(*marker)),
            (_, Stage::LastFlush) if self.markers.input_ended() && !self.has_finished => {
                self.stage = Stage::Finish
            }
            (_, Stage::LastFlush) => self.stage = Stage::Settle,
            (_, Stage::Finish) => {
                (self.stage, self.has_finished) = (Stage::Settle, true);
                self.forget_times_past_the_end();
            }
            _ => {}
        }
    }

    /// The bolt's memory is gone. A lone input is charged with the crash; several are tried again
    /// one at a time; and if there were none, what it held is the only suspect.
    fn recover(&mut self, call: &BoltCall, error: String, began: Instant) {
        self.note_crash(&error);
        let BoltCall::Process(slice) = call else {
            return self.out.push(Job::FailHeld(Cause::Crashed, error));
        };
        self.out.push(Job::FailHeld(Cause::Released, String::new()));
        if slice.tuples.len() > 1 {
            return self.isolate(slice);
        }
        let actions = vec![Action::Fail(slice.first, error.into())];
        let output = CallOutput::new(
            Output { actions, ..Output::default() },
            self.consume(slice, None, began),
        );
        self.out.push(Job::Apply(Box::new(CallOutput { failure: Cause::Crashed, ..output })));
    }

    /// Has the bolt given these tuples again, one in each call.
    fn isolate(&mut self, slice: &Slice) {
        match slice.tries {
            Some(_) => self.out.retry_queue.isolate(slice.tuples.len()),
            None => self.input_queue.isolate(slice.tuples.len()),
        }
    }

    fn wait_to_retry(
        &mut self,
        call: BoltCall,
        taken: usize,
        error: &str,
        began: Instant,
        now: Instant,
    ) {
        self.out.metrics.counters.retries += 1;
        self.out.metrics.record_error(format!("waits to retry: {}", truncate_error(error)));
        if matches!(call, BoltCall::Tick) && self.retry.is_some() {
            return;
        }
        self.retries_in_a_row = if taken > 0 { 1 } else { self.retries_in_a_row.saturating_add(1) };
        let wait = self.out.graph.config.backoff(self.retries_in_a_row);
        let retry_queue = Some(call).filter(|call| !matches!(call, BoltCall::Process(_)));
        self.retry = Some((now + wait, retry_queue));
        // Long enough to cover the next try too, after which this is said again.
        self.report_stall(wait + wait / 4 + 2 * (now - began));
    }

    /// Ticks that were missed are not made up.
    fn schedule_tick(&mut self, now: Instant) {
        self.next_tick = self.next_tick.zip(self.out.node().tick).map(|(last, interval)| {
            if last + interval > now { last + interval } else { now + interval }
        });
    }

    fn tick_deadline(&self) -> Option<Instant> {
        let is_repeating = self.sequel.is_some() || matches!(self.retry, Some((_, Some(_))));
        let may_tick = self.stage == Stage::Running && !is_repeating && !self.out.is_backed_up();
        self.next_tick.filter(|_| may_tick)
    }
}

impl Flow for BoltFlow {
    fn receive(&mut self, from: TaskId, message: Message, now: Instant) -> Result<(), TaskError> {
        match message {
            Message::Batch(_) | Message::Marker(_) if self.stage == Stage::Abandoning => {}
            Message::Batch(batch) => self.input_queue.push_batch(from, batch),
            Message::Marker(marker) => self.input_queue.push_marker(from, marker),
            Message::Sweep(sweep) => self.answer_sweep(from, &sweep, now)?,
            other => self.out.receive(from, other, now)?,
        }
        Ok(())
    }

    fn advance(&mut self, now: Instant) -> Result<(), TaskError> {
        let was_backed_up = self.out.is_backed_up();
        self.out.advance(now)?;
        // Or a tick whose output outlasts its interval would leave no time for markers or input.
        if was_backed_up && self.calling.is_none() && self.next_tick.is_some_and(|due| due <= now) {
            self.schedule_tick(now);
        }
        if let Some((Some(from), size, began)) =
            self.unreleased.take_if(|_| !self.out.holds_up_input())
        {
            self.input_queue.release(from, size, now - began, &mut self.out.outbox);
        }
        self.skew_deadline.take_if(|due| *due <= now);
        self.pulse(now);
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        let own = match self.calling {
            Some(_) => [self.pulse_deadline(), None, None, None],
            None => [
                self.tick_deadline(),
                self.retry.as_ref().map(|(due, _)| *due),
                self.again_deadline(),
                self.timer_deadline(),
            ],
        };
        own.into_iter().chain([self.out.deadline(), self.skew_deadline]).flatten().min()
    }

    fn is_retrying(&self) -> bool {
        self.retries_in_a_row > 0
    }

    fn wait_state(&self) -> WorkState {
        if !self.out.is_idle() || self.uncommitted.is_capped {
            WorkState::Blocked
        } else if self.retry.is_some() || self.out.retry_queue.len() > 0 {
            WorkState::Retrying
        } else {
            WorkState::Idle
        }
    }

    fn switch(&mut self, graph: Arc<Graph>, task: TaskId, now: Instant) {
        self.out.switch(graph, task, now);
        let senders = self.out.graph.sender_count(self.out.component);
        self.input_queue.restart(senders);
        self.input_queue.stale_replays = StaleReplays::of(&self.out.graph, self.out.component);
        (self.markers, self.floors) = (MarkerAligner::new(senders), RootFloors::default());
        self.restart_time(self.is_provisional() || self.out.node().resets_watermark, now);
        self.is_ready |= matches!(self.retry, Some((_, Some(BoltCall::Wake))));
        self.sequel = self.sequel.take().map(|_| BoltCall::Wake);
        (self.stage, self.unreleased, self.retry) = (Stage::Running, None, None);
        (self.is_call_stale, self.out.roots.is_paused) = (self.calling.is_some(), false);
        let latest = self.out.node().tick.map(|interval| now + interval);
        self.next_tick = latest.map(|latest| self.next_tick.unwrap_or(latest).min(latest));
    }

    fn abandon(&mut self) -> Result<(), TaskError> {
        self.begin_abandoning()
    }

    fn would_lose_output(&self) -> bool {
        self.stage == Stage::Abandoning && !self.has_handed_over()
    }

    fn is_done(&self) -> bool {
        self.out.has_ended()
    }

    fn outbound(&mut self) -> &mut Outbound {
        &mut self.out
    }
}

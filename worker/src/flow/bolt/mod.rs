//! The state machine of a bolt task.

mod abandon;
mod commits;
mod current_call;
mod exactly_once;
mod follow_ups;
mod input_queue;
mod lifecycle;
mod loops;
mod marker_aligner;
mod sampling;
mod schedule;
mod stale_replays;
mod time;
mod timeouts;

use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_operator::{Fault, Output};
use gale_proto::{Cause, TaskId};
use gale_tuple::Time;
use gale_tuple::abi::Action;

use self::commits::CommitSchedule;
pub use self::commits::{Committed, Uncommitted};
use self::current_call::{ActiveCall, CurrentCall};
pub use self::exactly_once::{StateDeadlines, Timers};
use self::follow_ups::FollowUps;
use self::input_queue::{InputQueue, NextInput};
use self::lifecycle::{AfterQuiescing, Lifecycle, Stage};
use self::loops::Loop;
use self::marker_aligner::MarkerAligner;
use self::schedule::{Ticks, WallTimers};
use self::stale_replays::StaleReplays;
use self::time::BoltTime;
use super::batch_sizer::BatchSizer;
use super::call_output::CallOutput;
use super::output_queue::Job;
use super::{AfterCall, Flow, Outbound};
use crate::acking::RootFloors;
use crate::batch::Slice;
use crate::error::{TaskError, truncate_error};
use crate::graph::Graph;
use crate::message::{Message, StreamMarker};
use crate::metrics::{HotKeySampler, WorkState};
use crate::probe::Tracer;

/// The target length of a call of a bolt that waits on an external system. Such a system has a cost
/// for each call that a smaller batch would not lessen.
const OUTSIDE_CALL_TIME: Duration = Duration::from_millis(100);

/// The most work that a slow bolt with keyed grouping queues, since a barrier waits behind that
/// work too.
const KEYED_QUEUE_TIME: Duration = Duration::from_secs(2);

/// A call that the driver must make on a bolt or its state.
#[derive(Clone, Debug)]
pub enum BoltCall {
    Process(Slice),
    Tick,
    Wake,
    /// Flushes the bolt. The marker in `then` follows the flush's output downstream.
    Flush {
        then: Option<StreamMarker>,
    },
    Finish,
    /// Begins to commit the oldest output that checkpoints up to this id cover. Other calls go on
    /// meanwhile. Answer with [`BoltFlow::committed`].
    Commit(u64),
    /// Takes the snapshot for this checkpoint, which cannot fail. Answer with
    /// [`BoltFlow::took_snapshot`].
    Snapshot(u64),
    /// Takes the due timers from the state, which cannot fail. Answer with [`BoltFlow::fire`].
    Timers(Timers),
    /// Tells the bolt that the watermark has reached this time.
    Advance(Time),
    /// Tells the bolt that a provisional watermark has been taken back. This call has no answer.
    ResetWatermark,
    /// There is no call to make yet, but the flow has moved on and must be polled again.
    Nothing,
}

/// Decides which call a bolt gets next, and what each result means.
///
/// Each field keeps its own invariant. The methods of this type set the order between the fields:
/// `due_call` is the list of priorities, and `returned` handles each kind of result.
#[derive(Debug)]
pub struct BoltFlow {
    out: Outbound,
    input_queue: InputQueue,
    markers: MarkerAligner,
    floors: RootFloors,
    lifecycle: Lifecycle,
    call: CurrentCall,
    follow_ups: FollowUps,
    ticks: Ticks,
    wall_timers: WallTimers,
    time: BoltTime,
    commits: CommitSchedule,
    hot_keys: HotKeySampler,
    /// Present if the bolt is in a loop.
    own_loop: Option<Loop>,
}

impl BoltFlow {
    pub fn new(graph: Arc<Graph>, task: TaskId, waits_on_outside: bool, now: Instant) -> Self {
        let out = Outbound::new(graph, task, fastrand::u64(..), now);
        let senders = out.me.sender_count();
        let call_time = match waits_on_outside {
            true => OUTSIDE_CALL_TIME.min(out.config().timeout / 64),
            false => BatchSizer::TARGET,
        };
        let keyed_time = match out.node().is_addressed {
            true => KEYED_QUEUE_TIME.min(out.config().timeout / 8),
            false => Duration::ZERO,
        };
        let stale_replays = StaleReplays::of(out.me.graph(), out.me.component());
        let own_loop = Loop::of(&out.me, now);
        let mut flow = Self {
            input_queue: InputQueue::new(senders, call_time, keyed_time, stale_replays),
            markers: MarkerAligner::new(
                senders,
                own_loop.as_ref().map_or(0, Loop::feedback_senders),
            ),
            own_loop,
            floors: RootFloors::default(),
            lifecycle: Lifecycle::new(),
            call: CurrentCall::new(waits_on_outside, now),
            follow_ups: FollowUps::default(),
            ticks: Ticks::default(),
            wall_timers: WallTimers::default(),
            time: BoltTime::default(),
            commits: CommitSchedule::default(),
            hot_keys: HotKeySampler::default(),
            out,
        };
        flow.ticks.restart(flow.out.node().tick, now);
        flow.time.restart(&flow.out.me, true, now);
        flow
    }

    /// The call to make now, if any. Pass the call's result to `returned` before the next `poll`.
    pub fn poll(&mut self, now: Instant) -> Result<Option<BoltCall>, TaskError> {
        self.advance(now)?;
        let call = self.due_call(now);
        // Seeking the call may have taken the marker that ends a loop's input.
        self.advance_loop(now);
        // Stale replays are acked while the next call is sought, and there may be no such call.
        self.out.acks.send(&mut self.out.outbox);
        let Some(call) = call else { return Ok(None) };
        match &call {
            BoltCall::Flush { .. } => self.out.held.note_flush(),
            BoltCall::Process(slice) => {
                self.sample_input(slice, now);
                self.own_loop.iter_mut().for_each(Loop::note_input);
            }
            _ => {}
        }
        self.lifecycle.note_call(&call);
        self.call.begin(
            &call,
            self.lifecycle.is_abandoning(),
            self.input_queue.is_isolating(),
            now,
        );
        Ok(Some(call))
    }

    /// The lowest watermark among this task's inputs.
    pub fn watermark(&self) -> i64 {
        self.time.watermark()
    }

    /// The same, unless it may yet be taken back.
    pub fn settled_watermark(&self) -> Option<Time> {
        Some(Time(self.time.watermark())).filter(|_| !self.time.is_provisional())
    }

    /// Whether the bolt has had the first snapshot of the table that this input brings.
    pub fn has_loaded(&self, input: usize) -> bool {
        self.time.has_loaded(self.out.node().timed_inputs.get(input).cloned().unwrap_or_default())
    }

    /// Whether to listen for the bolt being `ready`.
    pub fn may_wake(&self) -> bool {
        !self.follow_ups.is_ready() && self.lifecycle.is_running() && !self.waits_for_commit()
    }

    /// Whether the task will take no more input in this epoch.
    pub fn is_ending(&self) -> bool {
        self.lifecycle.is_ending()
    }

    pub fn ready(&mut self) {
        self.follow_ups.note_ready();
    }

    pub fn returned(
        &mut self,
        mut output: Output,
        result: Result<(), Fault>,
        now: Instant,
    ) -> Result<AfterCall, TaskError> {
        let Some(ActiveCall { call, began, is_stale }) = self.call.end() else {
            return Ok(AfterCall::Continue);
        };
        self.out.probes.tracer().into_iter().for_each(Tracer::end_call);
        if is_stale {
            return self.returned_stale(&call, output, result);
        }
        if matches!(call, BoltCall::Tick) {
            self.ticks.schedule_next(now);
        } else if !matches!(result, Err(Fault::Retry(_))) {
            self.follow_ups.reset_retries();
        }
        let is_last = self.is_ending();
        match (result, &call) {
            (Ok(()), BoltCall::Process(slice)) if self.would_reorder(slice, &output) => {
                self.isolate(slice);
            }
            (Ok(()), _) if output.has_more => {
                self.accept(output, &call, began);
                self.follow_ups.continue_with(if is_last { call.clone() } else { BoltCall::Wake });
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
            // No replay could bring back what the last flush or `finish` should have emitted.
            (Err(Fault::Failed(error) | Fault::Crashed(error)), _) if is_last => {
                let method = if self.lifecycle.stage() == Stage::Finish {
                    "finish"
                } else {
                    "the last flush"
                };
                return Err(TaskError::Fatal(format!(
                    "{method} failed: {}",
                    truncate_error(&error)
                )));
            }
            (Err(Fault::Crashed(error)), _) | (Err(Fault::Failed(error)), BoltCall::Process(_)) => {
                self.recover(&call, truncate_error(&error), began);
                self.complete_call(&call);
                return Ok(AfterCall::Reopen);
            }
            (Err(Fault::Failed(error)), _) => {
                self.accept(output, &call, began);
                if matches!(call, BoltCall::Flush { .. }) {
                    self.out.queue.push(Job::FailHeld(Cause::Failed, truncate_error(&error)));
                }
                self.out.metrics.record_error(truncate_error(&error));
            }
        }
        self.complete_call(&call);
        Ok(AfterCall::Continue)
    }

    /// Takes the result of a call from an epoch that is over or abandoned. The call's inputs will
    /// be replayed, so only the output of a call without inputs still counts.
    fn returned_stale(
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
                if is_whole && matches!(call, BoltCall::Finish) {
                    self.lifecycle.note_stale_finish();
                }
                self.enqueue_stale(output)?;
            }
        }
        Ok(AfterCall::Continue)
    }

    fn note_crash(&mut self, error: &str) {
        self.out.metrics.counters.restarts += 1;
        self.out.metrics.record_error(format!("crashed and starts afresh: {error}"));
    }

    fn due_call(&mut self, now: Instant) -> Option<BoltCall> {
        if self.lifecycle.is_abandoning() {
            return self.last_call();
        }
        if let Some(call) = self.commit_call(now) {
            return Some(call);
        }
        if self.waits_for_commit() {
            return None;
        }
        if self.follow_ups.has_continuation() {
            let is_blocked =
                self.input_queue.is_withholding_credit() || self.out.queue.is_backed_up();
            return if is_blocked { None } else { self.follow_ups.take_continuation() };
        }
        if self.tick_deadline().is_some_and(|due| due <= now) {
            return Some(BoltCall::Tick);
        }
        if let Some(call) = self.follow_ups.end_backoff(now) {
            return Some(call);
        }
        if self.follow_ups.is_backing_off() || self.input_queue.is_withholding_credit() {
            return None;
        }
        if self.out.retry_queue.len() > 0 {
            let (batch, tries) = self.out.retry_queue.peek(now)?;
            return Some(BoltCall::Process(self.input_queue.retry_slice(
                self.out.me.task(),
                batch,
                tries,
            )));
        }
        match self.lifecycle.stage() {
            Stage::Quiescing(then) => self.quiesce(then),
            Stage::Running if self.follow_ups.is_ready() && !self.out.queue.is_backed_up() => {
                self.follow_ups.take_wake()
            }
            Stage::Running => self.next_work(now).or_else(|| self.answer_probe()),
            Stage::LastFlush => Some(BoltCall::Flush { then: None }),
            Stage::Finish => Some(BoltCall::Finish),
            Stage::Abandoning => None,
            Stage::AwaitingAcks if self.must_commit_before_end() => self.await_commit(),
            Stage::AwaitingAcks => {
                self.out.end_if_acked(self.markers.input_ended());
                // The state of a task that has ended is its snapshot for every later checkpoint.
                self.out
                    .checkpoints
                    .to_take()
                    .filter(|_| self.out.queue.has_ended())
                    .map(BoltCall::Snapshot)
            }
        }
    }

    fn next_input(&mut self, now: Instant) -> Option<BoltCall> {
        // A flush adds output that no credit limits, so like a tick a flush waits for the backlog.
        let may_flush = !self.out.queue.is_backed_up();
        let awaits_barrier = self.out.checkpoints.to_take().is_some();
        while self.time.align_sources(&mut self.input_queue, awaits_barrier, now)
            && self.favour_feedback()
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
            self.own_loop.iter_mut().for_each(|it| it.note_marker(from, marker));
            let moves_time = self.time.note_marker(from, marker, &mut self.out.stamper);
            match marker {
                _ if !self.markers.completes(marker) => {
                    if let Some(id) = self.markers.take_aligned() {
                        self.lifecycle.quiesce(AfterQuiescing::Snapshot(id));
                        return Some(BoltCall::Nothing);
                    }
                    if moves_time {
                        return Some(BoltCall::Nothing);
                    }
                }
                StreamMarker::End { .. } if self.out.config().is_exactly_once => {
                    self.lifecycle.quiesce_to_end(self.markers.input_ended());
                    return Some(BoltCall::Nothing);
                }
                StreamMarker::End { .. } => {
                    self.lifecycle.begin_last_flush();
                    self.time.catch_up(&self.markers, &mut self.out);
                    return Some(BoltCall::Flush { then: None });
                }
                marker => return Some(BoltCall::Flush { then: Some(marker) }),
            }
        }
        // Once the spouts are drained, no marker will come to flush tuples that were replayed
        // later.
        let is_stuck =
            may_flush && self.markers.is_drained() && self.out.held.has_grown_since_flush();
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
        // An input that has timed out is replayed from its root, and must not also stay in the
        // queue.
        let taken = taken.filter(|_| !slice.has_timed_out);
        let count = taken.unwrap_or(usize::MAX).min(slice.tuples.len());
        let mut slice = Some(slice).filter(|_| count > 0)?.clone();
        slice.tuples.end = slice.tuples.start + count;
        if slice.tries.is_some() {
            self.out.retry_queue.pass(count)
        } else {
            self.input_queue.pass(count)
        }
        self.time.note_input(&slice, &mut self.out.stamper, began);
        self.out.metrics.counters.received += count as u64;
        slice.count_into(&mut self.out.metrics.by_input);
        self.input_queue.withhold_credit(&slice, began);
        Some(slice)
    }

    fn complete_call(&mut self, call: &BoltCall) {
        if let BoltCall::Flush { then: Some(marker) } = call {
            self.out.queue.push(Job::SendMarker(*marker));
        } else if self.lifecycle.complete_call(self.markers.input_ended()) {
            self.time.note_finish(&mut self.out.stamper);
        }
    }

    /// Assigns the blame for a crash, which has wiped the bolt's memory. A lone input is charged
    /// with the crash. Several inputs are tried again one at a time. If the call had no input, the
    /// inputs that the bolt held are charged.
    fn recover(&mut self, call: &BoltCall, error: String, began: Instant) {
        self.note_crash(&error);
        let BoltCall::Process(slice) = call else {
            return self.out.queue.push(Job::FailHeld(Cause::Crashed, error));
        };
        self.out.queue.push(Job::FailHeld(Cause::Released, String::new()));
        if slice.tuples.len() > 1 {
            return self.isolate(slice);
        }
        let actions = vec![Action::Fail(slice.first, error.into())];
        let output = CallOutput::new(
            Output { actions, ..Output::default() },
            self.consume(slice, None, began),
        );
        self.out.queue.push(Job::Apply(Box::new(CallOutput { failure: Cause::Crashed, ..output })));
    }

    /// Arranges for the bolt to get these tuples again, one in each call.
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
        let Some(until) = self.follow_ups.back_off(call, taken, self.out.config(), now) else {
            return;
        };
        let wait = until - now;
        // The stall is long enough to cover the next try too, after which a new stall is reported.
        self.report_stall(wait + wait / 4 + 2 * (now - began));
    }

    fn tick_deadline(&self) -> Option<Instant> {
        let may_tick = self.lifecycle.is_running()
            && !self.follow_ups.blocks_ticks()
            && !self.own_loop.as_ref().is_some_and(Loop::holds_timers)
            && !self.waits_for_commit()
            && !self.out.queue.is_backed_up();
        self.ticks.due().filter(|_| may_tick)
    }
}

impl Flow for BoltFlow {
    fn receive(&mut self, from: TaskId, message: Message, now: Instant) -> Result<(), TaskError> {
        match message {
            Message::Batch(_) | Message::Marker(_) if self.lifecycle.is_abandoning() => {}
            Message::Batch(batch) => {
                self.input_queue.push_batch(from, batch, self.time.is_provisional())
            }
            Message::Marker(marker) => self.input_queue.push_marker(from, marker),
            Message::Sweep(sweep) => self.answer_sweep(from, &sweep, now)?,
            Message::Loop(signal) => self.take_loop_signal(from, signal, now),
            other => self.out.receive(from, other, now)?,
        }
        Ok(())
    }

    fn advance(&mut self, now: Instant) -> Result<(), TaskError> {
        let was_backed_up = self.out.queue.is_backed_up();
        self.out.advance(now)?;
        if self.own_loop.is_some() {
            self.advance_loop(now);
            self.out.advance(now)?;
        }
        // A tick that fell due during a backlog is skipped. Otherwise a tick whose output outlasts
        // the interval would leave no time for markers or input.
        if was_backed_up && !self.call.is_active() && self.ticks.due().is_some_and(|due| due <= now)
        {
            self.ticks.schedule_next(now);
        }
        if self.input_queue.is_withholding_credit() && !self.out.queue.holds_up_input() {
            self.input_queue.release(now, &mut self.out.outbox);
        }
        self.time.advance(now);
        self.repeat_stall_report(now);
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        let own = match self.call.is_active() {
            true => [self.stall_report_deadline(), None, None, None, None],
            false => [
                self.tick_deadline(),
                self.commits.retry_deadline(),
                self.follow_ups.backoff_deadline().filter(|_| !self.waits_for_commit()),
                self.retry_deadline(),
                self.timer_deadline(),
            ],
        };
        own.into_iter()
            .chain([self.out.deadline(), self.time.deadline(), self.loop_deadline()])
            .flatten()
            .min()
    }

    fn is_retrying(&self) -> bool {
        self.follow_ups.is_retrying() || self.commits.is_failing()
    }

    fn wait_state(&self) -> WorkState {
        if self.commits.is_failing() {
            WorkState::Retrying
        } else if self.commits.is_running() && (self.waits_for_commit() || self.is_held_back()) {
            WorkState::Busy
        } else if !self.out.queue.is_empty() || self.commits.uncommitted().is_capped {
            WorkState::Blocked
        } else if self.follow_ups.is_backing_off() || self.out.retry_queue.len() > 0 {
            WorkState::Retrying
        } else {
            WorkState::Idle
        }
    }

    fn switch(&mut self, graph: Arc<Graph>, task: TaskId, now: Instant) {
        self.out.switch(graph, task, now);
        let senders = self.out.me.sender_count();
        let stale_replays = StaleReplays::of(self.out.me.graph(), self.out.me.component());
        self.input_queue.restart(senders, stale_replays);
        self.own_loop = Loop::of(&self.out.me, now);
        self.markers =
            MarkerAligner::new(senders, self.own_loop.as_ref().map_or(0, Loop::feedback_senders));
        self.floors = RootFloors::default();
        let is_provisional = self.time.is_provisional() || self.out.node().resets_watermark;
        self.time.restart(&self.out.me, is_provisional, now);
        self.follow_ups.restart();
        self.lifecycle.resume();
        self.call.mark_stale();
        self.ticks.restart(self.out.node().tick, now);
        self.out.roots.is_paused = false;
    }

    fn abandon(&mut self) -> Result<(), TaskError> {
        self.begin_abandoning()
    }

    fn would_lose_output(&self) -> bool {
        self.lifecycle.is_abandoning() && !self.has_handed_over()
    }

    fn is_done(&self) -> bool {
        self.out.queue.has_ended()
    }

    fn outbound(&mut self) -> &mut Outbound {
        &mut self.out
    }
}

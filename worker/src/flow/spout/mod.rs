//! The state machine of a spout task.

mod confirmations;
mod pending_acks;
mod position_poll;
mod replay_buffer;
mod time;

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use gale_operator::{CaughtUp, Fault, Next, Output, Positions, Safety, Splitting};
use gale_proto::{Phase, REPLAY_ID, TaskId};

use self::confirmations::Confirmations;
use self::pending_acks::PendingAcks;
use self::position_poll::PositionPoll;
use self::replay_buffer::ReplayBuffer;
use self::time::SpoutTime;
use super::batch_sizer::BatchSizer;
use super::output_queue::Job;
use super::{AfterCall, Flow, Outbound};
use crate::acking::AckedAndFailed;
use crate::error::{TaskError, truncate_error};
use crate::graph::Graph;
use crate::message::{Message, StreamMarker};
use crate::metrics::WorkState;
use crate::time::Splits;

/// The most tuples to ask for in one call.
const MAX_TUPLES: usize = 2048;

/// How many of a spout's ids may wait for a checkpoint, unless `max_pending` says.
const MAX_PENDING_ACKS: usize = 1 << 22;

/// How long a spout must run without a crash for its count of crashes to start over. Progress alone
/// is not enough, since a reopened spout may run into the same crash again.
const CRASH_MEMORY: Duration = Duration::from_secs(60);

/// A call that the driver must make on a spout.
#[derive(Debug)]
pub enum SpoutCall {
    Next {
        max: usize,
    },
    Settled(AckedAndFailed),
    /// Asks for the spout's positions, which cannot fail. Answer with
    /// [`SpoutFlow::record_positions`].
    Positions,
    /// Tells the spout that these positions are safe, which cannot fail. Answer with
    /// [`SpoutFlow::confirmed`].
    Confirm(Positions, Safety),
    Pause,
    /// Tells the spout that its task will end or move. Answer with [`SpoutFlow::left`].
    Leave,
    /// Tells the spout that a pause is over. This call has no answer.
    Unpause,
    /// Saves the spout's positions in this checkpoint. Answer with [`SpoutFlow::took_snapshot`].
    Snapshot(u64),
    /// Opens the spout again, at the positions of the checkpoint that this epoch starts from.
    Rewind,
    /// Asks the spout which splits are caught up, through [`SpoutFlow::review_splits`].
    ReviewSplits,
}

/// How far a spout has come in handing over what it has received, before its task ends or moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Leaving {
    No,
    Announced,
    /// The spout runs on until it has nothing more, and the drain waits meanwhile.
    HandingOver,
}

/// Decides when to ask a spout for more tuples, and when there will be no more.
#[derive(Debug)]
pub struct SpoutFlow {
    out: Outbound,
    /// What the spout's last `next` returned.
    state: Next,
    phase: Phase,
    /// Whether the task has been paused or drained since the spout was last told to unpause.
    was_paused: bool,
    /// Whether the spout has been asked for tuples since it was last told to pause.
    is_active: bool,
    position_poll: PositionPoll,
    is_calling: bool,
    has_sent_drained: bool,
    batch_sizer: BatchSizer,
    /// When the `Next` call that is in progress began.
    asked: Option<Instant>,
    /// How many tuples the last `Next` gave and when that call began, until the tuples have left.
    unsent: Option<(usize, Instant)>,
    resume_at: Option<Instant>,
    faults_in_a_row: u32,
    failures_in_a_row: u32,
    crashes: u32,
    last_crash: Instant,
    pending_acks: PendingAcks,
    /// Whether the spout has given positions, and so can go back to a checkpoint.
    pub can_rewind: bool,
    /// Whether the topology has gone back to a checkpoint, and this task has yet to follow.
    has_gone_back: bool,
    /// Used under `exactly-once`, for a spout that can neither rewind nor replay for itself.
    replay_buffer: ReplayBuffer,
    leaving: Leaving,
    /// Present for a spout that wants to hear which of its positions are safe.
    confirmations: Option<Confirmations>,
    /// Present if the spout has event time.
    time: Option<SpoutTime>,
    /// What has become of requests, until the driver hands it to the spout.
    pub replies: Vec<gale_operator::Reply>,
}

impl SpoutFlow {
    pub fn new(graph: Arc<Graph>, task: TaskId, wants_acks: bool, now: Instant) -> Self {
        let mut out = Outbound::new(graph, task, fastrand::u64(..), now);
        out.roots.outcomes = wants_acks.then(AckedAndFailed::default);
        Self {
            state: first_state(&out),
            out,
            phase: Phase::Run,
            was_paused: false,
            is_active: false,
            position_poll: PositionPoll::new(now),
            is_calling: false,
            has_sent_drained: false,
            batch_sizer: BatchSizer::new(1, MAX_TUPLES, BatchSizer::TARGET),
            asked: None,
            unsent: None,
            resume_at: None,
            faults_in_a_row: 0,
            failures_in_a_row: 0,
            crashes: 0,
            last_crash: now,
            pending_acks: PendingAcks::default(),
            can_rewind: false,
            has_gone_back: false,
            replay_buffer: ReplayBuffer::default(),
            leaving: Leaving::No,
            confirmations: None,
            time: None,
            replies: Vec::new(),
        }
    }

    /// From now on, tells the spout which of its positions are safe.
    pub fn confirm_positions(&mut self) {
        self.confirmations = Some(Confirmations::default());
    }

    /// Takes the answer to [`SpoutCall::Leave`].
    pub fn left(&mut self, hands_over: bool) {
        self.leaving = if hands_over { Leaving::HandingOver } else { Leaving::No };
        if hands_over && self.state == Next::Idle {
            self.state = Next::More;
        }
    }

    /// The phase that the spout acts on, which is still `Run` while the spout is handing over.
    fn phase(&self) -> Phase {
        if self.leaving == Leaving::HandingOver { Phase::Run } else { self.phase }
    }

    pub fn confirmed(&mut self) {
        self.is_calling = false;
    }

    /// Starts event time over, from the spout's positions and what a checkpoint has of its splits.
    pub fn restore_time(
        &mut self,
        splitting: Splitting,
        positions: (&Positions, Positions),
        now: Instant,
    ) {
        self.time = SpoutTime::new(&mut self.out, splitting, positions, now);
    }

    pub fn splits(&mut self) -> Option<&mut Splits> {
        self.time.as_mut().map(|time| &mut time.splits)
    }

    pub fn review_splits(&mut self, caught_up: impl Fn(&str) -> CaughtUp, now: Instant) {
        let is_running = self.phase == Phase::Run && self.faults_in_a_row == 0 && !self.was_paused;
        let is_idle = self.is_idle();
        if let Some(time) = &mut self.time {
            time.last_idle = is_idle.then_some(now).or(time.last_idle);
            time.review(caught_up, is_running, &mut self.out, now);
        }
    }

    fn review_deadline(&self) -> Option<Instant> {
        let is_free = !self.is_calling && self.out.queue.is_empty() && !self.out.queue.has_ended();
        self.time
            .as_ref()
            .filter(|_| is_free && self.state != Next::Ended)
            .map(SpoutTime::next_review)
    }

    /// Announces a watermark of at least `time`, from now on. The spout is back where it was before a
    /// rewind, and its bolts must close all that they had closed then, even if an idle split led to that.
    pub fn raise_watermark(&mut self, time: i64) {
        if let Some(own) = self.time.as_mut().filter(|_| !self.out.queue.has_ended()) {
            own.least_watermark = time;
            own.announce(self.state == Next::Ended, &mut self.out);
        }
    }

    /// The call to make now, if any. Pass the call's result to `returned` before the next `poll`.
    pub fn poll(&mut self, now: Instant) -> Result<Option<SpoutCall>, TaskError> {
        self.advance(now)?;
        let call = self.due_call(now)?;
        let work_state = if call.is_some() { WorkState::Busy } else { self.wait_state() };
        self.out.shedder.iter_mut().for_each(|shedder| shedder.enter_state(work_state, now));
        Ok(call)
    }

    fn due_call(&mut self, now: Instant) -> Result<Option<SpoutCall>, TaskError> {
        if !self.out.queue.is_empty() {
            return Ok(None);
        }
        if self.out.config().is_exactly_once {
            if let Some(call) = self.checkpoint_call() {
                self.is_calling = matches!(call, SpoutCall::Settled(_) | SpoutCall::Confirm(..));
                return Ok(Some(call));
            }
        } else if let Some(outcomes) = &mut self.out.roots.outcomes
            && (!outcomes.acked.is_empty() || !outcomes.failed.is_empty())
        {
            if !outcomes.failed.is_empty() {
                self.state = Next::More;
            }
            self.is_calling = true;
            return Ok(Some(SpoutCall::Settled(mem::take(outcomes))));
        }
        if self.review_deadline().is_some_and(|due| due <= now) {
            return Ok(Some(SpoutCall::ReviewSplits));
        }
        if let Some(time) = self.time.as_mut().filter(|_| !self.out.queue.has_ended())
            && time.announce(self.state == Next::Ended, &mut self.out)
        {
            self.advance(now)?;
        }
        if self.leaving == Leaving::Announced && self.phase == Phase::Drain {
            return Ok(Some(SpoutCall::Leave));
        }
        if self.phase() != Phase::Run && mem::take(&mut self.is_active) {
            self.is_calling = true;
            return Ok(Some(SpoutCall::Pause));
        }
        let is_stopping = self.phase() == Phase::Drain || self.state == Next::Ended;
        // The last positions must be out before `End`, so that the next epoch repeats nothing.
        let is_last = is_stopping && self.out.roots.pending() == 0;
        if self.positions_deadline().is_some_and(|due| due <= now || is_last) {
            return Ok(Some(SpoutCall::Positions));
        }
        let due = self.confirmations.as_mut().and_then(|due| due.take_acked(is_last));
        if let Some((positions, safety)) = due {
            self.is_calling = true;
            return Ok(Some(SpoutCall::Confirm(positions, safety)));
        }
        if is_stopping {
            if !mem::replace(&mut self.has_sent_drained, true) {
                self.out.queue.push(Job::SendMarker(StreamMarker::Drained));
                self.advance(now)?;
            }
            self.out.end_if_acked(self.state == Next::Ended);
            return Ok(None);
        }
        if self.phase() == Phase::Pause {
            return Ok(None);
        }
        if self.phase == Phase::Run && mem::take(&mut self.was_paused) {
            self.state = Next::More;
            self.splits().into_iter().for_each(|splits| splits.restart_silence(now));
            return Ok(Some(SpoutCall::Unpause));
        }
        let max_acks = self.out.config().max_pending.unwrap_or(MAX_PENDING_ACKS);
        let max = self
            .out
            .roots
            .room()
            .min(self.batch_sizer.size())
            .min(max_acks.saturating_sub(self.pending_acks.len()));
        let has_room = max > 0 && !self.replay_buffer.is_full();
        if self.state == Next::Idle || self.resume_at.is_some() || !has_room {
            return Ok(None);
        }
        (self.asked, self.is_calling, self.is_active) = (Some(now), true, true);
        Ok(Some(SpoutCall::Next { max }))
    }

    /// The next call that checkpoints need. The caller has made sure that all emitted tuples have
    /// left.
    fn checkpoint_call(&mut self) -> Option<SpoutCall> {
        let checkpoints = self.out.checkpoints;
        if let Some(sent) = &mut self.out.roots.outcomes {
            self.pending_acks.add(checkpoints.upcoming(), &mut sent.acked);
        }
        let has_gone_back = mem::take(&mut self.has_gone_back);
        let mut outcomes = self.pending_acks.take_covered(checkpoints.complete(), has_gone_back);
        if has_gone_back && self.can_rewind {
            self.state = first_state(&self.out);
            return Some(SpoutCall::Rewind);
        }
        self.replay_buffer.forget_up_to(checkpoints.complete());
        if self.replay_buffer.wants_checkpoint() {
            self.out.checkpoints.request_after(checkpoints.complete());
        }
        outcomes.failed.retain(|_| self.replays_itself());
        if !outcomes.acked.is_empty() || !outcomes.failed.is_empty() {
            self.out.metrics.counters.acked += outcomes.acked.len() as u64;
            self.state = if outcomes.failed.is_empty() { self.state } else { Next::More };
            return Some(SpoutCall::Settled(outcomes));
        }
        let due = self.confirmations.as_mut();
        if let Some((positions, safety)) =
            due.and_then(|it| it.take_complete(checkpoints.complete()))
        {
            return Some(SpoutCall::Confirm(positions, safety));
        }
        self.out.checkpoints.note_committed(checkpoints.complete());
        checkpoints.to_take().map(SpoutCall::Snapshot)
    }

    pub fn took_snapshot(&mut self, id: u64, positions: Positions) {
        let has_ended = self.out.queue.has_ended();
        if let Some(due) = &mut self.confirmations {
            due.snapshot(id, positions, has_ended);
        }
        self.out.checkpoints.note_taken(id);
        if !has_ended {
            self.out.queue.push(Job::SendMarker(StreamMarker::Barrier(id)));
        }
    }

    /// Whether the task is waiting for the spout to be `ready`.
    pub fn is_idle(&self) -> bool {
        self.state == Next::Idle && self.phase() == Phase::Run
    }

    pub fn replays_itself(&self) -> bool {
        self.out.node().replays_itself
    }

    pub fn record_positions(&mut self, positions: Positions, now: Instant) {
        self.out.roots.position_tracker.record_positions(positions);
        self.position_poll.taken(now);
    }

    /// When to ask for positions next. Positions are accurate only between calls, once every
    /// emitted tuple has become a root.
    fn positions_deadline(&self) -> Option<Instant> {
        let is_between_calls = !self.is_calling && self.out.queue.is_empty();
        self.position_poll
            .due()
            .filter(|_| is_between_calls && self.out.roots.position_tracker.can_mark())
    }

    pub fn ready(&mut self) {
        self.state = Next::More;
    }

    /// Takes the result of a call. The result holds a `Next` only for [`SpoutCall::Next`].
    pub fn returned(
        &mut self,
        mut output: Output,
        result: Result<Option<Next>, Fault>,
        now: Instant,
    ) -> Result<AfterCall, TaskError> {
        let asked = self.asked.take();
        (self.is_calling, self.position_poll.is_stale) = (false, true);
        // The end of a handover must not count as the end of input, which would close every window.
        let result = match result {
            Ok(Some(Next::Ended)) if self.leaving == Leaving::HandingOver => {
                self.leaving = Leaving::No;
                Ok(Some(Next::More))
            }
            other => other,
        };
        if !(matches!(result, Err(Fault::Crashed(_))) || (self.has_gone_back && self.can_rewind)) {
            if let Some(time) = &mut self.time {
                time.stamp(&mut output, &mut self.out, now)?;
            }
            let count = output.ends.len();
            self.unsent = asked.filter(|_| count > 0).map(|began| (count, began));
            if self.uses_replay_buffer() {
                self.replay_buffer.push(self.out.checkpoints.upcoming(), &output);
            }
            self.out.enqueue(output, None);
        }
        if let Some(time) = &mut self.time {
            // The time for which a source is down, up to the call that succeeds again, does not
            // count towards a split being idle.
            if result.is_err() || self.faults_in_a_row > 0 {
                time.splits.restart_silence(now);
            }
            time.last_idle = (result == Ok(Some(Next::Idle))).then_some(now).or(time.last_idle);
        }
        let config = *self.out.config();
        let (error, failures, then) = match result {
            Ok(None) => return Ok(AfterCall::Continue),
            Ok(Some(next)) => {
                (self.state, self.faults_in_a_row, self.failures_in_a_row) = (next, 0, 0);
                return Ok(AfterCall::Continue);
            }
            Err(Fault::Fatal(error)) => return Err(TaskError::Fatal(error)),
            Err(Fault::ReaderLeft) => return Err(TaskError::ReaderLeft),
            Err(Fault::Retry(error)) => {
                self.out.metrics.counters.retries += 1;
                (format!("waits to retry: {error}"), 0, AfterCall::Continue)
            }
            Err(Fault::Failed(error)) => {
                self.failures_in_a_row += 1;
                (error, self.failures_in_a_row, AfterCall::Continue)
            }
            Err(Fault::Crashed(error)) => (error, self.count_crash(now), AfterCall::Reopen),
        };
        let error = truncate_error(&error);
        if failures > config.max_retries {
            return Err(TaskError::Fatal(format!("gave up after {failures} failures: {error}")));
        }
        let prefix = if then == AfterCall::Reopen { "crashed and starts afresh: " } else { "" };
        self.out.metrics.record_error(format!("{prefix}{error}"));
        self.faults_in_a_row = self.faults_in_a_row.saturating_add(1);
        self.resume_at = Some(now + config.backoff(self.faults_in_a_row));
        Ok(then)
    }

    /// Passes on the positions before which every root has been acked, to Nimbus and to the spout.
    fn publish_safe_positions(&mut self) {
        if !self.out.queue.has_ended()
            && let Some(positions) = self.out.roots.position_tracker.take_safe()
        {
            if let Some(due) =
                self.confirmations.as_mut().filter(|_| !self.out.config().is_exactly_once)
            {
                due.note_acked(positions.clone());
            }
            self.out.metrics.positions = Some(positions);
        }
    }

    fn uses_replay_buffer(&self) -> bool {
        self.out.config().is_exactly_once && !self.can_rewind && !self.replays_itself()
    }

    fn count_crash(&mut self, now: Instant) -> u32 {
        let is_recent = now - mem::replace(&mut self.last_crash, now) < CRASH_MEMORY;
        self.crashes = if is_recent { self.crashes + 1 } else { 1 };
        self.out.metrics.counters.restarts += 1;
        self.out.roots.forget_tags();
        self.pending_acks = PendingAcks::default();
        self.crashes
    }
}

fn first_state(out: &Outbound) -> Next {
    if out.node().has_ended { Next::Ended } else { Next::More }
}

impl Flow for SpoutFlow {
    fn receive(&mut self, from: TaskId, message: Message, now: Instant) -> Result<(), TaskError> {
        let Message::Reply(reply) = message else { return self.out.receive(from, message, now) };
        match reply {
            gale_operator::Reply::Answer(..) => self.out.metrics.counters.acked += 1,
            gale_operator::Reply::Error(..) => self.out.metrics.counters.failed += 1,
        }
        self.replies.push(reply);
        Ok(())
    }

    fn advance(&mut self, now: Instant) -> Result<(), TaskError> {
        self.out.advance(now)?;
        self.publish_safe_positions();
        self.resume_at.take_if(|due| *due <= now);
        if let Some((count, began)) = self.unsent.take_if(|_| self.out.queue.is_empty()) {
            self.batch_sizer.observe(count, now - began);
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        [self.resume_at, self.positions_deadline(), self.review_deadline(), self.out.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    fn is_retrying(&self) -> bool {
        self.faults_in_a_row > 0
    }

    fn wait_state(&self) -> WorkState {
        match self.state {
            _ if !self.out.queue.is_empty() => WorkState::Blocked,
            _ if self.phase() != Phase::Run => WorkState::Idle,
            _ if self.resume_at.is_some() => WorkState::Retrying,
            Next::More => WorkState::Blocked,
            Next::Idle | Next::Ended => WorkState::Idle,
        }
    }

    fn set_phase(&mut self, phase: Phase) {
        // The replay spout ignores a pause, since a replay is the way out of a pause that too many
        // dead letters have caused.
        let is_replay = self.out.node().id == REPLAY_ID;
        let phase = if is_replay && phase == Phase::Pause { Phase::Run } else { phase };
        if self.phase != Phase::Drain {
            self.phase = phase;
            self.was_paused |= phase != Phase::Run;
            self.out.roots.is_paused = phase == Phase::Pause;
        }
    }

    fn leave(&mut self) {
        self.leaving = Leaving::Announced;
    }

    fn switch(&mut self, graph: Arc<Graph>, task: TaskId, now: Instant) {
        self.out.switch(graph, task, now);
        self.confirmations.iter_mut().for_each(Confirmations::forget_snapshot);
        self.leaving = Leaving::No;
        if self.out.node().resets_watermark {
            self.splits().into_iter().for_each(|splits| splits.reset(now));
        }
        // The spout is paused until the task hears the new epoch's phase.
        (self.phase, self.has_sent_drained) = (Phase::Pause, false);
    }

    fn go_back(&mut self) {
        let complete = self.out.checkpoints.complete();
        self.replay_buffer.forget_up_to(complete);
        if self.uses_replay_buffer() && !self.replay_buffer.is_empty() {
            // The ids of these tuples are noted again as the tuples leave.
            self.pending_acks.forget_after(complete);
            self.out.roots.outcomes.iter_mut().for_each(|sent| sent.acked.clear());
            self.out.queue.clear();
            return self
                .replay_buffer
                .resend(complete + 1)
                .for_each(|it| self.out.enqueue(it, None));
        }
        self.has_gone_back = true;
        if self.can_rewind {
            self.out.queue.clear();
        }
    }

    fn is_done(&self) -> bool {
        self.out.queue.has_ended()
    }

    fn outbound(&mut self) -> &mut Outbound {
        &mut self.out
    }
}

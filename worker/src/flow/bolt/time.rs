//! A bolt task's event time: what a watermark sets off, and when the watermark is passed on.

use std::time::Instant;

use gale_operator::Stamp;
use gale_proto::TaskId;
use gale_tuple::Time;

use super::input_queue::InputQueue;
use super::marker_aligner::MarkerAligner;
use super::{BoltCall, StateDeadlines, Timers};
use crate::batch::Slice;
use crate::flow::Outbound;
use crate::flow::identity::TaskIdentity;
use crate::flow::stamper::Stamper;
use crate::message::StreamMarker;
use crate::time::{InputWatermarks, SourceAlignment, Watermark};

/// A source whose event time is within this of the wall clock is live, and is never made to wait.
const LIVE_MICROS: i64 = 60_000_000;

/// The watermarks that reach a bolt task, and the work that they leave to do.
///
/// Invariant: a watermark is passed on only after the timers and windows that it has reached have
/// emitted, and never passes the stamp of an input that the bolt holds. A bolt hears that a
/// provisional watermark was taken back before it gets the next input.
#[derive(Debug, Default)]
pub struct BoltTime {
    /// Present if some input has event time.
    inputs: Option<InputWatermarks>,
    /// The earliest event-time timer in the bolt's state.
    next_timer: Option<Time>,
    /// The earliest watermark at which the bolt closes something, such as a window.
    next_closing: Option<Time>,
    /// The wall clock, present while the bolt has something to close.
    wall_clock: Option<Time>,
    alignment: SourceAlignment,
    /// Set while input is left in the queue to let a slower source catch up.
    alignment_deadline: Option<Instant>,
    /// Whether the input watermark may not have been passed on in full.
    is_output_behind: bool,
    /// Whether the bolt has yet to hear that the provisional watermark has been taken back.
    must_reset: bool,
    /// The highest watermark of earlier epochs. Senders take a moment to announce it again.
    pub earlier_watermark: Option<i64>,
}

impl BoltTime {
    /// Starts an epoch, in which every sender announces its watermark again.
    pub fn restart(&mut self, me: &TaskIdentity, is_provisional: bool, now: Instant) {
        self.earlier_watermark = self.save_watermark().filter(|_| !is_provisional);
        self.alignment = SourceAlignment::new(me.graph().timed_sources(me.component()), now);
        let tasks = &me.node().timed_senders;
        self.inputs = (!tasks.is_empty()).then(|| InputWatermarks::new(tasks, is_provisional));
        self.is_output_behind = self.inputs.is_some();
    }

    /// The lowest watermark among this task's inputs.
    pub fn watermark(&self) -> i64 {
        self.inputs.as_ref().map_or(Stamp::NEVER, |it| it.watermark().in_effect())
    }

    /// Whether these senders are past the first snapshot of their table.
    pub fn has_loaded(&self, senders: std::ops::Range<u32>) -> bool {
        let snapshot = gale_operator::changes::log::SNAPSHOT_TIME;
        self.inputs.as_ref().is_none_or(|it| it.have_passed(senders, snapshot))
    }

    /// The highest watermark so far that was not provisional.
    pub fn save_watermark(&self) -> Option<i64> {
        let present =
            Some(self.watermark()).filter(|it| *it > Stamp::NEVER && !self.is_provisional());
        present.max(self.earlier_watermark)
    }

    /// Whether no tuple upstream has been on time yet.
    pub fn is_provisional(&self) -> bool {
        self.inputs.as_ref().is_some_and(|it| it.watermark().provisional.is_some())
    }

    pub fn set_deadlines(&mut self, deadlines: &StateDeadlines) {
        self.next_timer = deadlines.event_timer;
        self.next_closing = deadlines.closing;
        self.wall_clock = deadlines.wall_clock;
    }

    /// Whether a timer or a window is waiting for the watermark.
    pub fn awaits_watermark(&self) -> bool {
        self.inputs.is_some() && self.next_timer.or(self.next_closing).is_some()
    }

    /// Whether the watermark has reached a timer or a window. The task takes no input until the
    /// bolt has emitted the results.
    pub fn has_due_work(&self) -> bool {
        let is_due = |due: Option<Time>| due.is_some_and(|due| due.0 <= self.watermark());
        self.inputs.is_some() && (is_due(self.next_timer) || is_due(self.next_closing))
    }

    /// Notes the event times of tuples that the bolt has taken. Future-dated tuples count only
    /// while there have been no others.
    pub fn note_input(&mut self, slice: &Slice, stamper: &mut Stamper, now: Instant) {
        let (stamps, counts_all) =
            (slice.batch.stamps(slice.tuples.clone()), self.is_provisional());
        let counted = stamps.iter().filter(|stamp| counts_all || !stamp.lineage.is_future());
        let latest = counted.map(|stamp| stamp.time).fold(Stamp::NEVER, i64::max);
        stamper.raise_latest(latest);
        self.alignment.note(slice.from, latest, slice.cost(), now);
    }

    /// The end of input closes future-dated windows too. Their times must not become the time of
    /// what a later run emits from `tick`.
    pub fn note_finish(&self, stamper: &mut Stamper) {
        if self.inputs.is_some() {
            stamper.cap_latest(self.watermark());
        }
    }

    /// Returns whether the marker may have moved the watermark.
    pub fn note_marker(
        &mut self,
        from: TaskId,
        marker: StreamMarker,
        stamper: &mut Stamper,
    ) -> bool {
        if matches!(marker, StreamMarker::End { .. }) {
            self.alignment.end(from);
        }
        let was_provisional = self.is_provisional();
        match (&mut self.inputs, marker) {
            (Some(inputs), StreamMarker::Watermark(watermark)) => inputs.update(from, watermark),
            (Some(inputs), StreamMarker::End { input_ended: true }) => inputs.end(from),
            _ => return false,
        }
        if was_provisional && !self.is_provisional() {
            self.must_reset = true;
            stamper.forget_latest();
        }
        self.is_output_behind = true;
        true
    }

    /// Lets a source that is behind in event time go first, and returns whether to take from the
    /// queue now. No source waits while a checkpoint does, since a barrier may be behind the input.
    pub fn align_sources(
        &mut self,
        queue: &mut InputQueue,
        awaits_barrier: bool,
        now: Instant,
    ) -> bool {
        let wall_clock = self.wall_clock.filter(|_| !awaits_barrier);
        let ahead = wall_clock.and_then(|wall| self.alignment.ahead(wall.0 - LIVE_MICROS, now));
        self.alignment_deadline =
            ahead.and_then(|(must_wait, until)| (!queue.pass_over(must_wait)).then_some(until));
        self.alignment_deadline.is_none()
    }

    /// When to stop waiting for a slower source.
    pub fn deadline(&self) -> Option<Instant> {
        self.alignment_deadline
    }

    pub fn advance(&mut self, now: Instant) {
        self.alignment_deadline.take_if(|due| *due <= now);
    }

    /// The next step after a watermark: fire timers, close windows, and last pass the watermark on.
    pub fn catch_up(&mut self, markers: &MarkerAligner, out: &mut Outbound) -> Option<BoltCall> {
        if std::mem::take(&mut self.must_reset) {
            return Some(BoltCall::ResetWatermark);
        }
        let now = Time(self.watermark());
        if self.has_due_work() {
            let has_timers = self.next_timer.is_some_and(|due| due <= now);
            return Some(if has_timers {
                BoltCall::Timers(Timers::Event(now))
            } else {
                BoltCall::Advance(now)
            });
        }
        let inputs = self.inputs.as_ref().filter(|_| self.is_output_behind)?;
        let (held, has_ended) = (out.held.least_watermark(), markers.have_all_ended());
        let (own, last, graph) = (inputs.watermark(), out.stamper.announced(), out.me.graph());
        let passed = |time: i64, last: i64| held.map_or(time, |held| held.min(time)).max(last);
        let watermark = Watermark {
            time: passed(own.time, last.time),
            // A task whose senders have all ended is not idle: its last output is still to come.
            is_idle: own.is_idle && held.is_none() && !has_ended,
            provisional: own.provisional.map(|time| passed(time, last.in_effect())),
        };
        let held_by = match inputs.slowest().filter(|_| watermark.in_effect() == now.0) {
            Some(sender) => graph.name(sender),
            None => format!("a tuple that {} holds", graph.name(out.me.task())),
        };
        out.metrics.watermark = Some(watermark.status(has_ended && markers.input_ended(), held_by));
        self.is_output_behind = held.is_some();
        out.announce(watermark).then_some(BoltCall::Nothing)
    }
}

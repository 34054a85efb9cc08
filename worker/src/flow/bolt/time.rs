//! A bolt task's part in event time: what a watermark sets off, and passing it on.

use std::time::Instant;

use gale_operator::Stamp;
use gale_proto::TaskId;
use gale_tuple::Time;

use super::{BoltCall, BoltFlow, Timers};
use crate::batch::Slice;
use crate::message::StreamMarker;
use crate::time::{InputWatermarks, SourceAlignment, Watermark};

/// A source whose tuples are newer than this is live.
const LIVE_MICROS: i64 = 60_000_000;

impl BoltFlow {
    /// The lowest watermark among this task's inputs.
    pub fn watermark(&self) -> i64 {
        self.senders.as_ref().map_or(Stamp::NEVER, |it| it.watermark().in_effect())
    }

    /// Whether no tuple upstream has been on time yet.
    pub fn is_provisional(&self) -> bool {
        self.senders.as_ref().is_some_and(|it| it.watermark().provisional.is_some())
    }

    /// At the start of an epoch, in which every sender says its watermark again.
    pub(super) fn restart_time(&mut self, is_provisional: bool, now: Instant) {
        self.alignment =
            SourceAlignment::new(self.out.graph.timed_sources(self.out.component), now);
        let tasks = &self.out.node().timed_senders;
        self.senders = (!tasks.is_empty()).then(|| InputWatermarks::new(tasks, is_provisional));
        self.is_behind = self.senders.is_some();
        self.input_queue.keeps_watermarks_in_place = self.is_provisional();
    }

    /// The latest time in the slice. Future-dated tuples count only while there have been no others.
    pub(super) fn latest_of(&self, slice: &Slice) -> i64 {
        let (stamps, counts_all) =
            (slice.batch.stamps(slice.tuples.clone()), self.is_provisional());
        let counted = stamps.iter().filter(|stamp| counts_all || !stamp.lineage.is_future());
        counted.map(|stamp| stamp.time).fold(Stamp::NEVER, i64::max)
    }

    /// The end of input closes future-dated windows too, whose rows must not date a later run's ticks.
    pub(super) fn forget_times_past_the_end(&mut self) {
        if self.senders.is_some() {
            self.out.latest = self.out.latest.min(self.watermark());
        }
    }

    /// Says whether the marker was about event time.
    pub(super) fn hear_time(&mut self, from: TaskId, marker: StreamMarker) -> bool {
        if matches!(marker, StreamMarker::End { .. }) {
            self.alignment.end(from);
        }
        let was_provisional = self.is_provisional();
        match (&mut self.senders, marker) {
            (Some(senders), StreamMarker::Watermark(watermark)) => senders.hear(from, watermark),
            (Some(senders), StreamMarker::End { input_ended: true }) => senders.end(from),
            _ => return false,
        }
        if was_provisional && !self.is_provisional() {
            (self.must_reset_watermark, self.input_queue.keeps_watermarks_in_place) = (true, false);
            self.out.latest = Stamp::NEVER;
        }
        self.is_behind = true;
        true
    }

    /// Lets a source that is behind in event time go first. Says whether to take from the queue now.
    pub(super) fn keep_in_step(&mut self, now: Instant) -> bool {
        // A barrier may be behind the input.
        let present = self.deadlines.present.filter(|_| self.out.checkpoints.to_take().is_none());
        let ahead = present.and_then(|present| self.alignment.ahead(present.0 - LIVE_MICROS, now));
        self.skew_deadline = ahead.and_then(|(must_wait, until)| {
            (!self.input_queue.pass_over(must_wait)).then_some(until)
        });
        self.skew_deadline.is_none()
    }

    /// Whether the watermark has passed something. No input is taken until that has been emitted.
    pub(super) fn is_overtaken(&self) -> bool {
        let is_due = |due: Option<Time>| due.is_some_and(|due| due.0 <= self.watermark());
        self.senders.is_some()
            && (is_due(self.deadlines.event_timer) || is_due(self.deadlines.closing))
    }

    /// The next step after a watermark: timers, what the bolt closes, and last passing it on.
    pub(super) fn catch_up(&mut self) -> Option<BoltCall> {
        if std::mem::take(&mut self.must_reset_watermark) {
            return Some(BoltCall::ResetWatermark);
        }
        let now = Time(self.watermark());
        if self.is_overtaken() {
            let has_timers = self.deadlines.event_timer.is_some_and(|due| due <= now);
            return Some(if has_timers {
                BoltCall::Timers(Timers::Event(now))
            } else {
                BoltCall::Advance(now)
            });
        }
        let senders = self.senders.as_ref().filter(|_| self.is_behind)?;
        let (held, has_ended) = (self.out.held.least_watermark(), self.markers.have_all_ended());
        // What it emits at its end is still to come, so only then is it not idle for want of senders.
        let (own, last, graph) = (senders.watermark(), self.out.announced, &self.out.graph);
        let passed = |time: i64, last: i64| held.map_or(time, |held| held.min(time)).max(last);
        let watermark = Watermark {
            time: passed(own.time, last.time),
            is_idle: own.is_idle && held.is_none() && !has_ended,
            provisional: own.provisional.map(|time| passed(time, last.in_effect())),
        };
        let held_by = match senders.slowest().filter(|_| watermark.in_effect() == now.0) {
            Some(sender) => graph.name(sender),
            None => format!("a tuple that {} holds", graph.name(self.out.task)),
        };
        self.out.metrics.watermark =
            Some(watermark.status(has_ended && self.markers.input_ended(), held_by));
        self.is_behind = held.is_some();
        self.out.announce(watermark).then_some(BoltCall::Nothing)
    }
}

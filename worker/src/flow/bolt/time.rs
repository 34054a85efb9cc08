//! A bolt task's part in event time: what a watermark sets off, and passing it on.

use std::time::Instant;

use gale_operator::Stamp;
use gale_proto::TaskId;
use gale_tuple::Time;

use super::{BoltCall, BoltFlow, Timers};
use crate::message::Marker;
use crate::time::{Senders, Skew, Watermark};

/// A source whose tuples are newer than this is live.
const LIVE_MICROS: i64 = 60_000_000;

impl BoltFlow {
    /// That of its inputs.
    pub fn watermark(&self) -> i64 {
        self.senders.as_ref().map_or(Stamp::NEVER, Senders::time)
    }

    /// At the start of an epoch, in which every sender says its watermark again.
    pub(super) fn restart_time(&mut self, now: Instant) {
        self.skew = Skew::new(self.out.graph.timed_sources(self.out.component), now);
        let tasks = &self.out.node().timed_senders;
        self.senders = (!tasks.is_empty()).then(|| Senders::new(tasks));
        self.is_behind = self.senders.is_some();
    }

    /// Says whether the marker was about event time.
    pub(super) fn hear_time(&mut self, from: TaskId, marker: Marker) -> bool {
        if matches!(marker, Marker::End { .. }) {
            self.skew.end(from);
        }
        match (&mut self.senders, marker) {
            (Some(senders), Marker::Watermark(watermark)) => senders.hear(from, watermark),
            (Some(senders), Marker::End { input_ended: true }) => senders.end(from),
            _ => return false,
        }
        self.is_behind = true;
        true
    }

    /// Lets a source that is behind in event time go first. Says whether to take from the queue now.
    pub(super) fn keep_in_step(&mut self, now: Instant) -> bool {
        // A barrier may be behind the input.
        let present = self.dues.present.filter(|_| self.out.checkpoints.to_take().is_none());
        let ahead = present.and_then(|present| self.skew.ahead(present.0 - LIVE_MICROS, now));
        self.skew_deadline = ahead
            .and_then(|(must_wait, until)| (!self.intake.pass_over(must_wait)).then_some(until));
        self.skew_deadline.is_none()
    }

    /// Whether the watermark has passed something. No input is taken until that has been emitted.
    pub(super) fn is_overtaken(&self) -> bool {
        let is_due = |due: Option<Time>| due.is_some_and(|due| due.0 <= self.watermark());
        self.senders.is_some() && (is_due(self.dues.event_timer) || is_due(self.dues.closing))
    }

    /// The next step after a watermark: timers, what the bolt closes, and last passing it on.
    pub(super) fn catch_up(&mut self) -> Option<BoltCall> {
        let now = Time(self.watermark());
        if self.is_overtaken() {
            let has_timers = self.dues.event_timer.is_some_and(|due| due <= now);
            return Some(if has_timers {
                BoltCall::Timers(Timers::Event(now))
            } else {
                BoltCall::Advance(now)
            });
        }
        let senders = self.senders.as_ref().filter(|_| self.is_behind)?;
        let (held, has_ended) = (self.out.held.least_watermark(), self.markers.have_all_ended());
        // What it emits at its end is still to come, so only then is it not idle for want of senders.
        let is_idle = senders.slowest().is_none() && held.is_none() && !has_ended;
        let time = held.map_or(now.0, |held| held.min(now.0)).max(self.out.announced.time);
        let (watermark, graph) = (Watermark { time, is_idle }, &self.out.graph);
        let held_by = match senders.slowest().filter(|_| time == now.0) {
            Some(sender) => graph.name(sender),
            None => format!("a tuple that {} holds", graph.name(self.out.task)),
        };
        self.out.tally.watermark =
            Some(watermark.status(has_ended && self.markers.input_ended(), held_by));
        self.is_behind = held.is_some();
        self.out.announce(watermark).then_some(BoltCall::Nothing)
    }
}

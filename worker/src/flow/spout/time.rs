//! A spout task's part in event time: when to stamp, to look for idle splits, and to announce.

use std::time::{Duration, Instant};

use gale_operator::{CaughtUp, Output, Positions, Splitting};

use crate::error::TaskError;
use crate::flow::Outbound;
use crate::time::{Splits, TimeWarnings, Watermark};

/// How often the status gets a new list of the splits.
const LISTING_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct SpoutTime {
    pub splits: Splits,
    warnings: TimeWarnings,
    /// When the spout last had nothing to give.
    pub last_idle: Option<Instant>,
    pub least_watermark: i64,
    last_review: Instant,
    next_listing: Instant,
    /// Whether the splits have changed since the status was last updated.
    is_status_stale: bool,
}

impl SpoutTime {
    /// Returns `None` for a spout with no event time. `positions` holds the spout's own positions,
    /// and the saved event times of its splits.
    pub fn new(
        out: &mut Outbound,
        splitting: Splitting,
        positions: (&Positions, Positions),
        now: Instant,
    ) -> Option<Self> {
        let (graph, node) = (out.me.graph(), out.node());
        let splits =
            Splits::new((node.event_time.as_ref()?, &node.streams), splitting, positions, now);
        let readers =
            graph.downstream(out.me.component()).into_iter().map(|task| graph.node_of(task));
        let mut waiting =
            Vec::from_iter(readers.filter(|it| it.is_stateful).map(|it| it.id.clone()));
        waiting.dedup();
        let warnings = TimeWarnings::new(
            graph.topology.clone(),
            node.id.clone(),
            graph.name(out.me.task()),
            waiting,
        );
        let streams = 0..node.dead_letter_stream();
        out.stamper.set_timed_streams(streams.map(|it| splits.has_event_time(it)).collect());
        Some(Self {
            splits,
            warnings,
            last_idle: None,
            least_watermark: i64::MIN,
            last_review: now,
            next_listing: now,
            is_status_stale: true,
        })
    }

    /// Stamps the tuples of a call. This must come before the output is queued.
    pub fn stamp(
        &mut self,
        output: &mut Output,
        out: &mut Outbound,
        now: Instant,
    ) -> Result<(), TaskError> {
        if let Some(future) = self.splits.stamp(output, now).map_err(TaskError::Fatal)? {
            out.metrics.counters.future += future.count;
            out.metrics.warnings.extend(self.warnings.future(&future, now));
            out.metrics.last_future = Some(future.last);
        }
        // Bolts must take back a provisional watermark before they get the first on-time tuple.
        if self.splits.has_had_on_time_tuple() && out.stamper.announced().provisional.is_some() {
            out.announce(Watermark {
                provisional: None,
                is_idle: false,
                ..out.stamper.announced()
            });
        }
        self.is_status_stale = true;
        Ok(())
    }

    pub fn next_review(&self) -> Instant {
        self.last_review + self.splits.review_interval()
    }

    /// Looks for idle splits. `is_running` is false while the spout is paused or failing, since
    /// such silence says nothing about the source.
    pub fn review(
        &mut self,
        caught_up: impl Fn(&str) -> CaughtUp,
        is_running: bool,
        out: &mut Outbound,
        now: Instant,
    ) {
        (self.last_review, self.is_status_stale) = (now, true);
        if is_running {
            self.splits.review(caught_up, self.last_idle, now);
            out.metrics.warnings.extend(self.warnings.review(&self.splits, now));
        }
        if now >= self.next_listing {
            self.next_listing = now + LISTING_INTERVAL;
            out.metrics.splits = Some(self.splits.listed(&out.me.graph().name(out.me.task()), now));
        }
    }

    /// Sends the watermark if it has changed, and returns whether it had.
    pub fn announce(&mut self, has_ended: bool, out: &mut Outbound) -> bool {
        let own = self.splits.watermark(has_ended);
        let has_changed =
            out.announce(Watermark { time: own.time.max(self.least_watermark), ..own });
        if has_ended {
            out.metrics.splits = Some(Vec::new());
        }
        if std::mem::take(&mut self.is_status_stale) || has_changed {
            out.metrics.watermark =
                Some(self.splits.status(&out.me.graph().name(out.me.task()), has_ended));
        }
        has_changed
    }
}

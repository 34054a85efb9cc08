//! The last 15 minutes of a topology's metrics, a point for each second.

use std::collections::{BTreeMap, VecDeque};

use gale_proto::watermark_status::Motion;
use gale_proto::{Latencies, Status};

use super::rates::{TaskRates, TopologyRates};
use crate::clock::Now;

const POINTS: usize = 15 * 60;

/// One second of a topology. Times are in microseconds.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub time: u64,
    pub emitted: f64,
    pub acked: f64,
    pub failed: f64,
    pub shed: f64,
    pub late: f64,
    pub latency_p50: Option<u64>,
    pub latency_p99: Option<u64>,
    pub lag: Option<u64>,
    pub watermark_lag: Option<i64>,
    pub checkpoint: Option<u64>,
    pub state_bytes: u64,
    pub state_disk_bytes: u64,
}

/// What the page's charts show.
#[derive(Debug, Default)]
pub struct History {
    points: VecDeque<Point>,
    /// The spouts' latency histogram at the last point: how many trees had taken each number of
    /// microseconds.
    latencies: Option<BTreeMap<u64, u64>>,
}

impl History {
    pub fn after(&self, time: u64) -> Vec<Point> {
        self.points.iter().filter(|point| point.time > time).copied().collect()
    }

    pub(super) fn add(
        &mut self,
        rates: &TopologyRates,
        status: &Status,
        checkpoint_interval: u64,
        now: Now,
    ) {
        let all = || status.components.iter().zip(&rates.components);
        let sum = |is_spout: bool, of: fn(&TaskRates) -> f64| {
            all()
                .filter(|(it, _)| it.is_spout == is_spout)
                .fold(0.0, |sum, (_, it)| sum + it.sum(of))
        };
        // A bolt is idle only if all its sources are, and its last windows then wait.
        let watermarks = status.components.iter().filter_map(|it| {
            let watermark = it.activity.as_ref()?.watermark.as_ref()?;
            let counts = if it.is_spout {
                watermark.motion() == Motion::Live
            } else {
                watermark.motion() != Motion::Ended
            };
            counts.then_some(watermark.time)
        });
        // No lag can be told while any component has no watermark at all.
        let watermark = watermarks.min().flatten();
        let overdue = status.checkpoint_age_micros.saturating_sub(checkpoint_interval);
        let latencies = self.new_latencies(status);
        self.points.drain(..self.points.len().saturating_sub(POINTS - 1));
        self.points.push_back(Point {
            time: now.wall,
            emitted: sum(true, |it| it.load.emitted),
            acked: sum(true, |it| it.acked),
            failed: sum(false, |it| it.load.failed),
            shed: sum(true, |it| it.shed),
            late: sum(false, |it| it.load.late),
            latency_p50: latencies.quantile(0.5),
            latency_p99: latencies.quantile(0.99),
            lag: all().filter_map(|(_, it)| it.lag()).reduce(u64::saturating_add),
            watermark_lag: watermark.map(|time| (now.wall as i64).saturating_sub(time)),
            checkpoint: status.checkpoint_micros.map(|last| last.max(overdue)),
            state_bytes: status.state_bytes,
            state_disk_bytes: status.state_disk_bytes,
        });
    }

    /// The latencies of the trees that have completed since the last point.
    fn new_latencies(&mut self, status: &Status) -> Latencies {
        let (mut totals, mut new) = (BTreeMap::<u64, u64>::new(), Latencies::default());
        for bucket in
            status.components.iter().flat_map(|it| &it.activity).flat_map(|it| &it.latency)
        {
            *totals.entry(bucket.micros).or_default() += bucket.count;
        }
        for (micros, count) in &totals {
            let before =
                self.latencies.as_ref().map_or(*count, |it| it.get(micros).copied().unwrap_or(0));
            if *count > before {
                new.record(*micros, count - before);
            }
        }
        self.latencies = Some(totals);
        new
    }
}

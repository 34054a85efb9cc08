//! Adds up the counters and latencies of tasks.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use hdrhistogram::Histogram;

use crate::{Activity, ComponentStatus, Counters, LatencyBucket, SplitStatus, Status};

impl AddAssign for Counters {
    fn add_assign(&mut self, other: Self) {
        self.received += other.received;
        self.emitted += other.emitted;
        self.acked += other.acked;
        self.failed += other.failed;
        self.timed_out += other.timed_out;
        self.replayed += other.replayed;
        self.pending += other.pending;
        self.dead_letters += other.dead_letters;
        self.restarts += other.restarts;
        self.expired += other.expired;
        self.retries += other.retries;
        self.late += other.late;
        self.dropped += other.dropped;
        self.shed += other.shed;
        self.capped += other.capped;
        self.future += other.future;
    }
}

impl ComponentStatus {
    pub fn counts(&self) -> Counters {
        self.activity.as_ref().map(Activity::counts).unwrap_or_default()
    }

    pub fn splits(&self) -> &[SplitStatus] {
        self.activity.as_ref().map_or(&[], |it| &it.splits)
    }
}

impl SplitStatus {
    /// How many of a component's splits a status lists.
    pub const LISTED: usize = 32;

    /// Cuts the list to [`Self::LISTED`]: the splits that are furthest behind, and the split whose
    /// tuples are most late.
    pub fn keep_listed(splits: &mut Vec<Self>) {
        splits.sort_by_key(|it| (it.is_idle, it.watermark));
        let last = Self::LISTED - 1;
        if let Some(latest) = (last..splits.len()).rev().max_by_key(|&at| splits[at].late_by_micros)
        {
            splits.swap(last, latest);
        }
        splits.truncate(Self::LISTED);
    }
}

impl Status {
    /// How many tuples the spouts emit in a second, once that has been measured.
    pub fn per_second(&self) -> Option<f64> {
        let spouts = self.components.iter().filter(|it| it.is_spout);
        spouts.filter_map(|it| Some(it.load?.emitted)).reduce(|sum, rate| sum + rate)
    }
}

impl Activity {
    pub fn counts(&self) -> Counters {
        self.counters.unwrap_or_default()
    }

    /// Adds to `totals` the activity of tasks that are gone. Such tasks leave nothing pending.
    pub fn retire(parts: &BTreeMap<String, Self>, totals: &mut BTreeMap<String, Self>) {
        for (id, part) in parts {
            let total = totals.entry(id.clone()).or_default();
            total.add(part);
            total.counters.get_or_insert_default().pending = 0;
            (total.watermark, total.splits) = (None, Vec::new());
            total.user_metrics.clear();
        }
    }

    pub fn add(&mut self, other: &Self) {
        *self.counters.get_or_insert_default() += other.counts();
        if other.last_error.is_some() && other.error_time >= self.error_time {
            self.last_error.clone_from(&other.last_error);
            (self.error_time, self.error_task) = (other.error_time, other.error_task);
        }
        self.last_future = other.last_future.clone().or(self.last_future.take());
        let watermarks = self.watermark.take().into_iter().chain(other.watermark.clone());
        self.watermark = watermarks.min_by_key(|it| (it.motion, it.time));
        self.user_metrics.extend_from_slice(&other.user_metrics);
        if !other.splits.is_empty() {
            self.splits.extend_from_slice(&other.splits);
            SplitStatus::keep_listed(&mut self.splits);
        }
        if !other.latency.is_empty() {
            self.latency =
                Latencies::from_iter(self.latency.iter().chain(&other.latency)).buckets();
        }
    }
}

/// Times in microseconds, kept to within 1%.
#[derive(Clone, Debug, Default)]
pub struct Latencies(Option<Histogram<u64>>);

impl Latencies {
    pub fn record(&mut self, micros: u64, count: u64) {
        if self.0.is_none() {
            self.0 = Histogram::new(2).ok();
        }
        if let Some(histogram) = &mut self.0 {
            // The histogram grows to fit, so only a time of many centuries could be refused.
            histogram.record_n(micros, count).ok();
        }
    }

    pub fn quantile(&self, quantile: f64) -> Option<u64> {
        self.0.as_ref().map(|histogram| histogram.value_at_quantile(quantile))
    }

    pub fn buckets(&self) -> Vec<LatencyBucket> {
        let recorded = self.0.iter().flat_map(Histogram::iter_recorded);
        recorded
            .map(|at| LatencyBucket { micros: at.value_iterated_to(), count: at.count_at_value() })
            .collect()
    }
}

impl<'a> FromIterator<&'a LatencyBucket> for Latencies {
    fn from_iter<I: IntoIterator<Item = &'a LatencyBucket>>(buckets: I) -> Self {
        let mut latencies = Self::default();
        buckets.into_iter().for_each(|bucket| latencies.record(bucket.micros, bucket.count));
        latencies
    }
}

//! Samples a call's inputs for traces and for the hot-key metric.

use std::time::Instant;

use super::BoltFlow;
use crate::batch::Slice;

impl BoltFlow {
    pub(super) fn sample_input(&mut self, slice: &Slice, now: Instant) {
        if let Some(tracer) = self.out.probes.tracer() {
            tracer.begin_call(slice);
        }
        if !self.hot_keys.is_due(now) || slice.tuples.is_empty() {
            return;
        }
        let tuple = fastrand::usize(slice.tuples.clone());
        let by = self.out.node().keys.get(slice.batch.input_of(tuple) as usize);
        if let Some(by) = by.filter(|by| !by.is_empty()) {
            self.out.metrics.hot_key =
                self.hot_keys.sample(slice.batch.rows(tuple..tuple + 1), by, now);
        }
    }
}

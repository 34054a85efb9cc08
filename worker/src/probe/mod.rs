//! Samples tuples for `gale tap` and `gale trace`.
//!
//! While nobody is watching, a task has neither a tap nor a tracer, and the cost is one test for
//! each call. Probes only observe, so unlike the rest of a flow they read the clock themselves.

mod rate_limiter;
mod tap;
mod tracer;

use std::sync::Arc;

use gale_proto::{Probes, TaskId};

use self::tap::Tap;
pub use self::tracer::Tracer;
use crate::graph::Graph;

/// The tap and the tracer of one task.
///
/// Invariant: each is present only while Nimbus's latest orders ask for it, and a tracer never
/// outlives the epoch whose graph it reads.
#[derive(Debug, Default)]
pub struct TaskProbes {
    tap: Option<Tap>,
    tracer: Option<Tracer>,
}

impl TaskProbes {
    pub fn set(&mut self, Probes { taps, traces }: &Probes, graph: &Arc<Graph>, task: TaskId) {
        let id = &graph.node_of(task).id;
        self.tap = taps.get(id).map(|&per_second| Tap::new(per_second));
        if traces.is_empty() {
            return self.tracer = None;
        }
        let tracer = self.tracer.get_or_insert_with(|| Tracer::new(graph.clone(), task));
        tracer.set_rate(traces.get(id).copied());
    }

    /// Starts a new epoch.
    pub fn restart(&mut self) {
        self.tracer = None;
    }

    #[inline]
    pub fn tap(&mut self) -> Option<&mut Tap> {
        self.tap.as_mut()
    }

    #[inline]
    pub fn tracer(&mut self) -> Option<&mut Tracer> {
        self.tracer.as_mut()
    }
}

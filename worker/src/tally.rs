//! What a task has done, as it counts it and as its worker reports it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gale_operator::Positions;
use gale_proto::{Activity, Counters, Latencies, Snapshot, WatermarkStatus};
use tokio::sync::Notify;

use crate::graph::Graph;

/// An error's text is cut to this many characters, wherever it is kept or sent.
const ERROR_CHARS: usize = 4000;

pub fn shorten(error: &str) -> String {
    format!("{error:.ERROR_CHARS$}")
}

/// Kept by a task's state machine. All but `counters` is taken by each [`Board::publish`].
#[derive(Debug, Default)]
pub struct Tally {
    pub counters: Counters,
    /// For each dead letter made here, the component at fault.
    pub letters: Vec<usize>,
    /// Microseconds that trees took, each with how many took them.
    pub latencies: Vec<(u64, u64)>,
    /// The latest error, and how many there have been since it was last taken.
    pub error: Option<(String, u64)>,
    /// A spout's positions, once all that it emitted before them is settled.
    pub positions: Option<Positions>,
    pub watermark: Option<WatermarkStatus>,
}

impl Tally {
    pub fn note(&mut self, error: String) {
        let earlier = self.error.take().map_or(0, |(_, count)| count);
        self.error = Some((error, earlier + 1));
    }

    #[inline]
    pub fn time_tree(&mut self, micros: u64) {
        match self.latencies.last_mut() {
            Some((last, count)) if *last == micros => *count += 1,
            _ => self.latencies.push((micros, 1)),
        }
    }
}

#[derive(Debug, Default)]
struct Totals {
    counters: Counters,
    letters: BTreeMap<String, u64>,
    positions: Positions,
    latencies: Latencies,
    last_error: Option<String>,
    watermark: Option<WatermarkStatus>,
    keeping: Kept,
}

/// What a task has to say of checkpoints.
#[derive(Clone, Debug, Default)]
pub struct Kept {
    /// Its latest, once that is in storage.
    pub snapshot: Option<Arc<Snapshot>>,
    pub committed: Option<u64>,
    pub trouble: Option<String>,
}

/// One task's totals, where its worker can read them.
#[derive(Clone, Debug, Default)]
pub struct Board {
    totals: Arc<Mutex<Totals>>,
    /// Rung for what Nimbus is waiting to hear.
    bell: Arc<Notify>,
}

impl Board {
    pub fn new(bell: Arc<Notify>) -> Self {
        Self { totals: Arc::default(), bell }
    }

    pub fn offer(&self, snapshot: Snapshot) {
        self.lock().keeping.snapshot = Some(Arc::new(snapshot));
        self.bell.notify_one();
    }

    pub fn confirm(&self, committed: Option<u64>) {
        if std::mem::replace(&mut self.lock().keeping.committed, committed) != committed {
            self.bell.notify_one();
        }
    }

    pub fn set_trouble(&self, trouble: Option<String>) {
        self.lock().keeping.trouble = trouble;
    }

    pub fn kept(&self) -> Kept {
        self.lock().keeping.clone()
    }

    pub fn publish(&self, tally: &mut Tally, graph: &Graph) {
        let mut totals = self.lock();
        totals.counters = tally.counters;
        for component in tally.letters.drain(..) {
            *totals.letters.entry(graph.nodes[component].id.clone()).or_default() += 1;
        }
        if let Some(positions) = tally.positions.take() {
            totals.positions = positions;
        }
        if let Some(watermark) = tally.watermark.take() {
            totals.watermark = Some(watermark);
        }
        for (micros, count) in tally.latencies.drain(..) {
            totals.latencies.record(micros, count);
        }
        if let Some((error, _)) = tally.error.take() {
            totals.last_error = Some(error);
        }
    }

    /// Adds the totals of this task of `component` to those of all components.
    pub fn add_to(&self, component: &str, all: &mut BTreeMap<String, Activity>) {
        let totals = self.lock();
        all.entry(component.into()).or_default().add(&Activity {
            counters: Some(totals.counters),
            last_error: totals.last_error.clone(),
            latency: totals.latencies.buckets(),
            watermark: totals.watermark.clone(),
        });
        for (at_fault, letters) in &totals.letters {
            let counters = &mut all.entry(at_fault.clone()).or_default().counters;
            counters.get_or_insert_default().dead_letters += letters;
        }
    }

    pub fn positions(&self) -> Positions {
        self.lock().positions.clone()
    }

    fn lock(&self) -> MutexGuard<'_, Totals> {
        self.totals.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

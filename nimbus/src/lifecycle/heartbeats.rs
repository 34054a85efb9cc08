//! Tracks the heartbeats of a topology's workers, and tells when a worker's lease has run out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gale_proto::WorkerReport;

use super::WORKER_LEASE;
use crate::clock::Now;

/// By worker slot id, the last heartbeat of each worker of a topology.
#[derive(Debug, Default)]
pub struct Heartbeats(BTreeMap<u64, Heartbeat>);

#[derive(Debug, Default)]
struct Heartbeat {
    last_heard: Duration,
    stream: u64,
    report: Option<WorkerReport>,
    /// Whether the worker's current silence has been counted as a failure.
    is_loss_counted: bool,
}

impl Heartbeats {
    /// Tracks exactly these worker slots from now on, and returns the last reports of those that it
    /// drops.
    pub fn track(&mut self, slot_ids: BTreeSet<u64>, now: Now) -> Vec<WorkerReport> {
        let gone = self.0.extract_if(.., |slot_id, _| !slot_ids.contains(slot_id));
        let gone = gone.filter_map(|(_, heartbeat)| heartbeat.report).collect();
        for slot_id in slot_ids {
            self.0
                .entry(slot_id)
                .or_insert(Heartbeat { last_heard: now.uptime, ..Heartbeat::default() });
        }
        gone
    }

    /// Records a heartbeat, unless its slot is unknown or a newer stream has reported. Returns the
    /// report, and the last report of the previous process if the worker has restarted.
    pub fn handle_report(
        &mut self,
        slot_id: u64,
        stream: u64,
        report: WorkerReport,
        now: Now,
    ) -> Option<(&WorkerReport, Option<WorkerReport>)> {
        let heartbeat = self.0.get_mut(&slot_id).filter(|heartbeat| heartbeat.stream <= stream)?;
        (heartbeat.last_heard, heartbeat.stream, heartbeat.is_loss_counted) =
            (now.uptime, stream, false);
        let replaced = heartbeat.report.take().filter(|earlier| earlier.process != report.process);
        Some((heartbeat.report.insert(report), replaced))
    }

    /// Marks the worker's loss as counted. Returns true only the first time since the worker was
    /// last heard from.
    pub fn count_loss(&mut self, slot_id: u64) -> bool {
        self.0.get_mut(&slot_id).is_some_and(|it| !std::mem::replace(&mut it.is_loss_counted, true))
    }

    pub fn is_tracked(&self, slot_id: u64) -> bool {
        self.0.contains_key(&slot_id)
    }

    pub fn report(&self, slot_id: u64) -> Option<&WorkerReport> {
        self.0.get(&slot_id)?.report.as_ref()
    }

    pub fn reports(&self) -> impl Iterator<Item = &WorkerReport> {
        self.0.values().filter_map(|heartbeat| heartbeat.report.as_ref())
    }

    pub fn silence(&self, slot_id: u64, now: Now) -> Duration {
        self.0
            .get(&slot_id)
            .map_or(Duration::MAX, |heartbeat| now.uptime.saturating_sub(heartbeat.last_heard))
    }

    pub fn is_silent(&self, slot_id: u64, now: Now) -> bool {
        self.silence(slot_id, now) > WORKER_LEASE
    }
}

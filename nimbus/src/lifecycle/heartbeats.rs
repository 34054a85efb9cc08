use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gale_proto::WorkerReport;

use super::WORKER_LEASE;
use crate::clock::Now;

/// What has been heard from each slot of a topology, and when.
#[derive(Debug, Default)]
pub struct Heartbeats(BTreeMap<u64, Heartbeat>);

#[derive(Debug, Default)]
struct Heartbeat {
    last_heard: Duration,
    stream: u64,
    report: Option<WorkerReport>,
    /// Whether its present silence has been counted as a failure.
    is_loss_counted: bool,
}

impl Heartbeats {
    /// Listens for these slots from now on, and gives the last reports of any others.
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

    /// Gives the report back if it counts, with the last one of the process that it has replaced.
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

    /// True only the first time since the slot was last heard from.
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

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gale_proto::WorkerReport;

use super::{LEASE, Now};

/// What has been heard from each slot of a topology, and when.
#[derive(Debug, Default)]
pub struct Contacts(BTreeMap<u64, Contact>);

#[derive(Debug, Default)]
struct Contact {
    heard: Duration,
    stream: u64,
    report: Option<WorkerReport>,
    /// Whether its present silence has been counted as a failure.
    is_mourned: bool,
}

impl Contacts {
    /// Listens for these slots from now on, and gives the last reports of any others.
    pub fn expect(&mut self, slot_ids: BTreeSet<u64>, now: Now) -> Vec<WorkerReport> {
        let gone = self.0.extract_if(.., |slot_id, _| !slot_ids.contains(slot_id));
        let gone = gone.filter_map(|(_, contact)| contact.report).collect();
        for slot_id in slot_ids {
            self.0.entry(slot_id).or_insert(Contact { heard: now.awake, ..Contact::default() });
        }
        gone
    }

    /// Gives the report back if it counts, with the last one of the process that it has replaced.
    pub fn hear(
        &mut self,
        slot_id: u64,
        stream: u64,
        report: WorkerReport,
        now: Now,
    ) -> Option<(&WorkerReport, Option<WorkerReport>)> {
        let contact = self.0.get_mut(&slot_id).filter(|contact| contact.stream <= stream)?;
        (contact.heard, contact.stream, contact.is_mourned) = (now.awake, stream, false);
        let replaced = contact.report.take().filter(|earlier| earlier.process != report.process);
        Some((contact.report.insert(report), replaced))
    }

    /// True only the first time since the slot was last heard from.
    pub fn mourn(&mut self, slot_id: u64) -> bool {
        self.0.get_mut(&slot_id).is_some_and(|it| !std::mem::replace(&mut it.is_mourned, true))
    }

    pub fn is_expected(&self, slot_id: u64) -> bool {
        self.0.contains_key(&slot_id)
    }

    pub fn report(&self, slot_id: u64) -> Option<&WorkerReport> {
        self.0.get(&slot_id)?.report.as_ref()
    }

    pub fn reports(&self) -> impl Iterator<Item = &WorkerReport> {
        self.0.values().filter_map(|contact| contact.report.as_ref())
    }

    pub fn silence(&self, slot_id: u64, now: Now) -> Duration {
        self.0
            .get(&slot_id)
            .map_or(Duration::MAX, |contact| now.awake.saturating_sub(contact.heard))
    }

    pub fn is_silent(&self, slot_id: u64, now: Now) -> bool {
        self.silence(slot_id, now) > LEASE
    }
}

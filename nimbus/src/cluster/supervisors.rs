//! The supervisors, as they last described themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gale_proto::{
    Need, Offer, PlannedWorker, SupervisorRecord, SupervisorReport, SupervisorStatus, Verdict,
};

use super::registry::Registry;
use crate::clock::Now;
use crate::error::RequestError;

/// A supervisor that has been silent this long is given no new worker. This is shorter than a
/// worker's lease, so that a lost machine's tasks are not placed on that very machine.
pub const DISCONNECTED_AFTER: Duration = Duration::from_secs(3);

/// How long the offer of a supervisor that has gone is kept, and how long a supervisor that lost a
/// worker is the scheduler's last choice.
const RETENTION: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Supervisors {
    known: BTreeMap<String, Supervisor>,
    drained: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct Supervisor {
    pub offer: Offer,
    pub verdicts: BTreeMap<Need, Verdict>,
    exits: BTreeMap<u64, String>,
    pub stream: Option<u64>,
    pub last_heartbeat: Duration,
    suspect_until: Duration,
}

impl Supervisor {
    pub fn is_connected(&self, now: Now) -> bool {
        self.stream.is_some() && now.uptime < self.last_heartbeat + DISCONNECTED_AFTER
    }

    pub fn record(&self) -> SupervisorRecord {
        let Offer { slots, labels, version, .. } = self.offer.clone();
        SupervisorRecord { slots, labels, version, away_since: None }
    }

    pub fn is_suspect(&self, now: Now) -> bool {
        now.uptime < self.suspect_until
    }
}

impl Supervisors {
    /// Takes a supervisor's heartbeat, and returns whether the report could change a plan.
    pub fn handle_report(
        &mut self,
        stream: u64,
        report: SupervisorReport,
        now: Now,
    ) -> Result<bool, RequestError> {
        let offer = report.offer.unwrap_or_default();
        let supervisor = self.known.entry(offer.supervisor.clone()).or_default();
        let was_connected = supervisor.is_connected(now);
        if was_connected && supervisor.offer.home != offer.home {
            let (name, home) = (&offer.supervisor, &supervisor.offer.home);
            let help = "give this one a `--name` of its own";
            return Err(RequestError::Conflict(format!(
                "the supervisor at {home} is called `{name}`; {help}"
            )));
        }
        if supervisor.stream > Some(stream) {
            return Ok(false);
        }
        let verdicts =
            report.verdicts.into_iter().filter_map(|it| Some((it.need.clone()?, it))).collect();
        let has_changed =
            !was_connected || supervisor.offer != offer || supervisor.verdicts != verdicts;
        if !was_connected {
            tracing::info!("the supervisor {} offers {} slots", offer.supervisor, offer.slots);
        }
        let (exits, suspect_until) = (report.exits, supervisor.suspect_until);
        *supervisor = Supervisor {
            offer,
            verdicts,
            exits,
            stream: Some(stream),
            last_heartbeat: now.uptime,
            suspect_until,
        };
        Ok(has_changed)
    }

    pub fn disconnect(&mut self, name: &str, stream: u64) {
        if self.known.get_mut(name).and_then(|it| it.stream.take_if(|it| *it == stream)).is_some() {
            tracing::info!("the supervisor {name} has gone");
        }
    }

    pub fn forget_absent(&mut self, in_use: &BTreeSet<&str>, now: Now) {
        self.known.retain(|name, it| {
            in_use.contains(&**name) || now.uptime < it.last_heartbeat + RETENTION
        });
    }

    pub fn forget(&mut self, name: &str) {
        self.known.remove(name);
        self.drained.remove(name);
    }

    pub fn suspect(&mut self, name: &str, now: Now) {
        self.known
            .get_mut(name)
            .into_iter()
            .for_each(|it| it.suspect_until = now.uptime + RETENTION);
    }

    pub fn get(&self, name: &str) -> Option<&Supervisor> {
        self.known.get(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.known.keys().map(|name| &**name)
    }

    pub fn is_drained(&self, name: &str) -> bool {
        self.drained.contains(name)
            || self.get(name).is_some_and(|it| it.offer.is_leaving && it.stream.is_some())
    }

    pub fn set_drained(&mut self, name: &str, is_drained: bool) {
        if is_drained {
            self.drained.insert(name.into())
        } else {
            self.drained.remove(name)
        };
    }

    pub fn exit_of(&self, worker: &PlannedWorker) -> Option<String> {
        self.known.get(&worker.supervisor)?.exits.get(&worker.slot_id).cloned()
    }

    pub fn statuses(
        &self,
        used: &BTreeMap<&str, BTreeSet<u32>>,
        registry: &Registry,
        now: Now,
    ) -> Vec<SupervisorStatus> {
        let stored = self.drained.iter().chain(registry.0.keys()).map(|it| &**it);
        let names = self.names().chain(used.keys().copied()).chain(stored);
        let status = |name: &str| {
            let (supervisor, stored) = (self.get(name), registry.0.get(name));
            let SupervisorRecord { slots, labels, version, .. } =
                supervisor.map(Supervisor::record).or(stored.cloned()).unwrap_or_default();
            let (is_connected, pid) =
                supervisor.map_or((false, 0), |it| (it.is_connected(now), it.offer.pid));
            SupervisorStatus {
                name: name.into(),
                is_connected,
                away_since: stored.and_then(|it| it.away_since).filter(|_| !is_connected),
                is_drained: self.is_drained(name)
                    || supervisor.is_some_and(|it| it.offer.is_leaving),
                used: used.get(name).map_or(0, |slots| slots.len() as u32),
                slots,
                labels,
                pid,
                version,
            }
        };
        BTreeSet::from_iter(names).into_iter().map(status).collect()
    }
}

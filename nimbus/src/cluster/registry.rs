//! The supervisors that have ever connected. The list is stored, so that a new leader also knows
//! which supervisors are missing.

use std::collections::BTreeMap;
use std::time::Duration;

use gale_proto::SupervisorRecord;

use super::supervisors::{DISCONNECTED_AFTER, Supervisors};
use crate::clock::Now;

/// How long a supervisor that is away stays listed, and how many such supervisors are listed.
const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_AWAY: usize = 1000;

#[derive(Debug, Default)]
pub struct Registry(pub BTreeMap<String, SupervisorRecord>);

/// A supervisor's new record, or `None` if it is forgotten.
pub type Change = (String, Option<SupervisorRecord>);

impl Registry {
    /// Notes which supervisors are connected, and returns the changes that must be stored.
    pub fn review(&mut self, supervisors: &Supervisors, now: Now) -> Vec<Change> {
        let mut changes = Vec::new();
        for name in supervisors
            .names()
            .chain(self.0.keys().map(|it| &**it).filter(|it| supervisors.get(it).is_none()))
        {
            let (known, supervisor) = (self.0.get(name), supervisors.get(name));
            let record = match (supervisor, known) {
                // A supervisor that hands its work over before it stops is not listed as away.
                (Some(supervisor), _) if supervisor.offer.is_leaving => None,
                (Some(supervisor), _) if supervisor.is_connected(now) => Some(supervisor.record()),
                (_, Some(known)) => {
                    absent(name, known, supervisor.map(|it| it.last_heartbeat), now)
                }
                (_, None) => None,
            };
            if record.as_ref() != known {
                changes.push((name.to_owned(), record));
            }
        }
        let mut away =
            Vec::from_iter(self.0.iter().filter_map(|(name, it)| Some((it.away_since?, name))));
        away.sort_unstable();
        let surplus = away.iter().rev().skip(MAX_AWAY).map(|(_, name)| ((*name).clone(), None));
        let changes = Vec::from_iter(BTreeMap::from_iter(surplus.chain(changes)));
        for (name, record) in changes.iter().cloned() {
            match record {
                Some(record) => self.0.insert(name, record),
                None => self.0.remove(&name),
            };
        }
        changes
    }
}

/// The record of a supervisor that is not connected, or `None` once it is to be forgotten.
/// `last_heartbeat` is when this leader last heard from the supervisor.
fn absent(
    name: &str,
    known: &SupervisorRecord,
    last_heartbeat: Option<Duration>,
    now: Now,
) -> Option<SupervisorRecord> {
    let silence = now.uptime.saturating_sub(last_heartbeat.unwrap_or_default());
    let away_since = known.away_since.or_else(|| {
        (silence >= DISCONNECTED_AFTER).then(|| {
            tracing::warn!("the supervisor {name} is lost");
            now.wall.saturating_sub(silence.as_micros() as u64)
        })
    });
    let age = Duration::from_micros(away_since.map_or(0, |since| now.wall.saturating_sub(since)));
    (age < RETENTION).then(|| SupervisorRecord { away_since, ..known.clone() })
}

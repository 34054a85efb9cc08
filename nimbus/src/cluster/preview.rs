//! Answers a dry run: what a change would do, without doing it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use gale_proto::{PlannedWorker, Preview, Topology};
use prost::Message;

use super::Cluster;
use super::planning::{NoPlan, short_of_slots, wanted_workers};
use crate::error::RequestError;
use crate::lifecycle::{Lifecycle, worker_statuses, workers_by_task};

/// How long supervisors are asked about the files of a dry run.
const TRIAL: Duration = Duration::from_secs(3);

impl Cluster {
    /// Describes what running `new` on the `drawn` workers would do to the `running` topology, if
    /// there is one.
    pub(super) fn preview(
        &mut self,
        running: Option<&str>,
        new: &Topology,
        drawn: Result<Vec<PlannedWorker>, NoPlan>,
    ) -> Result<Preview, RequestError> {
        let workers = match drawn {
            Ok(workers) => workers,
            Err(NoPlan::Asking) => {
                self.dry_run_needs
                    .extend(new.needs().map(|need| (need.clone(), self.now.uptime + TRIAL)));
                self.must_notify = true;
                return Err(RequestError::Busy(
                    "supervisors are being asked about its files".into(),
                ));
            }
            Err(NoPlan::Waiting(why)) if running.is_none() => {
                return Ok(Preview { waiting: vec![why], ..Preview::default() });
            }
            Err(NoPlan::Waiting(why) | NoPlan::Impossible(why)) => {
                return Err(RequestError::Conflict(why));
            }
        };
        let running = running.and_then(|name| self.topology(name).ok());
        let old = running.map_or(Topology::empty(), Lifecycle::topology);
        let (before, after) = (
            workers_by_task(old, running.map_or(&[], Lifecycle::planned)),
            workers_by_task(new, &workers),
        );
        let kept = after
            .iter()
            .filter_map(|(task, worker)| Some(before.get(task)?.slot_id == worker.slot_id));
        let (staying, kept) = (kept.clone().filter(|stays| *stays).count(), kept.count());
        let ids = old.components.iter().chain(&new.components).map(|component| &component.id);
        let changed =
            ids.filter(|id| running.is_some() && old.outline_of(id) != new.outline_of(id));
        let places = Vec::from_iter(after.iter().map(|(task, it)| (task, &it.supervisor, it.slot)));
        let id = BuildHasherDefault::<DefaultHasher>::new().hash_one((
            running.map(Lifecycle::epoch),
            new.encode_to_vec(),
            places,
        ));
        Ok(Preview {
            id,
            staying: staying as u32,
            moving: (kept - staying) as u32,
            added: (after.len() - kept) as u32,
            removed: (before.len() - kept) as u32,
            changed: BTreeSet::from_iter(changed.cloned()).into_iter().collect(),
            waiting: short_of_slots(workers.len(), wanted_workers(new)).into_iter().collect(),
            reopened: running.map(|it| it.reopened_by(new, &workers)).unwrap_or_default(),
            workers: worker_statuses(new, &workers),
            ..Preview::default()
        })
    }
}

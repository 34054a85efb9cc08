//! What users ask of the cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use gale_operator::{Catalogue, suggest};
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{
    BlobName, ChangeRequest, Definition, Goal, PlannedWorker, Preview, Savepoint, Topology,
};

use super::planning::{NoPlan, short_of_slots, wanted_workers};
use super::{Cluster, Refusal};
use crate::definition::{self, ignored_starts};
use crate::lifecycle::{Lifecycle, worker_statuses, workers_by_task};
use crate::monitor::Errors;

/// How long supervisors are asked about the files of a dry run.
const TRIAL: Duration = Duration::from_secs(3);

/// Those that have ended count, since their records stay in the store.
const MAX_TOPOLOGIES: usize = 1000;

impl Cluster {
    /// A request that has been carried out before does nothing.
    pub fn change(
        &mut self,
        request: ChangeRequest,
        catalogue: &Catalogue,
    ) -> Result<Preview, Refusal> {
        let ChangeRequest { name, id, wait_micros, dry_run, action } = request;
        if self.topology(&name).is_ok_and(|lifecycle| lifecycle.has_seen(id)) {
            return Ok(Preview::default());
        }
        let (now, mut redefined, mut warnings) = (self.now, None, Vec::new());
        match action
            .ok_or_else(|| Refusal::Invalid("this Nimbus does not know the request".into()))?
        {
            Action::Submit(submit) if submit.mode() == Mode::Update => {
                let running = self.topology(&name)?;
                let old = running.changeable()?;
                let new = definition::update(old, submit.submission.unwrap_or_default(), catalogue);
                let new = Definition { dropped: submit.dropped, ..named(new?, &name)? };
                running.check_state(&new)?;
                // The drain saves the positions of any spout that has none yet.
                let has_positions = |id: &str| running.epoch() > 0 || running.has_positions(id);
                warnings = ignored_starts(old.topology(), new.topology(), has_positions, catalogue);
                redefined = Some(new);
            }
            Action::Submit(submit) => {
                let (mode, submission) = (submit.mode(), submit.submission.unwrap_or_default());
                // `gale run`, which gives no folder, has only its own command line.
                let is_resumed = mode == Mode::Resume && !submission.folder.is_empty();
                let earlier =
                    self.topology(&name).ok().and_then(|it| it.record().definition.as_ref());
                let new = match earlier.filter(|_| is_resumed) {
                    Some(earlier) => definition::update(earlier, submission, catalogue),
                    None => definition::check(submission, catalogue),
                };
                let new = Definition { dropped: submit.dropped, ..named(new?, &name)? };
                let before = submit.from.as_ref().and_then(|it| it.topology.clone());
                let before = before.or_else(|| earlier.map(|it| it.topology().clone()));
                let lifecycle =
                    Lifecycle::submitted(new, (mode, submit.from), self.topology(&name).ok(), id)?;
                let (before, after) = (before.unwrap_or_default(), lifecycle.topology());
                warnings =
                    ignored_starts(&before, after, |id| lifecycle.has_positions(id), catalogue);
                if self.topologies.len() >= MAX_TOPOLOGIES && self.topology(&name).is_err() {
                    let help = "`gale remove` some that have ended";
                    return Err(Refusal::Conflict(format!(
                        "a cluster keeps at most {MAX_TOPOLOGIES} topologies; {help}"
                    )));
                }
                if dry_run {
                    let drawn = self.draw(&lifecycle, lifecycle.topology(), true);
                    let preview = self.preview(None, lifecycle.topology(), drawn)?;
                    return Ok(Preview { warnings, ..preview });
                }
                let entry = self.topologies.entry(name.clone()).or_default();
                (entry.lifecycle, entry.stored_version) = (lifecycle, 0);
                entry.monitor.errors = Errors::default();
            }
            Action::Rebalance(wanted) => {
                let old = self.topology(&name)?.changeable()?;
                redefined = Some(definition::rebalance(old, &wanted, catalogue)?);
            }
            _ if dry_run => return Err(Refusal::Invalid("this request has no dry run".into())),
            Action::Activate(_) => self.topology_mut(&name)?.set_goal(Goal::Run, id)?,
            Action::Deactivate(_) => self.topology_mut(&name)?.set_goal(Goal::Pause, id)?,
            Action::Kill(_) => self.topology_mut(&name)?.kill(id, wait_micros, now),
            Action::Replay(_) => self.topology_mut(&name)?.replay(id, wait_micros, now)?,
            Action::ResetWatermark(spout) => {
                self.topology_mut(&name)?.reset_watermark(spout, (id, wait_micros), now)?
            }
            Action::Remove(_) => {
                self.topology(&name)?.check_removable()?;
                self.delete_topology(&name);
            }
        }
        match redefined {
            Some(new) if dry_run => {
                let drawn = self.draw(self.topology(&name)?, new.topology(), true);
                let preview = self.preview(Some(&name), new.topology(), drawn)?;
                return Ok(Preview { warnings, ..preview });
            }
            Some(new) => self.topology_mut(&name)?.redefine(new, id, wait_micros, now),
            None => {}
        }
        self.settle_all();
        Ok(Preview { warnings, ..Preview::default() })
    }

    pub fn savepoint(&mut self, name: &str, oldest: u64) -> Result<Savepoint, Refusal> {
        let now = self.now;
        self.topology_mut(name)?.savepoint(oldest, now)
    }

    /// A query or a savepoint may still be reading the checkpoint that has this blob.
    pub fn note_read(&mut self, name: &str, blob: BlobName) {
        let now = self.now;
        self.topology_mut(name).into_iter().for_each(|it| it.readers.renew(blob, now));
    }

    pub fn is_being_read(&self, name: &str, blob: BlobName) -> bool {
        self.topology(name).is_ok_and(|it| it.readers.may_need(blob, self.now))
    }

    pub fn drain(&mut self, supervisor: &str, is_drained: bool) -> Result<(), Refusal> {
        let known = self.supervisors();
        let known: Vec<&str> = known.iter().map(|status| &*status.name).collect();
        if !known.contains(&supervisor) {
            let help = if known.is_empty() {
                "none is connected".into()
            } else {
                suggest(supervisor, &known)
            };
            return Err(Refusal::NotFound(format!(
                "there is no supervisor `{supervisor}`; {help}"
            )));
        }
        self.machines.set_drained(supervisor, is_drained);
        self.store_drained(supervisor, is_drained);
        self.is_review_due = true;
        self.settle_all();
        Ok(())
    }

    pub fn topology_mut(&mut self, name: &str) -> Result<&mut Lifecycle, Refusal> {
        Ok(&mut self.entry_mut(name)?.lifecycle)
    }

    /// What `drawn` would do to the topology that is `running`, if there is one.
    fn preview(
        &mut self,
        running: Option<&str>,
        new: &Topology,
        drawn: Result<Vec<PlannedWorker>, NoPlan>,
    ) -> Result<Preview, Refusal> {
        let workers = match drawn {
            Ok(workers) => workers,
            Err(NoPlan::Asking) => {
                self.trial_needs
                    .extend(new.needs().map(|need| (need.clone(), self.now.awake + TRIAL)));
                self.has_news = true;
                return Err(Refusal::Busy("supervisors are being asked about its files".into()));
            }
            Err(NoPlan::Waiting(why)) if running.is_none() => {
                return Ok(Preview { waiting: vec![why], ..Preview::default() });
            }
            Err(NoPlan::Waiting(why) | NoPlan::Impossible(why)) => {
                return Err(Refusal::Conflict(why));
            }
        };
        let running = running.and_then(|name| self.topology(name).ok());
        let old = running.map_or(Topology::empty(), Lifecycle::topology);
        let (before, after) = (
            workers_by_task(old, running.map_or(&[], Lifecycle::planned)),
            workers_by_task(new, &workers),
        );
        let kept =
            after.iter().filter_map(|(task, worker)| Some(before.get(task)?.seat == worker.seat));
        let (staying, kept) = (kept.clone().filter(|stays| *stays).count(), kept.count());
        let ids = old.components.iter().chain(&new.components).map(|component| &component.id);
        let changed =
            ids.filter(|id| running.is_some() && old.outline_of(id) != new.outline_of(id));
        Ok(Preview {
            staying: staying as u32,
            moving: (kept - staying) as u32,
            added: (after.len() - kept) as u32,
            removed: (before.len() - kept) as u32,
            changed: BTreeSet::from_iter(changed.cloned()).into_iter().collect(),
            waiting: short_of_slots(workers.len(), wanted_workers(new)).into_iter().collect(),
            reopened: running.map(|it| it.reopened_by(new, &workers)).unwrap_or_default(),
            workers: worker_statuses(new, &workers),
            warnings: Vec::new(),
        })
    }
}

fn named(definition: Definition, name: &str) -> Result<Definition, Refusal> {
    match &definition.topology().name {
        own if own == name => Ok(definition),
        own => Err(Refusal::Invalid(format!("the file is of `{own}`, not of `{name}`"))),
    }
}

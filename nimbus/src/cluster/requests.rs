//! Carries out users' requests to change a topology or a supervisor.

use gale_operator::{Catalogue, suggest};
use gale_proto::change_request::Action;
use gale_proto::submit::Mode;
use gale_proto::{BlobName, ChangeRequest, Definition, Goal, Preview, Savepoint, SupervisorStatus};

use super::Cluster;
use crate::definition::{self, ignored_starts};
use crate::error::RequestError;
use crate::lifecycle::Lifecycle;
use crate::monitor::Errors;

/// Topologies that have ended count too, since their records stay in the store.
const MAX_TOPOLOGIES: usize = 1000;

impl Cluster {
    /// Carries out a request, or previews it if it is a dry run. A request that has been carried
    /// out before does nothing.
    pub fn change(
        &mut self,
        request: ChangeRequest,
        catalogue: &Catalogue,
    ) -> Result<Preview, RequestError> {
        let ChangeRequest { name, id, wait_micros, dry_run, action, previewed } = request;
        if self.topology(&name).is_ok_and(|lifecycle| lifecycle.has_seen(id)) {
            return Ok(Preview::default());
        }
        let (now, mut redefined, mut warnings) = (self.now, None, Vec::new());
        let (mut state, how) = (Vec::new(), (catalogue, dry_run));
        match action
            .ok_or_else(|| RequestError::Invalid("this Nimbus does not know the request".into()))?
        {
            Action::Rewind(rewind) => return self.rewind(&name, &rewind, (id, wait_micros), how),
            Action::Rollback(rollback) => {
                let (number, submit) = self.resubmission(&name, rollback)?;
                let action = Some(Action::Submit(submit));
                let request = ChangeRequest { name, id, wait_micros, dry_run, action, previewed };
                return Ok(Preview {
                    rolls_back_to: Some(number),
                    ..self.change(request, catalogue)?
                });
            }
            Action::Submit(submit) if submit.mode() == Mode::Update => {
                let running = self.topology(&name)?;
                let old = running.changeable()?;
                let new = definition::update(old, submit.submission.unwrap_or_default(), catalogue);
                let mut new = Definition { dropped: submit.dropped, ..named(new?, &name)? };
                state = running.review_state(&mut new, (old.topology(), None), how)?;
                // The drain saves the positions of any spout that has none yet.
                let has_positions = |id: &str| running.epoch() > 0 || running.has_positions(id);
                warnings = ignored_starts(old.topology(), new.topology(), has_positions, catalogue);
                warnings.extend(left_behind(old.topology(), new.topology()));
                redefined = Some(new);
            }
            Action::Submit(submit) => {
                let (mode, submission) = (submit.mode(), submit.submission.unwrap_or_default());
                // `gale run`, which gives no folder, takes no sizes over from an earlier run: only
                // its own command line counts.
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
                let mut lifecycle =
                    Lifecycle::submitted(new, (mode, submit.from), self.topology(&name).ok(), id)?;
                let before = before.unwrap_or_default();
                state = lifecycle.review_submitted(&before, how)?;
                let after = lifecycle.topology();
                warnings =
                    ignored_starts(&before, after, |id| lifecycle.has_positions(id), catalogue);
                warnings.extend(left_behind(&before, after));
                if self.topologies.len() >= MAX_TOPOLOGIES && self.topology(&name).is_err() {
                    let help = "`gale remove` some that have ended";
                    return Err(RequestError::Conflict(format!(
                        "a cluster keeps at most {MAX_TOPOLOGIES} topologies; {help}"
                    )));
                }
                if dry_run {
                    let scheduled = self.schedule(&lifecycle, lifecycle.topology(), true);
                    let preview = self.preview(None, lifecycle.topology(), scheduled)?;
                    return Ok(Preview { warnings, state, ..preview });
                }
                let entry = self.topologies.entry(name.clone()).or_default();
                (entry.lifecycle, entry.stored_version) = (lifecycle, 0);
                entry.monitor.errors = Errors::default();
            }
            Action::Rebalance(wanted) => {
                let old = self.topology(&name)?.changeable()?;
                let mut new = definition::rebalance(old, &wanted, catalogue)?;
                // A topology that has yet to start still owes these to its submit.
                (new.dropped, new.evolved) = (old.dropped.clone(), old.evolved.clone());
                redefined = Some(new);
            }
            _ if dry_run => {
                return Err(RequestError::Invalid("this request has no dry run".into()));
            }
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
        if let Some(new) = redefined {
            if dry_run || previewed.is_some() {
                let scheduled = self.schedule(self.topology(&name)?, new.topology(), true);
                let preview = self.preview(Some(&name), new.topology(), scheduled)?;
                if dry_run {
                    return Ok(Preview { warnings, state, ..preview });
                }
                if previewed != Some(preview.id) {
                    return Err(RequestError::Conflict(format!(
                        "`{name}` or its cluster has changed since the preview, so nothing was done"
                    )));
                }
            }
            self.topology_mut(&name)?.redefine(new, id, wait_micros, now);
        }
        self.advance_all();
        Ok(Preview { warnings, state, ..Preview::default() })
    }

    /// Starts the topology `id`, whose spouts release what those of `name` hold. Returns false if they
    /// hold nothing.
    pub fn begin_release(
        &mut self,
        name: &str,
        id: String,
        request: u64,
    ) -> Result<bool, RequestError> {
        let Some(lifecycle) = self.topology(name)?.to_release(&id, request)? else {
            return Ok(false);
        };
        if self.topology(&id).is_err() {
            self.topologies.entry(id).or_default().lifecycle = lifecycle;
            self.advance_all();
        }
        Ok(true)
    }

    pub fn end_release(&mut self, id: &str) {
        self.delete_topology(id);
        self.advance_all();
    }

    pub fn savepoint(&mut self, name: &str, oldest: u64) -> Result<Savepoint, RequestError> {
        let now = self.now;
        self.topology_mut(name)?.savepoint(oldest, now)
    }

    /// Renews the lease of any query or savepoint that may still be reading the checkpoint with
    /// this blob.
    pub fn note_read(&mut self, name: &str, blob: BlobName) {
        let now = self.now;
        self.topology_mut(name).into_iter().for_each(|it| it.read_leases.renew(blob, now));
    }

    pub fn is_being_read(&self, name: &str, blob: BlobName) -> bool {
        self.topology(name).is_ok_and(|it| it.read_leases.may_need(blob, self.now))
    }

    fn supervisor(&self, name: &str) -> Result<SupervisorStatus, RequestError> {
        let known = self.supervisors();
        known.iter().find(|it| it.name == name).cloned().ok_or_else(|| {
            let names = Vec::from_iter(known.iter().map(|status| &*status.name));
            let help =
                if names.is_empty() { "none is connected".into() } else { suggest(name, &names) };
            RequestError::NotFound(format!("there is no supervisor `{name}`; {help}"))
        })
    }

    /// Stops listing a machine that is gone for good.
    pub fn forget_supervisor(&mut self, name: &str) -> Result<(), RequestError> {
        let why = match self.supervisor(name)? {
            SupervisorStatus { is_connected: true, .. } => "is connected; stop it first",
            SupervisorStatus { used: 1.., .. } => "still has workers that have not been replaced",
            _ => {
                self.supervisors.forget(name);
                self.registry.0.remove(name);
                self.store_supervisor(name, None);
                self.store_drained(name, false);
                return Ok(());
            }
        };
        Err(RequestError::Conflict(format!("`{name}` {why}")))
    }

    pub fn drain(&mut self, supervisor: &str, is_drained: bool) -> Result<(), RequestError> {
        self.supervisor(supervisor)?;
        self.supervisors.set_drained(supervisor, is_drained);
        self.store_drained(supervisor, is_drained);
        self.is_review_due = true;
        self.advance_all();
        Ok(())
    }

    pub fn topology_mut(&mut self, name: &str) -> Result<&mut Lifecycle, RequestError> {
        Ok(&mut self.entry_mut(name)?.lifecycle)
    }
}

/// A warning for each spout whose slot no later `gale remove` will drop.
fn left_behind(old: &gale_proto::Topology, new: &gale_proto::Topology) -> Vec<String> {
    // A spout with another id and the same options goes on with its slot.
    let is_kept = |old: &gale_proto::Component| {
        let mut spouts = new.components.iter().filter(|it| it.needs_release);
        spouts.any(|it| it.id == old.id || it.options == old.options)
    };
    let gone = old.components.iter().filter(|it| it.needs_release && !is_kept(it));
    gone.map(|it| slot_stays(&it.id)).collect()
}

pub fn slot_stays(spout: &str) -> String {
    format!(
        "the replication slot of `{spout}` stays, and holds back its database's log; find it in \
         `pg_replication_slots`, and drop it with `pg_drop_replication_slot`"
    )
}

fn named(definition: Definition, name: &str) -> Result<Definition, RequestError> {
    match &definition.topology().name {
        own if own == name => Ok(definition),
        own => Err(RequestError::Invalid(format!("the file is of `{own}`, not of `{name}`"))),
    }
}

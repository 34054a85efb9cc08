//! The checkpoint coordinator, for `exactly-once`.
//!
//! A checkpoint is triggered only when the previous one is stored. It does not wait for that one's
//! commit, so a sink that is down holds up no other. Ids are consecutive, so a new leader triggers the
//! same checkpoint that may already be under way.

use std::collections::BTreeSet;

use gale_operator::Catalogue;
use gale_proto::{
    BlobName, Checkpoint, Definition, Guarantee, PendingRewind, Savepoint, Snapshot, Stage, State,
    StateChange, Topology, WorkerReport,
};
use prost::Message;

use super::Lifecycle;
use crate::clock::Now;
use crate::error::RequestError;
use crate::evolution::{self, note_schemas};

/// The most that a checkpoint's metadata may take. It is stored beside the positions, and etcd
/// takes 1.5 MiB in one request. Workers put long lists of parts in storage, so only the number of
/// tasks counts.
const CHECKPOINT_BYTES: usize = 400 << 10;

/// What a leader knows beyond the stored checkpoint.
#[derive(Clone, Copy, Debug, Default)]
pub struct Checkpointing {
    /// The id of the latest checkpoint that has been triggered in this epoch.
    pub wanted: u64,
    /// When `wanted` was triggered, or else when the epoch began.
    pub since: u64,
    /// How many microseconds the last checkpoint took to complete.
    pub took: Option<u64>,
    /// While some output awaits its commit: the last checkpoint that is wholly committed, and since
    /// when the one after it has waited.
    pub commit_wait: Option<(u64, u64)>,
    is_asked_for: bool,
    /// Goes up whenever the checkpoint fields of the workers' orders change.
    pub version: u64,
    pub announced: u64,
    pub must_store: bool,
}

impl Lifecycle {
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        self.progress.checkpoint.as_ref()
    }

    /// Returns the last checkpoint as a savepoint. While a running topology's last checkpoint has
    /// an id below `oldest`, this asks for a new checkpoint and fails as busy.
    pub fn savepoint(&mut self, oldest: u64, now: Now) -> Result<Savepoint, RequestError> {
        let (topology, checkpoint) = (self.topology(), self.checkpoint());
        let name = topology.name.clone();
        if !self.is_exactly_once() {
            let why =
                format!("`{name}` has no checkpoints, because its guarantee is not `exactly-once`");
            return Err(RequestError::Conflict(why));
        }
        let is_running =
            matches!(self.state(now), State::Active | State::Inactive | State::Killing);
        if is_running && (checkpoint.is_none() || self.last_id() < oldest) {
            self.checkpointing.is_asked_for = true;
            return Err(RequestError::Busy(format!("`{name}` is taking a checkpoint")));
        }
        let checkpoint = checkpoint
            .ok_or_else(|| RequestError::Conflict(format!("`{name}` has no checkpoint yet")))?;
        let savepoint = Savepoint {
            topology: Some(topology.clone()),
            checkpoint: Some(checkpoint.clone()),
            positions: self.progress.positions.clone(),
        };
        savepoint.checkpoint.iter().for_each(|it| self.read_leases.begin(it, now));
        Ok(savepoint)
    }

    /// The checkpoints that the topology may yet start from.
    fn kept_checkpoints(&self) -> impl Iterator<Item = &Checkpoint> {
        self.present_checkpoints().chain(self.history.checkpoints())
    }

    /// The blobs and the lists that the history names, and then those that the topology needs anyway.
    pub fn blobs_by_use(&self) -> [(BTreeSet<BlobName>, BTreeSet<BlobName>); 2] {
        let named = |all: Vec<&Checkpoint>, mut blobs: BTreeSet<BlobName>| {
            blobs.extend(
                all.iter().flat_map(|it| it.blobs()).filter_map(|it| it.parse::<BlobName>().ok()),
            );
            (blobs, all.iter().flat_map(|it| it.lists()).filter_map(|it| it.parse().ok()).collect())
        };
        [
            named(self.history.checkpoints().collect(), self.history.position_blobs().collect()),
            named(self.present_checkpoints().collect(), self.present_position_blobs()),
        ]
    }

    fn present_checkpoints(&self) -> impl Iterator<Item = &Checkpoint> {
        let from = self.record.starts_from.as_ref().and_then(|it| it.checkpoint.as_ref());
        let superseded = self.record.superseded.as_ref().and_then(|it| it.checkpoint.as_ref());
        [self.checkpoint(), from, superseded].into_iter().flatten()
    }

    /// The lists of the checkpoints that are kept.
    pub fn lists(&self) -> impl Iterator<Item = BlobName> {
        self.kept_checkpoints().flat_map(Checkpoint::lists).filter_map(|it| it.parse().ok())
    }

    /// The blobs among `blobs` that no checkpoint or position refers to, or ever will. The caller
    /// must spare those that the [lists](Self::lists) name.
    pub fn garbage(&self, blobs: &[BlobName]) -> BTreeSet<BlobName> {
        let kept = self.kept_checkpoints();
        let committed = self.committed_blobs.iter().map(String::as_str);
        let used: BTreeSet<&str> = kept.flat_map(Checkpoint::blobs).chain(committed).collect();
        let epoch =
            self.record.plan.as_ref().map(|plan| plan.epoch).filter(|_| !self.record.is_over);
        let may_come = |blob: &BlobName| {
            Some(blob.epoch) >= epoch && epoch.is_some() && blob.checkpoint > self.last_id()
        };
        let has_position_blobs = blobs.iter().any(BlobName::is_of_position);
        let listed = if has_position_blobs { self.position_blobs() } else { BTreeSet::new() };
        let is_garbage = |blob: &&BlobName| match blob.is_of_position() {
            _ if self.is_damaged => false,
            true => !self.may_list_later(blob) && !listed.contains(blob),
            false => !may_come(blob) && !used.contains(&*blob.to_string()),
        };
        blobs.iter().filter(is_garbage).copied().collect()
    }

    /// Records the outcome of an attempt to delete the topology's garbage, and logs when such
    /// attempts start or stop failing.
    pub fn note_collection(&mut self, failure: Option<String>) {
        let failure = failure.map(|cause| format!("old snapshots cannot be deleted: {cause:.500}"));
        match (&self.collection_failure, &failure) {
            (None, Some(failure)) => self.warnings.push(failure.clone()),
            (Some(_), None) => self.events.push("old snapshots can be deleted again".into()),
            _ => {}
        }
        self.collection_failure = failure;
    }

    /// Says what `definition` would do to each bolt's state, after the `rewind` if there is one, and
    /// refuses it if it would leave state behind. `before` is the topology that has the state. A dry run's refusal tells of every bolt.
    ///
    /// Staged output is no obstacle while a plan runs, because it is committed before the new
    /// definition takes over, unless it is a backlog.
    pub fn review_state(
        &self,
        definition: &mut Definition,
        (before, rewind): (&Topology, Option<&PendingRewind>),
        (catalogue, is_dry_run): (&Catalogue, bool),
    ) -> Result<Vec<StateChange>, RequestError> {
        let mut checkpoint =
            rewind.map_or_else(|| self.starting_checkpoint(), |it| self.rewound(it));
        let is_running = self.record.plan.is_some() && !self.has_ended();
        if is_running {
            let (bolts, backlogs) =
                (checkpoint.iter_mut().flat_map(|it| &mut it.bolts), self.backlogs());
            bolts
                .filter(|(id, _)| !backlogs.contains_key(*id))
                .for_each(|(_, it)| it.staged.clear());
            // The drain empties every loop.
            let drained = checkpoint.iter_mut().filter(|_| rewind.is_none());
            drained.flat_map(|it| it.bolts.values_mut()).for_each(|it| it.feedback.clear());
        }
        let running = (is_running && rewind.is_none()).then(|| self.topology());
        let mut changes = evolution::review(
            checkpoint.as_ref().unwrap_or(&Checkpoint::default()),
            running,
            definition,
            catalogue,
        );
        if running.is_some() || checkpoint.is_some() {
            let start = (&checkpoint.clone().unwrap_or_default(), running.is_some());
            evolution::review_changing_inputs(start, before, definition, &mut changes);
        }
        match changes.iter().find_map(|change| change.refusal.clone()) {
            Some(refusal) if is_dry_run && changes.len() > 1 => {
                let report = evolution::report(&changes).join("\n  ");
                return Err(RequestError::Conflict(format!("{refusal}\n  {report}")));
            }
            Some(refusal) => return Err(RequestError::Conflict(refusal)),
            None => {}
        }
        let carried = checkpoint.map(|it| it.carried_to(definition));
        carried.transpose().map(|_| changes).map_err(RequestError::Conflict)
    }

    /// Like `review_state`, for a topology that has just been submitted.
    pub fn review_submitted(
        &mut self,
        before: &Topology,
        how: (&Catalogue, bool),
    ) -> Result<Vec<StateChange>, RequestError> {
        let mut definition = self.record.definition.clone().unwrap_or_default();
        let changes = self.review_state(&mut definition, (before, None), how)?;
        self.record.definition = Some(definition);
        Ok(changes)
    }

    /// The checkpoint that the next plan starts from, mapped to the bolts of that plan's topology.
    pub(super) fn carried_checkpoint(&self) -> Result<Option<Checkpoint>, String> {
        let start = self.starting_checkpoint().zip(self.next_definition());
        start.map_or(Ok(None), |(checkpoint, definition)| checkpoint.carried_to(definition))
    }

    fn starting_checkpoint(&self) -> Option<Checkpoint> {
        match &self.record.rewind {
            Some(rewind) => self.rewound(rewind),
            None if self.record.starts_afresh => {
                self.record.starts_from.as_ref()?.checkpoint.clone()
            }
            None => self.checkpoint().cloned(),
        }
    }

    pub fn is_exactly_once(&self) -> bool {
        self.topology().guarantee() == Guarantee::ExactlyOnce
    }

    pub(super) fn last_id(&self) -> u64 {
        self.checkpoint().map_or(0, |checkpoint| checkpoint.id)
    }

    /// Whether all that the current plan has done is in a checkpoint, and committed.
    pub(super) fn is_fully_committed(&self) -> bool {
        !self.is_exactly_once() || (self.has_final_checkpoint() && self.is_committed())
    }

    pub(super) fn take_checkpoints(&mut self, now: Now) {
        let Some(epoch) =
            self.record.plan.as_ref().map(|plan| plan.epoch).filter(|_| self.is_exactly_once())
        else {
            return;
        };
        let next = self.last_id() + 1;
        let snapshots = self.current_reports().map(|report| report?.snapshot.as_ref());
        if let Some(snapshot) = Snapshot::join(epoch, next, snapshots) {
            return self
                .complete(snapshot, now)
                .unwrap_or_else(|error| self.end(State::Failed, Some(error), now));
        }
        if self.current_reports().any(|report| report.is_none_or(|it| it.is_starting)) {
            return;
        }
        self.review_commits(now);
        let Checkpointing { wanted, since, is_asked_for, .. } = self.checkpointing;
        let is_due = now.wall.abs_diff(since) >= self.checkpoint_interval();
        let is_awaited = self.current_reports().flatten().any(|it| it.awaited_checkpoint >= next);
        let is_needed = is_due || is_asked_for || is_awaited || self.have_all_reached(Stage::Ended);
        if wanted < next && is_needed && !self.has_final_checkpoint() {
            let version = self.checkpointing.version + 1;
            self.checkpointing = Checkpointing {
                wanted: next,
                since: now.wall,
                is_asked_for: false,
                version,
                ..self.checkpointing
            };
        }
    }

    /// The wall time at which the interval next calls for a checkpoint, unless one is under way.
    pub fn next_checkpoint_time(&self) -> Option<u64> {
        let Checkpointing { wanted, since, .. } = self.checkpointing;
        let is_idle = self.is_exactly_once() && !self.has_ended() && wanted <= self.last_id();
        is_idle.then(|| since.saturating_add(self.checkpoint_interval()))
    }

    /// The lines about checkpoints and state for the status's `waiting`.
    pub(super) fn checkpoint_wait_reasons(&self, now: Now) -> Vec<String> {
        let mut wait_reasons = Vec::from_iter(self.collection_failure.clone());
        for (worker, report) in self.planned().iter().zip(self.current_reports()) {
            let trouble = report.and_then(|report| report.trouble.as_ref());
            wait_reasons.extend(trouble.map(|it| format!("the worker {} {it}", worker.name())));
        }
        let restore = self.restore_progress();
        wait_reasons.extend(restore.map(|it| format!("state is {:.0}% restored", it * 100.0)));
        let moved = self.move_progress();
        wait_reasons.extend(moved.map(|it| format!("state is {:.0}% moved", it * 100.0)));
        wait_reasons.extend(self.stalled_checkpoint(now).map(|stall| stall.wait));
        wait_reasons
    }

    fn complete(&mut self, snapshot: Snapshot, now: Now) -> Result<(), String> {
        let (Snapshot { epoch, id, is_final, mut bolts, positions, is_behind }, topology) =
            (snapshot, self.topology());
        for component in &topology.components {
            if let Some(bolt) = bolts.get_mut(&component.id) {
                (bolt.source, bolt.key_fields) =
                    (component.source_name().into(), component.key_fields());
                bolt.state_shape.clone_from(&component.state_shape);
                bolt.stages = component.stages();
            }
        }
        let mut checkpoint = Checkpoint {
            id,
            epoch,
            is_final,
            time: now.wall,
            key_groups: topology.key_groups,
            bolts,
        };
        note_schemas(&mut checkpoint, topology);
        if checkpoint.encoded_len() > CHECKPOINT_BYTES {
            return Err("a checkpoint is too large to store; use fewer stateful tasks".into());
        }
        let has_moved = self.progress.advance(&positions)?;
        self.progress.checkpoint = Some(checkpoint);
        self.forget_earlier_run();
        self.note_checkpoint(!has_moved, is_behind, now);
        (self.has_progressed, self.checkpointing.must_store) = (true, true);
        self.checkpointing.version += 1;
        self.note_progress();
        if self.checkpointing.wanted == id {
            self.checkpointing.took = now.wall.checked_sub(self.checkpointing.since);
        }
        Ok(())
    }

    fn has_final_checkpoint(&self) -> bool {
        let epoch = self.record.plan.as_ref().map(|plan| plan.epoch);
        self.checkpoint().is_some_and(|it| it.is_final && Some(it.epoch) == epoch)
    }

    /// For each worker of the current plan, the worker's report if the report is from this epoch.
    pub(super) fn current_reports(&self) -> impl Iterator<Item = Option<&WorkerReport>> {
        let epoch = self.record.plan.as_ref().map(|plan| plan.epoch);
        self.reports().map(move |report| report.filter(|it| Some(it.epoch) == epoch))
    }
}

//! Keeps older checkpoints as a topology runs and changes, and goes back to one of them.
//!
//! A rewind is a change of plan whose new tasks start from a kept checkpoint. If it mutes sinks, its
//! spouts stop where they were before. Once a checkpoint has them all there, another plan unmutes.

use std::collections::BTreeMap;

use gale_operator::units::format_time;
use gale_operator::{listed, suggest};
use gale_proto::rewind::To;
use gale_proto::submit::Mode;
use gale_proto::{
    BoltCheckpoint, CatchUp, Checkpoint, Definition, KeptCheckpoint, PendingRewind, Plan,
    Positions, REPLAY_ID, Rewind, SpoutStop, Topology, follow_renames,
};

use super::Lifecycle;
use crate::clock::Now;
use crate::error::RequestError;

impl Lifecycle {
    /// Checks a request to rewind, as far as Nimbus can. Workers ask the sources.
    pub fn check_rewind(&self, rewind: &Rewind, now: Now) -> Result<PendingRewind, RequestError> {
        let (topology, target) = (self.topology(), self.find_target(rewind, now)?);
        let name = &topology.name;
        if self.open_replay().is_some() {
            return Err(RequestError::Conflict(format!("`{name}` is replaying dead letters")));
        }
        if let Some(spout) =
            topology.components.iter().find(|it| it.is_spout && !self.has_positions(&it.id))
        {
            return Err(RequestError::Conflict(format!(
                "`{name}` cannot be rewound, because `{}` has no position and so cannot read its input again",
                spout.id
            )));
        }
        let sinks = Vec::from_iter(topology.sinks().into_iter().map(|sink| sink.id));
        for id in &rewind.muted {
            if !sinks.contains(id) {
                let help = suggest(id, &sinks);
                return Err(RequestError::Invalid(format!("`{name}` has no sink `{id}`; {help}")));
            }
            if topology.component(id).is_some_and(|sink| sink.is_stateful) {
                let why = "its state would lack what it was not given";
                return Err(RequestError::Invalid(format!(
                    "`{id}` cannot be muted, because {why}"
                )));
            }
        }
        Ok(PendingRewind { target, muted: rewind.muted.clone() })
    }

    fn find_target(&self, rewind: &Rewind, now: Now) -> Result<u64, RequestError> {
        let (name, history) = (&self.topology().name, &self.history);
        let Some(oldest) = history.checkpoints().next().filter(|_| !self.record.forgets_history)
        else {
            let why = match self.topology().history() {
                _ if !self.is_exactly_once() => "its guarantee is not `exactly-once`",
                0 => "it has no `history`",
                _ => "it has taken none lately",
            };
            return Err(RequestError::Conflict(format!(
                "`{name}` keeps no checkpoint to go back to, because {why}"
            )));
        };
        let time = match rewind
            .to
            .ok_or_else(|| RequestError::Invalid("a rewind must say where to".into()))?
        {
            To::Checkpoint(id) if history.checkpoint(id).is_some() => return Ok(id),
            To::Checkpoint(id) => {
                let near = history.checkpoints().rfind(|it| it.id < id).unwrap_or(oldest).id;
                return Err(RequestError::Conflict(format!(
                    "`{name}` does not keep checkpoint {id}, but it keeps {near}; `gale history {name}` lists all"
                )));
            }
            To::Time(time) => time,
            To::Age(age) => (now.wall as i64).saturating_sub_unsigned(age),
        };
        history.checkpoints().rfind(|it| it.time as i64 <= time).map(|it| it.id).ok_or_else(|| {
            RequestError::Conflict(format!(
                "`{name}` keeps no checkpoint from {} or earlier; the oldest is {}, of {}",
                format_time(time),
                oldest.id,
                format_time(oldest.time as i64)
            ))
        })
    }

    /// What each sink would get after a rewind, in words.
    pub fn after_rewind(&self, rewind: &PendingRewind) -> BTreeMap<String, String> {
        let (topology, muted) = (self.topology(), self.muted());
        let kept = self.history.checkpoint(rewind.target);
        let new_results = match kept.is_some_and(|it| it.version != self.history.latest_version()) {
            true => ", not even what the earlier code did not give it",
            false => "",
        };
        let fate = |id: String| {
            let key = topology.component(&id).map_or(&[][..], |sink| &sink.upsert_key);
            let fate = match key {
                _ if rewind.muted.contains(&id) || muted.contains(&id) => {
                    format!(
                        "is muted, and gets nothing until the job is back where it was{new_results}"
                    )
                }
                [] => "gets everything after that checkpoint again".into(),
                _ => format!(
                    "gets every row after that checkpoint again, and replaces it by {}",
                    listed(key, "and")
                ),
            };
            (id, fate)
        };
        topology.sinks().into_iter().map(|sink| fate(sink.id)).collect()
    }

    /// Begins a rewind. A topology that has ended starts again.
    pub fn rewind(
        &mut self,
        (definition, rewind): (Definition, PendingRewind),
        (request, wait): (u64, Option<u64>),
        now: Now,
    ) -> Result<(), RequestError> {
        if self.has_ended() {
            *self = Self::submitted(definition, (Mode::Resume, None), Some(self), request)?;
        } else {
            self.redefine(definition, request, wait, now);
        }
        self.record_mut().rewind = Some(rewind);
        Ok(())
    }

    /// The checkpoint that a rewind goes on from. Output that awaits its commit is still owed to its
    /// sinks, so it is taken along.
    pub fn rewound(&self, rewind: &PendingRewind) -> Option<Checkpoint> {
        let (mut target, present) =
            (self.history.checkpoint(rewind.target)?.checkpoint.clone()?, self.checkpoint()?);
        target.bolts.retain(|id, saved| {
            self.next_topology()
                .component(id)
                .is_some_and(|it| it.is_stateful || saved.parts.is_empty())
        });
        for (id, sink) in present.bolts.iter().filter(|(_, sink)| !sink.staged.is_empty()) {
            target.bolts.insert(id.clone(), BoltCheckpoint { has_finished: false, ..sink.clone() });
        }
        Some(Checkpoint { id: present.id + 1, epoch: present.epoch, is_final: false, ..target })
    }

    pub(super) fn rewound_positions(&self) -> Option<&BTreeMap<String, Positions>> {
        Some(&self.history.checkpoint(self.record.rewind.as_ref()?.target)?.positions)
    }

    /// The sinks that the next plan must mute.
    pub(super) fn muted(&self) -> Vec<String> {
        let earlier = self.record.catch_up.iter().flat_map(|it| &it.muted);
        let named =
            Vec::from_iter(earlier.chain(self.record.rewind.iter().flat_map(|it| &it.muted)));
        let sinks = self.next_topology().components.iter().filter(|it| {
            !named.is_empty()
                && [&it.id].into_iter().chain(&it.renamed_from).any(|id| named.contains(&id))
        });
        sinks.map(|it| it.id.clone()).collect()
    }

    /// Whether the running plan mutes sinks, although its spouts have caught up.
    pub(super) fn must_unmute(&self) -> bool {
        self.record.catch_up.is_none()
            && self.record.plan.as_ref().is_some_and(|it| !it.muted.is_empty())
    }

    /// Where each spout was before the rewind that muted sinks.
    pub(super) fn stops(&self) -> BTreeMap<String, SpoutStop> {
        let until = self.record.catch_up.as_ref().and_then(|it| self.history.checkpoint(it.until));
        let Some(KeptCheckpoint { checkpoint: Some(checkpoint), positions, .. }) = until else {
            return BTreeMap::new();
        };
        let spouts = self.topology().components.iter().filter(|it| it.is_spout).map(|it| &it.id);
        let stop = |id: &String| {
            let bolts = self.topology().downstream_of(std::slice::from_ref(id)).into_iter();
            let watermark = bolts.filter_map(|bolt| checkpoint.bolts.get(bolt)?.watermark).max();
            (id.clone(), SpoutStop { positions: positions.get(id).cloned(), watermark })
        };
        spouts.map(stop).collect()
    }

    /// Follows each complete checkpoint. `is_resting` says that no spout has moved since the one before.
    pub(super) fn note_checkpoint(&mut self, is_resting: bool, is_behind: bool, now: Now) {
        if !is_behind && self.record.catch_up.is_some() {
            self.record_mut().catch_up = None;
            self.events
                .push("it is back where it was before the rewind, so its sinks are unmuted".into());
        }
        let has_moved =
            self.history.newest().is_none_or(|it| it.positions != self.progress.positions);
        if has_moved && self.topology().history() > 0 && self.history.is_due(now.wall, is_resting) {
            self.keep_checkpoint(String::new());
            self.thin_history(now);
        }
    }

    pub fn thin_history(&mut self, now: Now) {
        let record = &self.record;
        let in_use = record
            .rewind
            .iter()
            .map(|it| it.target)
            .chain(record.catch_up.iter().map(|it| it.until));
        self.history.thin(self.topology().history(), &Vec::from_iter(in_use), now.wall);
    }

    /// Drops the kept checkpoints of an earlier run, now that a fresh start has succeeded.
    pub(super) fn forget_earlier_run(&mut self) {
        if self.record.forgets_history {
            self.record_mut().forgets_history = false;
            self.history.thin(0, &[], 0);
        }
    }

    /// Brings the history up to date just before `plan` takes over, and carries out its rewind.
    pub(super) fn note_plan(&mut self, plan: &Plan, now: Now) {
        let changed = self.record.change.as_ref().and_then(|it| it.definition.as_ref());
        let definition = changed.or(self.record.definition.as_ref()).cloned().unwrap_or_default();
        let (is_new, rewind) =
            (self.history.is_new_version(&definition), self.record.rewind.take());
        let before = match rewind {
            Some(_) => Some("a rewind".into()),
            None if is_new => Some(format!("version {}", self.history.latest_version() + 1)),
            None => (!definition.dropped.is_empty()).then(|| "`--drop-state`".into()),
        };
        if let Some(before) = before.filter(|_| !self.record.starts_afresh) {
            self.keep_checkpoint(before);
        }
        if is_new {
            self.history.add_version(&definition, now.wall);
            self.follow_renamed_bolts(definition.topology());
        }
        let until = self.record.catch_up.as_ref().map_or(self.last_id(), |it| it.until);
        self.record.catch_up =
            (!plan.muted.is_empty()).then(|| CatchUp { muted: plan.muted.clone(), until });
        if let Some(target) = rewind.and_then(|it| self.history.checkpoint(it.target)) {
            let (id, mut positions) =
                (target.checkpoint.as_ref().map_or(0, |it| it.id), target.positions.clone());
            positions.remove(REPLAY_ID);
            self.progress.positions = positions;
            self.events.push(format!("it goes back to checkpoint {id}"));
        }
    }

    /// Hands the positions of each renamed spout on to its new id, now and in every kept checkpoint.
    pub(super) fn follow_renamed_spouts(&mut self, old: &Topology, new: &Topology) {
        follow_renames(&mut self.progress.positions, old, new);
        if old.components.iter().any(|it| it.is_spout && new.component(&it.id).is_none()) {
            self.history.change_all(|kept| follow_renames(&mut kept.positions, old, new));
        }
    }

    fn follow_renamed_bolts(&mut self, new: &Topology) {
        let Some(present) = &self.progress.checkpoint else { return };
        let renamed = new.components.iter().filter_map(|bolt| {
            Some((present.former_id(bolt, new).filter(|old| *old != bolt.id)?, &bolt.id))
        });
        for (old, new) in renamed {
            self.history.change_all(|kept| {
                let Some(Checkpoint { bolts, .. }) = &mut kept.checkpoint else { return };
                let saved = bolts.remove(old);
                bolts.extend(saved.map(|saved| (new.clone(), saved)));
            });
        }
    }

    fn keep_checkpoint(&mut self, before: String) {
        let Some(mut checkpoint) = self.progress.checkpoint.clone() else { return };
        checkpoint.forget_staged();
        let (positions, version) = (self.progress.positions.clone(), self.history.latest_version());
        self.history.keep(KeptCheckpoint {
            checkpoint: Some(checkpoint),
            positions,
            version,
            before,
        });
    }
}
